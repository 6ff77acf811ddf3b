"""Planning the rest of a study, given what was done, what is known and what cannot be touched."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Ints, Mask
from ..estimators.estimate import Status
from ..estimators.identification import Identification, identify
from ..graphs.order import any_product
from ..study.design import Design
from ..study.instruments import Instruments
from ..study.intervention import Intervention
from ..study.knowledge import Constraints, Knowledge
from ..study.names import Name
from .codes import antichain_bound
from .design_check import MOST_VARIABLES, design_of, open_table
from .fixed import PASSIVE, groups_of, packed
from .goal import Goal
from .needs import Needs
from .search import shortest_design

# Up to this many variables each planned step is tried against the rank condition, which may make it needless.
MOST_PRUNED = 40
TOO_FEW_TESTS = "the experiments give {a!r} and {b!r} fewer than the two different tests that a pair needs"


@dataclass(frozen=True)
class Situation:
    """A goal, the design so far, the knowledge, and the variables that can be moved."""

    goal: Goal
    done: Design
    constraints: Constraints
    movable: Mask

    @classmethod
    def of(
        cls, goal: Goal, done: Iterable[Any], knowledge: Knowledge | None, off_limits: Sequence[Name]
    ) -> "Situation":
        if goal.all_but_one:
            raise ValueError("Strategy 3.3.7 is fixed: it takes no `done`, `off_limits` or `knowledge`.")
        if len(goal.variables) > MOST_VARIABLES:
            raise ValueError(
                f"The rest of a study is planned for up to {MOST_VARIABLES:,} variables, and there are "
                f"{len(goal.variables):,}. Only a plan that starts from nothing takes more."
            )
        constraints = (knowledge or Knowledge()).constraints(goal.variables)
        # An experiment that sets every variable shows nothing, and so stands for having done none.
        steps = list(done) or [{"randomized": goal.variables}]
        return cls(goal, design_of(steps, goal.variables), constraints, goal.movable(off_limits))

    def remaining(self) -> tuple[Intervention, ...]:
        """The shortest list of further experiments that was found."""
        options = [self._after([])]
        if options[0] and not self._has_baseline and (self.goal.by_means or self.done.displaced.any()):
            # New clamps and shifts need a baseline, and it may be all that those already run lack.
            options = [[PASSIVE, *self._after([PASSIVE])], *([] if self.goal.by_means else options)]
        shortest = min(map(self._pruned, options), key=len)
        return self.goal.interventions(shortest)

    def undetermined_after(self, steps: Sequence[Intervention]) -> pd.DataFrame:
        design, names = joined(self.done, Design.of(steps, self.goal.variables)), self.goal.variables
        if not self.goal.two_tests:
            table = open_table(self._identify(design), names)
            return table if self.goal.locates else table[table["kind"] == "edge"]
        open_ = (self._two_test_needs(design).lacking() > 0) & self.constraints.allowed
        rows = [
            ("edge", names[i], names[j], TOO_FEW_TESTS.format(a=names[i], b=names[j]))
            for i, j in np.argwhere(open_.T)
        ]
        return pd.DataFrame(rows, columns=["kind", "var1", "var2", "reason"])

    @cached_property
    def _has_baseline(self) -> bool:
        done = self.done
        return bool((done.has_means & ~done.unknown & (done.free & ~done.pushed).all(1)).any())

    def _identify(self, design: Design) -> Identification:
        """A variable that has always been set so far can be left free next, so its causes are still asked."""
        return identify(design, self.constraints, inputs=False)

    def _with(self, groups: Sequence[Ints]) -> Design:
        return joined(self.done, Design.of(self.goal.interventions(groups), self.goal.variables))

    def _after(self, groups: list[Ints]) -> list[Ints]:
        """The experiments to add to `groups`."""
        goal, design = self.goal, self._with(groups)
        needs = (
            self._attainable(self._two_test_needs(design)) if goal.two_tests else self._linear_needs(design)
        )
        if not needs.lacking().any():
            return []
        if goal.kind == "randomized":
            return groups_of(shortest_design(needs, goal.cap, self._at_least(design)))
        if goal.kind == "instruments":
            return packed(_fewest_pushed(needs), goal.cap) or [PASSIVE]
        return packed(np.flatnonzero(needs.causes), 1) or [PASSIVE]

    def _linear_needs(self, design: Design) -> Needs:
        """The pair condition for each open edge, and each pair left free together."""
        now, movable = self._identify(design), self.movable
        instruments = Instruments.of(design)
        apart = ~_assured(now, instruments) & ~instruments.separates & movable
        together = (now.confounders == Status.NEVER_TOGETHER) & self.goal.locates
        if together.any() and not movable.all():
            singles = [PASSIVE, *packed(np.flatnonzero(movable), 1)]
            at_best = self._identify(self._with(singles)).confounders
            together &= (at_best == Status.IDENTIFIED) | np.outer(movable, movable)
        return Needs.all_of(apart, together)

    def _two_test_needs(self, design: Design) -> Needs:
        """Without confounders a pair needs two different tests, or one if only one direction is possible."""
        required = self.constraints.required
        apart = self.constraints.allowed & ~(required | required.T)
        alone = [targets[targets.sum(1) == 1].any(0) for targets in design.instruments]
        moved = design.randomized | np.array(alone, bool).reshape(design.cut.shape)
        return Needs(apart, apart | apart.T, np.ones(apart.shape, np.int8)).after(
            moved, ~design.cut & ~design.unknown[:, None]
        )

    def _attainable(self, needs: Needs) -> Needs:
        barred = (needs.apart & ~self.movable).astype(np.int8)
        return Needs(
            needs.apart & self.movable, needs.together, np.maximum(needs.spare - barred - barred.T, 0)
        )

    def _at_least(self, design: Design) -> int:
        """The fixed bound less the experiments done, where those are all randomized and nothing is known."""
        n, constraints = design.n_variables, self.constraints
        plain = self.movable.all() and constraints.allowed.sum() == n * (n - 1) and not self.goal.two_tests
        if not plain or constraints.unconfounded.any() or (design.displaced | design.pushed).any():
            return 1
        shown = design.free.any(1)
        edges = antichain_bound(n, n, False) - (shown & design.randomized.any(1)).sum()
        return max(edges, antichain_bound(n, n, self.goal.locates) - shown.sum(), 1)

    def _pruned(self, groups: list[Ints]) -> list[Ints]:
        """Drop what the rank condition makes needless, as after a clamp of two variables at once."""
        design, constraints = self.done, self.constraints
        shared = (Instruments.of(design).cause < 0).any() or constraints.unconfounded.any()
        if self.goal.two_tests or design.n_variables > MOST_PRUNED or not shared:
            return groups
        wanted = self._settled(groups)
        if self.goal.kind == "instruments" and len(groups) and len(groups[0]):
            singles = self._needed(packed(np.concatenate(groups), 1), wanted)
            return packed(np.array(singles).ravel(), self.goal.cap)
        return self._needed(groups, wanted)

    def _needed(self, groups: list[Ints], wanted: Mask) -> list[Ints]:
        for k in reversed(range(len(groups))):
            if self._settled(fewer := groups[:k] + groups[k + 1 :])[wanted].all():
                groups = fewer
        return groups

    def _settled(self, groups: list[Ints]) -> Mask:
        """What is identified after `groups`, or at least meets its pair condition."""
        design = self._with(groups)
        after = self._identify(design)
        instruments = Instruments.of(design)
        edges, pairs = _assured(after, instruments), after.confounders < Status.NEVER_FREE
        tested = edges | instruments.separates, after.confounders != Status.NEVER_TOGETHER
        return np.array([edges, tested[0], pairs & self.goal.locates, tested[1] & self.goal.locates])


def _assured(found: Identification, instruments: Instruments) -> Mask:
    """The edges that are ruled out, or identified whatever the graph.

    Where knowledge lets one variable serve as the instrument of another, it does so only if it turns out
    to affect it. A plan cannot count on that.
    """
    direct = any_product(instruments.valid.T, instruments.targets) | found.residuals
    return (found.edges <= Status.AGAINST_ORDER) | (found.identified & direct)


def _fewest_pushed(needs: Needs) -> Ints:
    """Variables whose instruments meet the needs. Such experiments leave every variable free."""
    pushed = needs.causes
    for v in np.flatnonzero(pushed)[::-1]:
        lacking = needs.apart[:, v].astype(np.int8) + (needs.apart[v] & ~pushed)
        pushed[v] = (lacking > needs.spare[v]).any()
    return np.flatnonzero(pushed)


def joined(first: Design, second: Design) -> Design:
    """The experiments of both designs."""
    return Design(
        np.vstack([first.randomized, second.randomized]),
        np.vstack([first.clamped, second.clamped]),
        np.vstack([first.shifted, second.shifted]),
        first.instruments + second.instruments,
        np.append(first.has_means, second.has_means),
        np.append(first.unknown, second.unknown),
    )
