r"""The layers' share of the information, from the inner products :math:`G = V^T P V` of each layer's vectors.

V is the list of u and v of `information`. Two entries have the information
:math:`\sum n (G_{uu'} G_{vv'} + G_{uv'} G_{vu'})` over the layers, times their weights. Both classes compute:

``fill(matrix, left, right)``
    That of the entries `right` against the entries `left`, into a `matrix` of zeros.
``paired(left, right)``
    That of each entry of `left` with the one at the same place in `right`.
``squares()``
    The diagonal of each :math:`\sqrt{n} G`, with a column per layer; and the first N rows of
    :math:`\sum n G^2`, squared entry by entry.
"""

from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from .density import Density
from .stacks import chunks

# A product whose square is this far below the largest is a structural zero, blurred by rounding.
NEGLIGIBLE = 1e-26


def layer_vectors(model: Density, layers: Ints) -> Floats:
    """Layers x N x vectors: the list of u and v, but for the unit vectors at its end."""
    return _listed(model.effects_in(layers), model.with_variables_in(layers), model.blocks.loadings)


def _listed(effects: Floats, with_variables: Floats, loadings: Floats) -> Floats:
    return np.concatenate([effects, with_variables, effects @ loadings], 2)


def _inner_products(vectors: Floats, precision: Floats) -> Floats:
    """Vectors x stack x vectors, for the columns of `vectors` and then the unit vectors."""
    count, n, width = vectors.shape
    products = np.empty((width + n, count, width + n))
    stack, weighed = products.transpose(1, 0, 2), precision @ vectors
    np.matmul(vectors.mT, weighed, out=stack[:, :width, :width])
    stack[:, width:, :width], stack[:, :width, width:] = weighed, weighed.mT
    stack[:, width:, width:] = precision
    return products


def _paired(first: Floats, second: Floats, left: Ints, right: Ints) -> Floats:
    """The sum over two stacks of inner products, for the entries whose u and v are `left` and `right`."""
    (u, v), (p, q) = left.T, right.T
    return (first[u, :, p] * second[v, :, q] + first[u, :, q] * second[v, :, p]).sum(1)


class SeparateProducts:
    """Each layer's G in full."""

    def __init__(self, model: Density, counts: Floats) -> None:
        self.vectors, self.n, layers = model.layout.vectors, model.layout.n_variables, np.arange(len(counts))
        self.products = _inner_products(
            layer_vectors(model, layers), model.precision_in(layers) * np.sqrt(counts)[:, None, None]
        )

    @cached_property
    def _reached(self) -> tuple[Floats, Mask]:
        """Vectors x N x layers: the products with the columns of A; and which of them are not zero.

        Without noise or factors most are, which is what makes large models quick.
        """
        products = self.products[:, :, : self.n].transpose(0, 2, 1).copy()
        sizes = np.einsum("vng,vng->vn", products, products)
        return products, sizes > NEGLIGIBLE * sizes.max(1, keepdims=True)

    def fill(self, matrix: Floats, left: Ints, right: Ints) -> None:
        vectors, products, n = self.vectors, self.products, self.n
        with_errors, reached = self._reached
        width, u, v = vectors.first_unit, vectors.u[right], vectors.v[right]
        noisy, weight = np.flatnonzero(u >= width), vectors.weight[right]
        row = np.where((u >= 0) & (u < width), u, n)
        for at in chunks(np.flatnonzero(vectors.u[left] >= 0), width * max(n, 2 * products.shape[1]) // 2):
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
            matrix.T[at] = part * (weight * vectors.weight[left[at], None])

    def paired(self, left: Ints, right: Ints) -> Floats:
        uv, weight = self.vectors.uv, self.vectors.weight
        return _paired(self.products, self.products, uv[left], uv[right]) * weight[left] * weight[right]

    def squares(self) -> tuple[Floats, Floats]:
        errors = self.products[: self.n]
        return np.einsum("igi->ig", self.products), np.einsum("igj,igj->ij", errors, errors)


class SharedProducts:
    r"""One base's :math:`G_0`, and each layer's difference :math:`D = L R^T` from it, which has a low rank.

    With :math:`\bar D` the mean of D over all rows, a sum of products of two G is that of
    :math:`G_0 + \bar D`, less that of :math:`\bar D`, plus the sum of those of the D. The first two are in
    `tables`. The last is an inner product of *features*, which an entry has for each pair r, s of columns of
    L: :math:`L_{ur} L_{vs} + L_{us} L_{vr}`, and likewise of R.
    """

    def __init__(self, model: Density, counts: Floats) -> None:
        self.vectors, self.n, self.counts = model.layout.vectors, model.layout.n_variables, counts
        listed, rows = _listed(model.effects, model.with_variables, model.blocks.loadings), counts.sum()
        self.base = _inner_products(listed, model.precision)
        self.tables: Floats = self.base
        self.signed: Floats = self.base * rows
        self.factors: Floats = np.zeros((2, 0, len(self.base), len(counts)))
        if model.observations.bases.differ:
            self.factors = _differences(model, np.hstack([listed[0], np.eye(self.n)]))
            total = np.tensordot(self.factors[0] * counts, self.factors[1], ([0, 2], [0, 2]))[:, None]
            mean = total / (rows or 1)
            self.tables = np.hstack([self.base + mean, mean])
            self.signed = np.hstack([self.signed + total, -total])
        self._nonzero, self._pairs = np.any(self.factors, 3), np.array(np.triu_indices(self.factors.shape[1]))

    def _used(self, side: int, entries: Ints) -> Mask:
        """The pairs of columns whose features are not zero for all the `entries`. Most kinds lack most."""
        (u, v), (r, s) = self._nonzero[side][:, self.vectors.uv[entries].T].transpose(1, 0, 2), self._pairs
        return np.any(u[r] & v[s] | u[s] & v[r], 1)

    def _features(self, side: int, entries: Ints, pairs: Mask) -> Floats:
        """Entries x pairs x layers. The left side bears the counts, and halves the pairs with r = s."""
        factor, (u, v) = self.factors[side], self.vectors.uv[entries].T
        features = np.empty((len(entries), np.count_nonzero(pairs), len(self.counts)))
        for place, (r, s) in enumerate(self._pairs.T[pairs].tolist()):
            part = factor[r].take(u, 0)
            part *= factor[s].take(v, 0)
            if r != s:
                part += factor[s].take(u, 0) * factor[r].take(v, 0)
            np.multiply(part, 1 + (r == s) if side else self.counts, out=features[:, place])
        return features

    def fill(self, matrix: Floats, left: Ints, right: Ints) -> None:
        vectors = self.vectors
        (u, v), weight = vectors.uv[left].T, vectors.weight[left] * (vectors.u[left] >= 0)
        first, second = np.take(self.signed, u, 2), np.take(self.tables, v, 2)
        first *= weight
        spread = np.flatnonzero(vectors.u[right] >= 0)
        for at in chunks(spread, 2 * first[0].size):
            p, q = vectors.uv[right[at]].T
            part = np.einsum("rbl,rbl->rl", first[p], second[q])
            part += np.einsum("rbl,rbl->rl", first[q], second[p])
            matrix[at] = part
        if self.factors.size:
            ours = self._used(0, left[weight > 0])
            features, kind = (
                self._features(0, left, ours) * weight[:, None, None],
                vectors.v[right[spread]] // self.n,
            )
            for group in (spread[kind == each] for each in np.unique(kind)):
                both = ours & self._used(1, right[group])
                shared = features[:, both[ours]].reshape(len(left), -1).T
                for at in chunks(group, len(shared) // 4):
                    matrix[at] += self._features(1, right[at], both).reshape(len(at), -1) @ shared
        matrix[vectors.weight[right] != 1] /= 2

    def paired(self, left: Ints, right: Ints) -> Floats:
        uv, weight = self.vectors.uv, self.vectors.weight
        total, both = (
            _paired(self.signed, self.tables, uv[left], uv[right]),
            self._used(0, left) & self._used(1, right),
        )
        for at in chunks(len(left) * bool(both.any()), int(both.sum()) * len(self.counts)):
            total[at] += np.einsum(
                "epg,epg->e", self._features(0, left[at], both), self._features(1, right[at], both)
            )
        return total * weight[left] * weight[right]

    def squares(self) -> tuple[Floats, Floats]:
        (left, right), n = self.factors, self.n
        crossed = np.einsum("ibj,ibj->ij", self.signed[:n], self.tables[:n])
        for r, s in self._pairs.T.tolist():
            if (errors := left[r, :n] * left[s, :n]).any():
                crossed += errors * self.counts * (1 + (r != s)) @ (right[r] * right[s]).T
        own = self.base[:, 0].diagonal()[:, None] + np.einsum("rig,rig->ig", left, right)
        return own * np.sqrt(self.counts), crossed


def _differences(model: Density, listed: Floats) -> Floats:
    """L and R, each rank x vectors x layers, where `listed` is the whole list V of the base.

    A layer's list is ``V - Z Y'``: its covariances with the variables differ, and it has no unit vectors for
    the variables that it sets.
    """
    n, units = len(listed), model.further.units.mT
    lost = np.concatenate([model.lost, units], 2)
    along = np.zeros((len(lost), listed.shape[1], lost.shape[2]))
    rank, weighed = model.along.shape[2], model.weigh(lost)
    along[:, n : 2 * n, :rank], along[:, -n:, rank:] = model.along, units
    left, right, crossed = (
        np.tensordot(each, listed, (1, 0)).mT for each in (model.left, model.right, weighed)
    )
    rest = crossed - along @ (lost.mT @ weighed) / 2
    factors = [np.concatenate([left, along, rest], 2), -np.concatenate([right, rest, along], 2)]
    return np.array(factors).transpose(0, 3, 2, 1).copy()
