"""The user's names for the parts of a study, and what became of its rows and cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Ints, Mask
from .names import Name


@dataclass(frozen=True)
class Sample:
    """One experiment as it was understood, without its data.

    `used` and `left_out` count rows. `absent` names the variables that it has no values of, and `missing`
    counts the empty cells of the others in the rows used, without the outliers.
    """

    name: str
    action: str
    instruments: tuple[Name, ...]
    used: int
    left_out: int
    missing: int = 0
    absent: tuple[Name, ...] = ()


@dataclass(frozen=True)
class Outlier:
    """A cell that is impossible given the rest of its row.

    `experiment` is a place in `Labels.experiments`. `row` is the row's label in the table's index, or its
    number in the file.
    """

    experiment: int
    row: Name
    column: Name
    value: float


@dataclass(frozen=True)
class Labels:
    """The user's names for the parts of a `Study`. The `outliers` were treated as missing.

    `cluster` is a name, or a tuple of two whose numbers of clusters are `two_way`. `time` and `lags` are
    those of HAC errors. `factors` are the categorical controls, and `singletons` counts the rows left out for
    being alone in one of their levels. `indicators` pairs each 0/1 column that stood for a level of a control
    or an instrument with the column that it came from.
    """

    variables: tuple[Name, ...]
    controls: tuple[Name, ...]
    cluster: Name
    weights: Name
    experiments: tuple[Sample, ...]
    outliers: tuple[Outlier, ...] = ()
    time: Name = None
    lags: int | None = None
    factors: tuple[Name, ...] = ()
    singletons: int = 0
    two_way: tuple[int, ...] = ()
    indicators: tuple[tuple[Name, Name], ...] = ()

    def describe(self, cell: Outlier) -> str:
        """A cell's value and place, in words."""
        where = f"row {cell.row!r} of experiment {self.experiments[cell.experiment].name!r}"
        return f"{cell.column!r} = {cell.value:.6g} in {where}"


def replicate_groups(samples: Sequence[Sample], unknown: Mask, perturbations: Sequence[str]) -> Ints:
    """A number for each experiment, shared by those with the same label, or else the same known action."""
    labels = perturbations or [each.action + f" {k}" * bool(unknown[k]) for k, each in enumerate(samples)]
    return pd.factorize(pd.Series(labels))[0]


def row_label(label: Name) -> Name:
    """A label of a table's index as text, a number or a tuple of them, which can be saved."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, tuple):
        return tuple(map(row_label, label))
    return label if isinstance(label, str | int | float) and label == label else str(label)
