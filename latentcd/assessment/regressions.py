r"""The four regressions of a paper's table: first stage, reduced form, least squares and the IV fit.

For :math:`y = X β + W γ + u` with excluded instruments Z, these are X on Z and W, y on Z and W, y on X and W,
and the equation as it was fitted. There :math:`\hat γ = W^+ (y - X \hat β)`, so the influence function of
:math:`\hat γ` is :math:`W^+` less :math:`W^+ X` times that of :math:`\hat β`. All use the rows of the
experiments that leave y free, and the study's weights and kind of errors.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..estimators.two_stage.equation import pseudo_inverse
from ..estimators.two_stage.system import Fit
from ..inference.contrasts import SINGULAR
from ..inference.sandwich import Residual, Sandwich, sandwiches
from ..study.exogenous import ExogenousBasis, Role


class Regressor(NamedTuple):
    """A `column` of an experiment's block, or with -1 the experiment's indicator.

    `experiment` is -1 for what all experiments share: the variables, the controls and the intercept.
    """

    experiment: int
    column: int


INTERCEPT = Regressor(-1, -1)


class Regression(NamedTuple):
    """The coefficients of the variable `outcome`, NaN where one is open, and their influence functions."""

    outcome: int
    regressors: Sequence[Regressor]
    coefficients: Floats
    influence: Floats
    sandwich: Sandwich


def instrument_columns(exogenous: ExogenousBasis) -> list[Regressor]:
    """What each of the `Instruments` is."""
    study, found = exogenous.study, []
    for k, block in enumerate(study.blocks):
        own = [*np.flatnonzero(study.design.randomized[k]), *range(len(study.scatter), len(block.mean))]
        found += [Regressor(k, int(column)) for column in own + [-1] * int(study.design.compared[k])]
    return found


def coordinates(exogenous: ExogenousBasis, regressors: Sequence[Regressor]) -> Floats:
    """A column for each regressor: its coordinates on the basis. One experiment's own are centred there."""
    columns, shared = (
        np.zeros((len(exogenous), len(regressors))),
        np.hstack([exogenous.variables, exogenous.controls]),
    )
    study = exogenous.study
    for column, (k, at) in zip(columns.T, regressors, strict=True):
        if at < 0:
            column[:] = exogenous.constant * ((exogenous.experiment == k) | (k < 0))
        elif k < 0:
            column[:] = shared[:, at]
        else:
            randomized = np.flatnonzero(study.design.randomized[k])
            place = np.searchsorted(randomized, at) + max(at - len(study.scatter), 0)
            column[(exogenous.experiment == k) & (exogenous.role == Role.SET)] = exogenous.bases[
                k
            ].instruments[:, place]
    return columns


def regressions(fit: Fit, plain: ExogenousBasis, usable: Mask) -> tuple[list[Regression], list[Regression]]:
    """The first stages of the causes that were not set outright; and the reduced form, OLS and IV.

    `plain` is the basis without the residuals that the `fit` may take as instruments, and `usable` marks the
    equation's excluded instruments.
    """
    equation, study, instruments = fit.equation, plain.study, plain.instruments
    j, causes, experiments = equation.stage.effect, equation.causes, equation.stage.experiments
    every, shared = instrument_columns(plain), instruments.experiment[usable & instruments.is_mean]
    reference = shared[np.argsort(study.design.treated[shared], kind="stable")[:1]]
    if not len(reference):
        reference = np.flatnonzero(experiments)[:1]
    own = [k for k in np.flatnonzero(experiments).tolist() if k not in shared and k not in reference]
    excluded = [each for each, use in zip(every, usable, strict=True) if use and each != (reference[0], -1)]
    aside = ~usable & ~instruments.is_mean & experiments[instruments.experiment]
    included = [
        *(every[at] for at in np.flatnonzero(aside)),
        *(Regressor(-1, at) for at in range(study.n_variables, len(study.scatter))),
        *(Regressor(k, -1) for k in own),
        INTERCEPT,
    ]
    endogenous = [Regressor(-1, i) for i in causes.tolist()]
    staged = [i for i in causes.tolist() if not study.design.cut[experiments, i].all()]
    *first, reduced = _least_squares(plain, experiments, [*staged, j], excluded + included)
    extra = dict.fromkeys(np.flatnonzero(experiments).tolist(), np.eye(study.n_variables)[:, causes])
    ols = _least_squares(ExogenousBasis(study, instruments, extra), experiments, [j], endogenous + included)

    exogenous = equation.stage.exogenous
    operator, open_ = _operator(exogenous, experiments, included)[1:]
    slopes = operator @ exogenous.variables[:, equation.columns]
    coefficients = np.append(equation.coefficients, np.where(open_, np.nan, slopes @ equation.structural))
    influence = np.vstack([equation.influence, operator - slopes[:, 1:] @ equation.influence])
    return first, [reduced, *ols, Regression(j, endogenous + included, coefficients, influence, fit.sandwich)]


def _operator(
    exogenous: ExogenousBasis, experiments: Mask, regressors: Sequence[Regressor]
) -> tuple[Floats, Floats, Mask]:
    """The regressors' coordinates in some experiments, their pseudo-inverse, and the open coefficients."""
    live = experiments[exogenous.experiment]
    design = coordinates(exogenous, regressors) * live[:, None]
    operator, open_ = pseudo_inverse(design, SINGULAR * float(experiments @ exogenous.sizes) ** 0.5)
    return design, operator * live, open_


def _least_squares(
    exogenous: ExogenousBasis,
    experiments: Mask,
    outcomes: Sequence[int] | Ints,
    regressors: Sequence[Regressor],
) -> list[Regression]:
    """Ordinary least squares on `regressors` that lie in the basis."""
    study = exogenous.study
    design, operator, open_ = _operator(exogenous, experiments, regressors)
    values = exogenous.variables[:, outcomes] * experiments[exogenous.experiment, None]
    coefficients = operator @ values
    gaps, spent = (
        values - design @ coefficients,
        round(np.trace(operator @ design)) + experiments @ study.absorbed_df,
    )
    squares = np.diag(exogenous.residual_products(experiments, np.array(outcomes))).clip(0) + (gaps**2).sum(0)
    df, identity = experiments @ exogenous.sizes - spent, np.eye(study.n_variables)
    residuals = [
        Residual(identity[i], gap, experiments, spent, total / df if df > 0 else np.nan)
        for i, gap, total in zip(outcomes, gaps.T, squares, strict=True)
    ]
    return [
        Regression(i, regressors, np.where(open_, np.nan, each), operator, meat)
        for i, each, meat in zip(outcomes, coefficients.T, sandwiches(exogenous, residuals), strict=True)
    ]
