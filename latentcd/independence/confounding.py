"""Evidence, from the same data, against the assumption that there is no hidden cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..discovery import discover
from ..study.knowledge import Knowledge
from ..study.names import Name
from .combine import Combination
from .knowledge_graph import pairs_in
from .source import Source
from .testers import FisherZ


@dataclass(frozen=True)
class Confounding:
    """The suspect pairs, as ``(var1, var2, evidence)``, and a sentence on how far they were looked for."""

    pairs: tuple[tuple[Name, Name, str], ...]
    scope: str


def find_confounding(
    source: Source,
    combination: Combination,
    alpha: float,
    experiments: Sequence[Any] | None,
    controls: Sequence[Name],
    knowledge: Knowledge | None,
) -> Confounding:
    """The confounders that `latentcd.discover` finds in `experiments`, and those that conflicts point to."""
    found: dict[frozenset[Name], tuple[Name, Name, str]] = {}
    if not isinstance(source.tester, FisherZ):
        scope = "Hidden causes were not tested for, since that needs linear data."
    elif experiments is None:
        scope = "Hidden causes were not tested for."
    else:
        try:
            other = discover(experiments, variables=source.variables, controls=controls, knowledge=knowledge)
        except ValueError as refusal:
            scope = f"Hidden causes could not be tested for: {refusal}"
        else:
            for row in other.confounders.itertuples():
                why = f"latentcd.discover finds an error correlation of {row.correlation:.2f}"
                found[frozenset((row.var1, row.var2))] = row.var1, row.var2, f"{why} (q = {row.q_value:.2g})"
            pairs = len(source.variables) * (len(source.variables) - 1) // 2
            tested = pairs - int((other.undetermined["kind"] == "confounder").sum())
            scope = f"latentcd.discover could test {tested} of the {pairs} pairs for a hidden cause."

    for x, y in pairs_in(combination.frozen):
        p_values = {test.role: test.p_value for test in combination.retests.get((x, y), ())}
        if len(p_values) == 3 and [role for role, p in p_values.items() if p <= alpha] == ["both free"]:
            names = source.variables[x], source.variables[y]
            why = f"dependent when both are free (p = {p_values['both free']:.2g}), not when either is set"
            found.setdefault(frozenset(names), (*names, why))
    return Confounding(tuple(found.values()), scope)
