import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from latentcd.graphs.order import break_loops, closure, on_loop, reduction, tiers

seeds = st.integers(0, 10**6)


def random_graph(seed, acyclic):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 9)
    graph = (rng.random((n, n)) < 0.3) & ~np.eye(n, dtype=bool)
    shuffle = rng.permutation(n)
    return (np.tril(graph) if acyclic else graph)[np.ix_(shuffle, shuffle)]


def arrows(graph):
    return nx.from_numpy_array(graph.T, create_using=nx.DiGraph)


@given(seeds)
def test_closure_matches_networkx_with_loops(seed):
    graph = random_graph(seed, acyclic=False)
    assert set(arrows(closure(graph)).edges) == set(nx.transitive_closure(arrows(graph)).edges)


@given(seeds)
def test_reduction_and_tiers_match_networkx(seed):
    graph = random_graph(seed, acyclic=True)
    assert set(arrows(reduction(closure(graph))).edges) == set(nx.transitive_reduction(arrows(graph)).edges)
    for level, generation in enumerate(nx.topological_generations(arrows(graph))):
        assert (tiers(graph)[generation] == level).all()


@given(seeds)
def test_each_dropped_edge_is_the_weakest_of_a_loop(seed):
    graph = random_graph(seed, acyclic=False)
    strength = np.random.default_rng(seed).random(graph.shape)
    dropped = break_loops(graph, strength)
    assert nx.is_directed_acyclic_graph(arrows(graph & ~dropped))
    for effect, cause in np.argwhere(dropped):
        assert on_loop(graph & (strength >= strength[effect, cause]))[effect, cause]
