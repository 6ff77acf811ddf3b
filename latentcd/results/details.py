"""The parts of a result that are computed only when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np

from ..arrays import Floats
from ..assessment.diagnostics import Diagnostic, diagnose
from ..assessment.specification import check_fit
from ..estimators.estimate import Check, Estimate, Tests
from ..estimators.likelihood import JointFit, modelled_totals
from ..estimators.reference import Reference, reference
from ..estimators.screen.findings import Responses
from ..estimators.totals import total_effects
from ..study.exogenous import ExogenousBasis
from ..study.experiment import Summary
from ..study.knowledge import Constraints
from ..study.units import RowPass
from .checks import listed_checks
from .readouts import ReadoutDetails


@dataclass(frozen=True)
class StoredDetails:
    """The details as plain values, which need the data no more.

    `covariances` holds what each confounder test sets out to explain: the pair's covariance, given the
    controls and all that was set, in the experiments that leave both free. Without `all_pairs`, only the
    numbers of the findings were saved.
    """

    totals: Tests
    covariances: Floats
    diagnostics: list[Diagnostic] | None
    checks: list[Check]
    reference: Reference
    responses: Responses | None = None
    readouts: ReadoutDetails | None = None
    all_pairs: bool = True

    def stored(self) -> "StoredDetails":
        return self


@dataclass(frozen=True, eq=False)
class Details:
    """The fields of `StoredDetails`, each computed from the study when it is first read."""

    sources: ExogenousBasis
    constraints: Constraints
    estimate: Estimate
    alpha: float
    joint: JointFit | None = None
    find_responses: Callable[[Estimate], Responses | None] | None = None
    readouts = None

    @cached_property
    def responses(self) -> Responses | None:
        return self.find_responses(self.estimate) if self.find_responses else None

    all_pairs = True

    @cached_property
    def totals(self) -> Tests:
        if self.joint and self.joint.responses_are_flawed:
            return modelled_totals(self.joint, self.alpha)
        return total_effects(self.sources, self.constraints, self.estimate, self.alpha)

    @cached_property
    def covariances(self) -> Floats:
        return self.sources.covariance()[0]

    @cached_property
    def diagnostics(self) -> list[Diagnostic] | None:
        return diagnose(self.sources, self.constraints, self.estimate)

    @cached_property
    def checks(self) -> list[Check]:
        flawed = self.joint if self.joint and self.joint.is_flawed else None
        return listed_checks(
            check_fit(self.sources, self.constraints, self.estimate, flawed), self.sources.study
        )

    @cached_property
    def reference(self) -> Reference:
        states = reference(self.sources, self.estimate, self.totals)
        if not (self.joint and self.joint.is_flawed and self.estimate.posterior):
            return states
        flaws, modelled = self.estimate.posterior.flaws, self.joint.responses_are_flawed
        baselines = [
            replace(
                each,
                covariance=each.covariance - np.diag(flaws.noise * ~each.targets),
                mean_covariance=each.mean_covariance
                + np.diag(~each.targets * flaws.batch**2 / max(len(each.experiments), 1)),
                anchors=each.anchors * (not modelled),
            )
            for each in states.baselines
        ]
        return Reference(states.origin, baselines, flaws.noise if flaws.noise.any() else None)

    def stored(self) -> StoredDetails:
        return StoredDetails(*(getattr(self, part.name) for part in fields(StoredDetails)))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Rows in a file or on a cluster cannot go into a pickle, so what needs them is computed first."""
        rows = self.sources.study.sum_rows
        if isinstance(rows, RowPass) and all(isinstance(table, Summary | None) for table in rows.unread):
            return super().__reduce_ex__(protocol)
        return StoredDetails, tuple(vars(self.stored()).values())
