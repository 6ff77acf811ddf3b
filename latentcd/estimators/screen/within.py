"""The regressions within experiments, which show which pairs are linked and how strongly.

The coefficient w of a cause, given the other parents, is near r β for an edge of size β, where
r is the reliability of the cause's reading. But a reverse edge or a hidden cause gives such a coefficient
too. So w never decides an edge. It gives the prior for the test between experiments.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints, Mask
from .between import FLAT, ROUNDING, by_size

# No more noise is taken off than leaves this share, as a regression on pure noise cannot be corrected.
LEAST_RELIABILITY = 0.03


class Partial(NamedTuple):
    """G x C: for each variable and cause, given the variable's other parents.

    `product` is their covariance, and `cause` and `effect` are their variances. `signal` is the cause's
    without its known noise.
    """

    product: Floats
    cause: Floats
    effect: Floats
    signal: Floats

    @property
    def reliability(self) -> Floats:
        return np.minimum(self.signal / self.cause, 1)

    @property
    def correlation(self) -> Floats:
        return np.clip(self.product / np.sqrt(self.cause * self.effect), -1, 1)


def unexplained(gram: Floats, parents: Mask, equations: Ints, ridge: float) -> Floats:
    """For each of the `equations`, the diagonal of the C x C `gram` given its parents."""
    left, parents = np.tile(gram.diagonal(), (len(equations), 1)), parents[equations]
    for rows, causes in by_size(parents, np.flatnonzero(parents.any(1)), len(gram)):
        inner = gram[causes[:, :, None], causes[:, None]] + ridge * np.eye(causes.shape[1])
        root = np.linalg.inv(np.linalg.cholesky(inner)).astype(gram.dtype)
        left[rows] -= ((root @ gram[causes]) ** 2).sum(1)
    return np.maximum(left, FLAT)


def partial_moments(covariance: Floats, noise: Floats, parents: Mask, equations: Ints) -> Partial:
    """The rows of `Partial` for the `equations`, from the G x C `covariance` of standardised variables.

    The known variance of the `noise` in each cause is taken off the diagonal, so that a noisy parent still
    blocks the paths through it (Carroll et al. 2006).
    """
    count, product, parents = covariance.shape[1], covariance[equations], parents[equations]
    cause, signal, effect = np.ones((3, *product.shape), np.float32)
    signal -= noise
    for rows, causes in by_size(parents, np.flatnonzero(parents.any(1)), count):
        at, across = (rows[:, None], causes), covariance[causes]
        observed = np.take_along_axis(across, causes[:, None], 2).astype(float)
        sizes, axes = np.linalg.eigh(observed - noise[causes][..., None] * np.eye(causes.shape[1]))
        least = ROUNDING + LEAST_RELIABILITY * np.einsum("bpq,bp->bq", axes**2, noise[causes])
        inverse = (axes / np.maximum(sizes, least)[:, None]) @ axes.mT
        slopes = (inverse @ product[at][..., None])[..., 0]
        on_parents = inverse.astype(np.float32) @ across
        explained = np.einsum("bpc,bpc->bc", on_parents, across)
        signal[rows] -= explained
        cause[rows] += np.einsum("bpc,bpc->bc", on_parents, observed.astype(np.float32) @ on_parents)
        cause[rows] -= 2 * explained
        left = 1 + np.vecdot(slopes, (observed @ slopes[..., None])[..., 0] - 2 * product[at])[:, None]
        effect[rows] = left = np.maximum(left, FLAT)
        product[rows] -= (slopes[:, None].astype(np.float32) @ across)[:, 0]
        signal[at] = own = 1 / np.einsum("bpp->bp", inverse)
        cause[at] = np.einsum("bpp->bp", inverse @ observed @ inverse) * own**2
        product[at] = slopes * own
        effect[at] = np.maximum(left + slopes**2 * (2 * own - cause[at]), FLAT)
    cause = np.maximum(cause, FLAT)
    return Partial(product, cause, effect, np.maximum(signal, LEAST_RELIABILITY * cause))
