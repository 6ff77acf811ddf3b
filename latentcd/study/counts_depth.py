r"""Sequencing depth, where a few genes are all that shows it.

Dividing by the sum of a few genes ties them together: it makes them negatively correlated, and a knock-down
of a large one raises all the others. So the counts are left as they are, and on the scale of the log rates

.. math:: y = x + d \mathbf 1, \qquad \operatorname{Cov}(y) = C = Σ + τ^2 \mathbf 1 \mathbf 1^T,

where d is the cell's log depth. The pairs of genes that are not linked agree on the covariance τ².
Subtracting :math:`w^T y` from every gene leaves exactly Σ, if

.. math:: w = (1 - \sqrt{1 - τ^2 q}) \, C^{-1} \mathbf 1 / q, \qquad q = \mathbf 1^T C^{-1} \mathbf 1.

Likewise, the genes that an experiment does not move agree on its mean depth. Both estimates are rough in a
small or dense network, but neither changes the log ratios of the genes, and the likelihood uses only those.
A hidden cause that multiplies all genes alike cannot be told from depth, and is removed with it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, ndtri

from ..arrays import Floats, Mask
from .counts_noise import Tangents, Within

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
    shares = (within.cells - 1) / (within.cells - 1).sum()
    products = (tangents.slope.T * shares) @ tangents.slope
    pooled, pairs = within.covariance / products, np.triu_indices(len(products), 1)
    errors = np.sqrt(np.outer(pooled.diagonal(), pooled.diagonal())[pairs] / within.df)
    depth = max(_consensus(pooled[pairs], errors), 0.0)
    pooled_noise = within.pooled(noise * tangents.slope**2) / products.diagonal()
    roots, directions = np.linalg.eigh(pooled - np.diag(pooled_noise))
    signal = (directions * np.maximum(roots, 0)) @ directions.T
    variances = np.maximum(signal.diagonal() - depth, 0) + noise
    weights = [
        _weights(signal + np.diag(own), depth, left) for own, left in zip(noise, variances, strict=True)
    ]
    level = tangents.level - _mean_depths(tangents.level, variances, depth, within, baseline)[:, None]
    return replace(tangents, level=level), np.array(weights), depth * products.diagonal()


def _weights(covariance: Floats, depth: float, variances: Floats) -> Floats:
    """The w of the module's formula. `variances` are the genes' own, without depth."""
    direction = np.linalg.solve(covariance, np.ones(len(covariance)))
    precision = direction.sum()
    left = max(1 - depth * precision, min(LEAST_LEFT * precision / (1 / variances).sum(), 1))
    return (1 - np.sqrt(left)) * direction / precision


def _mean_depths(means: Floats, variances: Floats, depth: float, within: Within, baseline: Mask) -> Floats:
    """Each experiment's log depth, relative to the baseline's.

    Where one knock-down moves most genes, they may agree on a wrong depth. So the estimates are made again
    with a normal prior that is as wide as chance, or as wide as most experiments show.
    """
    variances = variances / within.cells[:, None]
    changes = means - np.average(means[baseline], 0, within.cells[baseline])
    errors = np.sqrt(variances + 1 / (1 / variances[baseline]).sum(0))
    chance = np.sqrt(max(depth, 1e-6) / within.cells)
    first = np.array(list(map(_consensus, changes, errors)))
    widths = chance * max(float(np.median(abs(first) / chance)) / ndtri(0.75), 1)
    return np.array(list(map(_consensus, changes, errors, widths)))


def _consensus(estimates: Floats, errors: Floats, width: float = np.inf) -> float:
    """The value that most of the `estimates` share: the mode of a normal likelihood with flat tails.

    Its prior is normal about zero, with the standard deviation `width`.
    """
    candidates = np.append(np.quantile(estimates, np.linspace(0, 1, CANDIDATES)), 0)
    deviations = (estimates - candidates[:, None]) / errors
    support = np.logaddexp(-(deviations**2) / 2, -(DISSENT**2) / 2).sum(1)
    value = candidates[np.argmax(support - (candidates / width) ** 2 / 2)]
    for _ in range(ITERATIONS):
        weights = expit((DISSENT**2 - ((estimates - value) / errors) ** 2) / 2) / errors**2 + 1e-300
        value = weights @ estimates / (weights.sum() + width**-2)
    return float(value)
