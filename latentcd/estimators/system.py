"""All the equations of a plan, each with its noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats
from ..inference.chained import Term, chained_noise
from ..inference.noise import Noise, noises
from ..inference.slopes import Contrasts
from ..study.sources import Role, Sources
from .equations import Equation, Projection
from .identification import Identification
from .weak import FEW_CAUSES, WEAK_F

Fitted = dict[int, tuple[Equation, Noise]]


def fit_equations(sources: Sources, plan: Identification, textbook: bool = False) -> Fitted:
    """Every equation that some experiment leaves free, on its identified causes.

    Many instruments pull a fit toward least squares. So in a complete design each cause's levers are pooled
    into one instrument, unless it is one small instrument study or the `textbook` fit is asked for.
    """
    pooled = _PooledLevers(sources) if plan.complete and plan.separated and not textbook else None

    def fit(sources: Sources, j: int) -> Equation:
        projection, causes = Projection.of(sources, j, plan.usable[j]), np.flatnonzero(plan.identified[j])
        few = len(causes) <= FEW_CAUSES and len(sources.bases) == 1
        if pooled and projection.n_instruments > len(causes) > 0 and not few and not plan.residuals[j].any():
            projection = projection.narrow(pooled.directions(j))
        return projection.fit(causes)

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


@dataclass(frozen=True)
class _PooledLevers:
    sources: Sources

    @cached_property
    def contrasts(self) -> Contrasts:
        return Contrasts(self.sources)

    def directions(self, j: int) -> Floats:
        """The instruments for j: a pooled contrast per cause, and each lever with several targets."""
        sources, levers, contrasts = self.sources, self.sources.levers, self.contrasts
        pooled = (contrasts.by_cause.multiply(contrasts.valid[:, j]) @ contrasts.matrix).toarray()
        shared = levers.valid[:, j] & (levers.cause < 0)
        displaced = levers.design.displaced.any(1)[sources.experiment]
        means = np.isin(sources.experiment, levers.experiment[shared & levers.is_mean]) & displaced
        within = np.isin(sources.experiment, levers.experiment[shared & ~levers.is_mean])
        whole = np.flatnonzero(np.where(sources.is_constant, means, within & (sources.role == Role.SET)))
        return np.vstack([pooled, whole[:, None] == np.arange(len(sources))])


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
            where = np.ix_(sources.study.design.free[k, parents], np.arange(count), extended.start[k] + at)
            slopes[where] = shares[:, None] * left[-1][:, None]
    return slopes
