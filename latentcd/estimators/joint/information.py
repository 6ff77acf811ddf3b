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

from ...arrays import Floats, Ints, Mask
from .groups import Groups
from .likelihood import times_reduced
from .model import Entries, Model

# Added to the diagonal, as a share of it, so that entries which the data cannot tell apart stay put.
DAMPING = 1e-11
# An entry of G that is smaller than this is a structural zero, blurred by rounding.
NEGLIGIBLE = 1e-13


class Information:
    """The stacks K, Y and G of one model, with a layer per group."""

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

        # Each group's total effects of its errors and of what was set, which are then split apart.
        total = np.hstack([A, A @ model.values[:, n:width]])
        pinned = np.linalg.solve(targets.block(A), targets.rows(total - np.eye(n, width)))
        effects = total - targets.rows(A.T).mT @ pinned
        G = self.G[:, :n]
        np.multiply(effects[:, :, :n], groups.free[:, None, :], out=G)
        effects[:, :, :n] -= G
        if groups.shifted.any():
            G[:] = times_reduced(self.K @ model.omega, A.T, groups.cuts).mT

        self._layers = np.empty((len(weights) + 1, size, size))
        self.Y = Y = self._layers[:-1]
        Y[:, :n, :width] = effects @ groups.explained
        Y[:, :n, :n] = Y[:, :n, :width] @ effects.mT + (weights * G) @ model.omega @ G.mT
        Y[:, n:width, :n] = Y[:, :n, n:width].mT
        Y[:, n:width, n:width] = groups.explained[:, n:, n:]
        np.multiply(weights, self.G, out=Y[:, :, width:])
        Y[:, width:, :width] = Y[:, :width, width:].mT

        Y.sum(0, out=self._layers[-1])

        # Column l of G is alike in most groups. It is kept as one group's, which meets the sum of the layers
        # of Y, and the few departures from that; and only on the regressors that error l reaches.
        usual = groups.free.sum(1).argmax()
        columns = np.empty((n, len(weights) + 1, size))
        np.subtract(self.G, self.G[usual], out=columns[:, :-1].transpose(1, 2, 0))
        columns[:, -1] = self.G[usual].T
        matters: Mask = (columns > NEGLIGIBLE) | (columns < -NEGLIGIBLE)
        self._reached: Mask = np.logical_or.reduce(matters, 1)
        self._columns = [
            (layers.nonzero()[0], column[layers][:, reached].T)
            for column, layers, reached in zip(
                columns, np.logical_or.reduce(matters, 2), self._reached, strict=True
            )
        ]

    def between(self, left: Entries, right: Entries) -> Floats:
        """The matrix of `left`, which is sorted by row, against `right`."""
        n, size = self._reached.shape
        errors, regressors = right[0] + size - n, right[1]
        matrix = np.zeros((len(left[0]), len(errors)))
        bounds, places = np.searchsorted(left[0], np.arange(n + 1)), np.cumsum(self._reached, 1) - 1
        for row in np.flatnonzero(np.diff(bounds)):
            own = slice(bounds[row], bounds[row + 1])
            layers, column = self._columns[row]
            products = column @ self._layers[layers, left[1][own, None]]
            for one, other in ((errors, regressors), (regressors, errors)):
                hit = self._reached[row][one].nonzero()[0]
                matrix[own, hit] += products[:, places[row][one[hit]], other[hit]]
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
