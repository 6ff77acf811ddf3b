"""What a user must know of how the equations were estimated, in words."""

from collections.abc import Sequence

from ..estimators.estimate import Estimate, Status
from ..study.names import Name, listed

TITLES = {"liml": "limited-information maximum likelihood (LIML)", "jive": "the jackknife estimator (JIVE)"}
LOOP = (
    "The order tests clearly show a loop, which method='paths' cannot estimate. The links that depend on it "
    "are undetermined. Use method='auto' or 'iv'."
)


def estimator_notes(estimate: Estimate, variables: Sequence[Name]) -> list[str]:
    """A sentence for the summary, or none."""
    if (estimate.edges.status == Status.LOOP).any():
        return [LOOP]
    if not estimate.estimators:
        return []
    asked, effects = estimate.estimator, listed(variables[j] for j in estimate.estimators)
    sentence = f"The effects on {effects} are estimated by {TITLES['liml' if asked == 'auto' else asked]}"
    if asked != "auto":
        return [f"{sentence}."]
    return [f"{sentence}, because so many weak instruments would bias two-stage least squares."]
