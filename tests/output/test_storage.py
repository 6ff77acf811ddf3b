"""Saving and loading, and the writing that all outputs go through."""

import io
import json
import re
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import latentcd as lcd
from latentcd.estimators.estimate import Check, Status
from latentcd.results import storage, writing
from latentcd.results.storage import codecs, schema

SAVED = Path(__file__).with_name("saved")
RECORDS = [entry for entry in vars(schema).values() if isinstance(entry, codecs.Record)]
TABLES = ("edges", "confounders", "undetermined", "total_effects", "tests", "diagnostics", "checks")


def reloaded(result, folder):
    result.save(folder / "result.json")
    return lcd.load(folder / "result.json")


def assert_same(loaded, result):
    for table in TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table), check_exact=True)
    pd.testing.assert_series_equal(loaded.reliability, result.reliability)
    assert (loaded.summary(), loaded.tiers, loaded.to_dot()) == (
        result.summary(),
        result.tiers,
        result.to_dot(),
    )
    assert loaded.explain(*result.variables[:2]) == result.explain(*result.variables[:2])


def test_awkward_names_and_partial_designs(awkward, partial, tmp_path):
    assert_same(reloaded(awkward, tmp_path), awkward)
    assert_same(reloaded(partial, tmp_path), partial)


@pytest.mark.parametrize("method", ["joint", "iv", "paths"])
@pytest.mark.parametrize("most", [0, 10**6], ids=["packed", "spelled out"])
def test_a_loaded_result_does_all_that_the_original_does(method, most, tmp_path, monkeypatch):
    monkeypatch.setattr(codecs, "MOST_SPELLED_OUT", most)
    model = lcd.LinearSEM({(0, ("a", 1)): 0.8, (("a", 1), 2.5): 0.6}, {(0, 2.5): 0.4})
    study = model.run([{}, *({"shifted": [name]} for name in model.variables)], 200, rng=0)
    result = lcd.discover(study, method=method, knowledge=lcd.Knowledge(forbidden=[(2.5, 0)]))
    loaded = reloaded(result, tmp_path)
    assert_same(loaded, result)
    assert loaded.effect(0, ("a", 1)) == result.effect(0, ("a", 1))
    assert repr(loaded.predict({0: 1.0})) == repr(result.predict({0: 1.0}))
    assert loaded.plot(ax=Figure()).texts
    assert_same(reloaded(loaded, tmp_path), result)


def test_an_unbounded_confidence_set_is_strict_json(tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["x", "y", "z"])
    result = lcd.discover([lcd.Experiment(data, instruments={"z": "x"})])
    assert reloaded(result, tmp_path).effect("x", "y").ci_high == np.inf
    json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)


def test_format_version_1_still_loads():
    """The file was saved from exact moments of x -> y (0.5) with error covariance 0.3. Never remake it."""
    result = lcd.load(SAVED / "version_1.json")
    assert result.effect("x", "y").estimate == pytest.approx(0.5)
    assert result.confounders["covariance"].tolist() == [pytest.approx(0.3)]
    assert len(result.tests)
    assert "Direct effects found: 1" in result.summary()
    assert "x" in result.explain("x", "y")
    assert "y" in repr(result.predict({"x": 2.0}))


@pytest.mark.parametrize("name", ["joint", "weak", "paths_packed", "partial"])
def test_version_1_gives_the_tables_that_its_own_release_gave(name, tmp_path):
    """Release 0.1.0 wrote these files and printed their tables. Never remake them."""
    result = lcd.load(SAVED / f"version_1_{name}.json")
    for table, text in json.loads((SAVED / "version_1_tables.json").read_text())[name].items():
        now = (
            result.predict({result.variables[0]: 1.0}).means
            if table == "prediction"
            else getattr(result, table)
        )
        then = pd.read_csv(io.StringIO(text))
        now = pd.read_csv(io.StringIO(now[then.columns].to_csv(index=False)))
        pd.testing.assert_frame_equal(now, then, check_dtype=False, rtol=1e-7, atol=1e-12)
    assert_same(reloaded(result, tmp_path), result)
    result.report(tmp_path / "report.html")


def test_format_version_2_still_loads():
    """Saved from samples of x -> y (0.8) -> z, with a posterior written by hand. Never remake it."""
    result = lcd.load(SAVED / "version_2.json")
    assert result.edges[["cause", "effect", "basis"]].to_numpy().tolist() == [
        ["x", "y", "design"],
        ["y", "z", "sparsity"],
    ]
    assert result.effect("x", "y").estimate == pytest.approx(0.8, abs=0.1)
    assert result.outliers.to_numpy().tolist() == [["2", 7, "z", 99]]
    assert result.reliability.tolist() == [1, 0.8, 1]
    assert result.targets["variable"].tolist() == ["x", "y", "z"]
    assert "batch offsets (0.1 s.d.)" in result.summary()
    assert "y" in repr(result.predict({"x": 2.0}))


def test_a_posterior_comes_back(flawed, tmp_path):
    loaded = reloaded(flawed, tmp_path)
    assert_same(loaded, flawed)
    assert loaded.targets.equals(flawed.targets)
    np.testing.assert_equal(asdict(loaded.estimate.posterior), asdict(flawed.estimate.posterior))


def test_the_schema_holds_every_field_and_every_decision():
    for record in RECORDS:
        saved = {attribute for attribute, _ in record.keys.values()}
        built = {schema.CHECK: Check, schema.RESULT: lcd.Result}.get(record, record.build)
        assert saved == {part.name for part in fields(built)} - {"inputs"}, built
    decisions = set(Status) - {Status.IDENTIFIED}
    assert len({schema.DECISIONS[status] for status in decisions}) == len(decisions)


def test_the_docs_list_every_key_and_word():
    page = (Path(__file__).parents[2] / "docs" / "output.md").read_text(encoding="utf-8")
    quoted = re.findall("`([^`]+)`", page.partition("## Saving and loading")[2].replace("```", ""))
    listed = {word.strip('" ') for text in quoted for word in text.split(",")}
    assert {key for record in RECORDS for key in record.keys} | {*schema.DECISIONS.values()} <= listed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"version":2', '"version":4'), "format version 4.*upgrade"),
        (lambda text: text[:500], "cut short"),
        (lambda text: '{"edges": []}', "not a saved result"),
        (lambda text: text.replace('"not moved"', '"Popen"'), "damaged.*Popen"),
        (lambda text: text.replace('"variances":', '"other":'), "damaged.*variances"),
    ],
)
def test_other_files_are_refused(change, message, partial, tmp_path):
    (tmp_path / "result.json").write_text(change(storage.as_json(partial)))
    with pytest.raises(ValueError, match=message):
        lcd.load(tmp_path / "result.json")


def test_an_input_is_not_replaced_under_any_name(tmp_path):
    data = lcd.LinearSEM({("x", "y"): 1}).sample(50, randomized="x", rng=0).data
    data.to_csv(source := tmp_path / "data.csv")
    (link := tmp_path / "link.json").symlink_to(source)
    before, result = source.read_bytes(), lcd.discover(lcd.read_study(source, randomized="x"))
    for write, path in ((result.save, source), (result.save, link), (result.report, source)):
        with pytest.raises(ValueError, match="would replace an input"):
            write(path)
    assert source.read_bytes() == before


def test_ctrl_c_leaves_what_was_there(tmp_path, monkeypatch):
    def interrupt(table):
        raise KeyboardInterrupt

    (tmp_path / "a.txt").write_text("old")
    monkeypatch.setattr(writing, "as_csv", interrupt)
    with pytest.raises(KeyboardInterrupt):
        writing.write_files({tmp_path / "a.txt": "new", tmp_path / "b.csv": pd.DataFrame()})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "a.txt").touch(mode=0o600)
    writing.write_files({path: "new"})
    assert (path.read_text(), path.stat().st_mode & 0o077) == ("new", 0)


def test_formulas_stay_text_in_csv(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@a", "-x", "a\r=b", "β", 3], "value": -1.5})
    writing.write_files({tmp_path / "a.csv": table})
    read = pd.read_csv(tmp_path / "a.csv")
    assert read["'=name"].tolist() == ["'=1+1", "'@a", "'-x", "a\r=b", "β", "3"]
    assert (read["value"] == -1.5).all()
