r"""How a direct and a total effect err together, and what correlated errors would do to them.

Each estimate's error is a sum of scores, so that their covariance is one sandwich of all those scores.

An equation may take the error e of a cause as an instrument, because the two were stated to be unconfounded.
If its own error u has the correlation r with e instead, then :math:`u = κ e + v` with

.. math:: κ = \frac{σ_v}{σ_e} \frac{r}{\sqrt{1 - r^2}},

where v is what the fit leaves. A coefficient is then biased by κ c, with c its coefficient in the fit of e.
For a treatment, a mediator and an outcome this gives theorem 4 of Imai, Keele and Yamamoto (2010).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Mask
from ..estimators.two_stage.system import Fit
from ..inference.chained import Term, chained_sandwich
from ..inference.contrasts import Contrasts
from ..inference.sandwich import Residual, score_products
from ..study.exogenous import ExogenousBasis
from ..study.moments import Rows

# An estimate's error: its terms, whose loadings are vectors.
Error = list[Term]


def coefficient_error(fit: Fit, weights: Floats) -> Error:
    """The error of a weighted sum of an equation's coefficients."""
    equation, gradient = fit.equation, weights @ fit.equation.influence
    if fit.chain:
        return [term._replace(loading=gradient @ term.loading) for term in fit.chain]
    return [Term(equation.stage.exogenous, equation.residual, gradient)]


def slope_error(exogenous: ExogenousBasis, reach: Mask, j: int, i: int, total: float) -> Error | None:
    """The error of the `total` effect of i on j, if that is the slope where i alone was moved."""
    contrasts, between = Contrasts(exogenous), reach[j] & reach[:, i]
    between[[i, j]] = False
    blocked = (~exogenous.study.design.free[contrasts.experiment] & between).any(1)
    used = (contrasts.cause == i) & contrasts.valid[:, j] & ~blocked
    contrast = contrasts.matrix.T @ used
    if not (moved := contrasts.moved @ used) or not np.isclose(
        contrast @ exogenous.variables[:, j] / moved, total
    ):
        return None
    looks, combination = np.bincount(exogenous.experiment, abs(contrast)) > 0, np.zeros(len(reach))
    combination[[j, i]] = 1, -total
    squares = combination @ exogenous.residual_products(looks) @ combination
    variance = float(squares / max(exogenous.residual_df @ looks, 1))
    return [Term(exogenous, Residual(combination, 0 * contrast, looks, 0, variance), contrast / moved)]


def path_error(fits: Mapping[int, Fit], count: int, j: int, i: int, total: float | None) -> Error | None:
    """The same, if the `total` effect is the sum over the paths of the fitted edges among `count` variables.

    With A = (I - B)⁻¹ and T its columns over their diagonal, the edge from m to l moves the effect by
    ``(A[j, l] - T[j, i] A[i, l]) T[m, i]``.
    """
    structural = np.eye(count)
    for row, fit in fits.items():
        structural[row] = fit.equation.residual.combination
    response = np.linalg.pinv(structural)
    effects = response[:, i] / response[i, i]
    if total is not None and not np.isclose(effects[j], total):
        return None
    carried = response[j] - effects[j] * response[i]
    weights = {row: carried[row] * effects[fit.equation.causes] for row, fit in fits.items()}
    used = [row for row in fits if not np.allclose(weights[row], 0)]
    return [term for row in used for term in coefficient_error(fits[row], weights[row])] or None


def covariance(fit: Fit, errors: Sequence[Error]) -> Floats:
    """The covariance of several estimates, with the small-sample factor of one `fit`."""
    terms = [
        term._replace(loading=np.outer(place, term.loading))
        for place, error in zip(np.eye(len(errors)), errors, strict=True)
        for term in error
    ]
    return chained_sandwich(fit.sandwich, terms).meat


class Correlated(NamedTuple):
    """What an estimate owes to the assumption that two errors are uncorrelated.

    `ratio` is σ_v / σ_e, and `log_variance` the variance of its logarithm. `loading` is c, and `covariance`
    that of the estimate and c.
    """

    ratio: float
    log_variance: float
    loading: float
    covariance: Floats

    @classmethod
    def of(cls, fits: Mapping[int, Fit], j: int, p: int, weights: Floats, rest: Error) -> "Correlated":
        """For the weighted coefficients of equation j, plus an estimate with the error `rest`; e is p's."""
        fit, parent = fits[j], fits[p].equation
        equation, exogenous = fit.equation, fit.equation.stage.exogenous
        both = equation.stage.experiments & parent.stage.experiments
        partialled = equation.stage.partialled(parent.columns) * both[exogenous.experiment, None]
        slopes = weights @ equation.influence @ partialled
        errors = [coefficient_error(fit, weights) + rest, coefficient_error(fits[p], -slopes[1:])]
        pair, plain = (
            np.array([equation.residual.combination, parent.residual.combination]),
            parent.stage.exogenous,
        )
        squares = np.einsum("an,nm,am->a", pair, plain.residual_products(both), pair)
        log_variance = _log_ratio_variance(plain, both, pair / np.sqrt(squares)[:, None])
        ratio = np.sqrt(squares[0] / squares[1])
        return cls(float(ratio), log_variance, float(slopes @ parent.structural), covariance(fit, errors))

    def at(self, rho: Floats) -> tuple[Floats, Floats]:
        """The bias at each correlation, and the variance of the estimate less that (delta method)."""
        kappa, (own, shared), other = (
            self.ratio * rho / np.sqrt(1 - rho**2),
            self.covariance[0],
            self.covariance[1, 1],
        )
        return kappa * self.loading, own - 2 * kappa * shared + kappa**2 * (
            other + self.loading**2 * self.log_variance
        )

    def correlation_for(self, bias: float) -> float:
        """The correlation that gives this bias."""
        return float(np.sin(np.arctan2(bias * np.sign(self.loading), self.ratio * abs(self.loading))))


def _log_ratio_variance(exogenous: ExogenousBasis, chosen: Mask, pair: Floats) -> float:
    """The variance of log(σ_v / σ_e), for a `pair` of residuals whose squares add up to 1."""
    study = exogenous.study
    if not study.robust[chosen].all():
        return 1 / float(exogenous.residual_df @ chosen)

    def scores(k: int, rows: Rows) -> Floats:
        return (exogenous.bases[k].residuals(rows, study.n_variables) @ pair.T) ** 2 @ [[0.5], [-0.5]]

    return max(score_products(study, scores, chosen).item(), 0)
