"""Screening selects regressors for the one two-stage least squares, and size decides nothing else."""

import numpy as np
import pandas as pd
import pytest

import latentcd as lcd
from latentcd.estimators.two_stage import screening

MODEL = lcd.LinearSEM.random(8, degree=2, rng=0)
DESIGNS = {
    kind: [{}, *({kind: name} for name in MODEL.variables)] for kind in ("randomized", "clamped", "shifted")
} | {"instruments": [{"instruments": {f"z_{name}": name for name in MODEL.variables}}]}
every_design = pytest.mark.parametrize("design", DESIGNS)


def fitted(design, **options):
    return lcd.discover(MODEL.run(DESIGNS[design], 2000, rng=0), method="iv", **options).estimate


@every_design
def test_screening_that_keeps_every_cause_is_the_full_fit(design, monkeypatch):
    full = fitted(design)
    monkeypatch.setattr(screening, "MOST_UNSCREENED", 0)
    monkeypatch.setattr(screening.Candidates, "z", lambda self, effect, kept: np.full(len(kept), np.inf))
    selected = fitted(design)
    assert not full.screened
    assert not selected.screened
    for name in ("estimate", "std_error", "p_value"):
        assert getattr(selected.edges, name) == pytest.approx(getattr(full.edges, name), nan_ok=True)


@every_design
def test_a_cause_that_is_added_back_has_its_estimate_and_error_of_the_full_fit(design, monkeypatch):
    full = fitted(design, cov_type="classical").edges
    monkeypatch.setattr(screening, "MOST_UNSCREENED", 8 * 6)
    monkeypatch.setattr(screening.Candidates, "stepwise", lambda self, effect, start, held, *_: held)
    estimate = fitted(design, cov_type="classical")
    added = np.isclose(estimate.edges.estimate, full.estimate, rtol=1e-9, atol=0)
    assert estimate.screened
    assert added.any(1).all()
    # Its error is that of the equation without it, which differs by the order of its coefficient.
    small = added & (abs(full.statistic) < 2)
    assert estimate.edges.std_error[small] == pytest.approx(full.std_error[small], rel=0.05)


@pytest.mark.parametrize("count", [300, 301])
def test_a_mediation_is_identified_among_any_number_of_outcomes(count):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(600, count)))
    rows[1] += rows[0]
    rows[2] += 0.5 * rows[1]
    others = list(range(3, count))
    knowledge = lcd.Knowledge(tiers=[0, 1, 2, others], unconfounded=[(1, 2)])
    result = lcd.discover([lcd.Experiment(rows, randomized=[0])], knowledge=knowledge)
    assert 0.5 in result.effect(1, 2).confidence_set
