r"""The sampling variance of the covariance between two residuals.

The covariance is the mean of the products :math:`u_i v_i`, so its robust variance is that of a mean, with the
centred products as scores. For normal errors it is :math:`(σ_{uu} σ_{vv} + σ_{uv}^2) / n`. Two rare events
that never coincide have almost no spread in their product, so a test never takes less than the variance under
independence, :math:`σ_{uu} σ_{vv} / n`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from ..study.exogenous import ExogenousBasis
from ..study.moments import Rows
from ..study.partial import stacked_products
from .clusters import Clusters, cluster_sums
from .small_samples import FEWEST_CLUSTER_DF, Errors
from .wald import ratio


def normal_errors(exogenous: ExogenousBasis, covariance: Floats) -> Errors:
    """N x N: the errors of each entry of `covariance`, for normal errors."""
    spread = np.diag(covariance)
    variance = ratio(np.outer(spread, spread) + covariance**2, exogenous.pair_df)
    return Errors(variance, variance, exogenous.pair_df)


def product_errors(exogenous: ExogenousBasis, combinations: Any, covariance: Floats) -> Errors:
    """N x N: the errors of `covariance`, that of the `combinations` of the variables."""
    study, bases, together = exogenous.study, exogenous.bases, exogenous.pair_df
    free, cells, normal = study.design.free, study.n_clusters, normal_errors(exogenous, covariance)
    if study.cov_type == "classical":
        return normal
    # The basis shrinks each residual, so the products of a small experiment understate their own spread.
    kept, expected = exogenous.weighted_df / exogenous.weights, np.nan_to_num(covariance)
    # The cells' sums of products are formed in the pass unless they take twice the room of the rows.
    keep_rows = cells > 0 and 4 * study.sizes.sum() < study.cluster_counts.sum() * len(covariance)

    def summand(k: int, rows: Rows) -> tuple[Any, ...]:
        u = (combinations @ bases[k].residuals(rows, len(expected)).T).T * free[k]
        if rows.clusters is None:
            u *= u
            return _Squares.of(u / np.sqrt(kept[k] or np.inf)), kept[k] * (rows.root**4).sum()
        piece = u, np.outer(rows.root * np.sqrt(kept[k]), free[k]), rows.clusters
        return ([piece] if keep_rows else sparse.hstack(list(_cell_sums(*piece, expected, cells)), "csr"),)

    sums = [part for part in study.sum_rows(summand) if part is not None]
    floor = normal.variance - ratio(covariance**2, together)
    if cells:
        clusters = Clusters(study)
        count = clusters.count(study.has_rows)
        df = clusters.df(count / clusters.span) if count > FEWEST_CLUSTER_DF else np.nan
        squares = _clustered(clusters, [part[0] for part in sums], expected, cells)
        variance = ratio(squares, together**2) * (count / (count - 1) if df > 0 else np.nan)
        tested = np.maximum(variance, floor) if clusters.ways else variance
        return Errors(np.where(variance > 0, variance, tested), tested, np.full_like(variance, df))
    squares = np.zeros_like(covariance) + stacked_products([part[0].squares for part in sums])
    squares += sum(part[0].products for part in sums if part[0].products is not None)
    masses = np.zeros(len(free))
    masses[study.has_rows] = [part[1] for part in sums]
    squares -= covariance**2 * ((free.T * masses) @ free)
    without_rows = (free.T * (exogenous.weighted_df * ~study.has_rows)) @ free
    robust = np.maximum(ratio(squares, together**2), 0) + normal.variance * ratio(without_rows, together)
    return Errors(robust, np.maximum(robust, floor), together)


def _cell_sums(u: Floats, seen: Floats, codes: Ints, expected: Floats, cells: int) -> Iterator[Any]:
    """For each residual, the cells' sums of its centred products with the earlier ones."""
    for j in range(1, len(expected)):
        yield cluster_sums(u[:, :j] * u[:, [j]] - seen[:, :j] * seen[:, [j]] * expected[j, :j], codes, cells)


def _clustered(clusters: Clusters, parts: list[Any], expected: Floats, cells: int) -> Floats:
    """N x N: the sums of squares, from each experiment's cell sums or from its rows."""
    squares, lower = np.zeros_like(expected), np.tril_indices(len(expected), -1)
    if sparse.issparse(parts[0]):
        squares[lower] = clusters.squares(sum(parts))
        return squares + squares.T
    u, seen, codes = map(np.concatenate, zip(*(piece for part in parts for piece in part), strict=True))
    if clusters.ways or clusters.span > 1 or cells > len(expected) ** 2:
        squares[lower] = np.hstack([*map(clusters.squares, _cell_sums(u, seen, codes, expected, cells))])
        return squares + squares.T
    ranked = np.argsort(codes, kind="stable")  # With few cells, one matrix product for each is far quicker.
    for rows in np.split(ranked, np.flatnonzero(np.diff(codes[ranked])) + 1):
        squares += (u[rows].T @ u[rows] - expected * (seen[rows].T @ seen[rows])) ** 2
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
