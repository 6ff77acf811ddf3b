"""Power as a function of the rows.

Whether `discover` reports a link depends on the false discovery control over all pairs, and for the joint
estimator on a search, so no closed formula gives it. Exact moments give a first answer: if they are first
reported at n0 rows, with the statistic z, the power at n rows is about ``Φ(z sqrt(n / n0) - z)``. Simulated
studies then correct that curve where it matters.
"""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from ..arrays import Floats


@dataclass(frozen=True)
class PowerCurve:
    """The power ``Φ(a + b (sqrt(n / half) - 1))``, with a normal law for (a, b), at first (0, `slope`)."""

    half: float
    slope: float
    mean: Floats
    covariance: Floats

    def terms(self, n: Any) -> Floats:
        return np.array([np.ones_like(n), np.sqrt(n / self.half) - 1])

    def at(self, n: int) -> tuple[float, float]:
        """The power at `n` rows, and its standard error."""
        terms = self.terms(n)
        z = self.mean @ terms
        return ndtr(z), _density(z) * np.sqrt(terms @ self.covariance @ terms)

    def rows_for(self, power: float) -> int:
        return ceil(self.half * max(1 + (ndtri(power) - self.mean[0]) / self.mean[1], 0.1) ** 2)

    def fitted(self, rows: Floats, runs: Floats, hits: Floats) -> "PowerCurve":
        """The probit fit. The first curve, as a loose prior, supplies the slope where the runs cannot."""
        from scipy.optimize import minimize

        terms, start, spread = self.terms(rows), np.array([0, self.slope]), np.array([2, self.slope / 3])

        def cost(mean: Floats) -> float:
            z = mean @ terms
            return (
                (((mean - start) / spread) ** 2).sum() / 2 - hits @ log_ndtr(z) - (runs - hits) @ log_ndtr(-z)
            )

        mean = minimize(cost, self.mean, bounds=[(None, None), (self.slope / 10, None)]).x
        z = np.clip(mean @ terms, -5, 5)
        information = (terms * runs * _density(z) ** 2 / (ndtr(z) * ndtr(-z))) @ terms.T + np.diag(
            spread**-2.0
        )
        return replace(self, mean=mean, covariance=np.linalg.inv(information))


def _density(z: Any) -> Any:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
