from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.assessment import specification
from latentcd.study.experiment import KINDS

EDGES = {("a", "b"): 0.7, ("b", "c"): -0.6, ("a", "d"): 0.5}
MODEL = lcd.LinearSEM(EDGES, {("b", "d"): 0.4})


def singles(kind, names="abcd"):
    return [{}] + [{kind: [name]} for name in names]


def checks(study, **options):
    return lcd.discover(study, method="iv", **options).checks


def blamed(table):
    failed = table[table["failed"]].iloc[1:]
    return set(zip(failed["experiment"], failed["variable"], strict=True))


def with_data(experiment, data):
    return lcd.Experiment(data, name=experiment.name, **{kind: getattr(experiment, kind) for kind in KINDS})


def off_target(seed=0):
    rng = np.random.default_rng(seed)
    wrong = MODEL.sample(500, shifted={"a": 2, "c": 0.7}, rng=rng)
    study = MODEL.run(singles("shifted", "abcdabcd"), 500, rng=rng)
    return [*study, lcd.Experiment(wrong.data, shifted="a", name="third guide")]


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_exact_moments_fit_under_any_design(seed):
    rng = np.random.default_rng(seed)
    model, design = lcd.LinearSEM.random(5, loops=seed % 2, rng=rng), [{}]
    for _ in range(rng.integers(1, 8)):
        step = {kind: {} for kind in KINDS}
        for name in rng.choice(model.variables, rng.integers(1, 3), replace=False).tolist():
            kind = KINDS[rng.integers(4)]
            step[kind] |= {f"z{name}": name} if kind == "instruments" else {name: rng.uniform(1, 3)}
        design.append(step)
    table = checks(model.run_exact(design))
    assert not (table["statistic"] > 0.01).any()


@pytest.mark.parametrize("noise", ["gaussian", "exponential"])
def test_p_values_of_true_models_are_spread_evenly(noise):
    studies = (MODEL.run(singles("shifted", "abcda"), 150, noise=noise, rng=seed) for seed in range(80))
    p_values = np.array([checks(study)["p_value"][0] for study in studies])
    assert (p_values < 0.05).mean() < 0.12
    assert 0.3 < (p_values < 0.5).mean() < 0.65


def test_an_off_target_hit_is_named_and_leads_the_summary():
    result = lcd.discover(off_target(), method="iv")
    assert blamed(result.checks) == {("third guide", "c")}
    title, _, where = str(result.summary()).splitlines()[:3]
    assert title == "THE MODEL DOES NOT FIT"
    assert "third guide" in where
    assert "'c' responds otherwise" in where


def test_of_two_knock_downs_that_disagree_both_are_named():
    study = off_target()
    assert blamed(checks([study[0], study[1], study[-1]])) == {("2", "c"), ("third guide", "c")}


def test_a_wide_study_still_compares_its_replicates(monkeypatch):
    monkeypatch.setattr(specification, "MOST_WORK", 0)
    table = checks(off_target())
    assert blamed(table) == {("third guide", "c")}
    assert "At this size" in table["note"][0]
    assert np.isnan(checks(off_target()[:5])["p_value"][0])


def test_an_effect_that_differs_is_named():
    other = lcd.LinearSEM(EDGES | {("b", "c"): -0.2}, {("b", "d"): 0.4})
    table = checks([*MODEL.run(singles("randomized"), 500, rng=0), other.sample(500, name="warm", rng=1)])
    assert ("warm", "c") in blamed(table)
    assert {experiment for experiment, _ in blamed(table)} == {"warm"}


@pytest.mark.parametrize("noise", [0.1, 1.0])
def test_a_knock_out_declared_as_randomized_is_named(noise):
    rng = np.random.default_rng(0)
    data = MODEL.sample(500, clamped={"b": -2}, rng=rng).data
    data["b"] += rng.normal(0, noise, 500)
    study = [*MODEL.run(singles("randomized", "acd"), 500, rng=rng), lcd.Experiment(data, randomized="b")]
    assert "'b' behaves like a clamped target" in lcd.discover(study, method="iv").summary()


def test_batch_offsets_of_randomized_experiments_do_no_harm():
    study = MODEL.run(singles("randomized"), 500, rng=0)
    moved = [with_data(e, e.data + np.roll([5, -3, 2, 7], k)) for k, e in enumerate(study)]
    assert not checks(moved)["failed"].any()
    np.testing.assert_allclose(checks(moved)["p_value"][0], checks(study)["p_value"][0])


def test_wrong_knowledge_is_contradicted():
    study = MODEL.run(singles("randomized"), 300, rng=0)
    assert ("3", "c") in blamed(checks(study, knowledge=lcd.Knowledge(forbidden=[("b", "c")])))


def test_an_instrument_study_gets_hansens_test():
    model = lcd.LinearSEM({("x", "y"): 0.5}, {("x", "y"): 0.4})
    experiment = model.sample(400, instruments={"u": "x", "v": "x", "w": "x"}, rng=0)
    result = lcd.discover(experiment, knowledge=lcd.Knowledge(tiers=["x", "y"]))
    hansen = result.diagnostics.query("test == 'Hansen J'").iloc[0]
    assert result.checks["p_value"][0] == pytest.approx(hansen["p_value"], abs=0.01)


def test_order_units_method_and_chunks_change_nothing():
    study = MODEL.run([*singles("shifted", "abcda"), {"clamped": ["a", "b"]}], 100, noise="student", rng=3)
    plain = checks(study)["p_value"][0]
    turned = [with_data(e, (e.data * [1e-8, 1, 1e8, -3] + [0, 1e6, 0, 0]).iloc[:, ::-1]) for e in study[::-1]]
    tables = [lcd.ChunkedTable(list("abcd"), lambda _, e=e: [e.data[:30], e.data[30:]]) for e in study]
    for other in (checks(turned), checks(list(map(with_data, study, tables))), lcd.discover(study).checks):
        assert other["p_value"][0] == pytest.approx(plain, rel=1e-5)


def test_a_design_with_nothing_over_is_not_tested():
    result = lcd.discover(MODEL.run(singles("clamped"), [200, 2, 2, 2, 2], rng=0), method="iv")
    assert result.checks["p_value"].isna().all()
    assert "Not tested. The design leaves nothing over" in result.summary()


def test_sachs_does_not_fit(shared):
    design = Path(__file__).resolve().parents[2] / "examples" / "sachs.toml"
    summary = str(lcd.discover(lcd.read_study(design, shared / "sachs" / "xls")).summary())
    assert summary.startswith("THE MODEL DOES NOT FIT")
    assert "g0076 (shifted 'PKC'" in summary
