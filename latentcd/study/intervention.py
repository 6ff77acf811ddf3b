"""What is done in one experiment, before there are any data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .experiment import KINDS, UNKNOWN, Experiment
from .names import Name, as_names, suggestion

# A model's variables have mean zero unless it has intercepts, so a clamp at zero would show nothing.
DEFAULT_SIZE = {"randomized": 1.0, "clamped": 2.0, "shifted": 2.0, "unnamed": 2.0, "instruments": 1.0}
KEYWORDS = (*KINDS, "instrument_correlation", "unnamed", "name")


@dataclass(frozen=True, init=False)
class Intervention:
    """The roles of an `Experiment`, with the size of each intervention.

    Each role takes names, or a mapping from each name to its size.

    Parameters
    ----------
    randomized
        The size is the standard deviation of the values set (default 1). Their mean is zero.
    clamped
        The size is the value held (default 2).
    shifted
        The size is the constant added to the variable's equation (default 2). `UNKNOWN` declares that the
        targets are not known; `unnamed` then says what they are.
    instruments
        Maps each instrument's column to its targets. The size is its coefficient there (default 1), and
        every instrument has variance 1.
    instrument_correlation
        The correlation of every two instruments, or their correlation matrix.
    unnamed
        Variables that are shifted too, although the experiment does not say so. Sizes are as in `shifted`.
    name
        The experiment's name.

    Examples
    --------
    >>> Intervention(clamped={"x": 0}, instruments={"z": ["y"]}).sizes
    {'x': 0.0}
    """

    randomized: tuple[Name, ...]
    clamped: tuple[Name, ...]
    shifted: tuple[Name, ...]
    instruments: dict[Name, tuple[Name, ...]]
    sizes: dict[Name, float]
    strengths: dict[Name, dict[Name, float]]
    instrument_correlation: Any
    unnamed: dict[Name, float]
    unknown: bool
    name: str | None

    def __init__(
        self,
        *,
        randomized: Any = (),
        clamped: Any = (),
        shifted: Any = (),
        instruments: Mapping[Any, Any] | None = None,
        instrument_correlation: Any = 0.0,
        unnamed: Any = (),
        name: str | None = None,
    ) -> None:
        if instruments is not None and not isinstance(instruments, Mapping):
            raise ValueError("`instruments` maps each instrument's column to its target, as in {'z': 'x'}.")
        unknown = shifted is UNKNOWN
        given = {"randomized": randomized, "clamped": clamped, "shifted": () if unknown else shifted}
        sized = {kind: _sized(targets, kind) for kind, targets in given.items()}
        strengths = {column: _sized(to, "instruments") for column, to in (instruments or {}).items()}
        vars(self).update(
            {kind: tuple(sizes) for kind, sizes in sized.items()},
            instruments={column: tuple(to) for column, to in strengths.items()},
            sizes={target: size for sizes in sized.values() for target, size in sizes.items()},
            strengths=strengths,
            instrument_correlation=instrument_correlation,
            unnamed=_sized(unnamed, "unnamed"),
            unknown=unknown,
            name=name,
        )

    @property
    def targets(self) -> tuple[Name, ...]:
        """Every variable that is intervened on, in whatever way."""
        return as_names([*self.sizes, *(target for to in self.instruments.values() for target in to)])

    @property
    def shifts(self) -> dict[Name, float]:
        """The size of each shift that is named."""
        return {target: self.sizes[target] for target in self.shifted}

    @property
    def roles(self) -> dict[str, Any]:
        """The keywords that declare this experiment: ``Experiment(data, **intervention.roles)``."""
        roles = {key: value for key in (*KINDS, "name") if (value := getattr(self, key))}
        return roles | ({"shifted": UNKNOWN} if self.unknown else {})

    def check(self, variables: Sequence[Name]) -> None:
        """Refuse a target that is not one of `variables`, an instrument that is, and a name in two roles."""
        known = set(variables)
        for target in (*self.targets, *self.unnamed):
            if target not in known:
                raise ValueError(f"The target {target!r} is not a variable. {suggestion(target, variables)}")
            if target in self.unnamed and target in self.sizes:
                raise ValueError(f"{target!r} is a named target, so it cannot be `unnamed` too.")
        for column in self.instruments:
            if column in known:
                raise ValueError(f"The instrument {column!r} has a variable's name. Give it another.")
        named = as_names([*self.targets, *self.instruments])
        Experiment(pd.DataFrame(np.empty((0, len(named))), columns=named), **self.roles)

    def __repr__(self) -> str:
        return f"Intervention({', '.join(f'{key}={value!r}' for key, value in self.roles.items())})"


def as_interventions(design: Iterable[Any]) -> list[Intervention]:
    """A design as a list: each step is an `Intervention`, a dict of its keywords, or an `Experiment`."""
    steps = []
    for step in design:
        if isinstance(step, Intervention):
            steps.append(step)
        elif isinstance(step, Mapping):
            for key in step.keys() - KEYWORDS:
                raise ValueError(f"{key!r} is not a role in an experiment. {suggestion(key, KEYWORDS)}")
            steps.append(Intervention(**step))
        elif all(hasattr(step, kind) for kind in KINDS):
            roles = {kind: getattr(step, kind) for kind in KINDS}
            if getattr(step, "unknown", False):
                roles["shifted"] = UNKNOWN
            steps.append(Intervention(**roles, name=getattr(step, "name", None)))
        else:
            raise ValueError(
                "A design is a plan, or a list with a dict per experiment, as in "
                f"[{{}}, {{'randomized': ['x']}}]; got the step {step!r}."
            )
    return steps


def _sized(targets: Any, kind: str) -> dict[Name, float]:
    if not isinstance(targets, Mapping):
        return dict.fromkeys(as_names(targets), DEFAULT_SIZE[kind])
    for target, size in targets.items():
        if not np.isfinite(size):
            raise ValueError(f"In `{kind}`, the size for {target!r} must be a finite number; got {size!r}.")
    return {target: float(size) for target, size in targets.items()}
