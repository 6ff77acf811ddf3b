"""The fit of one structure: Fisher scoring, with secant (BFGS) updates between refreshes of the information.

The deviance carries a light penalty, from a normal working prior on each entry and a logarithmic barrier
under each variance (Chung et al. 2013). So a structure that the data do not identify still has one best fit
and a finite Laplace approximation. `prior` takes the penalty out of that approximation again.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from .density import Density, Likelihood
from .information import Information, Inverse
from .parameters import Kind

# The mean and the standard deviation of each kind's working prior, in standard units.
WORKING_PRIOR = dict.fromkeys(Kind, (0.0, 1.0)) | {
    Kind.NOISE: (0.2, 0.3),
    Kind.OFF_TARGET: (0.0, 3.0),
    Kind.UNKNOWN_TARGET: (0.0, 3.0),
    Kind.MASK: (0.0, 3.0),
    Kind.RESPONSE: (0.0, 0.3),
    Kind.VARIANCE: (0.0, 3.0),
    Kind.COEFFICIENT: (0.0, 100.0),
}
CENTRE, _SPREAD = np.array([WORKING_PRIOR[kind] for kind in Kind]).T
STIFFNESS = _SPREAD**-2
# The search needs the deviance to about this much.
ROUGH = 0.05
# Inverting the information of more entries would take seconds for each step.
MOST_ENTRIES = 3000
# A loop that multiplies a push by more than this, in standard units, is singular for all purposes.
MOST_GAIN = 1e4
# The quadratic approximation is no guide to an edge that it moves by more standard units than this.
TRUSTED = 2.0
MOST_STEPS = 40
# Up to this many variables there is time for every start and refit. Beyond it they become fewer by degrees.
SMALL = 30
STEPS_PER_REFRESH = 6
# A fit is given up if three times the gain of so many last steps would not make it good enough.
PATIENCE = 3
# A step that fails is halved once, and then damped (Levenberg and Marquardt). That shortens it along the
# ridges where it went wrong, and leaves the rest.
MOST_TRIES, LEAST_DAMPING = 20, 10.0
# The deviance is a sum of about rows x variables terms of size 1, each rounded.
ROUNDING = 1e-14


def effort(n_variables: int) -> float:
    """The share of a small study's refits for which there is time."""
    return min(1, SMALL / n_variables) ** 2


def penalty(kind: Ints, values: Floats) -> Floats:
    """What the working prior adds to the deviance; it is zero at zero."""
    return STIFFNESS[kind] * values * (values - 2 * CENTRE[kind])


@dataclass(frozen=True, eq=False)
class Fit:
    """A structure at some values, with the penalised deviance and its derivatives there.

    `entries` lists the structure. `ridge` holds the precision of a further normal prior on each entry.
    With it goes a standard normal one on the total effects, since a nearly singular loop can mimic any
    covariance.
    """

    density: Density
    structure: Mask
    entries: Ints
    ridge: Floats | None = None

    @classmethod
    def at(
        cls, likelihood: Likelihood, structure: Mask, values: Floats, ridge: Floats | None = None
    ) -> "Fit | None":
        """None if the values are impossible."""
        if not (likelihood.layout.blocks(values).covariances.diagonal() > 0).all():
            return None
        try:
            fit = cls(Density(likelihood, values), structure, np.flatnonzero(structure), ridge)
        except np.linalg.LinAlgError:
            return None
        return fit if np.isfinite(fit.deviance) and abs(fit.density.mixing).max() < MOST_GAIN else None

    @property
    def likelihood(self) -> Likelihood:
        return self.density.likelihood

    @property
    def values(self) -> Floats:
        return self.density.values

    @cached_property
    def deviance(self) -> float:
        own = penalty(self.likelihood.layout.kind[self.entries], self.values[self.entries])
        if self.ridge is not None:
            own = np.r_[
                own + self.ridge[self.entries] * self.values[self.entries] ** 2,
                (self.density.mixing**2).sum(),
            ]
        return self.density.deviance + own.sum() - np.log(self.density.blocks.covariances.diagonal()).sum()

    def score(self, entries: Ints) -> Floats:
        kind, values = self.likelihood.layout.kind[entries], self.values[entries]
        barrier = np.divide(0.5, values, out=np.zeros(len(values)), where=kind == Kind.VARIANCE)
        score = self.density.score[entries] - STIFFNESS[kind] * (values - CENTRE[kind]) + barrier
        if self.ridge is not None:
            gradient, mixing = np.zeros(len(self.values)), self.density.mixing
            self.likelihood.layout.blocks(gradient).edges[:] = mixing.T @ mixing @ mixing.T
            score -= self.ridge[entries] * values + gradient[entries]
        return score

    def stiffness(self, entries: Ints) -> Floats:
        """What the penalty adds to the information."""
        kind, values = self.likelihood.layout.kind[entries], self.values[entries]
        barrier = np.divide(0.5, values**2, out=np.zeros(len(values)), where=kind == Kind.VARIANCE)
        return STIFFNESS[kind] + barrier + (0 if self.ridge is None else self.ridge[entries])

    @cached_property
    def information(self) -> Information:
        return Information(self.density)

    def release(self) -> None:
        """Free the memory of the information, which is computed again if it is needed."""
        vars(self).pop("information", None)

    def curvature(self, left: Ints, right: Ints) -> Floats:
        """The penalised information, where `right` begins with `left`."""
        matrix = self.information.between(left, right)
        matrix[np.diag_indices(len(left))] += self.stiffness(left)
        if self.ridge is not None:
            layout, mixing = self.likelihood.layout, self.density.mixing
            at = np.flatnonzero(layout.kind[left] == Kind.EDGE)
            effects, causes = (np.ix_(ends, ends) for ends in layout.ends[left[at]].T)
            matrix[np.ix_(at, at)] += (mixing.T @ mixing)[effects] * (mixing @ mixing.T)[causes]
        return matrix

    @cached_property
    def _curvature(self) -> Floats:
        return self.curvature(self.entries, self.entries)

    @cached_property
    def inverse(self) -> Inverse:
        """That of the information of the structure's entries: their covariance, if the model is right."""
        return Inverse(self._curvature)

    def damped_inverse(self, damping: float) -> Inverse:
        return Inverse(self._curvature + damping * np.eye(len(self.entries))) if damping else self.inverse

    @cached_property
    def covariance(self) -> Floats:
        return self.inverse.among(slice(None))

    @cached_property
    def remaining(self) -> float:
        """The deviance that a further step is expected to save."""
        score = self.score(self.entries)
        return float(score @ (self.inverse @ score))


class _Secants:
    """An inverse of the information, with the BFGS updates since it was computed."""

    def __init__(self, inverse: Inverse) -> None:
        self.inverse, self.updates = inverse, list[tuple[Floats, Floats]]()

    def __matmul__(self, vector: Floats) -> Floats:
        product = self.inverse @ vector
        for step, half in self.updates:
            product += step * (half @ vector) + half * (step @ vector)
        return product

    def update(self, step: Floats, change: Floats) -> None:
        """Take in the fall in the score over a `step`, if that met positive curvature."""
        if (curvature := step @ change) > 0:
            expected = self @ change
            self.updates.append(
                (step, (step * (1 + change @ expected / curvature) / 2 - expected) / curvature)
            )


def feasible(likelihood: Likelihood, structure: Mask, values: Floats, ridge: Floats | None = None) -> Fit:
    """The structure at `values`, or as near them as gives a positive definite covariance."""
    values, kind = values.copy(), likelihood.layout.kind
    variances, noise = kind == Kind.VARIANCE, kind == Kind.NOISE
    while (fit := Fit.at(likelihood, structure, values, ridge)) is None:
        np.nan_to_num(values, copy=False, posinf=0, neginf=0)
        values[kind == Kind.COVARIANCE] *= 0.7
        values[kind == Kind.EDGE] *= 0.95
        values[variances], values[noise] = (
            np.maximum(1.2 * values[variances], 0.02),
            np.maximum(values[noise], 0),
        )
    return fit


def maximise(
    fit: Fit,
    inverse: Inverse | None = None,
    tolerance: float = ROUGH,
    ceiling: float = np.inf,
    steps: int = MOST_STEPS,
) -> Fit:
    """Improve `fit` until a further step would save less than `tolerance`.

    An approximate `inverse` of the information saves computing it for the first steps.
    The fit is given up once it plainly cannot get its deviance below `ceiling`.
    """
    likelihood, entries = fit.likelihood, fit.entries
    slack = ROUNDING * likelihood.counts.sum() * likelihood.layout.n_variables
    score, age, damping = fit.score(entries), 1, 0.0
    covariance = _Secants(inverse) if inverse else None
    past, chances = [np.inf] * PATIENCE, max(PATIENCE, MOST_STEPS * effort(likelihood.layout.n_variables))
    for count in range(steps):
        # Damped steps tell nothing of what is left to gain, so there the recent ones are the guide.
        past.append(fit.deviance)
        hope = 3 * (past[-1 - PATIENCE] - fit.deviance) if count < chances else 0
        if fit.deviance - hope > ceiling:
            break
        if covariance is None or age >= STEPS_PER_REFRESH:
            damping = damping / 10 * (damping > LEAST_DAMPING)
            covariance, age = _Secants(fit.damped_inverse(damping)), 0
        gain = score @ (covariance @ score)
        if (gain < tolerance and (not damping or tolerance >= ROUGH)) or (
            not damping and fit.deviance - 3 * gain > ceiling
        ):
            break
        for tries in range(MOST_TRIES):
            step = covariance @ score / (1 + tries % 2)
            trial = Fit.at(likelihood, fit.structure, _stepped(fit, fit.structure, step), fit.ridge)
            if trial and trial.deviance <= fit.deviance + slack:
                break
            if tries % 2:
                damping = max(damping * 10, LEAST_DAMPING * (age == 0))
                covariance, age = _Secants(fit.damped_inverse(damping)), 0
        else:
            break
        assert trial is not None
        change, score, age = score, trial.score(entries), age + 1 + tries % 2
        covariance.update((trial.values - fit.values)[entries], change - score)
        fit = trial
    return fit


def refit(fit: Fit, structure: Mask, ceiling: float = np.inf) -> Fit:
    """The fit of another structure, started where the quadratic approximation at `fit` puts it."""
    entries = np.flatnonzero(structure)
    dropped = np.flatnonzero(fit.structure & ~structure)
    curvature = fit.curvature(entries, np.concatenate([entries, dropped]))
    inverse = Inverse(curvature[:, : len(entries)])
    step = inverse @ (fit.score(entries) + curvature[:, len(entries) :] @ fit.values[dropped])
    if abs(step[fit.likelihood.layout.kind[entries] == Kind.EDGE]).max(initial=0) > TRUSTED:
        values = fit.values * (structure | ~fit.structure)
        return maximise(feasible(fit.likelihood, structure, values), ceiling=ceiling)
    return maximise(
        feasible(fit.likelihood, structure, _stepped(fit, structure, step)), inverse, ceiling=ceiling
    )


def _stepped(fit: Fit, structure: Mask, step: Floats) -> Floats:
    """The values after a `step` in the entries of `structure`; the fit's other entries become zero.

    Along a ridge of models that fit alike, Ω = (I - B) Σ (I - B)ᵀ is quadratic in B. So Ω gets that
    second-order term, without which only tiny steps would stay on the ridge.
    """
    layout, values = fit.likelihood.layout, fit.values * (structure | ~fit.structure)
    values[structure] += step
    old, new = fit.density, layout.blocks(values)
    change = (new.edges - old.blocks.edges) @ old.mixing
    new.covariances[:] += (change @ old.omega @ change.T) * layout.blocks(structure).covariances
    np.fill_diagonal(
        new.covariances, np.maximum(new.covariances.diagonal(), old.blocks.covariances.diagonal() / 10)
    )
    if new.doses.any() and old.blocks.doses.any():
        # Only the product of the response and its doses is seen, so their scales follow the working prior.
        growth = new.doses @ old.blocks.doses / (old.blocks.doses @ old.blocks.doses) - 1
        new.doses[:] -= growth * old.blocks.doses
        new.response[:] += growth * old.blocks.response
        balance = (
            STIFFNESS[Kind.DOSE]
            * new.doses
            @ new.doses
            / (STIFFNESS[Kind.RESPONSE] * new.response @ new.response + 1e-12)
        ) ** 0.25
        new.response[:], new.doses[:] = new.response * balance, new.doses / balance
    return values
