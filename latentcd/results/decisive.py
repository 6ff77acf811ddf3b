"""The findings that rest on a few gross outliers, under the methods that keep every complete row."""

import numpy as np

from ..estimators.estimate import Estimate
from ..study.labels import Labels

MOST_NAMED = 5


def decisive_notes(kept: Estimate, without: Estimate, labels: Labels) -> list[str]:
    """A sentence on the findings that differ `without` the rows of ``labels.outliers``, if any do."""
    names, changes = labels.variables, []
    for form, before, after in (
        ("{!r} -> {!r}", kept.edges.found.T, without.edges.found.T),
        ("{!r} <-> {!r}", np.triu(kept.confounders.found), np.triu(without.confounders.found)),
    ):
        changes += [
            f"{form.format(names[a], names[b])} is {'found' if after[a, b] else 'no longer found'}"
            for a, b in np.argwhere(before != after)
        ]
    if not changes:
        return []
    cells = [labels.describe(cell) for cell in labels.outliers]
    one = len(cells) == 1
    return [
        f"{'One cell is' if one else f'{len(cells):,} cells are'} far from what the rest of the row "
        f"predicts: {_some(cells)}. Without {'that row' if one else 'those rows'}, {_some(changes)}. "
        f"Check {'it' if one else 'them'}, and mark what is wrong as missing."
    ]


def _some(clauses: list[str]) -> str:
    more = f"; and {len(clauses) - MOST_NAMED:,} more" if len(clauses) > MOST_NAMED else ""
    return "; ".join(clauses[:MOST_NAMED]) + more
