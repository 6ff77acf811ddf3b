"""Each experiment's exogenous columns as an orthonormal basis, and the data's coordinates in it.

A *source* is one basis column: an experiment's constant, a combination of the columns set in it, or what
these leave of the controls. All that a regression on exogenous columns needs is in the S x N coordinates.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask
from .levers import Levers
from .moments import Block, Rows, Study

# A direction with less than this share of a typical column's sum of squares is rounding error.
NEGLIGIBLE = 1e-11


class Role(IntEnum):
    CONSTANT = 0
    SET = 1
    CONTROL = 2
    EXTRA = 3


@dataclass(frozen=True)
class Basis:
    """One experiment's sources: the constant, then the combinations `mix` of its centred columns.

    `coordinates` has a row per source and a column per variable and control. Column l of `levers` holds
    the coordinates, on the `SET` sources, of the l-th column that was set.
    """

    weight: float
    mix: Floats
    roles: Ints
    coordinates: Floats
    levers: Floats

    @classmethod
    def of(
        cls, block: Block, randomized: Ints, n_variables: int, width: int, extra: Floats | None
    ) -> "Basis":
        columns = len(block.mean)
        own = np.concatenate([randomized, np.arange(width, columns)])
        mix, seen, levers = np.zeros((columns, len(own))), np.zeros((0, columns)), np.zeros((0, 0))
        if len(own):
            against = block.against(own)
            levers = np.linalg.cholesky(against[:, own]).T
            mix[own] = np.linalg.inv(levers)
            seen = mix[own].T @ against
        roles = [Role.CONSTANT] + [Role.SET] * len(own)
        further = {Role.CONTROL: np.eye(columns, width - n_variables, -n_variables)}
        if extra is not None:
            further[Role.EXTRA] = np.vstack([extra, np.zeros((columns - n_variables, extra.shape[1]))])
        for role, added in further.items():
            if added.size and block.n > len(roles):
                added = added - mix @ (seen @ added)
                involved = np.flatnonzero(added.any(1))
                against = added[involved].T @ block.against(involved)
                sizes, directions = np.linalg.eigh(against @ added)
                real = sizes > NEGLIGIBLE * block.weight
                turn = directions[:, real] / np.sqrt(sizes[real])
                mix, seen = np.hstack([mix, added @ turn]), np.vstack([seen, turn.T @ against])
                roles += [role] * int(real.sum())
        coordinates = np.vstack([np.sqrt(block.weight) * block.mean[:width], seen[:, :width]])
        return cls(block.weight, mix, np.array(roles), coordinates, levers)

    def columns(self, rows: Rows) -> Floats:
        """The value of each source in each row."""
        values = np.empty((len(rows.root), len(self.roles)), order="F")
        values[:, 0] = rows.root / np.sqrt(self.weight)
        np.matmul(self.mix.T, rows.values.T, out=values.T[1:])
        return values

    def residuals(self, rows: Rows, n_variables: int) -> Floats:
        """What the sources leave of the variables in each row."""
        values = rows.values[:, :n_variables]
        return (
            values - rows.values @ self.mix @ self.coordinates[1:, :n_variables] if self.mix.size else values
        )


class Sources:
    """The sources of all experiments, stacked. Those of experiment k are ``start[k]:start[k + 1]``.

    `extra` adds sources to some experiments: the combinations of the variables in the columns of
    ``extra[k]``.
    """

    def __init__(self, study: Study, levers: Levers | None = None, extra: Mapping[int, Floats] | None = None):
        self.study = study
        self.levers = levers or Levers.of(study.design)
        self.bases = [
            Basis.of(
                block, np.flatnonzero(chosen), study.n_variables, len(study.scatter), (extra or {}).get(k)
            )
            for k, (block, chosen) in enumerate(zip(study.blocks, study.design.randomized, strict=True))
        ]
        self.widths = np.array([len(basis.roles) for basis in self.bases])
        self.start = np.concatenate([[0], np.cumsum(self.widths)])
        self.experiment = np.repeat(np.arange(len(self.bases)), self.widths)
        self.role = np.concatenate([basis.roles for basis in self.bases])
        stacked = np.vstack([basis.coordinates for basis in self.bases])
        self.variables, self.controls = stacked[:, : study.n_variables], stacked[:, study.n_variables :]
        self.is_constant = self.role == Role.CONSTANT
        self.sizes = study.sizes
        # The rows of each experiment that its sources leave for measuring the noise.
        self.spare_rows = np.maximum(self.sizes - self.widths, 0)
        self.weights = np.array([block.weight for block in study.blocks])
        self.constant = np.where(self.is_constant, np.sqrt(self.weights)[self.experiment], 0.0)

    def __len__(self) -> int:
        return len(self.role)

    @property
    def known(self) -> "Sources":
        """The sources of `Design.known`. Whatever takes experiments as instruments starts from these."""
        return self._known if self.study.design.unknown.any() else self

    @cached_property
    def _known(self) -> "Sources":
        return Sources(self.study.without(self.study.design.unknown))

    @property
    def whole(self) -> "Sources | None":
        """The sources of the `known` experiments that record every variable; None if there are none."""
        return self.known if self.study.recorded.all() else self._whole

    @cached_property
    def _whole(self) -> "Sources | None":
        dropped = self.study.design.unknown | ~self.study.recorded.all(1)
        return None if dropped.all() else Sources(self.study.without(dropped))

    @cached_property
    def spare(self) -> Floats:
        """K: `spare_rows`, times each experiment's mean weight."""
        return self.spare_rows * self.weights / self.sizes

    def left(self, chosen: Mask) -> Floats:
        """N x N: the variables' cross-products beyond the sources, over the `chosen` experiments."""
        count = self.study.n_variables
        within = self.variables[chosen[self.experiment] & ~self.is_constant]
        return self.study.pooled(chosen)[:count, :count] - within.T @ within

    @cached_property
    def all_left(self) -> Floats:
        return self.left(np.ones(len(self.bases), bool))

    def times_left(self, k: int, combinations: Floats) -> Floats:
        """`combinations` (M x N) times experiment k's share of `left`, which is not formed."""
        count, block = self.study.n_variables, self.study.blocks[k]
        if block.products is None:
            assert block.rows is not None
            product = (combinations @ block.rows[:, :count].T) @ block.rows[:, :count]
        else:
            product = combinations @ block.products[:count, :count]
        within = self.bases[k].coordinates[1:, :count]
        return product - (combinations @ within.T) @ within if len(within) else product

    @cached_property
    def _seen_free(self) -> Mask:
        """K x N: the variables that are recorded, and known to follow their usual equation."""
        design = self.study.design
        return design.free & self.study.recorded & ~design.unknown[:, None]

    @cached_property
    def together(self) -> Floats:
        """N x N: `spare`, added up over the experiments that record both variables and leave them free."""
        free = self._seen_free.astype(float)
        return (free.T * self.spare) @ free

    def covariance(self, combinations: Any = None) -> tuple[Floats, Floats]:
        """Covariances beyond the sources, where row j of `combinations` (N x N) stands in for variable j.

        The first matrix is among the combinations, each pair over the experiments that leave both free. The
        second is between each combination, over the experiments that leave it free, and the variables.
        """
        free = self._seen_free
        mixing = sparse.csr_array(sparse.eye_array(free.shape[1]) if combinations is None else combinations)
        dense = mixing.toarray()
        with_variables = mixing @ self.all_left
        among = mixing @ with_variables.T
        lost = np.zeros_like(among)
        for k in np.flatnonzero(~free.all(1)).tolist():
            targets = np.flatnonzero(~free[k])
            products = self.times_left(k, dense[targets])
            with_variables[targets] -= products
            part = (mixing @ products.T).T
            part[:, targets] /= 2
            lost[targets] += part
        together = np.where(self.together > 0, self.together, np.nan)
        return (among - lost - lost.T) / together, with_variables / np.diag(together)[:, None]
