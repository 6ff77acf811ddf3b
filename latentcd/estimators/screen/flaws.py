"""The parts of `between` that all equations share: offsets, varying slopes, hits and shared responses."""

import numpy as np

from ..choice import FEWEST_PERTURBED
from .between import FLAT, Between, Component
from .low_rank import CLIP, is_broad, leading_factors
from .mixtures import MEDIAN_SQUARE, group_rates

# The scores of shared responses are estimated from at most so many variables: those that vary most.
MOST_WITNESSES = 1500


def update_dispersion(state: Between) -> None:
    """Pool what the equations showed of τ and κ, and take an EM step for each contrast's rate of hits.

    Each variable's τ² is shrunk towards the mean of all, as far as their spread allows (Efron and Morris
    1975), so that a few experiments on many variables are enough.
    """
    own, information = state.own_batch
    if information.any():
        share = information / (information + np.median(information[information > 0]))
        mean = np.average(own, weights=share)
        spread = max(np.average((own - mean) ** 2 - 1 / np.maximum(information, FLAT), weights=share), 0)
        state.batch = np.maximum(mean + (own - mean) * (1 - 1 / (1 + spread * information)), 0)
    own, information = state.own_slopes
    if information.any():
        state.slopes = float(np.clip(np.average(own, weights=information), 0, 1))
    cells = state.free.sum(0)
    expected = (
        np.maximum(cells - state.clean.sum(0), 0) + state.screen.design.unknown[state.screen.experiment]
    )
    state.hit_rates = group_rates(expected, cells)
    # The baselines define where nothing happened.
    state.hit_rates[state.baseline] = np.minimum(state.hit_rates[state.baseline], FLAT)


def is_shown(component: Component) -> bool:
    """Whether a variance component is clearly above zero. The 2 allows for equations that are linked."""
    return bool(component.estimate @ component.information > 2 * CLIP * np.sqrt(component.information.sum()))


def update_shared_responses(state: Between) -> None:
    """Find the scores s from what the edges leave unexplained, with those of the baselines at zero.

    A factor counts only if most experiments provoke it: the median square of its scores must be at least half
    of what normal scores would give. One that a few experiments show is their own response, such as that of
    a pathway, and is left to edges and hits. Among very few perturbations the two cannot be told apart.
    """
    means = np.flatnonzero(state.is_mean * state.screen.sizes)
    treated, precision = ~state.baseline[means], state.precision[means]
    if len(np.unique(state.screen.perturbation[means[treated]])) < FEWEST_PERTURBED:
        return
    loadings = state.levels[:, 1:]
    rows = np.sort(np.argsort(-state.batch - (loadings**2).sum(1), kind="stable")[:MOST_WITNESSES])
    residuals, clean, free, variances = (
        table[rows][:, means] for table in (state.residuals, state.clean, state.free, state.variances)
    )
    shared, spread = loadings[rows] @ state.scores[:, means], np.sqrt(variances @ precision)[:, None]
    left = shared + clean * residuals
    left -= (left @ precision / precision.sum())[:, None]
    pattern, scores = leading_factors(left * np.sqrt(precision) / spread)
    anchor = precision * (1 if treated.all() else ~treated)
    anchor /= anchor.sum()
    with_hits = (pattern / spread).T @ (shared + free * residuals)
    squares = (with_hits - (with_hits @ anchor)[:, None])[:, treated] ** 2
    common = np.median(squares, 1) / MEDIAN_SQUARE > squares.mean(1) / 2
    scores = scores[:, is_broad(pattern) & common].T / np.sqrt(precision)
    scores -= (scores @ anchor)[:, None]
    state.scores = np.zeros((len(scores), len(state.is_mean)), np.float32)
    state.scores[:, means] = scores / np.sqrt((scores**2).mean(1, keepdims=True))
