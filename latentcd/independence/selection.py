"""Which variables to randomize next, given a knowledge graph (thesis, 3.3.4, 3.4 and 4.2)."""

from collections import Counter
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from ..arrays import Ints
from ..study.names import Name
from .knowledge_graph import KnowledgeGraph, pairs_in


class _Clique(NamedTuple):
    """Variables of which no two are oriented. `spare` is 1 if their adjacency is still to be seen as well."""

    members: frozenset[int]
    spare: int


def optinter(
    graph: KnowledgeGraph, *, max_targets: int | None = None, fill: bool = False, rng: Any = None
) -> list[Name]:
    """The targets of the next experiment by OPTINTER (Algorithm 3.3.25); none means a passive one.

    With h the power of two just below the size of the largest clique of unknown edges, it randomizes enough
    of each clique, and no more, to leave parts of at most h variables.

    Parameters
    ----------
    graph
        What is known so far, for instance the `graph` of a result.
    max_targets
        The most variables that one experiment can randomize.
    fill
        Go on to split the smaller cliques too (step 12).
    rng
        A seed or a generator, to break ties at random. By default the earlier variable is taken.

    Notes
    -----
    Semi-directed edges form no cliques (the algorithm's footnote 11): they are settled by any experiment that
    leaves their head free. A clique whose adjacencies are unknown counts as one variable larger, since none
    of its members may be randomized every time. From no knowledge that gives the first experiment of
    Strategy 3.4.2, and keeps the sequence within floor(log2 N) + 1.

    Examples
    --------
    >>> optinter(KnowledgeGraph.of(["a", "b", "c"], undirected=[("a", "b"), ("b", "c")]))
    ['b']
    """
    n = len(graph.variables)
    most = checked_cap(max_targets, n)
    cliques = _cliques(graph)
    if not cliques:
        return []
    h = 2 ** ((max(len(c.members) + c.spare for c in cliques) - 1).bit_length() - 1)
    luck = -np.arange(n) if rng is None else np.random.default_rng(rng).permutation(n)
    # The last experiment must also settle the semi-directed edges.
    heads = (graph.arrow & graph.gap).any(1) & (h == 1)
    chosen: set[int] = set()

    def split(wanted: dict[_Clique, int]) -> None:
        while len(chosen) < most:
            full = [
                c.members for c in cliques if len(c.members & chosen) >= min(h - c.spare, len(c.members) - 1)
            ]
            barred = set[int]().union(*full) - chosen
            unresolved = [c for c, size in wanted.items() if len(c.members & chosen) < size]
            counts = Counter(v for c in unresolved for v in c.members)
            best = {
                c: max((not heads[v], counts[v], luck[v], v) for v in admissible)
                for c in unresolved
                if (admissible := c.members - chosen - barred)
            }
            if not best:
                return
            # Steps 7 and 8. A clique that has been begun is finished first, as in step 10.
            current = max(best, key=lambda c: (len(c.members), len(c.members & (barred | chosen)), best[c]))
            chosen.add(best[current][-1])

    split({c: len(c.members) - h for c in cliques if len(c.members) > h})
    if fill:
        split({c: len(c.members) // 2 for c in cliques})
    return [graph.variables[v] for v in sorted(chosen)]


def colouring(graph: KnowledgeGraph) -> list[list[Name]]:
    """Fixed experiments that orient every undirected edge: ceil(log2 w) for a largest clique of w.

    This meets Conjecture 3.3.26 by the construction of Hauser and Bühlmann (2014). The undirected part of an
    equivalence class is chordal, so a greedy colouring in the order of a maximum cardinality search needs
    only w colours. Experiment k randomizes the variables whose colour has bit k set.

    Examples
    --------
    >>> colouring(KnowledgeGraph.of(["a", "b", "c"], undirected=[("a", "b"), ("b", "c")]))
    [['b']]
    """
    for i, j in pairs_in(graph.unknown & graph.gap):
        raise ValueError(
            f"The colouring needs every adjacency, but that of {graph.variables[i]!r} and "
            f"{graph.variables[j]!r} is unknown. Run a passive experiment first, or use `optinter`."
        )
    undirected = graph.unknown
    colour = np.full(len(undirected), -1)
    for _ in colour:
        v = np.argmax(np.where(colour < 0, undirected[:, colour >= 0].sum(1), -1))
        colour[v] = min(set(range(len(colour))) - set(colour[undirected[v]]))
    bits = range(int(colour.max()).bit_length())
    return [[graph.variables[v] for v in np.flatnonzero(colour >> bit & 1)] for bit in bits]


def single_candidates(graph: KnowledgeGraph, used: Ints) -> Ints:
    """The variables from which Strategy 4.2.2 draws: the least `used` of those with an unoriented edge.

    As printed, the strategy draws from all unused variables, and so misses Theorem 4.2.1. There are none if
    only semi-directed edges are left, and a passive experiment settles those.
    """
    candidates = np.flatnonzero((graph.arrow & graph.arrow.T).any(0))
    return candidates[used[candidates] == used[candidates].min()] if len(candidates) else candidates


def checked_cap(max_targets: int | None, n_variables: int) -> int:
    """The most targets of one experiment."""
    if max_targets is not None and not (isinstance(max_targets, int | np.integer) and max_targets >= 1):
        raise ValueError(f"`max_targets` is a whole number from 1, or None; got {max_targets!r}.")
    return n_variables if max_targets is None else int(max_targets)


def _cliques(graph: KnowledgeGraph) -> list[_Clique]:
    unoriented = graph.arrow & graph.arrow.T
    unseen = unoriented & graph.gap
    found = nx.find_cliques(nx.Graph(pairs_in(unoriented)))
    return [_Clique(frozenset(c), int(unseen[np.ix_(c, c)].any())) for c in found]
