"""The simulator of counts, against the moments of its stated law."""

import numpy as np
import pytest

import latentcd as lcd
from latentcd.simulation import simulate_counts

MODEL = lcd.LinearSEM(edges={("a", "b"): 0.5})


def test_a_working_guide_multiplies_its_target_and_the_effect_follows():
    screen = simulate_counts(
        MODEL, "a", guides=4, cells=4000, baseline_guides=1, failing=0.5, means=(8, 8), rng=0
    )
    means = screen.to_frame().groupby("guide")[["a", "b"]].mean() / 8 / np.exp(0.4**2 / 2)
    assert 0 < len(screen.failed) < 4
    for guide, row in means.iterrows():
        expected = [1, 1] if guide in ("NTg1", *screen.failed) else [0.25, 0.5]
        np.testing.assert_allclose(row, expected, rtol=0.06)


def test_overdispersion_adds_its_variance():
    screen = simulate_counts(MODEL, [], cells=2000, means=(5, 5), depth=0, overdispersion=0.3, rng=0)
    assert screen.to_frame()["a"].var() == pytest.approx(5 + 25 * (1.3 * np.exp(0.16) - 1), rel=0.05)


def test_readouts_are_effects_only():
    truth = simulate_counts(MODEL, readouts=6, cells=1, rng=0).model
    assert truth.edges["effect"].sort_values().tolist() == ["b", "r1", "r3", "r5"]
    assert set(truth.edges["cause"]) <= {"a", "b"}


def test_a_screen_with_readouts_can_be_scored(tmp_path):
    screen = simulate_counts(MODEL, readouts=6, means=(3, 30), rng=0)
    screen.write_h5ad(tmp_path / "a.h5ad")
    design = {"condition": "target", "baseline": "non-targeting", "kind": "shifted", "guide": "guide"}
    study = lcd.read_study(tmp_path / "a.h5ad", library_size="n_counts", readouts=screen.genes[2:], **design)
    assert screen.model.score(lcd.discover(study, method="screen")).edges.correct == 4
