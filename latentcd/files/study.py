"""`read_study`: from data files and a design to experiments."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..study.experiment import Experiment
from ..study.loaded import LoadedStudy
from ..study.names import listed
from ..study.tables import ChunkedTable
from .formats import find_files, open_tables
from .h5ad import AnnDataTable, with_gene_names
from .headers import Headers
from .labels import Action, Labels
from .roles import Roles, categories_and_dates, row_counters, unnamed
from .rows import EXPERIMENT, Rows, split
from .screen import Screen, is_screen
from .settings import Settings
from .spelling import Spellings, as_text
from .spool import Spool
from .table import Table

# A study with more cells than this (128 MB as numbers) stays on disk and is read in chunks.
MOST_CELLS_IN_MEMORY = 16_000_000

FileName = str | os.PathLike[str]


def read_study(*files: FileName | Iterable[FileName], progress: bool = False, **settings: Any) -> LoadedStudy:
    """Read a study from its data files, its TOML design file, or both.

    The conditions are the labels of one column, or else the names of the files or sheets. A label that is a
    variable's name, or several joined by ``+``, names its targets. Names and labels match whatever their
    letter case and surrounding spaces, and in a label ``*`` stands for any text.

    Parameters
    ----------
    files
        CSV, TSV, Excel, Parquet, Stata or AnnData files, patterns or folders of them, and at most one design
        file. Data files given here replace the design file's ``data``. Its keys are the keywords below,
        but for `progress`, and they override it.
    condition, baseline, kind
        The column of labels; the labels of untreated rows; and how the targets that labels name were
        intervened on: "randomized", "clamped" or "shifted".
    conditions
        Maps other labels to their targets, or to a mapping such as ``{"shifted": "mek"}``.
    skip, skip_unknown
        Labels whose rows are left out; or True to leave out all that are not understood.
    keep_unknown
        True to keep the conditions whose targets are not among the variables, as ``shifted=UNKNOWN``. In
        `conditions`, the target ``"?"`` says the same of one label.
    randomized, instruments
        What was done in every experiment, as for `Experiment`.
    variables, only_targets, ignore
        The columns to model; or True for those that were intervened on; or the columns not to model.
    controls, categorical, cluster, time, lags, weights, estimator
        As for `discover`. Controls and instruments that hold words have categories, and so do those in
        `categorical`. Dates are otherwise a linear trend.
    missing
        Further values that mean that there is none, such as -9: a list, or a mapping from columns to lists.
    log, log_offset
        True to model ``log(x + log_offset)`` of every variable, or the columns to do it to.
    counts, library_size
        True if the variables are counts, to be normalised by the column of each cell's library size, or else
        by the genes themselves. An AnnData file of whole numbers holds counts unless `counts` is False.
    guide
        The column of guides. Each guide is an experiment of its own, and a replicate of its condition.
    readouts
        The variables that are effects only, as for `discover`.
    knowledge
        A `Knowledge`, or a mapping of its keywords.
    sheets, layer, header_row, decimal, encoding
        The sheets of a workbook, the layer of an AnnData file, and what cannot be told from a file itself.
    in_memory
        Whether to keep the rows in memory. By default a large study is left on disk and read in chunks.
    progress
        Whether long passes over the files, now or during the fit, show a bar on standard error.

    Returns
    -------
    LoadedStudy
        The experiments with their roles and knowledge, for `discover`.
    """
    names = [
        os.fspath(name)
        for item in files
        for name in ([item] if isinstance(item, str | os.PathLike) else item)
    ]
    designs = [Path(name).expanduser() for name in names if name.lower().endswith(".toml")]
    if len(designs) > 1:
        raise ValueError(f"A study has one design file; got {listed(map(str, designs))}.")
    stated = Settings.of(designs[0] if designs else None, settings)
    if data := [name for name in names if not name.lower().endswith(".toml")]:
        paths = find_files(data, Path())
    else:
        paths = find_files(stated.data, designs[0].parent if designs and "data" not in settings else Path())
    if not paths:
        raise ValueError('No data file is named. Give one, or put data = "file.csv" in the design file.')
    notes: list[str] = []
    tables = [table for path in paths for table in _tables_of(path.absolute(), stated, notes)]
    tables = with_gene_names(tables, stated, notes)
    study = _Reading(
        [table.with_progress() for table in tables] if progress else tables, stated, notes
    ).study()
    return replace(study, inputs=tuple(path.resolve() for path in (*designs, *paths)))


def _tables_of(path: Path, settings: Settings, notes: list[str]) -> list[Table]:
    """A file's tables. With a column of conditions, the one sheet that has it, unless more are named."""
    tables = open_tables(path, settings)
    if len(tables) == 1 or settings.condition is None or settings.sheets:
        return tables
    having = [table for table in tables if Spellings(table.columns).find(settings.condition)]
    if len(having) > 1:
        raise ValueError(
            f"The sheets {listed(table.label for table in having)} of {path.name} all have the column "
            f"{settings.condition!r}. Say which to read with `sheets`."
        )
    notes += [
        f"The {table.where} has no column of conditions and was left out."
        for table in tables
        if table not in having
    ]
    return having or tables


class _Reading:
    """The steps from opened tables to experiments."""

    def __init__(self, tables: list[Table], settings: Settings, notes: list[str]) -> None:
        self.settings, self.notes = settings, notes
        headers = Headers(tables)
        self.roles = roles = Roles.of(settings, headers)
        self.tables, self.headers = tables, headers
        self.is_screen = is_screen(tables, settings, roles)
        self.is_anndata = all(isinstance(table, AnnDataTable) for table in tables)
        self.categories, self.dates = categories_and_dates(headers, tables, roles)
        if not (settings.only_targets or (self.is_screen and self.is_anndata)):
            self._keep(roles.candidates)

    def study(self) -> LoadedStudy:
        roles, settings = self.roles, self.settings
        found = self._find_labels()
        nameable = Spellings([*self.headers.measured(), *roles.candidates])
        labels = Labels(found, settings, nameable, self.headers.find, self.is_screen or self.is_anndata)
        understood: dict[str, Action | None] = labels.actions() if found else {self.tables[0].label: Action()}
        variables = self._variables([labels.everywhere, *filter(None, understood.values())])
        if settings.only_targets and all(table.is_text for table in self.tables):
            self._keep(variables)
        logged = variables if settings.log is True else roles.logged
        if logged:
            offset = f" + {settings.log_offset:g}" if settings.log_offset else ""
            which = "Every variable is" if settings.log is True else f"{listed(logged)}:"
            self.notes.append(f"{which} taken as log(value{offset}), and effects are on that scale.")
        elif settings.log_offset:
            raise ValueError("`log_offset` is given, but no column is named in `log`.")
        rows = Rows(
            self.headers,
            self.tables,
            roles.condition,
            {},
            self.categories,
            roles.identifiers,
            frozenset(logged),
            settings.log_offset,
            frozenset(variables),
            self.dates,
            roles.missing,
            settings.decimal is not None,
        )
        screen = Screen(rows, roles, settings, variables, understood, self.notes) if self.is_screen else None
        variables = screen.variables if screen else variables
        actions = self._within(understood, set(variables))
        if screen:
            small = self._is_small(self.tables, len(variables))
            experiments = screen.experiments(actions, labels.everywhere, small)
        else:
            build = self._by_label if roles.condition else self._by_table
            experiments = build(rows, [*variables, *roles.supporting], actions, labels.everywhere)
        if not any(e.targets or e.unknown for e in experiments) and roles.knowledge is None:
            raise ValueError(
                "Nothing says what was intervened on. Name the column of labels with `condition`, or give "
                "`instruments` or `randomized`."
            )
        notes = (*(note for table in self.tables for note in table.notes), *self.notes)
        kept = set(variables)
        study = LoadedStudy(
            tuple(experiments),
            variables,
            roles.controls,
            roles.knowledge,
            roles.cluster[0] if len(roles.cluster) == 1 else roles.cluster or None,
            roles.weights,
            notes,
            time=roles.time,
            lags=settings.lags,
            estimator=settings.estimator,
            readouts=tuple(name for name in roles.readouts if name in kept),
        )
        if screen is None:
            return study
        return replace(
            study, controls=screen.controls, noise=screen.noise, perturbations=screen.perturbations
        )

    def _keep(self, variables: Sequence[str]) -> None:
        """Read the columns in use once: into memory if they are few, and else text into a temporary file."""
        roles, headers = self.roles, self.headers
        texts = [*self.categories, *self.dates, *roles.identifiers, *filter(None, [roles.condition])]
        wanted = [*variables, *roles.instruments, *roles.supporting, *texts]
        wanted += filter(None, [roles.library_size])
        small, spool = self._is_small(self.tables, len(wanted)), Spool()

        def kept(table: Table) -> Table:
            places = [*unnamed(table), *headers.all_places(table, wanted)], headers.all_places(table, texts)
            return table.held(*places) if small else spool.keep(table, *places) if table.is_text else table

        self.tables = [kept(table) for table in self.tables]
        self.headers = Headers(self.tables)

    def _is_small(self, tables: Sequence[Table], width: int, experiments: int = 1) -> bool:
        """Whether to hold the rows. Chunks save nothing where the moments would be as large."""
        if self.settings.in_memory is not None:
            return self.settings.in_memory
        rows = sum(table.rows for table in tables)
        return rows * width <= MOST_CELLS_IN_MEMORY or rows <= experiments * width

    def _find_labels(self) -> dict[str, str]:
        """Each label, and where it first occurs; nothing for one table that has no conditions."""
        settings, condition = self.settings, self.roles.condition
        if condition is None:
            if len(self.tables) > 1:
                return {table.label: table.where for table in self.tables}
            if settings.kind or settings.baseline or settings.conditions:
                raise ValueError(
                    f"{self.tables[0].where} is one table, so name its column of labels with `condition`. "
                    "If the same was done in all its rows, give only `randomized` or `instruments`."
                )
            return {}
        found: dict[str, str] = {}
        for table in self.tables:
            place = self.headers.place(table, condition)
            for chunk in table.read([place], [place]):
                for row, cell in chunk[place].drop_duplicates().items():
                    found.setdefault(as_text(cell), f"row {row} of {table.where}")
        if not found:
            raise ValueError(f"There are no rows in {self.tables[0].where}.")
        return found

    def _variables(self, actions: list[Action]) -> tuple[str, ...]:
        names = self.roles.candidates
        targets = set().union(*(action.targets for action in actions))
        if self.settings.only_targets:
            extra = set(names if self.settings.variables else self.roles.readouts)
            names = tuple(
                name for name in dict.fromkeys([*self.headers.measured(), *names]) if name in targets | extra
            )
            ignored = {self.headers.find(name, "") for name in self.settings.ignore}
            names = tuple(name for name in names if name not in ignored)
        elif not (self.settings.variables or self.is_anndata):
            counters = row_counters(self.headers, self.tables, names, {*targets, *self.roles.readouts})
            names = tuple(name for name in names if name not in counters)
            self.notes += [
                f"{name!r} numbers the rows and was left out. To model it, list it in `variables`."
                for name in sorted(counters)
            ]
        for name in sorted(actions[0].targets - set(names)):
            raise ValueError(
                f"{name!r} is a target in every experiment, so it must be one of the `variables`."
            )
        return names

    def _within(self, actions: dict[str, Action | None], variables: set[str]) -> dict[str, Action]:
        """The conditions that are kept: not skipped, and acting on the variables only."""
        if self.settings.keep_unknown:
            actions = {label: action and action.within(variables) for label, action in actions.items()}
        unknown = [label for label, action in actions.items() if action and action.unknown]
        skipped = [label for label, action in actions.items() if action is None]
        outside = [label for label, action in actions.items() if action and not action.targets <= variables]
        for labels, why in (
            (skipped, "Skipped"),
            ([label for label in unknown if label not in outside], "Kept with unknown targets"),
            (outside, "Left out, as their targets are not among the variables"),
        ):
            if labels:
                self.notes.append(f"{why}: the condition{'s' * (len(labels) > 1)} {listed(labels)}.")
        kept = {label: action for label, action in actions.items() if action and action.targets <= variables}
        if not kept:
            raise ValueError(f"No condition is left. {' '.join(self.notes)}")
        return dict(sorted(kept.items(), key=lambda item: bool(item[1].targets) or item[1].unknown))

    def _by_label(
        self, rows: Rows, columns: list[str], actions: dict[str, Action], everywhere: Action
    ) -> list[Experiment]:
        groups: dict[Any, list[str]] = {}
        for label, action in actions.items():
            groups.setdefault(action.key, []).append(label)
        rows = replace(
            rows, experiments={label: k for k, group in enumerate(groups.values()) for label in group}
        )
        columns = list(dict.fromkeys([*columns, *self.roles.instruments]))
        parts: list[Any]
        if self._is_small(self.tables, len(columns), len(groups)):
            parts = split(rows(columns), columns, len(groups))
        else:
            whole = ChunkedTable([*columns, EXPERIMENT], rows)
            parts = [whole.where(EXPERIMENT, k) for k in range(len(groups))]
        names = [min(group, key=len) for group in groups.values()]
        return [
            Experiment(part, **actions[name].roles(everywhere), name=name or "(empty label)")
            for part, name in zip(parts, names, strict=True)
        ]

    def _by_table(
        self, rows: Rows, columns: list[str], actions: dict[str, Action], everywhere: Action
    ) -> list[Experiment]:
        small = self._is_small(self.tables, len(columns), len(self.tables))
        experiments = []
        for label, action in actions.items():
            done = action.roles(everywhere)
            own = list(dict.fromkeys([*columns, *done["instruments"]]))
            for table in (table for table in self.tables if table.label == label):
                read = replace(rows, tables=[table])
                data = split(read(own), own, 1)[0] if small else ChunkedTable(own, read)
                experiments.append(Experiment(data, **done, name=label))
        return experiments
