r"""Which edges there are: each pair's probability from both kinds of evidence, and a search over parents.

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

from ...arrays import Floats, Mask
from ...graphs.order import closure
from ...study.knowledge import Constraints
from ...study.screen import Screen
from .between import FLAT, MEDIAN_SQUARE, Between, Evidence
from .low_rank import CLIP
from .mixtures import UNIT, group_rates, log_normal, log_odds, probability
from .within import Partial, partial_moments, unexplained

MOST_ROUNDS, MOST_TRIALS, NEW_PER_ROUND = 16, 2, 3
# A cause joins an equation at the first probability, and leaves it below the second. One that stays without
# being found is allowed for in the other tests.
JOINS, STAYS = 0.2, 0.1
# An edge that closes a loop is presumed this much rarer than another, unless feedback is stated.
LOOPS = 0.1
# Noise is not taken to be more than this leaves, as a regression on nearly pure noise cannot be corrected.
LEAST_RELIABILITY = 0.05
# The densities of partial correlations are tabulated at so many points.
GRID = 2000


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

    `support` is the part of it from b. `expected` is the size that w predicts. `mean` and `variance` are the
    posterior's, from w and b together. `opposed` marks where w and b clearly differ in sign.
    """

    log_factor: Floats
    support: Floats
    expected: Floats
    mean: Floats
    variance: Floats
    opposed: Mask


class Search(NamedTuple):
    """Where the search ended. Only `parents` can have a `chance` of an edge above a half."""

    between: Between
    allowed: Mask
    required: Mask
    parents: Mask
    chance: Floats
    evidence: Evidence
    weighed: Weighed
    rates: Floats


def search(screen: Screen, constraints: Constraints) -> Search:
    """Add and drop parents in all equations at once, in turns with the flaws and the laws."""
    state, covariance = Between(screen), screen.covariance.astype(np.float32)
    count, causes = covariance.shape
    allowed, required = np.ones((count, causes), bool), np.zeros((count, causes), bool)
    allowed[:causes] = constraints.allowed & np.any(screen.design.free, 0)[:, None]
    if screen.effects_only is not None:
        allowed &= ~screen.effects_only
    required[:causes] = constraints.required & allowed[:causes]
    everything, parents, downstream = np.arange(count), required.copy(), np.zeros_like(allowed)
    chance, trials = parents.astype(np.float32), np.zeros((count, causes), np.int8)
    within, changed = Partial(*np.zeros((3, count, causes), np.float32)), everything
    laws, evidence, expected = None, state.evidence, chance
    loops = {True: -np.inf, None: np.log(LOOPS), False: 0.0}[constraints.acyclic]
    state.fit(parents, everything)
    state.update_dispersion(parents)
    for turn in range(MOST_ROUNDS):
        state.update_instruments(parents & (chance > 0.5) & (evidence.gain > 1))
        state.fit(parents, changed)
        if turn:
            state.update_shared_responses()
        state.fit(parents, everything)
        state.update_dispersion(parents)
        for table, rows in zip(within, partial_moments(covariance, parents, changed), strict=True):
            table[changed] = rows
        counted = chance * (parents | (turn < 2))
        laws = _learn(laws, within.correlation, counted, allowed & ~downstream, evidence, expected, screen.df)
        evidence = _evidence(state, parents, trials >= MOST_TRIALS)
        weighed = _weigh(evidence, within, laws, known_noise(screen, constraints), downstream, loops)
        odds, expected = weighed.log_factor + log_odds(laws.rates), weighed.expected
        chance = np.where(required, 1, probability(odds) * allowed)

        sure = parents[:causes] & (chance[:causes] > 1 - STAYS) & (odds[:causes] > odds[:causes].T)
        downstream[:causes] = closure(sure).T & ~sure
        leaving = parents & (chance < STAYS)
        weakest = np.where(leaving, odds, np.inf).argmin(1)
        leaving &= (chance < STAYS**2) | (np.arange(causes) == weakest[:, None])
        joining = _likeliest(~parents & (chance > JOINS) & (trials < MOST_TRIALS), odds)
        joining &= turn < MOST_ROUNDS - 4
        changed = np.flatnonzero((leaving | joining).any(1))
        if (turn > 1 and not len(changed)) or turn == MOST_ROUNDS - 1:
            break
        trials += joining
        parents = parents & ~leaving | joining
        _reopen(state, joining)
    assert laws is not None
    chance = np.where(parents, chance, np.minimum(chance, 0.5))
    return Search(state, allowed, required, parents, chance, evidence, weighed, laws.rates)


def known_noise(screen: Screen, constraints: Constraints) -> Floats:
    """C: the variance of the noise in each cause's reading, as stated or else as the counts imply."""
    stated = 1 - constraints.reliability
    return np.nan_to_num(np.where(np.isnan(stated), screen.noise[: len(stated)], stated)).astype(np.float32)


def _weigh(
    evidence: Evidence, within: Partial, laws: Laws, noise: Floats, downstream: Mask, loops: float
) -> Weighed:
    """The formula at the top, but for the rates. A cause that is `downstream` of its effect closes a loop."""
    b, sampling, correlation = evidence.estimate, evidence.variance, within.correlation
    shrink = laws.slab / (laws.slab + laws.noise)
    attenuated = np.maximum(within.cause - noise, LEAST_RELIABILITY * within.cause) / laws.gain
    expected = shrink * within.product / attenuated
    doubt = shrink * laws.noise * within.cause * within.effect / attenuated**2 + laws.stray * expected**2
    null = -0.5 * np.log(sampling) - evidence.gain
    link = laws.log_ratio[(abs(correlation) * (GRID - 1)).astype(np.int32)]
    alone = log_normal(b - expected, sampling + doubt) - null + link
    any_size = log_normal(b, sampling + UNIT) - null
    # A variable covaries with what it causes, so w says nothing on an edge that would close a loop.
    alone[downstream], link[downstream] = -np.inf, loops - np.log(laws.linked)
    confounded = any_size + link + np.log(laws.linked, dtype=np.float32)
    with np.errstate(invalid="ignore"):
        is_alone = alone > confounded
    centre, spread = expected * is_alone, np.where(is_alone, doubt, UNIT)
    share = spread / (spread + sampling)
    opposed = ~is_alone & ~downstream & (b * expected < 0) & (correlation**2 > CLIP**2 * laws.noise)
    both = np.logaddexp(alone, confounded)
    return Weighed(
        both,
        np.where(downstream, any_size, both - link),
        expected,
        centre + share * (b - centre),
        share * sampling,
        opposed,
    )


def _likeliest(candidates: Mask, odds: Floats) -> Mask:
    """The best few `candidates` in each row."""
    rows, columns = np.nonzero(candidates)
    order = np.lexsort((-odds[rows, columns], rows))
    best = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < NEW_PER_ROUND]
    chosen = np.zeros_like(candidates)
    chosen[rows[best], columns[best]] = True
    return chosen


def _reopen(state: Between, joining: Mask) -> None:
    """Let a new edge try to explain the cells in which its cause moved, though they were taken for hits."""
    rows = np.flatnonzero(joining.any(1))
    own = state.pushes() != 0
    moved = np.where(own.any(1, keepdims=True), own, abs(state.instruments) > FLAT)
    reached = joining[rows].astype(np.float32) @ moved.astype(np.float32) > 0
    state.clean[rows] = np.where(reached, state.free[rows], state.clean[rows])


def _evidence(state: Between, parents: Mask, tried: Mask) -> Evidence:
    """The fitted evidence on the parents, and that of a score test on the other causes.

    A cause that was tried and dropped for good keeps the evidence that it had.
    """
    z, weights = state.instruments, state.free / state.variances
    typical = weights.mean(0)
    exogenous = state.exogenous
    z = z - (z * typical) @ exogenous.T @ np.linalg.pinv((exogenous * typical) @ exogenous.T) @ exogenous
    gram = (z * typical) @ z.T
    ridge = 1 / UNIT + 1e-5 * gram.diagonal().max()
    share = unexplained(gram, parents, np.arange(len(parents)), ridge) / np.maximum(gram.diagonal(), FLAT)
    information = np.maximum(weights @ (z**2).T * share, FLAT)
    estimate = (weights * state.residuals) @ z.T / information
    score = Evidence(estimate, 1 / information, estimate**2 * information / 2)
    return Evidence(*(np.where(parents | tried, *each) for each in zip(state.evidence, score, strict=True)))


def _learn(
    laws: Laws | None,
    correlation: Floats,
    chance: Floats,
    open_: Mask,
    evidence: Evidence,
    expected: Floats,
    df: float,
) -> Laws:
    """One EM step for the `Laws`, from the last probabilities of the `open_` pairs."""
    grid = (np.arange(GRID) + 0.5) / (GRID - 1)
    place = (abs(correlation[open_]) * (GRID - 1)).astype(np.int32)
    pairs = np.bincount(place, minlength=GRID)
    edges = np.bincount(place, chance[open_], GRID)
    middle = np.interp(
        0.5, np.append(0, np.cumsum(pairs)) / max(pairs.sum(), 1), np.arange(GRID + 1) / (GRID - 1)
    )
    noise = max(1 / df, float(middle) ** 2 / MEDIAN_SQUARE, 1 / GRID**2)
    # f0 is a mixture of centred normal laws, whose variances double (Stephens 2017).
    scales = noise * 2.0 ** np.arange(max(np.ceil(np.log2(0.5 / noise)), 1))
    densities, shares = np.exp(log_normal(grid[:, None], scales)), np.full(len(scales), 1 / len(scales))
    for _ in range(100):
        shares = shares * ((pairs - edges) / (densities @ shares + 1e-300) @ densities) + 0.1
        shares /= shares.sum()
    slab = max(float(edges @ grid**2 + 0.1) / float(edges.sum() + 1) - noise, noise)
    log_ratio = log_normal(grid, slab + noise) - np.log(densities @ shares + 1e-300)
    linked = max(float(shares @ (scales > slab / 16)), 1 / max(int(pairs.sum()), 2))
    rates = group_rates((chance * open_).sum(0), open_.sum(0))
    if laws is None:
        return Laws(
            np.full_like(rates, 1 / len(rates)).clip(0, 0.5),
            slab,
            noise,
            log_ratio.astype(np.float32),
            linked,
            1.0,
            0.25,
        )
    at = open_ & (chance > 0.5)
    b, m, variance = evidence.estimate[at], expected[at], evidence.variance[at]
    weights = chance[at] / (variance + (laws.stray + 0.01) * m**2)
    # Student weights keep the confounded edges from deciding the line, and one presumed edge starts it.
    weights *= 5 / (4 + weights * (b - m) ** 2)
    step = (weights @ (b * m) + 4) / (weights @ m**2 + 4)
    second = weights**2 * m**2
    stray = (second @ ((b - step * m) ** 2 - variance) + 16 * 0.25) / (second @ m**2 + 16)
    gain = float(np.clip(laws.gain * step, 0.25, 20))
    return Laws(rates, slab, noise, log_ratio.astype(np.float32), linked, gain, max(float(stray), 0.01))
