"""``method="iv"``: two-stage least squares. `equation` has the formula, and `estimator` the steps."""

from .estimator import MOST_WHOLE, fit
from .many_instruments import ESTIMATORS, Estimator

__all__ = ["ESTIMATORS", "MOST_WHOLE", "Estimator", "fit"]
