"""The rows and cells that each method can use.

The likelihood keeps incomplete rows, and treats gross outliers as missing. The other methods take complete
rows as they are. The design is known before any row is read, so the method can be chosen first.
"""

from dataclasses import replace
from functools import cached_property
from itertools import compress

import pandas as pd

from .experiment import Summary
from .names import listed
from .outliers import has_far_cell
from .patterns import TooIncomplete
from .reduce import Declared, Incomplete, Reduced
from .redundant import MOST_NAMED

# A second search finds what the first one's outliers hid: smaller ones, and others in the same rows.
SEARCHES = 2


class Usable:
    """A declared study in the form that each method needs. Each form is computed once, when asked for."""

    def __init__(self, declared: Declared) -> None:
        self.declared = declared
        self._complete_rows: Reduced | None = None

    @cached_property
    def for_instruments(self) -> Reduced:
        """The complete rows, for ``iv`` and ``paths``."""
        reduced = self._complete_rows or self.declared.reduce("drop", identities=True)
        notes = list(reduced.notes)
        if unused := list(compress(reduced.labels.experiments, self.declared.design.unknown)):
            notes.append(
                "Only method='joint' uses experiments with unknown targets, so nothing here rests on "
                f"{listed(sample.name for sample in unused)}."
            )
        return replace(reduced, notes=tuple(notes))

    @cached_property
    def for_likelihood(self) -> Reduced:
        """Every row, or the complete ones if the others cannot be used; either without the gross outliers."""
        incomplete: Incomplete = "keep"
        notes = []
        try:
            reduced = self.declared.reduce(incomplete, identities=True)
        except TooIncomplete as reason:
            incomplete, notes = "drop", [f"The likelihood cannot use the incomplete rows here, as {reason}."]
            try:
                reduced = self.declared.reduce(incomplete, identities=True)
            except ValueError as refusal:
                raise ValueError(f"{refusal} {notes[0]}") from None
        if not any(block.gaps for block in reduced.study.blocks):
            self._complete_rows = reduced
        for _ in range(0 if reduced.identities else SEARCHES):
            if not (found := reduced.outliers()):
                break
            cells = sorted([*reduced.labels.outliers, *found], key=lambda cell: cell.experiment)
            try:
                reduced = self.declared.reduce(incomplete, cells)
            except ValueError as refusal:
                named = "; ".join(map(reduced.labels.describe, found[:MOST_NAMED]))
                notes.append(f"Gross outliers, such as {named}, had to be kept. Without them: {refusal}")
                break
        return replace(reduced, notes=(*notes, *reduced.notes))

    def after_likelihood(self, reason: str) -> Reduced:
        """`for_instruments`, where a refusal also gives the `reason` why the likelihood was no way out."""
        try:
            return self.for_instruments
        except ValueError as refusal:
            raise ValueError(f"{refusal} The joint estimator cannot fit this study: {reason}.") from None

    def without_outliers(self) -> Reduced | None:
        """`for_instruments` without the rows that hold gross outliers; None if no such study can be made.

        Tables that are read in pieces are not searched, as that would take one more pass. Nor is a study
        in which no cell stands out by itself, since such cells have little pull on an estimate.
        """
        if not all(isinstance(e.data, pd.DataFrame | Summary) for e in self.declared.experiments):
            return None
        reduced, unknown = self.for_instruments, self.declared.design.unknown
        if reduced.identities or reduced.study.absorbed_df.any() or not has_far_cell(reduced.exogenous):
            return None
        if not (cells := [cell for cell in reduced.outliers() if not unknown[cell.experiment]]):
            return None
        try:
            cleaned = self.declared.reduce("drop", cells)
        except ValueError:
            return None
        pairs = zip(cleaned.labels.experiments, reduced.labels.experiments, strict=True)
        return cleaned if all(a.instruments == b.instruments for a, b in pairs) else None
