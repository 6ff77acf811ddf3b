"""The model beside the plain evidence: what each variable did when another was moved alone."""

import numpy as np

from ...arrays import Floats, Mask
from ...inference.wald import ratio
from .dispersion import Dispersion
from .parameters import Kind
from .scoring import Fit
from .stacks import chunks, diagonal

# An intervention contradicts a total effect if it shows less than this share of it, by so many standard
# errors.
SHOWN, PLAINLY = 0.25, 2.5


class Contrasts:
    """The responses that move one variable and no other. Matrices are indexed ``[effect, cause]``."""

    def __init__(self, fit: Fit, dispersion: Dispersion) -> None:
        self.model, self.observations = model, observations = fit.density, fit.likelihood.observations
        responses, n, self._by_cause = (
            observations.responses,
            observations.n_variables,
            observations.moves_alone,
        )
        shared = responses.owner < 0
        usual = responses.exogenous[:, shared] @ (model.mixing @ model.blocks.pushes[:, shared]).T
        self._changes = responses.values - usual
        self._moved = ((model.regressors[:, :n] - usual) * self._by_cause.T).sum(1)
        seen = observations.scatters.observed[responses.experiment]
        noise, covariance = np.empty(seen.shape), dispersion.of_responses(model)
        for at in chunks(len(noise), n * n):
            noise[at] = (
                diagonal(covariance.sampling(at)) + dispersion.components[0] * covariance.rows[at, None]
            )
        self._weights = seen * self._moved[:, None] / np.where(seen, noise, 1)
        self._information = (self._by_cause @ (self._weights * self._moved[:, None])).T
        self._hits = model.blocks.pushes * (
            fit.likelihood.layout.blocks(fit.likelihood.layout.kind).pushes == Kind.OFF_TARGET
        )

    def _slopes(self, changes: Floats) -> Floats:
        return ratio((self._by_cause @ (self._weights * changes)).T, self._information)

    def _effects_of(self, pushes: Floats) -> Floats:
        return self.model.setting(
            (pushes @ self.model.mixing.T)[..., None], self.observations.response_layer
        )[..., 0]

    def contradicted(self) -> Mask:
        """Where moving the cause plainly did not do what the model's edges say.

        Either the effect went the other way, or it hardly moved beyond the shared response. The fit may put
        that down to a flaw that happened to cancel the edge, which is no ground to report it.
        """
        model = self.model
        stress = self._effects_of(model.regressors[:, -1:] * model.blocks.response)
        raw, net = self._slopes(self._changes), self._slopes(self._changes - stress)
        predicted, precision = model.mixing / model.mixing.diagonal(), np.sqrt(self._information)
        opposite = raw * np.sign(predicted) * precision < -PLAINLY
        return opposite | (ratio(net, predicted) < SHOWN) & (abs(net - predicted) * precision > PLAINLY)

    def put_down_to_hits(self) -> Floats:
        """The part of the slope that the fit ascribes to off-target hits, in the response with the least."""
        hits = self._effects_of(self.observations.responses.exogenous @ self._hits.T)
        slopes = abs(ratio(hits, self._moved[:, None]))
        least = np.array([np.fmin.reduce(slopes[own], initial=np.inf) for own in self._by_cause]).T
        return np.where(np.isfinite(least), least, 0)
