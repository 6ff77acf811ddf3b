"""The states of the system from which a prediction starts, kept as moments so that it needs no data."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..inference.clusters import Clusters
from ..inference.contrasts import SINGULAR, Contrasts
from ..inference.sandwich import Residual, sandwiches, score_products
from ..inference.wald import ratio
from ..study.exogenous import ExogenousBasis, Role
from ..study.moments import Rows
from .estimate import Estimate, Status, Tests
from .identification import find_inputs

# Baselines beyond the first are kept while their covariance matrices have no more entries than this.
MOST_ENTRIES = 2e6


@dataclass(frozen=True)
class Baseline:
    """The variables' moments where `targets` were intervened on, pooled over `experiments`.

    Attributes
    ----------
    experiments
        Empty if the moments were rebuilt from the equations.
    covariance
        With the controls and the instruments held fixed.
    mean, mean_covariance, df
        NaN if the means are unknown.
    anchors
        For each cause, how much of the error of `mean` is in its total effects, which a clamp or a shift
        measures against that same mean.
    slopes, slope_covariances
        Where all targets were randomized: each variable's regression on them (N x S), and its covariance.
    """

    targets: Mask
    experiments: Ints
    mean: Floats
    covariance: Floats
    mean_covariance: Floats
    df: float
    anchors: Floats
    slopes: Floats | None = None
    slope_covariances: Floats | None = None


@dataclass(frozen=True)
class Reference:
    """The baselines, with the fewest targets first, and the `origin` of their means in the data's units.

    `noise` is the variance of the noise in each reading, in standard units; None if readings are exact.
    """

    origin: Floats
    baselines: list[Baseline]
    noise: Floats | None = None


def reference(exogenous: ExogenousBasis, estimate: Estimate, totals: Tests) -> Reference:
    """The passive state, observed or rebuilt, and the experiments that predict what it cannot."""
    exogenous = exogenous.known
    study, design = exogenous.study, exogenous.study.design
    alike: dict[bytes, list[int]] = {}
    for k in np.argsort((~design.free).sum(1), kind="stable").tolist():
        # Two knock-outs of one target may hold it at different values, which pooling would hide.
        key = design.free[k].tobytes() + (str(k).encode() if design.displaced[k].any() else b"")
        alike.setdefault(key, []).append(k)
    passive = design.free.all(1)
    rebuilt = not passive.any() and not np.isin(estimate.edges.status, _OPEN).any() and study.recorded.all()
    baselines = [_rebuilt(exogenous, estimate)] if rebuilt and design.free.any(0).all() else []
    anchored = bool(baselines) or passive.any()
    contrasts = Contrasts(exogenous) if design.displaced.any() else None
    for members in alike.values():
        targets = ~design.free[members[0]]
        factorial = targets.sum() > 1 and find_inputs(design).any()
        jointly = not design.displaced[members].any() and (factorial or totals.undetermined[:, targets].any())
        room = len(baselines) * study.n_variables**2 < MOST_ENTRIES
        if not targets.any() or (room and (jointly or not anchored)):
            baselines.append(_observed(exogenous, np.array(members), contrasts, bool(jointly)))
    return Reference(study.origin, baselines)


_OPEN = [status for status in Status if status >= Status.NEVER_FREE and status != Status.AMBIGUOUS]


def _observed(
    exogenous: ExogenousBasis, members: Ints, contrasts: Contrasts | None, jointly: bool
) -> Baseline:
    study, design, count = exogenous.study, exogenous.study.design, exogenous.study.n_variables
    for better in np.array([study.recorded.all(1), design.has_means, ~design.pushed.any(1)]):
        members = members[better[members]] if better[members].any() else members
    chosen = np.isin(np.arange(len(study.blocks)), members)
    weight, targets = exogenous.weights[members].sum(), ~design.free[members[0]]
    randomized = np.flatnonzero(design.randomized[members[0]])
    # An experiment's first basis columns after its constant are its randomized targets.
    outside = np.vstack([exogenous.bases[k].coordinates[1 : 1 + len(randomized), :count] for k in members])
    spare = exogenous.weighted_df[members].sum() + len(outside)
    covariance = ratio(exogenous.residual_products(chosen) + outside.T @ outside, spare or np.nan)
    constant = exogenous.constant * chosen[exogenous.experiment]
    mean = (
        constant @ exogenous.variables / weight if design.has_means[members].all() else np.full(count, np.nan)
    )
    lacking = ~study.recorded[members].all(0)
    mean[lacking] = covariance[lacking] = covariance[:, lacking] = np.nan
    anchors = np.zeros(count)
    if contrasts is not None:
        moved = contrasts.by_cause @ contrasts.moved
        anchors = contrasts.by_cause @ (contrasts.matrix @ constant) / np.where(moved > 0, moved, np.inf)
    slopes = _slopes(exogenous, chosen, randomized) if jointly else (None, None)
    errors = _mean_covariance(exogenous, chosen)
    return Baseline(targets, study.numbers[members], mean, covariance, *errors, anchors, *slopes)


def _mean_covariance(
    exogenous: ExogenousBasis, chosen: Mask, mixing: Floats | None = None
) -> tuple[Floats, float]:
    """The covariance of the `chosen` experiments' pooled means, and its degrees of freedom.

    With `mixing`, row j of it stands in for variable j, over the experiments that leave j free.
    """
    study, count = exogenous.study, exogenous.study.n_variables
    used = chosen[:, None] & (True if mixing is None else study.design.free) & np.ones(count, bool)
    weights = exogenous.weights @ used
    units, most_df = exogenous.sizes[chosen].sum(), np.inf

    def scores(k: int, rows: Rows) -> Floats:
        values = rows.values[:, :count] * rows.root[:, None]
        return (values if mixing is None else values @ mixing.T) * used[k]

    # Effects that were absorbed within the clusters leave each a sum of zero. The mean is then given them.
    clustered = study.n_clusters and not chosen @ (study.absorbed_df * study.nested_df)
    if clustered:
        clusters = Clusters(study)
        units = clusters.units[chosen].sum()
        most_df = float(clusters.df(clusters.count(study.has_rows) / clusters.span))
    if chosen.any() and (clustered or (study.weighted and not study.n_clusters)):
        squares = score_products(study, scores, chosen)
    elif mixing is None:
        squares = study.pooled(chosen)[:count, :count]
    else:
        squares = np.nan_to_num(exogenous.covariance(mixing)[0]) * ((used.T * exogenous.weighted_df) @ used)
    df = float(units - chosen @ (1 + study.absorbed_df * (not clustered))) or np.nan
    return ratio(squares, np.outer(weights, weights)) * units / df, min(df, most_df)


def _slopes(exogenous: ExogenousBasis, chosen: Mask, randomized: Ints) -> tuple[Floats, Floats]:
    """Each variable's regression on the `randomized` ones and the controls, in the `chosen` experiments."""
    live = chosen[exogenous.experiment] & (exogenous.role != Role.CONSTANT)
    regressors = np.hstack([exogenous.variables[:, randomized], exogenous.controls]) * live[:, None]
    operator = np.linalg.pinv(regressors, rtol=SINGULAR)
    gaps = exogenous.variables * live[:, None] - regressors @ (operator @ exogenous.variables)
    spent = chosen @ (1 + exogenous.study.absorbed_df) + np.linalg.matrix_rank(regressors)
    squares = np.maximum(np.diag(exogenous.residual_products(chosen)), 0) + (gaps**2).sum(0)
    variances = squares / (exogenous.sizes[chosen].sum() - spent or np.nan)
    parts = zip(np.eye(len(squares)), gaps.T, variances, strict=True)
    residuals = [Residual(own, gap, chosen, spent, variance) for own, gap, variance in parts]
    operator = operator[: len(randomized)]
    covariances = [each.covariance(operator)[0] for each in sandwiches(exogenous, residuals)]
    return (operator @ exogenous.variables).T, np.array(covariances)


def _rebuilt(exogenous: ExogenousBasis, estimate: Estimate) -> Baseline:
    """The passive state, from the edges found and each error's moments where its variable was free."""
    design, count = exogenous.study.design, exogenous.study.n_variables
    structural = np.eye(count) - np.where(estimate.edges.found, estimate.edges.estimate, 0)
    response = np.linalg.inv(structural)
    mass = design.free * (exogenous.weights * design.has_means)[:, None]
    means = np.array([block.mean[:count] for block in exogenous.study.blocks]) @ structural.T
    mean = response @ ratio((mass * means).sum(0), mass.sum(0))
    errors, df = _mean_covariance(exogenous, design.has_means, structural)
    omega = exogenous.covariance(structural)[0]
    covariance = (
        response
        @ np.where(estimate.confounders.status == Status.EXCLUDED, np.diag(np.diag(omega)), omega)
        @ response.T
    )
    nothing = np.zeros(count, bool)
    return Baseline(
        nothing, np.zeros(0, int), mean, covariance, response @ errors @ response.T, df, np.zeros(count)
    )
