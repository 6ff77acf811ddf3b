"""Normalised counts: their sampling noise, their log rates and their depth, against simulated truths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from latentcd.study.counts import Expression, too_rare
from latentcd.study.counts_noise import PoissonLognormal, Within
from latentcd.study.counts_scale import Scale


def no_controls(rows):
    return np.zeros((len(rows), 0))


def expression_of(counts, sizes):
    return Expression(sparse.csr_array(counts.astype(np.float32)), np.arange(counts.shape[1]), sizes)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arrays(np.int64, (6, 5), elements=st.sampled_from([0, 0, 1, 7, 900])), st.data())
def test_sparse_values_are_the_dense_formula(counts, data):
    genes = np.array(data.draw(st.lists(st.integers(0, 4), min_size=1, unique=True)))
    rows = np.array(data.draw(st.lists(st.integers(0, 5), min_size=1)))
    sizes = np.linspace(0.3, 4, 6)
    expression = expression_of(counts, sizes).of_genes(genes)
    expected = np.log1p(counts / sizes[:, None])[np.ix_(rows, genes)]
    np.testing.assert_allclose(expression.values(rows), expected, rtol=1e-6)
    np.testing.assert_array_equal(expression.totals([rows])[0], counts[np.ix_(rows, genes)].sum(0))


def test_a_gene_is_not_switched_on_by_the_size_of_the_baseline():
    totals = np.array([[300.0, 0], [3, 0], [2, 30]])
    assert too_rare(totals, np.array([10_000, 100, 100])).tolist() == [True, False]


def test_moments_within_experiments_are_those_of_a_regression():
    rng = np.random.default_rng(0)
    counts, x = rng.poisson(3, (90, 3)), rng.normal(size=(90, 2))
    groups = np.split(np.arange(90), [20, 50])
    within = Within.of(expression_of(counts, np.ones(90)), groups, lambda rows: x[rows], covariance=True)
    design = np.column_stack([np.repeat(np.eye(3), [20, 30, 40], 0), x])
    residuals = np.log1p(counts) - design @ np.linalg.lstsq(design, np.log1p(counts))[0]
    assert within.df == 85
    np.testing.assert_allclose(within.covariance, residuals.T @ residuals / 85, atol=1e-6)


@pytest.mark.parametrize("depth", [0.0, 0.6])
def test_sampling_noise_is_half_the_variance_between_two_counts_of_one_cell(depth):
    rng = np.random.default_rng(1)
    sizes = rng.lognormal(0, depth, 40_000)
    rates = np.array([0.1, 0.5, 2, 10, 300]) * rng.lognormal(0, 0.5, (len(sizes), 5))
    first, second = np.log1p(rng.poisson(rates * sizes[:, None], (2, *rates.shape)) / sizes[:, None])
    model = PoissonLognormal.fit(sizes, first.mean(0)[None], first.var(0))
    np.testing.assert_allclose(model.noise_at(first.mean(0)), (first - second).var(0) / 2, rtol=0.06)


@pytest.mark.parametrize("hidden_depth", [False, True])
def test_working_responses_have_the_moments_of_the_log_rates(hidden_depth):
    rng = np.random.default_rng(2)
    n, means = 20_000, np.array([1, 2, 30, 30, 10, 20, 5, 40])
    covariance = 0.16 * np.eye(8)
    covariance[1, 2] = covariance[2, 1] = 0.1
    change = np.array([np.log(0.2), 0, 0, np.log(0.1), 0, 0, 0, 0])
    x = rng.multivariate_normal(np.log(means), covariance, 2 * n) + np.repeat([0 * change, change], n, 0)
    sizes = rng.lognormal(0, 0.4, 2 * n)
    counts = rng.poisson(np.exp(x) * sizes[:, None])
    expression = expression_of(counts, np.ones(2 * n) if hidden_depth else sizes)
    groups = np.split(np.arange(2 * n), 2)
    scale = Scale.of(expression, groups, np.array([True, False]), no_controls, hidden_depth)
    values = [
        response(expression.values(rows)) for response, rows in zip(scale.responses, groups, strict=True)
    ]
    np.testing.assert_allclose(values[1].mean(0) - values[0].mean(0), change, atol=0.05)
    for own, noise in zip(values, scale.noise, strict=True):
        expected = covariance + np.diag(noise)
        spread = np.sqrt(expected.diagonal())
        assert abs((np.cov(own.T) - expected) / np.outer(spread, spread)).max() < 0.06
