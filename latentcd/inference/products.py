r"""The sampling variance of the covariance between two residuals.

The covariance is the mean of the products :math:`u_i v_i`, so its robust variance is that of a mean, with the
centred products as scores. For normal errors it is :math:`(σ_{uu} σ_{vv} + σ_{uv}^2) / n`. Two rare events
that never coincide have almost no spread in their product, so a test never takes less than the variance under
independence, :math:`σ_{uu} σ_{vv} / n`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Mask
from ..study.exogenous import Basis, ExogenousBasis
from ..study.moments import Rows
from ..study.partial import stacked_products
from .sandwich import cluster_sums
from .small_samples import FEWEST_CLUSTER_DF, Errors
from .wald import ratio


def normal_errors(exogenous: ExogenousBasis, covariance: Floats) -> Errors:
    """N x N: the errors of each entry of `covariance`, for normal errors."""
    spread = np.diag(covariance)
    variance = ratio(np.outer(spread, spread) + covariance**2, exogenous.pair_df)
    return Errors(variance, variance, exogenous.pair_df)


def product_errors(exogenous: ExogenousBasis, combinations: Any, covariance: Floats) -> Errors:
    """N x N: the errors of `covariance`, that of the combinations `combinations`."""
    study = exogenous.study
    free, together = study.design.free, exogenous.pair_df
    normal = normal_errors(exogenous, covariance)
    if study.cov_type == "classical":
        return normal
    # The basis shrinks each residual, so the products of a small experiment understate their own spread.
    shrunk = np.where(exogenous.weighted_df > 0, ratio(exogenous.weights, exogenous.weighted_df), 0)
    # Clusters' sums of products are kept only where they take less room than the rows themselves.
    keep_rows = study.n_clusters > 0 and 2 * study.sizes.sum() < study.cluster_counts.sum() * len(covariance)
    summand = _Products(
        exogenous.bases, combinations, free, shrunk, np.nan_to_num(covariance), study.n_clusters, keep_rows
    )
    sums = [part for part in study.sum_rows(summand) if part is not None]
    if study.n_clusters:
        if keep_rows:
            squares = _by_cluster([piece for part in sums for piece in part[0]], free, summand.covariance)
        else:
            scores: Any = sum(part[0] for part in sums)
            squares = np.zeros_like(covariance)
            squares[np.tril_indices(len(squares), -1)] = scores.power(2).sum(0)
            squares += squares.T
        clusters = study.n_clusters if study.n_clusters > FEWEST_CLUSTER_DF else np.nan
        variance = ratio(squares, together**2) * clusters / (clusters - 1)
        return Errors(variance, variance, np.full_like(variance, clusters - 1))
    squares = np.zeros_like(covariance)
    small = [part[0].squares for part in sums if part[0].products is None]
    for part in sums:
        if part[0].products is not None:
            squares += part[0].products
    squares += stacked_products(small)
    masses = np.zeros(len(free))
    masses[study.has_rows] = [part[1] for part in sums]
    squares -= covariance**2 * ((free.T * masses) @ free)
    without_rows = (free.T * (exogenous.weighted_df * ~study.has_rows)) @ free
    robust = np.maximum(ratio(squares, together**2), 0) + normal.variance * ratio(without_rows, together)
    return Errors(robust, np.maximum(robust, normal.variance - ratio(covariance**2, together)), together)


def _by_cluster(pieces: list[tuple[Floats, ...]], free: Mask, covariance: Floats) -> Floats:
    """The squares of each cluster's centred sum of products, added up, from residuals kept row by row."""
    u, mass, clusters, experiment = (np.concatenate(part) for part in zip(*pieces, strict=True))
    ranked, squares = np.argsort(clusters, kind="stable"), np.zeros_like(covariance)
    for rows in np.split(ranked, np.flatnonzero(np.diff(clusters[ranked])) + 1):
        own, seen = u[rows], free[experiment[rows]] * np.sqrt(mass[rows, None])
        squares += (own.T @ own - covariance * (seen.T @ seen)) ** 2
    return squares


@dataclass(frozen=True)
class _Squares:
    """Squared residuals while they have fewer rows than columns, and otherwise their cross-products."""

    squares: Floats
    products: Floats | None

    @classmethod
    def of(cls, squares: Floats) -> "_Squares":
        few = len(squares) < squares.shape[1]
        return cls(squares, None) if few else cls(squares[:0], squares.T @ squares)

    def __add__(self, other: "_Squares") -> "_Squares":
        if self.products is None and other.products is None:
            return _Squares.of(np.vstack([self.squares, other.squares]))
        parts = (
            part.squares.T @ part.squares if part.products is None else part.products
            for part in (self, other)
        )
        return _Squares(self.squares[:0], np.add(*parts))


@dataclass(frozen=True)
class _Products:
    bases: list[Basis]
    combinations: Any
    free: Mask
    shrunk: Floats
    covariance: Floats
    n_clusters: int
    keep_rows: bool

    def __call__(self, k: int, rows: Rows) -> tuple[Any, ...]:
        free = self.free[k]
        u = (self.combinations @ self.bases[k].residuals(rows, len(free)).T).T * free
        mass = rows.root**2 / self.shrunk[k] if self.shrunk[k] else 0 * rows.root
        if rows.clusters is None:
            u *= u
            return _Squares.of(u * np.sqrt(self.shrunk[k])), self.shrunk[k] * mass @ mass
        if self.keep_rows:
            return ([(u, mass, rows.clusters, np.full(len(u), k))],)
        expected = self.covariance * np.outer(free, free)
        parts = [
            cluster_sums(
                u[:, :j] * u[:, [j]] - np.outer(mass, expected[j, :j]), rows.clusters, self.n_clusters
            )
            for j in range(1, len(free))
        ]
        return (sparse.hstack(parts, format="csr"),)
