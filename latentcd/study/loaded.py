"""A study as it was read from files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from .experiment import Experiment
from .knowledge import Knowledge
from .names import Name


@dataclass(frozen=True, repr=False)
class LoadedStudy:
    """Experiments with the roles and knowledge that came with them. `discover` takes it whole.

    Attributes
    ----------
    cluster, weights, time, lags, estimator
        As for `discover`. Two cluster columns are a tuple.
    notes, inputs
        What was left out or transformed in reading, and the files that were read.
    readouts
        The variables that are effects only.
    noise
        For variables that were read as counts, the share of the variance within experiments, given the
        controls, that is sampling noise. It is a lower bound on the noise in the reading.
    perturbations
        For each experiment, the label of the condition that it replicates, as a guide does its target.
        Empty if every experiment stands for itself.
    """

    experiments: tuple[Experiment, ...]
    variables: tuple[Name, ...]
    controls: tuple[Name, ...] = ()
    knowledge: Knowledge | None = None
    cluster: Name = None
    weights: Name = None
    notes: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()
    readouts: tuple[Name, ...] = ()
    noise: Mapping[Name, float] = field(default_factory=dict, hash=False)
    perturbations: tuple[str, ...] = ()
    time: Name = None
    lags: int | None = None
    estimator: Literal["auto", "2sls", "liml", "jive"] = "auto"

    def __repr__(self) -> str:
        return f"LoadedStudy({len(self.experiments)} experiments on {len(self.variables)} variables)"
