"""Fisher's z and the chi-square test, within an experiment, on pooled experiments and between them.

causal-learn's own tests take the rows of a single table, so they serve neither covariance matrices nor pools.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtrc

from ..arrays import Floats, Ints
from ..study.checks import DEPENDENT
from ..study.moments import Block, Study

POOLS_KEPT = 64


class FisherZ:
    """Tests of a zero partial correlation, given the controls too. Each experiment keeps its own mean."""

    name = "Fisher's z"

    def __init__(self, study: Study) -> None:
        self._study = study
        self._within = lru_cache(len(study.blocks) + POOLS_KEPT)(self._pool)
        self._between = lru_cache(1)(self._contrast)

    def p_value(self, pool: tuple[int, ...], x: int, y: int, given: tuple[int, ...]) -> float:
        return fisher_z(*self._within(pool), x, y, given)

    def p_change(self, k: int, baseline: tuple[int, ...], y: int, given: tuple[int, ...]) -> float:
        return fisher_z(*self._between(k, baseline), self._study.n_variables, y, given)

    def scored(self, k: int, columns: list[int]) -> dict[str, Any]:
        correlation, freedom = self._within((k,))
        return {"cov": correlation[np.ix_(columns, columns)], "n": freedom + 1}

    def _pool(self, pool: tuple[int, ...]) -> tuple[Floats, int]:
        blocks = [self._study.blocks[k] for k in pool]
        width = len(blocks[0].mean if len(pool) == 1 else self._study.scatter)
        scatter = np.sum([block.scatter()[:width, :width] for block in blocks], axis=0)
        return self._controlled(scatter, sum(block.n - 1 for block in blocks) - _absorbed(blocks))

    def _contrast(self, k: int, baseline: tuple[int, ...]) -> tuple[Floats, int]:
        """The rows of both stacked, with a last column that marks those of experiment k."""
        blocks, width = [self._study.blocks[at] for at in (k, *baseline)], len(self._study.scatter)
        sizes = np.array([block.n for block in blocks], float)
        means = np.column_stack([[block.mean[:width] for block in blocks], np.arange(len(blocks)) == 0])
        means -= np.average(means, axis=0, weights=sizes)
        scatter = means.T * (sizes * [block.fixed.efficiency for block in blocks]) @ means
        scatter[:width, :width] += sum(block.scatter()[:width, :width] for block in blocks)
        return self._controlled(scatter, int(sizes.sum()) - 1 - _absorbed(blocks))

    def _controlled(self, scatter: Floats, freedom: int) -> tuple[Floats, int]:
        """The correlations of the other columns given the controls, and the degrees of freedom left."""
        spread = np.sqrt(np.diag(scatter))
        spread[spread == 0] = 1
        unit = scatter / np.outer(spread, spread)
        controls = self._study.n_variables + np.arange(self._study.n_controls)
        if len(controls):
            slopes, _, rank, _ = np.linalg.lstsq(unit[np.ix_(controls, controls)], unit[controls], DEPENDENT)
            unit, freedom = unit - unit[:, controls] @ slopes, freedom - int(rank)
        return np.delete(np.delete(unit, controls, 0), controls, 1), freedom


def _absorbed(blocks: Sequence[Block]) -> int:
    return round(sum(block.fixed.absorbed for block in blocks))


def fisher_z(correlation: Floats, freedom: int, x: int, y: int, given: Sequence[int]) -> float:
    r"""The p-value of :math:`\sqrt{f - |C| - 2}\,\operatorname{artanh} r_{xy \cdot C}`, with f = n - 1.

    A constant in `given` is ignored. The result is NaN if `given` fixes x or y, or leaves too few rows.

    >>> round(fisher_z(np.array([[1, 0.2], [0.2, 1]]), 99, 0, 1, ()), 4)
    0.0459
    """
    at = [*(c for c in given if correlation[c, c] > DEPENDENT), x, y]
    root, failed_at = lapack.dpotrf(correlation.take(at, 0).take(at, 1), lower=True)
    if 0 < failed_at < len(at) or freedom <= len(at) or root[-2, -2] ** 2 <= DEPENDENT:
        return math.nan
    shared, own = abs(root[-1, -2]), 0.0 if failed_at else root[-1, -1]
    if shared**2 + own**2 <= DEPENDENT:
        return math.nan
    # The partial correlation is shared / hypot(shared, own), and its artanh is this arsinh.
    return math.erfc(math.asinh(shared / own) * math.sqrt((freedom - len(at)) / 2)) if own else 0.0


class ChiSquare:
    """Pearson's test, added up over the strata of the conditioning set and the controls.

    Each table holds levels numbered from 0, in the columns: variables, own instruments, controls.
    """

    name = "chi-square"

    def __init__(self, tables: Sequence[Ints], n_variables: int, n_controls: int) -> None:
        self._tables, self._n_variables = tables, n_variables
        self._controls = tuple(range(-n_controls, 0))
        self._counted = lru_cache(len(tables) + POOLS_KEPT)(self._count)

    def p_value(self, pool: tuple[int, ...], x: int, y: int, given: tuple[int, ...]) -> float:
        return chi_square(*self._counted(pool, False), x, y, given + self._controls)

    def p_change(self, k: int, baseline: tuple[int, ...], y: int, given: tuple[int, ...]) -> float:
        return chi_square(*self._counted((k, *baseline), True), self._n_variables, y, given + self._controls)

    def scored(self, k: int, columns: list[int]) -> dict[str, Any]:
        if self._controls:
            raise ValueError("GES cannot adjust categorical data for `controls`. Use search='pc' or 'cpc'.")
        return {"X": self._tables[k][:, columns], "score_func": "local_score_BDeu"}

    def _count(self, pool: tuple[int, ...], mark_first: bool) -> tuple[Ints, Ints]:
        """The distinct rows, as columns, and how often each occurs."""
        tables = [self._tables[k] for k in pool]
        if len(pool) > 1:
            shared = [*range(self._n_variables), *self._controls]
            tables = [table[:, shared] for table in tables]
        if mark_first:
            tables = [np.insert(table, self._n_variables, not at, axis=1) for at, table in enumerate(tables)]
        columns = np.vstack(tables).T
        _, first, counts = np.unique(_strata(columns), return_index=True, return_counts=True)
        return np.ascontiguousarray(columns[:, first]), counts


def chi_square(columns: Ints, counts: Ints, x: int, y: int, given: Sequence[int]) -> float:
    """The p-value from rows that occur `counts` times. Levels that a stratum lacks add no degree of freedom.

    >>> round(chi_square(np.array([[0, 0, 1, 1], [0, 1, 0, 1]]), np.array([30, 20, 20, 30]), 0, 1, ()), 4)
    0.0455
    """
    stratum = _strata(columns[list(given)])
    shape = (stratum.max() + 1, columns[x].max() + 1, columns[y].max() + 1)
    cells = (stratum * shape[1] + columns[x]) * shape[2] + columns[y]
    observed = np.bincount(cells, counts, math.prod(shape)).reshape(shape)
    observed = observed[observed.any((1, 2))]
    across, down = observed.sum(2), observed.sum(1)
    expected = across[:, :, None] * down[:, None, :] / across.sum(1)[:, None, None]
    freedom = ((across > 0).sum(1) - 1) @ ((down > 0).sum(1) - 1)
    filled = expected > 0
    statistic = ((observed - expected)[filled] ** 2 / expected[filled]).sum()
    return float(chdtrc(freedom, statistic)) if freedom else math.nan


def _strata(columns: Ints) -> Ints:
    """A number per combination of levels. They are renumbered as needed to stay below the number of rows."""
    stratum, size = np.zeros(columns.shape[1], np.int64), 1
    for column in columns:
        levels = int(column.max()) + 1
        stratum, size = stratum * levels + column, size * levels
        if size > len(stratum):
            present, stratum = np.unique(stratum, return_inverse=True)
            size = len(present)
    return stratum
