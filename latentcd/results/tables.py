"""The estimators' arrays as tables with the user's names, in the data's units."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from ..assessment.diagnostics import Diagnostic
from ..estimators.estimate import Estimate, Status, Tests
from ..graphs.order import tiers
from ..inference.wald import ratio, t_critical
from ..inference.weak_instruments import Intervals
from .setup import Setup

DECISIONS = {
    Status.EXCLUDED: "ruled out",
    Status.AGAINST_ORDER: "ruled out",
    Status.NOT_DETECTED: "not detected",
    Status.FOUND: "found",
    Status.CONFLICT: "conflict",
}
NULLS = {
    "IV estimate": "{cause} has no direct effect on {effect}",
    "OLS estimate": "{cause} has no coefficient in the least-squares fit of {effect}",
    "first-stage F": "the excluded instruments do not move {cause}",
    "partial R2": "not a test: the share of {cause}, given the controls, that the instruments explain",
    "Sanderson-Windmeijer F": "the excluded instruments do not move {cause} apart from the other causes",
    "Sargan": "every instrument acts on {effect} only through its causes",
    "Hansen J": "every instrument acts on {effect} only through its causes",
    "Durbin-Wu-Hausman F": "{effect} is not confounded with its causes, so least squares is consistent",
}


def decision(status: int) -> str:
    return DECISIONS.get(Status(status), "undetermined")


def names_at(setup: Setup, at: Ints) -> pd.Index:
    """The names of the variables at these positions."""
    return pd.Index(list(setup.labels.variables), tupleize_cols=False).take(at)


def confidence_set(tests: Tests, setup: Setup, effect: int, cause: int) -> Intervals:
    """The values of one effect that are not rejected at `alpha`."""
    unit = setup.effect_unit(effect, cause)
    accepted = tests.sets.get((effect, cause))
    if accepted is None:
        accepted = (_ends(tests, setup.alpha, (effect, cause)),)
    return tuple((float(low * unit), float(high * unit)) for low, high in accepted)


def _ends(tests: Tests, alpha: float, at: Any) -> tuple[Any, Any]:
    """The ends of the test's own set, or else of Wald's; the whole line where the test is withheld."""
    margin = t_critical(alpha, tests.df[at]) * tests.std_error[at]
    low, high = tests.estimate[at] - margin, tests.estimate[at] + margin
    own = ~np.isnan(tests.ci_low[at])
    low, high = np.where(own, tests.ci_low[at], low), np.where(own, tests.ci_high[at], high)
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)


def effects_table(tests: Tests, setup: Setup, chosen: Mask, start: int = 0) -> pd.DataFrame:
    """The `chosen` direct or total effects, by cause and then by effect. Row 0 is the variable `start`."""
    causes, effects = np.nonzero(chosen.T)
    at, unit = (effects, causes), setup.effect_unit(effects + start, causes)
    low, high = _ends(tests, setup.alpha, at)
    if tests.sets:
        for row, pair in enumerate(zip(effects.tolist(), causes.tolist(), strict=True)):
            if (accepted := tests.sets.get(pair)) is not None:
                low[row], high[row] = (accepted[0][0], accepted[-1][1]) if accepted else (np.nan, np.nan)
    return pd.DataFrame(
        {
            "cause": names_at(setup, causes),
            "effect": names_at(setup, effects + start),
            "estimate": tests.estimate[at] * unit,
            "std_error": tests.std_error[at] * unit,
            "ci_low": low * unit,
            "ci_high": high * unit,
            "p_value": tests.p_value[at].astype(float),
            "q_value": tests.q_value[at].astype(float),
        }
    )


def edges_table(estimate: Estimate, setup: Setup) -> pd.DataFrame:
    """The direct effects found, with what each rests on."""
    found, posterior = estimate.edges.found, estimate.posterior
    by_design = found if posterior is None else posterior.edges_by_design
    return effects_table(estimate.edges, setup, found).assign(basis=basis_column(by_design.T[found.T]))


def basis_column(by_design: Mask) -> pd.Series:
    return pd.Series(np.where(by_design, "design", "sparsity"), dtype=str)


def alternatives(estimate: Estimate, setup: Setup) -> dict[tuple[int, int], str]:
    """For each pair that has any, the other accounts of its covariance that fit as well."""
    found = defaultdict(list)
    for other in estimate.posterior.alternatives if estimate.posterior else ():
        name, where = setup.labels.variables[other.variable], setup.labels.experiments[other.experiment].name
        found[min(other.first, other.second), max(other.first, other.second)].append(
            f"noise in {name!r}"
            if other.experiment < 0
            else f"experiment {where} acting on {name!r} or its reading"
        )
    return {pair: " or ".join(texts) for pair, texts in found.items()}


def confounders_table(estimate: Estimate, setup: Setup) -> pd.DataFrame:
    """The confounded pairs, the most strongly correlated first."""
    tests = estimate.confounders
    by_design = tests.found if estimate.posterior is None else estimate.posterior.pairs_by_design
    return pairs_table(tests, setup, estimate.variances, by_design, alternatives(estimate, setup))


def pairs_table(
    tests: Tests,
    setup: Setup,
    variances: Floats,
    by_design: Mask,
    others: dict[tuple[int, int], str],
    start: int = 0,
) -> pd.DataFrame:
    """The same from its parts, of which row 0 is the variable `start`."""
    first, rows = np.nonzero(np.tril(tests.found, start).T)
    spread = np.sqrt(np.maximum(variances, 0), dtype=float)
    correlation = np.clip(ratio(tests.estimate[rows, first], spread[first] * spread[rows + start]), -1, 1)
    ranked = np.argsort(-abs(correlation), kind="stable")
    at = rows, first = rows[ranked], first[ranked]
    unit = setup.covariance_unit(first, second := rows + start)
    texts = [others.get(pair, "") for pair in zip(first.tolist(), second.tolist(), strict=True)]
    return pd.DataFrame(
        {
            "var1": names_at(setup, first),
            "var2": names_at(setup, second),
            "covariance": tests.estimate[at] * unit,
            "correlation": correlation[ranked],
            "std_error": tests.std_error[at] * unit,
            "p_value": tests.p_value[at].astype(float),
            "q_value": tests.q_value[at].astype(float),
            "basis": basis_column(by_design[at]),
            "alternative": pd.Series(texts, dtype=str),
        }
    )


def covariance_parts(estimate: Estimate, covariances: Floats) -> tuple[Floats, Floats]:
    """Each pair's observed covariance, and the part of it that is not due to the pair's own hidden cause."""
    if (sums := estimate.path_sums) is not None:
        return sums.covariances, sums.explained_covariances
    return covariances, covariances - estimate.confounders.estimate


def made(tests: Tests) -> Mask:
    """The pairs that have a row in `Result.tests`."""
    return tests.tested | (tests.status == Status.TOO_FEW)


def stage_table(
    name: str,
    tests: Tests,
    setup: Setup,
    first: Ints,
    rows: Ints,
    parts: tuple[Floats, Floats],
    further: Mapping[str, Floats | None],
    start: int = 0,
) -> pd.DataFrame:
    """The tests at ``[rows, first]``, with what was observed and explained. Row 0 is the variable `start`."""
    at, second = (rows, first), rows + start
    unit = setup.covariance_unit(second, first) if name == "confounder" else setup.effect_unit(second, first)
    words = np.array(
        [decision(code) if code in tuple(Status) else "" for code in range(max(Status) + 1)], object
    )
    columns = {
        "stage": pd.Series(name, index=range(len(first)), dtype=str),
        "var1": names_at(setup, first),
        "var2": names_at(setup, second),
        "observed": parts[0][at] * unit,
        "explained": parts[1][at] * unit,
        "difference": tests.estimate[at] * unit,
        "std_error": tests.std_error[at] * unit,
        "statistic": tests.statistic[at],
        "p_value": tests.p_value[at],
        "q_value": tests.q_value[at],
        "decision": pd.Series(words[tests.status[at]], dtype=str),
    }
    return pd.DataFrame(
        columns | {key: np.nan if each is None else each[at] for key, each in further.items()}
    )


def tests_table(estimate: Estimate, setup: Setup, slopes: Floats, covariances: Floats) -> pd.DataFrame:
    """Every decision in the order made: the order, the edges, then the confounders tier by tier."""

    def stage(
        name: str, tests: Tests, first: Ints, second: Ints, parts: tuple[Floats, Floats], side: int | None
    ) -> pd.DataFrame:
        further = {key: None if side is None else arrays[side] for key, arrays in estimate.evidence.items()}
        return stage_table(name, tests, setup, first, second, parts, further)

    stages = []
    if (order := estimate.order) is not None:
        causes, effects = np.nonzero(made(order).T)
        stages.append(
            stage("order", order, causes, effects, (order.estimate, np.zeros_like(order.estimate)), None)
        )
    tier = tiers(estimate.reach)
    if estimate.sequence is None:
        causes, effects = np.nonzero(made(estimate.edges).T)
    else:
        causes, effects = np.nonzero(estimate.sequence.T >= 0)
        ranked = np.lexsort((tier[causes], estimate.sequence[effects, causes]))
        causes, effects = causes[ranked], effects[ranked]
    sums = estimate.path_sums
    explained = slopes - estimate.edges.estimate if sums is None else sums.explained_slopes
    stages.append(stage("edge", estimate.edges, causes, effects, (slopes, explained), 0))
    pairs = np.array(np.nonzero(np.triu(made(estimate.confounders))))
    keys = (tier[pairs].max(0), tier[pairs].min(0)) if sums is None else (sums.sequence[*pairs],)
    first, second = pairs[:, np.lexsort(keys)]
    parts = covariance_parts(estimate, covariances)
    stages.append(stage("confounder", estimate.confounders, first, second, parts, 1))
    return pd.concat([part for part in stages if len(part)] or stages[-1:], ignore_index=True)


def diagnostics_table(diagnostics: Sequence[Diagnostic], setup: Setup) -> pd.DataFrame:
    """A row per figure, with its null hypothesis in words."""
    variables, rows = setup.labels.variables, []
    for row in diagnostics:
        effect, cause = variables[row.effect], variables[row.cause] if row.cause >= 0 else None
        unit = setup.effect_unit(row.effect, row.cause) if row.test.endswith("estimate") else 1
        changed = {
            "effect": effect,
            "cause": cause,
            "statistic": row.statistic * unit,
            "std_error": row.std_error * unit,
        }
        rows.append(
            asdict(row) | changed | {"null": NULLS[row.test].format(cause=repr(cause), effect=repr(effect))}
        )
    numbers = ["statistic", "std_error", "df", "df_resid", "p_value"]
    table = pd.DataFrame(rows, columns=["effect", "cause", "test", *numbers, "null", "note"], dtype=object)
    return table.astype(dict.fromkeys(numbers, float))
