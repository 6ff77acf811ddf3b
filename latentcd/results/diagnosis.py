"""An instrument study's diagnostics in words, and what to make of two tests that disagree."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..study.names import listed
from .screen_guides import is_large
from .sections import Section

if TYPE_CHECKING:
    from .result import Result

# Diagnostics are spelled out for at most this many coefficients; more are left to `Result.diagnostics`.
MOST_DIAGNOSED = 6
# The level of the tests of fit.
LEVEL = 0.05
OVERIDENTIFICATION = ("Sargan", "Hansen J")


def _shown(result: "Result") -> list[Any]:
    """The diagnostics, where something was pushed or shifted and could have moved too little."""
    design, tested = result.setup.design, int(result.estimate.edges.tested.sum())
    if not 0 < tested <= MOST_DIAGNOSED or not (design.pushed.any() or design.displaced.any()):
        return []
    return [] if is_large(result) or result.method == "screen" else list(result.diagnostics.itertuples())


def diagnostic_sections(result: "Result") -> list[Section]:
    """A section for each equation."""
    sections, rows = [], _shown(result)
    for effect in dict.fromkeys(row.effect for row in rows):
        own = [row for row in rows if row.effect == effect]
        if sum(row.test == "IV estimate" for row in own) == 1:  # The two F statistics are then the same.
            own = [row for row in own if row.test != "Sanderson-Windmeijer F"]
        lines = tuple(line for row in own for line in (_figure(row), _against_findings(result, row)) if line)
        sections.append(Section(f"Diagnostics of the equation for {effect}", lines))
    return sections


def _figure(row: Any) -> str:
    name = row.test if row.cause is None else f"{row.test} for {row.cause}"
    if row.note:
        return f"{name}: not computed. {row.note}"
    if row.test.endswith("estimate"):
        error = "withheld" if np.isnan(row.std_error) else f"{row.std_error:.4g}"
        return f"{name}: {row.statistic:.4g} (standard error {error})."
    if np.isnan(row.p_value):
        return f"{name}: {row.statistic:.4g}."
    law = f"F({row.df:.0f}, {row.df_resid:.0f})" if np.isfinite(row.df_resid) else f"chi-square({row.df:.0f})"
    return f"{name}: {row.statistic:.4g} on {law}, p = {row.p_value:.2g}. Null: {row.null}."


def _against_findings(result: "Result", row: Any) -> str:
    """Why a figure that looks significant is no finding; or nothing."""
    edges, pairs, alpha = result.estimate.edges, result.estimate.confounders, result.setup.alpha
    j = result.position(row.effect)
    if row.test == "IV estimate" and edges.tested[at := (j, result.position(row.cause))]:
        found = result.effect(row.cause, row.effect)
        if edges.weak[at]:
            return (
                f"Weak instruments: its {found.test} set is {found.confidence_set} (p = {found.p_value:.2g})."
            )
        if row.p_value < alpha and found.decision == "not detected":
            return (
                f"It is not among the findings: its {found.test} test has p = {found.p_value:.2g}, and "
                f"q = {found.q_value:.2g} once the number of tests is allowed for."
            )
    if row.test == "Durbin-Wu-Hausman F" and row.p_value < alpha and not pairs.found[j].any():
        return (
            "So least squares is in doubt, though no one hidden cause was established: feedback, noise in a "
            "reading or an invalid instrument would show here too."
        )
    return ""


def with_overidentification(result: "Result", verdict: list[str]) -> list[str]:
    """The `verdict` on the fit, and what to make of an equation's J test that says the opposite."""
    overall = result.details.checks[0]
    rows = [row for row in _shown(result) if row.test in OVERIDENTIFICATION and not row.note]
    rejecting = [row for row in rows if row.p_value < LEVEL]
    if overall.failed and rows and not rejecting:
        return [*verdict, f"The {rows[0].test} test below does not reject, but it looks at less."]
    if overall.failed or not rejecting:
        return verdict
    worst = min(rejecting, key=lambda row: row.p_value)
    doubt = (
        f"The instruments in the equation for {listed(row.effect for row in rejecting)} are in doubt: the "
        f"{worst.test} test rejects them (p = {worst.p_value:.2g}). One may act on the outcome directly."
    )
    if np.isnan(overall.p_value):
        return [doubt, overall.reason]
    caveat = (
        "That is a large-sample test of one equation. Allowing for the sample's size and the number of "
        f"tests, the evidence is weaker (p = {overall.p_value:.2g})."
    )
    return [doubt, caveat, *verdict[1:]]
