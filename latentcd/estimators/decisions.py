"""From estimates and errors to tests, and from tests to decisions at a false discovery rate of alpha.

Every function returns new `Tests`, and leaves those that it was given as they were.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..graphs.order import break_loops
from ..inference.multiplicity import adjust_favouring
from ..inference.small_samples import Errors
from ..inference.wald import ratio, t_critical, two_sided
from ..inference.weak_instruments import WHOLE_LINE, Coefficients, likelihood_ratio
from ..study.knowledge import Constraints
from .estimate import Status, Tests
from .identification import Identification

# Tests are made in batches of this many, which bounds the memory.
BATCH = 50_000
# A cause whose first-stage F is above this has no first-stage error but rounding.
EXACT_F = 1e12


def with_wald_tests(
    tests: Tests,
    at: Any,
    estimate: Floats,
    errors: Errors,
    alpha: float | None = None,
    symmetric: bool = False,
) -> Tests:
    """With t tests of zero at the index `at`, and with intervals if `alpha` is given."""
    spread = np.sqrt(errors.test_variance)
    statistic = ratio(estimate, np.where(spread > 0, spread, np.nan))
    numbers = {"estimate": estimate, "std_error": np.sqrt(errors.variance), "statistic": statistic}
    numbers |= {"df": errors.df, "p_value": two_sided(statistic, errors.df)}
    if alpha is not None:
        margin = t_critical(alpha, errors.df) * spread
        numbers |= {"ci_low": estimate - margin, "ci_high": estimate + margin}
    if symmetric:
        at = tuple(np.stack([at, at[::-1]], 1))
    return tests.replaced(at, **numbers)


def with_robust_tests(tests: Tests, at: Mask, table: Coefficients, alpha: float) -> Tests:
    """With tests that hold at any strength of the instruments, for the pairs `at` of an N x N `table`."""
    chosen = Coefficients(*(part[at] for part in table))
    batches = (Coefficients(*(part[a : a + BATCH] for part in chosen)) for a in range(0, at.sum() + 1, BATCH))
    statistic, p_value, low, high = np.hstack([likelihood_ratio(batch, alpha) for batch in batches])
    rays, strength = low > high, ratio(1, chosen.xx * chosen.restrictions)
    unbounded = rays | np.isinf(low) | np.isinf(high)
    ends = zip(
        np.argwhere(at)[unbounded].tolist(), low[unbounded].tolist(), high[unbounded].tolist(), strict=True
    )
    sets = {(j, i): ((-np.inf, b), (a, np.inf)) if a > b else WHOLE_LINE for (j, i), a, b in ends}
    return replace(tests, sets=tests.sets | sets).replaced(
        at,
        estimate=chosen.estimate,
        std_error=np.sqrt(chosen.variance),
        statistic=statistic,
        df=chosen.df,
        p_value=p_value,
        ci_low=np.where(unbounded, -np.inf, low),
        ci_high=np.where(unbounded, np.inf, high),
        first_stage_f=np.where(np.isnan(chosen.estimate), 0, np.where(strength < EXACT_F, strength, np.nan)),
        restrictions=chosen.restrictions,
    )


def without_bounds(tests: Tests, at: Mask) -> Tests:
    """With no value rejected for the pairs `at`, whose instruments are too weak for the delta method."""
    sets = dict.fromkeys(((j, i) for j, i in np.argwhere(at).tolist()), WHOLE_LINE)
    return replace(tests, sets=tests.sets | sets).replaced(at, p_value=1.0, ci_low=-np.inf, ci_high=np.inf)


def decide(tests: Tests, alpha: float, symmetric: bool = False, favoured: Mask | None = None) -> Tests:
    """Adjust the p-values, and decide each identified pair.

    An edge whose confidence set is unbounded is undetermined. Two rays may leave out zero, but they tell
    neither the size of the effect nor its sign.
    """
    open_ = tests.status == Status.NOT_DETECTED
    p_values = np.where(np.tril(open_) if symmetric else open_, tests.p_value, np.nan)
    q_values = adjust_favouring(p_values, np.zeros_like(open_) if favoured is None else favoured)
    q_values = np.fmin(q_values, q_values.T) if symmetric else q_values
    cases = [~open_, np.isinf(tests.ci_low), q_values <= alpha, np.isnan(q_values)]
    status = np.select(cases, [tests.status, Status.WEAK, Status.FOUND, Status.TOO_FEW], tests.status)
    return replace(tests, status=status.astype(np.int8), q_value=q_values)


def clear(tests: Tests, alpha: float) -> Mask:
    """The findings that would stand if the chance of any false one were held at `alpha` (Bonferroni)."""
    return tests.found & (tests.p_value * tests.tested.sum() <= alpha)


def _holm(tests: Tests, alpha: float) -> Mask:
    """The same by Holm's (1979) steps, which no longer count the tests that were rejected."""
    ranked = np.sort(tests.p_value[tests.found])
    failing = ranked * (tests.tested.sum() - np.arange(len(ranked))) > alpha
    return tests.found & (tests.p_value < ranked[failing].min(initial=np.inf))


def settle_edges(edges: Tests, constraints: Constraints, alpha: float) -> Tests:
    """Add the required edges, and drop the weakest edge of each loop that is neither allowed nor clear."""
    edges = edges.replaced(constraints.required & (edges.status == Status.NOT_DETECTED), status=Status.FOUND)
    if constraints.acyclic is False:
        return edges
    protected = constraints.required | (_holm(edges, alpha) & (constraints.acyclic is None))
    weakest = break_loops(edges.found | constraints.required, abs(edges.statistic), protected)
    return edges.replaced(weakest, status=Status.CONFLICT)


def open_pairs(identification: Identification, doubtful: Mask) -> tuple[Tests, Mask]:
    """Blank confounder tests, and the variables whose rows of B are known.

    The data may leave a row `doubtful` although the design identifies it; its pairs are undetermined too.
    """
    tests = Tests.blank(identification.confounders, identification.confounder_blame)
    unsure = (tests.status == Status.NOT_DETECTED) & (doubtful[:, None] | doubtful)
    first, second = np.sort(np.nonzero(unsure), axis=0)
    tests = tests.replaced(
        unsure, status=Status.UNKNOWN_CAUSES, blame=np.where(doubtful[first], first, second)
    )
    return tests, ~doubtful & (identification.edges < Status.NEVER_FREE).all(1)
