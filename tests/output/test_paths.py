"""`Result.paths`, under every method."""

from itertools import combinations

import listed_paths
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import latentcd as lcd
from latentcd.graphs.paths import largest_paths
from latentcd.results.paths import spelled
from latentcd.simulation import thesis_model

methods = pytest.mark.parametrize("method", ["joint", "iv", "paths"])


def singles(model, kind="randomized"):
    return [{}, *({kind: name} for name in model.variables)]


@pytest.mark.parametrize("loops", [0, 2])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_gives_every_active_path_once_and_by_size(loops, seed):
    model = lcd.LinearSEM.random(6, degree=4, confounders=6, loops=loops, effects=(0.3, 1.5), rng=seed)
    names, at = model.variables, model.variables.index
    coefficients = {(cause, effect): size for cause, effect, size in model.edges.to_numpy()}
    graph = nx.DiGraph(list(coefficients))
    graph.add_nodes_from(names)
    for a, b in combinations(names, 2):
        expected = {
            listed_paths.spell(left, right): top
            * listed_paths.product(left, coefficients)
            * listed_paths.product(right, coefficients)
            for left, right in listed_paths.active_paths(graph, a, b)
            if (top := model.omega[at(left[0]), at(right[0])])
        }
        found = list(largest_paths(model.B, model.omega, at(a), at(b)))
        assert len(found) == len(expected)
        assert {spelled(path, names): value for path, value in found} == pytest.approx(expected)
        assert (np.diff([abs(value) for _, value in found]) < 1e-12).all()


@methods
def test_on_exact_moments_the_paths_leave_no_rest(method):
    model = thesis_model()
    result = lcd.discover(model.run_exact(singles(model)), method=method)
    for row in result.tests.query("stage == 'confounder'").itertuples():
        table = result.paths(row.var1, row.var2, most=100).query("kind != 'rest'")
        assert table.query("not own").contribution.sum() == pytest.approx(row.explained, abs=1e-7)
        assert table.query("own").contribution.tolist() == pytest.approx([row.difference])


@methods
def test_a_loaded_result_has_the_same_paths(method, tmp_path):
    model = lcd.LinearSEM.random(5, degree=3, confounders=3, rng=1)
    result = lcd.discover(model.run(singles(model), 500, rng=0), method=method)
    result.save(tmp_path / "result.json")
    loaded = lcd.load(tmp_path / "result.json")
    for row in result.tests.query("stage == 'confounder'").itertuples():
        table = loaded.paths(row.var1, row.var2)
        pd.testing.assert_frame_equal(table, result.paths(row.var1, row.var2))
        assert table.contribution.sum() == pytest.approx(row.observed)


def test_a_complete_graph_gets_its_largest_paths_and_one_row_for_the_rest():
    model = lcd.LinearSEM.random(40, degree=39, effects=(0.1, 0.5), rng=0)
    result = lcd.discover(model.run_exact(singles(model)), method="paths")
    last = result.tests.iloc[-1]
    others = result.paths(last.var1, last.var2).query("not own")
    assert others.kind.tolist().index("rest") == 20 == len(others) - 1
    assert others.path.iloc[-1].startswith("smaller paths")
    assert others.contribution.sum() == pytest.approx(last.explained)
    assert others.path[:3].tolist() == result.paths(last.var1, last.var2, most=3).path[:3].tolist()


def test_kinds_and_direction():
    model = lcd.LinearSEM({("c", "a"): 0.5, ("c", "b"): 0.4, ("a", "b"): 0.8}, {("c", "b"): 0.2})
    result = lcd.discover(model.run_exact(singles(model, "shifted")), method="iv")
    table = result.paths("b", "a")
    assert table[["path", "kind", "own"]].to_numpy().tolist() == [
        ["b <- a", "directed", False],
        ["b <- c -> a", "common cause", False],
        ["b <-> c -> a", "confounder", False],
    ]
    assert table.contribution.tolist() == pytest.approx([0.8 * 1.25, 0.2, 0.1])
    assert "a <- c <-> b" in result.explain("a", "b")
    with pytest.raises(ValueError, match="`most` is the number of paths"):
        result.paths("a", "b", most=-1)


def test_feedback_is_named_in_the_rest():
    model = lcd.LinearSEM({("x", "y"): 0.5, ("y", "x"): 0.4})
    table = lcd.discover(model.run_exact(singles(model)), method="iv").paths("x", "y")
    assert sorted(table.path[:2]) == ["x -> y", "x <- y"]
    assert table.path[2].startswith("feedback")
    assert table.contribution.sum() == pytest.approx(model.exact().data.covariance.loc["x", "y"])


def test_undetermined_links_are_never_listed_as_paths():
    model = lcd.LinearSEM({("x", "u"): 0.5, ("u", "y"): 0.8})
    table = lcd.discover(model.run_exact([{}, {"randomized": "x"}]), method="iv").paths("u", "y")
    assert table.kind.tolist() == ["rest", "undetermined"]
    assert table.path[0].startswith("undetermined links")
    assert np.isnan(table.contribution[1])


def test_an_input_has_its_paths_unless_they_are_undetermined():
    model = lcd.LinearSEM({("x", "y"): 0.5, ("x", "z"): 0.4})
    study = [model.exact(randomized={"x": 2})]
    assert lcd.discover(study).paths("x", "y").kind.tolist() == ["rest"]
    known = lcd.discover(study, knowledge=lcd.Knowledge(forbidden=[("y", "z"), ("z", "y")]))
    assert known.paths("x", "y").set_index("path").contribution.to_dict() == pytest.approx({"x -> y": 2})


def test_a_noisy_reading_passes_on_only_its_true_variance():
    model = lcd.LinearSEM({("x", "y"): 0.8, ("y", "z"): 0.7})
    rng, study = np.random.default_rng(0), model.run(singles(model, "shifted"), 20_000, rng=0)
    noisy = [
        lcd.Experiment(e.data.assign(y=e.data.y + rng.normal(size=20_000)), shifted=e.shifted) for e in study
    ]
    result = lcd.discover(noisy, knowledge=lcd.Knowledge(reliability={"y": 1.64 / 2.64}))
    assert result.paths("y", "z").contribution[0] == pytest.approx(0.7 * 1.64, rel=0.05)
