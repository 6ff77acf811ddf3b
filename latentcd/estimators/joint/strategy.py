"""Which searches to run, and when to give up on a sparse Ω."""

from dataclasses import replace

import numpy as np
from scipy import special
from tqdm import tqdm

from ...arrays import Floats, Mask
from ...graphs.order import break_loops, on_loop
from .groups import Groups, Unsuitable
from .likelihood import Likelihood
from .model import Model
from .prior import Prior
from .readings import Rules
from .scoring import maximise
from .search import Position, Search
from .start import Starts

# Up to this many variables, the search runs from two starts and then from the union of their results.
RESTARTED = 30
# The most variables whose covariances can all be left free.
MOST_DENSE = 50
# The level at which the absent covariances, taken together, reject a sparse Ω.
DENSE_LEVEL = 0.01
# The median chi-square of the pairs' correlations (0.45 if none is real) that shows Ω to be dense at once.
DENSE_MEDIAN = 0.9


def explore(groups: Groups, starts: Starts, rules: Rules, acyclic: bool, bar: tqdm) -> Search:
    """The finished search with the most probable model."""
    n = groups.n_variables
    possible = np.triu(rules.allowed[:, -n:], 1)

    def climb(model: Model, rules: Rules, prior: Prior) -> Search:
        search = Search(Position(maximise(Likelihood(groups, model), model), rules), prior, bar)
        search.run()
        return search

    def dense(block: Mask) -> Search:
        if block.sum() > MOST_DENSE:
            raise Unsuitable(
                f"hidden causes reach most pairs of {block.sum()} variables, and it can leave the covariances "
                f"of only {MOST_DENSE} free"
            )
        kept = rules.kept.copy()
        kept[:, -n:] = possible & block & block[:, None]
        model = starts.model(kept[:, -n:] | possible & starts.correlated)
        return climb(model, replace(rules, kept=kept), Prior.first(n, dense=True))

    if n > RESTARTED and possible.any() and np.median(starts.t_ratios[possible] ** 2) > DENSE_MEDIAN:
        search = dense(np.ones(n, bool))
    else:
        search = climb(starts.model(possible & starts.correlated), rules, Prior.first(n))
        if n <= RESTARTED:
            other = climb(starts.model(np.zeros_like(possible)), rules, Prior.first(n))
            if (other.model.active != search.model.active).any():
                union = other.position.refit(other.model.active | search.model.active).model
                search = _best([search, other, climb(union, rules, search.prior)])
        if (block := _densely_confounded(search.position, possible)).any():
            search = dense(block)

    if acyclic and on_loop(search.model.edges).any():
        model, rules = search.model, replace(search.position.rules, loop_cost=np.inf)
        active = model.active.copy()
        active[:, :n] &= ~break_loops(model.edges, search.position.t_ratios()[:, :n], rules.required[:, :n])
        search = climb(search.position.refit(active).model, rules, search.prior)
    return search


def _best(searches: list[Search]) -> Search:
    first = searches[0].position.fit

    def log_posterior(search: Search) -> float:
        readings = search.position.readings
        occam = np.mean([readings.occam(each.prior) for each in searches])
        return occam - first.loss_of(search.position.fit) / 2

    return max(searches, key=log_posterior)


def _densely_confounded(position: Position, possible: Mask) -> Mask:
    """The variables whose covariances should all be free: none, unless the absent ones are too large together."""
    model, n = position.fit.model, len(possible)
    absent = possible & ~model.confounded
    alone = position.information.diagonal()[:, -n:] * position.rules.temper
    squares = np.where(absent, position.fit.score[:, -n:] ** 2 / np.where(absent, alone, 1), 0)
    if not absent.any() or special.chdtrc(absent.sum(), squares.sum()) > DENSE_LEVEL:
        return np.zeros(n, bool)
    if n <= MOST_DENSE:
        return np.ones(n, bool)
    return special.chdtrc(np.maximum(_by_variable(absent), 1), _by_variable(squares)) < DENSE_LEVEL


def _by_variable(upper: Floats) -> Floats:
    return upper.sum(0) + upper.sum(1)
