r"""The influence functions of the differences: how each moves with the experiments' moments.

A difference rests on all the earlier ones, but most of their errors cancel along the recursion. What remains
is written in terms of two kinds of moment.

**Residual slopes.** For each compared pair X above Y, take Y less the edges into it from X and from the
variables below X, and let ε be that residual's cross-product with the interventions on X. The coefficients
b of the edges into Y solve the triangular system :math:`T b = t`, where t holds the cross-products of Y, and
T those of the variables that each cause reaches. So :math:`\hat b - b = T^{-1} ε`.

**Residual products.** Within one manipulated graph the tier-by-tier differences are the unique δ that
reproduce the covariances S. They therefore equal the entries of :math:`(I - B) S (I - B)^T`, and with
:math:`u = (I - B) x`,

.. math:: d δ_{XY} = d\,Cov(u_X, u_Y) - dB_X Cov(x, u_Y) - dB_Y Cov(x, u_X).

The errors of the earlier δ and of the top variables' variances are all inside the first term.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from ...arrays import Floats, Ints
from .edges import EdgeSteps, Responses
from .latents import Covariances, LatentSteps
from .partial_order import PartialOrder


@dataclass(frozen=True)
class Influence:
    """The first-order errors of an N x N array of estimates, in terms of E residual slopes.

    Slope e is the cross-product of the combination ``residuals[e]`` of the variables with the interventions
    on ``cause[e]`` that leave ``effect[e]`` passive. The slopes are sorted by effect. The error of estimate
    ``[j, i]`` is the sum of ``gradient[e, i]`` times slope e, over the slopes whose effect is j.

    With `structural` (I - B) the estimates are symmetric. The error of ``[j, i]`` then also has the sum for
    ``[i, j]``, and that of the sample `covariance` of the two structural residuals.
    """

    effect: Ints
    cause: Ints
    residuals: Floats
    gradient: Floats
    structural: Floats | None = None
    covariance: Floats | None = None

    @property
    def equations(self) -> dict[int, slice]:
        """The slopes of each effect that has any."""
        effects, starts = np.unique(self.effect, return_index=True)
        spans = (slice(*ends) for ends in pairwise([*starts, len(self.effect)]))
        return dict(zip(effects.tolist(), spans, strict=True))


def edge_influence(responses: Responses, order: PartialOrder, steps: EdgeSteps) -> Influence:
    """The influence functions of the edge coefficients."""
    count, ranked = len(order.tier), np.argsort(order.tier, kind="stable")
    effect, place = np.nonzero(steps.sequence[:, ranked] >= 0)
    cause, identity = ranked[place], np.eye(count)
    reached = (order.above.T + identity)[cause]
    residuals = identity[effect] - steps.coefficients[effect] * reached
    influence = Influence(effect, cause, residuals, np.zeros_like(residuals))
    for j, slopes in influence.equations.items():
        causes = cause[slopes]
        used = responses.passive[:, j] & (responses.cause == causes[:, None])
        system = (used @ responses.products[:, causes]) * reached[slopes][:, causes]
        influence.gradient[slopes, causes] = lapack.dtrtri(system)[0].T
    return influence


def latent_influence(
    edges: Influence, covariances: Covariances, coefficients: Floats, steps: LatentSteps
) -> Influence:
    """The influence functions of the latent covariances, from those of the `edges`."""
    structural, together = np.eye(len(coefficients)) - coefficients, covariances.together
    # [U, Y]: Cov(U, u_Y) over the groups where Y is passive; then by slope, less those where X is not.
    pooled, lost = np.zeros_like(structural), np.zeros_like(edges.gradient)
    for matrix, weight, passive in zip(
        covariances.matrices, covariances.weights, covariances.passive, strict=True
    ):
        part = matrix @ structural.T * (weight * passive)
        pooled += part
        targeted = ~passive[edges.effect]
        lost[targeted] += part[edges.cause[targeted]]
    with_residual = np.nan_to_num((pooled[edges.cause] - lost) / together[edges.effect])
    gradient = np.zeros_like(with_residual)
    for slopes in edges.equations.values():
        gradient[slopes] = -edges.gradient[slopes, edges.cause[slopes]] @ with_residual[slopes]
    covariance = steps.differences
    np.fill_diagonal(covariance, np.einsum("yu,uy->y", structural, pooled) / np.diag(together))
    return replace(edges, gradient=gradient, structural=structural, covariance=covariance)


def residual_slopes(
    responses: Responses, structural: Floats, effect: Ints, cause: Ints
) -> tuple[Floats, Influence]:
    """The slope of each `effect`'s structural residual on a `cause` that is not above it, with its influence.

    Such a cause moves none of the effect's parents, so the errors of their coefficients play no part.
    """
    moved = responses.moved[effect, cause]
    slopes = responses.pool(responses.products @ structural.T)[effect, cause] / moved
    gradient = np.eye(len(structural))[cause] / moved[:, None]
    return slopes, Influence(effect, cause, structural[effect], gradient)
