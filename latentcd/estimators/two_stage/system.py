"""All the equations that a design identifies, each with its sandwich."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats
from ...inference.chained import Term, chained_sandwich
from ...inference.replicates import with_offsets
from ...inference.sandwich import Mixtures, Sandwich, sandwiches
from ...study.exogenous import ExogenousBasis, Role
from ..estimate import WEAK_F
from ..identification import Identification
from .equation import Equation, FirstStage
from .many_instruments import estimated_by, with_own_errors
from .screening import Screen
from .selection import Additions

# The entries of a screened system's meats. Each costs a product per row.
MOST_ENTRIES = 200_000


@dataclass(frozen=True)
class Fit:
    """An equation, its sandwich, and the causes that were screened out of it.

    Where other equations' residuals are instruments, `chain` has the terms of its scores.
    """

    equation: Equation
    sandwich: Sandwich
    screened_out: Additions | None = None
    chain: Sequence[Term] = ()

    @cached_property
    def mixtures(self) -> Mixtures:
        """The sandwich on the equation's influence, and on the instruments of the causes screened out."""
        out = self.screened_out
        return Mixtures(self.sandwich, self.equation.influence, out.candidates.instruments if out else None)


def fit_equations(
    exogenous: ExogenousBasis,
    identification: Identification,
    screen: Screen | None = None,
    estimator: str = "auto",
) -> dict[int, Fit]:
    """Every equation that some experiment leaves free, on its identified causes or those `screen` keeps."""

    def fit(j: int) -> tuple[Equation, Additions | None]:
        stage = FirstStage.of(exogenous, j, identification.usable[j])
        # An equation whose residual is an instrument must be whole.
        if screen is None or identification.residuals[:, j].any():
            return estimated_by(estimator, stage.fit(np.flatnonzero(identification.identified[j]))), None
        equation, out = screen.fit(stage)
        return equation if out else estimated_by(estimator, equation), out

    rows = np.flatnonzero(exogenous.study.design.free.any(0) & ~identification.residuals.any(1)).tolist()
    fits = [fit(j) for j in rows]
    most = MOST_ENTRIES if any(out for _, out in fits) else np.inf
    meats = with_offsets(sandwiches(exogenous, [equation.residual for equation, _ in fits], most))
    fitted = {
        j: Fit(with_own_errors(equation, meat), meat, out)
        for j, (equation, out), meat in zip(rows, fits, meats, strict=True)
    }
    return dict(sorted(_with_residual_instruments(exogenous, identification, fitted, estimator).items()))


def _with_residual_instruments(
    exogenous: ExogenousBasis,
    identification: Identification,
    fitted: dict[int, Fit],
    estimator: str,
) -> dict[int, Fit]:
    """Add the equations that take the residuals of unconfounded parents as instruments, parents first.

    ``loadings[j][p]`` says how the scores of equation j move with those of equation p.
    """
    free, fitted = exogenous.study.design.free, dict(fitted)
    loadings: dict[int, dict[int, Floats]] = {}
    waiting = np.flatnonzero(identification.residuals.any(1)).tolist()
    while waiting:
        j = next(j for j in waiting if all(p in fitted for p in np.flatnonzero(identification.residuals[j])))
        waiting.remove(j)
        parents = {p: fitted[p].equation for p in np.flatnonzero(identification.residuals[j]).tolist()}
        # A weakly estimated residual is mixed with the parent's causes, and so is no instrument.
        parents = {p: parent for p, parent in parents.items() if (parent.strength >= WEAK_F).all()}
        errors = np.reshape([parent.residual.combination for parent in parents.values()], (-1, free.shape[1]))
        extra = {int(k): errors.T[:, free[k, list(parents)]] for k in np.flatnonzero(free[:, j])}
        extended = ExogenousBasis(exogenous.study, exogenous.instruments, extra)
        stage = FirstStage.of(extended, j, identification.usable[j])
        equation = estimated_by(estimator, stage.fit(np.flatnonzero(identification.identified[j])))
        loadings[j] = {j: np.eye(len(extended))}
        slopes = _slopes(exogenous, equation, extra, list(parents))
        for (p, parent), slope in zip(parents.items(), slopes, strict=True):
            moved = -slope[parent.causes].T @ parent.influence
            for origin, loading in loadings.get(p, {p: np.eye(moved.shape[1])}).items():
                loadings[j][origin] = loadings[j].get(origin, 0) + moved @ loading
        chain = {origin: equation if origin == j else fitted[origin].equation for origin in loadings[j]}
        terms = [
            Term(one.stage.exogenous, one.residual, loadings[j][origin]) for origin, one in chain.items()
        ]
        (own,) = with_offsets(sandwiches(extended, [equation.residual]))
        fitted[j] = Fit(with_own_errors(equation, own), chained_sandwich(own, terms), chain=terms)
    return fitted


def _slopes(
    exogenous: ExogenousBasis, equation: Equation, extra: dict[int, Floats], parents: list[int]
) -> Floats:
    """For each parent, N x S: how the equation's scores move with that parent's row of I - B."""
    extended, count = equation.stage.exogenous, exogenous.study.n_variables
    slopes = np.zeros((len(parents), count, len(extended)))
    for k, combinations in extra.items():
        basis = extended.bases[k]
        if len(at := np.flatnonzero(basis.roles == Role.EXTRA)):
            # Each extra column, written in terms of the parents' residuals.
            each = np.vstack([combinations.T, basis.mix[:count, at - 1].T, equation.residual.combination])
            left, used = exogenous.times_products(k, each), combinations.shape[1]
            shares = np.linalg.lstsq(left[:used].T, left[used:-1].T)[0]
            where = np.ix_(
                np.flatnonzero(exogenous.study.design.free[k, parents]),
                np.arange(count),
                extended.start[k] + at,
            )
            slopes[where] = shares[:, None] * left[-1][:, None]
    return slopes
