"""``method="paths"``: the algorithms of sections 5.3 and 5.4 of Eberhardt (2007).

=================  ==========================================================================
`estimator`        The algorithms in turn, with the verdicts on their differences
`partial_order`    Step 2 of Algorithms 5.3.4, 5.3.6 and 5.4.1: which variable is above which
`edges`            Their other steps: each slope, less what the paths between its ends explain
`latents`          Algorithm 5.3.5: each covariance, less what the active paths explain
`influence`        How each difference moves with the experiments' moments
`sampling`         Those moments, and the variances that follow from the influence functions
`selection`        The allowance, in the confounder tests, for an order that may be wrong
=================  ==========================================================================

The thesis compares population values. On a sample no difference is exactly zero, so every one stays in the
graph for the later steps, and a test decides only which are reported. No sum thus rests on an earlier
difference having been found significant.

References
----------
Eberhardt, F. (2007). Causation and Intervention. PhD thesis, Carnegie Mellon University.
"""

from .estimator import MOST_VARIABLES, fit, missing_pairs

__all__ = ["MOST_VARIABLES", "fit", "missing_pairs"]
