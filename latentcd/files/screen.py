"""From the cells of a screen to its experiments: counts are normalised, and guides become replicates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..study.counts import DEPTH
from ..study.counts_scale import MOST_LINEARISED, Scale
from ..study.counts_tables import Reader, Source
from ..study.experiment import Experiment, SamplingNoise
from ..study.names import Name
from ..study.tables import ChunkedTable
from .guides import Group, by_condition, by_guide
from .h5ad import AnnDataTable
from .labels import Action
from .roles import Roles
from .rows import Rows
from .screen_cells import Cells, NotCounts, first_not_a_count
from .screen_counts import Library, normalised, without_rare_genes
from .settings import Settings
from .table import Table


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
        measured, chosen = dict.fromkeys(rows.headers.measured()), set(variables)
        genes = [name for name in variables if name in measured]
        others = [
            *(name for name in variables if name not in measured),
            *roles.supporting,
            *roles.instruments,
        ]
        self._others = list(dict.fromkeys(others))
        wanted = list(dict.fromkeys([*others, *filter(None, [roles.guide, roles.library_size])]))
        counts = holds_counts(rows.tables, settings) and bool(genes)
        declared = settings.counts or settings.library_size is not None
        anndata = all(isinstance(table, AnnDataTable) for table in rows.tables)
        panel = anndata and len(measured) <= MOST_LINEARISED
        # All the genes of a small panel help to show depth, whether or not they are modelled.
        spare = [name for name in measured if name not in {*genes, *wanted, *roles.ignored}] if panel else []
        try:
            self.cells = Cells.read(rows, list(actions), genes + spare * counts, wanted, counts)
        except NotCounts:
            if declared:
                raise
            self.cells = Cells.read(rows, list(actions), genes, wanted, counts=False)
        kept = {
            label: action
            for label, action in actions.items()
            if action and (settings.keep_unknown or action.targets <= chosen)
        }
        self._library: Library | None = None
        if self.cells.totals is None or not kept:
            return
        if not declared:
            notes.append(
                "The values are whole numbers, and were taken as counts. If not, set `counts` to false."
            )
        used = np.asarray(self.cells.labels.isin(list(kept)))
        self._library = Library.of(self.cells, roles.library_size, used, panel or not anndata)
        conditions = by_condition(self.cells.labels, kept, self._library.sizes > 0)
        needed = {*settings.randomized, *(roles.knowledge.mentioned() if roles.knowledge else ())}
        needed.update(*(action.targets for action in kept.values()), *settings.instruments.values())
        self.cells = without_rare_genes(self.cells, conditions, needed, variables, notes)
        left = {*self.cells.genes, *others}
        self.variables = tuple(name for name in variables if name in left)
        if len(self.variables) < 2 or not self.cells.genes:
            raise ValueError(f"Too few genes are left. {' '.join(notes)}")

    def experiments(self, actions: dict[str, Action], everywhere: Action, dense: bool) -> list[Experiment]:
        """An experiment for each condition or guide. Unless `dense`, its rows are made when they are read."""
        cells, library = self.cells, self._library
        hidden_depth = library is not None and library.hides_depth(len(cells.genes), self._df(actions))
        groups = self._groups(actions, library is not None and not hidden_depth)
        genes, expression, rest = pd.Index(cells.genes), cells.expression, cells.rest[self._others]
        modelled, scale = genes.isin(self.variables), Scale()
        if not hidden_depth:
            genes, expression, modelled = genes[modelled], expression.of_genes(modelled), modelled[modelled]
        if library is not None:
            controls = rest[list(self.roles.controls)]
            expression, scale = normalised(expression, library, hidden_depth, groups, controls, self.notes)
        if scale.depth_varies and expression.sizes is not None and DEPTH not in rest:
            rest, self.controls = rest.assign(**{DEPTH: np.log(expression.sizes)}), (*self.controls, DEPTH)
        names, source, noise = genes[modelled], Source(genes, expression, rest), []
        if scale.noise is not None and scale.shares is not None:
            self.noise = dict(zip(names, scale.shares[modelled].tolist(), strict=True))
            self.notes.append(
                f"Sampling noise is {np.median(scale.shares[modelled]):.0%} of the median gene's variance."
            )
            unknown = hidden_depth or bool(library and library.is_rough)
            noise = [SamplingNoise(pd.Series(own[modelled], names), unknown) for own in scale.noise]
        columns, experiments = names.append(rest.columns), []
        for k, group in enumerate(groups):
            read = Reader(source, group.rows, scale.responses[k] if scale.responses else None)
            data = read.frame(group.rows, list(columns), float) if dense else ChunkedTable(columns, read)
            experiments.append(Experiment(data, **group.action.roles(everywhere), name=group.name))
            experiments[-1].sampling_noise = noise[k % len(noise)] if noise else None
        return experiments

    def _df(self, actions: dict[str, Action]) -> int:
        """At least so many degrees of freedom are within the experiments."""
        cells, guide = self.cells, self.roles.guide
        means = len(actions) + cells.tables[-1] + (cells.rest[guide].nunique() if guide else 0)
        return int(cells.labels.isin(list(actions)).sum() - means - len(self._others))

    def _groups(self, actions: dict[str, Action], need_library: bool) -> list[Group]:
        cells = self.cells
        groups = by_condition(cells.labels, actions)
        if need_library and self._library is not None:
            everyone, groups = groups, by_condition(cells.labels, actions, self._library.sizes > 0)
            if count := sum(len(each.rows) for each in everyone) - sum(len(each.rows) for each in groups):
                cells_ = f"{count:,} cell{'s' * (count > 1)}"
                self.notes.append(f"Left out, as the library is empty or its size is missing: {cells_}.")
        if self.roles.guide is not None:
            groups = by_guide(groups, cells.rest[self.roles.guide], self.notes)
            self.perturbations = tuple(group.label for group in groups)
        elif self.roles.condition is None:
            groups = [
                replace(group, rows=group.rows[cells.tables[group.rows] == table])
                for group in groups
                for table in np.unique(cells.tables[group.rows])
            ]
        return groups
