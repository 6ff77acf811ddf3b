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

so it follows from the inner products within each list. `layer_products` holds those of the layers.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse import csr_array

from ...arrays import Floats, Ints
from .density import Density
from .layer_products import SeparateProducts, SharedProducts
from .stacks import chunks

# Added to the diagonal, as a share of it, so that rounding cannot make the information indefinite.
DAMPING = 1e-12


class Information:
    """The inner products at one model.

    `counts` and `precision`, a function of some of the responses, replace the likelihood's own weights.
    """

    def __init__(
        self,
        density: Density,
        counts: Floats | None = None,
        precision: Callable[[slice], Floats] | None = None,
    ):
        likelihood, n = density.likelihood, density.layout.n_variables
        self.layout, self.vectors = likelihood.layout, likelihood.layout.vectors
        self.regressors = np.ascontiguousarray(density.regressors.T)
        of_layers = SharedProducts if density.observations.bases.shared else SeparateProducts
        self._of_layers = of_layers(density, likelihood.counts if counts is None else counts)
        precision = precision or likelihood.precision.__getitem__
        width, count = self.vectors.n_means, len(likelihood.precision)
        products = np.empty((width, count, width))
        for at in chunks(count, n * n):
            own, vectors = slice(at[0], at[-1] + 1), mean_vectors(density, at)
            np.matmul(vectors.mT, precision(own) @ vectors, out=products[:, own].transpose(1, 0, 2))
        # Vectors x vectors x responses. Each slab is turned in place, while it is in the cache.
        self._of_responses = products.reshape(width, width, count)
        for turned, slab in zip(self._of_responses, products, strict=True):
            turned[:] = slab.T

    def between(self, left: Ints, right: Ints) -> Floats:
        """The matrix of the entries `left` against the entries `right`, which should be the more."""
        matrix = np.zeros((len(right), len(left)))
        self._of_layers.fill(matrix, left, right)
        w, column = self.vectors.w, self.layout.column
        ours, multiples = w[left], self.regressors[column[left]] * (w[left] >= 0)[:, None]
        for vector, at in _groups(w[right]):
            products = self._of_responses[vector].take(ours, 0)
            products *= multiples
            matrix[at] += self.regressors[column[right[at]]] @ products.T
        return matrix.T

    def paired(self, left: Ints, right: Ints) -> Floats:
        """The information of each entry of `left` with the one at the same place in `right`."""
        vectors, column = self.vectors, self.layout.column
        total, at = np.zeros(len(left)), (vectors.u[left] >= 0) & (vectors.u[right] >= 0)
        total[at] = self._of_layers.paired(left[at], right[at])
        at = (vectors.w[left] >= 0) & (vectors.w[right] >= 0)
        left, right = left[at], right[at]
        products = self._of_responses[vectors.w[left], vectors.w[right]]
        total[at] += (products * self.regressors[column[left]] * self.regressors[column[right]]).sum(1)
        return total

    @cached_property
    def diagonal(self) -> Floats:
        """The information of every entry on its own."""
        vectors, (squares, crossed) = self.vectors, self._of_layers.squares()
        table = squares @ squares.T
        table[: len(crossed)] += crossed
        table[vectors.first_unit :] *= 2
        means = np.einsum("iis->is", self._of_responses) @ self.regressors.T**2
        return np.where(vectors.u >= 0, table[vectors.u, vectors.v] * vectors.weight**2, 0) + np.where(
            vectors.w >= 0, means[vectors.w, self.layout.column], 0
        )

    def carried(self, entries: Ints, inverse: "Inverse") -> Floats:
        """Vectors x vectors x responses: the covariance of the multiples of each w in the fitted response.

        `inverse` is the covariance of the `entries`.
        """
        moving = np.flatnonzero(self.vectors.w[entries] >= 0)
        w, multiples = self.vectors.w[entries[moving]], self.regressors[self.layout.column[entries[moving]]]
        covariance, carried = inverse.among(moving), np.zeros_like(self._of_responses)
        by_vector = csr_array((np.ones(len(w)), (w, np.arange(len(w)))), (len(carried), len(w)))
        for vector, at in _groups(w):
            carried[vector] = by_vector @ (covariance[at].T @ multiples[at] * multiples)
        return carried


def mean_vectors(model: Density, responses: Ints) -> Floats:
    """Responses x N x vectors: the list of w. A mask bears on one response, so their masks share places."""
    layout, n = model.layout, model.layout.n_variables
    vectors = np.zeros((len(responses), n, layout.vectors.n_means))
    vectors[:, :, :n] = effects = model.effects_in(model.observations.response_layer[responses])
    vectors[:, :, n] = effects @ model.blocks.response
    at, mask = np.nonzero(responses[:, None] == layout.masked_response)
    vectors[at, layout.masked_variable[mask], n + 1 + layout.mask_slot[mask]] = 1
    return vectors


def _groups(labels: Ints) -> list[tuple[int, Ints]]:
    """Each label that is not negative, with the places that have it."""
    order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1)).tolist()
    return [(label, order[start:end]) for label, (start, end) in enumerate(pairwise(ends)) if start < end]


class Inverse:
    """The inverse ``root @ root.T`` of a semi-definite matrix, which is damped just enough to have one.

    `root` is upper triangular, and `log_det` is that of the matrix itself.
    """

    def __init__(self, information: Floats) -> None:
        sizes = np.maximum(abs(information.diagonal()), DAMPING)
        for damping in DAMPING * 100.0 ** np.arange(8):
            damped = np.array(information, order="F")
            np.fill_diagonal(damped, sizes * (1 + damping))
            factor, failed = lapack.dpotrf(damped, overwrite_a=True)
            if not failed:
                break
        self.log_det = 2 * float(np.log(factor.diagonal()).sum())
        self.root = lapack.dtrtri(factor, overwrite_c=True)[0]

    def __matmul__(self, vector: Floats) -> Floats:
        return self.root @ (vector @ self.root)

    def whiten(self, rows: Floats) -> Floats:
        """``rows @ root``, in place."""
        return blas.dtrmm(1.0, self.root, rows.T, trans_a=True, overwrite_b=True).T

    @cached_property
    def diagonal(self) -> Floats:
        return np.einsum("ij,ij->i", self.root, self.root)

    def among(self, places: Ints | slice) -> Floats:
        """The rows and columns at some `places`."""
        rows = self.root[places]
        return rows @ rows.T
