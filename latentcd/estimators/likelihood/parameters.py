"""The parameters of every model of a study, in named blocks of one vector.

A *structure* is a mask on that vector: the entries that are estimated. The others keep their values, which
are zero except for noise that the user has stated.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Ints, Mask
from ...study.knowledge import Constraints
from .observations import Observations

MOST_FACTORS = 4


class Kind(IntEnum):
    """What an entry stands for. Those before `RESPONSE` are switched on and off one by one."""

    EDGE = 0  # B
    COVARIANCE = 1  # the sparse part of Ω, off its diagonal
    LOADING = 2  # Λ, the low-rank part of Ω
    NOISE = 3  # Θ
    OFF_TARGET = 4  # a direct push on a variable that the design does not name
    UNKNOWN_TARGET = 5  # the same, in an experiment whose targets are unknown
    MASK = 6  # an offset to the reading of a shifted target
    RESPONSE = 7  # the direct push of the shared response on a variable
    DOSE = 8  # how much of the shared response an experiment provokes
    VARIANCE = 9  # the diagonal of the sparse part of Ω
    COEFFICIENT = 10  # of a control, the constant, or the push on a named target


# Inputs were chosen as likely causes, so their edges have a prior of their own, after the kinds that are
# switched.
FROM_INPUT = int(Kind.RESPONSE)


# The blocks of a vector of values, or of one that marks or numbers them.
Table = NDArray[Any]


class Blocks(NamedTuple):
    """Views of one vector. `slopes` has a row per equation: B, the exogenous columns, the shared response."""

    slopes: Table
    covariances: Table
    loadings: Table
    noise: Table
    masks: Table
    doses: Table

    @property
    def edges(self) -> Table:
        return self.slopes[:, : len(self.slopes)]

    @property
    def pushes(self) -> Table:
        return self.slopes[:, len(self.slopes) : -1]

    @property
    def response(self) -> Table:
        return self.slopes[:, -1]

    @property
    def omega(self) -> Table:
        """The errors' covariance. Only the upper triangle of `covariances` is used."""
        omega = self.covariances + self.covariances.T + self.loadings @ self.loadings.T
        omega.flat[:: len(omega) + 1] -= self.covariances.diagonal()
        return omega


class Layout:
    """Where each entry stands, what kind it is, and which variables it concerns.

    Attributes
    ----------
    masked_response, masked_variable, dosed_response
        The response and the reading that each mask offsets, and the response of each dose.
    mask_slot
        Which of its response's masks each one is.
    first, second
        The variables of each entry: effect and cause for an edge. An entry of one variable has it twice.
    family
        The entries that share a prior: those of a kind, except for the edges `FROM_INPUT`.
    column
        For the entries that move the responses, the exogenous column or variable that they multiply; or -1.
    """

    def __init__(self, observations: Observations) -> None:
        design, responses, n = observations.design, observations.responses, observations.n_variables
        indicators = np.flatnonzero(responses.is_indicator)
        indicators = indicators[design.treated[responses.owner[indicators]]]
        experiments = responses.owner[indicators]
        self.dosed_response = responses.exogenous[:, indicators].argmax(0) if len(indicators) else indicators
        at, self.masked_variable = np.nonzero((design.shifted & observations.scatters.observed)[experiments])
        self.masked_response = self.dosed_response[at]
        self.mask_slot = np.arange(len(at)) - np.searchsorted(at, at)
        width = n + len(responses.owner) + 1
        self.n_variables = n
        self._shapes = [(n, width), (n, n), (n, MOST_FACTORS), (n,), (len(at),), (len(indicators),)]
        ends = np.cumsum([np.prod(shape) for shape in self._shapes]).tolist()
        self._slices = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.size = ends[-1]
        self.index = self.blocks(np.arange(self.size))

        self.kind, self.first, self.second, self.column = np.full((4, self.size), -1)
        kind, first, second, column = map(self.blocks, (self.kind, self.first, self.second, self.column))
        each = np.arange(n)
        kind.edges[:], kind.response[:], kind.loadings[:] = Kind.EDGE, Kind.RESPONSE, Kind.LOADING
        kind.noise[:], kind.masks[:], kind.doses[:] = Kind.NOISE, Kind.MASK, Kind.DOSE
        kind.covariances[:] = np.where(np.eye(n), Kind.VARIANCE, Kind.COVARIANCE)
        unnamed = np.where(
            design.unknown[responses.owner] & responses.is_indicator, Kind.UNKNOWN_TARGET, Kind.OFF_TARGET
        )
        kind.pushes[:] = np.where(responses.free, Kind.COEFFICIENT, unnamed)
        first.slopes[:] = first.covariances[:] = first.loadings[:] = each[:, None]
        first.noise[:], first.masks[:], first.doses[:] = each, self.masked_variable, 0
        self.second[:] = self.first
        second.edges[:] = second.covariances[:] = each
        column.slopes[:], column.masks[:], column.doses[:] = (
            np.arange(width),
            n + indicators[at],
            n + indicators,
        )

        self.family = self.kind.copy()
        self.blocks(self.family).edges[:, design.cut.all(0)] = FROM_INPUT

    def blocks(self, vector: Table) -> Blocks:
        return Blocks(
            *[vector[at].reshape(shape) for at, shape in zip(self._slices, self._shapes, strict=True)]
        )

    @cached_property
    def vectors(self) -> "Vectors":
        return Vectors(self)

    @cached_property
    def ends(self) -> Ints:
        """Entries x 2: `first` and `second`."""
        return np.column_stack([self.first, self.second])

    @cached_property
    def site(self) -> Ints:
        """A number per entry, shared by the two edges and the covariance of a pair."""
        paired = self.kind <= Kind.COVARIANCE
        low, high = np.minimum(self.first, self.second), np.maximum(self.first, self.second)
        return np.where(paired, self.index.covariances[low, high], np.arange(self.size))


class Vectors:
    """For each entry, the places of its u, v and w in the lists of `information`, or -1; and its `weight`."""

    def __init__(self, layout: Layout) -> None:
        n = layout.n_variables
        self.u, self.v, self.w = np.full((3, layout.size), -1)
        u, v, w = map(layout.blocks, (self.u, self.v, self.w))
        each = np.arange(n)
        self.first_unit = 2 * n + MOST_FACTORS
        u.edges[:] = u.covariances[:] = u.loadings[:] = w.slopes[:] = each[:, None]
        v.covariances[:], v.edges[:], v.loadings[:] = each, n + each, 2 * n + np.arange(MOST_FACTORS)
        u.noise[:] = v.noise[:] = self.first_unit + each
        w.doses[:], w.masks[:] = n, n + 1 + layout.mask_slot
        self.n_means = n + 2 + int(layout.mask_slot.max(initial=-1))
        self.weight = np.where((layout.kind == Kind.VARIANCE) | (layout.kind == Kind.NOISE), 0.5, 1.0)
        self.uv = np.column_stack([self.u, self.v])


@dataclass(frozen=True)
class Space:
    """The structures that the design and the knowledge permit.

    Attributes
    ----------
    allowed, required
        The entries that a structure may have, and those that it must have.
    stated
        The values of entries that are not estimated.
    loop_cost
        The log odds against each edge that closes a loop.
    unmoved
        N: the variables that the design does not intervene on.
    """

    layout: Layout
    allowed: Mask
    required: Mask
    stated: Floats
    loop_cost: float
    unmoved: Mask

    @classmethod
    def of(
        cls, observations: Observations, constraints: Constraints, noise: Floats, loop_cost: float
    ) -> "Space":
        """`noise` holds the variances of the readings' noise that the user stated, and NaN elsewhere."""
        layout, design, responses = Layout(observations), observations.design, observations.responses
        nothing = np.zeros(layout.size, bool)
        space = cls(layout, nothing, nothing.copy(), np.zeros(layout.size), loop_cost, ~design.moved)
        allowed, required = layout.blocks(space.allowed), layout.blocks(space.required)
        has_equation, varies = design.free.any(0), ~design.cut.all(0)
        allowed.edges[:] = constraints.allowed & np.reshape(has_equation, (-1, 1))
        allowed.covariances[:] = np.triu(observations.together > 0, 1) & ~constraints.unconfounded
        allowed.loadings[:] = np.reshape(has_equation, (-1, 1))
        allowed.noise[:] = varies & np.isnan(noise)
        allowed.pushes[:] = (responses.owner >= 0) & design.free[responses.owner].T
        allowed.masks[:] = True
        allowed.response[:] = has_equation & (len(layout.dosed_response) > 1)
        required.edges[:] = constraints.required & allowed.edges
        required.covariances[:] = np.diag(varies)
        required.pushes[:] = responses.free
        space.allowed[:] |= space.required
        layout.blocks(space.stated).noise[:] = np.nan_to_num(noise)
        return space

    @cached_property
    def switchable(self) -> Mask:
        return self.allowed & ~self.required & (self.layout.kind < Kind.RESPONSE)

    @cached_property
    def bows(self) -> Ints:
        """2 x bows: each edge from an unmoved variable, and the covariance of its pair."""
        edges = self.layout.index.edges[:, self.unmoved].ravel()
        edges = edges[self.switchable[edges]]
        return np.array([edges, self.layout.site[edges]])
