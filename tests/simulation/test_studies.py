from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest

import latentcd as lcd

GRID = {
    "models": {"sparse": partial(lcd.LinearSEM.random, 3)},
    "designs": {"plan": lcd.plan, "$one_$": [{}, {"randomized": "x1"}]},
    "sizes": [50, np.inf],
    "methods": ["iv", "paths"],
    "runs": 2,
    "rng": 5,
}


@pytest.fixture(scope="module")
def study():
    return lcd.simulation_study(**GRID)


def test_the_table_has_every_cell_and_keeps_refusals(study):
    assert len(study.table) == 2 * 2 * 2 * 2 * 2
    summary = study.summary().set_index(["design", "n", "method", "kind"])
    assert summary.loc[("plan", np.inf, "paths", "confounder"), "perfect"] == 1
    assert summary.loc[("$one_$", 50, "paths", "edge"), ["runs", "refused"]].tolist() == [0, 2]
    assert study.table.query("design == 'plan' and n == 50 and kind == 'edge'")["max_error"].nunique() > 2


def test_a_cell_does_not_depend_on_the_rest_of_the_grid(study):
    alone = lcd.simulation_study(**GRID | {"designs": {"plan": lcd.plan}, "sizes": 50, "methods": "iv"}).table
    cell = study.table.query("design == 'plan' and n == 50 and method == 'iv'")
    assert alone["max_error"].tolist() == cell["max_error"].tolist()
    other = lcd.simulation_study(**GRID | {"sizes": 50, "methods": "iv", "rng": 6}).table
    assert other["max_error"][0] != alone["max_error"][0]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_change_nothing(study, backend):
    with joblib.parallel_config(backend):
        pd.testing.assert_frame_equal(
            lcd.simulation_study(**GRID, n_jobs=2).table, study.table, check_exact=True
        )


def test_a_dask_cluster_changes_nothing(study):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **local) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
    ):
        table = lcd.simulation_study(**GRID).table
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    pd.testing.assert_frame_equal(table, study.table, check_exact=True)


def test_the_plot_has_a_line_for_each_design_and_method_that_ran(study, tmp_path):
    figure = study.plot(tmp_path / "study.png", score="recall")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [
        "plan, iv",
        "plan, paths",
        "$one_$, iv",
    ]
    assert (tmp_path / "study.png").stat().st_size > 1000


def test_a_study_in_which_nothing_could_be_fitted_is_an_error():
    with pytest.raises(ValueError, match="Did you mean 'paths'"):
        lcd.simulation_study(**GRID | {"methods": "path"})
