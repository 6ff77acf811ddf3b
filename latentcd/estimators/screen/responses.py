"""What the experiments changed, directly or not: each perturbation's responses, and the total effects.

Both rest on the model of `between` with no edges. So their errors hold the variation between experiments,
and a response that most experiments share is taken out first.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ...arrays import Floats, Mask
from ...inference.multiplicity import adjust
from ...study.screen import Screen
from .between import FLAT, ROUNDING, Between
from .findings import Responses
from .flaws import update_dispersion


class Totals(NamedTuple):
    """G x C: the total effects, with Fieller's (1954) intervals, for the causes that `moved`."""

    estimate: Floats
    std_error: Floats
    statistic: Floats
    ci_low: Floats
    ci_high: Floats
    moved: Mask


def reduced_form(structural: Between) -> Between:
    """The fit with no edges, which keeps the shared responses and starts from the offsets of `structural`."""
    state = Between(structural.screen, structural.batch)
    state.scores = structural.scores
    none, everything = np.zeros(state.coefficients.shape, bool), np.arange(len(state.changes))
    state.fit(none, everything)
    state.fit(none, everything)
    update_dispersion(state)
    state.fit(none, everything)
    return state


def against_baselines(screen: Screen, batch: float) -> Between:
    """The plain differences from the baselines, for a study whose offsets have this known variance."""
    state = Between(screen, np.full(len(screen.scale), batch, np.float32))
    weights = state.free * state.baseline / state.variances
    state.level_variance = 1 / (weights.sum(1) + FLAT)
    state.residuals -= (np.vecdot(weights, state.changes) * state.level_variance)[:, None]
    return state


def responses(state: Between, alpha: float) -> Responses:
    """The significant changes of mean, with replicates pooled by their precision.

    A replicate whose named target did not move is left out if another's did. Where several remain, the test
    leaves out the one that shows the most, so that one guide's off-target hit is no response to its gene.
    """
    screen, count = state.screen, state.screen.n_experiments
    worked, group = state.pushes()[:, :count].any(0), screen.perturbation
    used = screen.design.treated & (worked | (np.bincount(group, worked)[group] == 0))
    members = np.flatnonzero(used)[np.argsort(group[used], kind="stable")]
    starts = np.flatnonzero(np.diff(group[members], prepend=-1))
    if not len(starts):
        return Responses(members, members, *np.zeros((3, 0)))
    sizes = np.diff(starts, append=len(members))
    weights = (state.seen[:, members] / state.variances[:, members]).T + np.float32(FLAT)
    scores, level = weights * state.residuals[:, members].T, state.level_variance
    precision, total = np.add.reduceat(weights, starts), np.add.reduceat(scores, starts)
    estimate, variance = total / precision, 1 / precision + level
    statistic = abs(estimate) / np.sqrt(variance)
    if (sizes > 1).any():
        others = np.maximum(np.repeat(precision, sizes, 0) - weights, FLAT)
        without = (np.repeat(total, sizes, 0) - scores) / others / np.sqrt(1 / others + level)
        least = np.minimum.reduceat(without * np.repeat(np.sign(estimate), sizes, 0), starts)
        statistic = np.where(sizes[:, None] > 1, np.clip(least, 0, statistic), statistic)
    rows, variables = np.nonzero(statistic >= -special.ndtri(alpha / 2))
    p_values = 2 * special.ndtr(-statistic[rows, variables].astype(float))
    q_values = adjust(p_values, statistic.size)
    at = rows, variables = rows[q_values <= alpha], variables[q_values <= alpha]
    first = np.unique(group, return_index=True)[1]
    numbers = estimate[at].astype(float), np.sqrt(variance[at], dtype=float), q_values[q_values <= alpha]
    return Responses(first[group[members[starts]]][rows], variables, *numbers)


def total_effects(reduced: Between, structural: Between, edges: Mask, alpha: float) -> Totals:
    """Each variable's response to a cause's own pushes, over the cause's own response.

    A hit that no replicate repeats may be off-target, so its consequences along the `edges` count as error.
    """
    screen, causes = reduced.screen, reduced.screen.n_causes
    pushes, typical = structural.pushes(), reduced.precision
    gram = (pushes * typical) @ pushes.T
    inverse = np.linalg.inv(gram + np.diag(10 * ROUNDING * gram.diagonal() + FLAT))
    influence = inverse @ (pushes * typical)

    hits = structural.residuals * (structural.free - structural.clean > 0.5)
    group = screen.perturbation[screen.experiment]
    replicates = sparse.csr_array((np.ones(len(group), np.float32), (np.arange(len(group)), group)))
    hits *= abs(np.sign(hits) @ replicates)[:, group] < 2
    effects = structural.coefficients * edges
    hits += sparse.csr_array(effects) @ np.linalg.solve(
        np.eye(causes, dtype=np.float32) - effects[:causes], hits[:causes]
    )

    response = reduced.residuals @ influence.T
    variance = (reduced.variances + hits**2) @ (influence**2).T
    variance += np.outer(reduced.level_variance, (influence @ reduced.is_mean) ** 2)
    joint = screen.covariance.astype(np.float32) * (influence**2 @ reduced.sampling.min(0))
    own, own_variance = response.diagonal().copy(), variance.diagonal().copy()
    critical = float(special.ndtri(alpha / 2)) ** 2
    moved = pushes.any(1) & (own**2 > critical * own_variance) & (inverse.diagonal() * gram.diagonal() < 1e3)
    own, variance = np.where(moved, own, np.nan), np.where(moved, variance, np.nan)
    estimate = response / own
    error = np.sqrt(np.maximum(variance - 2 * estimate * joint + estimate**2 * own_variance, 0)) / abs(own)
    a, b = own**2 - critical * own_variance, response * own - critical * joint
    half = np.sqrt(np.maximum(b**2 - a * (response**2 - critical * variance), 0))
    return Totals(
        estimate, error, response * np.sign(own) / np.sqrt(variance), (b - half) / a, (b + half) / a, moved
    )
