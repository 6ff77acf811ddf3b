r"""How probable a structure is: Laplace's approximation, under a prior that is learned from the study.

Each entry is present with a rate of its kind, and then has a size from a mixture of normal bumps on a
logarithmic grid. Rates and weights are estimated by EM (empirical Bayes), as in Stephens (2017). With D the
deviance, H the information and p an entry's prior density, averaged over the noise of its estimate,

.. math:: \log P = -D / 2 - \log\det H / 2 + \sum_\text{entries} \log(\text{odds} \cdot p \sqrt{2π}).

Sizes are in standard deviations of the errors, whose variances have the scale-invariant prior.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...graphs.order import break_loops, closure
from .parameters import FROM_INPUT, Kind, Space
from .scoring import STIFFNESS, Fit, penalty

FAMILIES = FROM_INPUT + 1
SIZES = np.array([0.03, 0.06, 0.11, 0.18, 0.28, 0.42, 0.62, 0.9, 1.4, 2.1])
WIDTHS = 0.25 * SIZES
# Before the data: each kind's weights of the bumps, and of a Cauchy law that lets any size be believed.
_EDGE = [1, 1, 2, 3, 4, 4, 4, 3, 2, 0.5, 2]
_PUSH = [0, 0, 0, 0.5, 1, 2, 3, 3, 3, 3, 3]
FIRST_WEIGHTS = np.array(
    [
        _EDGE,
        [2, 3, 4, 4, 4, 4, 2, 1, 0.1, 0, 0.1],
        [0, 1, 3, 4, 4, 4, 3, 2, 1, 0.5, 0.5],
        [1, 2, 3, 4, 4, 3, 2, 1, 0, 0, 0.1],
        _PUSH,
        _PUSH,
        _PUSH,
        _EDGE,
    ]
)
FIRST_WEIGHTS /= FIRST_WEIGHTS.sum(1, keepdims=True)
# The first weights count for this many entries of each kind.
IMAGINED_ENTRIES = 4.0
# A study is presumed free of each of these flaws: its first entry must overcome odds of 20 to 1.
FLAWS = np.isin(np.arange(len(Kind)), [Kind.NOISE, Kind.OFF_TARGET, Kind.MASK, Kind.RESPONSE])
# So must each factor, and each bow: an edge from an unmoved variable with a confounder on the same pair,
# which can mimic any variable that has proportional causes.
PRESUMPTION = np.log(20)
# A factor with fewer members than this explains little that pairs would not, and pays again for each it
# lacks.
FEWEST_MEMBERS = 6


@dataclass(frozen=True, eq=False)
class Prior:
    """For each kind that is switched: the share of its entries that are present, and the sizes' weights."""

    space: Space
    rate: Floats
    weights: Floats

    @classmethod
    def first(cls, space: Space) -> "Prior":
        present, absent = _imagined(space)
        rate = present / (present + absent)
        rate[: Kind.LOADING] = np.minimum(0.3, np.array([0.5, 1]) / space.layout.n_variables)
        return cls(space, rate, FIRST_WEIGHTS)

    def learned(self, counts: Floats, possible: Floats) -> "Prior":
        """From the expected number of entries by kind and size, among so many `possible` ones."""
        present, absent = _imagined(self.space)
        entries = counts.sum(1)
        # Readings are made alike, so once a few are seen to be noisy, so are most of the others.
        present[Kind.NOISE] += max(entries[Kind.NOISE] - 1, 0)
        rate = (np.minimum(entries, possible) + present) / (possible + present + absent)
        weights = (counts + IMAGINED_ENTRIES * FIRST_WEIGHTS) / (entries + IMAGINED_ENTRIES)[:, None]
        return Prior(self.space, rate, weights)

    @cached_property
    def odds(self) -> Floats:
        """Kinds x components: the prior odds of an entry with each size."""
        return (self.rate / (1 - self.rate))[:, None] * self.weights

    @cached_property
    def mean_squares(self) -> Floats:
        """Each family's mean square size, without the Cauchy component."""
        return self.weights[:, :-1] @ SIZES**2


def _imagined(space: Space) -> tuple[Floats, Floats]:
    """The beta prior of each rate, as numbers of entries that are present and absent."""
    n = space.layout.n_variables
    present, absent = np.full(FAMILIES, 0.5), np.full(FAMILIES, max(1.0, n / 8))
    absent[[Kind.OFF_TARGET, Kind.UNKNOWN_TARGET, Kind.MASK]] = 2 * n, n / 2, 4
    present[Kind.LOADING] = absent[Kind.LOADING] = 1
    absent[FROM_INPUT] = 0.5
    return present, absent


def units(fit: Fit, entries: Ints) -> Floats:
    """What turns each entry into a size."""
    layout, sd = fit.likelihood.layout, error_sd(fit)
    kind, first, second = layout.kind[entries], sd[layout.first[entries]], sd[layout.second[entries]]
    unit = np.where(kind == Kind.EDGE, second, np.where(kind == Kind.COVARIANCE, 1 / second, 1)) / first
    return np.where(kind == Kind.NOISE, 1, unit)


def error_sd(fit: Fit) -> Floats:
    """The spread of each error, with the noise of its reading, from which it is often hard to tell."""
    return np.sqrt(fit.density.omega.diagonal() + np.maximum(fit.density.blocks.noise, 0))


def size_likelihoods(kind: Ints, estimate: Floats, variance: Floats, unit: Floats) -> Floats:
    """Entries x components: √(2π) times the density of each estimate, under each component of the sizes."""
    size, variance = (estimate * unit)[:, None], (variance * unit**2)[:, None]
    spread = variance + WIDTHS**2
    # Noise is positive. The other kinds have either sign.
    mirror = np.where(kind == Kind.NOISE, 1, -1)[:, None] * size
    bumps = np.exp(-0.5 * np.minimum((size - SIZES) ** 2 / spread, 200))
    bumps += np.exp(-0.5 * np.minimum((mirror - SIZES) ** 2 / spread, 200))
    tail = np.sqrt(2 / np.pi * (1 + variance)) / (1 + variance + size**2)
    tail[kind == Kind.NOISE] = np.exp(-0.5 * np.minimum(np.minimum(size, 0) ** 2 / variance, 200))[
        kind == Kind.NOISE
    ]
    # A correlation r has the further factor 1 - r², which keeps two errors from becoming one. It is left
    # out where the estimate says next to nothing.
    least = np.where(variance < 0.1, size, 0) * (kind == Kind.COVARIANCE)[:, None]
    return np.hstack([bumps / (2 * np.sqrt(spread)), tail]) * unit[:, None] * np.maximum(1 - least**2, 1e-4)


def closing_edges(edges: Mask, strength: Floats) -> Mask:
    """The weakest edges without which there is no loop."""
    return break_loops(edges, strength) if closure(edges).diagonal().any() else np.zeros_like(edges)


@dataclass(frozen=True)
class Evidence:
    """All that the posterior of a structure needs of its fit, so that it can be weighed under any prior."""

    base: float
    family: Ints
    likelihoods: Floats
    presumed: int
    loops: int

    @classmethod
    def of(cls, fit: Fit, space: Space) -> "Evidence":
        layout, blocks, present = space.layout, fit.density.blocks, space.layout.blocks(fit.structure)
        kind, values = layout.kind[fit.entries], fit.values[fit.entries]
        base = fit.remaining / 2 * (fit.remaining < 1) - fit.density.deviance / 2 - fit.inverse.log_det / 2
        # The shared response and its doses have the working prior for their own.
        own = (kind == Kind.RESPONSE) | (kind == Kind.DOSE)
        base += (np.log(STIFFNESS[kind[own]]) - penalty(kind[own], values[own])).sum() / 2 - 2 * np.log(
            error_sd(fit)
        ).sum()
        at = space.switchable[fit.entries]
        likelihoods = size_likelihoods(
            kind[at], values[at], fit.inverse.diagonal[at], units(fit, fit.entries[at])
        )
        loops = closing_edges(present.edges, abs(blocks.edges)).sum()
        presumed = (np.bincount(kind, minlength=len(Kind))[FLAWS] > 0).sum()
        members = present.loadings.sum(0)
        presumed += (
            np.maximum(FEWEST_MEMBERS + 1 - members[members > 0], 1).sum()
            + fit.structure[space.bows].all(0).sum()
        )
        return cls(float(base), layout.family[fit.entries[at]], likelihoods, int(presumed), int(loops))

    def log_posterior(self, prior: Prior) -> float:
        sizes = np.log((self.likelihoods * prior.odds[self.family]).sum(1)).sum()
        return float(self.base + sizes - self.cost(prior.space))

    def cost(self, space: Space) -> float:
        """The log odds against the loops, bows, factors and flaws, which a study is presumed not to have."""
        return PRESUMPTION * self.presumed + (space.loop_cost * self.loops if self.loops else 0)
