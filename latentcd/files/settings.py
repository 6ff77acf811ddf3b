"""What to read and what was done, from a TOML design file or from keywords of the same names."""

import codecs
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

from ..study.experiment import KINDS, UNKNOWN
from ..study.knowledge import Knowledge
from ..study.names import listed, suggestion
from .spelling import as_text

Texts = tuple[str, ...]
TARGET_KINDS = KINDS[:3]
PAIRS = ("forbidden", "required", "unconfounded")
# Given both in a design file and as a keyword, these add up. Others are replaced.
ADDING_UP = ("skip", "ignore", *PAIRS)
# A keyword that chooses one of these overrides a design file that chose the other.
ON_UNKNOWN = ("skip_unknown", "keep_unknown")


def _text(value: Any, key: str) -> str:
    if value is UNKNOWN:
        return UNKNOWN.value
    if isinstance(value, bool) or not isinstance(value, str | Real | os.PathLike):
        raise ValueError(f"`{key}` takes a name in quotes; got {value!r}.")
    return os.fspath(value) if isinstance(value, os.PathLike) else as_text(value)


def _items(value: Any) -> list[Any]:
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str | Mapping) else [value]


def _texts(value: Any, key: str) -> Texts:
    return tuple(dict.fromkeys(_text(item, key) for item in _items(value)))


def _flag(value: Any, key: str) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"`{key}` is true or false, without quotes; got {value!r}.")
    return value


def _flag_or_texts(value: Any, key: str) -> bool | Texts:
    return value if isinstance(value, bool) else _texts(value, key)


def _number(value: Any, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"`{key}` is a number, without quotes; got {value!r}.")
    return float(value)


def _row(value: Any, key: str) -> int:
    if _number(value, key) < 1 or value % 1:
        raise ValueError(f"`{key}` is the number of a row, counted from 1; got {value!r}.")
    return int(value)


def _count(value: Any, key: str) -> int:
    if _number(value, key) < 0 or value % 1:
        raise ValueError(f"`{key}` is a whole number from 0; got {value!r}.")
    return int(value)


def _one_of(*choices: str) -> Callable[[Any, str], str]:
    def check(value: Any, key: str) -> str:
        if (choice := _text(value, key).lower().replace("ised", "ized")) not in choices:
            raise ValueError(f"`{key}` is one of {listed(choices)}; got {value!r}.")
        return choice

    return check


def _encoding(value: Any, key: str) -> str:
    try:
        return codecs.lookup(_text(value, key)).name
    except LookupError:
        raise ValueError(f"There is no `{key}` {value!r}. Common ones are utf-8, cp1252, utf-16.") from None


def _table(value: Any, key: str, known: Any = None) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"`{key}` is a table of name = value; got {value!r}.")
    table = {_text(name, key): item for name, item in value.items() if item is not None}
    for name in table if known is not None else ():
        if name not in known:
            misplaced = key != "the design" and name in Settings.__annotations__
            advice = "Move it above the first [section]." if misplaced else suggestion(name, known)
            raise ValueError(f"{name!r} is not a setting of {key}. {advice}")
    return table


def _instruments(value: Any, key: str) -> dict[str, Texts]:
    return {column: _texts(targets, key) for column, targets in _table(value, key).items()}


def _missing(value: Any, key: str) -> dict[str, Texts]:
    """Values by column. A bare list is for every column."""
    return _instruments(value if isinstance(value, Mapping) else {"*": value}, key)


def _conditions(value: Any, key: str) -> dict[str, dict[str, Any]]:
    """Each label's targets by kind. Bare targets are filed under "kind", as they take the study's."""
    conditions = {}
    for label, done in _table(value, key).items():
        where = f"the condition {label!r}"
        roles = _table(done, where, KINDS) if isinstance(done, Mapping) else {"kind": done}
        conditions[label] = {
            kind: (_instruments if kind == "instruments" else _texts)(targets, f"{key}.{label}")
            for kind, targets in roles.items()
        }
    return conditions


def _knowledge(value: Any, key: str) -> dict[str, Any]:
    if isinstance(value, Knowledge):
        value = vars(value) | {"reliability": dict(value.reliability)}
    checks: dict[str, Callable[[Any, str], Any]]
    checks = {**dict.fromkeys(("tiers", *PAIRS), _groups), "acyclic": _flag, "reliability": _shares}
    return {name: checks[name](item, name) for name, item in _table(value, key, checks).items()}


def _groups(value: Any, key: str) -> tuple[Texts, ...]:
    return tuple(_texts(group, key) for group in _items(value))


def _shares(value: Any, key: str) -> dict[str, float]:
    return {name: _number(share, f"{key}.{name}") for name, share in _table(value, key).items()}


@dataclass(frozen=True)
class Settings:
    """The keys of a design file, each with the function that checks it. `read_study` says what each means."""

    data: Annotated[Texts, _texts] = ()
    condition: Annotated[str | None, _text] = None
    baseline: Annotated[Texts, _texts] = ()
    kind: Annotated[str | None, _one_of(*TARGET_KINDS)] = None
    conditions: Annotated[dict[str, dict[str, Any]], _conditions] = field(default_factory=dict)
    skip: Annotated[Texts, _texts] = ()
    skip_unknown: Annotated[bool, _flag] = False
    keep_unknown: Annotated[bool, _flag] = False
    randomized: Annotated[Texts, _texts] = ()
    instruments: Annotated[dict[str, Texts], _instruments] = field(default_factory=dict)
    variables: Annotated[Texts, _texts] = ()
    only_targets: Annotated[bool, _flag] = False
    ignore: Annotated[Texts, _texts] = ()
    controls: Annotated[Texts, _texts] = ()
    categorical: Annotated[Texts, _texts] = ()
    cluster: Annotated[Texts, _texts] = ()
    time: Annotated[str | None, _text] = None
    lags: Annotated[int | None, _count] = None
    estimator: Annotated[Any, _one_of("auto", "2sls", "liml", "jive")] = "auto"
    weights: Annotated[str | None, _text] = None
    log: Annotated[bool | Texts, _flag_or_texts] = False
    log_offset: Annotated[float, _number] = 0.0
    counts: Annotated[bool | None, _flag] = None
    library_size: Annotated[str | None, _text] = None
    guide: Annotated[str | None, _text] = None
    readouts: Annotated[Texts, _texts] = ()
    knowledge: Annotated[dict[str, Any], _knowledge] = field(default_factory=dict)
    sheets: Annotated[Texts, _texts] = ()
    layer: Annotated[str | None, _text] = None
    header_row: Annotated[int | None, _row] = None
    decimal: Annotated[str | None, _one_of(".", ",")] = None
    encoding: Annotated[str | None, _encoding] = None
    missing: Annotated[dict[str, Texts], _missing] = field(default_factory=dict)
    in_memory: Annotated[bool | None, _flag] = None

    def __post_init__(self) -> None:
        if self.library_size is not None and self.counts is False:
            raise ValueError("`library_size` normalises counts, but `counts` is false. Give only one.")
        if self.log and (self.counts or self.library_size is not None):
            raise ValueError("Counts are put on a logarithmic scale as they are normalised. Leave out `log`.")
        if self.skip_unknown and self.keep_unknown:
            raise ValueError(
                "`skip_unknown` leaves out the conditions that `keep_unknown` would keep. Give only one."
            )

    @classmethod
    def of(cls, design_file: Path | None, keywords: Mapping[str, Any]) -> "Settings":
        """The design file's settings, overlaid with the keywords."""
        given = _checked(keywords)
        if design_file is None:
            return cls(**given)
        try:
            stated = _checked(tomllib.loads(design_file.read_text(encoding="utf-8-sig")))
        except UnicodeError as error:
            raise ValueError(f"{design_file.name} is not UTF-8 text, as TOML must be.") from error
        except tomllib.TOMLDecodeError as error:
            raise ValueError(
                f"{design_file.name} is not valid TOML: {error}. Text needs straight quotes, as does a key "
                "with more than letters, digits, _ and - in it, and a path needs / between its folders."
            ) from error
        except ValueError as error:
            raise ValueError(f"In {design_file.name}: {str(error).replace('`', '')}") from error
        if any(given.get(key) for key in ON_UNKNOWN):
            stated |= dict.fromkeys(ON_UNKNOWN, False)
        merged = _overlaid(stated, given)
        merged["knowledge"] = _overlaid(stated.get("knowledge", {}), given.get("knowledge", {}))
        return cls(**merged)

    @property
    def instrument_columns(self) -> Texts:
        tables = (self.instruments, *(done.get("instruments", {}) for done in self.conditions.values()))
        return tuple(dict.fromkeys(column for table in tables for column in table))


def _checked(stated: Mapping[str, Any]) -> dict[str, Any]:
    checks = {key: hint.__metadata__[0] for key, hint in Settings.__annotations__.items()}
    return {key: checks[key](value, key) for key, value in _table(stated, "the design", checks).items()}


def _overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    merged = below | above
    for key in below.keys() & above.keys():
        if key in ADDING_UP:
            merged[key] = below[key] + above[key]
        elif isinstance(below[key], dict):
            merged[key] = below[key] | above[key]
    return merged
