"""The experiments' moments and their sampling errors. The algorithms meet the data only here."""

from collections import defaultdict

import numpy as np

from ...arrays import Floats, Mask
from ...inference.products import product_variance
from ...inference.slopes import Contrasts
from ...inference.wald import combined_df, ratio
from ...study.sources import Sources
from ..estimate import Tests
from ..order import order_tests
from .edges import Responses
from .influence import Influence
from .latents import Covariances


class Sample:
    """A study as the algorithms see it: `responses` for the edges, and `covariances` for the latents."""

    def __init__(self, sources: Sources) -> None:
        self._sources, self._contrasts = sources, Contrasts(sources)
        contrasts, design = self._contrasts, sources.study.design
        cut = design.cut[contrasts.experiment]
        self.responses = Responses(contrasts.cause, contrasts.scores, contrasts.valid, cut)
        self.covariances = _grouped_covariances(sources)
        self._slope_errors: tuple[Floats, tuple[Floats, Floats]] | None = None

    def order_tests(self, pairs: Mask, alpha: float) -> Tests:
        """Test for each of `pairs` whether moving the cause moves the effect."""
        return order_tests(self._contrasts, pairs, alpha)

    def variances(self, influence: Influence) -> tuple[Floats, Floats]:
        r"""N x N: the estimates' variances by the delta method, and their degrees of freedom.

        Notes
        -----
        The variance is :math:`g^T V g`, for the gradient g and the moments' covariance V. Each moment's own
        variance is classical, robust or clustered, as the study asks. Two slopes are correlated as they are
        under constant variance: as far as their interventions overlap and their residuals are alike. A
        product of residuals is taken as uncorrelated with the slopes, as it is under normality. The degrees
        of freedom of the parts are combined as in Satterthwaite (1946).
        """
        contrasts, effect, cause = self._contrasts, influence.effect, influence.cause
        count, symmetric = influence.gradient.shape[1], influence.structural is not None
        variance, between, df = np.zeros((count, count)), np.zeros((count, count)), np.ones((count, count))
        if len(effect):
            own, own_df = self._slope_variances(influence)
            used = (contrasts.valid.T[effect] & (contrasts.cause == cause[:, None])).astype(float)
            overlap, alike = used @ contrasts.overlap, influence.residuals @ self._sources.all_left
            size = np.einsum("ea,ea->e", overlap, used) * np.einsum("en,en->e", alike, influence.residuals)
            scaled = influence.gradient * np.sqrt(ratio(own, np.where(size > 0, size, np.inf)))[:, None]
            for j, slopes in influence.equations.items():
                # Its own slopes come last, after those of the equations that a symmetric estimate joins.
                others = slice(0 if symmetric else slopes.start, slopes.stop)
                shape = (overlap[others] @ used[slopes].T) * (alike[others] @ influence.residuals[slopes].T)
                earlier = len(shape) - (slopes.stop - slopes.start)
                variance[j] = np.einsum("en,en->n", shape[earlier:] @ scaled[slopes], scaled[slopes])
                shared = np.einsum("fe,ef->f", shape[:earlier], scaled[slopes][:, effect[:earlier]])
                between[j] = np.bincount(effect[:earlier], shared * scaled[:earlier, j], count)
                parts = influence.gradient[slopes] ** 2 * own[slopes, None]
                df[j] = combined_df(parts, own_df[slopes, None])
        if influence.covariance is None:
            return variance, df
        products, products_df = product_variance(self._sources, influence.structural, influence.covariance)
        parts = np.stack([products, variance, variance.T])
        total = parts.sum(0) + 2 * (between + between.T)
        return total, combined_df(parts, np.stack([products_df, df, df.T]))

    def _slope_variances(self, influence: Influence) -> tuple[Floats, Floats]:
        """Each residual slope's variance and degrees of freedom. They take a pass, and so are kept."""
        if self._slope_errors is None or self._slope_errors[0] is not influence.residuals:
            contrasts, count = self._contrasts, influence.residuals.shape[1]
            by_cause = np.zeros((count, count, count))
            by_cause[influence.cause, influence.effect] = influence.residuals
            variance, df = contrasts.pooled_variance(contrasts.variances(list(by_cause))[0], contrasts.valid)
            at = influence.effect, influence.cause
            self._slope_errors = influence.residuals, (variance[at], df[at])
        return self._slope_errors[1]


def _grouped_covariances(sources: Sources) -> Covariances:
    design, groups = sources.study.design, defaultdict(list)
    for k, targets in enumerate(np.hstack([design.cut, design.free])):
        groups[targets.tobytes()].append(k)
    identity, first = np.eye(design.n_variables), [members[0] for members in groups.values()]
    matrices, weights = np.zeros((len(groups), *identity.shape)), np.zeros(len(groups))
    for g, members in enumerate(groups.values()):
        weights[g] = sources.spare[members].sum()
        if weights[g]:
            matrices[g] = sum(sources.times_left(k, identity) for k in members) / weights[g]
    return Covariances(matrices, weights, design.free[first], design.cut[first])
