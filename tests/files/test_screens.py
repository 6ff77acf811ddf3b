"""Reading screens: counts, guides, readouts and the names of genes."""

import pickle
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import latentcd as lcd
from latentcd.cli import main
from latentcd.files import h5ad
from latentcd.simulation import simulate_counts

DESIGN = {"condition": "target", "baseline": "non-targeting", "kind": "shifted"}
MODEL = lcd.LinearSEM(edges={("A", "B"): 0.8, ("B", "C"): -0.7})
PAPALEXI = Path(__file__).parents[3] / "shared/data/papalexi/papalexi.csv.gz"


def draw(readouts):
    screen = simulate_counts(MODEL, readouts=readouts, guides=2, baseline_guides=2, cells=30, rng=0)
    return screen.to_frame()


@pytest.fixture
def narrow():
    return draw(3)


@pytest.fixture
def wide():
    return draw(207)


@pytest.fixture
def load(tmp_path):
    """Reads a table from a CSV file, or from an AnnData file in which `store` holds its genes."""

    def load(table, store=None, var=None, **settings):
        if store is None:
            table.to_csv(path := tmp_path / "a.csv", index=False)
            settings = {"counts": True, "library_size": "n_counts"} | settings
        else:
            genes = table.iloc[:, 3:]
            var = pd.DataFrame(index=genes.columns) if var is None else var
            obs = table.iloc[:, :3].rename(index=str)
            anndata.AnnData(store(genes.to_numpy()), obs, var).write_h5ad(path := tmp_path / "a.h5ad")
        return lcd.read_study(path, **DESIGN | {"guide": "guide"} | settings)

    return load


def rows_of(study):
    """All the rows in the order of their file, whether they are held or read in chunks."""
    frames = [
        e.data if isinstance(e.data, pd.DataFrame) else pd.concat(e.data.read(list(e.columns)))
        for e in study.experiments
    ]
    return pd.concat(frames).sort_index()


def said(study, text):
    return any(text in note for note in study.notes)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("in_memory", [True, False])
def test_whole_numbers_are_normalised_by_the_sum_of_all_genes(wide, load, store, in_memory, monkeypatch):
    monkeypatch.setattr(h5ad, "VALUES_PER_BLOCK", 9000)
    study, counts = load(wide, store, in_memory=in_memory), wide.iloc[:, 3:]
    sizes = counts.sum(axis=1) / counts.sum(axis=1).median()
    rows = rows_of(study)
    assert study.variables == tuple(counts)
    assert study.controls == ("log library size",)
    np.testing.assert_allclose(rows[list(counts)], np.log1p(counts.div(sizes, axis=0)), rtol=1e-6)
    np.testing.assert_allclose(rows["log library size"], np.log(sizes), atol=1e-9)
    assert said(study, "taken as counts")
    assert said(study, "log(1 + count")
    chosen = rows_of(load(wide, store, in_memory=in_memory, variables=["r9", "C", "A", "B"]))
    np.testing.assert_allclose(chosen["log library size"], np.log(sizes), atol=1e-9)
    assert chosen["r9"].corr(rows["r9"]) > 0.95


def test_chunks_are_single_precision_and_share_their_columns(wide, load):
    study = load(wide, sparse.csr_matrix, in_memory=False, controls="n_counts")
    first, second = study.experiments[:2]
    assert first.columns is second.columns
    assert pickle.loads(pickle.dumps(first)).columns == first.columns
    frames = [next(iter(e.data.read(["n_counts", "B", "A"]))) for e in (first, second)]
    assert frames[0].columns is frames[1].columns
    assert frames[0].dtypes.to_dict() == {"B": np.float32, "A": np.float32, "n_counts": float}
    np.testing.assert_array_equal(frames[0]["n_counts"], wide["n_counts"][wide["guide"] == first.name])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_other_values_are_used_as_they_are(wide, load, store, monkeypatch):
    np.testing.assert_array_equal(rows_of(load(wide, store, counts=False)), wide.iloc[:, 3:])
    monkeypatch.setattr(h5ad.Matrix, "first_values", lambda _: np.zeros(1))
    wide["r207"] += 1e-9 * np.arange(len(wide))
    study = load(wide, store)
    np.testing.assert_array_equal(rows_of(study), wide.iloc[:, 3:])
    assert not study.noise
    assert not study.notes


@pytest.mark.parametrize("store", [None, np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("value", [-1, 2.5, np.inf])
def test_a_value_that_is_no_count_is_named(narrow, load, store, value, monkeypatch):
    monkeypatch.setattr(h5ad, "VALUES_PER_BLOCK", 300)
    narrow["r2"] = narrow["r2"].astype(float).mask(narrow.index == 200, value)
    with pytest.raises(ValueError, match=f"'r2' is {value:g} in row {201 + (store is None)} of a."):
        load(narrow, store, counts=True)


def test_a_missing_count_stays_missing_and_an_empty_cell_is_counted(narrow, load):
    narrow["r2"] = narrow["r2"].mask(narrow.index == 5)
    narrow["n_counts"] = narrow["n_counts"].mask(narrow.index == 7).mask(narrow.index == 8, 0)
    study = load(narrow)
    assert rows_of(study).isna().sum().sum() == 1
    assert len(rows_of(study)) == len(narrow) - 2
    assert said(study, "2 cells")
    assert all(0 < share < 1 for share in study.noise.values())


def test_rare_genes_are_counted_and_a_rare_target_is_kept(narrow, load):
    narrow[["r1", "B"]], narrow[["r2", "C"]] = np.eye(len(narrow), 2, dtype=int), 0
    study = load(narrow, readouts=["r1", "r3"])
    assert study.variables == ("A", "B", "r3")
    assert study.readouts == ("r3",)
    assert said(study, "2 genes ('r1', 'r2')")
    assert said(study, "typical condition: 'B'")
    assert said(study, "no cell has a count of them: 'C'")
    assert "C" not in study.perturbations
    kept = load(narrow, keep_unknown=True)
    assert [e.name for e in kept.experiments if e.unknown] == ["Cg1", "Cg2"]


@pytest.mark.parametrize("counts", [True, False])
def test_guides_are_replicates_even_of_an_unmeasured_target(narrow, load, counts):
    table = narrow.drop(columns="C")
    study = load(table, keep_unknown=True, counts=counts, library_size="n_counts" if counts else None)
    got = {
        e.name: (label, e.describe(), len(e.data))
        for e, label in zip(study.experiments, study.perturbations, strict=True)
    }
    assert len(got) == 8
    assert got["NTg2"] == ("non-targeting", "passive", 30)
    assert got["Ag1"] == ("A", "shifted 'A'", 30)
    assert got["Cg1"] == got["Cg2"] == ("C", "shifted unknown targets", 30)


def test_small_guides_are_pooled_or_left_out(narrow, load):
    def rename(guide, names):
        narrow.loc[narrow.index[narrow["guide"] == guide][: len(names)], "guide"] = names

    rename("Ag1", ["Ag8", "Ag9", "Ag9"])
    rename("Bg1", ["Bg7", "Bg8", "Bg9", None] * 3)
    narrow["guide"] = narrow["guide"].replace({"Ag2": "g2", "Bg2": "g2"})
    study = load(narrow)
    sizes = {e.name: len(e.data) for e in study.experiments if e.shifted in (("A",), ("B",))}
    assert sizes == {"Ag1": 27, "A g2": 30, "Bg1": 18, "B g2": 30, "B (small guides)": 12}
    assert said(study, "'Ag8', 'Ag9' (3 cells in all)")


def test_a_bulk_screen_keeps_its_guides_of_one_row(wide, load):
    study = load(wide.groupby(["target", "guide"], as_index=False).sum())
    assert [len(e.data) for e in study.experiments] == [1] * 8
    assert not study.noise
    assert not study.controls


def test_a_file_for_each_condition(narrow, load, tmp_path):
    (folder := tmp_path / "files").mkdir()
    for label, rows in narrow.groupby("target"):
        rows.iloc[:, :0:-1].to_csv(folder / f"{label}.csv", index=False)
    settings = DESIGN | {"condition": None, "library_size": "n_counts", "guide": "guide"}
    whole = {e.name: e.data for e in load(narrow).experiments}
    for experiment in lcd.read_study(folder, **settings).experiments:
        np.testing.assert_allclose(
            experiment.data, whole.pop(experiment.name)[experiment.data.columns], atol=1e-4
        )
    assert not whole


def test_depth_needs_no_control_of_its_own_beside_the_users(narrow, load):
    assert load(narrow.assign(depth=np.log10(narrow["n_counts"])), controls="depth").controls == ("depth",)
    assert load(narrow.assign(n_counts=5000)).controls == ()


def test_symbols_come_from_var_and_a_shared_one_means_the_most_expressed(narrow, load):
    narrow["r1"] = narrow["B"] + 5
    var = pd.DataFrame(
        {"kind": "gene", "symbol": ["A", "B", "C", "B", None, "D"]}, [f"E{i}" for i in range(6)]
    )
    study = load(narrow, sparse.csr_matrix, var, counts=False)
    assert study.variables == ("A", "B (E1)", "C", "B", "E4", "D")
    np.testing.assert_array_equal(rows_of(study)["B"], narrow["r1"])
    assert said(study, "'symbol'")
    by_identifier = narrow.replace({"target": {"A": "E0", "B": "E1", "C": "E2"}})
    assert load(by_identifier, np.asarray, var, counts=False).variables == tuple(var.index)


def test_another_gene_is_not_offered_as_a_spelling(narrow, load):
    table = narrow.rename(columns={"C": "IFNAR1"}).replace({"target": {"C": "IFNGR1"}})
    with pytest.raises(ValueError, match=r"'IFNGR1' is neither.*keep_unknown") as refusal:
        load(table)
    assert "IFNAR1" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"log": True}, "Leave out `log`"),
        ({"counts": False}, "`counts` is false"),
        ({"guide": "target"}, "'target' is the `guide` column and has another role"),
        ({"guide": "guid"}, "Did you mean 'guide'"),
        ({"readouts": "n_counts"}, "'n_counts' is one of the `readouts` and has another role"),
        ({"library_size": None, "variables": ["A", "B", "C"]}, "3 genes are too few.*`library_size`"),
    ],
)
def test_refusals(narrow, load, settings, message):
    with pytest.raises(ValueError, match=message):
        load(narrow, **settings)


def test_the_command_takes_the_same_settings(narrow, tmp_path):
    narrow.to_csv(tmp_path / "a.csv", index=False)
    options = "--condition target --baseline non-targeting --kind shifted --counts --library-size n_counts"
    arguments = ["discover", str(tmp_path / "a.csv"), *options.split(), "--guide", "guide"]
    run = CliRunner().invoke(main, [*arguments, "--only-targets", "--readouts", "r1"])
    assert run.exit_code == 0
    assert "8 experiments" in run.output
    assert "4 variables" in run.output
    assert "log rates" in run.output


@pytest.mark.parametrize("library_size", ["n_counts", None])
def test_counts_give_the_true_effects_and_only_the_true_hidden_cause(library_size, load):
    edges = {("a", "b"): 0.8, ("b", "c"): -0.7, ("a", "d"): 0.5, ("e", "f"): 0.6}
    model = lcd.LinearSEM(edges, {("g", "h"): 0.7})
    table = simulate_counts(model, guides=2, baseline_guides=8, cells=250, means=(0.5, 30), rng=1).to_frame()
    study = load(table, library_size=library_size, variables=model.variables)
    result = lcd.discover(study)
    score = model.score(result)
    assert score.edges.perfect
    assert score.edges.max_error < 0.15
    assert score.confounders.perfect
    assert "DOES NOT FIT" not in str(result.summary())
    assert (1 - result.reliability).to_dict() == pytest.approx(study.noise, abs=0.1)
    stated = lcd.discover(study, knowledge=lcd.Knowledge(reliability={"h": 0.99}))
    assert stated.reliability["h"] == 0.99


@pytest.mark.skipif(not PAPALEXI.exists(), reason="the Papalexi data are not here")
def test_papalexi():
    settings = {"library_size": "n_umis", "guide": "guide", "controls": ["bio_rep", "p_mito"]}
    study = lcd.read_study(PAPALEXI, **DESIGN | {"baseline": "ctrl"}, keep_unknown=True, **settings)
    assert study.perturbations.count("ctrl") == 9
    assert len(set(study.perturbations)) == 26
    assert len({target for e in study.experiments for target in e.targets}) == 9
