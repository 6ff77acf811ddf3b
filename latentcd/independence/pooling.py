"""Settling a conflict with larger tests, pooled where the corrected Theorem 6.2.1 allows.

As printed, the theorem looks for d-separation in each experiment's manipulated graph. That is false for
structural interventions: with x -> w <- y, setting w removes the dependence of x and y given w, although the
intervention is d-separated from both. The rule holds in the one graph that keeps the edges into every
target that changes between the experiments.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from ..arrays import Mask
from .search import subsets
from .separation import Separation, manipulated, with_roots
from .source import Setting, Source

# Each neighbour that may be a parent or a child doubles the conditioning sets to try.
MOST_DOUBTFUL = 6

Role = Literal["both free", "first set", "second set"]


@dataclass(frozen=True)
class Retest:
    """One test of a pair on all the experiments that treat it alike.

    The rows of `pooled` were tested together. The p-values of the other `experiments` are independent of
    that test's, and were combined with it by Fisher's method.
    """

    role: Role
    experiments: tuple[int, ...]
    pooled: tuple[int, ...]
    given: tuple[int, ...]
    p_value: float

    def leaves(self, alpha: float) -> Mask:
        """Whether x -> y, y -> x and no edge fit this test."""
        shows = np.array([self.role != "second set", self.role != "first set", False])
        return shows if self.p_value <= alpha else ~shows


def poolable(graph: Mask, settings: Sequence[Setting], x: int, y: int, given: Collection[int]) -> list[int]:
    """The places in `settings` of those in which x and y have one and the same distribution given `given`.

    `graph` holds every edge that may exist. A variable that all the experiments randomize is taken to be
    randomized alike. Any other intervention changes, and must be d-separated from the pair.
    """
    alike = frozenset.intersection(*(setting.randomized for setting in settings))
    changing = sorted(frozenset.union(*(setting.targets for setting in settings)) - alike)
    grown = Separation(with_roots(manipulated(graph, alike), [[target] for target in changing]))
    reached = grown.connected([x, y], given)
    harmful = {target for root, target in enumerate(changing, len(graph)) if root in reached}
    return [at for at, setting in enumerate(settings) if setting.targets.isdisjoint(harmful)]


def retest(source: Source, graph: Mask, x: int, y: int) -> list[Retest]:
    """Test a pair again, given its parents in `graph`, which separate it if it has no edge.

    Where a neighbour may be a parent or a child, the set with the largest p-value counts, as in PC.
    """
    groups: dict[Role, list[int]] = {}
    roles: dict[tuple[bool, bool], Role] = {
        (False, False): "both free",
        (True, False): "first set",
        (False, True): "second set",
    }
    for k, setting in enumerate(source.settings):
        role = roles.get((x in setting.randomized, y in setting.randomized))
        if role and (setting.silent | setting.shifted).isdisjoint((x, y)):
            groups.setdefault(role, []).append(k)
    found = []
    for role, members in groups.items():
        free = {"both free": [x, y], "first set": [y], "second set": [x]}[role]
        sure = set(np.flatnonzero((graph & ~graph.T)[free].any(0)).tolist()) - {x, y}
        doubtful = sorted(set(np.flatnonzero(graph[free].any(0)).tolist()) - sure - {x, y})
        if len(doubtful) > MOST_DOUBTFUL:
            return []
        sets = [tuple(sorted({*sure, *chosen})) for chosen in subsets(doubtful, None)]
        tests = [_joint_test(source, graph, role, members, x, y, given) for given in sets]
        if computed := [test for test in tests if not np.isnan(test.p_value)]:
            found.append(max(computed, key=lambda test: test.p_value))
    return found


def _joint_test(
    source: Source, graph: Mask, role: Role, members: list[int], x: int, y: int, given: tuple[int, ...]
) -> Retest:
    settings = source.settings
    pooled = tuple(members[at] for at in poolable(graph, [settings[k] for k in members], x, y, given))
    p_values = [source.tester.p_value(pooled, x, y, given)] if pooled else []
    for k in (k for k in members if k not in pooled):
        p_values.append(source.tester.p_value((k,), x, y, (*given, *settings[k].pushing(x, y))))
    computed = np.array(p_values)[~np.isnan(p_values)]
    with np.errstate(divide="ignore"):
        combined = chdtrc(2 * len(computed), -2 * np.log(computed).sum()) if len(computed) else np.nan
    return Retest(role, tuple(members), pooled, given, float(combined))
