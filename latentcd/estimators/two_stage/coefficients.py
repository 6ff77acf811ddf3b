"""Each edge's estimate and error, and its variance under each null, for `inference.weak_instruments`.

That variance is ``uu + 2 δ ux + δ² xx`` for a null at distance δ from the estimate.

Under constant variance its terms are the covariances of the first-stage residuals of u and x, times the
coefficient's entry of the bread. With robust or clustered errors each coefficient would need sandwiches of
its own. The weakest get them. For the others the classical terms are scaled to the coefficient's own
variance, which is exact at the estimate, and elsewhere wrong by a share of order 1/√F.
"""

from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...inference.contrasts import SINGULAR
from ...inference.sandwich import sandwiches
from ...inference.small_samples import Errors
from ...inference.wald import ratio
from ...inference.weak_instruments import Coefficients, blended, shifted
from ..decisions import with_robust_tests
from ..estimate import Tests
from ..identification import Identification
from .equation import Equation
from .screening import Screen
from .selection import Additions
from .system import MOST_ENTRIES, Fit

# So many coefficients get sandwiches of their own, which take a further pass over the rows.
MOST_REFINED = 8
# Above this first-stage F even the plain t test keeps its level (Lee, McCrary, Moreira and Porter 2022).
STRONG_F = 104.7


def edge_tests(
    identification: Identification, fits: dict[int, Fit], screen: Screen | None, alpha: float
) -> Tests:
    """The tests of all the identified edges, not yet decided."""
    fits = {j: fit for j, fit in fits.items() if identification.identified[j].any()}
    table = np.full((len(Coefficients._fields), *identification.edges.shape), np.nan)
    for j, fit in fits.items():
        equation, additions, each = fit.equation, fit.screened_out, np.eye(len(fit.equation.causes))
        if screen and additions:
            loadings, own = additions.loadings(1.0)
            loadings[equation.causes] = each
            errors = fit.mixtures.errors(loadings, own)
            table[:, j], errors = _screened_out(additions, errors, screen), errors.at(equation.causes)
        else:
            errors = fit.mixtures.errors(each)
        table[:, j, equation.causes] = _kept(fit, errors)
    _refine(Coefficients(*table), fits, identification)
    blank = Tests.blank(identification.edges, identification.edge_blame)
    tests = with_robust_tests(blank, identification.identified, Coefficients(*table), alpha)
    for j, fit in fits.items():
        if fit.equation.start:
            tests.estimate[j, fit.equation.causes] = fit.equation.coefficients
    return tests


def _classical_terms(equation: Equation) -> Floats:
    """3 x causes: the terms of V. In an experiment that sets a cause, that cause has no first-stage error."""
    exogenous = equation.stage.exogenous
    covariance = equation.unexplained / max(equation.stage.df, 1)
    cut = exogenous.study.design.cut[:, equation.causes][exogenous.experiment]
    size = np.diag(equation.bread)
    set_ = np.einsum("cs,sc->c", equation.influence**2, cut) / np.where(size > 0, size, 1)
    with_u, with_x = covariance @ equation.structural, equation.conditional @ covariance
    own = with_x[:, 1:].diagonal()
    xx = np.einsum("cn,cn->c", with_x, equation.conditional) - set_ * (2 * own - covariance.diagonal()[1:])
    ux = equation.conditional @ with_u - set_ * with_u[1:]
    return np.array([np.full(len(size), equation.structural @ with_u), ux, np.maximum(xx, 0)]) * size


def _kept(fit: Fit, errors: Errors) -> Coefficients:
    """The tests are written about the two-stage estimate, whichever estimator was chosen."""
    chosen, equation, gradients = fit.equation, fit.equation.two_stage, fit.equation.influence
    if chosen.start:  # Scores with a mean would pass for dependence within large clusters.
        gradients = np.linalg.pinv(chosen.fitted)
        errors = fit.sandwich.errors(gradients)._replace(variance=errors.variance)
    size = equation.bread.diagonal()
    design_effect = ratio(errors.test_variance, chosen.residual.variance * (gradients**2).sum(1))
    uu, ux, xx = _classical_terms(equation) * design_effect
    misfit = ((equation.explained @ equation.structural) ** 2).sum() * (equation.restrictions > 1)
    if equation.is_identity:  # Its coefficients are known to rounding error, however weak the instruments.
        uu, ux, xx, misfit = SINGULAR * size, 0 * size, 0 * size, 0
    unknown = equation.lost | (equation.stage.df < 1) & (equation.residual.variance >= 0)
    return Coefficients(
        np.where(unknown, np.nan, equation.coefficients),
        np.where(unknown, np.inf, errors.variance),
        uu,
        ux,
        xx,
        misfit * size,
        np.full(len(size), max(equation.restrictions, 1)),
        np.minimum(errors.df, max(equation.stage.df, 1)),
    )


def _screened_out(additions: Additions, errors: Errors, screen: Screen) -> Coefficients:
    """Every variable added in turn. The meat is that of the equation without it, as under its null."""
    equation, covariance = additions.equation, screen.contrasts.covariance
    j, estimate, through = equation.stage.effect, additions.coefficients, additions.through
    rows = covariance[equation.columns]
    with_u, unset = equation.structural @ rows, screen.unset[j]
    ux = unset * with_u - through @ with_u[equation.causes]
    xx = unset * np.diag(covariance) + np.einsum(
        "mc,mc->m", through @ rows[1:, equation.causes] - 2 * unset[:, None] * rows[1:].T, through
    )
    uu = np.full(len(xx), equation.structural @ with_u[equation.columns])
    uu, ux, xx = shifted(np.array([uu, ux, np.maximum(xx, 0)]) * ratio(errors.test_variance, uu), -estimate)
    lost, counts = additions.per_score == 0, screen.counts[j]
    # Pooling a cause's instruments hides J, which is given its expectation.
    return Coefficients(
        np.where(lost, np.nan, estimate),
        np.where(lost, np.inf, errors.variance),
        uu,
        ux,
        xx,
        (counts - 1) * uu,
        counts,
        errors.df,
    )


def _refine(table: Coefficients, fits: dict[int, Fit], identification: Identification) -> None:
    """Fill in the robust terms of the weakest coefficients, from the meats of y, x and y - x.

    Here y is the error under the null of no edge, so the small-sample safeguards look at that. The residuals
    of a first stage on k instruments show the spread of the scores only if k² is below the rows or clusters.
    """
    strength = ratio(1, table.xx * table.restrictions)
    weak = [
        (strength[j, i], j, at)
        for j, fit in fits.items()
        if fit.sandwich.robust and not identification.residuals[j].any()
        if fit.equation.restrictions**2 <= fit.sandwich.df and not fit.equation.is_identity
        for at, i in enumerate(fit.equation.causes.tolist())
        if strength[j, i] < STRONG_F and np.isfinite(table.estimate[j, i])
    ]
    chosen, residuals = sorted(weak)[:MOST_REFINED], []
    for _, j, at in chosen:
        equation = fits[j].equation.two_stage
        x = equation.conditional[at]
        y = equation.structural + equation.coefficients[at] * x
        residuals += [equation.first_stage_residual(each) for each in (y, x, y - x)]
    if not chosen:
        return
    screened = any(fit.screened_out for fit in fits.values())
    meats = sandwiches(equation.stage.exogenous, residuals, MOST_ENTRIES if screened else np.inf)
    for place, (_, j, at) in enumerate(chosen):
        equation, own, three = fits[j].equation.two_stage, fits[j].sandwich, meats[3 * place : 3 * place + 3]
        gradient, estimate = equation.influence[[at]], equation.coefficients[at]
        yy, xx, both = (meat.errors(gradient).variance[0] for meat in three)
        tested = replace(three[0], offsets=own.offsets, offset_df=own.offset_df).errors(gradient)
        classical = shifted(_classical_terms(equation)[:, at], estimate)
        terms = blended(np.array([yy, (yy + xx - both) / 2, xx]), classical, tested.test_variance[0])
        edge = j, equation.causes[at]
        table.uu[edge], table.ux[edge], table.xx[edge] = shifted(terms, -estimate)
        table.df[edge] = tested.df[0]
