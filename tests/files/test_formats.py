"""Each format and each arrangement on disk gives the same study."""

import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import latentcd as lcd
from latentcd.files import study as reading
from latentcd.files import table


def write_h5ad(rows, path, store=np.asarray, **more):
    values = rows.drop(columns="target")
    obs = pd.DataFrame({"target": rows["target"].to_numpy(), "depth": 1.0}, index=rows.index.astype(str))
    anndata.AnnData(store(values.to_numpy()), obs, pd.DataFrame(index=values.columns), **more).write_h5ad(
        path
    )


WRITERS = {
    "a.tsv": lambda rows, path: rows.to_csv(path, sep="\t", index=False),
    "a.XLSX": lambda rows, path: (
        rows.to_excel(path.with_suffix(".xlsx"), startrow=2, startcol=1)
        or path.with_suffix(".xlsx").rename(path)
    ),
    "a.parquet": lambda rows, path: (
        rows.assign(tags=[[1]] * 60).set_axis(rows.index * 2 + [0, 1] * 30).to_parquet(path)
    ),
    "parts.parquet": lambda rows, path: rows.to_parquet(path, partition_cols=["target"]),
    "dense.h5ad": write_h5ad,
    "csr.h5ad": lambda rows, path: write_h5ad(rows, path, sparse.csr_matrix),
    "csc.h5ad": lambda rows, path: write_h5ad(rows, path, sparse.csc_matrix),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format(name, rows, read, assert_holds, tmp_path):
    WRITERS[name](rows, tmp_path / name)
    assert_holds(read(tmp_path / name))
    assert_holds(read(tmp_path / name, variables=["p44/42", "gene a", "beta"]))


@pytest.mark.parametrize("name", ["a.tsv", "a.parquet", "parts.parquet", "csr.h5ad"])
def test_a_long_file_is_read_in_chunks_with_the_same_result(name, rows, read, tmp_path, monkeypatch):
    WRITERS[name](rows.sample(frac=1, random_state=0).reset_index(drop=True), tmp_path / name)
    held = read(tmp_path / name, log="beta")
    monkeypatch.setattr(reading, "MOST_CELLS_IN_MEMORY", 30)
    monkeypatch.setattr(table, "FEWEST_ROWS_PER_CHUNK", 25)
    monkeypatch.setattr(table, "CELLS_PER_CHUNK", 1)
    chunked = read(tmp_path / name, log="beta", progress=True)
    assert all(isinstance(e.data, lcd.ChunkedTable) for e in chunked.experiments)
    results = [lcd.discover(study, method="iv") for study in (held, chunked)]
    pd.testing.assert_frame_equal(results[0].tests, results[1].tests, rtol=1e-9)


def test_controls_clusters_and_weights_in_chunks(rows, read):
    rng = np.random.default_rng(1)
    extra = {
        "site": rng.choice(["North", "north ", "None"], 60),
        "plate": np.arange(60) % 15,
        "w": rng.uniform(1, 2, 60),
    }
    text, roles = rows.assign(**extra).to_csv(), {"controls": "site", "cluster": "plate", "weights": "w"}
    held, chunked = (read(text, in_memory=flag, **roles) for flag in (True, False))
    assert set(held.experiments[0].data["site"]) == {"north", "none"}
    results = [lcd.discover(study, method="iv") for study in (held, chunked)]
    assert results[0].setup.n_clusters == 15
    pd.testing.assert_frame_equal(results[0].tests, results[1].tests, rtol=1e-9)


def test_the_condition_may_be_the_cluster(rows, read):
    assert set(read(rows.to_csv(), cluster="target").experiments[1].data["target"]) == {"Gene A"}


def test_stata_labels_are_numbers_except_as_conditions(tmp_path):
    data = pd.DataFrame(
        {"x": [0.5, 1.5, 2.0, 4.0], "y": [1.0, 2.0, 0.0, 3.0], "z": [0, 1, 1, 0], "arm": [1, 1, 2, 2]}
    )
    labels = {"z": {0: "far", 1: "near"}, "arm": {1: "ctrl", 2: "y"}}
    data.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    study = lcd.read_study(
        tmp_path / "a.dta", condition="arm", baseline="ctrl", kind="shifted", instruments={"z": "x"}
    )
    assert [(e.shifted, e.data["z"].tolist()) for e in study.experiments] == [((), [0, 1]), (("y",), [1, 0])]


def test_a_labelled_stata_control_has_categories_unless_only_odd_values_are_labelled(tmp_path):
    data = pd.DataFrame(
        {"x": [0.5, 1.5, 2.5], "y": [1.5, 2.0, 0.0], "region": [1, 2, 3], "age": [30, 41, 99]}
    )
    labels = {"region": {1: "north", 2: "south", 3: "west"}, "age": {99: "99 or more"}}
    data.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    (experiment,) = lcd.read_study(tmp_path / "a.dta", randomized="x", controls=["region", "age"]).experiments
    assert experiment.data["region"].tolist() == ["north", "south", "west"]
    assert experiment.data["age"].tolist() == [30, 41, 99]


def test_a_table_of_nothing_but_yes_and_no(read):
    study = read("rain;wet;target\nyes;TRUE;ctrl\nno;FALSE;rain\n")
    assert [e.data.to_numpy().tolist() for e in study.experiments] == [[[1, 1]], [[0, 0]]]


def test_a_folder_with_one_table_in_two_formats(rows, read, tmp_path):
    rows.to_csv(tmp_path / "a.csv")
    rows.to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="may hold the same rows"):
        read(tmp_path)


def test_true_and_false_are_one_and_zero(tmp_path):
    (tmp_path / "a.csv").write_text("z,x,y\nTRUE,1.5,2\nfalse,0.5,1\n,2.5,0\nTrue,1,1\n")
    (experiment,) = lcd.read_study(tmp_path / "a.csv", instruments={"z": "x"}).experiments
    np.testing.assert_array_equal(experiment.data["z"], [1, 0, np.nan, 1])


def test_a_file_for_each_condition(rows, assert_holds, tmp_path):
    for k, (label, part) in enumerate(rows.groupby("target")):
        part = part.drop(columns="target").iloc[:, :: (-1) ** k]
        (part.rename(columns=str.upper) if k % 2 else part).to_csv(
            tmp_path / f"{label.replace('/', '_')}.csv"
        )
    (tmp_path / "~$ctrl.xlsx").write_text("a lock")
    settings = {"baseline": "ctrl", "kind": "shifted", "conditions": {"p44_42": "p44/42"}}
    for files in (tmp_path, tmp_path / "*.csv", [*tmp_path.glob("*.csv"), tmp_path / "ctrl.csv"]):
        assert_holds(lcd.read_study(files, **settings))
    rows[["beta", "Gene A"]].to_csv(tmp_path / "beta.csv")
    lacking = {e.name: e.data for e in lcd.read_study(tmp_path, **settings).experiments}["beta"]
    assert lacking.isna().mean().to_dict() == {"GENE A": 0, "BETA": 0, "P44/42": 1}
    rows[["beta", "Gene A", "p44/42"]].rename(columns={"p44/42": "p44-42"}).to_csv(tmp_path / "beta.csv")
    with pytest.raises(ValueError, match=r"has no column 'p44-42'\. Did you mean 'P44/42'"):
        lcd.read_study(tmp_path, **settings)


def test_a_sheet_for_each_condition(rows, assert_holds, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame(["Ask the lab"]).to_excel(book, sheet_name="Notes", header=False, index=False)
        for label, part in rows.groupby("target"):
            part.drop(columns="target").to_excel(book, sheet_name=label.replace("p44/42", "erk"), index=False)
    study = lcd.read_study(
        tmp_path / "book.xlsx", baseline="ctrl", kind="shifted", conditions={"erk": "p44/42"}
    )
    assert_holds(study)
    assert "sheet 'Notes'" in study.notes[0]


def test_two_versions_of_a_table_are_not_added_up(rows, read, assert_holds, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        rows[::2].to_excel(book, sheet_name="raw")
        rows.to_excel(book, sheet_name="clean")
    with pytest.raises(ValueError, match=r"'raw', 'clean'.*`sheets`"):
        read(tmp_path / "book.xlsx")
    assert_holds(read(tmp_path / "book.xlsx", sheets="Clean"))


def test_one_table_in_two_files(rows, read, assert_holds, tmp_path):
    rows[:30].to_csv(tmp_path / "1.csv")
    rows[30:].to_parquet(tmp_path / "2.parquet")
    assert_holds(read(tmp_path))


def test_the_genes_of_a_wide_screen_can_be_chosen(rows, read, assert_holds, tmp_path):
    wide = pd.concat([pd.DataFrame(0.0, rows.index, [f"g{i}" for i in range(6000)]), rows], axis=1)
    write_h5ad(wide, tmp_path / "a.h5ad", sparse.csr_matrix)
    assert len(read(tmp_path / "a.h5ad").variables) == 6003
    assert_holds(read(tmp_path / "a.h5ad", only_targets=True))
    assert read(tmp_path / "a.h5ad", only_targets=True, variables="g7").variables == ("g7", *rows.columns[:3])


def test_a_layer(rows, read, tmp_path):
    write_h5ad(rows, tmp_path / "a.h5ad", layers={"counts": np.full((len(rows), 3), 7)})
    assert (read(tmp_path / "a.h5ad", layer="counts", counts=False).experiments[0].data == 7).all().all()
    with pytest.raises(ValueError, match="Did you mean 'counts'"):
        read(tmp_path / "a.h5ad", layer="count")


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls", "a.parquet", "a.dta", "a.h5ad", "a.csv.gz", "a.pickle"])
def test_a_damaged_or_unknown_file_is_named(name, read):
    with pytest.raises(ValueError, match=name):
        read(b"not what its name says", name)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("a.xls", "python_calamine", "excel"),
        ("a.pq", "pyarrow.parquet", "parquet"),
        ("a.h5ad", "anndata.io", "anndata"),
    ],
)
def test_a_missing_reader_is_named_with_its_install_command(name, module, extra, read, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install {module[:6]}.*\[{extra}\]"):
        read(b"", name)
