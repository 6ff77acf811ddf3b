r"""The deviance of all experiments together, and its score.

A *layer* is a set of experiments with one covariance matrix. A *response* is an experiment's mean or slope,
as a coordinate on an orthonormal basis: for a mean, the root of its rows times the mean. (`Blocks.response`
is another thing, the push that interventions share.) A target is *rewired* if its shift may have changed its
whole equation. A, Ω, Θ and P are those of `model`.

The deviance is -2 times a normal log likelihood, without constants and with effective degrees of freedom, so
that of a quasi-likelihood. `scoring` adds a light penalty and minimises the sum. A layer with the sample
covariance S on n effective degrees of freedom, and a response r with the covariance C, add

.. math:: n (\log\det Σ + \operatorname{tr} Σ^{-1} S), \quad Σ = A Ω A^T + Θ,
.. math:: \log\det C + (r - Ac)^T C^{-1} (r - Ac).

C is held fixed while a structure is fitted, as in feasible generalised least squares; `dispersion` updates
it. Σ also holds the layer's `blur`. With the best equations for its rewired targets, whose columns of A make
the matrix a, a layer's term is, up to the constant n for each such target,

.. math:: n (\log\det Σ + \log\det a^T Σ^{-1} a - \log\det a^T S^{-1} a + \operatorname{tr} P S).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints
from .model import Model
from .observations import Observations
from .parameters import Layout
from .stacks import diagonal, masked_inverse, outer_mask, summed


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
        inverse[at] = masked_inverse(self.covariance[at], outer_mask(layers.observed[at].astype(float)))[0]
        return inverse

    @cached_property
    def by_base(self) -> tuple[Floats, Floats]:
        """The sums of n S and of n over the layers of each base."""
        if self.observations.bases.shared:
            return np.tensordot(self.counts, self.covariance, 1)[None], self.counts.sum(keepdims=True)
        return self.counts[:, None, None] * self.covariance, self.counts


class Density(Model):
    """A model with its `deviance`, and its `score`: minus half the deviance's gradient by every entry.

    A layer's covariance of the readings with the true variables is its base's less ``lost @ along.T``, up to
    terms that its P ignores.
    """

    def __init__(self, likelihood: Likelihood, values: Floats) -> None:
        super().__init__(likelihood.observations, likelihood.layout, values, likelihood.blur)
        self.likelihood, per_row = likelihood, self.log_det
        self.lost = self.along = self.left
        if self.observations.bases.differ:
            self._seen = likelihood.covariance @ self.right
            per_row = per_row - np.einsum("gir,gir->g", self.left, self._seen)
            self.lost, self.along = self.with_variables @ self.further.units.mT, self.further.moves
        if rewired := self.observations.layers.rewired_sets:
            weighed = likelihood.inverse_covariance @ self.directions
            inner = self.directions.mT @ weighed + rewired.padding
            per_row -= np.linalg.slogdet(inner)[1]
            # The best equations for the rewired targets.
            best = self.further.transposed(weighed @ np.linalg.inv(inner))
            noise = self.further.units.mT @ (self.lost_noise[..., None] * (self.further.units @ best))
            self.lost = np.concatenate([self.lost, self.sigma @ best - noise], 2)
            self.along = np.concatenate([self.along, self.directions], 2)
        self.weighed_residuals = (likelihood.precision @ self.residuals[..., None])[..., 0]
        # In order: the log determinants with each layer's correction to its base's trace, the bases' traces,
        # and the responses' log determinants and quadratic forms.
        self.deviance = float(
            likelihood.counts @ per_row
            + np.vdot(self.precision, likelihood.by_base[0])
            + likelihood.log_det
            + np.vdot(self.residuals, self.weighed_residuals)
        )

    def with_variables_in(self, layers: Ints) -> Floats:
        """For some layers, the covariance of the readings with the true variables."""
        bases = self.observations.bases
        covariance = self.with_variables[bases.of_layer[layers]]
        if not bases.differ:
            return covariance
        return self.further(covariance - self.lost[layers] @ self.along[layers].mT, layers)

    @cached_property
    def score(self) -> Floats:
        r"""An entry that changes Σ by :math:`uv^T + vu^T` has the score :math:`n u^T P (S - Σ) P v`."""
        observations, layout, bases = self.observations, self.layout, self.observations.bases
        vector = np.zeros(layout.size)
        score, constant = layout.blocks(vector), observations.responses.constant
        scatter, rows = self.likelihood.by_base
        misfit: Floats = self.precision @ (scatter - rows[:, None, None] * self.sigma) @ self.precision
        if bases.differ:
            counts = self.likelihood.counts[:, None, None]
            half = self.precision @ self._seen - (self.left @ (self.right.mT @ self._seen) + self.right) / 2
            departed = bases.sum(counts * half, self.left)
            misfit -= departed + departed.mT
            # What the misfit of each layer makes of the vectors that differ from its base's.
            units, rank = self.further.units, self.lost.shape[2]
            weighed = self.weigh(np.concatenate([self.lost, units.mT], 2))
            own = counts * (self.weigh(self.likelihood.covariance @ weighed) - weighed)
            score.edges[:] -= summed(own[:, :, :rank].mT @ self.effects, self.along.mT)
            score.noise[:] -= np.einsum("gci,gic->i", units, own[:, :, rank:]) / 2
        pulled = misfit @ self.effects
        errors = self.weighed_residuals
        if observations.layers.cut_sets:
            errors = self.setting.transposed(errors[..., None], observations.response_layer)[..., 0]
        errors = errors @ self.mixing * ~observations.response_cut
        score.slopes[:] += errors.T @ self.regressors
        score.edges[:] += summed(pulled, self.with_variables)
        score.covariances[:] = summed(pulled, self.effects)
        score.loadings[:] = score.covariances @ self.blocks.loadings
        diagonal(score.covariances)[:] /= 2
        score.noise[:] += diagonal(misfit).sum(0) / 2
        at = layout.masked_response
        score.masks[:] = self.weighed_residuals[at, layout.masked_variable] * constant[at]
        score.doses[:] = (
            errors[layout.dosed_response] @ self.blocks.response * constant[layout.dosed_response]
        )
        return vector
