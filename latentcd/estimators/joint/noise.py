"""How far the rows depart from independent normal ones, and what that takes from the evidence.

The likelihood learns from two things: the errors' products, and their response to what was set. For each,
the ratio of the robust variance to the normal one is a design effect. Its mean over the pairs discounts the
moments themselves, and a pair that stands out from that mean has its own evidence tempered as well.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats
from ...inference.products import normal_variance, product_variance
from ...inference.wald import ratio
from ...study.sources import Sources
from ..iv import FullSystem
from .groups import Groups

# A departure of fewer standard errors than this is taken for chance.
CHANCE = 2.0
# A variance from n products of normal errors is as uncertain as one from n / 4 normal rows.
PRODUCT_KURTOSIS = 4
# The noise level of a group is told from a missing edge only by the median of this many free variables.
FEWEST_FOR_LEVEL = 4
# Levels that differ by less than this share do no harm.
SAME_LEVEL = 0.1


@dataclass(frozen=True)
class DesignEffects:
    """Those of the `explained` and of the `residual` scatter, and N x N what is left over for each pair."""

    explained: float
    residual: float
    temper: Floats

    @classmethod
    def of(cls, sources: Sources, system: FullSystem, residuals: Floats) -> "DesignEffects":
        """From the unpruned equations of `system`, and the products of the `residuals` (rows of I - B)."""
        if sources.study.cov_type == "classical":
            return cls(1.0, 1.0, np.ones_like(residuals))
        of_slopes, slope_df = np.full((2, *residuals.shape), np.nan)
        for j, (equation, noise) in system.fitted.items():
            if len(equation.causes):
                # Without the classical floor, which would bias the mean upward.
                robust, df = replace(noise, plain=False).variance(
                    equation.projection.widen(equation.influence)
                )
                classical = equation.residual.variance * equation.bread.diagonal()
                of_slopes[j, equation.causes], slope_df[j, equation.causes] = ratio(robust, classical), df
        explained, slopes = _split(of_slopes, slope_df)

        covariance = sources.covariance(residuals)[0]
        variance, df = product_variance(sources, residuals, covariance)
        effects = ratio(variance, normal_variance(sources, covariance))
        np.fill_diagonal(effects, np.nan)
        residual, products = _split(effects, df if sources.study.n_clusters else df / PRODUCT_KURTOSIS)
        temper = np.maximum(products, np.maximum(slopes, slopes.T))
        return cls(explained, residual, temper)


def _split(effects: Floats, df: Floats) -> tuple[float, Floats]:
    """The mean of the design effects, and the factor by which each is clearly above it; all at least 1."""
    known = np.isfinite(effects) & (df > 0)
    excess = np.ones_like(effects)
    if not known.any():
        return 1.0, excess
    mean = max(1.0, effects[known].mean())
    excess[known] = np.exp(_beyond_chance(np.log(np.maximum(effects[known] / mean, 1)), 2 / df[known]))
    return mean, excess


def _beyond_chance(departure: Floats, variance: Floats) -> Floats:
    """Departures, shrunk to nothing where chance explains them and hardly at all where it does not."""
    chance = CHANCE**2 * variance
    return departure * (1 - chance / np.maximum(departure**2, chance + 1e-300))


def levelled(groups: Groups, residuals: Floats, temper: float) -> Groups:
    """The groups, each rescaled if all its errors are clearly larger or smaller than the others' are.

    A noisier batch, or weights that are precisions, would otherwise pass for a change of structure.
    """
    measured = groups.free & (groups.df > 0)[:, None]
    judged = np.flatnonzero(measured.sum(1) >= min(FEWEST_FOR_LEVEL, groups.n_variables - 1))
    if len(judged) < 2 or (groups.n_variables <= FEWEST_FOR_LEVEL and not groups.weighted):
        return groups
    df, measured = groups.df[judged], measured[judged]
    n = groups.n_variables
    squares = ((residuals @ groups.residual[judged, :n, :n]) * residuals).sum(2) * measured
    relative = ratio(squares / df[:, None], ratio(squares.sum(0), df @ measured))
    # The median of a chi-square lies below its mean (Wilson and Hilferty).
    level = np.ma.median(np.ma.array(relative, mask=~measured), axis=1).data / (1 - 2 / (9 * df.clip(1))) ** 3
    if not (level > 0).all():
        return groups
    departure = np.log(level) - np.average(np.log(level), weights=df)
    variance = 2 * temper * np.pi / (df * measured.sum(1)) + (SAME_LEVEL / CHANCE) ** 2
    levels = np.ones(len(groups.df))
    levels[judged] = np.exp(_beyond_chance(departure, variance))
    levels = (levels / np.average(levels, weights=groups.counts))[:, None, None]
    return replace(groups, explained=groups.explained / levels, residual=groups.residual / levels)
