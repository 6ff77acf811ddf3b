"""`Result.sensitivity`: how far an assumption may fail before a finding does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq, newton

from ..arrays import Floats
from ..assessment.exclusion import without_direct_effect
from ..assessment.mediation import Correlated, path_error
from ..assessment.regressions import coordinates, instrument_columns
from ..estimators import two_stage
from ..estimators.two_stage.coefficients import edge_tests
from ..estimators.two_stage.equation import FirstStage
from ..estimators.two_stage.system import fit_equations
from ..study.exogenous import Role
from ..study.names import Name, suggestion
from . import tables
from .details import Details
from .mediation import EffectKind, error_of_total, find_effect, possible_paths
from .textbook import Textbook

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .result import Result

CORRELATIONS = np.linspace(-0.9, 0.9, 37).round(2)
# Direct effects are tried at these multiples of the one that would explain the whole estimate.
MULTIPLES = np.linspace(-0.5, 1.5, 21).round(2)


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity:
    """An effect, as a function of how far one assumption fails.

    Attributes
    ----------
    violation
        What is varied, in words. It is zero under the assumption.
    table
        `estimate`, `std_error`, `ci_low` and `ci_high`, after the violation's size. That column is `rho` for
        a correlation of two errors, and `direct_effect` for an effect of the instruments.
    breakdown
        The violation at which the confidence set comes to hold zero. It is 0 if it does already.
    zero_at
        The violation at which the estimate is zero.
    """

    cause: Name
    effect: Name
    kind: str
    violation: str
    table: pd.DataFrame
    breakdown: float
    zero_at: float
    alpha: float

    def plot(self, *, ax: "Axes | Figure | None" = None) -> "Axes":
        """Draw the estimate and its confidence band against the violation."""
        from .plots.fonts import fonts_for
        from .plots.sensitivity import plot_sensitivity

        with fonts_for([self.cause, self.effect, self.violation]):
            return plot_sensitivity(self, ax)

    def __repr__(self) -> str:
        finding, level = f"The {self.kind} effect of {self.cause!r} on {self.effect!r}", f"{self.alpha:.3g}"
        if not self.breakdown:
            return (
                f"{finding} is not significant at level {level} as it stands. Its estimate is zero if "
                f"{self.violation} is {self.zero_at:.3g}."
            )
        return (
            f"{finding} stops being significant at level {level} if {self.violation} is "
            f"{self.breakdown:.3g}. Its estimate is zero if that is {self.zero_at:.3g}."
        )


def sensitivity(
    result: "Result", i: int, j: int, kind: EffectKind | None, through: Name, values: Sequence[float] | None
) -> Sensitivity:
    """See `Result.sensitivity`."""
    book, names = Textbook.of(result, "sensitivity"), result.variables
    if result.method != "iv" or result.estimate.screened:
        book = Textbook.of(_by_instruments(book), "sensitivity")
    parents = np.flatnonzero(book.identification.residuals[j]).tolist()
    mediators = [p for p in parents if p != i and possible_paths(book.result)[p, i]]
    if through is None and (candidates := [i] if i in parents and not mediators else mediators):
        if len(candidates) > 1:
            raise ValueError(
                f"Several mediators were stated to be unconfounded with {names[j]!r}. Name one, as in "
                f"through={names[candidates[0]]!r}."
            )
        through = names[candidates[0]]
    if through in (names[p] for p in parents):
        p = result.position(through)
        return _correlated(book, i, j, p, kind or ("indirect" if p in mediators else "direct"), values)
    if kind not in (None, "direct"):
        raise ValueError(f"Only the direct effect is varied against the instruments; got kind={kind!r}.")
    return _not_excluded(book, i, j, through, values)


def _by_instruments(book: Textbook) -> "Result":
    """The result of ``method="iv"`` on the same rows, for which the formulas hold."""
    result, details = book.result, book.result.details
    assert isinstance(details, Details)
    estimate = two_stage.fit(book.exogenous, details.constraints, book.identification, details.alpha)
    details = replace(details, sources=book.exogenous, estimate=estimate, joint=None)
    return replace(result, setup=replace(result.setup, method="iv"), estimate=estimate, details=details)


def _finished(
    result: "Result", pair: tuple[int, int], kind: str, violation: str, column: str,
    at: Callable[[float], tuple[float, ...]], values: Any, zero_at: float,
) -> Sensitivity:  # fmt: skip
    """`at` gives a row of the table, and then a number that is positive while zero is rejected."""
    table = pd.DataFrame(
        [(value, *at(value)[:4]) for value in np.asarray(values, float).tolist()],
        columns=[column, "estimate", "std_error", "ci_low", "ci_high"],
    )
    breakdown = 0.0 if not at(0.0)[4] > 0 else zero_at
    if breakdown and at(zero_at)[4] < 0:
        breakdown = brentq(lambda value: at(value)[4], 0, zero_at, xtol=1e-7 * abs(zero_at))
    cause, effect = (result.variables[each] for each in pair)
    return Sensitivity(cause, effect, kind, violation, table, breakdown, zero_at, result.setup.alpha)


def _correlated(book: Textbook, i: int, j: int, p: int, kind: EffectKind, values: Any) -> Sensitivity:
    """Against the correlation of the errors of p and j (Imai, Keele and Yamamoto 2010)."""
    result, names = book.result, book.result.variables
    values = CORRELATIONS if values is None else np.asarray(values, float)
    if not (abs(values) < 1).all():
        raise ValueError("`values` are correlations here, and must lie strictly between -1 and 1.")
    found, unit = find_effect(result, i, j, kind), result.setup.effect_unit(j, i)
    weights, rest = book.pick(j, i), error_of_total(book, i, j) if kind == "indirect" else []
    if rest is None:  # A total effect that pools several estimates errs about as their sum over paths does.
        rest = path_error(book.fits, len(names), j, i, None) or []
    curve = None
    if kind != "total" and found.test != "none":
        curve = Correlated.of(book.fits, j, p, -weights if kind == "indirect" else weights, rest)
    if curve is None or np.isclose(curve.loading, 0):
        raise ValueError(
            f"The {kind} effect of {names[i]!r} on {names[j]!r} does not rest on {names[p]!r} being "
            f"unconfounded with {names[j]!r}."
        )
    # The error and the interval are the reported ones at zero, and grow from there as the delta method says.
    reach = np.array([found.ci_low, found.ci_high]) - found.estimate

    def at(rho: float) -> tuple[float, ...]:
        bias, variance = curve.at(np.array([rho, 0.0]))
        estimate, growth = found.estimate - bias[0] * unit, np.sqrt(variance[0] / variance[1])
        low, high = estimate + growth * reach
        return estimate, found.std_error * growth, low, high, low if found.estimate > 0 else -high

    violation = f"the correlation of the errors of {names[p]!r} and {names[j]!r}"
    return _finished(
        result, (i, j), kind, violation, "rho", at, values, curve.correlation_for(found.estimate / unit)
    )


def _not_excluded(book: Textbook, i: int, j: int, through: Name, values: Any) -> Sensitivity:
    """Against a direct effect on j of one instrument, or of all in proportion to their effects on i."""
    result, names, exogenous = book.result, book.result.variables, book.exogenous
    found, usable = find_effect(result, i, j, "direct"), book.identification.usable[j]
    every = [each for each, use in zip(instrument_columns(exogenous), usable, strict=True) if use]
    treated = exogenous.study.design.treated
    doubted = {
        book.name(z): z for z in every if z.column >= len(names) or (z.column < 0 and treated[z.experiment])
    }
    if found.test == "none" or not doubted or exogenous.study.design.randomized[:, i].all():
        why = "is ruled out" if found.test == "none" else "rests on randomization alone"
        raise ValueError(
            f"The direct effect of {names[i]!r} on {names[j]!r} {why}, so there is nothing to vary."
        )
    if through is None and len(doubted) == 1:
        (through,) = doubted
    if through is None:
        stage = FirstStage.of(exogenous, j, usable)
        direction = stage.project(stage.partialled(np.array([i])))[:, 0] * result.setup.scale[i]
        violation = (
            f"the instruments' direct effect on {names[j]!r}, per unit by which they move {names[i]!r},"
        )
    elif through in doubted:
        direction = coordinates(exogenous, [doubted[through]])[:, 0] * book.unit(doubted[through])
        violation = f"the direct effect of {through!r} on {names[j]!r}"
    else:
        raise ValueError(
            f"{through!r} is no instrument in the equation of {names[j]!r}, and no cause that was stated "
            f"to be unconfounded with it. {suggestion(through, doubted)}"
        )
    direction, unit = direction / result.setup.scale[j], result.setup.effect_unit(j, i)

    @cache
    def at(size: float) -> tuple[float, ...]:
        changed = without_direct_effect(exogenous, j, size * direction)
        fits = fit_equations(changed, book.identification, None, book.fits[j].equation.estimator)
        tests = edge_tests(book.identification, {j: fits[j]}, None, result.setup.alpha)
        accepted = tables.confidence_set(tests, result.setup, j, i) or ((np.nan, np.nan),)
        ends, significant = (accepted[0][0], accepted[-1][1]), result.setup.alpha - tests.p_value[j, i]
        return tests.estimate[j, i] * unit, tests.std_error[j, i] * unit, *ends, significant

    zero_at = _root(lambda size: at(size)[0], _slope(book, i, j, direction) * unit)
    return _finished(
        result,
        (i, j),
        "direct",
        violation,
        "direct_effect",
        at,
        np.sort(zero_at * MULTIPLES) + 0.0 if values is None else values,
        zero_at,
    )


def _slope(book: Textbook, i: int, j: int, direction: Floats) -> float:
    """How far the two-stage estimate falls per unit of direct effect."""
    equation = book.fits[j].equation.two_stage
    plain = equation.stage.exogenous.role != Role.EXTRA
    return float(book.pick(j, i) @ equation.influence[:, plain] @ direction)


def _root(estimate: Callable[[float], float], slope: float) -> float:
    """Where the estimate is zero. Only that of LIML is not linear in the direct effect."""
    return float(newton(estimate, 0.0, x1=estimate(0.0) / slope, tol=1e-12, rtol=1e-8, disp=False))
