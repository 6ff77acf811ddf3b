import joblib
import numpy as np
import pandas as pd
import pytest

import latentcd as lcd
from latentcd.study.reduce import Declared
from latentcd.study.resample import Resampler

MODEL = lcd.LinearSEM({("x", "y"): 0.8, ("y", 3): 0.2}, {("x", "y"): 0.5})
DESIGN = [{}] + [{"randomized": [name]} for name in MODEL.variables]
STUDY = MODEL.run(DESIGN, 300, rng=0)


def run(study=STUDY, **options):
    return lcd.bootstrap(study, **{"n_resamples": 12, "rng": 1, "method": "iv"} | options)


def same(one, other):
    pd.testing.assert_frame_equal(one.edges, other.edges, check_exact=True)
    pd.testing.assert_frame_equal(one.confounders, other.confounders, check_exact=True)


@pytest.mark.parametrize("summarised", [False, True])
def test_a_strong_edge_always_returns_and_varies_as_its_standard_error_says(summarised):
    study = MODEL.run_exact(DESIGN, 300) if summarised else STUDY
    stability = run(study, n_resamples=60)
    edges = stability.edges.set_index(["cause", "effect"])
    strong, effect = edges.loc["x", "y"], stability.result.effect("x", "y")
    assert strong["found"]
    assert strong["frequency"] == 1
    assert strong["high"] - strong["low"] == pytest.approx(effect.ci_high - effect.ci_low, rel=0.35)
    assert 0.05 < edges.loc[("y", 3), "frequency"] < 0.95
    assert stability.confounders.iloc[0][["var1", "var2"]].tolist() == ["x", "y"]


def test_the_numbers_depend_on_the_seed_and_not_on_the_workers():
    same(run(), run(n_jobs=2))
    assert not run().edges.equals(run(rng=2).edges)


def test_a_dask_cluster_gives_the_same_numbers():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **local) as cluster,
        Client(cluster),
    ):
        with joblib.parallel_config(backend="dask"):
            on_dask = run()
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    same(run(), on_dask)


def test_progress_is_shown_only_on_request(capsys):
    run(n_resamples=1)
    assert capsys.readouterr() == ("", "")
    run(n_resamples=1, progress=True)
    assert "0/1" in capsys.readouterr().err


def test_a_cluster_is_drawn_whole_and_for_all_of_its_experiments():
    rows = pd.DataFrame({"x": np.arange(40.0), "y": 0.0, "plate": np.arange(40) // 4})
    study = [lcd.Experiment(rows), lcd.Experiment(rows, randomized="x"), lcd.Experiment(rows + 100)]
    draw = Resampler.of(Declared.of(study, cluster="plate"), "drop", ())
    first, second, apart = (experiment.data for experiment in draw(np.random.default_rng(0)))
    assert first.equals(second)
    assert first["plate"].nunique() < 10
    for data in (first, apart):
        assert data.groupby(draw.cluster)["x"].nunique().tolist() == [4] * 10
    assert not set(first[draw.cluster]) & set(apart[draw.cluster])


def test_copies_of_a_row_in_one_cluster_add_no_stability():
    copied = [
        lcd.Experiment(
            e.data.assign(plate=np.arange(300) + 300 * k).loc[np.repeat(np.arange(300), 9)], **roles
        )
        for k, (e, roles) in enumerate(zip(STUDY, DESIGN, strict=True))
    ]
    strong = run(copied, cluster="plate", n_resamples=30).edges.iloc[0]
    effect = lcd.discover(STUDY, method="iv").effect("x", "y")
    assert strong["high"] - strong["low"] == pytest.approx(effect.ci_high - effect.ci_low, rel=0.4)


def test_refused_resamples_are_counted():
    data = STUDY[1].data.assign(x=np.arange(300) == 0)
    stability = run([lcd.Experiment(data, randomized="x")], n_resamples=20)
    assert 0 < stability.n_resamples == 20 - sum(stability.failures.values()) < 20
    assert "were refused" in repr(stability)


def test_what_cannot_be_resampled_is_refused():
    with pytest.raises(ValueError, match="whole number"):
        run(n_resamples=0)
    with pytest.raises(ValueError, match=r"5 or more rows .* has 2"):
        run([STUDY[0], MODEL.sample(2, clamped="x", rng=0)])
    table = lcd.ChunkedTable(list(MODEL.variables), lambda columns: [STUDY[0].data])
    with pytest.raises(ValueError, match="rows in memory"):
        run([lcd.Experiment(table), STUDY[1]])
