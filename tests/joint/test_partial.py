"""Partial designs get answers, which say what they rest on and never guess between equivalent structures."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentcd as lcd


@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), kind=st.sampled_from(["randomized", "clamped", "shifted"]))
def test_what_the_design_identifies_is_exactly_right(seed, kind):
    rng = np.random.default_rng(seed)
    model = lcd.LinearSEM.random(int(rng.integers(3, 8)), degree=2.5, rng=rng)
    targets = rng.permutation(model.variables)[: rng.integers(1, len(model.variables))].tolist()
    result = lcd.discover(model.run_exact([{}, *({kind: name} for name in targets)]))
    at = model.variables.index
    for row in result.edges.query("basis == 'design'").itertuples():
        assert row.estimate == pytest.approx(model.B[at(row.effect), at(row.cause)], abs=1e-7)
    for row in result.confounders.query("basis == 'design'").itertuples():
        assert row.covariance == pytest.approx(model.omega[at(row.var1), at(row.var2)], abs=1e-7)
    links = result.links
    kinds = links[["forward", "backward", "confounded"]]
    assert (links.linked >= kinds.max(axis=1) - 1e-9).all()
    assert (links.linked <= kinds.sum(axis=1) + 1e-9).all()


@pytest.mark.parametrize("size", [0.3, 0.9, 3.0])
def test_equivalent_structures_give_a_link_of_undetermined_kind(size):
    model = lcd.LinearSEM({("a", "b"): size, ("x", "y"): 0.5})
    result = lcd.discover(model.run([{}, {"randomized": "x"}], 1000, rng=0))
    assert result.edges[["cause", "effect"]].values.tolist() == [["x", "y"]]
    assert result.confounders.empty
    assert result.links.set_index(["var1", "var2"]).linked["a", "b"] > 0.99
    assert result.effect("a", "b").decision == "undetermined"
    assert size in result.effect("a", "b").confidence_set


def test_an_unmoved_mediator_passes_on_what_moves_it():
    model = lcd.LinearSEM({("x", "u"): 0.8, ("u", "y"): 0.7})
    result = lcd.discover(model.run([{}, {"shifted": "x"}, {"shifted": "y"}], 1000, rng=0))
    assert model.score(result).edges.correct == 2
    assert result.effect("x", "u").basis == "design"
    assert result.effect("u", "y").basis == "sparsity"


def test_half_of_the_variables_untargeted():
    right, false, true = np.zeros(3)
    for seed in range(14):
        model = lcd.LinearSEM.random(10, degree=3, rng=seed)
        study = model.run(
            [{}, *({"shifted": name} for name in model.variables[::2])], [2000] + [200] * 5, rng=seed
        )
        edges = model.score(lcd.discover(study)).edges
        right, false, true = right + edges.correct, false + edges.false, true + len(model.edges)
    assert right >= 0.65 * true
    assert false <= 0.1 * right


def test_a_factorial_study_reports_each_factor():
    model = lcd.LinearSEM({("p", "y"): 0.5, ("q", "y"): -0.4, ("q", "z"): 0.6})
    result = lcd.discover(model.run([{"randomized": ["p", "q"]}] * 2, 500, rng=0))
    assert result.method == "joint"
    assert model.score(result).edges.correct == 3
