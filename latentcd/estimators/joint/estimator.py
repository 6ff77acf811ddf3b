"""The steps of the joint estimator, from the unpruned equations to the verdicts."""

from dataclasses import fields

import numpy as np
from tqdm import tqdm

from ...arrays import Floats
from ...graphs.order import break_loops
from ...study.knowledge import Constraints
from ...study.sources import Sources
from ..estimate import Estimate, Status, Tests
from ..identification import Identification
from ..iv import FullSystem
from .groups import Groups, Unsuitable, check_size
from .noise import DesignEffects, levelled
from .readings import Rules
from .scoring import maximise
from .search import Position, Search
from .start import Starts, first_edges
from .strategy import explore
from .verdicts import Evidence, decide, mark_ambiguous

MOST_VARIABLES = 150
# The log odds against a loop where the knowledge does not say that there may be one.
LOOP_COST = 5.0
# The last fit stops when a further step would gain this little deviance, or 1e-5 of a standard error.
FINE = 1e-10
# With a weak intervention, only a reading this probable is reported.
BEYOND_DOUBT = 0.99


def fit(
    sources: Sources, constraints: Constraints, plan: Identification, alpha: float, progress: bool = False
) -> Estimate:
    """Estimate a study whose design identifies every edge.

    Raises
    ------
    Unsuitable
        If the study is too large or too small for one likelihood.
    """
    study, n = sources.study, sources.study.n_variables
    check_size(study)
    system = FullSystem(sources, plan, alpha)
    if (system.edges.status == Status.TOO_FEW).any():
        raise Unsuitable("there are too few rows or clusters to measure the noise")
    slopes, edges = first_edges(system, constraints.required)
    effects = DesignEffects.of(sources, system, np.eye(n) - slopes)
    groups = Groups.of(study)
    groups = levelled(
        groups, np.eye(n, groups.width) - np.pad(slopes, ((0, 0), (0, groups.width - n))), effects.residual
    )
    groups = groups.discounted(effects.explained, effects.residual)

    possible = np.triu((plan.confounders == Status.NOT_DETECTED) & (groups.together > 0), 1)
    allowed, required, kept = np.zeros((3, n, groups.width + n), bool)
    allowed[:, :n], allowed[:, -n:], required[:, :n] = constraints.allowed, possible, constraints.required
    rules = Rules(allowed, required, kept, 0.0 if constraints.acyclic is False else LOOP_COST, effects.temper)
    with tqdm(desc="Searching", unit=" sweeps", disable=not progress, leave=False) as bar:
        search = explore(groups, Starts(groups, slopes, edges), rules, constraints.acyclic is True, bar)

    rough = search.position
    final = maximise(rough.fit.likelihood, rough.fit.model, rough.covariance.copy(), FINE)
    evidence = Evidence.of(Position(final, rough.rules), search.prior)
    df = np.minimum(sources.together, study.n_clusters - 1 if study.n_clusters else np.inf)
    estimate = _verdicts(evidence, search, system.edges, constraints, plan, df, alpha)
    estimate.variances = final.model.omega.diagonal().copy()
    if rules.kept is not rough.rules.kept:
        estimate.notes.append(
            "Hidden causes seem to reach many pairs, some too weakly to be listed, so the edges were "
            "estimated with those covariances left free."
        )
    if not (search.finished and final.converged):
        estimate.notes.append(
            "The joint fit did not converge, as happens when the model does not fit. Compare method='iv'."
        )
    return estimate


def _verdicts(
    evidence: Evidence,
    search: Search,
    unpruned: Tests,
    constraints: Constraints,
    plan: Identification,
    df: Floats,
    alpha: float,
) -> Estimate:
    n = len(df)
    slopes, covariances = np.s_[:n], np.s_[-n:]
    edge_df = np.broadcast_to(df.diagonal()[:, None], df.shape)
    edges = decide(evidence, slopes, plan.edges, plan.edge_blame, edge_df, alpha)
    pairs = decide(evidence, covariances, plan.confounders, plan.confounder_blame, df, alpha)
    lower = np.tril_indices(n, -1)
    for field in fields(Tests):
        if isinstance(table := getattr(pairs, field.name), np.ndarray):
            table[lower] = table.T[lower]
    pairs.status[(pairs.status == Status.NOT_DETECTED) & ~pairs.tested] = Status.TOO_FEW
    edge_probability, pair_probability = evidence.probability[:, slopes], evidence.probability[:, covariances]
    pair_probability = np.fmax(pair_probability, pair_probability.T)

    edges.status[constraints.required] = Status.FOUND
    if constraints.acyclic is not False:
        edges.status[break_loops(edges.found, edge_probability, search.model.edges)] = Status.CONFLICT
    weak = unpruned.status == Status.WEAK
    _keep_weak_sets(edges, unpruned, weak & ~(edge_probability >= BEYOND_DOUBT))
    unsure = (edges.status == Status.WEAK) | (edges.status == Status.WEAK).T
    pairs.status[pairs.found & unsure & (pair_probability < BEYOND_DOUBT)] = Status.AMBIGUOUS

    linked = np.fmax(evidence.linked[:, slopes], evidence.linked[:, covariances])
    unexplained = (np.fmax(linked, linked.T) >= 1 - alpha) & ~(edges.found | edges.found.T | pairs.found)
    mark_ambiguous(edges, edge_probability, unexplained)
    mark_ambiguous(pairs, pair_probability, unexplained)
    return Estimate(edges, pairs, df[0], evidence={"probability": (edge_probability, pair_probability)})


def _keep_weak_sets(edges: Tests, unpruned: Tests, doubtful: np.ndarray) -> None:
    """Where an intervention is weak, a Wald interval holds only if it owes its precision to something else."""
    for at, accepted in unpruned.sets.items():
        if doubtful[at]:
            edges.status[at] = Status.WEAK
            for name in ("estimate", "std_error", "statistic", "df", "p_value", "q_value"):
                getattr(edges, name)[at] = getattr(unpruned, name)[at]
        if doubtful[at] or (np.isinf(accepted).any() and edges.std_error[at] > unpruned.std_error[at] / 2):
            edges.sets[at] = accepted
