import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import latentcd as lcd
from latentcd.cli import main
from latentcd.designs import fixed
from latentcd.theorems import checks, recovery, validation
from latentcd.theorems.check import ASSUMING, assuming, misprint

MODULES = ("correlation_bounds", "linear_algorithms", "printed_designs")
LINEAR = [c.name for c in checks() if c.test.__module__.endswith(MODULES)]


def surprises(*names):
    return {
        outcome.name: outcome.verdict for outcome in lcd.validate(names).outcomes if not outcome.as_expected
    }


def test_every_linear_check_has_its_expected_verdict():
    report = lcd.validate(LINEAR)
    assert report.ok, report
    assert set(report.to_frame()["verdict"]) == {"confirmed", "false", "misprint", ASSUMING}


@pytest.mark.parametrize(
    "fault",
    [
        lambda edges: edges.assign(estimate=edges["estimate"] * (1 + 1e-6)),
        lambda edges: edges.rename(columns={"cause": "effect", "effect": "cause"}),
        lambda edges: edges.iloc[1:],
    ],
    ids=["biased", "reversed", "blind"],
)
def test_a_broken_estimator_is_caught(monkeypatch, fault):
    def broken(study, **options):
        result = lcd.discover(study, **options)
        vars(result)["edges"] = fault(result.edges)
        return result

    monkeypatch.setattr(recovery, "discover", broken)
    names = ["six-sets-edges", "linear-all-instruments", "paths-edges"]
    assert surprises(*names) == dict.fromkeys(names, "false")


def test_a_plan_that_is_too_long_is_caught(monkeypatch):
    whole = fixed.groups_of
    monkeypatch.setattr(fixed, "groups_of", lambda design: whole(np.vstack([design, design[:1]])))
    assert surprises("codes-floor", "open-question") == {"codes-floor": "false", "open-question": "false"}


@pytest.mark.parametrize(
    ("first", "second", "slip", "conditional"),
    [
        (True, True, "confirmed", "confirmed"),
        (True, False, "confirmed", ASSUMING),
        (False, True, "misprint", "false"),
        (False, False, "false", "false"),
    ],
)
def test_a_verdict_follows_from_both_readings(first, second, slip, conditional):
    assert misprint((first, ""), (second, ""))[0] == slip
    assert assuming((first, ""), (second, ""))[0] == conditional


def test_checks_are_chosen_by_name_or_number():
    assert lcd.validate("3.3.15").to_frame()["verdict"].tolist() == ["false", "confirmed"]
    with pytest.raises(ValueError, match="Did you mean 'cantor-sets'"):
        lcd.validate("cantor")


def test_the_exit_status_says_whether_the_verdicts_are_the_expected_ones(monkeypatch):
    done = CliRunner().invoke(main, ["validate", "--json", "paths-pearson"])
    (outcome,) = json.loads(done.stdout)["checks"]
    assert (done.exit_code, outcome["verdict"]) == (0, ASSUMING)
    assert "0.077" in outcome["evidence"]
    crashing = replace(checks()[0], test=lambda: 1 / 0, expected="false")
    monkeypatch.setattr(validation, "checks", lambda: [crashing])
    failed = CliRunner().invoke(main, ["validate"])
    assert failed.exit_code == 1
    assert "ZeroDivisionError" in failed.stdout
