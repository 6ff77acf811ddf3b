import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from knock_outs import Linear, as_experiments, each_once, network
from scipy import stats

import latentcd as lcd
from latentcd.estimators.estimate import Status, Tests
from latentcd.results.shrinkage import Shrunk, shrunk_inverse, shrunk_totals


def totals(estimate, error):
    blank = Tests.blank(np.full(estimate.shape, Status.NOT_DETECTED))
    return blank.replaced(
        ..., estimate=estimate, std_error=error, p_value=2 * stats.norm.sf(abs(estimate) / error)
    )


@pytest.mark.parametrize(
    ("method", "rows", "left", "most"),
    [
        ("auto", 30, 0.97, 1.2),
        ("iv", 30, 0.97, 1.2),
        ("paths", 30, 0.97, 1.2),
        ("iv", 1, 0.8, 1.2),
        ("iv", 30, 0.5, 0.5),
    ],
)
def test_held_out_knock_outs_are_predicted_no_worse_than_by_no_change(method, rows, left, most):
    rng, targets = np.random.default_rng(0), each_once(12)
    model = Linear(network(rng, 12), rng)
    data = np.stack([model.rows(targets, left, clamped=False) for _ in range(rows)], 1)
    result, errors = lcd.discover(as_experiments(data, targets, clamped=False), method=method), 0
    for held in np.arange(12).reshape(6, 2).tolist():
        means = result.predict(dict.fromkeys(held, 0)).means.assign(usual=data[-1].mean(0))
        errors += (
            means.drop(columns="reason").sub(model.rows([held], noise=0)[0], axis=0).drop(held) ** 2
        ).sum()
        assert means["mean"].between(means["ci_low"], means["ci_high"]).all()
    assert errors["mean"] < most * errors["usual"]
    assert (errors["unshrunk"] > 2 * errors["usual"]) == (left > 0.5)


def test_the_posterior_mean_is_near_that_under_the_true_prior():
    rng = np.random.default_rng(0)
    truth = (rng.random((2000, 2)) < 0.1) * rng.normal(0, 0.5, (2000, 2))
    estimate = truth + rng.normal(0, 0.3, truth.shape)
    slab, spike = (
        0.1 * stats.norm.pdf(estimate, 0, np.hypot(0.5, 0.3)),
        0.9 * stats.norm.pdf(estimate, 0, 0.3),
    )
    best = slab / (slab + spike) * 0.25 / 0.34 * estimate
    shrunk = shrunk_totals(totals(estimate, 0.3), np.arange(2))
    assert np.mean((shrunk.mean - truth) ** 2) == pytest.approx(np.mean((best - truth) ** 2), rel=0.05)
    assert shrunk.variance.mean() == pytest.approx(np.mean((best - truth) ** 2), rel=0.2)


@given(st.integers(0, 1000))
def test_shrinking_keeps_signs_and_clear_effects(seed):
    rng = np.random.default_rng(seed)
    estimate, error = rng.normal(size=(6, 3)), 10 ** rng.uniform(-4, 2, (6, 3))
    share = shrunk_totals(totals(estimate, error), np.arange(3)).mean / estimate
    assert ((share >= 0) & (share <= 1)).all()
    assert (share[abs(estimate) > 6 * error] == 1).all()


def test_a_ratio_with_a_denominator_near_zero_stays_on_the_scale():
    study = lcd.LinearSEM({("x", "y"): 0.5}).run([{}, {"shifted": {"x": 1}}], 50, rng=0)
    data = study[1].data - study[1].data.mean() + study[0].data.mean() + [1e-3, 0.2]
    result = lcd.discover([study[0], lcd.Experiment(data, shifted="x")], method="iv")
    row = result.predict({"x": 1}).means.loc["y"]
    assert abs(row["unshrunk"]) > 100
    assert abs(row["mean"]) < 1
    assert row["std"] < 2
    assert row["ci_high"] == np.inf


def test_a_loop_of_gain_near_one_is_inverted_only_as_far_as_it_is_known():
    loop = np.array([[1, 0.99], [1.0, 1]])
    np.testing.assert_allclose(shrunk_inverse(Shrunk(loop, np.full((2, 2), 1e-8))), np.linalg.inv(loop))
    assert abs(shrunk_inverse(Shrunk(loop, np.full((2, 2), 1e-2)))).max() < 1
