"""The scores of a simulation study, as tables and as a plot."""

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..study.names import suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CELL = ["model", "design", "n", "method", "kind"]
HEADLINE = ["precision", "recall", "f1", "perfect", "rms_error"]


@dataclass(frozen=True, repr=False)
class StudyResults:
    """What `simulation_study` found.

    Attributes
    ----------
    table
        A row per model, design, size `n`, method, run and `kind` ("edge" or "confounder"), with the number
        of `experiments`, the fields of a `Tally`, and `perfect` as 0 or 1. Where a method refused the study,
        `refused` holds its reason and the scores are missing.
    """

    table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """A row per cell and kind: the runs scored and refused, and each score's mean over the former."""
        cells = self.table.groupby(CELL, sort=False)
        counts = cells.agg(runs=("f1", "count"), refused=("refused", "count"))
        return counts.join(cells[self._scores()].mean()).reset_index()

    def plot(self, path: str | Path | None = None, *, score: str = "f1") -> "Figure":
        """The mean `score`, with its standard error, against the rows per experiment.

        There is a row of panels per model, a column each for edges and confounders, and a line per design
        and method. The figure is saved if a `path` is given.
        """
        from matplotlib.figure import Figure

        if score not in self._scores():
            raise ValueError(f"There is no score called {score!r}. {suggestion(score, self._scores())}")
        models, sizes = self.table["model"].unique(), np.sort(self.table["n"].unique())
        colours = {design: f"C{k}" for k, design in enumerate(self.table["design"].unique())}
        styles = dict(zip(self.table["method"].unique(), cycle(["o-", "s--", "^:", "d-."]), strict=False))
        figure = Figure(figsize=(9, 0.8 + 2.6 * len(models)), layout="constrained")
        panels = figure.subplots(len(models), 2, sharex=True, sharey=True, squeeze=False)
        lines = {}
        for (model, kind, design, method), rows in self.table.groupby(
            ["model", "kind", "design", "method"], sort=False
        ):
            panel = panels[list(models).index(model), int(kind == "confounder")]
            panel.set_title(f"{model}: {kind}s", fontsize="medium", parse_math=False)
            scores = rows.groupby("n")[score].agg(["mean", "sem"]).reindex(sizes)
            if scores["mean"].notna().any():
                look = {"fmt": styles[method], "color": colours[design], "markersize": 4, "capsize": 2}
                line = panel.errorbar(range(len(sizes)), scores["mean"], scores["sem"].fillna(0), **look)
                lines[f"{design}, {method}"] = line
        panels[0, 0].set_xticks(range(len(sizes)), ["exact" if n == np.inf else f"{n:,.0f}" for n in sizes])
        for panel in panels[-1]:
            panel.set_xlabel("rows per experiment")
        for panel in panels[:, 0]:
            panel.set_ylabel(score.replace("_", " "))
        legend = figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
        if path is not None:
            figure.savefig(path)
        return figure

    def __repr__(self) -> str:
        shown = self.summary()[[*CELL, "runs", "refused", *HEADLINE]]
        return shown.to_string(index=False, float_format="{:.3g}".format, formatters={"n": "{:.0f}".format})

    def _scores(self) -> list[str]:
        return [column for column in self.table if column not in (*CELL, "run", "refused")]
