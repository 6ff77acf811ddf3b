"""The levels of the categorical controls, the categorical instruments and the clusters, from one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from .clusters import Cells
from .encoding import Encoder, Term, as_numbers
from .names import Name, listed
from .passes import fold

# Indicators are dense columns, so a categorical instrument has at most so many levels, as have the
# categorical controls together where they cannot be absorbed.
MOST_INDICATORS = 2000
ROWS, WEIGHT = -2, -1


@dataclass(frozen=True)
class Tally:
    """The usable rows, by their labels alone. Equal rows may share an entry.

    Attributes
    ----------
    starts
        The entries of experiment k are ``starts[k]:starts[k + 1]``.
    rows, weights
        How many rows an entry stands for, and their weight.
    codes, levels
        For each column, each entry's place among its levels; -1 where its experiment does not use it.
    """

    starts: Ints
    rows: Floats
    weights: Floats
    codes: dict[Name, Ints]
    levels: dict[Name, pd.Index]

    @classmethod
    def of(cls, tables: Sequence[Any], encoders: Sequence[Encoder]) -> "Tally":
        names = list(dict.fromkeys(name for encoder in encoders for name in encoder.labelled()))

        def entries(k: int, frame: pd.DataFrame) -> list[pd.DataFrame]:
            usable, weights = encoders[k].usable(frame), encoders[k].weights(frame)
            columns = {names.index(name): frame[name].array for name in encoders[k].labelled()}
            ones = np.ones(len(frame))
            part = pd.DataFrame(
                {**columns, ROWS: ones, WEIGHT: ones if weights is None else weights}, copy=False
            )
            part = part if usable.all() else part[usable]
            return [part if isinstance(tables[k], pd.DataFrame) or not columns else _merged([part])]

        def add(a: list[pd.DataFrame], b: list[pd.DataFrame]) -> list[pd.DataFrame]:
            # Merging only once the rest has outgrown the first part keeps the work in step with the rows.
            return [_merged(a + b)] if sum(map(len, a[1:] + b)) > len(a[0]) and a[0].shape[1] > 2 else a + b

        found = [each or [] for each in fold(tables, [encoder.used() for encoder in encoders], entries, add)]
        parts = [part for each in found for part in each if len(part)]
        whole = pd.concat(parts, copy=False) if parts else pd.DataFrame()
        whole = whole.reindex(columns=[*range(len(names)), ROWS, WEIGHT], copy=False)
        codes, levels = {}, {}
        for at, name in enumerate(names):
            codes[name], values = pd.factorize(whole[at])
            levels[name] = values.astype(values.categories.dtype) if values.dtype == "category" else values
        starts = np.cumsum([0, *(sum(map(len, each)) for each in found)])
        return cls(starts, whole[ROWS].to_numpy(float), whole[WEIGHT].to_numpy(float), codes, levels)

    def of_experiments(self, members: Sequence[int]) -> Ints | slice:
        """The entries of some experiments."""
        if len(members) == 1:
            return slice(self.starts[members[0]], self.starts[members[0] + 1])
        return np.concatenate([np.arange(self.starts[k], self.starts[k + 1]) for k in members])

    def present(self, name: Name, entries: Ints | slice | Mask) -> tuple[Ints, Ints]:
        """The levels that occur in some `entries`, and the entries' places among those."""
        codes = self.codes[name][entries]
        if len(codes) == len(self.rows):
            return np.arange(len(self.levels[name])), codes
        occurs = np.bincount(codes + 1, minlength=len(self.levels[name]) + 1)[1:] > 0
        return np.flatnonzero(occurs), np.append(np.cumsum(occurs) - 1, -1)[codes]

    def without_singletons(self, factors: Sequence[Name]) -> "Tally":
        """Without the rows that are alone in a level, or come to be, which their own effect fits exactly.

        They would be counted as rows and clusters, and make errors too small (Correia 2015).
        """
        rows = self.rows
        while True:
            alone = [(name, np.bincount(self.codes[name], rows) == 1) for name in factors]
            if not (alone := [(name, levels) for name, levels in alone if levels.any()]):
                break
            rows = rows * ~np.any([levels[self.codes[name]] for name, levels in alone], 0)
        if rows is self.rows:
            return self
        if not (kept := rows > 0).any():
            raise ValueError(
                f"Every row is alone in a level of {listed(factors)}, so their effects leave nothing to "
                "explain. Leave out a control that only identifies the rows."
            )
        found = {name: self.present(name, kept) for name in self.codes}
        return Tally(
            np.append(0, np.cumsum(kept))[self.starts],
            rows[kept],
            self.weights[kept],
            {name: codes for name, (_, codes) in found.items()},
            {name: self.levels[name][levels] for name, (levels, _) in found.items()},
        )

    def is_nested(self, name: Name, clusters: Sequence[Name]) -> bool:
        """Whether, in one of the cluster columns, each level of `name` lies within one cluster."""
        codes, home = self.codes[name], np.zeros(len(self.levels[name]), int)
        for cluster in clusters:
            home[codes] = self.codes[cluster]
            if (home[codes] == self.codes[cluster]).all():
                return True
        return False


def _merged(parts: list[pd.DataFrame]) -> pd.DataFrame:
    labels = [column for column in parts[0].columns if column >= 0]
    whole = pd.concat([part for part in parts if len(part)] or parts[:1])
    merged = whole.groupby(labels, as_index=False, sort=False, observed=True).sum()
    return merged.astype({at: object for at in labels if merged[at].dtype == "category"})


def with_levels(encoders: Sequence[Encoder], tally: Tally, absorb: bool) -> list[Encoder]:
    """The encoders with clusters, and with indicators for instruments and, unless they `absorb`, controls."""
    columns = encoders[0].columns
    cells = None
    if grouping := columns.dependence.columns:
        levels = {name: tally.levels[name] for name in grouping}
        if (time := columns.dependence.time) is not None:
            advice = "`time` orders the rows, so it holds numbers or dates."
            moments = as_numbers(time, levels[time].to_series(), "the study", advice, dates=True)
            levels[time] = levels[time][np.argsort(moments)]
        cells = Cells.of(levels, [tally.codes[name] for name in grouping])
    shared = {} if absorb else {name: _sorted(tally.levels[name]) for name in columns.factors}
    controls = (*encoders[0].controls, *(term for name in shared for term in _indicators(name, shared[name])))

    def completed(k: int, encoder: Encoder) -> Encoder:
        entries, levels, own = tally.of_experiments([k]), dict(shared), []
        for name in columns.factors if absorb else ():
            levels[name] = tally.levels[name][tally.present(name, entries)[0]]
        for name in encoder.instruments:
            if name not in columns.categorical:
                own.append(Term(name, name))
                continue
            seen, n = tally.levels[name][tally.present(name, entries)[0]], int(tally.rows[entries].sum())
            if n and not 1 < len(seen) <= min(MOST_INDICATORS, n / 2):
                raise ValueError(
                    f"The instrument {name!r} holds categories, such as {seen.tolist()[0]!r}, and has "
                    f"{len(seen):,} in the {n:,} rows of {encoder.where}. It needs 2 to {MOST_INDICATORS:,}, "
                    "with two rows to each on average. If it is a measurement, store it as numbers."
                )
            levels[name] = _sorted(seen)
            own += _indicators(name, levels[name])
        return replace(encoder, controls=controls, own=tuple(own), levels=levels, cells=cells)

    return [completed(k, encoder) for k, encoder in enumerate(encoders)]


def _sorted(levels: pd.Index) -> pd.Index:
    return levels.sort_values(key=None if levels.dtype.kind in "iuf" else lambda labels: labels.map(str))


def _indicators(name: Name, levels: pd.Index) -> list[Term]:
    """One for each level but the first."""
    return [Term(f"{name}={level}", name, code) for code, level in enumerate(levels) if code]
