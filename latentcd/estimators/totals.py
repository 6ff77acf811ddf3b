"""Total effects: how far each variable moves when another is set, by all paths together.

They never rest on the graph that was found. Where an experiment moves the cause and sets nothing that can
lie between the two, the total effect is the slope seen there. Otherwise it comes from the unpruned B, if
every edge that could lie on a path between the two is identified. The effect of an input is that with the
other inputs held.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Mask
from ..graphs.order import any_product, closure, passes_through
from ..inference.contrasts import Contrasts
from ..inference.small_samples import Errors
from ..inference.wald import ratio, satterthwaite
from ..study.exogenous import ExogenousBasis, Role
from ..study.knowledge import Constraints
from .decisions import decide, with_wald_tests, without_bounds
from .estimate import Estimate, Status, Tests
from .identification import Identification, find_inputs, identify, with_inputs
from .order import slope_tests
from .two_stage.coefficients import edge_tests
from .two_stage.many_instruments import are_many
from .two_stage.system import Fit, fit_equations

# The products that total effects from B may cost: enough for all pairs of 200 variables.
MOST_WORK = 2e10


def total_effects(
    exogenous: ExogenousBasis, constraints: Constraints, estimate: Estimate, alpha: float
) -> Tests:
    """The test of every total effect. One with no possible path is `EXCLUDED`, and zero."""
    exogenous, whole = exogenous.known, exogenous.whole
    edges, design = estimate.edges, exogenous.study.design
    constraints = with_inputs(design, constraints)
    against = edges.status == Status.AGAINST_ORDER
    itself = np.eye(len(against), dtype=bool)
    reach = closure(constraints.allowed & ~against) & ~itself
    contrasts = Contrasts(exogenous)
    others = ~design.free[contrasts.experiment] & reach.T[contrasts.cause]
    used = contrasts.valid & reach.T[contrasts.cause] & ~any_product(others, reach.T)
    tests, alone = slope_tests(contrasts, used, alpha), reach & ~passes_through(reach) & edges.tested
    if len(exogenous.bases) == 1 and exogenous is whole and estimate.estimator != "2sls":
        tests = _with_many_instruments(tests, ~alone, exogenous, estimate.estimator, alpha)
    tests = tests.with_numbers(edges, alone).replaced(alone, status=Status.NOT_DETECTED)
    if whole is not None:
        tests = _from_reduced_form(
            tests, reach & (tests.status != Status.NOT_DETECTED), whole, constraints, alpha
        )
    lacking = reach & (tests.status != Status.NOT_DETECTED)
    unrecorded = (
        contrasts.pool(
            np.ones(used.shape), exogenous.instruments.valid[contrasts.instrument] & ~contrasts.valid
        )
        > 0
    )
    why = np.where(unrecorded, Status.TOO_FEW, np.where(design.moved, Status.MEDIATOR, Status.NOT_MOVED))
    tests = tests.replaced(lacking, status=why[lacking])
    if lacking.any() and whole is not None:
        identification = identify(whole.study.design, constraints, estimate.assumed)
        entered = any_product(identification.edges >= Status.NEVER_FREE, reach | itself) & ~itself
        derived, count = lacking & ~any_product(reach | itself, entered), len(reach)
        work = (identification.identified.sum(1) ** 2.0).sum() * len(whole) + derived.any(
            0
        ).sum() * count**2 * (count + len(whole))
        if derived.any() and work <= MOST_WORK:
            tests = _from_edges(
                tests, derived, fit_equations(whole, identification, None, estimate.estimator), whole, alpha
            )
            tests = without_bounds(tests, derived & any_product(reach | itself, edges.status == Status.WEAK))
    return decide(tests, alpha)


def _with_many_instruments(
    tests: Tests, wanted: Mask, exogenous: ExogenousBasis, estimator: str, alpha: float
) -> Tests:
    """With each slope that LIML or the jackknife should estimate, from an equation with that one cause."""
    many = (
        are_many(tests.restrictions, tests.first_stage_f) if estimator == "auto" else tests.restrictions > 1
    )
    instruments, nothing = exogenous.instruments, np.zeros_like(wanted)
    for i in np.flatnonzero((many & wanted).any(0)).tolist():
        pairs = many & wanted & (np.arange(len(many)) == i)
        status = np.where(pairs, Status.IDENTIFIED, Status.EXCLUDED)
        usable = instruments.valid.T & (instruments.cause == i)
        single = Identification(status, status, tests.blame, tests.blame, usable, nothing, separated=True)
        fits = fit_equations(exogenous, single, None, estimator)
        tests = tests.with_numbers(edge_tests(single, fits, None, alpha), pairs)
    return tests


def _from_reduced_form(
    tests: Tests, wanted: Mask, exogenous: ExogenousBasis, constraints: Constraints, alpha: float
) -> Tests:
    """With the `wanted` effects of inputs from each outcome's regression on all the inputs.

    This serves factors that are clamped at several levels, which leave no baseline to take a slope from. It
    holds only where nothing but the inputs was intervened on.
    """
    design = exogenous.study.design
    inputs = find_inputs(design)
    if not (wanted & inputs).any() or (design.moved & ~inputs).any():
        return tests
    nothing = np.zeros_like(wanted)
    reduced = replace(constraints, allowed=np.outer(~inputs, inputs), required=nothing, unconfounded=nothing)
    identification = identify(design, reduced)
    slopes = edge_tests(identification, fit_equations(exogenous, identification), None, alpha)
    return tests.with_numbers(slopes, wanted & slopes.tested).replaced(
        wanted & slopes.tested, status=Status.NOT_DETECTED
    )


def _from_edges(
    tests: Tests, wanted: Mask, fits: dict[int, Fit], exogenous: ExogenousBasis, alpha: float
) -> Tests:
    """With the `wanted` effects from ``(I - B)⁻¹``, and delta-method errors.

    Two equations' errors are correlated as under constant variance: as far as their gradients overlap and
    their residuals are alike.
    """
    count, causes = len(wanted), np.flatnonzero(wanted.any(0))
    structural = np.eye(count)
    for j, fit in fits.items():
        structural[j] = fit.equation.residual.combination
    response = np.linalg.inv(structural)
    effects = response / np.diag(response)
    covariance = np.nan_to_num(exogenous.covariance(structural)[0])
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    alike = np.nan_to_num(ratio(covariance, np.outer(spread, spread)), posinf=0, neginf=0)

    # Entry [l, i] is about how equation l's error moves the sum of its causes when i is set.
    each, directions = (
        np.zeros((3, count, len(causes))),
        np.zeros((len(causes), count, len(exogenous)), np.float32),
    )
    for j, fit in fits.items():
        equation = fit.equation
        gradient = effects[np.ix_(equation.causes, causes)].T @ equation.influence
        each[:, j] = fit.sandwich.errors(gradient)
        gradient = gradient[:, equation.stage.exogenous.role != Role.EXTRA]
        directions[:, j] = np.nan_to_num(ratio(gradient, np.linalg.norm(gradient, axis=1, keepdims=True)))
    errors = np.zeros((3, count, count))
    for at, i in enumerate(causes.tolist()):
        correlation = alike * (directions[at] @ directions[at].T)
        np.fill_diagonal(correlation, 1)
        carried = (response - np.outer(effects[:, i], response[i])) * np.sqrt(each[:2, None, :, at])
        errors[:2, :, i] = np.maximum(np.einsum("vjl,vjl->vj", carried @ correlation, carried), 0)
        errors[2, :, i] = satterthwaite(carried[1] ** 2, each[2, :, at], 1)
    tests = with_wald_tests(tests, wanted, effects[wanted], Errors(*errors[:, wanted]), alpha)
    return tests.replaced(wanted, status=Status.NOT_DETECTED)
