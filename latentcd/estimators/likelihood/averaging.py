"""The probability of each entry, by averaging over the structures around the peak (Hoeting et al. 1999).

Each rival is the peak with a few entries switched, and has odds against it: from its exact fit where that was
made, and otherwise from the quadratic approximation. Doubts in different parts of the graph multiply, and no
list could hold all their combinations. So each pair is judged among the peak and the rivals that differ from
it there, which is exact if rivals that share no pair are independent.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ...arrays import Floats, Ints, Mask
from .moves import BY_CHANCE, distinct_sites, spread_over
from .parameters import Kind
from .prior import FLAWS
from .search import Search
from .strategy import connected_parts

# Rivals with lower odds than this are not worth checking for being made of smaller ones.
SLIGHT, MOST_NOTABLE = 0.01, 500
# Hidden causes are rare in a study whose settled links give an edge these odds against one.
RARE = 4.0


@dataclass(frozen=True)
class Rivals:
    """The rivals of a search's peak.

    Attributes
    ----------
    switched
        A row per rival: the entries in which it differs, padded with -1.
    odds
        Its posterior odds against the peak. They are zero if it has a flaw that the study does not show.
    alike
        Whether it fits as the peak does, and is as simple: it has as many entries,
        and no more loops or bows. The deviances must differ by no more than chance, and the data must say
        next to nothing of one of its new entries.
    """

    search: Search
    switched: Ints
    odds: Floats
    alike: Mask

    @classmethod
    def of(cls, search: Search) -> "Rivals":
        peak, layout, moves = search.fit, search.space.layout, search.moves
        search.height()
        own = search.visited[peak.entries.tobytes()]
        flat = moves.flat
        peak.release()
        exact: dict[frozenset[int], tuple[float, bool]] = {}
        for each in search.visited.values():
            log_odds = each.evidence.log_posterior(search.prior) - own.evidence.log_posterior(search.prior)
            differing = np.setxor1d(each.entries, peak.entries, assume_unique=True)
            alike = len(each.entries) == len(peak.entries) and abs(each.deviance - own.deviance) < BY_CHANCE
            alike &= bool(flat[differing].any())
            alike &= each.evidence.cost(search.space) <= own.evidence.cost(search.space)
            if len(differing) and (log_odds < np.log(SLIGHT) or len(connected_parts(layout, differing)) == 1):
                exact[frozenset(differing.tolist())] = log_odds, alike
        width = max([moves.switched.shape[1], *map(len, exact)])
        switched = np.full((len(moves.switched) + len(exact), width), -1)
        switched[: len(moves.switched), : moves.switched.shape[1]] = moves.switched
        for row, entries in zip(switched[len(moves.switched) :], exact, strict=True):
            row[: len(entries)] = list(entries)
        log_odds = np.r_[moves.log_odds(search.prior), [each[0] for each in exact.values()]]
        added, dropped = moves.switched[:, :2], moves.switched[:, 2:]
        level = (
            ((added >= 0).sum(1) == (dropped >= 0).sum(1)) & (abs(moves.gain) < BY_CHANCE) & ~moves.presumed
        )
        alike = np.r_[level & flat[added[:, 0]], [each[1] for each in exact.values()]].astype(bool)
        # Where a rival is listed twice, the last row is the exact one.
        kept = len(switched) - 1 - np.unique(np.sort(switched, 1)[::-1], axis=0, return_index=True)[1]
        switched, odds = switched[kept], np.exp(np.minimum(log_odds[kept], 0))
        absent = FLAWS & (np.bincount(layout.kind[peak.entries], minlength=len(Kind)) == 0)
        odds *= ~np.append(absent[layout.kind], False)[switched].any(1)
        return cls(search, switched, _without_products(switched, odds), alike[kept])

    @cached_property
    def _total(self) -> Floats:
        """For each entry, the odds of the peak and of all rivals that differ at its pair."""
        layout = self.search.space.layout
        return (
            1 + spread_over(distinct_sites(layout.site, self.switched), self.odds, layout.size)[layout.site]
        )

    @cached_property
    def probability(self) -> Floats:
        """That each entry is present."""
        switches = spread_over(self.switched, self.odds, len(self._total)) / self._total
        return np.where(self.search.fit.structure, 1 - switches, switches)

    @cached_property
    def linked(self) -> Floats:
        """N x N: that a pair has an edge either way or a covariance of its own."""
        layout, structure = self.search.space.layout, self.search.fit.structure
        site = np.append(layout.site, -1)
        present = np.bincount(layout.site[structure], minlength=layout.size)
        sites = distinct_sites(layout.site, self.switched)
        sign = np.append(np.where(structure, -1, 1), 0)[self.switched]
        after = present[sites] + np.einsum(
            "rse,re->rs", sites[:, :, None] == site[self.switched][:, None, :], sign
        )
        unlinked = spread_over(np.where(after == 0, sites, -1), self.odds, layout.size) + (present == 0)
        linked = np.triu(layout.blocks(1 - unlinked / self._total).covariances, 1)
        return linked + linked.T

    @cached_property
    def fitted(self) -> list[tuple[float, Floats]]:
        """The probability and values of each notable fitted rival that lacks an entry of the peak."""
        search, peak, rivals = self.search, self.search.fit, []
        for row, odds in zip(self.switched[self.odds > SLIGHT], self.odds[self.odds > SLIGHT], strict=True):
            rival = search.visited.get(np.flatnonzero(search.switched(peak, row)).tobytes())
            if rival is not None and peak.structure[row[row >= 0]].any():
                rivals.append((odds / self._total[row[row >= 0]].max(), rival.all_values(peak)))
        return rivals

    @cached_property
    def disagreement(self) -> Floats:
        """The mean square by which those of the `fitted` rivals that have an entry put it elsewhere."""
        peak = self.search.fit.values
        return sum(
            (chance * (values - peak) ** 2 * (values != 0) for chance, values in self.fitted), 0 * peak
        )

    @cached_property
    def cancelled(self) -> Mask:
        """N x N: the absent edges that, if their confounder cancels them, fit as well as a hit.

        Let x have no causes, and y = bx + e with Cov(x, e) = -b Var(x). Then y is uncorrelated with x, and
        follows a push on x by b. Those are the moments of no link, and a push that also hits y.
        """
        layout, moves = self.search.space.layout, self.search.moves
        (edge, pair), hit = moves.switched[:, :2].T, moves.switched[:, 2:].max(1)
        swaps = (pair == layout.site[edge]) & (pair >= 0) & ((moves.switched >= 0).sum(1) == 3)
        swaps &= (layout.kind[hit] == Kind.OFF_TARGET) & (layout.first[hit] == layout.first[edge])
        cancelled = np.zeros(layout.size, bool)
        cancelled[edge[swaps & (moves.gain > -BY_CHANCE)]] = True
        return layout.blocks(cancelled).edges

    @cached_property
    def equivocal(self) -> Mask:
        """The entries on which the peak differs from an equivalent structure of edges and confounders.

        Only the prior could choose between those, and that would be a guess. There is one exception. Where
        the study's other links show hidden causes to be rare, that is evidence against a rival with more.
        """
        layout, structure = self.search.space.layout, self.search.fit.structure
        kinds = np.append(layout.kind, -1)[self.switched]
        equivalent = self.alike & (kinds <= Kind.COVARIANCE).all(1)
        settled = structure & (spread_over(self.switched, equivalent, layout.size) == 0)
        edges, pairs, loadings = np.bincount(layout.kind[settled], minlength=len(Kind))[: Kind.NOISE]
        # The odds of an edge in a given direction against a confounder, by Jeffreys's rule.
        if (edges / 2 + 0.5) / (pairs + loadings + 0.5) >= RARE:
            sign = np.append(np.where(structure, -1, 1), 0)[self.switched]
            equivalent &= (sign * (kinds == Kind.COVARIANCE)).sum(1) <= 0
        return spread_over(self.switched, equivalent, layout.size) > 0


def _without_products(switched: Ints, odds: Floats) -> Floats:
    """The odds, less what a rival has only from being two independent smaller ones at once."""
    best = np.argsort(-odds)[: min(np.count_nonzero(odds > SLIGHT), MOST_NOTABLE)]
    notable, left = {frozenset(switched[at].tolist()) - {-1}: at for at in best.tolist()}, odds.copy()
    for (one, first), (other, second) in combinations(notable.items(), 2):
        if one.isdisjoint(other) and (both := notable.get(one | other)) is not None:
            left[both] = min(left[both], max(odds[both] - odds[first] * odds[second], 0))
    return left
