"""Does moving i move j? The tests of the partial order (Definition 5.3.1), and the slopes behind them."""

import numpy as np

from ..arrays import Floats, Mask
from ..inference.anderson_rubin import quadratic_set
from ..inference.slopes import Contrasts
from ..inference.wald import f_critical, f_tail, ratio
from .decisions import decide, enter
from .estimate import Status, Tests
from .weak import WEAK_F


def slope_tests(contrasts: Contrasts, used: Mask, alpha: float) -> Tests:
    """Test each slope, pooled over the contrasts `used` (A x N) for it, without deciding.

    Where the cause moved too little for a Wald test, Fieller's test and set take its place. With several
    levers their critical value is Anderson and Rubin's, which is safe although the levers are pooled.
    """
    each = np.arange(len(contrasts))
    counts = contrasts.pool(contrasts.counts[:, None], used)
    tests = Tests.blank(np.where(counts > 0, Status.NOT_DETECTED, Status.EXCLUDED))
    if not used.any():
        return tests
    own, cross = contrasts.variances()
    first = np.broadcast_to(own[each, contrasts.cause][:, None], own.shape)
    score, moved = contrasts.pool(contrasts.scores, used), contrasts.pool(contrasts.moved[:, None], used)
    outcome, df = contrasts.pooled_variance(own, used)
    regressor, _ = contrasts.pooled_variance(first, used)
    between = contrasts.pooled_products(
        ratio(cross, np.sqrt(np.where(first > 0, first, 1))), np.sqrt(first), cross, used
    )
    slope = ratio(score, np.where(moved > 0, moved, np.nan))
    unit, pooled, floored = contrasts.unit_variance(used), contrasts.covariance, contrasts.allowance.floored
    spread = np.diag(pooled)
    variance = floored(
        np.maximum(outcome - 2 * slope * between + slope**2 * regressor, 0),
        unit * (spread[:, None] - 2 * slope * pooled + slope**2 * spread),
    )
    variance, outcome = ratio(variance, moved**2), floored(outcome, unit * spread[:, None])
    at = counts > 0
    enter(tests, at, slope[at], variance[at], df[at])

    weak = at & ~(moved**2 > WEAK_F * counts * regressor) & ~np.isnan(df)
    tests.statistic[weak] = np.nan_to_num(ratio(score, np.sqrt(outcome))[weak])
    tests.p_value[weak] = f_tail(tests.statistic[weak] ** 2 / counts[weak], counts[weak], df[weak])
    limit = counts[weak] * f_critical(alpha, counts[weak], df[weak])
    enter_sets(
        tests,
        weak,
        moved[weak] ** 2 - limit * regressor[weak],
        (score * moved)[weak] - limit * between[weak],
        score[weak] ** 2 - limit * outcome[weak],
    )
    return tests


def enter_sets(tests: Tests, where: Mask, a: Floats, b: Floats, c: Floats) -> None:
    """Record for each marked pair the set on which ``a t² - 2 b t + c <= 0``."""
    places = ((effect, cause) for effect, cause in np.argwhere(where).tolist())
    tests.sets.update(zip(places, map(quadratic_set, a.tolist(), b.tolist(), c.tolist()), strict=True))


def order_tests(contrasts: Contrasts, pairs: Mask, alpha: float) -> Tests:
    """Decide for each of `pairs` that meets the pair condition whether the cause reaches the effect."""
    tests = slope_tests(contrasts, contrasts.valid & pairs.T[contrasts.cause], alpha)
    decide(tests, alpha)
    return tests
