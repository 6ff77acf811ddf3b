"""What the counts of a screen need before they are modelled: a library size, and enough of each gene."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from ..study.counts import FEWEST_COUNTS, FEWEST_GENES, Expression, too_rare
from ..study.counts_scale import FEWEST_DF, MOST_LINEARISED, Scale
from ..study.names import Name, listed
from .guides import Group
from .screen_cells import Cells

# A control with more categories than this is not allowed for in the share of noise, which only lowers that.
MOST_CATEGORIES = 200
# Depth is estimated from the genes' covariance matrix, which takes so many degrees of freedom for each.
DF_PER_GENE = 5
# A gene with this share of the library, or a library of so few counts, gives genes whose log rates vary by
# 0.4 a correlation of 0.01 to 0.02, which some thousands of cells begin to show.
LARGEST_SHARE, SMALLEST_LIBRARY = 0.02, 600


@dataclass(frozen=True)
class Library:
    """Each cell's library size, from a `column` or else from the sum of its counts.

    `is_few_genes` says that it is little but the sum of the few genes that were read. `is_rough` says that
    it follows one of those genes, or has sampling noise of its own, enough to pass for a hidden cause.
    """

    column: str | None
    sizes: Floats
    is_few_genes: bool
    is_rough: bool

    @classmethod
    def of(cls, cells: Cells, column: str | None, used: Mask, has_all_genes: bool) -> "Library":
        """Only the `used` cells are checked. `has_all_genes` says that the totals sum no other genes."""
        assert cells.totals is not None
        sizes = cells.totals if column is None else cells.rest[column].to_numpy(float)
        for row in np.flatnonzero(used & ((sizes < 0) | np.isinf(sizes)))[:1]:
            raise ValueError(
                f"The `library_size` {column!r} is {sizes[row]:g} in row {cells.rest.index[row]}. "
                "It is each cell's total count, or a positive factor in proportion to it; not its logarithm."
            )
        if not (known := used & (sizes > 0)).any():
            what = "count" if column is None else f"`library_size` {column!r}"
            raise ValueError(f"Every {what} is zero or missing in the rows that are used.")
        own, whole = cells.totals[known], sizes[known]
        if len(cells.genes) > MOST_LINEARISED or (own > whole).any() or np.ptp(whole) == 0:
            return cls(column, sizes, False, False)
        largest = cells.expression.totals([np.flatnonzero(known)]).max()
        rough = largest > LARGEST_SHARE * whole.sum() or np.median(whole) < SMALLEST_LIBRARY
        return cls(column, sizes, has_all_genes and bool(2 * own.sum() > whole.sum()), bool(rough))

    def hides_depth(self, n_genes: int, df: int) -> bool:
        """Whether depth is estimated from the genes, given the degrees of freedom within experiments."""
        if self.is_few_genes and n_genes < FEWEST_GENES:
            raise ValueError(
                f"{n_genes} genes are too few to show the cells' depth, and dividing by their sum would tie "
                "them together. Name a column with the size of each cell's whole library in `library_size`"
                + (
                    ", or set `counts` to false to use the values as they are."
                    if self.column is None
                    else "."
                )
            )
        return self.is_few_genes and df >= max(2 * FEWEST_DF, DF_PER_GENE * n_genes)


def without_rare_genes(
    cells: Cells,
    conditions: Sequence[Group],
    needed: Collection[Name],
    chosen: Sequence[str],
    notes: list[str],
) -> Cells:
    """The cells without the genes that are too rare. One that is `needed` goes only if it has no count."""
    totals = cells.expression.totals([each.rows for each in conditions])
    rare, absent = too_rare(totals, np.array([len(each.rows) for each in conditions])), ~totals.any(0)
    names = pd.Index(cells.genes)
    named, modelled = names.isin(needed), names.isin(chosen)
    few = f"under {FEWEST_COUNTS} counts in all the cells of a typical condition"
    if count := int((which := rare & modelled & ~named).sum()):
        notes.append(
            f"Left out as too rare to say anything, with {few}: {count:,} gene{'s' * (count > 1)} "
            f"({listed(names[which])})."
        )
    if (which := absent & named).any():
        notes.append(f"Taken as not measured, as no cell has a count of them: {listed(names[which])}.")
    if (which := rare & named & ~absent).any():
        notes.append(
            f"Kept as targets or for the knowledge, but too rare to show a knock-down, with {few}: "
            f"{listed(names[which])}."
        )
    kept = ~absent & (named | ~rare)
    return replace(cells, genes=list(names[kept]), expression=cells.expression.of_genes(kept))


def normalised(
    expression: Expression,
    library: Library,
    hidden_depth: bool,
    groups: Sequence[Group],
    controls: pd.DataFrame,
    notes: list[str],
) -> tuple[Expression, Scale]:
    """The counts with their cells' sizes, and what else the `groups` make of them. A note says the scale."""
    rows = [group.rows for group in groups]
    typical = np.median(library.sizes[np.concatenate(rows)])
    sizes = np.ones(len(library.sizes))
    if not hidden_depth:
        np.divide(library.sizes, typical, out=sizes, where=library.sizes > 0)
    expression = replace(expression, sizes=sizes)
    baseline = np.array([not (group.action.targets or group.action.unknown) for group in groups])
    scale = Scale.of(expression, rows, baseline, _Controls(controls), hidden_depth)
    source = "the sum of the cell's counts" if library.column is None else repr(library.column)
    rates = "Counts are modelled by their log rates, so an effect is a ratio of log fold changes."
    if hidden_depth:
        notes.append(
            f"{rates} The library is little but the sum of these genes, so depth was estimated from what "
            "they share, and a hidden cause that raises them all alike was removed with it."
        )
    elif scale.responses:
        notes.append(f"{rates} The library is {source}.")
        if library.is_rough and len(expression.places) >= FEWEST_GENES:
            notes.append(
                "The library is small, or much of it is these genes. So the likelihood uses only their "
                "ratios, and cannot show a hidden cause that raises them all alike."
            )
    else:
        notes.append(
            f"Counts are taken as log(1 + count * {typical:,.6g} / library), and effects are on that scale. "
            f"The library is {source}."
        )
    return expression, scale


class _Controls:
    """The controls of some rows as numbers, with an indicator for each category."""

    def __init__(self, controls: pd.DataFrame) -> None:
        self._numbers = controls.select_dtypes("number").to_numpy(float)
        coded = (pd.factorize(column) for _, column in controls.select_dtypes(["object", "category"]).items())
        self._codes = [(codes, len(levels)) for codes, levels in coded if len(levels) <= MOST_CATEGORIES]

    def __call__(self, rows: Ints) -> Floats:
        indicators = (codes[rows, None] == np.arange(1, count) for codes, count in self._codes)
        return np.hstack([self._numbers[rows], *indicators])
