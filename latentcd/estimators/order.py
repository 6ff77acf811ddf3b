"""Does moving i move j? The tests of the partial order (Definition 5.3.1), and the slopes behind them.

The null is that the slope of j on i is zero. The test is that of `inference.weak_instruments`, which for one
intervention is Fieller's.
"""

import numpy as np

from ..arrays import Mask
from ..inference.contrasts import Contrasts
from ..inference.slopes import SlopeErrors
from .decisions import decide, with_robust_tests
from .estimate import Status, Tests


def slope_tests(contrasts: Contrasts, used: Mask, alpha: float) -> Tests:
    """Test each slope, pooled over the contrasts `used` (A x N) for it, without deciding."""
    at = contrasts.pool(contrasts.counts[:, None], used) > 0
    tests = Tests.blank(np.where(at, Status.NOT_DETECTED, Status.EXCLUDED))
    return with_robust_tests(tests, at, SlopeErrors(contrasts).slopes(used), alpha) if at.any() else tests


def order_tests(contrasts: Contrasts, pairs: Mask, alpha: float) -> Tests:
    """Decide for each of `pairs` that meets the pair condition whether the cause reaches the effect."""
    return decide(slope_tests(contrasts, contrasts.valid & pairs.T[contrasts.cause], alpha), alpha)
