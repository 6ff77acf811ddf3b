"""The tests against causal-learn's, and their size when experiments are pooled or compared."""

import numpy as np
import pandas as pd
import pytest
from causallearn.utils.cit import CIT
from scipy.stats import kstest

import latentcd as lcd
from latentcd.independence import Oracle
from latentcd.independence.data import data_source
from latentcd.independence.oracle import oracle_source
from latentcd.independence.pooling import Pooling

QUERIES = [(0, 1, ()), (0, 3, (1,)), (1, 2, (0, 3))]


def prepared(tables, controls=(), test="auto"):
    return data_source([lcd.Experiment(table) for table in tables], None, controls, test).tester


@pytest.mark.parametrize(("name", "levels"), [("fisherz", None), ("chisq", 2), ("chisq", 4)])
def test_p_values_equal_causal_learns(name, levels):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((150, 4)) + 0.4 * rng.standard_normal((150, 1))
    if levels:
        rows = np.digitize(rows, np.linspace(-1, 1, levels + 1)[1:-1])
    test = "chi-square" if levels else "fisher-z"
    ours, theirs = prepared([rows], test=test), CIT(rows, name)
    for x, y, given in QUERIES:
        assert ours.p_value((0,), x, y, given) == pytest.approx(theirs(x, y, given))
    assert prepared([rows], [3], test).p_value((0,), 1, 2, (0,)) == pytest.approx(theirs(1, 2, (0, 3)))


def test_pooled_and_between_experiment_tests_hold_their_size():
    model, rng = lcd.LinearSEM({("w", "x"): 0.8, ("w", "y"): 0.8}), np.random.default_rng(0)
    pooled, change = [], []
    for _ in range(150):
        study = model.run([{}, {"randomized": {"w": 3}}, {"clamped": "w"}], 25, rng=rng)
        tests = data_source(study, None, (), "fisher-z").tester
        pooled.append(tests.p_value((0, 1, 2), 1, 2, (0,)))
        change.append(tests.p_change(2, (0,), 1, (0,)))
    assert kstest(pooled, "uniform").pvalue > 0.01
    assert kstest(change, "uniform").pvalue > 0.01


def test_a_test_that_cannot_be_computed_is_no_independence():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 3)))
    copied = frame.assign(copy=frame[0])
    varied = frame.assign(copy=frame[0].to_numpy()[::-1])
    for test in ("chi-square", "fisher-z"):
        assert np.isnan(prepared([copied, varied], test=test).p_value((0,), 0, 1, (3,)))


@pytest.mark.parametrize(
    ("edges", "given", "pooled"),
    [
        (["xw", "yw"], (2,), (0,)),
        (["xw", "yw"], (), (0, 1)),
        (["wx", "wy"], (2,), (0, 1)),
        (["wx", "wy"], (), (0,)),
    ],
)
def test_pooling_keeps_the_edges_into_a_changing_target(edges, given, pooled):
    oracle = Oracle(map(tuple, edges), variables=list("xyw"))
    source = oracle_source(oracle.run([{}, {"randomized": "w"}]))
    assert Pooling(source, oracle.graph, oracle.graph).poolable([0, 1], 0, 1, given) == pooled
