"""Where a search starts.

The textbook start chooses each equation by a k-class estimator close to two-stage least squares, which no
confounder can mislead far. It is nearly right where every variable was moved. The relaxed start needs no such
design.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Mask
from ...graphs.order import components
from ...inference.small_samples import Gradients
from ..two_stage.selection import Candidates
from .density import Likelihood
from .dispersion import Dispersion
from .low_rank import factor_behind
from .parameters import Kind, Space
from .prior import closing_edges
from .relaxation import Spread, relax
from .scoring import MOST_ENTRIES, Fit, feasible, maximise
from .stacks import chunks

# The t ratio at which a cause joins its equation if the pair has a partial correlation with that ratio too,
# and if it has not.
ENTERS, UNSUPPORTED = 3.0, 5.0
# Confounding biases a regression by about 0.14, so the rows within experiments are worth 1 / 0.14² randomized
# ones.
WITHIN_ROWS = 50.0
# Two errors start as confounded if their correlation has the first t ratio over the rows, and the second over
# the error that the edges may have.
CORRELATED, BEYOND_EDGES = 3.5, 1.5
# A factor is left to the search, unless its pairs would be more than this, and than two per variable.
MANY_PAIRS = 200
# The relaxed start takes the pairs with the largest partial correlations: so many in any case, and up to so
# many per variable that have such a t ratio.
FEWEST_PAIRS, PAIRS_PER_VARIABLE, PLAUSIBLE = 91, 5, 2.0
# It is not believed that more variables than this lie on common loops.
LONG_LOOP = 20
# Per row and in standard units, a smaller variance is rounding error.
NO_SPREAD = 1e-11


class Resumed(NamedTuple):
    """Where the search of a study ended, and so where that of a resample of it may begin."""

    structure: Mask
    values: Floats


def resumed_start(dispersion: Dispersion, space: Space, earlier: Resumed) -> Fit:
    """The `earlier` structure, as far as this study allows it."""
    structure = earlier.structure & (space.allowed | (space.layout.kind == Kind.DOSE)) | space.required
    values = np.where(structure, earlier.values, space.stated)
    np.fill_diagonal(
        space.layout.blocks(values).covariances, space.layout.blocks(earlier.values).covariances.diagonal()
    )
    return maximise(_weighed(dispersion, structure, values))


def first_equations(dispersion: Dispersion, space: Space, allowed: Mask) -> tuple[Floats, Floats]:
    """The coefficients of the variables and the exogenous columns, and the t ratios of the edges chosen.

    Each equation is a stepwise selection among the `allowed` edges, on the responses that leave it alone. A
    shared response would pass for edges. It shows as a direction that the residuals of all equations have in
    common, and then the selection is repeated with that direction as a control.
    """
    values, columns = _weighted_responses(dispersion)
    causes = space.layout.blocks(allowed).edges & ~_against_order(dispersion, values, columns)
    causes |= space.layout.blocks(allowed & space.required).edges
    slopes, t_ratios, residuals = _select(dispersion, space, causes, values, columns)
    if causes.any() and space.layout.blocks(space.allowed).response.any():
        directions, sizes, _ = np.linalg.svd(np.clip(residuals, -2, 2), full_matrices=False)
        # Noise alone has singular values up to this (Marchenko and Pastur). The weights may overstate it.
        if sizes[0] > np.sqrt(residuals.shape).sum() * max(np.sqrt((sizes**2).sum() / residuals.size), 0.5):
            slopes, t_ratios, _ = _select(
                dispersion, space, causes, values, np.hstack([columns, directions[:, :1]])
            )
    return slopes[:, : values.shape[1] + columns.shape[1]], t_ratios


def _against_order(dispersion: Dispersion, values: Floats, columns: Floats) -> Mask:
    """The edges whose effect, when moved alone, plainly moved their cause, and not the other way round.

    An effect follows all the causes of its cause, so in a regression it can take the place of them all.
    """
    observations = dispersion.observations
    shared = columns[:, observations.responses.owner < 0]
    changes = abs(values - shared @ np.linalg.lstsq(shared, values)[0])
    moved = np.array([changes[own].max(0, initial=0) for own in observations.moves_alone])
    return (moved > ENTERS) & (moved.T < ENTERS)


def _select(
    dispersion: Dispersion, space: Space, causes: Mask, values: Floats, columns: Floats
) -> tuple[Floats, Floats, Floats]:
    """The coefficients, t ratios and residuals. Every equation has the `columns` after the study's own."""
    observations, layout = dispersion.observations, space.layout
    responses, pooled, n = observations.responses, observations.scatters.pooled, layout.n_variables
    required = layout.blocks(space.required)
    seen, further = (
        observations.scatters.observed[responses.experiment],
        np.arange(responses.exogenous.shape[1], columns.shape[1]),
    )
    slopes, t_ratios, residuals = np.zeros((n, n + columns.shape[1])), np.zeros((n, n)), np.zeros_like(values)
    enters = np.where(_partial_t(dispersion) > ENTERS, ENTERS, UNSUPPORTED)
    for j in np.flatnonzero(seen.any(0)).tolist():
        used, own = seen[:, j], np.r_[np.flatnonzero(required.pushes[j]), further]
        variables, exogenous = values[used], columns[np.ix_(used, own)]
        explained = np.linalg.lstsq(exogenous, variables)[0]
        variables -= exogenous @ explained
        products = variables.T @ variables + WITHIN_ROWS * pooled
        regression = Candidates(np.arange(n), Gradients(variables.T), products, products, pooled)
        slopes[j, :n], t_ratios[j] = _stepwise(regression, j, causes[j], required.edges[j], enters[j])
        slopes[j, n + own] = explained[:, j] - explained @ slopes[j, :n]
        residuals[used, j] = variables[:, j] - variables @ slopes[j, :n]
    return slopes, t_ratios, residuals


def _partial_t(dispersion: Dispersion) -> Floats:
    """N x N: the t ratio of each pair's partial correlation within experiments."""
    observations = dispersion.observations
    precision = np.linalg.pinv(observations.scatters.pooled, hermitian=True)
    sd = np.sqrt(np.where(precision.diagonal() > 0, precision.diagonal(), np.inf))
    rows = observations.together / dispersion.effects.covariances
    return (
        abs(precision)
        / np.outer(sd, sd)
        * np.sqrt(np.maximum(rows - len(sd), 1))
        * ~np.eye(len(sd), dtype=bool)
    )


def _weighted_responses(dispersion: Dispersion) -> tuple[Floats, Floats]:
    """The responses and their exogenous columns, each over the noise that it has for errors of variance 1."""
    observations, responses = dispersion.observations, dispersion.observations.responses
    known = observations.scatters.observed[responses.experiment] | observations.response_cut
    # An experiment with unknown targets may have pushed any equation by about a standard deviation.
    offset = np.where(observations.design.unknown[responses.experiment], 1, dispersion.components[0])
    weights = (dispersion.effects.responses + offset * responses.constant**2)[:, None] ** -0.5
    return responses.values * known * weights, responses.exogenous * weights


def _stepwise(
    regression: Candidates, j: int, allowed: Mask, required: Mask, enters: Floats
) -> tuple[Floats, Floats]:
    """The coefficients after adding and dropping one cause at a time, and their t ratios."""
    kept = required & allowed
    for _ in range(2 * np.count_nonzero(allowed) + 1):
        z = regression.z(j, kept)
        weak, strong = kept & ~required & (z < enters), allowed & ~kept & (z > enters)
        if not (weak.any() or strong.any()):
            break
        kept[np.where(weak, z, np.inf).argmin() if weak.any() else (z * strong).argmax()] ^= True
    slopes, products = np.zeros(len(kept)), regression.scores
    slopes[kept] = np.linalg.lstsq(products[np.ix_(kept, kept)], products[j, kept])[0]
    return slopes, np.maximum(z, ENTERS) * kept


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
    omega = np.zeros((n, n))
    for at in chunks(len(free), n * n):
        errors = free[at, :, None] * (np.eye(n) - blocks.edges)
        omega += (errors @ scatters.scatter[at] @ errors.mT).sum(0) / np.maximum(observations.together, 1)
    sd = np.sqrt(np.where(omega.diagonal() > 0, omega.diagonal(), 1))
    correlation, rows = omega / np.outer(sd, sd), observations.together / dispersion.effects.covariances
    # An error in an edge leaves a correlation too, which would fill the model with idle entries.
    strength = ((_weighted_responses(dispersion)[0] ** 2).max(0, initial=0) + WITHIN_ROWS) / sd**2
    rows = np.minimum(rows, np.minimum.outer(strength, strength) * (CORRELATED / BEYOND_EDGES) ** 2)
    for factor in range(blocks.loadings.shape[1]):
        if np.triu(correlation**2 * rows > CORRELATED**2, 1).sum() < max(2 * n, MANY_PAIRS):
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
    # Noise in a reading correlates its error with those of its effects, against the sign of the edges. If a
    # sign test shows that, every cause starts as noisy.
    against = np.sign(-blocks.edges * correlation)[present.edges]
    if against.sum() > ENTERS * np.sqrt(len(against)):
        present.noise[:] |= present.edges.any(0) & allowed.noise
    if structure.sum() > most:
        return None
    return maximise(_weighed(dispersion, structure, values))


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
    # Long loops of faint edges mimic the correlations that were screened out, and are slow to climb out of.
    edges, loop = layout.blocks(structure).edges, components(layout.blocks(structure).edges)
    faint = closing_edges(
        edges & (np.bincount(loop)[loop] > LONG_LOOP),
        abs(fit.density.blocks.edges) + layout.blocks(space.required).edges * 1e9,
    )
    edges[faint] = layout.blocks(values).edges[faint] = 0
    structure |= space.required
    return maximise(_weighed(dispersion, structure, values))


def _plausible_pairs(dispersion: Dispersion, space: Space) -> Mask:
    """N x N: the pairs with the largest partial correlations, and those with a first edge."""
    t_ratios, n = _partial_t(dispersion), space.layout.n_variables
    ranked = np.r_[-np.sort(-t_ratios[np.triu_indices(n, 1)]), -1]
    most = min(PAIRS_PER_VARIABLE * n, MOST_ENTRIES // 4, np.count_nonzero(ranked > PLAUSIBLE))
    pairs = t_ratios > ranked[min(max(most, FEWEST_PAIRS), len(ranked) - 1)]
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
