"""The small description of a graph that every drawing and export starts from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import pandas as pd

from ..study.names import Name


class Findings(Protocol):
    """Variables and the links among them.

    `edges` needs the columns ``cause, effect``, `confounders` needs ``var1, var2``, and `undetermined` needs
    ``kind, var1, var2``. Further columns, such as ``estimate`` and ``correlation``, are shown if present.
    """

    @property
    def variables(self) -> Sequence[Name]: ...
    @property
    def tiers(self) -> Sequence[Sequence[Name]]: ...
    @property
    def edges(self) -> pd.DataFrame: ...
    @property
    def confounders(self) -> pd.DataFrame: ...
    @property
    def undetermined(self) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Tables:
    """`Findings` that are given directly."""

    variables: Sequence[Name]
    tiers: Sequence[Sequence[Name]]
    edges: pd.DataFrame
    confounders: pd.DataFrame
    undetermined: pd.DataFrame


class Link(NamedTuple):
    """One row of the findings. An edge runs from `first` to `second`; `details` has no missing values."""

    kind: Literal["edge", "confounder"]
    found: bool
    first: Name
    second: Name
    details: dict[str, Any]

    @property
    def description(self) -> str:
        return self.kind if self.found else f"undetermined {self.kind}"

    @property
    def size(self) -> float | None:
        """An edge's coefficient or a confounder's correlation, if there is one."""
        return self.details.get("estimate" if self.kind == "edge" else "correlation")


def links(findings: Findings, *, undetermined: bool = True) -> Iterator[Link]:
    """The edges, the confounders, and then what is undetermined."""
    for row in _records(findings.edges):
        yield Link("edge", True, row.pop("cause"), row.pop("effect"), row)
    for row in _records(findings.confounders):
        yield Link("confounder", True, row.pop("var1"), row.pop("var2"), row)
    for row in _records(findings.undetermined) if undetermined else ():
        yield Link(row.pop("kind"), False, row.pop("var1"), row.pop("var2"), row)


def respelled(names: Sequence[Name], spell: Callable[[str], str] = str) -> dict[Name, str]:
    """A distinct text for each name. Those that `spell` leaves alone keep their own.

    >>> respelled(["a b", "a_b", 1], lambda text: text.replace(" ", "_"))
    {'a b': 'a_b_2', 'a_b': 'a_b', 1: '1'}
    """
    spelled: dict[Name, str] = {}
    taken: set[str] = set()
    for name in sorted(names, key=lambda name: spell(str(name)) != name):
        spelled[name] = unused(spell(str(name)), taken)
        taken.add(spelled[name])
    return {name: spelled[name] for name in names}


def unused(text: str, taken: Any) -> str:
    """`text`, numbered if it is `taken`."""
    candidate, number = text, 1
    while candidate in taken:
        number += 1
        candidate = f"{text}_{number}"
    return candidate


def _records(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for row in table.to_dict("records"):
        yield {key: value for key, value in row.items() if value is not None and value == value}
