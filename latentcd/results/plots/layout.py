"""Where a graph's nodes, curves and numbers go. Lengths are in points.

Each tier is a column of boxes, or a row if that gives a better shape. Nodes are moved within their tiers
while that untangles the straight lines between them. Each link then takes the best of a family of Bézier
curves, and never one that touches a third node: if no curve is clear, the whole layout is spread out.
"""

from dataclasses import dataclass
from itertools import count, product

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats, Ints, Mask

TIER_GAP, NODE_GAP = 78.0, 46.0
CLEARANCE = 6.0  # between a curve and a node that it passes
BESIDE = 9.0  # curves nearer than this are hard to tell apart
WIDEST = 1100.0  # a picture wider than this has its tiers as rows, if that is narrower
ROOMY = 7  # the nodes of a tier with more than this many stand closer together
SWEEPS = 6

_T = np.linspace(0, 1, 81)[:, None]
_BERNSTEIN = np.hstack([(1 - _T) ** 3, 3 * _T * (1 - _T) ** 2, 3 * _T**2 * (1 - _T), _T**3])
_BENDS = [0, *(sign * size for size in (0.08, 0.16, 0.26, 0.4, 0.6) for sign in (1, -1))]


@dataclass(frozen=True)
class Layout:
    """Each node's centre, and each link's points from the rim of one box to the rim of the other."""

    centres: Floats
    curves: list[Floats]


def arrange(tier: Ints, sizes: Floats, ends: Ints, arched: Mask, weight: Floats) -> Layout:
    """Lay out boxes of these `sizes` by `tier`, and links between the pairs `ends`.

    `arched` links bend even where they need not. Links of more `weight` matter more in placing the nodes.
    """
    columns = np.array([sizes[tier == level].max(0) for level in range(tier.max() + 1)])
    width = (columns[:, 0] + TIER_GAP).sum()
    as_rows = width > max(WIDEST, np.bincount(tier).max() * (sizes[:, 0].max() + NODE_GAP))
    along = int(as_rows)
    # Many links need a wide gap to fan out in, and room for their numbers.
    busy = [
        np.sum((tier[ends].min(1) <= level) & (tier[ends].max(1) > level)) for level in range(len(columns))
    ]
    extra = np.clip(np.array(busy) - 4, 0, 20)
    thickness, gaps = columns[:, along], (0.7 if as_rows else 1) * TIER_GAP + 5.5 * extra
    beside = (tier[ends[:, 0]] == tier[ends[:, 1]]).any()  # Links within a tier need the gap.
    closer = max(min(ROOMY / np.bincount(tier).max(), 1) ** 2, 0.7 * beside)
    pitch = sizes[:, 1 - along].max() + max(closer * (NODE_GAP + 1.2 * extra.max()), 2 * CLEARANCE + 4)
    depth = (np.cumsum(thickness + gaps) - gaps - thickness / 2)[tier]
    across = _untangle(tier, depth, pitch / 2, sizes[:, ::-1] if as_rows else sizes, ends, weight)
    centres = np.column_stack([across, -depth] if as_rows else [depth, -across])
    for attempt in count():
        spread = centres * 1.2**attempt
        if (curves := _route_all(spread, sizes, ends, arched)) is not None:
            break
    assert curves is not None
    return Layout(spread, curves)


def _untangle(tier: Ints, depth: Floats, step: float, sizes: Floats, ends: Ints, weight: Floats) -> Floats:
    """Each node's position across its tier, on a grid on which neighbours are two steps apart or more."""
    members = [np.flatnonzero(tier == level) for level in range(tier.max() + 1)]
    slots = 2 * max(map(len, members)) - 1 + (2 if len(ends) >= len(tier) else 0)

    def cost(slot: Ints) -> float:
        return (
            _tangle(np.column_stack([depth, slot * step]), sizes, ends, weight)
            + 0.02 * abs(slot - slots // 2).sum()
        )

    def improved(slot: Ints) -> Ints:
        best = cost(slot)
        for _ in range(SWEEPS):
            before = best
            for node, to in product(range(len(tier)), range(slots)):
                peers = members[tier[node]]
                near = peers[(abs(slot[peers] - to) < 2) & (peers != node)]
                if to == slot[node] or (slot[near] != to).any():
                    continue
                trial = slot.copy()
                trial[near], trial[node] = slot[node], to
                if (score := cost(trial)) < best - 1e-9:
                    slot, best = trial, score
            if best == before:
                break
        return slot

    starts = [_by_neighbours(members, ends, weight, slots, seed) for seed in range(12)]
    return min(map(improved, sorted(starts, key=cost)[: 3 if len(tier) <= 12 else 1]), key=cost) * step


def _by_neighbours(members: list[Ints], ends: Ints, weight: Floats, slots: int, seed: int) -> Ints:
    """A start: each tier sorted, again and again, by the mean place of its nodes' neighbours."""
    n = sum(map(len, members))
    pull = np.eye(n) * 1e-3
    np.add.at(pull, (ends.ravel(), ends[:, ::-1].ravel()), np.repeat(weight, 2))
    place = np.random.default_rng(seed).uniform(0, slots, n) if seed else np.zeros(n)
    for nodes in (*members, *members[::-1]) * 3:
        order = np.argsort(pull[nodes] @ place / pull[nodes].sum(1), kind="stable")
        place[nodes[order]] = slots // 2 - (len(nodes) - 1) + 2 * np.arange(len(nodes))
    return place.astype(int)


def _tangle(centres: Floats, sizes: Floats, ends: Ints, weight: Floats) -> float:
    """How bad straight links would look: crossings, passes through a node, and slant."""
    start, run = centres[ends[:, 0]], centres[ends[:, 1]] - centres[ends[:, 0]]
    dx, dy = centres[:, 0] - start[:, :1], centres[:, 1] - start[:, 1:]
    side = run[:, :1] * dy - run[:, 1:] * dx
    parts = side[:, ends[:, 0]] * side[:, ends[:, 1]] < -1e-6
    squared = (run**2).sum(1, keepdims=True)
    share = (run[:, :1] * dx + run[:, 1:] * dy) / squared
    reach = abs(run[:, ::-1]) @ (sizes.T / 2 + CLEARANCE)
    passes = (abs(side) < reach) & (share > 0.02) & (share < 0.98)
    return weight @ ((parts & parts.T) @ weight / 2 + 1.5 * passes.sum(1) + np.sqrt(squared[:, 0]) / 110)


def _route_all(centres: Floats, sizes: Floats, ends: Ints, arched: Mask) -> list[Floats] | None:
    curves: dict[int, Floats] = {}
    lengths = np.hypot(*(centres[ends[:, 0]] - centres[ends[:, 1]]).T)
    for k in np.lexsort((lengths, arched)):
        curve = _route(centres, sizes, ends[k], arched[k], list(curves.values()))
        if curve is None:
            return None
        curves[k] = curve
    return [curves[k] for k in range(len(ends))]


def _route(centres: Floats, sizes: Floats, pair: Ints, arched: bool, drawn: list[Floats]) -> Floats | None:
    start, end = centres[pair]
    run, length = end - start, np.hypot(*(end - start))
    bends = np.array(list(product(_BENDS, repeat=2)))
    # Short links need more than a share of their length to get round a wide box.
    offsets = bends[:, :, None] * np.array([-run[1], run[0]]) * np.clip(length, 150, 420) / length
    inner = start + np.array([[0.28], [0.72]]) * run + offsets
    tips = np.broadcast_to(centres[pair], inner.shape)
    points = _BERNSTEIN @ np.concatenate([tips[:, :1], inner, tips[:, 1:]], axis=1)
    clear = np.ones(len(points), bool)
    for node in set(range(len(centres))) - set(pair):
        clear &= ~_inside(points, centres[node], sizes[node] + 2 * CLEARANCE).any(1)
    if not clear.any():
        return None
    points, bends = points[clear], bends[clear]
    shown = ~(_inside(points, start, sizes[pair[0]] + 4) | _inside(points, end, sizes[pair[1]] + 4))
    steps = np.linalg.norm(np.gradient(points, axis=1), axis=2)
    cost = 70 * abs(bends - (0.16 * np.sign(bends.sum(1, keepdims=True) + 1e-9) if arched else 0)).sum(1)
    cost += 40 * abs(bends[:, 0] - bends[:, 1]) + 30 * (bends.prod(1) < 0) + 0.3 * steps.sum(1)
    if drawn:
        apart, _ = KDTree(np.vstack(drawn)).query(points, distance_upper_bound=BESIDE)
        cost += 1.3 * (np.clip(1 - apart / BESIDE, 0, 1) * steps * shown).sum(1)
        # Arrowheads that land on other curves hide them.
        for tip in (shown.argmax(1), -1 - shown[:, ::-1].argmax(1)):
            cost += 12 * np.clip(1 - apart[np.arange(len(apart)), tip] / BESIDE, 0, 1)
    best = _resampled(points[np.argmin(cost)], 0.5)
    outside = ~(_inside(best, start, sizes[pair[0]] + 3) | _inside(best, end, sizes[pair[1]] + 3))
    return _resampled(best[outside], 2.0)


def _inside(points: Floats, centre: Floats, size: Floats) -> Mask:
    return (abs(points[..., 0] - centre[..., 0]) < size[..., 0] / 2) & (
        abs(points[..., 1] - centre[..., 1]) < size[..., 1] / 2
    )


def _resampled(points: Floats, step: float) -> Floats:
    """Points along the same line, about `step` apart."""
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(points, axis=0).T))])
    even = np.linspace(0, along[-1], int(along[-1] / step) + 2)
    return np.column_stack([np.interp(even, along, coordinate) for coordinate in points.T])


def label_spots(layout: Layout, sizes: Floats, labels: dict[int, Floats]) -> dict[int, Floats]:
    """For each link with a label of this size, the point on it that covers the least of anything else."""
    spots: dict[int, Floats] = {}
    for k in sorted(labels, key=lambda k: len(layout.curves[k])):
        curve, shares = layout.curves[k], np.linspace(0.15, 0.85, 29)
        places = curve[(shares * (len(curve) - 1)).astype(int), None]
        tips = [end for line in layout.curves for end in (line[:5], line[-5:])]
        others = np.vstack([*tips * 3, *layout.curves[:k], *layout.curves[k + 1 :]])
        centres = np.vstack([layout.centres, *spots.values()])
        extents = np.vstack([sizes, *(labels[other] for other in spots)])
        cost = _inside(others, places, labels[k] + 4).sum(1) + 6 * abs(shares - 0.5)
        cost += 100 * _inside(centres, places, extents + labels[k] + 2).sum(1)
        spots[k] = places[np.argmin(cost), 0]
    return spots
