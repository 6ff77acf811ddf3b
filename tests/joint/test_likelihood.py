"""The deviance, its score and its information agree with one another, and with the plain formula."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import latentcd as lcd
from latentcd.estimators.likelihood.density import Density
from latentcd.estimators.likelihood.information import Information
from latentcd.estimators.likelihood.moves import Moves
from latentcd.estimators.likelihood.observations import Bases
from latentcd.estimators.likelihood.parameters import Kind, Space
from latentcd.estimators.likelihood.prior import Evidence, Prior
from latentcd.estimators.likelihood.scoring import maximise, refit
from latentcd.estimators.likelihood.stacks import outer_mask

TRUTH = lcd.LinearSEM(
    edges={(0, 1): 0.5, (1, 2): 0.7, (2, 3): 0.4, (3, 1): -0.3, (0, 4): 0.6},
    confounders={(0, 1): 0.3, (1, 4): 0.2},
)
EVERY_KIND = [
    {},
    {"randomized": [0]},
    {"clamped": [1]},
    {"shifted": [2]},
    {"shifted": [1, 4], "randomized": [3]},
    {"shifted": [3], "clamped": [0], "instruments": {"z": [4]}},
    {"instruments": {"z": [4]}},
]


def peak(study, **options):
    """The fit that `discover` ends on, and all the structures that it could have had."""
    fit = lcd.discover(study, **options).details.joint.estimates.fit
    n = fit.likelihood.layout.n_variables
    nothing_known = lcd.Knowledge().constraints(range(n))
    return fit, Space.of(fit.likelihood.observations, nothing_known, np.full(n, np.nan), 5.0)


def with_bases(likelihood, shared):
    """The same likelihood, computed from one base or from one for each layer."""
    seen = replace(likelihood.observations)
    vars(seen)["bases"] = Bases(seen.layers, shared)
    return replace(likelihood, observations=seen)


@pytest.fixture(scope="module")
def everywhere():
    """A model in which no entry of any kind is zero, and those entries."""
    fit, space = peak(TRUTH.run(EVERY_KIND, 200, rng=0))
    entries = np.flatnonzero(space.allowed | (space.layout.kind == Kind.DOSE))
    assert set(space.layout.kind[entries]) == set(Kind) - {Kind.UNKNOWN_TARGET}
    assert fit.likelihood.observations.layers.rewired.any()
    values = fit.values.copy()
    values[entries] += np.random.default_rng(0).uniform(0, 0.03, len(entries))
    return Density(fit.likelihood, values), entries


def derivatives(function, model, entries):
    steps = 1e-6 * np.eye(len(model.values))[entries]
    ends = (
        [function(Density(model.likelihood, model.values + way * step)) for step in steps] for way in (1, -1)
    )
    return np.subtract(*ends) / 2e-6


def test_the_score_is_minus_half_the_gradient(everywhere):
    model, entries = everywhere
    gradient = derivatives(lambda each: each.deviance, model, entries)
    assert model.score[entries] == pytest.approx(-gradient / 2, abs=1e-4)


def test_the_information_is_the_curvature_where_the_data_are_as_expected(everywhere):
    model, entries = everywhere
    seen = model.likelihood.observations
    expected = replace(
        seen, responses=replace(seen.responses, values=seen.responses.values - model.residuals)
    )
    covariance = model.sigma_in(np.arange(len(seen.layers))) * seen.bases.both_observed
    likelihood = replace(model.likelihood, observations=expected, covariance=covariance)
    model = Density(likelihood, model.values)
    curvature, information = (
        -derivatives(lambda each: each.score[entries], model, entries),
        Information(model),
    )
    assert information.between(entries, entries) == pytest.approx(curvature, abs=1e-3)
    assert information.diagonal[entries] == pytest.approx(curvature.diagonal(), abs=1e-3)
    assert information.paired(entries, entries[::-1]) == pytest.approx(
        curvature[:, ::-1].diagonal(), abs=1e-3
    )


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("inputs", [[], [5]])
def test_a_shared_base_gives_what_separate_layers_give(noisy, inputs):
    truth = lcd.LinearSEM.random(6, degree=3, confounders=3, loops=1, rng=1)
    design = [
        {kind: each for kind, each in step.items() if kind == "instruments"}
        | {kind: [truth.variables[i] for i in step.get(kind, [])] for kind in ("clamped", "shifted")}
        | {"randomized": [truth.variables[i] for i in step.get("randomized", []) + inputs]}
        for step in [*EVERY_KIND[:5], {"randomized": [2], "clamped": [4]}]
    ]
    fit, space = peak(truth.run(design, 200, rng=0))
    assert fit.likelihood.observations.layers.rewired.any()
    entries = np.flatnonzero(space.allowed | (space.layout.kind == Kind.DOSE))
    values = fit.values.copy()
    values[entries] += np.random.default_rng(0).uniform(0, 0.03, len(entries))
    space.layout.blocks(values).noise[:] *= noisy
    layers = np.arange(len(fit.likelihood.counts))

    def everything(shared):
        model = Density(with_bases(fit.likelihood, shared), values)
        information, seen = Information(model), outer_mask(model.observations.layers.observed)
        return (
            model.deviance,
            model.score[entries],
            model.effects_in(layers),
            model.sigma_in(layers) * seen,
            model.precision_in(layers),
            model.precision_in(layers) @ model.with_variables_in(layers),
            information.between(fit.entries, entries),
            information.between(entries, entries),
            information.diagonal[entries],
            information.paired(entries, entries[::-1]),
        )

    for shared, separate in zip(everything(True), everything(False), strict=True):
        np.testing.assert_allclose(shared, separate, atol=1e-8)


def test_the_estimates_maximise_the_normal_density_of_the_rows():
    model = lcd.LinearSEM({("x", "y"): 0.8, ("y", "z"): 0.5}, {("x", "z"): 0.4})
    study = model.run([{}, {"randomized": "x"}, {"randomized": "y"}, {"randomized": "z"}], 3000, rng=0)

    def deviance(values):
        xy, yz, xz, *variances = values
        omega = np.diag(variances) + xz * np.fliplr(np.diag([1, 0, 1]))
        total = 0
        for each in study:
            x, y, z = (each.data - each.data.mean()).to_numpy().T
            free = [name not in each.randomized for name in "xyz"]
            errors = np.column_stack([x, y - xy * x, z - yz * y])[:, free]
            total -= 2 * stats.multivariate_normal(cov=omega[np.ix_(free, free)]).logpdf(errors).sum()
        return total

    best = optimize.minimize(deviance, [0.8, 0.5, 0.4, 1, 1, 1], method="Nelder-Mead", tol=1e-5).x
    result = lcd.discover(study, cov_type="classical")
    fitted, scale = result.details.joint.estimates.fit.density, result.setup.scale
    edges, omega = fitted.blocks.edges * scale[:, None] / scale, fitted.omega * np.outer(scale, scale)
    assert [edges[1, 0], edges[2, 1], omega[0, 2], *omega.diagonal()] == pytest.approx(best, abs=2e-3)


def test_the_odds_of_small_moves_are_near_those_of_their_exact_fits():
    fit, space = peak(TRUTH.run([{}, *({"randomized": i} for i in range(5))], 2000, rng=0))
    fit, prior = maximise(fit), Prior.first(space)
    moves, height = Moves(fit, space), Evidence.of(fit, space).log_posterior(prior)
    predicted = moves.log_odds(prior)
    for at in np.argsort(-predicted)[:10]:
        structure = fit.structure.copy()
        structure[moves.switched[at][moves.switched[at] >= 0]] ^= True
        exact = Evidence.of(refit(fit, structure), space).log_posterior(prior) - height
        assert predicted[at] == pytest.approx(exact, abs=0.3)


def test_the_sandwich_matches_least_squares_under_uneven_noise():
    smf = pytest.importorskip("statsmodels.formula.api")
    rng, study = np.random.default_rng(0), []
    for _ in range(2):
        x = rng.standard_normal(4000)
        table = pd.DataFrame({"x": x, "y": 0.5 * x + rng.standard_normal(4000) * (0.2 + x**2)})
        study.append(lcd.Experiment(table, randomized="x"))
    stacked = pd.concat([each.data.assign(k=k) for k, each in enumerate(study)])
    reference = smf.ols("y ~ x + C(k)", stacked)
    robust, classical = (reference.fit(cov_type=kind).bse["x"] for kind in ("HC1", "nonrobust"))
    assert robust > 1.7 * classical
    assert lcd.discover(study, method="joint").effect("x", "y").std_error == pytest.approx(robust, rel=0.02)
