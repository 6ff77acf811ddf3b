"""Parsed chunks kept in a temporary file, so that a long text file is parsed only once."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO, Any

import pandas as pd

from .table import Read, Table


class Spool:
    """One nameless file for all of a study's tables. The system removes it when it is closed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, table: Table, places: list[int], texts: list[int]) -> Table:
        """The same table, with the columns at `places` parsed now and read from this file later."""
        return replace(table, read=_Replay(self, self._append(table.read(places, texts)), table.read))

    def chunk(self, offset: int) -> pd.DataFrame:
        with self._lock:
            self._file.seek(offset)
            return pickle.load(self._file)

    def _append(self, chunks: Iterable[pd.DataFrame]) -> list[int]:
        offsets = []
        for chunk in chunks:
            offsets.append(self._file.seek(0, 2))
            pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)
        return offsets


@dataclass(frozen=True)
class _Replay:
    spool: Spool
    offsets: list[int]
    original: Read

    def __call__(self, places: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        return (self.spool.chunk(offset)[places] for offset in self.offsets)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot reach the nameless file, and so reads the original."""
        return partial, (self.original,)
