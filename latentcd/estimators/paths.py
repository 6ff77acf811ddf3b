"""The thesis's own method: Algorithms 5.3.4, 5.3.6 and 5.4.1 for the edges, then 5.3.5 for the confounders.

Test each total effect, drop the weakest of any that contradict one another, and close the order
transitively. Then take each ordered pair once, nearer pairs first. Its observed slope, less what the paths
through the variables between them explain, is the direct effect.

Paths are summed by recursion on their last edge and never listed. The explained part uses every difference
estimated so far, significant or not, so that no test rests on an earlier failure to detect.
"""

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Floats, Mask
from ..graphs.order import break_loops, closure, on_loop, passes_through, reduction, tiers
from ..inference.anderson_rubin import WHOLE_LINE
from ..inference.slopes import Contrasts
from ..inference.wald import combined_df, ratio
from ..study.design import Design
from ..study.knowledge import Constraints
from ..study.levers import Levers
from ..study.sources import Sources
from .confounders import find_confounders
from .decisions import clear, decide, enter, settle_edges
from .estimate import Estimate, Status, Tests
from .identification import Identification, with_inputs
from .order import order_tests
from .system import fit_equations

# Each pair keeps a row of N weights, and each equation is refitted for the confounders.
MOST_VARIABLES = 300


def missing_pairs(design: Design, constraints: Constraints) -> Mask:
    """``[j, i]``: the possible edges for which no experiment moves i alone and leaves j free."""
    return with_inputs(design.known, constraints).allowed & ~Levers.of(design.known).separates


def fit(sources: Sources, constraints: Constraints, plan: Identification, alpha: float) -> Estimate:
    """Run the algorithms on a design that has no `missing_pairs`."""
    sources = sources.known
    constraints = with_inputs(sources.study.design, constraints)
    contrasts = Contrasts(sources)
    order = order_tests(contrasts, closure(constraints.allowed), alpha)
    notes = []
    if constraints.acyclic is None and on_loop(clear(order, alpha)).any():
        notes.append(
            "The order tests clearly show a loop, which method='paths' cannot estimate: its weakest link was "
            "dropped as a conflict, and the edges near it may be wrong. Use method='auto' or 'iv'."
        )
    conflicts = break_loops(order.found | constraints.required, abs(order.statistic), constraints.required)
    order.status[conflicts] = Status.CONFLICT
    above = closure(order.found | constraints.required)
    tier = tiers(above)

    edges = Tests.blank(plan.edges)
    indirect = above & constraints.allowed & passes_through(above)
    # With nothing between a pair, the order test is the test of its edge.
    edges.copy_numbers(order, constraints.allowed & ~indirect)
    observed = order.estimate.copy()
    _test_differences(
        edges, contrasts, order, above, constraints.allowed, indirect, np.argsort(tier, kind="stable")
    )
    _blame_failed_interventions(edges, order, above)
    decide(edges, alpha)
    edges.status[edges.found & ~above] = Status.NOT_DETECTED
    edges.status[conflicts & constraints.allowed] = Status.CONFLICT
    settle_edges(edges, constraints, alpha)

    sequence = np.where(above & edges.tested, np.where(reduction(above), 0, tier[:, None] - tier), -1)
    confounders, variances = find_confounders(sources, fit_equations(sources, plan), plan, edges, alpha)
    return Estimate(edges, confounders, variances, order, observed, sequence, notes=notes)


def _blame_failed_interventions(edges: Tests, order: Tests, above: Mask) -> None:
    """A variable that hardly moved has no known place below it, so it may carry its ancestors' effects."""
    unplaced = (order.status == Status.WEAK) & (edges.status != Status.EXCLUDED) & ~above.T
    for effect, mediator in np.argwhere(unplaced):
        through = above[mediator] & (edges.status[effect] == Status.NOT_DETECTED)
        edges.status[effect, through], edges.blame[effect, through] = Status.MEDIATOR, mediator
    edges.copy_numbers(Tests.blank(edges.status), edges.status == Status.MEDIATOR)


def _test_differences(
    edges: Tests,
    contrasts: Contrasts,
    order: Tests,
    above: Mask,
    allowed: Mask,
    indirect: Mask,
    ranked: Floats,
) -> None:
    """Enter each `indirect` pair's difference, with a variance that carries that of the explained part.

    For an effect j with ancestors in the order `ranked`, the differences b solve the triangular system
    ``T b = t``: ``t[i]`` is the slope of j on i, and ``T[i, u]`` that of u on i, where u is i or below it.
    Their error is ``T⁻¹ ε``, where ``ε[i]`` is the slope on i of j less all that i passes on to it.
    """
    count = len(above)
    below = above.T | np.eye(count, dtype=bool)
    leftovers = np.zeros((count, count, count))
    systems = {}
    for j in np.flatnonzero(indirect.any(1)):
        causes = ranked[(above[j] & allowed[j] & np.isfinite(order.estimate[j]))[ranked]]
        adding = (contrasts.valid[:, j] & (contrasts.cause == causes[:, None])).astype(float)
        scores, passed_on = adding @ contrasts.scores, below[np.ix_(causes, causes)]
        inverse = solve_triangular(scores[:, causes] * passed_on, np.eye(len(causes)), check_finite=False)
        direct = inverse @ scores[:, j]
        leftovers[causes, j, j] = 1
        leftovers[causes[:, None], j, causes] = -direct * passed_on
        systems[j] = causes, adding, inverse, direct
    if not systems:
        return

    own, _ = contrasts.variances(list(leftovers))
    variance, df = contrasts.pooled_variance(own, contrasts.valid)
    overlap, left = contrasts.overlap.toarray(), contrasts.sources.all_left
    for j, (causes, adding, inverse, direct) in systems.items():
        # Two slopes are correlated as far as their contrasts overlap and their leftovers are alike.
        shape = (adding @ overlap @ adding.T) * (leftovers[causes, j] @ left @ leftovers[causes, j].T)
        gradient = inverse * np.sqrt(ratio(variance[j, causes], np.diag(shape)))
        total = np.einsum("ab,ab->a", gradient @ shape, gradient)
        degrees = combined_df(inverse**2 * variance[j, causes], df[j, causes], 1)
        chosen = indirect[j, causes]
        enter(edges, (j, causes[chosen]), direct[chosen], total[chosen], degrees[chosen])
    for at in order.sets:
        if indirect[at]:
            edges.sets[at], edges.p_value[at] = WHOLE_LINE, 1.0
