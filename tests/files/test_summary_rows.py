"""Totals, means and their like are told from data by their numbers, whatever they are called."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.files import table
from latentcd.files.layout import without_padding

STATISTICS = ["sum", "mean", "std", "var", "sem", "median", "min", "max", "count"]


def measurements(n=80, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal([5, 40, 70], 2, (n, 3)), columns=["x", "y", "w"])


def read(path, **settings):
    study = lcd.read_study(path, randomized="x", variables=["x", "y", "w"], **settings)
    return study.experiments[0].data, " ".join(study.notes)


def kept(rows):
    rows = rows.set_axis(range(rows.shape[1]), axis=1).reset_index(drop=True)
    return sum(map(len, without_padding([rows], "the table", ".", {})))


@given(
    st.lists(st.sampled_from(STATISTICS), min_size=1, max_size=5, unique=True),
    st.integers(2, 15),
    st.integers(0, 99),
)
def test_any_statistics_at_any_precision(statistics, decimals, seed):
    data = measurements(seed=seed)
    below = data.agg(statistics).assign(case=[f"Zeile {word[::-1]}" for word in statistics])
    rows = pd.concat([data.assign(case=data.index.map("case {}".format)), below])
    assert kept(rows.round(decimals)) == len(data)


@pytest.mark.parametrize(
    "below",
    [
        lambda data: data.agg(["mean", "std"]).round(1),
        lambda data: data.describe(),
        lambda data: data.agg(["sum"]).assign(w=np.nan),
        lambda data: pd.DataFrame([{"x": data.x.mean(), "y": data.y.sum(), "w": data.w.sum()}]),
    ],
)
@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_summaries_with_no_name(below, ending, tmp_path):
    data, path = measurements().round(3), tmp_path / f"a.{ending}"
    rows = pd.concat([data, below(data)])
    (rows.to_csv if ending == "csv" else rows.to_excel)(path, index=False)
    found, notes = read(path)
    np.testing.assert_allclose(found, data)
    assert f"Row 82 of a.{ending} summarises the rows above" in notes


def test_a_heading_an_unknown_statistic_and_a_remark_go_too(tmp_path):
    data = measurements().rename(index="case {}".format)
    below = pd.DataFrame({"Summary": np.nan, "CV": data.std() / data.mean(), "Mean": data.mean()}).T
    (tmp_path / "a.csv").write_text(pd.concat([data, below]).to_csv() + "Checked on Monday\n")
    np.testing.assert_allclose(read(tmp_path / "a.csv")[0], data)


def test_a_total_that_is_out_of_date():
    data = measurements().assign(case=[f"case {k}" for k in range(80)])
    assert kept(pd.concat([data, data.iloc[:77, :3].agg(["sum"]).assign(case="All")])) == 80


def test_a_row_number_may_count_on():
    data = measurements()
    assert kept(pd.concat([data, data.agg(["sum"])]).assign(number=range(81))) == 80


@pytest.mark.parametrize("size", [1000, 2999, 6001])
def test_the_sums_cover_every_chunk(size, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "CELLS_PER_CHUNK", 4 * size)
    data = measurements(6000).round(2)
    pd.concat([data, data.agg(["sum", "std", "max"])]).to_csv(tmp_path / "a.csv", index=False)
    assert len(read(tmp_path / "a.csv")[0]) == 6000


@pytest.mark.parametrize("statistic", ["sum", "mean"])
def test_subtotals_are_refused(statistic, tmp_path):
    blocks = [measurements(30, seed).round(2) for seed in range(3)]
    rows = pd.concat([part for block in blocks for part in (block, block.agg([statistic]))])
    rows.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match=r"Row 32 of a\.csv holds the totals or means"):
        read(tmp_path / "a.csv")


def test_a_case_that_is_called_total_is_data():
    assert kept(measurements().assign(town=[*(["Leeds", "Bath"] * 40)[:79], "Total"])) == 80


@pytest.mark.parametrize("width", [2, 5, 30])
def test_coarse_data_keep_all_their_rows(width):
    """Their last rows are often at the minimum, the median or the maximum of every column."""
    rng = np.random.default_rng(width)
    for n in (6, 25, 150):
        scores = np.clip((rng.normal(3, 1.5, (n, 1)) + rng.normal(0, 0.4, (n, width))).round(), 1, 5)
        tables = [rng.poisson(0.3, (n, width)), rng.integers(2, size=(n, width)), scores]
        for values in (*tables, scores[np.argsort(scores.sum(1))], rng.normal(size=(n, width)).round(1)):
            assert kept(pd.DataFrame(values)) == n
