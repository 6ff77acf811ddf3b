"""What the confounder tests owe to the order having been chosen from the same data.

The known part of a pair's covariance has an edge X -> Y only if the order test found one. An edge that is
there by chance leaves a difference that cancels it, and one that was missed leaves its own covariance. Either
would pass for a confounder. With u = (I - B) x, the difference falls by ``Cov(X, u_X)`` for each unit of that
edge, which is called `leverage` below and is indexed ``[Y, X]``.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ...arrays import Floats, Mask
from ...graphs.order import reduction
from ...inference.small_samples import Errors
from ..decisions import decide, with_wald_tests
from ..estimate import Status, Tests
from .influence import residual_slopes
from .latents import Covariances
from .partial_order import PartialOrder
from .sampling import Sample


def edge_leverage(covariances: Covariances, structural: Floats) -> Floats:
    """``[Y, X]``: the covariance of X with its own residual, where both X and Y are passive."""
    with_own = np.einsum("gxn,xn->gx", covariances.matrices, structural) * covariances.passive
    return (covariances.passive.T * covariances.weights) @ with_own / covariances.together


@np.errstate(divide="ignore", invalid="ignore")
def condition_on_order(
    pairs: Tests, order: PartialOrder, required: Mask, leverage: Floats, alpha: float
) -> Tests:
    r"""Give a selective p-value to each pair that is ordered only because its own slope was significant.

    Notes
    -----
    Let z be the t ratio of the difference, s that of the slope, and r their correlation. Then
    :math:`n = s - r z` is independent of z, and the pair is ordered if :math:`|n + r z| \ge c`, the order
    tests' critical value. The p-value is the chance of so large a :math:`|z|` given that event and n (Lee et
    al., 2016). For a slope well past c it is the usual one.

    The event has at least the probability q of passing c by chance, so the usual p-value over q is valid too.
    It is the smaller where z is very large, and taking the smaller raises the level by at most a share q.
    """
    slopes = order.tests
    at = np.nonzero(reduction(order.above) & slopes.found & ~required & pairs.tested & (leverage != 0))
    if not len(at[0]):
        return pairs
    chance = alpha * (slopes.q_value <= alpha).sum() / slopes.tested.sum()
    z, df = pairs.statistic[at], pairs.df[at]
    correlation = np.clip(-leverage[at] * slopes.std_error[at] / pairs.std_error[at], -1, 1)
    # The pair is left unordered where z is within `width` of `centre`.
    centre = z - slopes.statistic[at] / correlation
    width = -special.stdtrit(slopes.df[at], chance / 2) / abs(correlation)
    ends = np.array([width + centre, width - centre])

    def above(x: Floats) -> Floats:
        return special.stdtr(df, -x)

    extreme = above(np.maximum(ends, abs(z))) + np.maximum(above(abs(z)) - above(-ends), 0)
    selective = extreme.sum(0) / above(ends).sum(0)
    p_value = np.fmin(selective, pairs.p_value[at] / chance).clip(max=1)
    return pairs.replaced(at, p_value=p_value).replaced(at[::-1], p_value=p_value)


def withhold_where_an_edge_fits(
    pairs: Tests,
    sample: Sample,
    order: PartialOrder,
    allowed: Mask,
    structural: Floats,
    leverage: Floats,
    alpha: float,
) -> Tests:
    """Leave a significant difference undetermined if an edge that the order test missed accounts for it.

    A covariance rests on the rows of many experiments and an order test on few, so a pair can be clearly
    linked while its edge goes unseen. That edge's coefficient would be the slope of u_Y on X. The pair is
    called confounded only if it stays significant with the edge's part taken off, in each direction that the
    order leaves possible (an intersection-union test).
    """
    unplaced = ~order.above & (~order.above.T | (order.tests.status == Status.CONFLICT))
    at = np.nonzero(unplaced & allowed & pairs.found & np.isfinite(order.tests.estimate))
    if not len(at[0]):
        return pairs
    slopes, influence = residual_slopes(sample.responses, structural, *at)
    _, variance, df = sample.errors(influence).at(at)
    rest = Tests.blank(np.where(pairs.found, Status.NOT_DETECTED, pairs.status))
    variance = (pairs.estimate[at] / pairs.statistic[at]) ** 2 + leverage[at] ** 2 * variance
    rest = with_wald_tests(
        rest, at, pairs.estimate[at] - leverage[at] * slopes, Errors(variance, variance, df)
    )
    rest = replace(rest, p_value=np.fmax(pairs.p_value, np.fmax(rest.p_value, rest.p_value.T)))
    return pairs.replaced(pairs.found & ~decide(rest, alpha, symmetric=True).found, status=Status.AMBIGUOUS)
