"""Why an edge or a confounder is undetermined, in the user's names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..estimators.estimate import Status
from ..study.names import Name, listed

REASONS = {
    Status.NEVER_FREE: "no experiment leaves {b} free of intervention",
    Status.NOT_MOVED: "no experiment moves {a} while leaving {b} free",
    Status.MEDIATOR: "{blamed} may lie between {a} and {b}, with no intervention that tells those paths apart",
    Status.ENTANGLED: "{a} was moved only together with {blamed}: there are too few instruments or "
    "experiments to tell their effects on {b} apart",
    Status.UNKNOWN_CAUSES: "some direct effects on {blamed} are undetermined, so what they leave is unknown",
    Status.NEVER_TOGETHER: "no experiment leaves both {a} and {b} free",
    Status.WEAK: "the instruments or interventions for {a} are too weak, or disagree: the Anderson-Rubin set "
    "for its effect on {b} is unbounded or empty",
    Status.AMBIGUOUS: "{a} and {b} are linked, but these experiments are too small to say how",
    Status.TOO_FEW: "there are too few rows or clusters to estimate the noise, so the test is withheld",
}
NO_BASELINE = "no experiment without the intervention on {a} leaves {b} free to compare with"


def reason(status: Ints, blame: Ints, row: int, column: int, variables: Sequence[Name]) -> str:
    """The reason for entry ``[row, column]``, which for an edge is ``[effect, cause]``."""
    code, blamed = Status(status[row, column]), int(blame[row, column])
    culprits = [blamed] if blamed >= 0 else []
    if code == Status.MEDIATOR and len(variables) <= 100:
        unmoved = (status[row] == Status.NOT_MOVED) & (status[:, column] >= Status.NOT_DETECTED)
        culprits += [u for u in np.flatnonzero(unmoved) if u != blamed]
    text = NO_BASELINE if code == Status.ENTANGLED and not culprits else REASONS[code]
    names = " or ".join(listed([variables[u]]) for u in culprits[:8]) or "another variable"
    return text.format(a=repr(variables[column]), b=repr(variables[row]), blamed=names)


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
        reason(status, blame, row, column, variables)
        for (_, status, blame), pairs in zip(parts, places, strict=True)
        for column, row in pairs.tolist()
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
