"""`Result.effect`: a direct, a total or an indirect effect, each with its confidence set."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..arrays import Mask
from ..assessment.mediation import Error, coefficient_error, covariance, path_error, slope_error
from ..designs.reasons import reason
from ..estimators.estimate import Status
from ..graphs.order import closure
from ..inference.wald import ratio, t_critical, two_sided
from ..study.names import suggestion
from . import tables
from .effect import ConfidenceSet, Effect
from .textbook import NotRefitted, Textbook

if TYPE_CHECKING:
    from .result import Result

EffectKind = Literal["direct", "indirect", "total"]
KINDS = get_args(EffectKind)


def find_effect(result: "Result", i: int, j: int, kind: EffectKind) -> Effect:
    """The effect of variable i on variable j."""
    if kind not in KINDS:
        raise ValueError(f"{kind!r} is not a kind of effect. {suggestion(kind, KINDS)}")
    if kind == "indirect":
        return _indirect(result, i, j)
    names, tests = result.variables, result.estimate.edges if kind == "direct" else result.totals
    status = tests.status[j, i]
    if status <= Status.AGAINST_ORDER:
        return _ruled_out(result, i, j, kind)
    if Status.NEVER_FREE <= status < Status.WEAK or status == Status.LOOP:
        if kind == "total" and status == Status.MEDIATOR:
            why = f"no experiment moves {names[i]!r} alone and leaves free all that may lie between the two"
        else:
            why = reason(tests.status, tests.blame, j, i, names)
        raise ValueError(f"The {kind} effect of {names[i]!r} on {names[j]!r} is undetermined: {why}.")
    if np.isnan(tests.estimate[j, i]):
        result.require_all_pairs(
            f"The {kind} effect of {names[i]!r} on {names[j]!r} ({tables.decision(status)})"
        )
    posterior, unit = result.estimate.posterior, result.setup.effect_unit(j, i)
    by_design = posterior is None or kind == "total" or posterior.edges_by_design[j, i]
    accepted = ConfidenceSet(tables.confidence_set(tests, result.setup, j, i))
    return Effect(
        cause=names[i],
        effect=names[j],
        estimate=float(tests.estimate[j, i] * unit),
        std_error=float(tests.std_error[j, i] * unit),
        ci_low=accepted[0][0] if accepted else np.nan,
        ci_high=accepted[-1][1] if accepted else np.nan,
        p_value=float(tests.p_value[j, i]),
        q_value=float(tests.q_value[j, i]),
        confidence_set=accepted,
        test=tests.name((j, i)),
        decision=tables.decision(status),
        basis="design" if by_design else "sparsity",
        estimator=result.estimate.estimators.get(j, "2sls")
        if result.method == "iv" and kind == "direct"
        else "",
        kind=kind,
    )


def _ruled_out(result: "Result", i: int, j: int, kind: EffectKind) -> Effect:
    names, zero = result.variables, ConfidenceSet([(0.0, 0.0)])
    return Effect(names[i], names[j], 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, zero, "none", "ruled out", kind=kind)


def _indirect(result: "Result", i: int, j: int) -> Effect:
    """The total effect T less the direct one D, with the variance ``Var T + Var D - 2 Cov(T, D)``.

    Where either set is far from Wald's, or the covariance is not to be had, the set is that of all
    differences between the two sets.
    """
    edges, reach = result.estimate.edges, possible_paths(result)
    if not np.delete(reach[j] & reach[:, i], [i, j]).any():
        return _ruled_out(result, i, j, "indirect")
    total, direct = find_effect(result, i, j, "total"), find_effect(result, i, j, "direct")
    if direct.test == "none":
        return replace(total, kind="indirect")
    estimate, correlation = total.estimate - direct.estimate, _correlation(result, i, j)
    shared = (-1 if np.isnan(correlation) else correlation) * total.std_error * direct.std_error
    error, p_value = np.sqrt(max(total.std_error**2 + direct.std_error**2 - 2 * shared, 0)), np.nan
    if np.isnan(correlation) or edges.weak[j, i] or result.totals.weak[j, i]:
        low, high, test = (
            total.ci_low - direct.ci_high,
            total.ci_high - direct.ci_low,
            "difference of two sets",
        )
    else:
        df = min(edges.df[j, i], result.totals.df[j, i])
        margin, test = float(t_critical(result.setup.alpha, df)) * error, "Wald"
        low, high, p_value = (
            estimate - margin,
            estimate + margin,
            float(two_sided(ratio(estimate, error), df)),
        )
    decision = (
        "found" if low > 0 or high < 0 else "not detected" if np.isfinite(high - low) else "undetermined"
    )
    return Effect(
        total.cause, total.effect, estimate, float(error), float(low), float(high), p_value, np.nan,
        ConfidenceSet([(float(low), float(high))]), test, decision, direct.basis, kind="indirect",
    )  # fmt: skip


def possible_paths(result: "Result") -> Mask:
    """``[j, i]``: the edges that are not ruled out lead from i to j."""
    return closure(result.estimate.edges.status > Status.AGAINST_ORDER)


def error_of_total(book: Textbook, i: int, j: int) -> Error | None:
    """The error of a total effect, by whichever of its two formulas gave the estimate."""
    reach, total = possible_paths(book.result), book.result.totals.estimate[j, i]
    return slope_error(book.exogenous, reach, j, i, total) or path_error(book.fits, len(reach), j, i, total)


def _correlation(result: "Result", i: int, j: int) -> float:
    """That of the total and the direct effect's errors, or NaN.

    Where the method selected the causes, it is taken from the two-stage fit on those that were found. A
    direct effect that is more precise than that fit rests on it only by the share of their variances.
    """
    kept = None
    if result.method != "iv" or result.estimate.screened:
        kept = result.estimate.edges.found.copy()
        kept[j, i] = True
    try:
        book = Textbook.of(result, "effect", kept)
    except NotRefitted:
        return np.nan
    if not book.identification.identified[j, i] or (total := error_of_total(book, i, j)) is None:
        return np.nan
    (first, shared), (_, second) = covariance(
        book.fits[j], [total, coefficient_error(book.fits[j], book.pick(j, i))]
    )
    if not (first > 0 and second > 0):
        return np.nan
    share = 1 if kept is None else min(result.estimate.edges.std_error[j, i] ** 2 / second, 1)
    return float(np.clip(shared * np.sqrt(share / (first * second)), -1, 1))
