"""A screen's findings in the order asked for: the guides, what they moved, what is direct."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..estimators.estimate import Status, Target
from ..study.names import listed
from .gaps import stacked
from .prose import counted, joined
from .responses import perturbation_labels
from .screen_guides import could_test, own_targets
from .sections import Section
from .strongest import positions, strongest
from .tables import decision

if TYPE_CHECKING:
    from .result import Result

MOST_ROWS, MOST_HITS = 12, 5
EFFECT_COLUMNS = ["cause", "effect", "estimate", "std_error", "q_value"]


def guide_sections(result: "Result") -> list[Section]:
    """Which interventions moved their own targets, and what else they hit; nothing if none was tested."""
    setup, own = result.setup, own_targets(result)
    one_by_one = result.estimate.posterior is not None
    noun = "perturbation" if not one_by_one else "guide" if setup.perturbations else "intervention"
    if own.empty:
        lines = _hits(result) if one_by_one else []
        return [Section(f"What the {noun}s hit", tuple(lines))] if lines else []
    labels = [each.name for each in setup.labels.experiments] if one_by_one else perturbation_labels(setup)
    worked, moved = own.groupby("experiment")["worked"].all(), own.groupby("variable")["worked"].any()
    first = f"{worked.sum():,} of {counted(len(worked), noun)} detectably moved the target"
    sizes = own.loc[own["worked"], "estimate"]
    lines = [first + (f", by a median of {sizes.median():+.2g} standard deviations." if len(sizes) else ".")]
    if not worked.all():
        lines.append(f"No change was detected for {listed(labels[k] for k in worked.index[~worked])}.")
    if not moved.all():
        lines.append(
            f"{(~moved).sum():,} of {counted(len(moved), 'target')} had no {noun} that worked: "
            f"{listed(result.variables[i] for i in moved.index[~moved])}."
        )
    if len(masked := own.loc[own["masked"], "experiment"].unique()):
        lines.append(
            f"For {counted(len(masked), noun)}, the target's own reading does not show the change that its "
            f"effects show: {listed(labels[k] for k in masked)}."
        )
    return [Section(f"Which {noun}s worked: {worked.sum():,} of {len(worked):,}", (*lines, *_hits(result)))]


def _hits(result: "Result") -> list[str]:
    """The variables that were moved directly without being named, and the experiments that name none."""
    samples, unknown, lines = result.setup.labels.experiments, result.setup.design.unknown, []
    tested = result.estimate.posterior is not None
    hits = sorted(
        (each for each in (result.all_targets if tested else ()) if each.found and not each.named),
        key=lambda each: (each.q_value, -abs(each.estimate)),
    )

    def some(chosen: list[Target]) -> str:
        each = (f"{samples[hit.experiment].name!r} on {result.variables[hit.variable]!r}" for hit in chosen)
        return joined(each, MOST_HITS, len(chosen))

    if off_target := [hit for hit in hits if not unknown[hit.experiment]]:
        lines.append(f"{counted(len(off_target), 'off-target hit')}: {some(off_target)}.")
    if unknown.any():
        lines.append(
            f"In {counted(unknown.sum(), 'experiment')} the target is unmeasured or unknown, and cannot be "
            f"checked: {listed((samples[k].name for k in np.flatnonzero(unknown)), MOST_HITS)}."
        )
    if direct := [hit for hit in hits if unknown[hit.experiment]]:
        count = len({hit.experiment for hit in direct})
        lines.append(f"{count:,} of those moved a measured variable directly: {some(direct)}.")
    return lines + ["The table `targets` has each one."] * bool(tested and result.all_targets)


def response_sections(result: "Result") -> list[Section]:
    """The perturbations that moved the most; nothing if there are no responses to tell."""
    if result.details.responses is None or not result.setup.design.treated.any():
        return []
    table = result.perturbations
    sizes = table["raised"] + table["lowered"]
    lines = [
        f"{(sizes > 0).sum():,} of {counted(len(table), 'perturbation')} detectably moved something other "
        "than the target, directly or not."
        + " Any response that most experiments share is taken out first."
        * (result.method == "screen")
    ]
    if sizes.any():
        most = f"These {MOST_ROWS} moved the most. " * bool((sizes > 0).sum() > MOST_ROWS)
        lines.append(f"{most}The table `perturbations` has them all, and `responses` has each change.")
    shown = table[sizes > 0].head(MOST_ROWS)
    dull = ["experiments", "worked", "rows"]
    dull += ["targets"] * bool((shown["targets"].eq(shown["perturbation"]) | shown["targets"].eq("")).all())
    title = f"What each perturbation moved: {counted(int(sizes.sum()), 'change')} beyond the targets"
    return [Section(title, tuple(lines), shown.drop(columns=dull))]


def finding_sections(result: "Result") -> list[Section]:
    """The strongest direct effects, total effects and confounded pairs."""
    edges = strongest(result, result.edges, MOST_ROWS)[[*EFFECT_COLUMNS, "basis"]]
    pairs = result.confounders[["var1", "var2", "correlation", "q_value", "basis", "alternative"]]

    def links(title: str, shown: pd.DataFrame, kind: str) -> Section:
        if not could_test(result, kind):
            return Section(f"{title}: none could be tested")
        return Section.of_findings(title, shown, len(getattr(result, kind)), "strongest", kind)

    return [
        links("Direct effects found", edges, "edges"),
        _totals(result),
        links("Pairs that share a hidden cause", pairs.head(MOST_ROWS), "confounders"),
    ]


def _totals(result: "Result") -> Section:
    title, beyond = "Total effects found, by all paths together", beyond_edges(result)
    if not len(result.total_found):
        return Section(f"{title}: 0")
    line = "Each is a direct effect too."
    if len(beyond):
        line = f"For {len(beyond):,} of them no direct effect was found"
        line += f"; these are the {MOST_ROWS} strongest." if len(beyond) > MOST_ROWS else "."
    shown = strongest(result, beyond, MOST_ROWS)[[*EFFECT_COLUMNS, "direct"]]
    return Section(
        f"{title}: {len(result.total_found):,}", (f"{line} The table `total_found` has all.",), shown
    )


def beyond_edges(result: "Result") -> pd.DataFrame:
    """The significant total effects that are no edges, with the decision on the edge as `direct`."""
    totals = result.total_found
    status = stacked(result.blocks, "edges")[
        positions(result, totals["effect"]), positions(result, totals["cause"])
    ]
    words = pd.Series(status).map({code: decision(code) for code in Status})
    return totals.assign(direct=words)[status != Status.FOUND]
