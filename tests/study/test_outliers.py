"""Impossible cells are found by row and column, and awkward distributions are left alone."""

import numpy as np
import pandas as pd
import pytest

import latentcd as lcd
from latentcd.study import outliers
from latentcd.study.labels import Outlier
from latentcd.study.reduce import Declared
from latentcd.study.resample import Resampler
from latentcd.study.usable import Usable

NAMES = list("abcd")
MODEL = lcd.LinearSEM({("a", "b"): 0.8, ("b", "c"): -0.6, ("c", "d"): 0.7}, {("a", "c"): 0.5})
SHIFTS = [{}, *({"shifted": name} for name in NAMES)]


def found(study, **options):
    return Usable(Declared.of(study, **options)).for_likelihood.labels.outliers


def with_cell(study, k, row, column, value):
    table = study[k].data.copy()
    table.iloc[row, table.columns.get_loc(column)] = value
    return [e.with_data(table) if at == k else e for at, e in enumerate(study)]


@pytest.mark.parametrize("kind", ["randomized", "clamped", "shifted"])
@pytest.mark.parametrize("rows", [12, 100])
def test_a_cell_typed_as_99_is_treated_as_missing(kind, rows):
    study = MODEL.run([{}, *({kind: name} for name in NAMES)], rows, rng=0)
    reduced = Usable(Declared.of(with_cell(study, 1, 7, "b", 99))).for_likelihood
    assert reduced.labels.outliers == (Outlier(1, 7, "b", 99),)
    assert reduced.labels.experiments[1].missing == 0
    emptied = Declared.of(with_cell(study, 1, 7, "b", np.nan)).reduce("keep")
    np.testing.assert_allclose(reduced.study.scatter, emptied.study.scatter)


def test_it_is_found_in_a_lone_experiment_of_100_rows():
    for seed in range(20):
        assert found(with_cell(MODEL.run([{}], 100, rng=seed), 0, 3, "c", 99)) == (Outlier(0, 3, "c", 99),)


def test_a_cell_may_be_ordinary_in_its_column_and_impossible_in_its_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    table = pd.DataFrame({name: x + 0.05 * rng.normal(size=1000) for name in NAMES})
    table.loc[5] = [1, 1, -1, 1]
    assert found([lcd.Experiment(table)]) == (Outlier(0, 5, "c", -1),)


@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_scattered_gross_errors_are_found_and_nothing_else(share_missing):
    rng, study, planted = np.random.default_rng(0), [], set()
    for k, e in enumerate(MODEL.run(SHIFTS, 2000, rng=0)):
        wrong = rng.random(e.data.shape) < 0.002
        table = e.data + wrong * rng.choice([-1, 1], wrong.shape) * rng.uniform(10, 30, wrong.shape)
        study.append(e.with_data(table.mask((rng.random(wrong.shape) < share_missing) & ~wrong)))
        planted |= {(k, row, table.columns[j]) for row, j in np.argwhere(wrong).tolist()}
    cells = {(cell.experiment, cell.row, cell.column) for cell in found(study)}
    assert cells <= planted
    assert len(cells) >= 0.97 * len(planted)


def test_two_in_one_row_are_both_found():
    study = with_cell(with_cell(MODEL.run(SHIFTS, 300, rng=0), 2, 0, "a", 50), 2, 0, "d", -70)
    assert {cell.column for cell in found(study)} == {"a", "d"}


SHAPES = {
    "normal": lambda rng, x: x,
    "t5": lambda rng, x: x + 3 * rng.standard_t(5, x.shape),
    "skewed": lambda rng, x: x + 3 * rng.exponential(size=x.shape),
    "lognormal": lambda rng, x: np.exp(x / 2),
    "counts": lambda rng, x: rng.poisson(np.exp(x / 3)),
    "sparse counts": lambda rng, x: rng.negative_binomial(0.02, 0.3, x.shape),
    "log counts": lambda rng, x: np.log1p(rng.poisson(0.02, x.shape) * rng.uniform(1, 9, x.shape)),
    "rare events": lambda rng, x: rng.random(x.shape) < 0.003,
    "dropouts": lambda rng, x: (x + 10) * (rng.random(x.shape) > 0.002),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_distributions_hold_no_outliers(shape):
    rng, flagged = np.random.default_rng(0), 0
    for _ in range(20):
        study = MODEL.run(SHIFTS, 600, rng=rng)
        tables = [pd.DataFrame(SHAPES[shape](rng, e.data[NAMES].to_numpy()), columns=NAMES) for e in study]
        flagged += len(found([e.with_data(table) for e, table in zip(study, tables, strict=True)]))
    # One false cell is expected in 20 studies, and a Poisson count passes 4 once in 270 times.
    assert flagged <= 4


def test_a_shifted_target_may_spread_widely_and_some_rows_may_escape():
    rng = np.random.default_rng(0)
    study = MODEL.run(SHIFTS, 1000, rng=rng)
    study[4] = study[4].with_data(study[4].data.assign(d=lambda t: t.d - 15 * (np.arange(1000) >= 4)))
    study[3] = study[3].with_data(study[3].data.assign(c=lambda t: t.c + 6 * rng.normal(size=1000)))
    assert found(study) == ()


def test_a_code_for_no_answer_is_found_among_ratings():
    ratings = pd.DataFrame(np.random.default_rng(0).binomial(4, 0.5, (500, 4)) + 1, columns=NAMES)
    ratings.loc[[3, 8], "b"] = 99
    assert {(cell.row, cell.column) for cell in found([lcd.Experiment(ratings)])} == {(3, "b"), (8, "b")}


def test_rows_go_by_the_users_labels_which_may_repeat():
    study = with_cell(MODEL.run(SHIFTS, 100, rng=0), 0, 3, "a", 99)
    study[0] = study[0].with_data(study[0].data.set_axis(["left", "right"] * 50))
    before = study[0].data.copy()
    reduced = Usable(Declared.of(study)).for_likelihood
    assert reduced.labels.outliers == (Outlier(0, "right", "a", 99),)
    drawn_from = Resampler.of(Declared.of(study), "keep", reduced.labels.outliers).experiments[0].data
    assert np.argwhere(drawn_from.isna()).tolist() == [[3, drawn_from.columns.get_loc("a")]]
    pd.testing.assert_frame_equal(study[0].data, before)


def test_a_long_table_in_chunks_is_searched_whole_though_its_quantiles_come_from_a_sample(monkeypatch):
    monkeypatch.setattr(outliers, "SAMPLE_CELLS", 4000)
    table = with_cell(MODEL.run([{}], 10_000, rng=0), 0, 7777, "d", 20)[0].data
    chunked = lcd.ChunkedTable(
        table.columns, lambda names: (table[names][at : at + 900] for at in range(0, 10_000, 900))
    )
    assert found([lcd.Experiment(chunked)]) == (Outlier(0, 7777, "d", 20),)


def test_the_default_method_is_not_swayed_and_a_saved_result_lists_the_cell(tmp_path):
    study = MODEL.run(SHIFTS, 200, rng=0)
    result = lcd.discover(with_cell(study, 1, 7, "b", 99))
    assert result.edges.estimate.tolist() == pytest.approx(
        lcd.discover(study).edges.estimate.tolist(), abs=0.02
    )
    result.save(tmp_path / "result.json")
    assert lcd.load(tmp_path / "result.json").setup.labels.outliers == (Outlier(1, 7, "b", 99),)


@pytest.mark.parametrize("method", ["iv", "paths"])
def test_other_methods_keep_the_row_and_name_the_cell_if_it_decides(method):
    study = MODEL.run([{}, *({"randomized": name} for name in NAMES)], 100, rng=0)
    result = lcd.discover(with_cell(study, 1, 7, "b", 999), method=method)
    assert [sample.used for sample in result.setup.labels.experiments] == [100] * 5
    assert result.setup.labels.outliers == ()
    assert ("a", "b") not in set(zip(result.edges.cause, result.edges.effect, strict=True))
    note = result.estimate.notes[-1]
    assert "'b' = 999 in row 7 of experiment '2'. Without that row" in note
    assert "'a' -> 'b' is found" in note


def test_a_cell_that_decides_nothing_is_not_mentioned():
    study = with_cell(MODEL.run(SHIFTS, 5000, rng=0), 0, 7, "d", 15)
    assert found(study)
    assert lcd.discover(study, method="iv", alpha=0.001).estimate.notes == []


def test_a_real_screen_of_counts_holds_next_to_none(shared):
    cells = pd.read_csv(shared / "papalexi" / "papalexi.csv.gz")
    counts = cells.iloc[:, -40:]
    for table in (counts, np.log1p(counts.div(cells.n_umis, axis=0) * 1e4)):
        study = [
            lcd.Experiment(part, shifted=() if label == "ctrl" else label if label in table else lcd.UNKNOWN)
            for label, part in table.groupby(cells.target)
        ]
        assert len(found(study)) <= 1


@pytest.mark.parametrize("in_memory", [True, False])
def test_a_row_from_a_file_goes_by_its_line(tmp_path, in_memory):
    study = MODEL.run(SHIFTS, 100, rng=0)
    table = pd.concat([e.data.assign(arm=arm) for arm, e in zip(["ctrl", *NAMES], study, strict=True)])
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    table.loc[40, "b"] = 99
    table.to_csv(tmp_path / "data.csv", index=False)
    read = lcd.read_study(
        tmp_path / "data.csv", condition="arm", baseline="ctrl", kind="shifted", in_memory=in_memory
    )
    (cell,) = found(read.experiments)
    assert (read.experiments[cell.experiment].name, cell.row, cell.column) == (table.arm[40], 42, "b")
