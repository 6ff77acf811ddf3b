"""One climb to a peak of the posterior, in turns with the prior and the dispersion."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints, Mask
from .dispersion import Dispersion
from .low_rank import with_factor, with_response, without_factor, without_response
from .moves import DEPTH, Moves
from .parameters import Kind
from .prior import Evidence, Prior
from .scoring import MOST_ENTRIES, Fit, feasible, maximise, refit

MOST_SWEEPS = 60
MOST_TURNS = 6
MOVES_PER_VARIABLE = 10
# One move among so many variables does not change the weights.
VARIABLES_PER_MOVE = 25
# A move must raise the log posterior by this much, or the tolerance of the fits could decide it.
WORTHWHILE = 0.05
# A climb ends when this many of the best moves have each proved worse.
MOST_REFUSALS = 3
# A refit is given up if it will lose this much deviance, and as much again for each entry that it saves.
LOST = 30.0
# A start that is this far below the best peak, in log odds, is not climbed.
OUT_OF_REACH = 40.0
# Each change of rank, with the one that would undo it.
PROPOSALS = (
    (with_response, without_response),
    (with_factor, without_factor),
    (without_response, with_response),
    (without_factor, with_factor),
)


class Visited(NamedTuple):
    """A structure that has been fitted, with its plain deviance."""

    entries: Ints
    values: Floats
    deviance: float
    evidence: Evidence

    def all_values(self, other: Fit) -> Floats:
        """The whole vector of parameters. Those that are never estimated are taken from another fit."""
        values = other.values * ~other.structure
        values[self.entries] = self.values
        return values


class Search:
    """Climbs by many compatible moves at a time, each kept only if the exact fit confirms it.

    `visited` holds every structure that was fitted under the present weights.
    """

    def __init__(self, fit: Fit, prior: Prior, dispersion: Dispersion) -> None:
        self.fit, self.prior, self.dispersion, self.space = fit, prior, dispersion, prior.space
        self.visited: dict[bytes, Visited] = {}
        self.settled, self._few = False, self.space.layout.n_variables // VARIABLES_PER_MOVE
        self._moves: Moves | None = None
        # The structure and values at which the dispersion was last found to stand, and whether only τ and κ
        # were checked.
        self._weighed: tuple[Mask, Floats, bool] | None = None
        # How the last fit attempted differs from the search's own, in its values and its deviance.
        self._moved, self._lost = np.zeros_like(fit.values), 0.0
        # For the entries that a failed move would have added: the structure then, and whether it was alone.
        self._failed: dict[bytes, tuple[Mask, bool]] = {}
        # The dispersions that each structure has had and left, without their cached stacks.
        self._left: dict[bytes, list[Dispersion]] = {}
        self._proposed: dict[object, Mask] = {}

    @property
    def moves(self) -> Moves:
        if self._moves is None or self._moves.fit is not self.fit:
            self._moves = Moves(self.fit, self.space)
        return self._moves

    @property
    def has_unexplained_responses(self) -> bool:
        """Whether the responses need offsets, or several unnamed pushes, beside the edges."""
        hits = np.count_nonzero(self.space.layout.kind[self.fit.entries] == Kind.OFF_TARGET)
        return bool(self.dispersion.components.any() or hits > 1)

    def height(self, fit: Fit | None = None, prior: Prior | None = None) -> float:
        """The log posterior of a fit under the present weights; by default, of the search's own."""
        fit = fit or self.fit
        if (key := fit.entries.tobytes()) not in self.visited:
            evidence = Evidence.of(fit, self.space)
            self.visited[key] = Visited(fit.entries, fit.values[fit.entries], fit.density.deviance, evidence)
        return self.visited[key].evidence.log_posterior(prior or self.prior) - self.dispersion.cost

    def lead_over(self, other: "Search") -> float:
        """The log odds of this search's structure against another's, as the mean under the two priors."""
        priors = (self.prior, other.prior)
        return sum(self.height(prior=prior) - other.height(prior=prior) for prior in priors) / 2

    def switched(self, fit: Fit, entries: Ints) -> Mask:
        structure = fit.structure.copy()
        structure[entries[entries >= 0]] ^= True
        return structure

    def is_new(self, structure: Mask) -> bool:
        return np.flatnonzero(structure).tobytes() not in self.visited

    def attempt(self, origin: Fit, structure: Mask) -> bool:
        """Fit `structure`, starting from `origin`, and go there if it is more probable."""
        if not self.is_new(structure) or structure.sum() > MOST_ENTRIES:
            return False
        saved = max(len(self.fit.entries) - int(structure.sum()), 0)
        fit = refit(origin, structure, self.fit.deviance + LOST * (1 + saved))
        self._moved, self._lost = fit.values - self.fit.values, fit.deviance - self.fit.deviance
        if better := self.height(fit) > self.height() + WORTHWHILE:
            self.fit = fit
        return better

    def climb(self, fewest: int = 0) -> bool:
        """Sweep until no move gains, or until no more than the `fewest` seem to; whether any did."""
        start = self.fit
        for _ in range(MOST_SWEEPS):
            batch, singles = self._promising()
            if 0 < len(batch) <= fewest or not (
                self._attempt_together(batch) or self._attempt_alone(singles)
            ):
                break
        return self.fit is not start

    def _promising(self) -> tuple[list[Ints], list[Ints]]:
        """The best moves that are compatible, and the best of all."""
        moves, layout = self.moves, self.space.layout
        log_odds = moves.log_odds(self.prior)
        gainful = min(MOVES_PER_VARIABLE * layout.n_variables, np.count_nonzero(log_odds > WORTHWHILE))
        # Moves are compatible if they bear on different entries, and add entries to different variables.
        batch, singles, touched = list[Ints](), list[Ints](), set[int]()
        for at in np.argsort(-log_odds)[:gainful].tolist():
            move, added = moves.switched[at], moves.switched[at, :2]
            claims = {*moves.rivals[at].tolist(), *(-2 - layout.ends[added[added >= 0]]).ravel().tolist()} - {
                -1
            }
            apart = touched.isdisjoint(claims)
            if not (apart or len(singles) < MOST_REFUSALS) or not self.is_new(self.switched(self.fit, move)):
                continue
            failed, alone = self._has_failed(move)
            if not alone:
                singles.append(move)
            if apart and not failed:
                batch.append(move)
                touched |= claims
        return batch, singles[:MOST_REFUSALS]

    def _has_failed(self, move: Ints) -> tuple[bool, bool]:
        """Whether such a move has failed, with nothing changed near it since; and whether it was alone."""
        if (failure := self._failed.get(_name(move))) is None:
            return False, False
        ends = self.space.layout.ends
        fresh = not np.isin(ends[failure[0] != self.fit.structure], ends[move[move >= 0]]).any()
        return fresh, fresh and failure[1]

    def _attempt_alone(self, moves: list[Ints]) -> bool:
        for move in moves:
            self._lost = 0.0
            if self.attempt(self.fit, self.switched(self.fit, move)):
                return True
            if self._lost > LOST:
                self._failed[_name(move)] = self.fit.structure, True
        return False

    def _attempt_together(self, batch: list[Ints]) -> bool:
        """Make as many of the moves as gain together.

        One move beyond the reach of the quadratic approximation can spoil all. It is sought where the failed
        fit is farthest from the present one. If leaving out a few such does not help, the batch is halved.
        """
        layout, failures = self.space.layout, 0
        while len(batch) > 1:
            if self.attempt(self.fit, self.switched(self.fit, np.concatenate(batch))):
                return True
            if (failures := failures + 1) > MOST_REFUSALS:
                batch = batch[: len(batch) // 2]
                continue
            moved = np.bincount(layout.first, self._moved**2 * (layout.kind != Kind.DOSE))
            worst = np.argmax([moved[layout.ends[move[move >= 0]]].mean() for move in batch])
            self._failed[_name(batch.pop(worst))] = self.fit.structure, False
        return self._attempt_alone(batch)

    def settle(self, comparable: bool = False) -> "Search":
        """Climb, and learn the prior and the dispersion, until all stand still."""
        for turn in range(MOST_TURNS):
            # The last few moves of the first climb can wait for better weights.
            self.climb(0 if turn or self.settled else self._few)
            self.prior = self.moves.learn(self.prior)
            self.settled = not (self._reweigh(comparable) | self._change_rank()) and not self.climb()
            if self.settled:
                break
        return self

    def _reweigh(self, comparable: bool) -> bool:
        before = self.dispersion
        for _ in range(MOST_TURNS // 2):
            if self._is_weighed(comparable):
                break
            updated = self.dispersion.updated(self.fit, comparable)
            # A term on the border of its test can come and go for ever. It then stays out.
            left = self._left.setdefault(self.fit.entries.tobytes(), [])
            returns = updated.cost > self.dispersion.cost and any(map(updated.resembles, left))
            if returns or updated.resembles(self.dispersion):
                self._weighed = self.fit.structure, self.fit.values, comparable
                break
            left.append(replace(self.dispersion))
            self.dispersion = updated
            self.refresh()
        return self.dispersion is not before

    def _is_weighed(self, comparable: bool) -> bool:
        """Whether the dispersion was found to stand at this fit, or at one a few moves away."""
        if self._weighed is None or self._weighed[2] > comparable:
            return False
        structure, values, _ = self._weighed
        changed = int(np.count_nonzero(structure != self.fit.structure))
        return values is self.fit.values or 0 < changed <= self._few

    def refresh(self) -> None:
        """Weigh the observations as the present fit and dispersion say."""
        self.fit = maximise(
            feasible(self.dispersion.likelihood(self.fit.density), self.fit.structure, self.fit.values)
        )
        self.visited = {}

    def _change_rank(self) -> bool:
        """Take in or give up a shared response or a factor, if a climb from there ends higher."""
        for proposal, opposite in PROPOSALS:
            last = self._proposed.get(proposal)
            if proposal is with_response and not self.has_unexplained_responses:
                continue
            if last is not None and np.count_nonzero(last != self.fit.structure) <= DEPTH:
                continue
            if (fit := proposal(self.fit, self.space)) is not None:
                self._proposed[proposal] = self.fit.structure
                other = Search(maximise(fit), self.prior, self.dispersion)
                other._failed = self._failed
                other._reweigh(comparable=True)
                if other.lead_over(self) < -OUT_OF_REACH:
                    continue
                other.prior = other.moves.learn(other.prior)
                other.climb()
                if other._reweigh(comparable=True):
                    other.climb()
                if other.lead_over(self) > 0:
                    self.fit, self.prior, self.dispersion = other.fit, other.prior, other.dispersion
                    self.visited, self._moves = other.visited, other._moves
                    self._proposed[opposite] = self.fit.structure
                    return True
        return False


def _name(move: Ints) -> bytes:
    """A move is known by what it adds, if anything."""
    return (move[:2] if move[0] >= 0 else move).tobytes()
