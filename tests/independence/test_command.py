import json

import pandas as pd
import pytest
from click.testing import CliRunner

import latentcd as lcd
from latentcd.cli import main

READING = ["--condition", "arm", "--baseline", "ctrl", "--kind", "randomized"]


@pytest.fixture
def table(tmp_path):
    model = lcd.LinearSEM({("x", "y"): 0.8, ("y", "z"): 0.7})
    passive, moved = model.run([{}, {"randomized": "z"}], 1000, rng=0)
    path = tmp_path / "data.csv"
    pd.concat([passive.data.assign(arm="ctrl"), moved.data.assign(arm="z")]).to_csv(path, index=False)
    return str(path)


def test_the_command_names_the_next_experiment(table, tmp_path):
    run = CliRunner().invoke(
        main, ["independence", table, *READING, "--json", "--out", str(tmp_path / "out")]
    )
    answer = json.loads(run.stdout)
    assert answer["edges"] == [{"cause": "y", "effect": "z"}]
    assert (answer["known"], answer["next_targets"]) == (False, ["x"])
    assert len(pd.read_csv(tmp_path / "out" / "undetermined.csv")) == 2


def test_the_command_obeys_knowledge(table):
    run = CliRunner().invoke(main, ["independence", table, *READING, "--forbid", "y,x", "--search", "ges"])
    assert "assumes no confounders" in run.stdout
    assert "x -> y\n  y -> z" in run.stdout


def test_the_command_refuses_clusters(table):
    run = CliRunner().invoke(main, ["independence", table, *READING, "--cluster", "x"])
    assert run.exit_code != 0
    assert "--cluster" in run.stderr
