"""Common units for all experiments, and the further passes over their rows in those units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from .design import Design
from .encoding import Encoder
from .experiment import Summary
from .missing import Completion
from .moments import Rows, Study, Summand
from .names import Name
from .partial import centre
from .passes import add_each, fold
from .reading import Moments


@dataclass(frozen=True)
class Reading:
    """What a worker needs in order to turn a chunk of experiment k into rows in standard units."""

    encoders: Sequence[Encoder]
    completions: Mapping[int, Completion]
    means: Sequence[Floats]
    units: Sequence[Floats]
    unit_weight: float

    def used(self) -> list[list[Name]]:
        return [encoder.used() for encoder in self.encoders]

    def rows(self, k: int, frame: pd.DataFrame) -> Rows:
        values, weights, clusters, *_ = self.encoders[k](frame)
        rows = centre(values.copy("K"), self.means[k], weights, clusters, self.encoders[k].clamped)
        if k in self.completions:
            rows = self.completions[k].influences(rows)
        np.multiply(rows.values, 1 / (self.units[k] * np.sqrt(self.unit_weight)), out=rows.values)
        return rows._replace(root=rows.root / np.sqrt(self.unit_weight))


@dataclass(frozen=True)
class RowPass:
    """`Study.sum_rows`: rows held in memory are used as they are, and the others are read again."""

    kept: dict[int, Rows]
    unread: list[Any]
    reading: Reading

    def __call__(self, summand: Summand, pooled: bool = False) -> list[tuple[Any, ...] | None]:
        reading = self.reading

        def work(k: int, frame: pd.DataFrame) -> tuple[Any, ...]:
            return summand(k, reading.rows(k, frame))

        totals: list[tuple[Any, ...] | None] = [None] * len(self.unread)
        if len(self.kept) < len(totals):
            totals = fold(self.unread, reading.used(), work, add_each)
        if pooled:
            sums = filter(None, chain(totals, (summand(k, rows) for k, rows in self.kept.items())))
            return [reduce(add_each, sums, next(sums, ())) or None]
        for k, rows in self.kept.items():
            totals[k] = summand(k, rows)
        return totals


def standardise(read: Moments, design: Design) -> Study:
    """Put all blocks in common units, in which the weights average 1. Kept rows are rescaled in place."""
    tables, encoders, completions, scatter = read.tables, read.encoders, read.completions, read.scatter
    columns, count, width, raw = encoders[0].columns, design.n_variables, len(scatter), read.blocks
    mass = np.array([block.weight for block in raw])
    unit_weight = mass.sum() / sum(block.n for block in raw)
    means = np.array([block.mean[:width] for block in raw])[design.has_means]
    origin, between = np.zeros(width), np.zeros(width)
    if len(means):
        origin = means[0] + np.average(means - means[0], axis=0, weights=mass[design.has_means])
        between = mass[design.has_means] @ (means - origin) ** 2
    scale = np.sqrt(np.where(np.diag(scatter) > 0, np.diag(scatter), between) / mass.sum())
    scale[scale == 0] = 1

    blocks, all_units, kept = [], [], {}
    for k, (part, block) in enumerate(zip(read.partials, raw, strict=True)):
        own = np.sqrt(block.squares()[width:] / block.weight) if len(block.mean) > width else np.zeros(0)
        units = np.concatenate([scale, np.where(own > 0, own, 1)])
        factor = 1 / (units * np.sqrt(unit_weight))
        mean = np.nan_to_num(np.concatenate([block.mean[:width] - origin, 0 * own]) / units)
        products = None if block.products is None else block.products * np.outer(factor, factor)
        if part.rows is not None:
            np.multiply(part.rows.values, factor, out=part.rows.values)
            if isinstance(tables[k], pd.DataFrame):
                kept[k] = part.rows._replace(root=part.rows.root / np.sqrt(unit_weight))
        gaps = block.gaps and block.gaps._replace(
            blur=block.gaps.blur / np.outer(scale[:count], scale[:count])
        )
        blocks.append(
            replace(block, weight=block.weight / unit_weight, mean=mean, products=products, gaps=gaps)
        )
        all_units.append(units)

    reading = Reading(encoders, completions, [block.mean for block in raw], all_units, unit_weight)
    kept |= {k: reading.rows(k, tables[k]) for k in completions if isinstance(tables[k], pd.DataFrame)}
    has_rows = np.array([not isinstance(table, Summary) for table in tables])
    cells = encoders[0].cells
    return Study(
        design=design,
        blocks=blocks,
        n_controls=width - count,
        origin=origin[:count],
        scale=scale[:count],
        scatter=scatter / np.outer(scale, scale) / unit_weight,
        cov_type=columns.dependence.cov_type if has_rows.any() else "classical",
        weighted=columns.weights is not None,
        n_clusters=len(cells or ()),
        has_rows=has_rows,
        sum_rows=RowPass(kept, [None if k in kept else table for k, table in enumerate(tables)], reading),
        reading=reading,
        ways=cells.ways if cells else None,
        lags=columns.dependence.lags_for(len(cells or ())),
    )
