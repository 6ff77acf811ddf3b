"""On population moments the joint estimator finds the model, to rounding error."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.simulation import thesis_model

KINDS = ["randomized", "clamped", "shifted", "instruments"]


def step(kind, name):
    return {kind: {"push": name} if kind == "instruments" else name}


def halves(names):
    bits = range((len(names) - 1).bit_length())
    return [
        {"randomized": [name for i, name in enumerate(names) if (i >> bit & 1) == side]}
        for bit in bits
        for side in (0, 1)
    ]


DESIGNS = {kind: lambda names, kind=kind: [{}, *(step(kind, name) for name in names)] for kind in KINDS} | {
    "mixed": lambda names: [{}, *(step(KINDS[i % 4], name) for i, name in enumerate(names))],
    "halves": lambda names: [{}, *halves(names)],
    "shifted in a randomized background": lambda names: [
        {},
        {"randomized": names[0]},
        *({"randomized": names[0], "shifted": name} for name in names[1:]),
        *({"shifted": name} for name in names[1:]),
    ],
    "correlated instruments": lambda names: [
        {"instruments": {f"z_{name}": name for name in names}, "instrument_correlation": 0.5}
    ],
}
every_design = pytest.mark.parametrize("design", DESIGNS)


def assert_recovered(model, experiments, **options):
    result = lcd.discover(experiments, **options)
    score = model.score(result)
    assert result.setup.method == "joint"
    assert score.perfect, score
    assert score.max_error < 1e-8
    assert result.undetermined.empty
    assert not result.estimate.notes
    return result


@every_design
@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    size=st.integers(3, 8),
    degree=st.sampled_from([1, 3, 9]),
    confounded=st.sampled_from([0, 0.3, 1]),
    loops=st.integers(0, 1),
)
def test_random_models(design, seed, size, degree, confounded, loops):
    pairs = round(confounded * size * (size - 1) / 2)
    model = lcd.LinearSEM.random(size, degree=degree, confounders=pairs, loops=loops * (degree > 3), rng=seed)
    assert_recovered(model, model.run_exact(DESIGNS[design](model.variables)))


@every_design
@pytest.mark.parametrize(
    "model",
    [
        thesis_model(),
        lcd.LinearSEM({("x", "y"): 1, ("y", "z"): 1, ("x", "z"): -1}),
        lcd.LinearSEM({("x", "y"): 0.5, ("y", "x"): -0.5, ("y", "z"): 1e-3}),
    ],
    ids=["thesis", "cancelling paths", "cancelling loop"],
)
def test_awkward_models(design, model):
    assert_recovered(model, model.run_exact(DESIGNS[design](model.variables)))


@every_design
def test_an_edge_that_its_confounder_cancels(design):
    model = lcd.LinearSEM({("x", "y"): 0.5, ("y", "z"): 0.5}, {("x", "y"): -0.5})
    study = model.run_exact(DESIGNS[design](model.variables))
    if design not in ("shifted", "instruments", "correlated instruments"):
        assert_recovered(model, study)
        return
    # Unless x is cut from its causes, these are the very moments of a push on x that also hits y.
    result = lcd.discover(study)
    assert result.targets.query("not named").variable.tolist() == ["y"]
    assert result.edges[["cause", "effect"]].values.tolist() == [["y", "z"]]
    unsettled = result.undetermined[["kind", "var1", "var2"]].values.tolist()
    assert unsettled == [["edge", "x", "y"], ["confounder", "x", "y"]]
    assert "An edge 'x' -> 'y' that a hidden cause cancels" in result.estimate.notes[0]
    assert model.score(lcd.discover(study, method="iv")).perfect


def test_a_cancelled_edge_has_the_moments_of_a_hit_unless_its_cause_is_set():
    cancelled = lcd.LinearSEM.from_matrices(np.array([[0, 0], [0.5, 0]]), np.array([[1, -0.5], [-0.5, 1]]))
    unlinked = lcd.LinearSEM.from_matrices(np.zeros((2, 2)), np.diag([1, 0.75]))
    x, y = cancelled.variables
    edge, hit = cancelled.exact(shifted={x: 2}).data, unlinked.exact(shifted={x: 2, y: 1}).data
    assert np.allclose(edge.covariance, hit.covariance)
    assert np.allclose(edge.means, hit.means)
    edge, hit = (each.exact(clamped={x: 0}).data.covariance for each in (cancelled, unlinked))
    assert (edge.loc[y, y], hit.loc[y, y]) == pytest.approx((1, 0.75))


@pytest.mark.parametrize("design", ["shifted", "instruments"])
@pytest.mark.parametrize("others", [0, 20])
def test_a_cancelled_edge_is_recovered_where_its_cause_has_a_cause(design, others):
    chain = {(f"v{i}", f"v{i + 1}"): 0.5 for i in range(others)}
    model = lcd.LinearSEM({("w", "x"): 1, ("x", "y"): 0.5} | chain, {("x", "y"): -0.5})
    assert_recovered(model, model.run_exact(DESIGNS[design](model.variables)))


@pytest.mark.parametrize(("size", "degree", "pairs"), [(20, 19, 190), (40, 3, 20), (32, 31, 0)])
def test_larger_models(size, degree, pairs):
    model = lcd.LinearSEM.random(size, degree=degree, confounders=pairs, rng=0)
    assert_recovered(model, model.run_exact(DESIGNS["randomized"](model.variables)))


def test_nothing_rests_on_the_equation_of_a_shifted_target():
    model = lcd.LinearSEM.random(6, degree=3, confounders=4, rng=3)
    rng, experiments = np.random.default_rng(0), [model.exact()]
    for i, name in enumerate(model.variables):
        B, shrink = model.B.copy(), np.where(np.arange(6) == i, 0.3, 1)
        B[i] = rng.uniform(-0.2, 0.2, 6) * (np.arange(6) != i)
        omega = model.omega * np.outer(shrink, shrink) + np.diag(1 - shrink)
        experiments.append(lcd.LinearSEM.from_matrices(B, omega).exact(shifted=name))
    assert_recovered(model, experiments)


def test_a_pair_that_is_never_free_together_stays_undetermined():
    # With 0 for the covariance of a and b, which no experiment shows, Ω would not be positive definite.
    confounders = {("a", "b"): 0.7, ("a", "c"): 0.8, ("b", "c"): 0.8}
    model = lcd.LinearSEM({("a", "b"): 0.5, ("b", "c"): 0.4}, confounders)
    result = lcd.discover(
        model.run_exact(
            [
                {"randomized": ["a"]},
                {"randomized": ["b"]},
                {"randomized": ["a", "c"]},
                {"randomized": ["b", "c"]},
            ]
        )
    )
    assert result.setup.method == "joint"
    assert result.undetermined[["kind", "var1", "var2"]].values.tolist() == [["confounder", "a", "b"]]
    assert sorted(result.edges.estimate) == pytest.approx([0.4, 0.5], abs=1e-8)
    assert result.confounders.covariance.tolist() == pytest.approx([0.8, 0.8], abs=1e-8)
