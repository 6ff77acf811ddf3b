"""The equations of a result, fitted again by instruments for the tables and analyses that start from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats, Mask
from ..assessment.diagnostics import MOST_COEFFICIENTS
from ..assessment.regressions import Regressor
from ..estimators.estimate import Status
from ..estimators.identification import Identification, identify
from ..estimators.two_stage.system import Fit, fit_equations
from ..study.exogenous import ExogenousBasis
from ..study.names import Name
from ..study.units import Reading
from .details import Details

if TYPE_CHECKING:
    from .result import Result


class NotRefitted(ValueError):
    """The equations cannot be fitted again."""


@dataclass(frozen=True)
class Textbook:
    """What the design and the knowledge identify, on the experiments that record every variable."""

    result: "Result"
    exogenous: ExogenousBasis
    reading: Reading
    identification: Identification

    @classmethod
    def of(cls, result: "Result", wanted: str, kept: Mask | None = None) -> "Textbook":
        """For the method called `wanted`. Only the edges that are `kept` are fitted, by default all."""
        details = result.details
        if not isinstance(details, Details) or (reading := details.sources.study.reading) is None:
            why = "method='screen' keeps none" if result.method == "screen" else "a saved result has none"
            raise NotRefitted(
                f"`{wanted}` needs the data, and {why}. Call it on a new result of method='iv'."
            )
        if (exogenous := details.sources.whole) is None:
            raise NotRefitted(f"`{wanted}` needs an experiment that records every variable.")
        found = identify(exogenous.study.design, details.constraints, result.estimate.assumed)
        if kept is not None:
            found = replace(found, edges=np.where(found.identified & ~kept, Status.EXCLUDED, found.edges))
        if (count := found.identified.sum()) > MOST_COEFFICIENTS:
            raise NotRefitted(
                f"`{wanted}` is limited to {MOST_COEFFICIENTS:,} coefficients, and this study has {count:,}. "
                "Choose fewer `variables`, or state tiers."
            )
        return cls(result, exogenous, reading, found)

    @cached_property
    def fits(self) -> dict[int, Fit]:
        return fit_equations(self.exogenous, self.identification, None, self.result.estimate.estimator)

    def pick(self, j: int, i: int) -> Floats:
        """The weights that pick the cause i from the coefficients of equation j."""
        return 1.0 * (self.fits[j].equation.causes == i)

    def name(self, regressor: Regressor) -> Name:
        """A regressor's name, with its experiment's where there are several."""
        (k, at), numbers = regressor, self.exogenous.study.numbers
        if k < 0:
            return "intercept" if at < 0 else self.reading.encoders[0].names()[at]
        where = f"experiment {self.result.setup.labels.experiments[numbers[k]].name}"
        if at < 0:
            return where
        name = self.reading.encoders[numbers[k]].names()[at]
        return name if len(numbers) == 1 else f"{name} in {where}"

    def unit(self, regressor: Regressor) -> float:
        """What one standard unit of a regressor is in the data."""
        k, at = regressor
        return 1.0 if at < 0 else float(self.reading.units[self.exogenous.study.numbers[max(k, 0)]][at])
