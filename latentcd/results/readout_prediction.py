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
from .shrinkage import Shrunk, shrunk_inverse, shrunk_totals

if TYPE_CHECKING:
    from .screen import ScreenResult


def predict_with_readouts(result: "ScreenResult", do: Mapping[Any, float]) -> Prediction:
    """The causes' prediction with a row of `means` for each readout. `covariance` covers the causes."""
    among, below = predict(result.among_causes, do), result.details.readouts
    if below is None:
        return among
    reference, block = result.details.reference, below.findings
    baseline, held = reference.baselines[0], np.array([result.position(name) for name in among.do], int)
    values = (np.array(list(among.do.values())) - reference.origin[held]) / result.setup.scale[held]
    step, with_held = values - baseline.mean[held], block.covariance[:, held]

    inner = _columns(result.totals, held)[0][held]
    np.fill_diagonal(inner, 1)
    effects, errors = _columns(block.totals, held)
    unknown = np.isnan(effects).any(1) | np.isnan(inner).any()
    inverse = np.linalg.inv(np.nan_to_num(inner))
    joint, pushes = effects @ inverse, inverse @ step
    among_held = Shrunk(*(part[held] for part in shrunk_totals(result.totals, held)))
    shrunk = shrunk_totals(block.totals, held).mean @ shrunk_inverse(among_held)

    def left(gains: Floats, own: Floats | float, crossed: Floats, covariance: Floats) -> Floats:
        """The variance of ``y - gains @ x``, from that of y, its covariances with x, and those of x."""
        quadratic = np.einsum("rs,st,rt->r", gains, covariance[np.ix_(held, held)], gains)
        return np.maximum(own - 2 * (gains * crossed).sum(1) + quadratic, 0)

    rows = sum(result.setup.labels.experiments[k].used for k in baseline.experiments) or np.inf
    by_all = left(joint, 1, with_held, result.details.covariances)
    shares = ratio(by_all[:, None], 1 - 2 * effects * with_held + effects**2)
    shares = np.where(np.isfinite(shares) & (shares >= 0), shares, 1)
    variance = left(joint, block.mean_variance, with_held / rows, baseline.mean_covariance)
    variance += (errors**2 * shares) @ pushes**2
    unbounded = np.isinf(block.totals.ci_low[:, held]).any(1) | np.isnan(variance)
    variance[unbounded | np.isinf(result.totals.ci_low[np.ix_(held, held)]).any()] = np.inf

    mean, plain = (below.origin + below.scale * (block.mean + each @ step) for each in (shrunk, joint))
    error = below.scale * np.sqrt(variance)
    df = np.fmin.reduce(block.totals.df[:, held], axis=1, initial=baseline.df)
    margin = t_critical(result.setup.alpha, df) * error
    spread = below.scale * np.sqrt(left(shrunk, 1, with_held, baseline.covariance))
    numbers = {
        "mean": mean,
        "std_error": error,
        "ci_low": np.minimum(plain - margin, mean),
        "ci_high": np.maximum(plain + margin, mean),
        "std": spread,
        "unshrunk": plain,
    }
    table = pd.DataFrame(
        numbers, pd.Index(result.variables[len(among.means) :], name="variable", tupleize_cols=False)
    )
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
