"""A screen's cells, read once: the genes as one matrix, sparse where it can be, and the rest as a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, Ints
from ..study.counts import Expression
from .h5ad import AnnDataTable
from .rows import EXPERIMENT, Rows
from .table import Table

# So many values are checked at a time, which keeps the check's own arrays in the processor's cache.
CHECKED_AT_ONCE = 1 << 17


class NotCounts(ValueError):
    """A value is negative, fractional or infinite."""


@dataclass(frozen=True)
class Cells:
    """All the rows of a study's tables.

    Attributes
    ----------
    genes, expression
        The names and the values. Of counts that show their own depth, there may be more than were chosen.
    rest, labels, tables
        The other columns in use, indexed by the rows' numbers in their files; each row's label; and the
        number of its table.
    totals
        For counts, each cell's sum over all the genes of an AnnData file, or over those read from another.
    """

    genes: list[str]
    expression: Expression
    rest: pd.DataFrame
    labels: pd.Categorical
    tables: Ints
    totals: Floats | None

    @classmethod
    def read(
        cls, rows: Rows, labels: Sequence[str], genes: Sequence[str], others: Sequence[str], counts: bool
    ) -> "Cells":
        """`labels` are all that the `condition` column holds.

        Raises
        ------
        NotCounts
            If the genes were to hold `counts`, and do not.
        """
        rows = replace(rows, experiments={label: k for k, label in enumerate(labels)})
        parts = [_read(replace(rows, tables=[table]), genes, others, counts) for table in rows.tables]
        matrices, places, rests, totals = zip(*parts, strict=True)
        if len(parts) == 1:
            expression = Expression(matrices[0], places[0])
        else:
            chosen = [matrix[:, own] for matrix, own in zip(matrices, places, strict=True)]
            expression = Expression(_stacked(chosen), np.arange(len(genes)))
        rest, tables = pd.concat(rests), np.repeat(np.arange(len(rests)), list(map(len, rests)))
        if rows.condition is None:
            named = pd.Categorical([table.label for table in rows.tables]).take(tables)
        else:
            named = pd.Categorical.from_codes(rest.pop(EXPERIMENT), pd.Index(labels))
        return cls(list(genes), expression, rest, named, tables, np.concatenate(totals) if counts else None)


def first_not_a_count(values: Floats) -> int | None:
    """The flat place of the first value that is neither a whole number from zero nor missing.

    >>> first_not_a_count(np.array([0, 3, np.nan, 2.5])), first_not_a_count(np.array([1, 0]))
    (3, None)
    """
    flat = values.ravel()
    for start in range(0, flat.size, CHECKED_AT_ONCE):
        part = flat[start : start + CHECKED_AT_ONCE]
        wrong = part < 0
        if part.dtype.kind == "f":
            wrong |= (part > np.floor(part)) | (part == np.inf)
        if wrong.any():
            return start + int(wrong.argmax())
    return None


def _read(
    rows: Rows, genes: Sequence[str], others: Sequence[str], counts: bool
) -> tuple[Any, Ints, pd.DataFrame, Floats]:
    """One table's matrix, the places of the genes in it, its other columns, and the sums of its counts."""
    (table,) = rows.tables
    if isinstance(table, AnnDataTable) and {"*", *genes}.isdisjoint((*rows.logged, *rows.missing)):
        places = np.array([rows.headers.place(table, name) for name in genes])
        matrix, places, totals = _from_anndata(table, places, counts)
        return matrix, places, pd.concat(rows(others)), totals
    if counts:
        rows = replace(
            rows, variables=frozenset()
        )  # a gene that a table lacks would be missed in its library
    blocks, rests = [], []
    for chunk in rows([*genes, *others]):
        values = chunk[list(genes)].to_numpy()
        if counts:
            values = _as_counts(values, table, lambda row, gene: (chunk.index[row], genes[gene]))  # noqa: B023
        blocks.append(values)
        rests.append(chunk.drop(columns=list(genes)))
    if not blocks:
        raise ValueError(f"There are no rows in {table.where}.")
    matrix = _stacked(blocks)
    return matrix, np.arange(len(genes)), pd.concat(rests), _sums(matrix) if counts else np.zeros(0)


def _from_anndata(table: AnnDataTable, places: Ints, counts: bool) -> tuple[Any, Ints, Floats]:
    """All genes are kept if most are wanted, since leaving some out would copy the rest."""
    stored = table.matrix
    whole = 2 * len(places) > stored.shape[1]
    kept = np.arange(stored.shape[1]) if whole else np.sort(places)
    totals, blocks = np.zeros(stored.shape[0]), []
    for top, left, block in stored.blocks(whole):
        if counts:
            block = _as_counts(block, table, lambda row, gene: (top + row + 1, table.columns[left + gene]))  # noqa: B023
            totals[top : top + block.shape[0]] += _sums(block)
        elif stored.format == "dense" and 3 * np.count_nonzero(block) < block.size:
            block = _as_sparse(block)
        blocks.append(
            block if whole else block[:, kept[(kept >= left) & (kept < left + block.shape[1])] - left]
        )
    del block
    matrix = _stacked(blocks, by_columns=stored.format == "csc")
    return (
        matrix.astype(np.result_type(matrix.dtype, np.float32), copy=False),
        np.searchsorted(kept, places),
        totals,
    )


def _as_counts(block: Any, table: Table, where: Callable[[int, int], tuple[Any, str]]) -> Any:
    """A block as a sparse array of single precision. ``where(row, column)`` names a cell for a refusal."""
    block = block if sparse.issparse(block) else _as_sparse(block)
    if (at := first_not_a_count(block.data)) is not None:
        entries = block.tocoo()
        row, gene = where(int(entries.row[at]), int(entries.col[at]))
        raise NotCounts(
            f"{gene!r} is {entries.data[at]:.10g} in row {row} of {table.where}, and a count is a whole "
            "number from 0. If that column is no gene, name it in `ignore` or `controls`. If the values are "
            "already normalised, leave out `counts` and `library_size`"
            + (", or name the `layer` that has the counts." if isinstance(table, AnnDataTable) else ".")
        )
    block.data = block.data.astype(np.float32, copy=False)
    return block


def _as_sparse(values: Floats) -> Any:
    """Several times quicker than SciPy's conversion, which goes through a list of coordinates."""
    values = np.ascontiguousarray(values)
    stored = np.flatnonzero(values != 0)
    bounds = np.searchsorted(stored, np.arange(len(values) + 1) * values.shape[1]).astype(np.int32)
    columns = stored.astype(np.int32) % np.int32(values.shape[1])
    return sparse.csr_array((values.ravel()[stored], columns, bounds), values.shape)


def _sums(counts: Any) -> Floats:
    sums = counts @ np.ones(counts.shape[1], counts.dtype)
    if np.isnan(sums).any():
        counts = counts.copy()
        counts.data[np.isnan(counts.data)] = 0
        return _sums(counts)
    return sums.astype(float)


def _stacked(blocks: list[Any], by_columns: bool = False) -> Any:
    """One CSR array, or one dense array if every block is dense."""
    if not any(map(sparse.issparse, blocks)):
        return blocks[0] if len(blocks) == 1 else np.vstack(blocks)
    if len(blocks) == 1:
        return blocks[0].tocsr()
    return sparse.hstack(blocks).tocsr() if by_columns else sparse.vstack(list(map(sparse.csr_array, blocks)))
