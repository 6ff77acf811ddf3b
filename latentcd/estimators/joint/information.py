"""The expected information of any entries of a model's table.

With u = Ω⁻¹e the weighted errors of a group's free variables, the score of entry (j, c) is the sum of u_j y_c
less its mean. The regressor y_c is a column for a coefficient, and u_l for the covariance of j and l. So the
information of (j, c) with (l, d) is the sum over the groups of

    K[j, l] Y[c, d] + n G[c, l] G[d, j],

where K = Cov(u), Y is the expected scatter of the regressors, and G = Cov(y, u). K is zero between variables
that no chain of confounders joins, and G is nearly as sparse, which is what makes large models quick.
"""

import numpy as np
from scipy.linalg import lapack

from ...arrays import Floats, Ints
from .groups import Groups
from .likelihood import times_reduced
from .model import Entries, Model

# Added to the diagonal, as a share of it, so that entries which the data cannot tell apart stay where they are.
DAMPING = 1e-11
# An entry of G that is smaller than this is a structural zero, blurred by rounding.
NEGLIGIBLE = 1e-13


class Information:
    """The stacks K, Y and G of one model; `effects` holds each group's total effects of what was set."""

    def __init__(self, groups: Groups, model: Model) -> None:
        n, width, size = model.n_variables, model.width, model.values.shape[1]
        targets, weights = groups.targets, groups.counts[:, None, None]
        A, K = model.mixing, model.precision
        self.counts = groups.counts
        self.G = np.zeros((len(weights), size, n))
        self.K = self.G[:, width:]
        rows = targets.rows(K)
        self.K[:] = K - rows.mT @ np.linalg.solve(targets.block(K), rows)
        self.K *= groups.free[:, :, None] & groups.free[:, None, :]

        total = np.hstack([A, A @ model.values[:, n:width]])
        pinned = np.linalg.solve(targets.block(A), targets.rows(total - np.eye(n, width)))
        self.effects = total - targets.rows(A.T).mT @ pinned
        G = self.G[:, :n]
        np.multiply(self.effects[:, :, :n], groups.free[:, None, :], out=G)
        self.effects[:, :, :n] -= G
        if groups.shifted.any():
            G[:] = times_reduced(self.K @ model.omega, A.T, groups.cuts).mT

        self.Y = Y = np.empty((len(weights), size, size))
        Y[:, :n, :width] = self.effects @ groups.explained
        Y[:, :n, :n] = Y[:, :n, :width] @ self.effects.mT + (weights * G) @ model.omega @ G.mT
        Y[:, n:width, :n] = Y[:, :n, n:width].mT
        Y[:, n:width, n:width] = groups.explained[:, n:, n:]
        np.multiply(weights, self.G, out=Y[:, :, width:])
        Y[:, width:, :width] = Y[:, :width, width:].mT

        self._reached = (np.maximum(self.G.max(0), -self.G.min(0)) > NEGLIGIBLE).T
        self._joined = self._reached[:, width:]

    def between(self, left: Entries, right: Entries) -> Floats:
        """The matrix of `left`, which is sorted by row, against `right`."""
        rows, columns = right
        n, size = self._reached.shape
        matrix = np.zeros((len(left[0]), len(rows)))
        bounds = np.searchsorted(left[0], np.arange(n + 1))
        joined_at, reached_at = np.cumsum(self._joined, 1) - 1, np.cumsum(self._reached, 1) - 1
        for row in range(n):
            own, part = left[1][bounds[row] : bounds[row + 1]], matrix[bounds[row] : bounds[row + 1]]
            joined, reached = self._joined[row], self._reached[row]
            hit = joined[rows].nonzero()[0]
            products = self.K[:, row, joined].T @ self.Y[:, own].transpose(1, 0, 2)
            part[:, hit] = products[:, joined_at[row, rows[hit]], columns[hit]]
            hit = reached[columns].nonzero()[0]
            products = self.Y[:, size - n + row, reached].T @ self.G[:, own].transpose(1, 0, 2)
            part[:, hit] += products[:, reached_at[row, columns[hit]], rows[hit]]
        return matrix

    def within(self, rows: Ints, columns: Ints) -> Floats:
        """The small matrix of each set of entries; the arguments have a row per set."""
        first, second = np.triu_indices(rows.shape[1])
        j, m, c, d = rows[:, first], rows[:, second], columns[:, first], columns[:, second]
        terms = (self.K[:, j, m] * self.Y[:, c, d]).sum(0) + (self.G[:, c, m] * self.G[:, d, j]).transpose(
            1, 2, 0
        ) @ self.counts
        blocks = np.empty((*rows.shape, rows.shape[1]))
        blocks[:, first, second] = blocks[:, second, first] = terms
        return blocks

    def diagonal(self) -> Floats:
        """The information of every entry of the table on its own."""
        squares = np.einsum("kcj,kcj->jc", self.Y[:, :, -self.K.shape[1] :], self.G)
        return self.K.diagonal(0, 1, 2).T @ self.Y.diagonal(0, 1, 2) + squares

    def covariance(self, entries: Entries) -> Floats:
        """The covariance of the estimates of `entries`."""
        return invert(self.between(entries, entries))


def invert(information: Floats) -> Floats:
    """The inverse of a positive semi-definite matrix, damped just enough to exist."""
    diagonal = information.diagonal()
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    scale = scale[:, None] * scale
    for damping in DAMPING * 100.0 ** np.arange(7):
        factor, failed = lapack.dpotrf(information * scale + damping * np.eye(len(scale)))
        if not failed:
            break
    upper = lapack.dpotri(factor)[0]
    return (upper + np.triu(upper, 1).T) * scale
