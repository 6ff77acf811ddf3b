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
from scipy import linalg, sparse

from ...arrays import Floats, Ints, Mask
from ...study.screen import Screen
from .low_rank import CLIP, is_broad, leading_factors
from .mixtures import UNIT, group_rates, log_bayes_factor, log_normal, log_odds, probability

# Equations are fitted in batches of so many cells, which stay in the processor's cache.
BATCH_CELLS = 400_000
# The precision of a flat prior. It only keeps an intercept defined that no contrast bears on.
FLAT = 1e-6
# Rounding in single precision, which must not make two near copies look singular.
ROUNDING = 1e-5
# The median of chi-square with one degree of freedom.
MEDIAN_SQUARE = 0.4549


def by_size(parents: Mask, equations: Ints, width: int) -> Iterator[tuple[Ints, Ints]]:
    """Batches of those `equations` that have equally many parents, each with its table of parents."""
    counts = parents[equations].sum(1)
    for count in np.unique(counts).tolist():
        alike = equations[counts == count]
        for batch in np.array_split(alike, 1 + len(alike) * (count + 1) * width // BATCH_CELLS):
            if len(batch):
                yield batch, np.nonzero(parents[batch])[1].reshape(len(batch), count)


class Evidence(NamedTuple):
    """Estimates of coefficients with their variances, without the prior on each one itself.

    `gain` is the log likelihood ratio of the estimate against zero, where hits may explain the same cells.
    """

    estimate: Floats
    variance: Floats
    gain: Floats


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
    levels, scores, instruments
        μ and λ (a row for each equation), s (a row for each response) and z (C x M).
    errors, batch, slopes
        ω and τ² for each equation, and κ². `has_batch` and `has_slopes` say that they are significant.
    hit_rates
        M: the prior probability of a hit in each contrast.
    """

    def __init__(self, screen: Screen, batch: Floats | None = None) -> None:
        self.screen, self.changes = screen, np.ascontiguousarray(screen.changes.T, np.float32)
        (count, contrasts), causes = self.changes.shape, screen.n_causes
        self.is_mean = (np.arange(contrasts) < screen.n_experiments).astype(np.float32)
        sizes = np.broadcast_to(screen.sizes.astype(np.float32), self.changes.shape)
        if screen.recorded is not None:
            sizes = sizes * screen.recorded[screen.experiment].T.astype(np.float32)
        self.seen, self.sampling = sizes > 0, 1 / np.where(sizes > 0, sizes, 1)
        self.free = self.seen.astype(np.float32)
        self.free[:causes] *= (screen.design.free[screen.experiment] & ~screen.named).T
        excess = np.zeros_like(self.changes)
        if screen.spreads is not None:
            excess[:, : screen.n_experiments] = screen.spreads.T - 1
        self.excess = sparse.csr_array(excess * self.sampling)

        self.coefficients = np.zeros((count, causes), np.float32)
        self.evidence = Evidence(*np.zeros((3, count, causes), np.float32))
        self.levels: Floats = np.zeros((count, 1), np.float32)
        self.scores: Floats = np.zeros((0, contrasts), np.float32)
        self.instruments: Floats = np.zeros((causes, contrasts), np.float32)
        if batch is None:
            compared = self.free * self.is_mean
            cells = np.maximum(compared.sum(1), 1)
            spread = np.pi / 2 * (np.vecdot(compared, abs(self.changes)) / cells) ** 2
            batch = np.maximum(spread - np.vecdot(compared, self.sampling) / cells, 0)
        self.batch = batch
        self.errors, self.slopes = np.ones(count, np.float32), 0.0
        self.has_batch = self.has_slopes = False
        self.hit_rates: Floats = np.full(contrasts, 1 / count, np.float32)
        self.residuals, self.variances = self.changes.copy(), self._steady(slice(None))
        self.clean = self._clean(slice(None))

    @property
    def exogenous(self) -> Floats:
        """The intercept, and the scores of the shared responses."""
        return np.vstack([self.is_mean, self.scores])

    @property
    def baseline(self) -> Mask:
        """M: the means of the experiments in which nothing was clamped or shifted."""
        return (self.is_mean > 0) & ~self.screen.design.treated[self.screen.experiment]

    @property
    def weights(self) -> Floats:
        return self.clean / self.variances

    @property
    def level_variance(self) -> Floats:
        """G: the variance of each intercept."""
        return 1 / (self.weights @ self.is_mean + FLAT)

    def fit(self, parents: Mask, equations: Ints) -> None:
        """Take one EM step for the `equations`, and weigh each of their edges against its absence."""
        exogenous, covariance = self.exogenous, self.screen.covariance
        fixed = len(exogenous)
        if self.levels.shape[1] != fixed:
            self.levels = np.zeros((len(self.changes), fixed), np.float32)
        self.coefficients[equations] = 0
        for rows, causes in by_size(parents, equations, len(self.is_mean)):
            shared = np.broadcast_to(exogenous, (len(rows), *exogenous.shape))
            z = np.concatenate([shared, self.instruments[causes]], 1)
            x = np.concatenate([shared, self.changes[causes]], 1)
            weighted = z * (self.clean[rows] / self.variances[rows])[:, None]
            gram, reach = (weighted @ z.mT).astype(float), weighted @ x.mT
            ridge = ROUNDING * np.einsum("bii->bi", gram) + FLAT
            first_stage = np.linalg.solve(gram + ridge[..., None] * np.eye(z.shape[1]), reach).mT
            inverse = np.linalg.inv(
                first_stage @ reach + np.diag([FLAT] * fixed + [1 / UNIT] * causes.shape[1])
            )
            influence = inverse @ first_stage
            solution = (influence @ (weighted @ self.changes[rows, :, None])).astype(np.float32)
            slopes, at = solution[:, fixed:], (rows[:, None], causes)
            self.levels[rows], self.coefficients[at] = solution[:, :fixed, 0], slopes[..., 0]
            self.residuals[rows] = self.changes[rows] - (solution.mT @ x)[:, 0]
            inner = covariance[causes[:, :, None], causes[:, None]] @ slopes
            self.errors[rows] = 1 + (slopes[..., 0] * (inner[..., 0] - 2 * covariance[at])).sum(1)
            straying = self.slopes * (slopes * z[:, fixed:]) ** 2
            self.variances[rows] = self._steady(rows) + straying.sum(1)
            self.clean[rows] = self._clean(rows)
            if causes.size:
                own = np.einsum("bii->bi", inverse)[:, fixed:]
                apart = (slopes * influence[:, fixed:] / own[..., None]).astype(np.float32) @ z
                self._weigh(at, own, apart, straying)

    def _weigh(
        self, at: tuple[Ints, Ints], posterior_variance: Floats, apart: Floats, straying: Floats
    ) -> None:
        """The `Evidence` on each edge. `apart` is what it explains that the other coefficients cannot."""
        rows = at[0][:, 0]
        information = np.maximum(1 / posterior_variance - 1 / UNIT, FLAT)
        estimate = self.coefficients[at] / posterior_variance / information
        residuals, variances = self.residuals[rows, None], self.variances[rows, None]
        gain = self._log_density(residuals, variances)
        gain = gain - self._log_density(residuals + apart, np.maximum(variances - straying, FLAT * variances))
        self.evidence.estimate[at], self.evidence.variance[at] = estimate, 1 / information
        self.evidence.gain[at] = np.minimum(
            (gain @ self.free[rows, :, None])[..., 0], estimate**2 * information / 2
        )

    def _log_density(self, residuals: Floats, variances: Floats) -> Floats:
        """The log density of residuals that may be hits, up to a constant."""
        plain = log_normal(residuals, variances)
        hit = log_normal(residuals, variances + UNIT) + log_odds(self.hit_rates)
        return np.maximum(plain, hit) + np.log1p(np.exp(np.maximum(-abs(plain - hit), -60)))

    def _steady(self, rows: Ints | slice) -> Floats:
        """The variances from sampling and from batch offsets."""
        errors = np.maximum(self.errors[rows, None], FLAT)
        excess = (
            self.excess[rows]
            + sparse.csr_array(self.coefficients[rows]) ** 2 @ self.excess[: len(self.instruments)]
        )
        return errors * self.sampling[rows] + self.batch[rows, None] * self.is_mean + excess.toarray()

    def _clean(self, rows: Ints | slice) -> Floats:
        odds = log_bayes_factor(self.residuals[rows], self.variances[rows]) + log_odds(self.hit_rates)
        return self.free[rows] * probability(-odds)

    def update_dispersion(self, parents: Mask) -> None:
        """Take a scoring step for τ and κ, and an EM step for the rate of hits in each experiment.

        Each variable's τ² is shrunk towards the mean of all, as far as their spread allows (Efron and Morris
        1975), so that a few experiments on many variables are enough.
        """
        cells = self.clean.sum(1)
        df = cells - parents.sum(1) - len(self.exogenous)
        weights = self.weights / self.variances * (df > 0.5)[:, None]
        excess = self.residuals**2 * (cells / np.maximum(df, 0.5))[:, None] - self.variances
        excess *= weights
        straying = self.coefficients**2 @ self.instruments**2
        information = weights @ self.is_mean * np.maximum(df, 0) / np.maximum(cells, 1) / 2
        before = self.batch, self.slopes
        if information.any():
            own = self.batch + excess @ self.is_mean / np.maximum(weights @ self.is_mean, FLAT)
            usual = np.median(information[information > 0])
            share = information / (information + usual)
            mean = np.average(own, weights=share)
            spread = max(np.average((own - mean) ** 2 - 1 / np.maximum(information, FLAT), weights=share), 0)
            self.has_batch = bool(mean * np.sqrt(information.sum()) > 2 * CLIP)
            self.batch = np.maximum(mean + (own - mean) * (1 - 1 / (1 + spread * information)), 0)
        # A cell that alone decides an edge is fitted exactly, and says nothing on how slopes vary.
        precision = self.instruments**2 * self.weights.mean(0)
        leverage = precision / (precision.sum(1, keepdims=True) + 1 / UNIT)
        telling = self.coefficients**2 @ (self.instruments**2 * (leverage < 0.5))
        if (size := np.vdot(weights * telling, straying)) > 0:
            self.slopes = float(np.clip(self.slopes + np.vdot(excess, telling) / size, 0, 1))
            self.has_slopes = bool(self.slopes * np.sqrt(size / 2) > CLIP)
        self.variances += (self.batch - before[0])[:, None] * self.is_mean
        self.variances = np.maximum(
            self.variances + (self.slopes - before[1]) * straying, self._steady(slice(None))
        )
        expected = (self.free - self.clean).sum(0) + self.screen.design.unknown[self.screen.experiment]
        self.hit_rates = group_rates(expected, self.free.sum(0))
        # The baselines define where nothing happened.
        self.hit_rates[self.baseline] = np.minimum(self.hit_rates[self.baseline], FLAT)

    def update_shared_responses(self) -> None:
        """Find the scores s from what the edges leave unexplained, with those of the baselines at zero.

        A factor counts only if most experiments provoke it: the robust variance of its scores must be at
        least half of their variance. One that a few experiments show is their own response, such as that of
        a pathway, and is left to edges and hits.
        """
        means = np.flatnonzero(self.is_mean * self.screen.sizes)
        treated = ~self.baseline[means]
        if treated.sum() < 3:
            return
        steady, shared = self._steady(slice(None))[:, means], self.levels[:, 1:] @ self.scores[:, means]
        sizes = steady.mean(1, keepdims=True)
        precision = 1 / (steady / sizes).mean(0)
        unit = np.sqrt(sizes / precision)
        left = shared + (self.clean * self.residuals)[:, means]
        left -= (left @ precision / precision.sum())[:, None]
        loadings, scores = leading_factors(left / unit)
        anchor = precision * (1 if treated.all() else ~treated)
        with_hits = (loadings / np.sqrt(sizes)).T @ (shared + (self.free * self.residuals)[:, means])
        squares = (with_hits - (with_hits @ anchor / anchor.sum())[:, None])[:, treated] ** 2
        common = np.median(squares, 1) / MEDIAN_SQUARE > squares.mean(1) / 2
        scores = scores[:, is_broad(loadings) & common].T / np.sqrt(precision)
        scores -= (scores @ anchor / anchor.sum())[:, None]
        self.scores = np.zeros((len(scores), len(self.is_mean)), np.float32)
        self.scores[:, means] = scores / np.sqrt((scores**2).mean(1, keepdims=True))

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
        structure = np.eye(causes, dtype=np.float32) - (self.coefficients * likely)[:causes]
        self.instruments = np.ascontiguousarray(linalg.lu_solve(linalg.lu_factor(structure), self.pushes()))
