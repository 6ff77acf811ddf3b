import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentcd as lcd

CHAIN = lcd.LinearSEM(
    {("x", "m"): 0.8, ("m", "y"): -0.5, ("x", "y"): 0.3}, {("m", "y"): 0.4}, intercepts=[10, -3, 1e3]
)


def agrees(prediction, model, do):
    truth = model.exact(clamped=do).data
    np.testing.assert_allclose(prediction.means["mean"], truth.means, atol=1e-6)
    np.testing.assert_allclose(prediction.covariance, truth.covariance, atol=1e-6)


@given(
    st.integers(0, 1000),
    st.sampled_from(["randomized", "clamped", "shifted", "instruments", "no passive"]),
    st.integers(0, 3),
    st.integers(0, 1),
)
def test_exact_moments_predict_an_intervention_never_run(seed, kind, count, loops):
    plain = lcd.LinearSEM.random(5, loops=loops, rng=seed)
    model = lcd.LinearSEM.from_matrices(plain.B, plain.omega, intercepts=[1, -2, 3, 0, 5])
    if kind == "instruments":
        design = [{kind: {f"z{name}": name for name in model.variables}}]
    elif kind == "no passive":
        design = [{"randomized": name} for name in model.variables]
    else:
        design = [{}] + [{kind: name} for name in model.variables]
    do = dict(zip(model.variables, [1.5, -4, 0][:count], strict=False))
    agrees(lcd.discover(model.run_exact(design), method="iv").predict(do=do), model, do)


def test_a_total_effect_is_enough():
    result = lcd.discover(CHAIN.exact(randomized="x"))
    agrees(result.predict(do={"x": 2}), CHAIN, {"x": 2})
    with pytest.raises(ValueError, match="holding 'm' is undetermined: no experiment moves 'm'"):
        result.predict(do={"m": 1})


def test_a_factorial_experiment_predicts_setting_all_of_its_targets():
    result = lcd.discover([CHAIN.exact(), CHAIN.exact(randomized=["x", "m"])])
    agrees(result.predict(do={"m": 1, "x": 2}), CHAIN, {"x": 2, "m": 1})
    with pytest.raises(ValueError, match="total effect of 'x'"):
        result.predict(do={"x": 2})


def test_factorial_intervals_are_those_of_least_squares():
    from statsmodels.formula.api import ols

    experiment = CHAIN.sample(300, randomized=["x", "m"], rng=0)
    ours = lcd.discover(experiment, cov_type="classical").predict(do={"x": 2, "m": -1}).means.loc["y"]
    theirs = ols("y ~ x + m", experiment.data).fit().get_prediction(pd.DataFrame({"x": [2], "m": [-1]}))
    np.testing.assert_allclose(ours["mean"], theirs.predicted_mean[0])
    np.testing.assert_allclose(ours[["ci_low", "ci_high"]].astype(float), theirs.conf_int()[0], atol=2e-3)


def test_predicting_a_knock_out_that_was_run_gives_its_own_mean_and_error():
    study = CHAIN.run([{}, {"clamped": {"x": 4}}], 400, rng=1)
    row, seen = lcd.discover(study).predict(do={"x": 4}).means.loc["y"], study[1].data["y"]
    assert row["mean"] == pytest.approx(seen.mean())
    assert row["std_error"] == pytest.approx(seen.sem(), rel=0.02)


def test_only_the_undetermined_variables_are_withheld():
    model = lcd.LinearSEM({("x", "y"): 0.5, ("x", "w"): 1.0})
    study = model.run_exact([{}, {"randomized": ["x", "w"]}])
    knowledge = lcd.Knowledge(forbidden=[("w", "y"), ("w", "x")])
    means = lcd.discover(study, knowledge=knowledge).predict(do={"x": 2}).means
    assert means.loc["y", "mean"] == pytest.approx(1)
    assert means.loc["w", ["mean", "ci_low", "std"]].isna().all()
    assert "'w'" in means.loc["w", "reason"]


def test_a_useless_instrument_gives_an_unbounded_interval():
    model = lcd.LinearSEM({("x", "y"): 0.5}, {("x", "y"): 0.5})
    result = lcd.discover(model.sample(200, instruments={"z": {"x": 0.0}}, rng=2))
    assert result.predict(do={"x": 3}).means.loc["y", ["ci_low", "ci_high"]].tolist() == [-np.inf, np.inf]


def test_covariances_without_means_predict_no_means():
    known = CHAIN.exact(randomized="x").data.covariance
    prediction = lcd.discover(lcd.Experiment.from_covariance(known, 500, randomized="x")).predict(do={"x": 1})
    assert np.isnan(prediction.means.loc["y", "mean"])
    assert "without their means" in prediction.means.loc["y", "reason"]
    assert prediction.covariance.loc["m", "m"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("do", "error", "words"),
    [
        ({"X": 1}, ValueError, "Did you mean 'x'"),
        ({"x": np.nan}, ValueError, "finite number for 'x'"),
        ({"x": "high"}, ValueError, "finite number for 'x'"),
        (["x"], TypeError, "maps each variable"),
    ],
)
def test_bad_settings_are_refused(do, error, words):
    with pytest.raises(error, match=words):
        lcd.discover(CHAIN.exact(randomized="x")).predict(do=do)


@pytest.mark.parametrize(("method", "seeds", "most"), [("iv", 100, 1.2), ("auto", 25, 1.5)])
def test_intervals_cover(method, seeds, most):
    # The paths into y nearly cancel, so the default often takes its response for an off-target hit. Its
    # interval must then still reach the truth, though near its end.
    truth, covered = CHAIN.exact(clamped={"m": 12}).data.means, []
    for seed in range(seeds):
        study = CHAIN.run([{}, {"shifted": {"m": -4}}], 100, rng=seed)
        row = lcd.discover(study, method=method).predict(do={"m": 12}).means.loc["y"]
        covered.append((row["mean"] - truth["y"]) / row["std_error"])
    assert 0.8 < np.sqrt(np.mean(np.square(covered))) < most
    assert np.mean(np.abs(covered) < 2) >= 0.88


def test_the_treated_arm_of_a_real_trial(shared):
    data = pd.read_csv(shared / "mediation" / "tal_or.csv")[["cond", "pmi", "reaction"]]
    means = lcd.discover(lcd.Experiment(data, randomized="cond")).predict(do={"cond": 1}).means
    np.testing.assert_allclose(means["mean"], data[data["cond"] == 1].mean())
