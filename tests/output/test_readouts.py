"""A screen's result, against the square result that it was cut from."""

import pickle
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from posteriors import with_posterior
from screens import as_screen

import latentcd as lcd
from latentcd.estimators.estimate import Status, Target
from latentcd.results import screen as screen_module

CAUSES, READOUTS = ["a", "b", "<c>", "idle"], ["r", 7, "t"]


@pytest.fixture(scope="module")
def square():
    """The cause "idle" is never moved, and may lie between b and the readout t."""
    edges = {("a", "b"): 0.8, ("b", "<c>"): -0.6, ("a", "r"): 5.0, ("b", "r"): 2.0, ("<c>", 7): 0.4}
    model = lcd.LinearSEM(edges, {("a", "<c>"): 0.4, ("b", 7): -0.5}, variables=CAUSES + READOUTS)
    forbidden = [(r, other) for r in READOUTS for other in model.variables if other != r]
    forbidden += [("idle", other) for other in model.variables if other not in ("idle", "t")]
    study = model.run_exact([{}, *({"shifted": [name]} for name in CAUSES[:3])], 2000)
    result = with_posterior(lcd.discover(study, method="iv", knowledge=lcd.Knowledge(forbidden=forbidden)))
    result.estimate.posterior.targets.append(Target(2, 6, False, 0.7, 0.1, 1e-4, True))
    result.estimate.posterior.edges_by_design[4, 1] = False
    setup = replace(result.setup, readouts=tuple(READOUTS))
    return replace(result, setup=setup, estimate=replace(result.estimate, order=None))


@pytest.fixture(scope="module")
def screen(square):
    return as_screen(square, len(CAUSES))


def rows(table):
    """In one order, and without the pairs of two readouts."""
    if "var1" in table:
        table = table[~(table["var1"].isin(READOUTS) & table["var2"].isin(READOUTS))]
    keys = [key for key in ("stage", "kind", "var1", "var2") if key in table]
    return table.sort_values(keys, key=lambda column: column.astype(str)).reset_index(drop=True)


@pytest.mark.parametrize(
    "name",
    [
        "edges",
        "confounders",
        "undetermined",
        "total_effects",
        "total_found",
        "total_only",
        "targets",
        "tests",
    ],
)
def test_the_tables_are_those_of_the_square_result(name, screen, square):
    assert len(getattr(screen, name)) or name == "total_only"
    pd.testing.assert_frame_equal(rows(getattr(screen, name)), rows(getattr(square, name)))


def test_links_order_and_reliability(screen, square):
    assert (screen.variables, screen.readouts) == (square.variables, square.readouts)
    pd.testing.assert_frame_equal(rows(screen.links), rows(square.links))
    assert screen.links["backward"].isna().equals(screen.links["var2"].isin(READOUTS))
    assert len(screen.likely_links()) == 7
    assert screen.tiers == square.tiers
    assert nx.utils.graphs_equal(screen.order, square.order)
    assert nx.utils.graphs_equal(screen.pog, square.pog)
    pd.testing.assert_series_equal(screen.reliability, square.reliability)


@pytest.mark.parametrize(("a", "b"), [("a", "b"), ("a", "r"), ("b", "r"), ("b", 7), ("<c>", "a"), ("a", 7)])
def test_a_pair_is_told_as_in_the_square_result(a, b, screen, square):
    assert screen.effect(a, b) == square.effect(a, b)
    assert screen.explain(a, b) == square.explain(a, b)
    pd.testing.assert_frame_equal(screen.paths(b, a), square.paths(b, a))


def test_a_reason_names_the_same_variable(screen, square):
    assert "'idle' may lie between" in screen.explain("a", "t")
    assert screen.explain("a", "t") == square.explain("a", "t")


def test_nothing_reads_as_if_readouts_were_found_unlinked(screen, square):
    for result in (screen, square):
        for effect in ("a", 7):
            with pytest.raises(ValueError, match="not tested: 'r' is a readout"):
                result.effect("r", effect)
        assert "Verdict: not tested" in result.explain("a", "r")
        assert "A path through another readout counts as direct" in result.summary()
        assert "unless both are readouts" in result.summary()
    assert "was not tested, and may be linked" in screen.explain("r", 7)
    with pytest.raises(ValueError, match="was not tested"):
        screen.paths("r", 7)
    with pytest.raises(ValueError, match="'r' is a readout"):
        screen.predict({"r": 1.0})
    assert screen.gaps.iloc[-1].tolist()[1:] == [None, None, "Pairs of two readouts are not tested", 3]
    assert screen.hidden_causes().with_readouts == 1
    assert "makes no tests of fit" in screen.summary()


@pytest.mark.parametrize("do", [{"a": 2.0}, {"a": 1.0, "b": -3.0}, {}])
def test_readouts_are_predicted_as_in_the_square_result(do, screen, square):
    mine, theirs = screen.predict(do).means, square.predict(do).means
    pd.testing.assert_frame_equal(mine[["mean", "unshrunk"]], theirs[["mean", "unshrunk"]], atol=1e-9)
    # The square result's standard units divide by n, and its covariances by n - 1.
    assert (abs(mine["std"] ** 2 - theirs["std"] ** 2) / square.setup.scale**2).max() <= 1.001 / 1999
    assert (mine["reason"] == "").equals(theirs["reason"] == "")
    known = theirs["std_error"] > 0
    assert (mine["std_error"] / theirs["std_error"])[known].between(0.7, 2).all()


def test_a_thin_effect_on_a_readout_is_shrunk_and_a_failed_one_is_unbounded(screen):
    result = replace(pickle.loads(pickle.dumps(screen)))
    totals = result.block.totals
    totals.estimate[2, 0], totals.std_error[2, 0], totals.p_value[2, 0] = 3.0, 3.0, 0.32
    totals.ci_low[1, 0] = -np.inf
    means = result.predict({"a": 1.0}).means
    assert 0 <= means.loc["t", "mean"] < means.loc["t", "unshrunk"] / 2
    assert means.loc[7, ["ci_low", "ci_high"]].tolist() == [-np.inf, np.inf]


def test_responses_are_in_the_users_names_and_units(screen):
    named = replace(screen, setup=replace(screen.setup, perturbations=("ctrl", "A", "B", "C")))
    assert named.responses[["perturbation", "variable"]].to_numpy().tolist() == [
        ["A", "t"],
        ["A", "a"],
        ["B", "b"],
    ]
    assert named.responses["estimate"].tolist() == pytest.approx(
        [-2, 0.5, 1] * screen.whole_setup.scale[[6, 0, 1]]
    )


@pytest.mark.parametrize("seed", range(5))
def test_gaps_count_every_undetermined_link_once(seed, screen):
    rng, result = np.random.default_rng(seed), pickle.loads(pickle.dumps(screen))
    result = replace(result)
    codes = [status for status in Status if status >= Status.NEVER_FREE] + [Status.NOT_DETECTED]
    for block in result.blocks:
        for tests in (block.edges, block.confounders):
            drawn = rng.choice(codes, tests.status.shape)
            tests.status[:] = drawn if block.start else np.tril(drawn, -1) + np.tril(drawn, -1).T
    counts = result.gaps.iloc[:-1].groupby("kind")["count"].sum()
    assert counts.to_dict() == result.undetermined["kind"].value_counts().to_dict()
    assert tuple(counts[["edge", "confounder"]]) == result.n_undetermined


def test_no_export_claims_that_readouts_are_unlinked(screen, square):
    graph = screen.to_networkx(latent=True)
    assert not nx.is_d_separator(graph, {"r"}, {"t"}, set(CAUSES))
    assert nx.is_d_separator(screen.to_networkx(latent=True, undetermined=False), {"r"}, {"t"}, set(CAUSES))
    assert [name for name, role in graph.nodes(data="role") if role == "readout"] == READOUTS
    assert nx.parse_graphml(screen.to_graphml()).out_degree("U(readouts)") == 3
    assert '"U(readouts)" -> "7" [kind="undetermined confounder"' in screen.to_dot()
    assert '"U(readouts)" [latent]' in screen.to_dagitty()
    assert "r ~~ v_7" in screen.to_lavaan()
    assert "r ~~ 0*v_7" not in screen.to_lavaan()
    for mine, theirs in zip(screen.to_matrices(), square.to_matrices(), strict=True):
        pd.testing.assert_frame_equal(mine, theirs.iloc[: len(CAUSES)])
    with pytest.raises(ValueError, match="not handed to semopy"):
        screen.to_semopy()


def test_a_factor_confounds_pairs_that_are_not_listed(square):
    loadings = np.array([[0.5, 0.4, 0, 0.6, 0, 0, 0]]).T
    posterior = replace(square.estimate.posterior, loadings=loadings, loading_errors=loadings / 10)
    screen = as_screen(replace(square, estimate=replace(square.estimate, posterior=posterior)), len(CAUSES))
    assert set(screen.to_networkx(latent=True)["H1"]) == {"a", "b", "idle"}
    assert [cause.variables for cause in screen.hidden_causes()] == [("a", "b", "idle"), ("a", "<c>")]
    assert "is from H1" in screen.explain("a", "b")
    assert "only what pairs share beyond it" in screen.summary()


def test_saving_and_pickling(screen, square, tmp_path):
    for result in (screen, square, as_screen(square, 7)):
        result.save(tmp_path / "result.json")
        for copy in (lcd.load(tmp_path / "result.json"), pickle.loads(pickle.dumps(result))):
            for table in ("edges", "confounders", "gaps", "links", "tests", "targets"):
                pd.testing.assert_frame_equal(getattr(copy, table), getattr(result, table))
            assert (copy.summary(), copy.readouts) == (result.summary(), result.readouts)
            assert repr(copy.predict({"a": 1})) == repr(result.predict({"a": 1}))


def test_a_table_of_too_many_pairs_is_refused_with_the_way_out(screen, monkeypatch):
    monkeypatch.setattr(screen_module, "MOST_PAIRS", 1)
    for table, instead in (
        ("links", "likely_links"),
        ("undetermined", "gaps"),
        ("total_effects", "total_found"),
    ):
        with pytest.raises(ValueError, match=instead):
            getattr(replace(screen), table)
