"""What an econometrician reads beside a two-stage fit, with the study's own controls, weights and errors."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Mask
from ..estimators.estimate import Estimate
from ..estimators.identification import identify
from ..estimators.two_stage.equation import Equation, FirstStage, span
from ..estimators.two_stage.system import fit_equations
from ..inference.sandwich import Sandwich, sandwiches
from ..inference.wald import f_tail, ratio, two_sided
from ..study.exogenous import ExogenousBasis
from ..study.knowledge import Constraints

# Robust diagnostics cost a pass over the rows per coefficient, so there is a limit to the coefficients.
MOST_COEFFICIENTS = 2500
# A first-stage residual below this, in standard units, is rounding error: the cause was set outright.
SET_OUTRIGHT = 1e-5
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


def diagnose(
    exogenous: ExogenousBasis, constraints: Constraints, estimate: Estimate
) -> list[Diagnostic] | None:
    """The diagnostics of every equation with an identified cause and an error; None if they are too many."""
    if estimate.edges.tested.sum() > MOST_COEFFICIENTS:
        return None
    if exogenous.whole is None:
        return []
    exogenous = exogenous.whole
    identification = identify(exogenous.study.design, constraints, estimate.assumed)
    rows = []
    for j, fit in fit_equations(exogenous, identification, None, estimate.estimator).items():
        equation, sandwich = fit.equation, fit.sandwich
        if (
            len(equation.causes)
            and equation.stage.df >= 1
            and not (equation.lost.any() or equation.is_identity)
        ):
            rows += _estimates("IV estimate", equation, equation.coefficients, sandwich, equation.influence)
            rows += _against_ols(
                exogenous, equation, identification.usable[j], identification.residuals[j].any()
            )
            rows += _first_stages(equation.two_stage)
            rows.append(overidentification(equation, sandwich))
    return rows


def _estimates(
    test: str, equation: Equation, values: Floats, sandwich: Sandwich, influence: Floats
) -> list[Diagnostic]:
    """Coefficients with their textbook t tests, on n - k degrees of freedom, or the clusters less one."""
    errors = np.sqrt(sandwich.errors(influence).variance)
    rows = zip(
        equation.causes.tolist(), values, errors, two_sided(ratio(values, errors), sandwich.df), strict=True
    )
    j, df = equation.stage.effect, float(sandwich.df)
    return [
        Diagnostic(j, cause, test, value, error, np.nan, df, p_value) for cause, value, error, p_value in rows
    ]


def _wald(scores: Floats, gradients: Floats, sandwich: Sandwich) -> tuple[float, float]:
    """``s' V⁻¹ s`` and its residual degrees of freedom; NaN if the clusters are too few for the scores."""
    covariance, df = sandwich.covariance(gradients)
    if not sandwich.supports(len(scores), df):
        return np.nan, df
    if sandwich.residual.variance < SET_OUTRIGHT**2:
        return np.inf, df
    return float(scores @ np.linalg.lstsq(covariance, scores)[0]), df


def _f_test(
    effect: int, cause: int, test: str, scores: Floats, gradients: Floats, sandwich: Sandwich
) -> Diagnostic:
    """Wald's test that the `scores` have mean zero, as an F ratio."""
    statistic, df = _wald(scores, gradients, sandwich)
    count, note = len(scores), FEW_CLUSTERS if np.isnan(statistic) else ""
    p_value = 0.0 if statistic == np.inf else float(f_tail(statistic / count, count, df))
    return Diagnostic(effect, cause, test, statistic / count, np.nan, count, float(df), p_value, note)


def _first_stages(equation: Equation) -> list[Diagnostic]:
    """For each cause, the F test that the excluded instruments do not move it, and its partial R².

    Sanderson and Windmeijer's (2016) F tests the same of the cause less its two-stage fit on the other
    causes, with one instrument fewer for each of those.
    """
    stage, plain = equation.stage, np.eye(len(equation.columns))[1:]
    combinations = np.stack([plain, equation.conditional], axis=1)
    meats = sandwiches(
        stage.exogenous, [equation.first_stage_residual(x) for x in np.vstack(list(combinations))]
    )
    explained, left = (equation.explained**2).sum(0)[1:], np.maximum(np.diag(equation.unexplained)[1:], 0)
    rows = []
    for at, cause in enumerate(equation.causes.tolist()):
        spaces = {"first-stage F": stage.excluded, "Sanderson-Windmeijer F": equation.unspent(at)}
        first, conditional = (
            _f_test(stage.effect, cause, test, space @ equation.explained @ x, space, meat)
            for (test, space), x, meat in zip(spaces.items(), combinations[at], meats[2 * at :], strict=False)
        )
        share = explained[at] / (explained[at] + left[at])
        rows += [first, Diagnostic(stage.effect, cause, "partial R2", share), conditional]
    return rows


def overidentification(equation: Equation, sandwich: Sandwich) -> Diagnostic:
    """The test that the instruments to spare are unrelated to the residual (Sargan 1958; Hansen 1982).

    It is their scores' quadratic form in the inverse meat, without its small-sample factor, and is referred
    to chi-square on the number of those instruments.
    """
    j, test, spare = (
        equation.stage.effect,
        "Hansen J" if sandwich.robust else "Sargan",
        equation.restrictions - 1,
    )
    if spare == 0:
        return Diagnostic(
            j, -1, test, np.nan, note="There are no more instruments than causes, so none can be tested."
        )
    space = equation.unspent()
    statistic, df = _wald(space @ equation.explained @ equation.structural, space, sandwich)
    if not sandwich.supports(equation.stage.n_instruments, df):
        return Diagnostic(j, -1, test, np.nan, note=FEW_CLUSTERS)
    statistic *= sandwich.factor
    return Diagnostic(
        j, -1, test, statistic, np.nan, spare, np.inf, float(f_tail(statistic / spare, spare, np.inf))
    )


def _against_ols(
    exogenous: ExogenousBasis, equation: Equation, usable: Mask, assumed: bool
) -> list[Diagnostic]:
    """Least squares, and the regression form of the Durbin-Wu-Hausman test (Wooldridge 2010, chapter 6).

    The null is that the causes are exogenous. Their first-stage residuals are added to the regression, and
    tested by F.
    """
    causes, j, identity = equation.causes, equation.stage.effect, np.eye(exogenous.study.n_variables)
    extra = dict.fromkeys(np.flatnonzero(equation.stage.experiments).tolist(), identity[:, causes])
    extended = ExogenousBasis(exogenous.study, exogenous.instruments, extra)
    stage = FirstStage.of(extended, j, usable, extra_instruments=False)
    outcome, regressors = stage.partialled(np.array([j]))[:, 0], stage.partialled(causes)
    errors = span(regressors - stage.project(regressors), SET_OUTRIGHT * np.sqrt(stage.n))
    designs = [regressors] if assumed or not errors.size else [regressors, np.hstack([regressors, errors])]
    influences, squares = (
        [np.linalg.pinv(x) for x in designs],
        extended.residual_products(stage.experiments, np.array([j])).item(),
    )
    residuals = [
        stage.residual(identity[j], squares, outcome - x @ (influence @ outcome), x.shape[1])
        for x, influence in zip(designs, influences, strict=True)
    ]
    plain, *augmented = sandwiches(extended, residuals)
    rows, test = (
        _estimates("OLS estimate", equation, influences[0] @ outcome, plain, influences[0]),
        "Durbin-Wu-Hausman F",
    )
    if not augmented:
        set_ = "The causes were set outright, so the two estimates agree."
        return [
            *rows,
            Diagnostic(
                j, -1, test, np.nan, note="A cause was stated to be unconfounded." if assumed else set_
            ),
        ]
    added = influences[1][len(causes) :]
    return [*rows, _f_test(j, -1, test, added @ outcome, added, augmented[0])]
