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
from .scoring import SMALL, Fit, effort, feasible, maximise, refit
from .search import OUT_OF_REACH, Search
from .start import Resumed, relaxed_start, resumed_start, textbook_start

SPREADS = (Spread(1, 0.05), Spread(0.3, 0.15), Spread(0.3, 0.02), Spread(0.1, 0.3))
# The entries of a small study in which all pairs are linked.
MANY_ENTRIES = 3 * SMALL**2 // 2
# A second start is worth its cost if the first differs from its peak in so many edges times (N / SMALL)³ - 1.
DISAGREEMENT = 12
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


def find_peak(
    dispersion: Dispersion, space: Space, complete: bool, acyclic: bool, earlier: Resumed | None
) -> Search:
    """The search that ended highest, with its rivals visited. A `complete` design identifies every edge."""
    peaks = _climb_from_starts(dispersion, space, complete, earlier)
    best, others = peaks[0].settle(), [peak.fit.structure for peak in peaks[1:]]
    best = _without_loops(best) if acyclic else best
    _rise(best, others)
    if flawless := _flawless_equal(best):
        _rise(flawless, others=[])
    return flawless or best


def _climb_from_starts(
    dispersion: Dispersion, space: Space, complete: bool, earlier: Resumed | None
) -> list[Search]:
    """The peaks above several starts, the best one first."""
    if earlier and len(earlier.values) == space.layout.size:
        first: Fit | None = resumed_start(dispersion, space, earlier)
    else:
        first = textbook_start(dispersion, space) if complete else None
    first = first or relaxed_start(dispersion, space, SPREADS[0])
    if (first := first or textbook_start(dispersion, space)) is None:
        raise TooManyEntries
    # A fit holds large stacks, so the start is let go before the climb.
    peaks, begun, first = [Search(first, Prior.first(space), dispersion)], first.structure, None
    peaks[0].settle()
    if complete:
        _challenge_in_complete(peaks, begun)
    else:
        _challenge_in_partial(peaks)
    return peaks


def _challenge_in_complete(peaks: list[Search], begun: Mask) -> None:
    """A complete design has few traps, so it gets starts only until two agree.

    A small study always gets a second. Its cost grows as the cube of the size, and so a larger study gets it
    only if the first start was the more doubtful: far from its peak, or flawed.
    """
    peak, n = peaks[0], peaks[0].space.layout.n_variables
    offsets_alone = peak.dispersion.components.any() and _flaw_entries(peak) <= 1
    differing = np.count_nonzero(peak.space.layout.blocks(begun != peak.fit.structure).edges)
    doubtful = differing + DEPTH * _is_flawed(peak) >= DISAGREEMENT * ((n / SMALL) ** 3 - 1)
    spreads = SPREADS[: _affordable(len(SPREADS), n) * doubtful]
    agreed = bool(spreads) and _relax(peaks, spreads[0])
    # Flaws may be standing in for many links. Real offsets would fill a large model with links, which would
    # take long to fit and come to nothing.
    if offsets_alone or (spreads and (not agreed or _is_flawed(peaks[0]))):
        agreed |= _trust(peaks)
    for spread in spreads[1:] * (not agreed):
        best = peaks[0]
        if _relax(peaks, spread) or peaks[0] is best:
            break


def _challenge_in_partial(peaks: list[Search]) -> None:
    """In a partial design even two starts often fall into the same trap, so it gets all that time allows."""
    space = peaks[0].space
    count = _affordable(len(SPREADS), space.layout.n_variables)
    for spread in SPREADS[1 : 1 + count]:
        _relax(peaks, spread)
    if count == len(SPREADS):
        _challenge(peaks, textbook_start(peaks[0].dispersion, space), peaks[0].dispersion)


def _affordable(count: int, n_variables: int) -> int:
    """How many relaxed starts take as long as `count` of them in a small study."""
    return round(count * effort(n_variables) ** 1.5)


def _trust(peaks: list[Search]) -> bool:
    """Challenge the best peak with the textbook start that takes the responses at face value."""
    best = peaks[0]
    trusting, most = (
        replace(best.dispersion, components=np.zeros(2)),
        max(MANY_ENTRIES, 3 * len(best.fit.entries) // 2),
    )
    start = textbook_start(trusting, best.space, most)
    # If this structure fits without straying covariances, they must not excuse the other's misfit.
    if start and trusting.straying and not trusting.updated(start).straying:
        best.dispersion, trusting = (replace(each, straying=0.0) for each in (best.dispersion, trusting))
        best.refresh()
        start = textbook_start(trusting, best.space, most)
    return _challenge(peaks, start, trusting)


def _relax(peaks: list[Search], spread: Spread) -> bool:
    best = peaks[0]
    return _challenge(peaks, relaxed_start(best.dispersion, best.space, spread, best.fit), best.dispersion)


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
    if np.isfinite(space.loop_cost):
        textbook = textbook_start(best.dispersion, space, max(MANY_ENTRIES // 3, len(fit.entries)))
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


def _flaw_entries(search: Search) -> int:
    """The number of noisy readings, hits and masks, and of variables that a shared response pushes."""
    return int(FLAWS[search.space.layout.kind[search.fit.entries]].sum())


def _is_flawed(search: Search) -> bool:
    return bool(search.dispersion.components.any() or _flaw_entries(search))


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
    share = effort(layout.n_variables)
    origin, moves, explored = peak, best.moves, {peak.entries.tobytes()}
    if any(
        best.attempt(peak, best.switched(peak, pair)) for pair in _reversals(best)[: int(MOST_REFITS * share)]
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
            chosen, budget = chosen & (log_odds > -DOUBT), MOST_REFITS * share
        else:
            changed, near = origin.structure != peak.structure, np.zeros(layout.n_variables, bool)
            near[layout.first[changed]] = near[layout.second[changed]] = True
            touches = np.append(near[layout.first] | near[layout.second], False)[moves.switched].any(1)
            chosen, budget = (
                touches & (chosen & (log_odds > -WINDOW) | (log_odds > 0)),
                MOST_REFITS * share / 4,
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
        if not rivals or len(explored) > MOST_EXPLORED * share:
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
