from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from posteriors import exact_result, with_posterior

import latentcd as lcd


def with_causes(*causes, variables="abcdefgh", edges=None, noise=1.0):
    """A model whose errors have the given causes, each a mapping from variable to loading."""
    loadings = np.array([[cause.get(name, 0.0) for cause in causes] for name in variables])
    omega = loadings @ loadings.T + noise * np.eye(len(variables))
    B = lcd.LinearSEM(edges, variables=list(variables)).B
    return lcd.LinearSEM.from_matrices(B, omega, variables=list(variables))


def design(model):
    return [{}] + [{"randomized": [name]} for name in model.variables]


def exact(model, **options):
    return lcd.discover(model.run_exact(design(model)), method="iv", **options).hidden_causes()


def members(causes):
    return sorted("".join(cause.variables) for cause in causes)


FIVE = {"a": 0.9, "b": -0.7, "c": 1.3, "d": 0.5, "e": 0.8}


@given(st.lists(st.floats(0.3, 2) | st.floats(-2, -0.3), min_size=3, max_size=7))
def test_one_cause_comes_back_with_its_loadings(sizes):
    cause = dict(zip("abcdefg", sizes, strict=False))
    (found,) = exact(with_causes(cause, edges={("a", "b"): 0.5, ("b", "h"): 30.0}))
    assert found.variables == tuple(cause)
    assert found.identified
    loadings = found.loadings["loading"].to_numpy()
    np.testing.assert_allclose(loadings * np.sign(loadings[0] * sizes[0]), sizes, rtol=1e-4)


@pytest.mark.parametrize(
    "others",
    [
        [{"g": 1, "h": 1}],
        [{"e": 1, "f": 1}],
        [{"a": 1, "b": 1}],
        [{"a": 0.9, "b": 0.7}],  # cancels the large cause in this pair
        [{"e": 0.6, "f": 1, "g": -1}],
        [{"d": 0.6, "e": 0.7, "f": 1, "g": -1}],
        [{"a": 1, "c": 1}, {"f": 1, "g": 1}, {"g": 1, "h": 1}],
    ],
)
def test_overlapping_causes_are_told_apart(others):
    assert members(exact(with_causes(FIVE, *others))) == sorted("".join(cause) for cause in (FIVE, *others))


def test_a_pair_has_no_loadings():
    (cause,) = exact(with_causes({"a": 1, "b": 0.5}))
    assert not cause.identified
    assert cause.loadings.isna().all(axis=None)
    assert "only the product" in cause.note


def test_a_triangle_is_one_cause_only_if_signs_and_sizes_allow():
    def triangle(*sizes):
        pairs = dict(zip(combinations("abc", 2), sizes, strict=True))
        return exact(lcd.LinearSEM(confounders=pairs))

    (one,) = triangle(0.3, 0.3, 0.3)
    assert np.isnan(one.p_value)
    assert "a separate cause for each pair fits as well" in one.note
    for sizes in ((0.3, 0.3, -0.3), (0.6, 0.6, 0.1)):
        assert [cause.identified for cause in triangle(*sizes)] == [False, False]


def test_two_causes_behind_the_same_variables_are_counted_but_not_identified():
    rng = np.random.default_rng(0)
    causes = exact(with_causes(*(dict(zip("abcdefg", rng.uniform(0.3, 1.5, 7), strict=True)) for _ in "12")))
    assert members(causes) == ["abcdefg"] * 2
    assert not causes.table["identified"].any()
    assert "rotation" in causes[0].note


def test_a_pair_stated_to_be_unconfounded_shares_no_cause():
    model = with_causes({"a": 1, "b": 1}, {"a": 1, "c": 1})
    assert members(exact(model, knowledge=lcd.Knowledge(unconfounded=[("b", "c")]))) == ["ab", "ac"]


def test_no_confounders_and_undetermined_ones():
    model = lcd.LinearSEM({("H1", "y"): 0.5}, {("H1", "y"): 0.2})
    assert exact(model)[0].name == "H_1"
    causes = lcd.discover([model.exact()]).hidden_causes()
    assert (len(causes), causes.undetermined, len(causes.table)) == (0, 1, 0)
    assert "Undetermined pairs" in repr(causes)


def test_samples_give_one_cause_and_honest_errors():
    model, right, misses = with_causes(FIVE, edges={("a", "b"): 0.5, ("c", "g"): -0.7}), 0, []
    for seed in range(20):
        causes = lcd.discover(model.run(design(model), 500, rng=seed), method="iv").hidden_causes()
        if members(causes) == ["abcde"]:
            right += 1
            table = causes[0].loadings
            misses += list((table["loading"] - list(FIVE.values())) / table["std_error"])
    assert right >= 17
    assert 0.6 < np.std(misses) < 1.4


def test_a_weak_member_joins_although_few_of_its_pairs_are_detected():
    model = with_causes({"a": 1.2, "b": 1, "c": 0.5, "d": 0.5, "e": 0.2})
    result = lcd.discover(model.run_exact(design(model), 1000), method="iv")
    assert 0 < (result.confounders["var2"] == "e").sum() < 4
    assert members(result.hidden_causes()) == ["abcde"]


def with_factors(model, *factors):
    result = exact_result(model, 10**5)
    loadings = np.array([[factor.get(name, 0.0) for factor in factors] for name in model.variables])
    loadings /= result.setup.scale[:, None]
    return with_posterior(result, loadings=loadings, loading_errors=0.1 * abs(loadings))


def test_a_fitted_factor_is_reported_and_only_what_it_leaves_is_grouped():
    others = [{"a": 1, "b": 1}, {"e": 0.6, "f": 1, "g": -1}]
    result = with_factors(with_causes(FIVE, *others, edges={("a", "b"): 20.0}), FIVE)
    factor, *rest = result.hidden_causes()
    assert (factor.name, factor.variables, members(rest)) == ("H1", tuple(FIVE), ["ab", "efg"])
    np.testing.assert_allclose(factor.loadings["loading"], list(FIVE.values()))
    np.testing.assert_allclose(factor.loadings["std_error"], 0.1 * np.abs(list(FIVE.values())))
    assert factor.loadings.loc["c", "correlation"] == pytest.approx(1.3 / np.hypot(1.3, 1))
    assert len(result.extras.by_factors) == 9
    assert frozenset("ab") not in result.extras.by_factors


def test_fitted_factors_behind_the_same_variables_have_no_loadings():
    rng = np.random.default_rng(0)
    factors = [dict(zip("abcdefg", rng.uniform(0.3, 1.5, 7), strict=True)) for _ in "12"]
    result = with_factors(with_causes(*factors), *factors)
    causes = result.hidden_causes()
    assert result.extras.rotated == {"H1", "H2"}
    assert members(causes) == ["abcdefg"] * 2
    assert causes.table["loading"].isna().all()
