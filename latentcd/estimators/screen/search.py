"""Which edges there are: a stepwise search over the parents of all variables at once.

Every round refits the equations whose parents changed. A few rounds also update what all equations share (the
instruments, the flaws and the laws), and then refit them all.
"""

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...graphs.order import closure
from ...study.knowledge import Constraints
from ...study.screen import Screen
from ...threads import in_threads
from .between import BATCH_CELLS, FLAT, ROUNDING, Between, Evidence
from .flaws import update_dispersion, update_shared_responses
from .laws import Laws, Weighed, learn, weigh
from .mixtures import UNIT, log_odds, probability
from .within import Partial, partial_moments, unexplained

ROUNDS, FULL_ROUNDS = 16, (0, 1, 2, 4, 7)
# Further rounds are full while the contrasts' precision changes by more than this share.
SETTLED = 0.05
# An equation takes at most so many new causes in a round, and tries each at most so many times.
NEW_PER_ROUND, MOST_TRIALS = 3, 2
# A cause joins an equation at the first probability, and leaves it below the second, or if the data speak
# against it. One that stays without being found is allowed for in the other tests.
JOINS, STAYS = 0.2, 0.1
# An edge that closes a loop is presumed this much rarer than another, unless the knowledge says more.
LOOPS = {None: 0.1, False: 1.0, True: FLAT}


class Search:
    """The state of the search, in G x C tables. At its end, only `parents` have a `chance` above a half.

    `downstream` marks the causes that the effect is known to reach. `noise` (C) is the variance of the noise
    in each cause's reading, as stated or else as its counts imply.
    """

    laws: Laws

    def __init__(self, screen: Screen, constraints: Constraints) -> None:
        self.between, self.covariance = Between(screen), screen.covariance.astype(np.float32)
        shape, causes = self.covariance.shape, screen.n_causes
        self.allowed, self.required, self.downstream = np.ones(shape, bool), *np.zeros((2, *shape), bool)
        self.allowed[:causes] = constraints.allowed & np.any(screen.design.free, 0)[:, None]
        if screen.effects_only is not None:
            self.allowed &= ~screen.effects_only
        self.required[:causes] = constraints.required & self.allowed[:causes]
        self.parents, self.trials = self.required.copy(), np.zeros(shape, np.int8)
        self.chance, self.odds = self.parents.astype(np.float32), np.zeros(shape, np.float32)
        self.within = Partial(*np.zeros((4, *shape), np.float32))
        self.evidence = Evidence(*np.zeros((3, *shape), np.float32))
        self.weighed = Weighed._make([*np.zeros((5, *shape), np.float32), np.zeros(shape, bool)])
        stated = 1 - constraints.reliability
        self.noise = np.nan_to_num(np.where(np.isnan(stated), screen.noise[:causes], stated)).astype(
            np.float32
        )
        self.loops = float(np.log(LOOPS[constraints.acyclic]))

    def run(self) -> "Search":
        state, everything = self.between, np.arange(len(self.parents))
        changed, settled = everything, False
        for turn in range(ROUNDS):
            full = turn in FULL_ROUNDS or not settled
            if not (full or len(changed)):
                continue
            if full and turn:
                state.update_instruments(self.parents & (self.chance > 0.5) & (self.evidence.gain > 1))
            state.fit(self.parents, changed)
            for table, rows in zip(
                self.within, partial_moments(self.covariance, self.noise, self.parents, changed), strict=True
            ):
                table[changed] = rows
            if full:
                before, changed = state.precision, everything
                self._update_shared(turn)
                settled = np.allclose(state.precision, before, SETTLED)
            state.fit(self.parents, changed)
            if turn == 0:
                state.update_instruments(self.required)
            self._weigh(changed)
            if turn < ROUNDS - 1:
                changed = self._step(changed, may_add=turn < ROUNDS - 4)
        np.minimum(self.chance, 0.5, out=self.chance, where=~self.parents)
        return self

    def _update_shared(self, turn: int) -> None:
        if turn:
            update_shared_responses(self.between)
        update_dispersion(self.between)
        # Until the candidates have been fitted, their score tests are all that there is.
        counted = self.chance * (self.parents | (turn < 2))
        self.laws = learn(
            self.laws if turn else None,
            self.within.correlation,
            counted,
            self.allowed & ~self.downstream,
            self.evidence,
            self.weighed.expected,
            self.between.screen.df,
        )

    def _weigh(self, equations: Ints) -> None:
        """Each pair's odds: from its fit if it is a parent or was dropped for good, or by a score test."""
        state, precision, exogenous = self.between, self.between.precision, self.between.exogenous
        z = state.instruments
        z = (
            z
            - (z * precision)
            @ exogenous.T
            @ np.linalg.pinv((exogenous * precision) @ exogenous.T)
            @ exogenous
        )
        gram, squares = (z * precision) @ z.T, z**2
        left = unexplained(gram, self.parents, equations, 1 / UNIT + ROUNDING * gram.diagonal().max())
        step = max(BATCH_CELLS // len(z), 100)

        def weigh_batch(first: int) -> None:
            rows = equations[first : first + step]
            weights = state.free[rows] / state.variances[rows]
            information = weights @ squares.T * left[first : first + step] / (gram.diagonal() + FLAT) + FLAT
            estimate = (weights * state.residuals[rows]) @ z.T / information
            scored = estimate, 1 / information, estimate**2 * information / 2
            fitted = self.parents[rows] | (self.trials[rows] >= MOST_TRIALS)
            pairs = zip(state.evidence, scored, strict=True)
            evidence = Evidence(*(np.where(fitted, own[rows], score) for own, score in pairs))
            within = Partial(*(table[rows] for table in self.within))
            weighed = weigh(evidence, within, self.laws, self.downstream[rows], self.loops)
            for table, part in zip((*self.evidence, *self.weighed), (*evidence, *weighed), strict=True):
                table[rows] = part
            self.odds[rows] = odds = weighed.log_factor + log_odds(self.laws.rates)
            self.chance[rows] = np.where(self.required[rows], 1, probability(odds) * self.allowed[rows])

        in_threads(weigh_batch, [(first,) for first in range(0, len(equations), step)])

    def _step(self, equations: Ints, may_add: bool) -> Ints:
        """Drop the improbable parents of the `equations`, add the likeliest others, and say which changed."""
        causes = self.parents.shape[1]
        sure = self.parents[:causes] & (self.chance[:causes] > 1 - STAYS)
        effects, sources = np.nonzero(sure)
        sure[effects, sources] = self.odds[effects, sources] > self.odds[sources, effects]
        self.downstream[:causes] = closure(sure).T & ~sure
        parents, chance, odds = self.parents[equations], self.chance[equations], self.odds[equations]
        # Two parents may each look needless beside the other, so only the weaker leaves at once.
        favoured = (self.weighed.log_factor[equations] > 0) | self.required[equations]
        doubtful = parents & ~(favoured & (chance >= STAYS))
        leaving = doubtful & (chance < STAYS**2) | _best(doubtful, -odds, 1)
        untried = ~parents & (self.trials[equations] < MOST_TRIALS)
        joining = _best(untried & favoured & (chance > JOINS), odds, NEW_PER_ROUND * may_add)
        self.trials[equations] += joining
        self.parents[equations] = parents & ~leaving | joining
        self._reopen(equations, joining)
        return equations[(leaving | joining).any(1)]

    def _reopen(self, equations: Ints, joining: Mask) -> None:
        """Let a new edge try to explain the cells in which its cause moved, if they passed for hits."""
        state, (rows, causes) = self.between, np.nonzero(joining)
        own = state.screen.named.T[causes] & (state.instruments[causes] != 0)
        edges, cells = np.nonzero(np.where(own.any(1, keepdims=True), own, state.instruments[causes] != 0))
        state.clean[equations[rows[edges]], cells] = state.free[equations[rows[edges]], cells]


def _best(candidates: Mask, merit: Floats, most: int) -> Mask:
    """The `candidates` of highest `merit` in each row."""
    rows, columns = np.nonzero(candidates)
    order = np.lexsort((-merit[rows, columns], rows))
    best = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < most]
    chosen = np.zeros_like(candidates)
    chosen[rows[best], columns[best]] = True
    return chosen
