"""Which column plays which role, and how a table's rows become numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from .experiment import Experiment, Summary
from .names import Name, Names, as_names, listed, suggestion

MOST_VARIABLES = 5000
MOST_CONTROLS = 2000
LEAVE_OUT = "To leave it out, list the other columns in `variables`."


@dataclass(frozen=True)
class Columns:
    """The roles of the columns. `levels` lists the values of each categorical control."""

    variables: tuple[Name, ...]
    controls: tuple[Name, ...]
    cluster: Name
    weights: Name
    levels: dict[Name, pd.Index] = field(default_factory=dict)
    clusters: pd.Index | None = None

    def used(self, instruments: Sequence[Name]) -> list[Name]:
        """The columns that a row must have in order to count."""
        extra = [name for name in (self.cluster, self.weights) if name is not None]
        return list(dict.fromkeys([*self.variables, *self.controls, *instruments, *extra]))

    def numeric(self, instruments: Sequence[Name]) -> list[Name]:
        """The columns that hold numbers, in the order of a block."""
        return [*self.variables, *(name for name in self.controls if name not in self.levels), *instruments]

    def regressors(self) -> list[Name]:
        """The controls as they enter a block: numbers, then an indicator for each level but the first."""
        indicators = [f"{name}={level}" for name, levels in self.levels.items() for level in levels[1:]]
        return [*(name for name in self.controls if name not in self.levels), *indicators]


def titles(experiments: Sequence[Experiment]) -> list[str]:
    """How messages refer to each experiment."""
    return [
        f"experiment {k + 1} ({e.describe()})" if e.name is None else f"experiment {e.name!r}"
        for k, e in enumerate(experiments)
    ]


def assign_roles(
    experiments: Sequence[Experiment], variables: Names, controls: Names, cluster: Name, weights: Name
) -> Columns:
    """Check the roles against every experiment's columns. `variables` defaults to all with no other role."""
    for keyword, name in (("cluster", cluster), ("weights", weights)):
        if name is not None and np.ndim(np.asarray(name, object)) > 0:
            raise ValueError(f"`{keyword}` is the name of one column; got a {type(name).__name__}.")
    roles = {
        "an instrument": as_names(column for e in experiments for column in e.instruments),
        "the weights": as_names(weights),
        "a control": as_names(controls),
        "the cluster": () if cluster in as_names(controls) else as_names(cluster),
    }
    if variables is None:
        taken = {name for names in roles.values() for name in names}
        layouts = dict.fromkeys(e.columns for e in experiments)
        variables = [name for layout in layouts for name in layout if name not in taken]
    columns = Columns(as_names(variables), as_names(controls), cluster, weights)
    _check_size(len(columns.variables))
    role_of: dict[Name, str] = {}
    for role, names in {"a variable": columns.variables, **roles}.items():
        for name in names:
            if role_of.setdefault(name, role) != role:
                raise ValueError(f"{name!r} is both {role_of[name]} and {role}. Give it one role.")
    needed, checked = columns.used(()), set()
    for experiment, where in zip(experiments, titles(experiments), strict=True):
        for target in experiment.targets:
            if role_of.get(target) != "a variable":
                raise ValueError(
                    f"{target!r} is a target of {where} but "
                    f"{role_of.get(target, 'not among the variables')}. "
                    "Make it a variable, or leave that experiment out."
                )
        if isinstance(experiment.data, Summary) and (cluster is not None or weights is not None):
            raise ValueError(f"Clusters and weights need rows, but {where} is a covariance matrix.")
        if experiment.columns not in checked:
            checked.add(experiment.columns)
            present = set(experiment.columns)
            for name in (name for name in needed if name not in present):
                advice = f" {LEAVE_OUT}" if name in columns.variables else ""
                raise ValueError(
                    f"{name!r} is {role_of[name]}, but not a column of {where}. "
                    f"{suggestion(name, experiment.columns)}{advice}"
                )
    return columns


def _check_size(n_variables: int) -> None:
    if n_variables < 2:
        raise ValueError(f"At least 2 variables are needed; there are {n_variables}.")
    if n_variables > MOST_VARIABLES:
        raise ValueError(
            f"There are {n_variables:,} variables, and the limit is {MOST_VARIABLES:,}. "
            "Choose fewer with `variables`, for instance those that were intervened on."
        )


def is_categorical(column: pd.Series) -> bool:
    """Whether a control holds labels and not numbers."""
    numbers = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
    return pd.api.types.infer_dtype(column) not in numbers


@dataclass(frozen=True)
class Encoder:
    """Turns one experiment's rows into a block's columns, leaving out incomplete rows."""

    columns: Columns
    instruments: tuple[Name, ...]
    where: str

    def __call__(self, frame: pd.DataFrame) -> tuple[Floats, Floats | None, Ints | None, Ints]:
        """The values (perhaps a view of `frame`), weights, clusters, and empty cells per used column."""
        columns = self.columns
        values = self._numbers(frame, columns.numeric(self.instruments))
        weights = None if columns.weights is None else self._numbers(frame, [columns.weights])[:, 0]
        codes = [levels.get_indexer(frame[name]) for name, levels in columns.levels.items()]
        clusters = None if columns.clusters is None else columns.clusters.get_indexer(frame[columns.cluster])
        keep = np.isfinite(values @ np.ones(values.shape[1]))
        for labelled in (*codes, clusters):
            keep &= labelled is None or labelled >= 0
        if weights is not None:
            if (weights < 0).any() or np.isinf(weights).any():
                raise ValueError(f"The weights {columns.weights!r} are negative or infinite in {self.where}.")
            keep &= weights > 0
        missing = np.zeros(1, int)
        if not keep.all():
            if (infinite := np.isinf(values[~keep]).any(0)).any():
                names = [columns.numeric(self.instruments)[i] for i in np.flatnonzero(infinite)]
                raise ValueError(
                    f"{listed(names)} has infinite values in {self.where}. "
                    "Correct them, or mark them as missing (NaN) to leave their rows out."
                )
            missing = frame.loc[~keep, columns.used(self.instruments)].isna().sum().to_numpy()
            values, codes = values[keep], [code[keep] for code in codes]
            weights, clusters = (None if part is None else part[keep] for part in (weights, clusters))
        if codes:
            split = values.shape[1] - len(self.instruments)
            sizes = map(len, columns.levels.values())
            indicators = [
                code[:, None] == np.arange(1, size) for code, size in zip(codes, sizes, strict=True)
            ]
            values = np.hstack([values[:, :split], *indicators, values[:, split:]])
        return values, weights, clusters, missing

    def _numbers(self, frame: pd.DataFrame, names: list[Name]) -> Floats:
        if frame.columns.tolist() != names:
            frame = frame.iloc[:, frame.columns.get_indexer(pd.Index(names, tupleize_cols=False))]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(frame.dtypes.tolist())):
            return frame.to_numpy(float)
        return np.column_stack([self._column(name, column) for name, column in frame.items()])

    def _column(self, name: Name, column: pd.Series) -> Floats:
        if column.dtype.kind in "fiub":
            return column.to_numpy(float, na_value=np.nan)
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        wrong = column[numbers.isna() & column.notna()] if column.dtype.kind == "O" else column
        if len(wrong):
            advice = (
                f"{LEAVE_OUT} To adjust for it, name it in `controls`."
                if name in self.columns.variables
                else "Code it as numbers, with one 0/1 column per category if it has categories."
            )
            raise ValueError(f"{name!r} is not numeric in {self.where}: it holds {wrong.iloc[0]!r}. {advice}")
        return numbers.to_numpy(float, na_value=np.nan)
