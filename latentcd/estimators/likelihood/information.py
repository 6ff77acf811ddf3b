r"""The expected information of any entries, in the model or not.

Every entry changes a layer's Σ by :math:`uv^T + vu^T` and a response's mean by :math:`w x`, where u, v and w
come from two short lists of vectors, and x is one regressor:

========================  ==============  ===========================  ==============  ===================
Entry                     u               v                            w               x
========================  ==============  ===========================  ==============  ===================
edge c -> j               column j of A   covariance of y with x_c     column j of A   expected x_c
covariance of j and l     column j of A   column l of A
loading of f on j         column j of A   column f of AΛ
noise in j                unit vector j   unit vector j
push on j                                                              column j of A   its column
mask on j                                                              unit vector j   experiment's column
dose                                                                   A times responseexperiment's column
========================  ==============  ===========================  ==============  ===================

A variance counts half. The information of two entries is then the sum over the layers and the responses of

.. math:: n (u^T P u' \, v^T P v' + u^T P v' \, v^T P u') + x x' \, w^T C^{-1} w',

so it follows from the inner products within each list.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ...arrays import Floats, Ints, Mask
from .density import Density

# Entries are taken so many numbers at a time, which stay in the processor's cache.
CHUNK = 2**17
# A product whose square is this far below the largest is a structural zero, blurred by rounding.
NEGLIGIBLE = 1e-26
# Added to the diagonal, as a share of it, so that rounding cannot make the information indefinite.
DAMPING = 1e-12


class Information:
    """The inner products at one model. `counts` and `precision` replace the likelihood's own weights."""

    def __init__(self, density: Density, counts: Floats | None = None, precision: Floats | None = None):
        likelihood = density.likelihood
        self.layout, self.vectors = likelihood.layout, likelihood.layout.vectors
        self.regressors, self.density = density.regressors, density
        counts = likelihood.counts if counts is None else counts
        self._of_layers = _inner_products(
            self._layer_vectors(),
            density.precision * np.sqrt(counts)[:, None, None],
            with_units=True,
        )
        self._of_responses = _inner_products(
            self._mean_vectors(),
            likelihood.precision if precision is None else precision,
            with_units=len(self.layout.masked_response) > 0,
        )

    def _layer_vectors(self) -> Floats:
        model = self.density
        return np.concatenate([model.effects, model.with_variables, model.effects @ model.blocks.loadings], 2)

    def covariance_vectors(self) -> Floats:
        """Layers x N x vectors: the whole list of u and v."""
        return _with_units(self._layer_vectors())

    def _mean_vectors(self) -> Floats:
        effects = self.density.effects[self.density.likelihood.observations.response_layer]
        return np.concatenate([effects, effects @ self.density.blocks.response[:, None]], 2)

    def between(self, left: Ints, right: Ints) -> Floats:
        """The matrix of the entries `left` against the entries `right`."""
        matrix = np.zeros((len(left), len(right)))
        self._add_layers(matrix, left, right)
        self._add_responses(matrix, left, right)
        return matrix

    @cached_property
    def _reached(self) -> tuple[Floats, Mask]:
        """Vectors x N x layers: the products with the columns of A; and which of them are not zero.

        Without noise or factors most are, which is what makes large models quick.
        """
        products = self._of_layers[:, :, : self.layout.n_variables].transpose(0, 2, 1).copy()
        sizes = np.einsum("vng,vng->vn", products, products)
        return products, sizes > NEGLIGIBLE * sizes.max(1, keepdims=True)

    def _add_layers(self, matrix: Floats, left: Ints, right: Ints) -> None:
        vectors, products, n = self.vectors, self._of_layers, self.layout.n_variables
        with_errors, reached = self._reached
        width, u, v = vectors.first_unit, vectors.u[right], vectors.v[right]
        noisy, weight = np.flatnonzero(u >= width), vectors.weight[right]
        row = np.where((u >= 0) & (u < width), u, n)
        for at in _chunks(vectors.u[left], width * max(n, 2 * products.shape[1])):
            uv = vectors.uv[left[at]]
            rows = np.flatnonzero(reached[uv.ravel()].any(0))
            ours = with_errors[uv[:, None, :], rows[:, None]].reshape(
                len(at), len(rows), 2 * products.shape[1]
            )
            table = ours @ products[uv[:, ::-1], :, :width].reshape(len(at), -1, width)
            place = np.full(n + 1, -1)
            place[rows] = np.arange(len(rows))
            hit = np.flatnonzero(place[row] >= 0)
            part = np.zeros((len(at), len(right)))
            part[:, hit] = table.reshape(len(at), -1).take(place[row[hit]] * width + v[hit], 1)
            if len(noisy):
                units = products[uv, :, width:]
                part[:, noisy] = 2 * np.einsum("agn,agn->an", units[:, 0], units[:, 1])[:, u[noisy] - width]
            matrix[at] = part * (weight * vectors.weight[left[at], None])

    def _add_responses(self, matrix: Floats, left: Ints, right: Ints) -> None:
        products, regressors, n = self._of_responses, self.regressors, self.layout.n_variables
        w, column = self.vectors.w[right], self.layout.column[right]
        if not len(regressors):
            return
        # A column that bears on one response only, as those of masks and doses do, needs no sum.
        lone = np.count_nonzero(regressors, axis=0)[column] <= 1
        slopes, others = np.flatnonzero((w >= 0) & ~lone), np.flatnonzero((w >= 0) & lone)
        used, place = np.unique(column[slopes], return_inverse=True)
        place, used = w[slopes] * len(used) + place, regressors[:, used]
        only = abs(regressors).argmax(0)[column[others]]
        within, factor = only * products.shape[2] + w[others], regressors[only, column[others]]
        for at in _chunks(self.vectors.w[left], n * max(len(regressors), used.shape[1])):
            ours = products[self.vectors.w[left[at]]]
            ours *= regressors.T[self.layout.column[left[at]], :, None]
            part = np.zeros((len(at), len(right)))
            part[:, slopes] = (ours[:, :, :n].mT @ used).reshape(len(at), -1).take(place, 1)
            part[:, others] = ours.reshape(len(at), -1).take(within, 1) * factor
            matrix[at] += part

    def paired(self, left: Ints, right: Ints) -> Floats:
        """The information of each entry of `left` with the one at the same place in `right`."""
        vectors, products, column = self.vectors, self._of_layers, self.layout.column
        (u, v), (p, q) = vectors.uv[left].T, vectors.uv[right].T
        total, at = np.zeros(len(left)), (u >= 0) & (p >= 0)
        u, v, p, q = u[at], v[at], p[at], q[at]
        total[at] = (products[u, :, p] * products[v, :, q] + products[u, :, q] * products[v, :, p]).sum(1)
        total *= vectors.weight[left] * vectors.weight[right]
        at = (vectors.w[left] >= 0) & (vectors.w[right] >= 0)
        left, right, regressors = left[at], right[at], self.regressors.T
        products = self._of_responses[vectors.w[left], :, vectors.w[right]]
        total[at] += (products * regressors[column[left]] * regressors[column[right]]).sum(1)
        return total

    @cached_property
    def diagonal(self) -> Floats:
        """The information of every entry on its own."""
        vectors, products, n = self.vectors, self._of_layers, self.layout.n_variables
        squares = np.einsum("igi->ig", products)
        table = squares @ squares.T
        table[:n] += np.einsum("igj,igj->ij", products[:n], products[:n])
        table[vectors.first_unit :] *= 2
        means = np.einsum("isi->is", self._of_responses) @ self.regressors**2
        return np.where(vectors.u >= 0, table[vectors.u, vectors.v] * vectors.weight**2, 0) + np.where(
            vectors.w >= 0, means[vectors.w, self.layout.column], 0
        )

    def jacobian(self, entries: Ints) -> Floats:
        """Responses x N x entries: the derivative of each response's mean."""
        vectors, w = _with_units(self._mean_vectors()), self.vectors.w[entries]
        return (
            vectors.take(w, 2) * (self.regressors.take(self.layout.column[entries], 1) * (w >= 0))[:, None, :]
        )


def _with_units(vectors: Floats) -> Floats:
    count, n, _ = vectors.shape
    return np.concatenate([vectors, np.broadcast_to(np.eye(n), (count, n, n))], 2)


def _inner_products(vectors: Floats, precision: Floats, with_units: bool) -> Floats:
    """Vectors x stack x vectors, for the columns of `vectors` and then perhaps the unit vectors."""
    count, n, width = vectors.shape
    products = np.empty((width + n * with_units, count, width + n * with_units))
    stack, weighed = products.transpose(1, 0, 2), precision @ vectors
    np.matmul(vectors.mT, weighed, out=stack[:, :width, :width])
    if with_units:
        stack[:, width:, :width], stack[:, :width, width:], stack[:, width:, width:] = (
            weighed,
            weighed.mT,
            precision,
        )
    return products


def _chunks(places: Ints, size: int) -> list[Ints]:
    """The positions of the entries that have a vector, in groups whose `size` numbers each fit the cache."""
    at, step = np.flatnonzero(places >= 0), max(1, CHUNK // max(size, 1))
    return [at[start : start + step] for start in range(0, len(at), step)]


def invert(information: Floats) -> tuple[Floats, float]:
    """The inverse and log determinant of a semi-definite matrix, damped just enough to have them."""
    scale = 1 / np.sqrt(np.maximum(abs(information.diagonal()), DAMPING))
    scaled = information * scale[:, None] * scale
    for damping in DAMPING * 100.0 ** np.arange(8):
        scaled.flat[:: len(scale) + 1] = 1 + damping
        factor, failed = lapack.dpotrf(scaled)
        if not failed:
            break
    log_det = 2 * float(np.log(factor.diagonal() / scale).sum())
    inverse = lapack.dpotri(factor)[0]
    inverse += inverse.T
    inverse.flat[:: len(scale) + 1] /= 2
    return inverse * scale[:, None] * scale, log_det
