"""From each experiment's pattern to one knowledge graph, and the conflicts met on the way (5.1, 5.2, 6.1)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ..arrays import Mask
from ..graphs.order import on_loop
from .adjacencies import Adjacencies
from .knowledge_graph import KnowledgeGraph, Pair, pairs_in
from .pooling import Retest
from .probes import probes
from .search import Options, Pattern, Refutation
from .source import Source

CombineName = Literal["pooled", "intersection", "posthoc", "online"]
Kind = Literal["adjacency", "orientation", "cycle", "knowledge"]

# Settled conflicts give the others better conditioning sets. More rounds seldom change anything.
ROUNDS = 8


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


def combine(
    source: Source, patterns: Sequence[Pattern], prior: KnowledgeGraph, options: Options, how: CombineName
) -> Combination:
    """Combine the patterns of all the experiments with `prior`, the knowledge that the user stated."""
    found = Adjacencies.of(source, patterns, options.alpha)
    if how == "online":
        return _one_by_one(source, patterns, found.shown, prior, options)
    state = _orient(source, patterns, found, prior, options, by_colliders=how != "posthoc")
    for left in reversed(range(ROUNDS if how == "pooled" else 0)):
        before, found = found, found.settled(source, state.graph, prior)
        if found.graph.agrees_with(before.graph):
            break
        found = found if left else found.less_changes_from(before)
        state = _orient(source, patterns, found, prior, options, by_colliders=True)
    state.retests = found.retests
    for pair in found.disputed:
        state.conflicts.setdefault(pair, "adjacency")
    return state


def _orient(
    source: Source,
    patterns: Sequence[Pattern],
    adjacencies: Adjacencies,
    prior: KnowledgeGraph,
    options: Options,
    by_colliders: bool,
) -> Combination:
    """Admit the evidence from the strongest kind to the weakest, so that a loop is blamed on the weakest."""
    shown, unsettled = adjacencies.shown, adjacencies.graph.empty
    state = Combination.start(prior, shown)
    state.note(overruled := (adjacencies.graph & prior).empty & ~unsettled, "knowledge")
    state.frozen |= (unsettled | overruled) & prior.unknown
    found = (prior & adjacencies.graph).taking(prior, unsettled | overruled)
    weak = adjacencies.weak
    state.graph = replace(prior, gap=np.where(weak, prior.gap, found.gap))
    state.narrow(state.graph.taking(found, adjacencies.p_pointed <= adjacencies.firm))
    state.narrow(found.taking(state.graph, weak))
    state.narrow(found)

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
