"""Flaws are found as what they are, and do not pass for edges or hidden causes."""

import numpy as np
import pandas as pd
import pytest

import latentcd as lcd

FLAWS = {
    "clean": {},
    "batch": {"batch": 0.1},
    "response": {"response": 0.3},
    "off target": {"off_target": 0.25},
    "noise": {"reliability": 0.6},
    "damping": {"damping": 0.6},
    "outliers": {"outliers": 0.002},
    "failed": {"failed": 0.15},
    "masked": {"masked": 0.15},
    "unknown": {"unknown": 0.5},
    "missing": {"missing": 0.2},
    "unrecorded": {"unrecorded": 0.2},
}


def screen(seed, size=10, **flaws):
    model = lcd.LinearSEM.random(size, degree=3, rng=seed)
    design = [{}, *({"shifted": name} for name in model.variables)]
    study = model.run(design, [2000] + [200] * size, flaws=lcd.Flaws(**flaws), rng=seed)
    return model, study, lcd.discover(study)


@pytest.mark.parametrize("flaw", FLAWS)
def test_false_discoveries_and_coverage(flaw):
    right, false, true, covered = 0, 0, 0, []
    for seed in range(4):
        model, _, result = screen(seed, **FLAWS[flaw])
        score, truth = model.score(result), model.edges.set_index(["cause", "effect"]).coefficient
        right += score.edges.correct + score.confounders.correct
        false += score.edges.false + score.confounders.false
        true += len(model.edges) + len(model.confounders)
        found = result.edges.join(truth, on=["cause", "effect"]).dropna(subset="coefficient")
        covered += found.coefficient.between(found.ci_low, found.ci_high).tolist()
    # About 75 findings and 55 intervals: each bound is two and a half standard errors from 5% and 95%.
    assert false / (right + false) <= 0.11
    assert np.mean(covered) >= 0.87
    assert right / true >= 0.8


def test_a_clean_study_is_given_no_flaw():
    for seed in range(4):
        flaws = (result := screen(seed)[2]).estimate.posterior.flaws
        assert (flaws.batch, flaws.slopes, flaws.response.any()) == (0, 0, False)
        assert (result.reliability == 1).all()
        assert result.targets.named.all()


def test_the_size_of_batch_offsets_is_estimated_and_is_no_failed_fit():
    _, study, result = screen(0, size=14, batch=0.15)
    true = np.std(np.asarray(study.offsets) / result.setup.scale)
    assert result.estimate.posterior.flaws.batch == pytest.approx(true, rel=0.2)
    assert not result.checks.failed[0]
    assert "Batch offsets" in result.summary()


def test_total_effects_allow_for_batch_offsets():
    model, _, result = screen(1, size=14, batch=0.15)
    real = set(zip(model.total_effects.cause, model.total_effects.effect, strict=True))
    found = result.total_effects.query("q_value <= 0.05")
    assert np.mean([pair in real for pair in zip(found.cause, found.effect, strict=True)]) >= 0.9


def noisy_chain(rows=20_000):
    model = lcd.LinearSEM({("a", "b"): 0.9, ("b", "c"): 0.8, ("b", "d"): 0.7})
    rng, study = (
        np.random.default_rng(0),
        model.run([{}, *({"shifted": name} for name in "abcd")], rows, rng=0),
    )
    spread = study[0].data.b.std()
    blurred = [each.data.assign(b=each.data.b + rng.normal(0, spread / 2, rows)) for each in study]
    return model, [
        lcd.Experiment(data, shifted=each.shifted) for data, each in zip(blurred, study, strict=True)
    ]


@pytest.mark.parametrize("stated", [{}, {"b": 0.8}])
def test_noise_in_a_reading_is_estimated_or_stated(stated):
    model, study = noisy_chain()
    result = lcd.discover(study, knowledge=lcd.Knowledge(reliability=stated))
    assert model.score(result).perfect
    assert result.reliability["b"] == pytest.approx(0.8, abs=0.01)
    # Holding the true b leaves c its own error, whatever the noise in b's reading.
    assert result.predict({"b": 1}).means.loc["c", "std"] == pytest.approx(1, abs=0.03)


def test_noise_that_a_confounder_explains_as_well_is_named_as_the_alternative():
    model = lcd.LinearSEM({("a", "b"): 0.8}, {("a", "b"): -0.2})
    result = lcd.discover(model.run_exact([{}, {"shifted": "a"}, {"shifted": "b"}]))
    assert result.confounders.alternative.tolist() == ["noise in 'a'"]
    assert (result.reliability == 1).all()


def test_unnamed_targets_are_found():
    true, found = set(), set()
    for seed in range(4):
        _, study, result = screen(seed, off_target=0.2, unknown=0.3)
        for table, hits in ((study.targets, true), (result.targets, found)):
            hits |= {
                (seed, str(row.experiment), row.variable) for row in table.query("not named").itertuples()
            }
    assert len(true & found) >= 0.8 * len(true)
    assert len(found - true) <= 0.1 * len(found)


def test_a_masked_target_gives_no_edge_of_the_wrong_sign():
    model = lcd.LinearSEM({("a", "b"): 0.8, ("b", "c"): 0.7, ("b", "d"): -0.6})
    study = model.run([{}, *({"shifted": {name: -2}} for name in "abcd")], 1000, rng=0)
    study[2] = lcd.Experiment(study[2].data.assign(b=lambda table: table.b + 2.5), shifted="b")
    result = lcd.discover(study)
    assert model.score(result).perfect
    assert result.effect("b", "c").estimate == pytest.approx(0.7, abs=0.1)
    assert result.targets.query("masked").variable.tolist() == ["b"]


def test_an_edge_that_its_own_intervention_contradicts_is_not_reported():
    # Two replicates agree that knocking a down leaves b where it was, though b follows a in every experiment.
    model = lcd.LinearSEM({("z", "a"): 0.8, ("a", "b"): 0.7})
    study = model.run([{}, *({"shifted": {name: -2}} for name in "zaab")], 2000, rng=0)
    for k in (2, 3):
        study[k] = lcd.Experiment(study[k].data.assign(b=lambda table: table.b + 1.4), shifted="a")
    result = lcd.discover(study)
    assert result.effect("a", "b").decision != "found"


def test_one_mistyped_cell_changes_no_finding():
    model = lcd.LinearSEM({("a", "b"): 0.6, ("b", "c"): 0.5}, {("a", "c"): 0.5})
    study = model.run([{}, *({"randomized": name} for name in "abc")], 200, rng=0)
    study[1].data.loc[7, "c"] = 99
    result = lcd.discover(study)
    assert model.score(result).perfect
    pd.testing.assert_frame_equal(
        result.outliers[["row", "column"]], pd.DataFrame({"row": [7], "column": ["c"]}), check_dtype=False
    )
