"""A candidate model: which entries of B and Ω are free, and their values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask

Entries = tuple[Ints, Ints]


@dataclass(frozen=True)
class Model:
    """All parameters as one table with a row per variable.

    The table's columns are the N variables (B), the exogenous columns, and N more whose upper triangle holds
    Ω with its diagonal halved. So Ω is that triangle plus its transpose, and one formula serves all entries.
    `active` marks the entries that are estimated; the others are zero.
    """

    values: Floats
    active: Mask

    @classmethod
    def of(cls, coefficients: Floats, omega: Floats, slopes: Mask, confounded: Mask) -> "Model":
        eye = np.eye(len(omega), dtype=bool)
        active = np.hstack([slopes, np.triu(confounded | eye)])
        return cls(np.where(active, np.hstack([coefficients, omega / (1 + eye)]), 0), active)

    @property
    def n_variables(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        """The number of variables and exogenous columns, and so the first column of Ω."""
        return self.values.shape[1] - len(self.values)

    @property
    def edges(self) -> Mask:
        return self.active[:, : self.n_variables]

    @property
    def confounded(self) -> Mask:
        """The free covariances, in the upper triangle."""
        return np.triu(self.active[:, self.width :], 1)

    @cached_property
    def entries(self) -> Entries:
        rows, columns = np.nonzero(self.active)
        return rows, columns

    @cached_property
    def omega(self) -> Floats:
        half = self.values[:, self.width :]
        return half + half.T

    @cached_property
    def residuals(self) -> Floats:
        """W, which turns a row of variables and exogenous columns into the errors."""
        return np.eye(self.n_variables, self.width) - self.values[:, : self.width]

    @cached_property
    def precision(self) -> Floats:
        return np.linalg.inv(self.omega)

    @cached_property
    def mixing(self) -> Floats:
        """A = (I - B)⁻¹, which turns the errors into the variables."""
        return np.linalg.inv(self.residuals[:, : self.n_variables])

    @cached_property
    def log_det_omega(self) -> float:
        """NaN unless Ω is positive definite."""
        try:
            return 2 * np.log(np.linalg.cholesky(self.omega).diagonal()).sum()
        except np.linalg.LinAlgError:
            return np.nan

    def moved(self, step: Floats) -> "Model":
        """The model with `step` added to its active entries."""
        values = self.values.copy()
        values[self.entries] += step
        return Model(values, self.active)

    def completed(self, unseen: Mask) -> "Model":
        """The model with the `unseen` covariances, which no data show, set to keep Ω regular."""
        model = self
        for a, b in np.argwhere(np.triu(unseen, 1)):
            K = model.precision
            if K[a, b]:
                values = model.values.copy()
                values[a, self.width + b] += K[a, b] / (K[a, a] * K[b, b] - K[a, b] ** 2)
                model = Model(values, self.active)
        return model

    def definite(self) -> "Model":
        """The model, with its covariances shrunk until Ω is positive definite."""
        model = self
        while np.isnan(model.log_det_omega):
            values = model.values.copy()
            values[:, self.width :][np.triu_indices(self.n_variables, 1)] *= 0.7
            model = Model(values, self.active)
        return model


def pair_entries(first: Ints, second: Ints, width: int) -> Entries:
    """Pairs x 3: the entries of first -> second, second -> first and their covariance, for first < second."""
    return np.stack([second, first, first], 1), np.stack([first, second, width + second], 1)


def pairs_of(entries: Mask) -> Mask:
    """The upper triangle of the pairs that have any of the marked `entries` of a table."""
    n = len(entries)
    return np.triu(entries[:, :n] | entries[:, :n].T | entries[:, -n:], 1)
