"""Discovery by tests of independence, which needs fewer experiments but assumes no confounders.

It assumes no confounders. In return it needs fewer experiments, and allows categorical data.
The searches within an experiment need causal-learn, the extra ``independence``.
"""

from .campaign import Campaign
from .discovery import discover
from .game import Game, solve_game
from .knowledge_graph import KnowledgeGraph
from .oracle import Oracle
from .result import IndependenceResult
from .selection import colouring, optinter

__all__ = [
    "Campaign",
    "Game",
    "IndependenceResult",
    "KnowledgeGraph",
    "Oracle",
    "colouring",
    "discover",
    "optinter",
    "solve_game",
]
