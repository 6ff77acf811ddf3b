"""Gross outliers: cells that are impossible given the rest of their row.

A cell's residual is its distance from its regression on all the row's other cells. If a normal law allows
every residual, the search ends. Otherwise the regressions are fitted again without the suspect rows, and the
residuals are scaled in each experiment by an upper quantile. Each column's tail is then extrapolated by the
Student t law that has its two upper quantiles, so skew and heavy tails raise the limit by themselves. The
limit is the point past which the whole study would be expected to have `FALSE_CELLS` cells.

Three things that look like outliers to a t law are allowed for: a tied value may be a floor, a column that is
mostly one value may count rare events, and some rows may escape a shift.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ..arrays import Floats, Ints, Mask
from .conditional import Conditional
from .design import Design
from .exogenous import ExogenousBasis
from .labels import Outlier, row_label
from .missing import complete
from .moments import Rows
from .names import Name
from .passes import fold
from .patterns import Patterns, TooIncomplete
from .units import Reading

FALSE_CELLS = 0.05
# The search inverts a covariance matrix for each experiment.
MOST_VARIABLES = 200
# A longer study is thinned to this many cells for its quantiles, but no experiment below so many rows.
SAMPLE_CELLS, SAMPLE_ROWS = 1_000_000, 500
# So many rows at a time stay in the processor's cache.
BATCH_ROWS = 4096
# In fewer rows than this, nobody can tell which is the odd one.
FEWEST_ROWS = 5
# An experiment has a covariance of its own from this many residual degrees of freedom, and this many for each
# variable.
OWN_ROWS, OWN_ROWS_PER_VARIABLE = 60, 5
# Suspect rows keep a trace of weight, so that a column of rare events still varies.
SUSPECT_WEIGHT = 1e-8
# The outer quantile leaves this share of a column beyond it, or this many cells if that is more.
TAIL_SHARE, TAIL_CELLS = 0.01, 10
# A tail's index is one over its degrees of freedom. That of t(4) is presumed, with the weight of a few cells.
PRESUMED_INDEX, PRESUMED_CELLS = 0.25, 5
INDICES = np.linspace(0.001, 1, 21)
# The least index for a tied value, and for the other values of a column in which one has this share.
TIED_INDEX, SPARSE_INDEX, SPARSE_SHARE = 0.2, 1 / 3, 0.2


class _Cells(NamedTuple):
    """Some encoded rows of an experiment: those `sampled`, and all that are `suspect` under a normal law."""

    values: Floats
    labels: Floats
    sampled: Mask
    suspect: Mask


def find_outliers(
    exogenous: ExogenousBasis, reading: Reading, tables: Sequence[Any], variables: Sequence[Name]
) -> list[Outlier]:
    """The worst cell of each row, where it lies past its column's limit. Set variables are not judged."""
    study, count = exogenous.study, len(variables)
    judged = study.recorded & ~study.design.cut & (study.has_rows & (study.sizes >= FEWEST_ROWS))[:, None]
    if count > MOST_VARIABLES or not judged.any() or exogenous.residual_df.sum() < 2 * count:
        return []
    chance = FALSE_CELLS / (study.sizes @ judged).sum()
    cells = _screen(exogenous, reading, tables, judged, -ndtri(chance / 2))
    if not any(part.suspect.any() for part in cells.values()):
        return []
    try:
        residuals: Floats = _residuals(cells, study.design) / study.scale
    except TooIncomplete:
        return []
    values = np.vstack([part.values[:, :count] for part in cells.values()])
    labels = np.concatenate([part.labels for part in cells.values()])
    sampled = np.concatenate([part.sampled for part in cells.values()])
    experiment = np.repeat(list(cells), [len(part.labels) for part in cells.values()])
    residuals, scales = _centred_and_scaled(residuals, experiment, sampled, list(cells))
    sizes = abs(residuals) / scales
    worst = np.nan_to_num(sizes, nan=-1).argmax(1)
    # A wrong cell spoils the predictions of the rest of its row, which then says nothing about their tails.
    suspect = sizes[np.arange(len(sizes)), worst] > -ndtri(chance / 2)
    typical = sampled[:, None] & ~np.isnan(sizes) & ~(suspect[:, None] & (worst[:, None] != np.arange(count)))

    rows = np.flatnonzero(suspect)
    at, k = (rows, worst[rows]), experiment[rows]
    escape = np.maximum(-np.sign(residuals[at]) * _shifts(exogenous)[k, at[1]], 0)
    # A small experiment's scale is uncertain.
    excess = (abs(residuals[at]) - escape) / scales[at] / (1 + TAIL_CELLS / study.sizes[k])
    gross = np.zeros(len(rows), bool)
    for j in np.unique(at[1]).tolist():
        own, column = at[1] == j, values[~np.isnan(sizes[:, j]), j]
        gross[own] = _is_gross(excess[own], values[rows[own], j], sizes[typical[:, j], j], column, chance)
    return [
        Outlier(
            int(experiment[row]),
            row_label(labels[row]),
            variables[worst[row]],
            float(values[row, worst[row]]),
        )
        for row in rows[gross]
    ]


def has_far_cell(exogenous: ExogenousBasis) -> bool:
    """Whether any cell is, by itself, further out than normal errors go. A search takes far longer."""
    study, count = exogenous.study, exogenous.study.n_variables
    limit = -ndtri(FALSE_CELLS / (2 * study.sizes.sum() * count))
    pooled = np.diag(exogenous.pooled_products) / max(exogenous.residual_df.sum(), 1)

    def far(k: int, rows: Rows) -> tuple[int]:
        squares = np.square(exogenous.bases[k].residuals(rows, count))
        variances = squares.mean(0) if exogenous.residual_df[k] >= OWN_ROWS else pooled
        return (int(((squares.max(0) > limit**2 * variances) & ~study.design.cut[k]).sum()),)

    return any(sums and sums[0] for sums in study.sum_rows(far))


def _laws(exogenous: ExogenousBasis, judged: Mask) -> Iterator[tuple[Floats, Floats]]:
    """The standard deviations and precision of each experiment's `judged` residuals, or else the study's."""

    def law(covariance: Floats, marked: Mask) -> tuple[Floats, Floats]:
        return np.sqrt(np.diag(covariance)[marked]), np.linalg.inv(covariance[np.ix_(marked, marked)])

    count, eye = judged.shape[1], np.eye(judged.shape[1])
    df = np.maximum(exogenous.residual_df @ ~exogenous.study.design.cut, 1)
    # One row of unit variance, the study's own, keeps the matrices regular.
    pooled, known = (exogenous.pooled_products + eye) / np.sqrt(np.outer(df, df)), {}
    for k, marked in enumerate(judged):
        if exogenous.residual_df[k] >= max(OWN_ROWS, OWN_ROWS_PER_VARIABLE * count):
            own = exogenous.times_products(k, eye) * exogenous.sizes[k] / exogenous.weights[k]
            yield law((own + pooled) / exogenous.residual_df[k], marked)
        else:
            if (key := marked.tobytes()) not in known:
                known[key] = law(pooled, marked)
            yield known[key]


class _Screen(NamedTuple):
    """What turns an experiment's centred columns into its judged residuals, and their law."""

    outcomes: Ints
    coefficients: Floats
    spread: Floats
    precision: Floats

    def suspects(self, centred: Floats, has_gaps: bool, limit: float) -> Mask:
        """The rows with a residual past the `limit`, given the rest of the row or on its own.

        Two wrong cells in one row bend the covariance until each predicts the other, but show on their own.
        """
        if has_gaps:
            missing = np.isnan(centred)
            lacking = missing[:, self.outcomes]
            residuals = np.where(missing, 0, centred) @ self.coefficients * ~lacking
            given = Conditional(lacking).studentised(residuals, self.precision)
            scores = np.hstack([given, residuals / self.spread]).T
        else:
            both = np.hstack([self.precision / np.sqrt(self.precision.diagonal()), np.diag(1 / self.spread)])
            scores = (self.coefficients @ both).T @ centred.T
        return np.any(np.abs(scores, out=scores) > limit, 0)


def _screen(
    exogenous: ExogenousBasis, reading: Reading, tables: Sequence[Any], judged: Mask, normal_limit: float
) -> dict[int, _Cells]:
    """One pass over the rows, with the study's own moments."""
    count, screens = judged.shape[1], []
    for basis, units, marked, law in zip(
        exogenous.bases, reading.units, judged, _laws(exogenous, judged), strict=True
    ):
        coefficients = np.eye(len(units), count) - basis.mix @ basis.coordinates[1:, :count]
        screens.append(_Screen(np.flatnonzero(marked), coefficients[:, marked] / units[:, None], *law))
    share = max(exogenous.sizes.sum() * count / SAMPLE_CELLS, 1)
    strides = np.ceil(np.minimum(share, exogenous.sizes / SAMPLE_ROWS)).astype(int)

    def work(k: int, frame: pd.DataFrame) -> list[_Cells]:
        values, _, _, _, usable, _ = reading.encoders[k](frame)
        suspect, sampled = np.zeros((2, len(values)), bool)
        sampled[:: strides[k]] = True
        for first in range(0, len(values), BATCH_ROWS):
            rows = slice(first, first + BATCH_ROWS)
            centred = values[rows] - reading.means[k]
            suspect[rows] = screens[k].suspects(centred, k in reading.completions, normal_limit)
        kept = slice(None) if strides[k] == 1 else np.flatnonzero(suspect | sampled)
        labels = frame.index[usable][kept].to_numpy(object)
        return [_Cells(values[kept], labels, sampled[kept], suspect[kept])]

    tables = [table if judged[k].any() else None for k, table in enumerate(tables)]
    found = fold(tables, reading.used(), work, list.__add__)
    return {
        k: parts[0] if len(parts) == 1 else _Cells(*map(np.concatenate, zip(*parts, strict=True)))
        for k, parts in enumerate(found)
        if parts
    }


def _residuals(cells: dict[int, _Cells], design: Design) -> Floats:
    """Each cell less what its row predicts, by a fit that the suspect rows cannot bend. NaN if not judged."""
    weighted = {
        k: Patterns.of(part.values, np.where(part.suspect, SUSPECT_WEIGHT, 1)) for k, part in cells.items()
    }
    fits = complete(weighted, design, list(cells))
    return np.vstack([fits[k].surprises(part.values) for k, part in cells.items()])


def _quantiles(values: Floats, levels: Floats | float) -> Floats:
    """A quantile of each column's numbers, at its own level; NaN for a column without any."""
    places = np.maximum((~np.isnan(values)).sum(0) - 1, 0) * levels
    ranked, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    return (ranked[np.floor(places).astype(int), columns] + ranked[np.ceil(places).astype(int), columns]) / 2


def _centred_and_scaled(
    residuals: Floats, experiment: Ints, sampled: Mask, members: list[int]
) -> tuple[Floats, Floats]:
    """The residuals less their experiment's medians, and its robust standard deviations or the study's."""

    def spread(sample: Floats) -> Floats:
        level = np.clip(1 - FEWEST_ROWS / np.maximum((~np.isnan(sample)).sum(0), 1), 0.5, 0.9)
        return _quantiles(abs(sample), level) / ndtri((1 + level) / 2)

    scales = np.empty_like(residuals)
    for rows in np.split(np.arange(len(experiment)), np.searchsorted(experiment, members[1:])):
        if len(rows):
            residuals[rows] -= _quantiles(residuals[rows[sampled[rows]]], 0.5)
            scales[rows] = spread(residuals[rows[sampled[rows]]])
    scales = np.maximum(scales, spread(residuals[sampled]))
    return residuals, np.where(scales > 0, scales, np.inf)


def _shifts(exogenous: ExogenousBasis) -> Floats:
    """K x N: how far each possible target of a shift lies from where it is when left alone."""
    study, design = exogenous.study, exogenous.study.design
    means = np.array([block.mean[: study.n_variables] for block in study.blocks])
    moved = design.shifted | design.unknown[:, None]
    mass = (~moved & ~design.cut & study.recorded) * study.sizes[:, None]
    return moved * (means - (mass * means).sum(0) / np.maximum(mass.sum(0), 1))


def _is_gross(excess: Floats, values: Floats, sizes: Floats, column: Floats, chance: float) -> Mask:
    """Judge some `values` of a `column` by the `excess` of their residuals over all the column's `sizes`."""
    distinct, counts = np.unique(column, return_counts=True)
    tied = (values == 0) | np.isin(values, distinct[counts > 1])
    gross = excess > np.where(tied, _limit(sizes, chance, TIED_INDEX), _limit(sizes, chance))
    if counts.max() > SPARSE_SHARE * len(column):
        mode = distinct[counts.argmax()]
        others = abs(column[column != mode] - mode)
        gross &= abs(values - mode) > _limit(others, chance * len(column) / max(len(others), 1), SPARSE_INDEX)
    return gross


def _limit(sizes: Floats, chance: float, least_index: float = 0.0) -> float:
    """The size that is passed with this `chance`, by the folded t law with two quantiles of `sizes`."""
    if len(sizes) < FEWEST_ROWS:
        return np.inf
    outer = min(max(TAIL_SHARE, TAIL_CELLS / len(sizes)), 0.1)
    tails = np.array([min(10 * outer, 0.5), outer])
    near, far = np.quantile(sizes, 1 - tails)
    if near == 0:
        return np.inf
    points = stdtrit(1 / INDICES[:, None], 1 - tails / 2)
    index, cells = np.interp(far / near, points[:, 1] / points[:, 0], INDICES), outer * len(sizes)
    df = 1 / max((cells * index + PRESUMED_CELLS * PRESUMED_INDEX) / (cells + PRESUMED_CELLS), least_index)
    return float(near * stdtrit(df, chance / 2) / stdtrit(df, tails[0] / 2))
