"""What the checks on independence tests share: oracles, shortest designs and confounded models."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import combinations, count
from typing import Any

import numpy as np

from ..arrays import Mask
from ..independence import Campaign, KnowledgeGraph, Oracle, discover
from ..independence.enumeration import Kind, all_dags, classes, experiments, shapes
from ..independence.search import subsets
from ..independence.separation import Separation, manipulated, with_roots

# The edges and the confounded pairs of a model on the variables 0, 1 and 2.
Model = tuple[frozenset[tuple[int, ...]], tuple[tuple[int, ...], ...]]


def identifies(n: int, design: Iterable[Collection[Any]], kind: Kind = "randomized") -> bool:
    """Whether the independences in these experiments tell all the DAGs on n variables apart."""
    return bool(classes(n, design, kind).max() + 1 == len(all_dags(n)))


@cache
def fewest(n: int, max_targets: int, kind: Kind = "randomized") -> int:
    """The length of the shortest fixed design that identifies every DAG, by trying them all."""
    # Even splits come first, as they are the likeliest to serve.
    choices = sorted(experiments(n, max_targets), key=lambda targets: abs(2 * len(targets) - n))
    return next(
        m for m in count(1) if any(identifies(n, design, kind) for design in combinations(choices, m))
    )


def renamed_shapes(n: int, rng: np.random.Generator) -> list[Mask]:
    """One DAG of every shape on n variables, each with its variables in a random order."""
    orders = [rng.permutation(n) for _ in shapes(n)]
    return [graph[np.ix_(order, order)] for graph, order in zip(shapes(n), orders, strict=True)]


def is_exactly(found: KnowledgeGraph, truth: Mask) -> bool:
    return found.is_known and bool((found.directed == truth).all())


def recovered(graphs: Iterable[Mask], design: Iterable[Any], **options: Any) -> int:
    """How many of `graphs` the search recovers from an oracle's answers under `design`."""
    steps, options = list(design), {"search": "oracle", **options}
    return sum(is_exactly(discover(Oracle.from_matrix(g).run(steps), **options).graph, g) for g in graphs)


def campaign_length(graph: Mask, strategy: Any, rng: Any = None, **options: Any) -> float:
    """The experiments that a strategy takes with an oracle; infinite if it ends on a wrong graph."""
    oracle = Oracle.from_matrix(graph)
    campaign = Campaign(oracle.variables, strategy, search="oracle", rng=rng, **options).run(
        oracle.experiment
    )
    return len(campaign.experiments) if is_exactly(campaign.graph, graph) else np.inf


@cache
def confounded_models() -> dict[Model, Mask]:
    """The 200 models on three variables: each DAG with each set of confounded pairs."""
    pairs = list(combinations(range(3), 2))
    hidden = [tuple(pairs[i] for i in chosen) for chosen in subsets(range(3), None)]
    return {(frozenset(map(tuple, np.argwhere(g.T).tolist())), h): g for g in all_dags(3) for h in hidden}


@cache
def separations(
    model: Model, randomized: tuple[int, ...] = (), pushed: tuple[int, ...] = ()
) -> tuple[bool, ...]:
    """Every d-separation among the three variables and the instruments on `pushed`."""
    grown = with_roots(confounded_models()[model], [*([target] for target in pushed), *model[1]])
    graph, observed = Separation(manipulated(grown, randomized)), range(3 + len(pushed))
    answers = []
    for given in subsets(observed, len(observed) - 2):
        rest = [v for v in observed if v not in given]
        for at, x in enumerate(rest[:-1]):
            reached = graph.connected([x], given)
            answers += [y not in reached for y in rest[at + 1 :]]
    return tuple(answers)


def edges_identified(signatures: dict[Model, Any]) -> dict[Model, bool]:
    """Whether all the models that share a model's signature also share its edges."""
    rivals = Counter(signature for _, signature in {(model[0], s) for model, s in signatures.items()})
    return {model: rivals[signature] == 1 for model, signature in signatures.items()}


def by_size(sizes: Sequence[int], values: Iterable[Any]) -> str:
    """Values for consecutive N, as text.

    >>> by_size([2, 3], [2, 2])
    '2, 2 for N = 2 to 3'
    """
    return f"{', '.join(map(str, values))} for N = {sizes[0]} to {sizes[-1]}"
