import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import latentcd as lcd
from latentcd.graphs.order import on_loop
from latentcd.simulation import thesis_model
from latentcd.simulation.noise import LAWS

MIXED = {
    "randomized": {"x1": 2.0},
    "clamped": {"x2": -3.0},
    "shifted": {"x3": 1.5},
    "instruments": {"z": {"x4": 2.0, "x5": -1.0}, "w": "x4"},
    "instrument_correlation": 0.4,
}


def moments_by_surgery(model):
    """The moments under MIXED, from the manipulated system written out with the instruments as variables."""
    n = len(model.B)
    B, omega, constant = np.zeros((n + 2, n + 2)), np.zeros((n + 2, n + 2)), np.zeros(n + 2)
    B[2:n, :n], omega[2:n, 2:n], constant[2:n] = model.B[2:], model.omega[2:, 2:], model.intercepts[2:]
    omega[0, 0], constant[1] = 4, -3
    constant[2] += 1.5
    B[3, n], B[4, n], B[3, n + 1] = 2, -1, 1
    omega[n:, n:] = [[1, 0.4], [0.4, 1]]
    response = np.linalg.inv(np.eye(n + 2) - B)
    return response @ omega @ response.T, response @ constant


@given(st.integers(0, 10**6), st.integers(5, 9), st.integers(0, 2))
def test_exact_moments_equal_those_of_the_manipulated_system(seed, n, loops):
    drawn = lcd.LinearSEM.random(n, degree=3, factors=1, loops=loops, rng=seed)
    model = lcd.LinearSEM.from_matrices(drawn.B, drawn.omega, intercepts=np.arange(n))
    covariance, means = moments_by_surgery(model)
    summary = model.exact(**MIXED).data
    np.testing.assert_allclose(summary.covariance, covariance, atol=1e-10)
    np.testing.assert_allclose(summary.means, means, atol=1e-10)


@pytest.mark.parametrize("noise", LAWS)
def test_samples_have_the_exact_moments(noise):
    model = lcd.LinearSEM.random(6, loops=1, rng=1)
    covariance, means = moments_by_surgery(model)
    rows = model.sample(40_000, noise=noise, rng=2, **MIXED).data
    spread = np.sqrt(np.diag(covariance))
    assert (abs(rows.cov().to_numpy() - covariance) <= 0.05 * np.outer(spread, spread) + 1e-12).all()
    assert (abs(rows.mean().to_numpy() - means) <= 0.025 * spread).all()


def test_noise_keeps_its_shape():
    rows = lcd.LinearSEM(variables=["x"]).sample(20_000, noise="exponential", rng=0).data
    assert stats.skew(rows["x"]) == pytest.approx(2, abs=0.2)


def test_a_seed_fixes_the_model_and_its_rows():
    first, again, other = (lcd.LinearSEM.random(5, rng=s).sample(4, rng=s).data for s in (3, 3, 4))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def test_random_models_have_what_was_asked():
    model = lcd.LinearSEM.random(20, degree=3, confounders=7, effects=(0.5, 0.6), rng=0)
    assert (len(model.edges), len(model.confounders)) == (30, 7)
    assert model.edges["coefficient"].abs().between(0.5, 0.6).all()
    assert not on_loop(model.B != 0).any()
    assert np.triu(model.B).any()
    assert np.tril(model.B).any()
    assert len(lcd.LinearSEM.random(9, confounders=0, factors=1, factor_size=4, rng=0).confounders) == 6
    looped = lcd.LinearSEM.random(8, degree=4, loops=3, rng=0)
    assert on_loop(looped.B != 0).any()
    assert abs(np.linalg.eigvals(looped.B)).max() < 1


def test_the_thesis_model_has_unit_variances_and_its_known_effects():
    model = thesis_model()
    covariance = model.exact().data.covariance
    np.testing.assert_allclose(np.diag(covariance), 1, atol=1e-7)
    np.testing.assert_allclose(covariance["x3"][["x2", "x5", "x6"]], [0.337884, -0.133898, 0.2925873])
    totals = model.total_effects.set_index(["cause", "effect"])["coefficient"]
    np.testing.assert_allclose(totals[[("x1", "x3"), ("x1", "x6"), ("x4", "x6")]], [0.05, 0.2575, 0.03375])


def test_total_effects_in_a_loop_are_slopes_under_randomization():
    model = lcd.LinearSEM({("a", "b"): 0.5, ("b", "a"): 0.4, ("b", "c"): 2.0, ("c", "b"): 0.1})
    for cause, effect, total in model.total_effects.itertuples(index=False):
        assert model.exact(randomized=cause).data.covariance.loc[cause, effect] == pytest.approx(total)


def test_a_design_runs_with_its_roles_sizes_and_odd_names():
    model = lcd.LinearSEM({(0, "HLA-A"): 1.0, ("HLA-A", "<b>"): 1.0})
    study = model.run([{}, {"clamped": 0, "name": "knock-out"}, model.exact(shifted="<b>")], [3, 4, 5], rng=0)
    assert [len(e.data) for e in study] == [3, 4, 5]
    assert (study[1].clamped, study[1].name, study[2].shifted) == ((0,), "knock-out", ("<b>",))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lcd.LinearSEM({("a", "a"): 1}), "pair of two variables"),
        (lambda: lcd.LinearSEM({("a", "b"): np.nan}), "finite numbers for 'b'"),
        (lambda: lcd.LinearSEM({}, {("a", "b"): 1.5}), "errors of 'a', 'b'"),
        (lambda: lcd.LinearSEM({}, {("a", "b"): 0.1, ("b", "a"): 0.2}), "given twice"),
        (lambda: lcd.LinearSEM({("a", "b"): 2, ("b", "a"): 0.5}), "no equilibrium"),
        (lambda: lcd.LinearSEM({("a", "B"): 1}, variables=["a", "b"]), "Did you mean 'b'"),
        (lambda: lcd.LinearSEM.random(3, degree=0, loops=1), "too few paths"),
        (lambda: thesis_model().sample(5, randomized="X1"), "Did you mean 'x1'"),
        (lambda: thesis_model().sample(5, randomized="x1", clamped="x1"), "both randomized and clamped"),
        (lambda: thesis_model().exact(instruments={"x2": "x1"}), "a variable's name"),
        (lambda: thesis_model().sample(0), "whole number of rows"),
        (lambda: thesis_model().sample(5, noise="cauchy"), "`noise` is one of"),
        (lambda: thesis_model().run([["x1"]], 5), "a dict per experiment"),
        (
            lambda: thesis_model().exact(instruments={"y": "x1", "z": "x2"}, instrument_correlation=1),
            "'y', 'z'",
        ),
    ],
)
def test_bad_input_is_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()
