r"""Counts of genes in cells, held sparse, and the values that are made of them.

A count y in a cell whose library is s times the median one becomes :math:`z = \log(1 + y / s)`. This is close
to linear in a small count, so that a gene's mean hardly depends on depth, and close to the log rate for a
large one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, Ints, Mask
from .experiment import Experiment
from .names import Name

# The control that is added for what normalising leaves of the dependence on depth.
DEPTH = "log library size"
# Fewer genes cannot show depth: those that are not linked need not be the largest group that agrees.
FEWEST_GENES = 5
MOST_ROWS_PER_CHUNK = 2000
MOST_VALUES_PER_CHUNK = 8_000_000
# If a condition expects fewer counts of a gene than this, even none at all has a chance of about 1% or more.
FEWEST_COUNTS = 5
# A gene below that limit does not reach this many by chance (Poisson tail under 1e-9): it was switched on.
SWITCHED_ON = 25


@dataclass(frozen=True, eq=False)
class Expression:
    """The values of some genes in all cells.

    Attributes
    ----------
    matrix
        Cells x stored genes, as a CSR array or, unless it holds counts, a dense one. NaN is missing.
    places
        The column of each gene in use. Leaving genes out does not copy the matrix.
    sizes
        For counts, each cell's library relative to a typical one; otherwise None.
    """

    matrix: Any
    places: Ints
    sizes: Floats | None = None

    def of_genes(self, genes: Ints | Mask) -> "Expression":
        return replace(self, places=self.places[genes])

    def values(self, rows: Ints) -> Floats:
        """Rows x genes, dense, and normalised if they are counts."""
        block, count = self.matrix[rows], len(self.places)
        if not sparse.issparse(block):
            return block[:, self.places]
        data = block.data
        if self.sizes is not None:
            data = np.log1p(data / np.repeat(self.sizes[rows].astype(data.dtype), np.diff(block.indptr)))
        # The genes that are not wanted all go to one spare column.
        column = np.full(block.shape[1], count, block.indices.dtype)
        column[self.places] = np.arange(count)
        placed = sparse.csr_array((data, column.take(block.indices), block.indptr), (len(rows), count + 1))
        return placed.toarray()[:, :count]

    def chunks(self, rows: Ints) -> Iterator[Ints]:
        """The `rows` in pieces of about equal length, each small enough to be made dense."""
        most = np.clip(MOST_VALUES_PER_CHUNK // max(len(self.places), 1), 100, MOST_ROWS_PER_CHUNK)
        return iter(np.array_split(rows, -(-len(rows) // most)))

    def totals(self, groups: list[Ints]) -> Floats:
        """Groups of rows x genes: the sum of the stored values."""
        totals = np.zeros((len(groups), self.matrix.shape[1]))
        for total, rows in zip(totals, groups, strict=True):
            for block in (self.matrix[piece] for piece in self.chunks(rows)):
                block.data[np.isnan(block.data)] = 0
                total += np.ones(block.shape[0], block.dtype) @ block
        return totals[:, self.places]


@dataclass(frozen=True)
class KnownNoise:
    """The noise that readings are known to have at the least, in standard units.

    Attributes
    ----------
    variances
        Experiments x variables.
    depth
        What an unknown depth adds to each variable, up to a factor; zeros if depth is known.
    """

    variances: Floats
    depth: Floats

    @classmethod
    def of(cls, experiments: Sequence[Experiment], variables: Sequence[Name], scale: Floats) -> "KnownNoise":
        """`scale` begins with the variables' standard units."""
        names, scale = pd.Index(variables, tupleize_cols=False), scale[: len(variables)]
        variances, depth = np.zeros((len(experiments), len(names))), np.zeros(len(names), bool)
        for row, noise in zip(variances, (each.sampling_noise for each in experiments), strict=True):
            if noise is not None:
                row[:] = noise.variances.reindex(names, fill_value=0.0)
                depth |= noise.unknown_depth and names.isin(noise.variances.index)
        # The log ratios of a handful of genes say too little, and the genes that were left out showed depth.
        return cls(variances / scale**2, depth * (depth.sum() >= FEWEST_GENES) / scale)


def too_rare(totals: Floats, cells: Ints) -> Mask:
    """The genes whose loss no typical condition could show, and that no condition switches on.

    Parameters
    ----------
    totals, cells
        Conditions x genes: the counts; and each condition's number of cells.

    Examples
    --------
    >>> too_rare(np.array([[1.0, 90, 0], [2, 70, 0], [0, 80, 60]]), np.array([100, 100, 100])).tolist()
    [True, False, False]
    """
    typical = np.median(cells)
    expected = totals.sum(0) / cells.sum() * typical
    most = (totals * np.minimum(typical / cells, 1)[:, None]).max(0)
    return (expected < FEWEST_COUNTS) & (most < SWITCHED_ON)
