"""What every estimator returns: N x N arrays in standardised units, indexed ``[effect, cause]``."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..graphs.order import closure, on_loop
from ..inference.weak_instruments import Intervals

# Below this first-stage F, a 5% Wald test with one instrument can reject a true null more than 10% of the
# time (Stock and Yogo 2005).
WEAK_F = 16.38
NUMBERS = (
    "estimate",
    "std_error",
    "statistic",
    "df",
    "p_value",
    "ci_low",
    "ci_high",
    "first_stage_f",
    "restrictions",
)


def _nothing() -> Floats:
    return np.zeros(0)


class Status(IntEnum):
    """The decision on an edge, a confounder or a total effect. From `NEVER_FREE` on, it is undetermined."""

    EXCLUDED = 0  # ruled out by knowledge; also the diagonal
    AGAINST_ORDER = 1  # ruled out because the effect causes the cause, and there is no feedback
    NOT_DETECTED = 2
    FOUND = 3
    CONFLICT = 4  # significant, but dropped as the weakest link of a loop
    IDENTIFIED = 5  # only in an `Identification`: the design determines it, and no test has been made

    NEVER_FREE = 10  # no experiment leaves the effect free
    NOT_MOVED = 11  # no experiment moves the cause and leaves the effect free
    MEDIATOR = 12  # the blamed variable may lie between the two, and was not moved
    ENTANGLED = 13  # the cause was moved only together with the blamed variable
    UNKNOWN_CAUSES = 14  # a confounder, where the edges into the blamed variable are undetermined
    NEVER_TOGETHER = 15  # a confounder, where no experiment leaves both free
    WEAK = 16  # the intervention moved the cause too little
    AMBIGUOUS = 17  # the pair is linked, but the data are too few to say how
    TOO_FEW = 18  # too few rows or clusters to estimate the noise
    LOOP = 19  # a path between the two goes through a feedback loop, which the method cannot estimate


@dataclass(frozen=True)
class Tests:
    """One test per pair. Numbers are NaN where there is no test; confounders fill both triangles.

    Attributes
    ----------
    statistic, df
        The statistic is signed and on the scale of a t ratio. `df` is infinite for the normal law.
    blame
        The variable that an undetermined status speaks of, or -1.
    sets
        The confidence sets that are not one bounded interval.
    ci_low, ci_high
        The ends of the confidence set. Where they are NaN it is ``estimate ± t * std_error``.
    first_stage_f, restrictions
        For a test of `inference.weak_instruments`, the cause's strength and its instruments. The first is NaN
        for Wald's test.
    """

    __test__ = False

    status: Ints
    estimate: Floats
    std_error: Floats
    statistic: Floats
    df: Floats
    p_value: Floats
    q_value: Floats
    blame: Ints
    sets: dict[tuple[int, int], Intervals] = field(default_factory=dict)
    ci_low: Floats = field(default_factory=_nothing)
    ci_high: Floats = field(default_factory=_nothing)
    first_stage_f: Floats = field(default_factory=_nothing)
    restrictions: Floats = field(default_factory=_nothing)

    def __post_init__(self) -> None:
        for name in NUMBERS:
            if not getattr(self, name).size:
                object.__setattr__(self, name, np.full(self.status.shape, np.nan))

    @classmethod
    def blank(cls, status: Ints, blame: Ints | None = None) -> "Tests":
        """Statuses with no numbers yet."""
        blame = np.full(status.shape, -1, np.int32) if blame is None else blame.copy()
        df, none = np.full(status.shape, np.inf), _nothing()
        status = np.where(status == Status.IDENTIFIED, Status.NOT_DETECTED, status)
        return cls(status.astype(np.int8), none, none, none, df, none, np.full(status.shape, np.nan), blame)

    def replaced(self, at: Any, **values: Any) -> "Tests":
        """A copy in which the named arrays have these `values` at the index `at`."""
        arrays = {name: getattr(self, name).copy() for name in values}
        for name, array in arrays.items():
            array[at] = values[name]
        return replace(self, **arrays)

    def rows(self, chosen: slice) -> "Tests":
        """The tests of some effects, in a table that has no `sets`."""
        return replace(self, **{name: table[chosen] for name, table in vars(self).items() if name != "sets"})

    def with_numbers(self, other: "Tests", where: Mask) -> "Tests":
        """A copy with `other`'s estimates, errors, p-values and sets for the marked pairs."""
        sets = {at: kept for at, kept in self.sets.items() if not where[at]}
        sets |= {at: taken for at, taken in other.sets.items() if where[at]}
        return replace(self, sets=sets).replaced(
            where, **{name: getattr(other, name)[where] for name in NUMBERS}
        )

    def name(self, at: tuple[int, int]) -> str:
        """What a pair's test is called."""
        if np.isnan(self.first_stage_f[at]):
            return "Anderson-Rubin" if at in self.sets else "Wald"
        return "Anderson-Rubin" if self.restrictions[at] == 1 else "conditional likelihood ratio"

    @property
    def weak(self) -> Mask:
        """The pairs for which ``estimate ± t * std_error`` would mislead."""
        weak = self.first_stage_f < WEAK_F
        for at in self.sets:
            weak[at] = True
        return weak

    @property
    def found(self) -> Mask:
        return self.status == Status.FOUND

    @property
    def undetermined(self) -> Mask:
        return self.status >= Status.NEVER_FREE

    @property
    def tested(self) -> Mask:
        return ~np.isnan(self.p_value)


@dataclass(frozen=True)
class Target:
    """What an experiment did directly to one variable: a shift, or the slope on a column that was set.

    `estimate` is in the variable's standard units. For a randomized target it is the standard deviation that
    was assigned, and for a slope it is per standard deviation of the column. `named` says that the design
    lists it, and `masked` that the variable's own reading does not show what its effects do.
    """

    experiment: int
    variable: int
    named: bool
    estimate: float
    std_error: float
    q_value: float
    found: bool
    masked: bool = False


@dataclass(frozen=True)
class Flaws:
    """The departures from an ideal experiment that were found and allowed for. Each is zero where absent.

    Attributes
    ----------
    batch
        The standard deviation of the offset to each reading of each experiment, in standard units.
    response
        N: the direct push on each variable of the response that interventions share, at its typical size.
    slopes
        The standard deviation of an edge's coefficient between experiments, as a share of the coefficient.
    covariances
        The standard deviation of the errors' correlations between experiments.
    scales
        K: the standard deviation of each experiment's errors over the usual one, and so 1 where absent.
    noise, reliability
        N: the variance of the noise in each reading, and the share of the reading's variance that is not
        noise. The share is 1 where the reading is presumed exact. It is NaN where other readings are noisy
        and the study cannot tell this one's noise from its error.
    """

    batch: float
    response: Floats
    slopes: float
    covariances: float
    scales: Floats
    noise: Floats
    reliability: Floats


@dataclass(frozen=True)
class Alternative:
    """A flaw that explains a confounded pair as well as a hidden cause does.

    It is noise in the reading of `variable` if `experiment` is -1, and otherwise something that this
    experiment did to `variable` or to its reading.
    """

    first: int
    second: int
    variable: int
    experiment: int = -1


@dataclass(frozen=True)
class Posterior:
    """What only the likelihood gives. The probabilities of edges and confounders are in `Estimate.evidence`.

    Attributes
    ----------
    linked
        N x N: the probability that a pair has an edge either way or a hidden cause.
    edges_by_design, pairs_by_design
        N x N: what the interventions and the knowledge identify. Other findings rest on sparsity.
    loadings, loading_errors
        N x factors: the effects of hidden causes of variance 1 that reach many variables, zero for those
        that they do not reach. `Estimate.confounders` includes the covariances that follow from them.
    """

    linked: Floats
    edges_by_design: Mask
    pairs_by_design: Mask
    targets: list[Target]
    flaws: Flaws
    alternatives: list[Alternative]
    loadings: Floats
    loading_errors: Floats


@dataclass(frozen=True)
class PathSums:
    """What the thesis's algorithms summed over paths, as they wrote it down at each step.

    Attributes
    ----------
    explained_slopes
        N x N: the part of each slope in `Estimate.observed` that the longer paths explain.
    covariances, explained_covariances, sequence
        N x N: each pair's covariance, the part that the active paths explain, and the number of its step.
    weights, passive, cut
        For each of G groups of experiments with the same targets: its weight in those covariances, and (G x
        N) the variables that it leaves free and that it sets structurally.
    variances, confounders
        Each group's variances (G x N), and its own differences for the pairs that were found, which are in
        the row-by-row order of the upper triangle.
    """

    explained_slopes: Floats
    covariances: Floats
    explained_covariances: Floats
    sequence: Ints
    weights: Floats
    passive: Mask
    cut: Mask
    variances: Floats
    confounders: Floats


@dataclass(frozen=True)
class Estimate:
    """Edges and confounders, with all their tests.

    Attributes
    ----------
    edges, confounders
        The entries of B, and the off-diagonal entries of Ω.
    variances
        The diagonal of Ω; NaN where a variable's causes are undetermined.
    order
        The tests of the partial order, if the method made any.
    observed
        For each edge test, the slope that it set out to explain, if the method chose one.
        Otherwise the result shows the total effect.
    sequence
        The round in which each edge test was made, if they build on one another; -1 for a pair that the
        order tests settled.
    evidence
        Further N x N arrays that the decisions rest on, by the column name that `Result.tests` gives them:
        a pair of arrays, one for the edges and one for the confounders.
    notes
        Sentences for the summary on how the fit went, such as a failure to converge.
    assumed
        The order that was seen clearly enough to rule out the reverse edges, in a partial design.
    posterior
        The further findings of the likelihood; None under the other methods.
    path_sums
        The sums over paths of ``method="paths"``; None under the other methods.
    screened
        Whether ``method="iv"`` screened any cause out of an equation.
    estimator, estimators
        What ``method="iv"`` was asked to use; and ``"liml"`` or ``"jive"`` for each equation that got one.
    """

    edges: Tests
    confounders: Tests
    variances: Floats
    order: Tests | None = None
    observed: Floats | None = None
    sequence: Ints | None = None
    evidence: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    assumed: Mask | None = None
    posterior: Posterior | None = None
    path_sums: PathSums | None = None
    screened: bool = False
    estimator: str = "auto"
    estimators: dict[int, str] = field(default_factory=dict)

    @property
    def reach(self) -> Mask:
        """``[j, i]``: the edges and order tests found lead from i to j.

        An order test counts unless it would close a loop with the edges.
        """
        graph = self.edges.found
        if self.order is not None:
            graph = graph | (
                self.order.found & ~(on_loop(graph | self.order.found) & ~on_loop(self.order.found))
            )
        return closure(graph)


@dataclass(frozen=True)
class Check:
    """A test of the model's fit.

    `experiment` and `variable` say where it looks, and are -1 for the whole study and for no variable;
    `other` is the second variable of a pair, and `family` names the kind of small test behind it.
    A test that cannot be computed has NaN for its numbers, and the `reason`.
    """

    test: str
    experiment: int
    variable: int
    statistic: float
    df: float
    p_value: float
    failed: bool
    null: str
    reason: str = ""
    other: int = -1
    family: str = ""
