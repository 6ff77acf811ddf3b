"""The algorithms that combine experiments (5.1, 5.2), and pooling (6.2.1)."""

from functools import cache
from itertools import combinations, product

import numpy as np

from ..arrays import Floats, Mask
from ..designs.planner import plan
from ..independence import Oracle, discover
from ..independence.enumeration import all_dags, classes, experiments
from ..independence.oracle import oracle_source
from ..independence.pooling import Pooling
from ..independence.search import MISSING, has_library, subsets
from ..independence.separation import Separation, manipulated, with_roots
from ..simulation.model import LinearSEM
from ._graphs import is_exactly, recovered, renamed_shapes
from .check import Finding, check


def _recovers(designs: list[dict], **options: str) -> Finding:
    rng, right, runs = np.random.default_rng(0), 0, 0
    for n in (2, 3, 4, 5):
        for design in designs:
            graphs = renamed_shapes(n, rng)
            right += recovered(graphs, plan(range(n), confounders=False, **design), **options)
            runs += len(graphs)
    return (
        right == runs,
        f"With an oracle, {right} of {runs} runs were exact, on a DAG of every shape with 2 to 5 variables.",
    )


@check(
    "combine-parametric",
    "Algorithm 5.1.1, Section 5.1.1",
    "Collider tests at the targets give the graph, from N - 1 single parametric experiments or from one.",
)
def combine_parametric() -> Finding:
    return _recovers([{"kind": "instruments", "max_targets": cap} for cap in (1, None)], combine="posthoc")


@check(
    "combine-structural",
    "Algorithm 5.1.2",
    "Adjacencies alone give the graph under Strategies 3.3.2 and 3.3.5.",
)
def combine_structural() -> Finding:
    return _recovers([{"max_targets": cap} for cap in (1, None)], combine="posthoc")


@check(
    "searches",
    "Section 5.1",
    "PC, conservative PC and GES can each serve as the search within an experiment.",
    expected="confirmed" if has_library() else "not checked",
)
def searches() -> Finding:
    if not has_library():
        return None, MISSING
    right = dict.fromkeys(("pc", "cpc", "ges"), 0)
    models = [LinearSEM.random(5, degree=3, confounders=0, rng=seed) for seed in range(5)]
    for model in models:
        study = model.run_exact(plan(model.variables, confounders=False))
        for search in right:
            # The default way of combining tests the pairs again, which would cover up for a faulty search.
            found = discover(study, search=search, combine="posthoc", check_confounders=False)  # type: ignore[arg-type]
            right[search] += is_exactly(found.graph, model.B != 0)
    return set(right.values()) == {
        len(models)
    }, f"Exact graphs from the covariances of {len(models)} random linear models: {right}."


@check(
    "combine-online",
    "Algorithm 5.2.1",
    "Intersection and Meek's rules find all that two experiments imply about each pair.",
)
def combine_online() -> Finding:
    graphs, right, runs = all_dags(4), 0, 0
    absent = ~(graphs | graphs.transpose(0, 2, 1))
    rng, designs = np.random.default_rng(0), list(combinations(experiments(4, 3), 2))
    for design in designs:
        labels = classes(4, design)
        for label in rng.choice(labels.max() + 1, min(labels.max() + 1, 8), replace=False):
            members = labels == label
            study = Oracle.from_matrix(graphs[members][0]).run({"randomized": targets} for targets in design)
            found = discover(study, search="oracle", combine="online").graph
            right += (found.arrow == graphs[members].any(0)).all() and (
                found.gap == absent[members].any(0)
            ).all()
            runs += 1
    return bool(right == runs), (
        f"The knowledge graph equalled the list of fitting DAGs in {right} of {runs} classes, drawn from all "
        f"{len(designs)} pairs of experiments on four variables."
    )


def _conditional(covariance: Floats, pair: tuple[int, int], given: tuple[int, ...]) -> Floats:
    """The slopes of a pair on `given` and its residual covariance: all of a Gaussian's conditional law."""
    slopes = np.linalg.solve(covariance[np.ix_(given, given)], covariance[np.ix_(given, pair)])
    return np.vstack([slopes, covariance[np.ix_(pair, pair)] - covariance[np.ix_(pair, given)] @ slopes])


def _as_printed(
    graph: Mask, design: tuple[tuple[int, ...], ...], pair: tuple[int, int], given: tuple[int, ...]
) -> bool:
    n = len(graph)
    for own, other in (design, design[::-1]):
        changing = [[target] for target in own if target not in other]
        grown = Separation(with_roots(manipulated(graph, own), changing))
        if not grown.separated(pair, range(n, n + len(changing)), given):
            return False
    return True


@cache
def _pooling_errors() -> dict[str, tuple[int, int]]:
    """For each rule, the cases in which it wrongly allows pooling, and all those in which it allows it."""
    rng, choices = np.random.default_rng(0), experiments(4, 2)
    tests = [
        (pair, given)
        for pair in combinations(range(4), 2)
        for given in subsets(sorted({0, 1, 2, 3} - {*pair}), None)
    ]
    designs = [(0, k) for k in range(1, 5)] + [(1, 2), (1, 5), (5, 6)]
    differ: dict[str, list[bool]] = {"printed": [], "corrected": []}
    for graph in renamed_shapes(4, rng):
        model = LinearSEM.from_matrices(graph * rng.uniform(0.5, 1.5, graph.shape), variables=range(4))
        steps = [{"randomized": dict.fromkeys(targets, 1.7)} for targets in choices]
        covariances = [e.data.covariance.to_numpy() for e in model.run_exact(steps)]
        pooling = Pooling(oracle_source(Oracle.from_matrix(graph).run(steps)), graph, graph)
        for members, (pair, given) in product(designs, tests):
            allowed = {
                "printed": _as_printed(graph, tuple(choices[k] for k in members), pair, given),
                "corrected": pooling.poolable(members, *pair, given) == members,
            }
            for rule in (rule for rule in allowed if allowed[rule]):
                one, other = (_conditional(covariances[k], pair, given) for k in members)
                differ[rule].append(bool(abs(one - other).max() > 1e-9))
    return {rule: (sum(cases), len(cases)) for rule, cases in differ.items()}


def _pooling(rule: str) -> Finding:
    wrong, allowed = _pooling_errors()[rule]
    return allowed > 0 and not wrong, (
        f"On linear models of every shape with four variables, the conditional distributions differed in "
        f"{wrong} of the {allowed} cases in which this rule allows pooling."
    )


@check(
    "pooling",
    "Theorem 6.2.1",
    "Two experiments can be pooled for a test of X and Y given C if, in each one's manipulated graph, C "
    "d-separates its changing intervention variables from X and Y.",
    expected="false",
)
def pooling_as_printed() -> Finding:
    return _pooling("printed")


@check(
    "pooling-corrected",
    "Theorem 6.2.1",
    "Data can be pooled if they are d-separated in the one graph that keeps the edges into their targets.",
)
def pooling_corrected() -> Finding:
    return _pooling("corrected")
