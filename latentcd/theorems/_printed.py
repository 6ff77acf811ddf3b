"""Algorithms 5.3.4 to 5.4.1 to the letter: on population values, with every path listed.

Each point that can be read in two ways is an option, so that a check can run both readings.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, permutations
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from ..arrays import Floats, Mask
from ..graphs.order import closure, reduction, tiers
from ..graphs.paths import largest_paths
from ..simulation import LinearSEM
from .recovery import ROUNDING


class Correlation(NamedTuple):
    """The total correlation of two variables in one experiment, and the variables that it cuts off."""

    value: float
    cut: Mask


# By (X, Y): the correlations in the experiments that intervene on X and not structurally on Y.
Correlations = dict[tuple[int, int], list[Correlation]]


def slope(covariance: Floats, x: int, y: int) -> float:
    """A correlation that is normalised so as to be interchangeable with an edge coefficient."""
    return covariance[x, y] / covariance[x, x]


def pearson(covariance: Floats, x: int, y: int) -> float:
    return covariance[x, y] / np.sqrt(covariance[x, x] * covariance[y, y])


def covariance_of(model: LinearSEM, columns: Iterable[Any] = (), **roles: Any) -> Floats:
    """The covariance matrix in one experiment, of the variables and then of any further `columns`."""
    names = [*model.variables, *columns]
    return model.exact(**roles).data.covariance.loc[names, names].to_numpy()


def structural(
    model: LinearSEM, sets: Iterable[Any] = (), measure: Callable[[Floats, int, int], float] = slope
) -> Correlations:
    """Step 5 of 5.3.4 and 5.3.6, with each of `sets` randomized in turn; by default each variable."""
    found: Correlations = {pair: [] for pair in permutations(range(len(model.variables)), 2)}
    for targets in list(sets) or [[name] for name in model.variables]:
        cut = np.array([name in targets for name in model.variables])
        covariance = covariance_of(model, randomized=targets)
        for (x, y), seen in found.items():
            if cut[x] and not cut[y]:
                seen.append(Correlation(measure(covariance, x, y), cut))
    return found


def parametric(model: LinearSEM, dependence: float = 0.0) -> Correlations:
    """Steps 3 and 6 of 5.4.1, where each two intervention variables have the correlation `dependence`."""
    pushes, n = {f"I_{name}": name for name in model.variables}, len(model.variables)
    covariance = covariance_of(model, pushes, instruments=pushes, instrument_correlation=dependence)
    return {
        (x, y): [Correlation(covariance[n + x, y] / covariance[n + x, x], np.zeros(n, bool))]
        for x, y in permutations(range(n), 2)
    }


def dependences(correlations: Correlations) -> Mask:
    """Step 2, ``[Y, X]``: some intervention on X is correlated with Y."""
    seen = np.zeros((1 + max(map(max, correlations)),) * 2, bool)
    for (x, y), found in correlations.items():
        seen[y, x] = any(abs(one.value) > ROUNDING for one in found)
    return seen


def observed_structure(
    correlations: Correlations,
    *,
    transitive: bool = True,
    fewest_edges: int = 2,
    once: bool = True,
    back_doors: bool = False,
) -> Floats:
    """The edge coefficients by Algorithm 5.3.4, 5.3.6 or 5.4.1, indexed ``[effect, cause]``.

    The defaults follow the thesis's worked example. Otherwise the order of step 2 is not `transitive`, step 4
    takes paths of `fewest_edges` or more, two ends are not tested only `once`, or the active paths include
    the `back_doors` into a cause that is not cut off.
    """
    above = dependences(correlations)
    graph = reduction(closure(above) if transitive else above)
    edges = np.zeros(graph.shape)
    for y, x in np.argwhere(graph).tolist():  # Step 3.
        edges[y, x] = correlations[x, y][0].value
    ends = _ends_of_paths(graph, fewest_edges)  # Steps 4 and 8.
    for x, y in dict.fromkeys(ends) if once else ends:
        tops = np.diag(back_doors | (np.arange(len(edges)) == x)).astype(float)
        options = [(_products(edges * ~cut[:, None], tops, x, y), total) for total, cut in correlations[x, y]]
        known, total = min(options, key=lambda option: len(option[0]))  # Steps 5 and 6.
        edges[y, x] = _unless_rounding(total - sum(known))  # Step 7.
    return edges


def latent_causes(covariance: Floats, edges: Floats) -> Floats:
    """The correlations due to latent causes by Algorithm 5.3.5, in a symmetric matrix with zero diagonal."""
    tier, tops = tiers(edges != 0), np.eye(len(edges))
    for x, y in sorted(combinations(range(len(edges)), 2), key=lambda pair: sorted(tier[list(pair)])):
        tops[x, y] = tops[y, x] = _unless_rounding(covariance[x, y] - sum(_products(edges, tops, x, y)))
    return tops - np.eye(len(edges))


def _ends_of_paths(graph: Mask, fewest_edges: int) -> list[tuple[int, int]]:
    """The ends of each directed path that is long enough, with a path after those that it contains."""
    arrows, tier = nx.from_numpy_array(graph.T, create_using=nx.DiGraph), tiers(graph)

    def ends() -> Iterator[tuple[int, int]]:
        for pair in permutations(arrows, 2):
            yield from (pair for path in nx.all_simple_paths(arrows, *pair) if len(path) > fewest_edges)

    return sorted(ends(), key=lambda pair: tier[pair[1]] - tier[pair[0]])


def _products(edges: Floats, tops: Floats, x: int, y: int) -> list[float]:
    return [product for _, product in largest_paths(edges, tops, x, y)]


def _unless_rounding(difference: float) -> float:
    return difference if abs(difference) > ROUNDING else 0.0
