import pandas as pd
import pytest

import latentcd as lcd
from latentcd.results.findings import Tables


def test_each_kind_of_outcome_is_counted_once():
    model = lcd.LinearSEM(
        {("a", "b"): 0.5, ("b", "c"): 0.4, ("c", "d"): 0.3}, {("a", "d"): 0.2, ("b", "c"): 0.1}
    )
    result = Tables(
        model.variables,
        [],
        pd.DataFrame([("a", "b", 0.6), ("c", "b", 0.2)], columns=["cause", "effect", "estimate"]),
        pd.DataFrame([("d", "a", 0.2)], columns=["var1", "var2", "covariance"]),
        pd.DataFrame([("edge", "c", "d"), ("confounder", "c", "b")], columns=["kind", "var1", "var2"]),
    )
    score = model.score(result)
    counts = score.to_frame()[["correct", "false", "undetermined", "missed"]]
    assert counts.to_numpy().tolist() == [[1, 1, 1, 1], [1, 0, 1, 0]]
    assert (score.edges.precision, score.edges.recall, score.edges.f1) == pytest.approx((1 / 2, 1 / 3, 0.4))
    assert (score.edges.max_error, score.edges.rms_error) == pytest.approx((0.2, 0.025**0.5))
    assert not score.perfect
