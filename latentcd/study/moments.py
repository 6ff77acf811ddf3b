"""The one form that the estimators see: a design, and each experiment's moments in standardised units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask
from .design import Design

if TYPE_CHECKING:
    from .units import Reading

CovType = Literal["robust", "classical", "hac"]
# A scatter is found by subtraction only while this share of the rows remains, lest it be rounding error.
LEAST_REMAINDER = 1e-3


class Rows(NamedTuple):
    """Some rows of one experiment.

    `values` has the block's columns, less the block's mean and times `root`, the square root of each row's
    weight (all ones without weights). `clusters` numbers the clusters of the whole study from 0.
    In an experiment with `Gaps` these are the rows' influences on its moments; see `missing.Completion`.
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


class FixedEffects(NamedTuple):
    """What the categorical controls cost one experiment.

    `absorbed` counts the degrees of freedom, beyond the constant, of the effects that are no columns of its
    block. `nested` counts those, absorbed or not, that lie within clusters and so cost clustered errors
    nothing. Both are fractions where experiments share levels. `efficiency` is the share of the information
    on the experiment's mean that is left.
    """

    absorbed: float = 0.0
    nested: float = 0.0
    efficiency: float = 1.0


@dataclass(frozen=True)
class Block:
    """One experiment's moments. Its columns are the N variables, the controls, then its own instruments.

    `weight` is the sum of the rows' weights, which average 1 over the study. A clamped target has no
    spread. `mean` is measured from one origin for the whole study; it is zero if the means are unknown.
    An experiment with fewer rows than columns keeps its `rows` in place of its square matrix `products`.

    Where cells are missing, the moments are the maximum-likelihood ones, and `gaps` says what is lacking.
    Where fixed effects were absorbed, the moments are those of what they leave; see `FixedEffects`.
    """

    n: int
    weight: float
    mean: Floats
    products: Floats | None
    rows: Floats | None = None
    gaps: Gaps | None = None
    fixed: FixedEffects = FixedEffects()  # noqa: RUF009 (a tuple)

    def scatter(self) -> Floats:
        """The weighted cross-products about the mean."""
        return self.against(slice(None))

    def squares(self) -> Floats:
        """The diagonal of the scatter matrix."""
        if self.products is not None:
            return np.diag(self.products)
        assert self.rows is not None
        return np.einsum("nc,nc->c", self.rows, self.rows)

    def against(self, columns: Ints | slice) -> Floats:
        """Those rows of the scatter matrix that belong to `columns`."""
        if self.products is not None:
            return self.products[columns]
        assert self.rows is not None
        return self.rows[:, columns].T @ self.rows

    def among(self, columns: Ints) -> Floats:
        """The scatter matrix of `columns`."""
        if self.products is not None:
            return self.products[columns[:, None], columns]
        assert self.rows is not None
        rows = self.rows[:, columns]
        return rows.T @ rows

    def reweighted(self, factor: float) -> "Block":
        """The same rows, each with its weight multiplied by `factor`."""
        return replace(
            self,
            weight=self.weight * factor,
            products=None if self.products is None else self.products * factor,
            rows=None if self.rows is None else self.rows * np.sqrt(factor),
        )


Summand = Callable[[int, Rows], tuple[Any, ...]]


class Pass(Protocol):
    def __call__(self, summand: Summand, pooled: bool = False) -> list[tuple[Any, ...] | None]: ...


@dataclass(frozen=True)
class _PartialPass:
    """A pass over the `kept` experiments, which renumbers them and their `clusters` and rescales rows."""

    whole: Pass
    kept: Ints
    root: float
    clusters: Ints

    def __call__(self, summand: Summand, pooled: bool = False) -> list[tuple[Any, ...] | None]:
        places, root, present = {k: at for at, k in enumerate(self.kept.tolist())}, self.root, self.clusters

        def renumbered(k: int, rows: Rows) -> tuple[Any, ...]:
            if k not in places:
                return ()
            clusters = None if rows.clusters is None else np.searchsorted(present, rows.clusters)
            return summand(places[k], Rows(rows.values * root, rows.root * root, clusters))

        sums = self.whole(renumbered, pooled)
        return sums if pooled else [sums[k] for k in places]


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
        The cells that `Rows.clusters` numbers: clusters, pairs of clusters under two-way clustering, or
        periods in their order under ``"hac"``. Zero if the rows are independent.
    sum_rows
        A pass over the rows, wherever they are kept. It calls ``summand(k, rows)`` on each chunk of each
        experiment k and adds up the tuples of arrays that this returns. It gives one tuple per experiment,
        and None for one without rows; or, if ``pooled``, one for all. The summand may be sent to another
        process.
    part_of
        Where experiments were dropped by `without`, the number that each of the others had at first.
    ways
        2 x `n_clusters`, under two-way clustering: each cell's cluster in each of the two columns.
    lags
        Under ``"hac"``, the number of lags in the Bartlett kernel.
    reading
        The names, means and units of the blocks' columns, by `numbers`.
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
    sum_rows: Pass
    part_of: Ints | None = None
    ways: Ints | None = None
    lags: int | None = None
    reading: "Reading | None" = None

    @property
    def numbers(self) -> Ints:
        """K: each experiment's place in the user's study."""
        return np.arange(len(self.blocks)) if self.part_of is None else self.part_of

    @cached_property
    def recorded(self) -> Mask:
        """K x N: the variables that each experiment has values of."""
        whole = np.ones(self.n_variables, bool)
        return np.array([whole if block.gaps is None else block.gaps.recorded for block in self.blocks])

    def without(self, dropped: Mask) -> "Study":
        """The other experiments as a study of their own, in the same units."""
        if not dropped.any():
            return self
        kept = np.flatnonzero(~dropped)
        blocks = [self.blocks[k] for k in kept.tolist()]
        factor = self.sizes[kept].sum() / sum(block.weight for block in blocks)
        present = np.unique(self.membership[kept].indices) if self.n_clusters else np.zeros(0, int)
        return replace(
            self,
            design=self.design.without(dropped),
            blocks=[block.reweighted(factor) for block in blocks] if self.weighted else blocks,
            scatter=self.pooled(~dropped) * factor,
            n_clusters=len(present),
            has_rows=self.has_rows[kept],
            sum_rows=_PartialPass(self.sum_rows, kept, np.sqrt(factor), present),
            part_of=self.numbers[kept],
            ways=None if self.ways is None else self.ways[:, present],
        )

    @property
    def n_variables(self) -> int:
        return self.design.n_variables

    @cached_property
    def membership(self) -> Any:
        """K x clusters, sparse: not zero where an experiment has rows in a cluster."""
        n_clusters = self.n_clusters
        if len(self.blocks) == 1:
            return sparse.csr_array(np.ones((1, n_clusters)))

        def present(k: int, rows: Rows) -> tuple[Any, ...]:
            assert rows.clusters is not None
            return (sparse.csr_array(np.bincount(rows.clusters, minlength=n_clusters)[None]),)

        none = sparse.csr_array((1, n_clusters))
        return sparse.vstack([none if sums is None else sums[0] for sums in self.sum_rows(present)], "csr")

    @cached_property
    def cluster_counts(self) -> Ints:
        """The clusters in each experiment, where the errors are clustered."""
        return np.diff(self.membership.indptr).astype(int)

    @cached_property
    def robust(self) -> Mask:
        """K: the experiments with robust errors. Only the rows show what missing cells cost, so those do."""
        gaps = np.array([block.gaps is not None for block in self.blocks])
        return self.has_rows & (gaps | (self.cov_type != "classical"))

    @cached_property
    def sizes(self) -> Floats:
        """The rows used in each experiment."""
        return np.array([block.n for block in self.blocks], float)

    @cached_property
    def absorbed_df(self) -> Floats:
        """K: the parameters that a fit spends in each experiment on fixed effects which are no columns."""
        return np.array([block.fixed.absorbed for block in self.blocks])

    @cached_property
    def nested_df(self) -> Floats:
        """K: the parameters, absorbed or not, that the factor of a clustered variance does not count."""
        return np.array([block.fixed.nested for block in self.blocks])

    def pooled(self, chosen: Mask, columns: Ints | None = None) -> Floats:
        """The scatter of the variables and controls, or of some `columns`, over the `chosen` experiments."""
        columns = np.arange(len(self.scatter)) if columns is None else columns

        def total(experiments: Mask) -> Floats:
            parts = (self.blocks[k].among(columns) for k in np.flatnonzero(experiments).tolist())
            return sum(parts, np.zeros((len(columns), len(columns))))

        if 2 * chosen.sum() > len(chosen) and self.sizes @ chosen > LEAST_REMAINDER * self.sizes.sum():
            return self.scatter[columns[:, None], columns] - total(~chosen)
        return total(chosen)
