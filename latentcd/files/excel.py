"""Excel and OpenDocument workbooks: a table for each sheet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ..study.names import suggestion
from .layout import SAMPLE_COLUMNS, SAMPLE_ROWS, NoTable, find_header, without_padding
from .numbers import decimal_mark, is_number_like
from .settings import Settings
from .spelling import Spellings, as_text
from .table import Table, label_of, require


def open_excel(path: Path, settings: Settings) -> list[Table]:
    calamine = require("python_calamine", "excel", path)
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        sheets = Spellings(s.name for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet)
        for name in settings.sheets:
            if sheets.find(name) is None:
                raise ValueError(f"{path.name} has no sheet {name!r}. {suggestion(name, sheets.names)}")
        chosen = [str(sheets.find(name)) for name in settings.sheets] or list(sheets.names)
        # Calamine cannot see the merged cells of an OpenDocument sheet.
        grids = {name: _grid(book, name, merged=path.suffix.lower() != ".ods") for name in chosen}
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


def _grid(book: Any, name: str, merged: bool) -> pd.DataFrame:
    """A sheet's cells from A1 on. A merged cell stands for all the rows that it covers.

    A merged number stands for all its columns too, while text across columns is a title or a remark.
    """
    sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
    cells = pd.DataFrame(sheet.to_python(skip_empty_area=False), dtype=object).to_numpy(copy=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merged else ():
        if top < len(cells) and left < cells.shape[1]:
            cell = cells[top, left]
            cells[top : bottom + 1, left : (right if is_number_like(cell) else left) + 1] = cell
    return pd.DataFrame(cells, dtype=object)


def _sheet(grid: pd.DataFrame, where: str, label: str, settings: Settings) -> Table:
    sample = grid.iloc[: SAMPLE_ROWS + (settings.header_row or 0)].to_numpy().tolist()
    at = find_header(sample, where, settings)
    decimal = settings.decimal or decimal_mark(
        cell for row in sample[at + 1 :] for cell in row[:SAMPLE_COLUMNS]
    )
    notes: dict[str, None] = {}
    rest = grid.set_axis(grid.index + 1).iloc[at + 1 :]
    body = [chunk.infer_objects() for chunk in without_padding([rest], where, decimal, notes)]

    def read(places: list[int], _: list[int]) -> Iterator[pd.DataFrame]:
        return (chunk[places] for chunk in body)

    header = [as_text(cell) for cell in grid.iloc[at]]
    return Table(where, label, header, read, len(rest), decimal, notes=notes)
