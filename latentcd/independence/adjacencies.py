"""What the adjacencies say of each pair (Algorithm 5.1.2), and settling their conflicts (section 6.2)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_

import numpy as np

from ..arrays import Floats, Mask
from ..graphs.order import closure
from .knowledge_graph import KnowledgeGraph, Pair, pairs_in
from .pooling import Pooling, Retest
from .search import Pattern
from .source import Setting, Source


def shown_by(setting: Setting, adjacent: Mask, blank: KnowledgeGraph) -> KnowledgeGraph:
    """The relations that one experiment's adjacencies leave possible (section 5.1.3).

    A randomized variable loses the edges into it, and a shifted one may.
    """
    arrow = adjacent.copy()
    arrow[list(setting.shifted)] = True
    arrow[list(setting.randomized)] = ~adjacent[list(setting.randomized)]
    arrow[list(setting.silent)] = arrow[:, list(setting.silent)] = True
    return KnowledgeGraph(blank.variables, arrow & blank.arrow, ~adjacent)


@dataclass(frozen=True)
class Adjacencies:
    """The intersection of what the experiments show, with the strength of each edge.

    Attributes
    ----------
    shown
        What each experiment says by itself.
    graph
        Their intersection, or for a pair in `retests` what those agree on.
    p_linked, p_pointed
        A pair's least p-value in any experiment, and ``[effect, cause]`` in one that randomizes the cause.
    """

    shown: list[KnowledgeGraph]
    graph: KnowledgeGraph
    alpha: float
    p_linked: Floats
    p_pointed: Floats
    retests: dict[Pair, list[Retest]] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, patterns: Sequence[Pattern], alpha: float) -> "Adjacencies":
        blank = KnowledgeGraph.blank(source.variables)
        shown, (linked, pointed) = [], np.ones((2, *blank.gap.shape))
        for setting, pattern in zip(source.settings, patterns, strict=True):
            shown.append(shown_by(setting, pattern.adjacent, blank))
            for x, y in pairs_in(pattern.adjacent):
                # GES gives no p-value, and its penalty is stricter than the usual levels.
                p_value = pattern.tests[x, y].p_value if pattern.tests[x, y].p_value >= 0 else 0
                linked[x, y] = linked[y, x] = min(linked[x, y], p_value)
                for cause, effect in ((x, y), (y, x)):
                    if cause in setting.randomized:
                        pointed[effect, cause] = min(pointed[effect, cause], p_value)
        return cls(shown, reduce(and_, shown), alpha, linked, pointed)

    @property
    def firm(self) -> float:
        """The level that survives Bonferroni's correction over all pairs."""
        return self.alpha / (len(self.p_linked) * (len(self.p_linked) - 1) / 2)

    @property
    def weak(self) -> Mask:
        """The pairs that are adjacent, but not firmly."""
        return ~self.graph.gap & (self.p_linked > self.firm)

    @property
    def disputed(self) -> list[Pair]:
        """The pairs on which the experiments contradict one another, or the retests contradict them."""
        first = reduce(and_, self.shown)
        return pairs_in((first & self.graph).empty)

    def settled(self, source: Source, guide: KnowledgeGraph, prior: KnowledgeGraph) -> "Adjacencies":
        """One round of retests, each given the pair's parents in the provisional graph `guide`.

        PC drops an edge at the first test that accepts, and where paths nearly cancel every experiment drops
        it alike. So a pair is also in conflict if a retest shows firmly what no experiment showed. Directions
        are put right before any edge is added, because a child mistaken for a parent makes its own parents
        dependent.
        """
        graph, pooling = self.graph, self._pooling(source, guide.taking(self.graph, self.graph.empty), prior)
        pairs = sorted({*pairs_in(graph.empty), *self.retests})
        allowed = prior.arrow | prior.arrow.T
        inferred = graph.directed & (self.p_pointed > self.firm)
        absent = ~(graph.arrow | graph.arrow.T) & graph.gap
        result = self._with({pair: pooling.retest(*pair) for pair in pairs})
        for doubted in (inferred, absent):
            overturned = [
                p
                for p in pairs_in(doubted & allowed)
                if p not in self.retests and self._overturned(pooling, *p)
            ]
            result = result._with({pair: pooling.retest(*pair) for pair in overturned})
            if not result.graph.agrees_with(graph):
                break
        return result

    def less_changes_from(self, before: "Adjacencies") -> "Adjacencies":
        """Reopen the pairs whose retests still change from round to round."""
        changed = (self.graph.arrow != before.graph.arrow) | (self.graph.gap != before.graph.gap)
        nothing = replace(self.graph, arrow=np.zeros_like(changed), gap=np.zeros_like(changed))
        return replace(self, graph=self.graph.taking(nothing, changed))

    def _pooling(self, source: Source, guide: KnowledgeGraph, prior: KnowledgeGraph) -> Pooling:
        # An edge in conflict that an intervention showed points away from the target; any other, either way.
        pointed = self.p_pointed <= self.alpha
        possible = (guide.arrow | (guide.empty & (pointed | ~pointed.T))) & prior.arrow
        sure = possible & ~possible.T & ~guide.gap & ~self.weak
        if (possible & ~sure).any():
            reach = closure(sure)
            possible &= ~(reach.T & ~reach)
        return Pooling(source, possible, possible & ~possible.T & ~guide.gap & ~self.weak)

    def _overturned(self, pooling: Pooling, x: int, y: int) -> bool:
        now = np.array([self.graph.arrow[y, x], self.graph.arrow[x, y], self.graph.gap[x, y]])
        firm = (test for test in pooling.retest(x, y, self.firm) if test.p_value <= self.firm)
        return any(not (test.leaves(self.alpha) & now).any() for test in firm)

    def _with(self, retests: dict[Pair, list[Retest]]) -> "Adjacencies":
        arrow, gap = self.graph.arrow.copy(), self.graph.gap.copy()
        linked, pointed = self.p_linked.copy(), self.p_pointed.copy()
        for (x, y), tests in retests.items():
            arrow[y, x], arrow[x, y], gap[x, y] = self._agreed(tests)
            gap[y, x] = gap[x, y]
            if p_values := {test.role: test.p_value for test in tests}:
                linked[x, y] = linked[y, x] = min(p_values.values())
                pointed[y, x], pointed[x, y] = p_values.get("first set", 1), p_values.get("second set", 1)
        graph = replace(self.graph, arrow=arrow, gap=gap)
        return replace(self, graph=graph, p_linked=linked, p_pointed=pointed, retests=self.retests | retests)

    def _agreed(self, retests: Sequence[Retest]) -> Mask:
        """Whether x -> y, y -> x and no edge fit the retests.

        They reuse the rows whose chance dependence may have raised the conflict. So a dependence that is not
        firm yields to tests that contradict it.
        """
        sure, weak = np.full(3, bool(retests)), np.ones(3, bool)
        for test in retests:
            (weak if self.firm < test.p_value <= self.alpha else sure)[~test.leaves(self.alpha)] = False
        return sure & weak if (sure & weak).any() else sure
