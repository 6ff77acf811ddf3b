r"""The prior odds of an edge in an unreplicated screen, which are learned from all pairs (empirical Bayes).

The odds that i acts on j, with a given sign, are a product of three factors: one for the cause, since some
variables regulate many and most regulate none; one for the pair's association in the other rows, taken with
the sign of the effect; and one for whether j acts on i, is a readout, or neither. This is the two-groups
model with covariates (Scott et al. 2015). Association may come from a hidden cause or a reverse edge, so it
counts only as far as this screen's knock-outs bear it out.

Each factor is updated to the number of edges found over the number expected without it, as in iterative
proportional fitting, under a gamma prior with mean 1. The causes' prior has the shape that makes their counts
most likely (Clayton and Kaldor 1987).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...arrays import Floats, Ints

# Associations fall in this many bins on either side of zero.
REACH = 13
N_BINS = 2 * REACH + 1
ONE_WAY, REVERSED, READOUT = range(3)
SHAPES = 2.0 ** np.arange(-3, 6.1, 0.5)[:, None]


@dataclass(frozen=True)
class Counts:
    """Sums of the posterior (row 0) and the prior (row 1) probabilities, by cause and by cell of `cells`."""

    causes: Floats
    cells: Floats

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.causes + other.causes, self.cells + other.cells)


@dataclass(frozen=True)
class EdgePrior:
    """`cells` holds the odds by kind of pair and bin of association, and the rest describes the causes.

    A cause's factor is ``(found + shape) / (expected + shape)``.
    """

    cells: Floats
    found: Floats
    expected: Floats
    shape: float

    @classmethod
    def start(cls, count: int) -> "EdgePrior":
        """Two causes for each variable, and nothing known of hubs or association."""
        nothing = np.zeros(count, np.float32)
        return cls(np.full((3, N_BINS), min(2 / count, 0.2), np.float32), nothing, nothing, np.inf)

    def cause_factor(self, probability: Floats) -> Floats:
        """For each pair, leaving out its own `probability`, which must not vouch for itself."""
        if np.isinf(self.shape):
            return np.ones_like(probability)
        return (np.maximum(self.found - probability, 0) + self.shape) / (self.expected + self.shape)

    def updated(self, counts: Counts) -> "EdgePrior":
        found, prior = counts.cells.reshape(2, 3, N_BINS)
        exposure = prior / self.cells
        rate = (found.sum() + 1) / (exposure.sum() + 1)
        kinds, bins = np.ones((3, 1)), np.ones(N_BINS)
        for _ in range(5):
            bins = (found.sum(0) + 1) / (rate * (exposure * kinds).sum(0) + 1)
            kinds = (found.sum(1, keepdims=True) + 1) / (rate * (exposure * bins).sum(1, keepdims=True) + 1)
        seen, factor = counts.causes[0], self.cause_factor(np.zeros_like(self.found))
        expected = counts.causes[1] / factor * (found.sum() + 1) / (prior.sum() + 1)
        likelihood = special.gammaln(seen + SHAPES) - special.gammaln(SHAPES) + SHAPES * np.log(SHAPES)
        likelihood -= (seen + SHAPES) * np.log(expected + SHAPES)
        cells, seen, expected = (part.astype(np.float32) for part in (rate * kinds * bins, seen, expected))
        return EdgePrior(cells, seen, expected, float(SHAPES[likelihood.sum(1).argmax(), 0]))


def association_bins(association: Floats) -> Ints:
    """Bins one standard deviation wide near zero, and wider in proportion beyond four."""
    return (np.clip(np.rint(4 * np.arcsinh(association / 4)), -REACH, REACH) + REACH).astype(np.int8)


def cell_sums(cell: Ints, along: Floats, against: Floats) -> Floats:
    """By cell, the sums for effects with the sign of the association's bin, and with the opposite one."""
    sums = [np.bincount(cell.ravel(), part.ravel(), 3 * N_BINS).reshape(3, -1) for part in (along, against)]
    return np.asarray(sums[0] + sums[1][:, ::-1], float).ravel()
