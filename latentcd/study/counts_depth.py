r"""Sequencing depth, where a few genes are all that shows it.

Dividing by the sum of a few genes ties them together: it makes them negatively correlated, and a knock-down
of a large one raises all the others. So the counts are left as they are, and on the scale of the log rates

.. math:: y = x + d \mathbf 1, \qquad \operatorname{Cov}(y) = C = Σ + a \mathbf 1^T + \mathbf 1 a^T,

where d is the cell's log depth. Each entry of a is half the variance of d, plus the covariance that d and
that gene have by chance. The pairs of genes that are not linked have :math:`Σ_{gh} = 0`, and so show a.
Subtracting :math:`w^T y` from every gene leaves exactly Σ, if :math:`Cw = a + κ \mathbf 1` and
:math:`w^T C w = 2κ`. Likewise, the genes that an experiment does not move show its mean depth.

A hidden cause that multiplies all genes alike cannot be told from depth, and is removed with it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..arrays import Floats, Mask
from .counts_noise import Tangents, Within

# With fewer genes, those that are not linked need not be the largest group that agrees.
FEWEST_GENES = 5
# An estimate this many standard errors from the consensus is as likely to show an effect as to agree with it.
DISSENT = 2.5
CANDIDATES = 200
ITERATIONS = 20
# The share of the variance that independent genes would give their weighted mean, and that is always left.
LEAST_LEFT = 0.1


def without_depth(
    tangents: Tangents, within: Within, noise: Floats, baseline: Mask
) -> tuple[Tangents, Floats, Floats]:
    """The `tangents` without each experiment's depth, its weights w, and each gene's variance from depth.

    `noise` is each experiment's, on the scale of the log rates. The variance is on the scale of z.
    """
    assert within.covariance is not None
    weights = (within.cells - 1) / (within.cells - 1).sum()
    products = (tangents.slope.T * weights) @ tangents.slope
    pooled = within.covariance / products
    shared = _shared_covariance(pooled, within.df)
    roots, directions = np.linalg.eigh(
        pooled - np.diag(weights @ (noise * tangents.slope**2) / products.diagonal())
    )
    signal = (directions * np.maximum(roots, 0)) @ directions.T
    scores = np.array([_score_weights(signal + np.diag(own), shared) for own in noise])
    variances = (np.maximum(signal.diagonal() - 2 * shared, 0) + noise) / within.cells[:, None]
    usual = np.average(tangents.level[baseline], 0, within.cells[baseline])
    errors = np.sqrt(variances + 1 / (1 / variances[baseline]).sum(0))
    # Depth itself has a vote too: an experiment's mean of it is zero, to within its standard error.
    chance = np.sqrt(np.maximum(2 * np.median(shared), 1e-6) / within.cells)
    depths = [
        _consensus(np.append(change, 0), np.append(error, own))
        for change, error, own in zip(tangents.level - usual, errors, chance, strict=True)
    ]
    level = tangents.level - np.array(depths)[:, None]
    return replace(tangents, level=level), scores, 2 * shared * products.diagonal()


def _agreement(deviations: Floats) -> Floats:
    """The probability that an estimate so many standard errors away is of the common value."""
    return expit((DISSENT**2 - deviations**2) / 2)


def _consensus(estimates: Floats, errors: Floats) -> float:
    """The value that most of the `estimates` share: the mode of a normal likelihood with flat tails."""
    candidates = np.quantile(estimates, np.linspace(0, 1, CANDIDATES))
    deviations = (estimates - candidates[:, None]) / errors
    value = candidates[np.logaddexp(-(deviations**2) / 2, -(DISSENT**2) / 2).sum(1).argmax()]
    for _ in range(ITERATIONS):
        weights = _agreement((estimates - value) / errors) / errors**2 + 1e-300
        value = np.average(estimates, weights=weights)
    return float(value)


def _shared_covariance(covariance: Floats, df: int) -> Floats:
    """The vector a, by reweighted least squares on the pairs, with its sampling law as the prior."""
    total, pairs = covariance.diagonal(), np.triu_indices(len(covariance), 1)
    depth = _consensus(covariance[pairs], np.sqrt(np.outer(total, total)[pairs] / df))
    if depth <= 0:
        return np.zeros(len(total))
    own = np.maximum(total - depth, total / 100)
    errors, prior = np.sqrt(np.outer(own, own) / df), df / (depth * own)
    # The prior leaves the common level of a free.
    penalty = np.diag(prior) - np.outer(prior, prior) / prior.sum()
    shared = np.full(len(total), depth / 2)
    for _ in range(ITERATIONS):
        weights = (_agreement((covariance - shared - shared[:, None]) / errors) + 1e-12) / errors**2
        np.fill_diagonal(weights, 0)
        shared = np.linalg.solve(np.diag(weights.sum(1)) + weights + penalty, (weights * covariance).sum(1))
    return shared


def _score_weights(covariance: Floats, shared: Floats) -> Floats:
    """The w of the module's formula, from the smaller root κ of its quadratic."""
    by_ones, by_shared = np.linalg.solve(covariance, np.column_stack([np.ones(len(shared)), shared])).T
    precision, rest = by_ones.sum(), 1 - by_shared.sum()
    own = np.maximum(covariance.diagonal() - 2 * shared, covariance.diagonal() / 100)
    discriminant = max(rest**2 - precision * (shared @ by_shared), LEAST_LEFT * precision / (1 / own).sum())
    return by_shared + by_ones * (rest - np.sqrt(discriminant)) / precision
