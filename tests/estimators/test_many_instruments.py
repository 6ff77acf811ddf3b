"""LIML, the jackknife, the conditional law and HAC errors, against other packages and definitions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ivmodels.tests import conditional_likelihood_ratio_test, inverse_conditional_likelihood_ratio_test
from linearmodels.iv import IV2SLS, IVLIML
from scipy import stats

import latentcd as lcd
from latentcd.inference.conditional_law import conditional_p_value

seeds = st.integers(0, 10**6)
ERRORS = {
    "unadjusted": ({"cov_type": "classical"}, {}),
    "robust": ({}, {}),
    "clustered": ({"cluster": "group"}, {"clusters": np.arange(240) % 30}),
    "kernel": ({"cov_type": "hac", "time": "day", "lags": 4}, {"kernel": "bartlett", "bandwidth": 4}),
}


def study(seed, instruments, strength, causes=1, n=240):
    """The first cause has no effect on y, and each instrument has this expected `strength` F."""
    rng = np.random.default_rng(seed)
    z, (hidden, c, own) = rng.normal(size=(n, instruments)), rng.normal(size=(3, n))
    pushes = rng.choice([-1, 1], (instruments, causes)) * np.sqrt((strength - 1) / n)
    x = z @ pushes + 0.9 * hidden[:, None] + 0.44 * rng.normal(size=(n, causes))
    y = x[:, 1:].sum(1) + c + hidden + 0.3 * (own + np.roll(own, 1))
    rest = {
        "y": y,
        "c": c,
        "one": 1.0,
        "group": np.arange(n) % 30,
        "day": np.arange(n),
        "w": rng.uniform(1, 3, n),
    }
    return pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(z).add_prefix("z")).assign(**rest)


def fit(data, outcomes=("y",), **options):
    causes, instruments = list(data.filter(like="x")), list(data.filter(like="z"))
    experiment = lcd.Experiment(data, instruments=dict.fromkeys(instruments, causes))
    return lcd.discover(experiment, [*causes, *outcomes], "c", **options)


def theirs(model, data, errors, weights=None):
    built = model(data.y, data[["one", "c"]], data.filter(like="x"), data.filter(like="z"), weights=weights)
    return built.fit(cov_type=errors, debiased=True, **ERRORS[errors][1])


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize(("estimator", "model"), [("2sls", IV2SLS), ("liml", IVLIML)])
@settings(max_examples=4)
@given(seeds, st.integers(1, 2), st.integers(2, 9), st.sampled_from([None, "w"]))
def test_against_linearmodels(estimator, model, errors, seed, causes, instruments, weights):
    data = study(seed, instruments, 10, causes)
    shuffled = data.sample(frac=1, random_state=0)
    result = fit(shuffled, estimator=estimator, weights=weights, **ERRORS[errors][0])
    expected, effect = theirs(model, data, errors, weights and data.w), result.effect("x0", "y")
    assert (effect.estimate, effect.std_error) == pytest.approx((expected.params.x0, expected.std_errors.x0))


@pytest.mark.parametrize("errors", ["unadjusted", "robust", "clustered"])
@settings(max_examples=2)
@given(seeds, st.integers(1, 2))
def test_the_jackknife_leaves_each_row_out_of_its_first_stage(errors, seed, causes):
    data = study(seed, 6, 10, causes)
    included = data[["one", "c"]].to_numpy()
    left = data - included @ np.linalg.lstsq(included, data)[0]
    z, x = left.filter(like="z").to_numpy(), left.filter(like="x").to_numpy()
    fitted = [z[i] @ np.linalg.lstsq(np.delete(z, i, 0), np.delete(x, i, 0))[0] for i in range(len(z))]
    expected = IV2SLS(left.y, None, left.filter(like="x"), np.array(fitted)).fit(
        cov_type=errors, debiased=True, **ERRORS[errors][1]
    )
    # The two included regressors also count as parameters.
    error = expected.std_errors.x0 * np.sqrt((240 - causes) / (238 - causes))
    effect = fit(data, estimator="jive", **ERRORS[errors][0]).effect("x0", "y")
    assert (effect.estimate, effect.std_error) == pytest.approx((expected.params.x0, error))


@settings(max_examples=5)
@given(seeds, st.sampled_from([2, 5, 40]), st.sampled_from([3, 30]))
def test_the_conditional_set_is_that_of_ivmodels(seed, instruments, strength):
    data = study(seed, instruments, strength, n=4000)
    arrays = {"Z": data.filter(like="z"), "X": data[["x0"]], "y": data.y, "C": data[["c"]]}
    arrays = {key: value.to_numpy() for key, value in arrays.items()}
    effect = fit(data, cov_type="classical").effect("x0", "y")
    assert effect.p_value == pytest.approx(
        conditional_likelihood_ratio_test(**arrays, beta=np.zeros(1))[1], abs=1e-3
    )
    if np.isfinite(effect.ci_low):
        ((low, high),) = inverse_conditional_likelihood_ratio_test(**arrays).boundaries
        assert (effect.ci_low, effect.ci_high) == pytest.approx((low, high), abs=0.01 * (high - low))


@given(st.floats(0.01, 60), st.integers(2, 2000), st.floats(5, 1e4))
def test_the_conditional_law_runs_from_walds_to_anderson_and_rubins(statistic, k, df):
    assert conditional_p_value(statistic, 0, k, df) == pytest.approx(stats.f.sf(statistic, 1, df), rel=1e-3)
    assert conditional_p_value(statistic, 1 / statistic, k, df) == pytest.approx(
        stats.f.sf(statistic / k, k, df)
    )


@pytest.mark.parametrize(
    ("instruments", "strength", "model"), [(40, 3, IVLIML), (40, 200, IV2SLS), (3, 3, IV2SLS)]
)
def test_the_default_is_liml_only_for_many_weak_instruments(instruments, strength, model):
    data = study(0, instruments, strength)
    result, expected = fit(data), theirs(model, data, "robust").params.x0
    assert result.effect("x0", "y").estimate == pytest.approx(expected)
    assert result.diagnostics.query("test == 'IV estimate'").statistic.item() == pytest.approx(expected)
    assert result.estimate.estimators == ({1: "liml"} if model is IVLIML else {})
    assert ("(LIML), because" in result.summary()) == (model is IVLIML)
    totals = fit(data, ["y", "w"]).total_effects.set_index(["cause", "effect"])
    assert totals.estimate["x0", "y"] == pytest.approx(expected)


def test_many_weak_instruments_mislead_neither_the_confounder_nor_the_test_of_fit():
    covariances, misfits = [], []
    for seed in range(30):
        result = fit(
            study(seed, 60, 3, n=1000), knowledge=lcd.Knowledge(tiers=["x0", "y"]), cov_type="classical"
        )
        covariances.append(result.tests.query("stage == 'confounder'").difference.item())
        misfits.append(result.checks.failed.iloc[0])
    assert np.median(covariances) == pytest.approx(0.9, abs=0.12)
    assert np.mean(misfits) < 0.2


def test_clusters_that_are_the_instruments_leave_a_set_of_the_usual_width():
    data = study(0, 0, 1, n=3000)
    data["x0"] += np.sin(data.group) / 2
    data = data.join(pd.get_dummies(data.group, prefix="z", drop_first=True, dtype=float))
    effect = fit(data, cluster="group").effect("x0", "y")
    assert 3.9 < (effect.ci_high - effect.ci_low) / effect.std_error < 5


def test_two_rays_are_no_finding():
    data = study(0, 1, 1)
    result = fit(data.assign(y=data.y + data.z0))
    effect = result.effect("x0", "y")
    assert len(effect.confidence_set) == 2
    assert 0 not in effect.confidence_set
    assert effect.decision == "undetermined"
    assert result.edges.empty


def test_an_identity_is_exact_and_tests_nothing():
    data = study(0, 4, 30, 2)
    result = fit(data.assign(y=data.x0 - data.x1), knowledge=lcd.Knowledge(tiers=[["x0", "x1"], "y"]))
    assert result.edges.estimate.tolist() == pytest.approx([1, -1])
    assert "y" not in {*result.confounders.var2, *result.diagnostics.effect, *result.checks.variable}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "lml"}, "not an estimator.*'liml'"),
        ({"estimator": "liml", "method": "joint"}, "Leave out method"),
    ],
)
def test_an_estimator_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(study(0, 2, 10), **options)


def test_the_jackknife_needs_rows():
    exact = lcd.LinearSEM({("x", "y"): 0.5}).exact(instruments={"u": "x", "v": "x"})
    assert lcd.discover(exact, estimator="liml").effect("x", "y").estimate == pytest.approx(0.5)
    with pytest.raises(ValueError, match="needs the rows"):
        lcd.discover(exact, estimator="jive")
