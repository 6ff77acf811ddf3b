"""The ways in which a real experiment departs from an ideal one, and how large each is."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

UNBOUNDED = ("batch", "response", "saturation")


@dataclass(frozen=True, kw_only=True, repr=False)
class Flaws:
    """What goes wrong in a simulated study. Each flaw is absent by default.

    Experiment k records ``y = x + m + b_k``, where ``x = B f(x) + c_k + e``: m is noise in the readings,
    ``b_k`` a batch offset, ``c_k`` all that the experiment does directly, and f the identity unless effects
    saturate. Standard deviations (s.d.) are those of the passive system, so no size depends on the units.
    Randomized and clamped variables, and instruments, are recorded exactly. A share of targets, interventions
    or experiments is rounded to a whole number of them, and to at least one.

    Parameters
    ----------
    batch
        The s.d. of a normal offset to each reading of each experiment, in s.d. of the variable.
    response
        The size of a response that every intervention provokes. It pushes each variable but the targets by a
        normal loading with this s.d., in s.d. of its error, times a half-normal degree for each experiment.
    off_target
        The share of the interventions that also act on one other variable, by 0.5 to 1.5 s.d. of its error
        and with either sign. That is a constant for a clamp or a shift, and a slope per s.d. of a randomized
        value or an instrument.
    reliability
        The share of a reading's passive variance that is not noise. Each variable's is uniform between this
        and 1; or give a mapping from variables to theirs.
    saturation
        A cause that is z s.d. from its passive mean acts as if it were ``tanh(saturation * z) / saturation``.
    damping
        The share by which a shift also weakens its target's causes and error. At 1 it is a clamp.
    outliers
        The probability that a cell is 8 to 30 s.d. off, with either sign.
    failed
        The share of the targets of shifts and instruments on which they do nothing.
    masked
        The share of the shifted targets whose shift works, but does not show in their own reading.
    unknown
        The share of the clamping or shifting experiments that are declared as ``shifted=UNKNOWN``.
    missing
        The probability that a cell is empty.
    unrecorded
        The probability that an experiment with targets has no column for another variable.

    Examples
    --------
    >>> Flaws(batch=0.1, reliability=0.8)
    Flaws(batch=0.1, reliability=0.8)
    """

    batch: float = 0.0
    response: float = 0.0
    off_target: float = 0.0
    reliability: float | Mapping[Any, float] = 1.0
    saturation: float = 0.0
    damping: float = 0.0
    outliers: float = 0.0
    failed: float = 0.0
    masked: float = 0.0
    unknown: float = 0.0
    missing: float = 0.0
    unrecorded: float = 0.0

    def __post_init__(self) -> None:
        for name, size in self.present.items():
            if name == "reliability":
                shares = size.values() if isinstance(size, Mapping) else [size]
                valid = all(isinstance(share, Real) and 0 < float(share) <= 1 for share in shares)
                wanted = "a share above 0 and up to 1"
            elif name in UNBOUNDED:
                valid, wanted = isinstance(size, Real) and 0 <= float(size) < np.inf, "a finite number from 0"
            else:
                valid, wanted = isinstance(size, Real) and 0 <= float(size) <= 1, "a share from 0 to 1"
            if not valid:
                raise ValueError(f"`{name}` is {wanted}; got {size!r}.")
        if self.failed + self.masked > 1:
            raise ValueError(
                "A shift cannot both fail and be masked, so `failed` and `masked` add to at most 1."
            )

    @property
    def present(self) -> dict[str, Any]:
        """The size of each flaw that is not absent."""
        return {f.name: size for f in fields(self) if (size := getattr(self, f.name)) != f.default}

    def __repr__(self) -> str:
        return f"Flaws({', '.join(f'{name}={size!r}' for name, size in self.present.items())})"


def as_flaws(flaws: Flaws | None) -> Flaws:
    """The flaws given, or none."""
    if not isinstance(flaws, Flaws | None):
        raise TypeError(f"`flaws` is a `Flaws`, as in Flaws(batch=0.1); got a {type(flaws).__name__}.")
    return flaws or Flaws()
