"""The likelihood's findings in every table, text, picture and export. See the fixture `flawed`."""

import json
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pydot
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from posteriors import exact_result, with_posterior

import latentcd as lcd
from latentcd.cli import main


def test_targets_are_in_the_units_of_the_data(flawed):
    targets = flawed.targets.set_index(["experiment", "variable"]).sort_index()
    assert flawed.setup.scale[1] > 2
    assert targets.loc[("3", "b"), ["estimate", "std_error"]].tolist() == pytest.approx([2, 0.1])
    assert targets.query("not named")["estimate"].to_dict() == {("2", "d"): pytest.approx(-0.9)}
    assert targets.query("decision != 'found'").index.tolist() == [("6", "e")]
    assert targets.query("masked").index.tolist() == [("7", "f")]


def test_links_read_forward_from_var1(flawed):
    links = flawed.links.set_index(["var1", "var2"]).sort_index()
    assert len(links) == 21
    assert links.loc["a", "d"].to_dict() == {"linked": 1, "forward": 1, "backward": 0, "confounded": 0}
    assert links.loc["c", "<g>"].tolist() == [0.99, 0.2, 0.5, 0.3]


def test_basis_alternative_and_reliability(flawed):
    assert flawed.edges.query("basis == 'sparsity'")[["cause", "effect"]].to_numpy().tolist() == [["b", "c"]]
    pairs = flawed.confounders.set_index(["var1", "var2"]).sort_index()
    assert pairs.query("basis == 'sparsity'").index.tolist() == [("a", "c")]
    assert pairs.query("alternative != ''")["alternative"].to_dict() == {
        ("a", "b"): "noise in 'a'",
        ("a", "c"): "experiment 2 acting on 'c' or its reading",
    }
    assert flawed.reliability["b"] == 0.75


@pytest.mark.parametrize("table", ["targets", "links", "outliers"])
def test_without_a_posterior_the_tables_say_what_would_give_them(table, partial):
    with pytest.raises(ValueError, match=f"Only method='joint' gives `{table}`.*method='iv'"):
        getattr(partial, table)
    old = lcd.load(Path(__file__).with_name("saved") / "version_1_joint.json")
    with pytest.raises(ValueError, match="Run `discover` again"):
        getattr(old, table)
    assert {*old.edges["basis"], *old.confounders["basis"]} == {"design"}
    assert old.reliability.eq(1).all()
    assert "Flaws" not in old.summary()


def test_the_summary_gives_each_flaw_with_its_size_and_no_failed_fit(flawed):
    summary = flawed.summary()
    assert summary.startswith(
        "In short\n  Found 3 direct effects, 5 confounded pairs and 1 link of undetermined"
    )
    for words in (
        "is the basis of 2 findings",
        "Off-target hits: 'd' in experiment 2 (by -0.9)",
        "Failed interventions: 'e' in experiment 6",
        "Masked interventions: the reading of 'f' in experiment 7",
        "off by about 0.12 standard",
        "largest in 'b' (-0.45), 'd' (0.3) and",
        "by about 15% of its size",
        "differ between experiments by about 0.08",
        "1.6 times the usual in experiment 3.",
        "0.75 for 'b'. The study cannot tell it for '<g>'",
        "H1 reaches 'd', 'e', 'f'",
        "1 pair (c -- <g>)",
    ):
        assert words in summary


def test_a_clean_study_claims_no_flaw():
    summary = with_posterior(exact_result(lcd.LinearSEM({("x", "y"): 0.5}))).summary()
    assert "Flaws found: none" in summary
    assert not any(word in summary for word in ("Allowed for", "sparsity", "alternative"))


def test_explanations_name_only_what_bears_on_the_pair(flawed):
    marks = (
        "Basis: sparsity",
        "Alternative: noise in 'a'",
        "reliability 0.75",
        "0.48 is from H1",
        "also moved d",
    )
    for pair, expected in {"ab": [1, 2], "bc": [0, 2], "de": [3], "ad": [4]}.items():
        assert [k for k, mark in enumerate(marks) if mark in flawed.explain(*pair)] == expected
    assert "c -> <g> 0.20; <g> -> c 0.50" in flawed.explain("c", "<g>")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pydot's own use of pyparsing
def test_graph_files_mark_sparsity_and_linked_pairs(flawed):
    graphs = [flawed.to_networkx(), nx.parse_graphml(flawed.to_graphml(), force_multigraph=True)]
    marked = [[(a, b, data) for a, b, data in graph.edges(data=True)] for graph in graphs]
    (dot,) = pydot.graph_from_dot_data(flawed.to_dot())
    marked.append([(e.get_source(), e.get_destination(), e.get_attributes()) for e in dot.get_edges()])
    for links in marked:
        ends = [(a.strip('"') + b.strip('"'), data) for a, b, data in links]
        assert {pair for pair, data in ends if "sparsity" in data.get("basis", "")} == {"bc", "ac"}
        assert {pair for pair, data in ends if data.get("linked")} == {"c<g>", "<g>c"}
    assert '"b" -> "c" [beta="-0.5",basis="sparsity"]' in flawed.to_dagitty()
    assert '"c" <-> "<g>" [status="undetermined",linked="yes"]' in flawed.to_dagitty()


def test_matrices_mark_them_too(flawed, partial):
    matrices = flawed.to_matrices()
    assert matrices.edge_basis.loc["b"].tolist() == ["", "", "sparsity", "", "", "", ""]
    assert matrices.confounder_basis.loc["c"].tolist() == ["sparsity", "", "", "", "", "", "linked"]
    assert partial.to_matrices().edge_basis.loc["x"].tolist() == ["", "design", "undetermined"]


def test_lavaan_has_latent_variables(flawed):
    lines = flawed.to_lavaan().splitlines()
    assert {"H1 =~ NA*d + e + f", "H1 ~~ 1*H1", "b_true =~ 1*b", "b_true ~ a", "a ~~ 0*H1"} <= set(lines)
    assert "d ~~ e" not in lines
    (noise,) = (float(line[5:-2]) for line in lines if line.startswith("b ~~"))
    assert noise == pytest.approx(0.25 * flawed.setup.scale[1] ** 2)
    assert "sparsity" in lines[lines.index("c ~ b_true") - 1]
    assert "linked" in lines[lines.index("g ~ c") - 1]


@pytest.mark.parametrize("kind", ["graph", "heatmap"])
def test_pictures_name_the_flaws_and_the_marks(kind, flawed):
    ax = flawed.plot(kind, ax=Figure())
    assert "batch offsets (0.12 s.d.)" in " ".join(" ".join(text.get_text() for text in ax.texts).split())
    legend = " ".join(text.get_text() for text in ax.get_legend().get_texts())
    assert "rests on sparsity" in legend
    assert "linked" in legend


def test_the_graph_draws_a_factor_in_place_of_its_pairs_and_hollow_heads(flawed):
    ax = flawed.plot(ax=Figure())
    texts = {text.get_text() for text in ax.texts}
    assert {"H1", "0.80", "0.60"} <= texts
    assert "0.32" not in texts
    heads = [patch.get_facecolor() for patch in ax.patches if type(patch).__name__ == "Polygon"]
    assert np.all(np.equal(heads, 1), axis=1).sum() == 3


def test_outliers_and_missing_cells_are_named_by_row_and_column(tmp_path):
    model = lcd.LinearSEM({("x", "y"): 0.8, ("y", "z"): 0.5})
    study = model.run([{}, *({"shifted": name} for name in "xyz")], 300, rng=0)
    data = study[1].data.set_axis([f"<well {k}>" for k in range(300)])
    data.loc["<well 7>", "z"], data.iloc[20:25, 1] = 99, np.nan
    study[1] = lcd.Experiment(data, shifted="x", name="plate 2")
    result = lcd.discover(study, method="joint")
    assert result.outliers.to_numpy().tolist() == [["plate 2", "<well 7>", "z", 99]]
    assert "'z' = 99 in row '<well 7>' of experiment 'plate 2'" in result.summary()
    assert "1 outlier and 5 missing cells" in result.summary()
    result.report(tmp_path / "report.html")
    assert "<td>&lt;well 7&gt;</td>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_unknown_targets_are_no_off_target_hits(flawed):
    design = replace(flawed.setup.design, unknown=np.arange(8) < 2)
    summary = replace(flawed, setup=replace(flawed.setup, design=design)).summary()
    assert "'d' in experiment 2 (by -0.9) moved directly; no target was found for experiment 1." in summary
    assert "Off-target" not in summary


def test_a_method_that_presumes_exact_readings_gives_the_stated_reliability():
    study = lcd.LinearSEM({("x", "y"): 0.5}).exact(randomized="x")
    result = lcd.discover(study, method="iv", knowledge=lcd.Knowledge(reliability={"y": 0.8}))
    assert result.reliability.to_dict() == {"x": 1, "y": 0.8}
    assert "the reliability of 'y', which this method does not use" in result.summary()


def test_the_command_writes_the_tables_of_the_likelihood(flawed, tmp_path, monkeypatch):
    monkeypatch.setattr("latentcd.discovery.discover", lambda *_, **__: flawed)
    study = Path(__file__).parents[2] / "data" / "study.toml"
    printed = json.loads(
        CliRunner().invoke(main, ["discover", str(study), "--json", "--out", str(tmp_path)]).stdout
    )
    for table, rows in {"targets": 8, "links": 21, "outliers": 0, "reliability": 7}.items():
        assert len(pd.read_csv(tmp_path / f"{table}.csv")) == len(printed[table]) == rows
    assert printed["reliability"][-1] == {"variable": "<g>", "reliability": None}
