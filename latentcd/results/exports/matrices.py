"""The graph as labelled matrices."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..findings import Findings


class Matrices(NamedTuple):
    """Square tables with 0 where nothing was found and NaN where the answer is undetermined.

    Attributes
    ----------
    edges
        The direct effect of each row's variable on each column's.
    covariances, correlations
        Those of the errors of each confounded pair. The diagonals are 0.
    """

    edges: pd.DataFrame
    covariances: pd.DataFrame
    correlations: pd.DataFrame


def to_matrices(findings: Findings) -> Matrices:
    """Findings with no estimates give 1 for each link."""
    names = pd.Index(list(findings.variables), dtype=object, tupleize_cols=False)
    open_links = findings.undetermined

    def matrix(kind: str, table: pd.DataFrame, axes: tuple[str, str], column: str) -> pd.DataFrame:
        values = np.zeros((len(names), len(names)))
        unknown = open_links[open_links["kind"] == kind]
        for ends, sizes in (
            ((unknown["var1"], unknown["var2"]), np.nan),
            ((table[axes[0]], table[axes[1]]), table.get(column, 1.0)),
        ):
            rows, columns = (names.get_indexer(end) for end in ends)
            values[rows, columns] = sizes
            if kind == "confounder":
                values[columns, rows] = sizes
        return pd.DataFrame(values, names.rename(axes[0]), names.rename(axes[1]))

    return Matrices(
        matrix("edge", findings.edges, ("cause", "effect"), "estimate"),
        matrix("confounder", findings.confounders, ("var1", "var2"), "covariance"),
        matrix("confounder", findings.confounders, ("var1", "var2"), "correlation"),
    )
