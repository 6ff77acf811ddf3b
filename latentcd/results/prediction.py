r"""Means and covariances under an intervention that holds some variables at chosen values.

Let T hold the total effects, with ones on its diagonal. Setting the variables S acts as a push on their own
equations, so their joint effect is :math:`G = T_{:,S} T_{S,S}^{-1}`, and each row of a baseline would have
become :math:`x + G (v - x_S)`. That holds with hidden causes and with feedback, and needs no direct effect.
The mean and the covariance take T as `shrinkage` leaves it, and the interval takes T as it was estimated.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from ..estimators.estimate import Status
from ..estimators.reference import Baseline
from ..inference.wald import ratio, t_critical
from ..study.names import Name, listed
from .shrinkage import Shrunk, shrunk_inverse, shrunk_totals

if TYPE_CHECKING:
    from .result import Result


@dataclass(frozen=True)
class Prediction:
    """The system with the variables in `do` held at their values.

    Attributes
    ----------
    means
        A row per variable: `mean`, `std_error`, `ci_low` and `ci_high` (for the mean, at level ``1 -
        alpha``), the standard deviation `std` of single observations, and the `reason` if numbers are
        missing. Effects with thin evidence are shrunk toward zero in `mean`, and are not in `unshrunk`.
        The standard error is that of `unshrunk`, and so is the interval, widened if need be to hold `mean`.
    covariance
        The variables' covariance, given any controls and instruments; NaN where it is undetermined.
    baseline
        What the prediction starts from, in words.
    """

    do: dict[Name, float]
    means: pd.DataFrame
    covariance: pd.DataFrame
    baseline: str

    def __repr__(self) -> str:
        setting = ", ".join(f"{name!r} at {value:g}" for name, value in self.do.items()) or "nothing"
        table = self.means if self.means["reason"].any() else self.means.drop(columns="reason")
        if np.allclose(table["mean"], table["unshrunk"], rtol=1e-5, atol=0, equal_nan=True):
            table = table.drop(columns="unshrunk")
        shown = table.to_string(float_format="{:.4g}".format, max_rows=60)
        return f"With {setting} held, starting from {self.baseline}:\n{shown}"


class _Effects(NamedTuple):
    """G, plain and shrunk; how the baseline mean's error reaches the prediction; the rest of its variance."""

    joint: Floats
    shrunk: Floats
    carried: Floats
    variance: Floats
    df: Floats
    reasons: list[str]


def predict(result: "Result", do: Mapping[Any, float]) -> Prediction:
    """See `Result.predict`."""
    if not isinstance(do, Mapping | pd.Series):
        raise TypeError(
            f"`do` maps each variable to its value, as in {{'x': 1.5}}; got a {type(do).__name__}."
        )
    do = dict(do.items())
    for name, value in do.items():
        if not (isinstance(value, Real | np.bool_) and np.isfinite(value)):
            raise ValueError(f"`do` needs a finite number for {name!r}; got {value!r}.")
    held = np.array([result.position(name) for name in do], int)
    values = np.array(list(do.values()), float)
    reference, scale = result.details.reference, result.setup.scale
    origin = reference.origin
    baseline, effects = _best_route(result, held, (values - origin[held]) / scale[held])

    rest, step = _rest(effects.shrunk, held), (values - origin[held]) / scale[held] - baseline.mean[held]
    mean, plain = (origin + scale * (baseline.mean + each @ step) for each in (effects.shrunk, effects.joint))
    variance = (
        np.einsum("jn,jn->j", effects.carried @ baseline.mean_covariance, effects.carried) + effects.variance
    )
    error = scale * np.sqrt(np.maximum(variance, 0))
    # The true variables are held and respond; each reading then gets its noise back.
    noise = np.diag(np.zeros(len(scale)) if reference.noise is None else reference.noise)
    covariance = (rest @ baseline.covariance @ rest.T + noise) * np.outer(scale, scale)
    mean[held] = plain[held] = values
    error[held] = covariance[held] = covariance[:, held] = 0
    unknown = np.array([bool(reason) for reason in effects.reasons])
    mean[unknown] = plain[unknown] = error[unknown] = covariance[unknown] = covariance[:, unknown] = np.nan
    margin = np.where(
        error == 0, 0, t_critical(result.setup.alpha, np.minimum(effects.df, baseline.df)) * error
    )
    margin[np.isnan(margin)] = np.inf
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    reasons = [
        reason
        or ("the experiments were given without their means" if np.isnan(level) else "")
        or ("the experiments do not determine the errors' covariance" if np.isnan(size) else "")
        for reason, level, size in zip(effects.reasons, mean, spread, strict=True)
    ]
    index = pd.Index(result.variables, name="variable", tupleize_cols=False)
    columns = {
        "mean": mean,
        "std_error": error,
        "ci_low": np.minimum(plain - margin, mean),
        "ci_high": np.maximum(plain + margin, mean),
        "std": spread,
    }
    names = listed(result.setup.labels.experiments[k].name for k in baseline.experiments)
    return Prediction(
        dict(zip(do, values.tolist(), strict=True)),
        pd.DataFrame({**columns, "reason": reasons, "unshrunk": plain}, index),
        pd.DataFrame(covariance, index.rename(None), index.rename(None)),
        f"experiment{'s' * (len(baseline.experiments) > 1)} {names}"
        if names
        else "the passive state that the edges found imply",
    )


def _rest(joint: Floats, held: Ints) -> Floats:
    """The map from x to what the variables `held` leave of it."""
    rest = np.eye(len(joint))
    rest[:, held] -= joint
    return rest


def _best_route(result: "Result", held: Ints, values: Floats) -> tuple[Baseline, _Effects]:
    """The first baseline that determines the most. Variables randomized in every experiment stay so."""
    names, setting = result.variables, np.asarray(result.setup.design.randomized.all(0))
    is_held = np.isin(np.arange(len(names)), held)
    routes = []
    for baseline in result.details.reference.baselines:
        if not (baseline.targets & ~is_held & ~setting).any():
            if baseline.slopes is not None and baseline.targets[held].all():
                routes.append((baseline, _by_slopes(baseline, held, values)))
            routes.append((baseline, _by_totals(result, baseline, held, values, setting)))
    what = f"What follows from holding {listed(names[i] for i in held) or 'nothing'} is undetermined"
    if not routes:
        raise ValueError(
            f"{what}: every experiment also intervened on something else, and the design does not fix "
            "all edges. Add a passive experiment."
        )
    baseline, effects = min(routes, key=lambda route: sum(map(bool, route[1].reasons)))
    reasons = [reason for reason in effects.reasons if reason]
    if reasons and not np.any(effects.joint[~is_held & ~np.array(effects.reasons, bool)]):
        raise ValueError(f"{what}: {reasons[0]}.")
    return baseline, effects


def _by_slopes(baseline: Baseline, held: Ints, values: Floats) -> _Effects:
    """From an experiment that randomized all of the variables together."""
    assert baseline.slopes is not None
    assert baseline.slope_covariances is not None
    at = np.searchsorted(np.flatnonzero(baseline.targets), held)
    joint, step = baseline.slopes[:, at], values - baseline.mean[held]
    variance = baseline.slope_covariances[:, at][:, :, at] @ step @ step
    df = np.full(len(joint), np.inf)
    return _Effects(joint, joint, _rest(joint, held), variance, df, [""] * len(joint))


def _by_totals(result: "Result", baseline: Baseline, held: Ints, values: Floats, setting: Mask) -> _Effects:
    """From the total effects, whose errors are correlated as what each cause leaves of the variables is."""
    totals, count, own = result.totals, len(setting), (held, np.arange(len(held)))
    zero = (totals.status[:, held] <= Status.AGAINST_ORDER) | setting[:, None]
    zero[own] = True
    unknown = ~zero & np.isnan(totals.estimate[:, held])
    effects = np.where(zero | unknown, 0, totals.estimate[:, held])
    errors = np.where(zero | unknown, 0, totals.std_error[:, held])
    dfs = np.where(zero | unknown, np.inf, totals.df[:, held])
    effects[own] = 1
    column = {i: at for at, i in enumerate(held.tolist())}
    for j, at in np.argwhere(totals.weak[:, held] & ~zero & ~unknown).tolist():
        accepted = totals.sets.get((j, held[at]), (totals.ci_low[j, held[at]], totals.ci_high[j, held[at]]))
        reach = np.abs(np.subtract(accepted or np.inf, effects[j, at])).max()
        errors[j, at] = reach / t_critical(result.setup.alpha, dfs[j, at])
    unbounded = ~np.isfinite(errors) | (np.isinf(totals.ci_low[:, held]) & ~zero & ~unknown)
    errors[unbounded] = 0

    joint = np.linalg.solve(effects[held].T, effects.T).T
    rest, pushes = _rest(joint, held), np.linalg.solve(effects[held], values - baseline.mean[held])
    carried, variance = rest.copy(), np.zeros(count)
    for i, at in column.items():
        left = _rest(effects[:, [at]], held[[at]])
        shared = baseline.anchors[i] * left * (errors[:, [at]] > 0)
        carried += pushes[at] * (shared - joint @ shared[held])
        alone = errors[:, at] ** 2 - np.einsum("jn,jn->j", shared @ baseline.mean_covariance, shared)
        covariance = np.nan_to_num(left @ baseline.covariance @ left.T)
        factor = np.nan_to_num(np.sqrt(np.maximum(ratio(alone, np.diag(covariance)), 0)), posinf=0)
        covariance *= np.outer(factor, factor)
        np.fill_diagonal(covariance, np.maximum(alone, 0))
        variance += pushes[at] ** 2 * np.einsum("jn,jn->j", rest @ covariance, rest)

    def spreads_to(flaws: Mask) -> Mask:
        """A flaw among the held variables reaches all that they may affect."""
        reached = np.asarray(flaws.any(1) | (~zero[:, flaws[held].any(1)]).any(1))
        reached[held] = False
        return reached

    variance[spreads_to(unbounded)] = np.inf
    reasons = [""] * count
    for j in np.flatnonzero(spreads_to(unknown)).tolist():
        row = j if unknown[j].any() else held[unknown[held].any(1).argmax()]
        reasons[j] = _why(result, row, held[unknown[row].argmax()])
    means, variances = (np.where(zero, 0, part) for part in shrunk_totals(totals, held))
    means[own] = 1
    shrunk = means @ shrunk_inverse(Shrunk(means[held], variances[held]))
    return _Effects(joint, shrunk, carried, variance, np.fmin.reduce(dfs, axis=1, initial=np.inf), reasons)


def _why(result: "Result", j: int, i: int) -> str:
    cause, effect = result.variables[i], result.variables[j]
    if not result.setup.design.moved[i]:
        return f"no experiment moves {cause!r}, so its total effect on {effect!r} is unknown"
    return (
        f"the total effect of {cause!r} on {effect!r} is unknown, as no experiment moves {cause!r} "
        "apart from what may lie between them"
    )
