"""Rows that summarise the rows above them, such as totals and means, told by their numbers.

A row *matches* if each of its numbers equals a statistic of its column, to the precision at which both were
written. A row of data can match by accident, so a match is weighed by its *chance*: the probability that a
row of data takes just those values, times the number of ways in which it could have matched. Rows count as
summaries when that is below `MOST_CHANCE`, which therefore bounds the share of tables with independent
columns that lose a row of data.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from .numbers import as_numbers, is_missing, is_number_like
from .spelling import as_text

MOST_CHANCE = 1e-4
FEWEST_ABOVE = 3
# A value that this share of its column is near tells nothing.
COMMON = 0.1
# The share by which a total may be off, after rows were added or corrected.
STALE = 0.1
# Quantiles and chances come from so many of the latest rows, and sums from all.
RECENT_ROWS = 5000
# A row is judged by so many of its numbers.
MOST_COLUMNS = 16
MOST_DECIMALS = 12


@dataclass(frozen=True)
class Sums:
    """Each column's count, sums of deviations from `origin` and of their squares, and range."""

    origin: Floats
    powers: Floats
    low: Floats
    high: Floats

    @classmethod
    def empty(cls, origin: Floats) -> "Sums":
        return cls(origin, np.zeros((3, len(origin))), origin * np.nan, origin * np.nan)

    def plus(self, values: Floats) -> "Sums":
        present = ~np.isnan(values)
        deviations = np.where(present, values - self.origin, 0)
        powers = np.array([present.sum(0), deviations.sum(0), (deviations**2).sum(0)])
        low, high = (pick.reduce(values, initial=np.nan) for pick in (np.fmin, np.fmax))
        return Sums(self.origin, self.powers + powers, np.fmin(self.low, low), np.fmax(self.high, high))

    @property
    def mean(self) -> Floats:
        return self.origin + self.powers[1] / self.powers[0]

    def of(self, columns: Ints) -> "Sums":
        return Sums(self.origin[columns], self.powers[:, columns], self.low[columns], self.high[columns])


@dataclass(frozen=True)
class Above:
    """The rows above a suspect: the `sums` of all, and the `values` and rounding `unit` of the latest."""

    sums: Sums
    values: Floats
    unit: Floats

    @cached_property
    def spread(self) -> Floats:
        n, first, second = self.sums.powers
        return np.sqrt(np.maximum(second - first**2 / n, 0) / (n - 1))

    @cached_property
    def statistics(self) -> tuple[Floats, Floats]:
        """A row for each statistic, the sum first; and how far each may be off, given the rounding."""
        n, sd, low, high = self.sums.powers[0], self.spread, self.sums.low, self.sums.high
        mean, shrink, slip = self.sums.mean, np.sqrt((n - 1) / n), self.unit / np.sqrt(n)
        places = np.outer([0.25, 0.5, 0.75], (~np.isnan(self.values)).sum(0) - 1)
        ordered = np.sort(self.values, axis=0)
        below, over = (np.take_along_axis(ordered, f(places).astype(int), 0) for f in (np.floor, np.ceil))
        pairs = [
            (n * mean, n * slip),
            *((value, slip) for value in (mean, sd, sd * shrink)),
            *((value**2, 2 * sd * slip) for value in (sd, sd * shrink)),
            (sd / np.sqrt(n), slip / np.sqrt(n)),
            *((value, 0 * slip) for value in (n, low, high, high - low)),
            *((value, 0 * slip) for value in below + (places % 1) * (over - below)),
        ]
        values, slips = np.array(pairs).transpose(1, 0, 2)
        return values, slips + 1e-6 * sd + 1e-12 * abs(values)

    def hits(self, row: Floats) -> tuple[Mask, Floats]:
        """Which statistics each of a row's numbers equals, and how far from each it might have been."""
        statistics, slips = self.statistics
        reach = slips + rounding_unit(row) / 2
        return abs(row - statistics) <= reach, reach

    def chance(self, row: Floats, oddness: float) -> float | None:
        """The chance of a row's match, or None if it does not match. `oddness` is that of its labels.

        A row with odd labels needs only half of its numbers to match. Common values are no evidence, nor
        are repeated ones in any other row: scores and counts are often at their extremes all together.
        """
        (hits, reach), filled, odd = self.hits(row), ~np.isnan(row), oddness < 1
        if odd:  # its sums may be out of date
            reach[0] = np.where(hits.any(0), reach[0], STALE * abs(self.statistics[0][0]))
            hits[0] = abs(row - self.statistics[0][0]) <= reach[0]
        matched = hits.any(0)
        if not matched.any() or matched.sum() < filled.sum() * (0.5 if odd else 1):
            return None
        # Any value within reach of the same statistic would match, and is within twice that of this one.
        width, distance = 2 * np.where(hits, reach, 0).max(0), abs(self.values - row)
        near = (distance <= width).mean(0)
        # Where no row is near, a Cauchy density stands in. Its tails are heavier than those of real data.
        scale = np.maximum(self.spread, self.unit)
        density = scale / (np.pi * (scale**2 + (row - self.sums.mean) ** 2))
        share = np.minimum(np.maximum(near, width * density), 1)
        telling = matched & (near < COMMON) & (odd | ((distance == 0).sum(0) < 2))
        choices = 1 + filled.sum() - hits.sum(1).max()
        return float(oddness * share[telling].prod() * float(len(hits)) ** choices)


def rounding_unit(values: Floats) -> Floats:
    """The place of each value's last digit, and 1 for whole numbers.

    >>> rounding_unit(np.array([40.25, 1200.0, 0.1])).tolist()
    [0.01, 1.0, 0.1]
    """
    unit = np.zeros(values.shape)
    for decimals in range(MOST_DECIMALS, -1, -1):
        unit[np.round(values, decimals) == values] = 10.0**-decimals
    return np.where(np.isnan(values), 1, unit)


class Summaries:
    """Follows a table's rows, to tell which of them summarise the others. `head` is its first rows."""

    def __init__(self, head: pd.DataFrame, decimal: str | None) -> None:
        self._decimal = decimal or "."
        values = self._numbers(head)
        present = ~np.isnan(values)
        # Row numbers go on counting in a summary, so they are no measurements.
        counts = (np.diff(values, axis=0) == 1).sum(0) >= max(0.9 * (len(head) - 1), FEWEST_ABOVE)
        measured = (present.sum(0) >= FEWEST_ABOVE) & ~counts
        self._measured = head.columns[measured]
        self._sums = Sums.empty(values[present.argmax(0), np.arange(len(measured))][measured])
        self._recent = np.empty((0, measured.sum()))

    def add(self, chunk: pd.DataFrame) -> None:
        """Take in rows that are data."""
        values = self._numbers(chunk[self._measured])
        self._sums = self._sums.plus(values)
        self._recent = np.vstack([self._recent, values[-RECENT_ROWS:]])[-RECENT_ROWS:]

    @np.errstate(all="ignore")
    def start(self, last: pd.DataFrame, most: int) -> int:
        """Where the summaries begin among the `most` final rows of `last`; its length if there are none.

        Below the data, a row with no numbers or with odd labels may stand among those that match.
        """
        values, best = self._numbers(last[self._measured]), (MOST_CHANCE, -len(last))
        columns = np.argsort(np.isnan(values[-most:]).sum(0) == 0, kind="stable")[:MOST_COLUMNS]
        values, labels = values[:, columns], _Labels(last, self._measured)
        first = max(len(last) - most, FEWEST_ABOVE - len(self._recent), 0)
        sums = self._sums.of(columns).plus(values[:first])
        known = np.vstack([self._recent[:, columns], values[:first]])[-RECENT_ROWS:]
        unit = rounding_unit(known[-200:]).min(0, initial=1)
        starts = np.arange(first, len(last) if len(columns) else 0)
        if len(starts) and labels.oddness(len(last) - 1, first) == 1:
            starts = starts[_may_match(values[first:], sums, known, unit)]
        for start in starts.tolist():
            rows = values[first:start]
            above, chance = Above(sums.plus(rows), np.vstack([known, rows]), unit), 1.0
            for at in reversed(range(start, len(last))):
                oddness = labels.oddness(at, start)
                own = above.chance(values[at], oddness)
                if own is None and oddness == 1 and not np.isnan(values[at]).all():
                    break
                chance *= 1 if own is None else own
            else:
                best = min(best, (chance, -start))
        return -best[1]

    @np.errstate(all="ignore")
    def subtotal(self, head: pd.DataFrame) -> int | None:
        """The place among a table's first rows of one that holds the sum or the mean of all above it."""
        head = head.iloc[:RECENT_ROWS]
        values = self._numbers(head[self._measured[:MOST_COLUMNS]])
        absent, units = np.isnan(values), rounding_unit(values)
        unit = np.median(units[:200], axis=0) if len(head) else np.empty(0)
        totals, n = np.nancumsum(values, 0) - np.nan_to_num(values), np.cumsum(~absent, 0) - 1
        suspects: Mask = np.zeros(len(head), bool)
        for scale in (n, 1):
            close = abs(values - totals / n * scale) <= units / 2 + unit * scale / np.sqrt(n) + 1e-9 * abs(
                values
            )
            suspects |= (close | absent).all(1) & close.any(1)
        # The rarest values first, as a coarse scale is often near its mean.
        places = np.flatnonzero(suspects & (np.arange(len(head)) >= FEWEST_ABOVE))
        rarity = np.nanprod(units[places] / (1 + abs(values[places])), axis=1)
        labels, empty = _Labels(head, self._measured), Sums.empty(self._sums.origin[:MOST_COLUMNS])
        for at in sorted(places[np.argsort(rarity, kind="stable")[:5]]):
            above = Above(empty.plus(values[:at]), values[:at], units[:at].min(0))
            chance = above.chance(values[at], labels.oddness(at, at))
            if chance is not None and chance * len(head) < MOST_CHANCE:
                return int(at)
        return None

    def _numbers(self, chunk: pd.DataFrame) -> Floats:
        values = np.empty(chunk.shape, order="F")
        plain = np.array([dtype.kind in "fiub" for dtype in chunk.dtypes], bool)
        values[:, plain] = (chunk if plain.all() else chunk.iloc[:, plain]).to_numpy(float)
        for i in np.flatnonzero(~plain):
            values[:, i] = as_numbers(chunk.iloc[:, i], self._decimal)[0]
        return np.where(np.isinf(values), np.nan, values)


def _may_match(tail: Floats, sums: Sums, known: Floats, unit: Floats) -> Mask:
    """For each row of `tail`, whether the last one begins to match the statistics of the rows above that.

    This settles most tables in one step, in which each choice of rows is a further set of columns.
    """
    few = np.flatnonzero(~np.isnan(tail[-1]))[:3]
    columns, ends = np.tile(few, len(tail)), np.repeat(np.arange(len(tail)), len(few))
    rows = np.where(np.arange(len(tail))[:, None] < ends, tail[:, columns], np.nan)
    above = Above(sums.of(columns).plus(rows), np.vstack([known[:, columns], rows]), unit[columns])
    return np.all(above.hits(tail[-1, columns])[0].any(0).reshape(len(tail), len(few)), axis=1)


class _Labels:
    """The form of each cell that is no measurement, in which ``case 7`` and ``case 12`` are alike."""

    def __init__(self, rows: pd.DataFrame, measured: pd.Index) -> None:
        self._rows, self._measured = rows, set(measured)

    @cached_property
    def _forms(self) -> list[list[str]]:
        def form(cell: object, measured: bool) -> str:
            if measured and (is_missing(cell) or is_number_like(cell)):
                return ""
            return re.sub(r"\d+", "0", as_text(cell).casefold())

        forms = []
        for place, dtype in self._rows.dtypes.items():
            if not (place in self._measured and dtype.kind in "fiub"):
                codes, cells = pd.factorize(self._rows[place].iloc[-RECENT_ROWS:], use_na_sentinel=False)
                distinct = [form(cell, place in self._measured) for cell in cells]
                forms.append([distinct[code] for code in codes])
        return forms

    def oddness(self, at: int, end: int) -> float:
        """The chance of a form unseen before row `end`, if row `at` has one where that is rare; else 1.

        This is Good and Turing's estimate: the share of rows whose form occurs once.
        """
        skipped, chances = max(len(self._rows) - RECENT_ROWS, 0), [1.0]
        for forms in self._forms:
            if forms[at - skipped] not in (earlier := forms[: end - skipped]):
                once = sum(count == 1 for count in Counter(earlier).values())
                chances.append((once + 1) / (len(earlier) + 1))
        return min(chances) if min(chances) <= 0.25 else 1
