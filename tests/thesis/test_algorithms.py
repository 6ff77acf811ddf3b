"""``method="paths"`` against an implementation that lists every path, and against the thesis's example."""

from itertools import combinations

import listed_paths
import numpy as np
import pytest
from scipy.stats import kstest

import latentcd as lcd
from latentcd.estimators.thesis import latents
from latentcd.simulation import thesis_model

DESIGNS = {
    "single": lambda names: [{"randomized": name} for name in names],
    "replicated": lambda names: [{}, {}, *({"randomized": {n: sd}} for n in names for sd in (1, 2))],
    "two at a time": lambda names: [{"randomized": list(pair)} for pair in combinations(names, 2)],
    "clamped": lambda names: [{}, *({"clamped": name} for name in names)],
    "shifted": lambda names: [{}, *({"shifted": name} for name in names)],
    "instruments": lambda names: [
        {"instruments": {f"z{name}": name for name in names}, "instrument_correlation": 0.3}
    ],
}
NUMBERS = ["observed", "explained", "difference"]


def rows_of(result, stage):
    table = result.tests.query("stage == @stage")
    return dict(zip(zip(table.var1, table.var2, strict=True), table[NUMBERS].to_numpy(), strict=True))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("exact", [False, True], ids=["sample", "exact"])
@pytest.mark.parametrize("seed", range(3))
def test_every_comparison_equals_that_from_listing_every_path(design, exact, seed):
    rng = np.random.default_rng(seed)
    model = lcd.LinearSEM.random(4 + seed, degree=3, confounders=3 + seed, rng=rng)
    steps = DESIGNS[design](model.variables)
    study = model.run_exact(steps) if exact else model.run(steps, rng.integers(600, 900, len(steps)), rng=rng)
    result = lcd.discover(study, method="paths")
    above = result.tests.query("stage == 'order' and decision == 'found'")[["var1", "var2"]].to_numpy()
    edges, pairs, contributions = listed_paths.run(study, result.variables, above.tolist())

    for stage, expected in (("edge", edges), ("confounder", pairs)):
        rows = rows_of(result, stage)
        assert rows.keys() == expected.keys()
        for pair, (observed, explained) in expected.items():
            assert rows[pair] == pytest.approx([observed, explained, observed - explained], abs=1e-9)

    for pair, by_path in contributions.items():
        table = result.paths(*pair, most=1000).query("not own")
        assert table.contribution.sum() == pytest.approx(pairs[pair][1], abs=1e-9)
        named = table.query("kind != 'rest'").set_index("path").contribution
        assert named.to_dict() == pytest.approx({path: by_path[path] for path in named.index}, abs=1e-9)
        assert named.abs().is_monotonic_decreasing
        assert not exact or len(named) == len(table)


def test_the_example_takes_its_21_steps_in_the_order_of_the_thesis():
    model = thesis_model()
    result = lcd.discover(model.run_exact(DESIGNS["single"](model.variables)), method="paths")
    steps = "14 17 47 12 15 24 45 27 57 13 34 37 16 46 67 25 23 35 26 56 36"
    truth = model.confounders.set_index(["var1", "var2"]).covariance
    rows = rows_of(result, "confounder")
    assert list(rows) == [(f"x{a}", f"x{b}") for a, b in steps.split()]
    assert [row[2] for row in rows.values()] == pytest.approx(truth[list(rows)].tolist())


def test_step_17_of_the_example_term_by_term():
    model = thesis_model()
    result = lcd.discover(model.run_exact(DESIGNS["shifted"](model.variables)), method="paths")
    a, b, _, d, _, f, g, _ = model.edges.coefficient
    delta = dict(enumerate(model.confounders.covariance, start=1))
    assert result.paths("x2", "x3").set_index("path").contribution.to_dict() == pytest.approx(
        {
            "x2 -> x3": d,
            "x2 <- x1 -> x5 -> x3": a * b * g,
            "x2 <-> x1 -> x5 -> x3": b * g * delta[1],
            "x2 <- x1 <-> x3": a * delta[2],
            "x2 <- x1 <-> x4 -> x5 -> x3": a * f * g * delta[3],
            "x2 <- x1 <-> x5 -> x3": a * g * delta[4],
            "x2 <-> x4 -> x5 -> x3": f * g * delta[8],
            "x2 <-> x5 -> x3": g * delta[9],
            "x2 <-> x3": delta[7],
        }
    )


def test_batches_of_graphs_change_nothing(monkeypatch):
    model = thesis_model()
    study = model.run(DESIGNS["single"](model.variables), 2000, rng=0)
    whole = lcd.discover(study, method="paths")
    monkeypatch.setattr(latents, "BATCH", 100)
    batched = lcd.discover(study, method="paths")
    assert batched.tests[NUMBERS].to_numpy() == pytest.approx(whole.tests[NUMBERS].to_numpy())
    assert batched.estimate.path_sums.confounders == pytest.approx(whole.estimate.path_sums.confounders)


@pytest.mark.parametrize("design", ["two at a time", "clamped", "instruments"])
def test_errors_match_the_spread_of_the_differences_under_dense_confounding(design):
    edges = {("a", "b"): 0.8, ("b", "c"): 0.7, ("a", "c"): 0.5, ("c", "d"): -0.8}
    pairs = {("a", "b"): 0.5, ("a", "c"): 0.5, ("b", "c"): 0.3, ("a", "d"): 0.6, ("b", "d"): 0.5}
    model, runs, scores = lcd.LinearSEM(edges, pairs), 200, []
    knowledge = lcd.Knowledge(acyclic=True)
    below = np.tril_indices(4, -1)
    for seed in range(runs):
        study = model.run(DESIGNS[design](model.variables), 500, rng=seed)
        result = lcd.discover(study, method="paths", knowledge=knowledge)
        scale, estimate = result.setup.scale, result.estimate
        truths = (model.B * scale / scale[:, None], model.omega / np.outer(scale, scale))
        tests = (estimate.edges, estimate.confounders)
        scores.append([((t.estimate - x) / t.std_error)[below] for t, x in zip(tests, truths, strict=True)])
    assert np.sqrt(np.mean(np.square(scores), 0)) == pytest.approx(1, abs=3.5 / np.sqrt(2 * runs))


def test_only_the_edges_that_depend_on_a_clear_loop_are_undetermined():
    edges = {("r", "s"): 0.6, ("s", "x"): 0.7, ("x", "y"): 0.8, ("y", "x"): 0.4, ("y", "z"): 0.5}
    model = lcd.LinearSEM(edges | {("z", "w"): 0.7, ("r", "w"): 0.3}, {("r", "w"): 0.3})
    result = lcd.discover(model.run_exact(DESIGNS["single"](model.variables)), method="paths")
    score = model.score(result)
    assert (score.edges.false, score.edges.missed, score.confounders.false) == (0, 0, 0)
    assert score.max_error < 1e-9
    assert sorted(result.edges.cause + result.edges.effect) == ["rs", "rw", "zw"]
    assert result.confounders.covariance.tolist() == pytest.approx([0.3])
    assert "A feedback loop bears on" in result.summary()
    with pytest.raises(ValueError, match="meets a feedback loop"):
        result.effect("s", "y")


def test_an_edge_found_by_chance_does_not_bring_a_confounder_with_it():
    model, p_values = lcd.LinearSEM(variables=list("xy")), []
    for seed in range(400):
        study = model.run([{}, {"randomized": "x"}, {"randomized": "y"}], [1000, 100, 100], rng=seed)
        result = lcd.discover(study, method="paths", alpha=0.3, knowledge=lcd.Knowledge(tiers=["x", "y"]))
        if result.estimate.edges.found.any():
            p_values.append(result.estimate.confounders.p_value[0, 1])
    assert len(p_values) > 90
    assert kstest(p_values, "uniform").pvalue > 0.001


def test_an_edge_that_the_order_test_misses_does_not_pass_for_a_confounder():
    design, rows = [{}, {"randomized": "x"}, {"randomized": "y"}], [5000, 30, 30]
    edge = lcd.discover(lcd.LinearSEM({("x", "y"): 0.2}).run_exact(design, rows), method="paths")
    assert edge.tests.p_value.iloc[-1] < 1e-10
    assert edge.confounders.empty
    assert "linked" in edge.undetermined.reason.item()
    hidden = lcd.discover(lcd.LinearSEM({}, {("x", "y"): 0.7}).run_exact(design, rows), method="paths")
    assert hidden.confounders.covariance.tolist() == pytest.approx([0.7], rel=1e-3)
