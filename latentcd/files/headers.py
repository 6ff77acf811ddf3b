"""One set of column names for all of a study's tables, and the choice of its variables."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..study.names import misspelling, suggestion
from .numbers import as_numbers, is_missing, is_number_like
from .spelling import Spellings, folded
from .table import Table

# What pandas, R and people call a column of row numbers.
COUNTER_NAMES = re.compile(
    r"unnamed: \d+(\.\d+)?|\.\.\.\d+|#|x|id|index|level_0|n[or]\.?|row( ?(names?|number|no\.?))?"
)
# Fewer values than this may count upwards by chance.
FEWEST_COUNTED = 10


class Headers:
    """The tables' columns under common names: each as the first table that has it spells it."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = tables
        self._places: dict[Table, dict[str, list[int]]] = {}
        known = Spellings(())
        for table in tables:
            alike = Counter(map(folded, set(table.columns)))
            places = self._places[table] = defaultdict(list)
            for place, name in enumerate(table.columns):
                if name:
                    places[(alike[folded(name)] == 1 and known.find(name)) or name].append(place)
            if not places.keys() <= known.names.keys():
                known = Spellings([*known.names, *places])
        self.names = known

    def find(self, name: str, role: str) -> str:
        """The common name of a column that the design names."""
        if (found := self.names.find(name)) is None:
            where = self.tables[0].where if len(self.tables) == 1 else "any of the tables"
            raise ValueError(
                f"{name!r} is {role}, but not a column of {where}. {suggestion(name, self.names.names)}"
            )
        return found

    def all_places(self, table: Table, names: Sequence[str]) -> list[int]:
        """Where those of `names` that the table has are, repeats included."""
        return [place for name in dict.fromkeys(names) for place in self._places[table].get(name, ())]

    def absent(self, table: Table, names: Sequence[str]) -> set[str]:
        """Those of `names` that the table lacks. One that it seems to spell differently is refused."""
        own = self._places[table]
        absent = [name for name in names if name not in own]
        for name in absent:
            if (twin := misspelling(name, own, self._places.values())) is not None:
                raise ValueError(
                    f"{table.where} has no column {name!r}. Did you mean {twin!r}? If they differ, add "
                    f"{name!r} there as an empty column."
                )
        return set(absent)

    def place(self, table: Table, name: str) -> int:
        places = self._places[table].get(name, [])
        if not places:
            raise ValueError(
                f"{table.where} has no column {name!r}. {suggestion(name, self._places[table])} "
                "To do without it, name it in `ignore` or choose the `variables`."
            )
        if len(places) > 1:
            raise ValueError(
                f"Columns {places[0] + 1} and {places[1] + 1} of {table.where} are both called {name!r}. "
                "Rename one, or leave both out with `ignore`."
            )
        return places[0]

    def measured(self) -> list[str]:
        """The named columns that are variables unless they have another role."""
        names = (
            name
            for table, places in self._places.items()
            for name, at in places.items()
            if table.measured is None or at[0] < table.measured
        )
        return list(dict.fromkeys(names))


def counts_rows(name: str, column: pd.Series, decimal: str | None) -> bool:
    """Whether a column numbers the rows: in steps of one, or upwards under a name that says so."""
    named = COUNTER_NAMES.fullmatch(folded(name)) is not None
    if named and name.startswith(("Unnamed: 0", "...1")):
        return True
    values, _ = as_numbers(column, decimal)
    if not (values == np.round(values)).all() or len(values) < (2 if named else FEWEST_COUNTED):
        return False
    steps = np.diff(values)
    return bool(np.mean(steps == 1) >= 0.9 or (named and len(values) >= FEWEST_COUNTED and (steps > 0).all()))


def holds_numbers(column: pd.Series) -> bool:
    """Whether most of what a column holds was meant as numbers."""
    if column.dtype.kind in "fiub":
        return True
    cells = [cell for cell in column.astype(object) if not is_missing(cell)]
    return 2 * sum(map(is_number_like, cells)) >= len(cells)


def check_unnamed(table: Table, first_rows: pd.DataFrame) -> None:
    """Of these columns without a name, refuse measurements. Row names and remarks are left out."""
    filled = [place for place, column in first_rows.items() if not all(map(is_missing, column))]
    for place in filled:
        values, _ = as_numbers(first_rows[place], table.decimal)
        values = values[~np.isnan(values)]
        in_front = place == filled[0] and not any(table.columns[:place]) and (values == values.round()).all()
        if len(values) and not (in_front or counts_rows("", first_rows[place], table.decimal)):
            raise ValueError(
                f"Column {place + 1} of {table.where} holds numbers but has no name. "
                "Name it in the header, or choose the `variables`."
            )
        table.notes[f"Column {place + 1} of {table.where} has no name and was left out."] = None
