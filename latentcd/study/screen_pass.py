"""From the sums over a screen's rows to a `Screen`: contrasts, controls and standard units."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import orth, pinvh

from ..arrays import Floats, Ints, Mask
from .checks import DEPENDENT
from .columns import LEAVE_OUT, Columns, absent_variables
from .design import Design
from .encoding import Encoder
from .labels import Labels, Sample, replicate_groups
from .names import Name, listed
from .reduce import Declared
from .repeats import check_marked, mark_of
from .screen import FEWEST_DF, Screen
from .screen_rows import Part, Pass

# A control that varies only between experiments is fitted there. This weight is too small to touch the rest.
BETWEEN = 1e-3
# Sums in single precision are right to this share, so controls that leave less of one are redundant.
PRECISION = 1e-5
# An experiment keeps its own variance if chance gives one as large less often than this.
RARE = 1e-3


def reduce_screen(
    declared: Declared,
    readouts: Sequence[Name] = (),
    noise: Mapping[Name, float] | None = None,
    perturbations: Sequence[str] = (),
) -> tuple[Screen, Labels]:
    """Read the rows of a study whose causes are the variables of `declared`.

    `noise` gives the known share of noise in a reading's variance, and `perturbations` labels the replicates.
    A missing cell costs only itself: each mean and covariance rests on the cells that have a value.
    """
    experiments, design, columns = declared.experiments, declared.design, declared.columns
    names, absent = (*columns.variables, *readouts), absent_variables(experiments, readouts, allowed=True)
    absent = list(
        map(frozenset.union, absent, absent_variables(experiments, columns.variables, allowed=True))
    )
    # The columns are read in the order of the first table, which spares a copy of every row.
    place = {name: at for at, name in enumerate(experiments[0].columns)}
    stored = np.argsort([place.get(name, -1) for name in names], kind="stable")
    count, order = len(names), np.argsort(stored)
    reading = Pass(declared, [names[i] for i in stored], order[: design.n_variables])
    parts, none = reading.run(absent), np.zeros(0, int)
    plain = [
        Encoder(Columns(names, ()), (), where, (), (), none, none, lacking, partial=True)
        for where, lacking in zip(reading.where, absent, strict=True)
    ]
    check_marked([e.data for e in experiments], plain, [mark_of(part.mean[:count]) for part in parts])

    cross, squares = reading.products.total(), np.sum([part.squares for part in parts], 0)
    contrasts = _contrasts(parts, design, reading.products.left, cross, squares, reading.where)
    order = np.append(order, np.arange(count, len(squares)))
    _check_controls(parts, cross[count:, design.n_variables :], design, columns.controls, reading.where)
    known = np.array([(noise or {}).get(name, np.nan) for name in names])
    samples = tuple(
        Sample(
            str(k + 1 if e.name is None else e.name),
            e.describe(),
            tuple(e.instruments),
            part.used,
            part.seen - part.used,
            round(((1 - part.present[:count] / part.weight).sum() - len(absent[k])) * part.used),
            tuple(name for name in names if name in absent[k]) if absent[k] else (),
        )
        for k, (e, part) in enumerate(zip(experiments, parts, strict=True))
    )
    replicate = replicate_groups(samples, design.unknown, perturbations)
    screen = _standardised(
        parts, contrasts, cross[order], squares[order], order, names, design, known, replicate
    )
    _check_copies(screen, names)
    roles = columns.variables, columns.controls, None, columns.weights
    return screen, Labels(*roles, samples, factors=tuple(reading.factors))


def _check_controls(
    parts: Sequence[Part], within: Floats, design: Design, controls: Sequence[Name], where: Sequence[str]
) -> None:
    """Refuse controls that vary only between experiments, if they fit the mean of a treated one exactly."""
    if not len(within):
        return
    means = np.array([part.mean[-len(within) :] for part in parts])
    weights = np.array([part.weight for part in parts])
    means -= np.average(means, 0, weights)
    unit = np.sqrt(np.maximum(within.diagonal(), 0) + weights @ means**2)
    unit[unit == 0] = 1
    sizes, directions = np.linalg.eigh(within / np.outer(unit, unit))
    between = means / unit @ directions[:, sizes < PRECISION] * np.sqrt(weights)[:, None]
    basis = orth(np.column_stack([between, np.sqrt(weights / np.sum(weights))]), np.sqrt(PRECISION))
    for k in np.flatnonzero(design.treated & ((basis**2).sum(1) > 1 - PRECISION))[:1].tolist():
        raise ValueError(
            f"A control among {listed(controls)} is collinear with the interventions: it sets {where[k]} "
            "apart from all others, so its effect cannot be told from that experiment's. Leave it out."
        )


def _check_copies(screen: Screen, names: Sequence[Name]) -> None:
    """Refuse a variable that repeats a cause within experiments."""
    copies = (abs(screen.covariance) > 1 - PRECISION) & ~np.eye(len(names), screen.n_causes, dtype=bool)
    for j, i in np.argwhere(copies & (screen.df >= FEWEST_DF) & (screen.recorded is None))[-1:].tolist():
        raise ValueError(
            f"{names[j]!r} is a copy or an exact linear function of {names[i]!r}, so they cannot be told "
            "apart. Leave one of them out."
        )


class Contrasts(NamedTuple):
    changes: Floats
    sizes: Floats
    experiment: Ints
    named: Mask


def _contrasts(
    parts: Sequence[Part],
    design: Design,
    left: Ints,
    cross: Floats,
    squares: Floats,
    where: Sequence[str],
) -> Contrasts:
    """The means, then the slopes on what was set, whose share is taken out of `cross` and `squares`."""
    count = len(parts)
    rows = np.array([part.weight**2 / part.squared_weight for part in parts])
    changes, sizes = [np.array([part.mean for part in parts])], [rows * design.compared]
    experiment, named = [np.arange(count)], [~design.free | design.pushed]
    fitted = []
    for k in (k for k in range(count) if len(parts[k].set_mean)):
        inner = parts[k].set_inner
        spread = np.sqrt(np.diag(inner))
        if not spread.all() or np.linalg.eigvalsh(inner / np.outer(spread, spread))[0] <= DEPENDENT:
            raise ValueError(
                f"What was randomized or used as an instrument in {where[k]} must vary there, each apart "
                "from the others. Declare a target that was held at one value as `clamped`."
            )
        inverse = np.linalg.inv(inner / np.outer(spread, spread))
        products = parts[k].set_cross / spread[:, None]
        fitted.append(np.linalg.cholesky(inverse).T @ products)
        changes.append(inverse @ products / np.sqrt(parts[k].weight))
        sizes.append(rows[k] / np.diag(inverse))
        experiment.append(np.full(len(inner), k))
        targets = np.flatnonzero(design.randomized[k])
        named += [targets[:, None] == np.arange(design.n_variables), design.instruments[k]]
    if fitted:
        explained = np.vstack(fitted)
        cross -= explained.T @ explained[:, left]
        squares -= (explained**2).sum(0)
    return Contrasts(np.vstack(changes), np.concatenate(sizes), np.concatenate(experiment), np.vstack(named))


def _standardised(
    parts: Sequence[Part],
    contrasts: Contrasts,
    cross: Floats,
    squares: Floats,
    order: Ints,
    names: Sequence[Name],
    design: Design,
    noise: Floats,
    perturbation: Ints,
) -> Screen:
    """Take out the controls by their regression within experiments, and put all in standard units."""
    count, causes, experiments = len(names), design.n_variables, len(parts)
    changes, weights = contrasts.changes.take(order, 1), np.array([part.weight for part in parts])
    present = np.array([part.present[order] for part in parts])
    for i in np.flatnonzero(~present.any(0))[:1].tolist():
        raise ValueError(f"{names[i]!r} has no values in any experiment. {LEAVE_OUT}")
    means = changes[:experiments]
    overall = np.einsum("kg,kg->g", present, means) / present.sum(0)
    means -= overall
    means *= present > 0
    rows = sum(part.used for part in parts)
    df = float(rows - len(changes))
    if (share := present.sum(0) / weights.sum()).min() < 1:
        left = np.r_[:causes, count : len(order)]
        cross, squares = cross / np.outer(share, share[left]), squares / share
        cross[left, np.arange(len(left))] = squares[left]
    each = np.array([part.squares[order[:count]] for part in parts])
    total = squares + np.einsum("k,kg,kg->g", weights, means, means)
    if len(order) > count:
        weighted = BETWEEN * means[:, count:].T * weights
        unit = np.sqrt(np.where(total[count:] > 0, total[count:], 1))
        inner = (cross[count:, causes:] + weighted @ means[:, count:]) / np.outer(unit, unit)
        inverse, rank = pinvh(inner, atol=PRECISION, return_rank=True)
        slopes = (inverse / np.outer(unit, unit)) @ (cross[:count, causes:].T + weighted @ means[:, :count])
        changes = changes[:, :count] - changes[:, count:] @ slopes
        squares = squares[:count] - np.einsum("gl,lg->g", cross[:count, causes:], slopes)
        cross, df = cross[:count, :causes] - slopes.T @ cross[count:, :causes], max(df - rank, 0)

    replicated = df >= FEWEST_DF
    per_row = weights.sum() / rows
    variance = squares / (df * per_row) if replicated else changes[:experiments].var(0)
    constant = (
        variance * weights.sum() <= PRECISION**2 * total[:count] + (1e-14 * overall[:count]) ** 2 * rows
    )
    if constant.any():
        how = "within experiments" if replicated else "between experiments"
        raise ValueError(
            f"{listed(compress(names, constant))} does not vary {how}"
            f"{', given the controls' * (len(order) > count)}. {LEAVE_OUT}"
        )
    scale = np.sqrt(variance)
    baseline = ~design.treated & (design.compared | ~design.compared.any())
    shares = weights * (baseline if baseline.any() else 1)
    centre = shares @ changes[:experiments] / shares.sum()
    changes[:experiments] -= centre
    recorded = present[:, :count] / weights[:, None]
    return Screen(
        design,
        overall[:count] + centre,
        scale,
        changes / scale,
        contrasts.sizes,
        contrasts.experiment,
        contrasts.named,
        cross / scale[:, None] / (scale[:causes] * per_row * max(df, 1)),
        df,
        recorded if recorded.min() < 1 - 1e-9 else None,
        noise,
        perturbation,
        _spreads(each, present[:, :count], np.array([part.used for part in parts])),
    )


def _spreads(squares: Floats, present: Floats, rows: Ints) -> Floats:
    """K x G: each variance over the pooled one, where it is larger by more than chance; otherwise 1."""
    df = np.maximum(rows - 1, 1)[:, None]
    usual = present * (df / rows[:, None])
    usual *= squares.sum(0) / usual.sum(0)
    at = np.nonzero(squares > usual * (special.chdtri(df, RARE) / df))
    spreads = np.ones(squares.shape, np.float32)
    spreads[at] = squares[at] / usual[at]
    return spreads
