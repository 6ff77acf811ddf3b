"""The passes that take tables to moments in the data's units: levels, fixed effects and missing cells."""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from . import checks
from .absorption import Absorption, CannotAbsorb, indicator_costs
from .design import Design
from .encoding import Encoder
from .experiment import Summary
from .levels import MOST_INDICATORS, Tally, with_levels
from .missing import Completion, complete
from .moments import Block, FixedEffects
from .names import Name, listed
from .partial import Partial, stacked_products
from .passes import fold
from .patterns import Patterns, TooIncomplete
from .redundant import without_redundant

# Complete experiments join the prior of the incomplete ones, largest first, up to so many rows a variable.
PRIOR_ROWS_PER_VARIABLE = 50
# Up to so many levels in all, categorical controls stay indicator columns. These allow for missing cells and
# the search for outliers, and have one coefficient in all experiments. The first limit is for complete rows
# of one table in memory, where absorbing gives the same fit in less time.
FEW_LEVELS_ALONE, FEW_LEVELS = 20, 200


@dataclass(frozen=True)
class Moments:
    """Each experiment's moments, and the total `scatter` of the columns that all share.

    `tables` are the experiments' own, or quicker forms of them. `singletons` counts the rows that were left
    out for being alone in a level, and `notes` name the columns that were.
    """

    tables: Sequence[Any]
    encoders: Sequence[Encoder]
    partials: list[Partial]
    scatter: Floats
    completions: dict[int, Completion] = field(default_factory=dict)
    singletons: int = 0
    notes: Sequence[str] = ()

    @property
    def blocks(self) -> list[Block]:
        return [part.block for part in self.partials]


def read_moments(tables: Sequence[Any], encoders: Sequence[Encoder], design: Design, chosen: bool) -> Moments:
    """Read the tables. Unless the variables were `chosen` by name, one that numbers the rows is refused."""
    columns, singletons, absorb, tally, plain = encoders[0].columns, 0, False, None, encoders
    if columns.categorical or columns.dependence.columns:
        tables = list(map(_with_categories, tables, encoders))
        every = Tally.of(tables, encoders)
        alone = len(tables) == 1 and isinstance(tables[0], pd.DataFrame) and not encoders[0].partial
        n_levels = sum(len(every.levels[name]) for name in columns.factors)
        absorb = n_levels > (FEW_LEVELS_ALONE if alone else FEW_LEVELS)
        tally = every.without_singletons(columns.factors) if absorb or len(tables) == 1 else every
        encoders, singletons = with_levels(plain, tally, absorb), int(every.rows.sum() - tally.rows.sum())
    moments = _read(tables, encoders, design, absorb)
    before, costs = moments.blocks, None
    lost_rows(encoders, moments.partials)
    if not chosen and columns.weights is None:
        checks.check_row_numbers(before, columns.variables, design)
    if tally and absorb:
        del moments  # Its rows are as large as the table.
        try:
            encoders, costs = Absorption(tables, encoders, before, tally, design).apply()
        except CannotAbsorb:
            if len(tables) == 1 or n_levels > MOST_INDICATORS:
                raise
            encoders, absorb = with_levels(plain, tally, False), False
        moments = _read(tables, encoders, design, absorb)
    if tally and not absorb and columns.factors and columns.dependence.clusters:
        costs = indicator_costs(tally, encoders)
    blocks = _charged(moments, costs).blocks
    checks.check_rows(blocks, encoders[0].width)
    kept, notes = without_redundant(encoders, blocks, moments.scatter, before if absorb else None, design)
    if notes:
        moments = _read(tables, kept, design, absorb)
    if not absorb and (single := [name for name in columns.factors if len(kept[0].levels[name]) == 1]):
        notes.append(f"Dropped as constant among the controls: {listed(single)}.")
    return replace(_charged(moments, costs), singletons=singletons, notes=notes)


def _with_categories(table: Any, encoder: Encoder) -> Any:
    """A table in memory with its labels coded once, so that later passes need not look each row's up."""
    if not isinstance(table, pd.DataFrame):
        return table
    table, numeric = table.copy(deep=False), encoder.columns.numeric(encoder.instruments)
    for name in encoder.labelled():
        if name not in numeric and table[name].dtype != "category":
            table[name] = pd.Categorical.from_codes(*pd.factorize(table[name]), validate=False)
    return table


def _charged(moments: Moments, costs: Sequence[FixedEffects] | None) -> Moments:
    if costs is None:
        return moments
    pairs = zip(moments.partials, costs, strict=True)
    return replace(moments, partials=[replace(p, block=replace(p.block, fixed=cost)) for p, cost in pairs])


def _read(tables: Sequence[Any], encoders: Sequence[Encoder], design: Design, absorb: bool) -> Moments:
    """The moments of the complete rows, or of all where the encoders keep incomplete ones."""
    partials, scatter = _first_pass(tables, encoders)
    variables, completions = encoders[0].columns.variables, {}
    if encoders[0].partial and any(part.missing[: len(variables)].any() for part in partials):
        if absorb:
            raise TooIncomplete(f"the categorical controls have more than {FEW_LEVELS} levels")
        completions = _completions(tables, encoders, partials, design)
    if completions:
        df = sum(max(part.block.n - 1, 0) for part in partials)
        checks.check_copies(scatter, df, variables, [encoder.where for encoder in encoders])
    for k, completion in completions.items():
        gained = completion.block.scatter() - partials[k].block.scatter()
        scatter += gained[: len(scatter), : len(scatter)]
        partials[k] = Partial(completion.block, partials[k].seen, np.zeros(1, int))
    return Moments(tables, encoders, partials, scatter, completions)


def _first_pass(tables: Sequence[Any], encoders: Sequence[Encoder]) -> tuple[list[Partial], Floats]:
    """The moments of each experiment's complete rows, and the total scatter of the columns that all share."""
    encoders = [replace(encoder, partial=False) for encoder in encoders]
    width = encoders[0].width
    in_memory = [isinstance(table, pd.DataFrame) for table in tables]
    used = [encoder.used() for encoder in encoders]
    # Small experiments are copied into one array, since one tall product is far quicker than many short ones.
    small = [held and len(table) < width for table, held in zip(tables, in_memory, strict=True)]
    ends = np.cumsum([len(table) if few else 0 for table, few in zip(tables, small, strict=True)])
    stacked = np.zeros((ends[-1], width + max(len(encoder.own) for encoder in encoders)))
    rooms = {k: room for k, room in enumerate(np.split(stacked, ends[:-1])) if small[k]}

    def moments(k: int, frame: pd.DataFrame) -> Partial:
        return Partial.of(encoders[k](frame), len(frame), encoders[k].clamped, in_memory[k], rooms.get(k))

    partials = []
    for k, part in enumerate(fold(tables, used, moments, operator.add)):
        if isinstance(tables[k], Summary):
            part = _from_summary(tables[k], encoders[k].names())
        if part is None:
            raise ValueError(f"There are no complete rows in {encoders[k].where}.")
        clamped = encoders[k].clamped
        if part.block.products is not None:
            part.block.products[clamped] = part.block.products[:, clamped] = 0
        elif part.block.rows is not None:
            part.block.rows[:, clamped] = 0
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


def lost_rows(encoders: Sequence[Encoder], partials: Sequence[Partial]) -> Counter[Name]:
    """The rows left out that lack each column. An experiment with no other rows is refused."""
    costs: Counter[Name] = Counter()
    for encoder, part in zip(encoders, partials, strict=True):
        names = encoder.columns.used(encoder.instruments) if part.missing.any() else []
        own = {names[i]: int(part.missing[i]) for i in np.flatnonzero(part.missing)}
        if part.block.n == 0:
            cause = f": values are missing in {listed(own)}" if own else ""
            way_out = not encoder.partial and not own.keys().isdisjoint(encoder.columns.variables)
            advice = " Only method='joint' can use rows that lack a variable." * way_out
            raise ValueError(f"There are no complete rows in {encoder.where}{cause}.{advice}")
        costs.update(own)
    return costs


def _completions(
    tables: Sequence[Any], encoders: Sequence[Encoder], partials: Sequence[Partial], design: Design
) -> dict[int, Completion]:
    """The moments of the experiments in which usable rows lack some variables, from one more pass."""
    count = design.n_variables
    wanted = np.array([part.missing[:count].any() for part in partials])
    sizes = np.array([part.block.n for part in partials]) * [not isinstance(t, Summary) for t in tables]
    informative = np.zeros(count)
    for k in np.argsort(-sizes * ~wanted, kind="stable"):
        if not wanted[k] and (~design.cut[k] & (informative < PRIOR_ROWS_PER_VARIABLE * count)).any():
            wanted[k], informative = sizes[k] > 0, informative + sizes[k] * ~design.cut[k]

    def patterns(k: int, frame: pd.DataFrame) -> Patterns:
        return Patterns.of(*encoders[k](frame)[:2])

    chosen = [table if read else None for table, read in zip(tables, wanted, strict=True)]
    found = fold(chosen, [encoder.used() for encoder in encoders], patterns, operator.add)
    rows = {k: part for k, part in enumerate(found) if part is not None and part.n}
    for k, part in rows.items():
        for i in (i for i in encoders[k].clamped if not part.counts[i]):
            name = encoders[k].columns.variables[i]
            raise TooIncomplete(f"{name!r} is clamped in {encoders[k].where}, but its value is never given")
    lacking = [k for k, part in rows.items() if part.missing.any()]
    return complete(rows, design, lacking) if lacking else {}
