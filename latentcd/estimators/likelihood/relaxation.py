"""From many links to few, by sparse Bayesian learning (MacKay 1992; Tipping 2001).

A stepwise search that has given one equation the wrong causes mends the rest around it, and cannot get back.
Here all plausible links are in the model at once, each with a normal prior of its own. The priors' variances
are learned, and those of most links shrink to zero. An edge can thus turn round, or give way to a confounder,
by degrees.
"""

from typing import NamedTuple

import numpy as np

from .parameters import Kind, Space
from .scoring import Fit, feasible, maximise

ROUNDS = 10
STEPS_PER_ROUND = 2
# The first fit is near enough once a few steps save less than this deviance.
SETTLED = 30.0
FIRST_ROUNDS = 6


class Spread(NamedTuple):
    """The first prior standard deviations, in standard units."""

    edges: float
    covariances: float
    pushes: float = 0.5


def relax(fit: Fit, space: Space, spread: Spread) -> Fit:
    """The fit of those links and unnamed pushes of `fit` whose prior variance does not vanish."""
    kind = space.layout.kind
    pushes = (kind >= Kind.OFF_TARGET) & (kind <= Kind.MASK)
    loose = fit.structure & space.switchable & ((kind <= Kind.COVARIANCE) | pushes)
    ridge = (
        loose / np.select([kind == Kind.EDGE, pushes], [spread.edges, spread.pushes], spread.covariances) ** 2
    )
    fit = feasible(fit.likelihood, fit.structure, fit.values, ridge)
    for _ in range(FIRST_ROUNDS):
        before, fit = fit.deviance, maximise(fit, steps=STEPS_PER_ROUND + 1)
        if before - fit.deviance < SETTLED:
            break
    for count in range(ROUNDS):
        at = loose[fit.entries]
        entries, variance = fit.entries[at], fit.inverse.diagonal[at]
        squares = np.maximum(fit.values[entries] ** 2, 1e-14)
        determined = np.maximum(1 - ridge[entries] * variance, 1e-6)
        # One step of EM comes first, as it is gentler than MacKay's update on links that stand in for each
        # other.
        ridge = ridge.copy()
        ridge[entries] = determined / squares if count else 1 / (squares + variance)
        # A link goes once its variance is bound for zero and the fit would not miss it.
        idle = (squares < variance * determined) & (squares * fit.information.diagonal[entries] < 1)
        structure, values = fit.structure.copy(), fit.values.copy()
        structure[entries[idle]], values[entries[idle]] = False, 0
        fit = maximise(feasible(fit.likelihood, structure, values, ridge), steps=STEPS_PER_ROUND)
    faint = fit.entries[loose[fit.entries] & (fit.values[fit.entries] ** 2 < fit.inverse.diagonal)]
    structure, values = fit.structure.copy(), fit.values.copy()
    structure[faint], values[faint] = False, 0
    return feasible(fit.likelihood, structure, values)
