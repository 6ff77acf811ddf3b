"""An experiment with unknown targets is kept for the likelihood, and changes nothing anywhere else."""

import pickle

import numpy as np
import pandas as pd
import pytest

import latentcd as lcd
from latentcd.study.reduce import Declared, reduce_study
from latentcd.study.resample import Resampler

NAMES = list("abc")
MODEL = lcd.LinearSEM({("a", "b"): 0.8, ("b", "c"): -0.6}, {("a", "c"): 0.5})
DESIGN = [{}, {"shifted": "a"}, {"clamped": "b"}, {"randomized": "c"}]


def studies(design=DESIGN, **drug):
    """A study, and the same with a drug in front, which moves every mean and widens every spread."""
    rng = np.random.default_rng(0)

    def extras(table, plates):
        n = len(table)
        return table.assign(u=rng.normal(size=n), w=rng.uniform(0.5, 2, n), plate=rng.choice(plates, n))

    known = [e.with_data(extras(e.data, range(10, 50))) for e in MODEL.run(design, 400, rng=rng)]
    table = extras(3 * MODEL.run([{}], 300, rng=rng)[0].data + [4, -9, 2], range(20)).assign(w=5)
    return known, [lcd.Experiment(table, shifted=lcd.UNKNOWN, name="drug", **drug), *known]


def test_it_is_compared_with_the_baseline_and_is_none_itself():
    study, labels = reduce_study(studies([{}, {"randomized": "c"}])[1], NAMES)
    assert study.design.unknown.tolist() == [True, False, False]
    assert study.design.compared.tolist() == [True, True, False]
    assert not study.design.shifted.any()
    assert labels.experiments[0].action == "shifted unknown targets"
    assert study.without(study.design.unknown).numbers.tolist() == [1, 2]


@pytest.mark.parametrize("options", [{}, {"controls": "u", "weights": "w"}, {"cluster": "plate"}])
@pytest.mark.parametrize(("method", "design"), [("iv", DESIGN), ("paths", DESIGN), ("iv", DESIGN[:2])])
@pytest.mark.parametrize("drug", [{}, {"randomized": "a"}])
def test_the_instrument_methods_give_the_result_without_it(method, design, options, drug):
    expected, result = (lcd.discover(s, NAMES, method=method, **options) for s in studies(design, **drug))
    for table in ("tests", "total_effects", "undetermined", "diagnostics"):
        pd.testing.assert_frame_equal(getattr(result, table), getattr(expected, table), rtol=1e-6)
    np.testing.assert_allclose(
        result.predict({"a": 1}).covariance, expected.predict({"a": 1}).covariance, atol=1e-9
    )
    checks = result.checks.set_index("experiment")
    np.testing.assert_allclose(checks.drop("drug").p_value, expected.checks.p_value, rtol=1e-6)
    assert np.isnan(checks.p_value["drug"])
    assert "nothing here rests on 'drug'" in result.summary()


def test_a_failed_test_of_fit_names_the_right_experiment():
    study = studies([{}, {}, {}, *DESIGN[1:]])[1]
    study[2] = lcd.Experiment(study[2].data.assign(c=lambda t: 3 * t.c), name="odd")
    checks = lcd.discover(study, NAMES, method="iv").checks
    assert set(checks.experiment[checks.failed].dropna()) == {"odd"}


def test_it_is_no_baseline_for_planning():
    expected, result = (
        lcd.discover(s, NAMES, method="iv") for s in studies([{"shifted": "a"}, {"shifted": "b"}])
    )
    pd.testing.assert_frame_equal(result.undetermined, expected.undetermined)
    assert result.next_experiment() == expected.next_experiment()


def test_the_search_by_independence_tests_passes_it_over():
    pytest.importorskip("causallearn")
    expected, result = (lcd.independence.discover(study, variables=NAMES) for study in studies())
    pd.testing.assert_frame_equal(result.edges, expected.edges)
    pd.testing.assert_frame_equal(result.undetermined, expected.undetermined)
    assert "drug: shifted unknown targets; 300 rows; not used" in result.summary()


def test_it_survives_pickling_resampling_and_saving(tmp_path):
    study = studies()[1]
    assert pickle.loads(pickle.dumps(lcd.UNKNOWN)) is lcd.UNKNOWN
    draw = pickle.loads(pickle.dumps(Resampler.of(Declared.of(study, NAMES), "keep", ())))
    assert [e.unknown for e in draw(np.random.default_rng(0))] == [True] + [False] * 4
    lcd.discover(study, NAMES, method="iv").save(tmp_path / "result.json")
    assert lcd.load(tmp_path / "result.json").setup.design.unknown.tolist() == [True] + [False] * 4


@pytest.mark.parametrize("roles", [{"clamped": lcd.UNKNOWN}, {"shifted": ["a", lcd.UNKNOWN]}])
def test_unknown_stands_alone_under_shifted(roles):
    with pytest.raises(ValueError, match="UNKNOWN must stand alone"):
        lcd.Experiment(studies()[0][0].data, **roles)


def test_some_experiment_must_be_known():
    with pytest.raises(ValueError, match="Every experiment has unknown targets"):
        lcd.discover(studies()[1][:1])
