"""OPTINTER, the adaptive and mixed strategies, and the game (3.3.25 to 3.3.28, 3.4, chapter 4)."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import get_args

import networkx as nx
import numpy as np

from ..independence import Campaign, KnowledgeGraph, Oracle, colouring, discover, optinter, solve_game
from ..independence.enumeration import Kind, all_dags, classes, experiments
from ..independence.selection import single_candidates
from ._graphs import by_size, campaign_length, fewest, renamed_shapes
from .check import Finding, check

_solved = cache(solve_game)


@cache
def _chordal() -> list[tuple[KnowledgeGraph, int]]:
    """The connected chordal graphs on 2 to 7 variables, each with its largest clique."""
    graphs = [g for g in nx.graph_atlas_g()[2:] if nx.is_connected(g) and nx.is_chordal(g)]
    return [(KnowledgeGraph.of(g, undirected=g.edges), max(map(len, nx.find_cliques(g)))) for g in graphs]


def _left_by(graph: KnowledgeGraph, targets: list) -> KnowledgeGraph:
    """`graph` without the edges that this experiment is sure to orient: those with one end in `targets`."""
    inside = np.array([name in targets for name in graph.variables])
    return graph.taking(KnowledgeGraph.of(graph.variables), inside[:, None] != inside)


@check(
    "optinter",
    "Algorithm 3.3.25, Strategy 3.3.28",
    "OPTINTER orients an equivalence class in ceil(log2 w) experiments, w its largest clique.",
)
def optinter_bound() -> Finding:
    rng, met = np.random.default_rng(0), 0
    for graph, clique in _chordal():
        for _ in range((clique - 1).bit_length()):
            graph = _left_by(graph, optinter(graph, rng=rng))
        met += graph.is_known
    return met == len(_chordal()), (
        f"It did on {met} of the {len(_chordal())} connected chordal graphs with 2 to 7 variables, with "
        "random ties. That is evidence, and no proof."
    )


@check(
    "colouring",
    "Conjecture 3.3.26",
    "Given the equivalence class and no confounders, ceil(log2 w) experiments are sufficient and necessary.",
)
def colouring_bound() -> Finding:
    met = 0
    for graph, clique in _chordal():
        design = colouring(graph)
        for targets in design:
            graph = _left_by(graph, targets)
        met += graph.is_known and len(design) == (clique - 1).bit_length()
    complete = all_dags(4).sum((1, 2)) == 6
    enough = [s for s in experiments(4, 4) if len(set(classes(4, [(), s])[complete])) == complete.sum()]
    return met == len(_chordal()) and not enough, (
        f"The colouring met the bound on {met} of {len(_chordal())} chordal graphs. {len(enough)} single "
        "experiments orient the complete graph on four variables. Hauser and Bühlmann (2014) have the proof."
    )


@check(
    "folkman",
    "Theorem 3.3.27",
    "Some graphs keep a largest clique in one colour under every colouring of their edges in two.",
    expected="not checked",
)
def folkman() -> Finding:
    return None, "It is Folkman's result, which the thesis cites. Its graphs are too large to search."


@check(
    "adaptive-worst-case",
    "Theorem 3.4.1",
    "Adapting does not improve on the worst case of the fixed strategies.",
)
def adaptive_worst_case() -> Finding:
    cases = [(n, cap, kind) for n in (2, 3, 4) for cap in (1, n) for kind in get_args(Kind)] + [
        (5, 1, "randomized")
    ]
    equal = sum(
        _solved(n, max_targets=cap, kind=kind).worst_case == fewest(n, cap, kind) for n, cap, kind in cases
    )
    return equal == len(cases), (
        f"The minimax length equals the shortest fixed design in {equal} of {len(cases)} cases: single and "
        "multiple, structural and parametric for N = 2 to 4, and single structural for N = 5. The case of "
        "confounders was not listed."
    )


@check(
    "adaptive-optinter",
    "Strategy 3.4.2",
    "Adaptive OPTINTER finds the graph within floor(log2 N) + 1 experiments.",
)
def adaptive_optinter() -> Finding:
    rng, sizes = np.random.default_rng(0), (2, 3, 4, 5)
    longest = [max(campaign_length(graph, "adaptive") for graph in renamed_shapes(n, rng)) for n in sizes]
    holds = all(length <= n.bit_length() for n, length in zip(sizes, longest, strict=True))
    return holds, f"On a DAG of every shape, the most experiments were {by_size(sizes, longest)}."


def _value(n: int, max_targets: int = 1) -> Fraction:
    return Fraction(_solved(n, max_targets=max_targets, kind="randomized").value).limit_denominator(1000)


@check("game-values", "Section 4.1", "The discovery game has the value 5/3 on two variables and 2 on three.")
def game_values() -> Finding:
    values = [_value(2), _value(3)]
    return values == [Fraction(5, 3), 2], f"Linear programming gives {by_size((2, 3), values)}."


@check(
    "mixed-single-value",
    "Theorem 4.2.1",
    "Without confounders and with single structural interventions, the worst expected number of experiments "
    "is (2N - 1) / 3 for N > 3.",
)
def mixed_single_value() -> Finding:
    values = [_value(4), _value(5)]
    return values == [
        Fraction(2 * n - 1, 3) for n in (4, 5)
    ], f"Linear programming over all DAGs gives {by_size((4, 5), values)}."


def _expected_length(n: int, candidates: Callable[[KnowledgeGraph, frozenset[int]], list[int]]) -> Fraction:
    """The exact mean number of experiments on a complete graph, each target drawn from `candidates`."""
    oracle = Oracle.from_matrix(np.tri(n, k=-1, dtype=bool))

    @cache
    def remaining(used: frozenset[int]) -> Fraction:
        study = oracle.run({"randomized": [v]} for v in used)
        graph = discover(study, search="oracle").graph if used else KnowledgeGraph.blank(range(n))
        if graph.is_known:
            return Fraction(0)
        choices = candidates(graph, used)
        return 1 + sum((remaining(used | {v}) for v in choices), Fraction(0)) / len(choices)

    return remaining(frozenset())


def unused(graph: KnowledgeGraph, used: frozenset[int]) -> list[int]:
    return [v for v in range(len(graph.variables)) if v not in used]


def unsettled(graph: KnowledgeGraph, used: frozenset[int]) -> list[int]:
    return single_candidates(graph, np.array([v in used for v in graph.variables])).tolist()


def _attains_value(candidates: Callable[[KnowledgeGraph, frozenset[int]], list[int]]) -> Finding:
    sizes = (4, 5, 6)
    means = [_expected_length(n, candidates) for n in sizes]
    return means == [
        Fraction(2 * n - 1, 3) for n in sizes
    ], f"Over all its draws on a complete graph it averages {by_size(sizes, means)}."


@check(
    "mixed-single",
    "Strategy 4.2.2",
    "Without confounders, drawing each single target uniformly from the variables not yet used attains the "
    "(2N - 1) / 3 of Theorem 4.2.1.",
    expected="false",
)
def mixed_single() -> Finding:
    return _attains_value(unused)


@check(
    "mixed-single-corrected",
    "Strategy 4.2.2",
    "Drawing each target from the variables with an unoriented edge attains (2N - 1) / 3.",
)
def mixed_single_corrected() -> Finding:
    return _attains_value(unsettled)


@check(
    "mixed-multiple",
    "Strategy 4.2.3",
    "A random first set and then OPTINTER finds the graph, on average within the fixed bound.",
)
def mixed_multiple() -> Finding:
    rng, sizes, runs = np.random.default_rng(0), (4, 6, 8), 40
    means = [
        np.mean([campaign_length(np.tri(n, k=-1, dtype=bool), "mixed-multiple", rng) for _ in range(runs)])
        for n in sizes
    ]
    fixed = all(
        len(Campaign(range(n), search="oracle").next_targets()) == n - 2 ** (n.bit_length() - 1)
        for n in range(3, 17)
    )
    holds = (
        fixed
        and _value(4, 4) == Fraction(7, 3)
        and all(m < n.bit_length() for n, m in zip(sizes, means, strict=True))
    )
    return holds, (
        f"In {runs} runs on complete graphs with N = 4, 6, 8 it averaged "
        f"{', '.join(f'{m:.2f}' for m in means)}, against 3, 3, 4. "
        f"The exact value of the game at N = 4 is {_value(4, 4)}. The table's row for the fixed strategy "
        f"{'is' if fixed else 'is NOT'} OPTINTER's first set. Its simulated rows were not rerun."
    )
