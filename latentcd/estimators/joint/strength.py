"""How far the interventions moved each variable."""

import numpy as np

from ...arrays import Floats
from .groups import Groups
from .model import Model


def strength(groups: Groups, model: Model) -> Floats:
    """The chi-square with which each variable departs from its equation where it is a target.

    An effect of one error standard deviation on another shows with a t ratio of about its square root.
    """
    W, variances, first = model.residuals, model.omega.diagonal(), groups.first_own
    # What an uncertain intercept and uncertain controls add to the noise of each departure.
    leverage = np.zeros(groups.free.shape)
    for j in np.flatnonzero(groups.fixed.any(1)):
        own, free = np.flatnonzero(groups.fixed[j]), groups.free[:, j]
        inverse = np.linalg.pinv(groups.explained[np.ix_(free, own, own)].sum(0), hermitian=True)
        leverage[~free, j] = (groups.explained[np.ix_(~free, own, own)] * inverse).sum((1, 2))
    departure = ((W @ groups.explained) * W).sum(2) / variances - np.maximum(groups.rank - 1, 0)[:, None]
    pushed = ((W[:, first:] @ groups.explained[:, first:, first:].sum(0)) * W[:, first:]).sum(1) / variances
    return (~groups.free * np.maximum(departure, 0) / (1 + leverage)).sum(0) + pushed
