r"""The exact law of the likelihood ratio of one coefficient, given the strength of its k instruments.

With :math:`w = LR / λ_2`, Moreira's (2003) p-value is the chance that :math:`χ^2_1 + w χ^2_{k-1}` exceeds LR.
That sum is :math:`χ^2_k (w + (1 - w) \sin^2 θ)`, where the angle θ is independent of :math:`χ^2_k` and has a
density proportional to :math:`\cos^{k-2} θ`. Since the variance is
estimated, :math:`χ^2_k` is replaced by k F(k, df). The law is then exact both for irrelevant instruments and
for infinitely strong ones.
"""

from functools import cache

import numpy as np
from scipy import optimize, special

from .wald import f_critical, f_tail

_quadrature = cache(special.roots_sh_legendre)


def conditional_p_value(statistic: float, weakness: float, k: float, df: float) -> float:
    """The p-value of the likelihood ratio `statistic`, where `weakness` is 1 / λ₂.

    >>> round(conditional_p_value(3.8415, 0, 80, np.inf), 4)
    0.05
    """
    # The density falls as exp(-k θ² / 2), so the nodes crowd toward zero, and stop where it is negligible.
    nodes, weights = _quadrature(48 + 12 * int(k**0.5))
    angles, w = nodes**2 * min(np.pi / 2, np.sqrt((statistic + 80) / k)), min(statistic * weakness, 1)
    density = weights * nodes * np.cos(angles) ** (k - 2)
    return float(f_tail(statistic / k / (w + (1 - w) * np.sin(angles) ** 2), k, df) @ density / density.sum())


def conditional_critical(alpha: float, weakness: float, k: float, df: float) -> float:
    """The likelihood ratio whose p-value is `alpha`. It is between Wald's and Anderson and Rubin's."""
    ends = f_critical(alpha, 1, df) / 2, 2 * k * f_critical(alpha, k, df)
    return optimize.brentq(
        lambda value: conditional_p_value(value, weakness, k, df) - alpha, *ends, xtol=1e-7
    )
