from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentcd.independence import KnowledgeGraph, Oracle, discover
from latentcd.independence.enumeration import all_dags, classes, shapes
from latentcd.independence.separation import Separation

seeded = settings(derandomize=True, deadline=None, max_examples=60)
KINDS = {
    "?": {"unknown": [("x", "y")]},
    "-": {"undirected": [("x", "y")]},
    "s": {"semi_directed": [("x", "y")]},
    "s'": {"semi_directed": [("y", "x")]},
    ">": {"directed": [("x", "y")]},
    "<": {"directed": [("y", "x")]},
    "none": {},
}


def pair(kind):
    return KnowledgeGraph.of(["x", "y"], **KINDS[kind])


@pytest.mark.parametrize(
    ("known", "new", "result"),
    [("?", kind, kind) for kind in ("?", ">", "-", "s", "none")]
    + [("-", "?", "-"), ("-", "-", "-"), ("-", ">", ">"), ("-", "s", ">"), ("-", "none", None)]
    + [("s", "?", "s"), ("s", "s", "s"), ("s", "s'", "none"), ("s", ">", ">"), ("s", "<", None)]
    + [("s", "-", ">"), ("s", "none", "none")],
)
def test_the_17_cases_of_algorithm_5_2_1(known, new, result):
    both = pair(known) & pair(new)
    assert both.empty.any() if result is None else both.agrees_with(pair(result))


def test_a_pair_is_listed_once():
    with pytest.raises(ValueError, match="once"):
        KnowledgeGraph.of(["x", "y"], directed=[("x", "y"), ("y", "x")])


def test_the_dags_are_counted_as_by_robinson():
    assert [len(all_dags(n)) for n in (2, 3, 4, 5)] == [3, 25, 543, 29281]
    assert [len(shapes(n)) for n in (2, 3, 4, 5)] == [2, 6, 31, 302]
    assert [classes(n, [()]).max() + 1 for n in (2, 3, 4, 5)] == [2, 11, 185, 8782]


@seeded
@given(
    st.integers(0, 29280),
    st.lists(st.sets(st.integers(0, 4), max_size=3), min_size=1, max_size=2),
    st.booleans(),
)
def test_nothing_possible_is_ruled_out_and_every_known_edge_is_found(index, design, parametric):
    graphs = all_dags(5)
    labels = classes(5, design, "instruments" if parametric else "randomized")
    fitting = graphs[labels == labels[index]]
    steps = [{"instruments": {f"z{t}": t for t in s}} if parametric else {"randomized": s} for s in design]
    for combine in ("pooled", "online"):
        found = discover(Oracle.from_matrix(graphs[index]).run(steps), combine=combine).graph
        assert (found.arrow >= fitting.any(0)).all()
        assert (found.gap >= ~(fitting | fitting.transpose(0, 2, 1)).all(0)).all()
        assert (found.directed == fitting.all(0)).all()


@seeded
@given(st.integers(0, 29280), st.sets(st.integers(2, 4)))
def test_d_separation_agrees_with_networkx(index, given_):
    graph = all_dags(5)[index]
    expected = nx.is_d_separator(nx.DiGraph(graph.T), {0}, {1}, given_)
    assert Separation(graph).separated([0], [1], given_) == expected


def test_what_a_graph_of_possible_edges_separates_every_dag_within_it_separates():
    rng, graphs, checked = np.random.default_rng(0), all_dags(4), 0
    for possible, given_ in product(rng.random((30, 4, 4)) < 0.4, [(), (2,), (2, 3)]):
        if Separation(possible).separated([0], [1], given_):
            for graph in graphs[(graphs <= possible).all((1, 2))]:
                assert nx.is_d_separator(nx.DiGraph(graph.T), {0}, {1}, set(given_))
                checked += 1
    assert checked > 50
