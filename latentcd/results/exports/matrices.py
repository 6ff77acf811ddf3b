"""The graph as labelled matrices."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..findings import Findings, extras_of
from .exogenous import Exogenous


class _Sizes(NamedTuple):
    edges: pd.DataFrame
    covariances: pd.DataFrame
    correlations: pd.DataFrame


class Matrices(_Sizes):
    """Square tables with 0 where nothing was found and NaN where the answer is undetermined.

    A screen's readouts have columns and no rows, as neither their effects nor their pairs were tested.

    Attributes
    ----------
    edges
        The direct effect of each row's variable on each column's.
    covariances, correlations
        Those of the errors of each confounded pair. The diagonals are 0.
    edge_basis, confounder_basis
        ``"design"`` or ``"sparsity"`` for a finding; ``"linked"`` for what is undetermined in a pair that is
        linked in some way, and otherwise ``"undetermined"``; and empty for the rest.
    exogenous
        A row for each control and instrument, with its role under the variables that it may affect, and empty
        text under the others. The last three are attributes only, so the tuple unpacks as the first three.
    """

    edge_basis: pd.DataFrame
    confounder_basis: pd.DataFrame
    exogenous: pd.DataFrame


def to_matrices(findings: Findings) -> Matrices:
    """Findings with no estimates give 1 for each link."""
    names = pd.Index(list(findings.variables), dtype=object, tupleize_cols=False)
    causes = names[: len(names) - len(extras_of(findings).untested)]
    open_links, linked = findings.undetermined, np.zeros((len(causes), len(names)), bool)
    for a, b in (sorted(map(names.get_loc, pair)) for pair in extras_of(findings).linked):
        linked[a, b] = True
    linked[:, : len(causes)] |= linked[:, : len(causes)].T

    def matrix(kind: str, column: str) -> pd.DataFrame:
        table, axes = (
            (findings.edges, ("cause", "effect"))
            if kind == "edge"
            else (findings.confounders, ("var1", "var2"))
        )
        words = column == "basis"
        nothing, open_, found = ("", "undetermined", "design") if words else (0.0, np.nan, 1.0)
        values = np.empty(linked.shape, object if words else float)
        values[:] = nothing
        unknown = open_links[open_links["kind"] == kind]
        for ends, sizes in (
            ((unknown["var1"], unknown["var2"]), open_),
            ((table[axes[0]], table[axes[1]]), table.get(column, found)),
        ):
            rows, columns = (names.get_indexer(end) for end in ends)
            values[rows, columns] = sizes
            if kind == "confounder":
                mirrored = columns < len(causes)
                values[columns[mirrored], rows[mirrored]] = values[rows[mirrored], columns[mirrored]]
        if words:
            values[linked] = np.where(values[linked] == open_, "linked", values[linked])
        return pd.DataFrame(values, causes.rename(axes[0]), names.rename(axes[1]), dtype=values.dtype)

    matrices = Matrices(
        matrix("edge", "estimate"), matrix("confounder", "covariance"), matrix("confounder", "correlation")
    )
    matrices.edge_basis, matrices.confounder_basis = matrix("edge", "basis"), matrix("confounder", "basis")
    exogenous = Exogenous.of(findings)
    roles = exogenous.roles
    cells = np.full((len(roles), len(names)), "", object)
    for row, (name, role) in zip(cells, roles.items(), strict=True):
        row[names.isin(exogenous.instruments.get(name, names))] = role
    rows = pd.Index(list(roles), dtype=object, tupleize_cols=False, name="cause")
    matrices.exogenous = pd.DataFrame(cells, rows, names.rename("effect"), dtype=object)
    return matrices
