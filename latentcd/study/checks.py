"""Refusals of data that no model can be fitted to, in the user's own names."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..arrays import Floats, Ints
from .columns import LEAVE_OUT
from .design import Design
from .encoding import Encoder
from .moments import Block, Study
from .names import Name, listed

# A column is a copy of others if they leave less than this share of its variance: rounding, and no more.
DEPENDENT = 1e-12
# Fewer rows than this can be consecutive whole numbers by chance.
FEWEST_ROW_NUMBERS = 10
# In fewer rows per column than this, discrete columns can be dependent by chance.
ROWS_PER_COLUMN = 10


def dependent_columns(scatter: Floats) -> Ints:
    """The first column that is a linear function of earlier ones, after those it depends on; or nothing."""
    spread = np.sqrt(np.diag(scatter))
    spread = np.where(spread > 0, spread, 1)
    unit = scatter / np.outer(spread, spread)
    root, failed_at = lapack.dpotrf(unit, lower=True)
    left = np.diag(root) ** 2
    if failed_at:
        left[failed_at - 1 :] = 0
    if (left > DEPENDENT).all():
        return np.zeros(0, int)
    at = int(np.argmax(left <= DEPENDENT))
    if at == 0:
        return np.zeros(1, int)
    root = np.linalg.cholesky(unit[:at, :at])
    slopes = solve_triangular(root.T, solve_triangular(root, unit[:at, at], lower=True))
    return np.append(np.flatnonzero(abs(slopes) > 1e-4 * abs(slopes).max()), at)


def check_means(design: Design, where: Sequence[str]) -> None:
    """Experiments that are compared by their means must have them."""
    displaced = design.treated
    lacking = ~design.has_means & (displaced | (displaced.any() and not design.has_means[~displaced].any()))
    if lacking.any():
        raise ValueError(
            f"The covariance matrix of {where[int(np.argmax(lacking))]} needs `means`: "
            "clamped and shifted experiments are compared with their baseline by their means."
        )


def check_row_numbers(blocks: Sequence[Block], variables: Sequence[Name], design: Design) -> None:
    """Refuse a column that counts the rows, of each experiment or of all, where nobody chose it."""
    count = len(variables)
    n = np.array([block.n for block in blocks], float)
    k = int(np.argmax(n))
    if n[k] < FEWEST_ROW_NUMBERS or not design.has_means.all():
        return
    means = np.array([block.mean[:count] for block in blocks])
    # Whole numbers have a whole sum, which spares most columns the second test.
    sums = n @ means
    for i in np.flatnonzero((abs(sums - sums.round()) < 1e-13 * abs(sums)) & ~design.moved).tolist():
        within = np.array([block.against(np.array([i]))[0, i] for block in blocks])
        total = within.sum() + n @ (means[:, i] - sums[i] / n.sum()) ** 2
        for squares, rows in ((within[k], n[k]), (total, n.sum())):
            if np.isclose(squares, (rows**3 - rows) / 12, rtol=1e-11):
                raise ValueError(
                    f"{variables[i]!r} counts the rows, so it looks like an ID and not a measurement. "
                    f"{LEAVE_OUT} To keep it, list it there too."
                )


def check_rows(blocks: Sequence[Block], width: int) -> None:
    """Refuse fewer rows than the `width` of the variables and controls."""
    if (rows := sum(block.n for block in blocks)) <= (
        needed := width + round(sum(b.fixed.absorbed for b in blocks))
    ):
        raise ValueError(
            f"There are {rows:,} complete rows for {needed:,} variables and controls, and "
            "more rows than columns are needed. Choose fewer with `variables`."
        )


def check_columns(study: Study, names: list[Name], where: Sequence[str], identities: bool) -> list[str]:
    """Refuse constant and copied variables. The `identities` that are allowed are returned in words."""
    count, sizes, names = study.n_variables, study.sizes, names[: len(study.scatter)]
    everywhere = where[0] if len(where) == 1 else "every experiment"
    means = np.array([block.mean[: len(names)] * np.sqrt(block.weight) for block in study.blocks])
    total = study.scatter + means.T @ means
    within = np.diag(study.scatter)[:count]
    constant = (np.diag(total)[:count] == 0) | (within == 0) & ((sizes - 1) @ study.design.free > 0)
    if (held := constant & study.design.clamped.all(0)).any():
        raise ValueError(
            f"{listed(names[i] for i in np.flatnonzero(held))} is constant: it is clamped at one value in "
            f"{everywhere}. Add a baseline experiment to compare with, in which it is not."
        )
    if constant.any():
        raise ValueError(
            f"{listed(names[i] for i in np.flatnonzero(constant))} is constant in {everywhere}. {LEAVE_OUT}"
        )
    return _refuse_copies(total, names, count, everywhere, identities)


def check_copies(scatter: Floats, df: int, variables: Sequence[Name], where: Sequence[str]) -> None:
    """Refuse a copied variable by the `scatter` of the complete rows, if they are enough to show one.

    Filling in missing cells hides an exact dependence from `check_columns`.
    """
    count = len(variables)
    if df >= ROWS_PER_COLUMN * count and np.diag(scatter)[:count].all():
        everywhere = where[0] if len(where) == 1 else "every experiment"
        _refuse_copies(scatter[:count, :count], variables, count, f"the complete rows of {everywhere}", False)


def _refuse_copies(
    scatter: Floats, names: Sequence[Name], count: int, everywhere: str, identities: bool
) -> list[str]:
    order, found = np.roll(np.arange(len(scatter)), len(scatter) - count), []
    while len(dependent := order[dependent_columns(scatter[np.ix_(order, order)])]):
        *others, last = (names[i] for i in dependent)
        if not (identities and len(others) > 1 and (dependent < count).sum() > 1):
            raise ValueError(
                f"{last!r} is a copy or an exact linear function of {listed(others)} in {everywhere}, "
                "so they cannot be told apart. Leave one of them out."
            )
        found.append(listed(names[i] for i in np.sort(dependent)))
        order = order[order != dependent[-1]]
    return found


def check_contrasts(study: Study, names: list[Name], where: Sequence[str]) -> None:
    """Refuse controls that vary only between experiments, and so absorb the means of clamps or shifts."""
    design, count = study.design, study.n_variables
    if not (study.n_controls and design.compared.any()):
        return
    members = np.flatnonzero(design.compared)
    within = study.pooled(design.compared)[count:, count:]
    sizes, directions = np.linalg.eigh(within / study.sizes[members].sum())
    directions = directions[:, sizes < 1e-10]
    means = np.array([study.blocks[k].mean[count : len(study.scatter)] for k in members.tolist()])
    left, sizes, right = np.linalg.svd((means - means.mean(0)) @ directions, full_matrices=False)
    real = sizes > 1e-7
    # Some mix of these controls is one number for all experiments with the same targets: a contrast is lost.
    group = np.unique(design.displaced[members], axis=0, return_inverse=True)[1].ravel()
    totals = np.zeros((group.max() + 1, real.sum()))
    np.add.at(totals, group, left[:, real])
    spread = left[:, real] - (totals / np.bincount(group)[:, None])[group]
    shares, mixes = np.linalg.eigh(spread.T @ spread)
    if not (lost := mixes[:, shares < 1e-10]).size:
        return
    involved = abs(directions @ (right[real].T / sizes[real]) @ lost).max(1) > 1e-6
    pattern = left[:, real] @ lost
    baseline = pattern[np.argmin(design.displaced[members].any(1))]
    apart = [where[k] for k in members[abs(pattern - baseline).max(1) > 1e-7]]
    raise ValueError(
        f"The control {listed(names[count + i] for i in np.flatnonzero(involved))} is collinear with the "
        f"interventions: it separates {', '.join(apart[:3])}{' and more' * (len(apart) > 3)} from the "
        "baseline, so its effect cannot be told from theirs. Add baseline rows that share its values, or "
        "leave it out."
    )


def check_targets(study: Study, encoders: Sequence[Encoder], identities: bool) -> list[str]:
    """Refuse a target that the instruments fix exactly, as it has no error of its own.

    Where that takes other targets too, it is one of the `identities` if those are allowed. They are returned.
    """
    count, found = study.n_variables, []
    for k in np.flatnonzero(study.design.pushed.any(1)).tolist():
        block, names, pushed = study.blocks[k], encoders[k].names(), np.flatnonzero(study.design.pushed[k])
        involved = np.concatenate([np.arange(count, len(names)), encoders[k].randomized, pushed])
        if block.n - block.fixed.absorbed <= len(involved):
            continue
        while len(dependent := involved[dependent_columns(block.among(involved))]):
            *others, last = (names[i] for i in dependent)
            if dependent[-1] < count:
                if (alone := np.isin(dependent, pushed).sum() == 1) or not identities:
                    advice = "Declare it as `randomized`." if alone else "Leave one of them out."
                    raise ValueError(
                        f"In {encoders[k].where}, {last!r} is collinear with {listed(others)}: an exact "
                        f"linear function of them. {advice}"
                    )
                found.append(listed(names[i] for i in np.sort(dependent)))
            involved = involved[involved != dependent[-1]]
    return found
