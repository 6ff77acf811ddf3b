"""Every DAG on a few variables, and which of them an experiment can tell apart."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import combinations, permutations, product
from typing import Literal

import numpy as np

from ..arrays import Ints, Mask

Kind = Literal["randomized", "instruments"]

# There are 29,281 DAGs on five variables, and 3,781,503 on six.
MOST_ENUMERATED = 5


@cache
def all_dags(n: int) -> Mask:
    """The DAGs on n variables, indexed ``[graph, effect, cause]``.

    >>> [len(all_dags(n)) for n in (2, 3, 4)]
    [3, 25, 543]
    """
    if not (isinstance(n, int | np.integer) and 2 <= n <= MOST_ENUMERATED):
        raise ValueError(f"DAGs can be listed for 2 to {MOST_ENUMERATED} variables; got {n!r}.")
    effect, cause = np.tril_indices(n, -1)
    ordered = np.zeros((2 ** len(cause), n, n), bool)
    ordered[:, effect, cause] = list(product((False, True), repeat=len(cause)))
    graphs = np.concatenate([ordered[:, order][:, :, order] for order in permutations(range(n))])
    graphs = graphs[np.unique(_numbers(graphs), return_index=True)[1]]
    graphs.flags.writeable = False
    return graphs


@cache
def renamings(n: int) -> Ints:
    """``[order, graph]``: the place in `all_dags` of each DAG under each order of the variables."""
    graphs = all_dags(n)
    renamed = [_numbers(graphs[:, order][:, :, order]) for order in permutations(range(n))]
    return np.searchsorted(_numbers(graphs), renamed)


def shapes(n: int) -> Mask:
    """One DAG of each set that differs only in the names of the variables."""
    return all_dags(n)[np.unique(renamings(n).min(0))]


@cache
def outcomes(n: int, targets: tuple[int, ...], kind: Kind = "randomized") -> Ints:
    """A label per DAG, equal for those whose independences agree in this experiment.

    Those are the DAGs whose manipulated graphs have the same adjacencies and unshielded colliders (Verma and
    Pearl). An instrument is a further parent of its target, and is adjacent to nothing else.
    """
    graphs = all_dags(n).copy()
    if kind == "randomized":
        graphs[:, list(targets)] = False
    adjacent = graphs | graphs.transpose(0, 2, 1)
    features = [adjacent[:, x, y] for x, y in combinations(range(n), 2)]
    for (x, y), m in product(combinations(range(n), 2), range(n)):
        if m not in (x, y):
            features.append(graphs[:, m, x] & graphs[:, m, y] & ~adjacent[:, x, y])
    if kind == "instruments":
        features += [graphs[:, t, parent] for t in targets for parent in range(n) if parent != t]
    return np.unique(_numbers(np.column_stack(features)), return_inverse=True)[1]


def classes(n: int, design: Iterable[Collection[int]], kind: Kind = "randomized") -> Ints:
    """A label per DAG, from 0, equal for those that all the experiments of `design` leave alike."""
    labels = np.zeros(len(all_dags(n)), np.int64)
    for targets in design:
        labels = np.unique(
            labels * len(labels) + outcomes(n, tuple(sorted(targets)), kind), return_inverse=True
        )[1]
    return labels


def experiments(n: int, max_targets: int) -> list[tuple[int, ...]]:
    """Every set of at most `max_targets` targets, beginning with the passive experiment."""
    return [targets for size in range(min(max_targets, n) + 1) for targets in combinations(range(n), size)]


def _numbers(masks: Mask) -> Ints:
    """Each mask, of fewer than 64 entries, read as a binary number."""
    flat = masks.reshape(len(masks), -1)
    return flat @ (1 << np.arange(flat.shape[1]))
