"""The deviance, its score and its information agree with one another, and with the plain formula."""

import numpy as np
import pytest

import latentcd as lcd
from latentcd.estimators.joint.groups import Groups
from latentcd.estimators.joint.information import Information
from latentcd.estimators.joint.likelihood import Likelihood
from latentcd.estimators.joint.model import Model, pairs_of
from latentcd.estimators.joint.readings import READINGS, Rules
from latentcd.estimators.joint.scoring import maximise
from latentcd.estimators.joint.search import Position
from latentcd.study.reduce import reduce_study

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


def fitted(experiments):
    groups = Groups.of(reduce_study(experiments)[0])
    slopes = groups.fixed.copy()
    slopes[:, :5] = TRUTH.B != 0
    model = Model.of(np.zeros(slopes.shape), np.eye(5), slopes, TRUTH.omega != 0)
    return maximise(Likelihood(groups, model), model, tolerance=1e-10)


def with_every_entry(model):
    return Model(
        model.values, np.hstack([~np.eye(5, model.width, dtype=bool), np.triu(np.ones((5, 5), bool))])
    )


def slope(function, model, size=1e-5):
    steps = size * np.eye(model.active.sum())
    return np.array([function(model.moved(step)) - function(model.moved(-step)) for step in steps]) / (
        2 * size
    )


def test_the_deviance_is_that_of_the_free_variables_experiment_by_experiment():
    design = [{}, {"randomized": [0]}, {"randomized": [1, 3]}, {"randomized": [2, 3, 4]}]
    experiments = TRUTH.run(design, 50, rng=0)
    fit, scale = fitted(experiments), reduce_study(experiments)[0].scale
    W, expected = fit.model.residuals, 0
    for experiment in experiments:
        free = np.ix_(*[np.setdiff1d(range(5), experiment.randomized)] * 2)
        omega, R = fit.model.omega[free], (W @ np.cov((experiment.data.to_numpy() / scale).T) @ W.T)[free]
        expected += 49 * (np.log(np.linalg.det(omega) / np.linalg.det(W[free]) ** 2))
        expected += 49 * np.trace(np.linalg.solve(omega, R))
    assert fit.deviance == pytest.approx(expected, rel=1e-10)


def test_the_score_is_the_slope_of_the_deviance():
    fit = fitted(TRUTH.run(EVERY_KIND, 200, rng=1))
    model = with_every_entry(fit.model)
    model = model.moved(np.random.default_rng(0).uniform(-0.03, 0.03, model.active.sum()))
    numerical = slope(lambda each: fit.likelihood.evaluate(each)[0], model) / -2
    assert fit.likelihood.evaluate(model)[1][model.entries] == pytest.approx(numerical, abs=1e-3)


def test_the_information_is_the_curvature_on_population_moments():
    fit = fitted(TRUTH.run_exact(EVERY_KIND, 10**6))
    model, information = with_every_entry(fit.model), Information(fit.likelihood.groups, fit.model)
    numerical = -slope(lambda each: fit.likelihood.evaluate(each)[1][model.entries], model)
    rows, columns = model.entries
    close = {"abs": 1e-5 * numerical.max()}
    assert information.between(model.entries, model.entries) == pytest.approx(numerical, **close)
    assert information.within(rows[None], columns[None])[0] == pytest.approx(numerical, **close)
    assert information.diagonal()[model.entries] == pytest.approx(numerical.diagonal(), **close)


def test_the_gain_foreseen_for_a_nearby_reading_is_that_of_a_refit():
    fit = fitted(TRUTH.run([{}, *({"randomized": [i]} for i in range(5))], 3000, rng=2))
    allowed = with_every_entry(fit.model).active
    position = Position(fit, Rules(allowed, ~allowed & allowed, ~allowed & allowed, 0.0, np.ones((5, 5))))
    readings = position.read(pairs_of(allowed))
    nearby = np.argwhere((abs(readings.gain) < 20) & (np.arange(8) != readings.current[:, None]))
    assert len(nearby) > 30
    for pair, reading in nearby:
        active = fit.model.active.copy()
        active[readings.entries[0][pair], readings.entries[1][pair]] = READINGS[reading]
        actual = -fit.loss_of(position.refit(active))
        assert readings.gain[pair, reading] == pytest.approx(actual, rel=0.1, abs=0.15)
