"""The rows of a screen's experiments, made dense a few at a time from one matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Ints
from .counts import Expression
from .counts_scale import WorkingResponse
from .names import Name


class _Layout(NamedTuple):
    """For the `wanted` columns: the places of the genes, the other columns, and the Index of every frame."""

    wanted: list[Name]
    genes: Ints
    rest: pd.DataFrame
    columns: pd.Index


class Source:
    """What all the experiments of a screen read from: the `genes`, and the `rest` of the columns."""

    def __init__(self, genes: pd.Index, expression: Expression, rest: pd.DataFrame) -> None:
        self.genes, self.expression, self.rest = genes, expression, rest
        self._last: _Layout | None = None

    def layout(self, wanted: list[Name]) -> _Layout:
        """A pass asks for the same columns in every experiment, so the last answer is kept."""
        if (layout := self._last) is None or layout.wanted != wanted:
            names = pd.Index(wanted, dtype=object)
            places = self.genes.get_indexer(names)
            genes, others = names[places >= 0], names[places < 0]
            layout = _Layout(list(wanted), places[places >= 0], self.rest[others], genes.append(others))
            self._last = layout
        return layout


@dataclass(frozen=True, eq=False)
class Reader:
    """The `read` of one experiment's `ChunkedTable`. Counts come in single precision."""

    source: Source
    rows: Ints
    response: WorkingResponse | None

    def __call__(self, wanted: list[Name]) -> Iterator[pd.DataFrame]:
        return (self.frame(rows, wanted) for rows in self.source.expression.chunks(self.rows))

    def frame(self, rows: Ints, wanted: list[Name], dtype: Any = None) -> pd.DataFrame:
        """The genes that are `wanted`, then the other columns that are."""
        layout, expression = self.source.layout(list(wanted)), self.source.expression
        rest = layout.rest.take(rows)
        if not len(layout.genes):
            return rest
        if self.response is None:
            values = expression.of_genes(layout.genes).values(rows)
        else:
            values = self.response(expression.values(rows))[:, layout.genes]
        frame = pd.DataFrame(np.asarray(values, dtype), rest.index, copy=False)
        frame = pd.concat([frame, rest], axis=1, ignore_index=True) if rest.shape[1] else frame
        frame.columns = layout.columns
        return frame
