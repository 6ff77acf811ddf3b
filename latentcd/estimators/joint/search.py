"""The search for the most probable pattern of edges and confounders."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from tqdm import tqdm

from ...arrays import Floats, Ints, Mask
from ...graphs.order import on_loop
from .exchanges import exchanges
from .information import Information, invert
from .model import Model, pairs_of
from .prior import Prior
from .readings import READINGS, Readings, Rules
from .scoring import Fit, maximise

MOST_SWEEPS = 80
MOVES_PER_VARIABLE = 10
# A move must raise the log posterior by this much, or rounding could decide it.
WORTHWHILE = 0.02
# Up to this many variables every pair is weighed in every sweep.
UNSCREENED = 25
# Above it, a pair is weighed if it is at most two links apart, or if an entry alone has this chi-square.
SCREEN = 4.0
# A search gives up on a model after this many proposed moves have proved worse.
MOST_REFUSALS = 4


@dataclass(frozen=True)
class Move:
    """Entries to switch on or off, the deviance and log odds expected, and the variables touched."""

    switched: list[tuple[int, int]]
    gain: float
    log_odds: float
    variables: frozenset[int]


@dataclass(frozen=True)
class Position:
    """A fitted model and its surroundings."""

    fit: Fit
    rules: Rules

    @cached_property
    def information(self) -> Information:
        return Information(self.fit.likelihood.groups, self.fit.model)

    @cached_property
    def covariance(self) -> Floats:
        return self.information.covariance(self.fit.model.entries)

    @cached_property
    def readings(self) -> Readings:
        model = self.fit.model
        pairs = pairs_of(self.rules.allowed)
        if model.n_variables > UNSCREENED:
            linked = pairs_of(model.active)
            steps = (linked | linked.T).astype(np.float32)
            striking = self.rules.allowed & (self.fit.score**2 > SCREEN * self.information.diagonal())
            pairs &= linked | (steps @ steps > 0) | pairs_of(striking)
        return self.read(pairs)

    def read(self, pairs: Mask) -> Readings:
        return Readings(self.fit, self.information, self.covariance, self.rules, pairs)

    def t_ratios(self) -> Floats:
        """The size of each active entry, in standard errors."""
        model = self.fit.model
        ratios = abs(model.values)
        ratios[model.entries] /= np.sqrt(self.covariance.diagonal())
        ratios[:, : model.n_variables] /= np.sqrt(self.rules.temper)
        ratios[:, model.width :] /= np.sqrt(self.rules.temper)
        return ratios

    def moves(self, prior: Prior) -> list[Move]:
        """The moves that seem to raise the posterior, best first."""
        readings, n = self.readings, self.fit.model.n_variables
        rows, columns = (index.ravel().tolist() for index in readings.entries)
        ends = np.stack([readings.first, readings.second], 1).tolist()

        def move(entries: Ints, gain: float, log_odds: float) -> Move:
            at = [each for each in entries.tolist() if each >= 0]
            variables = frozenset(end for each in at for end in ends[each // 3])
            return Move([(rows[each], columns[each]) for each in at], gain, log_odds, variables)

        log_odds = readings.log_odds(prior)
        # A covariance that is kept in the fit counts for and against the edges, but is never switched.
        kept = readings.kept[:, 2]
        either = np.logaddexp(log_odds[kept, :4], log_odds[kept, 4:])
        either -= np.take_along_axis(either, readings.current[kept, None] - 4, 1)
        log_odds[kept, :4], log_odds[kept, 4:] = -np.inf, either
        best, top = log_odds.argmax(1), log_odds.max(1)
        switched = np.where(READINGS[best] != readings.active, np.arange(len(rows)).reshape(-1, 3), -1)
        swaps = exchanges(readings, prior)
        entries = [*switched, *np.column_stack([swaps.added, swaps.dropped])]
        gain, top = np.r_[readings.gain[np.arange(len(best)), best], swaps.gain], np.r_[top, swaps.log_odds]
        ranked = np.argsort(-top)[: min(MOVES_PER_VARIABLE * n, np.count_nonzero(top > WORTHWHILE))]
        return [move(entries[at], gain[at], top[at]) for at in ranked]

    def refit(self, active: Mask) -> Fit:
        """The fit of another pattern, started from where the quadratic approximation puts it."""
        old = self.fit.model
        dropped = np.nonzero(old.active & ~active)
        model = Model(old.values * (active | ~old.active), active)
        both = (np.r_[model.entries[0], dropped[0]], np.r_[model.entries[1], dropped[1]])
        information, carried = np.hsplit(self.information.between(model.entries, both), [active.sum()])
        covariance = invert(information)
        step = covariance @ (self.fit.score[model.entries] + carried @ old.values[dropped])
        while np.isnan(model.moved(step).log_det_omega) and not np.isnan(model.log_det_omega):
            step /= 2
        stepped = model.moved(step)
        start = model.definite() if np.isnan(stepped.log_det_omega) else stepped
        return maximise(self.fit.likelihood, start, covariance)


@dataclass
class Search:
    """Climbs by many compatible moves at a time, and never returns to a pattern that it has fitted.

    `rivals` holds the other peaks that are known, each with its log odds against this search's.
    """

    position: Position
    prior: Prior
    bar: tqdm
    finished: bool = False
    rivals: list[tuple[float, Mask]] = field(default_factory=list)
    tried: set[bytes] = field(default_factory=set)

    @property
    def model(self) -> Model:
        return self.position.fit.model

    def run(self, sweeps: int) -> None:
        """Climb, learn the prior, and climb again until both stand still."""
        self.tried.add(self.model.active.tobytes())
        for _ in range(sweeps):
            self.bar.update()
            if not self._sweep():
                self.prior = self.position.readings.learn(self.prior)
                if not self._sweep():
                    self.finished = True
                    return

    def _sweep(self) -> bool:
        here = self.position
        moves = [move for move in here.moves(self.prior) if self._pattern([move]).tobytes() not in self.tried]
        batch = _compatible(moves)
        while len(batch) > 1:
            if self._attempt(batch):
                return True
            batch = batch[: len(batch) // 2]
        return any(self._attempt([move]) for move in moves[:MOST_REFUSALS])

    def _pattern(self, moves: list[Move]) -> Mask:
        active = self.position.fit.model.active.copy()
        for move in moves:
            for entry in move.switched:
                active[entry] ^= True
        return active

    def _attempt(self, moves: list[Move]) -> bool:
        here, active = self.position, self._pattern(moves)
        if active.tobytes() in self.tried:
            return False
        self.tried.add(active.tobytes())
        # Moves that are harmless apart can close a loop together.
        if np.isinf(here.rules.loop_cost) and on_loop(active[:, : len(active)]).any():
            return False
        fit = here.refit(active)
        shortfall = sum(move.gain for move in moves) + here.fit.loss_of(fit)
        if not sum(move.log_odds for move in moves) > shortfall / 2:
            return False
        self.position = Position(fit, here.rules)
        return True


def _compatible(moves: list[Move]) -> list[Move]:
    """The best moves that share no variable."""
    batch: list[Move] = []
    touched: set[int] = set()
    for move in moves:
        if touched.isdisjoint(move.variables):
            batch.append(move)
            touched |= move.variables
    return batch
