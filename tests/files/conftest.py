import numpy as np
import pandas as pd
import pytest

import latentcd as lcd

NAMES = ["Gene A", "beta", "p44/42"]


@pytest.fixture
def rows():
    """A clean table: 12 rows of a baseline, of each single target and of one pair."""
    labels = ["ctrl", *NAMES, "Gene A+beta"]
    values = np.random.default_rng(0).normal(size=(12 * len(labels), 3)) * [1, 800, 1] + [0, 5000, 0]
    return pd.DataFrame(values.round(3), columns=NAMES).assign(target=np.repeat(labels, 12))


@pytest.fixture
def read(tmp_path):
    """Read text, bytes or a path as a study with the labels of `rows`."""

    def read(content, name="data.csv", **settings):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return lcd.read_study(
            path, **{"condition": "target", "baseline": "ctrl", "kind": "shifted", **settings}
        )

    return read


@pytest.fixture
def assert_holds(rows):
    """Check that a study has exactly the numbers of `rows`, under the right targets."""

    def check(study):
        expected = {
            frozenset(label.lower().split("+")) - {"ctrl"}: part for label, part in rows.groupby("target")
        }
        found = {frozenset(name.lower() for name in e.shifted): e.data for e in study.experiments}
        assert found.keys() == expected.keys()
        assert len(study.experiments) == len(expected)
        assert sorted(name.lower() for name in study.variables) == sorted(name.lower() for name in NAMES)
        for targets, data in found.items():
            values = data.rename(columns=str.lower)[[name.lower() for name in NAMES]]
            np.testing.assert_allclose(values, expected[targets][NAMES], rtol=1e-14)

    return check
