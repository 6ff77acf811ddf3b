"""The experiments' moments and their sampling errors. The algorithms meet the data only here."""

from collections import defaultdict

import numpy as np

from ...arrays import Floats, Mask
from ...inference.contrasts import Contrasts
from ...inference.products import product_errors
from ...inference.slopes import SlopeErrors
from ...inference.small_samples import Errors, add_errors
from ...inference.wald import ratio, satterthwaite
from ...study.exogenous import ExogenousBasis
from ..estimate import Tests
from ..order import order_tests
from .edges import Responses
from .influence import Influence
from .latents import Covariances


class Sample:
    """A study as the algorithms see it: `responses` for the edges, and `covariances` for the latents."""

    def __init__(self, exogenous: ExogenousBasis) -> None:
        self._exogenous, self._contrasts = exogenous, Contrasts(exogenous)
        contrasts, design = self._contrasts, exogenous.study.design
        cut = design.cut[contrasts.experiment]
        self.responses = Responses(contrasts.cause, contrasts.scores, contrasts.valid, cut)
        self.covariances = _grouped_covariances(exogenous)
        self._slope_errors: tuple[Floats, Errors] | None = None

    def order_tests(self, pairs: Mask, alpha: float) -> Tests:
        """Test for each of `pairs` whether moving the cause moves the effect."""
        return order_tests(self._contrasts, pairs, alpha)

    def errors(self, influence: Influence) -> Errors:
        r"""N x N: the estimates' errors by the delta method.

        Notes
        -----
        The variance is :math:`g^T V g`, for the gradient g and the moments' covariance V. Each moment's own
        variance is classical, robust or clustered, as the study asks. Two slopes are correlated as they are
        under constant variance: as far as their interventions overlap and their residuals are alike. A
        product of residuals is taken as uncorrelated with the slopes, as it is under normality. The degrees
        of freedom of the parts are combined as in Satterthwaite (1946), and a test's variance is widened as
        theirs are on average.
        """
        contrasts, effect, cause = self._contrasts, influence.effect, influence.cause
        count, symmetric = influence.gradient.shape[1], influence.structural is not None
        variance, between, df = np.zeros((count, count)), np.zeros((count, count)), np.ones((count, count))
        widening = np.ones((count, count))
        if len(effect):
            own, tested, own_df = self._of_slopes(influence)
            used = (contrasts.valid.T[effect] & (contrasts.cause == cause[:, None])).astype(float)
            overlap, alike = used @ contrasts.overlap, influence.residuals @ self._exogenous.pooled_products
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
                squares = influence.gradient[slopes] ** 2
                df[j] = satterthwaite(squares * tested[slopes, None], own_df[slopes, None])
                widening[j] = ratio(tested[slopes] @ squares, own[slopes] @ squares)
        carried = Errors(variance, variance * np.nan_to_num(widening), df)
        if influence.covariance is None:
            return carried
        products = product_errors(self._exogenous, influence.structural, influence.covariance)
        total, tested, joint_df = add_errors([products, carried, Errors(*(part.T for part in carried))])
        shared = 2 * (between + between.T)
        return Errors(total + shared, tested * ratio(total + shared, total), joint_df)

    def _of_slopes(self, influence: Influence) -> Errors:
        """The errors of each residual slope. They take a pass, and so are kept."""
        if self._slope_errors is None or self._slope_errors[0] is not influence.residuals:
            contrasts, count = self._contrasts, influence.residuals.shape[1]
            by_cause = np.zeros((count, count, count))
            by_cause[influence.cause, influence.effect] = influence.residuals
            errors = SlopeErrors(contrasts, by_cause).errors(contrasts.valid)
            self._slope_errors = influence.residuals, errors.at((influence.effect, influence.cause))
        return self._slope_errors[1]


def _grouped_covariances(exogenous: ExogenousBasis) -> Covariances:
    design, groups = exogenous.study.design, defaultdict(list)
    for k, targets in enumerate(np.hstack([design.cut, design.free])):
        groups[targets.tobytes()].append(k)
    identity, first = np.eye(design.n_variables), [members[0] for members in groups.values()]
    matrices, weights = np.zeros((len(groups), *identity.shape)), np.zeros(len(groups))
    for g, members in enumerate(groups.values()):
        weights[g] = exogenous.weighted_df[members].sum()
        if weights[g]:
            matrices[g] = sum(exogenous.times_products(k, identity) for k in members) / weights[g]
    return Covariances(matrices, weights, design.free[first], design.cut[first])
