"""Which searches to run, and when to give up on a sparse Ω.

Many faint confounders, such as a weak factor behind all variables, lead a sparse search to invent edges: one
edge is a cheaper account of several small correlations than they are themselves. The sign of it is a wealth
of faint links. The covariances are then all left free, and only the edges are searched for.
"""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from ...arrays import Mask
from ...graphs.order import break_loops, on_loop
from .groups import Groups, Unsuitable
from .likelihood import Likelihood
from .model import Model
from .prior import Prior
from .readings import BITS, READINGS, Rules, probabilities
from .scoring import maximise
from .search import MOST_SWEEPS, Position, Search
from .start import Starts

# Up to this many variables there is time for a second start, and for a free Ω whenever it is in doubt.
SMALL = 30
# The most variables whose covariances can all be left free, and the most entries of any model.
MOST_DENSE = 50
MOST_ENTRIES = 2500
# A link is slight below this size, and faint if also below this t ratio; an absent one is suspect above.
SLIGHT = 0.2
FAINT = 5.0
SUSPECT = 2.6
# Ω is dense if the faint and the undetected links are this many per variable.
FAINT_PER_VARIABLE = 0.5
# In a larger system it is dense among the variables that each have this many slight or suspect links.
CROWDED = 4
# A sparse search is looked at after this many sweeps, since one that is filling Ω takes many more.
PATIENCE = 12


@dataclass(frozen=True)
class Explorer:
    """Runs searches on one study."""

    groups: Groups
    starts: Starts
    rules: Rules
    bar: tqdm

    @property
    def n(self) -> int:
        return self.groups.n_variables

    @property
    def possible(self) -> Mask:
        return self.rules.allowed[:, -self.n :]

    @property
    def correlated(self) -> Mask:
        return self.possible & self.starts.correlated(strictly=self.n > SMALL)

    def explore(self, acyclic: bool) -> Search:
        """The finished search with the most probable model."""
        search = self._begin(self.starts.model(self.correlated), self.rules)
        search.run(PATIENCE)
        if not search.finished and not self._crowded(search).any():
            search.run(MOST_SWEEPS)
        if self.n <= SMALL and search.finished:
            search = self._restarted(search)
        if (block := self._crowded(search)).any():
            search = self._dense(block)
        return self._without_loops(search) if acyclic and on_loop(search.model.edges).any() else search

    def _begin(self, model: Model, rules: Rules, prior: Prior | None = None) -> Search:
        if model.active.sum() > MOST_ENTRIES:
            raise Unsuitable(f"the model has over {MOST_ENTRIES:,} coefficients and covariances")
        position = Position(maximise(Likelihood(self.groups, model), model), rules)
        return Search(position, prior or Prior.first(self.n, rules.kept.any()), self.bar)

    def _climb(self, model: Model, rules: Rules, prior: Prior | None = None) -> Search:
        search = self._begin(model, rules, prior)
        search.run(MOST_SWEEPS)
        return search

    def _restarted(self, search: Search) -> Search:
        """The best of `search`, one from no confounders, and one from all that either has found."""
        other = self._climb(self.starts.model(np.zeros_like(self.possible)), self.rules)
        if (other.model.active == search.model.active).all():
            return search
        union = other.position.refit(other.model.active | search.model.active).model
        searches = [search, other, self._climb(union, self.rules, search.prior)]

        def log_posterior(each: Search) -> float:
            occam = np.mean([each.position.readings.occam(rival.prior) for rival in searches])
            return occam - search.position.fit.loss_of(each.position.fit) / 2

        heights = np.array([log_posterior(each) for each in searches])
        best = searches[heights.argmax()]
        peaks = {
            each.model.active.tobytes(): (height - heights.max(), each.model.active)
            for height, each in zip(heights, searches, strict=True)
        }
        best.rivals = [peak for key, peak in peaks.items() if key != best.model.active.tobytes()]
        return best

    def _crowded(self, search: Search) -> Mask:
        """The variables whose covariances should all be free."""
        readings = search.position.readings
        # Each entry as it is, or as it would be if it were added.
        at = (np.arange(len(readings.current))[:, None], readings.current[:, None] | BITS, np.arange(3))
        size, noise = (
            abs(readings.estimate[at]) * readings.unit,
            np.sqrt(readings.variance[at]) * readings.unit,
        )
        faint = (readings.active & (size < np.minimum(FAINT * noise, SLIGHT))).any(1)
        absent = readings.open[:, 2] & ~readings.active[:, 2] & (noise[:, 2] < SLIGHT / 4)
        if self.n <= SMALL:
            undetected = (probabilities(readings.log_odds(search.prior)) @ READINGS)[absent, 2]
            crowded = faint.sum() + undetected.sum() >= FAINT_PER_VARIABLE * self.n
            return np.full(self.n, crowded and self.possible.any())
        slight = (readings.active & (size < SLIGHT)).any(1) | absent & (size > SUSPECT * noise)[:, 2]
        links = np.zeros((self.n, self.n), int)
        links[readings.first, readings.second] = links[readings.second, readings.first] = slight
        block = np.ones(self.n, bool)
        while (sparse := block & (links @ block < CROWDED)).any():
            block &= ~sparse
        return block | (links @ block >= CROWDED - 1) | (block.mean() > 0.5 and self.n <= MOST_DENSE)

    def _dense(self, block: Mask) -> Search:
        if block.sum() > MOST_DENSE:
            raise Unsuitable(
                f"hidden causes reach many pairs among {block.sum()} variables, and it can leave the "
                f"covariances of only {MOST_DENSE} free"
            )
        kept = np.zeros_like(self.rules.kept)
        kept[:, -self.n :] = self.possible & block & block[:, None]
        model = self.starts.model(kept[:, -self.n :] | self.correlated)
        return self._climb(model, replace(self.rules, kept=kept))

    def _without_loops(self, search: Search) -> Search:
        """Break the loops for good. They are allowed on the way, which a reversed edge would block."""
        position, n = search.position, self.n
        active = search.model.active.copy()
        active[:, :n] &= ~break_loops(active[:, :n], position.t_ratios()[:, :n], self.rules.required[:, :n])
        return self._climb(
            position.refit(active).model, replace(position.rules, loop_cost=np.inf), search.prior
        )
