"""From the final model to a test, a probability and a verdict for every pair."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...inference.multiplicity import adjust
from ...inference.wald import ratio, two_sided
from ..estimate import Status, Tests
from .exchanges import exchanges
from .model import pairs_of
from .prior import Prior
from .readings import BITS, READINGS, Readings, probabilities
from .search import Position

# The pairs that the search did not weigh are taken so many at a time.
CHUNK = 2000
# A reading of a linked pair with this probability is still in the running.
PLAUSIBLE = 0.1
# The correction for multiplicity counts at least this share of the pairs as unlinked.
FEWEST_NULLS = 0.25


@dataclass(frozen=True)
class Evidence:
    """Tables like the model's, NaN where there is no test.

    `statistic` tests an entry against the rest of the model as it stands. `estimate` and `variance` of an
    edge leave its pair's covariance free as well, so that a confounder which went undetected does not bias
    them. `linked` is the probability that the pair has any entry.
    """

    estimate: Floats
    variance: Floats
    statistic: Floats
    probability: Floats
    linked: Floats

    @classmethod
    def of(cls, position: Position, prior: Prior) -> "Evidence":
        evidence = cls(*np.full((5, *position.fit.model.values.shape), np.nan))
        weighed = position.readings
        evidence._enter(weighed, prior)
        rest = pairs_of(position.rules.allowed)
        rest[weighed.first, weighed.second] = False
        chunk = np.where(rest, (np.cumsum(rest).reshape(rest.shape) - 1) // CHUNK, -1)
        for number in range(chunk.max() + 1):
            evidence._enter(position.read(chunk == number), prior)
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
        probability = (own @ READINGS + adding) / (1 + adding + dropping)
        linked = np.maximum((1 - own[:, :1]) / (1 + dropping.min(1, keepdims=True)), probability)
        for table, numbers in (
            (self.estimate, readings.estimate[pair, freed, entry]),
            (self.variance, readings.variance[pair, freed, entry]),
            (self.statistic, statistic),
            (self.probability, probability),
            (self.linked, linked),
        ):
            table[readings.entries] = np.where(readings.open, numbers, np.nan)


def decide(evidence: Evidence, columns: slice, status: Ints, blame: Ints, df: Floats, alpha: float) -> Tests:
    """The tests of the edges or of the covariances, which stand in these `columns` of the tables.

    The q-value is the larger of two false discovery rates: that of the p-values, which asks whether there is
    anything to find, and that of the probabilities, which asks whether this is the right reading of it.
    """
    tests = Tests.blank(status, blame)
    tests.estimate[:], tests.statistic[:] = evidence.estimate[:, columns], evidence.statistic[:, columns]
    tests.std_error[:], tests.df[:] = np.sqrt(evidence.variance[:, columns]), df
    tests.p_value[:] = two_sided(tests.statistic, df)
    tested = tests.tested
    if tested.any():
        doubt = 1 - evidence.probability[:, columns][tested]
        nulls = max(FEWEST_NULLS, doubt.mean())
        tests.q_value[tested] = np.maximum(nulls * adjust(tests.p_value[tested]), _share_wrong(doubt, alpha))
    tests.status[tests.q_value <= alpha] = Status.FOUND
    return tests


def _share_wrong(doubt: Floats, alpha: float) -> Floats:
    """The expected share of wrong findings among those no more doubtful; what is likely wrong keeps its doubt."""
    ranked = np.sort(doubt)
    share = (np.cumsum(ranked) / np.arange(1, len(ranked) + 1))[np.searchsorted(ranked, doubt, "right") - 1]
    return np.where(doubt < 0.5, share, doubt)


def mark_ambiguous(tests: Tests, probability: Floats, unexplained: Mask) -> None:
    """Leave undetermined each plausible reading of the pairs that are linked, but have no finding."""
    tests.status[unexplained & (probability >= PLAUSIBLE) & (tests.status == Status.NOT_DETECTED)] = (
        Status.AMBIGUOUS
    )
