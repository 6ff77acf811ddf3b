"""The tests of fit, as a table and in words."""

from collections.abc import Sequence

import pandas as pd

from ..estimators.estimate import Check
from ..study.names import listed
from ..study.reduce import Labels

MOST_EXPERIMENTS = 15
MOST_FINDINGS = 3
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
