"""The steps of the joint estimator, from the unpruned equations to the verdicts."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from tqdm import tqdm

from ...arrays import Floats, Mask
from ...inference.wald import t_critical
from ...study.knowledge import Constraints
from ...study.names import Name, listed
from ...study.sources import Sources
from ..estimate import Estimate, Status
from ..identification import Identification
from ..iv import FullSystem
from .evidence import Evidence
from .groups import Groups, Unsuitable, check_size
from .noise import DesignEffects, levelled
from .readings import Rules
from .scoring import ROUGH, maximise
from .search import Position, Search
from .start import Starts, first_edges
from .strategy import Explorer
from .strength import strength
from .verdicts import Verdicts

MOST_VARIABLES = 200
# The log odds against a loop where the knowledge does not say that there may be one.
LOOP_COST = 5.0
# The last fit stops when a further step would gain this little deviance, or 1e-5 of a standard error.
FINE = 1e-10
# A fit that stops with this much still to gain may be a standard error or more from the maximum.
ASTRAY = 1.0
# Below this strength, an intervention shows an effect of half a standard deviation with a t ratio under 1.7.
FEEBLE = 12.0
# An intervention that did nothing reaches this strength once in 200 times.
FAILED = 8.0
# The level at which the data overrule any of the statements that a pair is unconfounded.
REFUTED = 0.001


def fit(
    sources: Sources,
    constraints: Constraints,
    plan: Identification,
    names: Sequence[Name],
    alpha: float,
    progress: bool = False,
) -> Estimate:
    """Estimate a study whose design identifies every edge.

    Raises
    ------
    Unsuitable
        If the study is too large for one likelihood, or too small for its approximations; or if some
        intervention failed, since sparsity alone would then decide between edges and confounders.
    """
    study = sources.study
    check_size(study)
    system = FullSystem(sources, plan, alpha)
    if (system.edges.status == Status.TOO_FEW).any():
        raise Unsuitable("there are too few rows or clusters to measure the noise")
    if any(equation.lost.any() for equation, _ in system.fitted.values()):
        raise Unsuitable("in these data the controls or other interventions absorb some of the interventions")
    slopes, edges = first_edges(system, constraints.required)
    residuals = np.eye(len(slopes)) - slopes
    effects = DesignEffects.of(sources, system, residuals)
    groups = levelled(Groups.of(study), residuals, effects.residual)
    groups = groups.discounted(effects.explained, effects.residual)
    starts = Starts(groups, slopes, edges)
    causes = constraints.allowed.any(0)
    if (causes & (starts.strength < FEEBLE)).mean() > 0.5:
        raise Unsuitable("most interventions are too weak to tell an edge from a confounder")

    def solve(unconfounded: Mask) -> tuple[Search, Position]:
        rules = _rules(groups, constraints, unconfounded, effects.temper)
        with tqdm(desc="Searching", unit=" sweeps", disable=not progress, leave=False) as bar:
            search = Explorer(groups, starts, rules, bar).explore(constraints.acyclic is True)
        rough = search.position
        final = maximise(rough.fit.likelihood, rough.fit.model, rough.covariance.copy(), FINE)
        if not final.remaining < ASTRAY:
            raise Unsuitable("the likelihood's maximum was not found")
        return search, Position(final, rough.rules)

    # Edges would be invented to make up for a confounder that is wrongly ruled out, so that is tested first.
    search, position = solve(np.zeros_like(edges))
    stated = np.triu(constraints.unconfounded)
    refuted = stated & (
        position.t_ratios()[:, -len(names) :] > t_critical(REFUTED / max(stated.sum(), 1), np.inf)
    )
    if (stated & ~refuted).any():
        search, position = solve(stated & ~refuted)

    if (failed := causes & (strength(groups, position.fit.model) < FAILED)).any():
        raise Unsuitable(
            f"the interventions on {listed(compress(names, failed))} are too weak to tell an edge from a "
            "confounder"
        )

    df = np.minimum(groups.together * effects.residual, study.n_clusters - 1 if study.n_clusters else np.inf)
    final = position.fit
    verdicts = Verdicts(Evidence.of(position, search.prior, search.rivals), plan, df, alpha)
    verdicts.heed_weak_interventions(system.edges)
    verdicts.obey(constraints, final.model.edges)
    verdicts.mark_ambiguous()
    notes = [
        f"The data contradict the knowledge that {names[a]!r} and {names[b]!r} are unconfounded. The pair is "
        "not listed, but the edges were estimated with its covariance left free."
        for a, b in np.argwhere(refuted)
    ]
    if position.rules.kept.any():
        notes.append(
            "Many links are faint, so the edges were estimated with the covariances between the errors left "
            "free. More pairs may be confounded than are listed."
        )
    if not search.finished or final.remaining > ROUGH:
        notes.append("The joint fit did not converge, as when the model does not fit. Compare method='iv'.")
    return Estimate(
        verdicts.edges,
        verdicts.pairs,
        final.model.omega.diagonal().copy(),
        evidence={"probability": (verdicts.edge_probability, verdicts.pair_probability)},
        notes=notes,
    )


def _rules(groups: Groups, constraints: Constraints, unconfounded: Mask, temper: Floats) -> Rules:
    n = groups.n_variables
    allowed, required, kept = np.zeros((3, n, groups.width + n), bool)
    allowed[:, :n], required[:, :n] = constraints.allowed, constraints.required
    allowed[:, -n:] = np.triu(~unconfounded & (groups.together > 0), 1)
    return Rules(allowed, required, kept, 0.0 if constraints.acyclic is False else LOOP_COST, temper)
