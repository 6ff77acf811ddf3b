"""The edges: Algorithm 5.3.4, with 5.3.6 for simultaneous interventions and 5.4.1 for parametric ones.

The three differ only in where a slope is measured and in which paths are broken there, so one procedure
serves them all. The steps are numbered as in 5.3.4; from step 3 on, those of 5.4.1 are one higher.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...graphs.order import reduction
from .partial_order import PartialOrder


@dataclass(frozen=True)
class Responses:
    """How the variables answered each of A interventions that moved one of them alone.

    Attributes
    ----------
    cause
        A, in ascending order: the variable X that was moved.
    products
        A x N: each variable's cross-product with the part of X that the intervention accounts for, given all
        else that was set. A row over its entry for X holds the slopes on X, which for an intervention
        variable I are the ratios ``Cov(I, Y) / Cov(I, X)`` of steps 3, 4 and 6 of Algorithm 5.4.1.
    passive
        A x N: the variables that were observed passively meanwhile.
    cut
        A x N: the variables that were set structurally, so that no path goes through them.
    """

    cause: Ints
    products: Floats
    passive: Mask
    cut: Mask

    def pool(self, values: Floats) -> Floats:
        """``[j, i]``: `values` (A x N) added up over the interventions on i that leave j passive."""
        total = np.zeros((self.passive.shape[1],) * 2)
        causes, starts = np.unique(self.cause, return_index=True)
        total[:, causes] = np.add.reduceat(values * self.passive, starts).T
        return total

    @cached_property
    def moved(self) -> Floats:
        """``[j, i]``: the pooled cross-product of i itself, which makes slopes of the others; NaN if none."""
        total = self.pool(np.take_along_axis(self.products, self.cause[:, None], 1))
        return np.where(total > 0, total, np.nan)


@dataclass(frozen=True)
class EdgeSteps:
    """What each comparison saw, by ``[effect, cause]``.

    `sequence` numbers the comparisons in the order made, and is -1 for a pair that had none. `coefficients`
    holds their differences, and zero elsewhere.
    """

    sequence: Ints
    observed: Floats
    explained: Floats
    coefficients: Floats


def sort_pairs(order: PartialOrder) -> Iterator[Mask]:
    """Steps 3 and 4: the edges of the partial order graph, then the ends of its longer paths in rounds.

    A path inside another spans fewer tiers, so rounds by that span respect Definition 5.3.2. Each pair of
    ends comes once, as in the thesis's example, and the rounds are fixed before any edge is added (step 8).
    """
    nearest = reduction(order.above)
    yield nearest
    span = np.where(order.above & ~nearest, order.tier[:, None] - order.tier, 0)
    for tiers_apart in np.unique(span[span > 0]):
        yield span == tiers_apart


def find_edges(responses: Responses, order: PartialOrder, allowed: Mask) -> EdgeSteps:
    r"""Compare each ordered pair's slope with the sum over the paths between them.

    Notes
    -----
    The coefficient of X -> Y is :math:`e_{XY} = \rho_{XY} - \sum_p \prod_{e \in p} e`, over the directed
    paths p of two edges or more that the experiment leaves unbroken. Sorting the paths by their last edge
    U -> Y gives the recursion :math:`\sum_U e_{UY} r_{XU}`, where r is the sum over all paths from X to U.

    Where several experiments move X, each makes its own comparisons, so a path's first edge is the
    difference that the same experiment left. Their mean, weighted by how much each moved X, is the
    coefficient that is reported and that the paths from other variables use.
    """
    count, weight = len(allowed), responses.moved
    steps = EdgeSteps(
        sequence=np.full((count, count), -1),
        observed=responses.pool(responses.products) / weight,  # Step 5.
        explained=np.full((count, count), np.nan),
        coefficients=np.zeros((count, count)),
    )
    reached, made = np.zeros_like(responses.products), 0
    for pairs in sort_pairs(order):
        # Step 6: the paths that are active in each experiment's manipulated graph.
        by_paths = (reached @ steps.coefficients.T) * ~responses.cut
        # Step 7: what they leave is the edge, and is one of the paths from here on.
        left = (responses.products - by_paths) * ~responses.cut
        reached += (by_paths + left) * pairs.T[responses.cause]
        causes, effects = np.nonzero((pairs & allowed & np.isfinite(weight)).T)
        at = effects, causes
        steps.explained[at] = responses.pool(by_paths)[at] / weight[at]
        steps.coefficients[at] = steps.observed[at] - steps.explained[at]
        steps.sequence[at] = made + np.arange(len(causes))
        made += len(causes)
    return steps
