"""What a plan is asked to achieve, and with what means."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from ..arrays import Ints
from ..results.findings import unused
from ..simulation.intervention import Intervention
from ..study.experiment import KINDS, Kind
from ..study.names import Name, as_names, listed, suggestion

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
                "With confounders, independence tests need all variables but one randomized at once (Theorems "
                "3.3.3, 3.3.6 and 3.3.11). If the system is linear, leave `tests` at 'correlation'."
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

    def interventions(self, groups: Iterable[Ints]) -> tuple[Intervention, ...]:
        """An experiment on each group of variables. The instrument of x is called z_x."""
        chosen = [[self.variables[i] for i in group] for group in groups]
        if self.kind != "instruments":
            return tuple(Intervention(**{self.kind: targets}) for targets in chosen)  # type: ignore[arg-type]
        taken, column = set(self.variables), {}
        for target in as_names(target for targets in chosen for target in targets):
            column[target] = unused(f"z_{target}", taken)
            taken.add(column[target])
        return tuple(Intervention(instruments={column[t]: [t] for t in targets}) for targets in chosen)


def as_variables(variables: Any) -> tuple[Name, ...]:
    """Two or more distinct names, or x1, x2, ... if a number is given."""
    counted = isinstance(variables, Integral)
    given = [] if counted else [variables] if isinstance(variables, str) else list(variables)
    n = int(variables) if counted else len(given)
    if not 2 <= n <= MOST_VARIABLES:
        raise ValueError(f"A design is for 2 to {MOST_VARIABLES:,} variables; got {n:,}.")
    names = as_names([f"x{i + 1}" for i in range(n)] if counted else given)
    if len(names) < n:
        twice = [name for name in names if given.count(name) > 1]
        raise ValueError(f"The variables list {listed(twice)} more than once.")
    return names


def check_known(names: Iterable[Name], variables: Sequence[Name], keyword: str) -> None:
    """Refuse a name that is not a variable."""
    for name in names:
        if name not in variables:
            raise ValueError(
                f"`{keyword}` names {name!r}, which is not a variable. {suggestion(name, variables)}"
            )
