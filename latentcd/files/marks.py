"""Which mark sets off the decimals in a text file. The first rows usually tell, and else all are searched."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from .layout import SAMPLE_COLUMNS, SAMPLE_ROWS
from .numbers import decimal_mark, has_sure_groups, is_ambiguous

Row = list[str]


class Marks(NamedTuple):
    """`decimal` is None if no number tells. `presumed` says that 7.730 is then read as a fraction anyway."""

    decimal: str | None
    presumed: bool = False


def find_marks(sample: list[Row], separator: str, rows: Callable[[bool], Iterable[Row]]) -> Marks:
    """``rows(marked)`` yields the rows below the header; with `marked`, it may skip those with no mark."""
    unsure: set[int] = set()
    for batch in chain([[row[:SAMPLE_COLUMNS] for row in sample]], _batches(rows(True))):
        cells = [cell for cell in chain.from_iterable(batch) if "." in cell or "," in cell]
        if (mark := decimal_mark(cells)) is not None:
            return Marks(None if separator == ";" and mark == "." and _may_be_fractions(cells) else mark)
        if odd := set(filter(is_ambiguous, set(cells))):
            unsure.update(place for row in batch for place, cell in enumerate(row) if cell in odd)
    if separator == ";" or not unsure:
        return Marks(None)
    # Grouped thousands give 7.730 among numbers like 512, and three fixed decimals do not.
    wholes = (
        cell.strip(" -").isdigit() for row in rows(False) for at, cell in enumerate(row) if at in unsure
    )
    return Marks(None, presumed=not any(wholes))


def _may_be_fractions(cells: list[str]) -> bool:
    """Semicolons go with decimal commas, so there a point elsewhere does not make 7,730 a whole number."""
    commas = [cell for cell in cells if "," in cell]
    return any(map(is_ambiguous, commas)) and not any(has_sure_groups(cell, ".") for cell in commas)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    rest = iter(rows)
    while batch := list(islice(rest, SAMPLE_ROWS)):
        yield batch
