"""The joint estimator on samples: knowledge, invariance, honesty, and when it steps aside."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import latentcd as lcd

CHAIN = lcd.LinearSEM({("a", "b"): 0.6, ("b", "c"): 0.5, ("c", "d"): -0.7}, {("b", "d"): 0.4})
LOOP = lcd.LinearSEM({("a", "b"): 0.6, ("b", "c"): 0.7, ("c", "a"): -0.3, ("c", "d"): 0.5})


def singles(model, rows, seed=0, kind="randomized", **options):
    return model.run([{}, *({kind: name} for name in model.variables)], rows, rng=seed, **options)


def altered(experiments, change):
    return [
        lcd.Experiment(
            change(each.data.copy()), randomized=each.randomized, clamped=each.clamped, shifted=each.shifted
        )
        for each in experiments
    ]


def edges(result):
    return set(zip(result.edges.cause, result.edges.effect, strict=True))


def errors(model, result):
    score = model.score(result)
    return sum(part.false + part.missed + part.undetermined for part in (score.edges, score.confounders))


@pytest.mark.parametrize("kind", ["randomized", "clamped", "shifted"])
def test_order_and_units_change_nothing(kind):
    model = lcd.LinearSEM.random(7, degree=3, rng=5)
    study, units = singles(model, 60, kind=kind), 10.0 ** np.arange(-6, 8, 2)
    other = altered(study, lambda table: ((table + 100) * units).iloc[:, ::-1])[::-1]
    first, second = lcd.discover(study).estimate, lcd.discover(other).estimate
    for one, two in ((first.edges, second.edges), (first.confounders, second.confounders)):
        assert (one.status == two.status[::-1, ::-1]).all()
        assert one.statistic == pytest.approx(two.statistic[::-1, ::-1], abs=1e-3, nan_ok=True)


def test_knowledge_is_obeyed_even_against_the_data():
    knowledge = lcd.Knowledge(forbidden=[("b", "c")], required=[("a", "d")], unconfounded=[("b", "d")])
    result = lcd.discover(singles(CHAIN, 300), knowledge=knowledge)
    assert result.setup.method == "joint"
    assert ("a", "d") in edges(result)
    assert ("b", "c") not in edges(result)
    assert ["b", "d"] not in result.confounders[["var1", "var2"]].values.tolist()


def test_a_clear_loop_is_reported_unless_it_is_ruled_out():
    study = singles(LOOP, 1000)
    assert edges(lcd.discover(study)) == {("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")}
    forced = edges(lcd.discover(study, knowledge=lcd.Knowledge(acyclic=True)))
    assert {("a", "b"), ("b", "c"), ("c", "d")} <= forced
    assert nx.is_directed_acyclic_graph(nx.DiGraph(forced))


def test_every_pair_has_a_test_and_findings_are_those_with_a_small_q_value():
    tests = lcd.discover(singles(lcd.LinearSEM.random(28, rng=1), 60)).tests
    assert len(tests) == 28 * 27 * 3 / 2
    assert tests[["difference", "std_error", "p_value", "q_value", "probability"]].notna().all(axis=None)
    assert ((tests.q_value <= 0.05) == (tests.decision == "found")).all()


def test_a_control_that_differs_between_experiments_is_adjusted_for():
    rng, effects = np.random.default_rng(0), np.linalg.inv(np.eye(4) - CHAIN.B).sum(1)

    def add_control(table):
        dose = rng.normal(rng.normal(), 1, len(table))
        return (table + np.outer(dose, effects)).assign(dose=dose)

    result = lcd.discover(altered(singles(CHAIN, 400, kind="shifted"), add_control), controls="dose")
    assert result.setup.method == "joint"
    assert CHAIN.score(result).perfect


def test_copies_of_a_row_in_one_cluster_add_no_evidence():
    study, labels = singles(CHAIN, 200), iter(range(0, 10**4, 200))
    copied = altered(study, lambda table: pd.concat([table.assign(unit=table.index + next(labels))] * 6))
    plain, clustered = lcd.discover(study), lcd.discover(copied, cluster="unit")
    assert clustered.setup.method == "joint"
    assert edges(clustered) == edges(plain)
    assert clustered.effect("a", "b").std_error == pytest.approx(plain.effect("a", "b").std_error, rel=0.1)


def test_a_noisier_batch_is_no_change_of_structure():
    model = lcd.LinearSEM.random(8, degree=3, rng=2)
    factors = iter([1, 3, 1, 1, 0.5, 1, 2, 1, 1])
    assert model.score(
        lcd.discover(altered(singles(model, 1000), lambda table: table * next(factors)))
    ).perfect


def test_an_undetected_confounder_does_not_bias_the_interval():
    model = lcd.LinearSEM({("a", "b"): 0.5}, {("a", "b"): 0.12}, variables=["a", "b", "c"])
    study = [{}, {"randomized": "a"}, {"randomized": "b"}, {"randomized": "c"}]
    effects = [
        lcd.discover(model.run(study, [3000, 80, 80, 80], rng=seed)).effect("a", "b") for seed in range(30)
    ]
    assert sum(each.ci_low <= 0.5 <= each.ci_high for each in effects) >= 25


def test_a_shift_that_did_nothing_is_named_and_identifies_nothing():
    # The edges c -> a -> b alone fit these data as well, which only the basis can warn of.
    model = lcd.LinearSEM({("c", "a"): 0.7, ("c", "b"): 0.42}, {("a", "b"): 0.6})
    design = [{}, {"shifted": {"a": 1e-6}}, {"shifted": "b"}, {"shifted": "c"}]
    results = [lcd.discover(model.run(design, 500, rng=seed)) for seed in range(10)]
    moved = sum(result.targets.query("named").set_index("variable").decision == "found" for result in results)
    assert moved["a"] <= 2
    assert moved["b"] == moved["c"] == 10
    for result in results:
        assert (result.edges.query("effect == 'b'").basis == "sparsity").all()
        assert ("c", "a") in edges(result)


def test_a_confounder_that_is_wrongly_ruled_out_invents_no_edges():
    result = lcd.discover(
        singles(CHAIN, 2000), knowledge=lcd.Knowledge(unconfounded=[("b", "d"), ("a", "c")])
    )
    assert CHAIN.score(result).edges.perfect
    assert result.confounders.empty
    assert ["contradict the knowledge that 'b' and 'd'" in note for note in result.estimate.notes] == [True]


def test_a_weak_factor_behind_all_variables_invents_no_edges():
    false = 0
    for seed in range(4):
        model = lcd.LinearSEM.random(
            10, degree=3, confounders=0, factors=1, factor_size=10, loadings=(0.1, 0.45), rng=seed
        )
        result = lcd.discover(singles(model, 300, seed))
        false += model.score(result).edges.false
        assert len(result.hidden_causes()[0].variables) >= 7
    assert false <= 1


def test_far_fewer_errors_than_iv():
    models = [lcd.LinearSEM.random(10, degree=3, rng=seed) for seed in range(8)]
    joint, iv = (
        sum(errors(model, lcd.discover(singles(model, 100), method=method)) for model in models)
        for method in ("joint", "iv")
    )
    assert joint <= iv / 3


def test_auto_steps_aside_and_says_why():
    study, reason = singles(CHAIN, 5), "degrees of freedom"
    result = lcd.discover(study)
    assert result.setup.method == "iv"
    assert reason in str(result.summary())
    with pytest.raises(ValueError, match=reason):
        lcd.discover(study, method="joint")


def test_a_search_that_is_resumed_can_leave_the_earlier_structure():
    other = lcd.LinearSEM({("a", "b"): 0.6, ("c", "b"): 0.5, ("c", "d"): -0.7}, {("a", "d"): 0.4})
    earlier = lcd.discover(singles(other, 500), list("abcd")).details.joint.resumed
    assert CHAIN.score(lcd.discover(singles(CHAIN, 500), list("abcd"), _earlier=earlier)).perfect


def test_a_large_study_with_many_flaws_is_read_from_one_start():
    model = lcd.LinearSEM.random(45, degree=3, rng=0)
    flaws = lcd.Flaws(response=0.15, off_target=0.1, batch=0.05, reliability=0.8, failed=0.1)
    score = model.score(lcd.discover(singles(model, 400, kind="shifted", flaws=flaws)))
    assert min(score.edges.precision, score.edges.recall, score.confounders.precision) >= 0.9
