"""From counts to the values that are modelled: what each experiment reads, and the noise that is in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, Mask
from .counts import Expression
from .counts_depth import without_depth
from .counts_noise import PoissonLognormal, Within

# Up to this many genes, each experiment gets working responses. Past it, most genes have too few counts in
# one experiment for a logarithm of their own, and the methods for screens need one noise for all experiments.
MOST_LINEARISED = 200
# The variances of more genes than that come from about so many cells, in runs of so many from one experiment.
SAMPLED_CELLS, RUN = 10_000, 200
# The fewest degrees of freedom within experiments from which a variance is taken.
FEWEST_DF = 20
# Depth whose logarithm varies by less than this, given the controls, needs no control of its own.
LEAST_DEPTH_VARIANCE = 1e-4
# Chance can put the noise above the whole variance. The gene is always left some of its own.
MOST_NOISE = 0.97


@dataclass(frozen=True)
class WorkingResponse:
    """One experiment's map from normalised counts to log rates. `depth` weighs the genes into a depth."""

    level: Floats
    centre: Floats
    slope: Floats
    depth: Floats | None

    def __call__(self, values: Floats) -> Floats:
        deviations = (values - self.centre) / self.slope
        if self.depth is not None:
            deviations -= (np.nan_to_num(deviations) @ self.depth)[:, None]
        return self.level + deviations


@dataclass(frozen=True)
class Scale:
    """What the counts of K experiments and G genes become.

    Attributes
    ----------
    responses
        A map for each experiment; None where the normalised counts are used as they are.
    noise, shares
        The variance of the sampling noise, K x G, or 1 x G for all experiments; and G, its share of the
        variance within experiments. None if no experiment has the cells to show them.
    depth_varies
        Whether the cells' sizes vary within experiments, beyond what the controls say.
    """

    responses: list[WorkingResponse] | None = None
    noise: Floats | None = None
    shares: Floats | None = None
    depth_varies: bool = False

    @classmethod
    def of(
        cls,
        expression: Expression,
        groups: list[Ints],
        baseline: Mask,
        controls: Callable[[Ints], Floats],
        hidden_depth: bool,
    ) -> "Scale":
        """Measure the counts in each of the `groups` of rows.

        ``controls(rows)`` gives the numeric controls. With `hidden_depth` the sizes are all one, and depth is
        estimated from the genes.
        """
        sizes, few = expression.sizes, len(expression.places) <= MOST_LINEARISED
        assert sizes is not None
        within = Within.of(
            expression,
            groups if few else _sampled(groups),
            lambda rows: np.column_stack([controls(rows), np.log(sizes[rows])]),
            covariance=hidden_depth,
        )
        if within.df < FEWEST_DF:
            return cls()
        varies, means = within.last_covariate > LEAST_DEPTH_VARIANCE, within.pooled(within.means)
        used = sizes[np.concatenate(groups)]
        if not few:
            model = PoissonLognormal.fit(used, means[None], within.variances)
            shares = _share(model.noise_at(means), within.variances)
            return cls(None, (shares * within.variances)[None], shares, varies)
        model = PoissonLognormal.fit(used, within.means, within.variances, within.cells - 1)
        baseline = baseline | ~baseline.any()
        tangents, variances = model.tangents(within, baseline), within.variances
        pooled, noise = within.pooled(tangents.noise), tangents.noise / tangents.slope**2
        depths: list[Floats | None] = [None] * len(groups)
        if hidden_depth:
            capped = noise * (_share(pooled, variances) * variances / pooled)
            tangents, weights, from_depth = without_depth(tangents, within, capped, baseline)
            depths, variances = list(weights), np.maximum(variances - from_depth, variances / 100)
        shares = _share(pooled, variances)
        maps = list(map(WorkingResponse, tangents.level, tangents.centre, tangents.slope, depths))
        return cls(maps, noise * (shares * variances / pooled), shares, varies)


def _share(noise: Floats, variances: Floats) -> Floats:
    return np.minimum(noise / np.maximum(variances, noise), MOST_NOISE)


def _sampled(groups: list[Ints]) -> list[Ints]:
    """Runs of rows, each from one experiment, that are spread evenly over all the cells."""
    runs = [rows[start :: -(-len(rows) // RUN)] for rows in groups for start in range(-(-len(rows) // RUN))]
    step = max(sum(map(len, runs)) / SAMPLED_CELLS, 1)
    return [runs[int(at)] for at in np.arange(0, len(runs), step)]
