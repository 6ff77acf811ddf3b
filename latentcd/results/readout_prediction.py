r"""A screen's readouts under an intervention, by the rule of `prediction`.

With the total effects T, holding the causes S at v turns a readout y into :math:`y + G (v - x_S)`, where
:math:`G = T_{y,S} T_{S,S}^{-1}`. The error of a total effect :math:`T_{y,s}` is that of a mean of
:math:`y - T_{y,s} x_s`, and what reaches the prediction is that of :math:`y - G x_S` in the same rows. So its
variance is scaled by the ratio of those two variances, or left as it is where no covariance is known.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..estimators.estimate import Status, Tests
from ..inference.wald import ratio, t_critical
from .prediction import Prediction, predict
from .readouts import not_tested

if TYPE_CHECKING:
    from .screen import ScreenResult


def predict_with_readouts(result: "ScreenResult", do: Mapping[Any, float]) -> Prediction:
    """The causes' prediction with a row of `means` for each readout. `covariance` covers the causes."""
    for name in dict(do.items()) if isinstance(do, Mapping | pd.Series) else ():
        if result.position(name) >= len(result.setup.scale):
            raise ValueError(f"What follows from holding {name!r} was not tested: {not_tested(name)}.")
    among, below = predict(result.among_causes, do), result.details.readouts
    if below is None:
        return among
    reference, block = result.details.reference, below.findings
    baseline, held = reference.baselines[0], np.array([result.position(name) for name in among.do], int)
    values = (np.array(list(among.do.values())) - reference.origin[held]) / result.setup.scale[held]

    inner = _columns(result.totals, held)[0][held]
    np.fill_diagonal(inner, 1)
    effects, errors = _columns(block.totals, held)
    unknown = np.isnan(effects).any(1) | np.isnan(inner).any()
    inverse = np.linalg.inv(np.nan_to_num(inner))
    joint, pushes = effects @ inverse, inverse @ (values - baseline.mean[held])

    def quadratic(covariance: Floats) -> Floats:
        return np.einsum("rs,st,rt->r", joint, covariance[np.ix_(held, held)], joint)

    shared = (joint * block.covariance[:, held]).sum(1)
    rows = sum(result.setup.labels.experiments[k].used for k in baseline.experiments) or np.inf
    start = block.mean_variance - 2 * shared / rows + quadratic(baseline.mean_covariance)
    left = 1 - 2 * shared + quadratic(result.details.covariances)
    left_by_each = 1 - 2 * effects * block.covariance[:, held] + effects**2
    shares = np.nan_to_num(ratio(left[:, None], left_by_each), nan=1, posinf=1, neginf=1)
    variance = np.maximum(start, 0) + (errors**2 * np.maximum(shares, 0)) @ pushes**2
    mean = below.origin + below.scale * (block.mean + effects @ pushes)
    error = below.scale * np.sqrt(variance)
    df = np.fmin.reduce(block.totals.df[:, held], axis=1, initial=baseline.df)
    margin = t_critical(result.setup.alpha, df) * error
    spread = below.scale * np.sqrt(np.maximum(1 - 2 * shared + quadratic(baseline.covariance), 0))

    numbers = {
        "mean": mean,
        "std_error": error,
        "ci_low": mean - margin,
        "ci_high": mean + margin,
        "std": spread,
    }
    table = pd.DataFrame(numbers, pd.Index(result.readouts, name="variable", tupleize_cols=False))
    table.loc[unknown] = np.nan
    table["reason"] = np.select(
        [unknown, np.isnan(spread)],
        [
            "a total effect of the variables held is undetermined",
            "the experiments do not determine the errors' covariance",
        ],
        "",
    )
    return replace(among, means=pd.concat([among.means, table]))


def _columns(totals: Tests, held: Ints) -> tuple[Floats, Floats]:
    """The total effects of the variables `held`, and their errors; zero where they are ruled out."""
    zero = totals.status[:, held] <= Status.AGAINST_ORDER
    effects, errors = (np.where(zero, 0, part[:, held]) for part in (totals.estimate, totals.std_error))
    return effects.astype(float), errors.astype(float)
