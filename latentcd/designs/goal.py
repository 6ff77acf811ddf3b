"""What a plan is asked to achieve, and with what means."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from ..arrays import Ints, Mask
from ..study.experiment import KINDS, Kind
from ..study.intervention import Intervention
from ..study.names import Name, Names, as_names, listed, suggestion, unused

Tests = Literal["correlation", "independence"]

# A plan of single interventions holds a mask of this many rows and columns, 400 MB.
MOST_VARIABLES = 20_000


@dataclass(frozen=True)
class Goal:
    """The checked options of `plan`."""

    variables: tuple[Name, ...]
    kind: Kind = "randomized"
    max_targets: int | None = None
    confounders: bool = True
    locate: bool = True
    tests: Tests = "correlation"

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"`kind` is one of {listed(KINDS)}; got {self.kind!r}.")
        if self.tests not in ("correlation", "independence"):
            raise ValueError(f"`tests` is 'correlation' or 'independence'; got {self.tests!r}.")
        if not (
            self.max_targets is None or (isinstance(self.max_targets, Integral) and self.max_targets >= 1)
        ):
            raise ValueError(f"`max_targets` is a whole number from 1; got {self.max_targets!r}.")
        if self.all_but_one and (self.kind != "randomized" or self.cap < len(self.variables) - 1):
            raise ValueError(
                "With confounders, independence tests need all variables but one randomized at once "
                "(Theorems 3.3.3, 3.3.6 and 3.3.11). For a linear system, leave `tests` at 'correlation'."
            )

    @property
    def cap(self) -> int:
        """The most targets that one experiment can make use of."""
        return 1 if self.by_means else int(min(self.max_targets or len(self.variables), len(self.variables)))

    @property
    def by_means(self) -> bool:
        """Whether an experiment gives one contrast, whatever its targets."""
        return self.kind in ("clamped", "shifted")

    @property
    def all_but_one(self) -> bool:
        """Whether this is the setting of Theorem 3.3.6."""
        return self.confounders and self.tests == "independence"

    @property
    def locates(self) -> bool:
        """Whether the confounded pairs are to be found."""
        return self.confounders and self.locate and not self.all_but_one

    @property
    def two_tests(self) -> bool:
        """Whether any two different tests of a pair settle it, as they do without confounders."""
        return not (self.confounders or self.by_means)

    def movable(self, off_limits: Names) -> Mask:
        """N: the variables that are not `off_limits`."""
        barred = as_names(off_limits)
        for name in barred:
            if name not in self.variables:
                raise ValueError(
                    f"`off_limits` names {name!r}, which is no variable. {suggestion(name, self.variables)}"
                )
        return np.array([name not in barred for name in self.variables])

    def interventions(self, groups: Iterable[Ints]) -> tuple[Intervention, ...]:
        """An experiment on each group of the variables' positions."""
        return self.on_names([[self.variables[i] for i in group] for group in groups])

    def on_names(self, chosen: list[list[Name]]) -> tuple[Intervention, ...]:
        """An experiment on each list of targets. The instrument of x is called z_x."""
        if self.kind != "instruments":
            return tuple(Intervention(**{self.kind: targets}) for targets in chosen)  # type: ignore[arg-type]
        taken, column = set(self.variables), {}
        for target in as_names(target for targets in chosen for target in targets):
            column[target] = unused(f"z_{target}", taken)
            taken.add(column[target])
        return tuple(Intervention(instruments={column[t]: [t] for t in targets}) for targets in chosen)


def as_variables(variables: Any, most: int = MOST_VARIABLES) -> tuple[Name, ...]:
    """Two or more distinct names, or x1, x2, ... if a number is given."""
    counted = isinstance(variables, Integral)
    if not (counted or isinstance(variables, Iterable)):
        raise ValueError(f"`variables` is a list of names, or their number; got {variables!r}.")
    given = [] if counted else [variables] if isinstance(variables, str) else list(variables)
    n = int(variables) if counted else len(given)
    if not 2 <= n <= most:
        raise ValueError(f"A design is for 2 to {most:,} variables; got {n:,}.")
    names = as_names([f"x{i + 1}" for i in range(n)] if counted else given)
    if len(names) < n:
        twice = [name for name in names if given.count(name) > 1]
        raise ValueError(f"The variables list {listed(twice)} more than once.")
    return names
