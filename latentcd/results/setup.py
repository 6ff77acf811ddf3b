"""The question as it was understood: the study's names and design, and the options of `discover`."""

from dataclasses import dataclass
from typing import Any

from ..arrays import Floats, Ints
from ..study.design import Design
from ..study.knowledge import Knowledge
from ..study.names import Name, as_names
from ..study.reduce import Labels
from .prose import counted, joined


@dataclass(frozen=True)
class Setup:
    """`scale` turns the estimators' standardised units into the data's. `notes` are remarks on the input.

    `readouts` are modelled as effects only. Under ``method="screen"`` `labels`, `design` and `scale` lack
    them as a rule. `perturbations` has a label for each experiment, which replicates share, or is empty.
    """

    labels: Labels
    design: Design
    knowledge: Knowledge
    method: str
    alpha: float
    cov_type: str
    n_clusters: int
    scale: Floats
    notes: tuple[str, ...] = ()
    readouts: tuple[Name, ...] = ()
    readouts_by_default: bool = False
    perturbations: tuple[str, ...] = ()

    @property
    def factors_apart(self) -> bool:
        """Whether the confounders leave out what the fitted factors give, as that would fill a screen."""
        return self.method == "screen"

    def describe_errors(self) -> str:
        """The kind of standard errors, in words."""
        labels = self.labels
        if labels.lags is not None:
            periods = counted(self.n_clusters, "period")
            return f"HAC over {periods} of {labels.time!r} ({counted(labels.lags, 'lag')})"
        if self.n_clusters:
            ways = zip(as_names(labels.cluster), labels.two_way or [self.n_clusters], strict=True)
            return "clustered " + joined(f"by {name!r} ({counted(count, 'cluster')})" for name, count in ways)
        if self.method == "screen":
            return "model-based, with the variation between experiments"
        return "robust (HC1)" if self.cov_type == "robust" and self.method != "joint" else self.cov_type

    def effect_unit(self, effect: Ints | int, cause: Ints | int) -> Any:
        """What a standardised effect is multiplied by, to be in the data's units."""
        return self.scale[effect] / self.scale[cause]

    def covariance_unit(self, first: Ints | int, second: Ints | int) -> Any:
        """The same for a covariance."""
        return self.scale[first] * self.scale[second]
