r"""Each pair's odds of an edge, from the evidence within experiments and that between them.

For the pair i -> j, let w be the coefficient within experiments and b the estimate between them, both given
j's other parents. The odds of an edge are

.. math:: \frac{\pi_i f_1(w)}{f_0(w)} \; \frac{p(b \mid w, \text{edge})}{p(b \mid \text{no edge})}.

:math:`\pi_i` is the cause's rate of edges, and :math:`f_1` and :math:`f_0` are the densities of the partial
correlation with and without an edge. With an edge, b is near what w predicts, unless the pair is confounded
as well. Without one, b is noise or comes from off-target hits. All of these laws are estimated from the
screen itself (empirical Bayes).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ...arrays import Floats, Mask
from .between import FLAT, Evidence
from .low_rank import CLIP
from .mixtures import MOST_LOG_ODDS, UNIT, group_rates, log_normal
from .within import LEAST_RELIABILITY, Partial

# The densities of partial correlations are tabulated at so many points, and fitted in so many EM steps.
GRID, STEPS = 2000, 50
# The noise of partial correlations is judged from this share of the smallest, as most pairs may be linked.
UNLINKED = 0.2
# One presumed edge starts the laws: its squared partial correlation, and its relative variance about the
# line. The latter is never taken to be less than that of reliabilities between 0.7 and 1.
PRESUMED_SQUARE, PRESUMED_STRAY, LEAST_STRAY = 0.1, 0.25, 0.01
# The degrees of freedom of the Student weights, which keep confounded edges from deciding that line.
TAILS = 4


class Laws(NamedTuple):
    """What was learned on links from the screen as a whole.

    Attributes
    ----------
    rates
        C: each cause's rate of edges.
    slab, noise
        The variance of a partial correlation across edges, and across pairs with no link.
    log_ratio
        log f1 / f0 on a grid of absolute partial correlations from 0 to 1.
    linked
        The share of pairs that are linked without an edge, and so the share of edges that are confounded.
    gain, stray
        The slope of b on its prediction from w, and the relative variance about that line.
    """

    rates: Floats
    slab: float
    noise: float
    log_ratio: Floats
    linked: float
    gain: float
    stray: float


class Weighed(NamedTuple):
    """G x C: each pair's log Bayes factor for an edge, and what is known of its size if there is one.

    `support` is the part of it from b, for an edge that is not confounded, or of any size if b shows one.
    `expected` is the size that w predicts. `mean` and `variance` are the posterior's, from w and b together.
    `opposed` marks where w and b clearly differ in sign.
    """

    log_factor: Floats
    support: Floats
    expected: Floats
    mean: Floats
    variance: Floats
    opposed: Mask


def weigh(evidence: Evidence, within: Partial, laws: Laws, downstream: Mask, loops: float) -> Weighed:
    """The formula at the top, but for the rates. A cause that is `downstream` of its effect closes a loop."""
    b, sampling, correlation = evidence.estimate, evidence.variance, within.correlation
    shrink = laws.slab / (laws.slab + laws.noise)
    attenuated = within.signal / laws.gain
    expected = shrink * within.product / attenuated
    doubt = shrink * laws.noise * within.cause * within.effect / attenuated**2 + laws.stray * expected**2
    null = -0.5 * np.log(sampling) - evidence.gain
    link = laws.log_ratio[(abs(correlation) * (GRID - 1)).astype(np.int32)]
    alone = log_normal(b - expected, sampling + doubt) - null + link
    any_size = log_normal(b, sampling + UNIT) - null
    # A variable covaries with what it causes, so w says nothing on an edge that would close a loop.
    alone[downstream], link[downstream] = -1 / FLAT, loops - np.log(laws.linked)
    confounded = any_size + link + np.log(laws.linked, dtype=np.float32)
    is_alone = alone > confounded
    centre, spread = expected * is_alone, np.where(is_alone, doubt, UNIT)
    share = spread / (spread + sampling)
    opposed = ~is_alone & ~downstream & (b * expected < 0) & (correlation**2 > CLIP**2 * laws.noise)
    both = np.maximum(alone, confounded)
    both += np.log(1 + np.exp(np.maximum(-abs(alone - confounded), -MOST_LOG_ODDS)))
    return Weighed(
        both,
        np.where(downstream | (any_size > 0), np.maximum(any_size, alone - link), alone - link),
        expected,
        centre + share * (b - centre),
        share * sampling,
        opposed,
    )


def learn(
    last: Laws | None,
    correlation: Floats,
    chance: Floats,
    open_: Mask,
    evidence: Evidence,
    expected: Floats,
    df: float,
) -> Laws:
    """One EM step for the `Laws`, from the probabilities that the `last` ones gave the `open_` pairs."""
    ends = np.arange(GRID + 1) / (GRID - 1)
    grid, chance = (ends[1:] + ends[:-1]) / 2, chance * open_
    place, some = (abs(correlation) * (GRID - 1)).astype(np.int32), chance > 0
    pairs, edges = np.bincount(place[open_], minlength=GRID), np.bincount(place[some], chance[some], GRID)
    small = float(np.interp(UNLINKED * pairs.sum(), np.append(0, np.cumsum(pairs)), ends)) * pairs.any()
    noise = max(1 / df, float(small / special.ndtri(0.5 + UNLINKED / 2)) ** 2, 1 / GRID**2)
    slab = max(float(edges @ grid**2 + PRESUMED_SQUARE) / float(edges.sum() + 1) - noise, noise)
    # f0 is a mixture of centred normal laws whose variances double (Stephens 2017). No share is ever zero.
    scales = noise * 2.0 ** np.arange(max(np.ceil(np.log2(0.5 / noise)), 1))
    densities, shares = np.exp(log_normal(grid[:, None], scales)), np.full(len(scales), 1 / len(scales))
    for _ in range(STEPS):
        shares = shares * ((pairs - edges) / (densities @ shares) @ densities) + 1 / len(scales)
        shares /= shares.sum()
    log_ratio = (log_normal(grid, slab + noise) - np.log(densities @ shares)).astype(np.float32)
    linked = max(float(shares @ (scales > slab / 16)), 1 / max(int(pairs.sum()), 2))
    if last is None:
        rates = np.full(open_.shape[1], 1 / open_.shape[1], np.float32)
        return Laws(rates, slab, noise, log_ratio, linked, 1.0, PRESUMED_STRAY)

    likely = chance > 0.5
    b, m, variance = evidence.estimate[likely], expected[likely], evidence.variance[likely]
    weights = chance[likely] / (variance + last.stray * m**2)
    weights *= (TAILS + 1) / (TAILS + weights * (b - m) ** 2)
    step = float(weights @ (b * m) + 1 / PRESUMED_STRAY) / float(weights @ m**2 + 1 / PRESUMED_STRAY)
    weights = weights**2 * m**2
    excess = float(weights @ ((b - step * m) ** 2 - variance) + 1 / PRESUMED_STRAY)
    stray = max(excess / float(weights @ m**2 + 1 / PRESUMED_STRAY**2), LEAST_STRAY)
    gain = min(max(last.gain * step, LEAST_RELIABILITY), 1 / LEAST_RELIABILITY)
    return Laws(group_rates(chance.sum(0), open_.sum(0)), slab, noise, log_ratio, linked, gain, stray)
