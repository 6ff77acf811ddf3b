"""A short structural design for whatever needs are left.

The least such design is a hard covering problem, so several are built, the shortest is kept, and a local
search tries to shorten it.
"""

from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np

from ..arrays import Mask
from .codes import antichain_design, distinct_design
from .needs import Needs

# The limits of the local search, which keep it to about a second.
MOST_CODES = 1024
MOST_MOVES = 400
MOST_SEARCHED = 300  # variables


def shortest_design(needs: Needs, cap: int, at_least: int = 1) -> Mask:
    """A design that meets `needs` with at most `cap` targets at a time. None is shorter than `at_least`."""
    n = len(needs.apart)
    if not needs.lacking().any():
        return np.zeros((0, n), bool)
    best = None
    for design in _candidates(needs, cap):
        if needs.met_by(design):
            design = _without_redundant(design, needs)
            best = design if best is None or len(design) < len(best) else best
            if len(best) <= at_least:
                break
    assert best is not None
    while n <= MOST_SEARCHED and len(best) > max(at_least, 1):
        if (shorter := _one_fewer(best, needs, cap)) is None:
            break
        best = _without_redundant(shorter, needs)
    return best


def _candidates(needs: Needs, cap: int) -> Iterator[Mask]:
    """Designs that may meet the needs.

    The fixed designs come first and win ties, so that one who has begun to follow them is told to go on.
    """
    n, causes = len(needs.apart), needs.causes
    if needs.spare.any():
        yield distinct_design(n, cap) & causes
    for together in (False, True):
        yield antichain_design(n, cap, together) & causes
    # Where the order is known, earlier variables have more to test, and distinct codes of falling size do.
    ranked = np.argsort(needs.apart.sum(0), kind="stable")
    ranked = ranked[causes[ranked]]
    smaller = [antichain_design(len(ranked), cap, together) for together in (False, True) if len(ranked)]
    for part in (*smaller, distinct_design(len(ranked) + 1, cap)[:, 1:]):
        design = np.zeros((len(part), n), bool)
        design[:, ranked] = part
        yield design
    if n <= MOST_SEARCHED:
        yield _greedy(needs, cap)


def _without_redundant(design: Mask, needs: Needs) -> Mask:
    """Drop, from the last, each experiment that the others can stand in for."""
    free, moved = (~design).astype(np.float32), design.astype(np.float32)
    apart, together = free.T @ moved, free.T @ free
    kept = np.ones(len(design), bool)
    for k in reversed(range(len(design))):
        # Most experiments are the only ones to test some pair, which their targets' columns show cheaply.
        block = np.ix_(~design[k], design[k])
        if ((apart[block] == 1) & needs.apart[block] & (needs.spare[block] == 0)).any():
            continue
        fewer = apart - np.outer(free[k], moved[k]), together - np.outer(free[k], free[k])
        left = Needs(needs.apart & (fewer[0] == 0), needs.together & (fewer[1] == 0), needs.spare)
        if not left.lacking().any():
            (apart, together), kept[k] = fewer, False
    return design[kept]


def _greedy(needs: Needs, cap: int) -> Mask:
    """Fill each experiment with the targets that add the most tests."""
    rows = []
    while (open_ := needs.lacking() > 0).any():
        apart, row = (needs.apart & open_).astype(np.float32), np.zeros(len(open_), bool)
        gain = apart.sum(0)
        while row.sum() < cap and gain[best := gain.argmax()] > 0:
            row[best] = True
            gain -= apart[best] + apart[:, best]
            gain[best] = 0
        rows.append(row)
        needs = needs.after(row[None], ~row[None])
    return np.array(rows)


def _one_fewer(design: Mask, needs: Needs, cap: int) -> Mask | None:
    """Drop an experiment, then give one troubled variable after another its least troubled code."""
    design, rng = np.delete(design, design.sum(1).argmin(), axis=0), np.random.default_rng(0)
    m, causes = len(design), needs.causes
    by_size = chain.from_iterable(combinations(range(m), size) for size in range(m + 1))
    listed = list(islice(by_size, MOST_CODES))
    codes = np.zeros((m, len(listed)), bool)
    for column, code in zip(codes.T, listed, strict=True):
        column[list(code)] = True
    for _ in range(MOST_MOVES):
        troubled = needs.after(design, ~design).lacking().any(0) | design[design.sum(1) > cap].any(0)
        if not troubled.any():
            return design
        if not (troubled & causes).any():
            return None
        variable = rng.choice(np.flatnonzero(troubled & causes))
        design[:, variable] = False
        full = design.sum(1) >= cap
        cost = needs.lacking_with(variable, codes, design) + codes[full].sum(0)
        # The noise breaks ties, mostly toward fewer targets, and now and then leaves a local minimum.
        design[:, variable] = codes[
            :, np.argmin(cost + codes.sum(0) / (2 * m) + rng.gumbel(0, 0.2, len(cost)))
        ]
    return None
