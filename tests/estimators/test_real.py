import pandas as pd
import pytest

import latentcd as lcd

methods = pytest.mark.parametrize("method", ["iv", "auto"])


@methods
def test_light_tunnel(shared, method):
    colours, sensors = ["red", "green", "blue"], ["ir_2", "vis_1", "vis_2", "vis_3"]
    table = pd.read_csv(shared / "chamber/dataframe_cont_ext.csv", sep=";")
    shifted = {
        f"uniform_t_{sensor}_{dose}": [sensor] for sensor in sensors for dose in ("weak", "mid", "strong")
    }
    study = [
        lcd.Experiment(table[table.intervention == label], randomized=colours, shifted=targets)
        for label, targets in {"uniform_reference": [], **shifted}.items()
    ]
    result = lcd.discover(study, variables=colours + sensors, method=method)
    found = set(zip(result.edges.cause, result.edges.effect, strict=True))
    assert found == {(colour, sensor) for colour in colours for sensor in sensors}
    strongest = result.confounders.loc[result.confounders.correlation.abs().idxmax()]
    assert {strongest.var1, strongest.var2} == {"ir_2", "vis_2"}


@methods
def test_mediation(shared, method):
    variables = ["cond", "pmi", "reaction"]
    study = [lcd.Experiment(pd.read_csv(shared / "mediation/tal_or.csv"), randomized="cond")]
    plain = lcd.discover(study, variables, method=method)
    assert plain.total_effects.query("effect == 'reaction'").estimate.item() == pytest.approx(0.496, abs=5e-4)
    with pytest.raises(ValueError, match="'pmi' may lie between"):
        plain.effect("cond", "reaction")
    knowledge = lcd.Knowledge(tiers=variables, unconfounded=[("pmi", "reaction")])
    direct = lcd.discover(study, variables, knowledge=knowledge, method=method, cov_type="classical").effect(
        "cond", "reaction"
    )
    assert (direct.estimate, direct.std_error) == pytest.approx((0.254, 0.256), abs=5e-4)
