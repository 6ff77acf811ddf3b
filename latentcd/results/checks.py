"""The tests of fit, as a table and in words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..assessment.specification import Scope, Specification
from ..assessment.specification.cells import LEVEL
from ..assessment.specification.errors import FEWEST_ROWS
from ..estimators.estimate import Check
from ..study.moments import Study
from ..study.names import listed
from ..study.reduce import Labels

MOST_EXPERIMENTS = 15
MOST_FINDINGS = 3
# The failed tests that are listed for one experiment beside its worst.
MOST_LISTED = 5
NULL = "one linear system, with the declared targets and knowledge, lies behind all experiments"
NULLS = {
    "response": "{variable} responds to this experiment only through the effects that the other "
    "experiments show",
    "variance": "the error of {variable} has the same variance as in the other experiments",
    "correlation": "the errors of {variable} and {other} have the same correlation as in the other "
    "experiments",
    "spread": "{variable} was randomized, and not held at one value with only measurement noise around it",
}
SUBJECTS = {
    "response": "that the responses to the interventions agree",
    "variance": "that the errors' variances agree",
    "correlation": "that the errors' correlations agree",
}
LIMITS = {
    Scope.ALL: "",
    Scope.RESPONSES: "At this size the errors' variances and correlations are not compared.",
    Scope.REPLICATES: "At this size only experiments that move the same single variable are compared.",
    Scope.DEPENDENT: "With two-way clusters or HAC errors, variances and correlations are not compared.",
    Scope.MODELLED: "The responses cannot be tested, as the flaws that were allowed for were "
    "estimated from them.",
}
NOTHING_SPARE = (
    "The design leaves nothing over to test: that takes a second intervention on some variable, or two "
    f"experiments with {FEWEST_ROWS} residual degrees of freedom each (and three clusters, if "
    "clustered) whose targets clearly moved and that lack few cells."
)
TOO_FEW_WHOLE = "The experiments that record every variable leave nothing over to test."
UNKNOWN_TARGETS = "Its targets are unknown, so no change in it contradicts the design."
LACKS_VARIABLES = "It does not record every variable, so its errors cannot be computed."
# For a result that does not say which tests could be made.
UNRECORDED = "With one experiment per target they cannot show an off-target hit or a batch offset."
# For each family of tests: what its failure shows, and what may have caused it.
FAILURES = {
    "spread": (
        "{variable} behaves like a clamped target: the means have moved, but nothing follows its spread",
        "If a target was held at one value, declare it `clamped`: its spread is then only measurement noise.",
    ),
    "response": (
        "{variable} responds otherwise than the other experiments imply",
        "An unexpected response means that an intervention also hit that variable, that an effect on it "
        "differs between experiments, or that the knowledge rules out a real edge.",
    ),
    "variance": (
        "the error of {variable} has another variance",
        "A changed variance or correlation means that effects or noise differ between experiments, or that a "
        "target was not set as declared.",
    ),
}
FAILURES["correlation"] = (
    "the errors of {variable} and {other} have another correlation",
    FAILURES["variance"][1],
)


def listed_checks(specification: Specification, study: Study) -> list[Check]:
    """The overall test, then the worst of each experiment, then the further tests that failed."""
    found, scope = defaultdict(list), specification.scope
    for family, (p_value, k, variable, statistic, df, other) in specification.tests:
        numbers = float(statistic), float(df), float(p_value), bool(p_value < LEVEL)
        found[k].append(Check(family, k, variable, *numbers, NULLS[family], "", other, family))
    reason = NOTHING_SPARE if scope is Scope.ALL else LIMITS[scope]
    each, further = [], []
    for k in range(len(study.blocks)):
        if tests := sorted(found[k], key=lambda check: (check.p_value, -check.statistic)):
            each.append(replace(tests[0], test="experiment"))
            failed = (check for check in tests[1:] if check.failed)
            further += sorted(failed, key=lambda check: check.test != "spread")[:MOST_LISTED]
        else:
            why = reason if study.recorded[k].all() else LACKS_VARIABLES
            why = UNKNOWN_TARGETS if study.design.unknown[k] else why
            each.append(Check("experiment", k, -1, np.nan, np.nan, np.nan, False, NULL, why))
    worst = min(each, key=lambda check: (bool(check.reason), check.p_value, -check.statistic))
    if worst.reason:
        note = reason if study.recorded.all() else TOO_FEW_WHOLE
    else:
        made = (check for tests in found.values() for check in tests)
        note = f"{_coverage(made, len(each), advise=scope is not Scope.MODELLED)} {LIMITS[scope]}".strip()
    overall = Check("overall", -1, -1, worst.statistic, worst.df, worst.p_value, worst.failed, NULL, note)
    return [overall, *each, *further]


def _coverage(checks: Iterable[Check], n_experiments: int, advise: bool) -> str:
    """What the `checks` of all families tested, in how many experiments, and what they could not."""
    places: dict[str, set[int]] = {family: set() for family in SUBJECTS}
    for check in checks:
        if check.family in places and not np.isnan(check.p_value):
            places[check.family].add(check.experiment)
    tested = [
        SUBJECTS[family] + f" (in {len(seen)} of {n_experiments} experiments)" * (len(seen) < n_experiments)
        for family, seen in places.items()
        if seen
    ]
    untested = [SUBJECTS[family] for family, seen in places.items() if not seen]
    sentences = [
        f"{title}: {'; '.join(parts)}."
        for title, parts in (("Tested", tested), ("Not tested", untested))
        if parts
    ]
    if advise and len(places["response"]) < n_experiments:
        sentences.append(
            "Testing the responses to an intervention takes a second one on the same target. Without it, "
            "these tests cannot show an off-target hit or a batch offset."
        )
    return " ".join(sentences)


def _named(text: str, check: Check, labels: Labels) -> str:
    return text.format(
        variable=repr(labels.variables[check.variable]), other=repr(labels.variables[check.other])
    )


def checks_table(checks: Sequence[Check], labels: Labels) -> pd.DataFrame:
    """A row per check; None stands for the whole study and for no variable."""
    experiments = [*(sample.name for sample in labels.experiments), None]
    variables = [*labels.variables, None]
    places = {
        "experiment": [experiments[check.experiment] for check in checks],
        "variable": [variables[check.variable] for check in checks],
        "other": [variables[check.other] for check in checks],
    }
    return pd.DataFrame(
        {
            "test": [check.test for check in checks],
            **{column: pd.Series(names, dtype=object) for column, names in places.items()},
            **{
                part: [getattr(check, part) for check in checks]
                for part in ("statistic", "df", "p_value", "failed")
            },
            "null": [_named(check.null, check, labels) for check in checks],
            "note": [check.reason for check in checks],
        }
    )


def describe_checks(checks: Sequence[Check], labels: Labels) -> list[str]:
    """The verdict, then where the model fails and what that may mean."""
    overall, *rest = checks
    if pd.isna(overall.p_value):
        return [f"Not tested. {overall.reason}"]
    if not overall.failed:
        untested = [labels.experiments[check.experiment].name for check in rest if pd.isna(check.p_value)]
        return [
            f"The tests that could be made do not reject one linear model ({_p(overall)}).",
            overall.reason or UNRECORDED,
            *[f"Nothing could be tested in the experiments {listed(untested)}."] * bool(untested),
        ]
    failed = sorted(
        (check for check in rest if check.failed), key=lambda check: (check.p_value, -check.statistic)
    )
    places = list(dict.fromkeys(check.experiment for check in failed))
    if len(labels.experiments) == 1 and {check.family for check in failed} == {"response"}:
        outcomes = listed(dict.fromkeys(labels.variables[check.variable] for check in failed))
        return [
            f"The instruments disagree in the equation for {outcomes} ({_p(overall)}), so the findings below "
            "may be wrong.",
            "One may act on that variable directly, the effect may differ between those whom they move, or "
            "the knowledge may rule out a real edge.",
        ]
    lines = [
        f"The model does not fit ({_p(overall)}): {len(places)} of {len(labels.experiments)} "
        "experiments disagree with the rest, so the findings below may be wrong."
    ]
    advice: dict[str, None] = {}
    for k in places[:MOST_EXPERIMENTS]:
        own = [check for check in failed if check.experiment == k]
        shown = sorted(own, key=lambda check: list(FAILURES).index(check.family))[:MOST_FINDINGS]
        findings = "; ".join(_named(FAILURES[check.family][0], check, labels) for check in shown)
        sample = labels.experiments[k]
        lines.append(f"Experiment {sample.name} ({sample.action}; {_p(own[0])}): {findings}.")
        advice |= dict.fromkeys(FAILURES[check.family][1] for check in shown)
    return [*lines, *advice, *filter(None, [overall.reason]), "The table `checks` has more."]


def _p(check: Check) -> str:
    return f"p = {check.p_value:.2g}" if check.p_value >= 1e-300 else "p < 1e-300"
