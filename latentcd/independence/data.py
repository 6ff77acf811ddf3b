"""From `Experiment`s to a `Source`, through the same input checks as `latentcd.discover`."""

import operator
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..study.columns import Columns, assign_roles, is_categorical, titles
from ..study.experiment import KINDS, Experiment, Summary
from ..study.names import Names
from ..study.passes import first_rows, fold
from ..study.reduce import reduce_study
from .source import FEWEST_ROWS, Setting, Source, Tester
from .testers import ChiSquare, FisherZ

TestName = Literal["auto", "fisher-z", "chi-square"]

# The searches test every pair in every experiment, one at a time.
MOST_VARIABLES = 200
MOST_LEVELS = 20


def data_source(
    experiments: Sequence[Experiment], variables: Names, controls: Names, test: TestName
) -> Source:
    """Check the experiments, and prepare their tests."""
    columns = assign_roles(experiments, variables, controls, None, None)
    n = len(columns.variables)
    if n > MOST_VARIABLES:
        raise ValueError(
            f"There are {n:,} variables, and the limit of the search by independence tests is "
            f"{MOST_VARIABLES}. Choose fewer with `variables`, or use `latentcd.discover`."
        )
    coded = None
    if test == "chi-square" or (test == "auto" and _looks_categorical(experiments, columns)):
        experiments = coded = _coded(experiments, columns)
    study, labels = reduce_study(experiments, variables, controls)
    tester: Tester = FisherZ(study)
    if coded is not None:
        tester = ChiSquare([_complete(e, columns) for e in coded], n, len(columns.controls))
    settings = []
    for experiment, block, sample in zip(experiments, study.blocks, labels.experiments, strict=True):
        silent = (np.diag(block.scatter())[:n] == 0) | (block.n < FEWEST_ROWS)
        counts = {"rows": sample.used, "left_out": sample.left_out}
        quiet = frozenset(np.flatnonzero(silent).tolist())
        settings.append(
            Setting.of(experiment, labels.variables, sample.name, sample.action, silent=quiet, **counts)
        )
    passive = tuple(k for k, s in enumerate(settings) if not s.targets and study.design.has_means[k])
    return Source(labels.variables, tuple(settings), tester, passive)


def _looks_categorical(experiments: Sequence[Experiment], columns: Columns) -> bool:
    """Whether every column in use holds a few labels, or at most two numbers."""
    if any(isinstance(e.data, Summary) for e in experiments):
        return False
    heads = [first_rows(e.data, columns.used(tuple(e.instruments))) for e in experiments]
    for name in columns.used([column for e in experiments for column in e.instruments]):
        values = pd.concat([head[name] for head in heads if name in head], ignore_index=True)
        if values.nunique() > (MOST_LEVELS if is_categorical(values) else 2):
            return False
    return True


def _coded(experiments: Sequence[Experiment], columns: Columns) -> list[Experiment]:
    """The same experiments with each column's levels numbered from 0, and NaN where a value is missing."""
    for experiment, where in zip(experiments, titles(experiments), strict=True):
        if isinstance(experiment.data, Summary):
            raise ValueError(f"The chi-square test needs rows, but {where} is a covariance matrix.")
    used = [columns.used(tuple(e.instruments)) for e in experiments]
    chunks = fold([e.data for e in experiments], used, lambda k, frame: [frame[used[k]]], operator.add)
    tables = [pd.concat(parts or [pd.DataFrame(columns=used[k])]) for k, parts in enumerate(chunks)]
    stacked = pd.concat(tables, ignore_index=True)
    codes = {}
    for name, column in stacked.items():
        numbers, levels = pd.factorize(column)
        if len(levels) > MOST_LEVELS:
            raise ValueError(
                f"{name!r} takes {len(levels):,} values, and the chi-square test allows {MOST_LEVELS}. "
                "Group its values, leave it out of `variables`, or use test='fisher-z'."
            )
        codes[name] = np.where(numbers < 0, np.nan, numbers)
    frame, ends = pd.DataFrame(codes), np.cumsum([len(table) for table in tables])
    return [
        Experiment(
            frame.iloc[end - len(table) : end][names], name=e.name, **{k: getattr(e, k) for k in KINDS}
        )
        for e, table, names, end in zip(experiments, tables, used, ends, strict=True)
    ]


def _complete(experiment: Experiment, columns: Columns) -> Ints:
    names = [*columns.variables, *experiment.instruments, *columns.controls]
    return experiment.data[names].dropna().to_numpy(np.int64)
