"""Where the search starts: equations chosen by two-stage least squares, which no confounder can mislead."""

import numpy as np

from ...arrays import Floats, Mask
from ...graphs.order import break_loops
from ...inference.wald import ratio
from ..decisions import clear
from ..equations import Equation
from ..iv import FullSystem
from .groups import NO_SPREAD, Groups, Unsuitable
from .model import Model
from .strength import strength

# The t ratio at which a cause joins its pruned equation, and that at which two errors start as confounded.
ENTERS = 3.0
CORRELATED = 3.5


def first_edges(system: FullSystem, required: Mask) -> tuple[Floats, Mask]:
    """B and its pattern. The pruned equations show causes that the full ones were too noisy to find."""
    slopes, t_ratios = np.zeros((2, *required.shape))
    sure = clear(system.edges, system.alpha) | required
    for j, (equation, _) in system.fitted.items():
        classical = np.sqrt(equation.residual.variance * equation.bread.diagonal())
        inflation = np.fmax(ratio(system.edges.std_error[j, equation.causes], classical), 1)
        slopes[j, equation.causes], t_ratios[j, equation.causes] = _forward(
            equation, sure[j, equation.causes], inflation
        )
    chosen = sure | (t_ratios > 0)
    chosen &= ~break_loops(chosen, t_ratios, sure)
    return slopes * chosen, chosen


def _forward(equation: Equation, sure: Mask, inflation: Floats) -> tuple[Floats, Floats]:
    """The coefficients after adding the `sure` causes and then the best in turn, and their t ratios."""
    projection, count = equation.projection, len(sure)
    columns = np.append(equation.causes, projection.effect)
    explained = projection.explained[:, columns]
    products = explained.T @ explained
    unexplained = projection.unexplained[np.ix_(columns, columns)] / max(projection.first_stage_df, 1)
    # Column c of `left` is the combination that is left of c once the chosen causes are regressed out.
    left, t_ratios, floor = np.eye(count + 1), np.zeros(count), 1e-12 * products.diagonal()[:-1]
    while (open_ := (t_ratios == 0) & (products.diagonal()[:-1] > floor) & ~equation.lost).any():
        variance = left[:, -1] @ unexplained @ left[:, -1]
        t = np.where(
            open_, ratio(abs(products[-1, :-1]), np.sqrt(abs(variance * products.diagonal()[:-1]))), 0
        )
        t = np.nan_to_num(t / inflation)
        best = (open_ & sure).argmax() if (open_ & sure).any() else t.argmax()
        if t[best] < ENTERS and not (sure & open_)[best]:
            break
        t_ratios[best] = max(t[best], ENTERS)
        slope = products[best] / products[best, best]
        left = left - np.outer(left[:, best], slope)
        products = products - np.outer(products[best], slope)
    return -left[:-1, -1], t_ratios


class Starts:
    """Models with the first edges, and any pattern of covariances."""

    def __init__(self, groups: Groups, slopes: Floats, edges: Mask) -> None:
        n = groups.n_variables
        self.slopes = groups.fixed.copy()
        self.slopes[:, :n] = edges
        self.coefficients = np.zeros(groups.fixed.shape)
        self.coefficients[:, :n] = slopes
        for j in np.flatnonzero(groups.fixed.any(1)):
            own = np.flatnonzero(groups.fixed[j])
            scatter = groups.scatter[np.ix_(groups.free[:, j], own)].sum(0)
            target = scatter[:, j] - scatter[:, :n] @ slopes[j]
            self.coefficients[j, own] = np.linalg.lstsq(scatter[:, own], target)[0]
        W = np.eye(*groups.fixed.shape) - self.coefficients
        free = groups.free[:, :, None] * W
        self.omega = (free @ groups.residual @ free.mT).sum(0) / np.maximum(groups.together, 1e-300)
        if not (self.omega.diagonal() > NO_SPREAD).all():
            raise Unsuitable("some variable follows from the others with next to no noise")
        sd = np.sqrt(self.omega.diagonal())
        self.strength = strength(groups, self.model(np.eye(n, dtype=bool)))
        self._correlation, self._together = abs(self.omega) / np.outer(sd, sd), groups.together

    def correlated(self, strictly: bool) -> Mask:
        """The pairs whose errors plainly are; `strictly`, by more than the edges' noise explains."""
        marked = self._correlation * np.sqrt(self._together) > CORRELATED
        if strictly:
            marked &= self._correlation * np.sqrt(np.minimum.outer(self.strength, self.strength)) > ENTERS
        return np.triu(marked, 1)

    def model(self, confounded: Mask) -> Model:
        return Model.of(self.coefficients, self.omega, self.slopes, confounded).definite()
