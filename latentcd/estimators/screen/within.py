"""The regressions within experiments, which show which pairs are linked and how strongly.

The coefficient w of a cause, given the other parents, is near r β for an edge of size β, where
r is the reliability of the cause's reading. But a reverse edge or a hidden cause gives such a coefficient
too. So w never decides an edge. It gives the prior for the test between experiments.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints, Mask
from .between import FLAT, ROUNDING, by_size


class Partial(NamedTuple):
    """G x C: for each variable and cause, given the variable's other parents.

    `product` is their covariance, and `cause` and `effect` are their variances.
    """

    product: Floats
    cause: Floats
    effect: Floats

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


def partial_moments(covariance: Floats, parents: Mask, equations: Ints) -> Partial:
    """The rows of `Partial` for the `equations`, from the G x C `covariance` of standardised variables."""
    count, product = covariance.shape[1], covariance[equations]
    cause, effect = unexplained(covariance[:count], parents, equations, ROUNDING), np.ones_like(product)
    parents = parents[equations]
    for rows, causes in by_size(parents, np.flatnonzero(parents.any(1)), count):
        at = (rows[:, None], causes)
        inner = covariance[causes[:, :, None], causes[:, None]] + ROUNDING * np.eye(causes.shape[1])
        inverse = np.linalg.inv(inner)
        slopes = (inverse @ product[at][..., None])[..., 0]
        effect[rows] = left = np.maximum(1 - (slopes * product[at]).sum(1, keepdims=True), FLAT)
        product[rows] -= (slopes[:, None].astype(covariance.dtype) @ covariance[causes])[:, 0]
        cause[at] = own = 1 / np.diagonal(inverse, 0, 1, 2)
        product[at], effect[at] = slopes * own, left + slopes**2 * own
    return Partial(product, cause, effect)
