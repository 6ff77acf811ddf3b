"""Another tool, given an export and the same rows, comes to our estimate."""

import os
import shutil
import subprocess

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import latentcd as lcd


def instrumented(rng):
    """Age moves the instrument too, and the site moves x and y, so that nothing is right without them."""
    age, hidden, a, b, c = rng.standard_normal((5, 800))
    site = rng.integers(3, size=800)
    x = 2 * (z := age + a) + age + site % 2 + hidden + b
    y = 0.5 * x + 2 * age + 3 * (site % 2) + hidden + c
    return pd.DataFrame({"z": z, "温度": x, "体重 kg": y, "age": age, "site": pd.Categorical(site)})


@pytest.fixture(scope="module")
def rows():
    return instrumented(np.random.default_rng(0))


def fit(rows, controls=("age", "site")):
    return lcd.discover(lcd.Experiment(rows, instruments={"z": "温度"}), ["温度", "体重 kg"], controls)


@pytest.fixture(scope="module")
def result(rows):
    return fit(rows)


def for_lavaan(rows, result):
    return pd.get_dummies(rows, prefix_sep="=", dtype=float).rename(columns=result.lavaan_names())


def by_semopy(rows, result):
    model = result.to_semopy()
    model.fit(for_lavaan(rows, result), options={"ftol": 1e-13})
    return model.inspect().query("op == '~' and lval == '体重_kg' and rval == '温度'")["Estimate"].item()


def test_semopy_gives_our_estimate(rows, result):
    assert by_semopy(rows, result) == pytest.approx(result.effect("温度", "体重 kg").estimate, abs=1e-4)


def test_semopy_gives_it_with_an_instrument_of_categories(rows):
    rows = rows.assign(z=pd.Categorical(np.where(rows["z"] > 0, "near", "far")))
    result = fit(rows)
    assert result.to_networkx().has_edge("z", "温度")
    assert by_semopy(rows, result) == pytest.approx(result.effect("温度", "体重 kg").estimate, abs=1e-4)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_lavaan_gives_our_estimate(rows, result, tmp_path):
    for_lavaan(rows, result).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "model.txt").write_text(result.to_lavaan(), "utf-8")
    script = """if (!requireNamespace("lavaan")) quit(status = 77)
        model <- paste(readLines("model.txt"), collapse = "\\n")
        cat(lavaan::coef(lavaan::sem(model, read.csv("rows.csv")))[1])"""
    done = subprocess.run(
        ["Rscript", "-e", script], cwd=tmp_path, env={**os.environ, "LC_ALL": "C.UTF-8"}, capture_output=True
    )
    if done.returncode == 77:
        pytest.skip("lavaan is not installed")
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(result.effect("温度", "体重 kg").estimate, abs=1e-5)


def test_every_format_has_the_controls_and_the_instrument(result, tmp_path):
    assumed = {(a, b) for a in ("age", "site") for b in ("温度", "体重 kg", "z")} | {("z", "温度")}
    for graph in (
        result.to_networkx(),
        result.to_networkx(latent=True),
        nx.parse_graphml(result.to_graphml()),
    ):
        assert {
            (a, b) for a, b, kind in graph.edges(data="kind") if kind in ("control", "instrument")
        } == assumed
    for text in (result.to_dot(), result.to_dagitty()):
        assert all(f'"{a}" -> "{b}"' in text for a, b in assumed)
        assert '"z" -> "体重 kg"' not in text
    assert result.to_matrices().exogenous.loc["z"].tolist() == ["instrument", ""]
    assert "age" not in result.to_semopy(exogenous=False).vars["observed"]
    result.save(tmp_path / "result.json")
    assert lcd.load(tmp_path / "result.json").to_lavaan() == result.to_lavaan()


def test_absorbed_effects_are_not_mistaken_for_a_slope(rows):
    text = fit(rows.assign(firm=pd.Categorical(rows.index // 3)), ["firm"]).to_lavaan()
    assert "体重_kg ~ firm_indicators\n" in text
    assert '# Put 0/1 columns for the levels of "firm"' in text


def test_a_partial_result_has_no_loops_for_dowhy():
    model = lcd.LinearSEM({("x", "m"): 0.7, ("m", "y"): 0.6})
    result = lcd.discover(model.sample(300, randomized="x", rng=0))
    assert not nx.is_directed_acyclic_graph(result.to_networkx())
    with pytest.warns(UserWarning, match="'y -> m' would close a loop"):
        assert nx.is_directed_acyclic_graph(result.to_networkx(latent=True))
    for cause, effect in ("my", "ym"):
        graph = result.to_networkx(latent=True, order=cause)
        assert nx.is_directed_acyclic_graph(graph)
        assert graph[cause][effect]["kind"] == "undetermined edge"
        assert any(
            graph.nodes[u]["observed"] == "no" for u in graph.pred[cause].keys() & graph.pred[effect].keys()
        )
    with pytest.raises(ValueError, match="'M' is in `order`"):
        result.to_networkx(latent=True, order="M")
