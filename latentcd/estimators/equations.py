"""Two-stage least squares for one equation, over the experiments that leave its variable free.

Everything is computed on the sources' coordinates, so the cost does not depend on the number of rows. The
controls have one coefficient for all experiments, and so has the intercept of the compared ones.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ..arrays import Floats, Ints, Mask
from ..inference.noise import Noise, Residual
from ..inference.wald import ratio
from ..study.sources import Role, Sources

# A singular value this far below the largest is rounding error.
SINGULAR = 1e-10


def span(columns: Floats, floor: float = 0.0) -> Floats:
    """An orthonormal basis of the columns, leaving out rounding error and what is smaller than `floor`."""
    if not columns.size:
        return np.zeros((len(columns), 0))
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > max(SINGULAR * sizes[0], floor)]


@dataclass(frozen=True)
class Projection:
    """All variables, as the equation of `effect` sees them.

    Attributes
    ----------
    live
        The sources that the equation rests on. The arrays below have a row for each.
    exogenous
        A basis of the included regressors: controls, the shared intercept, and the levers not used.
    partialled, explained
        The variables less their fit on the exogenous regressors, and the part of that which the
        excluded instruments explain.
    beyond
        N x N: the variables' cross-products beyond all sources.
    absorbed
        The number of exogenous regressors, with the experiments' own intercepts.
    narrowed
        A basis of the excluded instruments, if they are fewer than the levers.
    """

    sources: Sources
    effect: int
    experiments: Mask
    live: Ints
    instrumenting: Mask
    exogenous: Floats
    partialled: Floats
    explained: Floats
    beyond: Floats
    absorbed: int
    n_instruments: int
    narrowed: Floats | None = None

    @classmethod
    def of(cls, sources: Sources, effect: int, usable: Mask, extra_instruments: bool = True) -> "Projection":
        """The projection on the `usable` levers, and on the extra sources if they are instruments."""
        levers = sources.levers
        experiments = sources.study.design.free[:, effect]
        shared = np.zeros_like(experiments)
        shared[levers.experiment[usable & levers.is_mean]] = True
        live = np.flatnonzero(
            np.where(sources.is_constant, shared[sources.experiment], experiments[sources.experiment])
        )
        included = [sources.controls[live], sources.constant[live, None][:, : int(shared.any())]]
        aside = ~usable & ~levers.is_mean & experiments[levers.experiment]
        for k in np.unique(levers.experiment[aside]):
            coordinates = sources.bases[k].levers[:, aside[(levers.experiment == k) & ~levers.is_mean]]
            included.append(np.zeros((len(live), coordinates.shape[1])))
            included[-1][(sources.experiment[live] == k) & (sources.role[live] == Role.SET)] = coordinates
        regressors = np.hstack(included)
        exogenous = span(regressors)

        role = sources.role[live]
        instrumenting = (role <= Role.SET) | ((role == Role.EXTRA) & extra_instruments)
        partialled = sources.variables[live]
        if exogenous.size:
            partialled = partialled - exogenous @ (exogenous.T @ partialled)
        explained, n_instruments = partialled, int(instrumenting.sum()) - exogenous.shape[1]
        if not instrumenting.all():
            controls = span(exogenous[~instrumenting], SINGULAR)
            explained = partialled.copy()
            explained[~instrumenting] = controls @ (controls.T @ partialled[~instrumenting])
            n_instruments += controls.shape[1]
        absorbed = exogenous.shape[1] + int((experiments & ~shared).sum())
        beyond = sources.left(experiments)
        return cls(
            sources, effect, experiments, live, instrumenting, exogenous, partialled, explained, beyond,
            absorbed, n_instruments,
        )  # fmt: skip

    @cached_property
    def n(self) -> float:
        return float(self.experiments @ self.sources.sizes)

    @property
    def first_stage_df(self) -> float:
        return self.n - self.absorbed - self.n_instruments

    @cached_property
    def unexplained(self) -> Floats:
        """N x N: the cross-products of the first-stage residuals."""
        if self.explained is self.partialled:
            return self.beyond
        rest = self.partialled - self.explained
        return self.beyond + rest.T @ rest

    @cached_property
    def instruments(self) -> Floats:
        """An orthonormal basis of the excluded instruments, a row for each."""
        if self.narrowed is not None:
            return self.narrowed.T
        controls = span(self.exogenous[~self.instrumenting], SINGULAR)
        space = np.zeros((len(self.live), self.instrumenting.sum() + controls.shape[1]))
        space[self.instrumenting, np.arange(self.instrumenting.sum())] = 1
        space[~self.instrumenting, self.instrumenting.sum() :] = controls
        return span(space - self.exogenous @ (self.exogenous.T @ space), 0.5).T

    def narrow(self, directions: Floats) -> "Projection":
        """This projection with only the given combinations of the sources, a row each, as its instruments."""
        columns = directions[:, self.live].T
        columns = columns / np.maximum(np.linalg.norm(columns, axis=0), SINGULAR)
        basis = span(columns - self.exogenous @ (self.exogenous.T @ columns))
        explained = basis @ (basis.T @ self.partialled)
        return replace(self, explained=explained, n_instruments=basis.shape[1], narrowed=basis)

    def widen(self, functions: Floats) -> Floats:
        """Linear functions of the live sources' scores, as functions of all the scores."""
        wide = np.zeros((*functions.shape[:-1], len(self.sources)))
        wide[..., self.live] = functions
        return wide

    def residual(
        self, weights: Floats, parameters: int, gap: Floats | None = None, fitted: Floats | None = None
    ) -> Residual:
        """The combination `weights` of the variables less its exogenous part, or with the live `gap`."""
        gap = self.partialled @ weights if gap is None else gap
        squares = max(weights @ self.beyond @ weights, 0) + gap @ gap
        df = self.n - self.absorbed - parameters
        variance = squares / df if df > 0 else np.nan
        used_up = 1.0 if fitted is None else self.widen(fitted + (self.exogenous**2).sum(1))
        return Residual(
            weights, self.widen(gap), self.experiments, self.absorbed + parameters, variance, used_up
        )

    def first_stage(self, weights: Floats) -> Residual:
        """What the instruments leave of the combination `weights` of the variables."""
        return self.residual(weights, self.n_instruments, (self.partialled - self.explained) @ weights)

    def fit(self, causes: Ints) -> "Equation":
        """Regress the effect on `causes`."""
        regressors = self.explained[:, causes]
        influence, lost = pseudo_inverse(regressors, SINGULAR * np.sqrt(self.n))
        return Equation(self, causes, influence @ self.explained[:, self.effect], influence, lost)


def pseudo_inverse(regressors: Floats, floor: float) -> tuple[Floats, Mask]:
    """The least-squares operator, and the coefficients that an exactly singular system leaves open."""
    rows, count = regressors.shape
    if not regressors.size:
        return np.zeros((count, rows)), np.ones(count, bool)
    if rows >= count:
        q, r = np.linalg.qr(regressors)
        if abs(np.diag(r)).min() > floor:
            return lapack.dtrtri(r)[0] @ q.T, np.zeros(count, bool)
    left, sizes, right = np.linalg.svd(regressors, full_matrices=False)
    real = sizes > floor
    return (right[real].T / sizes[real]) @ left[:, real].T, (right[real] ** 2).sum(0) < 1 - 1e-8


@dataclass(frozen=True)
class Equation:
    """A fitted equation. The error of its `coefficients` is `influence` times the live sources' scores.

    `lost` marks the causes that the instruments did not move at all in these data.
    """

    projection: Projection
    causes: Ints
    coefficients: Floats
    influence: Floats
    lost: Mask

    @cached_property
    def weights(self) -> Floats:
        """Its row of I - B."""
        weights = np.eye(1, self.projection.explained.shape[1], self.projection.effect)[0]
        weights[self.causes] = -self.coefficients
        return weights

    @cached_property
    def residual(self) -> Residual:
        fitted = np.einsum("sc,cs->s", self.projection.explained[:, self.causes], self.influence)
        return self.projection.residual(self.weights, len(self.causes), fitted=fitted)

    @cached_property
    def bread(self) -> Floats:
        """The coefficients' classical covariance, in units of the error variance."""
        return self.influence @ self.influence.T

    @property
    def spare_instruments(self) -> int:
        """The instruments left for one cause once each of the others has taken one."""
        return self.projection.n_instruments - len(self.causes) + 1

    @cached_property
    def conditional(self) -> Floats:
        """A row per cause: that cause less its two-stage fit on the other causes."""
        combinations = np.zeros((len(self.causes), len(self.weights)))
        combinations[:, self.causes] = self.bread / np.where(self.lost, 1, np.diag(self.bread))[:, None]
        return combinations

    @cached_property
    def strength(self) -> Floats:
        """Each cause's conditional first-stage F (Sanderson and Windmeijer, 2016), for constant variance."""
        projection = self.projection
        left = np.einsum("pn,pn->p", self.conditional @ projection.unexplained, self.conditional)
        noise = np.diag(self.bread) * np.maximum(left, 0) * self.spare_instruments
        return np.where(self.lost, 0, ratio(np.full(len(left), max(projection.first_stage_df, 1)), noise))


def rescaled(noise: Noise, before: Equation, after: Equation) -> Noise:
    """The noise of `before`, at the error variance of a refit of the same equation."""
    return replace(
        noise, scale=float(ratio(np.float64(after.residual.variance), np.float64(before.residual.variance)))
    )
