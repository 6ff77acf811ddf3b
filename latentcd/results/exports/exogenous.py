"""The controls and instruments of a study, without which another tool would estimate something else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...study.names import Name
from ..findings import Findings
from ..setup import Setup


class Arrow(NamedTuple):
    """An arrow that the design assumes, where an edge is one that the data show."""

    role: str
    first: Name
    second: Name


@dataclass(frozen=True)
class Exogenous:
    """Columns that no variable affects.

    Attributes
    ----------
    instruments
        Each one's targets, in any experiment.
    terms
        The indicators that stood for each column with categories. Absorbed fixed effects have none.
    """

    controls: Sequence[Name] = ()
    instruments: Mapping[Name, Sequence[Name]] = field(default_factory=dict)
    terms: Mapping[Name, Sequence[Name]] = field(default_factory=dict)

    @classmethod
    def of(cls, findings: Findings) -> "Exogenous":
        if not isinstance(setup := getattr(findings, "setup", None), Setup):
            return cls()
        labels, columns = setup.labels, dict(setup.labels.indicators)
        terms: dict[Name, list[Name]] = {name: [] for name in labels.factors}
        for term, column in columns.items():
            terms.setdefault(column, []).append(term)
        targets: dict[Name, dict[Name, None]] = {}
        for sample, pushed in zip(labels.experiments, setup.design.instruments, strict=True):
            for term, row in zip(sample.instruments, pushed, strict=True):
                own = targets.setdefault(columns.get(term, term), {})
                own.update(dict.fromkeys(labels.variables[i] for i in np.flatnonzero(row)))
        return cls(labels.controls, {name: list(own) for name, own in targets.items()}, terms)

    @property
    def roles(self) -> dict[Name, str]:
        return dict.fromkeys(self.controls, "control") | dict.fromkeys(self.instruments, "instrument")

    def arrows(self, variables: Sequence[Name]) -> Iterator[Arrow]:
        """A control may affect any variable, and any instrument, which is valid only given the controls."""
        for control in self.controls:
            yield from (Arrow("control", control, name) for name in (*variables, *self.instruments))
        for instrument, targets in self.instruments.items():
            yield from (Arrow("instrument", instrument, name) for name in targets)
