"""With an oracle or exact covariances every strategy finds the graph within its bound, and no sooner."""

from itertools import combinations, permutations

import numpy as np
import pytest

import latentcd as lcd
from latentcd.independence import Campaign, Oracle, discover
from latentcd.independence.enumeration import all_dags
from latentcd.theorems._graphs import campaign_length, is_exactly, recovered

FIXED = {
    "single": ({"max_targets": 1}, lambda n: max(n - 1, 2)),
    "multiple": ({}, lambda n: n.bit_length()),
    "single parametric": ({"kind": "instruments", "max_targets": 1}, lambda n: n - 1),
    "one parametric": ({"kind": "instruments"}, lambda n: 1),
}
SEQUENTIAL = ["adaptive", "mixed-single", "mixed-multiple"]


def plan(variables, name):
    keywords, bound = FIXED[name]
    steps = list(lcd.plan(variables, confounders=False, **keywords))
    assert len(steps) == bound(len(variables))
    return steps


def models(n, count=2):
    degrees = np.linspace(2, min(n - 1, 5), count)
    return [
        lcd.LinearSEM.random(range(n), degree=d, confounders=0, rng=[n, at]) for at, d in enumerate(degrees)
    ]


@pytest.mark.parametrize("name", FIXED)
def test_fixed_strategies_recover_every_dag_on_up_to_four_variables(name):
    for n in (2, 3, 4):
        assert recovered(all_dags(n), plan(range(n), name)) == len(all_dags(n))


@pytest.mark.parametrize("strategy", SEQUENTIAL)
def test_sequential_strategies_recover_every_dag_on_up_to_four_variables(strategy):
    rng = np.random.default_rng(0)
    for n, bound in ((2, 2), (3, 2), (4, 3)):
        assert Campaign(range(n), strategy).bound == bound
        assert max(campaign_length(graph, strategy, rng) for graph in all_dags(n)) == bound


@pytest.mark.parametrize("n", [5, 6, 7, 8])
@pytest.mark.parametrize("name", FIXED)
def test_fixed_strategies_recover_larger_graphs_by_pc(name, n):
    for model in models(n):
        steps, truth = plan(model.variables, name), model.B != 0
        assert recovered([truth], steps, search="pc") == 1
        result = discover(model.run_exact(steps, 10**16), check_confounders=False)
        assert is_exactly(result.graph, truth)
        assert result.conflicts.empty


@pytest.mark.parametrize("n", [5, 6, 7, 8])
@pytest.mark.parametrize("strategy", SEQUENTIAL)
def test_sequential_strategies_recover_larger_graphs_by_pc(strategy, n):
    for model in models(n):
        for perform in (Oracle.from_matrix(model.B).experiment, model.exact):
            campaign = Campaign(model.variables, strategy, rng=n).run(perform)
            assert is_exactly(campaign.graph, model.B != 0)
            assert len(campaign.experiments) <= campaign.bound


@pytest.mark.parametrize("search", ["cpc", "ges"])
@pytest.mark.parametrize("name", FIXED)
def test_the_other_searches_are_exact_too(name, search):
    model = models(5)[0]
    result = discover(model.run_exact(plan(model.variables, name)), search=search, check_confounders=False)
    assert is_exactly(result.graph, model.B != 0)


@pytest.mark.parametrize("name", FIXED)
def test_one_experiment_or_target_fewer_fails_on_some_complete_graph(name):
    steps = plan(range(4), name)
    shorter = list(combinations(steps, len(steps) - 1))
    if len(steps) == 1:
        shorter = [[{"instruments": dict(kept)}] for kept in combinations(steps[0].instruments.items(), 2)]
    complete = [np.tri(4, k=-1, dtype=bool)[np.ix_(order, order)] for order in permutations(range(4))]
    for design in shorter:
        assert recovered(complete, design) < len(complete)


@pytest.mark.parametrize("kind", ["clamped", "shifted"])
def test_knock_outs_and_knock_downs_are_compared_with_the_baseline(kind):
    for model in models(5):
        steps = [{}, *({kind: [v]} for v in model.variables[:-1])]
        assert recovered([model.B != 0], steps) == 1
        assert is_exactly(discover(model.run_exact(steps), check_confounders=False).graph, model.B != 0)


def test_all_but_one_randomized_is_right_in_spite_of_confounders():
    model = lcd.LinearSEM.random(5, degree=3, confounders=6, rng=0)
    steps = [{"randomized": set(model.variables) - {v}} for v in model.variables]
    result = discover(model.run_exact(steps))
    assert is_exactly(result.graph, model.B != 0)
    assert "hold even with confounders" in " ".join(result.summary().split())
