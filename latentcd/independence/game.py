"""Discovery as a game between Nature and the Scientist (thesis, section 4.1), solved by linear programming.

Nature draws a DAG. The Scientist runs experiments until one DAG is left, and pays 1 for each. A position s is
the set of DAGs that are still possible. With p Nature's distribution, the Scientist's best expected cost,
counted over the DAGs in s, is ``v(s) = p(s) + min over experiments of the sum of v over their outcomes``.
Nature maximises v at the start, so each minimum becomes one inequality per experiment, and the multipliers of
those inequalities are the Scientist's strategy. The game is symmetric in the variables, so positions that
differ only in their names are merged.
"""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from scipy.sparse import coo_array

from ..arrays import Ints
from ..study.names import listed
from .enumeration import Kind, all_dags, experiments, outcomes, renamings
from .selection import checked_cap

# The solver's own tolerance is 1e-7.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Game:
    """The solution of the discovery game. Its value is unique; the strategies need not be.

    Attributes
    ----------
    value
        The expected number of experiments when both sides play their best.
    worst_case
        The most experiments that the best adaptive strategy can need.
    nature
        ``edges, graphs, probability``: a shape of DAG, the ways to name its variables, and their chance.
    first_experiment
        The Scientist's chance of each number of targets, which she then draws uniformly.
    """

    value: float
    worst_case: int
    nature: pd.DataFrame
    first_experiment: pd.Series


def solve_game(n_variables: int, *, max_targets: int | None = 1, kind: Kind = "randomized") -> Game:
    """Solve the game on 2 to 5 variables, with up to `max_targets` interventions of `kind` in an experiment.

    Examples
    --------
    >>> round(solve_game(2).value, 4)
    1.6667
    """
    if kind not in get_args(Kind):
        raise ValueError(f"`kind` is one of {listed(get_args(Kind))}; got {kind!r}.")
    graphs = all_dags(n_variables)
    tree = _Tree(n_variables, experiments(n_variables, checked_cap(max_targets, n_variables)), kind)
    start = tree.position(np.arange(len(graphs)))
    n_shapes = len(tree.examples)
    rows, columns, entries = zip(*tree.entries, strict=True)
    width = n_shapes + len(tree.depth)
    objective = -np.eye(1, width, n_shapes + start)[0]
    total = np.pad(tree.counts, (0, len(tree.depth)))
    inequalities = coo_array((entries, (rows, columns)), (len(tree.moves), width))
    solution = linprog(objective, inequalities, np.zeros(len(tree.moves)), [total], [1])

    chances = solution.x[:n_shapes] * tree.counts
    nature = [
        (tuple(map(tuple, np.argwhere(graphs[example].T).tolist())), count, chance)
        for example, count, chance in zip(tree.examples, tree.counts, chances, strict=True)
        if chance > NEGLIGIBLE
    ]
    moves = pd.DataFrame(tree.moves, columns=["position", "targets"]).assign(
        probability=-solution.ineqlin.marginals
    )
    first = moves[moves["position"] == start].groupby("targets")["probability"].sum()
    return Game(
        float(-solution.fun),
        tree.depth[start],
        pd.DataFrame(nature, columns=["edges", "graphs", "probability"]),
        first[first > NEGLIGIBLE],
    )


class _Tree:
    """The positions that can arise, and the inequalities between their values."""

    def __init__(self, n: int, choices: list[tuple[int, ...]], kind: Kind) -> None:
        self._choices = [(len(targets), outcomes(n, targets, kind)) for targets in choices]
        renamed = renamings(n)
        self.examples, self._shape, self.counts = np.unique(
            renamed.min(0), return_inverse=True, return_counts=True
        )
        # A set of DAGs is known by the sum of their random 64-bit tags, under the naming that makes it least.
        tags = np.random.PCG64(0).random_raw(int(renamed.shape[1]))
        self._tags = np.ascontiguousarray(tags[renamed].T)
        self._known: dict[int, int] = {}
        self.depth: list[int] = []
        self.moves: list[tuple[int, int]] = []
        self.entries: list[tuple[int, int, float]] = []

    def position(self, members: Ints, key: int = 0) -> int:
        """The number of the position with these DAGs. A new one is added, with all that follow it."""
        if key in self._known:
            return self._known[key]
        options: dict[tuple[int, ...], int] = {}
        for size, labels in self._choices:
            ordered = members[np.argsort(labels[members], kind="stable")]
            starts = np.flatnonzero(np.diff(labels[ordered], prepend=-1))
            if len(starts) > 1:
                keys = np.add.reduceat(self._tags[ordered], starts).min(1).tolist()
                parts = zip(starts, [*starts[1:], len(ordered)], keys, strict=True)
                after = sorted(self.position(ordered[a:b], key) for a, b, key in parts if b - a > 1)
                options.setdefault(tuple(after), size)
        at = self._known[key] = len(self.depth)
        self.depth.append(1 + min(max((self.depth[s] for s in after), default=0) for after in options))
        offset, mass = len(self.examples), Counter(self._shape[members].tolist())
        for following, size in options.items():
            terms = [(offset + at, 1), *((shape, -count) for shape, count in mass.items())]
            terms += [(offset + s, -count) for s, count in Counter(following).items()]
            self.entries += [(len(self.moves), column, entry) for column, entry in terms]
            self.moves.append((at, size))
        return at
