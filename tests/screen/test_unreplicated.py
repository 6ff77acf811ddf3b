from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from knock_outs import Linear, Saturating, as_screen, average_precision, each_once, network, z_scores
from scipy import stats

import latentcd as lcd
from latentcd.estimators.estimate import Status
from latentcd.estimators.screen import unreplicated


def fit(rows, targets, causes=None, clamped=True, knowledge=None):
    screen = as_screen(rows, targets, causes, clamped)
    constraints = (knowledge or lcd.Knowledge()).constraints(range(screen.n_causes))
    return unreplicated.fit(screen, constraints, 0.05), screen.scale / screen.scale[:, None]


def chain(genes=30, seed=0, **options):
    """0 -> 1 -> 2 -> 3 and 0 -> 3, among variables that are otherwise unrelated."""
    edges = np.zeros((genes, genes), bool)
    edges[[1, 2, 3, 3], [0, 1, 2, 0]] = True
    return Linear(edges, np.random.default_rng(seed), **{"depth": 40} | options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Linear, {}),
        (Linear, {"propagated": 0}),
        (Linear, {"propagated": 0.5, "hidden": 50, "factor": 1}),
        (Saturating, {}),
    ],
)
@pytest.mark.parametrize("hubs", [False, True])
def test_edges_rank_above_z_scores_and_few_are_false(kind, options, hubs):
    ours, plain, found, false = np.zeros(4)
    for seed in range(2):
        rng = np.random.default_rng(seed)
        truth = network(rng, 100, hubs=hubs, loops=hubs)
        rows, pairs = kind(truth, rng, **options).rows(each_once(100)), ~np.eye(100, dtype=bool)
        edges = fit(rows, each_once(100))[0].estimate.edges
        assert len(np.unique(edges.q_value[pairs])) > 0.99 * pairs.sum()
        ours += average_precision(-edges.q_value, truth)
        plain += average_precision(z_scores(rows), truth)
        found, false = found + edges.found.sum(), false + (edges.found & ~truth).sum()
    assert ours > 1.1 * plain
    assert found > 50
    assert false <= stats.binom.ppf(0.995, found, 0.075)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows, rng: rows + 0.8 * rng.standard_t(6, rows.shape),
        lambda rows, rng: rows + rng.normal(size=rows.shape) * rng.lognormal(0, 0.3, (len(rows), 1)),
    ],
    ids=["heavy tails", "samples of uneven quality"],
)
def test_awkward_noise_is_not_taken_for_edges(spoil):
    rng = np.random.default_rng(0)
    truth = network(rng, 100, hubs=True, loops=True)
    rows = spoil(Linear(truth, rng).rows(each_once(100), noise=0), rng)
    edges = fit(rows, each_once(100))[0].estimate.edges
    assert average_precision(-edges.q_value, truth) > average_precision(z_scores(rows), truth)
    assert (edges.found & ~truth).sum() <= 0.2 * edges.found.sum()


def test_coarse_rounding_is_not_taken_for_freedom_from_noise():
    rng = np.random.default_rng(0)
    rows = np.round(Linear(np.zeros((50, 50), bool), rng).rows(each_once(50)) / 3)
    assert not fit(rows, each_once(50))[0].estimate.edges.found.any()


def test_an_indirect_effect_is_total_and_not_direct():
    model = chain()
    found, unit = fit(model.rows(each_once(30)), each_once(30))
    edges, totals = found.estimate.edges, found.totals
    assert (edges.found == model.edges).all()
    np.testing.assert_allclose((edges.estimate / unit)[model.edges], model.B[model.edges], atol=0.1)
    assert totals.found[2, 0]
    assert (totals.estimate / unit)[2, 0] == pytest.approx(model.mixing[2, 0], abs=0.1)
    assert {(0, 0), (0, 1), (0, 2)} <= set(
        zip(found.responses.experiment, found.responses.variable, strict=True)
    )


@pytest.mark.parametrize("clamped", [True, False])
def test_intervals_cover(clamped):
    rng = np.random.default_rng(3)
    model = Linear(network(rng, 100), rng, propagated=0.5, depth=20)
    found, unit = fit(model.rows(each_once(100), clamped=clamped), each_once(100), clamped=clamped)
    for tests, truth in ((found.estimate.edges, model.B), (found.totals, model.mixing)):
        covered = (tests.ci_low <= truth * unit) & (truth * unit <= tests.ci_high)
        assert 0.93 < covered[tests.tested].mean() < 0.97
        assert covered[model.edges].mean() > 0.9


@pytest.mark.parametrize("genes", [10, 100])
def test_noise_alone_gives_uniform_p_values_and_hardly_a_finding(genes):
    rng, p_values, found = np.random.default_rng(0), [], 0
    for _ in range(200 // genes):
        edges = fit(Linear(np.zeros((genes, genes), bool), rng).rows(each_once(genes)), each_once(genes))[0]
        p_values.append(edges.estimate.edges.p_value[~np.eye(genes, dtype=bool)])
        found += edges.estimate.edges.found.any()
    assert np.mean(np.concatenate(p_values) < 0.05) == pytest.approx(0.05, abs=0.015)
    assert found <= 2


def test_a_failed_knock_out_is_ranked_but_undetermined():
    left = np.zeros(31)
    left[1] = 1
    found, _ = fit(chain().rows(each_once(30), left, clamped=False), each_once(30), clamped=False)
    edges, others = found.estimate.edges, np.arange(30) != 1
    assert (edges.status[others, 1] == Status.WEAK).all()
    assert np.isfinite(edges.q_value[others, 1]).all()
    assert np.isinf(found.totals.ci_high[others, 1]).all()
    assert [target.variable for target in found.estimate.posterior.targets if not target.found] == [1]
    # The effect of 0 on 2 passes through 1, which the study cannot show.
    assert (edges.status[2, 0], edges.blame[2, 0]) == (Status.MEDIATOR, 1)
    assert edges.found[3, 2]


def test_no_confounder_is_called_absent_unless_the_user_says_so():
    knowledge = lcd.Knowledge(unconfounded=[(0, 1)], forbidden=[(0, 3)], required=[(5, 6)])
    estimate = fit(chain().rows(each_once(30)), each_once(30), knowledge=knowledge)[0].estimate
    assert np.argwhere(np.triu(~estimate.confounders.undetermined, 1)).tolist() == [[0, 1]]
    assert np.isnan(estimate.confounders.estimate).all()
    assert estimate.edges.status[[3, 6], [0, 5]].tolist() == [Status.EXCLUDED, Status.FOUND]


def test_readouts_get_their_direct_causes():
    rng = np.random.default_rng(0)
    truth = np.zeros((60, 60), bool)
    truth[:20, :20], truth[np.arange(20, 60), np.arange(40) % 20] = network(rng, 20, degree=1), True
    found, _ = fit(Linear(truth, rng, depth=40).rows(each_once(20)), each_once(20), causes=20)
    assert (found.readouts.edges.found != truth[20:, :20]).sum() <= 4
    assert found.readouts.confounders.undetermined.all()


def test_replicates_double_knock_outs_and_gaps():
    targets = [[0], [0], [1], [0, 1], [2], [3], [4, 5], *([i] for i in range(7, 30)), [], []]
    model = chain()
    rows = model.rows(targets)
    rows[4, 10], rows[5:, 11] = np.nan, np.nan
    rows[-1, 11] = 40
    edges = fit(rows, targets)[0].estimate.edges
    assert (edges.found == model.edges).all()
    assert edges.status[9, 4:7].tolist() == [Status.ENTANGLED, Status.ENTANGLED, Status.NOT_MOVED]
    assert edges.status[10, 2] == edges.status[11, 0] == edges.status[0, 11] == Status.TOO_FEW


def test_rows_without_noise():
    model = chain()
    found, unit = fit(model.rows(each_once(30), noise=0), each_once(30))
    edges = found.estimate.edges
    assert average_precision(-edges.q_value, model.edges) == 1
    assert (found.totals.estimate / unit)[2, 0] == pytest.approx(model.mixing[2, 0], abs=0.03)


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([Linear, Saturating]))
def test_order_and_units_play_no_part(seed, kind):
    rng = np.random.default_rng(seed)
    rows = kind(network(rng, 20), rng).rows(each_once(20))
    order, units = rng.permutation(20), 10.0 ** rng.integers(-8, 9, 20)
    first = fit(rows, each_once(20))[0].estimate.edges
    second = fit((rows * units)[:, order], [[i] for i in np.argsort(order)] + [[]])[0].estimate.edges
    np.testing.assert_allclose(second.q_value, first.q_value[np.ix_(order, order)], atol=2e-3)


def test_known_noise_is_a_floor():
    screen = as_screen(chain().rows(each_once(30)), each_once(30))
    noisy = replace(screen, noise=np.where(np.arange(30) == 2, 25, np.nan))
    edges = unreplicated.fit(noisy, lcd.Knowledge().constraints(range(30)), 0.05).estimate.edges
    assert edges.found[1, 0]
    assert not edges.found[2].any()


def test_too_few_knock_outs_are_refused():
    with pytest.raises(ValueError, match="needs 8 that leave a variable free, and there are at most 5"):
        fit(chain(5).rows(each_once(5)), each_once(5))
