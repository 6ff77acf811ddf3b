"""Each format is read back by a parser that is not ours."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pydot
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.results.exports.lavaan import lavaan_names


def expected(result, name=lambda name: name):
    edges = [("edge", name(row.cause), name(row.effect)) for row in result.edges.itertuples()]
    return {
        *edges,
        *(("confounder", name(row.var1), name(row.var2)) for row in result.confounders.itertuples()),
    }


def test_networkx_keeps_an_edge_and_a_confounder_on_one_pair(awkward):
    graph = awkward.to_networkx()
    assert list(graph) == list(awkward.variables)
    assert {(kind, a, b) for a, b, kind in graph.edges(data="kind")} == expected(awkward)
    assert graph["0"]["HLA-A"]["edge"]["estimate"] == pytest.approx(0.5)
    assert graph["0"]["HLA-A"]["confounder"]["covariance"] == pytest.approx(0.3)


def test_latent_nodes_open_the_back_door(awkward):
    graph = awkward.to_networkx(latent=True)
    hidden = [node for node, observed in graph.nodes(data="observed") if observed == "no"]
    assert {frozenset(graph[node]) for node in hidden} == {
        frozenset(("0", "HLA-A")),
        frozenset(("<b>", "$x_$")),
    }
    assert nx.is_directed_acyclic_graph(graph)
    assert not nx.is_d_separator(graph, "<b>", "$x_$", "=1+1")
    assert nx.is_d_separator(graph, "HLA-A", "a b", "p44/42")


def test_graphml(awkward):
    text = awkward.to_graphml()
    graph = nx.parse_graphml(text, force_multigraph=True)
    assert list(graph) == [str(name) for name in awkward.variables]
    assert {(kind, a, b) for a, b, kind in graph.edges(data="kind")} == expected(awkward, str)
    assert len({key for _, _, key in graph.edges(keys=True)}) == graph.number_of_edges()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pydot's own use of pyparsing
def test_dot_by_pydot(awkward):
    (graph,) = pydot.graph_from_dot_data(awkward.to_dot())

    def name(quoted):
        return json.loads(quoted)

    found = {
        (name(e.get("kind")), name(e.get_source()), name(e.get_destination())) for e in graph.get_edges()
    }
    assert found == expected(awkward, str)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_every_name_as_it_is(awkward):
    def render(form):
        return subprocess.run(
            ["dot", f"-T{form}"], input=awkward.to_dot().encode(), capture_output=True, check=True
        ).stdout

    # Some releases double the backslashes of a label in their JSON, so the labels are read from the drawing.
    drawn, svg = json.loads(render("json")), ElementTree.fromstring(render("svg"))
    nodes = {node.get("id"): node.find("{*}text").text for node in svg.findall(".//{*}g[@class='node']")}
    shown = [nodes[f"node{k + 1}"] for k in range(len(nodes))]
    assert shown == [str(name) for name in awkward.variables]
    assert {(edge["kind"], shown[edge["tail"]], shown[edge["head"]]) for edge in drawn["edges"]} == expected(
        awkward, str
    )


def test_dagitty_avoids_its_traps(awkward):
    text = awkward.to_dagitty()
    assert '"0" -> "HLA-A" [beta="0.5"]' in text
    assert '"0" <-> "HLA-A"' in text
    assert '"node"' not in text
    assert '"graph"' not in text


def test_lavaan_by_semopy(awkward):
    from semopy.parser import parse_desc

    effects, _ = parse_desc(awkward.to_lavaan())
    free = {
        (operator, left, right)
        for operator, sides in effects.items()
        for left, rights in sides.items()
        for right, fixed in rights.items()
        if fixed is None and left != right
    }
    found = {("edge", b, a) if operator == "~" else ("confounder", a, b) for operator, a, b in free}
    assert found == expected(awkward, awkward.lavaan_names().get)


def test_lavaan_fixes_the_covariances_that_it_would_free():
    model = lcd.LinearSEM(
        {("a", "c"): 1, ("b", "c"): 1, ("b", "d"): 1, ("b", "e"): 1},
        {("d", "e"): 0.3},
        variables=["a", "b", "c", "d", "e"],
    )
    result = lcd.discover(
        model.run_exact([{}, *({"randomized": name} for name in model.variables)]), method="iv"
    )
    assert {line for line in result.to_lavaan().splitlines() if "0*" in line} == {
        "a ~~ 0*b",
        "c ~~ 0*d",
        "c ~~ 0*e",
    }


@given(st.lists(st.text("a_ -1\u00e9#\u6e29\u0301\u00b2", max_size=3) | st.integers(0, 2), unique=True))
def test_safe_names_are_distinct_identifiers(names):
    safe = list(lavaan_names(names).values())
    assert len(set(safe)) == len(names)
    assert all(name.isidentifier() and name[0].isalpha() for name in safe)


def test_matrices_have_the_cause_in_the_row(awkward):
    edges, covariances, correlations = awkward.to_matrices()
    assert (edges.loc["0", "HLA-A"], edges.loc["HLA-A", "0"]) == (pytest.approx(0.5), 0)
    assert edges.loc[7, "graph"] == pytest.approx(0.5)
    assert correlations.loc["<b>", "$x_$"] == pytest.approx(-0.4)
    assert covariances.loc["$x_$", "<b>"] == pytest.approx(-0.4)


def test_undetermined_never_becomes_absent(partial):
    assert pd.isna(partial.to_matrices().edges.loc["m", "y"])
    assert pd.isna(partial.to_matrices().covariances.loc["y", "m"])
    assert partial.to_matrices().edges.loc["y", "m"] == 0
    assert partial.to_networkx()["m"]["y"]["edge"]["kind"] == "undetermined edge"
    assert "U(m, y)" in partial.to_networkx(latent=True)
    assert "undetermined confounder" in partial.to_graphml()
    assert '"m" -> "y" [kind="undetermined edge"' in partial.to_dot()
    assert '"m" <-> "y"' in partial.to_dagitty()
    assert {"y ~ m", "m ~~ y"} <= set(partial.to_lavaan().splitlines())
    assert list(partial.to_networkx(undetermined=False).edges) == [("x", "m", "edge")]
