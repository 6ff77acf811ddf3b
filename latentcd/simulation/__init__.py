"""Linear systems with a known truth: their samples, their exact moments, and scores of a result."""

from .intervention import Intervention
from .model import LinearSEM
from .score import Score, Tally
from .study_results import StudyResults
from .thesis import thesis_model

__all__ = ["Intervention", "LinearSEM", "Score", "StudyResults", "Tally", "thesis_model"]
