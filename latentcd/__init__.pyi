from .discovery import discover as discover
from .results.result import Result as Result
from .simulation.intervention import Intervention as Intervention
from .simulation.model import LinearSEM as LinearSEM
from .study.experiment import Experiment as Experiment
from .study.knowledge import Knowledge as Knowledge
from .study.tables import ChunkedTable as ChunkedTable
from .theorems.validation import validate as validate
