"""The one pass over a screen's rows, whose cost grows with causes times variables.

The columns are the variables, the numeric controls, and an indicator for each level of the categorical ones.
Levels are numbered as they come, which spares a pass: a later one is zero in all earlier rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from .columns import LEAVE_OUT, titles
from .dtypes import is_categorical
from .encoding import as_numbers
from .experiment import is_dask
from .levels import MOST_INDICATORS
from .names import Name, as_names, listed
from .passes import fold
from .reduce import Declared
from .stored_types import telling_rows
from .tables import ChunkedTable

# Rows are gathered until they fill so many cells, as one tall product is far quicker than many short ones.
BATCH_CELLS = 8_000_000


class Products:
    """A running sum of ``x' x[:, left]`` over centred rows.

    Products are formed in single precision, which is twice as quick and errs far less than sampling does.
    Each column is first brought near 1 by a power of two, so its units do not matter.
    """

    def __init__(self, width: int, left: Ints) -> None:
        self.left, self.filled = left, 0
        self.batch = np.empty((max(BATCH_CELLS // width, 1), width), np.float32)
        self.cross, self.unit = np.zeros((width, len(left))), np.zeros(width, np.float32)

    def widen(self, more: int) -> None:
        """Append columns that were zero so far, on both sides."""
        self._flush()
        self.left = np.append(self.left, len(self.unit) + np.arange(more))
        self.cross, self.unit = np.pad(self.cross, (0, more)), np.pad(self.unit, (0, more))
        self.batch = np.empty((len(self.batch), len(self.unit)), np.float32)

    def add(self, blocks: Sequence[Floats], mean: Floats, roots: Floats | None = None) -> Floats:
        """Add the products of ``(blocks side by side - mean) * roots``, and give their diagonal."""
        done, squares = 0, np.zeros(len(self.unit))
        while done < len(blocks[0]):
            room, first = self.batch[self.filled : self.filled + len(blocks[0]) - done], 0
            rows = slice(done, done := done + len(room))
            for block in blocks:
                at = slice(first, first := first + block.shape[1])
                np.subtract(block[rows], mean[at].astype(block.dtype), out=room[:, at], casting="same_kind")
            if roots is not None:
                room *= roots[rows, None]
            if len(unseen := np.flatnonzero(self.unit == 0)):
                size = abs(room[:, unseen]).max(0)
                self.unit[unseen] = np.where(size > 0, np.ldexp(1.0, -np.frexp(size)[1]), 0)
            room *= self.unit
            squares += np.einsum("ij,ij->j", room, room)
            self.filled += len(room)
            if self.filled == len(self.batch):
                self._flush()
        return squares / self._units() ** 2

    def total(self) -> Floats:
        self._flush()
        return self.cross / self._units()[:, None] / self._units()[self.left]

    def _units(self) -> Floats:
        return np.where(self.unit > 0, self.unit, 1).astype(float)

    def _flush(self) -> None:
        rows, self.filled = self.batch[: self.filled], 0
        if 2 * len(self.left) > rows.shape[1]:  # A symmetric product takes half the work.
            self.cross += (rows.T @ rows)[:, self.left]
        else:
            self.cross += rows.T @ rows.take(self.left, 1)


class Part(NamedTuple):
    """Some rows of one experiment: how many were seen and used, and their weights' sum and sum of squares.

    For each column, `present` is the weight of the cells that have a value, and `squares` their centred sum
    of squares. The columns that were set have the means `set_mean`, and the centred products `set_inner`
    with one another and `set_cross` with all columns.
    """

    seen: int
    used: int
    weight: float
    squared_weight: float
    mean: Floats
    present: Floats
    squares: Floats
    set_mean: Floats
    set_inner: Floats
    set_cross: Floats

    def widened(self, width: int) -> "Part":
        """With the indicators of the levels that came later."""
        if not (more := width - len(self.mean)):
            return self
        return self._replace(
            mean=np.pad(self.mean, (0, more)),
            present=np.pad(self.present, (0, more), constant_values=self.weight),
            squares=np.pad(self.squares, (0, more)),
            set_cross=np.pad(self.set_cross, ((0, 0), (0, more))),
        )


class Pass:
    """Reads the variables `names` of a study whose causes stand at the places `causes` among them."""

    def __init__(self, declared: Declared, names: Sequence[Name], causes: Ints) -> None:
        self.experiments, self.where = declared.experiments, titles(declared.experiments)
        self.names, self.weights = pd.Index(names, tupleize_cols=False), declared.columns.weights
        controls = list(declared.columns.controls)
        head = telling_rows(self.experiments[0].data, controls) if controls else pd.DataFrame()
        self.factors = [name for name in controls if is_categorical(head[name])]
        self.numeric = [name for name in controls if name not in self.factors]
        self.levels: dict[tuple[Name, Name], int] = {}
        self.randomized = [causes[mask] for mask in declared.design.randomized]
        self.fixed = len(names) + len(self.numeric)
        self.products = Products(self.fixed, np.append(causes, np.arange(len(names), self.fixed)))
        self._layout: tuple[pd.Index, Ints] = pd.Index([]), np.zeros(0, int)

    def run(self, absent: Sequence[frozenset[Name]]) -> list[Part]:
        """Each experiment's sums. What its rows vary about their mean is left in `products`."""
        others = [*self.numeric, *self.factors, *as_names(self.weights)]
        present = {lacking: [name for name in self.names if name not in lacking] for lacking in set(absent)}
        keys = [(lacking, *e.instruments) for lacking, e in zip(absent, self.experiments, strict=True)]
        wanted = {key: [*present[key[0]], *others, *key[1:]] for key in set(keys)}
        tables = [_local(e.data) for e in self.experiments]
        parts = fold(tables, [wanted[key] for key in keys], self._read, self._merge)
        for where in (
            where for where, part in zip(self.where, parts, strict=True) if not (part and part.used)
        ):
            raise ValueError(f"There are no usable rows in {where}.")
        return [part.widened(len(self.products.unit)) for part in parts if part]

    def _read(self, k: int, frame: pd.DataFrame) -> Part:
        values, where = self._variables(frame, self.where[k]), self.where[k]
        names = [*self.numeric, *self.experiments[k].instruments, *as_names(self.weights)]
        advice = "Store it as numbers or dates, alike in all rows, or use method='iv'."
        others = np.array([as_numbers(name, frame[name], where, advice, dates=True) for name in names])
        others, marks = others.reshape(len(names), len(frame)).T, self._indicators(frame)
        if np.isinf(others).any():
            raise ValueError(
                f"{listed(np.array(names, object)[np.isinf(others).any(0)])} is infinite in {where}."
            )
        weights = np.ones(len(frame)) if self.weights is None else others[:, -1]
        if (weights < 0).any():
            raise ValueError(f"The weights {self.weights!r} are negative in {where}.")
        instruments = others[:, len(self.numeric) : len(self.numeric) + len(self.experiments[k].instruments)]
        set_, controls = (
            np.hstack([values[:, self.randomized[k]], instruments]),
            others[:, : len(self.numeric)],
        )
        usable = (
            (weights > 0)
            & (marks.sum(1) == len(self.factors))
            & ~np.isnan(np.hstack([set_, controls])).any(1)
        )
        controls = np.hstack([controls, marks])
        if not usable.all():
            values, controls, set_, weights = values[usable], controls[usable], set_[usable], weights[usable]

        total = float(weights.sum())
        with np.errstate(invalid="ignore"):
            sums, present = weights.astype(values.dtype) @ values, np.full(values.shape[1], total)
        if not np.isfinite(sums).all():
            if len(infinite := self.names[np.isinf(values).any(0)]):
                raise ValueError(
                    f"{listed(infinite)} has infinite values in {where}. Correct them, or use NaN."
                )
            empty = np.isnan(values)
            sums, present = weights @ np.where(empty, 0, values), weights @ ~empty
            values = np.where(empty, sums / np.where(present > 0, present, 1), values)
        present = np.append(present, np.full(controls.shape[1], total))
        mean = np.append(sums, weights @ controls) / np.where(present > 0, present, 1)
        squares = self.products.add(
            [values, controls], mean, None if self.weights is None else np.sqrt(weights)
        )
        set_mean = weights @ set_ / (total or 1)
        weighted = (set_ - set_mean).T * weights
        cross = (
            weighted @ (np.hstack([values, controls]) - mean) if len(weighted) else np.zeros((0, len(mean)))
        )
        rows = len(frame), len(values), total, float(weights @ weights)
        return Part(*rows, mean, present, squares, set_mean, weighted @ (set_ - set_mean), cross)

    def _variables(self, frame: pd.DataFrame, where: str) -> Floats:
        """The variables' values, which are a view of the table if it starts with them, in one type."""
        if frame.columns is not self._layout[0] and not frame.columns.equals(self._layout[0]):
            self._layout = frame.columns, frame.columns.get_indexer(self.names)
        places = self._layout[1]
        if (places != np.arange(len(places))).any():
            chosen = frame.reindex(columns=self.names)
        else:
            chosen = frame if frame.shape[1] == len(places) else frame.iloc[:, : len(places)]
        if (values := chosen.to_numpy()).dtype.kind in "fiub":
            return values if values.dtype == np.float32 else values.astype(float, copy=False)
        advice = f"{LEAVE_OUT} To adjust for it, name it in `controls`."
        return np.column_stack([as_numbers(name, column, where, advice) for name, column in chosen.items()])

    def _indicators(self, frame: pd.DataFrame) -> Floats:
        """A column for each level so far, and spare ones of zeros."""
        places = []
        for name in self.factors:
            codes, labels = pd.factorize(frame[name])
            numbers = [self.levels.setdefault((name, label), len(self.levels)) for label in labels]
            places.append(np.array([*numbers, -1])[codes])
        if len(self.levels) > MOST_INDICATORS:
            raise ValueError(
                f"The categorical controls {listed(self.factors)} have more than {MOST_INDICATORS:,} levels, "
                "which is the limit in a screen. Group their levels, or use method='iv'."
            )
        if (lacking := self.fixed + len(self.levels) - len(self.products.unit)) > 0:
            self.products.widen(lacking + len(self.levels) // 4)
        marks = np.zeros((len(frame), len(self.products.unit) - self.fixed + 1))
        for place in places:
            marks[np.arange(len(frame)), place] = 1
        return marks[:, :-1]

    def _merge(self, first: Part, second: Part) -> Part:
        """Pool two parts, whose means differ by one more row of variation (Chan, Golub and LeVeque 1983)."""
        first, second = (part.widened(len(self.products.unit)) for part in (first, second))
        present, weight = first.present + second.present, first.weight + second.weight
        step, share = second.mean - first.mean, second.present / np.where(present > 0, present, 1)
        set_step, set_share = second.set_mean - first.set_mean, second.weight / (weight or 1)
        between, set_between = (
            step * np.sqrt(first.present * share),
            set_step * np.sqrt(first.weight * set_share),
        )
        return Part(
            first.seen + second.seen,
            first.used + second.used,
            weight,
            first.squared_weight + second.squared_weight,
            first.mean + step * share,
            present,
            first.squares + second.squares + self.products.add([between[None]], np.zeros(len(step))),
            first.set_mean + set_step * set_share,
            first.set_inner + second.set_inner + np.outer(set_between, set_between),
            first.set_cross + second.set_cross + np.outer(set_between, between),
        )


def _local(table: Any) -> Any:
    """A Dask table as one whose partitions are read here, one at a time; any other as it is."""
    if not is_dask(table):
        return table
    return ChunkedTable(table.columns, lambda names: (part[names].compute() for part in table.partitions))
