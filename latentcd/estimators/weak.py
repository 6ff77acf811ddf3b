"""Tests of an equation's coefficients: Wald where the instruments are strong, Anderson-Rubin where not."""

import numpy as np

from ..arrays import Floats, Mask
from ..inference import anderson_rubin
from ..inference.allowance import SLOPE_KURTOSIS
from ..inference.anderson_rubin import WHOLE_LINE
from ..inference.noise import Noise, noises
from ..inference.wald import f_critical, f_tail, ratio
from .decisions import enter
from .equations import Equation, span
from .estimate import Tests

# Below this conditional first-stage F, a 5% Wald test with one instrument can reject a true null more than
# 10% of the time (Stock and Yogo, 2005). The usual rule of 10 bounds the bias only.
WEAK_F = 16.38
# With many causes the Anderson-Rubin set is lost as soon as any one of them is weak, so the usual rule holds.
WEAK_F_OF_MANY = 10
# The robust first-stage F costs a pass over the rows, so it is computed for equations with this few causes,
# and only if the classical one is under `SURELY_STRONG`. Elsewhere the coefficient's design effect stands in.
FEW_CAUSES = 5
SURELY_STRONG = 200
# The exact robust set solves an eigenproblem of twice this size.
FEW_INSTRUMENTS = 50


def enter_equation(tests: Tests, equation: Equation, noise: Noise, alpha: float) -> None:
    """Fill the equation's row of `tests`."""
    projection, causes = equation.projection, equation.causes
    if not len(causes):
        return
    variance, df = noise.variance(projection.widen(equation.influence))
    row = (projection.effect, causes)
    enter(tests, row, equation.coefficients, variance, df)
    design_effect = np.maximum(ratio(variance, equation.residual.variance * np.diag(equation.bread)), 1)
    strength = equation.strength / design_effect
    robust = noise.allowance.trust.any()
    if robust and len(causes) <= FEW_CAUSES and (strength < SURELY_STRONG).any() and not equation.lost.any():
        strength = np.fmin(equation.strength, robust_strength(equation)[0])
    weak = (strength < (WEAK_F if len(causes) <= FEW_CAUSES else WEAK_F_OF_MANY)) & ~np.isnan(
        variance
    ) | equation.lost
    if not weak.any():
        return
    if equation.lost.any() or projection.first_stage_df < 1:
        statistics, sets = np.zeros(len(causes)), [WHOLE_LINE] * int(weak.sum())
    elif (
        robust
        and len(causes) == 1
        and projection.n_instruments <= min(FEW_INSTRUMENTS, df[0] / SLOPE_KURTOSIS - 1)
    ):
        statistics, sets, df = _exact_robust(equation, alpha)
    else:
        df = np.minimum(df, projection.first_stage_df)
        statistics, sets = _constant_variance(equation, weak, design_effect if robust else 1.0, df, alpha)
    at = (projection.effect, causes[weak])
    restrictions = max(equation.spare_instruments, 1)
    tests.statistic[at] = (np.sign(equation.coefficients) * np.sqrt(statistics * restrictions))[weak]
    tests.p_value[at] = f_tail(statistics, restrictions, df)[weak]
    tests.estimate[projection.effect, causes[equation.lost]] = np.nan
    tests.std_error[projection.effect, causes[equation.lost]] = np.inf
    tests.sets.update(zip(((projection.effect, int(i)) for i in causes[weak]), sets, strict=True))


def robust_f(equation: Equation, combinations: Floats, spaces: list[Floats]) -> tuple[Floats, Floats]:
    """Wald F ratios, and their degrees of freedom, that each combination is unrelated to its instruments.

    A ratio is NaN if there are too few clusters for so many instruments.
    """
    projection = equation.projection
    stages = [projection.first_stage(weights) for weights in combinations]
    results = []
    for stage, space, noise in zip(stages, spaces, noises(projection.sources, stages), strict=True):
        covariance, df = noise.covariance(projection.widen(space))
        scores = space @ projection.explained @ stage.weights
        if not noise.allowance.supports(len(space), df):
            results.append((np.nan, df))
        elif stage.variance < 1e-12:
            results.append((np.inf, df))
        else:
            results.append((scores @ np.linalg.lstsq(covariance, scores)[0] / len(space), df))
    return np.array(results)[:, 0], np.array(results)[:, 1]


def robust_strength(equation: Equation) -> tuple[Floats, Floats]:
    """Each cause's conditional first-stage F with the study's kind of errors, and its degrees of freedom."""
    projection = equation.projection
    spaces = []
    for at in range(len(equation.causes)):
        others = span(projection.instruments @ projection.explained[:, np.delete(equation.causes, at)])
        spaces.append(span(np.eye(len(others)) - others @ others.T, 0.5).T @ projection.instruments)
    return robust_f(equation, equation.conditional, spaces)


def _exact_robust(equation: Equation, alpha: float) -> tuple[Floats, list[anderson_rubin.Intervals], Floats]:
    projection = equation.projection
    outcome, regressor = np.eye(len(equation.weights))[[projection.effect, equation.causes[0]]]
    residuals = [projection.first_stage(outcome - b * regressor) for b in (-1, 0, 1)]
    space, count = projection.widen(projection.instruments), projection.n_instruments
    (below, df), (centre, _), (above, _) = (
        noise.covariance(space) for noise in noises(projection.sources, residuals)
    )
    # The Wald form rejects too often in small samples. Hotelling's law, with the degrees of freedom that a
    # robust covariance really has, mends that.
    df = max(df / SLOPE_KURTOSIS, count)
    widened = df / (df - count + 1)
    statistic, accepted = anderson_rubin.robust(
        projection.instruments @ projection.explained @ outcome,
        projection.instruments @ projection.explained @ regressor,
        lambda b: widened * (centre + b * (above - below) / 2 + b * b * ((above + below) / 2 - centre)),
        df - count + 1,
        alpha,
    )
    return np.array([statistic]), [accepted], np.array([df - count + 1])


def _constant_variance(
    equation: Equation, weak: Mask, design_effect: Floats | float, df: Floats, alpha: float
) -> tuple[Floats, list[anderson_rubin.Intervals]]:
    projection = equation.projection
    columns = np.append(projection.effect, equation.causes)
    explained = projection.explained[:, columns]
    try:
        test = anderson_rubin.ConstantVariance(
            explained.T @ explained,
            projection.unexplained[np.ix_(columns, columns)],
            equation.spare_instruments,
            projection.first_stage_df,
        )
    except np.linalg.LinAlgError:
        # The equation fits its experiments exactly, which leaves nothing to measure the noise by.
        return np.zeros(len(weak)), [WHOLE_LINE] * int(weak.sum())
    critical = f_critical(alpha, equation.spare_instruments, df) * design_effect
    return test.statistics() / design_effect, [test.set(int(i), critical[i]) for i in np.flatnonzero(weak)]
