"""Section 3.3.3: how many experiments a linear model with confounders needs."""

from collections.abc import Sequence
from typing import Any

from ..designs.planner import plan
from ..simulation import LinearSEM
from .check import Finding, check
from .recovery import alike, both, recovers, trial_models

NAMES = ["x1", "x2", "x3", "x4", "x5", "x6"]
TWINS = "An edge x1 -> x2 of 0.5 is set against a confounder of 0.5 with no edge"


def edge_or_confounder() -> tuple[LinearSEM, LinearSEM]:
    """Two models that only an experiment that moves x1 and leaves x2 free tells apart."""
    edge = LinearSEM({("x1", "x2"): 0.5}, variables=NAMES)
    return edge, LinearSEM({}, {("x1", "x2"): 0.5}, variances={"x2": 1.25}, variables=NAMES)


def confounded_or_not(first: str, second: str, names: Sequence[str]) -> tuple[LinearSEM, LinearSEM]:
    """Two models that only an experiment that leaves the pair free tells apart."""
    edges = {(first, second): 0.5}
    return LinearSEM(edges, variables=names), LinearSEM(edges, {(first, second): 0.4}, variables=names)


def halves(names: Sequence[Any]) -> list[dict[str, Any]]:
    """The thesis's construction: for each binary digit, the variables with a 1 there, and the others."""
    digits = range((len(names) - 1).bit_length())
    return [
        {"randomized": [name for i, name in enumerate(names) if i >> digit & 1 == side]}
        for digit in digits
        for side in (0, 1)
    ]


def lengths(sizes: range, expected: Any, **options: Any) -> Finding:
    """Whether the plans for these numbers of variables have the `expected` number of experiments."""
    found = [len(plan(n, **options)) for n in sizes]
    return found == [expected(n) for n in sizes], f"The plans for N = {sizes[0]} to {sizes[-1]} have {found}."


@check(
    "linear-single-edges",
    "Theorem 3.3.14, Strategy 3.3.16",
    "In a linear model, N single structural interventions suffice to find the edges despite confounders.",
)
def single_edges() -> Finding:
    return both(
        recovers(
            trial_models(range(2, 8)), lambda v: plan(v, max_targets=1, locate=False), confounders=False
        ),
        lengths(range(2, 8), lambda n: n, max_targets=1, locate=False),
    )


@check(
    "linear-single-necessary",
    "Theorem 3.3.14",
    "In the worst case, fewer than N single structural interventions leave an edge undetermined.",
)
def single_necessary() -> Finding:
    smaller = [{}, *({"randomized": name} for name in NAMES[1:])]
    holds, seen = alike(*edge_or_confounder(), smaller, {"randomized": "x1"})
    return holds, f"{TWINS}, passively and under each single intervention but that on x1. {seen}"


@check(
    "linear-single-confounders",
    "Theorem 3.3.15",
    "In a linear model, N single structural interventions locate the confounders. No least N is stated.",
    expected="false",
)
def single_confounders_as_printed() -> Finding:
    singles = [{"randomized": name} for name in NAMES[:2]]
    same, seen = alike(*confounded_or_not("x1", "x2", NAMES[:2]), singles, {})
    return (
        not same,
        f"For N = 2, take x1 -> x2 with and without a confounder, under both interventions. {seen}",
    )


@check(
    "linear-single-confounders-corrected",
    "Theorem 3.3.15",
    "They do so from N = 3 on; N = 2 needs a third, passive experiment.",
)
def single_confounders() -> Finding:
    return both(
        recovers(trial_models(range(2, 8)), lambda v: plan(v, max_targets=1), confounders=True),
        lengths(range(2, 8), lambda n: max(n, 3), max_targets=1),
    )


@check(
    "linear-multiple-edges",
    "Theorem 3.3.17, Strategy 3.3.19",
    "In a linear model with confounders, 2 ceil(log2 N) experiments with multiple structural interventions "
    "suffice to find the edges.",
)
def multiple_edges() -> Finding:
    return recovers(trial_models([2, 4, 6, 9, 16]), halves, confounders=False)


@check(
    "linear-multiple-confounders", "Theorem 3.3.18", "One more, passive experiment locates the confounders."
)
def multiple_confounders() -> Finding:
    return recovers(trial_models([2, 4, 6, 9, 16]), lambda v: [*halves(v), {}], confounders=True)


@check(
    "linear-pair-conditions",
    "Strategy 3.3.19",
    "Each variable must be moved while each other is free, and each pair must be left free together.",
)
def pair_conditions() -> Finding:
    subsets = [[name for i, name in enumerate(NAMES) if code >> i & 1] for code in range(2 ** len(NAMES))]
    never_apart = [{"randomized": s} for s in subsets if "x1" not in s or "x2" in s]
    never_together = [{"randomized": s} for s in subsets if "x1" in s or "x2" in s]
    return both(
        (True, f"{TWINS}, in all {len(never_apart)} experiments that do not move x1 with x2 free."),
        alike(*edge_or_confounder(), never_apart, {"randomized": "x1"}),
        (
            True,
            f"That edge is taken with and without a confounder, in all {len(never_together)} that set one.",
        ),
        alike(*confounded_or_not("x1", "x2", NAMES), never_together, {}),
    )


@check(
    "linear-shortest-plans",
    "Strategy 3.3.19",
    "The shortest designs that meet its conditions also find the edges and the confounders.",
)
def shortest_plans() -> Finding:
    return recovers(trial_models([3, 4, 5, 10, 15]), plan, confounders=True)


@check(
    "linear-single-instruments",
    "Theorem 3.3.20",
    "In a linear model, N single parametric interventions suffice to find the edges and confounders, and in "
    "the worst case fewer do not.",
)
def single_instruments() -> Finding:
    smaller = [{}, *({"instruments": {"z": name}} for name in NAMES[1:])]
    return both(
        recovers(
            trial_models(range(2, 8)), lambda v: plan(v, "instruments", max_targets=1), confounders=True
        ),
        lengths(range(2, 8), lambda n: n, kind="instruments", max_targets=1),
        (True, f"{TWINS}, with an instrument on each variable but x1 in turn."),
        alike(*edge_or_confounder(), smaller, {"instruments": {"z": "x1"}}),
    )


@check(
    "linear-all-instruments",
    "Theorems 3.3.21 and 3.3.22, Strategy 3.3.23",
    "In a linear model, one experiment with an instrument on every variable gives the edges and confounders.",
)
def all_instruments() -> Finding:
    return both(
        recovers(trial_models([2, 3, 5, 8, 12]), lambda v: plan(v, "instruments"), confounders=True),
        lengths(range(2, 8), lambda n: 1, kind="instruments"),
    )


@check(
    "linear-all-instruments-necessary",
    "Theorems 3.3.21 and 3.3.22",
    "Passive data do not suffice, nor do instruments on all variables but one.",
)
def all_instruments_necessary() -> Finding:
    smaller = [{}, {"instruments": {f"z_{name}": name for name in NAMES[1:]}}]
    holds, seen = alike(*edge_or_confounder(), smaller, {"instruments": {"z": "x1"}})
    return holds, f"{TWINS}, passively and with instruments on all variables but x1. {seen}"
