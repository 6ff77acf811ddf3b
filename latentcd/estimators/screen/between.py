r"""The equations fitted between experiments, where an intervention is an instrument for what it moves.

In contrast k, the equation of a variable j that was left free is

.. math:: d_{kj} = \mu_j + \lambda_j' s_k + \sum_i B_{ji} d_{ki} + h_{kj} + \epsilon_{kj}, \qquad
    \mathrm{Var}(\epsilon_{kj}) = \omega_j / n_k + \tau_j^2 + \kappa^2 \sum_i B_{ji}^2 z_{ki}^2.

d is what was recorded, :math:`s_k` how strongly the experiment provoked the shared responses, and
:math:`h_{kj}` an off-target hit, which is zero but for a few cells. τ is the batch offset, κ the relative
spread of slopes, and :math:`z_{ki}` the change in i that the interventions of k are expected to make. As d is
noisy, z is its instrument: :math:`\hat B_j = (Z'WD + \Lambda)^{-1} Z'W d_j`, with Λ the precision of a
unit-information prior. W holds each cell's precision times its probability of being no hit, as in EM.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...arrays import Floats, Ints, Mask
from ...study.screen import Screen
from ...threads import in_threads
from .mixtures import MOST_LOG_ODDS, UNIT, log_bayes_factor, log_normal, log_odds, probability

# Equations are fitted in batches of so many cells, which stay in the processor's cache.
BATCH_CELLS = 200_000
# The precision of a flat prior. It only keeps an intercept defined that no contrast bears on.
FLAT = 1e-6
# Rounding in single precision, which must not make two near copies look singular.
ROUNDING = 1e-5


def by_size(parents: Mask, equations: Ints, width: int) -> Iterator[tuple[Ints, Ints]]:
    """Batches of those `equations` that have equally many parents, each with its table of parents."""
    counts = np.count_nonzero(parents[equations], 1)
    for count in np.unique(counts).tolist():
        alike = equations[counts == count]
        step = max(BATCH_CELLS // ((count + 1) * width), 1)
        for batch in np.split(alike, range(step, len(alike), step)):
            yield batch, np.nonzero(parents[batch])[1].reshape(len(batch), count)


class Evidence(NamedTuple):
    """Estimates of coefficients with their variances, without the prior on each one itself.

    `gain` is the log likelihood ratio of the estimate against zero, where hits may explain the same cells.
    """

    estimate: Floats
    variance: Floats
    gain: Floats


class Component(NamedTuple):
    """G: each equation's own estimate of a variance component, by a step of scoring, and its information."""

    estimate: Floats
    information: Floats


class Between:
    """The state of the fit. It starts with no edges, and by default with offsets as large as they could be.

    Attributes
    ----------
    changes, residuals, variances
        G x M, a row for each equation: d, h + ε, and the variance of ε.
    seen, free, clean
        G x M: the cells that have a value; those in which the equation holds; and for those, the probability
        that they are no hit.
    sampling, excess
        G x M: 1 / n, and the further variance of a mean whose rows are unusually spread.
    coefficients, evidence
        G x C: B, and what the last fit of each edge showed.
    levels, level_variance
        μ and λ, with a row for each equation, and the variance of μ.
    scores, instruments
        s, with a row for each shared response, and z (C x M).
    errors, batch, slopes
        ω and τ² for each equation, and κ². `own_batch` and `own_slopes` are what each equation shows of them.
    hit_rates
        M: the prior probability of a hit in each contrast.
    """

    def __init__(self, screen: Screen, batch: Floats | None = None) -> None:
        self.screen, self.changes = screen, np.ascontiguousarray(screen.changes.T, np.float32)
        (count, contrasts), causes = self.changes.shape, screen.n_causes
        self.is_mean = (np.arange(contrasts) < screen.n_experiments).astype(np.float32)
        sizes = screen.sizes.astype(np.float32)
        if screen.recorded is not None:
            sizes = sizes * screen.recorded[screen.experiment].T.astype(np.float32)
        self.seen = np.broadcast_to(sizes > 0, self.changes.shape)
        self.sampling = np.broadcast_to(1 / np.where(sizes > 0, sizes, 1), self.changes.shape)
        self.free = self.seen.astype(np.float32)
        self.free[:causes] *= (screen.design.free[screen.experiment] & ~screen.named).T
        self.excess = np.zeros_like(self.changes)
        if screen.spreads is not None:
            at = np.nonzero(screen.spreads > 1)
            self.excess[at[::-1]] = (screen.spreads[at] - 1) * self.sampling[at[::-1]]

        self.coefficients = np.zeros((count, causes), np.float32)
        self.evidence = Evidence(*np.zeros((3, count, causes), np.float32))
        self.levels: Floats = np.zeros((count, 1), np.float32)
        self.scores: Floats = np.zeros((0, contrasts), np.float32)
        self.instruments: Floats = np.zeros((causes, contrasts), np.float32)
        self.telling: Floats = self.instruments
        if batch is None:
            cells = np.maximum(self.free @ self.is_mean, 1)
            spread = np.pi / 2 * ((self.free * abs(self.changes)) @ self.is_mean / cells) ** 2
            batch = np.maximum(spread - np.vecdot(self.free, self.sampling * self.is_mean) / cells, 0)
        self.batch, self.slopes, self.errors = batch, 0.0, np.ones(count, np.float32)
        self.own_batch, self.own_slopes = (Component(*np.zeros((2, count), np.float32)) for _ in range(2))
        self.level_variance = np.zeros(count, np.float32)
        self.hit_rates: Floats = np.full(contrasts, 1 / max(count, 2), np.float32)
        self.residuals, self.variances, self.clean = self.changes.copy(), self.free.copy(), self.free.copy()
        for rows, _ in by_size(self.coefficients != 0, np.arange(count), contrasts):
            self.variances[rows] = self._steady(rows)
            self.clean[rows] = self._clean(rows, self.residuals[rows], self.variances[rows])

    @property
    def exogenous(self) -> Floats:
        """The intercept, and the scores of the shared responses."""
        return np.vstack([self.is_mean, self.scores])

    @property
    def baseline(self) -> Mask:
        """M: the means of the experiments in which nothing was clamped or shifted."""
        return (self.is_mean > 0) & ~self.screen.design.treated[self.screen.experiment]

    @property
    def precision(self) -> Floats:
        """M: the precision of each contrast in a typical equation."""
        sizes = self.screen.sizes.astype(np.float32)
        return sizes / (np.median(self.errors) + np.median(self.batch) * self.is_mean * sizes + FLAT)

    def fit(self, parents: Mask, equations: Ints) -> None:
        """Take one EM step for the `equations`, and weigh each of their edges against its absence."""
        exogenous = self.exogenous
        if self.levels.shape[1] != len(exogenous):
            self.levels = np.zeros((len(self.changes), len(exogenous)), np.float32)
        self.coefficients[equations] *= parents[equations]
        batches = by_size(parents, equations, len(self.is_mean))
        in_threads(self._fit_batch, [(rows, causes, exogenous) for rows, causes in batches])

    def _fit_batch(self, rows: Ints, causes: Ints, exogenous: Floats) -> None:
        at, fixed, covariance = (rows[:, None], causes), len(exogenous), self.screen.covariance
        shared, moved = np.broadcast_to(exogenous, (len(rows), *exogenous.shape)), self.instruments[causes]
        z, x = (np.concatenate([shared, part], 1) for part in (moved, self.changes[causes]))
        y, per_slope = self.changes[rows], self.slopes * moved**2 + self.excess[causes]
        variances = self._steady(rows) + _weighted(self.coefficients[at] ** 2, per_slope)
        weighted = z * (self.clean[rows] / variances)[:, None]
        gram, reach = (weighted @ z.mT).astype(float), weighted @ x.mT
        ridge = ROUNDING * np.einsum("bii->bi", gram) + FLAT
        first_stage = np.linalg.solve(gram + ridge[..., None] * np.eye(z.shape[1]), reach).mT
        inverse = np.linalg.inv(first_stage @ reach + np.diag([FLAT] * fixed + [1 / UNIT] * causes.shape[1]))
        influence = inverse @ first_stage
        solution = (influence @ (weighted @ y[..., None])).astype(np.float32)[..., 0]
        self.levels[rows], self.coefficients[at] = solution[:, :fixed], (slopes := solution[:, fixed:])
        self.level_variance[rows] = 1 / (gram[:, 0, 0] + FLAT)
        self.residuals[rows] = residuals = y - _weighted(solution, x)
        if causes.size:
            inner = _weighted(slopes, covariance[causes[:, :, None], causes[:, None]])
            self.errors[rows] = np.maximum(1 + np.vecdot(slopes, inner - 2 * covariance[at]), FLAT)
            variances = self._steady(rows) + _weighted(slopes**2, per_slope)
            own = np.einsum("bii->bi", inverse)[:, fixed:]
            apart = (slopes[..., None] * influence[:, fixed:] / own[..., None]).astype(np.float32) @ z
            self._weigh(at, own, residuals, apart, variances, slopes[..., None] ** 2 * per_slope)
        else:
            self.errors[rows] = 1
        self.variances[rows], self.clean[rows] = variances, (clean := self._clean(rows, residuals, variances))

        cells = clean.sum(1)
        share = np.where(cells - z.shape[1] > 0.5, 1 - z.shape[1] / np.maximum(cells, 1), 0)
        weights = clean / variances**2
        excess = weights * (residuals**2 / np.maximum(share, FLAT)[:, None] - variances)
        size = weights @ self.is_mean
        self.own_batch.estimate[rows] = self.batch[rows] + excess @ self.is_mean / (size + FLAT)
        self.own_batch.information[rows], self.own_slopes.information[rows] = size * share / 2, 0
        if causes.size:
            telling = _weighted(slopes**2, self.telling[causes])
            size = np.vecdot(weights, telling**2)
            self.own_slopes.estimate[rows] = self.slopes + np.vecdot(excess, telling) / (size + FLAT)
            self.own_slopes.information[rows] = size * share / 2

    def _weigh(
        self,
        at: tuple[Ints, Ints],
        posterior_variance: Floats,
        residuals: Floats,
        apart: Floats,
        variances: Floats,
        added: Floats,
    ) -> None:
        """The `Evidence` on each edge, which explains `apart` and has `added` to the variances."""
        information = np.maximum(1 / posterior_variance - 1 / UNIT, FLAT)
        estimate = self.coefficients[at] / posterior_variance / information
        residuals, variances = residuals[:, None], variances[:, None]
        without = self._log_density(residuals + apart, np.maximum(variances - added, ROUNDING * variances))
        gain = np.vecdot(self._log_density(residuals, variances) - without, self.free[at[0]])
        self.evidence.estimate[at], self.evidence.variance[at] = estimate, 1 / information
        self.evidence.gain[at] = np.minimum(gain, estimate**2 * information / 2)

    def _log_density(self, residuals: Floats, variances: Floats) -> Floats:
        """The log density of residuals that may be hits, up to a constant."""
        plain = log_normal(residuals, variances)
        hit = log_normal(residuals, variances + UNIT) + log_odds(self.hit_rates)
        return np.maximum(plain, hit) + np.log(1 + np.exp(np.maximum(-abs(plain - hit), -MOST_LOG_ODDS)))

    def _steady(self, rows: Ints) -> Floats:
        """The variances from sampling and from batch offsets."""
        offsets = self.batch[rows, None] * self.is_mean
        return self.errors[rows, None] * self.sampling[rows] + offsets + self.excess[rows]

    def _clean(self, rows: Ints, residuals: Floats, variances: Floats) -> Floats:
        return self.free[rows] * probability(
            -log_odds(self.hit_rates) - log_bayes_factor(residuals, variances)
        )

    def push_variances(self, at: tuple[Ints, ...]) -> Floats:
        """The variances of the residuals `at` some cells. A target may be spared a shared response."""
        variables, contrasts = at
        shared = np.vecdot(self.levels[variables, 1:], self.scores.T[contrasts])
        named = self.free[at] == 0
        return (
            self.variances[at] + self.level_variance[variables] * self.is_mean[contrasts] + shared**2 * named
        )

    def pushes(self) -> Floats:
        """C x M: what each contrast did to its named targets, and zero where it more likely did nothing.

        Hits are no instruments: which variable was hit follows from the edges, and cannot also test them.
        """
        screen, causes = self.screen, self.screen.n_causes
        named = np.nonzero(screen.named.T & (screen.sizes > 0))
        sizes, pushes = self.residuals[named], np.zeros((causes, len(screen.sizes)), np.float32)
        pushes[named] = sizes * (log_bayes_factor(sizes, self.variances[named]) > 0)
        return pushes

    def update_instruments(self, likely: Mask) -> None:
        """The changes that the pushes are expected to make along the `likely` edges: z = (I - B)⁻¹ c."""
        causes = self.screen.n_causes
        structure = np.eye(causes, dtype=np.float32) - self.coefficients[:causes] * likely[:causes]
        z = np.ascontiguousarray(linalg.lu_solve(linalg.lu_factor(structure), self.pushes()))
        self.instruments = z = z * (abs(z) > ROUNDING)
        # A cell that alone decides an edge is fitted exactly, and says nothing on how slopes vary.
        information = z**2 * self.precision
        self.telling = z**2 * (2 * information < information.sum(1, keepdims=True))


def _weighted(weights: Floats, rows: Floats) -> Floats:
    """For each equation of a batch, the sum of its `rows` times their `weights`."""
    return np.einsum("bp,bpm->bm", weights, rows)
