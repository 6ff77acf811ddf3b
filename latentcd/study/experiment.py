"""One experiment: its data, and what was done to which variables."""

import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Final, Literal

import numpy as np
import pandas as pd

from .names import Name, Names, as_names, listed, suggestion
from .tables import ChunkedTable

Kind = Literal["randomized", "clamped", "shifted", "instruments"]
KINDS: tuple[Kind, ...] = ("randomized", "clamped", "shifted", "instruments")

# A covariance matrix typed to four decimals is this far from symmetric or positive, as a correlation.
TYPING_ERROR = 1e-4
# A description names so many sets of instruments with the same targets, and so many of each.
MOST_DESCRIBED = 4


class Unknown(Enum):
    """The type of `UNKNOWN`, the target of an experiment that acts on no known variable."""

    UNKNOWN = "?"

    def __repr__(self) -> str:
        return self.name


UNKNOWN: Final = Unknown.UNKNOWN


@dataclass(frozen=True)
class Summary:
    """A covariance matrix (divisor n - 1) with its number of rows, and the means if they are known."""

    covariance: pd.DataFrame
    n: int
    means: pd.Series | None

    @property
    def columns(self) -> pd.Index:
        return self.covariance.columns


@dataclass(frozen=True, eq=False)
class SamplingNoise:
    """What is known of the noise in counts: its `variances` by gene, and whether it has an unknown depth.

    Such a depth adds the same amount to every gene in a row.
    """

    variances: pd.Series
    unknown_depth: bool = False


class _Columns(tuple[Name, ...]):
    """Column names that keep their hash and their set: a screen has thousands in each experiment."""

    @cached_property
    def distinct(self) -> frozenset[Name]:
        return frozenset(self)

    @cached_property
    def _hash(self) -> int:
        return tuple.__hash__(self)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return _Columns, (tuple(self),)  # a text's hash differs from process to process


# By the identity of each Index that is alive, so that tables which share one share their names too.
_columns_of_index: dict[int, _Columns] = {}


def _columns(names: Any) -> _Columns:
    if not isinstance(names, pd.Index):
        return _Columns(pd.Index(names).tolist())
    if id(names) not in _columns_of_index:
        _columns_of_index[id(names)] = _Columns(names.tolist())
        weakref.finalize(names, _columns_of_index.pop, id(names), None)
    return _columns_of_index[id(names)]


class Experiment:
    """Data collected under one condition. With no targets it is a passive observation.

    Parameters
    ----------
    data
        A DataFrame, a 2-D array (its columns are then named 0, 1, ...), a Dask DataFrame or a
        `ChunkedTable`. It is never changed.
    randomized
        Variables set from outside, with spread. Their variation inside this experiment is used.
    clamped
        Variables held at one value, as in a knock-out. This experiment's mean is used.
    shifted
        Variables whose mechanism was changed throughout, as in a knock-down. This experiment's mean is used.
        `UNKNOWN` says that something was done, but to no known variable, as by a drug or the knock-out of a
        gene that was not measured. Only ``method="joint"`` learns from such an experiment.
    instruments
        Maps each measured column that pushes variables to its target, or to a list of targets.
    name
        What messages and summaries call this experiment.

    Attributes
    ----------
    sampling_noise
        For rows that `read_study` made of counts, what is known of their noise; else None.

    Examples
    --------
    >>> rows = pd.DataFrame({"x": [0.0, 1.0, 2.0], "y": [0.1, 0.4, 1.1]})
    >>> Experiment(rows, randomized="x")
    Experiment(randomized 'x')
    """

    def __init__(
        self,
        data: Any,
        *,
        randomized: Names = (),
        clamped: Names = (),
        shifted: Names = (),
        instruments: Mapping[Any, Names] | None = None,
        name: str | None = None,
    ) -> None:
        if instruments is not None and not isinstance(instruments, Mapping):
            raise ValueError("`instruments` maps each instrument's column to its target, as in {'z': 'x'}.")
        self.randomized = as_names(randomized)
        self.clamped = as_names(clamped)
        self.unknown = as_names(shifted) == (UNKNOWN,)
        self.shifted = () if self.unknown else as_names(shifted)
        self.instruments = {column: as_names(targets) for column, targets in (instruments or {}).items()}
        self.name = name
        self.data = _as_table(data)
        self.columns = _columns(self.data.columns)
        self.sampling_noise: SamplingNoise | None = None
        self._check_roles()

    @classmethod
    def from_covariance(
        cls,
        covariance: Any,
        n: int,
        *,
        means: Mapping[Any, float] | Sequence[float] | Any = None,
        **roles: Any,
    ) -> "Experiment":
        """An experiment known only by its covariance matrix (divisor n - 1) from `n` rows.

        `means` are needed where experiments are compared by their means: in clamped and shifted
        experiments and in their baseline. The other keywords are those of `Experiment`.
        """
        where = f"experiment {roles['name']!r}" if roles.get("name") else "the experiment"
        matrix = _as_covariance(covariance, where)
        if not (np.isfinite(n) and n >= 1 and n == int(n)):
            raise ValueError(f"`n` of {where} is the number of rows, a whole number from 1; got {n!r}.")
        return cls(Summary(matrix, int(n), _as_means(means, matrix.columns, where)), **roles)

    @property
    def targets(self) -> tuple[Name, ...]:
        """Every variable that was intervened on, in whatever way."""
        pushed = [target for targets in self.instruments.values() for target in targets]
        return as_names([*self.randomized, *self.clamped, *self.shifted, *pushed])

    def with_data(self, data: Any) -> "Experiment":
        """The same interventions, name and noise, with other data."""
        roles: dict[str, Any] = {kind: getattr(self, kind) for kind in KINDS}
        if self.unknown:
            roles["shifted"] = UNKNOWN
        other = Experiment(data, name=self.name, **roles)
        other.sampling_noise = self.sampling_noise
        return other

    def describe(self) -> str:
        """What was done, in words."""
        parts = [f"{kind} {listed(names)}" for kind in KINDS[:3] if (names := getattr(self, kind))]
        parts += ["shifted unknown targets"] * self.unknown
        alike: dict[tuple[Name, ...], list[Name]] = {}
        for column, targets in self.instruments.items():
            alike.setdefault(targets, []).append(column)
        for targets, columns in list(alike.items())[:MOST_DESCRIBED]:
            noun = "instrument" + "s" * (len(columns) > 1)
            parts.append(f"{noun} {listed(columns, MOST_DESCRIBED)} on {listed(targets)}")
        if rest := sum(map(len, list(alike.values())[MOST_DESCRIBED:])):
            parts.append(f"further instruments: {rest:,}")
        return "; ".join(parts) or "passive"

    def __repr__(self) -> str:
        return f"Experiment({'' if self.name is None else f'{self.name!r}: '}{self.describe()})"

    def _check_roles(self) -> None:
        where = "the experiment" if self.name is None else f"experiment {self.name!r}"
        columns = self.columns.distinct
        if len(columns) < len(self.columns):
            twice = [column for column, count in Counter(self.columns).items() if count > 1]
            raise ValueError(
                f"In {where}, more than one column is called {listed(twice)}. Rename or drop one."
            )
        if UNKNOWN in self.targets:
            raise ValueError(
                f"In {where}, UNKNOWN must stand alone, as in shifted=UNKNOWN. Every variable may then be a "
                "target, and the data show which."
            )
        for name in (*self.targets, *self.instruments):
            # A shift needs no reading of its target, which another experiment may supply.
            if name not in columns and name not in self.shifted:
                raise ValueError(
                    f"{name!r} is not a column of {where} ({self.describe()}). "
                    f"{suggestion(name, self.columns)}"
                )
        for column, targets in self.instruments.items():
            if not targets:
                raise ValueError(f"In {where}, the instrument {column!r} has no target.")
        roles = {
            "randomized": self.randomized,
            "clamped": self.clamped,
            "shifted": self.shifted,
            "an instrument": tuple(self.instruments),
            "an instrument's target": as_names(t for to in self.instruments.values() for t in to),
        }
        taken: dict[Name, str] = {}
        for role, names in roles.items():
            for name in names:
                if taken.setdefault(name, role) != role:
                    raise ValueError(
                        f"In {where}, {name!r} is both {taken[name]} and {role}. Give it one role."
                    )


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask collection, told without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


def _as_table(data: Any) -> Any:
    if isinstance(data, pd.DataFrame | Summary | ChunkedTable) or is_dask(data):
        return data
    if np.ndim(data) != 2:
        raise ValueError(
            "An experiment's data is a DataFrame or a 2-D array with a row per observation; "
            f"got a {type(data).__name__} with {np.ndim(data)} dimensions."
        )
    return pd.DataFrame(data, columns=getattr(data, "columns", None), copy=False)


def _as_covariance(covariance: Any, where: str) -> pd.DataFrame:
    matrix = pd.DataFrame(covariance, dtype=float, copy=True)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"The covariance matrix of {where} is not square: its shape is {matrix.shape}.")
    if set(matrix.index) == set(matrix.columns) and matrix.index.is_unique:
        matrix = matrix.loc[matrix.columns]
    elif not isinstance(matrix.index, pd.RangeIndex):
        raise ValueError(f"The covariance matrix of {where} needs the same names, once each, on both axes.")
    values = matrix.to_numpy()
    if (bad := ~np.isfinite(values).all(0)).any():
        raise ValueError(
            f"The covariance matrix of {where} lacks finite values for {listed(matrix.columns[bad])}."
        )
    spread = np.sqrt(abs(np.diag(values)))
    spread[spread == 0] = 1
    unit = values / np.outer(spread, spread)
    if (bad := (abs(unit - unit.T) > TYPING_ERROR).any(0)).any():
        raise ValueError(
            f"The covariance matrix of {where} is not symmetric in {listed(matrix.columns[bad])}."
        )
    roots, directions = np.linalg.eigh(unit)
    if roots[0] < -TYPING_ERROR:
        involved = listed(matrix.columns[abs(directions[:, 0]) > 0.1])
        raise ValueError(f"The covariance matrix of {where} is not positive semi-definite; check {involved}.")
    return pd.DataFrame((values + values.T) / 2, index=matrix.columns, columns=matrix.columns)


def _as_means(means: Any, columns: pd.Index, where: str) -> pd.Series | None:
    if means is None:
        return None
    if isinstance(means, Mapping | pd.Series):
        series = pd.Series(means, dtype=float).reindex(columns)
    elif len(means) == len(columns):
        series = pd.Series(means, index=columns, dtype=float, copy=True)
    else:
        raise ValueError(f"There are {len(means)} means for the {len(columns)} columns of {where}.")
    if (bad := ~np.isfinite(series)).any():
        raise ValueError(f"The means of {where} lack a finite value for {listed(columns[bad])}.")
    return series
