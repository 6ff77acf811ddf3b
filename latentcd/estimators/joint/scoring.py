"""Maximum likelihood for one pattern of entries: Fisher scoring, with secant updates between refreshes."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from .information import Information
from .likelihood import Likelihood
from .model import Model

# The search needs the deviance to about this much.
ROUGH = 0.02
MOST_STEPS = 60
STEPS_PER_REFRESH = 8
MOST_HALVINGS = 12
# The deviance is a sum of about rows x variables terms of size 1, each rounded.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Fit:
    """A fitted model, with the likelihood anchored on it, and the deviance and the score there.

    `remaining` is the deviance that a further step was expected to save.
    """

    model: Model
    likelihood: Likelihood
    deviance: float
    score: Floats
    remaining: float

    def loss_of(self, other: "Fit") -> float:
        """How much more deviance `other` has; where the anchor matters, the mean of the views from both."""
        if not self.likelihood.shifting:
            return other.deviance - self.deviance
        from_here = self.likelihood.evaluate(other.model)[0] - self.deviance
        return (from_here + other.deviance - other.likelihood.evaluate(self.model)[0]) / 2


def maximise(
    likelihood: Likelihood, model: Model, covariance: Floats | None = None, tolerance: float = ROUGH
) -> Fit:
    """Fit the active entries of `model`, until a further step would gain less than `tolerance`.

    An approximate `covariance` of the estimates saves computing it for the first steps; it is overwritten.
    """
    groups, entries = likelihood.groups, model.entries
    unseen = ~(groups.free.T @ groups.free)
    slack = ROUNDING * groups.counts.sum() * model.n_variables
    likelihood = likelihood.at(model)
    deviance, score = likelihood.evaluate(model)
    for count in range(MOST_STEPS):
        if covariance is None or (count and count % STEPS_PER_REFRESH == 0):
            covariance = Information(groups, model).covariance(entries)
        step = covariance @ score[entries]
        gain = step @ score[entries]
        if gain < tolerance:
            break
        if unseen.any() and np.isnan(model.moved(2 * step).log_det_omega):
            model = model.completed(unseen)
        for _ in range(MOST_HALVINGS):
            trial = model.moved(step)
            trial_deviance, trial_score = likelihood.evaluate(trial)
            if trial_deviance <= deviance + slack:
                break
            step /= 2
        else:
            return Fit(model, likelihood, deviance, score, max(gain - slack, 0))
        if likelihood.shifting:
            likelihood = likelihood.at(trial)
            trial_deviance, trial_score = likelihood.evaluate(trial)
        _secant_update(covariance, step, score[entries] - trial_score[entries])
        model, deviance, score = trial, trial_deviance, trial_score
    return Fit(model, likelihood, deviance, score, gain)


def _secant_update(covariance: Floats, step: Floats, change: Floats) -> None:
    """The BFGS update, in place, if the step met positive curvature."""
    curvature = step @ change
    if curvature > 0:
        expected = covariance @ change
        half = (step * (1 + change @ expected / curvature) / 2 - expected) / curvature
        covariance += np.stack([step, half], 1) @ np.stack([half, step])
