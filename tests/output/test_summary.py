"""The summary leads with what was learned, and claims no more than was tested."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import latentcd as lcd
from latentcd.cli import main

TRIAL = lcd.LinearSEM({("t", "y1"): 0.7, ("t", "y2"): 0.4}, variables=["t", "y1", "y2", "y3"])
CHAIN = lcd.LinearSEM({("a", "b"): 0.7, ("b", "c"): 0.6, ("c", "d"): 0.5})


def section(result, title):
    return next(" ".join(part.lines) for part in result.summary().sections if part.title.startswith(title))


def test_a_trial_with_several_outcomes_shows_its_total_effects():
    result = lcd.discover(TRIAL.exact(randomized="t", n=300), method="iv")
    assert result.total_only[["effect", "estimate"]].to_numpy().tolist() == [
        ["y1", pytest.approx(0.7)],
        ["y2", pytest.approx(0.4)],
    ]
    summary = result.summary()
    assert summary.startswith("In short\n  Found 2 total effects")
    assert summary.index("Total effects found") < summary.index("Direct effects found: 0")


def test_a_screen_with_no_direct_effect_is_pictured_by_its_total_effects(tmp_path):
    model = lcd.LinearSEM(
        {("t", "y0"): 0.7, ("t", "y5"): -0.6}, variables=["t", *(f"y{k}" for k in range(9))]
    )
    result = lcd.discover(model.exact(randomized="t", n=300), method="iv")
    assert [label.get_text() for label in result.plot(ax=Figure()).get_yticklabels()] == ["t → y5", "t → y0"]
    assert "may pass through 'y0', 'y1', 'y2', 'y3', 'y4', 'y5', 'y6', 'y7' and 1 more" in result.summary()
    result.report(tmp_path / "report.html")
    assert "Heat map" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_wide_study_writes_its_significant_total_effects(tmp_path, monkeypatch):
    monkeypatch.setattr("latentcd.results.screen_guides.MOST_FOR_ALL_PAIRS", 2)
    TRIAL.sample(300, randomized="t", rng=0).data.to_csv(tmp_path / "trial.csv", index=False)
    arguments = [
        "discover",
        str(tmp_path / "trial.csv"),
        "--randomized",
        "t",
        "--json",
        "--out",
        str(tmp_path),
    ]
    run = CliRunner().invoke(main, arguments)
    assert pd.read_csv(tmp_path / "total_effects.csv")["effect"].tolist() == ["y1", "y2"]
    assert pd.read_csv(tmp_path / "total_only.csv")["effect"].tolist() == ["y1", "y2"]
    assert len(json.loads(run.stdout)["total_only"]) == 2
    assert "--all-pairs gives every pair" in run.stderr


def test_the_experiment_suggested_settles_the_most():
    def run(targets):
        return lcd.discover(CHAIN.run_exact([{}, *({"shifted": name} for name in targets)]), method="iv")

    result = run("ad")
    text = section(result, "Undetermined")
    assert "No experiment moves 'b', 'c' while leaving the effect free" in text
    left = {name: len(run("ad" + name).undetermined) for name in "abcd"}
    (suggested,) = (name for name in left if f"intervention on {name!r} alone" in text)
    assert left[suggested] == min(left.values()) < len(result.undetermined)


def test_a_passive_experiment_is_suggested_where_pairs_are_never_free_together():
    study = CHAIN.run_exact([{"randomized": [*"abcd".replace(name, "")]} for name in "abcd"])
    assert (
        "A passive experiment would help most: it bears directly on 6 of the 6"
        in lcd.discover(study, method="iv").summary()
    )


def test_responses_count_as_tested_only_where_a_target_is_repeated():
    def fit(targets):
        study = CHAIN.run([{}, *({"shifted": name} for name in targets)], 200, rng=0)
        return section(lcd.discover(study, method="iv"), "Fit of the model")

    assert "Not tested: that the responses to the interventions agree." in fit("abcd")
    assert "cannot show an off-target hit" in fit("abcd")
    assert "Tested: that the responses to the interventions agree (in " in fit("abcda")
    assert "cannot show" not in fit("abcdabcd")
