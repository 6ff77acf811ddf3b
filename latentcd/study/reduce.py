"""From experiments to a checked `Study`: roles, usable rows, moments and common units."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd

from . import checks
from .clusters import Dependence
from .columns import Columns, absent_variables, assign_roles, titles
from .design import Design
from .dtypes import is_categorical, is_date
from .encoding import Encoder, Term
from .exogenous import ExogenousBasis
from .experiment import Experiment, Summary
from .labels import Labels, Outlier, Sample
from .moments import CovType, Study
from .names import Name, Names, listed
from .outliers import find_outliers
from .reading import lost_rows, read_moments
from .redundant import MOST_NAMED
from .repeats import check_repeats
from .stored_types import telling_rows
from .units import standardise

Incomplete = Literal["drop", "keep"]


@dataclass(frozen=True, eq=False)
class Reduced:
    """A study with its names.

    `notes` are sentences for the summary on what could not be used. `identities` lists, in words, each set
    of columns that is tied by an exact linear equation.
    """

    study: Study
    labels: Labels
    tables: Sequence[Any]
    notes: tuple[str, ...] = ()
    identities: tuple[str, ...] = ()

    @cached_property
    def exogenous(self) -> ExogenousBasis:
        return ExogenousBasis(self.study)

    def outliers(self) -> list[Outlier]:
        """The gross outliers among the cells in use, found in one pass.

        Absorbed effects spread a wrong cell over the rows of its level, so there is then no search.
        """
        if (reading := self.study.reading) is None or reading.encoders[0].effects:
            return []
        return find_outliers(self.exogenous, reading, self.tables, self.labels.variables)


@dataclass(frozen=True)
class Declared:
    """Experiments whose roles were checked, and whose rows have not been read.

    `chosen` says that the user listed the variables. In `design`, a categorical instrument is still one.
    """

    experiments: Sequence[Experiment]
    columns: Columns
    design: Design
    chosen: bool

    @classmethod
    def of(
        cls,
        experiments: Experiment | Iterable[Experiment],
        variables: Names = None,
        controls: Names = (),
        cov_type: CovType = "robust",
        cluster: Names = None,
        weights: Name = None,
        time: Name = None,
        lags: int | None = None,
    ) -> "Declared":
        """The arguments are those of `discover`."""
        experiments, dependence = as_experiments(experiments), Dependence.of(cov_type, cluster, time, lags)
        columns = assign_roles(experiments, variables, controls, weights, dependence, may_lack=True)
        has_means = [not isinstance(e.data, Summary) or e.data.means is not None for e in experiments]
        design = Design.of(experiments, columns.variables, has_means)
        if design.unknown.all():
            raise ValueError(
                "Every experiment has unknown targets, so there is nothing to compare them with. "
                "Add a baseline experiment."
            )
        checks.check_means(design, titles(experiments))
        return cls(experiments, columns, design, variables is not None)

    @cached_property
    def _kinds(self) -> tuple[frozenset[Name], list[Name]]:
        """The controls and instruments that hold categories, and those that hold dates."""
        wanted = [(e.data, [*self.columns.controls, *e.instruments]) for e in self.experiments]
        heads = [(telling_rows(table, names), names) for table, names in wanted if names]
        categorical = frozenset(name for head, names in heads for name in names if is_categorical(head[name]))
        for table, names in wanted:
            if isinstance(table, Summary) and (labels := [name for name in names if name in categorical]):
                raise ValueError(f"{listed(labels)} is categorical, which a covariance matrix cannot be.")
        dates = (name for head, names in heads for name in names if is_date(head[name]))
        return categorical, [name for name in dict.fromkeys(dates) if name not in categorical]

    def encoders(self, incomplete: Incomplete, blanked: Sequence[Outlier] = ()) -> list[Encoder]:
        """How to read each experiment, before the levels of categories are known."""
        partial, design = incomplete == "keep", self.design
        columns = replace(self.columns, categorical=self._kinds[0])
        absent = absent_variables(self.experiments, columns.variables, allowed=partial)
        controls = tuple(Term(name, name) for name in columns.controls if name not in columns.categorical)
        return [
            Encoder(
                columns,
                tuple(e.instruments),
                where,
                controls,
                tuple(Term(name, name) for name in e.instruments),
                np.flatnonzero(design.randomized[k]),
                np.flatnonzero(design.clamped[k]),
                absent[k],
                [cell for cell in blanked if cell.experiment == k],
                partial,
            )
            for k, (e, where) in enumerate(zip(self.experiments, titles(self.experiments), strict=True))
        ]

    def reduce(
        self, incomplete: Incomplete = "drop", blanked: Sequence[Outlier] = (), identities: bool = False
    ) -> Reduced:
        """Read the rows, in which the `blanked` cells count as missing.

        With `identities`, a study of instruments alone may have variables that are tied by exact equations.

        Raises
        ------
        TooIncomplete
            If incomplete rows are to be kept, and cannot be.
        """
        experiments, where = self.experiments, titles(self.experiments)
        read = read_moments(
            [e.data for e in experiments], self.encoders(incomplete, blanked), self.design, self.chosen
        )
        check_repeats(read)
        encoders, partials, completions = read.encoders, read.partials, read.completions
        design = replace(
            self.design, instruments=tuple(map(Encoder.targets, encoders, self.design.instruments))
        )
        study = standardise(read, design)
        columns, names = encoders[0].columns, encoders[0].names()
        identities = identities and bool(design.pushed.any() and design.free.all())
        tied = checks.check_columns(study, names, where, identities)
        checks.check_contrasts(study.without(design.unknown), names, list(compress(where, ~design.unknown)))
        tied = list(dict.fromkeys(tied + checks.check_targets(study, encoders, identities)))
        samples = tuple(
            Sample(
                str(k + 1 if e.name is None else e.name),
                e.describe(),
                tuple(term.name for term in encoders[k].own),
                part.block.n,
                part.seen - part.block.n,
                max(completions[k].n_missing - len(encoders[k].blanked), 0) if k in completions else 0,
                tuple(compress(columns.variables, ~study.recorded[k])) if k in completions else (),
            )
            for k, (e, part) in enumerate(zip(experiments, partials, strict=True))
        )
        terms = dict.fromkeys(term for encoder in encoders for term in (*encoder.controls, *encoder.own))
        labels = Labels(
            columns.variables, columns.controls, columns.dependence.cluster, columns.weights, samples,
            tuple(blanked), columns.dependence.time, study.lags, tuple(columns.factors), read.singletons,
            () if study.ways is None else tuple((study.ways.max(1) + 1).tolist()),
            indicators=tuple(dict.fromkeys((t.name, t.column) for t in terms if t.level is not None)),
        )  # fmt: skip
        notes = [*read.notes, *(f"An exact linear equation ties {each}." for each in tied)]
        if dates := self._kinds[1]:
            notes.append(
                f"Dates enter as a linear trend: {listed(dates)}. For an effect of each date, declare the "
                "column as categorical."
            )
        if ranked := lost_rows(encoders, partials).most_common():
            shown = ", ".join(f"{name!r} ({rows:,})" for name, rows in ranked[:MOST_NAMED])
            more = f" and {len(ranked) - MOST_NAMED:,} more" * (len(ranked) > MOST_NAMED)
            notes.append(f"Rows left out, by the column that they lack: {shown}{more}.")
        return Reduced(study, labels, read.tables, tuple(notes), tuple(tied))


def reduce_study(
    experiments: Experiment | Iterable[Experiment],
    variables: Names = None,
    controls: Names = (),
    cov_type: CovType = "robust",
    cluster: Names = None,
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
