"""How a table's rows become numbers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from .clusters import Cells
from .columns import LEAVE_OUT, Columns
from .dtypes import as_days, codes_in, is_date
from .labels import Outlier, row_label
from .names import Name, listed

# From so many rows on, columns are picked one by one, which spares a copy of them all.
LONG = 20_000


class Term(NamedTuple):
    """A control or instrument in a block: a `column` itself, or the indicator of one of its levels."""

    name: Name
    column: Name
    level: int | None = None


class Encoded(NamedTuple):
    """The rows of a table that `kept` selects. `values` may be a view of the table.

    `missing` counts the empty cells in the other rows, for each of `Columns.used`. `codes` has each row's
    place among the levels of each categorical column.
    """

    values: Floats
    weights: Floats | None
    clusters: Ints | None
    missing: Ints
    kept: Any
    codes: dict[Name, Ints]


@dataclass(frozen=True)
class Encoder:
    """Turns one experiment's rows into a block's columns.

    Attributes
    ----------
    controls, own
        The block's columns after the variables: the controls, and the experiment's instruments.
    absent
        The variables that are no column of its table.
    blanked
        Cells to treat as missing.
    randomized, clamped
        The places of the variables that were set.
    partial
        Whether to keep, with NaN, a row that lacks some variables. It needs those that were randomized and
        one that was not set.
    levels, cells
        The values of each categorical column, and the clusters. A row with another value is left out.
    effects
        For each absorbed control, what each of its levels adds to each column. It is taken off.
    """

    columns: Columns
    instruments: tuple[Name, ...]
    where: str
    controls: tuple[Term, ...]
    own: tuple[Term, ...]
    randomized: Ints
    clamped: Ints
    absent: frozenset[Name] = frozenset()
    blanked: Sequence[Outlier] = ()
    partial: bool = False
    levels: Mapping[Name, pd.Index] = field(default_factory=dict)
    cells: Cells | None = None
    effects: Mapping[Name, Floats] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The columns that all experiments have: the variables and the controls."""
        return len(self.columns.variables) + len(self.controls)

    def names(self) -> list[Name]:
        """The names of the block's columns."""
        return [*self.columns.variables, *(term.name for term in (*self.controls, *self.own))]

    def used(self) -> list[Name]:
        """The columns to read."""
        return [name for name in self.columns.used(self.instruments) if name not in self.absent]

    def labelled(self) -> list[Name]:
        """Those of them whose distinct values matter."""
        own = [name for name in self.instruments if name in self.columns.categorical]
        return list(dict.fromkeys([*self.columns.factors, *own, *self.columns.dependence.columns]))

    def targets(self, declared: Mask) -> Mask:
        """The targets of each of `own`, from those of each of the `instruments`."""
        return declared[[self.instruments.index(term.column) for term in self.own]]

    def without(self, places: Collection[int]) -> "Encoder":
        """The encoder without the controls and instruments at these `places` of the block."""
        if not places:
            return self
        return replace(
            self,
            controls=tuple(
                t for at, t in enumerate(self.controls, len(self.columns.variables)) if at not in places
            ),
            own=tuple(term for at, term in enumerate(self.own, self.width) if at not in places),
            effects={
                name: np.delete(effects, list(places), axis=1) for name, effects in self.effects.items()
            },
        )

    def __call__(self, frame: pd.DataFrame) -> Encoded:
        values, weights = self._values(frame), self.weights(frame)
        codes = {name: codes_in(levels, frame[name]) for name, levels in self.levels.items()}
        clusters = None if self.cells is None else self.cells(frame)
        keep = self._usable(values, weights)
        for labelled in (*codes.values(), clusters):
            keep &= labelled is None or labelled >= 0
        missing, count, whole = np.zeros(1, int), len(self.columns.variables), keep.all()
        if not whole:
            others = frame.loc[~keep, self.columns.used(self.instruments)[count:]].isna().sum().to_numpy(int)
            missing = np.append(np.isnan(values[~keep, :count]).sum(0), others)
            values, codes = values.T.compress(keep, 1).T, {name: code[keep] for name, code in codes.items()}
            weights = None if weights is None else weights[keep]
            clusters = None if clusters is None else clusters[keep]
        values = self._block_columns(values, codes)
        return Encoded(values, weights, clusters, missing, slice(None) if whole else keep, codes)

    def weights(self, frame: pd.DataFrame) -> Floats | None:
        if self.columns.weights is None:
            return None
        weights = self._numbers(frame, [self.columns.weights])[:, 0]
        if (weights < 0).any() or np.isinf(weights).any():
            raise ValueError(
                f"The weights {self.columns.weights!r} are negative or infinite in {self.where}."
            )
        return weights

    def usable(self, frame: pd.DataFrame) -> Mask:
        """The rows that count. This needs no levels, and so can serve to find them."""
        keep = self._usable(self._values(frame), self.weights(frame))
        for name in self.labelled():
            keep &= frame[name].notna().to_numpy(bool)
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

    def _block_columns(self, numbers: Floats, codes: dict[Name, Ints]) -> Floats:
        """The block's columns, from the numeric columns of the table and the `codes` of the others."""
        count, terms = len(self.columns.variables), (*self.controls, *self.own)
        if not codes and count + len(terms) == numbers.shape[1]:
            return numbers
        at = {name: place for place, name in enumerate(self.columns.numeric(self.instruments))}
        rest = (numbers[:, at[t.column]] if t.level is None else codes[t.column] == t.level for t in terms)
        columns = np.vstack([numbers[:, :count].T, *rest])
        for name, effects in self.effects.items():
            for column, effect in zip(columns, np.ascontiguousarray(effects.T), strict=True):
                column -= effect.take(codes[name])
        return columns.T

    def _values(self, frame: pd.DataFrame) -> Floats:
        names = self.columns.numeric(self.instruments)
        frame = self.blank(frame) if self.blanked else frame
        if not self.absent:
            return self._numbers(frame, names)
        values, present = np.full((len(frame), len(names)), np.nan), [n not in self.absent for n in names]
        values[:, present] = self._numbers(frame, [name for name in names if name not in self.absent])
        return values

    def _usable(self, values: Floats, weights: Floats | None) -> Mask:
        with np.errstate(invalid="ignore"):
            keep = np.isfinite(values @ np.ones(values.shape[1]))
        if not keep.all() and (infinite := np.isinf(values[~keep]).any(0)).any():
            names = [self.columns.numeric(self.instruments)[i] for i in np.flatnonzero(infinite)]
            raise ValueError(
                f"{listed(names)} has infinite values in {self.where}. "
                "Correct them, or mark them as missing (NaN)."
            )
        if self.partial and not keep.all():
            count, present = len(self.columns.variables), ~np.isnan(values[~keep])
            outcomes = np.delete(present[:, :count], np.append(self.randomized, self.clamped), axis=1)
            keep[~keep] = present[:, self.randomized].all(1) & present[:, count:].all(1) & outcomes.any(1)
        return keep if weights is None else keep & (weights > 0)

    def _numbers(self, frame: pd.DataFrame, names: list[Name]) -> Floats:
        if frame.columns.tolist() != names:
            if len(frame) > LONG:
                return np.array([self._column(name, frame[name]) for name in names]).T
            frame = frame.iloc[:, frame.columns.get_indexer(pd.Index(names, tupleize_cols=False))]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(frame.dtypes.tolist())):
            return frame.to_numpy(float)
        return np.array([self._column(name, column) for name, column in frame.items()]).T

    def _column(self, name: Name, column: pd.Series) -> Floats:
        if name in self.columns.variables:
            return as_numbers(
                name, column, self.where, f"{LEAVE_OUT} To adjust for it, name it in `controls`."
            )
        advice = "Store it as numbers, or as dates, or with the dtype 'category', alike in all rows."
        return as_numbers(name, column, self.where, advice, dates=name != self.columns.weights)


def as_numbers(name: Name, column: pd.Series, where: str, advice: str, dates: bool = False) -> Floats:
    """A column of numbers, or perhaps of `dates`, as floats. Anything else is refused with the `advice`."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan)
    if dates and is_date(column):
        numbers = as_days(column)
    elif column.dtype.kind == "O":
        numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    else:
        numbers = np.full(len(column), np.nan)
    if len(wrong := column[np.isnan(numbers) & column.notna()]):
        raise ValueError(f"{name!r} is not numeric in {where}: it holds {wrong.iloc[0]!r}. {advice}")
    return numbers
