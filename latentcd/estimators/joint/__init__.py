"""One likelihood for all experiments, and a search for its most probable edges and confounders.

The other estimators learn about i -> j from the experiment on i alone. Here every experiment shows *that* a
pair is linked, and the intervention need only say *how*. `estimator` holds the steps in order.
"""

from .estimator import MOST_VARIABLES, fit
from .groups import Unsuitable

__all__ = ["MOST_VARIABLES", "Unsuitable", "fit"]
