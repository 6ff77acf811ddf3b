"""One likelihood for all experiments, with their flaws, and a search for its most probable structure.

The covariances within experiments show which pairs are linked, and the interventions show how. `estimator`
holds the steps in order, and `density` the likelihood itself.
"""

from .estimator import JointFit, Unsuitable, fit
from .start import Resumed
from .totals import modelled_totals

__all__ = ["JointFit", "Resumed", "Unsuitable", "fit", "modelled_totals"]
