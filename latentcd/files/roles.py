"""Which of the files' columns play which part."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from ..study.knowledge import Knowledge
from .headers import Headers, check_unnamed, counts_rows, holds_numbers
from .layout import SAMPLE_ROWS
from .settings import PAIRS, Settings
from .table import Table


@dataclass(frozen=True)
class Roles:
    """The columns that the settings name, as the files spell them. `candidates` may become variables."""

    candidates: tuple[str, ...]
    condition: str | None
    instruments: tuple[str, ...]
    controls: tuple[str, ...]
    categorical: tuple[str, ...]
    cluster: str | None
    weights: str | None
    logged: tuple[str, ...]
    knowledge: Knowledge | None

    @classmethod
    def of(cls, settings: Settings, headers: Headers) -> "Roles":
        def many(names: Iterable[str], role: str) -> tuple[str, ...]:
            return tuple(dict.fromkeys(headers.find(name, role) for name in names))

        def one(name: str | None, role: str) -> str | None:
            return None if name is None else headers.find(name, role)

        condition = one(settings.condition, "the `condition` column")
        cluster, weights = one(settings.cluster, "the `cluster`"), one(settings.weights, "the `weights`")
        instruments = many(settings.instrument_columns, "an instrument")
        categorical = many(settings.categorical, "a `categorical` control")
        controls = many((*settings.controls, *categorical), "one of the `controls`")
        ignored = set(many(settings.ignore, "named in `ignore`"))
        taken = {condition, cluster, weights, *instruments, *controls}
        chosen = many(settings.variables, "one of the `variables`")
        for name in (name for name in chosen if name in taken):
            raise ValueError(f"{name!r} is one of the `variables` and has another role too. Give it one.")
        if condition in (*controls, *instruments, weights) and condition is not None:
            raise ValueError(
                f"{condition!r} is the `condition` column and has another role too. Give it one."
            )
        candidates = tuple(
            name for name in chosen or headers.measured() if name not in ignored and name not in taken
        )
        logged = many(settings.log if isinstance(settings.log, tuple) else (), "named in `log`")
        stated, role = dict(settings.knowledge), "named in the knowledge"
        for key in stated.keys() & {"tiers", *PAIRS}:
            stated[key] = [many(group, role) for group in stated[key]]
        if "reliability" in stated:
            stated["reliability"] = {one(name, role): share for name, share in stated["reliability"].items()}
        knowledge = Knowledge(**stated) if stated else None
        return cls(
            candidates, condition, instruments, controls, categorical, cluster, weights, logged, knowledge
        )

    @property
    def supporting(self) -> list[str]:
        """The columns besides the variables that every experiment needs."""
        return list(dict.fromkeys(name for name in (*self.controls, self.cluster, self.weights) if name))

    @property
    def identifiers(self) -> frozenset[str]:
        """The columns whose values only say which rows belong together."""
        return frozenset(name for name in (self.cluster,) if name and name not in self.controls)


def first_rows(table: Table, places: list[int], *, as_labels: bool = False) -> pd.DataFrame:
    chunk = next(table.read(places, places if as_labels else []), None) if places else None
    return pd.DataFrame(columns=places) if chunk is None else chunk.iloc[: 5 * SAMPLE_ROWS]


def unnamed(table: Table) -> list[int]:
    return [place for place, name in enumerate(table.columns[: table.measured]) if not name]


def row_counters(headers: Headers, tables: Sequence[Table], names: Sequence[str], kept: set[str]) -> set[str]:
    """Those of `names`, none of them `kept`, that only number the rows. Unnamed columns are checked too."""
    verdicts: dict[str, bool] = {}
    for table in tables:
        suspects = [name for name in names if name not in kept and verdicts.get(name, True)]
        blank = unnamed(table)
        head = first_rows(table, [*blank, *headers.all_places(table, suspects)])
        check_unnamed(table, head[blank])
        for name in suspects:
            if places := headers.all_places(table, [name]):
                verdicts[name] = counts_rows(name, head[places[0]], table.decimal)
    return {name for name, counts in verdicts.items() if counts}


def categorical_controls(headers: Headers, tables: Sequence[Table], roles: Roles) -> set[str]:
    """The controls that were declared to have categories, or hold mostly words."""
    found = set(roles.categorical)
    for table in tables:
        places = {name: headers.place(table, name) for name in roles.controls if name not in found}
        head = first_rows(table, list(places.values()), as_labels=table.has_value_labels)
        for name, place in places.items():
            if isinstance(head[place].dtype, pd.CategoricalDtype) or not holds_numbers(head[place]):
                found.add(name)
    return found
