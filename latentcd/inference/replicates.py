r"""The variation between replicates: experiments that clamp or shift the same targets, or that are baselines.

A clamp or a shift is measured by a difference of means, so a random offset to each experiment's mean (a
plate, a day, a guide) is part of its error. Rows cannot show such offsets, but replicates can.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..study.design import Design
from ..study.exogenous import ExogenousBasis, Role
from .contrasts import SINGULAR
from .sandwich import Sandwich
from .small_samples import prior_df
from .wald import ratio


def replicate_groups(design: Design) -> Ints:
    """K: a number that is equal for replicates, and -1 for an experiment that has none."""
    targets = np.hstack([design.randomized, design.pushed, design.clamped, design.shifted])
    first: dict[bytes, int] = {}
    groups = np.full(len(targets), -1)
    for k in np.flatnonzero(design.compared).tolist():
        groups[k] = first.setdefault(targets[k].tobytes(), k)
    return np.where(np.bincount(groups + 1)[groups + 1] > 1, groups, -1)


def adjusted_means(exogenous: ExogenousBasis, groups: Ints) -> Floats:
    """K x N: the means, less the controls' effects as seen within the experiments and among replicates."""
    coordinates, root = (
        np.hstack([exogenous.variables, exogenous.controls]),
        np.sqrt(exogenous.weights)[:, None],
    )
    means, count = coordinates[exogenous.is_constant] / root, exogenous.study.n_variables
    if not exogenous.study.n_controls:
        return means
    alike = (groups[:, None] == np.unique(groups[groups >= 0])) * root
    contrasts = (means * root - alike @ np.linalg.lstsq(alike, means * root)[0])[groups >= 0]
    stacked = np.vstack([coordinates[exogenous.role == Role.CONTROL], contrasts])
    return (
        means[:, :count]
        - means[:, count:] @ np.linalg.lstsq(stacked[:, count:], stacked[:, :count], SINGULAR)[0]
    )


def offset_variances(means: Floats, precisions: Floats, groups: Ints) -> tuple[Floats, Floats]:
    r"""The variance τ² of the offsets to each of M residuals, and its degrees of freedom.

    Parameters
    ----------
    means, precisions
        M x K: each experiment's mean residual, and one over its sampling variance (0 if it is not seen).
    groups
        As from `replicate_groups`.

    Notes
    -----
    With weights w the precisions, Cochran's :math:`Q = Σ w_k (m_k - \bar m_{g(k)})^2` has expectation
    :math:`d + τ^2 Σ_g (Σ w - Σ w^2 / Σ w)`, where d counts the replicates beyond the first of each group.
    Solving for τ², and cutting it at zero, is the estimate of DerSimonian and Laird (1986). With two
    baselines d is 1, so Q/d is first moderated toward its mean over the M residuals (Smyth 2004). That mean
    is itself an estimate, so its weight is cut by (M - 3) / (M - 1), as in Efron and Morris (1975).
    """
    ranked = np.argsort(groups, kind="stable")[(groups < 0).sum() :]
    _, starts, local = np.unique(groups[ranked], return_index=True, return_inverse=True)
    w = np.nan_to_num(precisions[:, ranked], posinf=0)
    m = np.where(w > 0, means[:, ranked], 0)
    total, weighted, squared = (np.add.reduceat(part, starts, axis=1) for part in (w, w * m, w * w))
    df = (w > 0).sum(1) - (total > 0).sum(1).astype(float)
    share = np.where(total > 0, ratio(1, total), 0)
    q = (w * (m - (weighted * share)[:, local]) ** 2).sum(1)
    prior = np.minimum(prior_df(ratio(q, df), df), df.sum() - df)
    prior *= max((df > 0).sum() - 3, 0) / max((df > 0).sum() - 1, 1)
    moderated = ratio(q + prior * ratio(q.sum(), df.sum()), df + prior)
    variances = ratio(np.maximum(moderated - 1, 0) * df, (total - squared * share).sum(1))
    return np.where(df > 0, variances, 0), np.maximum(df + prior, 1)


def with_offsets(sandwiches: Sequence[Sandwich]) -> list[Sandwich]:
    """The sandwiches of a system's equations, each with the offsets that its replicates show.

    Clustered errors are left as they are, since the clusters state which rows go together.
    """
    if not sandwiches or sandwiches[0].units.clusters:
        return list(sandwiches)
    study = sandwiches[0].units.exogenous.study
    if (groups := replicate_groups(study.design)).max() < 0:
        return list(sandwiches)
    means, precisions = np.zeros((2, len(sandwiches), len(groups)))
    for j, sandwich in enumerate(sandwiches):
        exogenous, residual = sandwich.units.exogenous, sandwich.residual
        means[j] = residual.coordinates[exogenous.is_constant] / np.sqrt(exogenous.weights)
        variance = np.maximum(sandwich.meat.diagonal()[exogenous.is_constant], residual.variance)
        precisions[j] = ratio(exogenous.weights, variance) * (means[j] != 0)
    return [
        replace(each, offsets=variance * each.units.exogenous.constant**2, offset_df=df) if variance else each
        for each, variance, df in zip(sandwiches, *offset_variances(means, precisions, groups), strict=True)
    ]
