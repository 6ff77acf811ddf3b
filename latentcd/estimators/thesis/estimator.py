"""The algorithms in turn: the order, the edges, then the latent causes, each with its verdicts."""

import numpy as np

from ...arrays import Mask
from ...graphs.order import any_product, closure, passes_through
from ...inference.small_samples import Errors
from ...study.design import Design
from ...study.exogenous import ExogenousBasis
from ...study.instruments import Instruments
from ...study.knowledge import Constraints
from ..decisions import decide, open_pairs, settle_edges, with_wald_tests, without_bounds
from ..estimate import Estimate, PathSums, Status, Tests
from ..identification import Identification, with_inputs
from .edges import EdgeSteps, find_edges
from .influence import edge_influence, latent_influence
from .latents import find_latents
from .partial_order import PartialOrder, sort_variables
from .sampling import Sample
from .selection import condition_on_order, edge_leverage, withhold_where_an_edge_fits

# Every manipulated graph keeps its N x N covariances, and N single interventions make N such graphs.
MOST_VARIABLES = 300


def missing_pairs(design: Design, constraints: Constraints) -> Mask:
    """``[j, i]``: the possible edges for which no experiment moves i alone and leaves j free."""
    return with_inputs(design.known, constraints).allowed & ~Instruments.of(design.known).separates


def fit(
    exogenous: ExogenousBasis, constraints: Constraints, identification: Identification, alpha: float
) -> Estimate:
    """Run the algorithms on a design that has no `missing_pairs`."""
    constraints = with_inputs(exogenous.known.study.design, constraints)
    sample = Sample(exogenous.known)
    covariances = sample.covariances

    # Algorithms 5.3.4, 5.3.6 and 5.4.1. Step 1, the graph of what is known, is `constraints`.
    order = sort_variables(sample.order_tests(closure(constraints.allowed), alpha), constraints, alpha)
    slopes = find_edges(sample.responses, order, constraints.allowed)
    of_edges = edge_influence(sample.responses, order, slopes)
    edges = _judge_edges(slopes, sample.errors(of_edges), order, constraints, identification, alpha)

    # Algorithm 5.3.5.
    latents = find_latents(covariances, slopes.coefficients, order.tier)
    of_latents = latent_influence(of_edges, covariances, slopes.coefficients, latents)
    pairs, known = open_pairs(identification, np.any(edges.undetermined, 1))
    if (at := pairs.status == Status.NOT_DETECTED).any():
        pairs = with_wald_tests(pairs, at, latents.differences[at], sample.errors(of_latents).at(at))
        structural = np.eye(len(at)) - slopes.coefficients
        leverage = edge_leverage(covariances, structural)
        pairs = decide(
            condition_on_order(pairs, order, constraints.required, leverage, alpha), alpha, symmetric=True
        )
        pairs = withhold_where_an_edge_fits(
            pairs, sample, order, constraints.allowed, structural, leverage, alpha
        )

    assert of_latents.covariance is not None
    sums = PathSums(
        explained_slopes=slopes.explained,
        covariances=latents.observed,
        explained_covariances=latents.explained,
        sequence=latents.sequence,
        weights=covariances.weights,
        passive=covariances.passive,
        cut=covariances.cut,
        variances=covariances.matrices.diagonal(0, 1, 2).copy(),
        confounders=latents.by_group[:, latents.sequence[np.triu(pairs.found)]],
    )
    return Estimate(
        edges,
        pairs,
        np.where(known & covariances.passive.any(0), np.diag(of_latents.covariance), np.nan),
        order.tests,
        slopes.observed,
        np.where(edges.tested | (edges.status == Status.TOO_FEW), slopes.sequence, -1),
        path_sums=sums,
    )


def _judge_edges(
    steps: EdgeSteps,
    errors: Errors,
    order: PartialOrder,
    constraints: Constraints,
    identification: Identification,
    alpha: float,
) -> Tests:
    """Test each difference against zero. A pair that is not in the order has no edge."""
    edges, allowed = Tests.blank(identification.edges), constraints.allowed
    indirect = order.above & allowed & passes_through(order.above)
    # With nothing between a pair, the order test is the test of its edge.
    edges = edges.with_numbers(order.tests, allowed & ~indirect)
    at = indirect & (steps.sequence >= 0)
    edges = with_wald_tests(edges, at, steps.coefficients[at], errors.at(at), alpha)
    edges = _blame_failed_interventions(without_bounds(edges, indirect & order.tests.weak), order)
    spoiled = _spoiled_by_loops(edges, order, alpha) & allowed
    edges = edges.replaced(spoiled, status=Status.LOOP)
    edges = decide(edges.with_numbers(Tests.blank(edges.status), edges.undetermined), alpha)
    edges = edges.replaced(edges.found & ~order.above, status=Status.NOT_DETECTED)
    conflicts = (order.tests.status == Status.CONFLICT) & allowed & ~spoiled
    return settle_edges(edges.replaced(conflicts, status=Status.CONFLICT), constraints, alpha)


def _blame_failed_interventions(edges: Tests, order: PartialOrder) -> Tests:
    """A variable that hardly moved has no known place below it, so it may carry its ancestors' effects."""
    unplaced = (order.tests.status == Status.WEAK) & (edges.status != Status.EXCLUDED) & ~order.above.T
    through = any_product(unplaced, order.above) & (edges.status == Status.NOT_DETECTED)
    mediators = [(unplaced[j] & order.above[:, i]).argmax() for j, i in np.argwhere(through)]
    return edges.replaced(through, status=Status.MEDIATOR, blame=mediators)


def _spoiled_by_loops(edges: Tests, order: PartialOrder, alpha: float) -> Mask:
    """The edges whose sums lack the paths round a loop.

    These lead from the loop or from above it, into a variable that is on the loop or may have a parent there.
    """
    fed = order.loops | any_product(order.above & (edges.p_value <= alpha), order.loops)
    return any_product(fed, order.loops | order.above)
