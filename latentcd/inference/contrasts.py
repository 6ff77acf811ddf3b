"""The slope of every variable on each one that was moved alone: the thesis's "correlations".

A slope is a regression coefficient and never a Pearson correlation. For a randomized target it is the
coefficient in a regression on all that was set. For an instrument it is the ratio of two such coefficients,
and for a clamp or a shift the ratio of two differences from the baseline's mean.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask, compact
from ..study.exogenous import ExogenousBasis, Role

# A singular value this far below the largest is rounding error.
SINGULAR = 1e-10


class Contrasts:
    """One contrast of the basis columns for each variable that an experiment moves alone, sorted by it.

    Attributes
    ----------
    matrix
        A x S, sparse: each row is the part of its cause that its instruments explain, and nothing else does.
    scores
        A x N: the contrasts applied to the variables. A row over its cause's entry gives the slopes.
    valid
        A x N: the variables that the contrast's experiment leaves free and its instruments leave alone. They
        and the cause must be recorded wherever the contrast looks.
    counts, size
        The instruments behind each contrast, and its sum of squares.
    parts, part_of
        The contrast of each of those instruments by itself, a sparse row each, and the contrast that it is
        in.
    """

    def __init__(self, exogenous: ExogenousBasis) -> None:
        self.exogenous, instruments = exogenous, exogenous.instruments
        rows, places, chosen, parts = [], [], [], []
        for k in np.unique(instruments.experiment[instruments.cause >= 0]):
            own = np.flatnonzero(instruments.experiment == k)
            for is_mean, make in ((False, _within), (True, _between)):
                group = own[instruments.is_mean[own] == is_mean]
                causes = instruments.cause[group]
                if (causes >= 0).any():
                    at, duals = make(exogenous, k)
                    for cause in np.unique(causes[causes >= 0]):
                        dual = duals[causes == cause]
                        moved = dual @ exogenous.variables[at, cause]
                        rows.append(np.linalg.lstsq(dual @ dual.T, moved)[0] @ dual)
                        places.append(at)
                        chosen.append(group[np.argmax(causes == cause)])
                        parts.append(dual)
        ranked = np.argsort(instruments.cause[chosen], kind="stable").tolist()
        self.matrix = _stacked([(rows[a], places[a]) for a in ranked], len(exogenous))
        self.parts = _stacked([(row, places[a]) for a in ranked for row in parts[a]], len(exogenous))
        self.part_of = np.repeat(np.arange(len(rows)), [len(parts[a]) for a in ranked])
        self.instrument = first = np.array(chosen, int)[ranked]
        self.cause, self.experiment, self.valid = (
            instruments.cause[first],
            instruments.experiment[first],
            instruments.valid[first],
        )
        if not (recorded := exogenous.study.recorded).all():
            lacking = (abs(self.matrix) @ ~recorded[exogenous.experiment]) > 0
            self.valid &= ~lacking & ~lacking[np.arange(len(rows)), self.cause, None]
        self.counts = np.bincount(self.part_of, minlength=len(rows)).astype(float)
        self.scores = compact(self.matrix) @ exogenous.variables
        self.moved = self.scores[np.arange(len(rows)), self.cause]
        self.size = self.matrix.power(2).sum(1)

    def __len__(self) -> int:
        return len(self.cause)

    @cached_property
    def by_cause(self) -> Any:
        """N x A, sparse: adds up the contrasts of each cause."""
        shape = (self.exogenous.study.n_variables, len(self))
        return sparse.csr_array((np.ones(len(self)), (self.cause, np.arange(len(self)))), shape)

    @cached_property
    def covariance(self) -> Floats:
        """The variables' covariance beyond the basis, pooled over all experiments."""
        return self.exogenous.pooled_products / (self.exogenous.residual_df.sum() or np.nan)

    @cached_property
    def unset(self) -> Floats:
        """A: the share of each contrast in experiments where its cause has an error of its own."""
        entries = self.matrix.tocoo()
        cut = self.exogenous.study.design.cut[self.exogenous.experiment[entries.col], self.cause[entries.row]]
        squares = np.bincount(entries.row, entries.data**2 * ~cut, len(self))
        return squares / np.where(self.size > 0, self.size, 1)

    def pool(self, values: Floats, used: Mask) -> Floats:
        """``[j, i]``: `values` (A x N) added up over the contrasts on i that are `used` for j."""
        return (self.by_cause @ np.where(used, values, 0)).T

    @cached_property
    def correlation(self) -> Any:
        """A x A, sparse: how the contrasts overlap, through a shared baseline or correlated instruments."""
        unit = sparse.diags_array(1 / np.sqrt(np.where(self.size > 0, self.size, 1)))
        return sparse.csr_array(unit @ self.overlap @ unit)

    @cached_property
    def overlap(self) -> Any:
        """A x A, sparse: the contrasts' inner products."""
        matrix = compact(self.matrix)
        return sparse.csr_array(matrix @ matrix.T)


def _stacked(rows: list[tuple[Floats, Ints]], width: int) -> Any:
    """The sparse matrix with these values and places in its rows."""
    values, places = [row[0] for row in rows], [row[1] for row in rows]
    entries = np.concatenate([[], *values]), np.concatenate([np.zeros(0, int), *places])
    return sparse.csr_array((*entries, np.cumsum([0, *map(len, places)])), shape=(len(rows), width))


def _within(exogenous: ExogenousBasis, k: int) -> tuple[Ints, Floats]:
    """The coefficients of experiment k's set columns, with the controls held, as functions of its scores."""
    at = np.flatnonzero((exogenous.experiment == k) & ~exogenous.is_constant)
    instruments = exogenous.bases[k].instruments
    if len(at) == len(instruments):
        return at, np.linalg.inv(instruments)
    design = np.hstack(
        [
            np.vstack([instruments, np.zeros((len(at) - len(instruments), len(instruments)))]),
            exogenous.controls[at],
        ]
    )
    return at, _coefficients(design, len(instruments))


def _between(exogenous: ExogenousBasis, k: int) -> tuple[Ints, Floats]:
    """Experiment k's mean less its baseline's, with the controls and randomized variables held."""
    design = exogenous.study.design
    members = [k, *exogenous.instruments.baselines[design.background[k]]]
    at = np.concatenate([np.arange(exogenous.start[m], exogenous.start[m + 1]) for m in members])
    constant = exogenous.constant[at]
    own = constant * ((exogenous.experiment[at] == k) & (exogenous.role[at] == Role.CONSTANT))
    held = exogenous.variables[np.ix_(at, np.flatnonzero(design.randomized[k]))]
    return at, _coefficients(np.column_stack([own, constant, exogenous.controls[at], held]), 1)


def _coefficients(design: Floats, count: int) -> Floats:
    """The least-squares operator for the first `count` columns; zero for one that the others reproduce."""
    operator = np.linalg.pinv(design, rtol=SINGULAR)[:count]
    return operator * (np.einsum("ms,sm->m", operator, design[:, :count]) > 1 - 1e-6)[:, None]
