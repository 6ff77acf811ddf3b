r"""Direct effects from one reading of each variable under each perturbation, by empirical Bayes.

Let :math:`d_{jk}` be variable j's distance from its usual level when cause k is perturbed. In a linear system

.. math:: d_{jk} = B_{jk} d_{kk} + \sum_{m \ne k} B_{jm} d_{mk} + \text{noise},

so the evidence for the edge from k to j is the residual :math:`r_{jk}` that j's other causes leave, each with
the slope that its own perturbation showed (Hyttinen, Eberhardt and Hoyer 2012). Three things are added.

- A reading of m is its response plus noise, of which only the share λ reaches m's effects. The sum takes the
  posterior mean of what does (regression calibration; Carroll et al. 2006).
- With no edge, r has mean zero and variance :math:`σ_j^2 + u_{jk} + κ \sum_m B_{jm}^2 d_{mk}^2`. Here
  :math:`σ_j^2` comes from the other rows, each weighted by its probability of showing no direct effect.
  The term u is what the slopes and responses leave uncertain, and κ is the squared relative error of a slope
  at another level of its cause, which saturation makes large. The law is Student's, with Satterthwaite's
  (1946) degrees of freedom, and with heavier tails where the noise has them.
- With an edge, the slope is drawn from a scale mixture (Stephens 2017), which adds to that variance.

The posterior probabilities, the prior and λ, κ and the tails are updated in turn, as in the EM algorithm. All
of it is in units of each variable's robust spread, in single precision, and by blocks that fit in the cache.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse, special

from ...arrays import Floats, Mask
from .unreplicated_prior import N_BINS, READOUT, Counts, EdgePrior, association_bins, cell_sums
from .unreplicated_rows import GROSS, Columns, association

# The standard deviations of the slopes, in units of the two variables' noise.
WIDTHS = np.array([0.2, 0.7, 2.5], np.float32)
# Effects fainter than this would pass for noise, and their share could drift to any size.
FAINTEST = 2.0
# A response below this, over the noise's degrees of freedom, is taken for noise. Otherwise heavy tails would
# pass from variable to variable along doubtful edges, and grow.
LEAST_RESPONSE = 18.0
# The degrees of freedom that are tried for the noise's own law.
TAILS = (3.0, 4.0, 6.0, 12.0, 25.0, 50.0)
# The variance of an indirect effect's prediction rests on a few slopes, and is given this many.
PREDICTION_DF = 4
# An edge with a lower probability than this explains no indirect effect.
LEAST_PROBABILITY = 0.2
# At κ = 1, a cause has this many edges that act only on the far side of its usual level, for each one that
# shows. The data cannot tell, so it is set from simulated Hill kinetics (benchmarks/unreplicated.py).
ONE_SIDED = 0.35
# Each round moves this share of the way, so that the responses around a loop settle.
STEP = 0.7
# The rounds stop when the probabilities change by less than this share of their sum.
TOLERANCE, MOST_ROUNDS = 0.03, 30
BLOCK = 150_000
TINY = 1e-30


@dataclass
class _Sums:
    """What a round gathers to update the shared parameters. Pairs are a numerator and a denominator."""

    carried: Floats = field(default_factory=lambda: np.zeros(2))
    bend: Floats = field(default_factory=lambda: np.zeros(2))
    widths: Floats = field(default_factory=lambda: np.ones(len(WIDTHS)))
    tails: Floats = field(default_factory=lambda: np.zeros(len(TAILS)))
    change: float = 0.0
    counts: Counts | None = None


class Network:
    """The fitted model. Tables are G x C, indexed ``[effect, cause]``, unless said otherwise.

    Parameters
    ----------
    scores
        G x columns: the readings, less their medians, over their robust spreads.
    least
        G x 1: a variance that the noise is known to reach.
    allowed, moved
        The possible edges; and C: the causes whose perturbation worked.

    Attributes
    ----------
    log_odds
        The posterior log odds of each edge.
    rival
        The probability that the response is real, but passed through a cause whose perturbation failed,
        or which moved the other way in its own. Where effects saturate, such a cause may act on one side of
        its usual level only: the chance of that is in proportion to κ and to its prior for an edge.
    residual, spread, df
        The residual r, and the scale and degrees of freedom of its t law if there is no edge.
    centre, noise, noise_df, total_noise
        G x 1: the usual level; the variance of one row given the variable's causes, with its degrees of
        freedom; and its variance with the noise that the causes pass on.
    """

    def __init__(self, scores: Floats, columns: Columns, least: Floats, allowed: Mask, moved: Mask) -> None:
        self.scores, self.rows, self.free, self.least = scores, columns.rows, columns.free, least
        self.targeted, self.allowed, self.moved, self.count = columns.targeted, allowed, moved, len(moved)
        self.bins = association_bins(association(scores, columns, self.count))
        self.prior, self.mixture = EdgePrior.start(self.count), np.full(len(WIDTHS), 1 / len(WIDTHS))
        self.carried_share, self.bend, self.tail = 0.5, 0.25, TAILS[-1]
        self.centre, self.noise, self.noise_df, self.total_noise = np.ones((4, len(scores), 1), np.float32)
        self.centre[:] = 0
        tables = np.zeros((8, *allowed.shape), np.float32)
        self.probability, self.slope, self.square, self.rival = tables[:4]
        self.log_odds, self.residual, self.spread, self.df = tables[4:]
        self.null = special.expit((GROSS**2 - scores**2 * self.rows) / 2) * self.free
        self.response = (scores * (1 - self.null))[: self.count]
        self.response_variance = np.zeros_like(self.response)
        self._one_sided, self._most_odds = 0.0, np.inf
        for _ in range(MOST_ROUNDS):
            if self._round() < TOLERANCE * (self.probability.sum() + 1):
                break
        # Two cautions come last: in the rounds they would weaken the slopes, raise κ and feed themselves.
        # By the second, no edge is more probable than not unless its cause's own row speaks for it.
        self._one_sided, self._most_odds = ONE_SIDED * self.bend, 1.0
        self._round()

    def likeliest_mediator(self, effect: int, cause: int) -> int:
        """The variable behind a pair's `rival`."""
        start, stop = self._untested.indptr[cause : cause + 2]
        between = self._untested.indices[start:stop]
        return int(between[self.probability[effect, between].argmax()])

    def _round(self) -> float:
        """Update every variable from the same state, so that their order plays no part."""
        count, sums = self.count, _Sums()
        distance = (self.scores - self.centre)[:count] * (self.rows[:count] > 0)
        self.depth = np.diag(distance).copy()
        clear = abs(self.response) > LEAST_RESPONSE / self.tail
        response = np.where(self.targeted[:count], distance, self.response * clear)
        noise = distance - response
        np.fill_diagonal(response, 0)
        passed = response + self.carried_share * noise
        unsure = (1 - self.carried_share) * self.response_variance * clear
        self._causes = response, noise, response**2, passed**2, unsure
        self._reversed = np.ascontiguousarray((self.probability[:count] > 0.5).T)
        far, moved = abs(response[:, :count]) > GROSS, self.moved[:, None]
        opposite = response[:, :count] * self.depth[:, None] < 0
        self._untested = sparse.csc_array(
            far * np.where(moved, self._one_sided * opposite, 1), dtype=np.float32
        )
        step = max(BLOCK // self.scores.shape[1], 1)
        for first, last in ((0, count), (count, len(self.scores))):
            for start in range(first, last, step):
                self._update(slice(start, min(start + step, last)), sums)
        assert sums.counts is not None
        self.prior, self.mixture = self.prior.updated(sums.counts), sums.widths / sums.widths.sum()
        # Heavier tails are one more parameter, and pay for it as in Schwarz's criterion.
        sums.tails[-1] += np.log(self.scores.size) / 2
        self.tail = TAILS[sums.tails.argmax()]
        # Each has the weight of one observation on its last value, which it keeps if no edge bears on it.
        self.carried_share = float(
            np.clip((sums.carried[0] + self.carried_share) / (sums.carried[1] + 1), 0, 1)
        )
        self.bend = float(np.clip((sums.bend[0] + self.bend) / (sums.bend[1] + 1), 0, 1))
        return sums.change

    def _update(self, at: slice, sums: _Sums) -> None:
        count, null = self.count, self.null[at]
        expected, carried, unsure, bent = self._indirect(at)
        extra = unsure + self.bend * bent
        unexplained = self.scores[at] - expected
        residual, variance, df = self._noise(at, unexplained - self.carried_share * carried, extra)
        unexplained -= self.centre[at]
        whole = variance + extra
        share, weight = variance / whole, null / whole
        counted = null * share * share
        self.total_noise[at] = np.maximum(
            _sum(counted * self.rows[at] * unexplained**2) / np.maximum(_sum(null * share) - 1, 1),
            self.least[at],
        )
        sums.carried += (weight * carried * unexplained).sum(), (weight * carried**2).sum()
        weight *= bent / whole
        sums.bend += (weight * (residual**2 - variance - unsure)).sum(), (weight * bent).sum()
        sums.tails += _tail_likelihoods(residual**2 / whole, counted, self.noise_df[at])

        df = 1 / (share**2 * (1 / df + 1 / self.tail) + (1 - share) ** 2 / PREDICTION_DF)
        scale = (variance * (1 - 2 / self.tail) + extra * (1 - 2 / PREDICTION_DF))[:, :count]
        self.residual[at], self.spread[at], self.df[at] = residual[:, :count], np.sqrt(scale), df[:, :count]
        real, gain = self._weigh(at, scale, sums)
        null[:] = self.free[at]
        null[:, :count] *= 1 - real
        if at.start < count:
            kept = 1 - share
            kept[:, :count] += share[:, :count] * real * gain
            self.response[at] += STEP * (expected + kept * residual * self.free[at] - self.response[at])
            self.response_variance[at] = kept * variance * self.free[at]

    def _indirect(self, at: slice) -> tuple[Floats, Floats, Floats, Floats]:
        """What the other causes pass on: response, noise, the variance u, and the sum that κ multiplies."""
        response, noise, squared, passed, unsure = self._causes
        probability = self.probability[at]
        pairs = np.nonzero((probability > LEAST_PROBABILITY) & self.moved)
        mean, square = (probability[pairs] * part[at][pairs] for part in (self.slope, self.square))
        slopes, squares, variances = (
            sparse.csr_array((values, pairs), probability.shape)
            for values in (mean, square, np.maximum(square - mean**2, 0))
        )
        return slopes @ response, slopes @ noise, variances @ passed + squares @ unsure, squares @ squared

    def _noise(self, at: slice, residual: Floats, extra: Floats) -> tuple[Floats, Floats, Floats]:
        """Each residual from the level of the other rows, with the variance and the df that they give it."""
        rows = np.where(self.rows[at] > 0, self.rows[at], 1)
        share = self.noise[at] / (self.noise[at] + extra * rows)
        counted = self.null[at] * share
        weight = counted * rows
        total = _sum(weight) + TINY
        self.centre[at] = _sum(weight * residual) / total
        residual = residual - self.centre[at]
        squares = weight * share * residual**2
        self.noise_df[at] = np.maximum(_sum(counted) - 1, 1)
        self.noise[at] = np.maximum(_sum(squares) / self.noise_df[at], self.least[at])
        others = np.maximum(total - weight, 1)
        df, leverage = np.maximum(self.noise_df[at] - counted, 1), np.maximum(total / others, 1)
        noise = np.maximum((_sum(squares) - squares * leverage) / df, self.least[at])
        return residual * leverage, noise * (1 / rows + 1 / others), df

    def _weigh(self, at: slice, scale: Floats, sums: _Sums) -> tuple[Floats, Floats]:
        """Update the edges. Returns the probability that each residual is no noise, and its share if so."""
        residual, df, read = self.residual[at], self.df[at], self.free[at, : self.count]
        # The cause's own reading has noise of about 1, so that a perturbation which failed still has a size.
        reach = self.depth**2 + 1
        squared = residual**2 / (scale * df)
        kept = scale / (scale + np.maximum(WIDTHS[:, None, None] ** 2 * reach, FAINTEST**2))
        logs = (np.log(kept) + (df + 1) * np.log((1 + squared) / (1 + squared * kept))) / 2
        top = logs.max(0)
        parts = np.exp(logs - top) * self.mixture.astype(np.float32)[:, None, None]
        total = parts.sum(0)
        parts /= total
        log_factor, gain = (top + np.log(total)) * read, (parts * (1 - kept)).sum(0)
        slope = gain * residual * self.depth / reach * read
        variance = gain * scale / reach

        kind = self._reversed[at] if at.start < self.count else READOUT
        cell = self.bins[at] + N_BINS * np.asarray(kind, np.intp)
        up, down = self.prior.cells.take(cell), self.prior.cells[:, ::-1].take(cell)
        factor = self.prior.cause_factor(self.probability[at]) * self.allowed[at]
        # The logistic curve stands in for the normal law, in the chance that the slope is positive.
        positive = (1 + np.tanh(0.85 * slope / np.sqrt(variance + TINY))) / 2
        signed = up * positive + down * (1 - positive)
        odds = np.minimum(factor * signed, self._most_odds)
        prior = factor / (2 + factor * (up + down))
        rival = (prior * (up + down)) @ self._untested * self.allowed[at]
        # Both sides are divided by the Bayes factor, which may be too large for single precision.
        against = np.exp(-np.minimum(log_factor, 60))
        probability, self.rival[at] = odds / (against + rival + odds), rival / (against + rival + odds)
        self.log_odds[at] = np.log(odds + TINY) + log_factor - np.log1p(rival / against)

        along = probability * up * positive / signed
        counts = Counts(
            np.array([probability.sum(0), (prior * (up + down)).sum(0)], float),
            np.array(
                [cell_sums(cell, along, probability - along), cell_sums(cell, prior * up, prior * down)]
            ),
        )
        sums.counts = counts if sums.counts is None else sums.counts + counts
        sums.widths += (parts * probability * read).sum((1, 2))
        sums.change += float(abs(probability - self.probability[at]).sum())
        self.probability[at], self.slope[at], self.square[at] = probability, slope, slope**2 + variance
        return np.minimum(probability + self.rival[at], 1), gain


def _sum(values: Floats) -> Floats:
    return values.sum(1, keepdims=True)


def _tail_likelihoods(squared: Floats, weights: Floats, noise_df: Floats) -> Floats:
    """The weighted log likelihood of `squared` residuals of variance 1, under each of the `TAILS`."""
    likelihoods = []
    for tail in TAILS:
        df = 1 / (1 / noise_df + 1 / tail)
        scale = df * (1 - 2 / tail)
        constant = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(scale) / 2
        each = constant * _sum(weights) - (df + 1) / 2 * _sum(weights * np.log(1 + squared / scale))
        likelihoods.append(each.sum(dtype=float))
    return np.array(likelihoods)
