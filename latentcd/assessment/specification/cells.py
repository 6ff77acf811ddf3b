"""The common form of the tests of fit: many small tests, each of one experiment and one or two variables."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import chdtri

from ...arrays import Floats, Mask
from ...study.design import Design

LEVEL = 0.05
# Of two explanations whose chi-squares differ by less than is significant, neither is preferred.
TIE = float(chdtri(1, LEVEL))


class Cell(NamedTuple):
    """One small test. `statistic` is on the scale of chi-square, and `p_value` is not adjusted."""

    p_value: float
    experiment: int
    variable: int
    statistic: float
    df: float = 1.0
    other: int = -1


class Family(Protocol):
    """Small tests of one kind. `count` is their number, where two that must agree count as one."""

    @property
    def name(self) -> str: ...
    @property
    def count(self) -> float: ...

    def cells(self, threshold: float) -> list[Cell]:
        """At least the worst test of each experiment, and its worst few with a p-value below `threshold`.

        An experiment that fails is set aside before the others are judged, so that it does not incriminate
        them.
        """
        ...


@dataclass(frozen=True)
class Listed:
    """A family whose tests do not bear on one another."""

    name: str
    count: float
    tests: list[Cell]

    def cells(self, threshold: float) -> list[Cell]:
        return self.tests


def is_passive(design: Design) -> Mask:
    """K: the experiments without an intervention, which take the blame only if no other can."""
    return np.asarray((design.free & ~design.pushed).all(1))


def worst_cells(p_values: Floats, threshold: float, most: int = 10) -> list[tuple[int, int]]:
    """In each row of `p_values`, the place of the least, and of up to `most` below `threshold`."""
    places = []
    for k, row in enumerate(p_values):
        if not np.isnan(row).all():
            failed = np.flatnonzero(row < threshold)
            chosen = failed[np.argsort(row[failed])[:most]] if len(failed) else [np.nanargmin(row)]
            places += [(k, int(at)) for at in chosen]
    return places
