r"""The deviance of all experiments together, and its score.

In experiment k the readings are :math:`y = x + m + b_k`, where :math:`x = Bx + c_k + e`. The errors e have
covariance Ω, the noise m has the diagonal covariance Θ, :math:`c_k` holds the direct pushes of the exogenous
columns and :math:`b_k` is a random offset. With :math:`A = (I - B)^{-1}`, after the equations of the
variables that were set are struck out, a layer with covariance S on n degrees of freedom and a response r
with covariance C add

.. math:: n (\log\det Σ + \operatorname{tr} Σ^{-1} S), \quad Σ = A Ω A^T + Θ,
.. math:: \log\det C + (r - Ac)^T C^{-1} (r - Ac).

C is held fixed while a structure is fitted, as in feasible generalised least squares; `dispersion` updates
it.

A rewired target may have any equation, which adds :math:`a v^T + v a^T` to Σ for its column a of A and any v.
Maximising over v turns the layer's term into

.. math:: n (\log\det Σ + \log\det a^T Σ^{-1} a - \log\det a^T S^{-1} a + \operatorname{tr} P S),

where :math:`P = Σ^{-1} - Σ^{-1} a (a^T Σ^{-1} a)^{-1} a^T Σ^{-1}` ignores whatever happens along a.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ...arrays import Floats
from .observations import Layers, Observations
from .parameters import Layout


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The observations with their weights.

    Attributes
    ----------
    covariance, counts, blur
        Each layer's S, its effective degrees of freedom, and the noise that stands for its missing cells.
    precision, log_det
        The inverse of each response's covariance, and the sum of their log determinants.
    """

    observations: Observations
    layout: Layout
    covariance: Floats
    counts: Floats
    blur: Floats | None
    precision: Floats
    log_det: float

    @cached_property
    def inverse_covariance(self) -> Floats:
        """S⁻¹ for the layers with a rewired target."""
        layers = self.observations.layers
        inverse, at = np.zeros_like(self.covariance), layers.rewired.any(1)
        inverse[at] = masked_inverse(self.covariance[at], layers.both_observed[at])[0]
        return inverse


def masked_inverse(matrices: Floats, used: Floats) -> tuple[Floats, Floats]:
    """The inverses and log determinants of the `used` blocks; `LinAlgError` unless positive definite."""
    inverse = matrices * used
    diagonal(inverse)[:] += 1 - diagonal(used)
    roots = np.linalg.cholesky(inverse)
    log_det = 2 * np.log(diagonal(roots)).sum(1)
    # Inverting the triangular factors takes a third of the time of `numpy.linalg.inv`.
    for root in roots:
        lapack.dtrtri(root.T, overwrite_c=True)
    np.matmul(roots.mT, roots, out=inverse)
    diagonal(inverse)[:] *= diagonal(used)
    return inverse, log_det


def diagonal(matrices: Floats) -> Floats:
    """A writeable view of the diagonals of a stack."""
    return np.einsum("...ii->...i", matrices)


def summed(left: Floats, right: Floats) -> Floats:
    """The sum over a stack of ``left.T @ right``."""
    return left.reshape(-1, left.shape[2]).T @ right.reshape(-1, right.shape[2])


def total_effects(mixing: Floats, layers: Layers) -> Floats:
    """Layers x N x N: (I - B)⁻¹ without the edges into the variables that were set (Woodbury's identity)."""
    if not (cut := layers.cut_sets):
        return np.broadcast_to(mixing, (len(layers), *mixing.shape))
    rows = cut.units @ mixing
    held = np.linalg.solve(rows @ cut.units.mT + cut.padding, rows - cut.units)
    return mixing - (mixing @ cut.units.mT) @ held


class Model:
    """What one value of the parameters implies for the observations.

    Attributes
    ----------
    mixing, effects
        A for the undisturbed system; and per layer, with zero columns for the variables that were set.
    sigma, precision
        Per layer, Σ and P.
    with_variables
        Per layer, the covariance of the readings with the true variables.
    regressors, residuals
        Per response: the expected variables, the exogenous columns and the dose; and r - Ac.

    Raises
    ------
    numpy.linalg.LinAlgError
        If some Σ is not positive definite.
    """

    def __init__(self, observations: Observations, layout: Layout, values: Floats, blur: Floats | None):
        self.values, self.blocks = values, layout.blocks(values)
        blocks, layers, responses = self.blocks, observations.layers, observations.responses
        self.mixing = np.linalg.inv(np.eye(layout.n_variables) - blocks.edges)
        self.omega = blocks.omega
        totals = total_effects(self.mixing, layers)
        self.effects = totals * ~layers.cut[:, None, :]
        self.with_variables = self.effects @ self.omega @ self.effects.mT
        self.sigma = self.with_variables.copy() if blur is None else self.with_variables + blur
        diagonal(self.sigma)[:] += blocks.noise
        self.precision, self.log_det = masked_inverse(self.sigma, layers.both_observed)
        if rewired := layers.rewired_sets:
            self.directions = self.effects @ rewired.units.mT
            weighed = self.precision @ self.directions
            inner = self.directions.mT @ weighed + rewired.padding
            self.precision -= weighed @ np.linalg.solve(inner, weighed.mT)
            self.log_det += np.linalg.slogdet(inner)[1]

        dose = np.zeros(len(responses))
        dose[layout.dosed_response] = blocks.doses
        exogenous = np.column_stack([responses.exogenous, dose * responses.constant])
        pushes = exogenous @ blocks.slopes[:, layout.n_variables :].T
        self._totals = totals[observations.response_layer] if layers.cut_sets else self.mixing
        expected = (self._totals @ np.where(observations.response_cut, responses.values, pushes)[..., None])[
            ..., 0
        ]
        self.regressors = np.hstack([expected, exogenous])
        self.residuals = responses.values - expected
        at = layout.masked_response
        self.residuals[at, layout.masked_variable] -= blocks.masks * responses.constant[at]


class Density(Model):
    """A model with its `deviance`, and its `score`: minus half the deviance's gradient by every entry."""

    def __init__(self, likelihood: Likelihood, values: Floats) -> None:
        super().__init__(likelihood.observations, likelihood.layout, values, likelihood.blur)
        self.likelihood = likelihood
        if rewired := likelihood.observations.layers.rewired_sets:
            weighed = likelihood.inverse_covariance @ self.directions
            inner = self.directions.mT @ weighed + rewired.padding
            self.log_det -= np.linalg.slogdet(inner)[1]
            # The best v, up to a multiple of a, which P ignores.
            self.with_variables -= self.sigma @ weighed @ np.linalg.solve(inner, self.directions.mT)
        self.weighed_residuals = (likelihood.precision @ self.residuals[..., None])[..., 0]
        self.deviance = float(
            likelihood.counts
            @ (self.log_det + np.einsum("gij,gij->g", self.precision, likelihood.covariance))
            + likelihood.log_det
            + np.vdot(self.residuals, self.weighed_residuals)
        )

    @cached_property
    def score(self) -> Floats:
        r"""An entry that changes Σ by :math:`uv^T + vu^T` has the score :math:`n u^T P (S - Σ) P v`."""
        likelihood, layout = self.likelihood, self.likelihood.layout
        vector = np.zeros(layout.size)
        score, constant = layout.blocks(vector), likelihood.observations.responses.constant
        misfit = self.precision @ (likelihood.covariance - self.sigma) @ self.precision
        misfit *= likelihood.counts[:, None, None]
        pulled = misfit @ self.effects
        errors = (self.weighed_residuals[:, None, :] @ self._totals)[:, 0]
        errors *= ~likelihood.observations.response_cut
        score.slopes[:] = errors.T @ self.regressors
        score.edges[:] += summed(pulled, self.with_variables)
        score.covariances[:] = summed(pulled, self.effects)
        score.loadings[:] = score.covariances @ self.blocks.loadings
        diagonal(score.covariances)[:] /= 2
        score.noise[:] = diagonal(misfit).sum(0) / 2
        at = layout.masked_response
        score.masks[:] = self.weighed_residuals[at, layout.masked_variable] * constant[at]
        score.doses[:] = (
            errors[layout.dosed_response] @ self.blocks.response * constant[layout.dosed_response]
        )
        return vector
