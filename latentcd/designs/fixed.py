"""The fixed strategies of the thesis's section 3.3, for a study that starts from nothing."""

import numpy as np

from ..arrays import Ints, Mask
from .codes import antichain_bound, antichain_design, distinct_design
from .goal import Goal

PASSIVE = np.zeros(0, int)


def fixed_groups(goal: Goal) -> list[Ints]:
    """The targets of each experiment."""
    n = len(goal.variables)
    if goal.all_but_one:
        return groups_of(~np.eye(n, dtype=bool))
    if goal.by_means:
        return [PASSIVE, *packed(np.arange(n), 1)]
    if goal.kind == "instruments":
        return packed(np.arange(n if goal.confounders else n - 1), goal.cap)
    if goal.confounders:
        return groups_of(antichain_design(n, goal.cap, goal.locates))
    return groups_of(distinct_design(n, goal.cap))


def fewest(goal: Goal, length: int) -> int:
    """A lower bound on the experiments needed, given the `length` of the fixed strategy."""
    if goal.kind == "randomized" and goal.confounders and not goal.all_but_one:
        return antichain_bound(len(goal.variables), goal.cap, goal.locates)
    return length


def source(goal: Goal) -> str:
    """Where the strategy comes from."""
    single, capped = goal.cap == 1, goal.cap < len(goal.variables) - (not goal.confounders)
    if goal.all_but_one:
        return "Theorem 3.3.6"
    if goal.by_means:
        return "each experiment gives one contrast against the baseline"
    if goal.kind == "instruments" and goal.confounders:
        return "Theorem 3.3.20" if single else "Theorems 3.3.21 and 3.3.22"
    if goal.kind == "instruments":
        return "Theorem 3.3.8" if single else "Theorem 3.3.30" if capped else "Theorem 3.3.9"
    if goal.confounders:
        return "Theorems 3.3.14 and 3.3.15" if single else "the conditions of Strategy 3.3.19"
    return "Theorem 3.3.1" if single else "the conditions of Strategy 3.3.5"


def groups_of(design: Mask) -> list[Ints]:
    return [np.flatnonzero(row) for row in design]


def packed(targets: Ints, cap: int) -> list[Ints]:
    """The targets in as few groups of at most `cap` as can be, of even sizes."""
    return np.array_split(targets, -(-len(targets) // cap)) if len(targets) else []
