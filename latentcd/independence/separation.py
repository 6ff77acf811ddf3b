"""d-separation, in a DAG or in every DAG that a graph of possible edges contains."""

from collections.abc import Collection, Iterable

import numpy as np

from ..arrays import Mask


class Separation:
    """Answers d-separation queries on a graph indexed ``[effect, cause]``.

    It follows walks that turn round at a conditioned collider (the Bayes ball). A walk of a subgraph is a
    walk of the whole, so a graph may hold both directions of a doubtful edge: what is separated there is
    separated in every DAG within it. networkx accepts DAGs only.

    Examples
    --------
    >>> collider = Separation(np.array([[0, 0, 0], [0, 0, 0], [1, 1, 0]], bool))
    >>> collider.separated([0], [1], []), collider.separated([0], [1], [2])
    (True, False)
    """

    def __init__(self, graph: Mask) -> None:
        self._parents: list[set[int]] = [set() for _ in graph]
        self._children: list[set[int]] = [set() for _ in graph]
        for effect, cause in np.argwhere(graph).tolist():
            self._parents[effect].add(cause)
            self._children[cause].add(effect)

    def separated(self, sources: Iterable[int], sinks: Iterable[int], given: Collection[int]) -> bool:
        """Whether `given` blocks every path from one of `sources` to one of `sinks`."""
        return self.connected(sources, given).isdisjoint(sinks)

    def connected(self, sources: Iterable[int], given: Collection[int]) -> set[int]:
        """The variables at which an open walk from `sources` ends."""
        rising, falling = set(sources), set[int]()
        risen, fallen = set(rising), set[int]()
        while rising or falling:
            up = [v for v in rising if v not in given] + [v for v in falling if v in given]
            down = [v for v in rising | falling if v not in given]
            rising = set[int]().union(*(self._parents[v] for v in up)) - risen
            falling = set[int]().union(*(self._children[v] for v in down)) - fallen
            risen |= rising
            fallen |= falling
        return risen | fallen

    def ancestors(self, variables: Iterable[int]) -> set[int]:
        """`variables` and all that lie above them."""
        found, rising = set[int](), set(variables)
        while rising:
            found |= rising
            rising = set[int]().union(*(self._parents[v] for v in rising)) - found
        return found


def with_roots(graph: Mask, targets: Collection[Collection[int]]) -> Mask:
    """`graph` with a new parentless variable for each set of `targets`: an intervention or hidden cause."""
    n = len(graph)
    grown = np.zeros((n + len(targets), n + len(targets)), bool)
    grown[:n, :n] = graph
    for root, children in enumerate(targets, n):
        grown[list(children), root] = True
    return grown


def manipulated(graph: Mask, cut: Iterable[int]) -> Mask:
    """`graph` without the edges into the targets of structural interventions."""
    graph = graph.copy()
    graph[list(cut)] = False
    return graph
