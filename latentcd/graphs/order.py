"""The partial order that a directed graph implies (thesis, Definition 5.3.1).

A graph is a square mask indexed ``[effect, cause]``. Variables on a common loop reach one another, so they
are not ordered among themselves and they share a tier.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..arrays import Floats, Ints, Mask

# Up to this many variables, repeated squaring is the quickest way to the closure.
MOST_TO_SQUARE = 300


def components(graph: Mask) -> Ints:
    """A label per variable, shared by exactly those that lie on a common loop."""
    return connected_components(csr_array(graph), connection="strong")[1]


def on_loop(graph: Mask) -> Mask:
    """The edges that lie on a directed cycle."""
    label = components(graph)
    return graph & (label[:, None] == label)


def tiers(graph: Mask) -> Ints:
    """Each variable's longest distance from a root, a loop counting as one variable.

    >>> tiers(np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0]], bool)).tolist()
    [0, 1, 2]
    """
    label = components(graph)
    effect, cause = (label[ends] for ends in np.nonzero(graph))
    effect, cause = effect[effect != cause], cause[effect != cause]
    depth = np.zeros(len(graph), int)
    while (shallow := depth[effect] <= depth[cause]).any():
        np.maximum.at(depth, effect[shallow], depth[cause[shallow]] + 1)
    return depth[label]


def closure(graph: Mask) -> Mask:
    """``[j, i]`` is True where a directed path leads from i to j; the diagonal marks loops."""
    if len(graph) <= MOST_TO_SQUARE:
        reach = graph.astype(bool)
        while (further := any_product(reach, reach) & ~reach).any():
            reach |= further
        return reach
    reach = np.zeros(graph.shape, bool)
    if not graph.any():
        return reach
    label = components(graph)
    for loop in dict.fromkeys(label[np.argsort(tiers(graph))]):
        members = label == loop
        parents = graph[members].any(0)
        reach[members] = parents | reach[parents].any(0)
    return reach


# BLAS can raise the flag for an invalid value now and then, though zeros and ones give none.
@np.errstate(invalid="ignore")
def any_product(left: Mask, right: Mask) -> Mask:
    """The Boolean matrix product."""
    return left.astype(np.float32) @ right.astype(np.float32) > 0


def passes_through(reach: Mask) -> Mask:
    """``[j, i]``: by the transitive `reach`, a third variable lies between i and j."""
    others = reach & ~np.eye(len(reach), dtype=bool)
    return any_product(others, others)


def reduction(order: Mask) -> Mask:
    """The partial order graph: the relations of a transitive `order` with no variable between their ends."""
    return order & ~passes_through(order & ~order.T) & ~np.eye(len(order), dtype=bool)


def break_loops(graph: Mask, strength: Floats, protected: Mask | None = None) -> Mask:
    """The edges to drop so that no loop is left but those made of `protected` edges alone.

    Edges are admitted from the strongest down, and one that would close a loop is the weakest on it.
    """
    dropped, doubtful = np.zeros_like(graph), on_loop(graph)
    if not doubtful.any():
        return dropped
    import networkx as nx

    safe = np.zeros_like(graph) if protected is None else doubtful & protected
    kept = nx.DiGraph(np.argwhere(safe.T).tolist())
    kept.add_nodes_from(range(len(graph)))
    pairs = np.argwhere(doubtful & ~safe)
    for effect, cause in pairs[np.argsort(-strength[tuple(pairs.T)], kind="stable")].tolist():
        if nx.has_path(kept, effect, cause):
            dropped[effect, cause] = True
        else:
            kept.add_edge(cause, effect)
    return dropped
