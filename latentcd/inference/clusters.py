r"""Sums of squares of scores whose rows are not independent: clusters, two-way clusters and time series.

A pass adds the rows' scores up by *cell*: a cluster, a pair of clusters from two columns, or a period. Every
meat is then a signed sum of outer products, :math:`Σ_g ± s_g s_g^T`, of those sums over groups g of cells.

========  ====================================================================================================
one way   Each cluster (Liang and Zeger 1986).
two ways  The clusters of both columns, less each cell, which both count (Cameron, Gelbach and Miller 2011).
HAC       Each run of L + 1 periods, over :math:`\sqrt{L + 1}`. Periods l apart share L + 1 - l runs, so this
          is Bartlett's kernel with L lags (Newey and West 1987; in a panel, Driscoll and Kraay 1998).
========  ====================================================================================================
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask, compact, dense
from ..study.moments import Study


def cluster_sums(values: Floats, clusters: Ints, n_clusters: int) -> Any:
    """The rows of `values` added up by cell, as a sparse matrix with a row for every cell."""
    ends = np.append(0, np.cumsum(np.bincount(clusters, minlength=n_clusters) > 0))
    sums, width = _adding(ends[clusters], ends[-1]) @ values, values.shape[1]
    columns = np.tile(np.arange(width), len(sums))
    return sparse.csr_array((sums.ravel(), columns, ends * width), shape=(n_clusters, width))


def _adding(codes: Ints, count: int) -> Any:
    """The sparse matrix that adds up the rows with equal `codes`."""
    return sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (count, len(codes)))


class Clusters:
    """The groups of a study that has cells.

    Attributes
    ----------
    span
        The periods in a run, L + 1; for clusters, 1.
    units
        K: the independent units in each experiment. These are its clusters, in the column that has fewer, or
        the runs that fit into its periods end to end.
    """

    def __init__(self, study: Study) -> None:
        self.span = 1 + (study.lags or 0)
        self.ways = [] if study.ways is None else [_adding(codes, codes.max() + 1) for codes in study.ways]
        self._members = [sparse.csr_array(study.membership @ way.T) for way in self.ways] or [
            study.membership
        ]
        self.units = np.min([np.diff(members.indptr) for members in self._members], axis=0) / self.span

    def count(self, chosen: Mask) -> int:
        """G: the clusters, in the column that has fewer, or the periods, in the `chosen` experiments."""
        return min(int(np.count_nonzero(members.T @ chosen)) for members in self._members)

    def df(self, units: Floats | float) -> Floats | float:
        """The degrees of freedom of a sum of squares over so many `units`.

        Runs that overlap give half as many again (Lazarus, Lewis, Stock and Watson 2018).
        """
        return units - 1 if self.span == 1 else 1.5 * units

    def terms(self, sums: Any) -> tuple[Any, Floats]:
        """From the cells' `sums`, those of the groups, and the sign of each group."""
        sums = compact(sums)
        if self.span > 1:
            running = np.cumsum(np.pad(dense(sums), ((self.span, self.span - 1), (0, 0))), axis=0)
            sums = (running[self.span :] - running[: -self.span]) / np.sqrt(self.span)
        elif self.ways:
            parts = [*(way @ sums for way in self.ways), sums]
            signs = np.repeat([1.0, 1.0, -1.0], [part.shape[0] for part in parts])
            return sparse.vstack(parts, "csr") if sparse.issparse(sums) else np.vstack(parts), signs
        return sums, np.ones(sums.shape[0])

    def products(self, sums: Any, columns: Any = slice(None)) -> Floats:
        """The meat of the scores with these `sums`, or some of its `columns`."""
        terms, signs = self.terms(sums)
        return dense(terms.T @ (terms[:, columns] * signs[:, None]))

    def squares(self, sums: Any) -> Floats:
        """The diagonal of `products`."""
        terms, signs = self.terms(sums)
        return signs @ (terms * terms)
