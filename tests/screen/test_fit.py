"""The method "screen" on simulated screens whose truth is known, and on a real one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.simulation import simulate_counts

FLAWS = {"batch": 0.05, "response": 0.2, "off_target": 0.05, "reliability": 0.8}


def screen(seed, count=210, kind="shifted", flaws=FLAWS, **shape):
    model = lcd.LinearSEM.random(count, **{"degree": 3, **shape}, rng=seed)
    design = [{}, *({kind: name} for name in model.variables)]
    return model, model.run(design, [3000] + [100] * count, flaws=lcd.Flaws(**flaws), rng=seed)


def with_readouts(seed, readouts=240, **flaws):
    """a -> b, and every third readout an effect of a, of b, or of neither."""
    names = [f"r{i}" for i in range(readouts)]
    edges = {("ab"[i % 3], name): 0.6 for i, name in enumerate(names) if i % 3 < 2}
    model = lcd.LinearSEM({("a", "b"): 0.7, **edges}, {("a", "r2"): 0.5}, variables=["a", "b", *names])
    design = [{}, {"shifted": "a"}, {"shifted": "b"}]
    return model, model.run(design, 500, flaws=lcd.Flaws(**flaws), rng=seed)


def pairs(table):
    return set(map(tuple, table.iloc[:, :2].to_numpy()))


@pytest.mark.parametrize(
    ("kind", "more"), [("shifted", {"failed": 0.1}), ("clamped", {}), ("randomized", {})]
)
def test_a_flawed_screen_is_recovered(kind, more):
    model, study = screen(0, kind=kind, flaws=FLAWS | more)
    result = lcd.discover(study)
    score, true = model.score(result), result.edges.merge(model.edges)
    assert result.method == "screen"
    assert min(score.edges.precision, score.confounders.precision) >= 0.9
    assert score.edges.recall >= 0.8
    assert score.confounders.recall >= 0.45
    assert 0.91 <= true.coefficient.between(true.ci_low, true.ci_high).mean() <= 0.99


def test_the_flaws_are_measured():
    model, study = screen(1, flaws=FLAWS | {"failed": 0.1})
    result = lcd.discover(study)
    flaws, named = result.estimate.posterior.flaws, result.targets[result.targets.named]
    assert flaws.batch == pytest.approx(0.05, rel=0.3)
    assert abs(np.corrcoef(flaws.response, study.response.iloc[1] / model.spread)[0, 1]) > 0.9
    assert result.reliability.mean() == pytest.approx(study.reliability.mean(), abs=0.04)
    assert (named.decision != "found").sum() == pytest.approx(21, abs=6)
    hits = result.targets[~result.targets.named]
    assert len(hits) >= 5
    assert len(pairs(hits) - pairs(study.targets)) <= 2
    totals = result.total_effects.merge(model.total_effects)
    assert 0.92 <= totals.coefficient.between(totals.ci_low, totals.ci_high).mean() <= 0.99


def test_no_flaw_and_no_hidden_cause_is_invented():
    clean = lcd.discover(screen(2, flaws={})[1]).estimate.posterior
    assert (clean.flaws.batch, clean.flaws.slopes, clean.loadings.shape[1]) == (0, 0, 0)
    assert not clean.flaws.response.any()
    assert (clean.flaws.reliability == 1).all()
    assert len(lcd.discover(screen(3, confounders=0)[1]).confounders) <= 1
    empty = lcd.discover(screen(4, degree=0, confounders=0)[1])
    assert len(empty.edges) == len(empty.confounders) == 0


def test_a_broad_factor_is_one_hidden_cause():
    model, study = screen(5, factors=1, factor_size=150, confounders=0, loadings=(0.3, 0.6))
    result = lcd.discover(study)
    (factor,) = result.estimate.posterior.loadings.T
    reached = {*model.confounders.var1, *model.confounders.var2}
    assert len(reached ^ set(np.array(result.variables)[factor != 0])) <= 10
    assert model.score(result).edges.precision >= 0.9


def test_untargeted_variables_become_readouts():
    model, study = with_readouts(0, batch=0.03)
    result = lcd.discover(study)
    assert len(result.readouts) == 240
    assert len(pairs(result.edges) ^ pairs(model.edges)) <= 8
    assert ("a", "r2") in pairs(result.confounders)
    assert lcd.discover(study, readouts=[]).readouts == ()


def test_knowledge_of_a_readout_is_obeyed():
    result = lcd.discover(with_readouts(1)[1], knowledge=lcd.Knowledge(forbidden=[("a", "r0")]))
    assert ("a", "r0") not in pairs(result.edges)
    assert set(result.edges.cause) == {"a", "b"}
    assert "r0" in result.readouts


@pytest.mark.parametrize("method", ["auto", "iv"])
def test_a_small_study_takes_readouts_too(method):
    model, study = with_readouts(2, readouts=4)
    result = lcd.discover(study, readouts=model.variables[2:], method=method)
    assert pairs(result.edges) >= pairs(model.edges)
    assert set(result.edges.cause) == {"a", "b"}
    moved = result.responses.query("q_value < 0.001").groupby("perturbation").variable.agg(set)
    assert moved.to_dict() == {"a": {"a", "b", "r0", "r1", "r3"}, "b": {"b", "r1"}}


@pytest.mark.parametrize(
    ("readouts", "message"), [(["a"], "'a' is a target"), (["r00"], "'r00' is not a column.*'r0'")]
)
def test_a_wrong_readout_is_named(readouts, message):
    with pytest.raises(ValueError, match=message):
        lcd.discover(with_readouts(0, readouts=3)[1], readouts=readouts)


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_units_and_the_order_of_columns_do_not_matter(seed):
    model, study = screen(seed, count=40)
    rng = np.random.default_rng(seed)
    units, order = 10.0 ** rng.integers(-8, 9, 40), rng.permutation(model.variables)
    changed = [each.with_data(((each.data + 100) * units)[order]) for each in study]
    first, second = (lcd.discover(each, method="screen") for each in (study, changed))
    both = first.edges.merge(second.edges, on=["cause", "effect"])
    assert len(both) == len(first.edges) == len(second.edges) > 30
    assert np.log(both.p_value_x).to_numpy() == pytest.approx(np.log(both.p_value_y).to_numpy(), rel=0.02)


def test_the_interferon_pathway_is_found_and_control_guides_hit_nothing(shared, tmp_path):
    cells = pd.read_csv(shared / "papalexi/papalexi.csv.gz")
    relabelled = cells.guide.isin(["NTg1", "NTg2", "NTg3", "NTg4"])
    cells.assign(target=cells.target.mask(relabelled, cells.guide)).to_parquet(tmp_path / "cells.parquet")
    study = lcd.read_study(
        tmp_path / "cells.parquet", condition="target", baseline="ctrl", kind="shifted", counts=True,
        library_size="n_umis", guide="guide", keep_unknown=True, controls=["bio_rep", "p_mito"],
    )  # fmt: skip
    result = lcd.discover(study)
    assert {("STAT1", "PSMB9"), ("STAT1", "UBE2L6")} <= pairs(result.edges)
    lowered = result.responses.query("variable == 'STAT1' and estimate < 0")
    assert {"IFNGR1", "IFNGR2", "JAK2"} <= set(lowered.perturbation)
    assert relabelled.any()
    assert result.targets.experiment.str.startswith("NT").sum() <= 1


def test_a_screen_can_be_resampled_unless_it_has_single_rows():
    model, study = with_readouts(3, readouts=12)
    stable = lcd.bootstrap(study, readouts=model.variables[2:], method="screen", n_resamples=3, rng=0)
    assert pairs(stable.edges[stable.edges.frequency == 1]) >= pairs(model.edges)
    assert set(stable.edges.cause) == {"a", "b"}
    single = lcd.LinearSEM.random(20, rng=0)
    with pytest.raises(ValueError, match="every resample would be the data"):
        lcd.bootstrap(single.run([{}, *({"clamped": name} for name in single.variables)], 1, rng=0))


def test_the_sampling_noise_of_counts_passes_for_neither_an_edge_nor_a_hidden_cause(tmp_path):
    network = lcd.LinearSEM.random(20, confounders=0, rng=3)
    counts = simulate_counts(network, readouts=300, failing=0.15, means=(0.3, 30), rng=3)
    counts.write_h5ad(tmp_path / "screen.h5ad")
    design = {"condition": "target", "baseline": "non-targeting", "kind": "shifted", "guide": "guide"}
    result = lcd.discover(lcd.read_study(tmp_path / "screen.h5ad", **design, library_size="n_counts"))
    score = counts.model.score(result).edges
    assert min(score.precision, score.recall) >= 0.93
    assert result.confounders.empty


@pytest.mark.parametrize("method", ["joint", "iv"])
def test_an_effect_of_one_readout_on_another_is_no_hidden_cause(method):
    model = lcd.LinearSEM({("a", "b"): 0.8, ("b", "x"): 0.7, ("x", "y"): 0.6})
    study = model.run_exact([{}, {"shifted": "a"}, {"shifted": "b"}])
    result = lcd.discover(study, readouts=["x", "y"], method=method)
    assert result.effect("b", "y").estimate == pytest.approx(0.42)
    assert result.confounders.empty
    assert result.undetermined.iloc[:, :3].to_numpy().tolist() == [["confounder", "x", "y"]]
    assert "1 link of undetermined kind" in result.summary()


def test_tiers_rule_out_total_effects_too():
    study = with_readouts(4)[1]
    assert ("a", "b") in pairs(lcd.discover(study).total_found)
    result = lcd.discover(study, knowledge=lcd.Knowledge(tiers=["b", "a"]))
    assert ("a", "b") not in pairs(result.total_effects) | pairs(result.edges)
    assert ("b", "a") in pairs(result.total_effects)
