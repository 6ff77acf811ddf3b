"""From each experiment's pattern to one knowledge graph, and the conflicts met on the way (5.1, 5.2, 6.1)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ..arrays import Mask
from ..graphs.order import on_loop
from .knowledge_graph import KnowledgeGraph, Pair, pairs_in
from .pooling import Retest, settle
from .probes import probes
from .search import Options, Pattern, Refutation
from .source import Setting, Source

CombineName = Literal["pooled", "intersection", "posthoc", "online"]
Kind = Literal["adjacency", "orientation", "cycle", "knowledge"]

# Settled conflicts give the others better conditioning sets. A fourth round seldom changes anything.
ROUNDS = 3


@dataclass
class Combination:
    """The knowledge graph while it is put together.

    Attributes
    ----------
    shown
        What each experiment's adjacencies and design say.
    refutations
        The collider tests that were used, each with its experiment.
    conflicts
        The kind of the last conflict over each pair.
    frozen
        The pairs in an open conflict, which later inferences leave alone.
    implied
        The edges that Meek's rules ruled out.
    """

    graph: KnowledgeGraph
    shown: list[KnowledgeGraph]
    frozen: Mask
    implied: Mask
    refutations: list[tuple[int, Refutation]] = field(default_factory=list)
    retests: dict[Pair, list[Retest]] = field(default_factory=dict)
    conflicts: dict[Pair, Kind] = field(default_factory=dict)

    @classmethod
    def start(cls, prior: KnowledgeGraph, shown: list[KnowledgeGraph]) -> "Combination":
        return cls(prior, shown, np.zeros_like(prior.gap), np.zeros_like(prior.gap))

    def note(self, pairs: Mask, kind: Kind) -> None:
        self.conflicts.update(dict.fromkeys(pairs_in(pairs), kind))

    def narrow(self, proposal: KnowledgeGraph) -> bool:
        """Take `proposal`, except where it leaves a pair nothing or closes a loop. False if it is not new."""
        before = self.graph
        proposal = proposal.taking(before, self.frozen)
        if proposal.agrees_with(before):
            return False
        self._keep(proposal, before, proposal.empty, "orientation")
        if (new := self.graph.directed & ~before.directed).any():
            self._keep(self.graph, before, on_loop(self.graph.ordered) & new, "cycle")
        return True

    def close(self) -> None:
        """Apply Meek's rules until they add nothing."""
        start = self.graph
        while self.narrow(self.graph.without(self.graph.implied())):
            pass
        self.implied |= start.arrow & ~self.graph.arrow

    def _keep(self, proposal: KnowledgeGraph, before: KnowledgeGraph, clash: Mask, kind: Kind) -> None:
        self.graph = proposal
        if clash.any():
            self.note(clash, kind)
            self.graph = proposal.taking(before, clash)
            self.frozen |= (clash | clash.T) & self.graph.unknown


def shown_by(setting: Setting, adjacent: Mask, blank: KnowledgeGraph) -> KnowledgeGraph:
    """The relations that one experiment's adjacencies leave possible (section 5.1.3).

    A randomized variable loses the edges into it, and a shifted one may.
    """
    arrow = adjacent.copy()
    arrow[list(setting.shifted)] = True
    arrow[list(setting.randomized)] = ~adjacent[list(setting.randomized)]
    arrow[list(setting.silent)] = arrow[:, list(setting.silent)] = True
    return KnowledgeGraph(blank.variables, arrow & blank.arrow, ~adjacent)


def combine(
    source: Source, patterns: Sequence[Pattern], prior: KnowledgeGraph, options: Options, how: CombineName
) -> Combination:
    """Combine the patterns of all the experiments with `prior`, the knowledge that the user stated."""
    blank = KnowledgeGraph.blank(source.variables)
    shown = [
        shown_by(s, pattern.adjacent, blank) for s, pattern in zip(source.settings, patterns, strict=True)
    ]
    if how == "online":
        return _one_by_one(source, patterns, shown, prior, options)
    found = reduce(and_, shown)
    disputed, retests = found.empty, dict[Pair, list[Retest]]()
    state = _orient(source, patterns, shown, found, prior, options, by_colliders=how != "posthoc")
    for _ in range(ROUNDS if how == "pooled" else 0):
        guide = state.graph.taking(found, found.empty)
        settled, retests = settle(source, found, guide, shown, prior, disputed, options.alpha)
        for x, y in retests:
            disputed[x, y] = disputed[y, x] = True
        if settled.agrees_with(found):
            break
        found = settled
        state = _orient(source, patterns, shown, found, prior, options, by_colliders=True)
    state.retests = retests
    for pair in pairs_in(disputed):
        state.conflicts.setdefault(pair, "adjacency")
    return state


def _orient(
    source: Source,
    patterns: Sequence[Pattern],
    shown: list[KnowledgeGraph],
    found: KnowledgeGraph,
    prior: KnowledgeGraph,
    options: Options,
    by_colliders: bool,
) -> Combination:
    """Add to the adjacencies `found` the evidence on directions, the more direct kinds first."""
    state = Combination.start(prior, shown)
    unsettled = found.empty
    found = found.taking(KnowledgeGraph.blank(found.variables), unsettled)
    state.note(overruled := (found & prior).empty, "knowledge")
    state.frozen |= (unsettled | overruled) & prior.unknown
    # Adjacency comes first, so that it is kept when the directions form a loop.
    state.graph = replace(prior, gap=np.where(overruled, prior.gap, prior.gap & found.gap))
    state.narrow(state.graph & found.taking(prior, overruled))

    for k in range(len(patterns)):
        state.refutations += [(k, probe) for probe in probes(source, k, state.graph, options)]
    state.narrow(_less(state.graph, (probe for _, probe in state.refutations)))
    if not by_colliders:
        return state

    noncolliders = set()
    for k, pattern in enumerate(patterns):
        # A triple was misread if the experiment was wrong, or may have been, about one of its pairs.
        wrong = (shown[k] & state.graph).empty | state.frozen
        state.refutations += [(k, c) for c in pattern.colliders if not any(wrong[p] for p in c.premises)]
        noncolliders |= {
            (x, m, y) for x, m, y in pattern.noncolliders if not (wrong[x, m] or wrong[y, m] or wrong[x, y])
        }
    state.graph = replace(state.graph, noncolliders=frozenset(noncolliders))
    state.narrow(_less(state.graph, (refutation for _, refutation in state.refutations)))
    state.close()
    return state


def _less(graph: KnowledgeGraph, refutations: Iterable[Refutation]) -> KnowledgeGraph:
    mask = np.zeros_like(graph.gap)
    for refutation in refutations:
        mask[refutation.effect, refutation.cause] = True
    return graph.without(mask)


def _one_by_one(
    source: Source,
    patterns: Sequence[Pattern],
    shown: list[KnowledgeGraph],
    prior: KnowledgeGraph,
    options: Options,
) -> Combination:
    """Algorithm 5.2.1 as chapter 7 ran it: a known pair is final, and a conflict erases what was known."""
    state = Combination.start(prior, shown)
    for k, pattern in enumerate(patterns):
        before = state.graph
        refutations = [*pattern.colliders, *probes(source, k, before & shown[k], options)]
        state.refutations += [(k, refutation) for refutation in refutations]
        oriented = _less(shown[k], refutations)
        after = (before & replace(oriented, noncolliders=pattern.noncolliders)).taking(
            before, ~before.unknown
        )
        state.note(after.empty, "adjacency")
        state.note(after.empty & ~(before & state.shown[k]).empty, "orientation")
        after = after.taking(prior, after.empty)
        looped = _shortest_loops(after.ordered, after.directed & ~before.directed) & after.directed
        state.note(looped, "cycle")
        state.graph, state.frozen = after.taking(prior, looped), np.zeros_like(looped)
        state.close()
    for x, y in state.conflicts:
        state.frozen[x, y] = state.frozen[y, x] = state.graph.unknown[x, y]
    return state


def _shortest_loops(graph: Mask, new: Mask) -> Mask:
    """The edges on the shortest loop through each `new` edge."""
    looped = np.zeros_like(graph)
    closing = np.argwhere(on_loop(graph) & new)
    if len(closing):
        steps = shortest_path(graph, unweighted=True)
        for effect, cause in closing:
            looped[effect, cause] = True
            looped |= graph & (steps[cause][:, None] + 1 + steps[:, effect] == steps[cause, effect])
    return looped
