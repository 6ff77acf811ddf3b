"""The sources of outside variation in a design.

Each randomized target and each instrument is one lever. The mean of a compared experiment is one more,
however many targets the experiment has.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Ints, Mask
from .design import Design


@dataclass(frozen=True)
class Levers:
    """L levers, experiment by experiment: its randomized targets, its instruments, then its mean.

    `targets` (L x N) marks the equations that a lever acts on directly.
    """

    design: Design
    experiment: Ints
    is_mean: Mask
    targets: Mask

    @classmethod
    def of(cls, design: Design) -> "Levers":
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
        """L x N: the levers that are uncorrelated with a variable's error, and so instruments for it."""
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
        """The one variable that each lever moves, or -1 if it has several targets or no baseline."""
        design = self.design
        moved = np.where(self.is_mean[:, None], design.displaced[self.experiment], self.targets)
        anchored = np.array([key in self.baselines for key in design.background])[self.experiment]
        return np.where((moved.sum(1) == 1) & (anchored | ~self.is_mean), moved.argmax(1), -1)

    @cached_property
    def separates(self) -> Mask:
        """``[j, i]``: some lever moves i alone and leaves j free. This is the thesis's pair condition."""
        met = np.zeros((self.design.n_variables,) * 2, bool)
        for lever in np.flatnonzero(self.cause >= 0):
            met[self.cause[lever]] |= self.valid[lever]
        return met.T
