"""The worked example of the thesis's section 5.3, with numbers in place of its letters."""

from itertools import combinations

from .model import LinearSEM


def thesis_model() -> LinearSEM:
    """Seven variables x1 to x7 with the eight edges a to h, and every pair confounded.

    The k-th pair, in the order (1, 2), (1, 3), ..., (6, 7), has ``δk = 0.020 + 0.003 k``. The error
    variances give every variable a passive variance of 1.

    >>> thesis_model()
    LinearSEM(7 variables, 8 edges, 21 confounded pairs)
    """
    names = [f"x{i}" for i in range(1, 8)]
    edges = {
        ("x1", "x2"): 0.4,
        ("x1", "x5"): 0.3,
        ("x1", "x6"): 0.2,
        ("x2", "x3"): 0.35,
        ("x3", "x6"): 0.25,
        ("x4", "x5"): 0.45,
        ("x5", "x3"): -0.3,
        ("x5", "x6"): 0.15,
    }
    confounders = {pair: 0.020 + 0.003 * k for k, pair in enumerate(combinations(names, 2), start=1)}
    variances = [1, 0.8216, 0.8511812, 1, 0.61927, 0.78316835, 1]
    return LinearSEM(edges, confounders, variances=variances, variables=names)
