"""Total effects: how far each variable moves when another is set, by all paths together.

They never rest on the graph that was found. Where an experiment moves the cause and sets nothing that can
lie between the two, the total effect is the slope seen there. Otherwise it comes from the unpruned B, if
every edge that could lie on a path between the two is identified. The effect of an input is that with the
other inputs held.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Mask
from ..graphs.order import any_product, closure, passes_through
from ..inference.anderson_rubin import WHOLE_LINE
from ..inference.slopes import Contrasts
from ..inference.wald import combined_df, ratio
from ..study.knowledge import Constraints
from ..study.sources import Role, Sources
from .decisions import decide, enter
from .estimate import Estimate, Status, Tests
from .identification import Identification, find_inputs, identify, with_inputs
from .iv import FullSystem, is_screened
from .order import slope_tests
from .system import fit_equations


def total_effects(sources: Sources, constraints: Constraints, estimate: Estimate, alpha: float) -> Tests:
    """The test of every total effect. One with no possible path is `EXCLUDED`, and zero."""
    sources, whole = sources.known, sources.whole
    edges, design = estimate.edges, sources.study.design
    constraints = with_inputs(design, constraints)
    against = edges.status == Status.AGAINST_ORDER
    itself = np.eye(len(against), dtype=bool)
    reach = closure(constraints.allowed & ~against) & ~itself
    contrasts = Contrasts(sources)
    others = ~design.free[contrasts.experiment] & reach.T[contrasts.cause]
    used = contrasts.valid & reach.T[contrasts.cause] & ~any_product(others, reach.T)
    tests = slope_tests(contrasts, used, alpha)

    alone = reach & ~passes_through(reach) & edges.tested
    tests.copy_numbers(edges, alone)
    tests.status[alone] = Status.NOT_DETECTED
    if whole is not None:
        _from_reduced_form(tests, reach & (tests.status != Status.NOT_DETECTED), whole, constraints, alpha)
    lacking = reach & (tests.status != Status.NOT_DETECTED)
    tests.status[lacking] = np.where(design.moved, Status.MEDIATOR, Status.NOT_MOVED)[np.nonzero(lacking)[1]]
    unrecorded = sources.levers.valid[contrasts.lever] & ~contrasts.valid
    tests.status[lacking & (contrasts.pool(np.ones(used.shape), unrecorded) > 0)] = Status.TOO_FEW
    if lacking.any() and whole is not None:
        plan = identify(whole.study.design, constraints, estimate.assumed)
        unknown = plan.edges >= Status.NEVER_FREE
        entered = any_product(unknown, reach | itself) & ~itself
        if (derived := lacking & ~any_product(reach | itself, entered)).any() and not is_screened(plan):
            _from_edges(tests, derived, whole, plan, edges, reach | itself)
    decide(tests, alpha)
    return tests


def _from_reduced_form(
    tests: Tests, wanted: Mask, sources: Sources, constraints: Constraints, alpha: float
) -> None:
    """Enter the `wanted` effects of inputs from each outcome's regression on all the inputs.

    This serves factors that are clamped at several levels, which leave no baseline to take a slope from. It
    holds only where nothing but the inputs was intervened on.
    """
    design = sources.study.design
    inputs = find_inputs(design)
    if not (wanted & inputs).any() or (design.moved & ~inputs).any():
        return
    nothing = np.zeros_like(wanted)
    reduced = replace(constraints, allowed=np.outer(~inputs, inputs), required=nothing, unconfounded=nothing)
    slopes = FullSystem(sources, identify(design, reduced), alpha).edges
    tests.copy_numbers(slopes, wanted & slopes.tested)
    tests.status[wanted & slopes.tested] = Status.NOT_DETECTED


def _from_edges(
    tests: Tests, wanted: Mask, sources: Sources, plan: Identification, edges: Tests, onward: Mask
) -> None:
    """Enter the `wanted` effects from ``(I - B)⁻¹``, with delta-method errors."""
    count = len(wanted)
    fitted = fit_equations(sources, plan)
    weights = np.eye(count)
    for j, (equation, _) in fitted.items():
        weights[j] = equation.weights
    response = np.linalg.inv(weights)
    effects = response / np.diag(response)
    covariance = np.nan_to_num(sources.covariance(weights)[0])
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    alike = np.nan_to_num(ratio(covariance, np.outer(spread, spread)), posinf=0, neginf=0)
    np.fill_diagonal(alike, 1)

    # Entry [l, i] is about how equation l's error moves the sum of its causes when i is set.
    variances, dfs = np.zeros((count, count)), np.full((count, count), np.inf)
    gradients: dict[int, Floats] = {}
    for j, (equation, noise) in fitted.items():
        gradient = equation.projection.widen(effects[equation.causes].T @ equation.influence)
        variances[j], dfs[j] = noise.variance(gradient)
        gradients[j] = gradient[:, equation.projection.sources.role != Role.EXTRA].astype(np.float32)
    doubtful = edges.status == Status.WEAK
    for i in np.flatnonzero(wanted.any(0)).tolist():
        directions = np.zeros((count, len(sources)))
        for j, gradient in gradients.items():
            directions[j] = gradient[i] / (np.linalg.norm(gradient[i]) or 1)
        correlation = alike * (directions @ directions.T)
        np.fill_diagonal(correlation, 1)
        rows = np.flatnonzero(wanted[:, i])
        carried = (response - np.outer(effects[:, i], response[i]))[rows] * np.sqrt(variances[:, i])
        variance = np.maximum(np.einsum("jl,jl->j", carried @ correlation, carried), 0)
        enter(tests, (rows, i), effects[rows, i], variance, combined_df(carried**2, dfs[:, i], 1))
        tests.status[rows, i] = Status.NOT_DETECTED
    for j, i in np.argwhere(wanted & any_product(onward, doubtful)).tolist():
        tests.sets[j, i], tests.p_value[j, i] = WHOLE_LINE, 1.0
