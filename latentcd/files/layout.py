"""Finding the table in a grid that people laid out: titles above it, empty rows in it, notes below it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .numbers import is_missing, is_number_like
from .settings import Settings
from .spelling import as_text, folded

# The header is looked for, and the decimal mark told, in this many of the first rows and columns.
SAMPLE_ROWS, SAMPLE_COLUMNS = 200, 60
FOOTER_ROWS = 20
TOTAL = re.compile(r"(grand |sub)?(total|sum|mean|average)s?:?", re.IGNORECASE)


class NoTable(ValueError):
    """A file or sheet holds no rows of numbers."""


def find_header(rows: Sequence[Sequence[Any]], where: str, settings: Settings) -> int:
    """The place of the header among the first `rows`: the fullest of those above the numbers.

    Of rows that are equally full, one that has a column that the `settings` name is taken.

    >>> find_header([["Trial 3"], [], ["", "x", "y"], ["1", "0.5", "2"], ["2", "1.5", "3"]], "", Settings())
    2
    """
    if (header_row := settings.header_row) is not None:
        if header_row >= len(rows):
            raise ValueError(f"`header_row` is {header_row}, but {where} has no data below that row.")
        return header_row - 1
    filled, numeric = np.zeros((2, len(rows), SAMPLE_COLUMNS), bool)
    for at, row in enumerate(rows):
        cells = row[:SAMPLE_COLUMNS]
        filled[at, : len(cells)] = [not is_missing(cell) for cell in cells]
        numeric[at, : len(cells)] = [is_number_like(cell) for cell in cells]
    if not numeric.any():
        raise NoTable(f"There are no rows of numbers in {where}.")
    body = numeric.any(1)
    numbers = numeric[body].sum(0) > filled[body].sum(0) / 2
    share = numeric[:, numbers].sum(1)
    first = int(np.argmax(share > np.median(share[body]) / 2))
    # Row numbers often have no name, so the first column does not count.
    core = np.flatnonzero(filled[first:].sum(0) >= filled[first:].any(1).sum() / 2)
    fullness = filled[:first, core[1:] if len(core) > 1 else core].sum(1)
    expected = {
        folded(name)
        for name in (settings.condition, *settings.variables, *settings.instruments, *settings.randomized)
        if name
    }
    known = [not expected.isdisjoint(folded(as_text(cell)) for cell in row) for row in rows[:first]]
    best = int(np.argmax(2 * fullness + known)) if first else 0
    if first and (known[best] or fullness[best] > (len(core) - 1) / 2):
        return best
    names = [as_text(cell) for cell in rows[first] if is_number_like(cell)]
    if len(set(names)) < len(names) or not all(name.isdigit() for name in names):
        raise ValueError(
            f"Found no row of column names in {where}, whose numbers start in row {first + 1}. "
            "Add one with a name for each column, or point at it with `header_row`."
        )
    return first


def without_padding(
    chunks: Iterable[pd.DataFrame], where: str, notes: dict[str, None]
) -> Iterator[pd.DataFrame]:
    """The chunks without empty rows, nor notes and totals at the very end, which are added to `notes`."""
    last = None
    for chunk in chunks:
        if len(chunk := chunk[_holds_something(chunk)]):
            if last is not None and len(chunk) <= FOOTER_ROWS:
                # The footer is looked for in the last chunk, which must reach back into the data.
                chunk = pd.concat([last.iloc[-2 * FOOTER_ROWS :].astype(object), chunk.astype(object)])
                last = last.iloc[: -2 * FOOTER_ROWS]
            if last is not None and len(last):
                yield last
            last = chunk
    if last is None:
        return
    end = len(last)
    while end > max(1, len(last) - FOOTER_ROWS) and (text := _footer(last, end - 1)):
        end -= 1
        notes[f"Row {last.index[end]} of {where}, {text!r}, is below the data and was left out."] = None
    yield last.iloc[:end]


def _holds_something(chunk: pd.DataFrame) -> Any:
    holds = np.zeros(len(chunk), bool)
    for _, column in chunk.items():
        cells = column[~holds]
        present = cells.notna() if cells.dtype.kind != "O" else cells.astype(object).map(as_text) != ""
        holds[~holds] = present.to_numpy(bool)
        if holds.all():
            break
    return holds


def _footer(chunk: pd.DataFrame, at: int) -> str | None:
    """The text of a row that is a total, or a note with no numbers, in words that no row of data uses."""
    cells = {place: cell for place, cell in chunk.iloc[at].items() if not is_missing(cell)}
    words = {
        place: cell for place, cell in cells.items() if isinstance(cell, str) and not is_number_like(cell)
    }
    for place, word in words.items():
        is_note = len(words) == len(cells) or (len(cells) == 2 and word.rstrip().endswith(":"))
        if (is_note or TOTAL.fullmatch(word.strip())) and not (chunk[place].iloc[:at] == word).any():
            return word.strip()[:60]
    return None
