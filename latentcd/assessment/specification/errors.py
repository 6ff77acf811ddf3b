"""Do the errors have the same variances and correlations in every experiment that leaves them free?

The errors are the residuals of the reduced equations. An effect that differs in one experiment, or a target
that was not set as declared, changes their covariance there. Each variance and each correlation (on Fisher's
scale) is held against its weighted mean over the experiments. Its variance has two parts: sampling, from the
pooled higher moments, and the uncertainty of the equations along the directions that the experiment moved.

The worst of thousands of such tests lies far in the tail, where one heavy-tailed row would decide it. So
where there are rows, the residuals are first clipped.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri

from ...arrays import Floats, Ints, Mask
from ...inference.small_samples import FEWEST_CLUSTER_DF
from ...inference.wald import ratio
from ...study.exogenous import ExogenousBasis
from .cells import TIE, Cell, is_passive, worst_cells
from .clipped import clipped_moments
from .responses import Reduced

# An experiment with fewer residual degrees of freedom than this says too little of its covariance.
FEWEST_ROWS = 15
# Missing cells add to the variance of the rows that are clipped. In standard units, this much goes unnoticed.
MOST_BLUR = 0.02
# The delta method holds while the square of an equation's error is at most this share of the sampling error.
MOST_CURVATURE = 0.5


@dataclass(frozen=True)
class Alike:
    """Tests that each column of `values` (K x C, NaN where unseen) has one expectation in all experiments.

    `variances` and `thirds` are their second and third cumulants.
    """

    name: str
    values: Floats
    variances: Floats
    thirds: Floats
    variable: Ints
    other: Ints
    passive: Mask

    @property
    def seen(self) -> Mask:
        return np.isfinite(self.values + self.thirds) & (self.variances > 0) & np.isfinite(self.variances)

    @property
    def count(self) -> float:
        seen = self.seen.sum(0)
        return float(seen[seen > 2].sum() + (seen == 2).sum())

    def cells(self, threshold: float) -> list[Cell]:
        active, limit = self.seen, chdtri(1, threshold)
        final, columns = np.full(active.shape, np.nan), np.arange(active.shape[1])
        while len(columns):
            squares = self._squares(active[:, columns], columns)
            final[:, columns] = np.where(active[:, columns], squares, final[:, columns])
            squares = np.nan_to_num(squares)
            failing = squares.max(0) > limit
            columns, squares = columns[failing], squares[:, failing]
            tied = (squares > limit) & (squares > squares.max(0) - TIE)
            blamed = tied & ~self.passive[:, None]
            active[:, columns] &= ~np.where(blamed.any(0), blamed, tied)
        p_values = chdtrc(1, final)
        return [
            Cell(p_values[k, c], k, int(self.variable[c]), final[k, c], 1, int(self.other[c]))
            for k, c in worst_cells(np.where(p_values == 0, -final, p_values), threshold)
        ]

    def _squares(self, active: Mask, columns: Ints) -> Floats:
        """Each experiment against the other active ones, as the square of a normal deviate."""
        values, variances, thirds = (
            np.where(active, part[:, columns], 0) for part in (self.values, self.variances, self.thirds)
        )
        precision = np.where(active, ratio(1, variances), 0)
        others = np.where(active & (active.sum(0) > 1), precision.sum(0) - precision, np.nan)

        def of_others(terms: Floats, power: int) -> Floats:
            weighted = precision**power * terms
            return ratio(weighted.sum(0) - weighted, others**power)

        spread = np.sqrt(variances + ratio(1, others))
        z, skew = (values - of_others(values, 1)) / spread, (thirds - of_others(thirds, 3)) / spread**3
        # Wilson and Hilferty's cube root, written so that it holds at zero skewness.
        root = np.cbrt(np.maximum(1 + skew * z / 2, 0))
        return (3 * z / (root**2 + root + 1) + skew / 6) ** 2


class Errors:
    """The residuals of the reduced equations, with each experiment's exogenous columns partialled out."""

    def __init__(self, exogenous: ExogenousBasis, reduced: dict[int, Reduced]) -> None:
        study = exogenous.study
        self.exogenous, self.reduced = exogenous, reduced
        self.structural = np.eye(study.n_variables)
        whole = np.zeros(study.n_variables, bool)
        for j, part in reduced.items():
            self.structural[j], whole[j] = (
                part.equation.residual.combination,
                part.whole and not part.equation.lost.any(),
            )
        enough = exogenous.residual_df >= FEWEST_ROWS
        enough &= [block.gaps is None or block.gaps.blur.max() < MOST_BLUR for block in study.blocks]
        if study.n_clusters:
            enough &= study.cluster_counts > FEWEST_CLUSTER_DF
        self.usable = study.design.free & whole & enough[:, None]
        self.pooled = np.nan_to_num(exogenous.covariance(self.structural)[0])
        self.spread = np.sqrt(np.maximum(np.diag(self.pooled), 0))
        self.usable &= self.spread > 0
        self.spread[self.spread == 0] = 1
        self.mixing = self.structural / self.spread[:, None]
        self.targets = np.flatnonzero((~study.design.free).any(0))
        self.correlation = np.clip(self.pooled / np.outer(self.spread, self.spread), -1, 1)

    def families(self, upstream: Mask) -> list[Alike]:
        """The tests of the variances and the correlations. A pair is named by its variable further down."""
        if not (self.usable.sum(0) > 1).any():
            return []
        mixing, count = self.mixing, len(self.mixing)
        plain, carried = np.full((2, len(self.usable), count, count), np.nan)
        bias, doubt = np.zeros(self.usable.shape), self._doubt()
        usable, doubt = self.usable & np.isfinite(doubt).all((1, 2)), np.nan_to_num(doubt)
        for k in np.flatnonzero(usable.any(1)).tolist():
            plain[k] = self.exogenous.times_products(k, mixing) @ mixing.T / self.exogenous.weighted_df[k]
            carried[k], bias[k], curvature = self._carried(k, doubt)
            usable[k] &= curvature * self.exogenous.residual_df[k] / 2 < MOST_CURVATURE**2
        usable &= usable.sum(0) > 1
        scales = np.where(usable, 1 / np.sqrt(1 + abs(bias)), 0)
        plain *= scales[:, :, None] * scales[:, None]
        moments = clipped_moments(self.exogenous, mixing, scales, plain)

        each, passive = np.arange(count), is_passive(self.exogenous.study.design)
        variances = Alike(
            "variance",
            np.where(usable, moments.squares, np.nan),
            moments.square_variances + carried[:, each, each] * moments.slopes**2,
            moments.square_thirds,
            each,
            np.full(count, -1),
            passive,
        )
        j, i = np.tril_indices(count, -1)
        j, i = np.where(upstream[i, j], i, j), np.where(upstream[i, j], j, i)
        correlations = Alike(
            "correlation",
            np.where(usable[:, j] & usable[:, i], moments.fisher[:, j, i], np.nan),
            moments.fisher_variances[:, j, i] + carried[:, j, i],
            moments.fisher_thirds[:, j, i],
            j,
            i,
            passive,
        )
        return [variances, correlations]

    @cached_property
    def _response(self) -> Floats:
        """How the variables follow a push on each standardised residual."""
        return np.linalg.pinv(self.mixing)

    @cached_property
    def _natural(self) -> Floats:
        """The variables' covariance without interventions: as seen, or else as the equations imply."""
        passive = self.exogenous.study.design.free.all(1) & (self.exogenous.residual_df >= FEWEST_ROWS)
        if passive.any():
            return self.exogenous.residual_products(passive) / self.exogenous.weighted_df[passive].sum()
        return self._response @ self.correlation @ self._response.T

    def _doubt(self) -> Floats:
        """For each equation, the covariance of its errors in responding to a push on each target."""
        doubt = np.zeros((len(self.mixing), len(self.targets), len(self.targets)))
        for j, part in self.reduced.items():
            if len(causes := part.equation.causes) and len(self.targets):
                functions = self._response[np.ix_(causes, self.targets)].T @ part.equation.influence
                doubt[j] = part.sandwich.covariance(functions)[0]
        return doubt / self.spread[:, None, None] ** 2

    def _carried(self, k: int, doubt: Floats) -> tuple[Floats, Floats, Floats]:
        """What the equations' errors add in experiment k: variances, a bias, and the variance of that bias.

        Let ε be an equation's error in responding to the push on the targets, G the covariance of that push
        with the residuals, and D its own. Entry (j, l) moves by ``ε_j G_l + ε_l G_j + ε_j D ε_l``.
        """
        design, rho = self.exogenous.study.design, self.correlation
        at = np.flatnonzero(~design.free[k, self.targets])
        targets, doubt = self.targets[at], doubt[:, at][:, :, at]
        block, cut = np.ix_(targets, targets), design.cut[k, targets]
        undo = np.linalg.pinv(self._response[block])
        seen = self.exogenous.times_products(k, np.eye(len(rho))[targets]) / self.exogenous.weighted_df[k]
        gap = seen - self._natural[targets]
        change = self.mixing @ gap.T @ undo.T
        push = self._natural[block] * np.outer(cut, cut) + np.diag(abs(np.diag(gap[:, targets])) * ~cut)
        second = doubt @ (undo @ push @ undo.T)
        bias, curvature = np.einsum("jss->j", second), 2 * np.einsum("jst,jts->j", second, second)

        sizes, directions = np.linalg.eigh(doubt)
        root = (directions * np.sqrt(np.maximum(sizes, 0))[:, None]) @ directions.transpose(0, 2, 1)
        loads = change @ root
        own = np.einsum("jjs->js", loads).copy()
        loads -= rho[:, :, None] * own[:, None]
        squares, cross = np.einsum("jls,jls->jl", loads, loads), np.einsum("jls,ljs->jl", loads, loads)
        carried = ratio(squares + squares.T + 2 * rho * cross, (1 - rho**2) ** 2)
        np.fill_diagonal(carried, 4 * (own**2).sum(1))
        return carried, bias, curvature
