"""The small description of a graph that every drawing and export starts from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import pandas as pd

from ..study.names import Name, unused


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
class Extras:
    """What `Findings` may hold beyond their tables, as the attribute ``extras``. Numbers are in data units.

    Attributes
    ----------
    linked
        The pairs that are linked, although it is undetermined how.
    factors
        For each hidden cause of many variables, its loading on those that it reaches.
    rotated
        The factors whose loadings are one of many rotations that fit alike.
    by_factors
        The confounded pairs that the factors account for in full.
    noise
        The variance of the noise in each noisy reading.
    readouts, untested
        The variables that are modelled as effects only; and those among which no pair was tested or listed.
    factors_apart
        Whether the pairs that only the factors confound are left out of the table of confounders.
    """

    linked: frozenset[frozenset[Name]] = frozenset()
    factors: Mapping[str, Mapping[Name, float]] = field(default_factory=dict)
    rotated: frozenset[str] = frozenset()
    by_factors: frozenset[frozenset[Name]] = frozenset()
    noise: Mapping[Name, float] = field(default_factory=dict)
    readouts: Sequence[Name] = ()
    untested: Sequence[Name] = ()
    factors_apart: bool = False


@dataclass(frozen=True)
class Tables:
    """`Findings` that are given directly."""

    variables: Sequence[Name]
    tiers: Sequence[Sequence[Name]]
    edges: pd.DataFrame
    confounders: pd.DataFrame
    undetermined: pd.DataFrame
    extras: Extras = field(default_factory=Extras)


def extras_of(findings: Findings) -> Extras:
    return getattr(findings, "extras", Extras())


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
    def pair(self) -> frozenset[Name]:
        return frozenset((self.first, self.second))

    @property
    def by_sparsity(self) -> bool:
        return self.details.get("basis") == "sparsity"

    @property
    def linked(self) -> bool:
        """Whether it is undetermined, but belongs to a pair that is linked in some way."""
        return self.details.get("linked", False)

    @property
    def size(self) -> float | None:
        """An edge's coefficient or a confounder's correlation, if there is one."""
        return self.details.get("estimate" if self.kind == "edge" else "correlation")


def links(findings: Findings, *, undetermined: bool = True, factors: bool = True) -> Iterator[Link]:
    """The edges, the confounders, and then what is undetermined.

    Without `factors`, the pairs that those account for are left out, for a caller that shows the factors.
    """
    extras = extras_of(findings)
    for row in _records(findings.edges):
        yield Link("edge", True, row.pop("cause"), row.pop("effect"), row)
    for row in _records(findings.confounders):
        link = Link("confounder", True, row.pop("var1"), row.pop("var2"), row)
        if factors or link.pair not in extras.by_factors:
            yield link
    for row in _records(findings.undetermined) if undetermined else ():
        link = Link(row.pop("kind"), False, row.pop("var1"), row.pop("var2"), row)
        yield link._replace(details={**row, "linked": True}) if link.pair in extras.linked else link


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


def _records(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for row in table.to_dict("records"):
        if row.get("alternative") == "":
            del row["alternative"]
        yield {key: value for key, value in row.items() if value is not None and value == value}
