from itertools import combinations, permutations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.designs.codes import antichain_bound, antichain_design
from latentcd.study.experiment import KINDS
from latentcd.theorems.printed_designs import most_variables

OPTIMAL = {3: 3, 4: 4, 10: 5, 15: 6, 35: 7, 56: 8, 126: 9}


def codes(plan):
    return [{k for k, targets in enumerate(plan.targets) if name in targets} for name in plan.variables]


def separates(plan, together=True):
    apart = all(one - other for one, other in permutations(codes(plan), 2))
    return apart and not (together and any(len(a | b) == len(plan) for a, b in combinations(codes(plan), 2)))


def distinct(plan):
    found = codes(plan)
    return len(set(map(frozenset, found))) == len(found) and max(map(len, found)) < len(plan)


def test_randomized_plans_are_valid_and_optimal_up_to_126_variables():
    for n in range(2, 127):
        full, sufficient = lcd.plan(n), lcd.plan(n, confounders=False)
        assert separates(full)
        assert len(full) == full.lower_bound == min(m for most, m in OPTIMAL.items() if n <= most)
        assert distinct(sufficient)
        assert len(sufficient) == int(np.log2(n)) + 1


def test_edges_alone_save_an_experiment_at_just_these_sizes():
    plans = {n: lcd.plan(n, locate=False) for n in range(2, 72)}
    assert all(separates(plan, together=False) for plan in plans.values())
    shorter = [n for n, plan in plans.items() if len(plan) < len(lcd.plan(n))]
    assert shorter == [2, 5, 6, *range(16, 21), *range(57, 71)]


@given(st.integers(2, 90), st.integers(1, 30), st.booleans())
def test_capped_plans_are_valid_and_near_the_bound(n, cap, locate):
    plan = lcd.plan(n, max_targets=cap, locate=locate)
    assert separates(plan, locate)
    assert max(map(len, plan.targets)) <= cap
    assert plan.lower_bound <= len(plan) <= plan.lower_bound + 1
    sufficient = lcd.plan(n, max_targets=cap, confounders=False)
    assert distinct(sufficient)
    assert max(map(len, sufficient.targets)) <= cap


@pytest.mark.parametrize(("n", "cap", "length"), [(8, 2, 5), (16, 4, 6), (24, 4, 10), (40, 4, 16), (9, 1, 8)])
def test_capped_plans_without_confounders_have_the_known_least_length(n, cap, length):
    assert len(lcd.plan(n, max_targets=cap, confounders=False)) == length


@pytest.mark.parametrize(("n", "cap"), [(100, 20), (60, 14), (1000, 60), (5000, 150), (5000, 5000)])
def test_codes_of_two_sizes_and_large_designs_are_valid(n, cap):
    design = antichain_design(n, cap, together=True)
    moved, free = design.astype(np.float32), (~design).astype(np.float32)
    assert np.count_nonzero(moved.T @ free) == n * (n - 1)
    assert (free.T @ free).all()
    assert design.sum(1).max() <= cap
    one_size = next(m for m in range(n) for w in range(1, 8) if comb(m, w) >= n and w * n <= m * cap)
    assert len(design) <= min(one_size, antichain_bound(n, cap, True) + 2)


def test_the_bound_holds_against_an_exact_search():
    for m in range(3, 7):
        for cap in range(1, 7):
            most = most_variables(m, cap=cap)
            assert antichain_bound(most, cap, True) <= m
            assert len(antichain_design(most, cap, True)) == m


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "cap"), [(2, None), (5, None), (9, 3), (17, None)])
def test_each_kind_of_plan_recovers_a_model(kind, n, cap):
    model, plan = lcd.LinearSEM.random(n, degree=3, rng=n), lcd.plan(n, kind, cap)
    score = model.score(lcd.discover(model.run_exact(plan)))
    assert score.perfect
    assert score.max_error < 1e-8
    assert lcd.check_design(n, plan).complete


def test_lengths_of_the_other_strategies():
    assert [len(lcd.plan(7, kind)) for kind in KINDS] == [5, 8, 8, 1]
    assert [len(lcd.plan(7, "instruments", cap, False)) for cap in (1, 2, 4, 6)] == [6, 3, 2, 1]
    assert lcd.plan(3, tests="independence").targets == [["x2", "x3"], ["x1", "x3"], ["x1", "x2"]]


def test_instruments_get_names_of_their_own():
    assert list(lcd.plan([1, "1", "z_1"], "instruments")[0].instruments) == ["z_1_2", "z_1_3", "z_z_1"]


def test_a_plan_prints_its_table_and_guarantee():
    plan = lcd.plan(["a", "b"], "clamped")
    assert str(plan).splitlines()[:3] == [
        "experiment  clamped",
        f"{1:>10}  (nothing: passive)",
        f"{2:>10}  a",
    ]
    assert "every confounded pair" in plan.guarantee
    assert plan.to_frame().to_numpy().tolist() == [
        [1, "passive", None],
        [2, "clamped", "a"],
        [3, "clamped", "b"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variables": 1}, "2 to 20,000 variables"),
        ({"variables": 10**9}, "2 to 20,000 variables"),
        ({"variables": 4.0}, "names, or their number"),
        ({"variables": ["a", "b", "a"]}, "'a' more than once"),
        ({"kind": "structural"}, "`kind` is one of"),
        ({"max_targets": 0}, "`max_targets`"),
        ({"tests": "independence", "max_targets": 1}, "3.3.3"),
        ({"off_limits": "X1"}, "Did you mean 'x1'"),
        ({"done": [{"clamped": "X1"}]}, "Did you mean 'x1'"),
        ({"done": [{"randomised": "x1"}]}, "Did you mean 'randomized'"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        lcd.plan(**{"variables": 4, **arguments})
