"""Size and coverage by simulation. The bounds are 3.3 Monte Carlo standard errors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

import latentcd as lcd
from latentcd.inference.multiplicity import adjust
from latentcd.inference.products import product_errors
from latentcd.study.exogenous import ExogenousBasis
from latentcd.study.reduce import reduce_study

CHAIN = lcd.LinearSEM({("x", "y"): 0.8, ("y", "w"): 0.7}, {("x", "y"): 0.4})


def assert_standard_normal(scores):
    scores = np.array(scores)
    assert abs(scores.mean(0)).max() < 3.3 / np.sqrt(len(scores))
    assert abs(scores.std(0) - 1).max() < 3.3 / np.sqrt(2 * len(scores))


@given(st.lists(st.floats(0, 1), min_size=1))
def test_adjusted_p_values_match_statsmodels(p_values):
    assert adjust(np.array(p_values)) == pytest.approx(multipletests(p_values, method="fdr_bh")[1])


@pytest.mark.parametrize("kind", ["randomized", "shifted"])
def test_the_error_of_a_difference_carries_that_of_the_explained_part(kind):
    scores = []
    for seed in range(150):
        study = CHAIN.run([{}, *({kind: v} for v in "xyw")], 200, rng=seed)
        result = lcd.discover(study, method="paths", knowledge=lcd.Knowledge(acyclic=True))
        edges, pairs = result.estimate.edges, result.estimate.confounders
        scores.append([edges.statistic[2, 0], pairs.statistic[2, 0], pairs.statistic[2, 1]])
    assert_standard_normal(scores)


def test_total_effects_from_b_carry_every_equation():
    design = [{}, *({"randomized": list(pair)} for pair in ("xy", "yw", "xw"))]
    scores = []
    for seed in range(150):
        row = lcd.discover(CHAIN.run(design, 200, rng=seed), method="iv").total_effects.iloc[1]
        assert (row.cause, row.effect) == ("x", "w")
        scores.append((row.estimate - 0.56) / row.std_error)
    assert_standard_normal(scores)


@pytest.mark.parametrize("cov_type", ["robust", "classical"])
def test_a_residual_instrument_carries_its_own_uncertainty(cov_type):
    model = lcd.LinearSEM({("w", "m"): 0.7, ("m", "y"): 0.5}, {("w", "y"): 0.9})
    knowledge = lcd.Knowledge(
        tiers=list("wmy"), forbidden=[("w", "y")], unconfounded=[("w", "m"), ("m", "y")]
    )
    studies = ([model.sample(400, rng=seed)] for seed in range(100))
    effects = [lcd.discover(s, knowledge=knowledge, cov_type=cov_type).effect("m", "y") for s in studies]
    assert_standard_normal([(effect.estimate - 0.5) / effect.std_error for effect in effects])


@pytest.mark.parametrize("rows", [1, 3])
def test_tiny_experiments_borrow_the_pooled_variance(rows):
    model, knowledge = lcd.LinearSEM(variables=list("xy")), lcd.Knowledge(tiers=list("xy"))
    studies = (model.run([{}, {"clamped": {"x": 10}}], [200, rows], rng=seed) for seed in range(150))
    assert_standard_normal(
        [lcd.discover(s, knowledge=knowledge, method="iv").estimate.edges.statistic[1, 0] for s in studies]
    )


def test_weak_instruments_keep_their_coverage():
    covered = []
    for seed in range(200):
        z, v, own = np.random.default_rng(seed).normal(size=(3, 200))
        frame = pd.DataFrame({"z": z, "x": z / np.sqrt(200) + v, "y": 0.9 * v + 0.44 * own})
        covered.append(
            0 in lcd.discover([lcd.Experiment(frame, instruments={"z": "x"})]).effect("x", "y").confidence_set
        )
    assert np.mean(covered) == pytest.approx(0.95, abs=3.3 * np.sqrt(0.95 * 0.05 / 200))


@pytest.mark.parametrize("method", ["auto", "iv", "paths"])
def test_a_failed_knock_down_gives_no_confident_answer(method):
    model = lcd.LinearSEM({("x", "y"): 0.5}, {("x", "y"): 0.8})
    result = lcd.discover(
        model.run([{}, {"shifted": {"x": 0.01}}, {"shifted": "y"}], 300, rng=1), method=method
    )
    assert result.edges.empty
    assert ["edge", "x", "y"] in result.undetermined[["kind", "var1", "var2"]].values.tolist()
    assert 0.5 in result.effect("x", "y").confidence_set


def test_a_failed_knock_down_in_a_screen_leaves_only_its_own_links_undetermined():
    model = lcd.LinearSEM.random(160, degree=2, rng=0)
    failed = model.edges.cause[0]
    design = [{}, *({"shifted": {name: 0.01 if name == failed else 3}} for name in model.variables)]
    result = lcd.discover(model.run(design, [3000] + [100] * 160, rng=0), method="iv")
    score = model.score(result)
    assert failed not in set(result.edges.cause)
    assert failed in set(result.undetermined.query("kind == 'edge'").var1)
    assert min(score.edges.precision, score.edges.recall, score.confounders.precision) > 0.85


def test_paths_does_not_take_a_failed_mediator_for_a_direct_edge():
    design = [{}, {"shifted": "x"}, {"shifted": {"y": 0.0}}, {"shifted": "w"}]
    with pytest.raises(ValueError, match="'y' may lie between 'x' and 'w'"):
        lcd.discover(CHAIN.run(design, 500, rng=0), method="paths").effect("x", "w")


@pytest.mark.parametrize("count", [1, 5, 30])
def test_instruments_of_middling_strength_keep_the_level(count):
    false = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        z, (v, own) = rng.normal(size=(500, count)), rng.normal(size=(2, 500))
        frame = pd.DataFrame(z).assign(x=z.sum(1) * np.sqrt(19 / 500) + v, y=0.95 * v + 0.31 * own)
        result = lcd.discover([lcd.Experiment(frame, instruments=dict.fromkeys(range(count), "x"))])
        false.append(len(result.edges) > 0)
    assert np.mean(false) < 0.05 + 3.3 * np.sqrt(0.95 * 0.05 / 150)


def test_a_small_noisy_arm_keeps_the_level():
    false = []
    for seed in range(150):
        rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(210, 2)), columns=["x", "y"])
        arms = [lcd.Experiment(rows[:200]), lcd.Experiment(rows[200:] * [1, 3] + [4, 0], shifted="x")]
        false.append(len(lcd.discover(arms, method="iv").edges) > 0)
    assert np.mean(false) < 0.05 + 3.3 * np.sqrt(0.95 * 0.05 / 150)


def test_an_arm_without_events_is_no_finding():
    treated, outcome = np.arange(200) < 20, np.arange(200) >= 190
    result = lcd.discover([lcd.Experiment(pd.DataFrame({"x": treated, "y": outcome}), randomized="x")])
    assert result.effect("x", "y").p_value > 0.2


@pytest.mark.parametrize("method", ["auto", "iv", "paths"])
def test_independent_sparse_counts_have_no_links(method):
    rng = np.random.default_rng(0)

    def counts(rows, target=None):
        frame = pd.DataFrame(np.log1p(rng.poisson(0.05, (rows, 8))))
        return lcd.Experiment(frame + 3 * (frame.columns == target), shifted=target)

    result = lcd.discover([counts(2000), *(counts(40, target) for target in range(8))], method=method)
    assert result.edges.empty
    assert result.confounders.empty
    assert result.total_effects.q_value.min() > 0.05


@pytest.mark.parametrize("method", ["auto", "iv", "paths"])
def test_one_cluster_per_knock_down_withholds_the_tests(method):
    study = CHAIN.run([{}, *({"shifted": name} for name in "xyw")], 100, rng=0)
    study = [lcd.Experiment(e.data.assign(plate=k), shifted=e.shifted) for k, e in enumerate(study)]
    result = lcd.discover(study, cluster="plate", method=method)
    assert result.edges.empty
    assert len(result.undetermined.query("kind == 'edge'")) == 6


def test_many_sites_of_one_cluster_each_can_be_tested():
    model, knowledge = lcd.LinearSEM({("x", "y"): 0.5}), lcd.Knowledge(tiers=["x", "y"])
    sites = model.run([{"randomized": "x"}] * 20, 30, rng=0)
    study = [lcd.Experiment(e.data.assign(site=k), randomized="x") for k, e in enumerate(sites)]
    effect = lcd.discover(study, cluster="site", knowledge=knowledge).effect("x", "y")
    assert effect.std_error == pytest.approx(1 / np.sqrt(600), rel=0.4)


@pytest.mark.parametrize("size", [1, 10])
def test_clustered_variances_of_covariances_match_their_definition(size):
    rows = np.random.default_rng(0).normal(size=(200, 4))
    group = np.arange(200) // size
    sources = ExogenousBasis(reduce_study(lcd.Experiment(pd.DataFrame(rows).assign(g=group)), cluster="g")[0])
    covariance, _ = sources.covariance()
    u = (rows - rows.mean(0)) / rows.std(0)
    sums = pd.Series(u[:, 0] * u[:, 2] - np.mean(u[:, 0] * u[:, 2])).groupby(group).sum()
    expected = (sums**2).sum() / 199**2 * len(sums) / (len(sums) - 1)
    assert product_errors(sources, np.eye(4), covariance)[0][0, 2] == pytest.approx(expected)
