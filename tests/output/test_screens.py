"""How a screen is told, drawn and written."""

import io
import json
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from posteriors import exact_result, with_posterior
from screens import as_screen

import latentcd as lcd
from latentcd.estimators.estimate import Target
from latentcd.estimators.screen.findings import Responses
from latentcd.results.plots.kinds import KINDS
from latentcd.results.strongest import strongest, strongest_part

GUIDES = [("nt", None), ("a1", "a"), ("a2", "a"), ("b1", "<b>"), ("b2", "<b>"), ("c1", "c")]


def responses(*rows):
    experiment, variable, estimate = map(np.array, zip(*rows, strict=True))
    return Responses(experiment, variable, estimate, np.full(len(rows), 0.1), np.full(len(rows), 1e-6))


@pytest.fixture(scope="module")
def guided():
    """Guide a2 failed, as did c's only one, and b1 also hit the readout $y_$."""
    edges = {("a", "<b>"): 0.8, ("<b>", "x"): -0.6, ("a", "$y_$"): 0.5}
    model = lcd.LinearSEM(edges, {("a", "x"): 0.4}, variables=["a", "<b>", "c", "x", "$y_$"])
    study = model.run_exact([{"shifted": [target]} if target else {} for _, target in GUIDES], 1000)
    forbidden = [(r, other) for r in model.variables[3:] for other in model.variables if other != r]
    result = lcd.discover(study, method="iv", knowledge=lcd.Knowledge(forbidden=forbidden))
    labels, moved = result.setup.labels, [(1, 0, -2.0), (2, 0, 0.0), (3, 1, -1.0), (4, 1, -3.0), (5, 2, 0.1)]
    samples = tuple(
        replace(each, name=name) for each, (name, _) in zip(labels.experiments, GUIDES, strict=True)
    )
    setup = replace(
        result.setup,
        labels=replace(labels, experiments=samples),
        perturbations=tuple(target or "ctrl" for _, target in GUIDES),
    )
    details = replace(
        result.details.stored(),
        responses=responses((1, 0, -1.0), (1, 1, -0.6), (1, 3, 0.4), (1, 4, -0.5), (3, 1, -2.0), (3, 3, 1.2)),
    )
    targets = [Target(k, i, True, size, 0.1, 1e-6 if size < 0 else 0.5, size < 0) for k, i, size in moved]
    return replace(result, setup=setup, details=details), [*targets, Target(3, 4, False, 1, 0.1, 1e-4, True)]


@pytest.fixture(scope="module")
def screen(guided):
    result = as_screen(with_posterior(guided[0], targets=guided[1]), 3)
    return replace(result, details=replace(result.details, responses=guided[0].details.responses))


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr("latentcd.results.screen_guides.MOST_FOR_ALL_PAIRS", 3)


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return [text.get_text() for text in (*ax.texts, *ax.get_xticklabels(), *ax.get_yticklabels())]


def test_guides_come_first_then_responses_then_what_is_direct(screen, tmp_path):
    summary = screen.summary()
    assert [section.title for section in summary.sections[1:6]] == [
        "Which guides worked: 3 of 5",
        "What each perturbation moved: 4 changes beyond the targets",
        "Direct effects found: 3",
        "Total effects found, by all paths together: 4",
        "Pairs that share a hidden cause: 1",
    ]
    assert "by a median of -2 standard deviations" in summary
    assert "No change was detected for 'a2', 'c1'." in summary
    assert "1 of 3 targets had no guide that worked: 'c'." in summary
    assert "1 off-target hit: 'b1' on '$y_$'." in summary
    assert summary.sections[4].table[["cause", "effect", "direct"]].to_numpy().tolist() == [
        ["a", "x", "not detected"]
    ]
    screen.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall('<h2 id="(.*?)"', page)[:4] == ["guides", "responses", "graph", "findings"]
    assert "&lt;b&gt; -" in page
    assert "<td><b></td>" not in page


def test_a_row_for_each_perturbation(screen):
    table = screen.perturbations
    assert table.drop(columns="largest").to_numpy().tolist() == [
        ["a", "a", 2, 1, 2000, 1, 2],
        ["<b>", "<b>", 2, 2, 2000, 1, 0],
        ["c", "c", 1, 0, 1000, 0, 0],
    ]
    assert re.findall(r"(\S+) [+-]", table["largest"][0]) == ["<b>", "$y_$", "x"]


def test_without_tests_of_targets_guides_are_judged_together(guided):
    result = guided[0]
    assert "Which perturbations worked: 2 of 3" in result.summary()
    assert result.perturbations["worked"].tolist() == [pd.NA, pd.NA, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_every_picture_of_a_screen(kind, screen):
    shown = " ".join(texts(screen.plot(kind, ax=Figure())))
    assert {"guides": "b2", "responses": "$y_$"}.get(kind, "x") in shown


def test_a_heat_map_of_a_screen_holds_the_standardised_effects(screen):
    ax = screen.plot("edge_heatmap", ax=Figure())
    axes = ([label.get_text() for label in labels] for labels in (ax.get_yticklabels(), ax.get_xticklabels()))
    cells = pd.DataFrame(ax.images[-1].get_array().filled(0), *axes)
    assert cells.loc["a", "<b>"] == pytest.approx(0.8 / np.sqrt(1.64), rel=1e-6)
    assert np.count_nonzero(cells) == 3


def test_the_strongest_part_has_every_link_among_its_variables():
    names = [f"v{i}" for i in range(62)]
    edges = dict.fromkeys(pairwise(names), 0.3) | {("v20", "v21"): 2.0, ("v20", "v22"): 0.2}
    edges |= dict.fromkeys(zip(names[30:], names[33:], strict=False), 0.25)
    result = exact_result(lcd.LinearSEM(edges, {("v19", "v21"): 0.3}, variables=names), 100_000)
    assert strongest(result, result.edges, 1)[["cause", "effect"]].to_numpy().tolist() == [["v20", "v21"]]
    for most_variables, most_links in ((6, 30), (20, 8), (24, 32)):
        part = strongest_part(result, most_variables, most_links)
        assert {"v20", "v21"} <= set(part.variables)
        assert len(part.variables) <= most_variables
        assert len(part.edges) + len(part.confounders) <= most_links
        expected = {pair for pair in edges if set(pair) <= set(part.variables)}
        assert set(zip(part.edges["cause"], part.edges["effect"], strict=True)) == expected
    assert "The strongest part: 24 of 62 variables" in " ".join(texts(result.plot("graph", ax=Figure())))


@pytest.mark.parametrize("kind", ["auto", "graph"])
def test_no_finding_is_said_in_words(kind):
    result = lcd.discover([lcd.LinearSEM({}, variables=list(range(60))).exact(randomized=[0])], method="iv")
    ax = result.plot(kind, ax=Figure())
    assert not ax.images
    assert "No direct effect or confounded pair was found among 60 variables" in texts(ax)[0]


@pytest.mark.parametrize("which", ["screen", "flawed", "partial"])
def test_a_result_saved_with_only_its_findings(which, request, large, tmp_path):
    result = request.getfixturevalue(which)
    result.save(tmp_path / "result.json", all_pairs=False)
    assert json.loads((tmp_path / "result.json").read_text())["version"] == 3
    lcd.load(tmp_path / "result.json").save(tmp_path / "again.json")
    loaded = lcd.load(tmp_path / "again.json")
    for table in ("edges", "confounders", "undetermined", "gaps", "total_found", "total_only", "checks"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table))
    assert loaded.to_dot() == result.to_dot()
    assert loaded.summary().sections[0] == result.summary().sections[0]
    a, b = result.variables[:2]
    assert loaded.effect(a, b) == result.effect(a, b)
    for ask in (
        lambda: loaded.tests,
        lambda: loaded.total_effects,
        lambda: loaded.links,
        lambda: loaded.predict({a: 1}),
        lambda: loaded.paths(a, b),
        loaded.hidden_causes,
    ):
        with pytest.raises(ValueError, match="saved with only those of its findings"):
            ask()


def test_an_undetected_effect_that_was_not_saved_is_not_zero(screen, tmp_path):
    screen.save(tmp_path / "result.json", all_pairs=False)
    loaded = lcd.load(tmp_path / "result.json")
    with pytest.raises(ValueError, match=r"'c' on 'x' \(not detected\) needs"):
        loaded.effect("c", "x")
    assert "nan" not in loaded.explain("c", "x")
    pd.testing.assert_frame_equal(loaded.likely_links(), screen.likely_links())
    assert loaded.summary() == screen.summary()
    loaded.report(tmp_path / "report.html")


@pytest.mark.parametrize("name", ["version_3.json", "version_3_findings.json"])
def test_format_version_3_still_loads(name):
    """Both were saved from the fixture `screen`. Never remake them."""
    result = lcd.load(Path(__file__).with_name("saved") / name)
    assert result.readouts == ("x", "$y_$")
    assert result.effect("<b>", "x").estimate == pytest.approx(-0.6)
    assert result.confounders["covariance"].tolist() == [pytest.approx(0.4)]
    assert "Which guides worked: 3 of 5" in result.summary()


@pytest.mark.parametrize("method", ["screen", "joint", "iv"])
def test_readouts_and_replicates_under_every_method(method, tmp_path):
    """Two unlabelled experiments shift a. The knowledge speaks of the readout x, and not of y."""
    edges = {("a", "b"): 0.8, ("b", "x"): -0.7, ("a", "y"): 0.9}
    model = lcd.LinearSEM(edges, variables=list("abcdefghxy"))
    study = model.run([{}, *({"shifted": name} for name in "aabcdefgh")], 500, rng=0)
    knowledge = lcd.Knowledge(forbidden=[("a", "x")])
    result = lcd.discover(study, method=method, readouts=["y", "x"], knowledge=knowledge)
    result.save(tmp_path / "result.json")
    for each in (result, lcd.load(tmp_path / "result.json")):
        assert set(each.readouts) == {"x", "y"}
        table = each.perturbations.head(2)
        assert table[["perturbation", "experiments"]].to_numpy().tolist() == [["a", 2], ["b", 1]]
        assert (table["raised"] + table["lowered"]).tolist() == [3, 1]
        assert each.summary().sections[1].title.startswith("Which")
        assert each.predict({"a": 1.0}).means.loc["y", "mean"] == pytest.approx(0.9, abs=0.15)
        for ask in (lambda: each.effect("x", "a"), lambda: each.predict({"x": 0})):  # noqa: B023
            with pytest.raises(ValueError, match="'x' is a readout"):
                ask()


def test_what_single_rows_cannot_test_is_not_reported_as_none_found():
    model = lcd.LinearSEM.random(40, rng=0)
    knock_outs = [model.sample(1, clamped={name: -8.0}, rng=k + 1) for k, name in enumerate(model.variables)]
    result = lcd.discover([model.sample(1, rng=0), *knock_outs], method="screen")
    summary = result.summary()
    assert "Pairs that share a hidden cause: none could be tested" in summary
    assert "were looked for" not in summary
    assert "nan" not in result.explain(*model.variables[:2])
    assert set(result.perturbations["perturbation"]) == set(model.variables)
