"""All the equations of a plan, each with its noise."""

import numpy as np

from ..arrays import Floats
from ..inference.chained import Term, chained_noise
from ..inference.noise import Noise, noises
from ..study.sources import Role, Sources
from .equations import Equation, Projection
from .identification import Identification
from .weak import WEAK_F

Fitted = dict[int, tuple[Equation, Noise]]


def fit_equations(sources: Sources, plan: Identification) -> Fitted:
    """Every equation that some experiment leaves free, on its identified causes."""

    def fit(sources: Sources, j: int) -> Equation:
        return Projection.of(sources, j, plan.usable[j]).fit(np.flatnonzero(plan.identified[j]))

    free = sources.study.design.free
    rows = np.flatnonzero(free.any(0) & ~plan.residuals.any(1)).tolist()
    equations = [fit(sources, j) for j in rows]
    pairs = zip(equations, noises(sources, [equation.residual for equation in equations]), strict=True)
    fitted = dict(zip(rows, pairs, strict=True))

    # The other equations take residuals of unconfounded parents as instruments, so those parents come first.
    loadings: dict[int, dict[int, Floats]] = {}
    waiting = np.flatnonzero(plan.residuals.any(1)).tolist()
    while waiting:
        j = next(j for j in waiting if all(p in fitted for p in np.flatnonzero(plan.residuals[j])))
        waiting.remove(j)
        parents = {p: fitted[p][0] for p in np.flatnonzero(plan.residuals[j]).tolist()}
        # A weakly estimated residual is mixed with the parent's causes, and so is no instrument.
        parents = {p: parent for p, parent in parents.items() if (parent.strength >= WEAK_F).all()}
        combinations = np.reshape([parent.weights for parent in parents.values()], (-1, free.shape[1])).T
        extra = {int(k): combinations[:, free[k, list(parents)]] for k in np.flatnonzero(free[:, j])}
        equation = fit(Sources(sources.study, sources.levers, extra), j)
        loadings[j] = {j: np.eye(len(equation.projection.sources))}
        for (p, parent), slope in zip(
            parents.items(), _slopes(sources, equation, extra, list(parents)), strict=True
        ):
            moved = -slope[parent.causes].T @ parent.projection.widen(parent.influence)
            for source, loading in loadings.get(p, {p: np.eye(moved.shape[1])}).items():
                loadings[j][source] = loadings[j].get(source, 0) + moved @ loading
        chain = {source: equation if source == j else fitted[source][0] for source in loadings[j]}
        terms = [
            Term(one.projection.sources, one.residual, loadings[j][source]) for source, one in chain.items()
        ]
        (own,) = noises(equation.projection.sources, [equation.residual])
        fitted[j] = equation, chained_noise(own, terms)
    return dict(sorted(fitted.items()))


def _slopes(sources: Sources, equation: Equation, extra: dict[int, Floats], parents: list[int]) -> Floats:
    """For each parent, N x S: how the equation's scores move with that parent's row of I - B."""
    extended, count = equation.projection.sources, len(equation.weights)
    slopes = np.zeros((len(parents), count, len(extended)))
    for k, combinations in extra.items():
        basis = extended.bases[k]
        if len(at := np.flatnonzero(basis.roles == Role.EXTRA)):
            # Each extra source, written in terms of the parents' residuals.
            left = sources.times_left(
                k, np.vstack([combinations.T, basis.mix[:count, at - 1].T, equation.weights])
            )
            used = combinations.shape[1]
            shares = np.linalg.lstsq(left[:used].T, left[used:-1].T)[0]
            where = np.ix_(sources.study.design.free[k, parents], range(count), extended.start[k] + at)
            slopes[where] = shares[:, None] * left[-1][:, None]
    return slopes
