"""Tail areas and critical values. `df` may be infinite, which gives the normal and chi-square laws."""

import numpy as np
from scipy import special

from ..arrays import Floats

# Past this many degrees of freedom the F law is the chi-square law to six digits, and its routines fail.
LARGE_DF = 1e8
# More critical values than this are interpolated in 1 / df, which is right to seven digits.
NODES = 4096


def two_sided(statistic: Floats | float, df: Floats | float) -> Floats:
    """The p-value of a t ratio.

    >>> round(float(two_sided(1.96, np.inf)), 3)
    0.05
    """
    return 2 * special.stdtr(df, -np.abs(statistic))


def t_critical(alpha: float, df: Floats | float) -> Floats:
    """The t ratio whose two-sided p-value is `alpha`."""
    inverse = 1 / np.minimum(df, LARGE_DF)
    if np.size(df) <= NODES or not np.nanmax(inverse, initial=0):
        return -special.stdtrit(1 / inverse, alpha / 2)
    nodes = np.linspace(1 / LARGE_DF, np.nanmax(inverse), NODES)
    return np.exp(np.interp(inverse, nodes, np.log(-special.stdtrit(1 / nodes, alpha / 2))))


def f_tail(statistic: Floats | float, restrictions: Floats | float, df: Floats | float) -> Floats:
    """The p-value of an F ratio."""
    return special.fdtrc(restrictions, np.minimum(df, LARGE_DF), np.maximum(statistic, 0))


def f_critical(alpha: float, restrictions: Floats | float, df: Floats | float) -> Floats:
    """The F ratio whose p-value is `alpha`."""
    return special.fdtri(restrictions, np.minimum(df, LARGE_DF), 1 - alpha)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def ratio(numerator: Floats | float, denominator: Floats | float) -> Floats:
    """A quotient that is infinite or NaN, and silent, where the denominator is zero."""
    return np.true_divide(numerator, denominator)


def satterthwaite(variances: Floats, dfs: Floats, axis: int = 0) -> Floats:
    """The degrees of freedom ``(Σ v)² / Σ (v² / df)`` of a sum of estimated variances (Satterthwaite 1946).

    >>> float(satterthwaite(np.array([1.0, 1.0]), np.array([10.0, 10.0])))
    20.0
    """
    total = variances.sum(axis)
    parts = np.where(variances == 0, 0, ratio(variances**2, dfs))
    return np.where(total == 0, np.inf, ratio(total**2, parts.sum(axis)))
