"""What an econometrician reads beside a two-stage fit, with the study's own controls, weights and errors."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..inference.noise import Noise, noises
from ..inference.wald import f_tail, ratio, two_sided
from ..study.knowledge import Constraints
from ..study.sources import Sources
from .equations import Equation, Projection, span
from .estimate import Estimate
from .identification import identify
from .system import fit_equations
from .weak import robust_f, robust_strength

# Robust diagnostics cost a pass over the rows per coefficient, so there is a limit to the coefficients.
MOST_COEFFICIENTS = 2500
FEW_CLUSTERS = "There are too few clusters for this test."


@dataclass(frozen=True)
class Diagnostic:
    """One figure about the equation of `effect`; `cause` is -1 if it concerns all of its causes.

    `df` and `df_resid` give the F law of a test; an infinite `df_resid` means chi-square on `df`.
    """

    effect: int
    cause: int
    test: str
    statistic: float
    std_error: float = np.nan
    df: float = np.nan
    df_resid: float = np.nan
    p_value: float = np.nan
    note: str = ""


def diagnose(sources: Sources, constraints: Constraints, estimate: Estimate) -> list[Diagnostic] | None:
    """The diagnostics of every equation with an identified cause, or None if there are too many."""
    if estimate.edges.tested.sum() > MOST_COEFFICIENTS:
        return None
    if sources.whole is None:
        return []
    sources = sources.whole
    plan = identify(sources.study.design, constraints, estimate.assumed)
    rows = []
    for j, (equation, noise) in fit_equations(sources, plan, textbook=True).items():
        if len(equation.causes) and not equation.lost.any() and equation.projection.first_stage_df >= 1:
            robust = bool(noise.allowance.trust.any())
            variance, df = noise.variance(equation.projection.widen(equation.influence))
            rows += _estimates("IV estimate", equation, equation.coefficients, variance, df)
            rows += _against_ols(sources, equation, plan.usable[j], robust, plan.residuals[j].any())
            rows += _first_stages(equation, robust)
            rows += _overidentification(equation, noise, robust)
    return rows


def _estimates(
    test: str, equation: Equation, values: Floats, variances: Floats, dfs: Floats
) -> list[Diagnostic]:
    errors = np.sqrt(variances)
    p_values = two_sided(ratio(values, errors), dfs)
    return [
        Diagnostic(equation.projection.effect, int(cause), test, value, error, np.nan, df, p_value)
        for cause, value, error, df, p_value in zip(
            equation.causes, values, errors, dfs, p_values, strict=True
        )
    ]


def _f_test(effect: int, cause: int, test: str, statistic: float, restrictions: int, df: float) -> Diagnostic:
    p_value = 0.0 if statistic == np.inf else float(f_tail(statistic, restrictions, df))
    note = FEW_CLUSTERS if np.isnan(statistic) else ""
    return Diagnostic(
        effect, int(cause), test, float(statistic), np.nan, restrictions, float(df), p_value, note
    )


def _first_stages(equation: Equation, robust: bool) -> list[Diagnostic]:
    projection, causes = equation.projection, equation.causes
    j, instruments = projection.effect, projection.n_instruments
    explained = (projection.explained[:, causes] ** 2).sum(0)
    left = np.maximum(np.diag(projection.unexplained)[causes], 0)
    dfs = np.full(len(causes), projection.first_stage_df)
    plain, conditional = (ratio(explained / instruments, left / dfs), dfs), (equation.strength, dfs)
    if robust:
        plain = robust_f(
            equation, np.eye(len(equation.weights))[causes], [projection.instruments] * len(causes)
        )
        conditional = robust_strength(equation) if len(causes) > 1 else plain
    rows = []
    for at, cause in enumerate(causes):
        rows += [
            _f_test(j, cause, "first-stage F", plain[0][at], instruments, plain[1][at]),
            Diagnostic(j, int(cause), "partial R2", explained[at] / (explained[at] + left[at])),
            _f_test(
                j,
                cause,
                "Sanderson-Windmeijer F",
                conditional[0][at],
                equation.spare_instruments,
                conditional[1][at],
            ),
        ]
    return rows


def _overidentification(equation: Equation, noise: Noise, robust: bool) -> list[Diagnostic]:
    projection = equation.projection
    j, test, spare = projection.effect, "Hansen J" if robust else "Sargan", equation.spare_instruments - 1
    if spare == 0:
        return [
            Diagnostic(
                j, -1, test, np.nan, note="There are no more instruments than causes, so none can be tested."
            )
        ]
    scores = projection.explained @ equation.weights
    if robust:
        spent = span(projection.instruments @ projection.explained[:, equation.causes])
        space = span(np.eye(len(spent)) - spent @ spent.T, 0.5).T @ projection.instruments
        covariance, df = noise.covariance(projection.widen(space))
        if not noise.allowance.supports(projection.n_instruments, df):
            return [Diagnostic(j, -1, test, np.nan, note=FEW_CLUSTERS)]
        statistic = (space @ scores) @ np.linalg.lstsq(covariance, space @ scores)[0] * noise.correction(df)
    else:
        statistic = projection.n * (scores @ scores) / (equation.residual.variance * noise.df)
    return [
        Diagnostic(
            j, -1, test, statistic, np.nan, spare, np.inf, float(f_tail(statistic / spare, spare, np.inf))
        )
    ]


def _against_ols(
    sources: Sources, equation: Equation, usable: Floats, robust: bool, assumed: bool
) -> list[Diagnostic]:
    """Least squares, and the regression form of the Durbin-Wu-Hausman test: add the first-stage residuals."""
    causes, j = equation.causes, equation.projection.effect
    columns = np.eye(len(equation.weights))[:, causes]
    extended = Sources(
        sources.study,
        sources.levers,
        dict.fromkeys(np.flatnonzero(equation.projection.experiments).tolist(), columns),
    )
    projection = Projection.of(extended, j, usable, extra_instruments=False)
    regressors = projection.partialled[:, causes]
    errors = span(regressors - projection.explained[:, causes], 1e-5 * np.sqrt(projection.n))
    designs = [regressors] if assumed or not errors.size else [regressors, np.hstack([regressors, errors])]
    operators = [np.linalg.pinv(design) for design in designs]
    fits = [operator @ projection.partialled[:, j] for operator in operators]
    outcome = np.eye(len(equation.weights))[j]
    residuals = [
        projection.residual(outcome, design.shape[1], projection.partialled[:, j] - design @ fit)
        for design, fit in zip(designs, fits, strict=True)
    ]
    plain, *augmented = noises(extended, residuals)
    rows = _estimates("OLS estimate", equation, fits[0], *plain.variance(projection.widen(operators[0])))
    test = "Durbin-Wu-Hausman F"
    if not augmented:
        why = (
            "A cause was stated to be unconfounded."
            if assumed
            else "The causes were set outright, so the two estimates agree."
        )
        return [*rows, Diagnostic(j, -1, test, np.nan, note=why)]
    added, count = fits[1][len(causes) :], errors.shape[1]
    covariance, df = augmented[0].covariance(projection.widen(operators[1][len(causes) :]))
    computable = augmented[0].allowance.supports(count, df)
    statistic = added @ np.linalg.lstsq(covariance, added)[0] / count if computable else np.nan
    return [*rows, _f_test(j, -1, test, statistic, count, df)]
