from .discovery import discover as discover
from .results.result import Result as Result
from .study.experiment import Experiment as Experiment
from .study.knowledge import Knowledge as Knowledge
from .study.tables import ChunkedTable as ChunkedTable
