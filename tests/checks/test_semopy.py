import numpy as np
import pytest

import latentcd as lcd

NAMES = ["a b", "HLA-A", 0, "in", "p44/42", "alone"]
EDGES = {("a b", "HLA-A"): 0.5, ("HLA-A", 0): 0.7, ("a b", "in"): 0.4}
# The first pair joins a childless variable to one with a child; the second has a variable without edges.
MODEL = lcd.LinearSEM(EDGES, {("HLA-A", "in"): 0.4, ("in", "p44/42"): 0.3}, variables=NAMES)


def found(model):
    design = [{}] + [{"randomized": [name]} for name in model.variables]
    return lcd.discover(model.run_exact(design), method="iv")


def test_the_true_model_fits_its_own_covariance():
    refit = found(MODEL).refit(MODEL.exact(n=1000))
    assert refit.fit["df"] == 21 - 11
    assert refit.fit["chi2"] < 1e-6
    np.testing.assert_allclose(refit.estimates["estimate"], refit.estimates["experimental"], atol=1e-4)
    edges = refit.estimates.query("kind == 'edge'")
    assert set(zip(edges["var1"], edges["var2"], strict=True)) == set(EDGES)


def test_the_model_is_handed_over_unfitted_and_works_on_renamed_data():
    result = found(MODEL)
    model = result.to_semopy()
    model.fit(MODEL.sample(5000, rng=0).data.rename(columns=result.lavaan_names()))
    row = model.inspect().query("lval == 'v_0' and rval == 'HLA_A'")
    assert row["Estimate"].item() == pytest.approx(0.7, abs=0.05)


def test_units_change_no_test_and_a_plain_regression_is_least_squares():
    result, data = found(MODEL), MODEL.sample(400, rng=1).data
    plain, scaled = result.refit(data), result.refit(data * [1e-6, 100, 1, 1e6, 3, 1] + 1e3)
    np.testing.assert_allclose(plain.fit, scaled.fit, rtol=1e-3)
    row = plain.estimates.query("kind == 'edge' and var2 == 0").iloc[0]
    slope, covariance = np.polyfit(data["HLA-A"], data[0], 1, cov=True)
    assert row["estimate"] == pytest.approx(slope[0], rel=1e-4)
    assert row["std_error"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.01)


def test_data_from_another_model_are_rejected_with_semopys_own_indices():
    import semopy

    other = lcd.LinearSEM(EDGES | {("alone", 0): 0.8}, variables=NAMES)
    refit = found(MODEL).refit(other.sample(500, rng=2))
    assert refit.fit["p_value"] < 1e-10
    theirs = semopy.calc_stats(refit.model).iloc[0]
    np.testing.assert_allclose(
        refit.fit[["chi2", "cfi", "tli", "rmsea"]], theirs[["chi2", "CFI", "TLI", "RMSEA"]], rtol=1e-3
    )


def test_a_confounded_edge_needs_an_instrument():
    bow = lcd.LinearSEM({("x", "y"): 0.5}, {("x", "y"): 0.3}, variables=["z", "x", "y"])
    with pytest.raises(ValueError, match=r"do not identify this model: 'x -> y'"):
        found(bow).refit(bow.sample(100, rng=0))
    helped = lcd.LinearSEM({("z", "x"): 1.0, ("x", "y"): 0.5}, {("x", "y"): 0.3})
    refit = found(helped).refit(helped.exact(n=100))
    assert refit.fit["df"] == 0
    assert np.isnan(refit.fit["p_value"])
    np.testing.assert_allclose(refit.estimates["estimate"], refit.estimates["experimental"], atol=1e-4)


def test_a_graph_without_links():
    model = lcd.LinearSEM(variables=["a", "b", "c"])
    assert found(model).refit(model.sample(200, rng=0)).fit["df"] == 3


def test_what_cannot_be_refitted_is_refused():
    with pytest.raises(ValueError, match="needs passive data"):
        found(MODEL).refit(MODEL.sample(50, randomized="in", rng=0))
    with pytest.raises(ValueError, match="'alone'"):
        found(MODEL).refit(MODEL.sample(50, rng=0).data.drop(columns="alone"))
    with pytest.raises(ValueError, match="undetermined=False"):
        lcd.discover(MODEL.exact(randomized="in")).refit(MODEL.exact())
