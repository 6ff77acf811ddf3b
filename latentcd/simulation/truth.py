"""What really happens in each experiment of a simulated study: the flaws, drawn once for all of its rows."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Floats, Mask
from ..study.design import Design
from ..study.intervention import Intervention
from ..study.names import Name
from .flaws import Flaws
from .random_model import signed

if TYPE_CHECKING:
    from .model import LinearSEM

# The least and the greatest size of an off-target hit, in standard deviations of the variable's error.
OFF_TARGET = (0.5, 1.5)


class Hit(NamedTuple):
    """An off-target push on a variable: `size` times the column `source`, or a constant if that is None."""

    variable: int
    size: float
    source: Name | None


@dataclass(frozen=True)
class Truth:
    """One draw of `flaws` for the K `steps` on a `model` of N variables, in the model's units.

    Each flaw has a random stream of its own, so adding one leaves the others as they were.
    """

    model: "LinearSEM"
    steps: Sequence[Intervention]
    flaws: Flaws
    seed: int

    def stream(self, flaw: str, experiment: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(flaw.encode()), experiment])

    @cached_property
    def design(self) -> Design:
        return Design.of(self.steps, self.model.variables)

    @cached_property
    def targeted(self) -> Mask:
        """K x N: the named targets, of any kind."""
        return self.design.cut | self.design.shifted | self.design.pushed

    @cached_property
    def failed(self) -> Mask:
        """N: the variables on which shifts and instruments do nothing."""
        eligible = np.any(self.design.shifted | self.design.pushed, axis=0)
        return self._share("failed", eligible, "a shift or an instrument")

    @cached_property
    def masked(self) -> Mask:
        """N: the variables whose reading does not show their shift."""
        return self._share("masked", np.any(self.design.shifted, axis=0), "a shift", self.failed)

    @cached_property
    def unknown(self) -> Mask:
        """K: the experiments whose targets are withheld."""
        design = self.design
        eligible = np.any(design.displaced, 1) & ~np.any(design.randomized | design.pushed, 1)
        return self._share("unknown", eligible, "an experiment that only clamps or shifts")

    @cached_property
    def hits(self) -> list[list[Hit]]:
        """Each experiment's off-target hits. Its clamps and shifts together are one intervention."""
        sources: list[tuple[int, Name | None]] = []
        for k, step in enumerate(self.steps):
            sources += [(k, column) for column in (*step.randomized, *step.instruments)]
            sources += [(k, None)] * bool(step.clamped or step.shifted)
        reachable = np.array([self._missed_by(k, source).any() for k, source in sources], bool)
        astray = self._share("off_target", reachable, "an intervention that spares some variable")
        hits: list[list[Hit]] = [[] for _ in self.steps]
        for at in np.flatnonzero(astray).tolist():
            (k, source), rng = sources[at], self.stream("hit", at)
            variable = int(rng.choice(np.flatnonzero(self._missed_by(k, source))))
            size = signed(rng, OFF_TARGET, 1)[0] * self._error_spread[variable]
            # A randomized target that was given no spread moves nothing.
            hits[k].append(Hit(variable, size / (self.steps[k].sizes.get(source, 1) or np.inf), source))
        return hits

    @cached_property
    def response(self) -> Floats:
        """K x N: the push of the shared response on each equation."""
        rng = self.stream("response")
        loadings = self.flaws.response * self._error_spread * rng.standard_normal(len(self.model.B))
        degrees = abs(rng.standard_normal(len(self.steps))) * self.targeted.any(1)
        return np.outer(degrees, loadings) * ~self.targeted

    @cached_property
    def offsets(self) -> Floats:
        """K x N: the batch offset to each reading."""
        cut = self.design.cut
        return self.flaws.batch * self.model.spread * self.stream("batch").standard_normal(cut.shape) * ~cut

    @cached_property
    def reliability(self) -> Floats:
        """N: the share of each reading's passive variance that is not noise."""
        stated, count = self.flaws.reliability, len(self.model.B)
        if not isinstance(stated, Mapping):
            return self.stream("reliability").uniform(stated, 1, count)
        shares = np.ones(count)
        shares[[self.model.index(name) for name in stated]] = list(stated.values())
        return shares

    @cached_property
    def unrecorded(self) -> Mask:
        """K x N: the variables that an experiment has no column for."""
        others = ~self.targeted & np.any(self.targeted, 1)[:, None]
        return others & (self.stream("unrecorded").random(others.shape) < self.flaws.unrecorded)

    @property
    def _error_spread(self) -> Floats:
        return np.sqrt(np.diag(self.model.omega))

    def _missed_by(self, k: int, source: Name | None) -> Mask:
        """N: the variables that follow their equation in experiment k, and are no target of `source`."""
        spared = ~(self.design.cut[k] | self.design.shifted[k])
        spared[[self.model.index(name) for name in self.steps[k].instruments.get(source, ())]] = False
        return spared

    def _share(self, flaw: str, eligible: Mask, needed: str, taken: Mask | None = None) -> Mask:
        """The flaw's share of the `eligible` places, chosen at random among those not `taken`."""
        chosen, share = np.zeros_like(eligible), getattr(self.flaws, flaw)
        if share:
            if not eligible.any():
                raise ValueError(f"`{flaw}` needs {needed}, and the design has none.")
            places = np.flatnonzero(eligible if taken is None else eligible & ~taken)
            chosen[self.stream(flaw).permutation(places)[: max(round(share * eligible.sum()), 1)]] = True
        return chosen
