"""Random matrices B and Ω."""

import numpy as np

from ..arrays import Floats, Mask
from ..graphs.order import closure

# The largest spectral radius left to a model with loops, so that it settles at its equilibrium.
LOOP_GAIN = 0.8


def signed(rng: np.random.Generator, sizes: tuple[float, float], count: int) -> Floats:
    """Numbers of either sign whose sizes are uniform between the two given."""
    return rng.uniform(*sizes, count) * rng.choice([-1, 1], count)


def random_edges(
    rng: np.random.Generator, n: int, degree: float, loops: int, effects: tuple[float, float]
) -> Floats:
    """B with ``n * degree / 2`` edges along a random order, and `loops` edges that lead back."""
    forward = _pick(rng, np.tri(n, k=-1, dtype=bool), round(n * degree / 2))
    backward = _pick(rng, closure(forward).T, loops) if loops else np.zeros_like(forward)
    if backward.sum() < loops:
        raise ValueError(f"The graph drawn has too few paths to close {loops} loops. Raise `degree`.")
    B = np.zeros((n, n))
    B[forward | backward] = signed(rng, effects, (forward | backward).sum())
    while loops and abs(np.linalg.eigvals(B)).max() > LOOP_GAIN:
        B[backward] *= 0.9
    order = rng.permutation(n)
    return B[np.ix_(order, order)]


def random_errors(
    rng: np.random.Generator,
    n: int,
    pairs: int,
    factors: int,
    factor_size: int,
    loadings: tuple[float, float],
) -> Floats:
    """Ω with a unit diagonal, from hidden causes behind `pairs` pairs and `factors` larger groups."""
    groups = list(np.argwhere(_pick(rng, np.tri(n, k=-1, dtype=bool), pairs)))
    groups += [rng.choice(n, factor_size, replace=False) for _ in range(factors)]
    omega = np.eye(n)
    for group in groups:
        loading = signed(rng, loadings, len(group))
        omega[np.ix_(group, group)] += np.outer(loading, loading)
    spread = np.sqrt(np.diag(omega))
    return omega / np.outer(spread, spread)


def _pick(rng: np.random.Generator, among: Mask, count: int) -> Mask:
    picked = np.zeros(among.shape, bool)
    picked.flat[rng.choice(np.flatnonzero(among), min(count, among.sum()), replace=False)] = True
    return picked
