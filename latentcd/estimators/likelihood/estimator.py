"""The steps of the joint estimator, from the study to the verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Mask
from ...graphs.order import closure, on_loop
from ...inference.wald import t_critical
from ...study.counts import KnownNoise
from ...study.design import Design
from ...study.exogenous import ExogenousBasis
from ...study.instruments import Instruments
from ...study.knowledge import Constraints
from ...study.names import Name
from ..choice import joint_obstacle
from ..estimate import Estimate, Posterior, Status
from ..identification import Identification, identify, with_inputs
from .averaging import Rivals
from .contrasts import Contrasts
from .design_effects import design_effects
from .dispersion import Dispersion
from .estimates import Estimates
from .flaws import describe_flaws, find_alternatives, find_targets, working_design
from .mechanisms import observe
from .observations import Scatters
from .parameters import Space
from .scoring import MOST_ENTRIES, Fit, feasible, maximise
from .search import Search
from .start import NO_SPREAD, Resumed
from .strategy import TooManyEntries, find_peak
from .verdicts import Verdicts

# The log odds against an edge that closes a loop, where the knowledge does not say that there may be one.
LOOP_COST = 5.0
# The last fit stops when a further step would save this little deviance.
FINE = 1e-7
# The most numbers in one stack of the information, and the most coefficients that every model has.
MOST_CELLS = 100_000_000
MOST_COEFFICIENTS = 1500
# The level at which the data overrule any of the statements that a pair is unconfounded.
REFUTED = 0.001
ALL_BUT_ONE = 0.95


class Unsuitable(ValueError):
    """The study is beyond the joint estimator; the message says why, as a clause."""


@dataclass(frozen=True)
class JointFit:
    """The findings, and the fitted model behind them, from which total effects and checks follow."""

    estimate: Estimate
    estimates: Estimates
    dispersion: Dispersion

    @property
    def responses_are_flawed(self) -> bool:
        """Whether a raw contrast between experiments holds more than the effects of its named targets."""
        assert self.estimate.posterior is not None
        flaws, unknown = self.estimate.posterior.flaws, self.dispersion.observations.design.unknown
        hits = (
            each.masked or not (each.named or unknown[each.experiment])
            for each in self.estimate.posterior.targets
        )
        return bool(flaws.batch or flaws.slopes or flaws.response.any() or any(hits))

    @property
    def resumed(self) -> Resumed:
        return Resumed(self.estimates.fit.structure, self.estimates.fit.values)

    @property
    def is_flawed(self) -> bool:
        noise = self.estimates.fit.density.blocks.noise + self.dispersion.observations.scatters.noise
        return bool(self.responses_are_flawed or noise.any() or (self.dispersion.scales != 1).any())


def fit(
    sources: ExogenousBasis,
    constraints: Constraints,
    plan: Identification,
    names: Sequence[Name],
    alpha: float,
    known_noise: KnownNoise | None = None,
    earlier: Resumed | None = None,
) -> JointFit:
    """Estimate the model of a real experiment, and decide on every edge, confounder and target.

    A stated reliability takes the place of a variable's `known_noise`. The search of a resample begins where
    the `earlier` one ended.

    Raises
    ------
    Unsuitable
        If the study is too large for one likelihood, or too small for its approximations.
    """
    study, design = sources.study, sources.study.design
    _check_size(sources, known_noise)
    if known_noise is not None:
        known_noise = replace(
            known_noise, variances=known_noise.variances * np.isnan(constraints.reliability)
        )
    scatters = Scatters.of(sources, known_noise)
    _check_noise(scatters)
    effects = design_effects(sources, scatters)
    observations = observe(sources, scatters, effects.covariances)
    if (observations.together.diagonal()[design.free.any(0)] == 0).any():
        raise Unsuitable("some variable has no experiment in which its equation holds and its readings vary")
    variances, least = _variances_of_readings(scatters, design.free.all(1) & ~design.unknown)
    noise = (1 - constraints.reliability) * variances

    def solve(unconfounded: Mask) -> Search:
        loop_cost = 0.0 if constraints.acyclic is False else LOOP_COST
        space = Space.of(observations, replace(constraints, unconfounded=unconfounded), noise, loop_cost)
        dispersion = Dispersion.cautious(observations, space.layout, effects, study.weighted)
        try:
            return find_peak(dispersion, space, plan.complete, constraints.acyclic is True, earlier)
        except TooManyEntries:
            raise Unsuitable(f"the model has over {MOST_ENTRIES:,} coefficients and covariances") from None

    # Edges would be invented to make up for a confounder that is wrongly ruled out, so that is tested first.
    search, stated = solve(np.zeros_like(constraints.unconfounded)), np.triu(constraints.unconfounded)
    refuted = stated & _plainly_confounded(search, stated.sum())
    if (stated & ~refuted).any():
        search = solve(stated & ~refuted)

    rivals, layout = Rivals.of(search), search.space.layout
    rough = search.fit
    final = maximise(
        feasible(search.dispersion.likelihood(rough.density), rough.structure, rough.values), tolerance=FINE
    )
    estimates = Estimates.of(final, rivals, sources)
    if (estimates.variance < 0).any():
        raise Unsuitable("the likelihood's maximum was not found")
    targets = find_targets(estimates, rivals, sources, alpha)
    plan = _identified(plan, working_design(design, targets, study.recorded), constraints, final)

    clusters = study.n_clusters - 1 if study.n_clusters else np.inf
    verdicts = Verdicts(
        estimates, rivals, plan, constraints, np.clip(observations.together, 1, clusters), alpha
    )
    improper, contradicted = _improper_bows(final), Contrasts(final, search.dispersion).contradicted()
    edges, pairs = verdicts.withdrawn((contradicted | improper) & ~constraints.required, improper)
    factors = final.density.blocks.loadings.any(0)
    loadings, errors = (
        layout.blocks(each).loadings[:, factors] for each in (final.values, np.sqrt(estimates.variance))
    )
    noisy = layout.blocks(final.structure).noise
    noisy = noisy | edges.found @ noisy
    posterior = Posterior(
        verdicts.linked,
        plan.identified,
        (plan.confounders == Status.IDENTIFIED) & ~np.outer(noisy, noisy),
        targets,
        describe_flaws(estimates, search.space, search.dispersion, variances, least, constraints.reliability),
        find_alternatives(search, pairs.found),
        loadings.copy(),
        np.where(loadings != 0, errors, 0),
    )
    notes = [
        f"The data contradict the knowledge that {names[a]!r} and {names[b]!r} are unconfounded. The pair is "
        "not listed, but the edges were estimated with its covariance left free."
        for a, b in np.argwhere(refuted)
    ]
    notes += [
        f"An experiment on {names[x]!r} also moved {names[y]!r}, which is listed as an off-target hit. "
        f"An edge {names[x]!r} -> {names[y]!r} that a hidden cause cancels fits as well, so the pair is "
        f"undetermined. Randomizing or clamping {names[x]!r}, or shifting it by other means, would tell."
        for y, x in np.argwhere(rivals.cancelled & (edges.status == Status.AMBIGUOUS))
    ]
    if not search.settled or final.remaining > 1:
        notes.append("The joint fit did not converge, as when the model does not fit. Compare method='iv'.")
    estimate = Estimate(
        edges,
        pairs,
        np.where(design.free.any(0), final.density.omega.diagonal(), np.nan),
        evidence={"probability": (verdicts.edge_probability, verdicts.pair_probability)},
        notes=notes,
        posterior=posterior,
    )
    return JointFit(estimate, estimates, search.dispersion)


def _check_size(sources: ExogenousBasis, known_noise: KnownNoise | None) -> None:
    study, design, n = sources.study, sources.study.design, sources.study.n_variables
    if obstacle := joint_obstacle(design, sources.residual_df):
        raise Unsuitable(obstacle)
    if study.n_clusters and ((study.cluster_counts - 1) @ design.free)[design.free.any(0)].min() < 2:
        raise Unsuitable("there are too few clusters within the experiments to measure the noise")
    own = design.shifted.sum() + sum(pushes.sum() for pushes in design.instruments)
    if n * study.n_controls + own > MOST_COEFFICIENTS:
        raise Unsuitable(f"the controls, shifts and instruments take over {MOST_COEFFICIENTS:,} coefficients")
    keys = [design.cut, design.shifted, *([] if known_noise is None else [known_noise.variances])]
    layers = len(np.unique(np.hstack(keys), axis=0))
    if max(9 * layers, 4 * len(sources)) * n**2 > MOST_CELLS:
        raise Unsuitable(f"{len(design.free):,} experiments are too many for {n:,} variables")


def _check_noise(scatters: Scatters) -> None:
    seen = scatters.df @ scatters.observed > 0
    if np.linalg.eigvalsh(scatters.pooled[np.ix_(seen, seen)])[0] < NO_SPREAD:
        raise Unsuitable("some variable follows from the others with next to no noise")


def _variances_of_readings(scatters: Scatters, passive: Mask) -> tuple[Floats, Floats]:
    """The variances and their known noise, within the passive experiments.

    All experiments count for a variable that those show too little of.
    """
    squares = scatters.scatter.diagonal(0, 1, 2)
    if scatters.blur is not None:
        added = scatters.blur.diagonal(0, 1, 2) - scatters.noise - scatters.depth**2
        squares = squares - scatters.df[:, None] * added * scatters.observed
    df = scatters.df[:, None] * scatters.observed
    used = passive[:, None] | (passive @ df < df.sum(0) / len(df) / 2)
    total = np.maximum((df * used).sum(0), 1)
    return (squares * used).sum(0) / total, (scatters.noise * df * used).sum(0) / total


def _improper_bows(fit: Fit) -> Mask:
    """N x N: the pairs with an edge whose errors the fit has made one and the same.

    That is a solution on the boundary (a Heywood case), where a huge edge and confounder cancel.
    """
    omega, edges = fit.density.omega, fit.density.blocks.edges != 0
    return (omega**2 > ALL_BUT_ONE**2 * np.outer(omega.diagonal(), omega.diagonal())) & (edges | edges.T)


def _plainly_confounded(search: Search, count: int) -> Mask:
    """N x N: the covariances that stand at the level `REFUTED`, were `count` of them tested."""
    fit, layout = search.fit, search.space.layout
    if not count:
        return np.zeros((layout.n_variables,) * 2, bool)
    t_ratios = np.zeros(layout.size)
    t_ratios[fit.entries] = abs(fit.values[fit.entries]) / np.sqrt(fit.inverse.diagonal)
    plain = (t_ratios > t_critical(REFUTED / count, np.inf)) & (Rivals.of(search).probability > 1 - REFUTED)
    blocks = layout.blocks(plain)
    return blocks.covariances | (blocks.loadings @ blocks.loadings.T)


def _identified(plan: Identification, worked: Design, constraints: Constraints, fit: Fit) -> Identification:
    """What the interventions that `worked` identify, by the strict rule of ``iv``.

    As there, a partial design may rule out the edges against the order that its interventions show.
    """
    order, mixing = None, fit.density.mixing
    edges = fit.likelihood.layout.blocks(fit.structure).edges
    if constraints.acyclic is not False and not on_loop(edges).any():
        order = closure(closure(edges) & (abs(mixing) > NO_SPREAD) & Instruments.of(worked).separates)
    found = identify(worked, with_inputs(fit.likelihood.observations.design, constraints), order)
    # What no experiment of the whole study can show stays as declared.
    edges = np.isin(plan.edges, [Status.EXCLUDED, Status.NEVER_FREE])
    pairs = np.isin(plan.confounders, [Status.EXCLUDED, Status.NEVER_TOGETHER])
    found.edges[found.edges == Status.NEVER_FREE] = Status.NOT_MOVED
    found.confounders[found.confounders == Status.NEVER_TOGETHER] = Status.UNKNOWN_CAUSES
    found.edges[edges], found.confounders[pairs] = plan.edges[edges], plan.confounders[pairs]
    return found
