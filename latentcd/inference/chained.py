"""The sandwich of an equation whose instruments include other equations' estimated residuals.

Its scores then move with those equations' scores, which come from the same rows. So each row's part in
all of them is added up first, and only then squared: the sandwich of a two-step estimator (Newey and McFadden
1994, section 6).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..study.exogenous import Basis, ExogenousBasis
from ..study.moments import Rows
from .sandwich import Residual, Sandwich, score_products


class Term(NamedTuple):
    """One equation's part: `loading` times the scores of its `residual` on its `exogenous`."""

    exogenous: ExogenousBasis
    residual: Residual
    loading: Floats


def chained_sandwich(own: Sandwich, terms: Sequence[Term]) -> Sandwich:
    """The sandwich of the sum of `terms`. The first is the equation's, and alone would have `own`."""
    study = terms[0].exogenous.study
    parts = [[_Part.of(term, k) for term in terms] for k in range(len(study.blocks))]

    def scores(k: int, rows: Rows) -> Floats:
        return np.sum([part.scores(rows) for part in parts[k]], axis=0)

    meat = own.factor * score_products(study, scores, study.robust)
    meat += sum(_normal(terms, parts[k], k) for k in np.flatnonzero(~study.robust).tolist())
    # The residual's own variance says nothing of this meat, so there is nothing to moderate it toward.
    return replace(own, meat=meat, signs=None, prior_df=0.0, kurtosis=1.0)


def _normal(terms: Sequence[Term], parts: Sequence["_Part"], k: int) -> Floats:
    """Experiment k's share if all is normal: ``Cov(au, bv) = Cov(a, b) Cov(u, v) + Cov(a, v) Cov(b, u)``."""
    study = terms[0].exogenous.study
    block, count = study.blocks[k], study.n_variables
    mixes = np.hstack([np.pad(part.basis.mix, ((0, 0), (1, 0))) for part in parts])
    owner = np.repeat(np.arange(len(parts)), [len(part.basis.roles) for part in parts])
    constant = np.concatenate([np.arange(len(part.basis.roles)) == 0 for part in parts])
    combinations = np.array([part.combination for part in parts])
    errors = np.pad(combinations, ((0, 0), (0, len(mixes) - count))).T + np.hstack(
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
    combination: Floats
    offset: Floats
    loading: Floats

    @classmethod
    def of(cls, term: Term, k: int) -> "_Part":
        exogenous, residual = term.exogenous, term.residual
        at = slice(exogenous.start[k], exogenous.start[k + 1])
        offset = (
            residual.coordinates[at]
            - (exogenous.variables[at] @ residual.combination) * ~exogenous.is_constant[at]
        )
        return cls(
            exogenous.bases[k], residual.combination, offset, term.loading[:, at] * residual.experiments[k]
        )

    def scores(self, rows: Rows) -> Floats:
        q = self.basis.columns(rows)
        u = rows.values[:, : len(self.combination)] @ self.combination + q @ self.offset
        return (q * u[:, None]) @ self.loading.T
