"""The experiment to run next, given a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Mask
from ..designs.goal import Goal
from ..designs.plans import wrapped
from ..designs.remaining import Situation
from ..estimators.estimate import Posterior, Status
from ..estimators.identification import design_that_worked, find_inputs, identify
from ..study.design import Design
from ..study.experiment import KINDS, Kind
from ..study.instruments import Instruments
from ..study.intervention import Intervention
from ..study.names import Name, Names, listed
from .prose import counted

if TYPE_CHECKING:
    from .result import Result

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
    design, estimate, posterior = result.setup.design, result.estimate, result.estimate.posterior
    goal = Goal(result.variables, kind or _usual_kind(design), max_targets)
    movable = goal.movable(off_limits)
    known = result.setup.knowledge.constraints(result.variables)
    causes = np.array([name not in result.readouts for name in result.variables])
    known = replace(known, allowed=known.allowed & causes & (estimate.edges.status != Status.AGAINST_ORDER))
    worked = design_that_worked(design, posterior.targets if posterior else [])
    # The first layer is for the edges, and the second for the confounders.
    statuses = np.array([estimate.edges.status, estimate.confounders.status])
    weak, open_ = np.isin(statuses, TOO_WEAK), statuses >= Status.NEVER_FREE
    unproven = np.zeros_like(open_)
    if posterior is not None:
        strict = identify(worked, known)
        unproven = np.array([strict.edges, strict.confounders]) >= Status.NEVER_FREE
        # More rows cannot choose between equivalent structures; they can once both ends have been moved.
        separates = Instruments.of(worked).separates
        weak &= ~unproven | (separates & separates.T)
    if (open_ | unproven).any() and (steps := Situation(goal, worked, known, movable).remaining()):
        step, aim = (steps[0], []) if posterior is None else _most_telling(result, posterior, worked, steps)
        reason = " ".join([*aim, *_about_plan(result, worked, steps, open_ | unproven)])
        return NextExperiment(step.roles, reason, len(steps))
    return _best_repeat(result, worked, weak[0], weak[1], movable, max_targets) if weak.any() else None


def _most_telling(
    result: "Result", posterior: Posterior, worked: Design, steps: Sequence[Intervention]
) -> tuple[Intervention, list[str]]:
    """The step of the plan that tests the most links of unknown kind, and then the most sparsity findings.

    A sentence on what it tests comes with it. A step tests a link if it is the first to move one end alone
    while the other is free. The baseline of a plan of clamps or shifts stays first, since the other steps are
    compared with it.
    """
    edges, pairs = result.estimate.edges, result.estimate.confounders
    ambiguous = edges.undetermined | edges.undetermined.T | pairs.undetermined
    sparse_edges = edges.found & ~posterior.edges_by_design
    sparse_pairs = np.triu(pairs.found & ~posterior.pairs_by_design)
    planned, untested = Design.of(steps, result.variables), ~Instruments.of(worked).separates
    gains = []
    for free, pushed in zip(planned.free, planned.pushed, strict=True):
        tested = np.outer(free, ~free | pushed) & untested
        tested |= tested.T
        findings = (tested & sparse_edges).sum() + (tested & sparse_pairs).sum()
        gains.append((int(np.triu(tested & ambiguous).sum()), int(findings)))
    needs_baseline = planned.displaced.any() and not steps[0].targets
    k = 0 if needs_baseline else gains.index(max(gains))

    links, findings = gains[k]
    aims = [f"{counted(links, 'link')} of undetermined kind"] * bool(links)
    aims += [f"{counted(findings, 'finding')} that only sparsity supports"] * bool(findings)
    return steps[k], [f"It tests {' and '.join(aims)}."] if aims else []


def _about_plan(result: "Result", worked: Design, steps: Sequence[Intervention], open_: Mask) -> list[str]:
    edges, pairs = open_.sum((1, 2))
    what = "is undetermined" if result.estimate.posterior is None else "the design does not yet settle"
    sentences = [
        f"It begins a plan of {counted(len(steps), 'experiment')}, the shortest found for what {what}: "
        f"{counted(edges, 'edge')} and {counted(pairs // 2, 'confounder')}."
    ]
    if (freed := find_inputs(worked) & ~find_inputs(Design.of(steps, result.variables))).any():
        sentences.append(
            f"So far every experiment has set {listed(compress(result.variables, freed))}. This plan does "
            "not, and so it covers the causes there too."
        )
    if (lost := np.any(_lost_targets(result.setup.design, worked), 0)).any():
        sentences.append(
            f"An intervention on {listed(compress(result.variables, lost))} failed, or did not show in its "
            "target's reading, and counts as not done."
        )
    return sentences


def _targets(design: Design) -> Mask:
    return ~design.free | design.pushed


def _lost_targets(design: Design, worked: Design) -> Mask:
    return _targets(design) & ~_targets(worked)


def _usual_kind(design: Design) -> Kind:
    """The kind that the study has used most, or "randomized" if it is passive."""
    return KINDS[
        np.argmax([m.sum() for m in (design.randomized, design.clamped, design.shifted, design.pushed)])
    ]


def _best_repeat(
    result: "Result", worked: Design, edges: Mask, pairs: Mask, movable: Mask, max_targets: int | None
) -> NextExperiment | None:
    """The experiment whose repeat most shrinks the variances of the weak `edges` and `pairs`.

    A test's variance is taken as inverse to the rows that bear on it. Tests that are nearer to a finding
    weigh more, as more rows are likelier to settle them. An experiment with an unknown or a failed target
    bears on nothing.
    """
    design, samples = result.setup.design, result.setup.labels.experiments
    targets, rows = _targets(design), np.array([sample.used for sample in samples], float)
    effects, causes = np.nonzero(edges)
    first, second = np.nonzero(np.triu(pairs))
    bears = np.hstack(
        [targets[:, causes] & design.free[:, effects], design.free[:, first] & design.free[:, second]]
    )
    bears[design.unknown | _lost_targets(design, worked).any(1)] = False
    estimate = result.estimate
    statistics = np.append(estimate.edges.statistic[edges], estimate.confounders.statistic[first, second])
    # A confounder is told from an edge by the interventions, so rows that just show the link count little.
    weight = (1 + np.minimum(np.nan_to_num(statistics) ** 2, 9)) * np.repeat(
        [1, 0.1], [len(causes), len(first)]
    )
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
