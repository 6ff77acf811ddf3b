r"""The normal law of each row's missing cells given its other cells, for many rows at once.

With precision matrix :math:`P = \Sigma^{-1}`, the missing cells M of a centred row r have covariance
:math:`P_{MM}^{-1}` and mean :math:`-P_{MM}^{-1} P_{MO} r_O`, where O are the recorded ones. So only a matrix
of the size of M is inverted, and rows that lack equally many cells are solved together.
"""

from collections.abc import Iterator

import numpy as np

from ..arrays import Floats, Ints, Mask
from .patterns import numbered

# The entries of the matrices that are inverted in one call.
BATCH = 1_000_000
# A pattern is inverted once for all its rows if doing it for each would take this many operations.
WORTH_SHARING = 50_000


class Conditional:
    """Prepared for the rows whose `missing` cells are given, and then used with any precision matrix."""

    def __init__(self, missing: Mask) -> None:
        self.shape, lacking = missing.shape, missing.sum(1)
        # Each batch has rows, and their missing columns: a line for each row, or one line for all.
        self._batches: list[tuple[Ints, Ints]] = []
        if not lacking.any():
            return
        first, pattern, sizes = numbered(missing)
        shared = (sizes > 1) & (sizes * lacking[first] ** 3.0 > WORTH_SHARING)
        for p in np.flatnonzero(shared):
            self._batches.append((np.flatnonzero(pattern == p), np.flatnonzero(missing[first[p]])[None]))
        lacking[shared[pattern]] = 0
        for count in np.unique(lacking[lacking > 0]).tolist():
            alike = np.flatnonzero(lacking == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // BATCH):
                self._batches.append((rows, np.nonzero(missing[rows])[1].reshape(-1, count)))

    def _covariances(self, precision: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
        for rows, columns in self._batches:
            yield rows, columns, np.linalg.inv(precision[columns[:, :, None], columns[:, None]])

    def expect(self, residuals: Floats, precision: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The rows with each missing cell at its conditional mean, and the weighted sum of their covariances.

        `residuals` must be zero where they are missing.
        """
        width = self.shape[1]
        filled, pulls, total = residuals.copy(), residuals @ precision, np.zeros(width**2)
        for rows, columns, covariance in self._covariances(precision):
            cells = rows[:, None], columns
            filled[cells] = -(covariance @ pulls[cells][:, :, None])[:, :, 0]
            mass = weights[rows].reshape(len(columns), -1).sum(1)
            places = columns[:, :, None] * width + columns[:, None]
            total += np.bincount(places.ravel(), (covariance * mass[:, None, None]).ravel(), width**2)
        return filled, total.reshape(width, width)

    def studentised(self, residuals: Floats, precision: Floats) -> Floats:
        """How far each cell is from what the row's other cells predict, in standard deviations of that.

        It is NaN for the missing cells, where `residuals` must be zero.
        """
        pulls, variances = residuals @ precision, precision.diagonal()
        if self._batches:
            variances = np.tile(variances, (len(pulls), 1))
        for rows, columns, covariance in self._covariances(precision):
            cells, slopes = (rows[:, None], columns), covariance @ precision[columns]
            pulls[rows] -= (pulls[cells][:, None] @ slopes)[:, 0]
            variances[rows] -= (precision[columns] * slopes).sum(1)
            variances[cells] = np.nan
        return pulls / np.sqrt(variances)
