"""A study as it was read from files."""

from dataclasses import dataclass
from pathlib import Path

from .experiment import Experiment
from .knowledge import Knowledge
from .names import Name


@dataclass(frozen=True, repr=False)
class LoadedStudy:
    """Experiments with the roles and knowledge that came with them. `discover` takes it whole.

    `notes` says what was left out or transformed in reading, and `inputs` lists the files that were read.
    """

    experiments: tuple[Experiment, ...]
    variables: tuple[Name, ...]
    controls: tuple[Name, ...] = ()
    knowledge: Knowledge | None = None
    cluster: Name = None
    weights: Name = None
    notes: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"LoadedStudy({len(self.experiments)} experiments on {len(self.variables)} variables)"
