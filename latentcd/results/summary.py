"""A result on one page: failed checks, what was learned, the design, the findings, flaws and caveats."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..estimators.estimate import Status
from ..estimators.identification import find_inputs
from ..study.names import listed
from .checks import describe_checks
from .diagnosis import diagnostic_sections, with_overidentification
from .flaws import NONE_FOUND, describe_flaws, flaws_in_brief
from .gaps import describe_groups
from .prose import Text, counted, joined
from .readouts import describe_readouts
from .screen_guides import is_large, is_screen, is_unreplicated
from .screen_summary import finding_sections, guide_sections, response_sections
from .sections import Section
from .unsettled import describe_gaps, suggest_experiment

if TYPE_CHECKING:
    from .result import Result

MOST_ROWS, MOST_OF_A_KIND = 30, 3
DOES_NOT_FIT = "THE MODEL DOES NOT FIT"
METHODS = {
    "paths": "the thesis's tests of differences along the partial order",
    "iv": "two-stage least squares for every equation",
    "joint": "one likelihood for all experiments",
    "screen": "each variable's equation on its own, allowing for the flaws of the experiments",
}


class Summary(Text):
    """The summary as plain text; in a notebook it shows with real tables."""

    sections: list[Section]

    @classmethod
    def of(cls, sections: list[Section]) -> "Summary":
        blocks = []
        for section in sections:
            lines = [*section.lines]
            if section.table is not None and len(section.table):
                lines += section.table.to_string(index=False, float_format=_number, na_rep="").splitlines()
            blocks.append("\n  ".join([section.title, *(line.rstrip() for line in lines)]))
        summary = cls("\n\n".join(blocks))
        summary.sections = sections
        return summary

    def _repr_html_(self) -> str:
        parts = []
        for section in self.sections:
            parts += [
                f"<h4>{escape(section.title)}</h4>",
                *(f"<p>{escape(line)}</p>" for line in section.lines),
            ]
            if section.table is not None and len(section.table):
                parts.append(section.table.to_html(index=False, float_format=_number, na_rep="", escape=True))
        # These two classes keep a notebook from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _number(value: float) -> str:
    return f"{value:.4g}"


def summarise(result: "Result") -> Summary:
    checks = check_sections(result)
    alarm = [checks.pop(0)] if checks[0].title == DOES_NOT_FIT else []
    first, design = Section("In short", tuple(headlines(result))), design_section(result)
    limits = [*flaw_sections(result), _undetermined(result)]
    if is_screen(result):
        told = [*guide_sections(result), *response_sections(result), *finding_sections(result)]
        return Summary.of([*alarm, first, *told, *limits, design, *checks])
    return Summary.of([*alarm, first, design, *_finding_sections(result), *limits, *checks])


def _finding_sections(result: "Result") -> list[Section]:
    findings = [
        _findings("Direct effects found", result.edges, "edges"),
        _findings("Pairs that share a hidden cause", result.confounders, "confounders"),
    ]
    if len(result.total_only):
        title = "Total effects found, where the direct effect is undetermined"
        findings.insert(1 if len(result.edges) else 0, _findings(title, result.total_only, "total_only"))
    return findings


def headlines(result: "Result") -> list[str]:
    """What was learned, and then what qualifies it."""
    edges, pairs, totals = result.edges, result.confounders, result.total_only
    counts = {
        "direct effect": len(edges),
        "total effect": len(totals),
        "confounded pair": len(pairs),
        "link": len(result.extras.linked),
    }
    endings = {"total effect": " that may or may not be direct", "link": " of undetermined kind"}
    found = joined(counted(count, noun) + endings.get(noun, "") for noun, count in counts.items() if count)
    lines = [f"Found {found}." if found else "No effect and no hidden cause was found."]
    if any(result.n_undetermined):
        lines[0] += " Some links are undetermined, and may or may not be there."
    if sparse := sum((table["basis"] == "sparsity").sum() for table in (edges, pairs)):
        lines.append(
            f"Sparsity, and not the design, is the basis of {counted(sparse, 'finding')}: this is the "
            "simplest account of the data, and a denser model could differ."
        )
    return lines + describe_readouts(result.setup) + flaws_in_brief(result)


def flaw_sections(result: "Result") -> list[Section]:
    """The flaws of the experiments, if the method looks for any."""
    if flaws := describe_flaws(result):
        told = [flaw for flaw in flaws if not (flaw.of_guides and is_screen(result))]
        lines = [f"{'Those' if told else 'Only those'} of single interventions, which are told above."] * (
            len(told) < len(flaws)
        )
        return [Section("Flaws found and allowed for", (*(flaw.sentence for flaw in told), *lines))]
    if result.estimate.posterior is None or is_unreplicated(result):
        return []
    return [Section("Flaws found: none", (NONE_FOUND,))]


def check_sections(result: "Result") -> list[Section]:
    """The diagnostics, the tests of fit, which come first if they failed, and the notes."""
    failed = any(check.failed for check in result.details.checks)
    verdict = tuple(
        with_overidentification(result, describe_checks(result.details.checks, result.setup.labels))
    )
    sections = diagnostic_sections(result)
    sections.insert(
        0 if failed else len(sections), Section(DOES_NOT_FIT if failed else "Fit of the model", verdict)
    )
    return [*sections, Section("Notes", (*_caveats(result), *result.setup.notes))]


def design_section(result: "Result") -> Section:
    """The study as it was understood, with the rows used and left out."""
    setup, labels, knowledge = result.setup, result.setup.labels, result.setup.knowledge
    used, left_out = (
        sum(getattr(sample, part) for sample in labels.experiments) for part in ("used", "left_out")
    )
    reasons = {
        "for missing values" + " or zero weight" * (labels.weights is not None): left_out - labels.singletons,
        "for being alone in a level of a categorical control": labels.singletons,
    }
    why = joined(f"{count:,} left out {reason}" for reason, count in reasons.items() if count)
    how = "instrumental variables for every equation" if result.estimate.estimators else METHODS[setup.method]
    lines = [
        f"{counted(len(result.variables), 'variable')}: {listed(result.variables, 12)}.",
        f"{used:,} of {counted(used + left_out, 'row')} used, "
        f"from {counted(len(labels.experiments), 'experiment')}" + (f"; {why}." if left_out else "."),
        f"Method: {setup.method}, {how}.",
        f"Errors: {setup.describe_errors()}. False discovery rate: {setup.alpha:g}.",
    ]
    lines += result.estimate.notes
    if inputs := [labels.variables[i] for i in np.flatnonzero(find_inputs(setup.design))]:
        lines.append(
            f"Inputs, which every experiment sets, so that their causes play no part: {listed(inputs, 20)}."
        )
    if labels.controls:
        lines.append(f"Controls: {listed(labels.controls, 20)}.")
    if labels.factors:
        lines[-1] += f" Each level of {listed(labels.factors)} has a fixed effect."
    if labels.weights is not None:
        lines.append(f"Rows are weighted by {labels.weights!r}.")
    stated = [f"tiers {' < '.join(listed(tier) for tier in knowledge.tiers)}"] * bool(knowledge.tiers)
    stated += [
        counted(len(pairs), f"{what} pair")
        for what in ("forbidden", "required", "unconfounded")
        if (pairs := getattr(knowledge, what))
    ]
    stated += {None: [], True: ["no feedback"], False: ["feedback allowed"]}[knowledge.acyclic]
    if knowledge.reliability:
        unused = ", which this method does not use" * (result.estimate.posterior is None)
        stated.append(f"the reliability of {listed(dict(knowledge.reliability))}{unused}")
    if stated:
        lines.append(f"Knowledge: {'; '.join(stated)}.")
    rows = [(sample.name, sample.action, sample.used, sample.left_out) for sample in labels.experiments]
    if len(rows) > MOST_ROWS and is_screen(result):
        design = setup.design
        kinds = {
            "with no clamp or shift": ~design.treated,
            "with a named target": design.displaced.any(1),
            "with only an unknown target": design.treated & ~design.displaced.any(1),
        }
        present = {words: np.flatnonzero(marked) for words, marked in kinds.items() if marked.any()}
        counts = joined(f"{len(members):,} {words}" for words, members in present.items())
        lines.append(f"Experiments: {counts}. The first of each:")
        rows = [rows[k] for members in present.values() for k in members[:MOST_OF_A_KIND]]
    elif len(rows) > MOST_ROWS:
        lines.append(f"The first {MOST_ROWS} experiments:")
    table = pd.DataFrame(rows[:MOST_ROWS], columns=["experiment", "what was done", "rows used", "left out"])
    return Section("Design as understood", tuple(lines), table)


def _findings(title: str, table: pd.DataFrame, attribute: str) -> Section:
    shown = table if len(table) <= MOST_ROWS else table.nsmallest(MOST_ROWS, "p_value")
    return Section.of_findings(title, shown, len(table), "most significant", attribute)


def _undetermined(result: "Result") -> Section:
    counts = result.n_undetermined
    if result.method == "screen" or is_large(result):
        lines = describe_groups(result.blocks, result.variables)
        lines += ["The table `gaps` has them by variable and reason."] * bool(lines)
    elif lines := describe_gaps(result.estimate, result.variables):
        advice = suggest_experiment(result.estimate, result.setup.design, result.variables)
        lines += filter(
            None, [advice, "The table `undetermined` has each link, and `next_experiment()` plans for them."]
        )
    if lines and is_screen(result) and not result.readouts and not result.setup.design.moved.all():
        lines.append(
            "Declaring the variables that no experiment targets as `readouts` gives the effects that are "
            "direct with respect to the targets."
        )
    return Section(
        f"Undetermined: {counted(counts[0], 'edge')} and {counted(counts[1], 'confounder')}", tuple(lines)
    )


def _caveats(result: "Result") -> list[str]:
    estimate, names = result.estimate, result.variables
    lines = []
    if weak := np.flatnonzero(estimate.edges.weak.any(0)).tolist():
        lines.append(
            f"The interventions on {listed(names[i] for i in weak)} are weak in some equations, so go by the "
            "confidence sets of those effects, which allow for that, and not by their standard errors."
        )
    if estimate.screened:
        lines.append("The possible parents are many for the rows, so they were screened before fitting.")
    conflicts = estimate.edges.status == Status.CONFLICT
    if estimate.order is not None:
        conflicts |= estimate.order.status == Status.CONFLICT
    if conflicts.any():
        dropped = [f"{names[cause]} -> {names[effect]}" for effect, cause in np.argwhere(conflicts)]
        lines.append(f"Conflicts: {listed(dropped)} would close a loop, and as its weakest link was dropped.")
    if assumed := int((estimate.edges.status == Status.AGAINST_ORDER).sum()):
        lines.append(
            f"No feedback is assumed, which rules out {counted(assumed, 'edge')} against the order found "
            "that these experiments could not test. Knowledge with acyclic=False lifts that assumption."
        )
    if (looped := np.flatnonzero(estimate.reach.diagonal())).size:
        lines.append(f"There is feedback among {listed(names[i] for i in looped)}.")
    lines.append(
        f"A pair that is not listed was tested and not detected, or ruled out"
        f"{', unless both are readouts' * bool(result.readouts)}. Not detected is not absent."
    )
    return lines
