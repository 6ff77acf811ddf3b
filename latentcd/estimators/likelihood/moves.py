"""The structures near a fit, and how probable each seems from the quadratic approximation there.

A move adds up to two entries and drops up to four. Two are added together where neither gains alone, such as
an edge and a confounder that cancel. Those dropped are any subset of the entries that the new ones bear on
most, since one missing entry is often mimicked by several that cannot go one at a time.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from ...arrays import Floats, Ints, Mask
from ...graphs.order import any_product, closure
from .additions import Additions, open_entries
from .parameters import Kind, Space
from .prior import FAMILIES, FLAWS, PRESUMPTION, Prior, size_likelihoods, units
from .scoring import Fit, penalty
from .stacks import chunks

DEPTH = 4
# A move that loses this much deviance per entry dropped is no rival.
HOPELESS = 24.0
# Two entries bear on each other if the square of their correlation is this large.
ENTANGLED = 0.05
# An entry that is far from any link is a candidate if it gains SCREEN * log(N / UNSCREENED) by itself. The
# prior odds against it grow likewise.
UNSCREENED = 15
SCREEN = 3.0
LEARNING_ROUNDS = 6
# The 5% point of chi-square on one degree of freedom.
BY_CHANCE = 3.84


def _candidates(fit: Fit, space: Space) -> Ints:
    layout, candidates = space.layout, open_entries(fit, space)
    if layout.n_variables > UNSCREENED:
        linked = np.eye(layout.n_variables, dtype=bool)
        linked[layout.first[fit.entries], layout.second[fit.entries]] = True
        observations = fit.likelihood.observations
        targets = ~observations.design.free[observations.responses.owner].T | observations.responses.named
        hits = layout.blocks(fit.structure & (layout.kind == Kind.OFF_TARGET)).pushes
        linked |= any_product(hits, targets.T)
        linked |= linked.T
        near = any_product(linked, linked)[layout.first, layout.second]
        layout.blocks(near).pushes[:] = any_product(linked, targets)
        gain = fit.density.score**2 / np.maximum(fit.information.diagonal, 1e-9)
        # Far from the peak every entry seems to gain, so the gains are measured against their median.
        inflation = max(np.median(gain[candidates]) / chdtri(1, 0.5), 1) if candidates.any() else 1
        candidates &= near | (gain > SCREEN * np.log(layout.n_variables / UNSCREENED) * inflation)
    return np.flatnonzero(candidates)


@dataclass(frozen=True)
class _Seeds:
    """What is added, with the estimates and covariance of [two added entries, `DEPTH` rivals] after that.

    `added` holds entries and `rivals` places in the fit; both are padded with -1.
    """

    added: Ints
    rivals: Ints
    estimate: Floats
    covariance: Floats
    gain: Floats
    log_det: Floats


class Moves:
    """The moves from `fit`.

    Attributes
    ----------
    switched
        Moves x 6: the entries that each move switches, the two added ones first; padded with -1.
    rivals
        Moves x 4: the entries of the fit that each move bears on, whether or not it drops them.
    presumed
        Whether each move brings in a loop, a bow or a flaw that the study is presumed not to have.
    gain, added_value
        The deviance that each move saves, and the estimate of the first entry that it adds.
    """

    def __init__(self, fit: Fit, space: Space) -> None:
        self.fit, self.space = fit, space
        self.additions = Additions(fit, _candidates(fit, space))
        self._own = np.flatnonzero(space.switchable[fit.entries])
        self._values = fit.values[fit.entries]
        self._enumerate(self._seeds())

    def _pairs(self) -> tuple[Ints, Ints]:
        """The places of the candidates that are tried together: an edge with its confounder or a mask."""
        layout, candidates = self.space.layout, self.additions.candidates
        place = np.full(layout.size + 1, -1)
        place[candidates] = np.arange(len(candidates))
        edges = candidates[layout.kind[candidates] == Kind.EDGE]
        masks = np.full(layout.n_variables, -1)
        masks[layout.masked_variable] = layout.index.masks
        first, second = (
            np.tile(place[edges], 2),
            place[np.r_[layout.site[edges], masks[layout.second[edges]]]],
        )
        return first[second >= 0], second[second >= 0]

    def _seeds(self) -> _Seeds:
        fit, additions, own, layout = self.fit, self.additions, self._own, self.space.layout
        candidates, count = additions.candidates, len(additions.candidates)
        first, second = self._pairs()
        # The second entry of a pair is made orthogonal to the first.
        slope = additions.shared(first, second) / additions.information[first]
        left = additions.information[second] - slope**2 * additions.information[first]
        left = np.maximum(
            left, np.maximum(1e-11 * additions.alone[second], fit.stiffness(candidates[second]) / 2)
        )
        second_score = additions.score[second] - slope * additions.score[first]
        # It must gain something, unless the two may stand in for a reversed edge, a confounder or a push.
        contested, pushed = np.zeros(layout.size, bool), np.zeros(layout.n_variables, bool)
        contested[layout.site[fit.entries]] = True
        pushed[layout.first[fit.entries[layout.kind[fit.entries] == Kind.OFF_TARGET]]] = True
        kept = contested[layout.site[candidates[first]]] | pushed[layout.first[candidates[first]]]
        kept |= second_score**2 / left > SCREEN
        first, second, slope, left, second_score = (
            each[kept] for each in (first, second, slope, left, second_score)
        )

        lead = np.r_[np.arange(count), first]
        added = np.column_stack([candidates[lead], np.r_[np.full(count, -1), candidates[second]]])
        score = np.column_stack([additions.score[lead], np.r_[np.zeros(count), second_score]])
        information = np.column_stack([additions.information[lead], np.r_[np.ones(count), left]])
        step, variance = score / information, fit.inverse.diagonal[own]
        gain, among = (score * step).sum(1), fit.inverse.among(own)

        # The entries that the added ones bear on. By Cauchy's inequality there are none unless the fit
        # explains some of their information. The others get the last row of `response`, which is zero.
        bearing = additions.explained > ENTANGLED * additions.information
        bearing[first] = bearing[second] = True
        row, bearing = np.where(bearing, np.cumsum(bearing) - 1, -1), np.flatnonzero(bearing)
        response = np.vstack([additions.response(bearing, own), np.zeros(len(own))])
        rows, slope = (
            np.array([row[lead], np.r_[np.full(count, -1), row[second]]]),
            np.r_[np.zeros(count), slope],
        )

        def responses(seed: Ints, rival: Ints | slice) -> Floats:
            """How far a rival falls with each of the two orthogonal steps of a seed."""
            both = response[rows[:, seed], rival]
            both[1] -= (slope[seed].T * both[0].T).T
            return both

        entangled = [np.zeros((2, 0), int)]
        for at in chunks(np.flatnonzero(rows[0] >= 0), 2 * len(own)):
            widening = np.einsum("ksr,sk->sr", responses(at, slice(None)) ** 2, 1 / information[at])
            seed, rival = np.nonzero(widening > ENTANGLED * variance)
            entangled.append(np.array([at[seed], rival]))
        seed, rival = np.hstack(entangled)
        # The deviance lost by dropping each of them.
        falls = responses(seed, rival).T
        moved = self._values[own[rival]] - np.vecdot(falls, step[seed])
        loss = moved**2 / (variance[rival] + (falls**2 / information[seed]).sum(1))
        near = loss < gain[seed] + HOPELESS
        rivals, least = _least(len(lead), seed[near], rival[near], loss[near])
        # The second entry must earn its place: it gains something, or frees an entry that neither frees
        # alone.
        net = gain - np.minimum(least - HOPELESS / 2, 0)
        kept = np.r_[np.ones(count, bool), net[count:] > np.maximum(net[first], net[second]) + 2]
        added, step, gain, information, rivals = (
            each[kept] for each in (added, step, gain, information, rivals)
        )

        # How the estimates of the added entries and of their rivals move with the two orthogonal steps.
        loads = np.zeros((len(added), 2 + DEPTH, 2))
        loads[:, 0, 0], loads[:, 0, 1], loads[:, 1, 1] = 1, -slope[kept], 1
        if len(own):
            loads[:, 2:] = -responses(np.flatnonzero(kept)[:, None], rivals).transpose(1, 2, 0)

        # A move that only drops starts from one entry and those most correlated with it.
        closeness = among**2 / np.outer(variance, variance)
        np.fill_diagonal(closeness, 2)
        seed, rival = np.nonzero(closeness > ENTANGLED)
        rivals = np.vstack([rivals, _least(len(own), seed, rival, -closeness[seed, rival])[0]])
        estimate, covariance = (
            np.zeros((len(rivals), 2 + DEPTH)),
            np.zeros((len(rivals), 2 + DEPTH, 2 + DEPTH)),
        )
        if len(own):
            estimate[:, 2:] = self._values[own[rivals]]
            covariance[:, 2:, 2:] = among[rivals[:, :, None], rivals[:, None, :]]
        estimate[: len(added)] += (loads @ step[:, :, None])[:, :, 0]
        covariance[: len(added)] += (loads / information[:, None, :]) @ loads.mT
        nothing = np.zeros(len(own))
        return _Seeds(
            np.vstack([added, np.full((len(own), 2), -1)]),
            np.append(own, -1)[rivals],
            estimate,
            covariance,
            np.r_[gain, nothing],
            np.r_[np.log(information).sum(1), nothing],
        )

    def _enumerate(self, seeds: _Seeds) -> None:
        """Drop each subset of the rivals, by conditioning the estimates on their being zero."""
        fit, layout = self.fit, self.space.layout
        seed, dropped = np.arange(len(seeds.added)), np.zeros((len(seeds.added), DEPTH), bool)
        estimate, covariance, gain, log_det = seeds.estimate, seeds.covariance, seeds.gain, seeds.log_det
        for depth in range(DEPTH):
            at = 2 + depth
            variance = covariance[:, at, at]
            going = (seeds.rivals[seed, depth] >= 0) & (variance > 0)
            going &= (seeds.added[seed, 0] >= 0) | dropped[:, 0] | (depth == 0)
            loss = estimate[:, at] ** 2 / np.where(going, variance, 1)
            going &= gain - loss > -HOPELESS * (1 + dropped.sum(1) / 2)
            going = np.flatnonzero(going)
            column, further = covariance[going, at], dropped[going]
            slope, further[:, depth] = column / variance[going, None], True
            estimate = np.vstack([estimate, estimate[going] - slope * estimate[going, at, None]])
            covariance = np.concatenate(
                [covariance, covariance[going] - slope[:, :, None] * column[:, None, :]]
            )
            gain, log_det = (
                np.r_[gain, (gain - loss)[going]],
                np.r_[log_det, log_det[going] + np.log(variance[going])],
            )
            seed, dropped = np.r_[seed, seed[going]], np.vstack([dropped, further])

        rivals = np.append(fit.entries, -1)[seeds.rivals[seed]]
        involved = np.hstack([seeds.added[seed], rivals])
        switched = np.hstack([seeds.added[seed], np.where(dropped, rivals, -1)])
        # The same entries can be dropped starting from any of them.
        pure = np.flatnonzero((switched[:, 0] < 0) & dropped.any(1))
        unique = np.unique(np.sort(switched[pure], 1), axis=0, return_index=True)[1]
        kept = np.r_[np.flatnonzero(switched[:, 0] >= 0), pure[unique]]
        self.switched, involved, estimate = switched[kept], involved[kept], estimate[kept]

        # The terms of the prior: those of the entries after each move, and those of its rivals before it.
        after = (involved >= 0) & np.hstack([np.ones((len(kept), 2), bool), ~dropped[kept]])
        self._move, slot = np.nonzero(after)
        self._entry, self._is_new = involved[after], slot < 2
        variance = np.maximum(covariance[kept[self._move], slot, slot], 1e-300)
        self._entry = np.r_[self._entry, fit.entries[self._own]]
        values = np.r_[estimate[after], self._values[self._own]]
        kind, self._family = layout.kind[self._entry], layout.family[self._entry]
        self._likelihoods = size_likelihoods(
            kind, values, np.r_[variance, fit.inverse.diagonal[self._own]], units(fit, self._entry)
        )
        self._offsets = penalty(kind, values) / 2
        self.rivals, self.gain, self.added_value = involved[:, 2:], gain[kept], estimate[:, 0]
        costs = self._presumptions() + self._loop_costs()
        self._base, self.presumed = (gain - log_det)[kept] / 2 - costs, costs > 0

    def _presumptions(self) -> Floats:
        kinds = np.append(self.space.layout.kind, -1)[self.switched]
        present = np.bincount(self.space.layout.kind[self.fit.entries], minlength=len(Kind))
        change = np.zeros(len(kinds))
        for kind in np.flatnonzero(FLAWS):
            after = present[kind] + (kinds == kind) @ np.array([1, 1] + [-1] * DEPTH)
            change += (after > 0) - float(present[kind] > 0)
        return PRESUMPTION * (change + self._new_bows())

    def _new_bows(self) -> Floats:
        """The bows that each move adds. For an edge x and a covariance y, xy grows by xΔy + yΔx + ΔxΔy."""
        (edges, pairs), structure = self.space.bows, self.fit.structure
        if not len(edges):
            return np.zeros(len(self.switched))
        partners = np.bincount(
            np.r_[edges, pairs], np.r_[structure[pairs], structure[edges]], len(structure) + 1
        )
        pair_of = np.full(len(structure) + 1, -2)
        pair_of[edges], sign = pairs, np.array([1, 1] + [-1] * DEPTH)
        both = pair_of[self.switched][:, :, None] == self.switched[:, None, :]
        return partners[self.switched] @ sign + both @ sign @ sign

    def _loop_costs(self) -> Floats:
        layout = self.space.layout
        edges = layout.blocks(self.fit.structure).edges
        reach = closure(edges)
        indirect = any_product(edges, reach & ~np.eye(len(edges), dtype=bool))
        closes, loops = np.zeros((2, layout.size + 1), bool)
        reverse = np.full(layout.size + 1, -2)
        layout.blocks(closes).edges[:], layout.blocks(loops).edges[:] = indirect.T, edges & reach.T
        layout.blocks(reverse).edges[:] = np.where(edges.T, layout.index.edges.T, -2)
        added, dropped = self.switched[:, :2], self.switched[:, 2:]
        mutual = (reverse[added] >= 0) & ~(reverse[added][:, :, None] == dropped[:, None, :]).any(2)
        change = (closes[added] | mutual).any(1).astype(float) - loops[dropped].any(1)
        return change * min(self.space.loop_cost, 1e6)

    def _densities(self, prior: Prior) -> Floats:
        return np.einsum("tc,tc->t", self._likelihoods, prior.odds[self._family])

    def log_odds(self, prior: Prior, densities: Floats | None = None) -> Floats:
        """The log posterior odds of each move against staying."""
        terms = np.log(self._densities(prior) if densities is None else densities) + self._offsets
        before, count = np.zeros(self.space.layout.size + 1), len(self._move)
        before[self._entry[count:]] = terms[count:]
        return (
            self._base + np.bincount(self._move, terms[:count], len(self._base)) - before[self.rivals].sum(1)
        )

    @cached_property
    def flat(self) -> Mask:
        """The absent entries that could be a whole standard unit at no more deviance than chance gives."""
        flat = np.zeros(self.space.layout.size, bool)
        flat[self.additions.candidates] = self.additions.uninformed(BY_CHANCE - 1)
        return flat

    @cached_property
    def sites(self) -> Ints:
        return distinct_sites(self.space.layout.site, self.switched)

    def learn(self, prior: Prior) -> Prior:
        """The prior that makes this neighbourhood most probable (EM). Entries left out count as absent."""
        layout, count = self.space.layout, len(self._move)
        entries = open_entries(self.fit, self.space) | self.fit.structure & self.space.switchable
        possible = np.bincount(layout.family[entries], minlength=FAMILIES)[:FAMILIES].astype(float)
        counted = np.r_[np.flatnonzero(self._is_new), count : len(self._entry)]
        of_family = self._family[counted] == np.arange(FAMILIES)[:, None]
        move, entry = self._move[self._is_new], self._entry[counted]
        for _ in range(LEARNING_ROUNDS):
            densities = self._densities(prior)
            odds = np.exp(np.minimum(self.log_odds(prior, densities), 30))
            total = (1 + spread_over(self.sites, odds, layout.size))[layout.site[entry]]
            weight = (
                np.r_[odds[move], -spread_over(self.switched, odds, layout.size)[entry[len(move) :]]] / total
            )
            weight[len(move) :] += 1
            counts = (of_family * (weight / densities[counted])) @ self._likelihoods[counted] * prior.odds
            prior = prior.learned(counts, possible)
        return prior


def _least(count: int, row: Ints, column: Ints, value: Floats) -> tuple[Ints, Floats]:
    """Per row of a sparse table: the columns of its `DEPTH` least values (or -1), and the least."""
    order = np.lexsort((value, row))
    row, column, value = row[order], column[order], value[order]
    rank = np.arange(len(row)) - np.searchsorted(row, row)
    columns, least = np.full((count, DEPTH), -1), np.full(count, np.inf)
    columns[row[rank < DEPTH], rank[rank < DEPTH]], least[row[rank == 0]] = (
        column[rank < DEPTH],
        value[rank == 0],
    )
    return columns, least


def distinct_sites(site: Ints, switched: Ints) -> Ints:
    """The sites that each row of entries touches, once each and padded with -1."""
    sites = np.sort(np.append(site, -1)[switched], 1)
    sites[:, 1:][sites[:, 1:] == sites[:, :-1]] = -1
    return sites


def spread_over(places: Ints, weights: Floats | Mask, size: int) -> Floats:
    """For each place, the total weight of the rows that list it."""
    return np.bincount(places.ravel() + 1, np.repeat(weights, places.shape[1]), size + 1)[1:].astype(
        float, copy=False
    )
