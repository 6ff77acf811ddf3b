"""From the cells of a screen to its experiments: counts are normalised, and guides become replicates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..study.counts import DEPTH, FEWEST_COUNTS, Expression, too_rare
from ..study.counts_depth import FEWEST_GENES
from ..study.counts_scale import FEWEST_DF, MOST_LINEARISED, Scale, WorkingResponse
from ..study.experiment import Experiment
from ..study.names import Name, listed
from ..study.tables import ChunkedTable
from .guides import Group, by_condition, by_guide
from .h5ad import AnnDataTable
from .labels import Action
from .roles import Roles
from .rows import Rows
from .screen_cells import Cells, NotCounts, first_not_a_count
from .settings import Settings
from .table import Table

# A control with more categories than this is not allowed for in the share of noise, which only lowers that.
MOST_CATEGORIES = 200


def holds_counts(tables: Sequence[Table], settings: Settings) -> bool:
    """Whether counts were declared, or the tables are AnnData files that begin with whole numbers."""
    if settings.counts is not None:
        return settings.counts
    return settings.library_size is not None or (
        not settings.log
        and all(
            isinstance(table, AnnDataTable) and first_not_a_count(table.matrix.first_values()) is None
            for table in tables
        )
    )


def is_screen(tables: Sequence[Table], settings: Settings, roles: Roles) -> bool:
    """Whether the study has guides or counts, or many genes that are stored sparse and should stay so."""
    many = len(roles.candidates) > MOST_LINEARISED and not (settings.only_targets or settings.log)
    sparse = all(isinstance(table, AnnDataTable) and table.matrix.format != "dense" for table in tables)
    return roles.guide is not None or (many and sparse) or holds_counts(tables, settings)


class Screen:
    """The steps from a screen's tables to its experiments.

    Attributes
    ----------
    variables
        Those that were given, less the genes that are too rare.
    controls, noise, perturbations
        As in `LoadedStudy`, once `experiments` has been called.
    """

    def __init__(
        self,
        rows: Rows,
        roles: Roles,
        settings: Settings,
        variables: Sequence[str],
        actions: Mapping[str, Action | None],
        notes: list[str],
    ) -> None:
        self.roles, self.notes, self.variables = roles, notes, tuple(variables)
        self.controls: tuple[str, ...] = roles.controls
        self.noise: dict[Name, float] = {}
        self.perturbations: tuple[str, ...] = ()
        measured = rows.headers.measured()
        known = set(measured)
        genes = [name for name in variables if name in known]
        self._others = [name for name in variables if name not in known]
        self._others = list(dict.fromkeys([*self._others, *roles.supporting, *roles.instruments]))
        wanted = list(dict.fromkeys([*self._others, *filter(None, [roles.guide, roles.library_size])]))
        counts = holds_counts(rows.tables, settings) and bool(genes)
        stored = all(isinstance(table, AnnDataTable) for table in rows.tables)
        self._has_all_genes = not stored or len(measured) <= MOST_LINEARISED
        if counts and stored and self._has_all_genes:
            genes += [name for name in measured if name not in (*genes, *wanted, *roles.ignored)]
        try:
            self.cells = Cells.read(rows, list(actions), genes, wanted, counts)
        except NotCounts:
            if settings.counts or settings.library_size is not None:
                raise
            self.cells = Cells.read(rows, list(actions), genes, wanted, counts=False)
        if self.cells.totals is not None:
            if settings.counts is None and settings.library_size is None:
                notes.append(
                    "The values are whole numbers, and were taken as counts; `counts` can deny that."
                )
            chosen = set(variables)
            kept = {
                label: action
                for label, action in actions.items()
                if action and (settings.keep_unknown or action.targets <= chosen)
            }
            if kept:
                self._find_library(kept)
                self._drop_rare(kept, settings)

    def _find_library(self, actions: dict[str, Action]) -> None:
        """The cells' library sizes, and whether the genes are so few that they must show depth otherwise."""
        cells, column = self.cells, self.roles.library_size
        assert cells.totals is not None
        self._library = library = cells.totals if column is None else cells.rest[column].to_numpy(float)
        used = np.asarray(cells.labels.isin(list(actions)))
        for row in np.flatnonzero(used & ((library < 0) | np.isinf(library)))[:1]:
            raise ValueError(
                f"The `library_size` {column!r} is {library[row]:g} in row {cells.rest.index[row]}. "
                "It is each cell's total count, or a positive factor in proportion to it; not its logarithm."
            )
        own, whole = cells.totals[used & (library >= 0)], library[used & (library >= 0)]
        few = self._has_all_genes and len(cells.genes) <= MOST_LINEARISED
        self._is_own_sum = few and (own <= whole).all() and 2 * own.sum() > whole.sum()
        self._empty = used & ~(library > 0)
        if self._empty[used].all():
            what = "count" if column is None else f"`library_size` {column!r}"
            raise ValueError(f"Every {what} is zero or missing in the rows that are used.")

    def _drop_rare(self, actions: dict[str, Action], settings: Settings) -> None:
        """A target, or a gene that the knowledge names, is dropped only if it has no count at all."""
        cells = self.cells
        groups = [group.rows for group in by_condition(cells.labels, actions, ~self._empty)]
        totals = cells.expression.totals(groups)
        rare, absent = too_rare(totals, np.array([len(rows) for rows in groups])), ~totals.any(0)
        targets = set().union(
            *(action.targets for action in actions.values()), *settings.instruments.values()
        )
        named = {
            *targets,
            *settings.randomized,
            *(self.roles.knowledge._mentioned() if self.roles.knowledge else ()),
        }
        names = pd.Index(cells.genes)
        needed, chosen = names.isin(named), names.isin(self.variables)
        dropped = absent | (rare & ~needed)
        for which, text in (
            (
                dropped & chosen & ~needed,
                "Too rare to say anything, with under {fewest} counts in the cells of a typical condition, "
                "and left out: {count} ({names}).",
            ),
            (absent & needed, "No cell has a count of {names}, which therefore count as not measured."),
            (
                rare & needed & ~absent,
                "Kept as targets or for the knowledge, but with under {fewest} counts in the cells of a "
                "typical condition, too few to show a knock-down: {names}.",
            ),
        ):
            if count := int(which.sum()):
                genes = f"{count:,} gene{'s' * (count > 1)}"
                self.notes.append(text.format(fewest=FEWEST_COUNTS, count=genes, names=listed(names[which])))
        lost = set(names[dropped])
        self.variables = tuple(name for name in self.variables if name not in lost)
        if len(self.variables) < 2 or dropped.all():
            raise ValueError(f"Too few genes are left. {' '.join(self.notes)}")
        self.cells = replace(
            cells, genes=list(names[~dropped]), expression=cells.expression.of_genes(~dropped)
        )

    def experiments(self, actions: dict[str, Action], everywhere: Action, dense: bool) -> list[Experiment]:
        """An experiment for each condition or guide. Unless `dense`, its rows are made when read."""
        cells, rest = self.cells, self.cells.rest[self._others]
        groups, scale, expression = by_condition(cells.labels, actions), Scale(), cells.expression
        hidden = cells.totals is not None and self._can_find_depth(groups)
        if cells.totals is not None and not hidden and (count := int(self._empty.sum())):
            self.notes.append(
                f"Left out, as the library is empty or missing: {count:,} cell{'s' * (count > 1)}."
            )
            groups = by_condition(cells.labels, actions, ~self._empty)
        if self.roles.guide is not None:
            groups = by_guide(groups, cells.rest[self.roles.guide], self.notes)
            self.perturbations = tuple(group.label for group in groups)
        elif self.roles.condition is None:
            groups = [
                replace(group, rows=group.rows[cells.tables[group.rows] == table])
                for group in groups
                for table in np.unique(cells.tables[group.rows])
            ]
        genes = pd.Index(cells.genes)
        if not hidden:
            chosen = genes.isin(self.variables)
            genes, expression = genes[chosen], expression.of_genes(chosen)
        if cells.totals is not None:
            expression, scale = self._normalise(expression, groups, hidden)
            if scale.depth_varies and DEPTH not in rest:
                assert expression.sizes is not None
                rest, self.controls = (
                    rest.assign(**{DEPTH: np.log(expression.sizes)}),
                    (*self.controls, DEPTH),
                )
        source = _Source(genes, expression, rest)
        modelled = genes.isin(self.variables)
        columns = genes[modelled].append(rest.columns)
        noise: list[Any] = [None] * len(groups)
        if scale.noise is not None and scale.shares is not None:
            self.noise = dict(zip(genes[modelled], scale.shares[modelled].tolist(), strict=True))
            index = genes[modelled]
            noise = [pd.Series(own[modelled], index) for own in scale.noise] * (
                len(groups) // len(scale.noise)
            )
        experiments = []
        for k, group in enumerate(groups):
            read = _Reader(source, group.rows, scale.responses[k] if scale.responses else None)
            data: Any = read.frame(group.rows, list(columns), float) if dense else ChunkedTable(columns, read)
            experiment = Experiment(data, **group.action.roles(everywhere), name=group.name)
            experiment.sampling_noise = noise[k]
            experiments.append(experiment)
        return experiments

    def _can_find_depth(self, conditions: list[Group]) -> bool:
        """Whether depth is to be estimated from the genes, as the library is little but their sum."""
        count, column = len(self.cells.genes), self.roles.library_size
        if not self._is_own_sum:
            return False
        if count < FEWEST_GENES:
            raise ValueError(
                f"{count} genes are too few to show the cells' depth, and dividing by their sum would tie "
                "them together. Name a column with the size of each cell's whole library in `library_size`"
                + (", or say `counts` = false to use the values as they are." if column is None else ".")
            )
        guides = self.cells.rest[self.roles.guide].nunique() if self.roles.guide else 0
        spare = sum(len(each.rows) - 1 for each in conditions) - guides - len(self._others)
        return spare >= max(2 * FEWEST_DF, 5 * count)

    def _normalise(
        self, expression: Expression, groups: list[Group], hidden: bool
    ) -> tuple[Expression, Scale]:
        rows, column = [group.rows for group in groups], self.roles.library_size
        typical = np.median(self._library[np.concatenate(rows)])
        sizes = (
            np.ones(len(self._library)) if hidden else np.where(self._library > 0, self._library / typical, 1)
        )
        expression = replace(expression, sizes=sizes)
        baseline = np.array([not (group.action.targets or group.action.unknown) for group in groups])
        scale = Scale.of(
            expression, rows, baseline, _Controls(self.cells.rest[list(self.roles.controls)]), hidden
        )
        library = "the sum of the cell's counts" if column is None else repr(column)
        if hidden:
            self.notes.append(
                "Counts are modelled as the natural logarithms of their rates, so an effect is a ratio of "
                "log fold changes. The library is little but the sum of these genes, so depth was estimated "
                "from what they share, and a hidden cause that raises them all alike was removed with it."
            )
        elif scale.responses:
            self.notes.append(
                f"Counts are modelled as the natural logarithms of their rates, relative to {library}, so an "
                "effect is a ratio of log fold changes."
            )
        else:
            self.notes.append(
                f"Counts are taken as log(1 + count * {typical:,.6g} / library), where the library is "
                f"{library}, and effects are on that scale."
            )
        if scale.shares is not None:
            self.notes.append(
                f"Sampling noise is {np.median(scale.shares):.0%} of the median gene's variance."
            )
        return expression, scale


class _Controls:
    """The controls of some rows as numbers, with an indicator for each category."""

    def __init__(self, controls: pd.DataFrame) -> None:
        self._numbers = controls.select_dtypes("number").to_numpy(float)
        coded = (pd.factorize(column) for _, column in controls.select_dtypes(["object", "category"]).items())
        self._codes = [(codes, len(levels)) for codes, levels in coded if len(levels) <= MOST_CATEGORIES]

    def __call__(self, rows: Ints) -> Floats:
        indicators = (codes[rows, None] == np.arange(1, count) for codes, count in self._codes)
        return np.hstack([self._numbers[rows], *indicators])


@dataclass(eq=False)
class _Source:
    """What all the experiments of a screen read from."""

    genes: pd.Index
    expression: Expression
    rest: pd.DataFrame
    _last: tuple[list[Name], Ints, list[Name], pd.Index] | None = field(default=None, repr=False)

    def layout(self, wanted: list[Name]) -> tuple[Ints, list[Name], pd.Index]:
        """The genes and the other columns among the `wanted`, and the one Index of all their frames."""
        if (last := self._last) is None or last[0] != wanted:
            names = pd.Index(wanted, dtype=object)
            places = self.genes.get_indexer(names)
            others = names[places < 0]
            last = self._last = (
                list(wanted),
                places[places >= 0],
                list(others),
                names[places >= 0].append(others),
            )
        return last[1:]


@dataclass(frozen=True, eq=False)
class _Reader:
    """The `read` of one experiment's `ChunkedTable`."""

    source: _Source
    rows: Ints
    response: WorkingResponse | None

    def __call__(self, wanted: list[Name]) -> Iterator[pd.DataFrame]:
        return (self.frame(rows, wanted, None) for rows in self.source.expression.chunks(self.rows))

    def frame(self, rows: Ints, wanted: list[Name], dtype: Any) -> pd.DataFrame:
        """The genes that are `wanted`, then the other columns that are."""
        places, others, columns = self.source.layout(list(wanted))
        expression, rest = self.source.expression, self.source.rest.take(rows)[others]
        if not len(places):
            return rest
        if self.response is None:
            values = expression.of_genes(places).values(rows)
        else:
            values = self.response(expression.values(rows))[:, places]
        frame = pd.DataFrame(np.asarray(values, dtype), rest.index, copy=False)
        frame = pd.concat([frame, rest], axis=1, ignore_index=True) if others else frame
        frame.columns = columns
        return frame
