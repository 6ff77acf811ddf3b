"""Which climbs to make, and how the surroundings of the highest peak are explored.

Climbs are made from several starts. The rivals of the best structure are then fitted exactly,
because the quadratic approximation is poor along the ridges that join equivalent models. The best rivals'
own rivals follow, as in Occam's window (Madigan and Raftery 1994).
"""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...arrays import Ints, Mask
from .dispersion import Dispersion
from .moves import DEPTH, Moves
from .parameters import Kind, Layout, Space
from .prior import FLAWS, Prior, closing_edges
from .relaxation import Spread
from .scoring import Fit, feasible, maximise, refit
from .search import OUT_OF_REACH, Search
from .start import SMALL, relaxed_start, textbook_start

SPREADS = (Spread(1, 0.05), Spread(0.3, 0.15), Spread(0.3, 0.02), Spread(0.1, 0.3))
# Rivals are fitted if their log odds seem above the first bound, and explored if they are above the second.
DOUBT = 7.0
WINDOW = 3.0
# The exact refits and the rivals explored in a small study. Larger ones get fewer.
MOST_REFITS = 24
MOST_EXPLORED = 6
# How often the exploration may find a higher peak, and begin again there.
MOST_RISES = 15


class TooManyEntries(Exception):
    """No start is small enough to fit."""


def find_peak(dispersion: Dispersion, space: Space, complete: bool, acyclic: bool) -> Search:
    """The search that ended highest, with its rivals visited. A `complete` design identifies every edge."""
    peaks = _climb_from_starts(dispersion, space, complete)
    best, others = peaks[0].settle(), [peak.fit.structure for peak in peaks[1:]]
    best = _without_loops(best) if acyclic else best
    _rise(best, others)
    if flawless := _flawless_equal(best):
        _rise(flawless, others=[])
    return flawless or best


def _climb_from_starts(dispersion: Dispersion, space: Space, complete: bool) -> list[Search]:
    """The peaks above several starts, the best one first."""
    small = space.layout.n_variables <= SMALL
    quick = complete and not small
    first = None if quick else relaxed_start(dispersion, space, SPREADS[0])
    if (first := first or textbook_start(dispersion, space)) is None:
        raise TooManyEntries
    peaks = [Search(first, Prior.first(space), dispersion).settle()]
    if quick and not (peaks[0].dispersion.components.any() or _has_flaw_entries(peaks[0])):
        return peaks
    if complete and (small or not _has_flaw_entries(peaks[0])):
        trusting = replace(peaks[0].dispersion, components=np.zeros(2))
        # Real offsets would fill a large model with links, which would take long to fit and come to nothing.
        most = max(SMALL**2 + SMALL**2 // 2, 3 * len(peaks[0].fit.entries) // 2)
        if _challenge(peaks, textbook_start(trusting, space, most), trusting):
            return peaks
    for spread in SPREADS[1:] if small else SPREADS[1:2] * _worth_relaxing(peaks[0], complete):
        best = peaks[0]
        agreed = _challenge(peaks, relaxed_start(best.dispersion, space, spread, best.fit), best.dispersion)
        # A complete design has few traps, so there a start that brings nothing is the last. In a partial
        # one, even two starts often fall into the same trap.
        if complete and (agreed or peaks[0] is best):
            break
    if small and not complete:
        _challenge(peaks, textbook_start(peaks[0].dispersion, space), peaks[0].dispersion)
    return peaks


def _challenge(peaks: list[Search], start: Fit | None, dispersion: Dispersion) -> bool:
    """Add the peak above `start`, in front if it is the best; whether it is within a move of the best."""
    if start is None:
        return False
    best = peaks[0]
    search = Search(start, Prior.first(best.space), dispersion)
    reweighed = (dispersion.components != best.dispersion.components).any()
    if reweighed:
        search.prior = search.moves.learn(search.prior)
        if best.lead_over(search) > OUT_OF_REACH:
            return False
    if reweighed or (start.structure != best.fit.structure).any():
        search.settle(comparable=True)
    differing = np.count_nonzero(search.fit.structure != best.fit.structure)
    if differing or reweighed:
        # Each is judged with the weights that its own model gives the responses.
        search.refresh()
        best.refresh()
        peaks.insert(0 if search.lead_over(best) > 0 else len(peaks), search)
    return bool(differing <= DEPTH)


def _rise(best: Search, others: list[Mask]) -> None:
    """Explore around the peak, and begin again wherever that finds a higher one."""
    for count in range(MOST_RISES):
        if not (_recombine(best, others) or _explore(best)):
            return
        # New weights would void what has been fitted, and could send the search round in a circle.
        if count < 2:
            best.settle()
        else:
            best.climb()


def _flawless_equal(best: Search) -> Search | None:
    """A structure without the flaws of `best` that has no more entries and fits as well, if there is one.

    A study does not show a flaw for which a confounder or a loop can stand in, whatever the prior prefers.
    """
    fit, flaw = best.fit, FLAWS[best.space.layout.kind] | (best.space.layout.kind == Kind.DOSE)
    if not flaw[fit.entries].any() or best.dispersion.components.any():
        return None
    space, starts = replace(best.space, allowed=best.space.allowed & ~flaw), []
    if flaw[fit.entries].sum() <= DEPTH:
        starts.append(
            feasible(fit.likelihood, fit.structure & ~flaw, np.where(flaw, space.stated, fit.values))
        )
    if np.isfinite(space.loop_cost) and space.layout.n_variables <= SMALL:
        textbook = textbook_start(best.dispersion, space)
        if (
            textbook
            and (start := feasible(fit.likelihood, textbook.structure, textbook.values)).deviance
            < fit.deviance + 1
        ):
            starts.append(start)
    for start in starts:
        search = Search(maximise(start), replace(best.prior, space=space), best.dispersion)
        search.climb()
        if (
            len(search.fit.entries) <= len(fit.entries)
            and search.fit.density.deviance < fit.density.deviance + 1
        ):
            return search.settle()
    return None


def _worth_relaxing(search: Search, complete: bool) -> bool:
    """Whether a large study needs a second start, and has time for it. Offsets alone need none."""
    return (_has_flaw_entries(search) or not complete) and search.space.layout.n_variables <= 2 * SMALL


def _has_flaw_entries(search: Search) -> bool:
    """Whether the structure has several noisy readings, hits or masks, or a shared response."""
    return bool(FLAWS[search.space.layout.kind[search.fit.entries]].sum() > 1)


def _without_loops(search: Search) -> Search:
    """Break the loops for good. They are allowed on the way, where they let an edge turn round."""
    fit, layout = search.fit, search.space.layout
    strength, structure = np.full(layout.size, np.inf), fit.structure.copy()
    strength[fit.entries] = fit.values[fit.entries] ** 2 / fit.inverse.diagonal
    strength[search.space.required] = np.inf
    edges = layout.blocks(structure).edges
    edges &= ~closing_edges(edges, layout.blocks(strength).edges)
    prior = replace(search.prior, space=replace(search.space, loop_cost=np.inf))
    return Search(refit(fit, structure), prior, search.dispersion).settle()


def connected_parts(layout: Layout, entries: Ints) -> list[Ints]:
    """The entries, in groups that share no variable."""
    graph = np.zeros((layout.n_variables,) * 2, bool)
    graph[layout.first[entries], layout.second[entries]] = True
    label = connected_components(graph, directed=False)[1][layout.first[entries]]
    return [entries[label == each] for each in np.unique(label)]


def _recombine(best: Search, others: list[Mask]) -> bool:
    """Try each separate way in which another peak differs; whether one is better."""
    layout = best.space.layout
    plain = (layout.kind <= Kind.MASK) & (layout.kind != Kind.LOADING)
    for structure in others:
        for part in connected_parts(layout, np.flatnonzero((structure != best.fit.structure) & plain))[
            :MOST_EXPLORED
        ]:
            if best.attempt(best.fit, best.switched(best.fit, part)):
                return True
    return False


def _explore(best: Search) -> bool:
    """Fit the rivals of the peak exactly, and then those of the best rivals; whether one is better."""
    layout, peak = best.space.layout, best.fit
    effort = min(1, (SMALL / layout.n_variables) ** 2)
    origin, moves, explored = peak, best.moves, {peak.entries.tobytes()}
    if any(
        best.attempt(peak, best.switched(peak, pair))
        for pair in _reversals(best)[: int(MOST_REFITS * effort)]
    ):
        return True
    while True:
        log_odds = moves.log_odds(best.prior) + best.height(origin) - best.height()
        chosen = (moves.switched[:, 0] >= 0) & (moves.switched[:, 2:] >= 0).any(1)
        if origin is peak:
            # A swap that costs no deviance may lead to an equivalent structure, whatever the prior says of
            # it.
            level = (
                chosen
                & ((moves.switched >= 0).sum(1) == 2)
                & (layout.kind[moves.switched[:, 0]] <= Kind.COVARIANCE)
            )
            level &= (abs(moves.gain) < 1) & ~moves.presumed
            log_odds[level] = np.maximum(log_odds[level], -1)
            chosen, budget = chosen & (log_odds > -DOUBT), MOST_REFITS * effort
        else:
            changed, near = origin.structure != peak.structure, np.zeros(layout.n_variables, bool)
            near[layout.first[changed]] = near[layout.second[changed]] = True
            touches = np.append(near[layout.first] | near[layout.second], False)[moves.switched].any(1)
            chosen, budget = (
                touches & (chosen & (log_odds > -WINDOW) | (log_odds > 0)),
                MOST_REFITS * effort / 4,
            )
        for switched in moves.switched[chosen][np.argsort(-log_odds[chosen])]:
            if best.is_new(structure := best.switched(origin, switched)):
                if best.attempt(origin, structure):
                    return True
                if (budget := budget - 1) <= 0:
                    break
        floor = best.visited[peak.entries.tobytes()].evidence.log_posterior(best.prior) - WINDOW
        heights = {key: each.evidence.log_posterior(best.prior) for key, each in best.visited.items()}
        rivals = [
            key for key in heights if key not in explored and heights[key] > floor and _swaps(best, key)
        ]
        if not rivals or len(explored) > MOST_EXPLORED * effort:
            return False
        explored.add(key := max(rivals, key=heights.__getitem__))
        structure = np.isin(np.arange(layout.size), best.visited[key].entries)
        origin = maximise(feasible(peak.likelihood, structure, best.visited[key].all_values(peak)))
        moves = Moves(origin, best.space)


def _reversals(best: Search) -> Ints:
    """The edges of the peak whose reverse nothing identifies, each with that reverse.

    The quadratic approximation cannot follow a strong edge all the way round, so these are always fitted.
    """
    layout = best.space.layout
    edges, index = layout.blocks(best.fit.structure & best.space.switchable).edges, layout.index.edges
    turned = edges & layout.blocks(best.moves.flat).edges.T
    return np.column_stack([index[turned], index.T[turned]])


def _swaps(best: Search, key: bytes) -> bool:
    """Whether a visited structure both lacks entries of the peak and has others."""
    shared = best.fit.structure[best.visited[key].entries]
    return not shared.all() and shared.sum() < len(best.fit.entries)
