"""Where a search starts.

The textbook start chooses each equation by two-stage least squares, which no confounder can mislead, and is
nearly right where every variable was moved far and cleanly. The relaxed start needs no such design.
"""

import numpy as np

from ...arrays import Floats, Mask
from .density import Likelihood
from .dispersion import Dispersion
from .low_rank import factor_behind
from .parameters import Kind, Space
from .prior import closing_edges
from .relaxation import Spread, relax
from .scoring import MOST_ENTRIES, Fit, feasible, maximise

# The t ratio at which a cause joins its equation, and that at which two errors start as confounded.
ENTERS = 3.0
CORRELATED = 3.5
# Up to this many variables there is time for every start, and for refitting many rivals.
SMALL = 30
# Above this many, the relaxed start takes only pairs whose partial correlation has such a t ratio.
UNSCREENED = 14
PLAUSIBLE = 2.0
PAIRS_PER_VARIABLE = 5
# Per row and in standard units, a smaller variance is rounding error.
NO_SPREAD = 1e-11


def first_equations(dispersion: Dispersion, space: Space, allowed: Mask) -> tuple[Floats, Floats]:
    """The coefficients of the variables and the exogenous columns, and the t ratios of the edges chosen.

    Each equation is a forward selection among the `allowed` edges, on the responses that leave it alone.
    """
    observations, layout = dispersion.observations, space.layout
    responses, n = observations.responses, layout.n_variables
    causes, required = layout.blocks(allowed).edges, layout.blocks(space.required)
    seen = observations.scatters.observed[responses.experiment]
    values, columns = _weighted_responses(dispersion)
    slopes, t_ratios = np.zeros((n, n + responses.exogenous.shape[1])), np.zeros((n, n))
    for j in np.flatnonzero(seen.any(0)).tolist():
        used, own = seen[:, j], np.flatnonzero(required.pushes[j])
        variables, exogenous = values[used], columns[np.ix_(used, own)]
        explained = np.linalg.lstsq(exogenous, variables)[0]
        variables -= exogenous @ explained
        slopes[j, :n], t_ratios[j] = _forward(
            variables.T @ variables, observations.scatters.pooled, j, causes[j], required.edges[j]
        )
        slopes[j, n + own] = explained[:, j] - explained @ slopes[j, :n]
    return slopes, t_ratios


def _weighted_responses(dispersion: Dispersion) -> tuple[Floats, Floats]:
    """The responses and their exogenous columns, each over the noise that it has for errors of variance 1."""
    observations, responses = dispersion.observations, dispersion.observations.responses
    known = observations.scatters.observed[responses.experiment] | observations.response_cut
    # An experiment with unknown targets may have pushed any equation by about a standard deviation.
    offset = np.where(observations.design.unknown[responses.experiment], 1, dispersion.components[0])
    weights = (dispersion.effects.responses + offset * responses.constant**2)[:, None] ** -0.5
    return responses.values * known * weights, responses.exogenous * weights


def _forward(
    products: Floats, covariance: Floats, j: int, allowed: Mask, required: Mask
) -> tuple[Floats, Floats]:
    """The coefficients after adding the `required` causes and then the best in turn, and their t ratios."""
    # Column c of `left` is the combination that is left of c once the chosen causes are regressed out.
    left, t_ratios, floor = np.eye(len(products)), np.zeros(len(products)), 1e-12 * products.diagonal()
    while (open_ := allowed & (t_ratios == 0) & (products.diagonal() > floor)).any():
        size = np.where(open_, products.diagonal(), 1)
        variance = max(left[:, j] @ covariance @ left[:, j], NO_SPREAD)
        t = open_ * abs(products[j]) / np.sqrt(variance * size)
        best = (open_ & required).argmax() if (open_ & required).any() else t.argmax()
        if t[best] < ENTERS and not (open_ & required)[best]:
            break
        t_ratios[best] = max(t[best], ENTERS)
        slope = products[best] / products[best, best]
        left = left - np.outer(left[:, best], slope)
        products = products - np.outer(products[best], slope)
    return np.where(t_ratios > 0, -left[:, j], 0), t_ratios


def textbook_start(dispersion: Dispersion, space: Space, most: int = MOST_ENTRIES) -> Fit | None:
    """The first equations, with the factors and covariances that their residuals plainly have.

    None if that is more than the `most` entries that are worth fitting.
    """
    observations, layout = dispersion.observations, space.layout
    scatters, n = observations.scatters, layout.n_variables
    slopes, t_ratios = first_equations(dispersion, space, space.allowed)
    structure, values = space.required.copy(), space.stated.copy()
    present, blocks, allowed = map(layout.blocks, (structure, values, space.allowed))
    # A loop is believed from the start only where noise cannot have closed it.
    present.edges[:] |= (t_ratios > 0) & (~closing_edges(t_ratios > 0, t_ratios) | (t_ratios > ENTERS**3))
    blocks.slopes[:, :-1] = slopes * present.slopes[:, :-1]

    free = observations.layers.free[observations.layers.of_experiment] & (scatters.df > 0)[:, None]
    errors = free[:, :, None] * (np.eye(n) - blocks.edges)
    omega = (errors @ scatters.scatter @ errors.mT).sum(0) / np.maximum(observations.together, 1)
    sd = np.sqrt(np.where(omega.diagonal() > 0, omega.diagonal(), 1))
    correlation, rows = omega / np.outer(sd, sd), observations.together / dispersion.effects.covariances
    if n > SMALL:
        # An error in an edge leaves a correlation too, which would fill a large model with idle entries.
        strength = (_weighted_responses(dispersion)[0] ** 2).max(0) / sd**2
        rows = np.minimum(rows, np.minimum.outer(strength, strength))
    for factor in range(blocks.loadings.shape[1] * (n > SMALL)):
        # A factor is left to the search, unless its pairs would be too many to start with.
        if np.triu(correlation**2 * rows > CORRELATED**2, 1).sum() < 2 * n:
            break
        loadings = factor_behind(correlation, rows * np.outer(allowed.loadings[:, 0], allowed.loadings[:, 0]))
        if not loadings.any():
            break
        blocks.loadings[:, factor], present.loadings[:, factor] = loadings * sd, loadings != 0
        correlation -= np.outer(loadings, loadings)
    present.covariances[:] |= allowed.covariances & (correlation**2 * rows > CORRELATED**2)
    blocks.covariances[:] = correlation * np.outer(sd, sd) * present.covariances
    np.fill_diagonal(
        blocks.covariances, np.maximum(correlation.diagonal() * sd**2 - blocks.noise, sd**2 / 10)
    )
    return maximise(_weighed(dispersion, structure, values)) if structure.sum() <= most else None


def relaxed_start(
    dispersion: Dispersion, space: Space, spread: Spread, flawed: Fit | None = None
) -> Fit | None:
    """What `relax` keeps of all plausible links, beside the flaws and factors of an earlier fit.

    It begins without edges, and with the variables' covariances for the errors'.
    """
    observations, layout = dispersion.observations, space.layout
    structure, values = space.required.copy(), space.stated.copy()
    blocks = layout.blocks(values)
    blocks.slopes[:, :-1] = first_equations(dispersion, space, np.zeros_like(structure))[0]
    links = _plausible_pairs(dispersion, space)[layout.first, layout.second] & (
        layout.kind <= Kind.COVARIANCE
    )
    structure |= space.allowed & (links | (layout.kind == Kind.UNKNOWN_TARGET))
    if flawed is not None:
        carried = flawed.structure & (layout.kind >= Kind.LOADING) & (layout.kind <= Kind.DOSE)
        structure[carried], values[carried] = True, flawed.values[carried]
    pooled = observations.scatters.pooled
    left = pooled - blocks.loadings @ blocks.loadings.T - np.diag(blocks.noise)
    blocks.covariances[:] = left * layout.blocks(structure).covariances
    np.fill_diagonal(
        blocks.covariances,
        np.where(pooled.diagonal() > 0, np.maximum(left.diagonal(), pooled.diagonal() / 10), 1),
    )
    if structure.sum() > MOST_ENTRIES:
        return None
    fit = relax(_weighed(dispersion.lenient, structure, values), space, spread)
    structure, values = fit.structure.copy(), fit.values.copy()
    if layout.n_variables > SMALL:
        # Long loops of faint edges mimic the correlations that were screened out, and are slow to climb out
        # of.
        faint = closing_edges(
            layout.blocks(structure).edges,
            abs(fit.density.blocks.edges) + layout.blocks(space.required).edges * 1e9,
        )
        layout.blocks(structure).edges[faint] = layout.blocks(values).edges[faint] = 0
        structure |= space.required
    return maximise(_weighed(dispersion, structure, values))


def _plausible_pairs(dispersion: Dispersion, space: Space) -> Mask:
    """N x N: every pair of a small study; otherwise those with a partial correlation or a first edge."""
    observations, n = dispersion.observations, space.layout.n_variables
    if n <= UNSCREENED:
        return np.ones((n, n), bool)
    precision = np.linalg.pinv(observations.scatters.pooled, hermitian=True)
    sd = np.sqrt(np.where(precision.diagonal() > 0, precision.diagonal(), np.inf))
    rows = observations.together / dispersion.effects.covariances
    strength = (precision / np.outer(sd, sd)) ** 2 * np.maximum(rows - n, 1)
    np.fill_diagonal(strength, 0)
    most = min(PAIRS_PER_VARIABLE * n, MOST_ENTRIES // 4, n * (n - 1) // 2 - 1)
    pairs = strength > max(PLAUSIBLE**2, np.sort(strength[np.triu_indices(n, 1)])[-most - 1])
    pairs |= first_equations(dispersion, space, space.allowed)[1] > 0
    return pairs | pairs.T


def _weighed(dispersion: Dispersion, structure: Mask, values: Floats) -> Fit:
    """The structure at `values`, with the responses weighted by the covariances that those imply."""
    observations, n = dispersion.observations, dispersion.layout.n_variables
    layers, responses = len(observations.layers), len(observations.responses)
    identity, nothing = np.broadcast_to(np.eye(n), (layers, n, n)), np.zeros((responses, n, n))
    unweighted = Likelihood(observations, dispersion.layout, identity, np.zeros(layers), None, nothing, 0)
    model = feasible(unweighted, structure, values).density
    return feasible(dispersion.likelihood(model), structure, model.values)
