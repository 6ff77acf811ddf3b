"""Which of the files' columns play which part."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from ..study.knowledge import Knowledge
from .codes import LONGEST_SCALE
from .dates import holds_dates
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
    cluster: tuple[str, ...]
    weights: str | None
    logged: tuple[str, ...]
    knowledge: Knowledge | None
    time: str | None
    missing: dict[str, tuple[str, ...]]
    guide: str | None
    library_size: str | None
    readouts: tuple[str, ...]
    ignored: frozenset[str]

    @classmethod
    def of(cls, settings: Settings, headers: Headers) -> "Roles":
        def many(names: Iterable[str], role: str) -> tuple[str, ...]:
            return tuple(dict.fromkeys(headers.find(name, role) for name in names))

        def one(name: str | None, role: str) -> str | None:
            return None if name is None else headers.find(name, role)

        condition = one(settings.condition, "the `condition` column")
        cluster, weights = many(settings.cluster, "the `cluster`"), one(settings.weights, "the `weights`")
        time = one(settings.time, "the `time`")
        instruments = many(settings.instrument_columns, "an instrument")
        categorical = many(settings.categorical, "named in `categorical`")
        implied = (name for name in categorical if name not in instruments)
        controls = many((*settings.controls, *implied), "one of the `controls`")
        ignored = set(many(settings.ignore, "named in `ignore`"))
        guide, library = one(settings.guide, "the `guide`"), one(settings.library_size, "the `library_size`")
        if guide is not None and guide in (condition, library, time, weights, *instruments, *controls):
            raise ValueError(
                f"{guide!r} is the `guide` column and has another role too. The `condition` names each "
                "cell's target, and the `guide` tells that target's replicates apart."
            )
        if library is not None and library in (condition, *cluster, *categorical):
            raise ValueError(f"{library!r} is the `library_size`, so it holds numbers and not labels.")
        taken = {condition, *cluster, time, weights, guide, library, *instruments, *controls}
        chosen = many(settings.variables, "one of the `variables`")
        readouts = many(settings.readouts, "one of the `readouts`")
        for name in (name for name in readouts if name in taken or name in ignored):
            raise ValueError(f"{name!r} is one of the `readouts` and has another role too. Give it one.")
        for name in (name for name in chosen if name in taken):
            raise ValueError(f"{name!r} is one of the `variables` and has another role too. Give it one.")
        if condition in (*controls, *instruments, weights) and condition is not None:
            raise ValueError(
                f"{condition!r} is the `condition` column and has another role too. Give it one."
            )
        candidates = tuple(
            name
            for name in dict.fromkeys([*(chosen or headers.measured()), *readouts])
            if name not in ignored and name not in taken
        )
        logged = many(settings.log if isinstance(settings.log, tuple) else (), "named in `log`")
        stated, role = dict(settings.knowledge), "named in the knowledge"
        for key in stated.keys() & {"tiers", *PAIRS}:
            stated[key] = [many(group, role) for group in stated[key]]
        if "reliability" in stated:
            stated["reliability"] = {one(name, role): share for name, share in stated["reliability"].items()}
        knowledge = Knowledge(**stated) if stated else None
        missing = {
            name if name == "*" else headers.find(name, "named in `missing`"): values
            for name, values in settings.missing.items()
        }
        return cls(
            candidates, condition, instruments, controls, categorical, cluster, weights, logged, knowledge,
            time, missing, guide, library, readouts, frozenset(ignored),
        )  # fmt: skip

    @property
    def supporting(self) -> list[str]:
        """The columns besides the variables that every experiment needs."""
        return list(dict.fromkeys(filter(None, (*self.controls, *self.cluster, self.time, self.weights))))

    @property
    def identifiers(self) -> frozenset[str]:
        """The columns whose values only say which rows belong together."""
        return frozenset(
            name
            for name in (*self.cluster, self.guide)
            if name and name not in (*self.controls, *self.instruments, self.time)
        )


def first_rows(table: Table, places: list[int]) -> pd.DataFrame:
    chunk = next(table.read(places, []), None) if places else None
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


def categories_and_dates(
    headers: Headers, tables: Sequence[Table], roles: Roles
) -> tuple[frozenset[str], frozenset[str]]:
    """The controls and instruments that have categories; and those, with the `time`, that hold dates."""
    categories, dates = set(roles.categorical), set[str]()
    for table in tables:
        open_ = {*roles.controls, *roles.instruments, *filter(None, [roles.time])} - categories - dates
        places = {name: place for name in open_ for place in headers.all_places(table, [name])}
        head = first_rows(table, list(places.values()))
        for name, place in places.items():
            # Two levels are one instrument either way, and as numbers they keep their direction.
            fewest = 3 if name in roles.instruments else 1
            if holds_dates(head[place]):
                dates.add(name)
            elif name != roles.time and _has_categories(head[place], table.value_labels.get(place), fewest):
                categories.add(name)
    return frozenset(categories), frozenset(dates)


def _has_categories(column: pd.Series, labels: Mapping[float, str] | None, fewest: int) -> bool:
    """Whether a column holds mostly words, or is stored as at least so many categories or labelled codes."""
    if labels:
        named = column.isin(labels)
        words = column.map(labels).astype(object).where(named, column)
        return (
            len(labels) >= fewest and column[~named].nunique() <= LONGEST_SCALE and not holds_numbers(words)
        )
    stored = len(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else 0
    return stored >= fewest or not holds_numbers(column)
