"""From the rows of a screen to a `Screen`, in one pass whose cost grows with causes times variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import pinvh

from ..arrays import Floats, Ints
from .checks import DEPENDENT
from .columns import LEAVE_OUT, absent_variables, titles
from .design import Design
from .encoding import Encoder
from .experiment import is_dask
from .labels import Labels, Sample
from .levels import MOST_INDICATORS, Tally, with_levels
from .names import Name, listed
from .passes import fold
from .reduce import Declared
from .screen import FEWEST_DF, Screen
from .tables import ChunkedTable

# Rows are gathered until they fill so many cells, as one tall product is far quicker than many short ones.
BATCH_CELLS = 8_000_000
# A control that varies only between experiments is fitted there. This weight is too small to touch the rest.
BETWEEN = 1e-4
# An experiment keeps its own variance if chance gives one as large less often than this.
RARE = 1e-3


class Products:
    """A running sum of ``x' x[:, left]`` over centred rows.

    Products are formed in single precision, which is twice as quick and errs far less than sampling does.
    Each column is first brought near 1 by a power of two, so its units do not matter.
    """

    def __init__(self, width: int, left: Ints) -> None:
        self.left, self.filled = left, 0
        self.batch = np.empty((max(BATCH_CELLS // width, 1), width), np.float32)
        self.cross, self.unit = np.zeros((width, len(left))), np.zeros(width)

    def add(self, rows: Floats, mean: Floats | float = 0, roots: Floats | None = None) -> Floats:
        """Add the products of ``(rows - mean) * roots``, and give the columns' sums of squares."""
        if len(unseen := np.flatnonzero(self.unit == 0)):
            size = abs((rows - mean)[:, unseen]).max(0)
            self.unit[unseen] = np.where(size > 0, np.ldexp(1.0, -np.frexp(size)[1]), 0)
        done, squares = 0, np.zeros(len(self.unit))
        while done < len(rows):
            room = self.batch[self.filled : self.filled + len(rows) - done]
            np.multiply(rows[done : done + len(room)] - mean, self.unit, out=room, casting="same_kind")
            if roots is not None:
                room *= roots[done : done + len(room), None]
            squares += np.einsum("ij,ij->j", room, room)
            done, self.filled = done + len(room), self.filled + len(room)
            if self.filled == len(self.batch):
                self._flush()
        return squares / np.where(self.unit > 0, self.unit, 1) ** 2

    def total(self) -> Floats:
        self._flush()
        unit = np.where(self.unit > 0, self.unit, 1)
        return self.cross / unit[:, None] / unit[self.left]

    def _flush(self) -> None:
        rows, self.filled = self.batch[: self.filled], 0
        if len(self.left) == rows.shape[1]:
            self.cross += (rows.T @ rows)[:, self.left]
        else:
            self.cross += rows.T @ rows[:, self.left]


class Part(NamedTuple):
    """Some rows of one experiment: how many were seen and used, and their weights' sum and sum of squares.

    `own` has the centred products of the columns that were set with all columns, the instruments last.
    `present` is each column's weight of cells that have a value.
    """

    seen: int
    used: int
    weight: float
    squared_weight: float
    mean: Floats
    own: Floats
    present: Floats
    squares: Floats


@dataclass
class _Pass:
    """Reads chunks into `Part`s, and adds what they vary about their means to `products`."""

    encoders: Sequence[Encoder]
    own: Sequence[Ints]
    products: Products

    def read(self, k: int, frame: pd.DataFrame) -> Part:
        encoded = self.encoders[k](frame)
        values: Floats = encoded.values
        weights, width = encoded.weights, len(self.products.unit)
        each: Floats = np.ones(len(values), values.dtype) if weights is None else weights
        present: Floats = np.full(values.shape[1], each.sum(), float)
        sums: Floats = each @ values
        if np.isnan(sums).any():
            empty = np.isnan(values)
            present, sums = each @ ~empty, each @ np.where(empty, 0, values)
            values = np.where(empty, sums / np.where(present > 0, present, 1), values)
        mean: Floats = sums / np.where(present > 0, present, 1)
        roots = None if weights is None else np.sqrt(weights)
        squares = (
            self.products.add(values[:, :width], mean[:width], roots) if len(values) else np.zeros(width)
        )
        set_ = (values[:, self.own[k]] - mean[self.own[k]]).T * each
        own = set_ @ (values - mean) if len(set_) else np.zeros((0, len(mean)))
        return Part(
            len(frame), len(values), float(each.sum()), float(each @ each), mean, own, present, squares
        )

    def merge(self, a: tuple[int, Part], b: tuple[int, Part]) -> tuple[int, Part]:
        """Pool two parts, whose means differ by one more row of variation (Chan, Golub and LeVeque 1983)."""
        (k, first), (_, second) = a, b
        present = first.present + second.present
        step, share = second.mean - first.mean, second.present / np.where(present > 0, present, 1)
        between = step * np.sqrt(first.present * share)
        squares = first.squares + second.squares + self.products.add(between[None, : len(first.squares)])
        own = first.own + second.own + np.outer(between[self.own[k]], between)
        rows = first.seen + second.seen, first.used + second.used
        weights = first.weight + second.weight, first.squared_weight + second.squared_weight
        return k, Part(*rows, *weights, first.mean + step * share, own, present, squares)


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
    experiments, design, causes = declared.experiments, declared.design, declared.columns.variables
    names, where = (*causes, *readouts), titles(experiments)
    tables = [_local(e.data) for e in experiments]
    # The columns are read in the order of the first table, which spares a copy of every row.
    place = {name: at for at, name in enumerate(experiments[0].columns)}
    stored = np.argsort([place.get(name, -1) for name in names], kind="stable")
    count, order = len(names), np.argsort(stored)
    encoders = _encoders(declared, tables, tuple(names[i] for i in stored), order)
    width, absent = encoders[0].width, [encoder.absent for encoder in encoders]
    order, left = (np.append(part, np.arange(count, width)) for part in (order, order[: len(causes)]))
    design = replace(design, instruments=tuple(map(Encoder.targets, encoders, design.instruments)))
    own = [np.append(e.randomized, width + np.arange(len(e.own))) for e in encoders]
    reading = _Pass(encoders, own, Products(width, left))
    shared = {key: e.used() for key, e in {(e.instruments, e.absent): e for e in encoders}.items()}
    used = [shared[e.instruments, e.absent] for e in encoders]
    found = fold(tables, used, lambda k, frame: (k, reading.read(k, frame)), reading.merge)
    parts = [part for _, part in filter(None, found) if part.used]
    for k in (k for k, entry in enumerate(found) if entry is None or not entry[1].used):
        raise ValueError(f"There are no usable rows in {where[k]}.")

    cross, squares = reading.products.total(), np.sum([part.squares for part in parts], 0)
    contrasts = _contrasts(parts, own, design, left, cross, squares, where)
    known = np.array([(noise or {}).get(name, np.nan) for name in names])
    labelled = perturbations or [e.describe() + f" {k}" * e.unknown for k, e in enumerate(experiments)]
    replicate = pd.factorize(pd.Series(labelled))[0]
    screen = _standardised(
        parts, contrasts, cross[order], squares[order], order, names, design, known, replicate
    )
    samples = tuple(
        Sample(
            str(k + 1 if e.name is None else e.name),
            e.describe(),
            tuple(term.name for term in encoders[k].own),
            part.used,
            part.seen - part.used,
            round(((1 - part.present[:count] / part.weight).sum() - len(absent[k])) * part.used),
            tuple(name for name in names if name in absent[k]) if absent[k] else (),
        )
        for k, (e, part) in enumerate(zip(experiments, parts, strict=True))
    )
    columns = encoders[0].columns
    return screen, Labels(
        causes, columns.controls, None, columns.weights, samples, factors=tuple(columns.factors)
    )


def _encoders(
    declared: Declared, tables: Sequence[Any], names: tuple[Name, ...], order: Ints
) -> list[Encoder]:
    """How to read the variables `names`, among which cause i is at ``order[i]``."""
    encoders = declared.encoders("keep")
    if encoders[0].columns.categorical:
        bare = replace(encoders[0].columns, variables=())
        tally = Tally.of(
            tables, [replace(e, columns=bare, absent=frozenset(), partial=False) for e in encoders]
        )
        if sum(len(tally.levels[name]) for name in bare.factors) > MOST_INDICATORS:
            raise ValueError(
                f"The categorical controls {listed(bare.factors)} have more than {MOST_INDICATORS:,} levels, "
                "which is the limit in a screen. Group their levels, or use method='iv'."
            )
        encoders = with_levels(encoders, tally, absorb=False)
    columns = replace(encoders[0].columns, variables=names)
    return [
        replace(e, columns=columns, randomized=order[e.randomized], clamped=order[e.clamped], absent=absent)
        for e, absent in zip(
            encoders, absent_variables(declared.experiments, names, allowed=True), strict=True
        )
    ]


class Contrasts(NamedTuple):
    changes: Floats
    sizes: Floats
    experiment: Ints
    named: Any


def _contrasts(
    parts: Sequence[Part],
    own: Sequence[Ints],
    design: Design,
    left: Ints,
    cross: Floats,
    squares: Floats,
    where: Sequence[str],
) -> Contrasts:
    """The means, then the slopes on what was set, whose share is taken out of `cross` and `squares`."""
    width, count = len(squares), len(parts)
    rows = np.array([part.weight**2 / part.squared_weight for part in parts])
    changes, sizes = [np.array([part.mean[:width] for part in parts])], [rows * design.compared]
    experiment, named = [np.arange(count)], [~design.free | design.pushed]
    fitted = []
    for k in (k for k in range(count) if len(own[k])):
        inner = parts[k].own[:, own[k]]
        spread = np.sqrt(np.diag(inner))
        if not spread.all() or np.linalg.eigvalsh(inner / np.outer(spread, spread))[0] <= DEPENDENT:
            raise ValueError(
                f"What was randomized or used as an instrument in {where[k]} must vary there, each apart "
                "from the others. Declare a target that was held at one value as `clamped`."
            )
        inverse = np.linalg.inv(inner / np.outer(spread, spread))
        products = parts[k].own[:, :width] / spread[:, None]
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
    changes, weights = contrasts.changes[:, order], np.array([part.weight for part in parts])
    present = np.array([part.present[order] for part in parts])
    for i in np.flatnonzero(~present.any(0))[:1].tolist():
        raise ValueError(f"{names[i]!r} has no values in any experiment. {LEAVE_OUT}")
    means = changes[:experiments]
    overall = (present * means).sum(0) / present.sum(0)
    means[:] = np.where(present > 0, means - overall, 0)
    rows = sum(part.used for part in parts)
    df = float(rows - len(changes))
    if (share := present.sum(0) / weights.sum()).min() < 1:
        left = np.r_[:causes, count : len(order)]
        cross, squares = cross / np.outer(share, share[left]), squares / share
        cross[left, np.arange(len(left))] = squares[left]
    each = np.array([part.squares[order[:count]] for part in parts])
    total = squares + weights @ means**2
    if len(order) > count:
        weighted = BETWEEN * means[:, count:].T * weights
        unit = np.sqrt(np.where(total[count:] > 0, total[count:], 1))
        inner = (cross[count:, causes:] + weighted @ means[:, count:]) / np.outer(unit, unit)
        inverse, rank = pinvh(inner, atol=DEPENDENT, return_rank=True)
        slopes = (inverse / np.outer(unit, unit)) @ (cross[:count, causes:].T + weighted @ means[:, :count])
        changes = changes[:, :count] - changes[:, count:] @ slopes
        squares = squares[:count] - np.einsum("gl,lg->g", cross[:count, causes:], slopes)
        cross, df = cross[:count, :causes] - slopes.T @ cross[count:, :causes], max(df - rank, 0)

    replicated = df >= FEWEST_DF
    per_row = weights.sum() / rows
    variance = squares / (df * per_row) if replicated else changes[:experiments].var(0)
    constant = variance * weights.sum() <= DEPENDENT * total[:count] + (1e-14 * overall[:count]) ** 2 * rows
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
    shares = present * (df / rows[:, None])
    pooled = squares.sum(0) / shares.sum(0)
    ratios = squares / np.where(shares * pooled > 0, shares * pooled, np.inf)
    return np.where(ratios > special.chdtri(df, RARE) / df, ratios, 1).astype(np.float32)


def _local(table: Any) -> Any:
    """A Dask table as one whose partitions are read here, one at a time."""
    if not is_dask(table):
        return table
    return ChunkedTable(table.columns, lambda names: (part[names].compute() for part in table.partitions))
