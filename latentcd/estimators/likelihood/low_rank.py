"""Proposals of a new factor or shared response. Both are products of parameters, with no score at zero."""

import numpy as np

from ...arrays import Floats
from .parameters import Kind, Space
from .prior import error_sd
from .scoring import Fit, feasible

# About the deviance that an entry must save to be believed: a covariance of its own, and a loading.
ENTRY_PRICE = 9.0
LOADING_PRICE = 4.0
ROUNDS = 12
# A shared response is tried where the pushes come this near to what noise alone cannot pass.
NEAR_EDGE = 0.85
# Errors that are correlated by less than this may owe an edge between them to a faint factor.
FAINT = 0.25


def factor_behind(correlation: Floats, rows: Floats) -> Floats:
    """The loadings of one factor behind some `correlation`s, or zeros if none is worth its price.

    `rows` holds the inverse variance of each correlation. The fit is by reweighted least squares, with a
    loss that stops growing where a pair would rather have an entry of its own.
    """
    rows = rows * ~np.eye(len(rows), dtype=bool)
    cap = np.sqrt(ENTRY_PRICE / np.maximum(rows, 1e-9))
    sizes, directions = np.linalg.eigh(np.clip(correlation, -cap, cap) * np.sqrt(rows))
    direction = directions[:, -1]
    pattern = np.outer(direction, direction)
    strong = rows * pattern**2
    if sizes[-1] <= 0 or not strong.any():
        return np.zeros(len(rows))
    size = np.quantile(
        correlation[strong > 0] / pattern[strong > 0], 0.5, weights=strong[strong > 0], method="inverted_cdf"
    )
    loadings = direction * np.sqrt(max(size, 0))
    for _ in range(ROUNDS):
        weights = rows / (1 + rows * (correlation - np.outer(loadings, loadings)) ** 2 / ENTRY_PRICE)
        information = weights @ loadings**2
        loadings = np.clip(
            (loadings + (weights * correlation) @ loadings / (information + 1)) / 2, -0.95, 0.95
        )
    loadings *= loadings**2 * information > 2
    before, after = (
        np.minimum(rows * (correlation - each) ** 2, ENTRY_PRICE)
        for each in (0, np.outer(loadings, loadings))
    )
    return loadings * ((before - after).sum() / 2 > LOADING_PRICE * (np.count_nonzero(loadings) + 2))


def with_factor(fit: Fit, space: Space) -> Fit | None:
    """The fit with one more factor in place of the covariances and faint edges that it would explain."""
    layout = space.layout
    structure, values = fit.structure.copy(), fit.values.copy()
    present, blocks = layout.blocks(structure), layout.blocks(values)
    if present.loadings.any(0).all():
        return None
    sd, information = error_sd(fit), layout.blocks(fit.information.diagonal).covariances
    unit = np.outer(sd, sd)
    misfit = np.triu(
        layout.blocks(fit.density.score).covariances / np.maximum(information, 1e-9) + blocks.covariances, 1
    )
    faint = blocks.edges * sd**2 * (abs(blocks.edges) * sd / sd[:, None] < FAINT)
    correlation = (misfit + misfit.T + faint + faint.T) / unit
    rows = _rows(fit, space)
    loadings = factor_behind(correlation, rows)
    if not loadings.any():
        return None
    factor, explained = present.loadings.any(0).argmin(), np.outer(loadings, loadings)
    blocks.loadings[:, factor], present.loadings[:, factor] = loadings * sd, loadings != 0
    blocks.covariances[:] -= explained * unit * present.covariances
    replaced = (explained != 0) & (rows * (correlation - explained) ** 2 < ENTRY_PRICE)
    switchable = layout.blocks(space.switchable)
    present.covariances[replaced & switchable.covariances] = False
    present.edges[replaced & (faint != 0) & switchable.edges] = False
    values[fit.structure & ~structure] = 0
    return feasible(fit.likelihood, structure, values)


def without_factor(fit: Fit, space: Space) -> Fit | None:
    """The fit with covariances in place of a factor, if its plain pairs are no more than its loadings."""
    layout = space.layout
    structure, values = fit.structure.copy(), fit.values.copy()
    present, blocks, sd = layout.blocks(structure), layout.blocks(values), error_sd(fit)
    for factor in np.flatnonzero(present.loadings.any(0)):
        shared = np.outer(blocks.loadings[:, factor], blocks.loadings[:, factor])
        plain = (shared / np.outer(sd, sd)) ** 2 * _rows(fit, space) > ENTRY_PRICE
        plain &= layout.blocks(space.switchable).covariances & ~present.covariances
        if plain.sum() <= present.loadings[:, factor].sum():
            present.covariances[:] |= plain
            blocks.covariances[:] += shared * present.covariances
            blocks.loadings[:, factor] = present.loadings[:, factor] = 0
            return feasible(fit.likelihood, structure, values)
    return None


def _rows(fit: Fit, space: Space) -> Floats:
    """N x N: the effective rows behind each correlation that a factor may explain."""
    free = fit.likelihood.observations.layers.free & space.layout.blocks(space.allowed).loadings[:, 0]
    return (free.T * fit.likelihood.counts) @ free


def with_response(fit: Fit, space: Space) -> Fit | None:
    """The fit with a shared response along the main direction of the unexplained pushes, if there is one."""
    layout, model = space.layout, fit.density
    structure, values = fit.structure.copy(), fit.values.copy()
    present, blocks, allowed = (
        layout.blocks(structure),
        layout.blocks(values),
        layout.blocks(space.allowed).response,
    )
    if present.response.any() or not allowed.any():
        return None
    # The push that each variable would take by itself in each experiment, with its inverse variance.
    columns = layout.column[layout.index.doses]
    entries = layout.index.slopes[:, columns]
    free = space.switchable[entries] & allowed[:, None]
    information = fit.information.diagonal[entries] * free
    pushes = model.score[entries] / np.maximum(information, 1e-9) * free
    pushes += values[entries] * (layout.kind[entries] == Kind.OFF_TARGET)
    z = np.clip(pushes * np.sqrt(information), -3, 3)
    _, sizes, right = np.linalg.svd(z, full_matrices=False)
    # Noise alone has singular values up to about this (Marchenko and Pastur).
    edge = np.sqrt(z.shape).sum() * max(np.sqrt((z**2).sum() / max(free.sum(), 1)), 1)
    if sizes[0] < NEAR_EDGE * edge:
        return None
    doses = right[0] * np.sqrt(len(columns))
    for _ in range(3):
        response = (information * pushes) @ doses / (information @ doses**2 + 1)
        doses = response @ (information * pushes) / (response**2 @ information + 1)
        doses /= np.sqrt((doses**2).mean()) or 1
    blocks.response[:], blocks.doses[:], present.response[:] = response, doses, allowed
    present.doses[:] = True
    structure &= layout.kind != Kind.OFF_TARGET
    values[fit.structure & ~structure] = 0
    return feasible(fit.likelihood, structure, values)


def without_response(fit: Fit, space: Space) -> Fit | None:
    """The fit with single pushes where its shared response is plain, so that edges may explain the rest."""
    layout = space.layout
    structure, values = fit.structure.copy(), fit.values.copy()
    present, blocks = layout.blocks(structure), layout.blocks(values)
    if not present.response.any():
        return None
    entries, pushes = (
        layout.index.slopes[:, layout.column[layout.index.doses]],
        np.outer(blocks.response, blocks.doses),
    )
    plain = space.switchable[entries] & (pushes**2 * fit.information.diagonal[entries] > ENTRY_PRICE)
    if plain.sum() > sum(pushes.shape):
        return None
    structure[entries[plain]] = True
    values[entries] += pushes * structure[entries]
    blocks.response[:] = blocks.doses[:] = present.response[:] = present.doses[:] = 0
    return feasible(fit.likelihood, structure, values)
