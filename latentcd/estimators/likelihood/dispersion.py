r"""What varies at random between experiments, and the weights that follow from it.

A response from :math:`n` rows, whose experiment moved the variables by d, has the covariance

.. math:: C = σ_k^2 Σ + n τ^2 I + κ^2 A \operatorname{diag}(\textstyle\sum_i B_{ji}^2 d_i^2) A^T.

The batch offsets have the standard deviation τ, and κ is the relative spread of the slopes. Both are
estimated by restricted maximum likelihood (Patterson and Thompson 1971). A layer's covariance may itself
stray from Σ, as a Wishart matrix on ν degrees of freedom would, which leaves :math:`1 / (1/n + 1/ν)` of its
n; ν is a moment estimate, as in Williams (1982). :math:`σ_k` is the scale of an experiment's errors. Each
term is dropped unless the study shows it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, ndtri

from ...arrays import Floats
from ...study.sources import Role
from .density import Likelihood, Model, diagonal, masked_inverse
from .design_effects import DesignEffects
from .observations import Observations
from .parameters import Layout
from .scoring import Fit

# The batch offsets that a search begins with, in standard deviations of the readings.
FIRST_BATCH = 0.15
# The level of the test that each term must pass.
LEVEL = 0.01
# No moment counts as coming from more rows than this, or rounding would decide between equal fits.
MOST_ROWS = 1e10
# Scales that differ by about this share do no harm. Fewer variables cannot tell a scale from a missing link.
SAME_SCALE = 0.03
FEWEST_FOR_SCALE = 4
# The variance, in standard units, that stands for "anything".
VAGUE = 1e6


@dataclass(frozen=True, eq=False)
class Dispersion:
    """`components` holds τ² and κ², `straying` is 1/ν, and `scales` holds each σ².

    With `weighted` rows, whose weights may be precisions, even a study of few variables gets scales.
    """

    observations: Observations
    layout: Layout
    effects: DesignEffects
    weighted: bool
    components: Floats
    straying: float
    scales: Floats

    @classmethod
    def cautious(
        cls, observations: Observations, layout: Layout, effects: DesignEffects, weighted: bool
    ) -> "Dispersion":
        """Large batch offsets. Begun at zero, the edges would absorb any offsets and leave none to estimate."""
        components = np.array([FIRST_BATCH**2 * observations.responses.constant.any(), 0])
        return cls(
            observations, layout, effects, weighted, components, 0.0, np.ones(len(observations.scatters.df))
        )

    def likelihood(self, model: Model) -> Likelihood:
        """The observations, weighted as they should be if `model` is right."""
        observations, layers = self.observations, self.observations.layers
        covariance = self.sampling(model)
        if self.components.any():
            covariance += np.tensordot(self.components, self._derivatives(model), 1)
        precision, log_det = masked_inverse(covariance, layers.both_observed[observations.response_layer])
        pooled, blur = self._pooled()
        rows = np.minimum(observations.layer_df / self.effects.covariances, MOST_ROWS)
        counts = rows / (1 + rows * self.straying)
        return Likelihood(observations, self.layout, pooled, counts, blur, precision, float(log_det.sum()))

    def _pooled(self) -> tuple[Floats, Floats | None]:
        """Each layer's covariance at the usual scale, and its blur."""
        scatters, layers = self.observations.scatters, self.observations.layers
        df = self.observations.layer_df[layers.of_experiment]
        weights = (scatters.df > 0) / (self.scales * np.maximum(df, 1))
        blur = None if scatters.blur is None else layers.pool(weights * scatters.df, scatters.blur)
        return layers.pool(weights, scatters.scatter), blur

    def sampling(self, model: Model) -> Floats:
        """Responses x N x N: the part of C that comes from the rows."""
        observations, responses = self.observations, self.observations.responses
        effect = max(self.effects.responses, observations.layer_df.max() / MOST_ROWS)
        covariance = model.sigma[observations.response_layer]
        covariance *= effect * self.scales[responses.experiment, None, None]
        # The slopes of a rewired target on the controls may be anything.
        for s in np.flatnonzero(responses.role == Role.CONTROL):
            layer = observations.response_layer[s]
            directions = model.effects[layer][:, observations.layers.rewired[layer]]
            covariance[s] += VAGUE * directions @ directions.T
        return covariance

    def _derivatives(self, model: Model) -> Floats:
        """2 x responses x N x N: those of C by τ² and by κ²."""
        observations, n = self.observations, self.layout.n_variables
        constant = observations.responses.constant
        baseline = constant * ~observations.design.treated[observations.responses.experiment]
        baseline = baseline if baseline.any() else constant
        moved = model.regressors[:, :n]
        moved = moved - np.outer(constant, baseline @ moved) / (baseline @ baseline or 1)
        effects = model.effects[observations.response_layer]
        spread = effects * (moved**2 @ model.blocks.edges.T**2)[:, None, :]
        return np.array([constant[:, None, None] ** 2 * np.eye(n), spread @ effects.mT])

    def updated(self, fit: Fit, comparable: bool = False) -> "Dispersion":
        """The estimates that the residuals of `fit` give.

        If deviances are to stay `comparable`, only τ and κ change, as they alone have their determinant in it.
        """
        if comparable:
            return replace(self, components=self._components(fit))
        straying = self._straying(fit)
        return replace(
            self, components=self._components(fit), straying=straying, scales=self._scales(fit, straying)
        )

    def _components(self, fit: Fit) -> Floats:
        """One step of Fisher scoring, without the components that Satterthwaite's test does not show."""
        model, precision = fit.density, fit.likelihood.precision
        derivatives, weighed = self._derivatives(model), model.weighed_residuals
        left = precision - precision @ fitted_covariance(fit) @ precision
        ours = left @ derivatives
        expected = diagonal(ours).sum((1, 2))
        score = np.einsum("csi,si->c", (derivatives @ weighed[..., None])[..., 0], weighed) - expected
        information = np.einsum("asij,bsji->ab", ours, precision @ derivatives)
        target = score + information @ self.components
        # The relative size of each component beside the sampling noise, and its degrees of freedom.
        share = np.einsum("csij,sji->c", ours, precision @ self.sampling(model))
        shown = expected > 0
        while shown.any():
            estimates = np.zeros(2)
            estimates[shown] = np.linalg.lstsq(information[np.ix_(shown, shown)], target[shown])[0]
            own = np.where(shown, information.diagonal(), 1)
            df = expected**2 / own
            excess = estimates * own / np.where(shown, np.maximum(share, 1e-300), 1)
            p_values = np.where(shown, chdtrc(np.maximum(df, 1e-3), df * np.maximum(1 + excess, 0)), 0)
            p_values[shown & ((estimates <= 0) | (df < 0.5))] = 1
            if p_values.max() < LEVEL:
                return estimates
            shown[p_values.argmax()] = False
        return np.zeros(2)

    def _straying(self, fit: Fit) -> float:
        observations = self.observations
        squares = error_residuals(fit.density, fit.likelihood.covariance, rescale=True) ** 2
        tested = np.triu(observations.layers.free[:, :, None] & observations.layers.free[:, None, :])
        tested &= (observations.layer_df > 0)[:, None, None]
        effects = np.where(np.eye(squares.shape[1]), self.effects.variances, self.effects.covariances)
        rows = np.minimum(observations.layer_df[:, None, None] / effects, MOST_ROWS)[tested]
        statistic = rows @ squares[tested]
        # The residuals of a layer are correlated, which about doubles the variance of their sum of squares.
        if len(observations.layers) == 1 or chdtrc(len(rows) / 2, statistic / 2) > LEVEL:
            return 0.0
        return float((statistic - len(rows)) / rows.sum())

    def _scales(self, fit: Fit, straying: float) -> Floats:
        scatters, layers = self.observations.scatters, self.observations.layers
        size = layers.free.sum(1)[layers.of_experiment]
        judged = np.flatnonzero((scatters.df > 0) & (size >= (1 if self.weighted else FEWEST_FOR_SCALE)))
        scales, df = np.ones(len(size)), scatters.df[judged]
        if len(judged) < 2:
            return scales
        traces = [
            np.vdot(fit.density.precision[layers.of_experiment[k]], scatters.scatter[k]) for k in judged
        ]
        level = np.log(np.maximum(traces / (df * size[judged]), 1e-12))
        # Squares of different errors are correlated by as much as their product is noisier than normal.
        own, shared = 2 * (self.effects.variances / df + straying), (self.effects.covariances - 1) / df
        variance = own / size[judged] + shared + SAME_SCALE**2
        departure = level - np.quantile(level, 0.5, weights=df, method="inverted_cdf")
        chance = ndtri(LEVEL / 2 / len(judged)) ** 2 * variance
        scales[judged] = np.exp(departure * (1 - chance / np.maximum(departure**2, chance)))
        return scales

    def resembles(self, other: "Dispersion") -> bool:
        """Whether the two would weigh the data alike, to within a fifth."""
        ours, theirs = (np.r_[each.components, each.straying, each.scales] for each in (self, other))
        return bool(np.allclose(ours, theirs, rtol=0.2, atol=0))


def fitted_covariance(fit: Fit) -> Floats:
    """Responses x N x N: the covariance of each fitted response."""
    moving = fit.likelihood.layout.column[fit.entries] >= 0
    jacobian = fit.information.jacobian(fit.entries[moving])
    return jacobian @ fit.covariance[np.ix_(moving, moving)] @ jacobian.mT


def error_residuals(model: Model, covariance: Floats, rescale: bool = False) -> Floats:
    """Layers x N x N: the misfit of each pair of errors, in units whose variance is 1 over the rows."""
    weights = model.precision @ model.effects
    expected, seen = weights.mT @ model.effects, weights.mT @ covariance @ weights
    if rescale:
        size = np.einsum("gij,gij->g", model.precision, model.sigma)
        level = np.einsum("gij,gij->g", model.precision, covariance) / np.maximum(size, 1e-9)
        seen /= np.where((size > FEWEST_FOR_SCALE - 0.5) & (level > 0), level, 1)[:, None, None]
    own = np.maximum(diagonal(expected), 1e-100)
    return (seen - expected) / np.sqrt(own[:, :, None] * own[:, None, :] + expected**2)
