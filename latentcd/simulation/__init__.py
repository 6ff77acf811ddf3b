"""Linear systems with a known truth: their samples, their exact moments, and scores of a result."""

from ..study.intervention import Intervention
from .counts import CountScreen, simulate_counts
from .flawed import SimulatedStudy
from .flaws import Flaws
from .model import LinearSEM
from .score import Score, Tally
from .study_results import StudyResults
from .thesis import thesis_model

__all__ = [
    "CountScreen",
    "Flaws",
    "Intervention",
    "LinearSEM",
    "Score",
    "SimulatedStudy",
    "StudyResults",
    "Tally",
    "simulate_counts",
    "thesis_model",
]
