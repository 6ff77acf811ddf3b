"""Was a "randomized" target in truth held fixed, so that its spread is only measurement noise?

Then no variable follows its spread, although its mean has moved and other means have moved with it. A batch
offset on a target without effects looks the same. So one further sign is needed: the spread is far narrower
than the target's own noise, the variables that moved have changed in variance as holding it predicts, or the
experiment has failed another test.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr

from ...arrays import Floats
from ...inference.sandwich import cluster_sums
from ...inference.wald import ratio, two_sided
from ...study.exogenous import ExogenousBasis, Role
from ...study.moments import Rows
from .cells import Cell

NULL = "{variable} was randomized, and not held at one value with only measurement noise around it"
# No variable follows the spread if the least of their adjusted p-values is above this.
SILENT = 0.01
# The target's mean has moved if it is this many standard errors from the baseline's.
DISPLACED = 4.0
# A spread is narrow below this share of what the other variables leave of the target's usual spread.
NARROW = 0.5
# With more variables, or too few rows, each variable is taken by itself.
MOST_INVERTED = 200


class Spreads:
    """A test for each randomized experiment whose spread moves nothing while its target's mean has moved."""

    name, null = "spread", NULL

    def __init__(self, exogenous: ExogenousBasis, failed: set[int]) -> None:
        self.exogenous, self.failed = exogenous, failed
        design = exogenous.study.design
        plain = design.randomized.any(1) & ~(design.displaced | design.pushed).any(1) & design.has_means
        silent = [k for k in np.flatnonzero(plain).tolist() if self._is_silent(k)]
        self.suspects = [suspect for k in silent if (suspect := self._suspect(k))]
        self.count = float(len(self.suspects))

    def cells(self, threshold: float) -> list[Cell]:
        study = self.exogenous.study
        directions = np.array([suspect.direction for suspect in self.suspects]).T
        sums = study.sum_rows(_Powers(directions, study.n_clusters))
        cells = []
        for at, suspect in enumerate(self.suspects):
            p_value = suspect.moved
            if not (suspect.narrow or suspect.experiment in self.failed):
                noise = sum(self._noise(k, sums[k], at) for k in (suspect.experiment, suspect.baseline))
                p_value = max(p_value, float(ndtr(-suspect.change / np.sqrt(noise))))
            cells.append(
                Cell(p_value, suspect.experiment, suspect.target, float(chdtri(1, max(p_value, 1e-300))))
            )
        return cells

    def _noise(self, k: int, sums: Any, at: int) -> float:
        """The variance of the logarithm of a sample variance; never less than for normal errors."""
        normal = 2 / self.exogenous.sizes[k]
        if sums is None:
            return normal
        share = sums[0][at] / self.exogenous.weights[k]
        if self.exogenous.study.n_clusters:
            scores = (sums[4][:, [at]] - share * sums[5]).data
            return max(normal, scores @ scores / sums[0][at] ** 2)
        return max(normal, (sums[1][at] - 2 * share * sums[2][at] + share**2 * sums[3]) / sums[0][at] ** 2)

    def _variances(self, k: int) -> Floats:
        block = self.exogenous.study.blocks[k]
        squares = (block.rows**2).sum(0) if block.rows is not None else np.diag(block.scatter())
        return squares[: self.exogenous.study.n_variables] / block.weight

    def _is_silent(self, k: int) -> bool:
        exogenous = self.exogenous
        free, basis, spare = (
            exogenous.study.design.free[k],
            exogenous.bases[k],
            exogenous.sizes[k] - exogenous.widths[k],
        )
        if spare < 3 or not free.any():
            return False
        within = basis.coordinates[1:, : len(free)]
        left = self._variances(k) * basis.weight - (within**2).sum(0)
        ratios = ratio(within[basis.roles[1:] == Role.SET], np.sqrt(np.maximum(left, 0) / spare))[:, free]
        return bool(two_sided(np.nan_to_num(abs(ratios)).max(), spare) * ratios.size > SILENT)

    def _suspect(self, k: int) -> "_Suspect | None":
        study, sizes = self.exogenous.study, self.exogenous.sizes
        design, count = study.design, study.n_variables
        passive = design.free.all(1) & design.has_means
        if not passive.any():
            return None
        b = int(np.argmax(sizes * passive))
        gap = study.blocks[k].mean[:count] - study.blocks[b].mean[:count]
        z = np.nan_to_num(
            abs(ratio(gap, np.sqrt(self._variances(k) / sizes[k] + self._variances(b) / sizes[b])))
        )
        free, targets = design.free[k], np.flatnonzero(design.randomized[k])
        target = int(targets[z[targets].argmax()])
        moved = min(float(two_sided(z[free].max(), sizes[k] + sizes[b] - 2)) * free.sum(), 1)
        if z[target] < DISPLACED or moved > SILENT:
            return None
        usual, here = (study.blocks[m].scatter()[:count, :count] / study.blocks[m].weight for m in (b, k))
        direction, own = gap * free, usual[target, target]
        if sizes[b] > 5 * count and count <= MOST_INVERTED:
            own = 1 / np.linalg.pinv(usual, hermitian=True)[target, target]
            direction[free] = np.linalg.lstsq((usual + here)[np.ix_(free, free)], gap[free])[0]
        held = direction - np.eye(1, count, target)[0] * (direction @ gap) / gap[target]
        before = direction @ usual @ direction
        change = np.log(direction @ here @ direction / before * (1 - 1 / sizes[b]) / (1 - 1 / sizes[k]))
        narrow = here[target, target] < NARROW**2 * own
        return _Suspect(
            k, b, target, moved, narrow, direction, change * np.sign(held @ usual @ held - before)
        )


@dataclass(frozen=True)
class _Suspect:
    """`moved` is the p-value of the other means, and `change` that of the log variance along `direction`.

    The change is positive if it goes the way that holding the target predicts.
    """

    experiment: int
    baseline: int
    target: int
    moved: float
    narrow: bool
    direction: Floats
    change: float


@dataclass(frozen=True)
class _Powers:
    directions: Floats
    n_clusters: int

    def __call__(self, k: int, rows: Rows) -> tuple[Any, ...]:
        squares, weights = (rows.values[:, : len(self.directions)] @ self.directions) ** 2, rows.root**2
        sums = (squares.sum(0), (squares**2).sum(0), weights @ squares, weights @ weights)
        if rows.clusters is None:
            return sums
        return *sums, *(
            cluster_sums(part, rows.clusters, self.n_clusters) for part in (squares, weights[:, None])
        )
