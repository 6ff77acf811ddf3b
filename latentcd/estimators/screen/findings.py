"""What the estimators of screens return, in standard units. Variables are numbered with the causes first."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints, Mask
from ..estimate import Estimate, Target, Tests


@dataclass(frozen=True)
class Readouts:
    """The findings on R variables that are effects only. Tables are R x C, indexed ``[readout, cause]``.

    To save memory they may be in single precision, and an array with one value throughout may be a
    read-only broadcast of it.

    Attributes
    ----------
    edges, confounders, totals
        Direct effects with respect to the C causes; covariances of the errors; total effects.
    edge_probability, pair_probability, linked, edges_by_design, pairs_by_design
        As in `Estimate.evidence` and `Posterior`.
    variances, mean, mean_variance
        R: the variance of each error; the baseline's mean, and the variance of that mean's estimate.
    covariance
        The covariance with each cause within experiments. A readout's own variance is 1.
    reliability
        R: the share of each reading's variance that is not noise, where that is known; otherwise NaN.
    targets
        The readouts that an experiment moved directly. `Target.variable` counts from the first readout.
    """

    edges: Tests
    confounders: Tests
    totals: Tests
    edge_probability: Floats
    pair_probability: Floats
    linked: Floats
    edges_by_design: Mask
    pairs_by_design: Mask
    variances: Floats
    mean: Floats
    mean_variance: Floats
    covariance: Floats
    reliability: Floats
    targets: list[Target]


@dataclass(frozen=True)
class Responses:
    """The significant changes of mean from the baseline, whether direct or not: an entry for each.

    Replicates are pooled, and `experiment` is the first of them. `variable` counts causes, then readouts.
    """

    experiment: Ints
    variable: Ints
    estimate: Floats
    std_error: Floats
    q_value: Floats


@dataclass(frozen=True)
class ScreenFit:
    """`estimate` and `totals` are C x C. `mean` (C) is the baseline's, with the variance of its estimate."""

    estimate: Estimate
    totals: Tests
    mean: Floats
    mean_variance: Floats
    readouts: Readouts | None
    responses: Responses


def without_numbers(status: Ints) -> Tests:
    """Like `Tests.blank`, but its constant tables are read-only and take no memory."""
    none, blame = (
        np.broadcast_to(np.float32(np.nan), status.shape),
        np.broadcast_to(np.int32(-1), status.shape),
    )
    df = np.broadcast_to(np.inf, status.shape)
    return Tests(status, none, none, none, df, none, none, blame, {}, none, none, none, none)
