r"""Estimators that many weak instruments do not bias: LIML and the jackknife, and when to take them.

Each row's own error is in its first-stage fit. With k instruments and first-stage statistic F, that pulls
two-stage least squares toward least squares by about 1/F of the gap. The notation is that of `equation`, with
M = I - P.

**LIML** (Anderson and Rubin 1949) takes the β at which :math:`λ = u^T P u / u^T M u` is least:

.. math:: \hat β = A^{-1} X^T (P - λ M) y, \qquad A = X^T (P - λ M) X.

Its classical covariance is :math:`s^2 A^{-1}`, and its robust one has the influence :math:`A^{-1} X^T P`.

**JIVE** (Angrist, Imbens and Krueger 1999) leaves each row out of its own first stage. With h the diagonal of
P, the instrument is :math:`\hat x_i = ((P X)_i - h_i x_i) / (1 - h_i)`, and :math:`\hat β = (\hat X^T X)^{-1}
\hat X^T y`. The included regressors are partialled out first, so that they add no bias of their own
(Ackerberg and Devereux 2009). The errors are those of an equation with the instruments :math:`\hat X`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
from scipy import linalg, special

from ...arrays import Floats
from ...inference.contrasts import SINGULAR
from ...inference.sandwich import Sandwich, score_products
from ...inference.wald import t_critical
from ...study.moments import Rows
from .equation import Equation

Estimator = Literal["auto", "2sls", "liml", "jive"]
ESTIMATORS: tuple[Estimator, ...] = get_args(Estimator)
# Stock and Yogo (2005) call instruments weak unless a test at this level shows that two-stage least squares
# has less than this share of the bias of least squares.
LEVEL, RELATIVE_BIAS = 0.05, 0.1


def estimated_by(estimator: str, equation: Equation) -> Equation:
    """A two-stage `equation`, fitted again by the `estimator` if that is another."""
    unfit = not len(equation.causes) or equation.lost.any() or equation.stage.df < 1
    if estimator == "2sls" or unfit or equation.is_identity:
        return equation
    k = equation.restrictions
    if estimator == "auto" and not (k > 2 and are_many(k, equation.strength.min())):
        return equation
    if estimator == "jive":
        return _jive(equation)
    liml = _liml(equation)
    return liml if estimator == "liml" or _is_biased(equation, liml) else equation


def are_many(k: Floats | int, strength: Floats | float) -> Any:
    """Whether the bias can exceed a standard error: their ratio is at most (k - 2) / √(k F) (Nagar 1959)."""
    return (k > 2) & ((k - 2) ** 2 > k * strength)


def _is_biased(equation: Equation, liml: Equation) -> bool:
    """Whether the instruments are weak by Stock and Yogo's test, or LIML is outside the Wald interval.

    The relative bias is ₁F₁(1; k/2; -μ²/2) (Skeels and Windmeijer 2018), here at the lower confidence bound
    of the concentration μ². With several causes, F is Sanderson and Windmeijer's (2016).
    """
    k = equation.restrictions
    concentration = special.chndtrinc(k * equation.strength.min(), k, 1 - LEVEL)
    margin = t_critical(LEVEL, np.inf) * np.sqrt(equation.residual.variance * equation.bread.diagonal())
    is_weak = special.hyp1f1(1, k / 2, -concentration / 2) > RELATIVE_BIAS
    return bool(is_weak or (abs(liml.coefficients - equation.coefficients) > margin).any())


def _solved(equation: Equation, estimator: str, products: Floats) -> Equation:
    """The equation whose instruments have these `products` with its columns, a row for each cause."""
    solution = np.linalg.solve(products[:, 1:], np.hstack([products[:, :1], equation.explained[:, 1:].T]))
    return replace(
        equation, coefficients=solution[:, 0], influence=solution[:, 1:], estimator=estimator, start=equation
    )


def _liml(equation: Equation) -> Equation:
    explained, least = equation.explained.T @ equation.explained, 0.0
    if equation.restrictions > 1:
        # A cause that was set outright makes X'MX singular, so the root is taken against the total.
        share = linalg.eigvalsh(explained, explained + equation.unexplained)[0]
        least = share / (1 - share)
    return _solved(equation, "liml", (explained - least * equation.unexplained)[1:])


def _jackknife(equation: Equation) -> Callable[[int, Rows], tuple[Floats, Floats]]:
    """For some rows of an experiment: the jackknife instruments, and the partialled columns."""
    exogenous, columns = equation.stage.exogenous, equation.columns
    bases, start, count = exogenous.bases, exogenous.start, exogenous.study.n_variables
    excluded, partialled, fitted = equation.stage.excluded.T, equation.partialled, equation.explained[:, 1:]

    def both(k: int, rows: Rows) -> tuple[Floats, Floats]:
        q, at = bases[k].columns(rows), slice(start[k], start[k + 1])
        values = bases[k].residuals(rows, count)[:, columns] + q @ partialled[at]
        leverage = ((q @ excluded[at]) ** 2).sum(1, keepdims=True)
        # A row with an instrument to itself, such as a judge's only case, has no fit from the other rows.
        alone = (q * q).sum(1, keepdims=True) > 1 - np.sqrt(SINGULAR)
        return (q @ fitted[at] - leverage * values[:, 1:]) / np.where(alone, np.inf, 1 - leverage), values

    return both


def _jive_products(equation: Equation) -> Floats:
    """The jackknife instruments' products with the columns, and then with themselves."""
    both, chosen = _jackknife(equation), equation.stage.experiments

    def summand(k: int, rows: Rows) -> tuple[Floats]:
        instruments, values = both(k, rows)
        return (instruments.T @ np.hstack([values, instruments]) * chosen[k],)

    return np.sum([part[0] for part in equation.stage.exogenous.study.sum_rows(summand) if part], axis=0)


def _jive(equation: Equation) -> Equation:
    return _solved(equation, "jive", _jive_products(equation)[:, : len(equation.columns)])


def with_own_errors(equation: Equation, sandwich: Sandwich) -> Equation:
    """With each row of the influence scaled, so that the `sandwich` gives the estimator's own error.

    The influence ``A⁻¹ X'P`` gives it outright for two-stage least squares, and for LIML with robust errors.
    """
    if equation.start is None or (equation.estimator == "liml" and sandwich.robust):
        return equation
    inverse, variance = equation.influence @ equation.start.influence.T, equation.residual.variance  # A⁻¹
    if equation.estimator == "liml":
        covariance = variance * inverse
    elif not sandwich.robust:
        covariance = variance * inverse @ _jive_products(equation)[:, len(equation.columns) :] @ inverse.T
    else:
        both, structural, stage = _jackknife(equation), equation.structural, equation.stage

        def scores(k: int, rows: Rows) -> Floats:
            instruments, values = both(k, rows)
            return instruments * (values @ structural)[:, None]

        meat = sandwich.factor * score_products(stage.exogenous.study, scores, stage.experiments)
        covariance = inverse @ meat @ inverse.T
    shown = (sandwich.times(equation.influence) * equation.influence).sum(1)
    scale = np.where(
        (shown > 0) & (covariance.diagonal() > 0), covariance.diagonal() / np.where(shown > 0, shown, 1), 1
    )
    return replace(equation, influence=equation.influence * np.sqrt(scale)[:, None])
