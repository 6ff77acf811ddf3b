"""The two-group model: most of many estimates are noise, and a few have a real size (Efron 2008)."""

import numpy as np

from ...arrays import Floats

# A real effect has this variance in standard units: the unit-information prior (Kass and Wasserman 1995).
UNIT = 1.0
# Odds are capped here, which keeps their products within the range of single precision.
MOST_LOG_ODDS = 30.0
# The median of chi-square with one degree of freedom.
MEDIAN_SQUARE = 0.4549


def log_normal(value: Floats, variance: Floats | float) -> Floats:
    """The log density of N(0, variance), without its constant."""
    return -0.5 * (value**2 / variance + np.log(variance))


def log_bayes_factor(value: Floats, variance: Floats, slab: Floats | float = UNIT) -> Floats:
    """How much likelier `value` is if its mean was drawn from N(0, slab) than if it is zero."""
    share = slab / (variance + slab)
    return 0.5 * (value**2 / variance * share + np.log(variance / (variance + slab)))


def probability(log_odds: Floats) -> Floats:
    odds = np.exp(np.clip(log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS))
    return odds / (1 + odds)


def log_odds(chance: Floats | float) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(chance) - np.log1p(-chance)


def group_rates(expected: Floats, tests: Floats) -> Floats:
    """Each group's rate of real effects, from the `expected` number among its `tests`.

    It is the posterior mean under an exponential prior with the pooled rate as its mean. So a hub, or an
    experiment that hit many variables, needs less evidence for one more.
    """
    pooled = (expected.sum() + 0.5) / (tests.sum() + 1)
    return np.minimum((expected + 1) / (tests + 1 / pooled), 0.5).astype(np.float32)


def false_discovery_rates(chance: Floats) -> Floats:
    """The mean doubt of all that are no more doubtful (Newton et al. 2004).

    What is no more probable than not keeps its own doubt, and so is never a finding.

    >>> false_discovery_rates(np.array([1, 0.9, 0.4])).round(2).tolist()
    [0.0, 0.05, 0.6]
    """
    doubt = np.clip(1 - chance, 0, 1)
    likely = doubt < 0.5
    ranked = np.sort(doubt[likely])
    means = np.cumsum(ranked, dtype=float) / np.arange(1, len(ranked) + 1)
    doubt[likely] = means[np.searchsorted(ranked, doubt[likely], "right") - 1]
    return doubt
