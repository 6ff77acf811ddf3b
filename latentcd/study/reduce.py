"""From experiments to a checked `Study`: roles, usable rows, moments and common units."""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Floats
from . import checks
from .columns import MOST_CONTROLS, Columns, absent_variables, assign_roles, is_categorical, titles
from .design import Design
from .encoding import Encoder
from .exogenous import ExogenousBasis
from .experiment import Experiment, Summary
from .labels import Labels, Outlier, Sample
from .missing import Completion, complete
from .moments import Block, CovType, Study
from .names import Name, Names, listed
from .outliers import find_outliers
from .partial import Partial, stacked_products
from .passes import first_rows, fold
from .patterns import Patterns, TooIncomplete
from .units import Reading, standardise

Incomplete = Literal["drop", "keep"]
# Complete experiments join the prior of the incomplete ones, largest first, up to so many rows a variable.
PRIOR_ROWS_PER_VARIABLE = 50


@dataclass(frozen=True, eq=False)
class Reduced:
    """A study with its names. `costs` counts the rows left out that lack each column.

    `notes` are sentences for the summary on what could not be used.
    """

    study: Study
    labels: Labels
    costs: Counter[Name]
    reading: Reading
    tables: Sequence[Any]
    notes: tuple[str, ...] = ()

    @cached_property
    def exogenous(self) -> ExogenousBasis:
        return ExogenousBasis(self.study)

    def outliers(self) -> list[Outlier]:
        """The gross outliers among the cells in use, found in one pass."""
        return find_outliers(self.exogenous, self.reading, self.tables, self.labels.variables)


@dataclass(frozen=True)
class Declared:
    """Experiments whose roles were checked, and whose rows have not been read.

    `chosen` says that the user listed the variables.
    """

    experiments: Sequence[Experiment]
    columns: Columns
    design: Design
    cov_type: CovType
    chosen: bool

    @classmethod
    def of(
        cls,
        experiments: Experiment | Iterable[Experiment],
        variables: Names = None,
        controls: Names = (),
        cov_type: CovType = "robust",
        cluster: Name = None,
        weights: Name = None,
    ) -> "Declared":
        """The arguments are those of `discover`."""
        experiments = as_experiments(experiments)
        if cov_type not in ("robust", "classical"):
            raise ValueError(f"`cov_type` is 'robust' or 'classical'; got {cov_type!r}.")
        if cluster is not None and cov_type == "classical":
            raise ValueError(
                "Clustered errors are robust ones: leave `cov_type` out, or leave `cluster` out."
            )
        columns = assign_roles(experiments, variables, controls, cluster, weights, may_lack=True)
        has_means = [not isinstance(e.data, Summary) or e.data.means is not None for e in experiments]
        design = Design.of(experiments, columns.variables, has_means)
        if design.unknown.all():
            raise ValueError(
                "Every experiment has unknown targets, so there is nothing to compare them with. "
                "Add a baseline experiment."
            )
        checks.check_means(design, titles(experiments))
        return cls(experiments, columns, design, cov_type, variables is not None)

    def encoders(self, incomplete: Incomplete, blanked: Sequence[Outlier] = ()) -> list[Encoder]:
        """How to read each experiment, before the levels of categories are known."""
        partial, design = incomplete == "keep", self.design
        absent = absent_variables(self.experiments, self.columns.variables, allowed=partial)
        return [
            Encoder(
                self.columns,
                tuple(e.instruments),
                where,
                np.flatnonzero(design.randomized[k]),
                np.flatnonzero(design.clamped[k]),
                absent[k],
                [cell for cell in blanked if cell.experiment == k],
                partial,
            )
            for k, (e, where) in enumerate(zip(self.experiments, titles(self.experiments), strict=True))
        ]

    def reduce(self, incomplete: Incomplete = "drop", blanked: Sequence[Outlier] = ()) -> Reduced:
        """Read the rows, in which the `blanked` cells count as missing.

        Raises
        ------
        TooIncomplete
            If incomplete rows are to be kept, and cannot be.
        """
        experiments, design = self.experiments, self.design
        tables, where = [e.data for e in experiments], titles(experiments)
        encoders = _with_levels(self.encoders(incomplete, blanked), tables)
        columns = encoders[0].columns
        partials, scatter = _first_pass(tables, encoders)
        completions: dict[int, Completion] = {}
        if incomplete == "keep":
            completions = _completions(tables, encoders, partials, design)
        if completions:
            checks.check_copies(scatter, sum(max(part.block.n - 1, 0) for part in partials), columns, where)
        for k, completion in completions.items():
            gained = completion.block.scatter() - partials[k].block.scatter()
            scatter += gained[: len(scatter), : len(scatter)]
            partials[k] = Partial(completion.block, partials[k].seen, np.zeros(1, int))
        costs = _costs(encoders, partials)
        if not self.chosen and columns.weights is None:
            checks.check_row_numbers([part.block for part in partials], columns.variables, design)
        study, reading = standardise(tables, encoders, partials, completions, scatter, design, self.cov_type)
        checks.check_columns(study, columns, where)
        checks.check_contrasts(study.without(design.unknown), columns, list(compress(where, ~design.unknown)))
        checks.check_interventions(study, columns, experiments, where)
        samples = tuple(
            Sample(
                str(k + 1 if e.name is None else e.name),
                e.describe(),
                tuple(e.instruments),
                part.block.n,
                part.seen - part.block.n,
                max(completions[k].n_missing - len(encoders[k].blanked), 0) if k in completions else 0,
                tuple(compress(columns.variables, ~study.recorded[k])) if k in completions else (),
            )
            for k, (e, part) in enumerate(zip(experiments, partials, strict=True))
        )
        roles = (columns.variables, columns.controls, columns.cluster, columns.weights)
        return Reduced(study, Labels(*roles, samples, tuple(blanked)), costs, reading, tables)


def reduce_study(
    experiments: Experiment | Iterable[Experiment],
    variables: Names = None,
    controls: Names = (),
    cov_type: CovType = "robust",
    cluster: Name = None,
    weights: Name = None,
    incomplete: Incomplete = "drop",
) -> tuple[Study, Labels]:
    """Check the experiments and reduce them to moments.

    With ``incomplete="keep"``, rows that lack some variables count too. The other arguments are those of
    `discover`.
    """
    reduced = Declared.of(experiments, variables, controls, cov_type, cluster, weights).reduce(incomplete)
    return reduced.study, reduced.labels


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


def _with_levels(encoders: list[Encoder], tables: Sequence[Any]) -> list[Encoder]:
    """Add the levels that the categorical controls and the clusters take in the usable rows."""
    columns = encoders[0].columns
    heads = [first_rows(table, list(columns.controls)) for table in tables] if columns.controls else []
    categorical = [name for name in columns.controls if any(is_categorical(head[name]) for head in heads)]
    labelled = list(dict.fromkeys([*categorical, *([] if columns.cluster is None else [columns.cluster])]))
    if not labelled:
        return encoders
    if any(isinstance(table, Summary) for table in tables):
        raise ValueError(
            f"The control {listed(categorical)} is categorical, which a covariance matrix cannot be."
        )
    used = [encoder.used() for encoder in encoders]

    def distinct(k: int, frame: pd.DataFrame) -> list[set[Any]]:
        usable = encoders[k].usable(frame)
        return [set(frame.loc[usable, name].unique()) for name in labelled]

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
    columns = replace(
        columns, levels={name: levels[name] for name in categorical}, clusters=levels.get(columns.cluster)
    )
    return [replace(encoder, columns=columns) for encoder in encoders]


def _first_pass(tables: Sequence[Any], encoders: Sequence[Encoder]) -> tuple[list[Partial], Floats]:
    """The moments of each experiment's complete rows, and the total scatter of the columns that all share."""
    encoders = [replace(encoder, partial=False) for encoder in encoders]
    width = len(encoders[0].columns.variables) + len(encoders[0].columns.regressors())
    in_memory = [isinstance(table, pd.DataFrame) for table in tables]
    used = [encoder.used() for encoder in encoders]
    # Small experiments are copied into one array, since one tall product is far quicker than many short ones.
    small = [held and len(table) < width for table, held in zip(tables, in_memory, strict=True)]
    ends = np.cumsum([len(table) if few else 0 for table, few in zip(tables, small, strict=True)])
    stacked = np.zeros((ends[-1], width + max(len(encoder.instruments) for encoder in encoders)))
    rooms = {k: room for k, room in enumerate(np.split(stacked, ends[:-1])) if small[k]}

    def moments(k: int, frame: pd.DataFrame) -> Partial:
        return Partial.of(encoders[k](frame), len(frame), encoders[k].clamped, in_memory[k], rooms.get(k))

    partials = []
    for k, part in enumerate(fold(tables, used, moments, operator.add)):
        if isinstance(tables[k], Summary):
            part = _from_summary(tables[k], used[k])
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


def _costs(encoders: Sequence[Encoder], partials: Sequence[Partial]) -> Counter[Name]:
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
    if not wanted.any():
        return {}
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
