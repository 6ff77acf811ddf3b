"""The tests of an unreplicated screen: effects per unit of their cause, and what each experiment changed."""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints, Mask
from ...inference.multiplicity import adjust
from ...inference.wald import ratio, t_critical, two_sided
from ...study.screen import Screen
from ..estimate import Status, Target, Tests
from .findings import Responses, without_numbers
from .unreplicated_rows import Columns, Scale, experiment_rows


@dataclass(frozen=True)
class Noise:
    """G x 1, on the symmetric scale: the usual level, and the variances of that estimate and of one row."""

    centre: Floats
    centre_variance: Floats
    variance: Floats
    df: Floats

    def test(self, values: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """The distance of `values` from the usual level, and its standard error."""
        return values - self.centre, np.sqrt(ratio(self.variance, rows) + self.centre_variance)

    def at(self, variables: Ints | slice) -> "Noise":
        return Noise(*(getattr(self, part.name)[variables] for part in fields(self)))


@dataclass(frozen=True)
class Causes:
    """C: how far each cause's column moved it, with the standard error; and what an unmoved cause lacks."""

    step: Floats
    error: Floats
    moved: Mask
    status: Ints


def cause_steps(
    screen: Screen, columns: Columns, scale: Scale, values: Floats, noise: Noise, alpha: float
) -> Causes:
    """A perturbation worked if its target's reading lies outside the noise of the other rows."""
    count = screen.n_causes
    own, rows = np.diag(values[:count])[:, None], np.diag(columns.rows[:count])[:, None]
    noise, scale = noise.at(slice(count)), scale.at(slice(count))
    gap, error = noise.test(own, rows)
    moved = adjust(np.where(rows > 0, two_sided(gap / error, noise.df), np.nan))[:, 0] <= alpha
    # A variable that was set has no noise of its own, so only its usual level is uncertain.
    shifted = (columns.pooling[:count] * screen.design.shifted.T).sum(1)[:, None] > 0
    variance = noise.centre_variance * scale.stretch(noise.centre) ** 2
    variance += np.where(shifted, ratio(noise.variance, rows) * scale.stretch(own) ** 2, 0)
    named = screen.named[: screen.n_experiments]
    alone = named[(named.sum(1) == 1) & ~screen.design.unknown].any(0)
    status = np.select(
        [moved, rows[:, 0] > 0, alone, screen.design.moved],
        [Status.NOT_DETECTED, Status.WEAK, Status.TOO_FEW, Status.ENTANGLED],
        Status.NOT_MOVED,
    )
    step = (scale.back(own) - scale.back(noise.centre))[:, 0]
    return Causes(step.astype(np.float32), np.sqrt(variance[:, 0], dtype=np.float32), moved, status)


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def ratios(
    values: Floats,
    gap: Floats,
    error: Floats,
    df: Floats,
    scale: Scale,
    causes: Causes,
    at: Mask,
    alpha: float,
) -> Tests:
    r"""Effects per unit of the cause, from the `gap` between `values` and what no effect would give.

    In standard units the gap is a and the cause's step is d, with errors :math:`s_a` and :math:`s_d`. The
    interval is Fieller's (1954), :math:`(a - βd)^2 \le t^2 (s_a^2 + β^2 s_d^2)`. On a logarithmic scale each
    end takes the :math:`s_a` of its own side. The interval is unbounded if the perturbation failed.
    """
    at = at & np.isin(causes.status, (Status.NOT_DETECTED, Status.WEAK))
    gap, df = np.where(at, gap, np.nan), np.broadcast_to(df, at.shape)
    critical = _critical(alpha, df)
    level, step = scale.back(values), abs(causes.step)
    change = level - scale.back(values - gap)
    below, above = (abs(scale.back(values + side * critical * error) - level) for side in (-1, 1))
    slack = (critical * causes.error) ** 2
    firm = np.where(causes.moved & (step**2 > slack), step**2 - slack, 0)
    ends = [
        np.where(
            firm > 0,
            (change * step + side * np.sqrt(margin**2 * firm + slack * change**2)) / firm,
            side * np.inf,
        )
        for side, margin in ((-1, below), (1, above))
    ]
    estimate = np.where(step > 0, change / causes.step, np.nan)
    statistic = gap / error * np.where(causes.step < 0, np.float32(-1), np.float32(1))
    lacking = np.where(causes.moved, Status.TOO_FEW, causes.status).astype(np.int8)
    return replace(
        without_numbers(np.where(at, causes.status.astype(np.int8), lacking)),
        estimate=estimate,
        std_error=np.hypot((below + above) / (2 * critical), estimate * causes.error) / step,
        statistic=statistic,
        df=df,
        first_stage_f=np.broadcast_to((step / causes.error) ** 2, at.shape),
        restrictions=np.broadcast_to(1.0, at.shape),
        p_value=two_sided(statistic.astype(float), df),
        ci_low=np.where(at, np.where(causes.step < 0, -ends[1], ends[0]), np.nan),
        ci_high=np.where(at, np.where(causes.step < 0, -ends[0], ends[1]), np.nan),
    )


def _critical(alpha: float, df: Floats) -> Floats:
    """`t_critical` for many degrees of freedom, whose logarithm is smooth enough in 1/df to interpolate."""
    grid = np.linspace(0, 1 / df.min(), 1000)
    return np.exp(np.interp(1 / df, grid, np.log(t_critical(alpha, ratio(1, grid))))).astype(np.float32)


def changes(
    screen: Screen, scale: Scale, noise: Noise, shared: Floats, variances: Floats, alpha: float
) -> tuple[list[Target], Responses]:
    """The named targets, and the significant responses.

    `shared` (G x K) is the part that factors explain, and `variances` (K) each experiment's relative noise.
    """
    levels, rows = experiment_rows(screen)
    rows /= variances
    values = scale.forward(np.where(rows > 0, levels, scale.centre)) - shared

    def tested(at: tuple[Ints, Ints], values: Floats, rows: Floats) -> tuple[Floats, Floats]:
        own, usual = scale.at(at[0]), noise.at(at[0])
        value, count = values[at][:, None], rows[at][:, None]
        variance = ratio(usual.variance, count) * own.stretch(value) ** 2
        variance += usual.centre_variance * own.stretch(usual.centre) ** 2
        return (own.back(value) - own.back(usual.centre))[:, 0], np.sqrt(variance[:, 0])

    experiment, variable = np.nonzero(screen.named[: screen.n_experiments])
    at = variable, experiment
    statistic = np.divide(*noise.at(variable).test(values[at][:, None], rows[at][:, None]))[:, 0]
    q_values = adjust(np.where(rows[at] > 0, two_sided(statistic, noise.df[variable, 0]), np.nan))
    numbers = zip(*np.where(rows[at] > 0, tested(at, values, rows), np.nan), q_values, strict=True)
    targets = [
        Target(int(k), int(i), True, float(step), float(error), float(q), bool(q <= alpha))
        for k, i, (step, error, q) in zip(experiment, variable, numbers, strict=True)
    ]

    treated = np.flatnonzero(screen.design.treated)
    _, first, group = np.unique(screen.perturbation[treated], return_index=True, return_inverse=True)
    members = sparse.csr_array((np.ones(len(treated)), (treated, group)), (screen.n_experiments, len(first)))
    sizes = rows @ members
    means = (values * rows) @ members / np.where(sizes > 0, sizes, 1)
    # A p-value above alpha changes no q-value below it, so most need not be computed.
    statistic = np.divide(*noise.test(means, sizes))
    variable, group = np.nonzero(abs(statistic) >= t_critical(alpha, noise.df))
    q_values = adjust(two_sided(statistic[variable, group], noise.df[variable, 0]), np.count_nonzero(sizes))
    found = q_values <= alpha
    variable, group, q_values = variable[found], group[found], q_values[found]
    return targets, Responses(
        treated[first][group], variable, *tested((variable, group), means, sizes), q_values
    )
