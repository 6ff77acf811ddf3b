"""Which experiments to run, what a design can identify, and how many rows it needs."""

from .design_check import DesignCheck, check_design
from .next_step import NextExperiment
from .planner import plan
from .plans import Plan
from .sample_size import Power, power

__all__ = ["DesignCheck", "NextExperiment", "Plan", "Power", "check_design", "plan", "power"]
