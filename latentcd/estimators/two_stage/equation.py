r"""Two-stage least squares for one equation, over the experiments that leave its variable free.

In :math:`y = X β + W γ + u` the causes X may be correlated with u. The included regressors W are the
controls, the intercepts, and the instruments that act on y itself. With W partialled out of everything, and P
the projection on the excluded instruments,

.. math:: \hat β = (X^T P X)^{-1} X^T P y, \qquad \hat β - β = (P X)^+ u

(Wooldridge 2010, chapter 5). Every instrument lies in the exogenous basis Q, so all of this is computed on
the coordinates :math:`Q^T y` and :math:`Q^T X`, at a cost that does not depend on the rows.
`Equation.influence` is :math:`(P X)^+` in those coordinates: H in `inference.sandwich`.

`FirstStage.of` sorts the columns into W and the excluded instruments, and its `fit` runs both stages.

The controls have one coefficient for all experiments. The clamped and shifted experiments and their baselines
share an intercept, so that their indicators are instruments, and each other experiment has its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from ...arrays import Floats, Ints, Mask
from ...inference.contrasts import SINGULAR
from ...inference.sandwich import Residual
from ...inference.wald import ratio
from ...study.exogenous import ExogenousBasis, Role


def span(columns: Floats, floor: float = 0.0) -> Floats:
    """An orthonormal basis of the columns, leaving out rounding error and what is smaller than `floor`."""
    if not columns.size:
        return np.zeros((len(columns), 0))
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > max(SINGULAR * sizes[0], floor)]


def pseudo_inverse(regressors: Floats, floor: float) -> tuple[Floats, Mask]:
    """The least-squares operator, and the coefficients that an exactly singular system leaves open."""
    rows, count = regressors.shape
    if not regressors.size:
        return np.zeros((count, rows)), np.ones(count, bool)
    if rows >= count:
        packed, reflectors, *_ = lapack.dgeqrf(regressors)  # X = QR, so the operator is R⁻¹Q'.
        if abs(packed.diagonal()).min() > floor:
            q = lapack.dorgqr(packed, reflectors)[0]
            return blas.dtrsm(1.0, packed[:count], q.T), np.zeros(count, bool)
    left, sizes, right = np.linalg.svd(regressors, full_matrices=False)
    real = sizes > floor
    return (right[real].T / sizes[real]) @ left[:, real].T, (right[real] ** 2).sum(0) < 1 - np.sqrt(SINGULAR)


@dataclass(frozen=True)
class FirstStage:
    """The included and the excluded instruments of the equation of `effect`.

    Attributes
    ----------
    live, instrumenting
        S: the basis columns that the equation rests on, and those of them that are instruments outright.
    included
        An orthonormal basis of W, less the experiments' own intercepts.
    further
        An orthonormal basis of the instruments beyond `instrumenting`: the rest of the controls, or all the
        excluded instruments if they were narrowed.
    absorbed, n_instruments
        The numbers of parameters in W, fixed effects included, and of excluded instruments.
    """

    exogenous: ExogenousBasis
    effect: int
    experiments: Mask
    live: Mask
    instrumenting: Mask
    included: Floats
    further: Floats
    absorbed: float
    n_instruments: int

    @classmethod
    def of(
        cls, exogenous: ExogenousBasis, effect: int, usable: Mask, extra_instruments: bool = True
    ) -> "FirstStage":
        """The first stage in which the `usable` instruments are excluded, and any others included.

        Basis columns of `Role.EXTRA` hold other equations' residuals, and are `extra_instruments` by default.
        """
        instruments, of = exogenous.instruments, exogenous.experiment
        experiments = exogenous.study.design.free[:, effect]
        # The experiments that share an intercept. Leaving out another's constant gives it one of its own.
        shared = np.zeros_like(experiments)
        shared[instruments.experiment[usable & instruments.is_mean]] = True
        live = np.where(exogenous.is_constant, shared[of], experiments[of])
        # W: the controls, the shared intercept, and the instruments that are set aside as regressors.
        columns = [exogenous.controls, exogenous.constant[:, None][:, : int(shared.any())]]
        aside = ~usable & ~instruments.is_mean & experiments[instruments.experiment]
        for k in sorted(set(instruments.experiment[aside].tolist())):
            coordinates = exogenous.bases[k].instruments[
                :, aside[(instruments.experiment == k) & ~instruments.is_mean]
            ]
            columns.append(np.zeros((len(live), coordinates.shape[1])))
            columns[-1][(of == k) & (exogenous.role == Role.SET)] = coordinates
        included = span(np.hstack(columns) * live[:, None]) * live[:, None]
        instrumenting = live & (
            (exogenous.role <= Role.SET) | (exogenous.role == Role.EXTRA) & extra_instruments
        )
        # Each experiment has basis columns for its own controls. Only their pooled directions are in W.
        rest = (live & ~instrumenting)[:, None]
        further = span(included * rest, SINGULAR) if rest.any() else included[:, :0]
        absorbed = (
            included.shape[1] + int((experiments & ~shared).sum()) + experiments @ exogenous.study.absorbed_df
        )
        count = int(instrumenting.sum()) + further.shape[1] - included.shape[1]
        return cls(exogenous, effect, experiments, live, instrumenting, included, further, absorbed, count)

    def narrowed(self, instruments: Floats) -> "FirstStage":
        """The same equation with only these excluded instruments, a column of coordinates each."""
        support = np.flatnonzero(instruments.any(1))
        basis = span(instruments[support] / np.maximum(np.linalg.norm(instruments, axis=0), SINGULAR))
        further = np.zeros((len(instruments), basis.shape[1]))
        further[support] = basis
        return replace(
            self, instrumenting=np.zeros_like(self.live), further=further, n_instruments=basis.shape[1]
        )

    @cached_property
    def n(self) -> float:
        return float(self.experiments @ self.exogenous.sizes)

    @property
    def df(self) -> float:
        return self.n - self.absorbed - self.n_instruments

    def partialled(self, columns: Ints | slice = slice(None)) -> Floats:
        """The coordinates of some variables, less their fit on the included regressors."""
        values = self.exogenous.variables[:, columns] * self.live[:, None]
        return values - self.included @ (self.included.T @ values) if self.included.size else values

    def project(self, partialled: Floats) -> Floats:
        """P: the part of `partialled` coordinates that the excluded instruments explain."""
        explained = partialled * self.instrumenting[:, None]
        return explained + self.further @ (self.further.T @ partialled) if self.further.size else explained

    @cached_property
    def excluded(self) -> Floats:
        """An orthonormal basis of the excluded instruments, a row for each."""
        space = np.hstack([np.eye(len(self.live))[:, self.instrumenting], self.further])
        return span(space - self.included @ (self.included.T @ space), 0.5).T

    def residual(
        self,
        combination: Floats,
        squares: Floats | float,
        coordinates: Floats,
        regressors: int,
        leverage: Floats | float = 1.0,
    ) -> Residual:
        """A residual: its `coordinates` on Q, and the `combination` of variables that leaves `squares`."""
        df = self.n - self.absorbed - regressors
        variance = (max(float(squares), 0) + float(coordinates @ coordinates)) / df if df > 0 else np.nan
        return Residual(
            combination, coordinates, self.experiments, self.absorbed + regressors, variance, leverage
        )

    def fit(self, causes: Ints) -> "Equation":
        """Two-stage least squares of the effect on `causes`."""
        partialled = self.partialled(np.append(self.effect, causes))
        explained = self.project(partialled)
        influence, lost = pseudo_inverse(explained[:, 1:], SINGULAR * np.sqrt(self.n))
        return Equation(self, causes, influence @ explained[:, 0], influence, lost, partialled, explained)


@dataclass(frozen=True)
class Equation:
    """A fitted equation. The error of its `coefficients` is `influence` times the scores.

    `lost` marks the causes that the instruments did not move at all in these data. `partialled` and
    `explained` hold the coordinates of its `columns`, before and after the projection P. An equation that
    was fitted again by another `estimator` keeps the two-stage fit as its `start`.
    """

    stage: FirstStage
    causes: Ints
    coefficients: Floats
    influence: Floats
    lost: Mask
    partialled: Floats
    explained: Floats
    estimator: str = "2sls"
    start: "Equation | None" = None

    @property
    def two_stage(self) -> "Equation":
        return self.start or self

    @cached_property
    def columns(self) -> Ints:
        """The effect, then the causes."""
        return np.append(self.stage.effect, self.causes)

    @cached_property
    def structural(self) -> Floats:
        """The error as a combination of the `columns`: 1, then minus the coefficients."""
        return np.append(1, -self.coefficients)

    def widen(self, combination: Floats) -> Floats:
        """A combination of the `columns` as one of all the variables."""
        wide = np.zeros(self.stage.exogenous.study.n_variables)
        wide[self.columns] = combination
        return wide

    @cached_property
    def within(self) -> Floats:
        """The cross-products of what regression on Q leaves of the `columns`."""
        return self.stage.exogenous.residual_products(self.stage.experiments, self.columns)

    @cached_property
    def unexplained(self) -> Floats:
        """The cross-products of the `columns`' first-stage residuals."""
        rest = self.partialled - self.explained
        return self.within + rest.T @ rest

    @cached_property
    def residual(self) -> Residual:
        """u, at the estimates."""
        own, stage = self.structural, self.stage
        leverage = np.einsum("sc,cs->s", self.explained[:, 1:], self.influence) + (stage.included**2).sum(1)
        return stage.residual(
            self.widen(own), own @ self.within @ own, self.partialled @ own, len(self.causes), leverage
        )

    @property
    def is_identity(self) -> bool:
        """Whether the equation holds exactly, so that its residual is rounding error and tests nothing."""
        return self.residual.variance < SINGULAR

    def first_stage_residual(self, combination: Floats) -> Residual:
        """What the instruments leave of a combination of the `columns`."""
        rest, squares = (
            (self.partialled - self.explained) @ combination,
            combination @ self.within @ combination,
        )
        return self.stage.residual(self.widen(combination), squares, rest, self.stage.n_instruments)

    @cached_property
    def bread(self) -> Floats:
        """``(X' P X)⁻¹``."""
        return self.two_stage.influence @ self.two_stage.influence.T

    @property
    def restrictions(self) -> int:
        """The instruments left for one cause once each of the others has taken one."""
        return self.stage.n_instruments - len(self.causes) + 1

    @property
    def fitted(self) -> Floats:
        """The causes' first-stage fits. For LIML, those of what u leaves of them, so that scores sum to 0."""
        if not self.start:
            return self.explained[:, 1:]
        with_u = self.unexplained @ self.structural
        slopes = with_u[1:] / (with_u @ self.structural or 1)
        return self.explained[:, 1:] - np.outer(self.explained @ self.structural, slopes)

    def unspent(self, spared: int | None = None) -> Floats:
        """An orthonormal basis, a row each, of the instruments that no cause takes but the `spared` one."""
        excluded = self.stage.excluded
        spent = span(excluded @ (self.fitted if spared is None else np.delete(self.fitted, spared, axis=1)))
        return np.linalg.qr(spent, mode="complete")[0][:, spent.shape[1] :].T @ excluded

    @cached_property
    def conditional(self) -> Floats:
        """A combination of the `columns` per cause: that cause less its two-stage fit on the other causes."""
        combinations = np.zeros((len(self.causes), len(self.columns)))
        combinations[:, 1:] = self.bread / np.where(self.lost, 1, np.diag(self.bread))[:, None]
        return combinations

    @cached_property
    def strength(self) -> Floats:
        """Each cause's conditional first-stage F (Sanderson and Windmeijer 2016), for constant variance."""
        left = np.einsum("pn,pn->p", self.conditional @ self.unexplained, self.conditional)
        noise = np.diag(self.bread) * np.maximum(left, 0) * self.restrictions
        return np.where(self.lost, 0, ratio(max(self.stage.df, 1), noise))
