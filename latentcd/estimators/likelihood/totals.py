r"""Total effects from the fitted model, for studies whose raw contrasts are biased or too precise.

With :math:`A = (I - B)^{-1}`, setting i moves j by :math:`T_{ji} = A_{ji} / A_{ii}`. Its derivative by the
edge from m to l is :math:`(A_{jl} - T_{ji} A_{il}) T_{mi}`, from which the delta method gives its variance.
Where the model has no path, the total effect is that of the absent edge, and has its test. The variance also
holds the mean square by which rival structures differ.
"""

import numpy as np

from ...graphs.order import closure
from ...inference.small_samples import Errors
from ...inference.wald import t_critical
from ..decisions import decide, with_wald_tests
from ..estimate import Status, Tests
from .contrasts import Contrasts
from .estimator import JointFit


def modelled_totals(joint: JointFit, alpha: float) -> Tests:
    """The test of the total effects of every variable that really moved."""
    estimates, edges, posterior = joint.estimates, joint.estimate.edges, joint.estimate.posterior
    assert posterior is not None
    fit, layout, n = estimates.fit, estimates.fit.likelihood.layout, len(edges.status)
    present, mixing = layout.blocks(fit.structure).edges, fit.density.mixing
    totals, entries = mixing / mixing.diagonal(), layout.index.edges[present]
    place, (effect, cause) = np.searchsorted(fit.entries, entries), np.nonzero(present)
    covariance = estimates.covariance[np.ix_(place, place)] + np.diag(
        np.maximum(estimates.free_variance - estimates.variance - estimates.rivals.disagreement, 0)[entries]
    )
    variance = np.zeros((n, n))
    for i in range(n):
        gradient = (mixing[:, effect] - np.outer(totals[:, i], mixing[i, effect])) * totals[cause, i]
        variance[:, i] = np.einsum("je,je->j", gradient @ covariance, gradient)
    reached = closure(present)
    estimate = np.where(reached, totals, layout.blocks(estimates.estimate).edges)
    variance = np.where(reached, variance, layout.blocks(estimates.variance).edges)
    for chance, values in estimates.rivals.fitted:
        other = np.linalg.inv(np.eye(n) - layout.blocks(values).edges)
        variance += chance * (other / other.diagonal() - totals) ** 2
    # Only sparsity tells a hit from an effect, unless a replicate lacks it. So the interval takes in both.
    disputed = Contrasts(fit, joint.dispersion).put_down_to_hits()
    variance = (np.sqrt(variance) + disputed / t_critical(alpha, np.inf)) ** 2

    moved = np.zeros(n, bool)
    moved[[target.variable for target in posterior.targets if target.found]] = True
    possible = closure(edges.status != Status.EXCLUDED) & ~np.eye(n, dtype=bool)
    status = np.where(possible, np.where(moved, Status.NOT_DETECTED, Status.NOT_MOVED), Status.EXCLUDED)
    status[possible & (edges.status == Status.NEVER_FREE)] = Status.NEVER_FREE
    # A forbidden edge has no test of its own, though other paths are possible.
    status[(status == Status.NOT_DETECTED) & np.isnan(estimate)] = Status.MEDIATOR
    tests = Tests.blank(status)
    at = tests.status == Status.NOT_DETECTED
    return decide(
        with_wald_tests(tests, at, estimate[at], Errors(variance, variance, edges.df).at(at)), alpha
    )
