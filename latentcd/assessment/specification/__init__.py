"""Does one linear system, with the declared targets, account for all of the experiments?

Four families of small tests look at the responses to the interventions, the errors' variances, their
correlations, and the spread of randomized targets. The overall test is the worst of them all, adjusted for
their number (Šidák), with an equal share of the level for each family. An experiment's test is its
own worst, adjusted alike. So the model fails just when some experiment does, and the verdict always has a
place. None of the tests rests on the graph that was found, so they are the same for every method.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ...estimators.estimate import Estimate
from ...estimators.likelihood import JointFit
from ...study.exogenous import ExogenousBasis
from ...study.knowledge import Constraints
from .cells import LEVEL, Cell, Family
from .errors import Errors
from .modelled import modelled_families
from .replicates import Replicates
from .responses import Responses, reduced_equations
from .spread import spread_tests

# Limits on the variables, on the entries of all experiments' covariance matrices, and on the flops.
MOST_VARIABLES = 200
MOST_ENTRIES = 4e6
MOST_WORK = 2e10


class Scope(Enum):
    """Which tests were tried."""

    ALL = auto()
    RESPONSES = auto()  # the study is too large for those of the errors
    REPLICATES = auto()  # it is too large for any but those of `replicates`
    DEPENDENT = auto()  # those of the errors do not allow for two-way clusters or time series
    MODELLED = auto()  # a likelihood with flaws was tested against its own model


class Specification(NamedTuple):
    """The small tests, each with its family's name and a p-value that is adjusted for all of them."""

    tests: list[tuple[str, Cell]]
    scope: Scope


# Whatever an experiment cannot show is carried as NaN, and left out of the tests at the end.
@np.errstate(invalid="ignore", divide="ignore")
def check_fit(
    exogenous: ExogenousBasis, constraints: Constraints, estimate: Estimate, flawed: JointFit | None = None
) -> Specification:
    """At least the worst test of each experiment in each family, by the user's numbers of the experiments.

    `estimate` only serves to name the downstream variable of a pair first. A joint fit that allowed for flaws
    is given as `flawed`.
    """
    if flawed:
        return Specification(_adjusted(modelled_families(flawed)), Scope.MODELLED)
    if (whole := exogenous.whole) is None:
        return Specification([], Scope.ALL)
    families, scope = _families(whole, constraints, estimate)
    numbers = whole.study.numbers.tolist()
    tests = _adjusted(families)
    # A true model rarely has a test of spreads, so the other families give up none of their level to it.
    failed = {cell.experiment for _, cell in tests if cell.p_value < LEVEL}
    tests += _adjusted([spread_tests(whole, failed)], len(families) + 1)
    return Specification([(name, c._replace(experiment=numbers[c.experiment])) for name, c in tests], scope)


def _adjusted(families: list[Family], parts: int = 0) -> list[tuple[str, Cell]]:
    """The tests, with the level split into `parts`, or else equally among the families that have any."""
    families, tests = [family for family in families if family.count > 0], []
    for family in families:
        count = max(family.count, 1) * (parts or len(families))
        for cell in family.cells(-np.expm1(np.log1p(-LEVEL) / count)):
            tests.append((family.name, cell._replace(p_value=-np.expm1(count * np.log1p(-cell.p_value)))))
    return tests


def _families(
    exogenous: ExogenousBasis, constraints: Constraints, estimate: Estimate
) -> tuple[list[Family], Scope]:
    study = exogenous.study
    count, instruments = study.n_variables, len(exogenous.instruments.experiment) + study.n_controls
    if count > MOST_VARIABLES or count * instruments**3 > MOST_WORK:
        return [Replicates(exogenous)], Scope.REPLICATES
    reduced = reduced_equations(exogenous, constraints.allowed)
    responses = Responses(reduced)
    if len(study.blocks) == 1:
        return [responses], Scope.ALL
    if study.ways is not None or study.lags:
        return [responses], Scope.DEPENDENT
    matrices = len(study.blocks) + (study.cluster_counts.sum() / 10 if study.n_clusters else 0)
    if matrices * count**2 > MOST_ENTRIES:
        return [responses], Scope.RESPONSES
    return [responses, *Errors(exogenous, reduced).families(estimate.reach)], Scope.ALL
