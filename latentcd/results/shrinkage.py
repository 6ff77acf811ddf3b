r"""Total effects drawn toward zero where their evidence is thin, for prediction.

A total effect is a ratio: a response over the cause's own movement, whose squared t ratio is F. With a flat
prior on the true movement, the estimate :math:`\hat T` has the likelihood of Anderson and Rubin (1949),

.. math:: \hat T - T \sim N(0, s^2 + T^2 / F),

where s is the error that the test of no effect implies. In standard units, T has a prior that mixes zero with
normal laws of several widths w, whose weights are fitted to all of the study's effects and then to each
cause's (Stephens 2017). Within a component :math:`T^2` is replaced by :math:`w^2`, so the posterior mean is
:math:`\hat T w^2 / (s^2 + w^2 + w^2 / F)`, which stays bounded as the movement goes to zero.

An estimate that is many errors from zero has nothing to gain and is left as it is, as in the firm shrinkage
of Gao and Bruce (1997). So are one or two effects of causes that clearly moved (Stein 1956).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..arrays import Floats, Ints
from ..estimators.estimate import WEAK_F, Status, Tests
from ..inference.wald import ratio

WIDTHS = np.append(0, 2.0 ** np.arange(-6, 3))
# Before any data, half of the effects are zero. This has the weight of two effects, and the study's prior has
# that of ten in each cause's.
START = np.append(0.5, np.full(len(WIDTHS) - 1, 0.5 / (len(WIDTHS) - 1)))
START_WEIGHT, STUDY_WEIGHT = 2, 10
# Shrinkage fades out between these t ratios. At the second, noise is 3% of the estimate's square.
THIN, CLEAR = 4, 6
FEWEST_EFFECTS = 3
# Where the tests are withheld, this many of a cause's effects can show their own error.
FEWEST_UNTESTED = 8
# The study's prior is fitted to evenly spaced causes that have about this many effects between them.
MOST_EFFECTS = 50_000
ROUNDS = 100


class Shrunk(NamedTuple):
    """The posterior means and variances of some causes' total effects; zero where they have no estimate."""

    mean: Floats
    variance: Floats


def shrunk_totals(totals: Tests, held: Ints) -> Shrunk:
    """The columns `held` of `totals`, shrunk."""
    estimated = np.flatnonzero(np.any(~np.isnan(totals.estimate) & (totals.status > Status.AGAINST_ORDER), 0))
    sample = _Estimates.of(totals, estimated[:: len(estimated) * len(totals.status) // MOST_EFFECTS + 1])
    sample = sample.at(~np.isnan(sample.variance))
    prior = _weights(sample.likelihoods(), START, START_WEIGHT)
    columns = _Estimates.of(totals, held)
    means, variances = np.nan_to_num(columns.estimate), np.zeros(columns.estimate.shape)
    for i in range(len(held)):
        at = ~np.isnan(columns.variance[:, i]), i
        own = columns.at(at)
        posterior = own.likelihoods()
        posterior *= _weights(posterior, prior, STUDY_WEIGHT)
        posterior /= posterior.sum(1, keepdims=True)
        gains = WIDTHS**2 / own.marginal_variances()
        gain, square = (posterior * gains).sum(1), (posterior * gains**2).sum(1)
        spread = (posterior * WIDTHS**2 * (1 - gains)).sum(1) + (square - gain**2) * own.estimate**2
        share = _thinness(own.estimate**2, own.variance + own.estimate**2 * own.weakness)
        share *= (len(sample.estimate) >= FEWEST_EFFECTS) | (own.weakness > 1 / WEAK_F)
        means[at] *= 1 - share * (1 - gain)
        variances[at] = share * spread + (1 - share) * (own.variance + own.estimate**2 * own.weakness)
    return Shrunk(means, variances)


def shrunk_inverse(among: Shrunk) -> Floats:
    """The inverse of the held variables' effects on one another, with ones put on the diagonal.

    Around a strong loop the matrix is nearly singular. A singular value d whose variance v leaves it in doubt
    is inverted as ``d / (d² + v)``, the multiple of it that is nearest to 1 in mean square.
    """
    own = np.eye(len(among.mean), dtype=bool)
    left, sizes, right = np.linalg.svd(np.where(own, 1, among.mean))
    variances = np.einsum("jk,ji,ki->k", left**2, np.where(own, 0, among.variance), right**2)
    return right.T * (sizes / (sizes**2 + _thinness(sizes**2, variances) * variances)) @ left.T


def _thinness(squares: Floats, variances: Floats) -> Floats:
    """1 for an estimate up to `THIN` errors from zero, and 0 from `CLEAR` on."""
    return np.nan_to_num(np.clip((CLEAR - np.sqrt(ratio(squares, variances))) / (CLEAR - THIN), 0, 1))


class _Estimates(NamedTuple):
    """Estimates with s² and 1 / F. The variance is NaN where there is nothing to shrink by."""

    estimate: Floats
    variance: Floats
    weakness: Floats

    @classmethod
    def of(cls, totals: Tests, causes: Ints) -> "_Estimates":
        estimate, error, p_value, strength = (
            part[:, causes].astype(float)
            for part in (totals.estimate, totals.std_error, totals.p_value, totals.first_stage_f)
        )
        estimate[(totals.status[:, causes] <= Status.AGAINST_ORDER) | np.isinf(estimate)] = np.nan
        # The p-value gives s on the normal scale, whatever the test's law. Near 1 it has too few digits.
        error = np.where(p_value < 0.99, ratio(estimate, special.ndtri(p_value / 2)), error)
        withheld = ~np.isnan(estimate) & np.isnan(p_value)
        for i in np.flatnonzero(withheld.sum(0) >= FEWEST_UNTESTED):
            # Most effects of a cause are near zero, so their median size is that of the error. In standard
            # units the cause is about as noisy as its effects, so that 1 / F is the error's square.
            size = np.median(abs(estimate[withheld[:, i], i])) / special.ndtri(0.75)
            error[withheld[:, i], i], strength[withheld[:, i], i] = size, ratio(1, size**2)
        tiny, huge = np.finfo(np.float32).tiny, np.finfo(np.float32).max
        variance = np.where(np.isnan(estimate), np.nan, np.clip(error**2, tiny, huge))
        return cls(estimate, variance, np.nan_to_num(ratio(1, strength), posinf=float(huge)))

    def at(self, index: Any) -> "_Estimates":
        return _Estimates(*(part[index] for part in self))

    def marginal_variances(self) -> Floats:
        return self.variance[:, None] + WIDTHS**2 * (1 + self.weakness[:, None])

    def likelihoods(self) -> Floats:
        """A row for each estimate and a column for each width, up to a factor for the row."""
        variances = self.marginal_variances()
        return special.softmax(-(np.log(variances) + self.estimate[:, None] ** 2 / variances) / 2, 1)


def _weights(likelihoods: Floats, prior: Floats, weight: float) -> Floats:
    """The mixture's weights by the EM algorithm, with `weight` further estimates that follow the `prior`."""
    weights = prior
    for _ in range(ROUNDS):
        counts = weights * (1 / (likelihoods @ weights) @ likelihoods)
        weights = (counts + weight * prior) / (len(likelihoods) + weight)
    return weights
