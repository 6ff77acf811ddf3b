"""Rows with missing cells, held in a form whose size depends on the patterns of gaps and not on the rows."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, Mask

# Each step of EM works through the cells that are held, and inverts a matrix for each pattern of gaps.
MOST_CELLS = 10_000_000
MOST_WORK = 1e9
# A column whose spread is less than this share of its mean is constant but for rounding.
ROUNDING = 1e-13


class TooIncomplete(ValueError):
    """The rows with missing cells cannot be used. The message says why."""


def numbered(missing: Mask) -> tuple[Ints, Ints, Ints]:
    """The first row with each pattern of `missing` cells, each row's pattern, and each pattern's count."""
    packed = np.ascontiguousarray(np.packbits(missing, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]


@dataclass(frozen=True)
class Patterns:
    """Stand-ins for `n` rows, which have the same sums and cross-products within each pattern of gaps.

    A row x of weight w is held as `root` = √w and `values` = √w x, with zeros where it is `missing`. Many
    rows of one pattern are replaced by the triangle of their QR decomposition. `counts` gives the true rows
    that have a value in each column.
    """

    root: Floats
    values: Floats
    missing: Mask
    n: int
    counts: Ints

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Patterns":
        """Rows in which NaN marks a missing cell."""
        missing = np.isnan(values)
        root = np.ones(len(values)) if weights is None else np.sqrt(weights)
        held = np.where(missing, 0, values) * root[:, None]
        return cls(root, held, missing, len(values), (~missing).sum(0))._compressed()

    def __add__(self, other: "Patterns") -> "Patterns":
        return Patterns(
            np.append(self.root, other.root),
            np.vstack([self.values, other.values]),
            np.vstack([self.missing, other.missing]),
            self.n + other.n,
            self.counts + other.counts,
        )._compressed()

    def _compressed(self) -> "Patterns":
        first, pattern, sizes = numbered(self.missing)
        width = self.values.shape[1] + 1
        many, rows = sizes > 2 * width, np.column_stack([self.root, self.values])
        check_size(np.where(many, width, sizes).sum() * width, self.missing[first])
        order, ends = np.argsort(pattern, kind="stable"), np.cumsum(sizes)
        triangles = [
            np.linalg.qr(rows[order[ends[p] - sizes[p] : ends[p]]], "r") for p in np.flatnonzero(many)
        ]
        rows = np.vstack([rows[~many[pattern]], *triangles])
        missing = self.missing[np.append(np.flatnonzero(~many[pattern]), np.repeat(first[many], width))]
        return Patterns(rows[:, 0], rows[:, 1:], missing, self.n, self.counts)

    def centred(self) -> tuple[Floats, Floats]:
        """The mean of each column's recorded cells, and `values` less those means."""
        mass = self.root**2 @ ~self.missing
        mean = self.root @ self.values / np.where(mass > 0, mass, 1)
        values = (self.values - np.outer(self.root, mean)) * ~self.missing
        values[:, (values**2).sum(0) <= (ROUNDING * mean) ** 2 * mass] = 0
        return mean, values


def check_size(cells: float, *patterns: Mask) -> None:
    """Refuse more `cells` than can be held, or `patterns` of gaps that would take too long."""
    if cells > MOST_CELLS or sum((each.sum(1) ** 3.0).sum() for each in patterns) > MOST_WORK:
        raise TooIncomplete("the missing values fall in too many different patterns")
