"""A table's rows as clean numbers and labels, chunk by chunk, whether or not they are then kept."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from .codes import doubtful_codes, stated_codes
from .dates import as_dates
from .headers import Headers, holds_numbers
from .numbers import FAILED_FORMULA, NUMBER_LIKE, OTHER_MARK, as_number, as_numbers, stray_groups
from .spelling import as_text, distinct_texts, folded, without_stop
from .table import Table

# The column that says which experiment a row belongs to. No file's column has this name.
EXPERIMENT = ""
# How R, pandas, Excel and Stata write a missing category. "None" is too often a real one.
NO_CATEGORY = frozenset(("NA", "NaN", "nan", "<NA>", "#N/A", "."))


@dataclass(frozen=True, eq=False)
class Rows:
    """How to read the rows of one or more tables.

    `experiments` numbers each label of the `condition` column, with -1 for rows to leave out. The
    `categories` hold labels whose letter case does not matter, and the `identifiers` those where it may.
    One of the `variables` that a table lacks is missing in all its rows. Each chunk's index holds the rows'
    numbers in their file. `missing` lists, by column or under ``*`` for all, further values that mean none.
    """

    headers: Headers
    tables: Sequence[Table]
    condition: str | None
    experiments: Mapping[str, int]
    categories: frozenset[str]
    identifiers: frozenset[str]
    logged: frozenset[str]
    log_offset: float
    variables: frozenset[str]
    dates: frozenset[str] = frozenset()
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    decimal_stated: bool = False

    def __call__(self, columns: Sequence[Any]) -> Iterator[pd.DataFrame]:
        """Chunks with `columns`, and with `EXPERIMENT` if there is a condition column."""
        texts = [name for name in columns if name in self.categories | self.identifiers | self.dates]
        numbered = [name for name in columns if name not in (EXPERIMENT, *texts)]
        labelled = [*texts, *([] if self.condition is None else [self.condition])]
        for table in self.tables:
            absent = self.headers.absent(table, [name for name in numbered if name in self.variables])
            numeric = [name for name in numbered if name not in absent]
            at = {name: self.headers.place(table, name) for name in (*numeric, *labelled)}
            for chunk in table.read(list(at.values()), [at[name] for name in labelled]):
                extra = {}
                if self.condition is not None:
                    codes, labels = distinct_texts(chunk[at[self.condition]])
                    numbers = np.array([self.experiments.get(label, -1) for label in labels], int)[codes]
                    chunk = chunk if (numbers >= 0).all() else chunk[numbers >= 0]
                    extra[EXPERIMENT] = numbers[numbers >= 0]
                values = self._numbers(chunk[[at[name] for name in numeric]], numeric, table)
                frame = pd.DataFrame(values, chunk.index, numeric, copy=False)
                frame = frame.reindex(columns=numbered) if absent else frame
                extra |= {name: self._labels(chunk[at[name]], name, table) for name in texts}
                if len(frame):
                    yield pd.concat([frame, pd.DataFrame(extra, frame.index)], axis=1) if extra else frame

    def _labels(self, column: pd.Series, name: str, table: Table) -> Any:
        if stated := self._stated(name):
            labels = table.value_labels.get(column.name, {})
            coded = stated_codes(stated, labels)
            absent = {
                *map(folded, (*stated, *map(as_text, coded), *(labels[c] for c in coded if c in labels)))
            }
            column = column.astype(object).mask(
                np.array([folded(as_text(cell)) in absent for cell in column], bool)
            )
        if name in self.dates:
            return as_dates(column, name, table.where)
        codes, texts = distinct_texts(column)
        if "NA" in texts:
            self.tables[0].notes[f"NA in {name!r} was taken as missing. If it is a category, rename it."] = (
                None
            )
        texts = ["" if text in NO_CATEGORY or FAILED_FORMULA.fullmatch(text) else text for text in texts]
        texts = list(map(folded if name in self.categories else without_stop, texts))
        return np.array([text or None for text in texts], object)[codes]

    def _numbers(self, chunk: pd.DataFrame, names: list[str], table: Table) -> Floats:
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(chunk.dtypes)):
            values = chunk.to_numpy(float, copy=bool(self.logged or self.missing))
        else:
            values = np.empty(chunk.shape, order="F")
            for i, (_, column) in enumerate(chunk.items()):
                values[:, i], unreadable = as_numbers(column, table.decimal)
                if unreadable.any() and (stated := set(map(folded, self._stated(names[i])))):
                    unreadable[unreadable] = [
                        folded(as_text(cell)) not in stated for cell in column[unreadable]
                    ]
                if table.decimal and not self.decimal_stated:
                    unreadable |= stray_groups(column, values[:, i], table.decimal)
                if unreadable.any():
                    raise ValueError(_not_a_number(names[i], column, int(np.argmax(unreadable)), table))
        for i, place in enumerate(chunk.columns) if self.missing or table.value_labels else ():
            self._blank_codes(values[:, i], names[i], table.value_labels.get(place, {}), table.where)
        if logged := [i for i, name in enumerate(names) if name in self.logged]:
            raised = values[:, logged] + self.log_offset
            for row, i in np.argwhere(raised <= 0)[:1]:
                raise ValueError(
                    f"{names[logged[i]]!r} is {values[row, logged[i]]:g} in row {chunk.index[row]} of "
                    f"{table.where}, which has no logarithm. Add a constant first with `log_offset`, or "
                    "take logs of other columns only."
                )
            values[:, logged] = np.log(raised)
        return values

    def _stated(self, name: str) -> tuple[str, ...]:
        return (*self.missing.get(name, ()), *self.missing.get("*", ()))

    def _blank_codes(self, values: Floats, name: str, labels: Mapping[float, str], where: str) -> None:
        """Put NaN for the stated codes. Unless the column has its own list, ask about other labelled ones."""
        if stated := self._stated(name):
            values[np.isin(values, stated_codes(stated, labels))] = np.nan
        if labels and name not in self.missing and (codes := doubtful_codes(values, labels)):
            shown = ", ".join(f"{as_text(code)} ({labels[code]!r})" for code in codes[:8])
            raise ValueError(
                f"{name!r} of {where} holds {shown}, which may be codes and not amounts. List those that "
                f"mean no value in `missing`, as in {name}={as_text(codes[0])}, or give {name}=NA for none."
            )


def _not_a_number(name: str, column: pd.Series, at: int, table: Table) -> str:
    cell = column.iloc[at]
    start = f"{name!r} holds {str(cell)[:60]!r} in row {column.index[at]} of {table.where}"
    if isinstance(cell, str) and any(as_number(cell, mark) is not None for mark in OTHER_MARK):
        if table.decimal is None or as_number(cell, table.decimal) is not None:
            return (
                f"{start}, whose mark may set off decimals or thousands. "
                "Give the decimal mark with `decimal`."
            )
        return f"{start}, but its decimal mark is {table.decimal!r}. Correct the cell, or set `decimal`."
    if isinstance(cell, str) and folded(cell) == folded(name):
        return f"{start}: the header is repeated. Delete that row."
    if isinstance(cell, str) and NUMBER_LIKE.fullmatch(cell.strip()):
        return f"{start}. Write it as a plain number, with no unit, currency or percent sign."
    if not holds_numbers(column.iloc[:1000]):
        return (
            f"{start}, and is not a column of numbers. Leave it out with `ignore`, adjust for it with "
            "`controls`, or name it as the `condition` if it says what was done. If it names the variables, "
            "transpose the table."
        )
    return (
        f"{start}, which is not a number. Correct it, empty it, or list it in `missing`. If that row is part "
        "of the header, see `header_row`; if this is a control with categories, name it in `categorical`."
    )


def split(chunks: Iterable[pd.DataFrame], columns: Sequence[str], count: int) -> list[pd.DataFrame]:
    """The rows of each of `count` experiments, as views of one copy."""
    pending = list(chunks)
    if not pending:
        return [pd.DataFrame(columns=columns, dtype=float)] * count
    numbers = np.concatenate([chunk.get(EXPERIMENT, np.zeros(len(chunk), int)) for chunk in pending])
    rows = np.concatenate([chunk.index for chunk in pending])
    order = np.argsort(numbers, kind="stable")
    numeric = [name for name, dtype in pending[0].dtypes.items() if dtype.kind == "f"]
    texts = [name for name in pending[0] if name not in {EXPERIMENT, *numeric}]
    labels = pd.concat([chunk[texts] for chunk in pending]).take(order).reset_index(drop=True)
    values, places, end = np.empty((len(order), len(numeric))), np.argsort(order), len(order)
    while pending:
        chunk = pending.pop()
        values[places[end - len(chunk) : end]] = chunk[numeric].to_numpy()
        end -= len(chunk)
    whole = pd.DataFrame(values, columns=numeric, copy=False)
    whole[texts] = labels
    whole.index = pd.Index(rows[order])
    bounds = np.searchsorted(numbers[order], np.arange(count + 1))
    return [whole.iloc[start:end] for start, end in pairwise(bounds)]
