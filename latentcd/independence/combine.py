"""From each experiment's pattern to one knowledge graph, and the conflicts met on the way (5.1, 5.2, 6.1)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ..arrays import Mask
from ..graphs.order import closure, on_loop
from .knowledge_graph import KnowledgeGraph, Pair, pairs_in
from .pooling import Retest, retest
from .search import Options, Pattern, Refutation, compare
from .source import Setting, Source

CombineName = Literal["pooled", "intersection", "posthoc", "online"]
Kind = Literal["adjacency", "orientation", "cycle", "knowledge"]

# Settled conflicts give the others better conditioning sets. A third round seldom changes anything.
ROUNDS = 2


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

    def note(self, pairs: Mask, kind: Kind) -> None:
        self.conflicts.update(dict.fromkeys(pairs_in(pairs), kind))

    def narrow(self, proposal: KnowledgeGraph) -> bool:
        """Take `proposal`, except where it leaves a pair nothing or closes a loop. False if it is not new."""
        before = self.graph
        proposal = proposal.taking(before, self.frozen)
        if (proposal.arrow == before.arrow).all() and (proposal.gap == before.gap).all():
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
    state = Combination(prior, shown, ~blank.gap, ~blank.gap)
    if how == "online":
        _one_by_one(state, source, patterns, options)
        return state

    found = reduce(and_, shown)
    disputed = found.empty
    state.note(disputed, "adjacency")
    if how == "pooled" and disputed.any():
        found = _settle(state, source, found, prior, options.alpha)
    found = found.taking(blank, unsettled := found.empty)
    state.note(overruled := (found & prior).empty, "knowledge")
    state.frozen |= (unsettled | overruled) & prior.unknown
    # Adjacency comes first, so that it is kept when the directions form a loop.
    state.graph = replace(prior, gap=np.where(overruled, prior.gap, prior.gap & found.gap))
    state.narrow(state.graph & found)

    for k in range(len(patterns)):
        state.refutations += [(k, probe) for probe in _probes(source, patterns, k, state.graph, options)]
    state.narrow(_less(state.graph, (probe for _, probe in state.refutations)))
    if how == "posthoc":
        return state

    noncolliders = set()
    for k, pattern in enumerate(patterns):
        # A triple was misread if the experiment was wrong, or may have been, about one of its pairs.
        wrong = (shown[k] & state.graph).empty | state.frozen
        state.refutations += [(k, c) for c in pattern.colliders if not any(wrong[p] for p in c.premises)]
        noncolliders |= {
            (x, m, y) for x, m, y in pattern.noncolliders if not wrong[[x, y, x], [m, m, y]].any()
        }
    state.graph = replace(state.graph, noncolliders=prior.noncolliders | noncolliders)
    state.narrow(_less(state.graph, (test for _, test in state.refutations)))
    state.close()
    return state


def _less(graph: KnowledgeGraph, refutations: Iterable[Refutation]) -> KnowledgeGraph:
    mask = np.zeros_like(graph.gap)
    for refutation in refutations:
        mask[refutation.effect, refutation.cause] = True
    return graph.without(mask)


def _probes(
    source: Source, patterns: Sequence[Pattern], k: int, graph: KnowledgeGraph, options: Options
) -> list[Refutation]:
    """The collider tests at the targets of experiment k, on the pairs that `graph` knows to be adjacent."""
    setting, probes = source.settings[k], list(patterns[k].probes)
    if source.baseline and (setting.clamped or setting.shifted):
        probes += compare(source, k, ~graph.gap, options)
    return [probe for probe in probes if not graph.gap[probe.effect, probe.cause]]


def _settle(
    state: Combination, source: Source, found: KnowledgeGraph, prior: KnowledgeGraph, alpha: float
) -> KnowledgeGraph:
    """`found` with each pair in conflict replaced by what its retests agree on, if they do."""
    disputed = pairs_in(found.empty)
    firm = alpha / (len(found.gap) * (len(found.gap) - 1) / 2)
    # An edge that an intervention showed points away from the target; any other may point either way.
    pointed = np.any([graph.directed for graph in state.shown], axis=0)
    for _ in range(ROUNDS):
        possible = (found.arrow | (found.empty & (pointed | ~pointed.T))) & prior.arrow
        reach = closure(possible & ~possible.T & ~found.gap)
        possible &= ~(reach.T & ~reach)
        found = replace(found, arrow=found.arrow.copy(), gap=found.gap.copy())
        for x, y in disputed:
            state.retests[x, y] = retest(source, possible, x, y)
            found.arrow[y, x], found.arrow[x, y], found.gap[x, y] = _agreed(state.retests[x, y], alpha, firm)
            found.gap[y, x] = found.gap[x, y]
    return found


def _agreed(retests: Sequence[Retest], alpha: float, firm: float) -> Mask:
    """Whether x -> y, y -> x and no edge fit the retests.

    The retests reuse the rows whose chance dependence may have raised the conflict. So a dependence that
    would not survive Bonferroni's correction over all pairs (`firm`) yields to tests that contradict it.
    """
    sure, weak = np.full(3, bool(retests)), np.ones(3, bool)
    for test in retests:
        (weak if firm < test.p_value <= alpha else sure)[~test.leaves(alpha)] = False
    return sure & weak if (sure & weak).any() else sure


def _one_by_one(state: Combination, source: Source, patterns: Sequence[Pattern], options: Options) -> None:
    """Algorithm 5.2.1 as chapter 7 ran it: a known pair is final, and a conflict erases what was known."""
    prior = state.graph
    for k, pattern in enumerate(patterns):
        before = state.graph
        probes = _probes(source, patterns, k, before & state.shown[k], options)
        state.refutations += [(k, found) for found in (*pattern.colliders, *probes)]
        oriented = _less(state.shown[k], (*pattern.colliders, *probes))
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
