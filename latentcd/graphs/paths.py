"""The active paths between two variables, largest first.

With nothing conditioned on, a path is active if it has no collider. It then runs against the arrows up to
a top variable or a bidirected edge, and along them from there, and meets no variable twice (Wright, 1934).
"""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .order import on_loop, tiers

# A limit on the partial paths that one search extends. Only loops make it matter.
MOST_STEPS = 100_000


class ActivePath(NamedTuple):
    """The two sides of a path, each from its end up to the top variable or a bidirected edge."""

    left: tuple[int, ...]
    right: tuple[int, ...]

    @property
    def top(self) -> tuple[int, int]:
        return self.left[-1], self.right[-1]


def largest_paths(
    edges: Floats, tops: Floats, a: int, b: int, weight: Callable[[ActivePath], float] | None = None
) -> Iterator[tuple[ActivePath, float]]:
    """Each active path from a to b with its value, by descending size. Those of value zero are left out.

    Parameters
    ----------
    edges
        N x N: the coefficients, indexed ``[effect, cause]``.
    tops
        N x N, symmetric: the weights of the top variables on the diagonal, and of bidirected edges off it.
    weight
        A weight for a whole path to use in place of its entry of `tops`, which must bound it in size.

    Notes
    -----
    A path's value is its weight times the product of its coefficients. The search is best-first, under a
    bound on all the completions of a partial path, so it need not list the others.

    Examples
    --------
    >>> fork = np.array([[0, 0, 0], [0.5, 0, 0], [0.4, 0, 0]])
    >>> list(largest_paths(fork, np.eye(3), 1, 2))
    [(ActivePath(left=(1, 0), right=(2, 0)), 0.2)]
    """
    tier, parents = tiers(edges != 0), [np.flatnonzero(row).tolist() for row in edges]
    one_side = _largest_through(edges, abs(tops))
    both_sides = _largest_through(edges, one_side.T)
    queue: list[tuple[float, int, ActivePath, float, tuple[bool, bool]]] = []
    ties = count()

    def add(path: ActivePath, product: float, growing: tuple[bool, bool]) -> None:
        x, y = path.top
        if x == y or not any(growing):
            product, growing = product * (weight(path) if weight else tops[x, y]), (False, False)
            bound = 1.0
        else:
            bound = both_sides[x, y] if all(growing) else one_side[x, y] if growing[0] else one_side[y, x]
        if size := abs(product) * bound:
            heapq.heappush(queue, (-size, -next(ties), path, product, growing))

    add(ActivePath((a,), (b,)), 1.0, (True, True))
    for _ in range(MOST_STEPS):
        if not queue:
            return
        _, _, path, product, growing = heapq.heappop(queue)
        if not any(growing):
            yield path, float(product)
            continue
        # The lower side either stops or climbs. Taking it first keeps the sides from passing one another.
        x, y = path.top
        side = int(tier[y] > tier[x]) if all(growing) else int(growing[1])
        own, other = path[side], path[1 - side]
        add(path, product, (growing[0] and side == 1, growing[1] and side == 0))
        for parent in parents[own[-1]]:
            if parent not in own and parent not in other[:-1]:
                longer = ActivePath(other, (*own, parent)) if side else ActivePath((*own, parent), other)
                add(longer, product * edges[own[-1], parent], growing)


def _largest_through(edges: Floats, values: Floats) -> Floats:
    """``[x, v]``: the largest ``values[u, v]`` times the size of a directed path from u down to x."""
    largest, graph = values.copy(), edges != 0
    caused = [x for x in np.argsort(tiers(graph)) if graph[x].any()]
    for _ in range(1 + on_loop(graph).any(1).sum()):
        before = largest.copy()
        for x in caused:
            largest[x] = np.maximum(largest[x], (abs(edges[x, graph[x], None]) * largest[graph[x]]).max(0))
        if np.array_equal(before, largest):
            break
    return largest
