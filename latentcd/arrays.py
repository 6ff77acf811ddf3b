"""Array types shared by all packages, and the choice between dense and sparse storage.

Every square matrix of directed relations is indexed ``[effect, cause]``, as B is in ``x = Bx + e``.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
# NumPy lets ``mask.any(axis)`` be a scalar. Where that troubles mypy, write ``np.any(mask, axis)``.
Mask: TypeAlias = NDArray[np.bool_]


# Up to this many entries, or from this density on, dense products are the quicker.
SMALL, DENSE = 40_000, 0.05


def compact(matrix: Any) -> Any:
    """A dense or sparse `matrix` in the form that multiplies faster."""
    size = matrix.shape[0] * matrix.shape[1]
    if size <= SMALL or (matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)) >= DENSE * size:
        return dense(matrix)
    return sparse.csr_array(matrix)


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def rows_of(matrix: Any, rows: Ints) -> Floats:
    """A few rows of what `compact` returned, as an array. Indexing a sparse matrix takes far longer."""
    if not sparse.issparse(matrix):
        return matrix[rows]
    chosen = np.zeros((len(rows), matrix.shape[1]))
    for row, first, last in zip(chosen, matrix.indptr[rows], matrix.indptr[rows + 1], strict=True):
        row[matrix.indices[first:last]] = matrix.data[first:last]
    return chosen
