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
