"""What the study itself says of how common edges and confounders are, and how large (empirical Bayes).

An edge is measured in error standard deviations of its effect per error standard deviation of its cause, and
a confounder by the correlation of the errors. Each kind of size follows a mixture of bumps on a logarithmic
grid, symmetric about zero, whose weights are learned.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints

EDGE, CONFOUNDER = 0, 1
SIZES = np.array([0.03, 0.06, 0.11, 0.18, 0.28, 0.42, 0.62, 0.9, 1.4])
WIDTHS = 0.25 * SIZES
# Before the data: the weights of the bumps and of a last, Cauchy component that lets any size be believed.
FIRST_WEIGHTS = np.array([[1, 1, 2, 3, 4, 4, 4, 3, 2, 2], [2, 3, 4, 4, 4, 4, 2, 1, 0.1, 0.1]])
FIRST_WEIGHTS /= FIRST_WEIGHTS.sum(1, keepdims=True)
# The first weights count for this many links of each kind.
IMAGINED_LINKS = 4.0


@dataclass(frozen=True)
class Prior:
    """Per kind: the share of pairs that have such a link, and the weights of the sizes."""

    share: Floats
    weights: Floats

    @classmethod
    def first(cls, n_variables: int, dense: bool = False) -> "Prior":
        """About one link of each kind per two variables, or half of all pairs confounded if Ω is `dense`."""
        share = min(0.3, 1 / n_variables)
        return cls(np.array([share, 0.5 if dense else share]), FIRST_WEIGHTS)

    @classmethod
    def learned(cls, counts: Floats, pairs: Floats, n_variables: int) -> "Prior":
        """From the expected number of links by kind and size, among so many `pairs` that allow each kind."""
        links = counts.sum(1)
        share = (np.minimum(links, pairs) + 0.5) / (pairs + 0.5 + max(1, n_variables / 8))
        return cls(share, (counts + IMAGINED_LINKS * FIRST_WEIGHTS) / (links + IMAGINED_LINKS)[:, None])

    def odds(self, kind: Ints) -> Floats:
        """... x components: the prior odds of an entry with each size; an edge has two directions."""
        odds = self.share / (1 - self.share) * [0.5, 1]
        return (odds[:, None] * self.weights)[kind]


def size_likelihoods(estimate: Floats, variance: Floats) -> Floats:
    """... x components: the density of an estimate under each component of the sizes."""
    spread = variance[..., None] + WIDTHS**2
    size = np.abs(estimate)[..., None]
    bumps = np.exp(-0.5 * np.minimum((size - SIZES) ** 2 / spread, 200))
    bumps += np.exp(-0.5 * np.minimum((size + SIZES) ** 2 / spread, 200))
    scale = np.sqrt(1 + variance)
    tail = scale / (np.pi * (scale**2 + estimate**2))
    return np.concatenate([bumps / np.sqrt(8 * np.pi * spread), tail[..., None]], -1)
