"""Variances and correlations of clipped residuals in each experiment, with their sampling cumulants.

The cumulants are pooled over the experiments, as the null allows. The independent units are the rows, or an
experiment's share of a cluster. Without rows nothing is clipped, and the errors are taken to be normal.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Mask
from ...inference.clusters import cluster_sums
from ...inference.wald import ratio
from ...study.exogenous import Basis, ExogenousBasis
from ...study.moments import Rows

# In standard deviations. It leaves 99% of normal errors alone.
CLIP = 2.5
# Beyond this a correlation is one to rounding error.
MOST_CORRELATION = 1 - 1e-9


@dataclass(frozen=True)
class Moments:
    """Mean squares (K x N) and Fisher's transform of the correlations (K x N x N), with their cumulants.

    `slopes` is the change in a clipped mean square for a change in the variance.
    """

    squares: Floats
    square_variances: Floats
    square_thirds: Floats
    slopes: Floats
    fisher: Floats
    fisher_variances: Floats
    fisher_thirds: Floats


def clipped_moments(exogenous: ExogenousBasis, mixing: Floats, scales: Floats, plain: Floats) -> Moments:
    """The moments of the combinations `mixing` of the variables, times ``scales[k]`` in experiment k.

    A scale of zero marks a residual that is not used. `plain` holds the covariances without clipping.
    """
    study, used = exogenous.study, scales > 0
    spare = np.maximum(exogenous.residual_df, 3)
    clip = CLIP if study.has_rows[used.any(1)].all() else np.inf
    first = _Residuals(exogenous.bases, mixing, scales * np.sqrt(exogenous.sizes / spare)[:, None], clip)
    squares, covariance = np.einsum("kjj->kj", plain).copy(), plain.copy()
    pull: Floats
    slopes: Floats
    means, pull, slopes = np.zeros(used.shape), np.zeros(used.shape), np.ones(used.shape)
    for k, sums in enumerate(study.sum_rows(first)):
        if sums is not None:
            means[k], products, pull[k], slopes[k] = (part / exogenous.weights[k] for part in sums)
            squares[k], covariance[k] = np.diag(products), products - np.outer(means[k], means[k])
    mass = used * exogenous.weights[:, None]
    level, mean, pull, slopes = (
        np.nan_to_num(ratio(np.nansum(mass * part, 0), mass.sum(0)))
        for part in (squares, means, pull, slopes)
    )
    spread = np.sqrt(np.einsum("kjj->kj", covariance))
    correlation = ratio(covariance, spread[:, :, None] * spread[:, None])
    together = mass[:, :, None] * used[:, None]
    rho = np.nan_to_num(ratio(np.nansum(together * correlation, 0), together.sum(0)))
    unit = np.sqrt(np.where(level > mean**2, level - mean**2, 1))
    second = _Influences(first, level, mean, pull, unit, rho, study.n_clusters)
    variances, skew, fisher_variances, lean = _cumulants(exogenous, study.sum_rows(second), used, level, rho)
    variances *= (exogenous.sizes / spare)[:, None]
    fisher_variances *= (exogenous.sizes / (spare - 2))[:, None, None]
    fisher = np.arctanh(np.where(abs(correlation) < MOST_CORRELATION, correlation, np.nan))
    thirds, fisher_thirds = skew * variances**1.5, lean * fisher_variances**1.5
    return Moments(squares, variances, thirds, slopes, fisher, fisher_variances, fisher_thirds)


def _cumulants(
    exogenous: ExogenousBasis, sums: list[Any], used: Mask, level: Floats, rho: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The variance and skewness of each mean square, and the same for each transformed correlation."""
    count = used.shape[1]
    # Per experiment: the squared weights of the rows, the products of two weights in one cluster, and the
    # cubes.
    alone, paired, cubed = exogenous.sizes.copy(), np.zeros(len(used)), exogenous.sizes.copy()
    within: Floats
    within, between, thirds = np.zeros((count, count)), np.zeros((count, count)), np.zeros(count)
    lopsided, lower = np.zeros(count), np.tril_indices(count)
    for k, part in enumerate(sums):
        if part is None:
            continue
        alone[k], cubed[k], squares, cubes, plain_cubes = part[:5]
        within += squares
        lopsided += plain_cubes
        if exogenous.study.n_clusters:
            masses, scores = part[5].data, part[6]
            paired[k], cubed[k] = max(masses @ masses - alone[k], 0), (masses**3).sum()
            totals = np.zeros((2, count, count))
            totals[:, *lower] = scores.power(2).sum(0), scores.power(3).sum(0)
            between += totals[0] + np.tril(totals[0], -1).T - squares
            cubes = np.diag(totals[1])
        thirds += cubes
    seen = (used & exogenous.study.has_rows[:, None]).astype(float)
    normal = (1 - rho**2) ** 2 + np.diag(2 * level**2)
    rows, pairs = (seen.T * alone) @ seen, (seen.T * paired) @ seen
    unseen = used & ~exogenous.study.has_rows[:, None]
    assumed = (unseen.T * alone) @ unseen
    within, between = (
        ratio(within + assumed * normal, rows + assumed),
        np.where(pairs > 0, ratio(between, pairs), 0),
    )
    totals = alone[:, None, None] * within + paired[:, None, None] * between
    totals = np.maximum(totals, alone[:, None, None] * within / 2)
    own = np.einsum("kjj->kj", totals)
    third = ratio(thirds + 8 * level**3 * (cubed @ unseen), cubed @ used)
    skew = ratio(cubed[:, None] * third, own**1.5)
    scale = exogenous.weights[:, None] ** 2
    # The product of two unrelated errors has the product of their skewnesses.
    lopsided = np.nan_to_num(ratio(lopsided, exogenous.weights @ seen))
    lean = np.outer(lopsided, lopsided) * (np.sqrt(alone) / exogenous.weights)[:, None, None]
    return own / scale, skew, ratio(totals, scale[:, None] * (1 - rho**2) ** 2), lean


@dataclass(frozen=True)
class _Residuals:
    """The first pass: weighted sums of the clipped residuals, their products, and two derivatives."""

    bases: list[Basis]
    mixing: Floats
    scales: Floats
    clip: float

    def of(self, k: int, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """The rows' weights, and their residuals as they are and clipped."""
        left = self.bases[k].residuals(rows, len(self.mixing)) / rows.root[:, None]
        residuals = left @ (self.mixing.T * self.scales[k])
        return rows.root**2, residuals, np.clip(residuals, -self.clip, self.clip)

    def __call__(self, k: int, rows: Rows) -> tuple[Any, ...]:
        weights, residuals, clipped = self.of(k, rows)
        inner = np.where(residuals == clipped, residuals, 0)
        return weights @ clipped, (clipped.T * weights) @ clipped, weights @ inner, weights @ inner**2


@dataclass(frozen=True)
class _Influences:
    """The second pass: powers of each row's influence on the mean squares (the diagonal) and correlations.

    `pull` is how a clipped mean square follows the estimated mean, which it does if the errors are skewed.
    """

    residuals: _Residuals
    level: Floats
    mean: Floats
    pull: Floats
    unit: Floats
    rho: Floats
    n_clusters: int

    def __call__(self, k: int, rows: Rows) -> tuple[Any, ...]:
        weights, residuals, clipped = self.residuals.of(k, rows)
        used, rho = self.residuals.scales[k] > 0, self.rho
        on_square = (clipped**2 - self.level - 2 * self.pull * residuals) * used * weights[:, None]
        u = (clipped - self.mean) / self.unit * used * rows.root[:, None]
        # The influence on a correlation is u_j u_l - rho (u_j² + u_l²) / 2.
        v = u * u
        even, odd = v.T @ v, (v * u).T @ u
        fourth = np.diag(even)
        squares = even * (1 + rho**2 / 2) - rho * (odd + odd.T) + rho**2 / 4 * np.add.outer(fourth, fourth)
        squares *= np.outer(used, used)
        np.fill_diagonal(squares, (on_square**2).sum(0))
        sums = (
            weights @ weights,
            (weights**3).sum(),
            squares,
            (on_square**3).sum(0),
            (1 / rows.root) @ (v * u),
        )
        if rows.clusters is None:
            return sums
        parts = []
        for j in range(len(used)):
            scores = (u[:, :j] * u[:, [j]] - rho[j, :j] / 2 * (v[:, :j] + v[:, [j]])) * (used[:j] & used[j])
            parts.append(
                cluster_sums(np.column_stack([scores, on_square[:, j]]), rows.clusters, self.n_clusters)
            )
        masses = cluster_sums(weights[:, None], rows.clusters, self.n_clusters)
        return *sums, masses, sparse.hstack(parts, format="csr")
