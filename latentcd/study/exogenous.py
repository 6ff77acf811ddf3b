"""Each experiment's exogenous columns as an orthonormal basis, and the data's coordinates in it.

An experiment's basis columns are its constant, combinations of the columns set in it, and what these leave of
the controls. With S such columns Q in all, a regression on exogenous columns needs only the S x N coordinates
``Q' X`` and the cross-products of the residuals ``X - Q Q' X``.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask
from .instruments import Instruments
from .moments import Block, Rows, Study

# A direction with less than this share of a typical column's sum of squares is rounding error.
NEGLIGIBLE = 1e-13


class Role(IntEnum):
    CONSTANT = 0
    SET = 1
    CONTROL = 2
    EXTRA = 3


@dataclass(frozen=True)
class Basis:
    """One experiment's basis: a constant of this `height`, then combinations `mix` of its centred columns.

    `coordinates` has a row per basis column and a column per variable and control. Column l of `instruments`
    holds the coordinates, on the `SET` columns, of the l-th column that was set.
    """

    weight: float
    height: float
    mix: Floats
    roles: Ints
    coordinates: Floats
    instruments: Floats

    @classmethod
    def of(
        cls, block: Block, randomized: Ints, n_variables: int, width: int, extra: Floats | None
    ) -> "Basis":
        columns = len(block.mean)
        own = np.concatenate([randomized, np.arange(width, columns)])
        instruments: Floats
        mix, seen, instruments = np.zeros((columns, len(own))), np.zeros((0, columns)), np.zeros((0, 0))
        if len(own):
            against = block.against(own)
            instruments = np.linalg.cholesky(against[:, own]).T
            mix[own] = np.linalg.inv(instruments)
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
        mean = np.sqrt(block.weight * block.fixed.efficiency) * block.mean[:width]
        coordinates = np.vstack([mean, seen[:, :width]])
        # In a cluster that holds whole levels, the constant's scores are those of what the levels leave.
        height = (block.weight * (block.fixed.efficiency if block.fixed.nested else 1)) ** -0.5
        return cls(block.weight, height, mix, np.array(roles), coordinates, instruments)

    @cached_property
    def _mixed(self) -> slice:
        """The block's columns from the first that the basis is made of."""
        return slice(int(np.argmax(self.mix.any(1))), None)

    def columns(self, rows: Rows) -> Floats:
        """The value of each basis column in each row."""
        values = np.empty((len(rows.root), len(self.roles)), order="F")
        values[:, 0] = rows.root * self.height
        np.matmul(self.mix[self._mixed].T, rows.values[:, self._mixed].T, out=values.T[1:])
        return values

    def residuals(self, rows: Rows, n_variables: int) -> Floats:
        """What the basis leaves of the variables in each row."""
        values = rows.values[:, :n_variables]
        if not self.mix.size:
            return values
        at = self._mixed
        return values - np.linalg.multi_dot(
            [rows.values[:, at], self.mix[at], self.coordinates[1:, :n_variables]]
        )


class ExogenousBasis:
    """The basis of all experiments, stacked. Those of experiment k are ``start[k]:start[k + 1]``.

    `extra` adds columns to some experiments: the combinations of the variables in the columns of
    ``extra[k]``.
    """

    def __init__(
        self, study: Study, instruments: Instruments | None = None, extra: Mapping[int, Floats] | None = None
    ):
        self.study = study
        self.instruments = instruments or Instruments.of(study.design)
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
        # The rows of each experiment that its basis leaves for measuring the noise.
        self.residual_df = np.maximum(self.sizes - self.widths - study.absorbed_df, 0)
        self.weights = np.array([block.weight for block in study.blocks])
        information = self.weights * [block.fixed.efficiency for block in study.blocks]
        self.constant = np.where(self.is_constant, np.sqrt(information)[self.experiment], 0.0)

    def __len__(self) -> int:
        return len(self.role)

    @property
    def known(self) -> "ExogenousBasis":
        """The basis of `Design.known`. Whatever takes experiments as instruments starts from these."""
        return self._known if self.study.design.unknown.any() else self

    @cached_property
    def _known(self) -> "ExogenousBasis":
        return ExogenousBasis(self.study.without(self.study.design.unknown))

    @property
    def whole(self) -> "ExogenousBasis | None":
        """The basis of the `known` experiments that record every variable; None if there are none."""
        return self.known if self.study.recorded.all() else self._whole

    @cached_property
    def _whole(self) -> "ExogenousBasis | None":
        dropped = self.study.design.unknown | ~self.study.recorded.all(1)
        return None if dropped.all() else ExogenousBasis(self.study.without(dropped))

    @cached_property
    def weighted_df(self) -> Floats:
        """K: `residual_df`, times each experiment's mean weight."""
        return self.residual_df * self.weights / self.sizes

    def residual_products(self, chosen: Mask, columns: Ints | None = None) -> Floats:
        """The cross-products beyond the basis, of all variables or `columns`, in the `chosen` experiments."""
        columns = np.arange(self.study.n_variables) if columns is None else columns
        within = self.variables[:, columns] * (chosen[self.experiment] & ~self.is_constant)[:, None]
        return self.study.pooled(chosen, columns) - within.T @ within

    @cached_property
    def pooled_products(self) -> Floats:
        return self.residual_products(np.ones(len(self.bases), bool))

    def times_products(self, k: int, combinations: Floats) -> Floats:
        """`combinations` (M x N) times experiment k's share of `residual_products`, which is not formed."""
        count, block = self.study.n_variables, self.study.blocks[k]
        if block.products is None:
            assert block.rows is not None
            product = (combinations @ block.rows[:, :count].T) @ block.rows[:, :count]
        else:
            product = combinations @ block.products[:count, :count]
        within = self.bases[k].coordinates[1:, :count]
        return product - (combinations @ within.T) @ within if len(within) else product

    def products_of(self, k: int, columns: Ints) -> Floats:
        """The rows of experiment k's share of `residual_products` that belong to the variables `columns`."""
        count = self.study.n_variables
        product, within = (
            self.study.blocks[k].against(columns)[:, :count],
            self.bases[k].coordinates[1:, :count],
        )
        return product - within[:, columns].T @ within if len(within) else product

    def products_diagonal(self, k: int, combinations: Any) -> Floats:
        """N: the diagonal of `times_products`, for N combinations that may be sparse."""
        count, block = self.study.n_variables, self.study.blocks[k]
        within = self.bases[k].coordinates[1:, :count].T
        if block.products is None:
            assert block.rows is not None
            rows = np.ascontiguousarray(block.rows[:, :count].T)
            total = np.einsum("jn,jn->j", combinations @ rows, rows)
        else:
            total = (combinations * block.products[:count, :count]).sum(1)
        return total - np.einsum("js,js->j", combinations @ within, within)

    @cached_property
    def _seen_free(self) -> Mask:
        """K x N: the variables that are recorded, and known to follow their usual equation."""
        design = self.study.design
        return design.free & self.study.recorded & ~design.unknown[:, None]

    @cached_property
    def pair_df(self) -> Floats:
        """N x N: `weighted_df`, over the experiments that record both variables and leave them free."""
        free = self._seen_free.astype(float)
        return (free.T * self.weighted_df) @ free

    def covariance(self, combinations: Any = None) -> tuple[Floats, Floats]:
        """Covariances beyond the basis, where row j of `combinations` (N x N) stands in for variable j.

        The first matrix is among the combinations, each pair over the experiments that leave both free. The
        second is between each combination, over the experiments that leave it free, and the variables.
        """
        free = self._seen_free
        mixing = sparse.csr_array(sparse.eye_array(free.shape[1]) if combinations is None else combinations)
        dense = mixing.toarray()
        with_variables = mixing @ self.pooled_products
        among = mixing @ with_variables.T
        lost = np.zeros_like(among)
        for k in np.flatnonzero(~free.all(1)).tolist():
            targets = np.flatnonzero(~free[k])
            products = self.times_products(k, dense[targets])
            with_variables[targets] -= products
            part = (mixing @ products.T).T
            part[:, targets] /= 2
            lost[targets] += part
        together = np.where(self.pair_df > 0, self.pair_df, np.nan)
        return (among - lost - lost.T) / together, with_variables / np.diag(together)[:, None]
