"""What each experiment really moved, and which flaws the fit allowed for."""

from dataclasses import replace

import numpy as np

from ...arrays import Floats, Mask
from ...inference.multiplicity import adjust
from ...inference.wald import ratio, two_sided
from ...study.design import Design
from ...study.exogenous import ExogenousBasis
from ..estimate import Alternative, Flaws, Target
from ..identification import design_that_worked
from .averaging import Rivals
from .dispersion import Dispersion
from .estimates import Estimates
from .parameters import Kind, Space
from .scoring import STIFFNESS, Fit
from .search import Search
from .verdicts import q_values

# A flaw is an alternative to a confounder if it loses less deviance than this.
AS_GOOD = 4.0
# The first-stage F below which an intervention is weak (Staiger and Stock 1997).
STRONG = 10.0


def find_targets(estimates: Estimates, rivals: Rivals, sources: ExogenousBasis, alpha: float) -> list[Target]:
    """Every named target, and each other variable that an experiment was found to move directly."""
    fit, layout, design = estimates.fit, rivals.search.space.layout, sources.study.design
    responses = fit.likelihood.observations.responses
    estimate, variance, probability = (
        layout.blocks(each) for each in (estimates.estimate, estimates.variance, rivals.probability)
    )
    error = np.sqrt(variance.pushes)
    p_values = two_sided(ratio(estimate.pushes, error), np.inf)
    hidden = probability.masks >= 1 - alpha
    masked = set(
        zip(
            responses.experiment[layout.masked_response[hidden]].tolist(),
            layout.masked_variable[hidden].tolist(),
            strict=True,
        )
    )

    # Experiment, variable, estimate, error and p-value of each named target.
    named: dict[tuple[int, int], tuple[float, float, float]] = {}
    for j, column in np.argwhere(responses.named).tolist():
        at, count = (
            (int(responses.owner[column]), j),
            responses.named[j, responses.owner == responses.owner[column]].sum(),
        )
        row = (estimate.pushes[j, column], error[j, column], min(1, count * p_values[j, column]))
        named[at] = min(named.get(at, row), row, key=lambda each: each[2])
    for k, j in np.argwhere(design.cut).tolist():
        named[k, j] = _setting(fit, sources, k, j)
    adjusted = adjust(np.array([row[2] for row in named.values()], float))
    targets = [
        Target(k, j, True, float(row[0]), float(row[1]), float(q), not q > alpha, (k, j) in masked)
        for ((k, j), row), q in zip(named.items(), adjusted, strict=True)
    ]

    unnamed = ~responses.free & ~np.isnan(p_values)
    adjusted = np.full(unnamed.shape, np.nan)
    adjusted[unnamed] = q_values(p_values[unnamed], probability.pushes[unnamed])
    targets += [
        Target(
            int(responses.owner[at]),
            j,
            False,
            float(estimate.pushes[j, at]),
            float(error[j, at]),
            float(adjusted[j, at]),
            True,
        )
        for j, at in np.argwhere(adjusted <= alpha).tolist()
    ]
    return sorted(targets, key=lambda target: (target.experiment, not target.named, target.variable))


def _setting(fit: Fit, sources: ExogenousBasis, k: int, j: int) -> tuple[float, float, float]:
    """The spread of a randomized target, or how far a clamp is from the variable's usual mean."""
    study, design = sources.study, sources.study.design
    block = study.blocks[k]
    if design.randomized[k, j]:
        return float(np.sqrt(block.against(np.array([j]))[0, j] / block.weight)), 0.0, 0.0
    usual = design.free[:, j] & design.compared & study.recorded[:, j]
    usual = usual & ~design.treated if (usual & ~design.treated).any() else usual
    means = np.array([each.mean[j] for each in study.blocks])
    if not usual.any():
        return float(block.mean[j] - np.average(means, weights=sources.weights)), 0.0, 0.0
    gap = block.mean[j] - np.average(means[usual], weights=sources.weights[usual])
    error = np.sqrt(fit.likelihood.observations.scatters.pooled[j, j] / sources.sizes[usual].sum())
    return float(gap), float(error), float(two_sided(ratio(gap, error), np.inf))


def working_design(design: Design, targets: list[Target], recorded: Mask) -> Design:
    """The design as it turned out, for deciding what is identified without appeal to sparsity.

    An intervention that failed or is weak is none, and an off-target shift is one more target. An experiment
    tells nothing, as if it had shifted every variable, if its targets are unknown, if it lacks a variable, or
    if something that it set had an unnamed effect.
    """
    strong = [replace(each, found=each.estimate**2 >= STRONG * each.std_error**2) for each in targets]
    worked, void = design_that_worked(design, strong), design.unknown | ~recorded.all(1)
    shifted = worked.shifted.copy()
    for target in (each for each in targets if not each.named):
        shifted[target.experiment, target.variable] = True
        void[target.experiment] |= not design.treated[target.experiment]
    shifted[void] = ~worked.cut[void]
    return replace(worked, shifted=shifted, unknown=np.zeros_like(void))


def describe_flaws(
    estimates: Estimates,
    space: Space,
    dispersion: Dispersion,
    variances: Floats,
    known: Floats,
    stated: Floats,
) -> Flaws:
    """`variances` are the readings' own, and `known` is the noise in them that the fit did not estimate.

    `stated` holds the reliabilities that the user gave, or NaN.
    """
    fit, layout = estimates.fit, space.layout
    blocks, present = fit.density.blocks, layout.blocks(fit.structure)
    noise = np.clip(np.maximum(blocks.noise, 0) + known, 0, variances)
    reliability = 1 - ratio(noise, np.where(variances > 0, variances, 1))
    if present.noise.any():
        # The data say less than the working prior does.
        unknown = layout.blocks(estimates.variance).noise * STIFFNESS[Kind.NOISE] > 0.5
        reliability[unknown] = np.nan
    size = (
        np.sqrt((blocks.doses**2).mean()) * (np.sign(blocks.doses.sum()) or 1)
        if present.response.any()
        else 0
    )
    batch, slopes = np.sqrt(dispersion.components).tolist()
    return Flaws(
        batch,
        blocks.response * size,
        slopes,
        float(np.sqrt(dispersion.straying)),
        np.sqrt(dispersion.scales),
        noise,
        np.where(np.isnan(stated), reliability, stated),
    )


def find_alternatives(search: Search, confounded: Mask) -> list[Alternative]:
    """For each `confounded` pair, the flaw that can take the place of its covariance, if any can."""
    layout, moves, fit = search.space.layout, search.moves, search.fit
    owner = fit.likelihood.observations.responses.owner
    added, dropped = moves.switched[:, 0], moves.switched[:, 2:].max(1)
    chosen = ((moves.switched >= 0).sum(1) == 2) & (added >= 0) & (dropped >= 0) & (moves.gain > -AS_GOOD)
    chosen &= (layout.kind[dropped] == Kind.COVARIANCE) & confounded[
        layout.first[dropped], layout.second[dropped]
    ]
    chosen &= np.isin(layout.kind[added], [Kind.NOISE, Kind.OFF_TARGET, Kind.MASK])
    # Noise cannot be negative, nor more than the whole of its variable's error.
    noise, room = (
        layout.kind[added] == Kind.NOISE,
        fit.density.sigma.diagonal(0, 1, 2).max(0)[layout.first[added]],
    )
    chosen &= ~noise | (moves.added_value > 0) & (moves.added_value < room)
    found: dict[int, Alternative] = {}
    for at in np.flatnonzero(chosen)[
        np.lexsort((-moves.log_odds(search.prior)[chosen], ~noise[chosen]))
    ].tolist():
        new, old = int(added[at]), int(dropped[at])
        experiment = -1 if noise[at] else int(owner[layout.column[new] - layout.n_variables])
        found.setdefault(
            old,
            Alternative(int(layout.first[old]), int(layout.second[old]), int(layout.first[new]), experiment),
        )
    return list(found.values())
