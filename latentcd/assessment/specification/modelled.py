"""Does each experiment have the covariance that the fitted likelihood gives it, flaws and all?

Where the likelihood has allowed for flaws, the tests that assume none would only find those flaws again.
These take their place. Each compares one variance or correlation of one experiment's errors with the model's,
on the degrees of freedom that the design effect leaves. The responses are not tested: the flaws were fitted
to them.
"""

import numpy as np
from scipy.special import chdtri

from ...arrays import Floats
from ...estimators.likelihood import JointFit
from ...estimators.likelihood.dispersion import MOST_ROWS, MOST_SLOPES, error_residuals
from ...inference.wald import two_sided
from .cells import LEVEL, Cell, Family, Listed, worst_cells
from .errors import FEWEST_ROWS


def modelled_families(joint: JointFit) -> list[Family]:
    """The tests of the variances and of the correlations."""
    model, dispersion = joint.estimates.fit.density, joint.dispersion
    scatters, layers, effects = (
        dispersion.observations.scatters,
        dispersion.observations.layers,
        dispersion.effects,
    )
    free = layers.free[layers.of_experiment] & (scatters.df >= FEWEST_ROWS)[:, None]
    if 0 < dispersion.components[1] < MOST_SLOPES**2:
        # Slopes that vary change the residuals of every equation that has a cause.
        free &= ~model.blocks.edges.any(1)
    df = np.clip(scatters.df, 1, MOST_ROWS)[:, None, None]
    covariance = scatters.scatter / (np.maximum(scatters.df, 1) * dispersion.scales)[:, None, None]
    misfit = error_residuals(model, covariance, layers.of_experiment)
    # A variance is judged by its cube root, which is nearly normal (Wilson and Hilferty).
    spread = 2 / 9 * effects.variances / df
    variances = two_sided((np.cbrt(1 + np.sqrt(2) * misfit) - 1 + spread) / np.sqrt(spread), np.inf)
    correlations = two_sided(misfit * np.sqrt(df / effects.covariances), df / effects.covariances)
    both = free[:, :, None] & free[:, None, :]
    return [
        _family("variance", np.where(both & np.eye(both.shape[1], dtype=bool), variances, np.nan)),
        _family("correlation", np.where(np.tril(both, -1), correlations, np.nan)),
    ]


def _family(name: str, p_values: Floats) -> Listed:
    """The worst of the tests with these `p_values` (K x N x N, and NaN where there is none)."""
    flat, cells = p_values.reshape(len(p_values), -1), []
    for k, at in worst_cells(flat, LEVEL):
        j, other = divmod(at, p_values.shape[1])
        statistic = float(chdtri(1, max(flat[k, at], 1e-300)))
        cells.append(Cell(flat[k, at], k, j, statistic, other=-1 if other == j else other))
    return Listed(name, float(np.isfinite(p_values).sum()), cells)
