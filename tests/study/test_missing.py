"""Incomplete rows give the moments of full-information maximum likelihood, and honest influences."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import latentcd as lcd
from latentcd import stability
from latentcd.estimators import two_stage
from latentcd.estimators.identification import identify
from latentcd.results.details import Details
from latentcd.study import missing, patterns
from latentcd.study.conditional import Conditional
from latentcd.study.exogenous import ExogenousBasis
from latentcd.study.reduce import Declared, reduce_study
from latentcd.study.resample import Resampler

NAMES = list("abcd")
MODEL = lcd.LinearSEM({("a", "b"): 0.8, ("b", "c"): -0.6, ("c", "d"): 0.7}, {("a", "c"): 0.5})
SHIFTS = [{}, *({"shifted": name} for name in NAMES)]
MIXED = [{}, {"randomized": "a"}, {"clamped": "b"}, {"shifted": "c"}, {"instruments": {"z": "d"}}]


def holed(design=SHIFTS, rows=300, share=0.2, seed=0):
    rng = np.random.default_rng(seed)
    study = MODEL.run(design, rows, rng=rng)
    return [
        e.with_data(e.data.mask((rng.random(e.data.shape) < share) & e.data.columns.isin(NAMES)))
        for e in study
    ]


def moments(study, k):
    """An experiment's means and covariance (divisor n) in the data's units."""
    block, count = study.blocks[k], study.n_variables
    covariance = block.scatter()[:count, :count] / block.weight * np.outer(study.scale, study.scale)
    return study.origin + study.scale * block.mean[:count], covariance


def rows_of(study):
    return [np.vstack(sums[0]) for sums in study.sum_rows(lambda k, rows: ([rows.values],))]


def brute_force(y, x, weights):
    """The coefficients and residual covariance that maximise the likelihood of the recorded cells."""
    count, lower = y.shape[1], np.tril_indices(y.shape[1])
    seen = ~np.isnan(y)

    def unpack(theta):
        root = np.zeros((count, count))
        root[lower] = theta[: len(lower[0])]
        return theta[len(lower[0]) :].reshape(-1, count), root @ root.T

    def deviance(theta):
        coefficients, covariance = unpack(theta)
        total = 0
        for has in np.unique(seen, axis=0):
            rows, part = (seen == has).all(1), covariance[np.ix_(has, has)]
            r = (y[rows] - x[rows] @ coefficients)[:, has]
            total += weights[rows] @ (np.linalg.slogdet(part)[1] + (r @ np.linalg.inv(part) * r).sum(1))
        return total / weights.sum()

    return unpack(minimize(deviance, np.r_[np.eye(count)[lower], np.zeros(x.shape[1] * count)], tol=1e-7).x)


@pytest.mark.parametrize("weights", [None, "w"])
def test_moments_are_those_of_a_direct_maximisation_of_the_likelihood(weights, monkeypatch):
    monkeypatch.setattr(missing, "OWN_TOLERANCE", 1e-9)
    monkeypatch.setattr(missing, "OWN_PRIOR", 0)
    rng = np.random.default_rng(0)
    table = holed([{"randomized": "a"}], 400, 0.3)[0].data.assign(
        u=rng.normal(size=400), w=rng.uniform(0.2, 3, 400)
    )
    table["c"] += table.u
    study, labels = reduce_study(
        lcd.Experiment(table, randomized="a"), NAMES, "u", weights=weights, incomplete="keep"
    )
    used = table.dropna(subset="a").dropna(subset=list("bcd"), how="all")
    mass = used.w.to_numpy() if weights else np.ones(len(used))
    x = np.column_stack([np.ones(len(used)), used.a, used.u])
    coefficients, residual = brute_force(used[list("bcd")].to_numpy(), x, mass)
    fitted = np.column_stack([used.a, x @ coefficients])
    expected = np.cov(fitted.T, aweights=mass, ddof=0) + np.pad(residual, (1, 0))

    mean, covariance = moments(study, 0)
    np.testing.assert_allclose(mean, np.average(fitted, axis=0, weights=mass), atol=2e-5)
    np.testing.assert_allclose(covariance, expected, atol=2e-5)
    sample = labels.experiments[0]
    assert (sample.used, sample.left_out, sample.missing) == (
        len(used),
        400 - len(used),
        used.isna().sum().sum(),
    )

    precision = np.zeros((3, 3))
    for has, weight in zip(used[list("bcd")].notna().to_numpy(), mass / mass.sum(), strict=True):
        precision[np.ix_(has, has)] += weight * np.linalg.inv(residual[np.ix_(has, has)])
    blur = study.blocks[0].gaps.blur * np.outer(study.scale, study.scale)
    np.testing.assert_allclose(blur, np.pad(np.linalg.inv(precision) - residual, (1, 0)), atol=2e-5)


def test_the_prior_and_the_tolerance_move_the_moments_by_a_small_part_of_their_error():
    experiments = holed()
    study, _ = reduce_study(experiments, incomplete="keep")
    y = experiments[2].data.dropna(how="all").to_numpy()
    expected = brute_force(y, np.ones((len(y), 1)), np.ones(len(y)))
    spread = np.sqrt(np.diag(expected[1]))
    mean, covariance = moments(study, 2)
    assert abs((mean - expected[0]) / spread).max() < 0.05 / np.sqrt(len(y))
    assert abs((covariance - expected[1]) / np.outer(spread, spread)).max() < 0.05 / np.sqrt(len(y))


@given(st.integers(0, 10**6), st.sampled_from([3, 30]))
def test_conditional_laws_are_those_of_the_partitioned_covariance(seed, count):
    rng = np.random.default_rng(seed)
    covariance = np.cov(rng.normal(size=(count, 3 * count)))
    lacking = (rng.random((6, count)) < 0.5)[rng.integers(6, size=120)]
    rows, weights = rng.normal(size=lacking.shape) * ~lacking, rng.random(120)
    law, precision = Conditional(lacking), np.linalg.inv(covariance)
    filled, total = law.expect(rows, precision, weights)
    scores, expected = law.studentised(rows, precision), np.zeros_like(total)
    for t, gap in enumerate(lacking):
        inverse = np.linalg.inv(covariance[np.ix_(~gap, ~gap)])
        slopes = covariance[:, ~gap] @ inverse
        np.testing.assert_allclose(filled[t], slopes @ rows[t, ~gap], atol=1e-9)
        np.testing.assert_allclose(
            scores[t, ~gap], inverse @ rows[t, ~gap] / np.diag(inverse) ** 0.5, atol=1e-9
        )
        expected += weights[t] * (covariance - slopes @ covariance[~gap])
    np.testing.assert_allclose(total, expected, atol=1e-9)
    assert np.isnan(scores[lacking]).all()


def test_pseudo_rows_reproduce_the_fit_and_have_the_blurred_covariance():
    study, _ = reduce_study(holed(MIXED, 20_000, 0.25), incomplete="keep")
    sources = ExogenousBasis(study)

    def products(k, rows):
        residuals = sources.bases[k].residuals(rows, 4)
        return sources.bases[k].columns(rows).T @ residuals, residuals.T @ residuals

    for k, (scores, squares) in enumerate(study.sum_rows(products)):
        block = study.blocks[k]
        assert abs(scores).max() < 0.05
        expected = sources.times_products(k, np.eye(4)) / block.n + block.gaps.blur
        np.testing.assert_allclose(squares / block.n, expected, atol=0.03)
        assert np.diag(block.gaps.blur)[~study.design.cut[k]].min() > 0.1


@pytest.mark.parametrize("rows", [12, 150])
def test_blur_gives_the_sampling_variance_of_the_means(rows):
    truth = MODEL.exact().data.covariance.loc[NAMES, NAMES].to_numpy()
    squares, covariances = [], []
    for seed in range(40):
        study, _ = reduce_study(holed([{}] * 8, rows, 0.3, seed), NAMES, incomplete="keep")
        for k, block in enumerate(study.blocks):
            mean, covariance = moments(study, k)
            squares.append(block.n * mean**2 / (np.diag(truth) + np.diag(block.gaps.blur) * study.scale**2))
            covariances.append(covariance * block.n / (block.n - 1))
    # Each mean's square is a chi-square(1), and the four of an experiment count for about two.
    assert np.mean(squares) == pytest.approx(1, abs=3 * np.sqrt(2 / (2 * len(squares))))
    np.testing.assert_allclose(np.mean(covariances, axis=0), truth, atol=0.08 * truth.max())


def test_cells_that_are_missing_because_of_another_cell_bias_nothing():
    table = MODEL.run([{}], 5000, rng=0)[0].data
    censored = lcd.Experiment(table.assign(b=table.b.mask(table.a > 0.3)))
    assert moments(reduce_study(censored, NAMES)[0], 0)[0][1] < -0.4
    mean, covariance = moments(reduce_study(censored, NAMES, incomplete="keep")[0], 0)
    np.testing.assert_allclose(mean, table[NAMES].mean(), atol=0.06)
    np.testing.assert_allclose(covariance, table[NAMES].cov(), atol=0.12)


def test_complete_experiments_are_untouched():
    whole = MODEL.run(MIXED, 200, rng=0)
    study, _ = reduce_study([*whole[:-1], holed(MIXED)[-1]], incomplete="keep")
    assert [block.gaps is None for block in study.blocks] == [True] * 4 + [False]
    for k in range(4):
        np.testing.assert_allclose(moments(study, k)[1], whole[k].data[NAMES].cov(ddof=0), atol=1e-12)
    np.testing.assert_allclose(study.scatter, sum(block.scatter()[:4, :4] for block in study.blocks))


@given(st.integers(0, 10**6))
def test_units_and_order_change_nothing(seed):
    study = holed(MIXED, 60, seed=seed)
    changed = [
        e.with_data(e.data.assign(a=e.data.a * 1e-8, b=e.data.b * 1e8, c=e.data.c + 1e8)[::-1]) for e in study
    ]
    first, second = (reduce_study(each, NAMES, incomplete="keep")[0] for each in (study, changed[::-1]))
    for one, other in zip(first.blocks, second.blocks[::-1], strict=True):
        np.testing.assert_allclose(one.mean, other.mean, atol=1e-5)
        np.testing.assert_allclose(one.scatter() / one.n, other.scatter() / one.n, atol=1e-5)
        np.testing.assert_allclose(one.gaps.blur, other.gaps.blur, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"controls": "site", "weights": "w", "cluster": "batch"}])
def test_chunks_give_the_study_of_rows_in_memory(options):
    rng = np.random.default_rng(0)
    study = holed(MIXED)
    table = pd.concat([e.data.assign(arm=k) for k, e in enumerate(study)]).sample(frac=1, random_state=0)
    table = table.assign(
        site=rng.choice([*"xyz"], 1500), w=rng.random(1500), batch=rng.integers(40, size=1500)
    )
    table.loc[table.arm == 3, "c"] = np.nan
    chunked = lcd.ChunkedTable(
        table.columns, lambda columns: (table[columns].iloc[a:b] for a, b in pairwise([0, 3, 9, 700, 1500]))
    )
    (held, labels), (read, read_labels) = (
        reduce_study([e.with_data(cut(k)) for k, e in enumerate(study)], NAMES, **options, incomplete="keep")
        for cut in (lambda k: table[table.arm == k], lambda k: chunked.where("arm", k))
    )
    assert labels == read_labels
    np.testing.assert_allclose(held.scatter, read.scatter, atol=1e-8)
    for one, other in zip(rows_of(held), rows_of(read), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-8)


def lacking_c():
    study = MODEL.run(SHIFTS, 2000, rng=0)
    return [e.with_data(e.data.drop(columns="c")) if k in (1, 3) else e for k, e in enumerate(study)]


def test_a_variable_may_be_absent_even_where_it_is_the_target():
    experiments = lacking_c()
    study, labels = reduce_study(experiments, NAMES, incomplete="keep")
    assert [sample.absent for sample in labels.experiments] == [(), ("c",), (), ("c",), ()]
    assert study.blocks[3].gaps.recorded.tolist() == [True, True, False, True]
    assert not study.blocks[3].gaps.blur.any()
    others = np.ix_([0, 1, 3], [0, 1, 3])
    np.testing.assert_allclose(moments(study, 3)[1][others], experiments[3].data[list("abd")].cov(ddof=0))
    with pytest.raises(
        ValueError, match=r"'c' is a variable, but not a column of experiment 2.*method='joint'"
    ):
        lcd.discover(experiments, method="iv")


def test_total_effects_and_the_tests_of_fit_never_read_an_absent_variable():
    reduced = Declared.of(lacking_c(), NAMES).reduce("keep")
    constraints = lcd.Knowledge().constraints(NAMES)
    estimate = two_stage.fit(
        reduced.exogenous, constraints, identify(reduced.study.design, constraints), 0.05
    )
    details = Details(reduced.exogenous, constraints, estimate, 0.05)
    totals, scale = details.totals, reduced.study.scale
    assert not totals.tested[2, 0]
    assert not totals.tested[:, 2].any()
    assert totals.estimate[3, 0] * scale[3] / scale[0] == pytest.approx(0.8 * -0.6 * 0.7, abs=0.07)
    assert not any(check.failed for check in details.checks)
    assert [check.experiment for check in details.checks if "not record" in check.reason] == [1, 3]


@pytest.mark.parametrize(
    ("right", "wrong"), [("STAT1", "Stat 1"), ("weight", "wieght"), ("insulin", "insuln")]
)
def test_a_misspelled_column_is_not_taken_for_an_absent_one(right, wrong):
    study = MODEL.run(SHIFTS[:4], 50, rng=0)
    study = [
        e.with_data(e.data.rename(columns={"d": wrong if k == 2 else right})) for k, e in enumerate(study)
    ]
    with pytest.raises(
        ValueError, match=f"'{wrong}' is a variable, but not a column.*Did you mean '{right}'"
    ):
        lcd.discover(study)


def test_numbered_relatives_may_replace_one_another():
    study = MODEL.run(SHIFTS[:4], 50, rng=0)
    study = [e.with_data(e.data.rename(columns={"d": f"STAT{k % 2}"})) for k, e in enumerate(study)]
    assert reduce_study(study, incomplete="keep")[1].experiments[0].absent == ("STAT1",)


def test_a_target_that_is_nowhere_is_refused():
    study = MODEL.run(SHIFTS, 50, rng=0)
    with pytest.raises(ValueError, match=r"'cc' is not a column of experiment 6.*Did you mean 'c'.*UNKNOWN"):
        lcd.discover([*study, lcd.Experiment(study[3].data, shifted="cc")])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(d=t.d * 0 + 0.1), "'d' is constant"),
        (lambda t: t.assign(d=2 * t.a + 0 * t.d), "'d' is a copy or an exact linear function of 'a'"),
        (lambda t: t.assign(b=np.nan) if t.b.std() == 0 else t, "'b' is clamped in .* never given"),
    ],
)
def test_bad_columns_do_not_hide_behind_missing_cells(change, message):
    with pytest.raises(ValueError, match=message):
        lcd.discover([e.with_data(change(e.data)) for e in holed(MIXED)])


def test_past_the_limit_the_likelihood_takes_the_complete_rows(monkeypatch):
    monkeypatch.setattr(patterns, "MOST_WORK", 10)
    study = holed()
    result = lcd.discover(study, method="joint")
    expected = lcd.discover([e.with_data(e.data.dropna()) for e in study], method="joint")
    pd.testing.assert_frame_equal(result.edges, expected.edges)
    assert "too many different patterns" in result.setup.notes[0]


def test_resamples_keep_incomplete_rows_only_for_the_likelihood():
    declared = Declared.of(holed())
    table = declared.experiments[0].data
    for incomplete, how in (("keep", "all"), ("drop", "any")):
        drawn = Resampler.of(declared, incomplete, ())(np.random.default_rng(0))[0].data
        assert len(drawn) == len(table.dropna(how=how))
        assert drawn.isna().any().any() == (incomplete == "keep")


def test_the_bootstrap_holds_to_the_method_and_the_rows_that_the_data_got(monkeypatch):
    seen = []

    def watched(study, **options):
        result = lcd.discover(study, **options)
        seen.append((options.get("method"), [sample.used for sample in result.setup.labels.experiments]))
        return result

    monkeypatch.setattr(stability, "discover", watched)
    assert lcd.bootstrap(holed(), n_resamples=2, rng=0).result.method == "joint"
    assert seen[1:] == [("joint", seen[0][1])] * 2
    assert min(seen[0][1]) > 290
