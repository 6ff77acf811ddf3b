"""The one pass over a screen's rows, against least squares on the stacked rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import latentcd as lcd
from latentcd.study.reduce import Declared
from latentcd.study.screen_pass import reduce_screen
from latentcd.study.tables import ChunkedTable

NAMES = ["r1", "a", "r2", "b"]
ROLES = [{}, {"shifted": "a"}, {"shifted": "b"}, {"randomized": "a"}]


def frames(seed):
    rng, tables = np.random.default_rng(seed), []
    for k in range(len(ROLES)):
        n = int(rng.integers(30, 60))
        table = pd.DataFrame(rng.normal(k, 1, (n, 4)) @ (np.eye(4) + 0.3), columns=NAMES)
        table["age"], table["w"] = rng.normal(size=n), rng.uniform(0.5, 2, n)
        table["plate"] = rng.choice(list("pqrs")[: k + 1], n)
        table[NAMES] += np.outer(table.age + (table.plate == "q"), [1, 0.5, 0, -1])
        tables.append(table)
    return tables


def screen_of(tables, **options):
    study = [lcd.Experiment(table, **roles) for table, roles in zip(tables, ROLES, strict=True)]
    return reduce_screen(Declared.of(study, ["a", "b"], **options), ["r1", "r2"])


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.sampled_from([1e-8, 1, 1e8]), st.sampled_from([7, 100]), st.booleans())
def test_the_moments_are_those_of_the_stacked_regression(seed, unit, chunk, weighted):
    tables = [table.assign(b=(table.b + 1e4) * unit) for table in frames(seed)]
    pieces = [
        ChunkedTable(list(t), lambda _, t=t: (t[at : at + chunk] for at in range(0, len(t), chunk)))
        for t in tables
    ]
    screen, _ = screen_of(pieces, controls=["age", "plate"], weights="w" if weighted else None)

    rows = pd.concat(tables, keys=range(4), names=["k", None]).reset_index("k")
    set_ = (rows.k == 3) * (rows.a - tables[3].a.mean())
    x = np.column_stack([pd.get_dummies(rows.k), set_, rows.age, pd.get_dummies(rows.plate, drop_first=True)])
    roots = np.sqrt(rows[["w"]].to_numpy()) if weighted else np.ones((len(rows), 1))
    y = rows[["a", "b", "r1", "r2"]].to_numpy() / [1, unit, 1, 1]
    slopes = np.linalg.lstsq(x * roots, y * roots)[0]
    left = (y - x @ slopes) * roots
    covariance = left.T @ left / (len(rows) - x.shape[1]) / (roots**2).mean()
    scale = screen.scale / [1, unit, 1, 1]
    assert screen.df == len(rows) - x.shape[1]
    assert screen.covariance * np.outer(scale, scale[:2]) == pytest.approx(covariance[:, :2], abs=5e-3)
    assert scale**2 == pytest.approx(np.diag(covariance), abs=5e-3)
    assert (screen.changes[1:3] - screen.changes[0]) * scale == pytest.approx(
        slopes[1:3] - slopes[0], abs=0.01
    )
    assert screen.changes[4] * scale / (screen.changes[4, 0] * scale[0]) == pytest.approx(
        slopes[4] / slopes[4, 0], abs=0.01
    )


def test_a_missing_cell_costs_only_itself():
    rng = np.random.default_rng(0)
    whole = [pd.DataFrame(rng.normal(size=(5000, 4)) @ (np.eye(4) + 0.4), columns=NAMES) for _ in ROLES]
    holed = [
        t.assign(r1=t.r1.mask(rng.random(5000) < 0.3), b=t.b.mask(rng.random(5000) < 0.3)) for t in whole
    ]
    (full, _), (partial, labels) = screen_of(whole), screen_of(holed)
    assert partial.covariance == pytest.approx(full.covariance, abs=0.03)
    assert [sample.used for sample in labels.experiments] == [5000] * 4
    assert labels.experiments[0].missing == holed[0].isna().sum().sum()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"r2": "text"}, "'r2' is not numeric in experiment 1"),
        ({"r2": np.inf}, "'r2' has infinite values in experiment 1"),
        ({"r2": np.nan}, "'r2' has no values in any experiment"),
        ({"r2": 0.1}, "'r2' does not vary within experiments"),
    ],
)
def test_a_useless_column_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        screen_of([table[NAMES].assign(**change) for table in frames(0)])


def test_a_copied_column_and_a_control_that_marks_an_experiment_are_refused():
    with pytest.raises(ValueError, match="'r2' is a copy or an exact linear function of 'b'"):
        screen_of([table.assign(r2=3 - 2 * table.b) for table in frames(0)])
    with pytest.raises(ValueError, match=r"'day' is collinear .* experiment 2 "):
        screen_of([table.assign(day="ab"[k == 1]) for k, table in enumerate(frames(0))], controls="day")
    screen_of([table.assign(day="ab"[k % 2]) for k, table in enumerate(frames(0))], controls="day")
