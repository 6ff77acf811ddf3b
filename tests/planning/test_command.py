import json

import pandas as pd
import pytest
from click.testing import CliRunner

import latentcd as lcd
from latentcd.cli import main


def run(*words):
    return CliRunner().invoke(main, ["plan", *map(str, words)])


def answer(*words):
    return json.loads(run(*words, "--json").stdout)


def test_it_prints_and_writes_the_librarys_plan(tmp_path):
    assert run(12, "--max-targets", 3).stdout.strip() == str(lcd.plan(12, max_targets=3))
    assert run("=1+1,b", "c", "--out", tmp_path).exit_code == 0
    assert pd.read_csv(tmp_path / "plan.csv")["target"].tolist() == ["'=1+1", "b", "c"]


def test_it_takes_what_was_done_and_what_is_known():
    words = ["a,b,y", "--kind=shifted", "--done=a", "--done-passive", "--tier=a,b", "--tier=y"]
    assert answer(*words)["targets"] == [["b"]]
    checked = answer(*words, "--check")
    assert not checked["complete"]
    assert checked["edges"] == [{"cause": "a", "effect": "b"}]


def test_it_reads_a_study(tmp_path):
    CliRunner().invoke(main, ["simulate", "--variables", "4", "--out", str(tmp_path)])
    assert answer("--study", tmp_path / "study.toml")["targets"] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "Name the variables"), (["a", "b", "--off-limits", "B"], "--off-limits names 'B'"), ([1], "2 to")],
)
def test_bad_input_gets_a_sentence(words, message):
    refused = run(*words)
    assert refused.exit_code != 0
    assert message in refused.stderr
