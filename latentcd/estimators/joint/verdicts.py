"""From the evidence on every entry to its verdict."""

from dataclasses import fields

import numpy as np

from ...arrays import Floats, Mask
from ...graphs.order import break_loops
from ...inference.multiplicity import adjust
from ...inference.wald import two_sided
from ...study.knowledge import Constraints
from ..estimate import Status, Tests
from ..identification import Identification
from .evidence import Evidence

# A reading with this probability is still in the running.
PLAUSIBLE = 0.1
# Where the unpruned equation cannot bound an effect, only a reading this probable is reported.
BEYOND_DOUBT = 0.97
# No finding is more doubtful than this, however sure the others are.
MOST_DOUBT = 1 / 3
# The correction for multiplicity counts at least this share of the pairs as unlinked.
FEWEST_NULLS = 0.25
TABLES = [field.name for field in fields(Tests) if field.name != "sets"]


class Verdicts:
    """The tests of the `edges` and of the confounded `pairs`; `df` holds each pair's degrees of freedom."""

    def __init__(self, evidence: Evidence, plan: Identification, df: Floats, alpha: float) -> None:
        n = len(df)
        slopes, covariances = np.s_[:, :n], np.s_[:, -n:]
        self.edges = Tests.blank(plan.edges, plan.edge_blame)
        self.pairs = Tests.blank(plan.confounders, plan.confounder_blame)
        _decide(self.edges, evidence, slopes, df.diagonal()[:, None], alpha)
        _decide(self.pairs, evidence, covariances, df, alpha)
        lower = np.tril_indices(n, -1)
        for table in (getattr(self.pairs, name) for name in TABLES):
            table[lower] = table.T[lower]
        self.edge_probability = evidence.probability[slopes].copy()
        self.pair_probability = _both_ways(evidence.probability[covariances])
        self._linked = _both_ways(np.fmax(evidence.linked[slopes], evidence.linked[covariances])) >= 1 - alpha

    def obey(self, constraints: Constraints, fitted: Mask) -> None:
        """Report the required edges, and no loop but those that were `fitted`."""
        edges = self.edges
        edges.status[constraints.required & (edges.status != Status.WEAK)] = Status.FOUND
        if constraints.acyclic is not False:
            edges.status[break_loops(edges.found, self.edge_probability, fitted)] = Status.CONFLICT

    def heed_weak_interventions(self, unpruned: Tests) -> None:
        """Keep the unbounded Anderson-Rubin sets that the likelihood has no good ground to overrule."""
        edges, probability = self.edges, self.edge_probability
        weak = unpruned.status == Status.WEAK
        doubtful = weak & (probability >= PLAUSIBLE) & ((probability < BEYOND_DOUBT) | ~edges.found)
        for name in TABLES:
            getattr(edges, name)[doubtful] = getattr(unpruned, name)[doubtful]
        # A Wald interval holds if pruning the other causes is what made it short.
        kept = doubtful | weak & (edges.std_error > unpruned.std_error / 2)
        edges.sets.update({at: accepted for at, accepted in unpruned.sets.items() if kept[at]})
        unsure = _both_ways(doubtful) & (self.pair_probability < BEYOND_DOUBT)
        self.pairs.status[self.pairs.found & unsure] = Status.AMBIGUOUS

    def mark_ambiguous(self) -> None:
        """Leave undetermined each plausible reading of the pairs that are linked, but have no finding."""
        unexplained = self._linked & ~_both_ways(self.edges.found | self.pairs.found)
        for tests, probability in ((self.edges, self.edge_probability), (self.pairs, self.pair_probability)):
            open_ = unexplained & (probability >= PLAUSIBLE) & (tests.status == Status.NOT_DETECTED)
            tests.status[open_] = Status.AMBIGUOUS


def _decide(tests: Tests, evidence: Evidence, part: tuple[slice, slice], df: Floats, alpha: float) -> None:
    """Fill `tests` from a `part` of the evidence's tables.

    The q-value is the larger of two false discovery rates: that of the p-values, which asks whether there is
    anything to find, and that of the probabilities, which asks whether this is the right reading of it.
    """
    blank = np.where(tests.status == Status.NOT_DETECTED, 0, np.nan)
    tests.estimate[:], tests.statistic[:] = evidence.estimate[part] + blank, evidence.statistic[part] + blank
    tests.std_error[:], tests.df[:] = np.sqrt(evidence.variance[part]) + blank, df
    tests.p_value[:] = two_sided(tests.statistic, df)
    tested = tests.tested
    if tested.any():
        doubt = 1 - evidence.probability[part][tested]
        nulls = max(FEWEST_NULLS, doubt.mean())
        tests.q_value[tested] = np.maximum(nulls * adjust(tests.p_value[tested]), _share_wrong(doubt))
    tests.status[(tests.status == Status.NOT_DETECTED) & ~tested] = Status.TOO_FEW
    tests.status[tests.q_value <= alpha] = Status.FOUND


def _share_wrong(doubt: Floats) -> Floats:
    """The expected share of wrong findings among those no more doubtful; past `MOST_DOUBT`, the doubt."""
    ranked = np.sort(doubt)
    share = (np.cumsum(ranked) / np.arange(1, len(ranked) + 1))[np.searchsorted(ranked, doubt, "right") - 1]
    return np.where(doubt <= MOST_DOUBT, share, doubt)


def _both_ways(table: Floats) -> Floats:
    return np.fmax(table, table.T)
