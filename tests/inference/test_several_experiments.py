"""Errors for several experiments against linearmodels and statsmodels on the stacked rows."""

import numpy as np
import pandas as pd
import pytest
from linearmodels.iv import IV2SLS
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.weightstats import ttest_ind

import latentcd as lcd
from latentcd.inference.replicates import offset_variances

MODEL = lcd.LinearSEM({("a", "b"): 0.8, ("b", "y"): 0.7, ("a", "y"): -0.4}, {("a", "y"): 0.4})
TIERS = lcd.Knowledge(tiers=list("aby"))
OPTIONS = {
    "unadjusted": {"cov_type": "classical"},
    "robust": {},
    "clustered": {"cluster": "group"},
}


def stacked(design):
    """Experiments of unequal noise, with a control and clusters that span them; and their rows."""
    rng, study = np.random.default_rng(0), []
    for k, (roles, run) in enumerate(
        zip(design, MODEL.run(design, [300, 40, 90, 60][: len(design)], rng=0), strict=True)
    ):
        n = len(run.data)
        rows = run.data.assign(c=rng.normal(size=n), group=rng.integers(25, size=n), w=rng.uniform(0.5, 2, n))
        study.append(lcd.Experiment(rows.assign(y=rows.y + rows.c + k * rng.normal(size=n)), **roles))
    return study, pd.concat([e.data.assign(arm=k) for k, e in enumerate(study)], ignore_index=True)


def reference(rows, included, causes, excluded, errors, weights=None):
    clusters = {"clusters": rows.group} if errors == "clustered" else {}
    model = IV2SLS(rows.y, included, rows[causes], excluded, weights=weights and rows[weights])
    return model.fit(cov_type=errors, debiased=True, **clusters)


def assert_matches(result, fit):
    for cause in "ab":
        effect = result.effect(cause, "y")
        assert (effect.estimate, effect.std_error) == pytest.approx(
            (fit.params[cause], fit.std_errors[cause])
        )


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("errors", OPTIONS)
@pytest.mark.parametrize("kind", ["shifted", "clamped"])
def test_the_indicators_of_shifts_and_clamps_are_instruments(kind, errors, weights):
    study, rows = stacked([{}, {kind: "a"}, {kind: "b"}, {kind: ["a", "b"]}])
    result = lcd.discover(study, list("aby"), "c", TIERS, "iv", weights=weights, **OPTIONS[errors])
    arms = pd.get_dummies(rows.arm, prefix="arm", drop_first=True, dtype=float)
    assert_matches(result, reference(rows, rows[["c"]].assign(one=1), ["a", "b"], arms, errors, weights))


@pytest.mark.parametrize("errors", OPTIONS)
def test_a_randomized_target_is_an_instrument_within_its_experiment(errors):
    targets = {1: "a", 2: "b", 3: "a"}
    study, rows = stacked([{}, *({"randomized": name} for name in targets.values())])
    result = lcd.discover(study, list("aby"), "c", TIERS, "iv", **OPTIONS[errors])
    intercepts = pd.get_dummies(rows.arm, prefix="arm", dtype=float)
    excluded = pd.DataFrame({f"z{k}": rows[name] * (rows.arm == k) for k, name in targets.items()})
    assert_matches(result, reference(rows, intercepts.assign(c=rows.c), ["a", "b"], excluded, errors))


@pytest.mark.parametrize("errors", ["robust", "clustered"])
@pytest.mark.parametrize("method", ["iv", "paths"])
def test_a_total_effect_is_two_stage_least_squares_on_its_two_experiments(method, errors):
    study, rows = stacked([{}, {"shifted": "a"}, {"shifted": "b"}])
    result = lcd.discover(study, list("aby"), knowledge=TIERS, method=method, **OPTIONS[errors])
    rows = rows[rows.arm < 2]
    fit = reference(rows, rows[[]].assign(one=1), ["a"], rows.arm, errors)
    total = result.total_effects.set_index(["cause", "effect"]).loc["a", "y"]
    assert (total.estimate, total.std_error) == pytest.approx((fit.params["a"], fit.std_errors["a"]))


def test_the_same_rows_as_two_experiments_have_the_same_error():
    x = 1.0 * (np.arange(4000) < 400)
    rows = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(size=4000) * (1 - 0.6 * x)})
    one, two = (
        lcd.discover([lcd.Experiment(part, randomized="x") for part in parts], method="iv").effect("x", "y")
        for parts in ([rows], [rows[::2], rows[1::2]])
    )
    assert two.std_error == pytest.approx(one.std_error, rel=0.01)


def test_a_small_noisy_arm_gets_about_welchs_test():
    y = np.random.default_rng(0).normal(size=230) * np.repeat([1, 5], [200, 30]) + np.repeat(
        [0, 2], [200, 30]
    )
    arms = [
        lcd.Experiment(pd.DataFrame({"x": level, "y": part}), clamped="x")
        for level, part in enumerate(np.split(y, [200]))
    ]
    edges = lcd.discover(arms, method="iv").estimate.edges
    statistic, _, df = ttest_ind(y[200:], y[:200], usevar="unequal")
    assert edges.statistic[1, 0] == pytest.approx(statistic, rel=0.02)
    # The arms' shares are taken at constant variance, which gives the larger one a little more say.
    assert df <= edges.df[1, 0] <= 1.35 * df


def test_the_variance_of_offsets_is_dersimonian_and_lairds():
    rng = np.random.default_rng(0)
    means, variances = 3 * rng.normal(size=6), rng.uniform(0.05, 0.3, 6)
    offsets, df = offset_variances(means[None], 1 / variances[None], np.zeros(6, int))
    assert (offsets[0], df[0]) == pytest.approx((combine_effects(means, variances, method_re="dl").tau2, 5))


@pytest.mark.parametrize("method", ["iv", "paths"])
@pytest.mark.parametrize("design", [[{}, {"shifted": "x"}] * 3, [{}] * 6 + [{"shifted": "x"}]])
def test_offsets_between_replicates_enter_the_errors(method, design):
    model, knowledge = lcd.LinearSEM(variables=list("xy")), lcd.Knowledge(tiers=list("xy"))
    effects = []
    for seed in range(100):
        offsets = np.random.default_rng([seed, 1]).normal(0, 0.3, len(design))
        runs = zip(model.run(design, 200, rng=seed), offsets, design, strict=True)
        study = [lcd.Experiment(run.data + np.array([0, offset]), **roles) for run, offset, roles in runs]
        effects.append(lcd.discover(study, knowledge=knowledge, method=method).effect("x", "y"))
    assert np.mean([effect.p_value < 0.05 for effect in effects]) < 0.05 + 3.3 * np.sqrt(0.05 * 0.95 / 100)
    spread = np.std([effect.estimate for effect in effects])
    assert np.sqrt(np.mean([effect.std_error**2 for effect in effects])) == pytest.approx(spread, rel=0.25)


def test_effects_absorbed_within_the_clusters_leave_the_baseline_mean_an_error():
    rows = lcd.LinearSEM({("x", "y"): 0.5}).sample(1000, instruments={"z": "x"}, rng=0).data
    experiment = lcd.Experiment(rows.assign(firm=pd.Categorical(rows.index // 10)), instruments={"z": "x"})
    result = lcd.discover(experiment, ["x", "y"], "firm", lcd.Knowledge(tiers=["x", "y"]), cluster="firm")
    assert result.predict(do={"x": rows.x.mean()}).means.std_error["y"] == pytest.approx(1000**-0.5, rel=0.15)
