"""On population moments, everything that is identified is recovered to rounding error."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.simulation import thesis_model

seeds = st.integers(0, 10**6)
both = pytest.mark.parametrize("method", ["paths", "iv"])


def singles(kind):
    return lambda names: [{}, *({kind: name} for name in names)]


def halves(names):
    bits = range((len(names) - 1).bit_length())
    sides = [
        [name for i, name in enumerate(names) if (i >> bit & 1) == side] for bit in bits for side in (0, 1)
    ]
    return [{}, *({"randomized": side} for side in sides)]


def mixed(names):
    kinds = ["randomized", "clamped", "shifted", "instruments"]
    steps = [(kinds[i % 4], name) for i, name in enumerate(names)]
    return [{}, *({kind: {"push": name} if kind == "instruments" else name} for kind, name in steps)]


DESIGNS = {
    "single": singles("randomized"),
    "clamped": singles("clamped"),
    "shifted": singles("shifted"),
    "multiple": halves,
    "mixed": mixed,
    "one instrument each": lambda names: [{"instruments": {"push": name}} for name in names],
    "correlated instruments": lambda names: [
        {"instruments": {f"z_{name}": name for name in names}, "instrument_correlation": 0.5}
    ],
}
every_design = pytest.mark.parametrize("design", DESIGNS)


def assert_recovered(model, design, **options):
    result = lcd.discover(model.run_exact(DESIGNS[design](model.variables)), **options)
    score = model.score(result)
    assert score.perfect, score
    assert score.max_error < 1e-8
    assert result.undetermined.empty
    return result


def totals(table, column):
    return {(row.cause, row.effect): getattr(row, column) for row in table.itertuples()}


@both
@every_design
def test_thesis_example(method, design):
    result = assert_recovered(thesis_model(), design, method=method)
    assert (len(result.edges), len(result.confounders)) == (8, 21)
    assert result.tiers == [["x1", "x4", "x7"], ["x2", "x5"], ["x3"], ["x6"]]
    pog = {("x1", "x2"), ("x1", "x5"), ("x2", "x3"), ("x3", "x6"), ("x4", "x5"), ("x5", "x3")}
    assert set(result.pog.edges) == pog
    assert set(result.order.edges) == set(nx.transitive_closure(result.pog).edges)
    found = totals(result.total_effects, "estimate")
    assert len(found) == 42
    assert [found["x1", "x3"], found["x1", "x6"], found["x4", "x6"]] == pytest.approx([0.05, 0.2575, 0.03375])


@both
@every_design
@settings(max_examples=4)
@given(seeds)
def test_random_models(method, design, seed):
    rng = np.random.default_rng(seed)
    assert_recovered(lcd.LinearSEM.random(int(rng.integers(2, 31)), degree=3, rng=rng), design, method=method)


@both
@every_design
@pytest.mark.parametrize("edges", ["xy+ yz+ xz-", "xa+ ac+ xc- cy+ ay-"])
def test_cancelling_paths(method, design, edges):
    coefficients = {(cause, effect): float(sign + "1") for cause, effect, sign in edges.split()}
    assert_recovered(lcd.LinearSEM(coefficients, {("x", "y"): 0.3}), design, method=method)


@both
@pytest.mark.parametrize("design", ["single", "multiple", "correlated instruments"])
def test_complete_graph_on_forty_variables(method, design):
    model = lcd.LinearSEM.random(40, degree=39, effects=(0.1, 0.5), rng=0)
    assert len(assert_recovered(model, design, method=method).edges) == 780


@every_design
@settings(max_examples=4)
@given(seeds)
def test_feedback(design, seed):
    model = lcd.LinearSEM.random(8, degree=3, loops=2, rng=seed)
    result = assert_recovered(model, design, method="iv")
    assert totals(result.total_effects, "estimate") == pytest.approx(
        dict.fromkeys(totals(result.total_effects, "estimate"), 0.0)
        | totals(model.total_effects, "coefficient"),
        abs=1e-8,
    )
    for loop in nx.strongly_connected_components(result.order):
        assert any(loop <= set(tier) for tier in result.tiers)


def random_step(rng, names):
    chosen = [str(name) for name in rng.permutation(names)[: rng.integers(1, 4)]]
    step = {}
    for name in chosen:
        kind = rng.choice(["randomized", "clamped", "shifted", "instruments"])
        size = rng.uniform(1, 3)
        if kind == "instruments":
            step.setdefault(kind, {}).setdefault(f"z{rng.integers(2)}", {})[name] = size
        else:
            step.setdefault(str(kind), {})[name] = size
    return step


def true_knowledge(rng, model):
    names, graph = model.variables, nx.DiGraph(list(totals(model.edges, "coefficient")))
    graph.add_nodes_from(names)
    pairs = [(i, j) for i in range(len(names)) for j in range(len(names)) if i != j]
    share = rng.random()
    return lcd.Knowledge(
        tiers=list(nx.topological_sort(graph)) if rng.random() < 0.5 else (),
        forbidden=[(names[i], names[j]) for i, j in pairs if not model.B[j, i] and rng.random() < share / 2],
        unconfounded=[
            (names[i], names[j]) for i, j in pairs if not model.omega[j, i] and rng.random() < share
        ],
    )


@pytest.mark.parametrize("informed", [False, True])
@settings(max_examples=100)
@given(seeds)
@example(seed=128)
@example(seed=192)
@example(seed=1149)
def test_partial_designs_report_only_truths_and_omit_none_silently(informed, seed):
    rng = np.random.default_rng(seed)
    model = lcd.LinearSEM.random(int(rng.integers(2, 7)), degree=2.5, rng=rng)
    design = [{}] * int(rng.random() < 0.7) + [
        random_step(rng, model.variables) for _ in range(rng.integers(1, 7))
    ]
    assume(not any(all(name in step.get("clamped", ()) for step in design) for name in model.variables))
    knowledge = true_knowledge(rng, model) if informed else None
    result = lcd.discover(model.run_exact(design), knowledge=knowledge, method="iv")
    score = model.score(result)
    assert (score.edges.false, score.edges.missed, score.confounders.false, score.confounders.missed) == (
        0,
    ) * 4
    assert not score.max_error > 1e-8
    # No path leads through a variable that every experiment sets.
    as_run = model.B * ~result.setup.design.cut.all(0)[:, None]
    truth = totals(lcd.LinearSEM.from_matrices(as_run).total_effects, "coefficient")
    for row in result.total_effects.query("ci_low > -inf").itertuples():
        assert row.estimate == pytest.approx(truth.get((row.cause, row.effect), 0), abs=1e-8)


def test_a_rank_that_fails_in_the_data_leaves_confounders_undetermined():
    model = lcd.LinearSEM.random(3, degree=3, rng=3)
    design = [
        {"shifted": "x2"},
        {"shifted": "x1"},
        {"shifted": ["x3", "x2"]},
        {"clamped": "x2"},
        {"randomized": "x3"},
    ]
    score = model.score(lcd.discover(model.run_exact(design), method="iv"))
    assert score.confounders.false == score.edges.false == 0
    assert score.edges.undetermined > 0


def test_an_unmoved_mediator_is_named_and_the_total_effect_kept():
    model = lcd.LinearSEM({("x", "u"): 0.5, ("u", "y"): 0.8, ("x", "y"): 0.2})
    result = lcd.discover(model.run_exact([{}, {"randomized": "x"}]), method="iv")
    with pytest.raises(ValueError, match="'u' may lie between 'x' and 'y'"):
        result.effect("x", "y")
    assert totals(result.total_effects, "estimate") == pytest.approx({("x", "u"): 0.5, ("x", "y"): 0.6})


def test_a_descendant_is_no_instrument_for_an_unmoved_cause():
    model = lcd.LinearSEM({("x", "u"): 0.5, ("u", "y"): 0.8, ("y", "d"): 0.7})
    result = lcd.discover(model.run([{}, *({"randomized": name} for name in "xyd")], 300, rng=0), method="iv")
    with pytest.raises(ValueError, match="no experiment moves 'u'"):
        result.effect("u", "y")
    with pytest.raises(ValueError, match="'u' may lie between"):
        result.effect("x", "y")


def test_one_experiment_is_one_source_however_many_targets_it_shifts():
    model = lcd.LinearSEM({("a", "y"): 0.5, ("b", "y"): 0.8})
    knowledge = lcd.Knowledge(tiers=[["a", "b"], "y"])
    design = [{}, {"shifted": ["a", "b"]}]
    with pytest.raises(ValueError, match="'a' was moved only together with 'b'"):
        lcd.discover(model.run_exact(design), knowledge=knowledge, method="iv").effect("a", "y")
    result = lcd.discover(model.run_exact([*design, {"shifted": "b"}]), knowledge=knowledge)
    assert result.effect("a", "y").estimate == pytest.approx(0.5)


def test_the_residual_is_the_instrument_where_an_ancestor_is_confounded():
    model = lcd.LinearSEM({("w", "m"): 0.7, ("m", "y"): 0.5}, {("w", "y"): 0.4})
    knowledge = lcd.Knowledge(
        tiers=list("wmy"), forbidden=[("w", "y")], unconfounded=[("w", "m"), ("m", "y")]
    )
    result = lcd.discover([model.exact()], knowledge=knowledge)
    assert model.score(result).perfect
    assert result.effect("m", "y").estimate == pytest.approx(0.5)


def test_a_residual_is_no_instrument_if_it_is_confounded_with_an_unidentified_parent():
    model = lcd.LinearSEM({("a", "y"): 0.5, ("b", "y"): 0.7}, {("a", "b"): 0.4})
    knowledge = lcd.Knowledge(
        tiers=[["a", "b"], "y"], forbidden=[("a", "b"), ("b", "a")], unconfounded=[("a", "y")]
    )
    with pytest.raises(ValueError, match="undetermined"):
        lcd.discover([model.exact()], knowledge=knowledge).effect("a", "y")


def test_two_variables_need_a_passive_experiment_for_their_confounder():
    model = lcd.LinearSEM({("x", "y"): 0.5}, {("x", "y"): 0.4})
    result = lcd.discover(model.run_exact([{"randomized": "x"}, {"randomized": "y"}]), method="paths")
    assert result.undetermined.reason.tolist() == ["no experiment leaves both 'x' and 'y' free"]


def test_paths_refuses_a_partial_design_with_the_missing_pairs():
    study = thesis_model().run_exact([{}, *({"randomized": f"x{i}"} for i in range(1, 7))])
    with pytest.raises(ValueError, match=r"missing for 'x7' -> 'x1'.*method='iv'"):
        lcd.discover(study, method="paths")


def test_paths_drops_the_weakest_of_contradictory_order_tests():
    model = lcd.LinearSEM({("x", "y"): 0.8, ("y", "x"): 0.1, ("y", "z"): 0.5})
    result = lcd.discover(model.run_exact(singles("randomized")("xyz"), 10**5), method="paths")
    conflicts = result.tests.query("decision == 'conflict'")
    assert conflicts[["stage", "var1", "var2"]].values.tolist() == [["order", "y", "x"]]
    assert result.tiers == [["x"], ["y"], ["z"]]
    assert "clearly show a loop" in result.summary()


def test_paths_tests_each_pair_after_those_that_it_contains():
    tests = assert_recovered(thesis_model(), "single", method="paths").tests
    assert list(dict.fromkeys(tests.stage)) == ["order", "edge", "confounder"]
    edges = tests.query("stage == 'edge'").set_index(["var1", "var2"])
    made = list(edges.index)
    assert made.index(("x3", "x6")) < made.index(("x5", "x6")) < made.index(("x1", "x6"))
    assert edges.loc[("x1", "x6"), ["observed", "explained", "difference"]].tolist() == pytest.approx(
        [0.2575, 0.0575, 0.2]
    )


@pytest.mark.parametrize("design", ["shifted", "multiple"])
def test_screening_recovers_a_large_sparse_model(design):
    result = assert_recovered(lcd.LinearSEM.random(160, degree=2, rng=1), design, method="iv")
    assert result.estimate.screened
