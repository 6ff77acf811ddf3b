import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.independence import Oracle, discover, search
from latentcd.study.experiment import KINDS
from latentcd.theorems._graphs import is_exactly

CHAIN = lcd.LinearSEM({("x", "y"): 0.8, ("y", "z"): 0.7})
SEARCHES = ["pc", "cpc", "ges"]


def edges(result):
    return set(result.edges.itertuples(index=False, name=None))


def possible(result):
    return set(zip(result.undetermined["var1"], result.undetermined["var2"], strict=True))


def singles(model):
    return [{"randomized": [v]} for v in model.variables]


def changed(experiment, change):
    return lcd.Experiment(change(experiment.data), **{kind: getattr(experiment, kind) for kind in KINDS})


def binary_chain(randomized, rng, rows=2000):
    frame, cause = pd.DataFrame(), None
    for name in "xyz":
        chance = 0.5 if cause is None or name in randomized else 0.2 + 0.6 * cause
        frame[name] = cause = rng.random(rows) < chance
    return lcd.Experiment(frame, randomized=randomized)


@pytest.mark.parametrize("method", SEARCHES)
def test_binary_data_get_the_chi_square_test(method):
    rng = np.random.default_rng(0)
    study = [binary_chain([target], rng) for target in "xy"]
    labelled = [changed(e, lambda frame: frame.map({True: "on", False: "off"}.get)) for e in study]
    for data in (study, labelled):
        result = discover(data, search=method)
        assert (result.test, edges(result)) == ("chi-square", {("x", "y"), ("y", "z")})


@pytest.mark.parametrize("method", SEARCHES)
def test_two_binary_variables(method):
    rng = np.random.default_rng(0)
    study = [binary_chain(targets, rng) for targets in ([], ["y"])]
    assert edges(discover(study, ["x", "y"], search=method)) == {("x", "y")}


def test_chunked_tables_give_the_same_answer():
    rng = np.random.default_rng(0)
    study = [binary_chain([target], rng) for target in "xy"]

    def chunked(frame):
        return lcd.ChunkedTable(list(frame), lambda columns: [frame[columns][:700], frame[columns][700:]])

    pd.testing.assert_frame_equal(discover([changed(e, chunked) for e in study]).tests, discover(study).tests)


def test_what_the_design_leaves_open_is_undetermined():
    result = discover(CHAIN.exact())
    assert not edges(result)
    assert possible(result) == {("x", "y"), ("y", "x"), ("y", "z"), ("z", "y")}
    assert result.undetermined["adjacent"].all()
    assert "Next experiment: randomize y." in result.summary()
    result = discover(CHAIN.exact(randomized="y"))
    assert (edges(result), possible(result)) == ({("y", "z")}, {("x", "y")})
    assert result.undetermined["reason"].tolist() == ["no experiment shows both, with y free"]


def test_too_few_rows_or_a_constant_column_do_not_mean_no_edge():
    assert len(possible(discover(CHAIN.sample(6, rng=0)))) == 6
    stuck = changed(CHAIN.sample(500, rng=0), lambda frame: frame.assign(z=1.0))
    result = discover([CHAIN.sample(500, randomized="x", rng=2), stuck])
    assert edges(result) == {("x", "y"), ("y", "z")}
    assert result.conflicts.empty
    assert "constant here: z" in result.summary()


@pytest.mark.parametrize(
    "roles", [{"instruments": {"i": {"y": 0.0}}}, {"clamped": {"y": 0.0}}, {"shifted": {"y": 0.0}}]
)
def test_an_intervention_that_moves_nothing_orients_nothing(roles):
    result = discover(CHAIN.run_exact([{}, roles]), check_confounders=False)
    assert not edges(result)


def test_instruments_may_be_correlated_and_have_several_targets():
    model = lcd.LinearSEM({("a", "c"): 0.7, ("c", "d"): 0.6, ("e", "b"): 0.5})
    study = model.exact(instruments={"i": ["a", "b"], "j": ["d"]}, instrument_correlation=0.5)
    assert is_exactly(discover(study, check_confounders=False).graph, model.B != 0)


def test_controls_are_conditioned_on():
    study = lcd.LinearSEM({("c", "x"): 0.8, ("c", "y"): 0.8}).exact()
    assert len(discover(study, ["x", "y"]).undetermined) == 2
    assert discover(study, controls=["c"]).graph.is_known


def test_causal_learn_disobeys_the_knowledge_that_we_do_not_give_it():
    """If this fails, a later causal-learn has been mended, and `search.py` could be made simpler."""
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

    rows = CHAIN.sample(2000, rng=0).data.to_numpy()
    required = BackgroundKnowledge().add_required_by_pattern("X1", "X3")
    assert pc(rows, background_knowledge=required, show_progress=False).G.graph[2, 0] == 0


@pytest.mark.parametrize("combine", ["pooled", "intersection", "posthoc", "online"])
@pytest.mark.parametrize("method", SEARCHES)
def test_knowledge_is_obeyed_against_the_data(method, combine):
    knowledge = lcd.Knowledge(forbidden=[("x", "y")], required=[("x", "z")])
    study = CHAIN.run_exact(singles(CHAIN))
    result = discover(study, knowledge=knowledge, search=method, combine=combine, check_confounders=False)
    assert ("x", "z") in edges(result)
    assert ("x", "y") not in edges(result) | possible(result)
    assert ("y", "z") in edges(result)


def test_overruled_tests_are_listed_as_conflicts():
    result = discover(CHAIN.run_exact(singles(CHAIN)), knowledge=lcd.Knowledge(required=[("x", "z")]))
    assert result.conflicts[["var1", "var2", "kind", "resolved"]].values.tolist() == [
        ["x", "z", "knowledge", True]
    ]


def test_tiers_orient_edges_and_forbid_paths():
    assert edges(discover(CHAIN.exact(), knowledge=lcd.Knowledge(tiers=["x", "y"]))) == {
        ("x", "y"),
        ("y", "z"),
    }
    backwards = discover(CHAIN.run_exact(singles(CHAIN)), knowledge=lcd.Knowledge(tiers=["z", "x"]))
    assert not edges(backwards) >= {("x", "y"), ("y", "z")}
    assert set(backwards.conflicts["kind"]) == {"cycle"}


@pytest.mark.parametrize("method", SEARCHES)
def test_the_design_is_obeyed_when_randomized_variables_are_correlated(method):
    frame = CHAIN.sample(2000, rng=0).data
    result = discover(lcd.Experiment(frame, randomized=["x", "y"]), search=method, check_confounders=False)
    assert edges(result) == {("y", "z")}
    assert {("x", "y"), ("y", "x")} <= possible(result)


def test_a_conflict_is_listed_with_its_tests_and_settled_by_pooling():
    def passive(r, name):
        return lcd.Experiment.from_covariance([[1, r], [r, 1]], n=100, name=name)

    study = [passive(0.3, "lucky"), passive(-0.05, "a"), passive(-0.1, "b")]
    listed = discover(study, combine="intersection")
    assert listed.conflicts[["kind", "resolved"]].values.tolist() == [["adjacency", False]]
    assert "experiment lucky: 0 against 1, p = 0.0023" in listed.conflicts["tests"][0]
    assert len(listed.undetermined) == 2
    settled = discover(study)
    assert settled.conflicts[["resolved", "outcome"]].values.tolist() == [[True, "no edge"]]
    assert "pooling lucky, a, b" in settled.explain(0, 1)


def test_an_edge_that_cancelling_paths_hide_is_found_given_the_parents():
    model = lcd.LinearSEM({("x", "y"): 1.0, ("y", "z"): 1.0, ("x", "z"): -1.0})
    study = model.run_exact(
        [{"randomized": "x"}, {"randomized": "z"}, {"randomized": ["y", "z"]}, {"randomized": ["x", "y"]}]
    )
    assert not discover(study, combine="intersection", check_confounders=False).graph.is_known
    assert is_exactly(discover(study, check_confounders=False).graph, model.B != 0)


def test_one_wrong_direction_does_not_spread():
    model = lcd.LinearSEM.random(7, degree=3, confounders=0, effects=(0.5, 1.5), rng=4)
    study = model.run(lcd.plan(model.variables, confounders=False), 1000, rng=4)
    assert is_exactly(discover(study, check_confounders=False).graph, model.B != 0)


@pytest.mark.parametrize("combine", ["pooled", "intersection", "posthoc"])
def test_a_loop_is_a_conflict(combine):
    def shows(cause, effect):
        edge = lcd.LinearSEM({(cause, effect): 0.8}, variables=list("xyz"))
        return edge.exact(randomized=[v for v in "xyz" if v != effect])

    result = discover([shows(*pair) for pair in ("xy", "yz", "zx")], combine=combine, check_confounders=False)
    assert not edges(result)
    assert result.conflicts["kind"].tolist() == ["cycle"] * 3


def test_the_summary_leads_with_a_hidden_cause():
    model = lcd.LinearSEM({("x", "y"): 0.6}, confounders={("y", "z"): 0.5})
    study = model.run(singles(model), 2000, rng=0)
    for result in (discover(study), discover(study, check_confounders=False)):
        assert result.summary().startswith("These data show hidden causes (1):\n  y and z")
        assert "assumes no confounders" in result.summary()
    assert "error correlation of" in discover(study).summary()
    clean = discover(CHAIN.run(singles(CHAIN), 2000, rng=0))
    assert clean.summary().startswith("The search by independence tests assumes no confounders")


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from(["pc", "cpc"]))
def test_order_and_units_do_not_matter(seed, method):
    rng = np.random.default_rng(seed)
    model = lcd.LinearSEM.random(6, degree=3, confounders=0, rng=rng)
    study = model.run(
        [{}, {"randomized": ["x1", "x2"]}, {"clamped": "x3"}, {"instruments": {"i": "x4"}}], 150, rng=rng
    )
    units = pd.Series(10.0 ** rng.integers(-8, 9, 7), [*model.variables, "i"])
    moved = [
        changed(e, lambda frame: ((frame + 1e3) * units[frame.columns]).iloc[:, ::-1]) for e in study[::-1]
    ]
    one, other = (discover(data, search=method, check_confounders=False) for data in (study, moved))
    assert (edges(one), possible(one)) == (edges(other), possible(other))


def test_awkward_names_reach_every_view():
    names = [0, "HLA-A", "<b>", "$x_$"]
    result = discover(Oracle([names[:2], names[1:3], names[2:]]).run([{"randomized": [names[2]]}, {}]))
    assert edges(result) == {("HLA-A", "<b>"), ("<b>", "$x_$")}
    assert result.to_networkx().has_edge("<b>", "$x_$")
    assert '"HLA-A"' in result.to_dot()
    assert "0 -> HLA-A" in result.explain(0, "HLA-A")
    assert pickle.loads(pickle.dumps(result)).summary() == result.summary()
    from matplotlib.figure import Figure

    assert len(result.plot(Figure().subplots()).texts) >= len(names)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"search": "fci"}, "`search` is one of"),
        ({"search": "oracle"}, "is for an `Oracle`"),
        ({"test": "kci"}, "`test` is one of"),
        ({"test": "chi-square"}, "'x' takes 100 values"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"max_given": -1}, "whole number"),
        ({"variables": ["x", "Y"]}, "Did you mean 'y'"),
        ({"knowledge": lcd.Knowledge(acyclic=False)}, "assumes none"),
    ],
)
def test_bad_arguments_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        discover(CHAIN.sample(100, rng=0), **keywords)


def test_what_is_too_large_is_refused(monkeypatch):
    with pytest.raises(ValueError, match=r"limit .* is 100"):
        discover(lcd.Experiment(np.zeros((3, 101))))
    monkeypatch.setattr(search, "MOST_TESTS", 50)
    dense = lcd.LinearSEM.random(6, degree=5, confounders=0, rng=0).exact()
    with pytest.raises(ValueError, match="Limit the conditioning sets"):
        discover(dense)
    assert len(discover(dense, max_given=0).undetermined) == 30


def test_causal_learn_is_needed_only_for_the_searches():
    code = """
import sys
import latentcd as lcd
lcd.independence.solve_game(2)
assert "causallearn" not in sys.modules
sys.modules["causallearn"] = None
print(lcd.validate("searches"))
lcd.independence.discover(lcd.LinearSEM({("x", "y"): 1}).exact())
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Not checked: 1." in run.stdout
    assert "ImportError: The search by independence tests needs causal-learn" in run.stderr
