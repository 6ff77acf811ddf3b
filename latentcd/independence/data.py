"""From `Experiment`s to a `Source`, through the same input checks as `latentcd.discover`."""

import operator
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..study.columns import Columns, assign_roles, titles
from ..study.dtypes import is_categorical
from ..study.experiment import Experiment, Summary
from ..study.names import Names
from ..study.passes import first_rows, fold
from ..study.reduce import reduce_study
from .source import FEWEST_ROWS, Setting, Source, Tester
from .testers import ChiSquare, FisherZ

TestName = Literal["auto", "fisher-z", "chi-square"]

# causal-learn's PC looks each pair up in a list of pairs, so its time grows with the fourth power of N.
MOST_VARIABLES = 100
MOST_LEVELS = 20


def data_source(
    experiments: Sequence[Experiment],
    variables: Names,
    controls: Names,
    test: TestName,
    unfinished: bool = False,
) -> Source:
    """Check the experiments, and prepare their tests.

    In an `unfinished` study a rare category may not have occurred yet, so a constant column is not refused.
    """
    columns = assign_roles(experiments, variables, controls)
    n = len(columns.variables)
    if n > MOST_VARIABLES:
        raise ValueError(
            f"There are {n:,} variables, and the limit of the search by independence tests is "
            f"{MOST_VARIABLES}. Choose fewer with `variables`, or use `latentcd.discover`."
        )
    tester: Tester
    if test == "chi-square" or (test == "auto" and _looks_categorical(experiments, columns)):
        coded = _coded(experiments, columns)
        tables = [_complete(experiment, columns) for experiment in coded]
        if not (unfinished and all(map(len, tables))):
            reduce_study(coded, columns.variables, controls)
        tester, has_means = ChiSquare(tables, n, len(columns.controls)), [True] * len(tables)
        sizes = [(len(table), len(e.data) - len(table)) for table, e in zip(tables, coded, strict=True)]
        spreads = [np.ptp(table[:, :n], axis=0) for table in tables]
    else:
        study, labels = reduce_study(experiments, variables, controls)
        for e, sample in zip(experiments, labels.experiments, strict=True):
            for name in (name for name in e.instruments if name not in sample.instruments):
                raise ValueError(
                    f"The instrument {name!r} is categorical or redundant, and this test takes neither. "
                    "Give it as 0/1 columns, or leave it out."
                )
        tester, has_means = FisherZ(study), study.design.has_means.tolist()
        sizes = [(sample.used, sample.left_out) for sample in labels.experiments]
        spreads = [np.diag(block.scatter())[:n] for block in study.blocks]
    settings = []
    for k, (e, (rows, left_out), spread) in enumerate(zip(experiments, sizes, spreads, strict=True)):
        silent = frozenset(np.flatnonzero((spread == 0) | (rows < FEWEST_ROWS)).tolist())
        settings.append(
            Setting.of(e, columns.variables, k, e.describe(), silent, rows=rows, left_out=left_out)
        )
    passive = tuple(
        k for k, setting in enumerate(settings) if has_means[k] and not (setting.targets or setting.unknown)
    )
    return Source(columns.variables, tuple(settings), tester, passive)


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
        e.with_data(frame.iloc[end - len(table) : end][names])
        for e, table, names, end in zip(experiments, tables, used, ends, strict=True)
    ]


def _complete(experiment: Experiment, columns: Columns) -> Ints:
    names = [*columns.variables, *experiment.instruments, *columns.controls]
    return experiment.data[names].dropna().to_numpy(np.int64)
