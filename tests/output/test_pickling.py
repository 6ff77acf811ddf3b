"""A pickled result is whole, wherever its rows were."""

import pickle

import pandas as pd
import pytest

import latentcd as lcd


@pytest.mark.parametrize("method", ["joint", "iv"])
@pytest.mark.parametrize("in_memory", [True, False])
def test_a_pickle_needs_no_file(in_memory, method, tmp_path):
    study = lcd.LinearSEM({("x", "y"): 0.8}).run([{}, {"shifted": "x"}, {"shifted": "y"}], 80, rng=0)
    rows = pd.concat(e.data.assign(arm=arm) for e, arm in zip(study, ["ctrl", "x", "y"], strict=True))
    rows.to_parquet(path := tmp_path / "rows.parquet", index=False)
    read = lcd.read_study(path, condition="arm", baseline="ctrl", kind="shifted", in_memory=in_memory)
    pickled, result = pickle.dumps(lcd.discover(read, method=method)), lcd.discover(read, method=method)
    expected = {name: getattr(result, name) for name in ("edges", "total_effects", "checks")}
    path.unlink()
    for name, table in expected.items():
        pd.testing.assert_frame_equal(getattr(pickle.loads(pickled), name), table)
