from fractions import Fraction

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.independence import Campaign, KnowledgeGraph, Oracle, colouring, discover, optinter, solve_game
from latentcd.theorems._graphs import campaign_length, is_exactly

seeded = settings(derandomize=True, deadline=None, max_examples=15)


@pytest.mark.parametrize(("n", "value", "worst"), [(2, "5/3", 2), (3, "2", 2), (4, "7/3", 3)])
@pytest.mark.parametrize("max_targets", [1, None])
def test_the_game_has_the_thesis_values(n, value, worst, max_targets):
    game = solve_game(n, max_targets=max_targets)
    assert game.value == pytest.approx(float(Fraction(value)))
    assert game.worst_case == worst
    assert game.nature["probability"].sum() == pytest.approx(1)
    assert game.first_experiment.sum() == pytest.approx(1)


def test_on_two_variables_both_sides_choose_uniformly():
    game = solve_game(2)
    assert game.first_experiment.to_dict() == pytest.approx({0: 1 / 3, 1: 2 / 3})
    assert (game.nature["probability"] / game.nature["graphs"]).tolist() == pytest.approx([1 / 3, 1 / 3])


def test_a_game_that_is_too_large_is_refused():
    with pytest.raises(ValueError, match="2 to 5 variables"):
        solve_game(6)


def test_the_mixed_single_strategy_averages_the_value_of_the_game():
    n, rng = 5, np.random.default_rng(0)
    lengths = [campaign_length(np.tri(n, k=-1, dtype=bool), "mixed-single", rng) for _ in range(120)]
    assert np.mean(lengths) == pytest.approx((2 * n - 1) / 3, abs=3 * np.std(lengths) / np.sqrt(120))


@seeded
@given(st.integers(3, 12), st.integers(0, 10**6))
def test_the_colouring_orients_an_equivalence_class(n, seed):
    skeleton, rank = nx.complete_to_chordal_graph(nx.gnp_random_graph(n, 0.4, seed))
    order = sorted(skeleton, key=rank.get, reverse=True)
    oracle = Oracle([sorted(edge, key=order.index) for edge in skeleton.edges], variables=range(n))
    passive = discover(oracle.experiment(), search="oracle").graph
    design = colouring(passive)
    clique = max(map(len, nx.find_cliques(nx.Graph(passive.unknown))))
    assert len(design) == (clique - 1).bit_length()
    study = oracle.run({"randomized": targets} for targets in [[], *design])
    assert is_exactly(discover(study, search="oracle").graph, oracle.graph)


def test_the_colouring_needs_the_adjacencies():
    with pytest.raises(ValueError, match="'a' and 'b' is unknown"):
        colouring(KnowledgeGraph.blank(["a", "b"]))


def test_optinter_follows_the_example_of_strategy_3_3_28():
    graph = KnowledgeGraph.of(list("XYWZ"), undirected=["XW", "XY", "XZ", "WY", "YZ"])
    assert optinter(graph) == ["X"]
    assert optinter(KnowledgeGraph.of(list("XYWZ"), undirected=["WY", "YZ"])) == ["Y"]


@seeded
@given(st.integers(5, 13), st.floats(1, 12), st.sampled_from([None, None, 1, 2, 3]), st.integers(0, 10**6))
def test_campaigns_keep_their_bound_and_their_cap(n, degree, cap, seed):
    oracle = Oracle.from_matrix(lcd.LinearSEM.random(n, degree=degree, confounders=0, rng=seed).B)
    for strategy in ("adaptive", "mixed-multiple"):
        campaign = Campaign(range(n), strategy, max_targets=cap, search="oracle", rng=seed).run(
            oracle.experiment
        )
        assert is_exactly(campaign.graph, oracle.graph)
        assert len(campaign.experiments) <= campaign.bound
        assert all(len(e.roles.randomized) <= (cap or n) for e in campaign.experiments)


def test_a_user_drives_the_loop_with_data():
    model, rng = lcd.LinearSEM({("a", "b"): 0.8, ("b", "c"): 0.7, ("a", "c"): 0.5}), np.random.default_rng(0)
    campaign = Campaign(model.variables, "mixed-single", rng=0)
    with pytest.raises(ValueError, match="before the first experiment"):
        campaign.result()
    while not campaign.done:
        targets = campaign.next_targets()
        assert campaign.next_targets() == targets
        with pytest.raises(ValueError, match="not a column"):
            campaign.add(lcd.Experiment(pd.DataFrame({"a": [1.0, 2.0], "b": [2.0, 1.0]})))
        campaign.add(model.sample(2000, randomized=targets, rng=rng))
    assert is_exactly(campaign.graph, model.B != 0)
    assert campaign.result().edges.equals(discover(campaign.experiments).edges)
    with pytest.raises(ValueError, match="no further experiment"):
        campaign.next_targets()


def test_a_campaign_gives_up_on_a_lasting_conflict():
    oracle = Oracle(confounders=[("x", "y")])
    campaign = Campaign(oracle.variables, "mixed-single", rng=0)
    for experiment in oracle.run([{}, {"randomized": "x"}, {"randomized": "y"}]):
        campaign.add(experiment)
    campaign.run(oracle.experiment)
    assert len(campaign.experiments) == campaign.max_experiments
    assert not campaign.graph.is_known


def test_a_rare_category_that_has_not_occurred_yet_does_not_stop_a_campaign():
    frame = pd.DataFrame({"x": np.arange(100) % 2, "rare": 0})
    campaign = Campaign(["x", "rare"])
    campaign.add(lcd.Experiment(frame, randomized="x"))
    assert campaign.graph.describe("x", "rare") == "x -> rare or rare -> x or no edge"
    with pytest.raises(ValueError, match="'rare' is constant"):
        discover(campaign.experiments)
