"""One pass over the rows of every experiment, wherever they are: in memory, in a file or on a cluster."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any, TypeVar

import pandas as pd

from .experiment import is_dask
from .names import Name
from .tables import ChunkedTable

T = TypeVar("T")
# Given all partitions at once, Dask may read them all before it uses any. So they are sent in waves.
PARTITIONS_PER_THREAD = 4


def fold(
    tables: Sequence[Any],
    columns: Sequence[list[Name]],
    work: Callable[[int, pd.DataFrame], T],
    merge: Callable[[T, T], T],
) -> list[T | None]:
    """Apply ``work(k, chunk)`` to every chunk of every table k, and merge each table's results.

    ``columns[k]`` are those that the work needs. A table with no rows to read gives None.
    """
    totals: list[T | None] = [None] * len(tables)
    for source in (_in_memory, _chunked, _distributed):
        for k, part in source(tables, columns, work):
            so_far = totals[k]
            totals[k] = part if so_far is None else merge(so_far, part)
    return totals


def add_each(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """Two tuples of sums, added place by place."""
    return tuple(x + y for x, y in zip(a, b, strict=True))


def first_rows(table: Any, columns: list[Name]) -> pd.DataFrame:
    """Enough of a table to tell the types of its `columns`."""
    if isinstance(table, ChunkedTable):
        return next(iter(table.read(columns)), pd.DataFrame(columns=columns))
    if is_dask(table):
        return table[columns].partitions[0].compute()
    return table if isinstance(table, pd.DataFrame) else table.covariance


Work = Callable[[int, pd.DataFrame], Any]
Parts = Iterator[tuple[int, Any]]


def _in_memory(tables: Sequence[Any], columns: Sequence[list[Name]], work: Work) -> Parts:
    return ((k, work(k, table)) for k, table in enumerate(tables) if isinstance(table, pd.DataFrame))


def _chunked(tables: Sequence[Any], columns: Sequence[list[Name]], work: Work) -> Parts:
    sharing = defaultdict(list)
    for k, table in enumerate(tables):
        if isinstance(table, ChunkedTable):
            sharing[table.read, table.condition].append(k)
    for (read, condition), members in sharing.items():
        wanted = columns[members[0]]
        if len(members) > 1:
            wanted = list(dict.fromkeys(chain.from_iterable(columns[k] for k in members)))
        for chunk in read(wanted if condition is None else [*wanted, condition]):
            if condition is None:
                yield from ((k, work(k, chunk)) for k in members)
                continue
            places = chunk.groupby(condition, observed=True, sort=False).indices
            chunk = chunk.drop(columns=[condition])
            for k in members:
                yield from ((k, work(k, chunk.take(places[at]))) for at in tables[k].labels if at in places)


def _distributed(tables: Sequence[Any], columns: Sequence[list[Name]], work: Work) -> Parts:
    members = [k for k, table in enumerate(tables) if is_dask(table)]
    if not members:
        return
    import dask

    # Optimising each table's graph by itself would make tables cut from one file each read that file.
    alone = len(members) == 1
    parts = [tables[k][columns[k]].to_delayed(optimize_graph=alone) for k in members]

    def together(*chunks: pd.DataFrame | None) -> list[tuple[int, Any]]:
        return [(k, work(k, chunk)) for k, chunk in zip(members, chunks, strict=True) if chunk is not None]

    # The tables' n-th partitions go to one task, so that a shared partition is used up and then let go.
    task = dask.delayed(together, traverse=False)
    jobs = [task(*chunks) for chunks in zip_longest(*parts)]
    wave = PARTITIONS_PER_THREAD * _threads()
    for first in range(0, len(jobs), wave):
        for results in dask.compute(*jobs[first : first + wave]):
            yield from results


def _threads() -> int:
    """The threads of the current Dask cluster, or of this machine if there is none."""
    from dask.distributed import get_client

    try:
        return max(sum(get_client().nthreads().values()), 1)
    except ValueError:
        return os.cpu_count() or 1
