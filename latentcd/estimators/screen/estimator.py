"""From the search and the tests of pairs to decisions, in the tables that the likelihood gives."""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from ...arrays import Floats, Ints, Mask
from ...graphs.order import break_loops, closure
from ...inference.multiplicity import adjust, posterior_rates
from ...study.knowledge import Constraints
from ...study.screen import Screen
from ..estimate import Estimate, Flaws, Posterior, Status, Target, Tests
from .between import Between
from .findings import Readouts, ScreenFit, without_numbers
from .flaws import is_shown
from .low_rank import CLIP
from .mixtures import UNIT
from .pairs import Pairs, fit_pairs
from .responses import Totals, reduced_form, responses, total_effects
from .search import STAYS, Search


def fit(screen: Screen, constraints: Constraints, alpha: float) -> ScreenFit:
    """Estimate a screen whose experiments have several rows each."""
    found = Search(screen, constraints).run()
    causes, noise = screen.n_causes, found.noise
    edges = _edges(found, constraints, alpha)
    pairs = fit_pairs(screen, found, edges.found, noise)
    confounders = _confounders(pairs, screen, constraints, alpha)
    backward = np.zeros_like(found.chance)
    backward[:causes] = found.chance[:causes].T
    linked = 1 - (1 - pairs.linked) * (1 - found.chance) * (1 - backward)
    edges, confounders = _with_open_links(edges, confounders, found, pairs, alpha)

    reduced = reduced_form(found.between)
    totals = _totals(total_effects(reduced, found.between, edges.found, alpha), screen, constraints, alpha)
    targets = [*_named_targets(found.between, alpha), *_hits(found, alpha)]
    # One cause that nothing moved could lie between any two others.
    by_design = bool(found.between.pushes().any(1).all())
    design = np.broadcast_to(by_design, found.chance.shape)
    loadings = pairs.loadings * (pairs.loadings**2 > CLIP**2 * pairs.loading_variances)
    factors = (loadings[:causes] != 0).sum(0) > 2
    core, rest = slice(causes), slice(causes, None)
    posterior = Posterior(
        linked[core].astype(float),
        design[core],
        design[core],
        [target for target in targets if target.variable < causes],
        _flaws(found.between, pairs, noise),
        [],
        loadings[core, factors].astype(float),
        np.sqrt(pairs.loading_variances[core, factors], dtype=float),
    )
    estimate = Estimate(
        edges.rows(core),
        confounders.rows(core),
        pairs.errors[core].astype(float),
        evidence={"probability": (found.chance[core].astype(float), pairs.chance[core].astype(float))},
        posterior=posterior,
    )
    mean, mean_variance = reduced.levels[:, 0].astype(float), reduced.level_variance.astype(float)
    if not screen.design.compared.any():
        mean_variance[:] = 1 / screen.df
    readouts = Readouts(
        edges=edges.rows(rest),
        confounders=confounders.rows(rest),
        totals=totals.rows(rest),
        edge_probability=found.chance[rest],
        pair_probability=pairs.chance[rest],
        linked=linked[rest],
        edges_by_design=design[rest],
        pairs_by_design=design[rest],
        variances=pairs.errors[rest],
        mean=mean[rest],
        mean_variance=mean_variance[rest],
        covariance=screen.covariance[rest],
        reliability=1 - screen.noise[rest],
        targets=[replace(t, variable=t.variable - causes) for t in targets if t.variable >= causes],
    )
    return ScreenFit(
        estimate,
        totals.rows(core),
        mean[core],
        mean_variance[core],
        readouts if len(mean) > causes else None,
        responses(reduced, alpha),
    )


def _p_values(statistic: Floats) -> Floats:
    return 2 * special.ndtr(-abs(statistic), dtype=float)


def _tests(
    status: Ints, estimate: Floats, std_error: Floats, statistic: Floats, p: Floats, q: Floats
) -> Tests:
    """Tests under the normal law, with no numbers where the `status` says that there was none."""
    untested = ~np.isin(status, (Status.NOT_DETECTED, Status.FOUND, Status.CONFLICT, Status.AMBIGUOUS))
    for numbers in (estimate, std_error, statistic, p, q):
        numbers[untested] = np.nan
    blank = without_numbers(status.astype(np.int8))
    return replace(blank, estimate=estimate, std_error=std_error, statistic=statistic, p_value=p, q_value=q)


def _unmoved(screen: Screen) -> Ints:
    """C: why nothing can be said of a cause that did not move."""
    return np.where(screen.design.moved, Status.WEAK, Status.NOT_MOVED).astype(np.int8)


def _edges(found: Search, constraints: Constraints, alpha: float) -> Tests:
    """An edge is found if it is probable, and if the interventions alone reject zero at `alpha`."""
    screen, causes = found.between.screen, found.chance.shape[1]
    estimate, error = found.evidence.estimate.copy(), np.sqrt(found.evidence.variance)
    p = _p_values(estimate / error)
    q = np.maximum(p, posterior_rates(1 - found.chance))
    status = np.where((q <= alpha) & found.parents, np.int8(Status.FOUND), np.int8(Status.NOT_DETECTED))
    status[(status == Status.FOUND) & found.weighed.opposed] = Status.AMBIGUOUS
    # An interval that holds every plausible size is no test.
    silent = (status != Status.FOUND) & (2 * error > np.sqrt(UNIT))
    status[found.required] = Status.FOUND
    status = np.where(silent, _unmoved(screen), status)
    status[~found.allowed] = Status.EXCLUDED
    if constraints.acyclic is not False:
        chance = found.chance[:causes]
        clear = found.required[:causes] | (chance >= 1 - alpha / causes) & (constraints.acyclic is None)
        status[:causes][break_loops(status[:causes] == Status.FOUND, chance, clear)] = Status.CONFLICT
    return _tests(status, estimate, error, estimate / error, p, q)


def _confounders(pairs: Pairs, screen: Screen, constraints: Constraints, alpha: float) -> Tests:
    """A hidden cause is found if it is probable, and passes Benjamini and Hochberg's test."""
    causes, free = screen.n_causes, screen.design.free.astype(np.float32)
    status = np.full(pairs.chance.shape, Status.NOT_DETECTED, np.int8)
    status[:causes][free.T @ free == 0] = Status.NEVER_TOGETHER
    status[:, ~free.any(0)] = status[:causes][~free.any(0)] = Status.EXCLUDED
    status[:causes][constraints.unconfounded | np.eye(causes, dtype=bool)] = Status.EXCLUDED
    once = (status == Status.NOT_DETECTED) & np.tri(len(status), causes, -1, bool)
    estimate, error = pairs.estimate.copy(), np.sqrt(pairs.variance)
    statistic = estimate / error
    p, q = _p_values(statistic), np.zeros(status.shape)
    q[once] = np.maximum(adjust(p[once]), posterior_rates(1 - pairs.chance[once]))
    upper = np.triu_indices(causes, 1)
    for table in (estimate, error, statistic, p, q):
        table[upper] = table[upper[::-1]]
    status[(status == Status.NOT_DETECTED) & (q <= alpha)] = Status.FOUND
    return _tests(status, estimate, error, statistic, p, q)


def _with_open_links(
    edges: Tests, confounders: Tests, found: Search, pairs: Pairs, alpha: float
) -> tuple[Tests, Tests]:
    """Where a pair is surely linked and nothing was found, each plausible kind of link is undetermined."""
    causes = found.chance.shape[1]
    explained = edges.found | confounders.found
    explained[:causes] |= edges.found[:causes].T
    open_ = (pairs.linked >= 1 - alpha) & ~explained
    return tuple(  # type: ignore[return-value]
        tests.replaced(
            open_ & (chance >= STAYS / 2) & (tests.status == Status.NOT_DETECTED), status=Status.AMBIGUOUS
        )
        for tests, chance in ((edges, found.chance), (confounders, pairs.chance))
    )


def _totals(totals: Totals, screen: Screen, constraints: Constraints, alpha: float) -> Tests:
    """A total effect is ruled out if the knowledge leaves it no path."""
    p, causes, others = _p_values(totals.statistic), screen.n_causes, ~np.eye(screen.n_causes, dtype=bool)
    possible = others if (constraints.allowed == others).all() else closure(constraints.allowed) & others
    p[:causes][~possible] = np.nan
    q = adjust(p)
    status = np.where(q <= alpha, np.int8(Status.FOUND), np.int8(Status.NOT_DETECTED))
    status = np.where(totals.moved, status, _unmoved(screen))
    status[:causes][~possible] = Status.EXCLUDED
    tests = _tests(status, totals.estimate, totals.std_error, totals.statistic, p, q)
    return replace(tests, ci_low=totals.ci_low, ci_high=totals.ci_high)


def _targets(state: Between, at: tuple[Ints, ...], named: bool, q: Floats, found: Mask) -> list[Target]:
    variables, contrasts = at
    errors = np.sqrt(state.push_variances(at))
    columns = state.screen.experiment[contrasts], variables, state.residuals[at], errors, q, found
    return [
        Target(k, i, named, *numbers) for k, i, *numbers in zip(*(c.tolist() for c in columns), strict=True)
    ]


def _named_targets(state: Between, alpha: float) -> list[Target]:
    """Each named target's push. That of a randomized or instrumented target is a slope, and not a mean."""
    screen = state.screen
    at = np.nonzero(screen.named.T & ((state.is_mean > 0) == screen.design.displaced[screen.experiment].T))
    q = adjust(_p_values(state.residuals[at] / np.sqrt(state.push_variances(at))))
    return _targets(state, at, True, q, (q <= alpha) | screen.design.cut[screen.experiment[at[1]], at[0]])


def _hits(found: Search, alpha: float) -> list[Target]:
    """The cells that are probably hits, and that pass Benjamini and Hochberg's test among all cells.

    What an untested edge from another variable that moved could have brought counts as error.
    """
    state = found.between
    chance = state.free - state.clean
    at = np.nonzero(chance > 0.5)
    untested = found.chance * (found.weighed.mean - state.coefficients) ** 2
    variances = state.push_variances(at)
    variances += (
        sparse.csr_array(untested * (found.chance > STAYS / 2)) @ state.changes[: untested.shape[1]] ** 2
    )[at]
    p = _p_values(state.residuals[at] / np.sqrt(variances))
    q = np.maximum(adjust(p, np.count_nonzero(state.free)), posterior_rates(1 - chance[at]))
    hit = q <= alpha
    return _targets(state, (at[0][hit], at[1][hit]), False, q[hit], hit[hit])


def _flaws(state: Between, pairs: Pairs, known: Floats) -> Flaws:
    causes = len(known)
    noise = np.minimum(known + pairs.noise.mean * pairs.noise.shown, 1).astype(float)
    unclear = pairs.noise.shown & ~pairs.noise.told & (known == 0)
    loadings = state.levels[:causes, 1:]
    return Flaws(
        batch=float(np.sqrt(state.batch.mean())) * is_shown(state.own_batch),
        response=(np.linalg.norm(loadings, axis=1) * np.sign(loadings[:, :1].sum(1))).astype(float),
        slopes=float(np.sqrt(state.slopes)) * is_shown(state.own_slopes),
        covariances=0.0,
        scales=np.ones(state.screen.n_experiments),
        noise=noise,
        reliability=np.where(unclear, np.nan, 1 - noise),
    )
