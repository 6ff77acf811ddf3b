"""The same rows cannot be two experiments, and Dask's text is not taken for categories unasked."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import latentcd as lcd
from latentcd.study.reduce import reduce_study

MODEL = lcd.LinearSEM({("a", "b"): 0.8, ("b", "c"): 0.5})


def in_chunks(rows):
    return lcd.ChunkedTable(rows.columns, lambda columns: [rows[columns][:7], rows[columns][7:]])


@pytest.mark.parametrize("incomplete", ["drop", "keep"])
@pytest.mark.parametrize(
    "copy", [pd.DataFrame.copy, in_chunks, lambda rows: rows.sample(frac=1, random_state=0).iloc[:, ::-1]]
)
def test_one_table_under_two_labels(copy, incomplete):
    plain, a = (e.data.mask(np.eye(60, 3, 2, bool)) for e in MODEL.run([{}, {"shifted": "a"}], 60, rng=0))
    study = [lcd.Experiment(plain, name="plain"), lcd.Experiment(a, shifted="a")]
    reduce_study(study, incomplete=incomplete)
    with pytest.raises(ValueError, match=r"same rows are in .*'plain'.* and in .*'again'"):
        reduce_study([*study, lcd.Experiment(copy(plain), shifted="b", name="again")], incomplete=incomplete)


def test_tables_may_share_their_means_and_coarse_ones_their_rows():
    first, second = (e.data - e.data.mean() for e in MODEL.run([{}, {"randomized": "a"}], 60, rng=0))
    assert (
        len(reduce_study([lcd.Experiment(first + 1), lcd.Experiment(second + 1, randomized="a")])[0].blocks)
        == 2
    )
    coarse = pd.DataFrame({"a": [0, 0, 1, 1, 1] * 8, "b": [0, 1, 0, 1, 1] * 8})
    assert len(reduce_study([lcd.Experiment(coarse), lcd.Experiment(coarse, randomized="a")])[0].blocks) == 2


def test_dask_keeps_the_meaning_of_a_control():
    rows = MODEL.sample(90, randomized="a", rng=0).data
    rows = rows.assign(
        row=rows.index,
        age=(rows.index % 7).astype(object),
        day=[f"2024-03-{1 + i % 5:02}" for i in range(90)],
    )
    table = dd.from_pandas(rows, npartitions=3)

    def labels(table, control):
        return reduce_study(lcd.Experiment(table[table["row"] >= 30], randomized="a"), list("abc"), control)[
            1
        ]

    with pytest.raises(ValueError, match=r"'age' holds numbers as text.*astype\(float\)"):
        labels(table, "age")
    assert labels(table.astype({"age": float}), "age") == labels(rows, "age")
    assert labels(table.astype({"age": "category"}), "age").factors == ("age",)
    assert labels(table, "day") == labels(rows, "day")


def test_a_screen_refuses_it_too():
    study = MODEL.run([{}, *({"shifted": name} for name in "abc")], 60, rng=0)
    with pytest.raises(ValueError, match="same rows are in"):
        lcd.discover([*study[:3], study[3].with_data(study[1].data.copy())], method="screen")
