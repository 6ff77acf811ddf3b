"""The noise of an equation whose instruments include other equations' estimated residuals.

Its scores then move with those equations' scores, which come from the same rows. So each row's part in
all of them is added up first, and only then squared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..study.moments import Rows
from ..study.sources import Basis, Sources
from .noise import Noise, Residual, cluster_sums


class Term(NamedTuple):
    """One equation's part: `loading` times the scores of its `residual` on its `sources`."""

    sources: Sources
    residual: Residual
    loading: Floats


def chained_noise(own: Noise, terms: Sequence[Term]) -> Noise:
    """The noise of the sum of `terms`. The first is the equation's own, and alone would have noise `own`."""
    allowance, first = own.allowance, terms[0]
    study = first.sources.study
    parts = [[_Part.of(term, k) for term in terms] for k in range(len(study.blocks))]
    inflation = allowance.inflation(first.residual.experiments, first.residual.parameters)
    sums: list[Any] = study.sum_rows(_Scores(parts, study.n_clusters)) if allowance.trust.any() else []
    total = np.zeros((len(first.loading),) * 2)
    if study.n_clusters:
        scores: Any = sum(np.sqrt(factor) * part[0] for factor, part in zip(inflation, sums, strict=True))
        return replace(own, blocks=(scores.T @ scores).toarray(), factor=None, plain=False)
    for k, trust in enumerate(allowance.trust):
        if trust:
            total += trust * inflation[k] * sums[k][0]
        if trust < 1:
            total += (1 - trust) * _normal(terms, parts[k], k)
    return replace(own, blocks=total, factor=None, plain=False)


def _normal(terms: Sequence[Term], parts: Sequence["_Part"], k: int) -> Floats:
    """Experiment k's share if all is normal: ``Cov(au, bv) = Cov(a, b) Cov(u, v) + Cov(a, v) Cov(b, u)``."""
    study = terms[0].sources.study
    block, count = study.blocks[k], study.n_variables
    mixes = np.hstack([np.pad(part.basis.mix, ((0, 0), (1, 0))) for part in parts])
    owner = np.repeat(np.arange(len(parts)), [len(part.basis.roles) for part in parts])
    constant = np.concatenate([np.arange(len(part.basis.roles)) == 0 for part in parts])
    weights = np.array([part.weights for part in parts])
    errors = np.pad(weights, ((0, 0), (0, len(mixes) - count))).T + np.hstack(
        [part.basis.mix @ part.offset[1:, None] for part in parts]
    )
    scatter = block.scatter()
    products = errors.T @ scatter @ errors
    spread = np.sqrt(
        [term.residual.variance for term in terms] / np.where(np.diag(products) > 0, np.diag(products), 1)
    )
    covariance = products * np.outer(spread, spread)
    np.fill_diagonal(covariance, [term.residual.variance for term in terms])
    with_errors = (mixes.T @ scatter @ errors * spread)[:, owner] * (owner[:, None] != owner)
    inner = (mixes.T @ scatter @ mixes + np.outer(constant, constant)) * covariance[np.ix_(owner, owner)]
    loading = np.hstack([part.loading for part in parts])
    return loading @ (inner + with_errors * with_errors.T) @ loading.T


class _Part(NamedTuple):
    """A term within one experiment."""

    basis: Basis
    weights: Floats
    offset: Floats
    loading: Floats

    @classmethod
    def of(cls, term: Term, k: int) -> "_Part":
        sources, residual = term.sources, term.residual
        at = slice(sources.start[k], sources.start[k + 1])
        offset = residual.gap[at] - (sources.variables[at] @ residual.weights) * ~sources.is_constant[at]
        return cls(sources.bases[k], residual.weights, offset, term.loading[:, at] * residual.experiments[k])


@dataclass(frozen=True)
class _Scores:
    parts: list[list[_Part]]
    n_clusters: int

    def __call__(self, k: int, rows: Rows) -> tuple[Any]:
        products = []
        for part in self.parts[k]:
            q = part.basis.columns(rows)
            products.append(
                q * (rows.values[:, : len(part.weights)] @ part.weights + q @ part.offset)[:, None]
            )
        scores, loading = np.hstack(products), np.hstack([part.loading for part in self.parts[k]])
        if rows.clusters is not None:
            return (cluster_sums(scores @ loading.T, rows.clusters, self.n_clusters),)
        return (loading @ (scores.T @ scores) @ loading.T,)
