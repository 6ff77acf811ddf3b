"""The parts of a result that are computed only when they are asked for."""

from dataclasses import dataclass, fields
from functools import cached_property

from ..arrays import Floats
from ..estimators.diagnostics import Diagnostic, diagnose
from ..estimators.estimate import Check, Estimate, Tests
from ..estimators.fit import check_fit
from ..estimators.likelihood import JointFit
from ..estimators.reference import Reference, reference
from ..estimators.totals import total_effects
from ..study.knowledge import Constraints
from ..study.sources import Sources


@dataclass(frozen=True)
class StoredDetails:
    """The details as plain values, which need the data no more.

    `covariances` holds what each confounder test sets out to explain: the pair's covariance, given the
    controls and all that was set, in the experiments that leave both free.
    """

    totals: Tests
    covariances: Floats
    diagnostics: list[Diagnostic] | None
    checks: list[Check]
    reference: Reference

    def stored(self) -> "StoredDetails":
        return self


@dataclass(frozen=True, eq=False)
class Details:
    """The fields of `StoredDetails`, each computed from the study when it is first read."""

    sources: Sources
    constraints: Constraints
    estimate: Estimate
    alpha: float
    joint: JointFit | None = None

    @cached_property
    def totals(self) -> Tests:
        return total_effects(self.sources, self.constraints, self.estimate, self.alpha)

    @cached_property
    def covariances(self) -> Floats:
        return self.sources.covariance()[0]

    @cached_property
    def diagnostics(self) -> list[Diagnostic] | None:
        return diagnose(self.sources, self.constraints, self.estimate)

    @cached_property
    def checks(self) -> list[Check]:
        return check_fit(self.sources, self.constraints, self.estimate)

    @cached_property
    def reference(self) -> Reference:
        return reference(self.sources, self.estimate, self.totals)

    def stored(self) -> StoredDetails:
        return StoredDetails(*(getattr(self, part.name) for part in fields(StoredDetails)))
