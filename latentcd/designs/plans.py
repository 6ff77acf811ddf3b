"""A plan, and how it prints."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..study.experiment import Kind
from ..study.intervention import Intervention
from ..study.names import Name

WIDTH = 100
MOST_LINES = 12


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """Experiments to run. Iterating gives an `Intervention` for each, whose `roles` declare its data.

    Attributes
    ----------
    guarantee
        What the plan identifies and under which assumptions, in words.
    lower_bound
        No plan with the same options has fewer experiments. None for a plan that completes a study.
    undetermined
        What even this plan leaves open, as in `Result.undetermined`.
    """

    variables: tuple[Name, ...]
    kind: Kind
    experiments: tuple[Intervention, ...]
    guarantee: str
    lower_bound: int | None
    undetermined: pd.DataFrame

    @property
    def targets(self) -> list[list[Name]]:
        """The targets of each experiment; a passive one has none."""
        return [list(step.targets) for step in self.experiments]

    def to_frame(self) -> pd.DataFrame:
        """``experiment, kind, target``: a row per target, and one with no target for a passive experiment."""
        rows = [
            (number, self.kind if targets else "passive", target)
            for number, targets in enumerate(self.targets, start=1)
            for target in targets or [None]
        ]
        return pd.DataFrame(rows, columns=["experiment", "kind", "target"], dtype=object).astype(
            {"experiment": int}
        )

    def __len__(self) -> int:
        return len(self.experiments)

    def __iter__(self) -> Iterator[Intervention]:
        return iter(self.experiments)

    def __getitem__(self, number: int) -> Intervention:
        return self.experiments[number]

    def __repr__(self) -> str:
        table = [f"experiment  {'instruments on' if self.kind == 'instruments' else self.kind}"]
        for number, targets in enumerate(self.targets, start=1):
            table.append(wrapped(", ".join(map(str, targets)) or "(nothing: passive)", f"{number:>10}  "))
        parts = ["\n".join(table) if self.experiments else "No further experiment.", wrapped(self.guarantee)]
        return "\n\n".join([*parts, *open_questions(self.undetermined, "Will stay undetermined")])


def wrapped(text: str, lead: str = "", hanging: int = 0) -> str:
    """`text` after `lead`, in lines that break no name."""
    whole: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(
        text, WIDTH, initial_indent=lead, subsequent_indent=" " * (hanging or len(lead)), **whole
    )


def open_questions(undetermined: pd.DataFrame, heading: str) -> list[str]:
    """A paragraph on the first rows of an `undetermined` table, or none if it is empty."""
    lines = [
        wrapped(f"{first} {'->' if kind == 'edge' else '<->'} {second}: {reason}", "  ", hanging=4)
        for kind, first, second, reason in undetermined.head(MOST_LINES).itertuples(index=False)
    ]
    if len(undetermined) > MOST_LINES:
        lines.append(f"  and {len(undetermined) - MOST_LINES:,} more")
    return ["\n".join([f"{heading} ({len(undetermined):,}):", *lines])] if lines else []
