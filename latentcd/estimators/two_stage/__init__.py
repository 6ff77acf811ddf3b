"""``method="iv"``: two-stage least squares. `equation` has the formula, and `estimator` the steps."""

from .estimator import fit

__all__ = ["fit"]
