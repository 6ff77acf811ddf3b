"""Linear systems with a known truth: their samples, their exact moments, and scores of a result."""

from .intervention import Intervention
from .model import LinearSEM
from .score import Score, Tally
from .thesis import thesis_model

__all__ = ["Intervention", "LinearSEM", "Score", "Tally", "thesis_model"]
