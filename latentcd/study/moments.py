"""The one form that the estimators see: a design, and each experiment's moments in standardised units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask
from .design import Design

CovType = Literal["robust", "classical"]


class Rows(NamedTuple):
    """Some complete rows of one experiment.

    `values` has the block's columns, less the block's mean and times `root`, the square root of each row's
    weight (all ones without weights). `clusters` numbers the clusters of the whole study from 0.
    """

    values: Floats
    root: Floats
    clusters: Ints | None


class Gaps(NamedTuple):
    """What an experiment's missing cells cost.

    `recorded` marks the variables that it has values of. With Σ the covariance of its residuals and P the
    mean over its rows of the inverse of Σ among the variables that the row has, `blur` is P⁻¹ - Σ: noise of
    this covariance would lose as much information as the missing cells do. It is N x N, and zero for the
    variables that are set or not recorded.
    """

    recorded: Mask
    blur: Floats


@dataclass(frozen=True)
class Block:
    """One experiment's moments. Its columns are the N variables, the controls, then its own instruments.

    `weight` is the sum of the rows' weights, which average 1 over the study. A clamped target has no
    spread. `mean` is measured from one origin for the whole study; it is zero if the means are unknown.
    An experiment with fewer rows than columns keeps its `rows` in place of its square matrix `products`.

    Where cells are missing, the moments are the maximum-likelihood ones, and `gaps` says what is lacking.
    """

    n: int
    weight: float
    mean: Floats
    products: Floats | None
    rows: Floats | None = None
    gaps: Gaps | None = None

    def scatter(self) -> Floats:
        """The weighted cross-products about the mean."""
        return self.against(slice(None))

    def against(self, columns: Ints | slice) -> Floats:
        """Those rows of the scatter matrix that belong to `columns`."""
        if self.products is not None:
            return self.products[columns]
        assert self.rows is not None
        return self.rows[:, columns].T @ self.rows


Summand = Callable[[int, Rows], tuple[Any, ...]]


@dataclass(frozen=True)
class Study:
    """A checked study.

    Attributes
    ----------
    origin, scale
        A variable in the data's units is ``origin + scale * x``.
    scatter
        The blocks' scatter matrices added up, over the variables and the controls.
    has_rows
        K: False for an experiment given by its covariance matrix, whose errors can only be classical.
    n_clusters
        Zero if the errors are not clustered.
    sum_rows
        A pass over the rows, wherever they are kept. It calls ``summand(k, rows)`` on each chunk of each
        experiment k and adds up the tuples of arrays that this returns. It gives one tuple per experiment,
        and None for one without rows. The summand may be sent to another process.
    """

    design: Design
    blocks: Sequence[Block]
    n_controls: int
    origin: Floats
    scale: Floats
    scatter: Floats
    cov_type: CovType
    weighted: bool
    n_clusters: int
    has_rows: Mask
    sum_rows: Callable[[Summand], list[tuple[Any, ...] | None]]

    @property
    def n_variables(self) -> int:
        return self.design.n_variables

    @cached_property
    def cluster_counts(self) -> Ints:
        """The clusters in each experiment, where the errors are clustered."""
        n_clusters = self.n_clusters

        def present(k: int, rows: Rows) -> tuple[Any, ...]:
            assert rows.clusters is not None
            return (sparse.csr_array(np.bincount(rows.clusters, minlength=n_clusters)[None]),)

        return np.array([0 if counts is None else counts[0].nnz for counts in self.sum_rows(present)])

    @cached_property
    def sizes(self) -> Floats:
        """The rows used in each experiment."""
        return np.array([block.n for block in self.blocks], float)

    def pooled(self, chosen: Mask) -> Floats:
        """The scatter of the variables and controls, added up over the `chosen` experiments."""
        width = len(self.scatter)
        if chosen.mean() > 0.5 and self.sizes[chosen].sum() > 1e-3 * self.sizes.sum():
            return self.scatter - sum(
                self.blocks[k].scatter()[:width, :width] for k in np.flatnonzero(~chosen).tolist()
            )
        parts = (self.blocks[k].scatter()[:width, :width] for k in np.flatnonzero(chosen).tolist())
        return sum(parts, np.zeros_like(self.scatter))
