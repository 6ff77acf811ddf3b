"""The latent common causes: Algorithm 5.3.5, tier by tier.

The thesis lets any experiment serve that observes both variables of a pair passively. Here each of them
does: the algorithm runs in every manipulated graph, and a pair's comparisons are averaged.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np

from ...arrays import Floats, Ints, Mask

# The graphs are taken in batches of about this many covariances, which bounds the memory.
BATCH = 2**21


@dataclass(frozen=True)
class Covariances:
    """The experiments, in G groups that share their targets and so their manipulated graph.

    Attributes
    ----------
    matrices
        G x N x N: the covariances given the controls and all that was set.
    weights
        G: their degrees of freedom.
    passive, cut
        G x N: the variables that were observed passively, and those that were set structurally.
    """

    matrices: Floats
    weights: Floats
    passive: Mask
    cut: Mask

    @property
    def together(self) -> Floats:
        """N x N: the weight of the groups in which both variables are passive; NaN if there are none."""
        total = (self.passive.T * self.weights) @ self.passive
        return np.where(total > 0, total, np.nan)


@dataclass(frozen=True)
class LatentSteps:
    """What each comparison saw, in symmetric N x N arrays.

    `sequence` numbers the comparisons in the order made. `by_group` (G x pairs) holds each group's own
    differences, for the pairs in that order.
    """

    sequence: Ints
    observed: Floats
    explained: Floats
    by_group: Floats

    @property
    def differences(self) -> Floats:
        return self.observed - self.explained


def find_latents(covariances: Covariances, coefficients: Floats, tier: Ints) -> LatentSteps:
    r"""Compare each pair's covariance with the sum over the active paths between them.

    Notes
    -----
    The covariance due to the pair's own latent cause is :math:`\delta_{XY} = \tau_{XY} - \tau^k_{XY}`. In the
    known part, a path through the latent cause of U and V adds :math:`\delta_{UV}` times the product of its
    edge coefficients. Any other adds that product times the variance of its top variable, which is 1 in the
    thesis's normalisation.
    """
    count, ranked = len(tier), np.argsort(tier, kind="stable")
    tiers = [slice(*ends) for ends in pairwise([0, *np.cumsum(np.bincount(tier))])]
    edges, size = coefficients[np.ix_(ranked, ranked)], max(BATCH // count**2, 1)
    sums, differences = np.zeros((2, count, count)), []
    for start in range(0, len(covariances.weights), size):
        groups = slice(start, start + size)
        observed = covariances.matrices[groups].transpose(1, 2, 0)[np.ix_(ranked, ranked)]
        passive, uncut = covariances.passive[groups].T[ranked], ~covariances.cut[groups].T[ranked]
        rows = list(compare_tiers(observed, edges, uncut, tiers))
        first, second, explained, left = (np.concatenate(part) for part in zip(*rows, strict=True))
        weights = covariances.weights[groups] * (passive[first] & passive[second])
        sums[:, ranked[first], ranked[second]] += np.einsum(
            "vpg,pg->vp", np.stack([observed[first, second], explained]), weights
        )
        differences.append(left.T)
    sequence = np.full((count, count), -1)
    sequence[ranked[first], ranked[second]] = np.arange(len(first))
    observed, explained = (sums + sums.transpose(0, 2, 1)) / covariances.together
    return LatentSteps(np.maximum(sequence, sequence.T), observed, explained, np.vstack(differences))


def compare_tiers(
    observed: Floats, edges: Floats, uncut: Mask, tiers: list[slice]
) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
    """Algorithm 5.3.5 in G manipulated graphs at once, on variables that are sorted by tier.

    `observed` is N x N x G and `uncut` N x G. For each two tiers in turn, this yields the pairs (X, Y), the
    covariance that the known paths explain, and the difference.

    Y is in no higher tier than X, so an active path from X enters Y either from a parent, which X reaches by
    an active path of an earlier step, or from a latent cause that Y shares with an ancestor of X. Both sums
    are therefore recursions, and no path is listed.
    """
    each = np.arange(len(edges))
    # [X, Y]: the sum over all active paths, and over those of them that enter Y from a latent cause.
    active, by_latent = np.zeros((2, *observed.shape))
    active[each, each] = observed[each, each]
    # Steps 1 and 3(a): the pairs within a tier, then those that join it to each lower tier.
    for upper, lower in combinations_with_replacement(tiers, 2):
        if upper == lower:
            higher, onward = slice(upper.start), slice(upper.start, None)
            by_latent[upper, onward] = np.tensordot(edges[upper, higher], by_latent[higher, onward], 1)
        # Step 3(b): the active paths in the manipulated graph.
        unbroken = uncut[upper, None] & uncut[lower]
        by_parent = edges[lower, : lower.start] @ active[upper, : lower.start]
        explained = (by_parent + by_latent[upper, lower]) * unbroken
        # Steps 2 and 3(c): the difference is the pair's latent cause, and joins the known paths.
        left = (observed[upper, lower] - explained) * unbroken
        by_latent[upper, lower] = (by_latent[upper, lower] + left) * unbroken
        x, y = np.nonzero(each[upper, None] < each[lower])
        first, second = x + upper.start, y + lower.start
        explained, left = explained[x, y], left[x, y]
        active[first, second] = active[second, first] = explained + left
        yield first, second, explained, left
