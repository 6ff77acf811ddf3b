r"""Least squares on the indicators of any number of levels, without forming them.

With D the indicators and W the weights, the effects a of a column x solve :math:`D^T W D \, a = D^T W x`.
The matrix is a sparse table of how often two levels meet, so the work after one pass does not depend on the
rows. Its block for the factor with the most levels is diagonal, and is eliminated exactly. What remains is
solved by conjugate gradients. Where few rows link the levels these converge slowly, but then the table can be
ordered into a narrow band, and a banded Cholesky factor is the preconditioner.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, cg

from ..arrays import Floats, Ints

# The scaled residual of the normal equations at which to stop, for columns of length 1.
TOLERANCE = 1e-10
# Well-linked levels take fewer steps than this. After them a banded factor is tried, of at most so many
# entries; the ridge makes it regular, and leaves the solution as it is.
FIRST_STEPS, MOST_ENTRIES, RIDGE = 100, 3e7, 1e-11


class Factors:
    """The normal equations of some categorical columns, each of whose `codes` take every value from 0 up."""

    def __init__(self, codes: Sequence[Ints], weights: Floats) -> None:
        self.totals = [np.bincount(code, weights) for code in codes]
        self.sizes = [len(total) for total in self.totals]
        self.order = sorted(range(len(codes)), key=lambda f: -self.sizes[f])
        narrow = [code.astype(np.int32) for code in codes]
        self.tables = {
            (f, g): sparse.csr_array((weights, (narrow[f], narrow[g])), (self.sizes[f], self.sizes[g]))
            for at, f in enumerate(self.order)
            for g in self.order[at + 1 :]
        }

    def rank(self, among: Sequence[int] | None = None) -> int:
        """The free parameters of all the factors, or of those `among`, with the constant.

        Two factors lose one for each connected set of levels (Abowd, Creecy and Kramarz 2002). A further one
        loses the most that it does against any one larger factor, as in reghdfe, which errs toward too many.
        """
        chosen = [f for f in self.order if among is None or f in among]
        lost = (max(self._components[f, g] for f in chosen[:at]) for at, g in enumerate(chosen) if at)
        return max(sum(self.sizes[f] for f in chosen) - sum(lost), 1)

    @cached_property
    def _components(self) -> dict[tuple[int, int], int]:
        def count(table: Any) -> int:
            first, second = table.shape
            ends = np.append(table.indptr, np.full(second, table.nnz, table.indptr.dtype))
            graph = sparse.csr_array((table.data, table.indices + first, ends), (first + second,) * 2)
            return int(connected_components(graph, directed=False, return_labels=False))

        return {pair: count(table) for pair, table in self.tables.items()}

    def solve(self, sums: Sequence[Floats], lengths: Floats) -> list[Floats]:
        """Each factor's effects, from its `sums` (levels x columns) of columns that have these `lengths`.

        Raises
        ------
        ValueError
            If the iteration does not converge.
        """
        first, *rest = self.order
        inverse = 1 / self.totals[first][:, None]
        effects = {first: sums[first] * inverse}
        if rest:
            links = sparse.hstack([self.tables[first, g] for g in rest], format="csr")
            blocks = [[self._block(f, g) for g in rest] for f in rest]
            units = np.where(lengths > 0, lengths, 1)
            right = (np.vstack([sums[g] for g in rest]) - links.T @ effects[first]) / units
            found = _solve_reduced(sparse.block_array(blocks, format="csr"), links, inverse, right) * units
            effects[first] -= (links @ found) * inverse
            effects |= zip(rest, np.split(found, np.cumsum([self.sizes[g] for g in rest])[:-1]), strict=True)
        return [effects[f] for f in range(len(sums))]

    def _block(self, f: int, g: int) -> Any:
        if f == g:
            return sparse.diags_array(self.totals[f])
        return self.tables[f, g] if (f, g) in self.tables else self.tables[g, f].T


def _solve_reduced(inner: Any, links: Any, inverse: Floats, right: Floats) -> Floats:
    """A solution of ``(inner - links' diag(inverse) links) a = right``, which is singular and consistent."""
    # A level of the first factor that meets one level of each other says nothing of their effects' spread.
    diagonal = inner.diagonal() - links.power(2).T @ inverse[:, 0]
    scale = np.where(diagonal > RIDGE * inner.diagonal(), diagonal, np.inf)[:, None] ** -0.5

    def operator(apply: Callable[[Floats], Floats]) -> LinearOperator:
        """All columns as one long vector, so that each step reads the tables once."""
        return LinearOperator((right.size,) * 2, lambda a: apply(a.reshape(right.shape)).ravel(), dtype=float)

    system = operator(lambda a: scale * (inner @ (a := scale * a) - links.T @ ((links @ a) * inverse)))
    target = (scale * right).ravel()
    found, unfinished = cg(system, target, rtol=0, atol=TOLERANCE, maxiter=FIRST_STEPS)
    if unfinished:
        banded = _banded_inverse(inner, links, inverse[:, 0], scale[:, 0])
        found, unfinished = cg(system, target, found, rtol=0, atol=TOLERANCE, M=banded and operator(banded))
    if unfinished:
        raise ValueError(
            "The effects of the categorical controls did not converge, as their levels are linked by too few "
            "rows, or by rows of too little weight. Leave one of these controls out."
        )
    return scale * found.reshape(right.shape)


def _banded_inverse(
    inner: Any, links: Any, inverse: Floats, scale: Floats
) -> Callable[[Floats], Floats] | None:
    """Nearly the inverse of the scaled system; None if it has too many entries or no narrow band."""
    if min((np.diff(links.indptr) ** 2.0).sum(), len(scale) ** 2.0) > MOST_ENTRIES:
        return None
    reduced = sparse.csr_array(inner - links.T @ (links * inverse[:, None]))
    order = reverse_cuthill_mckee(reduced, symmetric_mode=True)
    lower = sparse.tril((reduced * scale * scale[:, None]).tocsr()[order][:, order], format="coo")
    width = int((lower.row - lower.col).max()) + 1
    if width * len(order) > MOST_ENTRIES:
        return None
    band = np.zeros((width, len(order)), order="F")
    band[lower.row - lower.col, lower.col] = lower.data
    band[0] = 1 + RIDGE * np.maximum(inner.diagonal() * scale**2, 1)[order]
    factor, back = cholesky_banded(band, overwrite_ab=True, lower=True), np.argsort(order)
    return lambda a: cho_solve_banded((factor, True), a[order], check_finite=False)[back]
