"""The slope of every variable on each one that was moved alone: the thesis's "correlations".

A slope is a regression coefficient and never a Pearson correlation. For a randomized target it is the
coefficient in a regression on all that was set. For an instrument it is the ratio of two such coefficients,
and for a clamp or a shift the ratio of two differences from the baseline's mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask
from ..study.moments import Rows
from ..study.sources import Basis, Role, Sources
from .allowance import ENOUGH_ROWS, Allowance
from .noise import cluster_sums
from .wald import ratio


class Contrasts:
    """One contrast of the sources for each variable that an experiment moves alone, sorted by it.

    Attributes
    ----------
    matrix
        A x S, sparse: each row is the part of its cause that its levers explain, and nothing else does.
    scores
        A x N: the contrasts applied to the variables. A row over its cause's entry gives the slopes.
    valid
        A x N: the variables that the contrast's experiment leaves free and its levers leave alone. They and
        the cause must be recorded wherever the contrast looks.
    counts
        The levers behind each contrast.
    """

    def __init__(self, sources: Sources) -> None:
        self.sources, self.allowance = sources, Allowance.of(sources)
        levers = sources.levers
        rows, places, chosen, counts = [], [], [], []
        for k in np.unique(levers.experiment[levers.cause >= 0]):
            own = np.flatnonzero(levers.experiment == k)
            for is_mean, make in ((False, _within), (True, _between)):
                group = own[levers.is_mean[own] == is_mean]
                causes = levers.cause[group]
                if (causes >= 0).any():
                    at, duals = make(sources, k)
                    for cause in np.unique(causes[causes >= 0]):
                        dual = duals[causes == cause]
                        moved = dual @ sources.variables[at, cause]
                        rows.append(np.linalg.lstsq(dual @ dual.T, moved)[0] @ dual)
                        places.append(at)
                        chosen.append(group[np.argmax(causes == cause)])
                        counts.append(len(dual))
        ranked = np.argsort(levers.cause[chosen], kind="stable").tolist()
        rows, places = [rows[a] for a in ranked], [places[a] for a in ranked]
        pointers = np.cumsum([0, *map(len, places)])
        entries = (np.concatenate([[], *rows]), np.concatenate([np.zeros(0, int), *places]), pointers)
        self.matrix = sparse.csr_array(entries, shape=(len(rows), len(sources)))
        self.lever = first = np.array(chosen, int)[ranked]
        self.cause, self.experiment, self.valid = (
            levers.cause[first],
            levers.experiment[first],
            levers.valid[first],
        )
        if not (recorded := sources.study.recorded).all():
            lacking = (abs(self.matrix) @ ~recorded[sources.experiment]) > 0
            self.valid &= ~lacking & ~lacking[np.arange(len(rows)), self.cause, None]
        self.counts = np.array(counts, float)[ranked]
        self.scores = self.matrix @ sources.variables
        self.moved = self.scores[np.arange(len(rows)), self.cause]
        self.overlap = sparse.csr_array(self.matrix @ self.matrix.T)

    def __len__(self) -> int:
        return len(self.cause)

    @cached_property
    def by_cause(self) -> Any:
        """N x A, sparse: adds up the contrasts of each cause."""
        shape = (self.sources.study.n_variables, len(self))
        return sparse.csr_array((np.ones(len(self)), (self.cause, np.arange(len(self)))), shape)

    @cached_property
    def by_variable(self) -> Floats:
        """The transpose of `scores`, laid out for reading a variable at a time."""
        return np.ascontiguousarray(self.scores.T)

    @cached_property
    def spare_rows(self) -> float:
        """The rows that the sources leave for measuring the noise; NaN if there are none."""
        return self.sources.spare_rows.sum() or np.nan

    @cached_property
    def covariance(self) -> Floats:
        """The variables' covariance beyond the sources, pooled over all experiments."""
        return self.sources.all_left / self.spare_rows

    def unit_variance(self, used: Mask) -> Floats:
        """``[j, i]``: the variance of a pooled score, per unit of constant error variance."""
        return self.pooled_variance(np.broadcast_to(self.overlap.diagonal()[:, None], used.shape), used)[0]

    @cached_property
    def degrees(self) -> tuple[Floats, Floats]:
        """Each contrast's degrees of freedom and small-sample factor."""
        return self.allowance.degrees(self.matrix.power(2).toarray(), self.spare_rows)

    def pool(self, values: Floats, used: Mask) -> Floats:
        """``[j, i]``: `values` (A x N) added up over the contrasts on i that are `used` for j."""
        return (self.by_cause @ np.where(used, values, 0)).T

    def pooled_variance(self, variances: Floats, used: Mask) -> tuple[Floats, Floats]:
        """``[j, i]``: the variance of such a sum, and its degrees of freedom, from those of its terms."""
        total = self.pool(variances, used)
        df = ratio(total**2, self.pool(ratio(variances**2, self.degrees[0][:, None]), used))
        return self.pooled_products(np.sqrt(variances), np.sqrt(variances), variances, used), df

    def pooled_products(self, left: Floats, right: Floats, own: Floats, used: Mask) -> Floats:
        """Add `own` over contrasts, with ``left * right`` for each two of one cause that share a baseline."""
        shared = self.correlation.multiply(self.by_cause.T @ self.by_cause) - sparse.eye_array(len(self))
        return self.pool(own + left * (shared @ np.where(used, right, 0)), used)

    @cached_property
    def correlation(self) -> Any:
        """A x A, sparse: how the contrasts overlap, through a shared baseline or correlated levers."""
        size = np.sqrt(self.overlap.diagonal())
        unit = sparse.diags_array(1 / np.where(size > 0, size, 1))
        return sparse.csr_array(unit @ self.overlap @ unit)

    def variances(self, weights: Any = None) -> tuple[Floats, Floats]:
        """A x N: the variance of each contrast of each variable, and its covariance with that of the cause.

        With `weights` (N x N, dense or sparse), row j of it stands in for variable j. A list gives each cause
        weights of its own. With any weights, the covariances mean nothing.
        """
        sources, allowance = self.sources, self.allowance
        count = sources.study.n_variables
        by_experiment = self.matrix.tocsc()
        parts = [
            sparse.csr_array(by_experiment[:, a:b])
            for a, b in zip(sources.start, sources.start[1:], strict=False)
        ]
        active = [np.flatnonzero(np.diff(part.indptr)) for part in parts]
        pieces = [part[rows].toarray() for part, rows in zip(parts, active, strict=True)]
        own, cross = np.zeros((2, len(self), count))
        borrowed = self.matrix.power(2) @ (1 - allowance.trust)[sources.experiment]
        if allowance.trust.any():
            summand = _ContrastScores(
                sources.bases, active, pieces, self.cause, weights, count, sources.study.n_clusters
            )
            sums = sources.study.sum_rows(summand)
            inflation = allowance.trust * ratio(sources.sizes, np.maximum(sources.spare_rows, 1))
            if sources.study.n_clusters:
                self._add_clustered(own, cross, sums, active, inflation)
            else:
                for part, rows, factor in zip(sums, active, inflation, strict=True):
                    if part is not None:
                        own[rows] += factor * part[0]
                        cross[rows] += factor * part[1]
        if borrowed.any():
            self._add_classical(own, cross, weights, active, pieces)
        if weights is not None:
            pooled = np.zeros((2, len(self), count))
            self._add_forms(
                pooled[0], pooled[1], weights, np.arange(len(self)), self.overlap.diagonal(), self.covariance
            )
            own = allowance.floored(own, pooled[0])
        factor = self.degrees[1][:, None]
        return np.maximum(own, 0) * factor, cross * factor

    def _add_clustered(
        self, own: Floats, cross: Floats, sums: list[Any], active: list[Ints], inflation: Floats
    ) -> None:
        count = own.shape[1]
        places: list[list[tuple[int, int]]] = [[] for _ in self.cause]
        for k, rows in enumerate(active):
            for at, a in enumerate(rows):
                places[a].append((k, at * count))
        for a, cause in enumerate(self.cause):
            scores: Any = sum(np.sqrt(inflation[k]) * sums[k][0][:, at : at + count] for k, at in places[a])
            own[a] += scores.power(2).sum(0)
            cross[a] += scores.T @ scores[:, [cause]].toarray()[:, 0]

    def _add_classical(
        self, own: Floats, cross: Floats, weights: Any, active: list[Ints], pieces: list[Floats]
    ) -> None:
        """Add the share that rests on constant variance: the experiment's own, or the pool's."""
        sources = self.sources
        count = own.shape[1]
        spare = sources.spare_rows
        borrowed = np.zeros(len(self))
        for k, (rows, piece) in enumerate(zip(active, pieces, strict=True)):
            share = (1 - self.allowance.trust[k]) * (piece**2).sum(1)
            if spare[k] < max(count, ENOUGH_ROWS) or not share.any():
                borrowed[rows] += share
            else:
                self._add_forms(
                    own, cross, weights, rows, share / spare[k], sources.times_left(k, np.eye(count))
                )
        if len(rows := np.flatnonzero(borrowed)):
            self._add_forms(
                own, cross, weights, rows, ratio(borrowed[rows], np.maximum(spare, 0).sum()), sources.all_left
            )

    def _add_forms(
        self, own: Floats, cross: Floats, weights: Any, rows: Ints, share: Floats, products: Floats
    ) -> None:
        if isinstance(weights, list):
            for a, part in zip(rows, share, strict=True):
                mixing = weights[self.cause[a]]
                own[a] += part * np.einsum("jn,jn->j", mixing @ products, mixing)
            return
        mixed = products if weights is None else weights @ (weights @ products).T
        own[rows] += np.outer(share, np.diag(mixed))
        cross[rows] += share[:, None] * mixed[self.cause[rows]]


def _within(sources: Sources, k: int) -> tuple[Ints, Floats]:
    """The coefficients of experiment k's set columns, with the controls held, as functions of its sources."""
    at = np.flatnonzero((sources.experiment == k) & ~sources.is_constant)
    levers = sources.bases[k].levers
    if len(at) == len(levers):
        return at, np.linalg.inv(levers)
    design = np.hstack(
        [np.vstack([levers, np.zeros((len(at) - len(levers), len(levers)))]), sources.controls[at]]
    )
    return at, _coefficients(design, len(levers))


def _between(sources: Sources, k: int) -> tuple[Ints, Floats]:
    """Experiment k's mean less its baseline's, with the controls and randomized variables held."""
    design = sources.study.design
    members = [k, *sources.levers.baselines[design.background[k]]]
    at = np.concatenate([np.arange(sources.start[m], sources.start[m + 1]) for m in members])
    constant = sources.constant[at]
    own = constant * ((sources.experiment[at] == k) & (sources.role[at] == Role.CONSTANT))
    held = sources.variables[np.ix_(at, np.flatnonzero(design.randomized[k]))]
    return at, _coefficients(np.column_stack([own, constant, sources.controls[at], held]), 1)


def _coefficients(design: Floats, count: int) -> Floats:
    """The least-squares operator for the first `count` columns; zero for one that the others reproduce."""
    operator = np.linalg.pinv(design, rtol=1e-10)[:count]
    return operator * (np.einsum("ms,sm->m", operator, design[:, :count]) > 1 - 1e-6)[:, None]


@dataclass(frozen=True)
class _ContrastScores:
    bases: list[Basis]
    active: list[Ints]
    pieces: list[Floats]
    cause: Ints
    weights: Any
    count: int
    n_clusters: int

    def __call__(self, k: int, rows: Rows) -> tuple[Any, ...]:
        causes = self.cause[self.active[k]]
        if not len(causes):
            return np.zeros((0, self.count)), np.zeros((0, self.count))
        loads = self.pieces[k] @ self.bases[k].columns(rows).T
        left = self.bases[k].residuals(rows, self.count)
        each: Sequence[Floats] | Any
        if isinstance(self.weights, list):
            each = (left @ self.weights[cause].T for cause in causes)
        else:
            left = left if self.weights is None else (self.weights @ left.T).T
            each = [left] * len(causes)
        if rows.clusters is not None:
            scores = (load[:, None] * u for load, u in zip(loads, each, strict=True))
            return (
                sparse.hstack(
                    [cluster_sums(part, rows.clusters, self.n_clusters) for part in scores], "csr"
                ).tocsc(),
            )
        loads *= loads
        if isinstance(self.weights, list):
            own = np.array([load @ (u * u) for load, u in zip(loads, each, strict=True)])
            return own, np.zeros_like(own)
        if self.weights is not None:
            own = loads @ np.square(left, out=left)
            return own, np.zeros_like(own)
        return loads @ (left * left), (loads * left[:, causes].T) @ left
