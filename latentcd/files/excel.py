"""Excel and OpenDocument workbooks: a table for each sheet."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..study.names import suggestion
from .layout import SAMPLE_COLUMNS, SAMPLE_ROWS, NoTable, find_header, without_padding
from .numbers import decimal_mark
from .settings import Settings
from .spelling import Spellings, as_text
from .table import Table, label_of, require


def open_excel(path: Path, settings: Settings) -> list[Table]:
    require("python_calamine", "excel", path)
    # Calamine announces a new default for merged cells, which pandas does not use.
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
        path.open("rb") as file,
        pd.ExcelFile(file, engine="calamine") as book,
    ):
        sheets = Spellings(book.sheet_names)
        for name in settings.sheets:
            if sheets.find(name) is None:
                raise ValueError(f"{path.name} has no sheet {name!r}. {suggestion(name, sheets.names)}")
        chosen = [sheets.find(name) for name in settings.sheets] or None
        grids = pd.read_excel(book, chosen, header=None, dtype=object, na_filter=False)
    grids = {name: grid for name, grid in grids.items() if not grid.empty}
    tables = []
    problems: dict[str, None] = {}
    for name, grid in grids.items():
        where = f"sheet {name!r} of {path.name}" if len(grids) > 1 else path.name
        try:
            tables.append(_sheet(grid, where, name.strip() if len(grids) > 1 else label_of(path), settings))
        except NoTable:
            problems[f"The {where} has no table of numbers and was left out."] = None
    if not tables:
        raise NoTable(f"There are no rows of numbers in {path.name}.")
    tables[0].notes.update(problems)
    return tables


def _sheet(grid: pd.DataFrame, where: str, label: str, settings: Settings) -> Table:
    sample = grid.iloc[: SAMPLE_ROWS + (settings.header_row or 0), :SAMPLE_COLUMNS].to_numpy().tolist()
    at = find_header(sample, where, settings)
    decimal = settings.decimal or decimal_mark(cell for row in sample[at + 1 :] for cell in row)
    notes: dict[str, None] = {}
    rest = grid.set_axis(grid.index + 1).iloc[at + 1 :]
    body = [chunk.infer_objects() for chunk in without_padding([rest], where, notes)]

    def read(places: list[int], _: list[int]) -> Iterator[pd.DataFrame]:
        return (chunk[places] for chunk in body)

    header = [as_text(cell) for cell in grid.iloc[at]]
    return Table(where, label, header, read, len(rest), decimal, notes=notes)
