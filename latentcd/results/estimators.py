"""Which equations were not fitted by two-stage least squares, in words."""

from collections.abc import Sequence

from ..estimators.estimate import Estimate
from ..study.names import Name, listed

TITLES = {"liml": "limited-information maximum likelihood (LIML)", "jive": "the jackknife estimator (JIVE)"}


def estimator_notes(estimate: Estimate, variables: Sequence[Name]) -> list[str]:
    """A sentence for the summary, or none."""
    if not estimate.estimators:
        return []
    asked, effects = estimate.estimator, listed(variables[j] for j in estimate.estimators)
    sentence = f"The effects on {effects} are estimated by {TITLES['liml' if asked == 'auto' else asked]}"
    if asked != "auto":
        return [f"{sentence}."]
    return [f"{sentence}, because so many weak instruments would bias two-stage least squares."]
