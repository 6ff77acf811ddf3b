"""The instruments that a design offers, and the equations from which each is excluded.

Each randomized target is an instrument, as is each column that was declared as one. The indicator of a
compared experiment is one more, however many targets the experiment has. An instrument is included in the
equations of its targets, and excluded from those of the other variables that its experiment leaves free.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Ints, Mask
from .design import Design


@dataclass(frozen=True)
class Instruments:
    """L instruments, experiment by experiment: its randomized targets, its declared ones, its indicator.

    `targets` (L x N) marks the equations that an instrument acts on directly.
    """

    design: Design
    experiment: Ints
    is_mean: Mask
    targets: Mask

    @classmethod
    def of(cls, design: Design) -> "Instruments":
        variables = np.arange(design.n_variables)
        touched = ~design.free | design.pushed
        groups = [
            np.vstack(
                [np.flatnonzero(randomized)[:, None] == variables, pushes, touched[k : k + int(compared)]]
            )
            for k, (randomized, pushes, compared) in enumerate(
                zip(design.randomized, design.instruments, design.compared, strict=True)
            )
        ]
        counts = np.array([len(group) for group in groups])
        is_mean = np.zeros(counts.sum(), bool)
        is_mean[(np.cumsum(counts) - 1)[design.compared]] = True
        return cls(design, np.repeat(np.arange(len(groups)), counts), is_mean, np.vstack(groups))

    @cached_property
    def valid(self) -> Mask:
        """L x N: the instruments that are uncorrelated with a variable's error: its excluded ones."""
        return (self.design.free & ~self.design.unknown[:, None])[self.experiment] & ~self.targets

    @cached_property
    def baselines(self) -> dict[bytes, list[int]]:
        """For each background, the experiments that a single clamp or shift can be held against."""
        design = self.design
        groups: dict[bytes, list[int]] = {}
        for k in np.flatnonzero(design.compared & ~design.treated & ~design.pushed.any(1)):
            groups.setdefault(design.background[k], []).append(int(k))
        return groups

    @cached_property
    def cause(self) -> Ints:
        """The one variable that each instrument moves, or -1 if it has several targets or no baseline."""
        design = self.design
        moved = np.where(self.is_mean[:, None], design.displaced[self.experiment], self.targets)
        anchored = np.array([key in self.baselines for key in design.background])[self.experiment]
        return np.where((moved.sum(1) == 1) & (anchored | ~self.is_mean), moved.argmax(1), -1)

    @cached_property
    def separates(self) -> Mask:
        """``[j, i]``: some instrument moves i alone and leaves j free: the thesis's pair condition."""
        met = np.zeros((self.design.n_variables,) * 2, bool)
        for instrument in np.flatnonzero(self.cause >= 0):
            met[self.cause[instrument]] |= self.valid[instrument]
        return met.T
