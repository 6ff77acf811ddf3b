"""AnnData files: cells by genes, often sparse, with the labels in ``obs``."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, Ints
from ..study.names import listed, suggestion, unused
from .settings import PAIRS, Settings
from .spelling import Spellings, as_text, folded
from .table import Table, label_of, require, rows_per_chunk

# A matrix that is not wanted whole is read in blocks of about this many stored values.
VALUES_PER_BLOCK = 8_000_000


@dataclass(frozen=True)
class Matrix:
    """The matrix at `key` in a file. `format` is "csr", "csc" or "dense", and `size` counts stored values."""

    path: Path
    key: str
    shape: tuple[int, int]
    format: str
    size: int

    @contextmanager
    def opened(self) -> Iterator[Any]:
        import anndata.io
        import h5py

        with h5py.File(self.path) as file:
            yield file[self.key] if self.format == "dense" else anndata.io.sparse_dataset(file[self.key])

    def blocks(self, whole: bool = False) -> Iterator[tuple[int, int, Any]]:
        """Each block's first row, its first column and its values. Blocks are cut as the matrix is stored."""
        length = self.shape[self.format == "csc"]
        step = max(length * VALUES_PER_BLOCK // max(self.size, 1), 1)
        with self.opened() as stored:
            if whole and self.format != "dense":
                yield 0, 0, sparse_array(stored.to_memory())
                return
            for start in range(0, length, step):
                if self.format == "csc":
                    yield 0, start, sparse_array(stored[:, start : start + step])
                else:
                    yield start, 0, sparse_array(stored[start : start + step])

    def first_values(self) -> Floats:
        """Some of the values that are stored first."""
        import h5py

        with h5py.File(self.path) as file:
            stored = file[self.key]
            return (
                stored[: rows_per_chunk(self.shape[1])] if self.format == "dense" else stored["data"][: 10**6]
            )

    def column_sums(self) -> Floats:
        sums = np.zeros(self.shape[1])
        for _, column, block in self.blocks():
            sums[column : column + block.shape[1]] += block.sum(0)
        return sums


def sparse_array(block: Any) -> Any:
    """A sparse matrix as a sparse array with sorted, distinct entries. A dense one stays as it is."""
    if not sparse.issparse(block):
        return block
    block = (sparse.csc_array if block.format == "csc" else sparse.csr_array)(block)
    block.sum_duplicates()
    return block


@dataclass(frozen=True, eq=False, kw_only=True)
class AnnDataTable(Table):
    """The genes, then the columns of ``obs``. `var` has the genes' other names."""

    matrix: Matrix
    var: pd.DataFrame


def open_h5ad(path: Path, settings: Settings) -> list[Table]:
    """Only the genes that are asked for are ever made dense."""
    anndata, h5py = require("anndata.io", "anndata", path), require("h5py", "anndata", path)
    with h5py.File(path) as file:
        layers = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in file.get("layers", ())}
        layers = {name: key for name, key in layers.items() if key in file}
        layer = settings.layer or "X"
        if layer not in layers:
            raise ValueError(f"{path.name} has no `layer` {layer!r}. {suggestion(layer, layers)}")
        var = anndata.read_elem(file["raw/var" if layers[layer] == "raw/X" else "var"])
        obs, stored, count = anndata.read_elem(file["obs"]), file[layers[layer]], len(var)
        if isinstance(stored, h5py.Group):
            form, size = anndata.sparse_dataset(stored).format, stored["data"].size
        else:
            form, size = "dense", stored.size
    matrix = Matrix(path, layers[layer], (len(obs), count), form, int(size))
    header = [as_text(name) for name in (*var.index, *obs.columns)]
    obs = obs.set_axis(range(count, len(header)), axis=1).set_axis(pd.RangeIndex(1, len(obs) + 1))

    def read(places: list[int], _: list[int]) -> Iterator[pd.DataFrame]:
        chosen = [place for place in places if place < count]
        rest = obs[[place for place in places if place >= count]]
        if not chosen:
            yield rest
            return
        with matrix.opened() as stored:
            step, columns = rows_per_chunk(count // 4), np.array(chosen)
            if form == "csc":
                stored, columns = stored[:, columns].tocsr(), np.arange(len(columns))
            for start in range(0, len(obs), step):
                values, labels = stored[start : start + step][:, columns], rest.iloc[start : start + step]
                dense = pd.DataFrame(
                    values.toarray() if sparse.issparse(values) else values, labels.index, chosen
                )
                yield pd.concat([dense, labels], axis=1)[places]

    described = (path.name, label_of(path), header, read, len(obs), settings.decimal, count)
    return [AnnDataTable(*described, matrix=matrix, var=var)]


def with_gene_names(tables: Sequence[Table], settings: Settings, notes: list[str]) -> list[Table]:
    """The tables, with the genes of AnnData files called as the labels and the settings call them.

    A column of ``var`` replaces its index if it holds more of those names than the index does.
    """
    files = [table for table in tables if isinstance(table, AnnDataTable)]
    if not files:
        return list(tables)
    used = _names_in_use(files, settings)
    return [_renamed(table, used, notes) if table in files else table for table in tables]


def _names_in_use(tables: Sequence[AnnDataTable], settings: Settings) -> set[str]:
    labels = {table.label for table in tables if settings.condition is None}
    for table in tables:
        own = table.columns[table.measured :]
        if settings.condition is not None and (name := Spellings(own).find(settings.condition)):
            place = len(table.var) + own.index(name)
            labels.update(map(as_text, next(table.read([place], [place]))[place].unique()))
    names = {*labels, *(piece for label in labels for piece in label.split("+"))}
    names.update(settings.variables, settings.readouts, settings.randomized, *settings.instruments.values())
    for done in settings.conditions.values():
        names.update(*(targets for kind, targets in done.items() if kind != "instruments"))
    names.update(*(group for key in ("tiers", *PAIRS) for group in settings.knowledge.get(key, ())))
    return {folded(name) for name in names} - {"", *map(folded, settings.baseline)}


def _renamed(table: AnnDataTable, used: set[str], notes: list[str]) -> AnnDataTable:
    identifiers = list(table.columns[: table.measured])
    names, source = identifiers, None
    most = len(used.intersection(map(folded, names)))
    for column, values in table.var.items():
        if values.dtype.kind in "OSU":
            texts = [as_text(value) for value in values]
            if (count := len(used.intersection(map(folded, texts)))) > most:
                most, source = count, column
                names = [text or other for text, other in zip(texts, identifiers, strict=True)]
    if source is not None:
        notes.append(f"The genes of {table.where} are named by the column {source!r} of var.")
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        order: Ints = np.arange(len(names))
        if used.intersection(map(folded, shared)):
            order = np.argsort(-table.matrix.column_sums(), kind="stable")
        names = _told_apart(names, identifiers, order)
        notes.append(
            f"Several genes of {table.where} have one name, and were told apart by a suffix: "
            f"{listed(shared)}. Where a label or a setting uses such a name, it means the most expressed one."
        )
    return replace(table, columns=[*names, *table.columns[table.measured :]])


def _told_apart(names: list[str], identifiers: list[str], order: Ints) -> list[str]:
    """Of genes with one name, the first in `order` keeps it. The others add their identifier or a number."""
    distinct, taken, seen = list(names), set(names), set()
    for place in order.tolist():
        name, identifier = names[place], identifiers[place]
        if name in seen:
            distinct[place] = unused(name if identifier == name else f"{name} ({identifier})", taken)
            taken.add(distinct[place])
        seen.add(name)
    return distinct
