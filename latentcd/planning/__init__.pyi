from .design_check import DesignCheck as DesignCheck
from .design_check import check_design as check_design
from .next_step import NextExperiment as NextExperiment
from .planner import plan as plan
from .plans import Plan as Plan
from .sample_size import Power as Power
from .sample_size import power as power
