"""An estimate, a test and a probability for every entry, in the model or not."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Mask
from ...inference.wald import ratio
from .exchanges import exchanges
from .model import pairs_of
from .prior import Prior
from .readings import BITS, READINGS, Readings, probabilities
from .search import Position

# The pairs that the search did not weigh are taken so many at a time.
CHUNK = 2000
# Odds that take the rest of the model for granted are too sure of themselves, and are raised to this power.
CAUTION = 0.75


@dataclass(frozen=True)
class Evidence:
    """Tables like the model's, NaN where there is no test.

    `statistic` tests an entry against the rest of the model as it stands. `estimate` and `variance` of an
    edge leave its pair's covariance free as well, so that a confounder which went undetected does not bias
    them. The variance also allows for what other pairs may have undetected. `linked` is the
    probability that the pair has any entry.
    """

    estimate: Floats
    variance: Floats
    statistic: Floats
    probability: Floats
    linked: Floats

    @classmethod
    def of(cls, position: Position, prior: Prior, rivals: list[tuple[float, Mask]]) -> "Evidence":
        """The evidence at `position`; the `rivals` are other peaks of the posterior, with their log odds."""
        evidence = cls(*np.full((5, *position.fit.model.values.shape), np.nan))
        weighed = position.readings
        evidence._enter(weighed, prior)
        rest = pairs_of(position.rules.allowed)
        rest[weighed.first, weighed.second] = False
        chunk = np.where(rest, (np.cumsum(rest).reshape(rest.shape) - 1) // CHUNK, -1)
        for number in range(chunk.max() + 1):
            evidence._enter(position.read(chunk == number), prior)
        against = sum(np.exp(CAUTION * log_odds) * ~active for log_odds, active in rivals)
        np.minimum(evidence.probability, 1 / (1 + against), out=evidence.probability)
        return evidence

    def _enter(self, readings: Readings, prior: Prior) -> None:
        pair, entry = np.arange(len(readings.current))[:, None], np.arange(3)
        log_odds = readings.log_odds(prior)
        # The rest of a pair is taken at its most probable reading, unless it has a loop that was not fitted.
        best = np.where(log_odds.argmax(1) % 4 == readings.current % 4, log_odds.argmax(1), readings.current)
        tested = best[:, None] | BITS
        freed = tested | BITS[2]
        statistic = ratio(readings.estimate, np.sqrt(readings.variance))[pair, tested, entry]

        own = probabilities(log_odds)
        adding, dropping = (
            mass.reshape(-1, 3) * own[pair, readings.current[:, None]]
            for mass in exchanges(readings, prior).mass(readings.active.size)
        )
        present, absent = own @ READINGS + adding, own @ ~READINGS + dropping
        probability = present**CAUTION / (present**CAUTION + absent**CAUTION)
        linked = np.maximum((1 - own[:, :1]) / (1 + dropping.min(1, keepdims=True)), probability)
        for table, numbers in (
            (self.estimate, readings.estimate[pair, freed, entry]),
            (self.variance, readings.variance[pair, freed, entry] + _omitted(readings, probability)),
            (self.statistic, statistic),
            (self.probability, probability),
            (self.linked, linked),
        ):
            table[readings.entries] = np.where(readings.open, numbers, np.nan)


def _omitted(readings: Readings, probability: Floats) -> Floats:
    """Pairs x 3: the mean square by which the absent entries of other pairs would move each active one."""
    added = np.where(readings.addable, readings.added, np.inf)
    size = probability * ((readings.score / added) ** 2 + readings.temper[:, None] / added)
    by_pair = np.einsum("pe,pea,pea->pa", size, readings.response, readings.response)
    own = np.take_along_axis(by_pair, readings.place, 1)
    return readings.active * np.maximum(by_pair.sum(0)[readings.place] - own, 0)
