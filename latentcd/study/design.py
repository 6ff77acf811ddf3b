"""What was done in each experiment, as masks and without the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Protocol

import numpy as np

from ..arrays import Mask
from .names import Name


class Roles(Protocol):
    """Anything that names an experiment's targets as `Experiment` does."""

    @property
    def randomized(self) -> Sequence[Name]: ...
    @property
    def clamped(self) -> Sequence[Name]: ...
    @property
    def shifted(self) -> Sequence[Name]: ...
    @property
    def instruments(self) -> Mapping[Name, Sequence[Name]]: ...


@dataclass(frozen=True)
class Design:
    """K experiments on N variables.

    `randomized`, `clamped` and `shifted` are K x N. `instruments` holds for each experiment a mask with a row
    per instrument that marks its targets. `has_means` is False for a covariance matrix given without means.
    `unknown` (K) marks the experiments that also shifted variables which nobody can name; by default none.
    The masks derived here speak only of the named targets.
    """

    randomized: Mask
    clamped: Mask
    shifted: Mask
    instruments: tuple[Mask, ...]
    has_means: Mask
    unknown: Mask = field(default_factory=lambda: np.zeros(0, bool))

    def __post_init__(self) -> None:
        if not len(self.unknown):
            object.__setattr__(self, "unknown", np.zeros(len(self.shifted), bool))

    @classmethod
    def of(
        cls, experiments: Sequence[Roles], variables: Sequence[Name], has_means: Sequence[bool] | None = None
    ) -> "Design":
        """The design of `experiments`, whose targets must be among `variables`."""
        at = {name: i for i, name in enumerate(variables)}

        def mask(groups: Sequence[Sequence[Name]]) -> Mask:
            marked = np.zeros((len(groups), len(at)), bool)
            for row, names in zip(marked, groups, strict=True):
                row[[at[name] for name in names]] = True
            return marked

        return cls(
            mask([e.randomized for e in experiments]),
            mask([e.clamped for e in experiments]),
            mask([e.shifted for e in experiments]),
            tuple(mask(list(e.instruments.values())) for e in experiments),
            np.ones(len(experiments), bool) if has_means is None else np.array(has_means, bool),
            np.array([getattr(e, "unknown", False) for e in experiments], bool),
        )

    def without(self, dropped: Mask) -> "Design":
        """The design of the experiments that are not `dropped`."""
        kept = ~dropped
        targets = (self.randomized[kept], self.clamped[kept], self.shifted[kept])
        return Design(
            *targets, tuple(compress(self.instruments, kept)), self.has_means[kept], self.unknown[kept]
        )

    @property
    def known(self) -> "Design":
        """The experiments whose targets are all named. No other can serve as an instrument."""
        return self.without(self.unknown) if self.unknown.any() else self

    @property
    def n_variables(self) -> int:
        return self.randomized.shape[1]

    @cached_property
    def cut(self) -> Mask:
        """K x N: the structural targets, which no longer depend on their causes."""
        return self.randomized | self.clamped

    @cached_property
    def free(self) -> Mask:
        """K x N: the variables that follow their usual equation."""
        return ~(self.cut | self.shifted)

    @cached_property
    def pushed(self) -> Mask:
        """K x N: the targets of instruments."""
        return np.array([targets.any(0) for targets in self.instruments]).reshape(self.free.shape)

    @cached_property
    def displaced(self) -> Mask:
        """K x N: the targets whose effects show in the experiment's mean."""
        return self.clamped | self.shifted

    @cached_property
    def treated(self) -> Mask:
        """K: the experiments with a clamp or a shift, named or not, which are therefore no baseline."""
        return self.displaced.any(1) | self.unknown

    @cached_property
    def moved(self) -> Mask:
        """N: the variables that some experiment intervenes on."""
        return np.any(~self.free | self.pushed, 0)

    @cached_property
    def background(self) -> list[bytes]:
        """A key per experiment, equal for those that randomize and push the same variables."""
        return [row.tobytes() for row in np.hstack([self.randomized, self.pushed])]

    @cached_property
    def compared(self) -> Mask:
        """K: the experiments whose means are compared with one another, and so share an intercept.

        These are the clamped and shifted experiments and their baselines: the passive experiments, and
        those that differ from one of them only in having no clamp or shift. Other experiments keep an
        intercept of their own, so their batch offsets do no harm, unless they are the only baseline there is.
        """
        displaced = self.treated
        if not displaced.any():
            return displaced
        wanted = {self.background[k] for k in np.flatnonzero(displaced)} | {bytes(2 * self.n_variables)}
        baseline = np.array([key in wanted for key in self.background]) & ~displaced & self.has_means
        return displaced | (baseline if baseline.any() else self.has_means)
