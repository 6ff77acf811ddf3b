"""Does each variable respond to the interventions only through its own equation?

Each variable is fitted, by two-stage least squares, on all that was moved in the experiments that leave it
free. Leaving the unmoved variables out keeps a system linear, so this equation holds in partial designs too,
and no selected graph enters. Where there are more instruments than it needs, its residual must be unrelated
to each of them. This is the over-identification test of Sargan and Hansen, taken apart by experiment.
Many weak instruments would make it reject a true model, so there the fit is LIML's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...estimators.identification import ZERO, GenericModel
from ...estimators.two_stage.equation import Equation, FirstStage, span
from ...estimators.two_stage.many_instruments import estimated_by
from ...graphs.order import any_product, closure
from ...inference.sandwich import Sandwich, sandwiches
from ...inference.wald import f_tail, ratio
from ...study.exogenous import ExogenousBasis, Role
from ..diagnostics import overidentification
from .cells import TIE, Cell, is_passive

# An experiment with less leverage than this on a restriction has no say in it.
LEAST_LEVERAGE = 1e-3


@dataclass(frozen=True)
class Reduced:
    """A variable's equation on the moved variables.

    `whole` says that the design fixes all of it, and `spare` counts each experiment's restrictions on it.
    """

    equation: Equation
    sandwich: Sandwich
    whole: bool
    spare: Ints


def reduced_equations(exogenous: ExogenousBasis, allowed: Mask) -> dict[int, Reduced]:
    """The reduced equation of each variable that some experiment leaves free."""
    instruments, design = exogenous.instruments, exogenous.study.design
    effects = GenericModel(instruments, allowed).effects
    moved = any_product(design.free.T, ~design.free) | any_product(instruments.valid.T, instruments.targets)
    parts = {}
    for j in np.flatnonzero(design.free.any(0)).tolist():
        causes, usable = np.flatnonzero(moved[j] & _leads_to(j, allowed, moved[j])), instruments.valid[:, j]
        stage = FirstStage.of(exogenous, j, usable)
        constant = instruments.is_mean[usable, None].astype(float)
        generic = np.hstack([constant, effects[np.ix_(usable, causes)]])
        fitted = span(generic, ZERO)
        whole = fitted.shape[1] == len(causes) + constant.any()
        if not whole:
            strength = (stage.project(stage.partialled(causes)) ** 2).sum(0)
            causes = causes[_independent(generic, np.argsort(-strength))]
        spare, owner = np.zeros(len(design.free), int), instruments.experiment[usable]
        for k in np.unique(owner[(fitted**2).sum(1) < 1 - ZERO]):
            own = fitted[owner == k]
            spare[k] = (np.linalg.eigvalsh(own @ own.T) < 1 - ZERO).sum()
        equation = estimated_by("auto", stage.fit(causes))
        parts[j] = (equation, False, 0 * spare) if equation.is_identity else (equation, whole, spare)
    meats = sandwiches(exogenous, [equation.residual for equation, _, _ in parts.values()])
    return {j: Reduced(part[0], own, *part[1:]) for (j, part), own in zip(parts.items(), meats, strict=True)}


def _leads_to(j: int, allowed: Mask, moved: Mask) -> Mask:
    """The variables that may reach j without passing through a moved one."""
    if allowed[j, moved].all():
        return allowed[j]
    passable = allowed & ~moved[:, None]
    return closure(passable)[j] & (np.arange(len(moved)) != j)


def _independent(generic: Floats, preferred: Ints) -> list[int]:
    """The first causes in the order `preferred` that the design tells apart. Column 0 is the intercept."""
    basis, chosen = span(generic[:, :1], ZERO), []
    for at in preferred:
        rest = generic[:, 1 + at] - basis @ (basis.T @ generic[:, 1 + at])
        if (size := np.linalg.norm(rest)) > ZERO:
            basis = np.column_stack([basis, rest / size])
            chosen.append(int(at))
    return sorted(chosen)


class Responses:
    """A test for each experiment and equation, of the restrictions that the experiment takes part in."""

    name = "response"

    def __init__(self, reduced: dict[int, Reduced]) -> None:
        self.equations = [_Restrictions(part) for part in reduced.values() if part.spare.any()]
        self.count = float(sum(equation.count for equation in self.equations))

    def cells(self, threshold: float) -> list[Cell]:
        return [cell for equation in self.equations for cell in equation.cells(threshold)]


class _Restrictions:
    """The over-identifying restrictions of one equation: the rows of `space`."""

    def __init__(self, reduced: Reduced) -> None:
        equation, self.sandwich, self.spare = reduced.equation, reduced.sandwich, reduced.spare
        self.effect, exogenous = equation.stage.effect, equation.stage.exogenous
        self.scores, self.space = equation.explained @ equation.structural, equation.unspent()
        self.owner = np.where(exogenous.role <= Role.SET, exogenous.experiment, -1)
        self.equation, self.passive = equation, is_passive(exogenous.study.design)

    @cached_property
    def first(self) -> list[tuple[Cell, Floats]]:
        return self._test(self.space, np.flatnonzero(self.spare))

    @property
    def count(self) -> int:
        # The experiments that share one restriction, as two knock-downs of a target do, make the same test.
        return len({np.round(abs(directions), 6).tobytes() for _, directions in self.first})

    def cells(self, threshold: float) -> list[Cell]:
        space, tests, failed = self.space, self.first, []
        while tests:
            worst, directions = min(tests, key=lambda test: (test[0].p_value, -test[0].statistic))
            if worst.p_value >= threshold:
                break
            space = _without(space, directions)
            rest = [cell for cell, _ in tests if cell is not worst]
            tests = self._test(space, np.array([cell.experiment for cell in rest], int))
            after = {cell.experiment for cell, _ in tests}
            # An experiment that differs from the worst and from nothing else may just as well be the wrong
            # one.
            tied = [worst] + [
                cell
                for cell in rest
                if cell.p_value < threshold
                and (cell.experiment not in after or cell.statistic > worst.statistic - TIE)
            ]
            blamed = [cell for cell in tied if not self.passive[cell.experiment]] or tied
            failed += blamed
            gone = {cell.experiment for cell in (worst, *blamed)}
            tests = [test for test in tests if test[0].experiment not in gone]
        return failed + [cell for cell, _ in tests]

    def _test(self, space: Floats, experiments: Ints) -> list[tuple[Cell, Floats]]:
        """Each experiment's test, with the combinations of the rows of `space` that it looks at."""
        if len(self.passive) == 1 and len(experiments) and len(space):  # There is nothing to take apart.
            whole = overidentification(self.equation, self.sandwich)
            cell = Cell(whole.p_value, 0, self.effect, whole.statistic, whole.df)
            return [] if whole.note else [(cell, np.eye(len(space)))]
        tests, singles = [], []
        for k in experiments.tolist():
            directions = span(space[:, self.owner == k], np.sqrt(LEAST_LEVERAGE))[:, : self.spare[k]]
            if (size := directions.shape[1]) == 1:
                singles.append((k, directions))
            elif size:
                functions = directions.T @ space
                covariance, df = self.sandwich.test_covariance(functions)
                if self.sandwich.supports(size, df) and np.isfinite(covariance).all():
                    gap = functions @ self.scores
                    statistic = float(gap @ np.linalg.lstsq(covariance, gap)[0])
                    # Hotelling's law, since each direction's variance is estimated from the same clusters.
                    lost = size - 1 if self.sandwich.units.clusters else 0
                    p_value = float(f_tail(statistic / size * (df - lost) / df, size, df - lost))
                    tests.append((Cell(p_value, k, self.effect, statistic, size), directions))
        if singles:
            functions = np.hstack([directions for _, directions in singles]).T @ space
            _, variances, dfs = self.sandwich.errors(functions)
            statistics = ratio((functions @ self.scores) ** 2, variances)
            for (k, directions), statistic, p_value in zip(
                singles, statistics, f_tail(statistics, 1, dfs), strict=True
            ):
                if not np.isnan(p_value):
                    tests.append((Cell(float(p_value), k, self.effect, float(statistic)), directions))
        return tests


def _without(space: Floats, directions: Floats) -> Floats:
    """The rows of `space`, less the orthonormal combinations of them in the columns of `directions`."""
    return np.linalg.qr(directions, mode="complete")[0][:, directions.shape[1] :].T @ space
