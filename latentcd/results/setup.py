"""The question as it was understood: the study's names and design, and the options of `discover`."""

from dataclasses import dataclass

from ..arrays import Floats
from ..study.design import Design
from ..study.knowledge import Knowledge
from ..study.reduce import Labels


@dataclass(frozen=True)
class Setup:
    """`scale` turns the estimators' standardised units into the data's. `notes` are remarks on the input."""

    labels: Labels
    design: Design
    knowledge: Knowledge
    method: str
    alpha: float
    cov_type: str
    n_clusters: int
    scale: Floats
    notes: tuple[str, ...] = ()
