"""Operations on stacks of matrices, with one matrix per layer or response."""

import numpy as np
from scipy.linalg import lapack

from ...arrays import Floats, Ints

# Long stacks are taken so many numbers at a time, which stay in the processor's cache.
CHUNK = 2**16


def chunks(places: Ints | int, size: int) -> list[Ints]:
    """The `places`, or all below a count, in groups whose `size` numbers each fit the cache."""
    at, step = np.arange(places) if isinstance(places, int) else places, max(1, CHUNK // max(size, 1))
    return [at[start : start + step] for start in range(0, len(at), step)]


def diagonal(matrices: Floats) -> Floats:
    """A writeable view of the diagonals of a stack."""
    return np.einsum("...ii->...i", matrices)


def summed(left: Floats, right: Floats) -> Floats:
    """The sum over a stack of ``left.T @ right``."""
    return left.reshape(-1, left.shape[2]).T @ right.reshape(-1, right.shape[2])


def masked_inverse(matrices: Floats, used: Floats) -> tuple[Floats, Floats]:
    """The inverses and log determinants of the `used` blocks; `LinAlgError` unless positive definite."""
    inverse = matrices * used
    diagonal(inverse)[:] += 1 - diagonal(used)
    roots = np.linalg.cholesky(inverse)
    log_det = 2 * np.log(diagonal(roots)).sum(1)
    # Inverting the triangular factors takes a third of the time of `numpy.linalg.inv`.
    for root in roots:
        lapack.dtrtri(root.T, overwrite_c=True)
    np.matmul(roots.mT, roots, out=inverse)
    diagonal(inverse)[:] *= diagonal(used)
    return inverse, log_det


def outer_mask(members: Floats) -> Floats:
    """Per row of `members`, a matrix that is one where both its row and its column are members."""
    return members[:, :, None] * members[:, None, :]
