"""`--out` leaves one run's files in its folder, and loses nothing of anyone else's."""

import pytest
from click.testing import CliRunner

import latentcd as lcd
from latentcd import discovery
from latentcd.cli import main

MODEL = lcd.LinearSEM({("x", "y"): 0.8})
DESIGN = ["--baseline", "ctrl", "--kind", "randomized"]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def shown(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    study = MODEL.run([{}, {"randomized": "x"}, {"randomized": "y"}], 80, rng=0)
    for label, experiment in zip(["ctrl", "x", "y"], study, strict=True):
        experiment.data.to_csv(folder / f"{label}.csv", index=False)
    return folder


@pytest.fixture
def no_fit(monkeypatch):
    monkeypatch.setattr(discovery, "discover", lambda *_, **__: pytest.fail("The fit began."))


def test_a_rerun_among_the_data_replaces_all_of_the_earlier_run(data):
    own = shown(data)
    assert run("discover", data, *DESIGN, "--out", data, "--method", "joint").exit_code == 0
    assert "links.csv" in shown(data)
    (data / "targets.csv").rename(data / "targets.kept")
    done = run("discover", *data.glob("*.csv"), *DESIGN, "--out", data, "--method", "iv")
    assert done.exit_code == 0, done.stderr
    assert "links.csv" not in shown(data)
    assert "targets.kept" in shown(data)
    assert own.items() <= shown(data).items()
    assert lcd.load(data / "result.json").method == "iv"


def test_someone_elses_file_stops_the_run_before_the_fit(data, tmp_path, no_fit):
    (tmp_path / "report.html").write_text("mine")
    done = run("discover", data, *DESIGN, "--out", tmp_path)
    assert "already has 'report.html'" in done.stderr
    assert "--overwrite" in done.stderr
    assert (tmp_path / "report.html").read_text() == "mine"


def test_an_edited_file_is_neither_replaced_nor_removed_unasked(tmp_path):
    plan = ["plan", "a", "b", "--out", tmp_path]
    assert run(*plan).exit_code == run(*plan).exit_code == 0
    written = (tmp_path / "plan.csv").read_bytes()
    (tmp_path / "plan.csv").write_bytes(written + b"done on Monday")
    assert "already has 'plan.csv'" in run(*plan).stderr
    assert run(*plan, "--check", "--done", "a").exit_code == 0
    assert (tmp_path / "plan.csv").read_bytes().endswith(b"Monday")
    assert run(*plan, "--overwrite").exit_code == 0
    assert (tmp_path / "plan.csv").read_bytes() == written
    assert set(shown(tmp_path)) == {"plan.csv", "undetermined.csv"}


def test_one_command_does_not_replace_anothers_files(data, tmp_path, no_fit):
    run("plan", "a", "b", "--out", tmp_path)
    assert "already has 'undetermined.csv'" in run("discover", data, *DESIGN, "--out", tmp_path).stderr


def test_a_folder_that_cannot_be_made_is_found_before_the_fit(data, no_fit):
    assert "Cannot write to" in run("discover", data, *DESIGN, "--out", data / "x.csv" / "new").stderr
