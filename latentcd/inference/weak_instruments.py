r"""The test of one coefficient, and its confidence set, at any strength of the instruments.

Let :math:`\hat β` be the two-stage estimate, u its residual, and x the cause less its fit on the other
causes. Under the null :math:`β = b` the error is :math:`u + δ x` with :math:`δ = \hat β - b`, so the estimate
has variance :math:`V(δ) = V_{uu} + 2 δ V_{ux} + δ^2 V_{xx}`. With J the part of :math:`u^T u` that the
instruments explain, on the scale of V, the Anderson-Rubin ratio and the likelihood ratio are

.. math:: AR(δ) = (J + δ^2) / V(δ), \qquad LR(δ) = AR(δ) - λ_1,

where :math:`λ_1 ≤ λ_2` are the least and the greatest value of AR.

- With one instrument per cause, J is zero, and this is the test of Anderson and Rubin (1949) and the set of
  Fieller (1954). The law is F(1, df).
- With k - 1 instruments to spare it is Moreira's (2003) conditional likelihood ratio. His p-value is the
  chance that :math:`χ^2_1 + (LR / λ_2) χ^2_{k-1}` exceeds LR. That is the integral in `conditional_law`,
  which only the weakest coefficients of a large system get. For the others the sum is given the chi-square
  law with the same mean, κ, whose tail is longer. So LR/κ is referred to F(κ, df).
- As the instruments grow strong, :math:`V_{ux}` and :math:`V_{xx}` vanish beside :math:`V_{uu} / δ^2`, and
  the test becomes Wald's.

The set of b not rejected is an interval, two rays or the whole line (Mikusheva 2010). The other causes'
coefficients are held at their two-stage estimates given b, which presumes that their own instruments work.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .conditional_law import conditional_critical, conditional_p_value
from .wald import f_critical, f_tail, ratio, t_critical

Intervals = tuple[tuple[float, float], ...]
WHOLE_LINE: Intervals = ((-np.inf, np.inf),)
# The critical value is a fixed point, sought to this relative change in κ.
TOLERANCE = 1e-4
MOST_STEPS = 100
# So many of the coefficients that are tested together get the exact conditional law.
MOST_EXACT = 16


class Coefficients(NamedTuple):
    """M estimates, their reported `variance`, and what their tests need.

    `uu`, `ux` and `xx` are the terms of V, `misfit` is J, and `restrictions` is k. An estimate is NaN if the
    instruments do not move its cause at all, and `df` is NaN if its test is withheld.
    """

    estimate: Floats
    variance: Floats
    uu: Floats
    ux: Floats
    xx: Floats
    misfit: Floats
    restrictions: Floats
    df: Floats


class Inverted(NamedTuple):
    """Tests of zero, and sets: ``[low, high]``, or where ``low > high`` all that is not between them."""

    statistic: Floats
    p_value: Floats
    low: Floats
    high: Floats


def shifted(terms: Floats, delta: Floats) -> Floats:
    """The three `terms` of V, with ``u + δ x`` in the place of u."""
    uu, ux, xx = terms
    return np.array([np.maximum(uu + delta * (2 * ux + delta * xx), 0), ux + delta * xx, xx])


def blended(robust: Floats, classical: Floats, tested: Floats) -> Floats:
    """The terms of V as a mixture of `robust` and `classical` ones, such that the first is `tested`."""
    lacking = np.nan_to_num(ratio(np.maximum(tested - robust[0], 0), classical[0]), posinf=0)
    return robust * np.fmin(ratio(tested, robust[0]), 1) + classical * lacking


@np.errstate(divide="ignore", invalid="ignore")
def likelihood_ratio(coefficients: Coefficients, alpha: float) -> Inverted:
    """Test each coefficient against zero, and find the values that are not rejected at level `alpha`.

    The statistic is the signed root of LR.
    """
    estimate, _, uu, ux, xx, misfit, restrictions, df = coefficients
    determinant, trace = np.maximum(uu * xx - ux**2, 0), uu + misfit * xx
    half = (trace + np.sqrt(np.maximum(trace**2 - 4 * determinant * misfit, 0))) / 2
    least, weakness = np.nan_to_num(misfit / half), np.nan_to_num(determinant / half)  # λ₁ and 1 / λ₂

    def mean(value: Floats, at: slice | np.ndarray = slice(None)) -> Floats:
        return 1 + (restrictions[at] - 1) * np.minimum(value * weakness[at], 1)

    at_zero = shifted(np.array([uu, ux, xx]), estimate)[0]
    statistic = np.maximum((misfit + estimate**2) / np.where(at_zero > 0, at_zero, np.nan) - least, 0)
    p_value = f_tail(statistic / mean(statistic), mean(statistic), df)

    kappa, critical, at = np.ones(len(df)), t_critical(alpha, df) ** 2, np.flatnonzero(restrictions > 1)
    for _ in range(MOST_STEPS):
        before, kappa[at] = kappa[at], mean(critical[at], at)
        if not len(at := at[kappa[at] > before * (1 + TOLERANCE)]):
            break
        critical[at] = kappa[at] * f_critical(alpha, kappa[at], df[at])

    gap = np.where(np.isfinite(p_value * critical), kappa - 1, 0)
    for m in np.flatnonzero(gap > 0)[np.argsort(-gap[gap > 0])[:MOST_EXACT]].tolist():
        law = weakness[m], restrictions[m], df[m]
        p_value[m], critical[m] = conditional_p_value(statistic[m], *law), conditional_critical(alpha, *law)

    # AR(δ) ≤ limit is the inequality a δ² - 2 b δ + c ≤ 0.
    limit = least + critical
    a, b, c = 1 - limit * xx, limit * ux, misfit - limit * uu
    root = np.sqrt(np.maximum(b * b - a * c, 0))
    low, high = estimate - (b + root) / a, estimate - (b - root) / a
    lost = np.isnan(estimate)
    whole = lost | (a <= 0) & (root == 0)
    return Inverted(
        np.where(lost, 0, np.sign(estimate) * np.sqrt(statistic)),
        np.where(lost, 1, p_value),
        np.where(whole, -np.inf, low),
        np.where(whole, np.inf, high),
    )
