"""Screens with one row for each perturbation, whose noise is estimated across the perturbations.

A variable responds to few of them, so the others show its noise. `unreplicated_rows` prepares the rows, and
`unreplicated_model` weighs each edge. This module turns that into tests, in standard units. One row shows no
covariance, so every confounder is undetermined.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from ...arrays import Floats, Mask
from ...graphs.order import closure
from ...inference.multiplicity import adjust, posterior_rates
from ...study.knowledge import Constraints
from ...study.screen import Screen
from ..decisions import settle_edges
from ..estimate import Estimate, Flaws, Posterior, Status, Target, Tests
from .findings import Readouts, ScreenFit, without_numbers
from .unreplicated_effects import Noise, cause_steps, changes, ratios
from .unreplicated_model import Network
from .unreplicated_rows import (
    Columns,
    Scale,
    pool,
    robust_spread,
    row_variances,
    shared_factors,
    symmetric_scale,
)

# A variable's noise is estimated from at least this many rows that leave it free.
FEWEST_ROWS = 8


def fit(screen: Screen, constraints: Constraints, alpha: float) -> ScreenFit:
    """Test every effect of every cause that was perturbed.

    An edge's `p_value` tests that the cause's row shows no more than the effect's other causes explain. Its
    `q_value` is the posterior false discovery rate of all edges that are at least as probable, so it also
    reflects what the screen shows of hubs and association. Total effects, responses and targets have t tests
    against the variable's noise across the rows, adjusted as by Benjamini and Hochberg (1995).

    Raises
    ------
    ValueError
        If there are too few perturbations to estimate the noise.
    """
    count, columns = screen.n_causes, pool(screen)
    columns = _with_enough_rows(columns)
    scale = symmetric_scale(columns, -screen.origin / screen.scale)
    values = scale.forward(np.where(columns.rows > 0, columns.levels, scale.centre))
    unit, least = robust_spread(values, columns, screen.noise)
    scores = (values / unit).astype(np.float32)
    loadings, factors = shared_factors(scores, columns)
    if len(factors):
        values -= unit * (loadings @ factors)
        unit, least = robust_spread(values, columns, screen.noise)
        scores = (values / unit).astype(np.float32)
    least = ((least / unit) ** 2).astype(np.float32)
    allowed = np.vstack([constraints.allowed, np.ones((len(values) - count, count), bool)])

    # Which perturbations worked is judged first by the robust spread, and then by the fitted noise.
    seen = np.maximum(columns.free.sum(1, keepdims=True), 2)
    rough = Noise(np.zeros_like(unit), unit**2 / seen, unit**2, seen - 1.0)
    moved = cause_steps(screen, columns, scale, values, rough, alpha).moved
    network = Network(scores, columns, least, allowed, moved)
    quality = row_variances(network.residual / np.sqrt(network.noise), columns).astype(np.float32)
    if (quality != 1).any():
        # It is not a hub's noise, which the edges would explain. But this fit is misled, so start afresh.
        quality = row_variances(scores[:, :count], columns).astype(np.float32)
        columns = replace(columns, rows=columns.rows / quality)
        network = Network(scores, columns, least, allowed, moved)
    variance = network.total_noise * unit**2
    noise = Noise(network.centre * unit, variance / (network.noise_df + 1), variance, network.noise_df)
    causes = cause_steps(screen, columns, scale, values, noise, alpha)

    values, read = values[:, :count].astype(np.float32), columns.free[:, :count]
    residual, spread = (part * unit.astype(np.float32) for part in (network.residual, network.spread))
    edges = ratios(values, residual, spread, network.df, scale, causes, read & allowed, alpha)
    edges = _decide_edges(edges, network, allowed, alpha)
    gap, error = (part.astype(np.float32) for part in noise.test(values, columns.rows[:, :count]))
    possible = np.vstack([closure(constraints.allowed) & ~np.eye(count, dtype=bool), allowed[count:]])
    totals = ratios(values, gap, error, noise.df, scale, causes, read & possible, alpha)
    totals = _decide(totals, adjust(totals.p_value), possible, alpha)

    mean = (scale.centre + scale.back(noise.centre))[:, 0]
    mean_variance = (noise.centre_variance * scale.stretch(noise.centre) ** 2)[:, 0]
    mean[~columns.free.any(1)] = np.nan
    variances = np.where(edges.undetermined.all(1), np.nan, (network.noise * unit**2)[:, 0])
    shared = unit * loadings @ (factors @ (columns.pooling > 0))
    targets, responses = changes(
        screen, scale, noise, shared, (quality - 1) @ (columns.pooling > 0) + 1, alpha
    )
    by_design = _by_design(totals.found[:count], causes.moved, allowed)
    probability = np.where(edges.tested, network.probability, np.where(allowed, np.nan, 0))
    within, beyond = slice(count), slice(count, None)
    estimate = _estimate(
        settle_edges(edges.rows(within), constraints, alpha),
        probability[within],
        by_design[within],
        variances[within],
        targets,
        screen,
        constraints,
    )
    notes = _notes(scale, len(factors))
    readouts = None
    if len(values) > count:
        unknown = np.broadcast_to(np.nan, edges.status[beyond].shape)
        readouts = Readouts(
            edges=edges.rows(beyond),
            confounders=without_numbers(np.broadcast_to(np.int8(Status.TOO_FEW), unknown.shape)),
            totals=totals.rows(beyond),
            edge_probability=probability[beyond],
            pair_probability=unknown,
            linked=probability[beyond],
            edges_by_design=by_design[beyond],
            pairs_by_design=np.broadcast_to(False, unknown.shape),
            variances=variances[beyond],
            mean=mean[beyond],
            mean_variance=mean_variance[beyond],
            covariance=unknown,
            reliability=unknown[:, 0],
            targets=[],
        )
    return ScreenFit(
        replace(estimate, notes=notes),
        totals.rows(within),
        mean[within],
        mean_variance[within],
        readouts,
        responses,
    )


def _with_enough_rows(columns: Columns) -> Columns:
    """Without the readings of the variables that have too few to show their noise."""
    seen = columns.free.sum(1)
    if seen.max() < FEWEST_ROWS:
        raise ValueError(
            "This study has too few rows to estimate the noise within its experiments, and too few "
            f"experiments to estimate it across them. That needs {FEWEST_ROWS} that leave a variable free, "
            f"and there are at most {seen.max()}, counting the baselines and one for each variable that was "
            "perturbed alone. Add rows to the experiments, or add experiments."
        )
    return replace(columns, rows=columns.rows * (seen >= FEWEST_ROWS)[:, None])


def _decide(tests: Tests, q_values: Floats, possible: Mask, alpha: float) -> Tests:
    status = np.where(possible, tests.status, np.int8(Status.EXCLUDED))
    status[(status == Status.NOT_DETECTED) & (q_values <= alpha)] = Status.FOUND
    return replace(tests, status=status, q_value=q_values)


def _decide_edges(tests: Tests, network: Network, allowed: Mask, alpha: float) -> Tests:
    """A q-value is the mean probability of no edge among those at least as probable (Newton et al. 2004).

    An edge that is less probable than not, or whose cause did not move, is never a finding and keeps its own
    probability of being false. A response that is clear, but may pass through a cause whose effects at that
    level are untested, leaves its edge undetermined.
    """
    q_values = np.where(tests.tested, special.expit(-network.log_odds.astype(float)), np.nan)
    open_ = tests.status == Status.NOT_DETECTED
    q_values[open_] = posterior_rates(q_values[open_])
    tests = _decide(tests, q_values, allowed, alpha)
    clear = (network.probability + network.rival >= 1 - alpha) & (tests.status == Status.NOT_DETECTED)
    blame = np.full(clear.shape, -1, np.int32)
    for j, i in np.argwhere(clear & (network.rival > 0)).tolist():
        tests.status[j, i], blame[j, i] = Status.MEDIATOR, network.likeliest_mediator(j, i)
    return replace(tests, blame=blame)


def _by_design(responds: Mask, moved: Mask, allowed: Mask) -> Mask:
    """The edges whose cause moved nothing that could act on the effect and was itself not moved."""
    return moved & ~(allowed[:, ~moved] @ sparse.csr_array(responds[~moved]))


def _estimate(
    edges: Tests,
    probability: Floats,
    by_design: Mask,
    variances: Floats,
    targets: list[Target],
    screen: Screen,
    constraints: Constraints,
) -> Estimate:
    count = screen.n_causes
    excluded = constraints.unconfounded | np.eye(count, dtype=bool)
    pairs = without_numbers(np.where(excluded, np.int8(Status.EXCLUDED), np.int8(Status.TOO_FEW)))
    linked = 1 - (1 - probability) * (1 - probability.T)
    none = np.zeros(count)
    flaws = Flaws(0.0, none, 0.0, 0.0, np.ones(screen.n_experiments), none, np.full(count, np.nan))
    no_factors = np.zeros((count, 0))
    posterior = Posterior(
        linked, by_design, np.zeros_like(excluded), targets, flaws, [], no_factors, no_factors
    )
    evidence = {"probability": (probability, np.where(excluded, np.float32(0), np.float32(np.nan)))}
    return Estimate(edges, pairs, variances, evidence=evidence, posterior=posterior)


def _notes(scale: Scale, factors: int) -> list[str]:
    notes = [
        "The experiments have too few rows to show the noise, so it was estimated across them. That presumes "
        "that each variable responds to a minority of them. Hidden causes cannot be tested."
    ]
    if np.isfinite(scale.span).any():
        notes.append("The noise grows with the level, so the tests were made on a logarithmic scale.")
    if factors:
        notes.append(f"Factors that move most variables in most rows were removed first: {factors}.")
    return notes
