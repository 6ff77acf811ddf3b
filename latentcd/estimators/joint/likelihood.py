r"""The deviance of all experiments together, and its gradient.

With F the variables that a group leaves free, S its scatter and R = W S Wᵀ, the group adds

.. math:: n (\log\det Ω_{FF} - 2 \log|\det W_{FF}|) + \operatorname{tr}(Ω_{FF}^{-1} R_{FF}).

Every term is that of the whole system, corrected by a matrix of the size of the group's targets, so nothing
of size N x N is inverted per group.

A shifted target's distribution given the free errors is left entirely open. Profiling it out costs N
parameters per experiment, which few rows cannot pay. So the part of the target that the free errors do not
predict is replaced by what an *anchor* model expects of it, and its likelihood under the anchor is taken off
again. At the anchor the gradient then depends on the free variables' errors alone, whatever the shift did.
"""

import numpy as np

from ...arrays import Floats
from .groups import Groups, Subsets
from .model import Model


class Likelihood:
    """The deviance near `anchor`; the anchor matters only if some target is shifted."""

    def __init__(self, groups: Groups, anchor: Model) -> None:
        self.groups, self.anchor = groups, anchor
        self.shifting = bool(groups.shifted.any())
        self.scatter = groups.scatter
        if self.shifting:
            surprise, covariance, spread = _surprises(groups, anchor)
            cross = surprise @ groups.residual
            excess = cross @ surprise.mT + groups.df[:, None, None] * covariance
            half = excess @ spread / 2 - cross
            self.scatter = np.concatenate([spread, half], 1).mT @ np.concatenate([half, spread], 1)
            self.scatter += groups.scatter
        self.total = self.scatter.sum(0)

    def at(self, anchor: Model) -> "Likelihood":
        return Likelihood(self.groups, anchor) if self.shifting and anchor is not self.anchor else self

    def evaluate(self, model: Model) -> tuple[float, Floats]:
        """The deviance, and the score of every entry of the model's table (minus half the gradient)."""
        groups, n = self.groups, model.n_variables
        targets, counts = groups.targets, groups.counts
        sign, log_det = np.linalg.slogdet(model.residuals[:, :n])
        if np.isnan(model.log_det_omega) or not sign:
            return np.inf, np.zeros_like(model.values)
        K, A = model.precision, model.mixing
        KW = K @ model.residuals
        K_rows, K_block, A_block = targets.rows(K), targets.block(K), targets.block(A)
        K_inverse, KW_rows = np.linalg.inv(K_block), targets.rows(KW)
        V = K_inverse @ KW_rows
        VS, whole = V @ self.scatter, KW @ self.total
        deviance = (
            counts.sum() * (model.log_det_omega - 2 * log_det)
            + counts @ (np.linalg.slogdet(K_block)[1] - 2 * np.linalg.slogdet(A_block)[1])
            + np.vdot(whole, model.residuals)
            - np.vdot(KW_rows, VS)
        )
        weights = counts[:, None, None]
        lost = _summed(K_rows, VS)
        slopes = whole - lost
        slopes[:, :n] += _summed(np.linalg.solve(A_block, weights * targets.rows(A)), targets.rows(A.T))
        slopes[:, :n] -= counts.sum() * A.T
        inner = VS @ V.mT + weights * K_inverse
        covariances = (whole - lost) @ KW.T - KW @ lost.T + _summed(K_rows, inner @ K_rows) - counts.sum() * K
        if self.shifting:
            taken, pull = self._shifted_targets(model)
            deviance -= taken
            slopes[:, :n] += pull
        return deviance, np.hstack([slopes, covariances])

    def _shifted_targets(self, model: Model) -> tuple[float, Floats]:
        """The anchor's log precision of the shifted targets given the free errors, and its score."""
        groups, n, A = self.groups, model.n_variables, model.mixing
        targets, W = groups.targets, self.anchor.residuals[:, :n]
        inverse = np.linalg.inv(targets.block(A))
        effects = _shifted_among_targets(groups) @ inverse.mT @ targets.rows(A.T)
        weighed = times_reduced(effects @ W.T, self.anchor.precision, groups.cuts) @ W
        precision = weighed @ effects.mT + groups.shifts.padding
        carried = times_reduced(weighed, A, targets)
        pull = _summed(carried, np.linalg.solve(precision, groups.counts[:, None, None] * effects))
        return groups.counts @ np.linalg.slogdet(precision)[1], pull


def _surprises(groups: Groups, model: Model) -> tuple[Floats, Floats, Floats]:
    """The part of each shifted target's error that the free errors do not predict, under its usual equation.

    Per group and target: the row that computes it from the columns, its covariance with the others, and its
    total effect on each column.
    """
    targets, pick = groups.targets, _shifted_among_targets(groups)
    covariance = pick @ np.linalg.inv(targets.block(model.precision))
    surprise = covariance @ targets.rows(model.precision @ model.residuals)
    spread = np.zeros_like(surprise)
    units = groups.shifts.rows(np.eye(model.n_variables))
    spread[:, :, : model.n_variables] = times_reduced(units, model.mixing.T, groups.cuts)
    return surprise, covariance @ pick.mT, spread


def _shifted_among_targets(groups: Groups) -> Floats:
    shifts, targets = groups.shifts, groups.targets
    return ((shifts.index[:, :, None] == targets.index[:, None, :]) & shifts.valid[:, :, None]).astype(float)


def times_reduced(rows: Floats, matrix: Floats, removed: Subsets) -> Floats:
    """`rows` times the inverse of ``inv(matrix)`` without each group's `removed` variables."""
    product = rows @ matrix
    inside = np.take_along_axis(product, removed.index[:, None, :], 2) * removed.valid[:, None, :]
    return product - inside @ np.linalg.solve(removed.block(matrix), removed.rows(matrix))


def _summed(left: Floats, right: Floats) -> Floats:
    """The sum over the groups of ``left.T @ right``."""
    return left.reshape(-1, left.shape[2]).T @ right.reshape(-1, right.shape[2])
