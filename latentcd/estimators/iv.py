"""All equations at once, each by two-stage least squares (thesis, footnote 3 of chapter 5).

This is the matrix form that Hyttinen, Eberhardt and Hoyer (2012) call LLC, with efficient weights. Each
equation stands alone, so loops and any pattern of confounding do no harm. Estimates come from the unpruned
equations, so in an instrument study they are the textbook ones.
"""

import numpy as np

from ..arrays import Floats, Mask
from ..graphs.order import closure, on_loop, passes_through
from ..inference.slopes import Contrasts
from ..study.knowledge import Constraints
from ..study.sources import Sources
from .confounders import find_confounders
from .decisions import clear, decide, settle_edges
from .estimate import Estimate, Tests
from .identification import MOST_FOR_RANK, Identification, identify
from .order import order_tests
from .screened import ScreenedSystem
from .system import fit_equations
from .weak import FEW_CAUSES, enter_equation

# Past this many variables the noise of N - 1 regressors outweighs the signal, and parents are screened first.
MOST_UNSCREENED = 150


class FullSystem:
    """Every equation with all of its identified causes."""

    def __init__(self, sources: Sources, plan: Identification, alpha: float) -> None:
        self.sources, self.alpha = sources, alpha
        self.fitted = fit_equations(sources, plan)
        self.edges = Tests.blank(plan.edges, plan.edge_blame)
        for equation, noise in self.fitted.values():
            enter_equation(self.edges, equation, noise, alpha)
        decide(self.edges, alpha)
        self.notes: list[str] = []

    def confounders(self, plan: Identification) -> tuple[Tests, Floats]:
        return find_confounders(self.sources, self.fitted, plan, self.edges, self.alpha)


def is_screened(plan: Identification) -> bool:
    """Whether the system is too large to fit whole. Screening needs a lever of its own for each cause."""
    return len(plan.edges) > (MOST_UNSCREENED if plan.separated else MOST_FOR_RANK)


def fit(sources: Sources, constraints: Constraints, plan: Identification, alpha: float) -> Estimate:
    """Estimate all that `plan` identifies, and then all that the order seen in the data adds to it."""
    sources = sources.known

    def solve(plan: Identification) -> FullSystem | ScreenedSystem:
        system = (ScreenedSystem if is_screened(plan) else FullSystem)(sources, plan, alpha)
        screenable = plan.complete and plan.separated and not plan.residuals.any()
        many = plan.identified.sum(1) > FEW_CAUSES
        # With few rows the noise of so many regressors makes them all weak, long before the size limit.
        if (
            isinstance(system, FullSystem)
            and screenable
            and any(many[effect] for effect, _ in system.edges.sets)
        ):
            system = ScreenedSystem(sources, plan, alpha)
        settle_edges(system.edges, constraints, alpha)
        return system

    system, order, known = solve(plan), None, None
    if not plan.complete:
        reach = closure(constraints.allowed)
        # Where the edge is the only possible path, its own test has already been made.
        pairs = reach & sources.levers.separates & (passes_through(reach) | ~plan.identified)
        order = order_tests(Contrasts(sources), pairs, alpha) if pairs.any() else None
        known = np.zeros_like(reach)
        while (seen := _order_seen(system.edges, order, constraints, alpha) & ~known.T & ~known).any():
            known |= seen
            before, plan = plan, identify(sources.study.design, constraints, known)
            if plan.same_equations(before):
                rest = ~plan.identified
                system.edges.status[rest], system.edges.blame[rest] = plan.edges[rest], plan.edge_blame[rest]
            else:
                system = solve(plan)
        if order is not None:
            settle_edges(order, constraints, alpha)
    return Estimate(system.edges, *system.confounders(plan), order=order, assumed=known, notes=system.notes)


def _order_seen(edges: Tests, order: Tests | None, constraints: Constraints, alpha: float) -> Mask:
    """Who clearly reaches whom, or nothing if the model may have feedback.

    A false relation here would rule out a true edge, so it must be clear and not merely found.
    """
    sure = clear(edges, alpha) | constraints.required
    if order is not None:
        sure |= clear(order, alpha)
    if constraints.acyclic is False or (constraints.acyclic is None and on_loop(sure).any()):
        return np.zeros_like(sure)
    return closure(sure & ~on_loop(sure))
