"""How a table's rows become numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from .columns import LEAVE_OUT, Columns
from .labels import Outlier, row_label
from .names import Name, listed


class Encoded(NamedTuple):
    """The rows of a table that `kept` selects. `values` may be a view of the table.

    `missing` counts the empty cells in the other rows, for each of `Columns.used`.
    """

    values: Floats
    weights: Floats | None
    clusters: Ints | None
    missing: Ints
    kept: Any


@dataclass(frozen=True)
class Encoder:
    """Turns one experiment's rows into a block's columns.

    Attributes
    ----------
    absent
        The variables that are no column of its table.
    blanked
        Cells to treat as missing.
    randomized, clamped
        The places of the variables that were set.
    partial
        Whether to keep, with NaN, a row that lacks some variables. It needs those that were randomized and
        one that was not set.
    """

    columns: Columns
    instruments: tuple[Name, ...]
    where: str
    randomized: Ints
    clamped: Ints
    absent: frozenset[Name] = frozenset()
    blanked: Sequence[Outlier] = ()
    partial: bool = False

    def used(self) -> list[Name]:
        """The columns to read."""
        return [name for name in self.columns.used(self.instruments) if name not in self.absent]

    def __call__(self, frame: pd.DataFrame) -> Encoded:
        columns = self.columns
        values = self._values(frame)
        weights = None if columns.weights is None else self._numbers(frame, [columns.weights])[:, 0]
        codes = [levels.get_indexer(frame[name]) for name, levels in columns.levels.items()]
        clusters = None if columns.clusters is None else columns.clusters.get_indexer(frame[columns.cluster])
        keep = self._usable(values)
        for labelled in (*codes, clusters):
            keep &= labelled is None or labelled >= 0
        if weights is not None:
            if (weights < 0).any() or np.isinf(weights).any():
                raise ValueError(f"The weights {columns.weights!r} are negative or infinite in {self.where}.")
            keep &= weights > 0
        missing, count = np.zeros(1, int), len(columns.variables)
        if not keep.all():
            others = frame.loc[~keep, columns.used(self.instruments)[count:]].isna().sum().to_numpy(int)
            missing = np.append(np.isnan(values[~keep, :count]).sum(0), others)
            values, codes = values[keep], [code[keep] for code in codes]
            weights, clusters = (None if part is None else part[keep] for part in (weights, clusters))
        if codes:
            split = values.shape[1] - len(self.instruments)
            sizes = map(len, columns.levels.values())
            indicators = [
                code[:, None] == np.arange(1, size) for code, size in zip(codes, sizes, strict=True)
            ]
            values = np.hstack([values[:, :split], *indicators, values[:, split:]])
        return Encoded(values, weights, clusters, missing, slice(None) if keep.all() else keep)

    def usable(self, frame: pd.DataFrame) -> Mask:
        """The rows that count. This needs no levels, and so can serve to find them."""
        others = self.columns.used(self.instruments)[len(self.columns.variables) :]
        keep = self._usable(self._values(frame, self.columns.variables))
        keep &= frame[others].notna().all(axis=1).to_numpy(bool)
        if self.columns.weights is not None:
            keep &= (frame[self.columns.weights] != 0).to_numpy(bool, na_value=False)
        return keep

    def blank(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with NaN in the `blanked` cells. Row labels may repeat, so the value must match too."""
        frame = frame.copy(deep=False)
        for name in dict.fromkeys(cell.column for cell in self.blanked):
            cells = {(cell.row, cell.value) for cell in self.blanked if cell.column == name}
            column = self._column(name, frame[name]).copy()
            for row in np.flatnonzero(np.isin(column, [value for _, value in cells])):
                if (row_label(frame.index[row]), column[row]) in cells:
                    column[row] = np.nan
            frame[name] = column
        return frame

    def _values(self, frame: pd.DataFrame, names: Sequence[Name] | None = None) -> Floats:
        names = self.columns.numeric(self.instruments) if names is None else list(names)
        frame = self.blank(frame) if self.blanked else frame
        if not self.absent:
            return self._numbers(frame, names)
        values, present = np.full((len(frame), len(names)), np.nan), [n not in self.absent for n in names]
        values[:, present] = self._numbers(frame, [name for name in names if name not in self.absent])
        return values

    def _usable(self, values: Floats) -> Mask:
        with np.errstate(invalid="ignore"):
            keep = np.isfinite(values @ np.ones(values.shape[1]))
        if keep.all():
            return keep
        if (infinite := np.isinf(values[~keep]).any(0)).any():
            names = [self.columns.numeric(self.instruments)[i] for i in np.flatnonzero(infinite)]
            raise ValueError(
                f"{listed(names)} has infinite values in {self.where}. "
                "Correct them, or mark them as missing (NaN)."
            )
        if self.partial:
            count, present = len(self.columns.variables), ~np.isnan(values[~keep])
            outcomes = np.delete(present[:, :count], np.append(self.randomized, self.clamped), axis=1)
            keep[~keep] = present[:, self.randomized].all(1) & present[:, count:].all(1) & outcomes.any(1)
        return keep

    def _numbers(self, frame: pd.DataFrame, names: list[Name]) -> Floats:
        if frame.columns.tolist() != names:
            frame = frame.iloc[:, frame.columns.get_indexer(pd.Index(names, tupleize_cols=False))]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(frame.dtypes.tolist())):
            return frame.to_numpy(float)
        return np.column_stack([self._column(name, column) for name, column in frame.items()])

    def _column(self, name: Name, column: pd.Series) -> Floats:
        if column.dtype.kind in "fiub":
            return column.to_numpy(float, na_value=np.nan)
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        wrong = column[numbers.isna() & column.notna()] if column.dtype.kind == "O" else column
        if len(wrong):
            advice = (
                f"{LEAVE_OUT} To adjust for it, name it in `controls`."
                if name in self.columns.variables
                else "Code it as numbers, with one 0/1 column per category if it has categories."
            )
            raise ValueError(f"{name!r} is not numeric in {self.where}: it holds {wrong.iloc[0]!r}. {advice}")
        return numbers.to_numpy(float, na_value=np.nan)
