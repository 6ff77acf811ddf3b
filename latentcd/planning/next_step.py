"""The experiment to run next, given a result."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Mask
from ..estimators.estimate import Status
from ..results.prose import counted
from ..simulation.intervention import Intervention
from ..study.design import Design
from ..study.experiment import KINDS, Kind
from ..study.names import Name, Names, listed
from .goal import Goal
from .plans import wrapped
from .remaining import Situation

if TYPE_CHECKING:
    from ..results.result import Result

TOO_WEAK = (Status.WEAK, Status.AMBIGUOUS, Status.TOO_FEW)


@dataclass(frozen=True, init=False, repr=False)
class NextExperiment(Intervention):
    """An `Intervention` with the reason to run it.

    Attributes
    ----------
    reason
        Why this one, in words.
    remaining
        The experiments in the plan that it begins, itself included.
    repeats
        The place in the study of the experiment that it repeats, from 0; None if it is a new one.
    """

    reason: str
    remaining: int
    repeats: int | None

    def __init__(
        self, roles: dict[str, Any], reason: str, remaining: int, repeats: int | None = None
    ) -> None:
        super().__init__(**roles)
        vars(self).update(reason=reason, remaining=remaining, repeats=repeats)

    def __repr__(self) -> str:
        verbs = {"Randomize": self.randomized, "Clamp": self.clamped, "Shift": self.shifted}
        verbs["Put instruments on"] = tuple(t for t in self.targets if t not in self.sizes)
        actions = [f"{verb} {listed(names, len(names))}." for verb, names in verbs.items() if names]
        return wrapped(" ".join([*(actions or ["Observe passively."]), self.reason]))


def next_experiment(
    result: "Result", kind: Kind | None, max_targets: int | None, off_limits: Names
) -> NextExperiment | None:
    """See `Result.next_experiment`."""
    design, estimate = result.setup.design.known, result.estimate
    goal = Goal(result.variables, kind or _usual_kind(design), max_targets)
    movable = goal.movable(off_limits)
    known = result.setup.knowledge.constraints(result.variables)
    known = replace(known, allowed=known.allowed & (estimate.edges.status != Status.AGAINST_ORDER))
    statuses = np.array([estimate.edges.status, estimate.confounders.status])
    weak = np.isin(statuses, TOO_WEAK)
    open_ = statuses >= Status.NEVER_FREE
    edges, pairs = open_.sum((1, 2))
    if open_.any() and (steps := Situation(goal, design, known, movable).remaining()):
        reason = (
            f"It begins a plan of {counted(len(steps), 'experiment')}, the shortest found for what is "
            f"undetermined: {counted(edges, 'edge')} and {counted(pairs // 2, 'confounder')}."
        )
        return NextExperiment(steps[0].roles, reason, len(steps))
    return _best_repeat(result, weak[0], weak[1], movable, max_targets) if weak.any() else None


def _usual_kind(design: Design) -> Kind:
    """The kind that the study has used most, or "randomized" if it is passive."""
    return KINDS[
        np.argmax([m.sum() for m in (design.randomized, design.clamped, design.shifted, design.pushed)])
    ]


def _best_repeat(
    result: "Result", edges: Mask, pairs: Mask, movable: Mask, max_targets: int | None
) -> NextExperiment | None:
    """The experiment whose repeat most shrinks the variances of the weak `edges` and `pairs`.

    A test's variance is taken as inverse to the rows that bear on it. Tests that are nearer to a finding
    weigh more, as more rows are likelier to settle them.
    """
    design, samples = result.setup.design, result.setup.labels.experiments
    targets, rows = ~design.free | design.pushed, np.array([sample.used for sample in samples], float)
    effects, causes = np.nonzero(edges)
    first, second = np.nonzero(np.triu(pairs))
    bears = np.hstack(
        [targets[:, causes] & design.free[:, effects], design.free[:, first] & design.free[:, second]]
    )
    estimate = result.estimate
    statistics = np.append(estimate.edges.statistic[edges], estimate.confounders.statistic[first, second])
    # A confounder is told from an edge by the interventions, so rows that just show the link count little.
    weight = (1 + np.minimum(np.nan_to_num(statistics) ** 2, 9)) * np.repeat(
        [1, 0.1], [len(causes), len(first)]
    )
    bears[design.unknown] = False
    gain = bears @ (weight / (rows @ bears + np.median(rows)))
    gain[targets[:, ~movable].any(1) | (targets.sum(1) > (max_targets or np.inf))] = 0
    if not gain.any():
        return None
    k = int(gain.argmax())
    reason = (
        f"This repeats experiment {samples[k].name}, which bears on {bears[k].sum()} of the "
        f"{counted(bears.shape[1], 'question')} that the data are too weak to settle."
    )

    def named(marked: Mask) -> list[Name]:
        return [result.variables[i] for i in np.flatnonzero(marked)]

    roles: dict[str, Any] = {kind: named(getattr(design, kind)[k]) for kind in KINDS[:3]}
    roles["instruments"] = dict(zip(samples[k].instruments, map(named, design.instruments[k]), strict=True))
    return NextExperiment(roles, reason, 1, k)
