"""What the searches see of a study: each experiment's setting, and a test of independence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..study.names import Name

# With fewer rows nearly every test accepts, and that would be read as a graph with no edges.
FEWEST_ROWS = 10


@dataclass(frozen=True)
class Setting:
    """What was done in one experiment. Its columns are the N variables, then its own instruments.

    Attributes
    ----------
    instruments
        The targets of each instrument.
    silent
        The variables of which the experiment alone says nothing: clamped or constant ones, or all of them if
        there are too few rows.
    unknown
        Whether it has targets that nobody can name. It then says nothing, and is no baseline.
    """

    name: str
    action: str
    columns: tuple[Name, ...]
    randomized: frozenset[int]
    clamped: frozenset[int]
    shifted: frozenset[int]
    instruments: tuple[frozenset[int], ...]
    silent: frozenset[int] = frozenset()
    rows: int | None = None
    left_out: int = 0
    unknown: bool = False

    @classmethod
    def of(
        cls,
        roles: Any,
        variables: Sequence[Name],
        k: int,
        action: str,
        silent: frozenset[int] = frozenset(),
        rows: int | None = None,
        left_out: int = 0,
    ) -> "Setting":
        """The setting of experiment k, whose `roles` are an `Experiment` or an `Intervention`."""
        at = {variable: i for i, variable in enumerate(variables)}
        groups = (roles.randomized, roles.clamped, roles.shifted, *roles.instruments.values())
        randomized, clamped, shifted, *pushed = (frozenset(at[name] for name in group) for group in groups)
        columns = (*variables, *roles.instruments)
        name = str(k + 1 if roles.name is None else roles.name)
        if getattr(roles, "unknown", False):
            none: frozenset[int] = frozenset()
            everything = frozenset(at.values())
            return cls(name, action, tuple(variables), none, none, none, (), everything, rows, left_out, True)
        return cls(
            name,
            action,
            columns,
            randomized,
            clamped,
            shifted,
            tuple(pushed),
            silent | clamped,
            rows,
            left_out,
        )

    @property
    def n_variables(self) -> int:
        return len(self.columns) - len(self.instruments)

    @property
    def cut(self) -> frozenset[int]:
        """The structural targets."""
        return self.randomized | self.clamped

    @property
    def targets(self) -> frozenset[int]:
        return self.cut.union(self.shifted, *self.instruments)

    @property
    def seen(self) -> list[int]:
        """The variables that are searched."""
        return [v for v in range(self.n_variables) if v not in self.silent]

    def pushing(self, *variables: int) -> list[int]:
        """The columns of the instruments on any of `variables`."""
        numbered = enumerate(self.instruments, self.n_variables)
        return [column for column, targets in numbered if not targets.isdisjoint(variables)]


class Trial(NamedTuple):
    """One test of independence, by column. `one` is `CHANGE` where an experiment meets its baseline."""

    one: int
    other: int
    given: tuple[int, ...]
    p_value: float


CHANGE = -1


class Tester(Protocol):
    """Tests of conditional independence. A test that cannot be computed gives NaN."""

    name: str

    def p_value(self, pool: tuple[int, ...], x: int, y: int, given: tuple[int, ...]) -> float:
        """Test x against y on the rows of the experiments in `pool`. Instruments need a pool of one."""
        ...

    def p_change(self, k: int, baseline: tuple[int, ...], y: int, given: tuple[int, ...]) -> float:
        """Test that y depends on `given` in experiment k just as in the `baseline` experiments."""
        ...

    def scored(self, k: int, columns: list[int]) -> dict[str, Any]:
        """The keywords with which causal-learn's GES scores these columns of experiment k."""
        ...


@dataclass(frozen=True)
class Source:
    """A checked study. `baseline` numbers the passive experiments whose means are known."""

    variables: tuple[Name, ...]
    settings: tuple[Setting, ...]
    tester: Tester
    baseline: tuple[int, ...]
