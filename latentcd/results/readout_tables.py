"""A screen's tables: the rows of its causes, merged with those of its readouts."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Ints, Mask
from ..designs.reasons import undetermined_table
from ..estimators.estimate import Tests
from . import tables
from .gaps import stacked
from .posterior import links_table

if TYPE_CHECKING:
    from .screen import ScreenResult


def edges(result: "ScreenResult") -> pd.DataFrame:
    table, block = result.among_causes.edges, result.block
    if block is None:
        return table
    found = block.edges.found
    below = tables.effects_table(block.edges, result.whole_setup, found, len(result.setup.scale))
    below["basis"] = tables.basis_column(block.edges_by_design.T[found.T])
    return _merged(table, below, _by_cause(result.estimate.edges.found, found))


def totals(result: "ScreenResult", choose: Callable[[Tests, Tests], Mask]) -> pd.DataFrame:
    """The total effects that `choose` marks, given their tests and those of the edges."""
    chosen, block = choose(result.totals, result.estimate.edges), result.block
    table = tables.effects_table(result.totals, result.setup, chosen)
    if block is None:
        return table
    marked = choose(block.totals, block.edges)
    below = tables.effects_table(block.totals, result.whole_setup, marked, len(chosen))
    return _merged(table, below, _by_cause(chosen, marked))


def confounders(result: "ScreenResult") -> pd.DataFrame:
    table, block = result.among_causes.confounders, result.block
    if block is None:
        return table
    variances = np.append(result.estimate.variances, block.variances)
    below = tables.pairs_table(
        block.confounders, result.whole_setup, variances, block.pairs_by_design, {}, len(result.setup.scale)
    )
    return _merged(table, below, -abs(np.append(table["correlation"], below["correlation"])))


def undetermined(result: "ScreenResult") -> pd.DataFrame:
    edges, edge_blame, pairs, pair_blame = (
        stacked(result.blocks, kind, part)
        for kind in ("edges", "confounders")
        for part in ("status", "blame")
    )
    return undetermined_table(edges, edge_blame, pairs, pair_blame, result.variables)


def links(result: "ScreenResult", least: float) -> pd.DataFrame:
    """The effect of a readout on a cause is not tested, so its probability is NaN."""
    table, block, setup = links_table(result.estimate, result.setup, least), result.block, result.whole_setup
    if block is None:
        return table
    at = readouts, causes = np.nonzero(np.nan_to_num(block.linked) >= least)
    below = pd.DataFrame(
        {
            "var1": tables.names_at(setup, causes),
            "var2": tables.names_at(setup, readouts + len(result.setup.scale)),
            "linked": block.linked[at],
            "forward": block.edge_probability[at],
            "backward": np.nan,
            "confounded": block.pair_probability[at],
        }
    )
    return _merged(table, below, -np.append(table["linked"], below["linked"]))


def tests(result: "ScreenResult") -> pd.DataFrame:
    """The edges and then the confounders; in each stage the readouts come after the causes."""
    table, block = result.among_causes.tests, result.block
    if block is None:
        return table
    for stage, made, observed, probability in (
        ("edge", block.edges, block.totals.estimate, block.edge_probability),
        ("confounder", block.confounders, block.covariance, block.pair_probability),
    ):
        causes, readouts = np.nonzero(tables.made(made).T)
        parts, further = (observed, observed - made.estimate), {"probability": probability}
        below = tables.stage_table(
            stage, made, result.whole_setup, causes, readouts, parts, further, len(result.setup.scale)
        )
        table = _merged(table, below, np.append(table["stage"], below["stage"]) == "confounder")
    return table


def _by_cause(above: Mask, below: Mask) -> Ints:
    return np.append(np.nonzero(above.T)[0], np.nonzero(below.T)[0])


def _merged(above: pd.DataFrame, below: pd.DataFrame, keys: np.ndarray) -> pd.DataFrame:
    """The rows of both, in the stable order of their `keys`."""
    parts = [part.astype(dict.fromkeys(part.select_dtypes("float32"), float)) for part in (above, below)]
    both = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    return both.take(np.argsort(keys, kind="stable")).reset_index(drop=True)
