"""Variables that every experiment sets, against statsmodels' least squares."""

from itertools import product

import pandas as pd
import pytest
import statsmodels.api as sm

import latentcd as lcd

DRUGS = ["a", "b"]
ONE_OUTCOME = lcd.LinearSEM({("a", "y"): 0.5, ("b", "y"): -0.8}, variables=[*DRUGS, "y"])
TWO_OUTCOMES = lcd.LinearSEM(
    {("a", "y"): 0.5, ("b", "y"): -0.8, ("y", "w"): 0.7, ("a", "w"): 0.3},
    {("y", "w"): 0.4},
    variables=[*DRUGS, "y", "w"],
)
RANDOMIZED = [{"randomized": DRUGS}]
CLAMPED = [{"clamped": {"a": a, "b": b}} for a, b in product([0, 1], repeat=2)]


def least_squares(study, outcome, cov_type="nonrobust"):
    rows = pd.concat([experiment.data for experiment in study])
    return sm.OLS(rows[outcome], sm.add_constant(rows[DRUGS])).fit(cov_type=cov_type)


@pytest.mark.parametrize("method", ["auto", "iv", "paths"])
def test_a_factorial_experiment_gives_each_drugs_direct_effect(method):
    study = ONE_OUTCOME.run(RANDOMIZED, 300, rng=0)
    result, ols = lcd.discover(study, method=method), least_squares(study, "y", "HC1")
    assert result.undetermined.empty
    assert result.edges.cause.tolist() == DRUGS
    assert result.edges.estimate.tolist() == pytest.approx(ols.params[DRUGS].tolist())
    assert result.edges.std_error.tolist() == pytest.approx(ols.bse[DRUGS].tolist())
    assert result.next_experiment() is None


@pytest.mark.parametrize("design", [RANDOMIZED, CLAMPED], ids=["randomized", "clamped"])
def test_several_outcomes_get_total_effects_with_the_other_drug_held(design):
    study = TWO_OUTCOMES.run(design, 300, rng=1)
    result = lcd.discover(study, method="iv", cov_type="classical")
    totals = result.total_effects.set_index(["effect", "cause"])
    assert len(totals) == 4
    for outcome in "yw":
        ols = least_squares(study, outcome)
        assert totals.estimate[outcome][DRUGS].tolist() == pytest.approx(ols.params[DRUGS].tolist())
        assert totals.std_error[outcome][DRUGS].tolist() == pytest.approx(ols.bse[DRUGS].tolist(), rel=0.01)
    open_ = result.undetermined
    assert not open_.var2.isin(DRUGS).any()
    assert open_.query("kind == 'confounder'")[["var1", "var2"]].to_numpy().tolist() == [["y", "w"]]


def test_the_causes_of_an_input_are_ruled_out_by_the_design_and_not_by_knowledge():
    result = lcd.discover(ONE_OUTCOME.run_exact(RANDOMIZED))
    assert result.effect("y", "a").decision == "ruled out"
    assert result.explain("a", "y").count("as every experiment sets a") == 2
    assert "knowledge" not in result.explain("a", "b")


def test_one_experiment_that_leaves_it_free_gives_a_variable_its_equation_back():
    assert lcd.check_design(ONE_OUTCOME.variables, RANDOMIZED).complete
    open_ = lcd.check_design(ONE_OUTCOME.variables, [*RANDOMIZED, {"randomized": "b"}]).undetermined
    assert ["edge", "y", "a"] in open_.iloc[:, :3].to_numpy().tolist()


def test_a_plan_still_asks_for_the_causes_of_what_has_always_been_set():
    rest = lcd.plan(ONE_OUTCOME.variables, done=RANDOMIZED)
    assert len(lcd.check_design(ONE_OUTCOME.variables, [*RANDOMIZED, *rest]).edges) == 6


def test_a_factorial_pilot_gives_a_sample_size():
    pilot = lcd.discover(ONE_OUTCOME.run_exact(RANDOMIZED))
    asked = {"edge": ("a", "y"), "size": 0.1, "runs": 0}
    assert lcd.power(pilot, **asked).rows == pytest.approx(
        lcd.power(ONE_OUTCOME, RANDOMIZED, **asked).rows, rel=0.06
    )
