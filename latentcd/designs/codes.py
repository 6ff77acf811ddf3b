"""Fixed designs of structural interventions, as codes.

Each variable gets a *code*: the experiments in which it is a target. With causal sufficiency the codes must
differ, and none may hold every experiment (Strategy 3.3.5). With confounders none may contain another, and to
locate the confounders no two may together hold every experiment (Strategy 3.3.19). A cap on the targets of an
experiment is a cap on the number of codes that hold it.

Designs are returned as masks with a row per experiment and a column per variable.
"""

from collections.abc import Iterator
from itertools import combinations, count, islice, product
from math import comb
from typing import NamedTuple

import numpy as np

from ..arrays import Mask

Code = frozenset[int]
# Codes, and the parts within which experiments may be exchanged.
Mixture = tuple[list[Code], list[range]]

# Integer programmes tried per number of experiments. The most promising come first; later ones rarely fit.
MOST_MIXTURES = 12


class Family(NamedTuple):
    """The codes that hold `inside` of the first `split` experiments and `outside` of the others."""

    split: int
    inside: int
    outside: int

    def size(self, m: int) -> int:
        return comb(self.split, self.inside) * comb(m - self.split, self.outside)

    def first(self, m: int, wanted: int) -> list[Code]:
        tails = list(islice(combinations(range(self.split, m), self.outside), wanted))
        heads = combinations(range(self.split), self.inside)
        return list(islice((frozenset(head + tail) for head in heads for tail in tails), wanted))


def distinct_design(n: int, cap: int) -> Mask:
    """The shortest design for `n` causally sufficient variables: the smallest codes, spread evenly.

    Without a cap it has ``floor(log2 n) + 1`` experiments (Theorem 3.3.4), and with a cap of one, n - 1
    (Theorem 3.3.1). In between it meets the counting bound, and so beats Theorem 3.3.29.

    >>> distinct_design(3, cap=3).astype(int).tolist()
    [[0, 1, 0], [0, 0, 1]]
    """
    m = next(m for m in count(n.bit_length()) if sum(s * c for s, c in enumerate(_levels(n, m))) <= m * cap)
    codes = [code for size, wanted in enumerate(_levels(n, m)) for code in _first(range(m), size, wanted)]
    return _even_design(codes, [range(m)])


def antichain_design(n: int, cap: int, together: bool) -> Mask:
    """A design that moves each variable while each other is free and, if `together`, leaves each pair free.

    Codes of one size give the optimum if the cap does not bind (Sperner 1928, Milner 1968). If it does,
    mixing two sizes can save a few experiments.

    >>> antichain_design(50, cap=50, together=True).shape
    (8, 50)
    """
    for m in count(antichain_bound(n, cap, together)):
        sizes = range(1, (m - together) // 2 + 1)
        size = next((size for size in sizes if comb(m, size) >= n), None)
        if size and size * n <= m * cap:
            return _even_design(_first(range(m), size, n), [range(m)])
        if size and (mixture := _in_blocks(n, m, cap, size) or _in_two_parts(n, m, cap, size)):
            return _even_design(*mixture)
    raise AssertionError("Single interventions always fit.")


def antichain_bound(n: int, cap: int, together: bool) -> int:
    """A number of experiments that no design meeting the conditions of `antichain_design` can go below.

    The codes' sizes add up to at most ``m * cap``. Their least sum is reached by two adjacent sizes (the flat
    antichain theorem), and the larger codes rule out at least their Kruskal-Katona shadow among the smaller.
    """
    for m in count(1):
        # A code of one experiment has that experiment to itself, and every other code has two or more.
        if n > max(m, m * cap // 2) or comb(m, m // 2 + together) < n:
            continue
        size = next(size for size in count(1) if comb(m, size) >= n)
        small = min(comb(m, size - 1), n)
        needed = max(size * n - m * cap, 0)
        if not needed or any(s + _shadow(n - s, size) <= comb(m, size - 1) for s in range(needed, small + 1)):
            return m
    raise AssertionError("Single interventions always fit.")


def _levels(n: int, m: int) -> Iterator[int]:
    """How many of the `n` smallest codes have size 0, 1, ..."""
    for size in count():
        yield min(n, comb(m, size))
        n -= comb(m, size)
        if n <= 0:
            return


def _first(experiments: range, size: int, wanted: int) -> list[Code]:
    return [frozenset(code) for code in islice(combinations(experiments, size), wanted)]


def _shadow(sets: int, size: int) -> int:
    """The fewest sets of ``size - 1`` elements that lie in `sets` sets of `size` elements."""
    shadow = 0
    while sets:
        top = next(top for top in count(size) if comb(top + 1, size) > sets)
        shadow, sets, size = shadow + comb(top, size - 1), sets - comb(top, size), size - 1
    return shadow


def _in_blocks(n: int, m: int, cap: int, size: int) -> Mixture | None:
    """Codes of `size` inside equal blocks of the experiments, and all smaller by one that cross blocks."""
    for n_blocks in range(2, m // size + 1):
        blocks = [range(m * b // n_blocks, m * (b + 1) // n_blocks) for b in range(n_blocks)]
        missing = n - comb(m, size - 1) + sum(comb(len(block), size - 1) for block in blocks)
        spare = [cap - comb(m - 1, size - 2) + comb(len(block) - 1, size - 2) for block in blocks]
        room = [min(comb(len(b), size), len(b) * left // size) for b, left in zip(blocks, spare, strict=True)]
        if min(room) >= 0 and sum(room) >= missing:
            inside = {code for block in blocks for code in _first(block, size - 1, n)}
            crossing = [code for code in _first(range(m), size - 1, n) if code not in inside]
            larger = [
                code for b, wanted in zip(blocks, room, strict=True) for code in _first(b, size, wanted)
            ]
            return (crossing + larger)[:n], blocks
    return None


def _in_two_parts(n: int, m: int, cap: int, size: int) -> Mixture | None:
    """Codes of `size` and of one less that fit the cap, if some split of the experiments in two has them.

    A larger code contains no smaller one if neither its count in the first part, nor that count less one,
    is in use among the smaller.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    options = []
    for split, used in product(range(1, m // 2 + 1), product([False, True], repeat=size)):
        small = [Family(split, t, size - 1 - t) for t in range(size) if used[t]]
        large = [Family(split, t, size - t) for t in range(size + 1) if not any(used[max(t - 1, 0) : t + 1])]
        n_small, n_large = (sum(family.size(m) for family in group) for group in (small, large))
        spare = min(n_small + n_large - n, m * cap - size * n + n_small)
        if spare >= 0:
            options.append((spare, small + large))
    for _, families in sorted(options, reverse=True)[:MOST_MIXTURES]:
        split = families[0].split
        loads = [[1, family.inside, family.outside] for family in families]
        fit = milp(
            [family.inside + family.outside for family in families],
            integrality=1,
            bounds=Bounds(0, [min(family.size(m), n) for family in families]),
            constraints=LinearConstraint(np.transpose(loads), [n, 0, 0], [n, split * cap, (m - split) * cap]),
        )
        if fit.success:
            chosen = [family.first(m, round(wanted)) for family, wanted in zip(families, fit.x, strict=True)]
            return [code for codes in chosen for code in codes], [range(split), range(split, m)]
    return None


def _even_design(codes: list[Code], parts: list[range]) -> Mask:
    """The design of `codes`, after the experiments of each part are loaded as evenly as can be."""
    m = parts[-1].stop
    holders: list[set[int]] = [set() for _ in range(m)]
    for variable, code in enumerate(codes):
        for experiment in code:
            holders[experiment].add(variable)
    for part in parts:
        _even_out(codes, holders, part)
    design = np.zeros((m, len(codes)), bool)
    for variable, code in enumerate(sorted(codes, key=lambda code: (len(code), sorted(code)))):
        design[list(code), variable] = True
    return design


def _even_out(codes: list[Code], holders: list[set[int]], part: range) -> None:
    """Move targets from the fullest experiment to the emptiest until they differ by at most one.

    If one has d more targets than the other, at least d of its codes are unused once the two are exchanged.
    """
    taken = set(codes)
    load = np.array([len(holders[experiment]) for experiment in part])
    while moves := np.ptp(load) // 2:
        high, low = load.argmax(), load.argmin()
        full, empty = part[high], part[low]
        exchanged = ((v, codes[v] ^ {full, empty}) for v in sorted(holders[full] - holders[empty]))
        for variable, code in list(islice(((v, code) for v, code in exchanged if code not in taken), moves)):
            taken ^= {codes[variable], code}
            codes[variable] = code
            holders[full].remove(variable)
            holders[empty].add(variable)
        load[[high, low]] += -moves, moves
