"""Finding the table in a grid that people laid out: titles above it, empty rows in it, notes below it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .numbers import is_missing, is_number_like
from .settings import Settings
from .spelling import as_text, folded
from .summaries import Summaries

# The header is looked for, and the decimal mark told, in this many of the first rows and columns.
SAMPLE_ROWS, SAMPLE_COLUMNS = 200, 60
FOOTER_ROWS = 20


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
    if (name := _named_row(rows, settings)) is not None:
        raise ValueError(
            f"{where} seems to be transposed: {name!r} is a row and not a column. Transpose it, so that each "
            "variable is a column and each observation a row."
        )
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
            "Add one with a name for each column, or point at it with `header_row`. If the names run down "
            "the first column, transpose the table."
        )
    return first


def _named_row(rows: Sequence[Sequence[Any]], settings: Settings) -> str | None:
    """A column named in the `settings` that starts a row of its values instead, as in a transposed table."""
    starts = {}
    for row in rows:
        cells = (cell for cell in row if not is_missing(cell))
        starts[folded(as_text(next(cells, "")))] = row
    numeric = (*settings.variables, *settings.instruments, *settings.randomized)
    suspects = [name for name in (*numeric, settings.condition) if name and folded(name) in starts]
    for name in suspects:
        own = starts[folded(name)]
        first, *rest = (cell for cell in own if not is_missing(cell))
        if name in numeric:
            # A header has words in it, or else numbers beneath this name.
            is_row = all(map(is_number_like, rest)) and 2 * sum(map(is_number_like, starts)) < len(starts)
        else:
            # Labels repeat, and the baseline's is among them.
            labels = [folded(as_text(cell)) for cell in rest]
            is_row = any(labels.count(folded(label)) > 1 for label in settings.baseline)
        elsewhere = (folded(as_text(cell)) for row in rows if row is not own for cell in row[1:])
        if len(rest) > 1 and is_row and folded(name) not in elsewhere:
            return as_text(first)
    return None


def without_padding(
    chunks: Iterable[pd.DataFrame], where: str, decimal: str | None, notes: dict[str, None]
) -> Iterator[pd.DataFrame]:
    """The chunks without empty rows, nor remarks and summaries at the end, which are added to `notes`."""
    summaries = None
    for chunk, is_last in _filled(chunks):
        is_first = summaries is None
        # Labels tend to stand at either end of a wide table.
        shown = chunk[chunk.columns[:SAMPLE_COLUMNS].union(chunk.columns[-5:])]
        summaries = summaries or Summaries(shown.iloc[:SAMPLE_ROWS], decimal)
        end = len(chunk)
        if is_last:
            remarks = _remarks_start(chunk, end)
            start = summaries.start(shown.iloc[:remarks], FOOTER_ROWS)
            end = _remarks_start(chunk, start) if start < remarks else start
            for at in range(end, len(chunk)):
                what = "summarises the rows above" if start <= at < remarks else "is below the data"
                notes[f"{_row(chunk, at, where)} {what} and was left out."] = None
        else:
            summaries.add(shown)
        if is_first and (subtotal := summaries.subtotal(shown.iloc[:end])) is not None:
            raise ValueError(
                f"{_row(chunk, subtotal, where)} holds the totals or means of the rows above it, and more "
                "rows follow. Delete the rows that are not data."
            )
        yield chunk.iloc[:end]


def _filled(chunks: Iterable[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Each chunk's rows that hold something, and whether they are the last."""
    last = None
    for chunk in chunks:
        if len(chunk := chunk[_holds_something(chunk)]):
            if last is not None and len(chunk) <= 2 * FOOTER_ROWS:
                # The footer is looked for in the last chunk, which must reach back into the data.
                cut = len(last) - 2 * FOOTER_ROWS if len(last) > 3 * FOOTER_ROWS else 0
                chunk = pd.concat([last.iloc[cut:].astype(object), chunk.astype(object)])
                last = last.iloc[:cut]
            if last is not None and len(last):
                yield last, False
            last = chunk
    if last is not None:
        yield last, True


def _holds_something(chunk: pd.DataFrame) -> Any:
    holds = np.zeros(len(chunk), bool)
    for _, column in chunk.items():
        cells = column[~holds]
        present = cells.notna() if cells.dtype.kind != "O" else cells.astype(object).map(as_text) != ""
        holds[~holds] = present.to_numpy(bool)
        if holds.all():
            break
    return holds


def _remarks_start(chunk: pd.DataFrame, end: int) -> int:
    """Where the run of remarks begins that ends at `end`."""
    start = end
    while start > max(1, end - FOOTER_ROWS) and _is_remark(chunk, start - 1):
        start -= 1
    return start


def _is_remark(chunk: pd.DataFrame, at: int) -> bool:
    """Whether a row has no numbers, or is like ``Plates: 12``, in words that no row above it uses."""
    cells, words = _cells(chunk, at)
    return any(
        (len(words) == len(cells) or (len(cells) == 2 and word.rstrip().endswith(":")))
        and not (chunk[place].iloc[:at] == word).any()
        for place, word in words.items()
    )


def _cells(chunk: pd.DataFrame, at: int) -> tuple[dict[Any, Any], dict[Any, str]]:
    """A row's filled cells by their column, and those of them that are words."""
    cells = {place: cell for place, cell in chunk.iloc[at].items() if not is_missing(cell)}
    words = {
        place: cell for place, cell in cells.items() if isinstance(cell, str) and not is_number_like(cell)
    }
    return cells, words


def _row(chunk: pd.DataFrame, at: int, where: str) -> str:
    word = next(iter(_cells(chunk, at)[1].values()), "").strip()[:60]
    return f"Row {chunk.index[at]} of {where}" + (f", {word!r}," if word else "")
