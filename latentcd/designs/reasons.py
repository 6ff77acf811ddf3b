"""Why an edge or a confounder is undetermined, in the user's names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..estimators.estimate import Status
from ..study.names import Name

REASONS: dict[int, str] = {
    Status.NEVER_FREE: "no experiment leaves {b} free of intervention",
    Status.NOT_MOVED: "no experiment moves {a} while leaving {b} free",
    Status.MEDIATOR: "{blamed} may lie between {a} and {b}, and no intervention tells those paths apart",
    Status.ENTANGLED: "{a} was moved only together with {blamed}: there are too few instruments or "
    "experiments to tell their effects on {b} apart",
    Status.UNKNOWN_CAUSES: "some direct effects on {blamed} are undetermined, so what they leave is unknown",
    Status.NEVER_TOGETHER: "no experiment leaves both {a} and {b} free",
    Status.WEAK: "the instruments or interventions for {a} are too weak: the confidence set "
    "for its effect on {b} is unbounded or empty",
    Status.AMBIGUOUS: "{a} and {b} are linked, but several structures fit alike: the rows are too few, or no "
    "experiment tells them apart",
    Status.TOO_FEW: "there are too few rows or clusters to estimate the noise, so the test is withheld",
    Status.LOOP: "a path from {a} to {b} meets a feedback loop, which method='paths' cannot estimate",
}
NO_BASELINE = "no experiment without the intervention on {a} leaves {b} free to compare with"
# Up to this many variables, a reason names every unmoved mediator and not only the first.
FEW_VARIABLES = 100


def reason(status: Ints, blame: Ints, row: int, column: int, variables: Sequence[Name]) -> str:
    """The reason for entry ``[row, column]``, which for an edge is ``[effect, cause]``."""
    return _reasons(status, blame, np.array([[column, row]]), variables)[0]


def _reasons(status: Ints, blame: Ints, pairs: Ints, variables: Sequence[Name]) -> list[str]:
    columns, rows = pairs.T
    quoted = np.array([*map(repr, variables), "another variable"], object)
    codes, culprits = status[rows, columns], blame[rows, columns]
    blamed = quoted[culprits]
    texts = np.array([REASONS.get(code) for code in range(max(Status) + 1)], object)[codes]
    texts[(codes == Status.ENTANGLED) & (culprits < 0)] = NO_BASELINE
    for at in np.flatnonzero((codes == Status.MEDIATOR) & (len(variables) <= FEW_VARIABLES)):
        reached = status[: status.shape[1], columns[at]] >= Status.NOT_DETECTED
        unmoved = np.flatnonzero((status[rows[at]] == Status.NOT_MOVED) & reached)
        blamed[at] = " or ".join(list(dict.fromkeys([blamed[at], *quoted[unmoved]]))[:8])
    parts = zip(texts, quoted[columns], quoted[rows], blamed, strict=True)
    return [text.format(a=a, b=b, blamed=names) for text, a, b, names in parts]


def undetermined_table(
    edges: Ints,
    edge_blame: Ints,
    confounders: Ints,
    confounder_blame: Ints,
    variables: Sequence[Name],
    most: int | None = None,
) -> pd.DataFrame:
    """A row with its reason for each undetermined status; an edge is read as var1 -> var2.

    `most` keeps only the first rows of each kind.
    """
    names = pd.Index(list(variables), tupleize_cols=False)
    parts = [("edge", edges, edge_blame), ("confounder", np.tril(confounders), confounder_blame)]
    places = [np.argwhere(status.T >= Status.NEVER_FREE)[:most] for _, status, _ in parts]
    first, second = np.vstack(places).T
    reasons = [
        text
        for (_, status, blame), pairs in zip(parts, places, strict=True)
        for text in _reasons(status, blame, pairs, variables)
    ]
    kinds = np.repeat([kind for kind, _, _ in parts], [len(pairs) for pairs in places])
    return pd.DataFrame(
        {
            "kind": pd.Series(kinds, dtype=str),
            "var1": names.take(first),
            "var2": names.take(second),
            "reason": pd.Series(reasons, dtype=str),
        }
    )
