"""Was a "randomized" target in truth held fixed, so that its spread is only measurement noise?

Then no variable follows its spread, although its mean has moved and other means have moved with it. A batch
offset on a target without effects looks the same. So one further sign is needed: the spread is far narrower
than the target's own noise, the experiment has failed another test, or the variables that moved have changed
in variance as holding the target predicts. The p-value is the greatest among the tests that are needed (an
intersection-union test; Berger 1982).
"""

import numpy as np
from scipy.special import chdtri, ndtr

from ...arrays import Floats
from ...inference.sandwich import score_products
from ...inference.wald import ratio, two_sided
from ...study.exogenous import ExogenousBasis, Role
from ...study.moments import Rows, Study
from .cells import Cell, Listed

# The level of the tests that decide whether the spread is silent, and whether the means have moved.
SILENT = 0.01
# A spread is narrow below this share of what the other variables leave of the target's usual spread.
NARROW = 0.5
# With more variables, or too few rows, each variable is taken by itself.
MOST_INVERTED = 200


def spread_tests(exogenous: ExogenousBasis, failed: set[int]) -> Listed:
    """A test for each randomized experiment whose spread moves nothing while the means have moved."""
    study, design = exogenous.study, exogenous.study.design
    passive = design.free.all(1) & design.has_means
    plain = design.randomized.any(1) & ~(design.displaced | design.pushed).any(1) & design.has_means
    silent = [k for k in np.flatnonzero(plain & passive.any()).tolist() if _is_silent(exogenous, k)]
    baseline = int(np.argmax(study.sizes * passive))
    cells = [cell for k in silent if (cell := _test(study, k, baseline, k in failed))]
    return Listed("spread", len(cells), cells)


def _variances(study: Study, k: int) -> Floats:
    block = study.blocks[k]
    squares = (block.rows**2).sum(0) if block.rows is not None else np.diag(block.scatter())
    return squares[: study.n_variables] / block.weight


def _is_silent(exogenous: ExogenousBasis, k: int) -> bool:
    """Whether no variable's slope on a target is significant, after Bonferroni's correction."""
    free, basis, spare = exogenous.study.design.free[k], exogenous.bases[k], exogenous.residual_df[k]
    if spare < 3 or not free.any():
        return False
    within = basis.coordinates[1:, : len(free)]
    left = _variances(exogenous.study, k) * basis.weight - (within**2).sum(0)
    ratios = ratio(within[basis.roles[1:] == Role.SET], np.sqrt(np.maximum(left, 0) / spare))[:, free]
    return bool(two_sided(np.nan_to_num(abs(ratios)).max(), spare) * ratios.size > SILENT)


def _test(study: Study, k: int, baseline: int, failed: bool) -> Cell | None:
    count, pair, sizes = study.n_variables, (baseline, k), study.sizes[[baseline, k]]
    gap = study.blocks[k].mean[:count] - study.blocks[baseline].mean[:count]
    noise = (1 / sizes) @ [_variances(study, m) for m in pair]
    moved = two_sided(np.nan_to_num(ratio(gap, np.sqrt(noise))), sizes.sum() - 2)
    free, targets = study.design.free[k], np.flatnonzero(study.design.randomized[k])
    target = int(targets[moved[targets].argmin()])
    p_value = max(moved[target] * len(targets), moved[free].min() * free.sum())
    if p_value > SILENT:
        return None

    # The variance is compared along the combination of the free variables that moved most clearly.
    usual, here = (study.blocks[m].scatter()[:count, :count] / study.blocks[m].weight for m in pair)
    direction, own = gap * free, usual[target, target]
    if sizes[0] > 5 * count and count <= MOST_INVERTED:
        own = 1 / np.linalg.pinv(usual, hermitian=True)[target, target]
        direction[free] = np.linalg.lstsq((usual + here)[np.ix_(free, free)], gap[free])[0]
    if not failed and here[target, target] >= NARROW**2 * own:
        held = direction - np.eye(1, count, target)[0] * (direction @ gap) / gap[target]
        seen = np.array([direction @ usual @ direction, direction @ here @ direction])
        change = np.diff(np.log(seen / (1 - 1 / sizes)))[0] * np.sign(held @ usual @ held - seen[0])
        variance = sum(_log_variance(study, m, direction / v**0.5) for m, v in zip(pair, seen, strict=True))
        p_value = max(p_value, float(ndtr(-change / np.sqrt(variance))))
    return Cell(p_value, k, target, float(chdtri(1, max(p_value, 1e-300))))


def _log_variance(study: Study, k: int, direction: Floats) -> float:
    """The variance of the logarithm of a sample variance of 1; never less than for normal errors."""

    def scores(_: int, rows: Rows) -> Floats:
        return ((rows.values[:, : len(direction)] @ direction) ** 2 - rows.root**2)[:, None]

    squares = score_products(study, scores, np.arange(len(study.blocks)) == k) if study.has_rows[k] else 0
    return max(2 / study.sizes[k], float(np.sum(squares)) / study.blocks[k].weight ** 2)
