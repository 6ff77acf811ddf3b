"""The thesis's tables of intervention sets and its bounds on their number, against the pair conditions."""

from collections.abc import Iterable, Sequence
from itertools import combinations, count, product
from math import ceil, comb, log2
from typing import Any

import numpy as np

from ..arrays import Mask
from ..designs.needs import Needs
from ..designs.planner import plan
from .check import ASSUMING, Finding, assuming, check, misprint
from .correlation_bounds import NAMES, confounded_or_not
from .recovery import alike, recovers, trial_models

Sets = Sequence[Iterable[Any]]

SEVEN = [{1, 2, 3}, {1, 4, 5}, {2, 4, 6}], [{1, 2, 3}, {2, 4, 5}, {3, 4, 6}]
TABLE: list[tuple[int, Sets]] = [
    (7, SEVEN[0]),
    (7, SEVEN[1]),
    (8, [{1, 2, 3, 4}, {1, 2, 5, 6}, {1, 3, 5, 7}, set()]),
    (8, [*SEVEN[0], {7}]),
    (15, [range(1, 8), {1, 2, 3, 8, 9, 10, 11}, {1, 4, 5, 8, 9, 12, 13}, range(2, 15, 2)]),
]
SIX = [{1, 2, 3}, {3, 4, 5}, {5, 6, 1}, {2, 4, 6}]
TWENTY_FOUR: Sets = [
    *(range(first, first + 4) for first in range(1, 21, 4)),
    *({1, 5, 9, 13}, {17, 21, 2, 6}, {10, 14, 18, 22}, {3, 7, 11, 15}, {19, 23}),
]


def as_mask(n: int, sets: Sets) -> Mask:
    """A row per set of variables, which are numbered from 1."""
    return np.array([[i in chosen for i in range(1, n + 1)] for chosen in sets])


def planned(n: int, **options: Any) -> Mask:
    return as_mask(n, plan(range(1, n + 1), **options).targets)


def lacking(design: Mask, *, together: bool = True, spare: int = 0) -> Mask:
    """The pairs that miss more than `spare` of their tests."""
    pairs = ~np.eye(design.shape[1], dtype=bool)
    return Needs(pairs, pairs & together, pairs * spare).after(design, ~design).lacking() > 0


def suffices(design: Mask) -> bool:
    """The condition of Strategy 3.3.5: two different tests of every pair."""
    return not lacking(design, spare=1).any()


def most_variables(m: int, cap: float = np.inf, **condition: Any) -> int:
    """The most variables that m experiments can serve, by an exact search over all sets of codes."""
    from scipy.optimize import LinearConstraint, milp

    codes = np.array(list(product([False, True], repeat=m))).T
    clashes = np.argwhere(np.triu(lacking(codes, **condition)))
    at_most_one = LinearConstraint(np.eye(2**m)[clashes].sum(1), ub=1)
    rules = [at_most_one, LinearConstraint(codes, ub=cap)]
    return round(-milp(-np.ones(2**m), integrality=1, bounds=(0, 1), constraints=rules).fun)


def limited_bound(n: int, cap: int) -> float:
    return n / cap - 1 + n / (2 * cap) * log2(cap)


@check(
    "codes-ceiling",
    "Theorem 3.3.4 as restated in Lemma A.1.9",
    "ceil(log2 N) + 1 experiments are necessary in the worst case, without confounders. The theorem in the "
    "main text has floor(log2 N) + 1.",
    expected="misprint",
)
def ceiling() -> Finding:
    design = planned(7, confounders=False)
    short = np.triu(lacking(design, spare=1)).sum()
    fewer = not short and len(design) < ceil(log2(7)) + 1
    seen = f"For N = 7 that is 4. The plan has {len(design)}, and leaves {short} pairs short of two tests."
    least = next(m for m in count(1) if most_variables(m, spare=1) >= 7)
    return misprint((not fewer, seen), (least == (7).bit_length(), f"By exact search it takes {least}."))


@check(
    "codes-floor",
    "Theorem 3.3.4, Strategy 3.3.5",
    "floor(log2 N) + 1 experiments can give every pair two different tests, and fewer cannot.",
)
def floor() -> Finding:
    designs = [planned(n, confounders=False) for n in range(2, 130)]
    good = sum(suffices(design) and len(design) == design.shape[1].bit_length() for design in designs)
    most = [most_variables(m, spare=1) for m in range(1, 7)]
    return good == len(designs) and most == [2**m - 1 for m in range(1, 7)], (
        f"{good} of the {len(designs)} plans for N = 2 to 129 do so at that length. By exact search, "
        f"1 to 6 experiments serve at most {most} variables."
    )


@check(
    "printed-sets",
    "Strategy 3.3.5",
    "The printed sets for N = 7, 8 and 15, and the binary table of Lemma A.1.7, meet its conditions.",
)
def printed_sets() -> Finding:
    printed = sum(suffices(as_mask(n, sets)) for n, sets in TABLE)
    sizes = range(2, 130)
    binary = sum(suffices(np.arange(n) >> np.arange(n.bit_length())[:, None] & 1 == 1) for n in sizes)
    return (printed, binary) == (len(TABLE), len(sizes)), (
        f"{printed} of the {len(TABLE)} printed designs do, and the table does for {binary} of the "
        f"{len(sizes)} sizes from 2 to 129."
    )


def cantor_design(n: int) -> Mask:
    """Set k, from 0, holds the i that fall in the first half of one of 2^k equal parts of (0, N]."""
    return np.array([(np.arange(1, n + 1) * 2 ** (k + 1) - 1) // n % 2 == 0 for k in range(n.bit_length())])


@check(
    "cantor-sets",
    "Strategy 3.3.5",
    "The first set and the Cantor rule for k > 2 meet its conditions. Its table applies the rule from k = 2.",
    expected="misprint",
)
def cantor_sets() -> Finding:
    def valid(designs: list[Mask], setting: str) -> Finding:
        good = sum(map(suffices, designs))
        return good == len(designs), f"{setting} they do for {good} of the {len(designs)} sizes from 2 to 64."

    designs = [cantor_design(n) for n in range(2, 65)]
    return misprint(
        valid([np.delete(design, 1, 0) for design in designs], "With no second set"),
        valid(designs, "With it"),
    )


@check(
    "seven-differ",
    "Strategy 3.3.5",
    "The two printed designs for N = 7 are not equal up to renaming.",
    expected="false",
)
def seven_differ() -> Finding:
    first, second = (as_mask(7, sets).T.tolist() for sets in SEVEN)
    if sorted(first) != sorted(second):
        return True, "Their variables have different codes."
    return False, f"Renaming 1 to 7 as {[second.index(code) + 1 for code in first]} turns one into the other."


def _six(_: Any = None) -> list[dict[str, Any]]:
    return [{"randomized": [NAMES[i - 1] for i in sorted(chosen)]} for chosen in SIX]


@check(
    "six-sets-confounders",
    "Strategy 3.3.19",
    "The four printed sets for N = 6 meet its conditions, assuming that only the observed structure is "
    "sought, which is what the text offers them for.",
    expected=ASSUMING,
)
def six_confounders() -> Finding:
    design = as_mask(6, SIX)
    unmet = int(lacking(design, together=False).sum())
    missed = [(NAMES[i], NAMES[j]) for i, j in np.argwhere(np.triu(lacking(design)))]
    same, seen = alike(*confounded_or_not("x1", "x4", NAMES), _six(), {})
    example = f"They never leave {missed} free together. Take x1 -> x4 with and without a confounder. {seen}"
    return assuming(
        (not unmet, f"{unmet} pairs lack an experiment that moves one and leaves the other free."),
        (not (missed and same), example),
    )


@check("six-sets-edges", "Strategy 3.3.19", "Those four sets find the edges of a linear model.")
def six_edges() -> Finding:
    return recovers(trial_models([6]), _six, confounders=False)


@check(
    "open-question",
    "Strategy 3.3.19",
    "Its open question has exact answers: m experiments find the edges of C(m, floor(m/2)) variables "
    "(Sperner), and the confounders too of C(m, floor(m/2) + 1) (Milner). The plans attain both.",
)
def open_question() -> Finding:
    holds, seen = True, []
    for locate, what in ((False, "edges"), (True, "confounders")):
        most = {m: most_variables(m, together=locate) for m in range(3, 7)}
        holds &= list(most.values()) == [comb(m, m // 2 + locate) for m in most]
        for m, n in most.items():
            fits, beyond = planned(n, locate=locate), planned(n + 1, locate=locate)
            holds &= (len(fits), len(beyond)) == (m, m + 1) and not lacking(fits, together=locate).any()
        seen.append(f"{list(most.values())} variables for the {what}")
    return holds, (
        f"By exact search, 3 to 6 experiments serve at most {' and '.join(seen)}. "
        f"The formulas and the plans {'agree' if holds else 'do not agree'} with that."
    )


@check(
    "limited-sets",
    "Theorem 3.3.29",
    "Without confounders and with at most k < N/2 targets each, N/k - 1 + N/(2k) log2 k experiments suffice. "
    "A footnote to the proof takes the ceiling where that is no integer.",
    expected="misprint",
)
def limited_as_printed() -> Finding:
    sets = [chosen for size in range(3) for chosen in combinations(range(1, 7), size)]
    designs = list(combinations(as_mask(6, sets), int(limited_bound(6, 2))))
    good = sum(suffices(np.array(design)) for design in designs)
    seen = (
        f"For N = 6 and k = 2 that is {limited_bound(6, 2)}. Of all {len(designs)} designs with no more "
        f"experiments, {good} test every pair twice."
    )
    design = planned(6, confounders=False, max_targets=2)
    valid = suffices(design) and design.sum(1).max() <= 2
    meant = f"The plan has {len(design)} experiments, and is {'' if valid else 'not '}valid."
    return misprint((good > 0, seen), (bool(valid and len(design) <= ceil(limited_bound(6, 2))), meant))


@check(
    "limited-sets-corrected",
    "Theorem 3.3.29",
    "Its ceiling suffices, as its footnote says, but is not tight.",
)
def limited() -> Finding:
    cases = [(n, cap) for n in range(3, 41) for cap in range(1, (n + 1) // 2)]
    designs = {(n, cap): planned(n, confounders=False, max_targets=cap) for n, cap in cases}
    saved = [
        ceil(limited_bound(n, cap)) - len(design)
        for (n, cap), design in designs.items()
        if suffices(design) and design.sum(1).max() <= cap
    ]
    printed = suffices(as_mask(24, TWENTY_FOUR)) and len(TWENTY_FOUR) == len(designs[24, 4])
    return len(saved) == len(cases) and min(saved) >= 0 and max(saved) > 0 and printed, (
        f"Of {len(cases)} cases up to N = 40, {sum(s >= 0 for s in saved)} have a valid plan within the "
        f"ceiling and {sum(s > 0 for s in saved)} a shorter one. The ten printed sets for N = 24 and k = 4 "
        f"are {'' if printed else 'not '}valid and as short as the plan."
    )
