"""The few broad factors in a table of standardised residuals, beside its sparse large entries."""

import numpy as np

from ...arrays import Floats, Mask

MOST_FACTORS = 10
# Residuals are clipped at so many standard deviations, so that a few large ones cannot make a factor.
CLIP = 3.0
POWER_STEPS = 4
# The noise of linked variables is correlated, which lifts the largest singular value by up to this factor.
CORRELATED = 1.4
# A factor is estimated from the variables that it reaches, and so fits one part in this many of their noise.
FEWEST_REACHED = 30


def leading_factors(residuals: Floats) -> tuple[Floats, Floats]:
    r"""The singular vectors that stand out from noise: the left ones times their value, and the right ones.

    The largest singular value of an m x n table of independent noise is close to
    :math:`\sigma (\sqrt m + \sqrt n)`, and exceeds it by :math:`t \sigma` with probability at most
    :math:`e^{-t^2/2}` (Davidson and Szarek 2001). Here t is `CLIP`, and σ is the spread that the factors
    leave. The vectors are found by subspace iteration (Halko, Martinsson and Tropp 2011).
    """
    size = np.sqrt(np.pi / 2) * abs(residuals).mean()
    table = np.clip(residuals, -CLIP * size, CLIP * size)
    # The start is made of the data, so that the answer does not depend on the order of the variables.
    squares = np.einsum("ij,ij->i", table, table)
    basis = table[np.argsort(-squares)[: MOST_FACTORS + 5]].T
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(table.T @ (table @ basis))[0]
    left, values, right = np.linalg.svd(table @ basis, full_matrices=False)
    values = values[: min(MOST_FACTORS, min(table.shape) // 3)]
    ranks = np.arange(1, len(values) + 1)
    rest = np.maximum(squares.sum(dtype=float) - np.cumsum(values.astype(float) ** 2), 0)
    spread = np.sqrt(rest / ((table.shape[0] - ranks) * (table.shape[1] - ranks)))
    above = values > CORRELATED * spread * (np.sqrt(table.shape).sum() + CLIP)
    kept = np.arange(ranks[above].max(initial=0))
    return left[:, kept] * values[kept], basis @ right[kept].T


def is_broad(loadings: Floats) -> Mask:
    """The factors whose effective number of variables, (Σ l²)² / Σ l⁴, is `FEWEST_REACHED` or more.

    Among few variables, it need only be half of what normal loadings have, which is a third of them.
    """
    squares = loadings.astype(float) ** 2
    return squares.sum(0) ** 2 >= min(FEWEST_REACHED, len(loadings) / 6) * (squares**2).sum(0)
