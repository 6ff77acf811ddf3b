"""Does one linear system, with the declared targets, account for all of the experiments?

Four families of small tests look at the responses to the interventions, the errors' variances, their
correlations, and the spread of randomized targets. The overall test is the worst of them all, adjusted for
their effective number (Šidák), with an equal share of the level for each family. An experiment's test is its
own worst, adjusted alike. So the model fails just when some experiment does, and the verdict always has a
place. None of the tests rests on the graph that was found, so they are the same for every method.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...estimators.estimate import Check, Estimate
from ...estimators.likelihood import JointFit
from ...study.exogenous import ExogenousBasis
from ...study.knowledge import Constraints
from . import modelled
from .cells import Family
from .errors import FEWEST_CLUSTERS, FEWEST_ROWS, Errors
from .replicates import Replicates
from .responses import Responses, reduced_equations
from .spread import Spreads

NULL = "one linear system, with the declared targets and knowledge, lies behind all experiments"
LEVEL = 0.05
# Limits on the variables, on the entries of all experiments' covariance matrices, and on the flops.
MOST_VARIABLES = 200
MOST_ENTRIES = 4e6
MOST_WORK = 2e10
# The test of spreads is rarely made on a true model, so it gets a small share of the level beside the others.
SPREAD_PARTS = 8
# The failed tests that are listed for one experiment beside its worst.
MOST_LISTED = 5

SUBJECTS = {
    "response": "that the responses to the interventions agree",
    "variance": "that the errors' variances agree",
    "correlation": "that the errors' correlations agree",
}
TOO_LARGE = (
    "At this size only experiments that move the same single variable are compared, and there are none."
)
TOO_FEW_WHOLE = "The experiments that record every variable leave nothing over to test."
UNKNOWN_TARGETS = "Its targets are unknown, so no change in it contradicts the design."
UNRECORDED = "It does not record every variable, so its errors cannot be computed."
NOTHING_SPARE = (
    "The design leaves nothing over to test: that takes a second intervention on some variable, or two "
    f"experiments with {FEWEST_ROWS} residual degrees of freedom each (and {FEWEST_CLUSTERS} clusters, if "
    "clustered) whose targets clearly moved and that lack few cells."
)


# Whatever an experiment cannot show is carried as NaN, and left out of the tests at the end.
@np.errstate(invalid="ignore", divide="ignore")
def check_fit(
    exogenous: ExogenousBasis, constraints: Constraints, estimate: Estimate, flawed: JointFit | None = None
) -> list[Check]:
    """The overall test, then one for each experiment, then the further tests that failed.

    Every p-value is adjusted for all the tests of the study. `estimate` only serves to name the downstream
    variable of a pair first. A joint fit that allowed for flaws is given as `flawed`, and is tested against
    its own model.
    """
    study, whole = exogenous.study, exogenous.whole
    if flawed:
        families = modelled.modelled_families(flawed)
        checks, limited = (
            [check for family in families for check in _adjusted(family, len(families))],
            modelled.NOTE,
        )
    else:
        checks, limited = ([], "") if whole is None else _small_tests(whole, constraints, estimate)
    found = defaultdict(list)
    for check in checks:
        found[check.experiment].append(check)

    reason = limited if flawed else TOO_LARGE if limited else NOTHING_SPARE
    each, further = [], []
    for k in range(len(study.blocks)):
        if not (tests := sorted(found[k], key=lambda check: (check.p_value, -check.statistic))):
            why = reason if study.recorded[k].all() else UNRECORDED
            why = UNKNOWN_TARGETS if study.design.unknown[k] else why
            each.append(Check("experiment", k, -1, np.nan, np.nan, np.nan, False, NULL, why))
            continue
        each.append(replace(tests[0], test="experiment"))
        rest = sorted(
            (check for check in tests[1:] if check.failed), key=lambda check: check.test != Spreads.name
        )
        further += rest[:MOST_LISTED]
    worst = min(each, key=lambda check: (bool(check.reason), check.p_value, -check.statistic))
    if not study.recorded.all():
        reason = TOO_FEW_WHOLE
    note = (
        reason
        if worst.reason
        else f"{describe_coverage(checks, len(each), advise=not flawed)} {limited}".strip()
    )
    return [
        Check("overall", -1, -1, worst.statistic, worst.df, worst.p_value, worst.failed, NULL, note),
        *each,
        *further,
    ]


def describe_coverage(checks: Iterable[Check], n_experiments: int, advise: bool = True) -> str:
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


def _small_tests(
    exogenous: ExogenousBasis, constraints: Constraints, estimate: Estimate
) -> tuple[list[Check], str]:
    """Every family's tests, by the user's numbers of the experiments, and a sentence on those not made."""
    families, limited = _families(exogenous, constraints, estimate)
    checks = [check for family in families for check in _adjusted(family, len(families))]
    if (spreads := Spreads(exogenous, {check.experiment for check in checks if check.failed})).count:
        checks += _adjusted(spreads, SPREAD_PARTS)
    numbers = exogenous.study.numbers.tolist()
    return [replace(check, experiment=numbers[check.experiment]) for check in checks], limited


def _adjusted(family: Family, parts: int) -> list[Check]:
    """The family's tests, where it has one of so many `parts` of the level."""
    count, checks = max(family.count, 1) * parts, []
    for cell in family.cells(-np.expm1(np.log1p(-LEVEL) / count)):
        p_value = float(-np.expm1(count * np.log1p(-cell.p_value)))
        numbers = (float(cell.statistic), float(cell.df), p_value, p_value < LEVEL)
        checks.append(
            Check(
                family.name,
                cell.experiment,
                cell.variable,
                *numbers,
                family.null,
                "",
                cell.other,
                family.name,
            )
        )
    return checks


def _families(
    exogenous: ExogenousBasis, constraints: Constraints, estimate: Estimate
) -> tuple[list[Family], str]:
    """The families with something to test, and a sentence on those that the study is too large for."""
    study = exogenous.study
    count, instruments = study.n_variables, len(exogenous.instruments.experiment) + study.n_controls
    families: list[Family]
    limited = ""
    if count > MOST_VARIABLES or count * instruments**3 > MOST_WORK:
        families = [Replicates(exogenous)]
        limited = "At this size only experiments that move the same single variable are compared."
    else:
        reduced = reduced_equations(exogenous, constraints.allowed)
        errors = Errors(exogenous, reduced)
        families = [Responses(reduced, errors.correlation)]
        matrices = len(study.blocks) + (study.cluster_counts.sum() / 10 if study.n_clusters else 0)
        if matrices * count**2 <= MOST_ENTRIES:
            families += errors.families(estimate.reach)
        else:
            limited = "At this size the errors' variances and correlations are not compared."
    return [family for family in families if family.count > 0], limited
