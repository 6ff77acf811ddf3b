"""From estimates and probabilities to decisions, with the false discovery rate held at alpha."""

from dataclasses import fields, replace

import numpy as np

from ...arrays import Floats, Mask
from ...graphs.order import break_loops, closure
from ...inference.multiplicity import adjust, posterior_rates
from ...inference.wald import ratio, two_sided
from ...study.knowledge import Constraints
from ..estimate import Status, Tests
from ..identification import Identification
from .averaging import Rivals
from .estimates import PLAUSIBLE, Estimates

TABLES = [field.name for field in fields(Tests) if field.name != "sets"]


class Verdicts:
    """The tests of the `edges` and of the confounded `pairs`, with their probabilities.

    `plan` is what the interventions that worked identify, and `df` holds each pair's degrees of freedom.
    """

    def __init__(
        self,
        estimates: Estimates,
        rivals: Rivals,
        plan: Identification,
        constraints: Constraints,
        df: Floats,
        alpha: float,
    ) -> None:
        layout, fitted = rivals.search.space.layout, rivals.search.fit.structure
        estimate, variance, reported, reported_variance, probability, equivocal, untestable = map(
            layout.blocks,
            (
                estimates.estimate,
                estimates.variance,
                estimates.free_estimate,
                estimates.free_variance,
                rivals.probability,
                rivals.equivocal,
                estimates.untestable,
            ),
        )
        # A pair is unconfounded if it has no covariance of its own, and no factor reaches both.
        unshared = (1 - probability.loadings[:, None] * probability.loadings).prod(2)
        np.fill_diagonal(unshared, 1)
        self.linked = 1 - (1 - rivals.linked) * unshared
        self.edge_probability = probability.edges.copy()
        self.pair_probability = 1 - (1 - _both_ways(np.triu(probability.covariances, 1))) * unshared

        open_ = ~np.isnan(estimate.edges) & (plan.edges != Status.EXCLUDED)
        silent = untestable.edges & ~plan.identified & ~equivocal.edges
        edges = Tests.blank(plan.edges, plan.edge_blame)
        edges = _tested(edges, open_ & ~silent, estimate.edges, variance.edges, df.diagonal()[:, None])
        edges = _decided(
            edges, reported.edges, reported_variance.edges, self.edge_probability, equivocal.edges, alpha
        )
        edges = edges.replaced(constraints.required & open_, status=Status.FOUND)
        if constraints.acyclic is not False:
            loops = break_loops(edges.found, self.edge_probability, layout.blocks(fitted).edges)
            edges = edges.replaced(loops, status=Status.CONFLICT)
            edges = edges.replaced(open_ & silent & closure(edges.found).T, status=Status.AGAINST_ORDER)

        pairs = Tests.blank(plan.confounders, plan.confounder_blame)
        omega, tested_variance, omega_variance = estimates.omega()
        open_ = np.triu(~np.isnan(omega), 1) & ~np.isin(
            plan.confounders, [Status.EXCLUDED, Status.NEVER_TOGETHER]
        )
        silent = (
            untestable.covariances & pairs.undetermined & ~equivocal.covariances & (unshared > 1 - PLAUSIBLE)
        )
        pairs = pairs.replaced(
            np.triu(~open_ & (plan.confounders == Status.IDENTIFIED)), status=Status.TOO_FEW
        )
        pairs = _tested(pairs, open_ & ~silent, omega, tested_variance, df)
        guess = equivocal.covariances & (unshared > 0.5)
        pairs = _decided(pairs, omega, omega_variance, self.pair_probability, guess, alpha)
        # A misread edge leaves small covariances around it. So where only sparsity speaks for a hidden cause,
        # it must be beyond doubt by itself, and not merely on average with surer ones.
        alone = pairs.tested & (plan.confounders != Status.IDENTIFIED)
        pairs = pairs.replaced(alone, q_value=np.maximum(pairs.q_value, 1 - self.pair_probability)[alone])
        pairs = pairs.replaced(alone & (pairs.q_value > alpha), status=Status.NOT_DETECTED)
        lower = np.tril_indices(len(df), -1)
        pairs = pairs.replaced(lower, **{name: getattr(pairs, name).T[lower] for name in TABLES})

        unexplained = (self.linked >= 1 - alpha) & ~(
            edges.found | edges.found.T | pairs.found | pairs.found.T
        )
        self.edges = _with_doubts(
            edges,
            unexplained & (self.edge_probability >= PLAUSIBLE),
            equivocal.edges & (self.linked > 0.5) | rivals.cancelled,
        )
        guess = _both_ways(equivocal.covariances)
        self.pairs = _with_doubts(
            pairs,
            unexplained & (self.pair_probability >= PLAUSIBLE),
            guess & (self.linked > 0.5) | rivals.cancelled | rivals.cancelled.T,
        )

    def withdrawn(self, edges: Mask, pairs: Mask) -> tuple[Tests, Tests]:
        """The tests, with those of the `edges` and `pairs` that were found left undetermined."""
        return (
            self.edges.replaced(edges & self.edges.found, status=Status.AMBIGUOUS),
            self.pairs.replaced(pairs & self.pairs.found, status=Status.AMBIGUOUS),
        )


def _tested(tests: Tests, at: Mask, estimate: Floats, variance: Floats, df: Floats) -> Tests:
    df = np.broadcast_to(df, at.shape).astype(float)
    statistic = ratio(estimate[at], np.sqrt(variance[at]))
    return replace(tests, df=df).replaced(
        at, status=Status.NOT_DETECTED, blame=-1, statistic=statistic, p_value=two_sided(statistic, df[at])
    )


def _decided(
    tests: Tests, estimate: Floats, variance: Floats, probability: Floats, equivocal: Mask, alpha: float
) -> Tests:
    at, chance = tests.tested, np.where(equivocal, np.minimum(probability, 0.5), probability)
    tests = tests.replaced(
        at,
        estimate=estimate[at],
        std_error=np.sqrt(variance[at]),
        q_value=q_values(tests.p_value[at], chance[at]),
    )
    return tests.replaced(at & (tests.q_value <= alpha), status=Status.FOUND)


def _with_doubts(tests: Tests, plausible: Mask, equivalent: Mask) -> Tests:
    """Undetermined where an entry that was not found is `plausible`, or is in an `equivalent` structure.

    Equivalent structures leave its size wholly open.
    """
    undetected = tests.status == Status.NOT_DETECTED
    tests = tests.replaced(undetected & (plausible | equivalent), status=Status.AMBIGUOUS)
    return tests.replaced(undetected & equivalent, std_error=np.inf)


def q_values(p_values: Floats, probability: Floats) -> Floats:
    """The larger of two false discovery rates.

    That of the p-values asks whether there is anything to find: it is Benjamini and Hochberg's, times the
    share of nulls that the probabilities give. That of the probabilities asks whether this is the right
    reading, and is `posterior_rates`.

    >>> q_values(np.zeros(3), np.array([1, 0.9, 0.4])).round(2).tolist()
    [0.0, 0.05, 0.6]
    """
    doubt = np.clip(1 - probability, 0, 1)
    nulls = min(1, (doubt.sum() + 1) / max(len(doubt), 1))
    return np.maximum(nulls * adjust(p_values), posterior_rates(doubt))


def _both_ways(table: Floats) -> Floats:
    return np.fmax(table, table.T)
