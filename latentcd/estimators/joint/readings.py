"""The readings of each pair, and how probable each is while the rest of the model stands.

A pair has three entries: an edge either way and a covariance. A reading is a subset of them. All are weighed
from one fit, by the quadratic approximation of the deviance with every other active entry refitted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from .information import NEGLIGIBLE, Information
from .model import pair_entries
from .prior import CONFOUNDER, EDGE, Prior, size_likelihoods
from .scoring import Fit

# Reading r has entry e if bit e of r is set.
BITS = np.array([1, 2, 4])
READINGS = (np.arange(8)[:, None] & BITS) > 0
KINDS = np.array([EDGE, EDGE, CONFOUNDER])
# The reading and the entry of each of the 12 estimates that a pair has.
READING_OF, ENTRY_OF = np.nonzero(READINGS)
# An entry that keeps less than this share of its information, given the others, is not identified.
COLLINEAR = 1e-9
LEARNING_ROUNDS = 10


@dataclass(frozen=True)
class Rules:
    """What a model may and must have, as masks of its table, and how its evidence is weighed.

    `kept` marks covariances that stay in the fit whether or not they are believed.
    `loop_cost` is the log odds against closing a loop. `temper` is each pair's design effect, N x N: the
    factor by which its deviances overstate the evidence.
    """

    allowed: Mask
    required: Mask
    kept: Mask
    loop_cost: float
    temper: Floats


class Readings:
    """The readings of the marked `pairs`; `covariance` is that of the active entries.

    Attributes
    ----------
    current
        Each pair's reading in the fitted model.
    score, added, response
        For each inactive entry: its score and its information, less what the active entries account for,
        and how far each of those falls when it rises by one.
    curvature
        Pairs x 3 x 3: the information of a pair's entries, with all other active entries refitted.
    gain
        Pairs x 8: the deviance that each reading saves over the current one.
    estimate, variance
        Pairs x 8 x 3: the entries under each reading.
    """

    def __init__(
        self, fit: Fit, information: Information, covariance: Floats, rules: Rules, pairs: Mask
    ) -> None:
        self.model = model = fit.model
        self.rules, self.covariance = rules, covariance
        self.first, self.second = first, second = np.nonzero(pairs)
        self.entries = entries = pair_entries(first, second, model.width)
        self.active, self.values = model.active[entries], model.values[entries]
        self.required, self.temper = rules.required[entries], rules.temper[pairs]
        self.kept = rules.kept[entries]
        self.current = self.active @ BITS
        self.place = (np.cumsum(model.active) - 1).reshape(model.active.shape)[entries]

        cross = information.between(model.entries, (entries[0].ravel(), entries[1].ravel()))
        self.response = (cross.T @ covariance).reshape(len(first), 3, len(covariance))
        alone = information.within(*entries)
        added = alone - self.response @ np.ascontiguousarray(cross.T).reshape(self.response.shape).mT
        added *= ~(self.active[:, :, None] | self.active[:, None, :])
        self.score = ~self.active * (fit.score[entries] - self.response @ fit.score[model.entries])
        self.added, floor = added.diagonal(0, 1, 2), COLLINEAR * alone.diagonal(0, 1, 2)
        self.open = self.active | rules.allowed[entries] & (floor > 0)
        self.addable = self.open & ~self.active & (self.added > floor)

        # Give back what the pair's own active entries accounted for.
        own = np.take_along_axis(self.response, self.place[:, None, :], 2) * self.active[:, None, :]
        own_covariance = covariance[self.place[:, :, None], self.place[:, None, :]]
        self.curvature = added + own @ inverse_within(own_covariance, self.active)[0] @ own.mT

        chosen = READINGS & self.open[:, None]
        inverse, determinant = inverse_within((self.curvature + floor[:, None] * np.eye(3))[:, None], chosen)
        step = -self.values[:, None] * ~chosen
        step += np.einsum("prab,prb->pra", inverse, self.score[:, None] - step @ self.curvature)
        self.gain = ((2 * self.score[:, None] - step @ self.curvature) * step).sum(2)
        self.estimate = self.values[:, None] + step
        self.variance = np.abs(inverse.diagonal(0, 2, 3)) * self.temper[:, None, None]
        self._volume = -np.log(determinant) / 2

    @cached_property
    def unit(self) -> Floats:
        """Pairs x 3: what turns an entry into a size."""
        sd = np.sqrt(self.model.omega.diagonal())
        first, second = sd[self.first], sd[self.second]
        return np.stack([first / second, second / first, 1 / (first * second)], 1)

    @cached_property
    def _sizes(self) -> Floats:
        unit = self.unit[:, ENTRY_OF]
        return size_likelihoods(
            self.estimate[:, READING_OF, ENTRY_OF] * unit, self.variance[:, READING_OF, ENTRY_OF] * unit**2
        )

    @cached_property
    def _loops(self) -> Mask:
        """Pairs x 3: the edges that a path through other variables leads back from."""
        edges = self.model.edges
        reach = (abs(self.model.mixing) > NEGLIGIBLE) & ~np.eye(len(edges), dtype=bool)
        indirect = edges.astype(np.float32) @ reach.astype(np.float32) > 0
        return np.stack(
            [indirect[self.first, self.second], indirect[self.second, self.first], self.first < 0], 1
        )

    @cached_property
    def _evidence(self) -> Floats:
        """Pairs x 8: the part of a reading's log posterior that does not depend on the prior (Laplace)."""
        closes = (self._loops[:, None, :] & READINGS).any(2) | READINGS[:, :2].all(1)
        barred = np.where(READINGS, ~self.open[:, None], self.required[:, None]).any(2)
        cost = np.where(barred, np.inf, np.where(closes, self.rules.loop_cost, 0))
        temper = self.temper[:, None]
        width = np.log(np.sqrt(2 * np.pi * temper) * self.unit) @ READINGS.T
        return self.gain / (2 * temper) + self._volume + width - cost

    def _densities(self, prior: Prior) -> Floats:
        return np.einsum("pec,ec->pe", self._sizes, prior.odds(KINDS[ENTRY_OF]))

    def _log_posterior(self, densities: Floats) -> Floats:
        return self._evidence + np.log(densities) @ (READING_OF[:, None] == np.arange(8))

    def log_odds(self, prior: Prior) -> Floats:
        """Pairs x 8: the log posterior odds of each reading against the current one."""
        log_posterior = self._log_posterior(self._densities(prior))
        return log_posterior - np.take_along_axis(log_posterior, self.current[:, None], 1)

    def learn(self, prior: Prior) -> Prior:
        """The prior that makes these readings most probable (EM); pairs left out count as unlinked."""
        allowed, n = self.rules.allowed, self.model.n_variables
        pairs = np.triu([allowed[:, :n] | allowed[:, :n].T, allowed[:, -n:]], 1).sum((1, 2))
        of_kind = KINDS[ENTRY_OF] == np.arange(2)[:, None]
        for _ in range(LEARNING_ROUNDS):
            densities = self._densities(prior)
            weight = probabilities(self._log_posterior(densities))[:, READING_OF] / densities
            counts = of_kind @ (np.einsum("pe,pec->ec", weight, self._sizes) * prior.odds(KINDS[ENTRY_OF]))
            prior = Prior.learned(counts, pairs, n)
        return prior

    def occam(self, prior: Prior) -> float:
        """What all the active entries add to the log posterior, apart from the deviance that they save."""
        at = np.flatnonzero(self.active)
        place = self.place.flat[at]
        return self.entry_log_odds(prior, at, self.values.flat[at], self.covariance[place, place]).sum()

    def entry_log_odds(self, prior: Prior, at: Ints, estimate: Floats, variance: Floats) -> Floats:
        """What the entries numbered `at` add to the log posterior, apart from the deviance that they save."""
        pair, entry = np.divmod(at, 3)
        unit = self.unit[pair, entry]
        variance = variance * self.temper[pair] * unit**2
        density = (size_likelihoods(estimate * unit, variance) * prior.odds(KINDS[entry])).sum(1)
        cost = np.where(self._loops[pair, entry], self.rules.loop_cost, 0)
        return np.log(density * np.sqrt(2 * np.pi * variance)) - cost


def probabilities(log_odds: Floats) -> Floats:
    odds = np.exp(log_odds - log_odds.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def inverse_within(matrices: Floats, chosen: Mask) -> tuple[Floats, Floats]:
    """The inverses of the `chosen` rows and columns of symmetric 3 x 3 matrices, and their determinants.

    The inverses are zero elsewhere. Cofactors are several times as fast as a LAPACK call per matrix.
    """
    both = chosen[..., :, None] & chosen[..., None, :]
    padded = np.where(both, matrices, np.eye(3))
    (a, b, c), (_, d, e), (_, _, f) = np.moveaxis(padded, (-2, -1), (0, 1))
    first, mixed = [d * f - e * e, c * e - b * f, b * e - c * d], b * c - a * e
    cofactors = np.stack([*first, first[1], a * f - c * c, mixed, first[2], mixed, a * d - b * b], -1)
    determinant = np.maximum(a * first[0] + b * first[1] + c * first[2], np.abs(a * d * f) * 1e-14 + 1e-200)
    return cofactors.reshape(both.shape) * (both / determinant[..., None, None]), determinant
