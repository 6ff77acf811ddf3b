"""Did a shift only move its target, or did it change the target's equation too?

A shift that only adds a constant leaves the covariance as it was, so its rows can be pooled with the
baseline's. Any other change alters the regression of the target on the other variables, which is tested
here. Where it did, the target is *rewired*: nothing is assumed of its equation in that experiment.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from ...arrays import Floats, Mask
from ...inference.multiplicity import adjust
from ...inference.wald import two_sided
from ...study.design import Design
from ...study.exogenous import ExogenousBasis
from .observations import Layers, Observations, Responses, Scatters

# A false alarm costs only a little information, so the tests have a generous false discovery rate.
LEVEL = 0.1
# A covariance matrix can be inverted with some confidence from this many degrees of freedom per variable.
DF_PER_VARIABLE = 1.5


def observe(sources: ExogenousBasis, scatters: Scatters, design_effect: float) -> Observations:
    """The observations, with the experiments sorted into layers."""
    design = sources.study.design
    p_values = np.full(len(scatters.df), np.nan)
    suspect = design.shifted.any(1) | design.unknown
    for k in np.flatnonzero(suspect & (scatters.df > 0)).tolist():
        p_values[k] = _unchanged(k, design, scatters, suspect, design_effect)
    # With nothing to compare, or with slopes on what was set that may have changed too, assume nothing.
    changed = suspect & (scatters.df > 0) & ~(adjust(p_values) > LEVEL)
    changed |= design.shifted.any(1) & (design.randomized | design.pushed).any(1)
    changed |= (design.shifted & ~design.free.any(0)).any(1)
    # A reading that is stuck at one value would pass for an error without variance.
    changed |= (scatters.observed & (scatters.scatter.diagonal(0, 1, 2) <= 0)).any(1) & (scatters.df > 0)
    usable = _invertible(scatters.df, scatters.observed.sum(1)) & ~design.unknown
    usable &= ~(design.shifted & ~scatters.observed).any(1)
    for k in np.flatnonzero(changed & usable).tolist():
        seen = scatters.observed[k]
        usable[k] = (
            np.linalg.matrix_rank(scatters.scatter[k][np.ix_(seen, seen)], hermitian=True) == seen.sum()
        )
    layers = Layers.of(
        design.cut, scatters.observed, design.shifted & (changed & usable)[:, None], scatters.noise
    )
    scatters = replace(scatters, df=np.where(changed & ~usable, 0, scatters.df))
    return Observations(design, scatters, layers, Responses.of(sources))


def _invertible(df: Floats, size: Floats) -> Mask:
    return df >= DF_PER_VARIABLE * size + 2


def _unchanged(k: int, design: Design, scatters: Scatters, suspect: Mask, design_effect: float) -> float:
    """The p-value of the null that each target of experiment k has the regression that it has elsewhere.

    The reference is the baseline where that is large enough, and otherwise all other experiments with the
    same variables set. Slopes get a score test like Chow's, and the residual variance a test of its
    logarithm. The smallest p-value has Bonferroni's correction.
    """
    seen = scatters.observed[k]
    targets = np.flatnonzero((design.shifted[k] | design.unknown[k])[seen])
    alike = (design.cut == design.cut[k]).all(1) & scatters.observed[:, seen].all(1)
    alike[k] = False
    size, df = seen.sum(), scatters.df[k]
    if _invertible(scatters.df[alike & ~suspect].sum(), size):
        alike &= ~suspect
    reference_df = scatters.df[alike].sum()
    if not (len(targets) and _invertible(reference_df, size)):
        return np.nan
    block = np.ix_(seen, seen)
    reference, own = scatters.scatter[alike].sum(0)[block] / reference_df, scatters.scatter[k][block] / df
    # Known noise that differs is no change of mechanism, so the quieter of the two is given as much.
    excess = (scatters.noise[k] - scatters.df[alike] @ scatters.noise[alike] / reference_df)[seen]
    reference, own = reference + np.diag(np.maximum(excess, 0)), own + np.diag(np.maximum(-excess, 0))
    # Both are measured in the pooled precision, which keeps the null law free of the reference's noise.
    precision = np.linalg.pinv((reference * reference_df + own * df) / (reference_df + df), hermitian=True)
    residuals = precision[targets] / np.sqrt(precision.diagonal()[targets, None])
    rows = df * reference_df / (df + reference_df) / design_effect
    products = residuals @ (own - reference)
    variance_gap = (products * residuals).sum(1)
    slopes = rows * (((products @ precision) * products).sum(1) - variance_gap**2)
    ratio = ((residuals @ own) * residuals).sum(1) / ((residuals @ reference) * residuals).sum(1)
    variances = two_sided(np.log(np.maximum(ratio, 1e-300)) * np.sqrt(rows / 2), df)
    least = min(chdtrc(max(size - 1, 1), np.maximum(slopes, 0)).min(), variances.min())
    return min(1.0, 2 * len(targets) * least)
