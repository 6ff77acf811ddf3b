from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.study.experiment import KINDS


def random_steps(rng, names, count, kinds=KINDS):
    steps = []
    for _ in range(count):
        kind, targets = rng.choice(kinds), rng.choice(names, rng.integers(0, 3), replace=False).tolist()
        sized = {target: rng.uniform(1, 2) for target in targets}  # equal sizes can coincide in their effects
        steps.append({kind: {"z": sized} if kind == "instruments" else sized} if targets else {})
    return steps


def questions(table):
    return set(table[["kind", "var1", "var2"]].itertuples(index=False, name=None))


@given(st.integers(0, 10**6), st.integers(3, 7), st.sampled_from(KINDS), st.sampled_from([None, 1, 2]))
def test_the_rest_of_any_study_completes_it(seed, n, kind, cap):
    rng = np.random.default_rng(seed)
    model = lcd.LinearSEM.random(n, degree=3, rng=rng)
    done = random_steps(rng, model.variables, rng.integers(1, 5))
    rest = lcd.plan(n, kind, cap, done=done)
    assert rest.undetermined.empty
    assert len(rest) <= len(lcd.plan(n, kind, cap))
    assert all(len(targets) <= (cap or n) for targets in rest.targets)
    assert model.score(lcd.discover(model.run_exact([*done, *rest]), method="iv")).perfect


@given(st.integers(0, 10**6))
def test_the_rest_is_as_short_as_an_exhaustive_search_finds(seed):
    names = ["x1", "x2", "x3", "x4"]
    done = random_steps(np.random.default_rng(seed), names, 2, ["randomized"])
    subsets = [
        {name for name, bit in zip(names, bits, strict=True) if bit} for bits in product([0, 1], repeat=4)
    ]

    def complete(added):
        sets = [*(set(step.get("randomized", ())) for step in done), *added]
        wanted = {(True, False), (False, True), (False, False)}
        return all(wanted <= {(a in s, b in s) for s in sets} for a, b in combinations(names, 2))

    least = next(m for m in range(5) if any(map(complete, combinations(subsets, m))))
    assert len(lcd.plan(names, done=done)) == least


@pytest.mark.parametrize("kind", KINDS)
def test_a_variable_off_limits_is_never_a_target_and_the_plan_says_what_that_costs(kind):
    model = lcd.LinearSEM.random(5, degree=4, rng=0)
    plan = lcd.plan(5, kind, off_limits="x3")
    assert all("x3" not in targets for targets in plan.targets)
    study = model.run_exact(plan)
    result = lcd.discover(study, knowledge=lcd.Knowledge(acyclic=False), method="iv")
    assert questions(result.undetermined) == questions(plan.undetermined)
    assert ("edge", "x3", "x1") in questions(plan.undetermined)
    assert lcd.discover(study, ["x1", "x2", "x4", "x5"]).undetermined.empty


def test_an_outcome_needs_no_intervention():
    knowledge = lcd.Knowledge(tiers=[["a", "b"], ["y"]])
    plan = lcd.plan(["a", "b", "y"], "shifted", knowledge=knowledge)
    assert plan.targets == [[], ["a"], ["b"]]
    assert plan.undetermined.empty


def test_a_known_order_needs_only_distinct_codes():
    names = list(range(16))
    assert len(lcd.plan(names, locate=False, knowledge=lcd.Knowledge(tiers=names))) == 4


def test_only_what_is_missing_is_planned():
    clamps = [{"clamped": name} for name in "abc"]
    assert lcd.plan(list("abc"), done=clamps).targets == [[]]
    assert lcd.plan(list("abc"), "clamped", done=[{}, *clamps[:2]]).targets == [["c"]]
    assert len(lcd.plan(6, done=lcd.plan(6))) == 0
    shared = {"instruments": {"z": ["a", "b"]}}
    knowledge = lcd.Knowledge(tiers=[["a", "b"], ["y"]], forbidden=[("a", "b"), ("b", "a")])
    assert lcd.plan(list("aby"), "instruments", done=[shared], knowledge=knowledge).targets == [["a"]]


def test_a_covariance_matrix_without_means_is_no_baseline():
    passive = lcd.Experiment.from_covariance(np.eye(2), 100)
    assert lcd.plan([0, 1], "shifted", done=[passive]).targets == [[], [0], [1]]


def test_without_confounders_one_variable_may_be_off_limits_but_not_two():
    assert lcd.plan(4, confounders=False, off_limits="x1").undetermined.empty
    assert lcd.plan(4, "instruments", confounders=False, off_limits="x1").targets == [["x2", "x3", "x4"]]
    plan = lcd.plan(4, confounders=False, off_limits=["x1", "x2"])
    assert questions(plan.undetermined) == {("edge", "x1", "x2"), ("edge", "x2", "x1")}
    assert len(lcd.plan(8, confounders=False, done=[{}])) == 3


def test_the_printed_design_for_six_variables_misses_three_confounders():
    sets = [[1, 2, 3], [3, 4, 5], [5, 6, 1], [2, 4, 6]]
    checked = lcd.check_design(range(1, 7), [{"randomized": targets} for targets in sets])
    assert (len(checked.edges), len(checked.confounders)) == (30, 12)
    assert questions(checked.undetermined) == {("confounder", i, i + 3) for i in (1, 2, 3)}
    assert "12 of 15 possible confounders" in str(checked)


@given(st.integers(0, 10**6), st.sampled_from(["randomized", "instruments"]), st.sampled_from([None, 1]))
def test_without_confounders_the_rest_settles_what_it_promises(seed, kind, cap):
    pytest.importorskip("causallearn")
    rng = np.random.default_rng(seed)
    model = lcd.LinearSEM.random(4, degree=rng.choice([2, 3]), confounders=0, rng=rng)
    done = random_steps(rng, model.variables, 2, ["randomized"])
    barred = rng.choice(model.variables, rng.integers(3), replace=False)
    rest = lcd.plan(4, kind, cap, confounders=False, done=done, off_limits=barred)
    result = lcd.independence.discover(model.run_exact([*done, *rest]), check_confounders=False)
    assert questions(result.undetermined) <= questions(rest.undetermined)
    tally = model.score(result).edges
    assert tally.false == tally.missed == 0
