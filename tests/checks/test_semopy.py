import numpy as np
import pandas as pd
import pytest
from posteriors import exact_result, with_posterior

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


def flawed_system(factors):
    """A result with factors and two noisy readings, and the exact covariance of its passive readings."""
    names, noise = [*"abcdefg", "alone"], np.array([0, 40.0, 0, 0, 0, 0, 0, 0.3])
    loadings = np.array([[0.9, -7, 1.3, 0.5, 0.8, 0.6, 1, 0], [0.2, 9, -0.4, 1.1, 0.7, -0.6, 0.3, 0]]).T[
        :, :factors
    ]
    omega = loadings @ loadings.T + np.diag([1, 100, 1, 1, 1, 1, 1, 1])
    omega[[3, 4], [4, 3]] += 0.4
    edges = lcd.LinearSEM({("a", "b"): 5.0, ("b", "c"): 0.06}, variables=names).B
    result = exact_result(lcd.LinearSEM.from_matrices(edges, omega, variables=names), 10**5)
    response, scale = np.linalg.inv(np.eye(8) - edges), result.setup.scale
    covariance = pd.DataFrame(response @ omega @ response.T + np.diag(noise), names, names)
    flaws = {"noise": noise / scale**2, "reliability": 1 - noise / np.diag(covariance)}
    standard = loadings / scale[:, None]
    return with_posterior(result, flaws=flaws, loadings=standard, loading_errors=0 * standard), covariance


@pytest.mark.parametrize(("factors", "df"), [(1, 36 - 18), (2, 36 - 24)])
def test_factors_are_latent_and_noisy_readings_are_indicators(factors, df):
    result, covariance = flawed_system(factors)
    refit = result.refit(lcd.Experiment.from_covariance(covariance, 1000))
    assert (refit.fit["df"], refit.fit["chi2"]) == (df, pytest.approx(0, abs=1e-5))
    table = refit.estimates.set_index(["kind", "var1", "var2"]).sort_index()
    assert table.loc[("edge", "b", "c"), "estimate"] == pytest.approx(0.06, rel=1e-3)
    assert table.loc[("variance", "b", "b"), "estimate"] == pytest.approx(100, rel=1e-3)
    assert table.loc["confounder", "estimate"].to_dict() == {("d", "e"): pytest.approx(0.4, rel=1e-2)}
    np.testing.assert_allclose(table["estimate"], table["experimental"], rtol=1e-2, atol=1e-3)


def test_semopy_gets_the_noise_in_the_units_asked_for():
    result, covariance = flawed_system(1)
    spread = np.sqrt(np.diag(covariance))
    for standardised, matrix in ((True, covariance / np.outer(spread, spread)), (False, covariance)):
        model = result.to_semopy(standardised=standardised)
        model.load(cov=matrix, n_samples=1000)
        at = model.vars["observed"].index("b")
        assert model.mx_theta[at, at] / matrix.loc["b", "b"] == pytest.approx(40 / covariance.loc["b", "b"])
    with pytest.raises(ValueError, match="'b', 'alone' varies less than the noise"):
        result.refit(lcd.Experiment.from_covariance(covariance / 100, 1000))


def test_a_factor_that_passive_data_cannot_tell_from_an_edge_is_refused():
    model = lcd.LinearSEM(
        {("a", "b"): 0.5}, {("a", "b"): 0.25, ("a", "c"): 0.25, ("b", "c"): 0.25}, variables=[*"abcd"]
    )
    result = exact_result(model)
    loadings = (np.array([0.5, 0.5, 0.5, 0]) / result.setup.scale)[:, None]
    with pytest.raises(ValueError, match="'H1 -> a', 'a -> b'"):
        with_posterior(result, loadings=loadings, loading_errors=0 * loadings).refit(model.exact(n=100))
