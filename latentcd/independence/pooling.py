"""Settling a conflict with larger tests, pooled where the corrected Theorem 6.2.1 allows.

As printed, the theorem looks for d-separation in each experiment's manipulated graph. That is false for
structural interventions: with x -> w <- y, setting w removes the dependence of x and y given w, although the
intervention is d-separated from both. The rule holds in the one graph that keeps the edges into every
target that changes between the experiments.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from ..arrays import Mask
from .search import subsets
from .separation import Separation, manipulated, with_roots
from .source import Source

# Each neighbour that may be a parent or a child doubles the conditioning sets to try.
MOST_DOUBTFUL = 6

Role = Literal["both free", "first set", "second set"]
ROLES: dict[tuple[bool, bool], Role] = {
    (False, False): "both free",
    (True, False): "first set",
    (False, True): "second set",
}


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


class Pooling:
    """Pooled tests, in the light of a provisional graph.

    Parameters
    ----------
    possible
        Every edge that may exist, indexed ``[effect, cause]``.
    sure
        Those of them that are taken to exist.
    """

    def __init__(self, source: Source, possible: Mask, sure: Mask) -> None:
        self._source, self._possible, self._sure = source, possible, sure
        self._targets = [setting.targets for setting in source.settings]
        self._graphs: dict[frozenset[int], Separation] = {}

    def poolable(self, members: Sequence[int], x: int, y: int, given: Collection[int]) -> tuple[int, ...]:
        """Those of the experiments in which x and y have one and the same distribution given `given`.

        A variable that all of `members` randomize is taken to be randomized alike. Any other intervention
        changes, and must be d-separated from the pair.
        """
        n = len(self._possible)
        alike = frozenset.intersection(*(self._source.settings[k].randomized for k in members))
        if alike not in self._graphs:
            interventions = [[] if v in alike else [v] for v in range(n)]
            self._graphs[alike] = Separation(with_roots(manipulated(self._possible, alike), interventions))
        harmful = {root - n for root in self._graphs[alike].connected([x, y], given) if root >= n}
        return tuple(k for k in members if self._targets[k].isdisjoint(harmful))

    def retest(self, x: int, y: int, enough: float = 1.0) -> list[Retest]:
        """Test a pair again given its parents, which separate it if it has no edge.

        Where the parents are in doubt the set with the largest p-value counts, as in PC, or the first whose
        p-value exceeds `enough`.
        """
        groups: dict[Role, list[int]] = {}
        for k, setting in enumerate(self._source.settings):
            role = ROLES.get((x in setting.randomized, y in setting.randomized))
            if role and setting.silent.isdisjoint((x, y)) and setting.shifted.isdisjoint((x, y)):
                groups.setdefault(role, []).append(k)
        found = []
        for role, members in groups.items():
            free = {"both free": [x, y], "first set": [y], "second set": [x]}[role]
            sure = set(np.flatnonzero(self._sure[free].any(0)).tolist()) - {x, y}
            doubtful = sorted(set(np.flatnonzero(self._possible[free].any(0)).tolist()) - sure - {x, y})
            if len(doubtful) > MOST_DOUBTFUL:
                return []
            tests = []
            for chosen in subsets(doubtful, None):
                tests.append(self._joint_test(role, members, x, y, tuple(sorted({*sure, *chosen}))))
                if tests[-1].p_value > enough:
                    break
            # A set that cannot be tested might have been the one to separate the pair.
            if not any(np.isnan(test.p_value) for test in tests):
                found.append(max(tests, key=lambda test: test.p_value))
        return found

    def _joint_test(self, role: Role, members: list[int], x: int, y: int, given: tuple[int, ...]) -> Retest:
        tester, settings = self._source.tester, self._source.settings
        pooled = self.poolable(members, x, y, given) if len(members) > 1 else ()
        p_values = [tester.p_value(pooled, x, y, given)] if pooled else []
        p_values += [
            tester.p_value((k,), x, y, (*given, *settings[k].pushing(x, y)))
            for k in members
            if k not in pooled
        ]
        logs = [math.log(p) if p else -math.inf for p in p_values if not math.isnan(p)]
        combined = float(chdtrc(2 * len(logs), -2 * sum(logs))) if logs else math.nan
        return Retest(role, tuple(members), pooled, given, combined)
