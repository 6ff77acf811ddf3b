"""Rows read in chunks, or on a Dask cluster, give the result of the same rows in memory."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster

import latentcd as lcd

NAMES = list("abcd")
DESIGN = [{}, {"randomized": "a"}, {"clamped": "b"}, {"shifted": "c"}, {"randomized": "d"}]
OPTIONS = [{}, {"controls": ["site", "age"], "weights": "w"}, {"cluster": "batch"}, {"cov_type": "classical"}]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    study = lcd.LinearSEM.random(NAMES, degree=2, rng=rng).run(DESIGN, 400, rng=rng)
    rows = pd.concat([e.data.assign(arm=k) for k, e in enumerate(study)]).sample(frac=1, random_state=0)
    n = len(rows)
    return rows.reset_index(drop=True).assign(
        a=lambda t: t.a.mask(rng.random(n) < 0.02) + 1e6,
        site=rng.choice(["x", "y", "z"], n),
        age=rng.normal(size=n),
        w=rng.uniform(0.5, 2, n),
        batch=rng.integers(60, size=n),
    )


def discover(cut, **options):
    return lcd.discover([lcd.Experiment(cut(k), **roles) for k, roles in enumerate(DESIGN)], NAMES, **options)


def assert_same(result, expected):
    assert result.setup.labels == expected.setup.labels
    for name in ("edges", "confounders", "total_effects"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("method", ["auto", "iv", "paths"])
def test_chunks(table, method, options):
    ends = [0, 3, 9, 700, len(table)]
    chunked = lcd.ChunkedTable(
        table.columns,
        lambda columns: (table[columns].iloc[a:b] for a, b in pairwise(ends)),
    )
    assert_same(
        discover(lambda k: chunked.where("arm", k), method=method, **options),
        discover(lambda k: table[table.arm == k], method=method, **options),
    )


def test_experiments_cut_from_one_table_share_each_pass(table):
    passes = []
    chunked = lcd.ChunkedTable(table.columns, lambda columns: passes.append(columns) or [table[columns]])
    discover(lambda k: chunked.where("arm", k), method="iv", cov_type="classical")
    assert passes == [[*NAMES, "arm"]]


def test_dask(table):
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster):
        frame = dd.from_pandas(table, npartitions=2)
        for options in OPTIONS[:2]:
            assert_same(
                discover(lambda k: frame[frame.arm == k], **options),
                discover(lambda k: table[table.arm == k], **options),
            )
