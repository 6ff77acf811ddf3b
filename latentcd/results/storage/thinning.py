"""A result with only the numbers of its findings, so that its file does not grow with all pairs.

Every decision is kept. The numbers are kept for the pairs with a finding, or a fair probability of one.
"""

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays import Floats, Mask
from ...estimators.estimate import Status, Tests
from ...estimators.reference import Reference
from ..details import StoredDetails
from ..posterior import LIKELY
from .codecs import Entries
from .schema import Saved

if TYPE_CHECKING:
    from ..result import Result


def findings_only(result: "Result") -> Saved:
    """What is saved without all pairs. Its large arrays are `Entries`, and serve only to be written."""
    estimate, details, posterior = result.estimate, result.details, result.estimate.posterior
    kept = _of_interest(estimate.edges, estimate.confounders, posterior.linked if posterior else None)
    kept |= kept.T | np.eye(len(kept), dtype=bool)
    at = np.flatnonzero(kept)
    estimate = replace(
        _thinned(estimate, kept, "observed"),
        edges=_thinned(estimate.edges, kept),
        confounders=_thinned(estimate.confounders, kept),
        order=estimate.order and _thinned(estimate.order, kept),
        evidence={key: (_entries(a, at), _entries(b, at)) for key, (a, b) in estimate.evidence.items()},
        posterior=posterior and _thinned(posterior, kept, "linked", "edges_by_design", "pairs_by_design"),
    )
    if (below := details.readouts) is not None:
        block = below.findings
        marked = _of_interest(block.edges, block.confounders, block.linked)
        block = replace(
            _thinned(block, marked),
            edges=_thinned(block.edges, marked),
            confounders=_thinned(block.confounders, marked),
            totals=_thinned(block.totals, marked | block.totals.found),
        )
        below = replace(below, findings=block)
    stored = StoredDetails(
        _thinned(details.totals, kept | details.totals.found),
        _entries(details.covariances, at),
        None,
        details.checks,
        Reference(np.zeros(0), []),
        details.responses,
        below,
        all_pairs=False,
    )
    return Saved(result.setup, estimate, stored)


def _of_interest(edges: Tests, pairs: Tests, linked: Floats | None) -> Mask:
    kept = edges.found | pairs.found | (edges.status == Status.CONFLICT)
    kept |= (edges.status == Status.AMBIGUOUS) | (pairs.status == Status.AMBIGUOUS)
    return kept if linked is None else kept | (linked >= LIKELY)


def _thinned(record: Any, kept: Mask, *names: str) -> Any:
    """A copy of a dataclass in which the named tables, or all but the decisions, hold only what is `kept`."""
    at, values = np.flatnonzero(kept), {part.name: getattr(record, part.name) for part in fields(record)}
    changed = {
        name: _entries(table, at)
        for name, table in values.items()
        if (name in names if names else name != "status") and getattr(table, "shape", ()) == kept.shape
    }
    if isinstance(record, Tests):
        changed["sets"] = {pair: ends for pair, ends in record.sets.items() if kept[pair]}
    return replace(record, **changed)


def _entries(table: Any, at: np.ndarray) -> Any:
    """Numbers become NaN but at the flat positions `at`. Flags and positions are needed whole."""
    if table.dtype.kind == "f":
        values = table[np.unravel_index(at, table.shape)]
        known = ~np.isnan(values)
        return Entries(table.shape, np.nan, at[known], values[known])
    if table.min() == table.max():
        return Entries(table.shape, table.flat[0].item(), at[:0], table.flat[:0])
    return table
