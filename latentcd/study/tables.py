"""Tables that are read piece by piece, and so need not fit in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from .names import Name, Names, as_names


@dataclass(frozen=True)
class ChunkedTable:
    """A table that can be read again and again, in chunks of rows.

    Parameters
    ----------
    columns
        The names of its columns.
    read
        Given the columns that are wanted, yields the whole table as DataFrames that hold at least those.

    Examples
    --------
    >>> frame = pd.DataFrame({"x": [1.0, 2.0], "arm": ["a", "b"]})
    >>> table = ChunkedTable(["x", "arm"], lambda columns: [frame[columns]])
    >>> table.where("arm", "a").columns
    ('x',)
    """

    columns: Sequence[Name]
    read: Callable[[list[Name]], Iterable[pd.DataFrame]]
    condition: Name = None
    labels: tuple[Name, ...] = ()

    def where(self, condition: Name, labels: Names) -> "ChunkedTable":
        """The rows whose `condition` column holds one of `labels`, without that column.

        Experiments cut from one table in this way share each pass over it.
        """
        if self.condition is not None:
            raise ValueError(f"This table is already cut by {self.condition!r}; cut the whole table instead.")
        rest = tuple(column for column in self.columns if column != condition)
        return replace(self, columns=rest, condition=condition, labels=as_names(labels))
