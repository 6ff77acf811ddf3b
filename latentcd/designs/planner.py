"""`plan`: the fewest experiments that identify a linear system."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..study.experiment import Kind
from ..study.intervention import as_interventions
from ..study.knowledge import Knowledge
from ..study.names import Names, as_names, listed
from .fixed import fewest, fixed_groups, source
from .goal import Goal, Tests, as_variables
from .plans import Plan
from .remaining import Situation


def plan(
    variables: int | Iterable[Any],
    kind: Kind = "randomized",
    max_targets: int | None = None,
    confounders: bool = True,
    *,
    locate: bool = True,
    tests: Tests = "correlation",
    off_limits: Names = (),
    done: Iterable[Any] = (),
    knowledge: Knowledge | None = None,
) -> Plan:
    """Choose experiments that identify the system, whatever its graph (thesis, section 3.3).

    Parameters
    ----------
    variables
        Their names, or their number (they are then x1, x2, ...).
    kind
        What can be done to a variable: "randomized", "clamped", "shifted" or "instruments", as in
        `Experiment`. Clamping or shifting more targets at once adds no information, so those
        kinds take an experiment per variable and a baseline.
    max_targets
        The most variables that one experiment can intervene on.
    confounders
        Whether hidden common causes may exist. Without them fewer experiments do, for
        `latentcd.independence.discover`.
    locate
        Whether to find the confounded pairs as well as the edges.
    tests
        "correlation" is what `discover` does, and needs a linear system. With confounders, "independence"
        gives Strategy 3.3.7: all variables but one are randomized, for each in turn.
    off_limits
        Variables that cannot be intervened on.
    done
        Experiments already run: `Experiment` objects, a plan, or dicts of roles. Only the rest is planned.
    knowledge
        What is known beforehand, and so needs no experiment.

    Examples
    --------
    >>> plan(["a", "b", "c"]).targets
    [['a'], ['b'], ['c']]
    >>> len(plan(50)), len(plan(50, confounders=False)), len(plan(50, "instruments"))
    (8, 6, 1)
    """
    goal = Goal(as_variables(variables), kind, max_targets, bool(confounders), bool(locate), tests)
    off_limits, done = as_names(off_limits), list(done)
    if off_limits or done or knowledge is not None:
        situation = Situation.of(goal, done, knowledge, off_limits)
        steps = situation.remaining()
        left, bound = situation.undetermined_after(steps), None
        claim = f"{'With the experiments already done, this' if done else 'This'} identifies {_aim(goal)}"
        claim += ", except as listed below." if len(left) else "."
        untouched = not any(set(step.targets) & set(off_limits) for step in as_interventions(done))
        if (
            goal.confounders
            and untouched
            and knowledge is None
            and 0 < len(off_limits) < len(goal.variables) - 1
        ):
            claim += (
                f" An analysis without {listed(off_limits)} determines the rest, with paths through what is "
                "left out counted as edges or confounders."
            )
    else:
        steps = goal.interventions(fixed_groups(goal))
        left, bound = pd.DataFrame(columns=["kind", "var1", "var2", "reason"]), fewest(goal, len(steps))
        claim = f"This identifies {_aim(goal)} ({source(goal)}). "
        claim += "No plan is shorter." if bound == len(steps) else f"No plan has fewer than {bound}."
    return Plan(goal.variables, kind, steps, f"{claim} {_assumptions(goal)}", bound, left)


def _aim(goal: Goal) -> str:
    among = f"among the {len(goal.variables):,} variables"
    if goal.locates:
        return f"every edge and every confounded pair {among}"
    return f"every edge {among}{', despite any confounders' * goal.confounders}"


def _assumptions(goal: Goal) -> str:
    if goal.two_tests:
        return (
            "It assumes no hidden common cause, no feedback and no cancelling paths, and is for "
            "latentcd.independence.discover."
        )
    if goal.all_but_one:
        return "It does not assume a linear system, and does not locate the confounders."
    means = " whose other mechanisms and baseline stay the same across experiments" * goal.by_means
    return f"It assumes a linear system{means}."
