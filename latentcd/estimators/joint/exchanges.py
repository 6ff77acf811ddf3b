"""Rival explanations across pairs: add one entry, and drop those that it makes superfluous.

An edge i -> j that is missing leaves i's causes in the error of j, so it is mimicked by several confounders
at once, none of which can go alone.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints, Mask
from .prior import Prior
from .readings import Readings

# The most entries that one exchange drops.
DEPTH = 4
# An exchange whose first drop already loses this much deviance is no rival.
HOPELESS = 24.0
# Entries bear on each other if one raises the other's variance by this factor; others are moved apart.
ENTANGLED = 1.05


@dataclass(frozen=True)
class Exchanges:
    """Entries are numbered 3 to a pair, as in the readings. `dropped` is padded with -1."""

    added: Ints
    dropped: Ints
    gain: Floats
    log_odds: Floats

    def mass(self, size: int) -> tuple[Floats, Floats]:
        """The posterior odds of all exchanges that add each entry, and of all that drop it."""
        odds = np.exp(np.minimum(self.log_odds, 0))
        dropping = np.bincount(self.dropped.ravel() + 1, np.repeat(odds, self.dropped.shape[1]), size + 1)
        return np.bincount(self.added, odds, size), dropping[1:]


def exchanges(readings: Readings, prior: Prior) -> Exchanges:
    """The exchanges that involve more than one pair, and lose little deviance or gain some."""
    out = np.flatnonzero(readings.active & ~readings.required & ~readings.kept)
    into = np.flatnonzero(readings.addable)
    place, values = readings.place.flat[out], readings.values.flat[out]
    variance = readings.covariance[place, place]
    added, score = readings.added.flat[into][:, None], readings.score.flat[into][:, None]
    response = readings.response.reshape(readings.active.size, len(readings.covariance))[np.ix_(into, place)]

    spread = variance + response**2 / added
    loss = (values - response * (score / added)) ** 2 / spread
    loss[spread < ENTANGLED * variance] = np.inf
    gain = (score**2 / added)[:, 0]
    near = gain - loss.min(1, initial=np.inf) > -HOPELESS * readings.temper[into // 3]
    into, added, score, gain, loss = into[near], added[near], score[near], gain[near], loss[near]
    rivals = np.argsort(loss, axis=1)[:, :DEPTH]
    left = np.isfinite(np.take_along_axis(loss, rivals, 1))

    # The estimates of the rivals and then of the added entry, once that is in the model.
    direction = np.hstack([-np.take_along_axis(response[near], rivals, 1), np.ones_like(added)])
    estimate = direction * (score / added)
    estimate[:, :-1] += values[rivals]
    covariance = direction[:, :, None] * (direction / added)[:, None, :]
    covariance[:, :-1, :-1] += readings.covariance[place[rivals][:, :, None], place[rivals][:, None, :]]
    worth = readings.entry_log_odds(prior, out, values, variance)[rivals]
    return _drop_in_turn(readings, prior, into, out[rivals], left, worth, estimate, covariance, gain)


def _drop_in_turn(
    readings: Readings,
    prior: Prior,
    into: Ints,
    rivals: Ints,
    left: Mask,
    worth: Floats,
    estimate: Floats,
    covariance: Floats,
    gain: Floats,
) -> Exchanges:
    """Drop the weakest rival that is `left`, again and again; each stage is an exchange."""
    each, dropped, saved = np.arange(len(into)), np.full((len(into), DEPTH), -1), np.zeros(len(into))
    temper = readings.temper[into // 3]
    stages = [(into[:0], dropped[:0], gain[:0], gain[:0])]
    for depth in range(rivals.shape[1]):
        variance = np.where(left, covariance.diagonal(0, 1, 2)[:, :-1], 0)
        left &= variance > 0
        loss = np.where(left, estimate[:, :-1] ** 2 / np.where(left, variance, 1), np.inf)
        weakest = loss.argmin(1)
        going = left[each, weakest]
        column = covariance[each, weakest] * going[:, None]
        slope = column / np.where(going, column[each, weakest], 1)[:, None]
        estimate = estimate - slope * estimate[each, weakest][:, None]
        covariance = covariance - slope[:, :, None] * column[:, None, :]
        gain, saved = gain - loss[each, weakest], saved - worth[each, weakest]
        dropped[:, depth], left[each, weakest] = rivals[each, weakest], False
        temper = np.maximum(temper, readings.temper[dropped[:, depth] // 3])
        across = ((dropped >= 0) & (dropped // 3 != into[:, None] // 3)).any(1)
        kept = across & (gain > -(depth + 1) * HOPELESS * temper) & (covariance[:, -1, -1] > 0)
        own = readings.entry_log_odds(prior, into[kept], estimate[kept, -1], covariance[kept, -1, -1])
        stages.append((into[kept], dropped[kept], gain[kept], (gain / (2 * temper) + saved)[kept] + own))
    return Exchanges(*map(np.concatenate, zip(*stages, strict=True)))
