r"""What varies at random between experiments, and the weights that follow from it.

A response from :math:`n` rows, whose experiment moved the variables by d, has the covariance

.. math:: C = s_k^2 Σ + n τ^2 I + κ^2 A \operatorname{diag}(\textstyle\sum_i B_{ji}^2 d_i^2) A^T.

The batch offsets have the standard deviation τ, and κ is the relative spread of the slopes. Both are
estimated by restricted maximum likelihood (Patterson and Thompson 1971). The term in τ is for means only. Σ
is that of the response's own layer, times the design effect; a rewired target's slopes on the controls get a
vague variance besides. :math:`s_k` is the scale of an experiment's errors.

The covariance of a layer that sets or rewires a variable may stray from the model's, as a Wishart matrix on
m degrees of freedom would. That leaves :math:`1 / (1/n + 1/m)` of its n; m is a moment estimate, as in
Williams (1982). Each term is dropped unless the study shows it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, ndtri

from ...arrays import Floats, Ints
from ...inference.wald import ratio
from ...study.exogenous import Role
from .density import Likelihood
from .design_effects import DesignEffects
from .information import mean_vectors
from .model import Model
from .observations import Observations
from .parameters import Layout
from .prior import PRESUMPTION
from .scoring import Fit
from .stacks import chunks, diagonal, masked_inverse, outer_mask

# The τ, in standard deviations of the readings, and the κ that a search begins with: their prior mean.
FIRST_SPREAD = 0.15
# Slopes that vary by more than this share are no one edge, and would let an edge excuse any response.
MOST_SLOPES = 0.3
# With fewer degrees of freedom, a variance cannot be told from one or two effects.
FEWEST_DF = 2.0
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
    """`components` holds τ² and κ², `straying` is 1/m, and `scales` holds each s².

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
        """Large τ and κ. Were they begun at zero, edges would absorb the flaws and leave none to estimate."""
        components = np.full(2, FIRST_SPREAD**2 * observations.responses.constant.any())
        straying = components[1] * observations.layers.rewired.any()
        return cls(
            observations,
            layout,
            effects,
            weighted,
            components,
            straying,
            np.ones(len(observations.scatters.df)),
        )

    @property
    def lenient(self) -> "Dispersion":
        """This one, with batch offsets at least as large as a search begins with."""
        least = FIRST_SPREAD**2 * self.observations.responses.constant.any()
        return replace(self, components=np.maximum(self.components, [least, 0]))

    def likelihood(self, model: Model) -> Likelihood:
        """The observations, weighted as they should be if `model` is right."""
        observations, layers = self.observations, self.observations.layers
        n, log_det = observations.n_variables, 0.0
        precision, of_responses = np.empty((len(observations.responses), n, n)), self.of_responses(model)
        for at in chunks(len(precision), n * n):
            seen = outer_mask(layers.observed[observations.response_layer[at]].astype(float))
            precision[at], log_dets = masked_inverse(
                of_responses.sampling(at) + of_responses.between(at), seen
            )
            log_det += log_dets.sum()
        pooled, blur = self._pooled
        rows = np.minimum(observations.layer_df / self.effects.covariances, MOST_ROWS)
        counts = rows / (1 + rows * self.straying * layers.strays)
        return Likelihood(observations, self.layout, pooled, counts, blur, precision, float(log_det))

    @cached_property
    def _pooled(self) -> tuple[Floats, Floats | None]:
        """Each layer's covariance at the usual scale, and its blur."""
        scatters, layers = self.observations.scatters, self.observations.layers
        df = self.observations.layer_df[layers.of_experiment]
        weights = (scatters.df > 0) / (self.scales * np.maximum(df, 1))
        blur = None if scatters.blur is None else layers.pool(weights * scatters.df, scatters.blur)
        return layers.pool(weights, scatters.scatter), blur

    def of_responses(self, model: Model) -> "ResponseCovariance":
        return ResponseCovariance(self, model)

    @property
    def cost(self) -> float:
        """The log odds against τ and κ. Each is presumed absent, and otherwise has an exponential prior."""
        return float(
            PRESUMPTION * np.count_nonzero(self.components) + np.sqrt(self.components).sum() / FIRST_SPREAD
        )

    def updated(self, fit: Fit, comparable: bool = False) -> "Dispersion":
        """The estimates that the residuals of `fit` give.

        If deviances are to stay `comparable`, only τ and κ change, as they alone have their determinant in
        it.
        """
        if comparable:
            return replace(self, components=self._components(fit))
        components = self._components(fit)
        # Slopes that differ between experiments move the errors' correlations by about as much.
        straying = max(self._straying(fit), components[1] * self.observations.layers.strays.any())
        return replace(self, components=components, straying=straying, scales=self._scales(fit, straying))

    def _components(self, fit: Fit) -> Floats:
        """One step of Fisher scoring, without the components that Satterthwaite's test does not show."""
        expected, quadratic, sampled, information = self._traces(fit)
        score = quadratic - expected
        target = score + information @ self.components
        # Each component's quadratic form: its degrees of freedom, and its mean from sampling noise alone.
        df = np.nan_to_num(ratio(expected**2, information.diagonal()), posinf=0)
        shown = (df > FEWEST_DF) & (sampled > 0)
        while len(at := np.flatnonzero(shown)):
            estimates = np.zeros(2)
            estimates[at] = np.linalg.lstsq(information[np.ix_(at, at)], target[at])[0]
            if estimates[1] > MOST_SLOPES**2:
                estimates[1] = MOST_SLOPES**2
                estimates[0] = shown[0] and (target[0] - information[0, 1] * estimates[1]) / information[0, 0]
            excess = (estimates * information.diagonal())[at] / sampled[at]
            p_values = np.where(excess > 0, chdtrc(df[at], df[at] * (1 + abs(excess))), 1)
            if p_values.max() < LEVEL:
                return estimates
            shown[at[p_values.argmax()]] = False
        return np.zeros(2)

    def _traces(self, fit: Fit) -> tuple[Floats, Floats, Floats, Floats]:
        """The sums over the responses of tr RD, z'Dz, tr RDC⁻¹V and tr RDC⁻¹D.

        D is a derivative of C, V is its sampling part, and R is the covariance of z = C⁻¹ (r - Ac).
        """
        model, of_responses = fit.density, self.of_responses(fit.density)
        carried = fit.information.carried(fit.entries, fit.inverse)
        (expected, quadratic), products = np.zeros((2, 2)), np.zeros((2, 3))
        for at in chunks(len(model.residuals), self.layout.n_variables**2):
            precision, z = fit.likelihood.precision[at], model.weighed_residuals[at]
            vectors = precision @ mean_vectors(model, at)
            left = precision - vectors @ carried[:, :, at].transpose(2, 0, 1).copy() @ vectors.mT
            rows, slopes = of_responses.rows[at, None, None], of_responses.slopes(at)
            projected = np.array([rows * left, left @ slopes])
            weighed = np.array([rows * precision, slopes @ precision, of_responses.sampling(at) @ precision])
            expected += diagonal(projected).sum((1, 2))
            quadratic += np.vdot(rows[:, 0] * z, z), np.vdot(slopes @ z[..., None], z)
            products += projected.reshape(2, -1) @ weighed.reshape(3, -1).T
        return expected, quadratic, products[:, 2], products[:, :2]

    def _straying(self, fit: Fit) -> float:
        """The larger of the estimates from the errors' variances and from their correlations."""
        layers, df = self.observations.layers, self.observations.layer_df
        totals, n = np.zeros((2, 3)), self.layout.n_variables
        for at in chunks(np.flatnonzero((df > 0) & layers.strays), n * n):
            # A layer's overall level is left to the scales.
            size, covariance = layers.free[at].sum(1), fit.likelihood.covariance[at]
            level = np.einsum("gij,gij->g", fit.density.precision_in(at), covariance) / np.maximum(size, 1)
            level = np.where((size >= FEWEST_FOR_SCALE) & (level > 0), level, 1)
            squares = error_residuals(fit.density, covariance / level[:, None, None], at) ** 2
            squares *= outer_mask(layers.free[at].astype(float))
            own = diagonal(squares).sum(1)
            for total, sums, count, effect in (
                (totals[0], own, size, self.effects.variances),
                (totals[1], (squares.sum((1, 2)) - own) / 2, size * (size - 1) / 2, self.effects.covariances),
            ):
                rows = np.minimum(df[at] / effect, MOST_ROWS)
                total += rows @ sums, count.sum(), rows @ count
        estimates = [0.0]
        for statistic, count, rows in totals:
            # The residuals of a layer are correlated, which about doubles the variance of their sum of
            # squares.
            if count and chdtrc(count / 2, statistic / 2) < LEVEL:
                estimates.append(float((statistic - count) / rows))
        return max(estimates)

    def _scales(self, fit: Fit, straying: float) -> Floats:
        scatters, layers = self.observations.scatters, self.observations.layers
        size = layers.free.sum(1)[layers.of_experiment]
        judged = np.flatnonzero((scatters.df > 0) & (size >= (1 if self.weighted else FEWEST_FOR_SCALE)))
        scales, df = np.ones(len(size)), scatters.df[judged]
        if len(judged) < 2:
            return scales
        traces = np.concatenate(
            [
                np.einsum(
                    "kij,kij->k", fit.density.precision_in(layers.of_experiment[at]), scatters.scatter[at]
                )
                for at in chunks(judged, self.layout.n_variables**2)
            ]
        )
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


class ResponseCovariance:
    """The parts of C under a `model`. Each method gives an N x N matrix for each of the responses `at`."""

    def __init__(self, dispersion: Dispersion, model: Model) -> None:
        self.components, self.model, observations = dispersion.components, model, dispersion.observations
        responses = observations.responses
        effect = max(dispersion.effects.responses, observations.layer_df.max() / MOST_ROWS)
        self.scales, self.rows = effect * dispersion.scales[responses.experiment], responses.constant**2
        baseline = responses.constant * ~observations.design.treated[responses.experiment]
        baseline = baseline if baseline.any() else responses.constant
        moved = model.regressors[:, : observations.n_variables]
        moved = moved - np.outer(responses.constant, baseline @ moved) / (baseline @ baseline or 1)
        self._spread = moved**2 @ model.blocks.edges.T**2

    def sampling(self, at: Ints) -> Floats:
        """What comes from the rows."""
        observations = self.model.observations
        layers = observations.response_layer[at]
        covariance = self.model.sigma_in(layers) * self.scales[at, None, None]
        # The slopes of a rewired target on the controls may be anything.
        loose = observations.layers.rewired[layers] & (observations.responses.role[at, None] == Role.CONTROL)
        if loose.any():
            effects = self.model.effects_in(layers) * loose[:, None, :]
            covariance += VAGUE * effects @ effects.mT
        return covariance

    def slopes(self, at: Ints) -> Floats:
        """The derivative by κ²."""
        effects = self.model.effects_in(self.model.observations.response_layer[at])
        return effects * self._spread[at, None, :] @ effects.mT

    def between(self, at: Ints) -> Floats:
        """What comes from the experiments."""
        (batch, slopes), n = self.components, self._spread.shape[1]
        covariance = slopes * self.slopes(at) if slopes else np.zeros((len(at), n, n))
        diagonal(covariance)[:] += batch * self.rows[at, None]
        return covariance


def error_residuals(model: Model, covariance: Floats, layers: Ints) -> Floats:
    """The misfit of each pair of errors in the `covariance` of each layer, with variance 1 over the rows."""
    effects = model.effects_in(layers)
    weights = model.precision_in(layers) @ effects
    expected, seen = weights.mT @ effects, weights.mT @ covariance @ weights
    own = np.maximum(diagonal(expected), 1e-100)
    return (seen - expected) / np.sqrt(own[:, :, None] * own[:, None, :] + expected**2)
