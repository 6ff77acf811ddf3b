"""All equations at once, each by two-stage least squares (thesis, footnote 3 of chapter 5).

This is the matrix form that Hyttinen, Eberhardt and Hoyer (2012) call LLC, with efficient weights. Each
equation stands alone, so loops and any pattern of confounding do no harm.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Mask
from ...graphs.order import closure, on_loop, passes_through
from ...inference.contrasts import Contrasts
from ...study.exogenous import ExogenousBasis
from ...study.knowledge import Constraints
from ..decisions import clear, decide, settle_edges
from ..estimate import Estimate, Tests
from ..identification import Identification, identify
from ..order import order_tests
from .coefficients import edge_tests
from .confounders import confounder_tests
from .many_instruments import Estimator
from .screening import Screen
from .system import Fit, fit_equations

# LIML and the jackknife screen no causes, so their work grows with the fourth power of the variables.
MOST_WHOLE = 200


class _Solved(NamedTuple):
    fits: dict[int, Fit]
    edges: Tests
    neighbours: Mask | None


def fit(
    exogenous: ExogenousBasis,
    constraints: Constraints,
    identification: Identification,
    alpha: float,
    estimator: Estimator = "auto",
) -> Estimate:
    """Estimate all that is identified, and then all that the order seen in the data adds to it."""
    exogenous = exogenous.known

    def solve(identification: Identification) -> _Solved:
        screen = Screen(exogenous, identification)
        fits = fit_equations(
            exogenous, identification, None if estimator in ("liml", "jive") else screen, estimator
        )
        screened = any(each.screened_out for each in fits.values())
        neighbours = (
            screen.neighbours if screened or (identification.complete and identification.separated) else None
        )
        edges = decide(edge_tests(identification, fits, screen, alpha), alpha, favoured=neighbours)
        return _Solved(fits, settle_edges(edges, constraints, alpha), neighbours)

    (fits, edges, neighbours), order, known = solve(identification), None, None
    if not identification.complete:
        reach = closure(constraints.allowed)
        # Where the edge is the only possible path, its own test has already been made.
        unseen = (
            reach & exogenous.instruments.separates & (passes_through(reach) | ~identification.identified)
        )
        order = order_tests(Contrasts(exogenous), unseen, alpha) if unseen.any() else None
        known = np.zeros_like(reach)
        while (seen := _order_seen(edges, order, constraints, alpha) & ~known.T & ~known).any():
            known |= seen
            before, identification = identification, identify(exogenous.study.design, constraints, known)
            if identification.same_equations(before):
                rest = ~identification.identified
                edges = edges.replaced(
                    rest, status=identification.edges[rest], blame=identification.edge_blame[rest]
                )
            else:
                fits, edges, neighbours = solve(identification)
        order = order and settle_edges(order, constraints, alpha)
    pairs, variances = confounder_tests(exogenous, fits, identification, edges, neighbours, alpha)
    screened = any(each.screened_out for each in fits.values())
    others = {j: each.equation.estimator for j, each in fits.items() if each.equation.start}
    return Estimate(
        edges,
        pairs,
        variances,
        order=order,
        assumed=known,
        screened=screened,
        estimator=estimator,
        estimators=others,
    )


def _order_seen(edges: Tests, order: Tests | None, constraints: Constraints, alpha: float) -> Mask:
    """Who clearly reaches whom, or nothing if the model may have feedback.

    A false relation here would rule out a true edge, so it must be clear and not merely found.
    """
    sure = clear(edges, alpha) | constraints.required
    if order is not None:
        sure |= clear(order, alpha)
    if constraints.acyclic is False or (
        constraints.acyclic is None and (on_loop(sure) | on_loop(edges.found)).any()
    ):
        return np.zeros_like(sure)
    return closure(sure & ~on_loop(sure))
