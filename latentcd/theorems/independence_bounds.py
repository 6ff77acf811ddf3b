"""How many experiments tests of independence need (3.3.1 to 3.3.13, 3.3.30, 8.1.2), by listing all DAGs."""

from collections import Counter
from itertools import combinations, permutations
from math import ceil

import numpy as np
from scipy.special import entr

from ..arrays import Ints
from ..designs.planner import plan
from ..independence import Oracle, discover
from ..independence.enumeration import Kind, classes, experiments
from ..independence.separation import Separation, with_roots
from ._graphs import (
    Model,
    by_size,
    confounded_models,
    edges_identified,
    fewest,
    identifies,
    is_exactly,
    separations,
)
from .check import Finding, check

SIZES = (2, 3, 4, 5)
X, Y, Z = range(3)
CHAIN = frozenset({(X, Y), (Y, Z)})
TRIANGLE = CHAIN | {(X, Z)}


def _bound(expected: list[int], cap: int | None, kind: Kind) -> Finding:
    """The shortest designs have these lengths, and the planner's are among them."""
    sizes = SIZES[: len(expected)]
    least = [fewest(n, cap or n, kind) for n in sizes]
    plans = [plan(range(n), kind=kind, max_targets=cap, confounders=False).targets for n in sizes]
    planned = all(len(p) == m and identifies(n, p, kind) for n, p, m in zip(sizes, plans, least, strict=True))
    return least == expected and planned, (
        f"The shortest designs that tell all DAGs apart have {by_size(sizes, least)}. "
        f"The plans {'attain' if planned else 'MISS'} these lengths."
    )


@check(
    "single-structural",
    "Theorem 3.3.1, Strategy 3.3.2",
    "Without confounders, N - 1 single structural experiments are sufficient and necessary for N > 2.",
)
def single_structural() -> Finding:
    return _bound([max(n - 1, 2) for n in SIZES], 1, "randomized")


@check(
    "single-structural-confounded",
    "Theorem 3.3.3",
    "With confounders, independence tests under single structural interventions can fail.",
)
def single_structural_confounded() -> Finding:
    one, other = ((edges, ((X, Z), (Y, Z))) for edges in (CHAIN, TRIANGLE))
    apart = [s for s in experiments(3, 2) if separations(one, s) != separations(other, s)]
    return apart == [(X, Y)], (
        "x -> y -> z, with z confounded with both, has the same independences with x -> z and without it, "
        f"unless the targets are {[''.join('xyz'[v] for v in s) for s in apart]}."
    )


@check(
    "multiple-structural",
    "Theorem 3.3.4, Strategy 3.3.5",
    "Without confounders, floor(log2 N) + 1 structural experiments are sufficient and necessary.",
)
def multiple_structural() -> Finding:
    return _bound([n.bit_length() for n in SIZES], None, "randomized")


@check(
    "all-but-one",
    "Theorem 3.3.6, Strategy 3.3.7, Section 5.1.4",
    "With confounders, N experiments on N - 1 variables each are sufficient and necessary.",
)
def all_but_one() -> Finding:
    models = confounded_models()
    designs = [d for m in (1, 2, 3) for d in combinations(experiments(3, 3), m)]
    good = [
        d
        for d in designs
        if all(edges_identified({m: tuple(separations(m, s) for s in d) for m in models}).values())
    ]
    steps = list(plan(range(3), confounders=True, tests="independence"))
    runs = {model: Oracle(*model, variables=range(3)).run(steps) for model in models}
    exact = sum(is_exactly(discover(runs[m], search="oracle").graph, graph) for m, graph in models.items())
    return good == [tuple(combinations(range(3), 2))] and exact == len(models), (
        f"For N = 3, {len(good)} of the {len(designs)} designs of up to three experiments identifies the "
        f"edges of all {len(models)} models: {good}. The search on that plan recovers {exact}. Larger N was "
        "not listed."
    )


@check(
    "single-parametric",
    "Theorem 3.3.8",
    "Without confounders, N - 1 single parametric experiments are sufficient and necessary.",
)
def single_parametric() -> Finding:
    return _bound([n - 1 for n in SIZES], 1, "instruments")


@check(
    "one-parametric",
    "Theorem 3.3.9, Strategy 3.3.10",
    "Without confounders, one parametric experiment on N - 1 variables is enough, and on fewer it is not.",
)
def one_parametric() -> Finding:
    holds, evidence = _bound([1] * len(SIZES), None, "instruments")
    short = [n for n in SIZES if identifies(n, [range(n - 2)], "instruments")]
    return holds and not short, f"{evidence} With N - 2 targets, one is enough for {len(short)} of these N."


@check(
    "parametric-confounded",
    "Theorem 3.3.11",
    "With confounders, independence tests under parametric interventions can fail.",
)
def parametric_confounded() -> Finding:
    one, other = (separations((edges, ((Y, Z),)), (), (X, Y, Z)) for edges in (CHAIN, TRIANGLE))
    agreed = sum(a == b for a, b in zip(one, other, strict=True))
    return agreed == len(one), (
        f"x -> y -> z, with y and z confounded and an instrument on each variable, gives the same answer to "
        f"{agreed} of {len(one)} d-separation queries with x -> z and without it."
    )


def _meets_condition(model: Model) -> bool:
    """Whether no instrument has an inducing path to a variable that is not adjacent to its target.

    There is such a path exactly if the observed ancestors of its ends do not d-separate them.
    """
    graph = confounded_models()[model]
    grown = Separation(with_roots(graph, [[X], [Y], [Z], *model[1]]))
    ends = [(3 + x, y) for x, y in permutations(range(3), 2) if not (graph[x, y] or graph[y, x])]
    return all(grown.separated([i], [y], grown.ancestors([i, y]) & set(range(6)) - {i, y}) for i, y in ends)


def _inducing_paths() -> Counter[tuple[bool, bool]]:
    """The models by whether they meet the condition of Theorem 3.3.13 and whether they are identified."""
    identified = edges_identified({model: separations(model, (), (X, Y, Z)) for model in confounded_models()})
    return Counter((_meets_condition(model), known) for model, known in identified.items())


@check(
    "inducing-paths",
    "Theorem 3.3.13",
    "With confounders, independence tests under a parametric intervention on each variable identify the "
    "edges if no instrument has an inducing path to a variable that is not adjacent to its target.",
    expected="false",
)
def inducing_paths() -> Finding:
    counts = _inducing_paths()
    return not counts[True, False], (
        f"Of the three-variable models that meet the condition, {counts[True, True]} are identified and "
        f"{counts[True, False]} are not."
    )


@check(
    "inducing-paths-corrected",
    "Theorem 3.3.13",
    "They identify the edges only if there is no such path, which is the theorem's other half.",
)
def inducing_paths_corrected() -> Finding:
    counts = _inducing_paths()
    return not counts[False, True], (
        f"Of the three-variable models that fail the condition, {counts[False, True]} are identified and "
        f"{counts[False, False]} are not."
    )


@check(
    "limited-parametric",
    "Theorem 3.3.30",
    "Without confounders and with at most k instruments at once, ceil((N - 1) / k) experiments are "
    "sufficient and necessary.",
)
def limited_parametric() -> Finding:
    found = {k: _bound([ceil((n - 1) / k) for n in SIZES], k, "instruments") for k in (2, 3)}
    return all(holds for holds, _ in found.values()), " ".join(
        f"k = {k}. {text}" for k, (_, text) in found.items()
    )


def information_gain(sizes: Ints) -> float:
    """The bits gained by learning which class holds the graph, where the classes have these `sizes`."""
    return float(entr(sizes / sizes.sum()).sum() / np.log(2))


def _gains() -> tuple[list[int], list[float]]:
    """The number of classes that 0 to 3 targets make of the DAGs on three variables, and their entropy."""
    sizes = [np.bincount(classes(3, [range(k)])) for k in range(4)]
    return [len(size) for size in sizes], [information_gain(size) for size in sizes]


@check(
    "information-gains",
    "Section 8.1.2",
    "With all 25 DAGs on three variables equally likely, 0 to 3 structural targets gain 3.70, 3.64, 2.19 and "
    "0 bits.",
    expected="false",
)
def information_gains() -> Finding:
    counts, gains = _gains()
    most = ", ".join(f"{bits:.2f}" for bits in np.log2(counts))
    return bool(
        np.allclose(gains, [3.70, 3.64, 2.19, 0], atol=0.01)
    ), f"With {counts} outcomes the gains cannot exceed {most} bits."


@check(
    "information-gains-corrected",
    "Section 8.1.2",
    "Weighted by the sizes of the classes, the gains are 3.213, 2.964, 1.804 and 0 bits.",
)
def information_gains_corrected() -> Finding:
    counts, gains = _gains()
    holds = counts == [11, 10, 4, 1] and np.allclose(gains, [3.213, 2.964, 1.804, 0], atol=0.001)
    return bool(holds), f"The {counts} classes give {', '.join(f'{bits:.3f}' for bits in gains)} bits."
