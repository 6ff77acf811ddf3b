r"""The sampling noise of normalised counts, and the scale on which their means follow a linear system.

The model is Poisson-lognormal: a cell of size s has the count :math:`y \sim \text{Poisson}(s e^x)`, where the
log rate x is normal with mean m and a spread that is the gene's own. For :math:`z = \log(1 + y / s)` let

.. math:: F(m) = E z, \qquad V(m) = E \operatorname{Var}(z \mid x, s).

V is the sampling noise. The spread is the one that gives z its observed mean and variance. Noise beyond
Poisson's cannot be told from the gene's own variation here, so V is a lower bound on the noise in a reading.

F is flat at low counts, so that a knock-down moves z less than its slope in the baseline suggests, and the
gap would pass for a hidden cause. As in a generalised linear model, the *working response*

.. math:: m_k + (z - F(m_k)) / F'(m_k)

of experiment k has the mean of x and, to first order, its covariances (Stein's lemma). Its sampling noise is
:math:`V(m_k) / F'(m_k)^2`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import gammaln

from ..arrays import Floats, Ints, Mask
from .counts import Expression

STEP = 0.05
LOG_RATES = np.arange(-20, 25, STEP)
SPREADS = np.arange(STEP, 2.5, STEP)
# The cells' sizes are stood for by this many quantiles.
SIZES = 12
# Above this mean the delta method gives the moments of z; below it, a sum over counts up to twice as large.
LARGE_MEAN = 100
# A mean is linearised at the baseline's level until it is this many standard errors away from it.
CHANCE = 2.0
# The log rate of an experiment with no count at all is that of so many.
HALF_A_COUNT = 0.5


@dataclass(frozen=True)
class Within:
    """Moments of the values within experiments.

    Attributes
    ----------
    means, cells
        Experiments x genes, and the number of cells behind each row.
    variances, covariance, df
        Pooled, given the covariates; `covariance` is None unless it was asked for.
    last_covariate
        The variance of the last covariate, given the others.
    """

    means: Floats
    cells: Ints
    variances: Floats
    covariance: Floats | None
    df: int
    last_covariate: float

    @classmethod
    def of(
        cls,
        expression: Expression,
        groups: list[Ints],
        covariates: Callable[[Ints], Floats],
        covariance: bool = False,
    ) -> "Within":
        """One pass over the `groups` of rows. ``covariates(rows)`` has at least one column."""
        count, width = len(expression.places), covariates(groups[0][:1]).shape[1]
        means, squares = np.zeros((len(groups), count)), np.zeros((count, count) if covariance else count)
        xx, xz, df = np.zeros((width, width)), np.zeros((width, count)), 0
        for mean, rows in zip(means, groups, strict=True):
            for piece in expression.chunks(rows):
                (z, centre), (x, _) = _centred(expression.values(piece)), _centred(covariates(piece))
                mean += centre * len(piece) / len(rows)
                squares += z.T @ z if covariance else np.einsum("ij,ij->j", z, z)
                xx, xz, df = xx + x.T @ x, xz + x.T.astype(z.dtype) @ z, df + len(piece) - 1
        unit = np.sqrt(np.where(xx.diagonal() > 0, xx.diagonal(), 1))
        xx, xz = xx / np.outer(unit, unit), xz / unit[:, None]
        slopes, _, rank, _ = np.linalg.lstsq(xx, xz, rcond=1e-9)
        df = max(df - int(rank), 0)
        left = (squares - (xz.T @ slopes if covariance else (xz * slopes).sum(0))) / max(df, 1)
        last = xx[-1, -1] - xx[-1, :-1] @ np.linalg.lstsq(xx[:-1, :-1], xx[:-1, -1], rcond=1e-9)[0]
        return cls(
            means,
            np.array([len(rows) for rows in groups]),
            np.maximum(left.diagonal() if covariance else left, 0),
            left if covariance else None,
            df,
            float(last * unit[-1] ** 2 / max(df, 1)),
        )

    def pooled(self, table: Floats) -> Floats:
        """The mean of a row per experiment, with the weights that `variances` gives them."""
        return np.average(table, 0, self.cells - 1)


def _centred(values: Floats) -> tuple[Floats, Floats]:
    """The values less their means, with zero for the missing ones; and the means."""
    centre = values.mean(0)
    if np.isnan(centre).any():
        centre = np.nansum(values, 0) / np.maximum((~np.isnan(values)).sum(0), 1).astype(values.dtype)
        return np.nan_to_num(values - centre), centre
    return values - centre, centre


@dataclass(frozen=True)
class Tangents:
    """Experiments x genes: the working response is ``level + (z - centre) / slope``.

    `centre` is the experiment's mean of z, and `noise` is V at the point where the tangent is taken.
    """

    level: Floats
    centre: Floats
    slope: Floats
    noise: Floats


@dataclass(frozen=True)
class PoissonLognormal:
    """F and V, as `SPREADS` x `LOG_RATES` tables, and the row that each gene follows."""

    mean: Floats
    noise: Floats
    spread: Ints

    @classmethod
    def fit(
        cls, sizes: Floats, means: Floats, variances: Floats, weights: Floats | Ints | None = None
    ) -> "PoissonLognormal":
        """Match each gene's `variances` of z, in cells of these `sizes`.

        They are pooled with `weights` over experiments whose `means` of z are the rows of a table.
        """
        quantiles = np.unique(np.quantile(sizes, (np.arange(SIZES) + 0.5) / SIZES), return_counts=True)
        mean, noise = np.average([_given_rate(size) for size in quantiles[0]], 0, quantiles[1])
        curves = np.array([mean, mean**2, noise])
        mean, square, noise = np.stack(
            [gaussian_filter1d(curves, spread / STEP, mode="nearest", truncate=7) for spread in SPREADS], 1
        )
        total = square - mean**2 + noise
        implied = np.array(
            [np.average(np.interp(means, *curve), 0, weights) for curve in zip(mean, total, strict=True)]
        )
        return cls(mean, noise, abs(implied - variances).argmin(0))

    def noise_at(self, means: Floats) -> Floats:
        """V for each gene, at its mean of z."""
        noise = np.empty(len(means))
        for row in np.unique(self.spread):
            own = self.spread == row
            noise[own] = np.interp(means[own], self.mean[row], self.noise[row])
        return noise

    def tangents(self, within: Within, baseline: Mask) -> Tangents:
        """Each experiment's linearisation.

        A tangent at a mean of few counts would follow their luck. So its distance from the `baseline`'s level
        is shrunk by the positive-part factor ``1 - (CHANCE / t)²``, where t is the change in standard errors.
        """
        least = HALF_A_COUNT * np.log(2) / within.cells
        usual = np.maximum(np.average(within.means[baseline], 0, within.cells[baseline]), least.min())
        floored = np.maximum(within.means, np.minimum(least[:, None], usual))
        evidence = (within.means - usual) ** 2 * within.cells[:, None]
        weight = 1 - CHANCE**2 * within.variances / np.maximum(evidence, 1e-300)
        level, slope, noise = np.empty((3, *within.means.shape))
        for gene, row in enumerate(self.spread):
            curve, means = self.mean[row], within.means[:, gene]
            start, own = (np.interp(z, curve, LOG_RATES) for z in (usual[gene], floored[:, gene]))
            point = start + np.maximum(weight[:, gene], 0) * (own - start)
            height, slope[:, gene], noise[:, gene] = (
                np.interp(point, LOG_RATES, table)
                for table in (curve, np.gradient(curve, STEP), self.noise[row])
            )
            level[:, gene] = point + (means - height) / slope[:, gene]
        return Tangents(level, within.means, slope, noise)


def _given_rate(size: float) -> Floats:
    """2 x `LOG_RATES`: the mean and the variance of z in a cell of this size."""
    rate = np.exp(LOG_RATES)
    variance = rate / size / (1 + rate) ** 2
    mean = np.log1p(rate) - variance / 2
    small, count = size * rate < LARGE_MEAN, np.arange(2 * LARGE_MEAN)
    expected, z = size * rate[small, None], np.log1p(count / size)
    chance = np.exp(count * np.log(expected) - expected - gammaln(count + 1))
    mean[small] = chance @ z
    variance[small] = chance @ z**2 - mean[small] ** 2
    return np.array([mean, variance])
