"""What every format's reader returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

CELLS_PER_CHUNK = 2_000_000
FEWEST_ROWS_PER_CHUNK = 100

Read = Callable[[list[int], list[int]], Iterator[pd.DataFrame]]


@dataclass(frozen=True, eq=False)
class Table:
    """A file or a sheet whose header has been read.

    Attributes
    ----------
    where, label
        What messages call it, and the condition that it stands for if no column gives one.
    columns
        The header, in which names may repeat or be empty.
    read
        ``read(places, texts)`` yields the columns at `places`, of which those at `texts` hold labels.
        Each chunk's columns are those places, and its index counts rows as the user sees them.
    rows
        About how many there are.
    decimal
        The decimal mark of numbers that are stored as text; None if nothing in the file tells.
    measured
        How many leading columns are variables unless others are chosen; None for all.
    is_text
        Whether each pass must parse it, which is slow.
    value_labels
        For the columns at some places, the labels of their numbers, which stand for them in `texts`.
    notes
        What was left out in reading, added as it is met.
    """

    where: str
    label: str
    columns: Sequence[str]
    read: Read
    rows: int
    decimal: str | None
    measured: int | None = None
    is_text: bool = False
    value_labels: Mapping[int, Mapping[float, str]] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def held(self, places: list[int], texts: list[int]) -> "Table":
        """The same table with the columns at `places` read once and kept."""
        chunks = list(self.read(places, texts))
        return replace(self, read=lambda wanted, _: (chunk[wanted] for chunk in chunks))

    def with_progress(self) -> "Table":
        """The same table, with a progress bar for any pass over it that takes more than a second."""

        def read(places: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
            with tqdm(
                desc=self.where, total=self.rows, unit=" rows", unit_scale=True, delay=1, leave=False
            ) as bar:
                for chunk in self.read(places, texts):
                    bar.update(len(chunk))
                    yield chunk

        return replace(self, read=read)


def rows_per_chunk(width: int) -> int:
    return max(CELLS_PER_CHUNK // max(width, 4), FEWEST_ROWS_PER_CHUNK)


def label_of(path: Path) -> str:
    """The condition that a file's name stands for.

    >>> label_of(Path("in/8. pma.csv.gz"))
    '8. pma'
    """
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem.strip()


def require(module: str, extra: str, path: Path) -> Any:
    """Import an optional reader, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise ImportError(
            f"Reading {path.name} needs {package}. Install it with: pip install {package}  "
            f'(or, in a clone of latentcd: pip install ".[{extra}]")'
        ) from error
