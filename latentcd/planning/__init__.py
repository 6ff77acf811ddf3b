"""Which experiments to run, what a design can identify, and how many rows it needs."""

from .planner import plan
from .plans import Plan

__all__ = ["Plan", "plan"]
