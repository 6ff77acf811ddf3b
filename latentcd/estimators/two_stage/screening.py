"""Which of an equation's possible causes to fit, where they are many for the size or strength of the study.

Each regressor costs time, and its estimated coefficient adds noise to all the others. So an equation keeps
its share of `MOST_UNSCREENED` coefficients outright, and `stepwise` selects among the rest. It starts from
the variable's neighbours by pooled partial correlation, which uses every row and survives cancelling paths. A
cause that is screened out takes its instruments with it, and is tested by adding both back.

The causes are screened out one by one as a study grows larger or weaker. With none screened out, the equation
is the textbook one.
"""

from functools import cached_property
from math import isqrt
from typing import Any

import numpy as np
from scipy import linalg

from ...arrays import Floats, Mask, compact, dense, rows_of
from ...inference.contrasts import Contrasts
from ...inference.small_samples import Gradients
from ...inference.wald import ratio
from ...study.exogenous import ExogenousBasis
from ..identification import Identification
from .equation import Equation, FirstStage
from .selection import Additions, Candidates, entry_z, strongest

# The coefficients of a system that are fitted whatever the data say: all of them for up to 25 variables.
MOST_UNSCREENED = 600
# Selection costs the square of the causes kept, times the variables. This allows 60 causes among 1,000.
MOST_WORK = 3_600_000
# Each needless regressor with first-stage statistic F adds about 1/F of the error variance. Those that are
# kept outright may add this much together, and so make an interval 5% wider.
MOST_NOISE = 0.1
# Keeps the correlations invertible where a variable is nearly a copy of others.
LEAST_RIDGE = 1e-8


class Screen:
    """The selection of causes for the equations of one study."""

    def __init__(self, exogenous: ExogenousBasis, identification: Identification) -> None:
        self.exogenous, self.identification = exogenous, identification
        self.outright = max(MOST_UNSCREENED // max(identification.identified.any(1).sum(), 1), 1)
        self._pooled: tuple[bytes, Candidates] | None = None

    @cached_property
    def contrasts(self) -> Contrasts:
        return Contrasts(self.exogenous)

    @cached_property
    def partial_z(self) -> Floats:
        """N x N: the size of each partial correlation's z ratio, shrunk as far as too few rows require.

        These come from what the instruments leave unexplained, so they are independent of the edges' tests.
        """
        left = self.exogenous.pooled_products
        rows, count = max(self.exogenous.residual_df.sum(), 1), len(left)
        spread = np.sqrt(np.where(np.diag(left) > LEAST_RIDGE * rows, np.diag(left), np.inf))
        ridge = max((2 * count - rows) / rows, LEAST_RIDGE)
        factor = linalg.cho_factor(left / np.outer(spread, spread) + ridge * np.eye(count))
        precision = linalg.cho_solve(factor, np.eye(count))
        size = np.sqrt(np.diag(precision))
        return abs(precision) / np.outer(size, size) * np.sqrt(max(rows - count, rows / 2))

    @cached_property
    def neighbours(self) -> Mask:
        return self.partial_z > entry_z(len(self.partial_z))

    @cached_property
    def used(self) -> Mask:
        """``[j, a]``: the contrasts that are instruments in each equation."""
        return (
            self.identification.usable[:, self.contrasts.instrument]
            & self.identification.identified[:, self.contrasts.cause]
        )

    @cached_property
    def counts(self) -> Floats:
        """``[j, i]``: the instruments that move i alone in the equation of j."""
        return self.contrasts.pool(self.contrasts.counts[:, None], self.used.T)

    @cached_property
    def unset(self) -> Floats:
        """``[j, i]``: `Contrasts.unset` for those instruments together."""
        pool, size = self.contrasts.pool, self.contrasts.size[:, None]
        return ratio(pool(self.contrasts.unset[:, None] * size, self.used.T), pool(size, self.used.T))

    @cached_property
    def _matrix(self) -> Any:
        return compact(self.contrasts.matrix)

    @cached_property
    def _parts(self) -> Any:
        return compact(self.contrasts.parts)

    def _candidates(self, j: int) -> Candidates:
        """Every variable, with its contrasts pooled into one instrument. Most equations share these."""
        contrasts = self.contrasts
        used = self.used[j] | ~self.identification.identified[j, contrasts.cause]
        if self._pooled is None or self._pooled[0] != used.tobytes():
            adding = contrasts.by_cause.copy()
            adding.data *= used
            matrix = compact(adding @ self._matrix)
            scores = np.ascontiguousarray((adding @ contrasts.scores).T)
            tables = scores, dense(matrix @ matrix.T), np.nan_to_num(contrasts.covariance)
            instruments = Gradients(matrix)
            self._pooled = used.tobytes(), Candidates(np.arange(matrix.shape[0]), instruments, *tables)
        return self._pooled[1]

    def fit(self, stage: FirstStage) -> tuple[Equation, Additions | None]:
        """The equation on the causes that it keeps, and the others, if any were screened out."""
        j, identification = stage.effect, self.identification
        possible = identification.identified[j]
        count = int(possible.sum())
        # A trial or an instrument study stays textbook, unless the causes are many for its rows.
        textbook = not identification.complete or (len(stage.experiments) == 1 and count**2 <= stage.n)
        small = count <= (self.outright if textbook else 1)
        if small or (possible & ~self.exogenous.instruments.separates[j]).any():
            return stage.fit(np.flatnonzero(possible)), None
        candidates, contrasts, closeness = self._candidates(j), self.contrasts, self.partial_z[j]
        noise = self.counts[j] * candidates.overlap.diagonal() * candidates.covariance.diagonal()
        strength = candidates.scores.diagonal() ** 2 / np.where(noise > 0, noise, np.inf)
        most, join = isqrt(MOST_WORK // len(possible)), entry_z(count)
        start = strongest(closeness, possible & self.neighbours[j], most)
        held = strongest(closeness, possible & (strength * MOST_NOISE > count), self.outright)
        # Its own test cannot show that a neighbour which hardly moved is no cause.
        held = held | start & (strength < join**2)
        kept = candidates.stepwise(j, start, held, possible, max(most, held.sum()), join)
        if (kept == possible).all():
            return stage.fit(np.flatnonzero(kept)), None
        own = (self.used[j] & kept[contrasts.cause])[contrasts.part_of]
        equation = stage.narrowed(rows_of(self._parts, np.flatnonzero(own)).T).fit(np.flatnonzero(kept))
        return equation, Additions(equation, candidates, possible & ~kept)
