"""Anderson-Rubin tests and sets, which keep their level however weak the instruments are.

The null ``β = b`` says that ``y - b x`` is uncorrelated with the instruments. With other endogenous
regressors the statistic is minimised over their coefficients, which spends one instrument each (Guggenberger,
Kleibergen, Mavroeidis and Chen, 2012). The set of b not rejected can be unbounded, split or
empty.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import linalg

from ..arrays import Floats
from .wald import f_critical

Intervals = tuple[tuple[float, float], ...]
WHOLE_LINE: Intervals = ((-np.inf, np.inf),)
# Enough halvings to find a root between 0 and 1 to the last bit.
BISECTIONS = 60


def quadratic_set(a: float, b: float, c: float) -> Intervals:
    """Where ``a t² - 2 b t + c <= 0``.

    >>> quadratic_set(1.0, 0.0, -4.0), quadratic_set(-1.0, 0.0, 4.0)
    (((-2.0, 2.0),), ((-inf, -2.0), (2.0, inf)))
    """
    discriminant = b * b - a * c
    if discriminant < 0 or a == 0:
        return () if a > 0 else WHOLE_LINE
    low, high = sorted(float((b + sign * np.sqrt(discriminant)) / a) for sign in (-1, 1))
    return ((low, high),) if a > 0 else ((-np.inf, low), (high, np.inf))


class ConstantVariance:
    """The tests for every regressor of an equation whose errors have constant variance.

    `explained` and `unexplained` split the cross-products of the outcome (first) and the regressors by the
    instruments. `restrictions` counts the instruments less the other regressors; `df` is the first stage's.
    """

    def __init__(self, explained: Floats, unexplained: Floats, restrictions: int, df: float) -> None:
        self.restrictions, self.df = restrictions, df
        shares, directions = linalg.eigh(explained, explained + unexplained)
        self.shares, self.directions = np.clip(shares, 0, 1), directions

    def statistics(self) -> Floats:
        """The F ratio of each regressor at zero.

        It is the least eigenvalue with that regressor left out, which is the root of a secular equation
        between the two least eigenvalues of the full problem.
        """
        loadings = self.directions[1:] ** 2
        low, high = (np.full(len(loadings), share) for share in self.shares[:2])
        with np.errstate(divide="ignore", invalid="ignore"):
            for _ in range(BISECTIONS):
                middle = (low + high) / 2
                above = (loadings / (self.shares - middle[:, None])).sum(1) > 0
                low, high = np.where(above, low, middle), np.where(above, middle, high)
            return low / (1 - low) * self.df / self.restrictions

    def set(self, regressor: int, critical: float) -> Intervals:
        """The values of one regressor's coefficient whose F ratio is at most `critical`."""
        odds = critical * self.restrictions / self.df
        gaps = self.shares - odds / (1 + odds)
        ends = self.directions[[0, 1 + regressor]]
        inverse = (ends / gaps) @ ends.T
        # The form is a quadric. Unless it is positive in the other regressors, they can always satisfy it.
        if (gaps < 0).sum() > (np.linalg.eigvalsh(inverse) < 0).sum():
            return WHOLE_LINE
        form = np.linalg.inv(inverse)
        return quadratic_set(form[1, 1], form[0, 1], form[0, 0])


def robust(
    outcome: Floats, regressor: Floats, covariance: Callable[[float], Floats], df: float, alpha: float
) -> tuple[float, Intervals]:
    """The F ratio at zero and the set, for one regressor and any covariance of the scores.

    `outcome` and `regressor` are the scores of y and x on the instruments, and ``covariance(b)``, which is
    quadratic in b, is that of the scores of ``y - b x``. The set's ends are the real roots of a determinant,
    found as a quadratic eigenvalue problem.
    """
    count = len(outcome)
    limit = count * float(f_critical(alpha, count, df))

    def statistic(b: float) -> float:
        scores = outcome - b * regressor
        return float(scores @ np.linalg.lstsq(covariance(b), scores)[0])

    def form(b: float) -> Floats:
        return limit * covariance(b) - np.outer(outcome - b * regressor, outcome - b * regressor)

    constant, linear = form(0), (form(1) - form(-1)) / 2
    square, eye, zero = form(1) - linear - constant, np.eye(count), np.zeros((count, count))
    size = abs(constant).max() + abs(square).max()
    roots = linalg.eigvals(
        np.block([[zero, eye], [-constant / size, -linear / size]]), linalg.block_diag(eye, square / size)
    )
    ends = [-np.inf, *np.sort(roots[np.isfinite(roots) & (roots.imag == 0)].real).tolist(), np.inf]
    accepted: list[tuple[float, float]] = []
    for low, high in pairwise(ends):
        if statistic(np.tan((np.arctan(low) + np.arctan(high)) / 2)) <= limit:
            joined = accepted and accepted[-1][1] == low
            accepted.append((accepted.pop()[0] if joined else low, high))
    return statistic(0) / count, tuple(accepted)
