"""The covariance of an equation's scores ``Q'u``: classical, robust (HC1) or clustered (CR1).

Q holds the sources and u the equation's residuals. Every estimate of an equation is a linear function of
these scores, so their covariance gives every standard error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask
from ..study.moments import Rows
from ..study.sources import Basis, Sources
from .allowance import FLOOR, Allowance
from .wald import ratio


class Residual(NamedTuple):
    """The residual of a fit to some `experiments`, which spent `parameters`.

    Beyond the sources it is the combination `weights` of the variables. On the sources its coordinates are
    `gap`. `variance` is its pooled variance, and `fitted` the share of each source that the fit used up.
    """

    weights: Floats
    gap: Floats
    experiments: Mask
    parameters: int
    variance: float
    fitted: Floats | float = 1.0


@dataclass(frozen=True)
class Noise:
    """The scores' covariance ``blocks + factor' factor``, times `scale`.

    `inflation` is the small-sample factor that it includes, on average. Unless it is `plain`, the scores
    are not those of the residual alone, and its variance is no floor for theirs.
    """

    allowance: Allowance
    residual: Residual
    df: float
    inflation: float
    blocks: Any
    factor: Any = None
    scale: float = 1.0
    plain: bool = True

    def _weigh(self, estimates: Floats) -> Floats:
        weighed = self.blocks @ estimates.T
        if self.factor is not None:
            weighed += self.factor.T @ (self.factor @ estimates.T)
        return self.scale * weighed.T

    def variance(self, estimates: Floats) -> tuple[Floats, Floats]:
        """Variances and degrees of freedom of the linear functions of the scores in `estimates` (M x S)."""
        df, factor = self.allowance.degrees(squares := estimates**2, self.df, self.residual.fitted)
        variance = np.einsum("ms,ms->m", self._weigh(estimates), estimates)
        classical = self.scale * self.residual.variance * squares.sum(1) * self.plain
        variance = self.allowance.floored(np.maximum(variance, 0), classical)
        if self.allowance.clusters is None and self.plain:
            # Only what the variance has above its floor is as unsure as a robust estimate.
            df = np.fmin(df * ratio(variance, variance - FLOOR * classical) ** 2, self.df).clip(df)
        return factor * variance, df

    def covariance(self, estimates: Floats) -> tuple[Floats, float]:
        """Their covariance matrix, and the degrees of freedom of a joint test; NaN with too few clusters."""
        df, factor = self.allowance.degrees(
            (estimates**2).sum(0, keepdims=True), self.df, self.residual.fitted
        )
        return factor[0] * self._weigh(estimates) @ estimates.T, float(df[0])

    def correction(self, df: float) -> float:
        """The small-sample factor in a covariance with `df` degrees of freedom, for tests that have none."""
        return self.inflation * (1 if self.allowance.clusters is None else (df + 1) / df)


def noises(sources: Sources, residuals: Sequence[Residual]) -> list[Noise]:
    """The noise of each residual, from one pass over the rows."""
    if not residuals:
        return []
    allowance = Allowance.of(sources)
    weights, gaps, experiments, parameters, variances = (
        np.array(part) for part in list(zip(*residuals, strict=True))[:5]
    )
    dfs = experiments @ sources.sizes - parameters
    inflation = allowance.inflation(experiments, parameters)
    sums: list[Any] = [None] * len(sources.bases)
    if allowance.trust.any():
        offsets = gaps - weights @ (sources.variables * ~sources.is_constant[:, None]).T
        per_experiment = np.split(offsets, sources.start[1:-1], axis=1)
        study = sources.study
        sums = study.sum_rows(_Scores(sources.bases, weights, per_experiment, study.n_clusters))

    size, factors = len(sources), [None] * len(residuals)
    if allowance.clusters is not None:
        blocks = [sparse.csr_array((size, size))] * len(residuals)
        scores = sparse.hstack([part[0] for part in sums], format="csc")
        factors = [
            scores[:, _places(sources, j, len(residuals))] * np.sqrt(inflation[j])[sources.experiment]
            for j in range(len(residuals))
        ]
    else:
        entries = []
        for k, (width, trust) in enumerate(zip(sources.widths, allowance.trust, strict=True)):
            block = np.outer((1 - trust) * variances, np.eye(width))
            if trust:
                block += sums[k][0].reshape(len(residuals), -1) * (trust * inflation[:, k, None])
            entries.append(block)
        widths = sources.widths[sources.experiment]
        pointers = np.concatenate([[0], np.cumsum(widths)])
        columns = np.arange(pointers[-1]) - np.repeat(
            pointers[:-1] - sources.start[sources.experiment], widths
        )
        blocks = [
            sparse.csr_array((row, columns, pointers), shape=(size, size)) for row in np.hstack(entries)
        ]
    typical = (experiments * inflation) @ sources.sizes / (experiments @ sources.sizes)
    return [Noise(allowance, *parts) for parts in zip(residuals, dfs, typical, blocks, factors, strict=True)]


def _places(sources: Sources, j: int, count: int) -> Ints:
    """Where residual j's scores stand among those of all `count` residuals, experiment by experiment."""
    first = sources.start[sources.experiment]
    return first * count + j * sources.widths[sources.experiment] + np.arange(len(sources)) - first


def cluster_sums(values: Floats, clusters: Ints, n_clusters: int) -> Any:
    """The rows of `values` added up by cluster, as a sparse matrix with a row for every cluster."""
    present, local = np.unique(clusters, return_inverse=True)
    each = np.arange(len(local))
    sums = sparse.csr_array((np.ones(len(local)), (local, each)), shape=(len(present), len(local))) @ values
    spread = sparse.csr_array(
        (np.ones(len(present)), (present, each[: len(present)])), (n_clusters, len(present))
    )
    return spread @ sparse.csr_array(sums)


@dataclass(frozen=True)
class _Scores:
    bases: list[Basis]
    weights: Floats
    offsets: list[Floats]
    n_clusters: int

    def __call__(self, k: int, rows: Rows) -> tuple[Any]:
        q = self.bases[k].columns(rows)
        u = self.weights @ rows.values[:, : self.weights.shape[1]].T + self.offsets[k] @ q.T
        if rows.clusters is not None:
            parts = [cluster_sums(q * residual[:, None], rows.clusters, self.n_clusters) for residual in u]
            return (sparse.hstack(parts, format="csr"),)
        if len(u) < q.shape[1]:
            return (np.stack([scores.T @ scores for scores in (q * residual[:, None] for residual in u)]),)
        u *= u
        return (np.stack([u @ (q * source[:, None]) for source in q.T], axis=1),)
