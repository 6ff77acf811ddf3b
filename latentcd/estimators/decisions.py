"""From estimates and variances to verdicts, with the false discovery rate held at alpha."""

from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..graphs.order import break_loops
from ..inference.multiplicity import adjust_favouring
from ..inference.wald import ratio, two_sided
from ..study.knowledge import Constraints
from .estimate import Status, Tests


def enter(tests: Tests, at: Any, estimate: Floats, variance: Floats, df: Floats | float) -> None:
    """Record Wald tests at the index `at`."""
    std_error = np.sqrt(variance)
    statistic = ratio(estimate, np.where(std_error > 0, std_error, np.nan))
    tests.estimate[at], tests.std_error[at], tests.statistic[at] = estimate, std_error, statistic
    tests.df[at], tests.p_value[at] = df, two_sided(statistic, df)


def decide(tests: Tests, alpha: float, symmetric: bool = False, favoured: Mask | None = None) -> None:
    """Adjust the p-values and turn each identified pair's status into its verdict.

    An edge whose Anderson-Rubin set is empty, or is unbounded while zero is not rejected, is undetermined.
    """
    open_ = tests.status == Status.NOT_DETECTED
    p_values = np.where(np.tril(open_) if symmetric else open_, tests.p_value, np.nan)
    q_values = adjust_favouring(p_values, np.zeros_like(open_) if favoured is None else favoured)
    tests.q_value[:] = np.fmin(q_values, q_values.T) if symmetric else q_values
    tests.status[open_ & np.isnan(tests.q_value)] = Status.TOO_FEW
    tests.status[open_ & (tests.q_value <= alpha)] = Status.FOUND
    for at, accepted in tests.sets.items():
        unbounded = bool(accepted) and np.isinf([accepted[0][0], accepted[-1][1]]).any()
        if open_[at] and (not accepted or (unbounded and tests.status[at] != Status.FOUND)):
            tests.status[at] = Status.WEAK


def clear(tests: Tests, alpha: float) -> Mask:
    """The findings that would stand if the chance of any false one were held at `alpha` (Bonferroni)."""
    return tests.found & (tests.p_value * tests.tested.sum() <= alpha)


def settle_edges(edges: Tests, constraints: Constraints, alpha: float) -> None:
    """Add the required edges, and drop the weakest edge of each loop that is neither allowed nor clear."""
    edges.status[constraints.required & (edges.status == Status.NOT_DETECTED)] = Status.FOUND
    if constraints.acyclic is not False:
        protected = constraints.required | (clear(edges, alpha) & (constraints.acyclic is None))
        graph = edges.found | constraints.required
        edges.status[break_loops(graph, abs(edges.statistic), protected)] = Status.CONFLICT
