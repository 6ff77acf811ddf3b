"""False discovery control (Benjamini and Hochberg, 1995)."""

import numpy as np

from ..arrays import Floats, Mask


def adjust(p_values: Floats, n_tests: int | np.integer | None = None) -> Floats:
    """Benjamini-Hochberg adjusted p-values, of any shape. NaN marks no test, and stays NaN.

    They may be only the smallest of `n_tests`.

    >>> adjust(np.array([0.01, np.nan, 0.04])).tolist()
    [0.02, nan, 0.04]
    """
    flat = p_values.ravel()
    tested = np.flatnonzero(~np.isnan(flat))
    tested = tested[np.argsort(-flat[tested])]
    q_values, count = np.full(flat.shape, np.nan), len(tested) if n_tests is None else n_tests
    q_values[tested] = np.minimum.accumulate(flat[tested] * count / np.arange(len(tested), 0, -1))
    return q_values.reshape(p_values.shape)


def adjust_favouring(p_values: Floats, favoured: Mask) -> Floats:
    """Weighted Benjamini-Hochberg (Genovese, Roeder and Wasserman, 2006), with half the weight on `favoured`.

    These must have been chosen independently of the p-values. No adjusted value is below its raw one.
    """
    tested = ~np.isnan(p_values)
    few, total = int((favoured & tested).sum()), int(tested.sum())
    if not 0 < few < total / 2:
        return adjust(p_values)
    weights = np.where(favoured, total / few, total / (total - few)) / 2
    return np.clip(adjust(p_values / weights), p_values, 1)


def posterior_rates(doubt: Floats) -> Floats:
    """Posterior false discovery rates, from each finding's probability of being false (Newton et al. 2004).

    Each is the mean `doubt` of all that are no more doubtful. What is no more probable than not keeps its own
    doubt, and so is never a finding.

    >>> posterior_rates(np.array([0, 0.1, 0.6])).round(2).tolist()
    [0.0, 0.05, 0.6]
    """
    rates = np.clip(doubt, 0, 1)
    likely = rates < 0.5
    ranked = np.sort(rates[likely])
    means = np.cumsum(ranked, dtype=float) / np.arange(1, len(ranked) + 1)
    rates[likely] = means[np.searchsorted(ranked, rates[likely], "right") - 1]
    return rates
