import numpy as np
import pytest
from scipy import optimize, stats

import latentcd as lcd
from latentcd.planning.pilot import pilot_design, pilot_model
from latentcd.planning.power_curve import PowerCurve

TRIAL = {"design": [{"randomized": "x"}], "edge": ("x", "y"), "knowledge": lcd.Knowledge(tiers=["x", "y"])}


def t_test_power(slope, n):
    """The textbook power of a regression's one t test, with unit variances."""
    return stats.nct.sf(stats.t.isf(0.025, n - 2), n - 2, slope * np.sqrt(n - 1))


def test_exact_moments_give_the_textbook_sample_size():
    answer = lcd.power(lcd.LinearSEM({("x", "y"): 0.2}), **TRIAL, power=0.9, runs=0)
    assert answer.rows == pytest.approx(
        optimize.brentq(lambda n: t_test_power(0.2, n) - 0.9, 10, 500), rel=0.04
    )
    assert "rough" in str(answer)


@pytest.mark.parametrize("slope", [0.3, 0.02], ids=["rows", "moments"])
def test_simulation_agrees_with_the_textbook(slope):
    answer = lcd.power(lcd.LinearSEM({("x", "y"): slope}), **TRIAL, runs=180)
    assert answer.power == pytest.approx(0.8, abs=0.02)
    assert 0.02 < answer.std_error < 0.05
    assert t_test_power(slope, answer.rows) == pytest.approx(answer.power, abs=3 * answer.std_error)


def test_power_at_a_given_size():
    answer = lcd.power(lcd.LinearSEM({("x", "y"): 0.2}), **TRIAL, n=100, runs=100)
    assert answer.rows == 100
    assert answer.power == pytest.approx(t_test_power(0.2, 100), abs=3 * answer.std_error)


def test_runs_correct_a_wrong_first_curve():
    rows = np.array([200.0, 400, 800])
    truth = stats.norm.cdf(2 * (np.sqrt(rows / 200) - 1))
    curve = PowerCurve(100, 3, np.array([0, 3.0]), np.zeros((2, 2))).fitted(rows, 1e4 + 0 * rows, 1e4 * truth)
    assert curve.rows_for(truth[1]) == pytest.approx(400, rel=0.02)


def test_a_pilot_gives_back_its_model_and_the_sizes_of_its_interventions():
    model = lcd.LinearSEM(
        {("a", "b"): 50, ("b", "c"): 0.01, ("c", "d"): 1},
        {("a", "c"): 0.4},
        variances={"b": 1e4},
        intercepts=3,
    )
    design = [{}, {"randomized": {"a": 3}}, {"clamped": {"b": 0}}, {"shifted": {"c": -1}}]
    design.append({"instruments": {"z": {"d": 0.5}, "w": {"d": 1, "a": 2}}, "instrument_correlation": 0.3})
    pilot = lcd.discover(model.run_exact(design))
    guess = pilot_model(pilot)
    again = guess.run_exact(pilot_design(pilot, guess.B))
    baseline = model.exact().data.means
    for true, rebuilt in zip(model.run_exact(design), again, strict=True):
        scale = np.append(pilot.setup.scale, [1] * len(true.instruments))
        np.testing.assert_allclose(
            rebuilt.data.covariance * np.outer(scale, scale), true.data.covariance, atol=1e-5
        )
        if true.clamped or true.shifted:
            np.testing.assert_allclose(rebuilt.data.means * scale, true.data.means - baseline, atol=1e-6)
    asked = {"edge": ("a", "d"), "size": 0.1, "runs": 0, "method": "iv"}
    assert lcd.power(pilot, **asked).rows == pytest.approx(lcd.power(model, design, **asked).rows, rel=0.06)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"design": [{}]}, "no experiment moves 'x'"),
        ({"edge": ("y", "x")}, "State its `size`"),
        ({"edge": ("y", "x"), "design": [{"randomized": "x"}]}, "every experiment sets"),
        ({"edge": None}, "Name one link"),
        ({"edge": ("x", "Y")}, "Did you mean 'y'"),
        ({"power": 80}, "between 0 and 1"),
        ({"method": "IV"}, "Did you mean 'iv'"),
    ],
)
def test_what_cannot_be_answered_is_refused(asked, message):
    with pytest.raises(ValueError, match=message):
        lcd.power(lcd.LinearSEM({("x", "y"): 0.2}), **{"edge": ("x", "y"), **asked})
