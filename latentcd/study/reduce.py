"""From experiments to a checked `Study`: roles, complete rows, moments and common units."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from . import checks
from .columns import MOST_CONTROLS, Columns, Encoder, assign_roles, is_categorical, titles
from .design import Design
from .experiment import Experiment, Summary
from .moments import Block, CovType, Rows, Study, Summand
from .names import Name, Names, listed
from .partial import Partial, centre, stacked_products
from .passes import first_rows, fold


@dataclass(frozen=True)
class Sample:
    """One experiment as it was understood, without its data."""

    name: str
    action: str
    instruments: tuple[Name, ...]
    used: int
    left_out: int


@dataclass(frozen=True)
class Labels:
    """The user's names for the parts of a `Study`."""

    variables: tuple[Name, ...]
    controls: tuple[Name, ...]
    cluster: Name
    weights: Name
    experiments: tuple[Sample, ...]


def reduce_study(
    experiments: Experiment | Iterable[Experiment],
    variables: Names = None,
    controls: Names = (),
    cov_type: CovType = "robust",
    cluster: Name = None,
    weights: Name = None,
) -> tuple[Study, Labels]:
    """Check the experiments and reduce them to moments. The arguments are those of `discover`."""
    experiments = as_experiments(experiments)
    if cov_type not in ("robust", "classical"):
        raise ValueError(f"`cov_type` is 'robust' or 'classical'; got {cov_type!r}.")
    if cluster is not None and cov_type == "classical":
        raise ValueError("Clustered errors are robust ones: leave `cov_type` out, or leave `cluster` out.")
    columns = _with_levels(assign_roles(experiments, variables, controls, cluster, weights), experiments)
    has_means = [not isinstance(e.data, Summary) or e.data.means is not None for e in experiments]
    design = Design.of(experiments, columns.variables, has_means)
    where = titles(experiments)
    checks.check_means(design, where)
    reader = _Reader(
        [Encoder(columns, tuple(e.instruments), title) for e, title in zip(experiments, where, strict=True)],
        [np.flatnonzero(row) for row in design.clamped],
    )
    width = len(columns.variables) + len(columns.regressors())
    partials, scatter = _first_pass(experiments, reader, width)
    if variables is None and weights is None:
        checks.check_row_numbers([part.block for part in partials], columns.variables, design)
    study = _standardise(experiments, reader, partials, scatter, design, columns, cov_type)
    checks.check_columns(study, columns, where)
    checks.check_contrasts(study, columns, where)
    checks.check_interventions(study, columns, experiments, where)
    samples = tuple(
        Sample(
            str(k + 1 if e.name is None else e.name),
            e.describe(),
            tuple(e.instruments),
            part.block.n,
            part.seen - part.block.n,
        )
        for k, (e, part) in enumerate(zip(experiments, partials, strict=True))
    )
    return study, Labels(columns.variables, columns.controls, cluster, weights, samples)


def as_experiments(study: Experiment | Iterable[Experiment]) -> list[Experiment]:
    """One experiment or several, as a list."""
    many = isinstance(study, Iterable) and not isinstance(study, pd.DataFrame | np.ndarray | str)
    experiments: list[Any] = list(study) if many else [study]  # type: ignore[arg-type]
    if not experiments:
        raise ValueError("The study has no experiments.")
    for experiment in experiments:
        if not isinstance(experiment, Experiment):
            raise TypeError(
                f"A study is a list of `Experiment`s, but it holds a {type(experiment).__name__}. "
                "Say what was done to each table, as in Experiment(table, randomized='x')."
            )
    return experiments


def _with_levels(columns: Columns, experiments: Sequence[Experiment]) -> Columns:
    """Add the levels that the categorical controls and the clusters take in complete rows."""
    tables = [e.data for e in experiments]
    heads = [first_rows(table, list(columns.controls)) for table in tables] if columns.controls else []
    categorical = [name for name in columns.controls if any(is_categorical(head[name]) for head in heads)]
    labelled = list(dict.fromkeys([*categorical, *([] if columns.cluster is None else [columns.cluster])]))
    if not labelled:
        return columns
    if any(isinstance(table, Summary) for table in tables):
        raise ValueError(
            f"The control {listed(categorical)} is categorical, which a covariance matrix cannot be."
        )
    used = [columns.used(tuple(e.instruments)) for e in experiments]

    def distinct(k: int, frame: pd.DataFrame) -> list[set[Any]]:
        complete = frame[used[k]].notna().all(axis=1)
        if columns.weights is not None:
            complete &= frame[columns.weights] != 0
        return [set(frame.loc[complete, name].unique()) for name in labelled]

    found = [
        sets for sets in fold(tables, used, distinct, lambda a, b: list(map(operator.or_, a, b))) if sets
    ]
    levels = {
        name: pd.Index(sorted(set().union(*(sets[i] for sets in found)), key=str), tupleize_cols=False)
        for i, name in enumerate(labelled)
    }
    for name in categorical:
        if not 1 < len(levels[name]) <= MOST_CONTROLS and len(levels[name]):
            raise ValueError(
                f"The categorical control {name!r} has {len(levels[name]):,} levels; it needs 2 to "
                f"{MOST_CONTROLS:,}. Leave it out, group its levels, or convert it to numbers."
            )
    return replace(
        columns, levels={name: levels[name] for name in categorical}, clusters=levels.get(columns.cluster)
    )


@dataclass(frozen=True)
class _Reader:
    """What a worker needs in order to turn a chunk of experiment k into numbers."""

    encoders: list[Encoder]
    clamped: list[Ints]

    def used(self) -> list[list[Name]]:
        return [encoder.columns.used(encoder.instruments) for encoder in self.encoders]


def _first_pass(
    experiments: Sequence[Experiment], reader: _Reader, width: int
) -> tuple[list[Partial], Floats]:
    """Each experiment's moments, and the total scatter of the `width` columns that they share."""
    in_memory = [isinstance(e.data, pd.DataFrame) for e in experiments]
    used = reader.used()
    # Small experiments are copied into one array, since one tall product is far quicker than many short ones.
    small = [held and len(e.data) < width for e, held in zip(experiments, in_memory, strict=True)]
    ends = np.cumsum([len(e.data) if few else 0 for e, few in zip(experiments, small, strict=True)])
    stacked = np.zeros((ends[-1], width + max(len(e.instruments) for e in experiments)))
    rooms = {k: room for k, room in enumerate(np.split(stacked, ends[:-1])) if small[k]}

    def moments(k: int, frame: pd.DataFrame) -> Partial:
        return Partial.of(
            reader.encoders[k](frame), len(frame), reader.clamped[k], in_memory[k], rooms.get(k)
        )

    partials = []
    for k, part in enumerate(fold([e.data for e in experiments], used, moments, operator.add)):
        if isinstance(summary := experiments[k].data, Summary):
            part = _from_summary(summary, used[k])
        if part is None or part.block.n == 0:
            empty = [] if part is None else [used[k][i] for i in np.flatnonzero(part.missing)]
            cause = f": values are missing in {listed(empty)}" if empty else ""
            raise ValueError(f"There are no complete rows in {reader.encoders[k].where}{cause}.")
        if part.block.products is not None:
            part.block.products[reader.clamped[k]] = part.block.products[:, reader.clamped[k]] = 0
        elif part.block.rows is not None:
            part.block.rows[:, reader.clamped[k]] = 0
        partials.append(part)
    scatter = stacked[:, :width].T @ stacked[:, :width]
    apart = [part.block for part, few in zip(partials, small, strict=True) if not few]
    scatter += stacked_products([block.rows[:, :width] for block in apart if block.rows is not None])
    for block in apart:
        if block.products is not None:
            scatter += block.products[:width, :width]
    return partials, scatter


def _from_summary(summary: Summary, used: list[Name]) -> Partial:
    at = summary.columns.get_indexer(pd.Index(used, tupleize_cols=False))
    mean = np.full(len(at), np.nan) if summary.means is None else summary.means.to_numpy()[at]
    products = summary.covariance.to_numpy()[np.ix_(at, at)] * (summary.n - 1.0)
    return Partial(Block(summary.n, float(summary.n), mean, products), summary.n, np.zeros(1, int))


def _standardise(
    experiments: Sequence[Experiment],
    reader: _Reader,
    partials: list[Partial],
    scatter: Floats,
    design: Design,
    columns: Columns,
    cov_type: CovType,
) -> Study:
    """Put all blocks in common units, in which the weights average 1. Kept rows are rescaled in place."""
    n_variables, width = len(columns.variables), len(scatter)
    raw = [part.block for part in partials]
    mass = np.array([block.weight for block in raw])
    unit_weight = mass.sum() / sum(block.n for block in raw)
    means = np.array([block.mean[:width] for block in raw])[design.has_means]
    origin, between = np.zeros(width), np.zeros(width)
    if len(means):
        origin = means[0] + np.average(means - means[0], axis=0, weights=mass[design.has_means])
        between = mass[design.has_means] @ (means - origin) ** 2
    scale = np.sqrt(np.where(np.diag(scatter) > 0, np.diag(scatter), between) / mass.sum())
    scale[scale == 0] = 1

    blocks, factors, kept = [], [], {}
    for k, (part, block) in enumerate(zip(partials, raw, strict=True)):
        own = np.sqrt(np.diag(block.against(slice(width, None))[:, width:]) / block.weight)
        units = np.concatenate([scale, np.where(own > 0, own, 1)])
        factor = 1 / (units * np.sqrt(unit_weight))
        mean = np.nan_to_num(np.concatenate([block.mean[:width] - origin, 0 * own]) / units)
        products = None if block.products is None else block.products * np.outer(factor, factor)
        if part.rows is not None:
            np.multiply(part.rows.values, factor, out=part.rows.values)
            if isinstance(experiments[k].data, pd.DataFrame):
                kept[k] = part.rows._replace(root=part.rows.root / np.sqrt(unit_weight))
        blocks.append(Block(block.n, block.weight / unit_weight, mean, products, block.rows))
        factors.append(factor)

    has_rows = np.array([not isinstance(e.data, Summary) for e in experiments])
    unread = [None if k in kept else e.data for k, e in enumerate(experiments)]
    return Study(
        design=design,
        blocks=blocks,
        n_controls=width - n_variables,
        origin=origin[:n_variables],
        scale=scale[:n_variables],
        scatter=scatter / np.outer(scale, scale) / unit_weight,
        cov_type=cov_type if has_rows.any() else "classical",
        weighted=columns.weights is not None,
        n_clusters=0 if columns.clusters is None else len(columns.clusters),
        has_rows=has_rows,
        sum_rows=_RowPass(kept, unread, reader, [block.mean for block in raw], factors, unit_weight),
    )


@dataclass(frozen=True)
class _RowPass:
    """`Study.sum_rows`: rows held in memory are used as they are, and the others are read again."""

    kept: dict[int, Rows]
    unread: list[Any]
    reader: _Reader
    means: list[Floats]
    factors: list[Floats]
    unit_weight: float

    def __call__(self, summand: Summand) -> list[tuple[Any, ...] | None]:
        reader, means, factors, unit_weight = self.reader, self.means, self.factors, self.unit_weight

        def work(k: int, frame: pd.DataFrame) -> tuple[Any, ...]:
            values, weights, clusters, _ = reader.encoders[k](frame)
            rows = centre(values.copy("K"), means[k], weights, clusters, reader.clamped[k])
            np.multiply(rows.values, factors[k], out=rows.values)
            return summand(k, rows._replace(root=rows.root / np.sqrt(unit_weight)))

        totals: list[tuple[Any, ...] | None] = [None] * len(self.unread)
        if len(self.kept) < len(totals):
            totals = fold(self.unread, reader.used(), work, lambda a, b: tuple(map(operator.add, a, b)))
        for k, rows in self.kept.items():
            totals[k] = summand(k, rows)
        return totals
