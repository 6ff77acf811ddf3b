"""What is undetermined, grouped by what the study lacks, and the experiment that bears on most of it."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..arrays import Ints, Mask
from ..estimators.estimate import Estimate, Status
from ..study.design import Design
from ..study.names import Name, listed
from .prose import counted, joined

MOST_EXAMPLES = 6


class Gap(NamedTuple):
    """Why links are undetermined. `sentence` names the variable in the given `role` of each link, if any."""

    sentence: str
    role: str = ""


GAPS = {
    Status.NOT_MOVED: Gap("No experiment moves {} while leaving the effect free", "cause"),
    Status.MEDIATOR: Gap(
        "The effect may pass through {}, and no intervention tells those paths apart", "blamed"
    ),
    Status.ENTANGLED: Gap("No experiment or instrument moves {} alone, with a baseline to compare", "cause"),
    Status.WEAK: Gap("The interventions or instruments for {} are too weak, or disagree", "cause"),
    Status.NEVER_FREE: Gap("No experiment leaves {} free of intervention", "effect"),
    Status.AMBIGUOUS: Gap(
        "Linked, but several structures fit alike and the experiments do not tell them apart"
    ),
    Status.TOO_FEW: Gap("There are too few rows or clusters to estimate the noise"),
    Status.LOOP: Gap("A feedback loop bears on the causes of {}, and this method allows none", "effect"),
    Status.UNKNOWN_CAUSES: Gap(
        "Some direct effects on {} are undetermined, so what they leave is unknown", "blamed"
    ),
    Status.NEVER_TOGETHER: Gap("No experiment leaves both variables free"),
}


def describe_gaps(estimate: Estimate, names: Sequence[Name]) -> list[str]:
    """A sentence for each reason, with the variables at issue, the number of links and the first of them."""
    lines = []
    for status, gap in GAPS.items():
        edges = np.nonzero((estimate.edges.status == status).T)
        pairs = np.nonzero(np.triu(estimate.confounders.status == status))
        counts = [
            counted(len(at[0]), kind) for at, kind in ((edges, "edge"), (pairs, "confounder")) if len(at[0])
        ]
        if not counts:
            continue
        blamed = np.append(estimate.edges.blame.T[edges], estimate.confounders.blame[pairs])
        roles = {
            "cause": np.append(edges[0], pairs[0]),
            "effect": np.append(edges[1], pairs[1]),
            "blamed": blamed,
        }
        at_issue = roles.get(gap.role, np.zeros(0, int))
        weights = np.bincount(at_issue[at_issue >= 0], minlength=len(names))
        if status == Status.MEDIATOR:  # Only the first of the possible mediators is blamed.
            weights = np.maximum(weights, _mediated(estimate.edges.status))
        commonest = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        if status == Status.AMBIGUOUS:
            ends = np.argwhere(np.triu(linked_pairs(estimate)))
            counts, total = [counted(len(ends), "pair")], len(ends)
            links = chain(f"{names[a]} -- {names[b]}" for a, b in ends)
        else:
            total = len(blamed)
            links = chain(
                (f"{names[a]} -> {names[b]}" for a, b in zip(*edges, strict=True)),
                (f"{names[a]} <-> {names[b]}" for a, b in zip(*pairs, strict=True)),
            )
        sentence = gap.sentence.format(listed(names[i] for i in commonest) or "another variable")
        lines.append(f"{sentence}: {' and '.join(counts)} ({joined(links, MOST_EXAMPLES, total)}).")
    return lines


def linked_pairs(estimate: Estimate) -> Mask:
    """N x N: the pairs that are linked in a way that is undetermined."""
    open_ = (estimate.edges.status == Status.AMBIGUOUS) | (estimate.confounders.status == Status.AMBIGUOUS)
    return open_ | open_.T


def suggest_experiment(estimate: Estimate, design: Design, names: Sequence[Name]) -> str:
    """The experiment on one variable, or the passive one, that the most undetermined links wait for.

    Some of those links may wait for another as well. It is a count and not a plan, and costs no search.
    """
    edges, pairs = estimate.edges.status, estimate.confounders.status
    no_baseline = (edges == Status.ENTANGLED) & (estimate.edges.blame < 0)
    waiting = (np.isin(edges, (Status.NOT_MOVED, Status.ENTANGLED, Status.WEAK)) & ~no_baseline).sum(0)
    waiting += _mediated(edges)
    unclear = edges == Status.AMBIGUOUS
    waiting += unclear.sum(0) + unclear.sum(1) + (pairs == Status.AMBIGUOUS).sum(0)
    passive = ((edges == Status.NEVER_FREE) | no_baseline).sum() + np.triu(
        pairs == Status.NEVER_TOGETHER
    ).sum()
    best = int(np.lexsort((design.moved, -waiting))[0])
    if not (most := max(passive, waiting[best])):
        return ""
    if passive == most:
        what = "A passive experiment"
    else:
        article = "A further or stronger" if design.moved[best] else "An"
        what = f"{article} intervention on {names[best]!r} alone"
        if ties := (waiting == most).sum() - 1:
            what += f", or on {'one of ' * bool(ties > 1)}{counted(ties, 'other variable')} like it,"
    total = estimate.edges.undetermined.sum() + np.triu(estimate.confounders.undetermined).sum()
    return (
        f"{what} would help most: it bears directly on {most:,} of the {counted(total, 'undetermined link')}."
    )


def _mediated(edges: Ints) -> Ints:
    """For each variable that is not moved, the number of undetermined edges that it may mediate."""
    mediated = edges == Status.MEDIATOR
    causes = mediated.any(0)
    upstream = (edges[:, causes] >= Status.NOT_DETECTED).astype(np.float32)
    between = mediated[:, causes].astype(np.float32) @ upstream.T
    return (between * (edges == Status.NOT_MOVED)).sum(0, dtype=float).astype(int)
