r"""The sandwich: the covariance of estimates that are linear in an equation's scores.

For two-stage least squares, with :math:`\hat x_i` row i of PX and u the residual at the actual causes X, the
robust covariance is the bread, the meat and the bread again:

.. math:: (X^T P X)^{-1} \, (Σ_i u_i^2 \hat x_i \hat x_i^T) \, (X^T P X)^{-1} = H M H^T.

The right side is the same in the coordinates of the exogenous basis Q, whose columns are orthonormal and
whose row i is :math:`q_i`. The estimate's error is :math:`H Q^T u` with :math:`H = (Q^T P X)^+`. A row of H,
or any other linear function of the scores :math:`Q^T u`, is called a gradient. With n rows and k parameters,
the meat M is

=========  ==================================================================================
classical  :math:`s^2 I`, where :math:`s^2 = u^T u / (n - k)`
HC1        :math:`n / (n - k) \; Σ_i u_i^2 q_i q_i^T` (MacKinnon and White 1985)
CR1        :math:`G / (G - 1) \; (n - 1) / (n - k) \; Σ_c (Q_c^T u_c)(Q_c^T u_c)^T`, over G clusters
           (Cameron and Miller 2015)
=========  ==================================================================================

`clusters` has the two-way and the HAC sum. Both take CR1's factor, once: G is then the smaller number of
clusters, or the number of periods. With one row a period that factor is HC1's. With clusters, k leaves out
the fixed effects that are nested in them, as it does in fixest.

All are as on the stacked rows of the experiments that the equation uses. No basis column spans two
experiments, so for independent rows M has one block for each. A block without rows is classical.

`sandwiches` builds M for many equations at once. `score_products` is the same sum for any other scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask, compact
from ..study.exogenous import Basis, ExogenousBasis, Role
from ..study.moments import Rows, Study, Summand
from .clusters import Clusters, cluster_sums
from .small_samples import Errors, Gradients, Units, add_errors, prior_df
from .wald import ratio


class Residual(NamedTuple):
    """The residual of a fit to some `experiments`, which spent `parameters`.

    It is Q times the `coordinates`, plus what regression on Q leaves of a `combination` of the variables.
    `variance` is s², and `leverage` the diagonal of the fit's hat matrix on the basis.
    """

    combination: Floats
    coordinates: Floats
    experiments: Mask
    parameters: float
    variance: float
    leverage: Floats | float = 1.0


@dataclass(frozen=True)
class Sandwich:
    """The meat of one `residual`.

    Attributes
    ----------
    meat, signs
        M itself; or, where there are `signs`, the clusters' sums of scores C, and M is ``C' diag(signs) C``.
    factor, df
        The small-sample factor in the meat, and n - k or G - 1.
    prior_df, kurtosis
        What `Units.errors` needs to know of the residual.
    offsets, offset_df
        S: the variance that offsets between replicates add to each score; see `replicates`.
    """

    units: Units
    residual: Residual
    meat: Any
    factor: float
    df: float
    signs: Floats | None = None
    prior_df: float = 0.0
    kurtosis: float = 3.0
    offsets: Floats | None = None
    offset_df: float = np.inf

    @property
    def robust(self) -> bool:
        return bool(self.units.own.any())

    def times(self, matrix: Any) -> Any:
        """``matrix @ M``."""
        product = self.meat @ matrix.T
        return (product if self.signs is None else self.meat.T @ (product * self.signs[:, None])).T

    def _diagonal(self, gradients: Gradients) -> Floats:
        """The diagonal of ``H M H'``, by the cheapest route."""
        if self.signs is not None:
            sums = self.meat @ gradients.matrix.T
            return self.signs @ (sums * sums)
        if sparse.issparse(self.meat) and self.meat.nnz == self.meat.shape[0]:
            return gradients.squares @ self.meat.data
        return (self.times(gradients.matrix) * gradients.matrix).sum(1)

    @cached_property
    def spherical(self) -> Floats:
        """The diagonals of the other two meats: the classical one over s², and that of the offsets."""
        ones = np.ones(len(self.units.exogenous))
        return ones[None] if self.offsets is None else np.array([ones, self.offsets])

    def parts(self, gradients: Gradients) -> tuple[Floats, Floats]:
        """Each gradient's variance under each meat, and its `Units.information`."""
        between = [] if self.offsets is None else [gradients.squares @ self.offsets]
        variances = np.array([self._diagonal(gradients), gradients.size, *between])
        return variances, self.units.information(gradients, self.residual.leverage)

    def errors(self, gradients: Floats) -> Errors:
        """The errors of the estimates with these gradients (M x S)."""
        return self.finish(*self.parts(Gradients(gradients)))

    def finish(self, variances: Floats, information: Floats, scale: float = 1.0) -> Errors:
        """The errors from their `parts`, were the residual's variance `scale` times as large."""
        robust, size, *between = np.maximum(variances, 0)
        robust, classical = scale * robust, scale * self.residual.variance * size
        within = self.units.errors(
            robust, classical, information, self.factor, self.df, self.prior_df, self.kurtosis
        )
        if not between:
            return within
        return add_errors([within, Errors(between[0], between[0], np.full(len(size), self.offset_df))])

    def covariance(self, gradients: Floats) -> tuple[Floats, float]:
        """``H M H'``, and the textbook degrees of freedom of a Wald test; NaN with too few clusters.

        Only `errors` adds the `offsets`. Joint tests judge by the rows, so that they can detect such offsets.
        """
        covariance, clusters = self.times(gradients) @ gradients.T, self.units.clusters
        if clusters and np.isnan(self.errors(np.sqrt((gradients**2).sum(0))[None]).df[0]):
            return covariance * np.nan, np.nan
        if clusters and clusters.ways:  # It may have negative eigenvalues, which its authors set to zero.
            sizes, directions = np.linalg.eigh(covariance)
            covariance = (directions * np.maximum(sizes, 0)) @ directions.T
        return covariance, self.df

    def test_covariance(self, gradients: Floats) -> tuple[Floats, float]:
        """`covariance` with the variances that tests take, and their least degrees of freedom."""
        covariance, errors = self.times(gradients) @ gradients.T, self.errors(gradients)
        return covariance + np.diag(np.maximum(errors.test_variance - errors.variance, 0)), errors.df.min()

    def supports(self, restrictions: int, df: float) -> bool:
        """Whether a joint test of so many restrictions can be computed with `df` degrees of freedom."""
        return bool(df >= (restrictions + 1 if self.units.clusters else 1))


class Mixtures:
    """The sandwich for many gradients that are never formed: ``loadings @ shared + own[:, None] * separate``.

    A screen tests every variable in every equation, and all those tests share the few kept causes' gradients.
    The degrees of freedom of a mixture are the harmonic mean of its terms', weighted by their sizes.
    """

    def __init__(self, sandwich: Sandwich, shared: Floats, separate: Gradients | None = None) -> None:
        gradients = Gradients(shared)
        self.sandwich, self._size = sandwich, gradients.size
        self._information = sandwich.units.information(gradients, sandwich.residual.leverage)
        weighed = np.concatenate([sandwich.times(shared)[None], shared * sandwich.spherical[:, None]])
        self._inner = weighed @ shared.T
        if separate is not None:
            across = (separate.matrix @ weighed.reshape(-1, weighed.shape[2]).T).T
            self._across = across.reshape(*weighed.shape[:2], across.shape[1])
            self._separate = sandwich.parts(separate)

    def errors(self, loadings: Floats, own: Floats | None = None, scale: float = 1.0) -> Errors:
        """The errors of M mixtures, whose `loadings` have a row each."""
        loadings = np.ascontiguousarray(loadings.T)
        pulled, shares = self._inner @ loadings, loadings**2 * self._size[:, None]
        size, information = shares.sum(0), self._information @ shares
        alone = np.zeros(1)
        if own is not None:
            pulled += 2 * own * self._across
            alone = self._separate[0] * own**2
            size, information = size + alone[1], information + self._separate[1] * alone[1]
        information[1, size == 0] = size[size == 0] = 1
        return self.sandwich.finish(alone + (pulled * loadings).sum(1), information / size, scale)


def sandwiches(
    exogenous: ExogenousBasis, residuals: Sequence[Residual], most_entries: float = np.inf
) -> list[Sandwich]:
    """The sandwich of each residual, from one pass over the rows.

    For screens, `most_entries` bounds the entries of all the meats together. Blocks that are too wide for it
    keep only smaller blocks along their diagonal, down to the diagonal itself. The entries left out have
    expectation zero under constant variance.
    """
    if not residuals:
        return []
    study, count, of = exogenous.study, len(residuals), exogenous.experiment
    combinations, coordinates, experiments, parameters, variances = (
        np.array(part) for part in list(zip(*residuals, strict=True))[:5]
    )
    n, robust = experiments @ exogenous.sizes, study.robust
    df = n - parameters
    factor = n / np.maximum(df, 1)
    span = int(np.clip(most_entries / (count * len(exogenous)), 1, exogenous.widths.max()))
    sums: list[Any] = [None] * len(robust)
    if robust.any():
        mixing = compact(combinations)
        on_basis = coordinates - mixing @ (exogenous.variables * ~exogenous.is_constant[:, None]).T
        parts = np.split(on_basis, exogenous.start[1:-1], axis=1)
        sums = study.sum_rows(_meat_pass(exogenous.bases, mixing, parts, study.n_clusters, span))
    units = Units.of(exogenous, robust, fourth_powers(exogenous, sums))

    if clusters := units.clusters:
        counts = np.array([clusters.count(chosen) for chosen in experiments])
        nested = experiments @ study.nested_df * (study.lags is None)
        factor = n / np.maximum(df + nested, 1) * cluster_factor(n, counts)
        scores, signs = clusters.terms(sparse.hstack([part[1] for part in sums], format="csr"))
        scores = sparse.csc_array(scores) if sparse.issparse(scores) else scores
        return [
            Sandwich(units, residual, scores[:, j::count], factor[j], counts[j] - 1, signs * factor[j])
            for j, residual in enumerate(residuals)
        ]

    blocks, rows, columns, fourth = [], [], [], np.zeros(count)
    for k, width in enumerate(exogenous.widths.tolist()):
        a, b, _ = _pattern(width, span)
        blocks.append(sums[k][1] * factor[:, None] if robust[k] else np.outer(variances, a == b))
        rows.append(a + exogenous.start[k])
        columns.append(b + exogenous.start[k])
        fourth += sums[k][2] * experiments[:, k] if robust[k] else 3 * variances**2 * exogenous.sizes[k]
    entries, row, column = np.hstack(blocks), np.concatenate(rows), np.concatenate(columns)
    layout = column.astype(np.int32), np.searchsorted(row, np.arange(len(of) + 1)).astype(np.int32)
    kurtosis = np.fmax(np.nan_to_num(ratio(fourth * n, (variances * df) ** 2), posinf=1), 1)
    seen = units.column_df * (experiments & robust)[:, of] * (exogenous.role <= Role.SET)
    prior = prior_df(entries[:, row == column], seen) * (experiments.sum(1) > 1)
    meats = (sparse.csr_array((values, *layout), shape=(len(of), len(of))) for values in entries)
    return [
        Sandwich(units, residuals[j], meat, factor[j], df[j], None, prior[j], kurtosis[j])
        for j, meat in enumerate(meats)
    ]


def fourth_powers(exogenous: ExogenousBasis, sums: Sequence[Any]) -> Floats:
    """S: ``Σ q⁴`` of each basis column, which a pass put first in its `sums`; without rows, a constant's."""
    parts = zip(sums, exogenous.widths, exogenous.sizes, strict=True)
    return np.concatenate([np.full(width, 1 / n) if part is None else part[0] for part, width, n in parts])


def cluster_factor(n: Floats, counts: Ints) -> Floats:
    """What turns HC1's factor into CR1's, for `n` rows in so many clusters."""
    return (n - 1) / np.maximum(n, 1) * counts / np.maximum(counts - 1, 1)


def score_products(study: Study, scores: Callable[[int, Rows], Floats], chosen: Mask) -> Floats:
    """``Σ s s'`` over the rows or the clusters of the `chosen` experiments, without a small-sample factor.

    ``scores(k, rows)`` has a row s for each of some rows of experiment k.
    """
    cells = study.n_clusters

    def summand(k: int, rows: Rows) -> tuple[Any, ...]:
        if not chosen[k]:
            return (0,)
        each = scores(k, rows)
        return (each.T @ each if rows.clusters is None else cluster_sums(each, rows.clusters, cells),)

    total: Any = sum(part[0] for part in study.sum_rows(summand) if part)
    return Clusters(study).products(total) if cells else total


@cache
def _pattern(width: int, span: int) -> tuple[Ints, Ints, Ints]:
    """The rows and columns of a block's entries, and the place of each among those of the upper triangle."""
    group = np.arange(width) // span
    a, b = np.nonzero(group[:, None] == group)
    return a, b, np.unique(np.minimum(a, b) * width + np.maximum(a, b), return_inverse=True)[1]


def _meat_pass(
    bases: list[Basis], combinations: Any, on_basis: list[Floats], cells: int, span: int
) -> Summand:
    """The pass: ``Σ q⁴``, then each cell's scores, or else the entries of ``Σ u² q q'`` and ``Σ u⁴``."""

    def summand(k: int, rows: Rows) -> tuple[Any, ...]:
        q = bases[k].columns(rows).T
        u = combinations @ rows.values[:, : combinations.shape[1]].T
        u += on_basis[k] @ q
        fourth = np.einsum("sn,sn->s", q * q, q * q)
        if rows.clusters is not None:
            sums = [cluster_sums((u * column).T, rows.clusters, cells) for column in q]
            return fourth, sparse.hstack(sums, format="csr")
        a, b, place = _pattern(len(q), span)
        if 2 * len(u) < len(q) <= span:
            entries = np.array([(scores @ scores.T).ravel() for scores in (q * residual for residual in u)])
            u *= u
        else:
            u *= u
            a, b, step = a[a <= b], b[a <= b], max(len(u), len(q))
            pairs = (q[a[at : at + step]] * q[b[at : at + step]] for at in range(0, len(a), step))
            entries = np.hstack([u @ products.T for products in pairs])[:, place]
        return fourth, entries, np.einsum("mn,mn->m", u, u)

    return summand
