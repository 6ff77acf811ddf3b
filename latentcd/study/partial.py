"""Moments of some rows, which merge without loss of precision (Chan, Golub and LeVeque's update)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from ..arrays import Floats, Ints
from .encoding import Encoded
from .moments import Block, Rows

STACKED_ROWS = 8192


@dataclass(frozen=True)
class Partial:
    """The moments of the complete rows among `seen`, in the data's units.

    `missing` counts the empty cells of each used column. `rows` is kept where asked for, and while there are
    fewer rows than columns.
    """

    block: Block
    seen: int
    missing: Ints
    rows: Rows | None = None

    @classmethod
    def of(
        cls,
        encoded: Encoded,
        seen: int,
        clamped: Ints,
        keep_rows: bool,
        room: Floats | None = None,
    ) -> "Partial":
        """The moments of some encoded rows, which are copied into `room` if that is given."""
        values, weights, clusters, missing, *_ = encoded
        n, width = values.shape
        if n == 0:
            return cls(Block(0, 0.0, np.zeros(width), None, values), seen, missing)
        # Measuring from the first row makes a constant column exactly zero, and copies the caller's data.
        first = values[0]
        values = np.subtract(values, first, out=None if room is None else room[:n, :width])
        mass = np.ones(n) if weights is None else weights
        mean = mass @ values / mass.sum()
        rows = centre(values, mean, weights, clusters, clamped)
        held = (None, rows.values) if n < width else (rows.values.T @ rows.values, None)
        block = Block(n, float(mass.sum()), first + mean, *held)
        return cls(block, seen, missing, rows if keep_rows or n < width else None)

    def __add__(self, other: "Partial") -> "Partial":
        seen, missing = self.seen + other.seen, self.missing + other.missing
        a, b = self.block, other.block
        if a.n == 0 or b.n == 0:
            return replace(self if a.n else other, seen=seen, missing=missing)
        n, weight, gap = a.n + b.n, a.weight + b.weight, b.mean - a.mean
        mean = a.mean + gap * (b.weight / weight)
        if n >= len(mean) or self.rows is None or other.rows is None:
            products = a.scatter() + b.scatter() + np.outer(gap, gap) * (a.weight * b.weight / weight)
            return Partial(Block(n, weight, mean, products), seen, missing)
        parts = ((self.rows, a), (other.rows, b))
        values = np.vstack([rows.values + np.outer(rows.root, block.mean - mean) for rows, block in parts])
        rows = Rows(values, np.concatenate([self.rows.root, other.rows.root]), None)
        return Partial(Block(n, weight, mean, None, values), seen, missing, rows)


def centre(
    values: Floats, mean: Floats, weights: Floats | None, clusters: Ints | None, clamped: Ints
) -> Rows:
    """Centre and weight `values` in place, and remove the measured spread of the clamped columns."""
    values -= mean
    values[:, clamped] = 0
    if weights is None:
        return Rows(values, np.ones(len(values)), clusters)
    root = np.sqrt(weights)
    values *= root[:, None]
    return Rows(values, root, clusters)


def stacked_products(parts: Sequence[Floats]) -> Floats | float:
    """The sum of ``part.T @ part``, with the parts stacked into tall arrays of bounded size."""
    batch = np.cumsum([len(part) for part in parts]) // STACKED_ROWS
    stacks = (np.vstack([parts[k] for k in members]) for _, members in groupby(range(len(parts)), batch.item))
    return sum((stack.T @ stack for stack in stacks), 0.0)
