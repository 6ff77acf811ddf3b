"""A screen as its estimator needs it: what each experiment changed, and the covariances within them.

Of the G variables, the first C may be causes and the rest are readouts. Nothing here has G x G entries.
"""

from dataclasses import dataclass

from ..arrays import Floats, Ints, Mask
from .design import Design

# With fewer degrees of freedom than this within experiments, a screen counts as unreplicated.
FEWEST_DF = 20


@dataclass(frozen=True)
class Screen:
    """Moments in standard units, ``(value - origin) / scale``, with the controls held at their means.

    Attributes
    ----------
    design
        What was done to the C causes in each of K experiments.
    origin, scale
        G: the mean of the baselines, and the standard deviation within experiments. With fewer than
        `FEWEST_DF` degrees of freedom for that, `scale` is the standard deviation of the experiments' means.
    changes
        M x G, a row per contrast. The first K are the experiments' means. Each later one holds the slopes on
        one randomized variable or instrument within one experiment, per standard deviation of it.
    sizes
        M: each contrast's sampling variance is that of one row divided by this. For a mean it counts rows.
    experiment, named
        M and M x C: each contrast's experiment, and the variables that the design says it moved.
    covariance, df
        G x C: the pooled covariance of every variable with every cause within experiments, given the
        controls and all that was set; and its degrees of freedom. It is zero if there are none.
    recorded
        K x G: the share of each experiment's cells that have a value; None if all have.
    noise
        G: the known variance of the noise in each reading, or NaN.
    perturbation
        K: experiments with the same number are replicates, such as the guides for one gene.
    spreads
        K x G: a variable's variance in an experiment over its usual one, where it is clearly larger, as it is
        with a gross outlier; otherwise 1.
    effects_only
        C: those of the first C variables that are readouts all the same, as one that the knowledge names is.
    """

    design: Design
    origin: Floats
    scale: Floats
    changes: Floats
    sizes: Floats
    experiment: Ints
    named: Mask
    covariance: Floats
    df: float
    recorded: Floats | None
    noise: Floats
    perturbation: Ints
    spreads: Floats | None = None
    effects_only: Mask | None = None

    @property
    def n_causes(self) -> int:
        return self.design.n_variables

    @property
    def n_experiments(self) -> int:
        return len(self.perturbation)
