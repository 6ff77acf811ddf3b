"""The knowledge graph (thesis, Definition 3.3.24): the relations that are still possible for each pair.

A pair of a DAG has one of three relations: no edge, an edge one way, or an edge the other way. The thesis's
five kinds of edge are sets of these, so the 17 cases of Algorithm 5.2.1 are one intersection.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ..arrays import Mask
from ..graphs.order import closure
from ..study.names import Name, as_names, suggestion

Pair: TypeAlias = tuple[int, int]
# The middle of (one, middle, other) is the variable at which the two edges meet.
Triple: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    """What is known of an acyclic graph.

    Attributes
    ----------
    arrow
        ``[effect, cause]``: this edge is possible.
    gap
        Symmetric: it is possible that the pair has no edge.
    noncolliders
        Triples whose two ends are not both causes of the middle.
    earlier
        ``[later, earlier]``: no directed path may lead from the later variable to the earlier one.

    Examples
    --------
    >>> adjacent = KnowledgeGraph.of(["x", "y"], undirected=[("x", "y")])
    >>> not_back = KnowledgeGraph.of(["x", "y"], semi_directed=[("x", "y")])
    >>> (adjacent & not_back).describe("x", "y")
    'x -> y'
    """

    variables: tuple[Name, ...]
    arrow: Mask
    gap: Mask
    noncolliders: frozenset[Triple] = frozenset()
    earlier: Mask | None = None

    @classmethod
    def blank(cls, variables: Iterable[Name]) -> "KnowledgeGraph":
        """The graph with no knowledge of any pair."""
        names = as_names(variables)
        return cls(names, ~np.eye(len(names), dtype=bool), np.ones((len(names), len(names)), bool))

    @classmethod
    def of(
        cls,
        variables: Iterable[Name],
        *,
        directed: Iterable[tuple[Name, Name]] = (),
        undirected: Iterable[tuple[Name, Name]] = (),
        semi_directed: Iterable[tuple[Name, Name]] = (),
        unknown: Iterable[tuple[Name, Name]] = (),
    ) -> "KnowledgeGraph":
        """The graph with these ``(cause, effect)`` pairs. A pair that is not listed has no edge.

        A semi-directed pair has that edge or none; of an unknown pair nothing is known.
        """
        graph = cls.blank(variables)
        graph.arrow[:] = False
        kinds = ((directed, False, False), (undirected, True, False), (semi_directed, False, True))
        for pairs, back, gap in (*kinds, (unknown, True, True)):
            for cause, effect in pairs:
                i, j = graph.index(cause), graph.index(effect)
                if i == j or graph.arrow[i, j] or graph.arrow[j, i]:
                    raise ValueError(f"List each pair of two variables once; got {(cause, effect)!r}.")
                graph.arrow[j, i], graph.arrow[i, j] = True, back
                graph.gap[i, j] = graph.gap[j, i] = gap
        return graph

    def __and__(self, other: "KnowledgeGraph") -> "KnowledgeGraph":
        if other.variables != self.variables:
            raise ValueError("Two knowledge graphs are combined over the same variables, in the same order.")
        return KnowledgeGraph(
            self.variables,
            self.arrow & other.arrow,
            self.gap & other.gap,
            self.noncolliders | other.noncolliders,
            other.earlier if self.earlier is None else self.earlier,
        )

    def index(self, name: Name) -> int:
        """The place of a variable in the masks."""
        if name not in self.variables:
            raise ValueError(f"{name!r} is not a variable. {suggestion(name, self.variables)}")
        return self.variables.index(name)

    @property
    def directed(self) -> Mask:
        """``[effect, cause]``: the known edges."""
        return self.arrow & ~self.arrow.T & ~self.gap

    @property
    def unknown(self) -> Mask:
        """The pairs with more than one possible relation."""
        return (self.arrow & self.arrow.T) | ((self.arrow | self.arrow.T) & self.gap)

    @property
    def empty(self) -> Mask:
        """The pairs with no possible relation: the conflicts."""
        return ~(self.arrow | self.arrow.T | self.gap)

    @property
    def ordered(self) -> Mask:
        """The known edges together with the stated order. A loop in it is a contradiction."""
        return self.directed if self.earlier is None else self.directed | self.earlier

    @property
    def is_known(self) -> bool:
        """Whether every pair has exactly one possible relation."""
        return not (self.unknown | self.empty).any()

    def agrees_with(self, other: "KnowledgeGraph") -> bool:
        """Whether every pair has the same possible relations in both."""
        return bool((self.arrow == other.arrow).all() and (self.gap == other.gap).all())

    def without(self, arrows: Mask) -> "KnowledgeGraph":
        """This graph with the edges in `arrows` ruled out."""
        return replace(self, arrow=self.arrow & ~arrows)

    def taking(self, other: "KnowledgeGraph", chosen: Mask) -> "KnowledgeGraph":
        """This graph with the `chosen` pairs as they are in `other`."""
        chosen = chosen | chosen.T
        return replace(
            self, arrow=np.where(chosen, other.arrow, self.arrow), gap=np.where(chosen, other.gap, self.gap)
        )

    def implied(self) -> Mask:
        """The possible edges of unknown pairs that one round of Meek's rules refutes.

        An edge b -> a is refuted if a is an ancestor of b (rule 2, and the extra rule of Algorithm 5.2.1).
        It would also turn every neighbour of a that is an ancestor of b into a parent of a, so it is refuted
        if two of those parents are known not to collide at a (rules 1, 3 and 4).
        """
        doubtful = self.arrow & self.unknown
        if not doubtful.any():
            return doubtful
        directed, reach = self.directed, closure(self.ordered)
        refuted = reach.T.copy()
        at_or_above = reach | np.eye(len(reach), dtype=bool)
        for one, a, other in self.noncolliders:
            if doubtful[a].any():
                parents = [directed[a, c] | (at_or_above[:, c] & ~self.gap[a, c]) for c in (one, other)]
                refuted[a] |= parents[0] & parents[1] & ~(directed[a, one] & directed[a, other])
        return refuted & doubtful

    def describe(self, one: Name, other: Name) -> str:
        """The possible relations of a pair, in words."""
        i, j = self.index(one), self.index(other)
        return in_words(one, other, (self.arrow[j, i], self.arrow[i, j], self.gap[i, j]))

    def __repr__(self) -> str:
        counts = len(self.variables), self.directed.sum(), self.unknown.sum() // 2
        return "KnowledgeGraph({} variables, {} known edges, {} unknown pairs)".format(*counts)


def in_words(one: Name, other: Name, possible: Iterable[bool]) -> str:
    """A set of relations, given as whether one -> other, other -> one and no edge are possible.

    >>> in_words("x", "y", (False, True, True))
    'y -> x or no edge'
    """
    relations = (f"{one} -> {other}", f"{other} -> {one}", "no edge")
    return " or ".join(text for text, kept in zip(relations, possible, strict=True) if kept) or "nothing fits"


def pairs_in(mask: Mask) -> list[Pair]:
    """The pairs that `mask` marks in either direction, each once and the smaller index first."""
    return [(i, j) for i, j in np.argwhere(np.triu(mask | mask.T, 1)).tolist()]
