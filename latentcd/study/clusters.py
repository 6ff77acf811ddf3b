"""The rows that are not independent: clusters in one or two columns, or periods."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from ..arrays import Ints
from .dtypes import codes_in
from .moments import CovType
from .names import Name, Names, as_names


@dataclass(frozen=True)
class Dependence:
    """The options of `discover` that say which errors are correlated."""

    cov_type: CovType = "robust"
    clusters: tuple[Name, ...] = ()
    time: Name = None
    lags: int | None = None

    @classmethod
    def of(cls, cov_type: CovType, cluster: Names, time: Name, lags: int | None) -> "Dependence":
        """Refuse options that contradict one another. A `time` column implies ``"hac"``."""
        if cov_type not in ("robust", "classical", "hac"):
            raise ValueError(f"`cov_type` is 'robust', 'classical' or 'hac'; got {cov_type!r}.")
        if isinstance(cluster, pd.Series | np.ndarray) or len(clusters := as_names(cluster)) > 2:
            raise ValueError(
                f"`cluster` is the name of one column, or a list of two; got a {type(cluster).__name__} of "
                f"{len(list(cluster))}."  # type: ignore[arg-type]
            )
        if clusters and cov_type == "classical":
            raise ValueError(
                "Clustered errors are robust ones: leave `cov_type` out, or leave `cluster` out."
            )
        if time is None:
            if cov_type == "hac" or lags is not None:
                raise ValueError(
                    "HAC errors need `time`, the column of numbers or dates that orders the rows."
                )
            return cls(cov_type, clusters)
        if clusters or cov_type == "classical":
            other = "`cluster`" if clusters else "cov_type='classical'"
            raise ValueError(f"`time` asks for HAC errors, which exclude {other}. Leave one of them out.")
        if lags is not None and (isinstance(lags, bool) or not isinstance(lags, Integral) or lags < 0):
            raise ValueError(f"`lags` is a whole number of periods from 0; got {lags!r}.")
        return cls("hac", (), time, lags)

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.clusters if self.time is None else (self.time,)

    @property
    def cluster(self) -> Name:
        """None, the one cluster column, or the pair."""
        return self.clusters[0] if len(self.clusters) == 1 else self.clusters or None

    def lags_for(self, periods: int) -> int | None:
        """The lags of the kernel. By default it ends at 1.3 √T (Lazarus, Lewis, Stock and Watson 2018)."""
        if self.time is None:
            return None
        if self.lags is None:
            return min(math.ceil(1.3 * math.sqrt(periods)), periods) - 1
        if self.lags >= periods:
            raise ValueError(f"`lags` is {self.lags}, but {self.time!r} has only {periods:,} periods.")
        return int(self.lags)


@dataclass(frozen=True)
class Cells:
    """Numbers the values of one column, or the `pairs` of two: ``first * len(second's levels) + second``."""

    levels: dict[Name, pd.Index]
    pairs: pd.Index | None = None

    @classmethod
    def of(cls, levels: dict[Name, pd.Index], codes: list[Ints]) -> "Cells":
        """The cells that occur in some rows, whose `codes` are places among the `levels`."""
        if len(codes) == 1:
            return cls(levels)
        return cls(levels, pd.Index(pd.unique(codes[0] * len([*levels.values()][1]) + codes[1])))

    def __len__(self) -> int:
        return len([*self.levels.values()][-1] if self.pairs is None else self.pairs)

    def __call__(self, frame: pd.DataFrame) -> Ints:
        """Each row's cell, or -1."""
        first, *second = (codes_in(levels, frame[name]) for name, levels in self.levels.items())
        if self.pairs is None:
            return first
        pairs = first * len([*self.levels.values()][1]) + second[0]
        return self.pairs.get_indexer(np.where(second[0] < 0, -1, pairs))

    @property
    def ways(self) -> Ints | None:
        """`Study.ways`."""
        if self.pairs is None:
            return None
        return np.array(np.divmod(self.pairs.to_numpy(), len([*self.levels.values()][1])))
