"""One likelihood for all experiments, and a search for its most probable edges and confounders.

All rows count toward detecting a link, so an intervention has only to choose between its
readings. `estimator` holds the steps in order.
"""

from .estimator import MOST_VARIABLES, fit
from .groups import Unsuitable

__all__ = ["MOST_VARIABLES", "Unsuitable", "fit"]
