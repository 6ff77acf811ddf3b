"""Panels, tables and sensitivity from files and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import latentcd as lcd
from latentcd.cli import main

DESIGN = """
data = "cases.csv"
variables = ["x", "y"]
instruments = { judge = "x" }
controls = ["filed"]
categorical = ["judge", "town"]
cluster = ["town", "office"]
"""


@pytest.fixture
def cases(tmp_path):
    rng = np.random.default_rng(0)
    judge, town, office, days = rng.integers([[6], [50], [30], [300]], size=(4, 900))
    hidden, a, b = rng.standard_normal((3, 900))
    x = judge % 3 + town % 4 + hidden + a
    table = pd.DataFrame({"judge": judge, "town": town, "office": office, "x": x, "y": 0.5 * x + hidden + b})
    table["filed"] = pd.to_datetime(days, unit="D")
    table.to_csv(tmp_path / "cases.csv", index=False)
    (tmp_path / "study.toml").write_text(DESIGN)
    study = lcd.Experiment(
        table.astype({"judge": "category", "town": "category"}), instruments={"judge": "x"}
    )
    return lcd.discover(study, ["x", "y"], ["filed", "town"], cluster=["town", "office"])


def run(*arguments):
    return CliRunner().invoke(main, ["discover", *map(str, arguments)], catch_exceptions=False)


def test_a_design_file_gives_the_librarys_table_and_curve(cases, tmp_path):
    asked = ["--equation", "y", "--effect", "x", "y", "--sensitivity", "x", "y"]
    found = json.loads(run(tmp_path / "study.toml", *asked, "--json", "--out", tmp_path / "out").stdout)
    table = pd.DataFrame(found["equation"]).set_index(["term", "statistic"])
    np.testing.assert_allclose(table, cases.equation("y"), rtol=1e-7)
    np.testing.assert_allclose(
        pd.DataFrame(found["sensitivity"]), cases.sensitivity("x", "y").table, atol=1e-7
    )
    assert found["effects"][1]["estimate"] == pytest.approx(cases.effect("x", "y").estimate)
    assert (tmp_path / "out" / "equation.tex").read_text() == cases.equation("y").to_latex()
    assert (tmp_path / "out" / "sensitivity.png").read_bytes().startswith(b"\x89PNG")


def test_the_answers_follow_the_summary_and_a_slip_is_named(cases, tmp_path):
    assert run(tmp_path / "study.toml", "--equation", "y").stdout.endswith(f"{cases.equation('y')!r}\n")
    refused = run(tmp_path / "study.toml", "--effect", "x", "Y")
    assert refused.exit_code
    assert "Did you mean 'y'" in refused.stderr
