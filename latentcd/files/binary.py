"""Formats that store names and types: Parquet and Stata."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from .codes import distinct_labels
from .settings import Settings
from .spelling import as_text, folded
from .table import Table, label_of, require, rows_per_chunk

READ_BUFFER = 1 << 20  # bytes per Parquet column; without one a whole row group is held
PART = re.compile(r"part[-.]\d|[0-9a-f]{32}-\d")
UNNAMED_INDEX = ("__index_level_", "__null_dask_index")


def is_parquet_folder(path: Path) -> bool:
    """Whether a folder is one table in parts, as Arrow, Dask and Spark write it."""
    inside = [inner for inner in path.iterdir() if not inner.name.startswith((".", "_"))]
    return bool(inside) and all(
        "=" in inner.name and is_parquet_folder(inner)
        if inner.is_dir()
        else inner.suffix == ".parquet" and ("=" in path.name or PART.match(inner.name))
        for inner in inside
    )


def open_parquet(path: Path, settings: Settings) -> list[Table]:
    """One file, or a folder of parts, which may be partitioned as ``target=a/``."""
    parquet, datasets = (require(f"pyarrow.{name}", "parquet", path) for name in ("parquet", "dataset"))
    dataset = datasets.dataset(path, format="parquet", partitioning="hive" if path.is_dir() else None)
    # A column of lists or records, which has fields of its own, can play no part.
    plain = (column.name for column in dataset.schema if not column.type.num_fields)
    names = [name for name in plain if not name.startswith(UNNAMED_INDEX)]
    parts = [
        (part.path, datasets.get_partition_keys(part.partition_expression))
        for part in dataset.get_fragments()
    ]

    def read(places: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        wanted, row = [names[place] for place in places], 1
        for part, keys in parts:
            with parquet.ParquetFile(part, buffer_size=READ_BUFFER, pre_buffer=False) as file:
                stored = [name for name in wanted if name in file.schema_arrow.names]
                for batch in file.iter_batches(
                    rows_per_chunk(len(places)), columns=stored, use_threads=False
                ):
                    chunk = batch.to_pandas(ignore_metadata=True, use_threads=False)
                    # With a gap among them whole numbers become floats, in which long IDs run together.
                    for name in {names[place] for place in texts}.intersection(stored):
                        if (column := batch.column(name)).null_count:
                            chunk[name] = column.to_pandas(integer_object_nulls=True)
                    chunk.index = pd.RangeIndex(row, row := row + batch.num_rows)
                    for name in set(wanted) - set(stored):
                        chunk[name] = keys.get(name)
                    yield chunk[wanted].set_axis(places, axis=1)

    header = [as_text(name) for name in names]
    return [Table(path.name, label_of(path), header, read, dataset.count_rows(), settings.decimal)]


def open_stata(path: Path, settings: Settings) -> list[Table]:
    """Labelled values are read as their numbers, and as their labels only where labels are wanted.

    Dates are the numbers that Stata itself would compute with.
    """
    with pd.read_stata(path, iterator=True) as reader:
        sets, names = reader.value_labels(), list(reader.variable_labels())
        # pandas has no public way to ask which set of labels a column uses.
        labels = {place: sets[used] for place, used in enumerate(reader._lbllist) if used in sets}
    # A condition is what its label says. Elsewhere the code tells one town from another of the same name.
    condition = settings.condition and folded(settings.condition)

    def read(places: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        wanted, row = [names[place] for place in places], 1
        shown = {
            place: labels[place] if folded(names[place]) == condition else distinct_labels(labels[place])
            for place in labels.keys() & texts
        }
        with pd.read_stata(
            path,
            columns=wanted,
            convert_categoricals=False,
            convert_dates=False,
            chunksize=rows_per_chunk(len(names)),
        ) as chunks:
            for chunk in chunks:
                chunk.index, chunk.columns = pd.RangeIndex(row, row := row + len(chunk)), places
                for place, named in shown.items():
                    codes = chunk[place]
                    chunk[place] = codes.map(named).astype(object).where(codes.isin(named), codes)
                yield chunk

    rows = path.stat().st_size // (4 * len(names))  # a cell of Stata's default type takes four bytes
    return [Table(path.name, label_of(path), names, read, rows, settings.decimal, value_labels=labels)]
