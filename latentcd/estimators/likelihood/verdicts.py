"""From estimates and probabilities to decisions, with the false discovery rate held at alpha."""

from dataclasses import fields

import numpy as np

from ...arrays import Floats, Mask
from ...graphs.order import break_loops, closure
from ...inference.multiplicity import adjust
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

        self.edges = Tests.blank(plan.edges, plan.edge_blame)
        open_ = ~np.isnan(estimate.edges) & (plan.edges != Status.EXCLUDED)
        silent = untestable.edges & ~plan.identified & ~equivocal.edges
        _test(self.edges, open_ & ~silent, estimate.edges, variance.edges, df.diagonal()[:, None])
        _report(
            self.edges, reported.edges, reported_variance.edges, self.edge_probability, equivocal.edges, alpha
        )
        self.edges.status[constraints.required & open_] = Status.FOUND
        if constraints.acyclic is not False:
            loops = break_loops(self.edges.found, self.edge_probability, layout.blocks(fitted).edges)
            self.edges.status[loops] = Status.CONFLICT
            self.edges.status[open_ & silent & closure(self.edges.found).T] = Status.AGAINST_ORDER

        self.pairs = Tests.blank(plan.confounders, plan.confounder_blame)
        omega, tested_variance, omega_variance = estimates.omega()
        open_ = np.triu(~np.isnan(omega), 1) & ~np.isin(
            plan.confounders, [Status.EXCLUDED, Status.NEVER_TOGETHER]
        )
        silent = (
            untestable.covariances
            & self.pairs.undetermined
            & ~equivocal.covariances
            & (unshared > 1 - PLAUSIBLE)
        )
        self.pairs.status[np.triu(~open_ & (plan.confounders == Status.IDENTIFIED))] = Status.TOO_FEW
        _test(self.pairs, open_ & ~silent, omega, tested_variance, df)
        _report(
            self.pairs,
            omega,
            omega_variance,
            self.pair_probability,
            equivocal.covariances & (unshared > 0.5),
            alpha,
        )
        # A misread edge leaves small covariances around it. So where only sparsity speaks for a hidden cause,
        # it must be beyond doubt by itself, and not merely on average with surer ones.
        alone = self.pairs.tested & (plan.confounders != Status.IDENTIFIED)
        self.pairs.q_value[alone] = np.maximum(self.pairs.q_value, 1 - self.pair_probability)[alone]
        self.pairs.status[alone & (self.pairs.q_value > alpha)] = Status.NOT_DETECTED
        lower = np.tril_indices(len(df), -1)
        for table in (getattr(self.pairs, name) for name in TABLES):
            table[lower] = table.T[lower]

        unexplained = (self.linked >= 1 - alpha) & ~(
            self.edges.found | self.edges.found.T | self.pairs.found | self.pairs.found.T
        )
        for tests, chance, guess in (
            (self.edges, self.edge_probability, equivocal.edges),
            (self.pairs, self.pair_probability, _both_ways(equivocal.covariances)),
        ):
            doubtful = unexplained & (chance >= PLAUSIBLE) | guess & (self.linked > 0.5)
            doubtful &= tests.status == Status.NOT_DETECTED
            tests.status[doubtful] = Status.AMBIGUOUS
            # Equivalent structures leave the size wholly open.
            tests.std_error[doubtful & guess] = np.inf

    def withdraw(self, edges: Mask, pairs: Mask) -> None:
        """Leave undetermined those of the `edges` and `pairs` that were found."""
        self.edges.status[edges & self.edges.found] = Status.AMBIGUOUS
        self.pairs.status[pairs & self.pairs.found] = Status.AMBIGUOUS


def _test(tests: Tests, at: Mask, estimate: Floats, variance: Floats, df: Floats) -> None:
    tests.status[at], tests.blame[at], tests.df[:] = Status.NOT_DETECTED, -1, df
    tests.statistic[at] = ratio(estimate[at], np.sqrt(variance[at]))
    tests.p_value[at] = two_sided(tests.statistic[at], tests.df[at])


def _report(
    tests: Tests, estimate: Floats, variance: Floats, probability: Floats, equivocal: Mask, alpha: float
) -> None:
    at = tests.tested
    tests.estimate[at], tests.std_error[at] = estimate[at], np.sqrt(variance[at])
    chance = np.where(equivocal, np.minimum(probability, 0.5), probability)
    tests.q_value[at] = q_values(tests.p_value[at], chance[at])
    tests.status[at & (tests.q_value <= alpha)] = Status.FOUND


def q_values(p_values: Floats, probability: Floats) -> Floats:
    """The larger of two false discovery rates.

    That of the p-values asks whether there is anything to find: it is Benjamini and Hochberg's, times the
    share of nulls that the probabilities give. That of the probabilities asks whether this is the right
    reading: it is the mean doubt of all that are no more doubtful (Newton et al. 2004). What is no more
    probable than not is never a finding, and has its own doubt.

    >>> q_values(np.zeros(3), np.array([1, 0.9, 0.4])).round(2).tolist()
    [0.0, 0.05, 0.6]
    """
    doubt = np.clip(1 - probability, 0, 1)
    ranked = np.sort(doubt)
    share = (np.cumsum(ranked) / np.arange(1, len(ranked) + 1))[np.searchsorted(ranked, doubt, "right") - 1]
    nulls = min(1, (doubt.sum() + 1) / max(len(doubt), 1))
    return np.maximum(nulls * adjust(p_values), np.where(doubt < 0.5, share, doubt))


def _both_ways(table: Floats) -> Floats:
    return np.fmax(table, table.T)
