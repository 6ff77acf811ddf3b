"""Pictures of a screen: how far each guide moved its target, and heat maps of the part that has findings."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from scipy.cluster.hierarchy import leaves_list, linkage

from ...arrays import Floats
from ...estimators.estimate import Status
from ..gaps import stacked
from ..responses import perturbation_labels
from ..screen_guides import of_targets, own_targets
from ..strongest import positions
from ..tables import names_at
from .canvas import (
    FAINT,
    MUTED,
    NEGATIVE,
    PLAIN,
    POSITIVE,
    Target,
    axes_for,
    quiet_frame,
    say_nothing_to_show,
    shortened,
)
from .heatmaps import COLOURS, halves

if TYPE_CHECKING:
    from ..result import Result

MOST_ROWS, MOST_COLUMNS = 30, 60
# Inches for a cell, and points for the name beside it.
CELL, NAME_SIZE = 0.15, 8
MOST_NAMED_GUIDES = 60


class _Cells(NamedTuple):
    """What a heat map shows, and whether that is every finding."""

    table: pd.DataFrame
    whole: bool


def draw_guides(result: "Result", ax: Target) -> Axes:
    """A point for each named target of each experiment, sorted by how far it moved."""
    own = own_targets(result).sort_values("estimate", kind="stable", ignore_index=True)
    ax = axes_for(ax, (8, 3.6))
    if own["estimate"].isna().all():
        return say_nothing_to_show(ax, "No change of a target was estimated.")
    ax.axhline(0, color=MUTED, linewidth=0.8)
    for worked, word, colour, marker in (
        (True, "moved", POSITIVE, "o"),
        (False, "not detected", NEGATIVE, "x"),
    ):
        if len(rows := own[own["worked"] == worked]):
            unsized = ", drawn at 0" * bool(rows["estimate"].isna().any())
            size = 24 if len(own) <= MOST_NAMED_GUIDES else 8
            label = f"{word} ({len(rows):,}{unsized})"
            ax.scatter(rows.index + 1, rows["estimate"].fillna(0), size, colour, marker=marker, label=label)
    if len(own) <= MOST_NAMED_GUIDES:
        names = [shortened(result.setup.labels.experiments[k].name, 20) for k in own["experiment"]]
        ax.set_xticks(own.index + 1, names, rotation=90, **PLAIN)
    else:
        ax.set_xlabel("interventions, sorted by that change", size=9)
    ax.set_ylabel("change of the target (s.d.)", size=9)
    ax.set_title("How far each intervention moved its own target", loc="left", size=11)
    ax.legend(frameon=False, fontsize=9)
    quiet_frame(ax)
    return ax


def draw_responses(result: "Result", ax: Target) -> Axes:
    """The changes of mean beyond the targets, for the perturbations and variables that have the most."""
    responses, setup = result.require_responses(), result.whole_setup
    others = ~of_targets(responses, setup.design)
    rows, columns = perturbation_labels(setup)[responses.experiment], names_at(setup, responses.variable)
    cells = _busiest(rows[others], columns[others], responses.estimate[others])
    # A target that has a column for another row's sake shows its own change too.
    at = cells.table.index.get_indexer(rows[~others]), cells.table.columns.get_indexer(columns[~others])
    for row, column, change in zip(*at, responses.estimate[~others], strict=True):
        if min(row, column) >= 0:
            cells.table.iloc[row, column] = float(change)
    words = ("Responses", "perturbation", "variable", "change of the mean (s.d.)")
    return _draw_cells(axes_for(ax, _inches(cells.table)), cells, int(others.sum()), words)


def draw_links(result: "Result", ax: Target, which: Literal["both", "edges", "confounders"] = "both") -> Axes:
    """Heat maps of the edges or the confounders, among the variables that have the most."""
    kinds = ["edges", "confounders"] if which == "both" else [which]
    tables = {kind: _link_cells(result, kind) for kind in kinds}
    kinds = [kind for kind in kinds if tables[kind].table.size] or kinds[:1]
    sizes = np.array([_inches(tables[kind].table) for kind in kinds])
    first = axes_for(ax, (len(kinds) * sizes[:, 0].max(), sizes[:, 1].max()))
    words = {
        "edges": ("Direct effects", "cause", "effect", "standardised coefficient"),
        "confounders": ("Hidden common causes", "variable", "variable", "error correlation"),
    }
    for kind, on in zip(kinds, halves(first) if len(kinds) > 1 else [first], strict=True):
        _draw_cells(on, tables[kind], len(getattr(result, kind)), words[kind])
    return first


def _link_cells(result: "Result", kind: str) -> _Cells:
    """Zero where nothing was found, and NaN where it is undetermined. No row is a screen's readout."""
    table, names = getattr(result, kind), pd.Index(list(result.variables), tupleize_cols=False)
    first, second = (positions(result, table[end]) for end in table.columns[:2])
    if kind == "edges":
        sizes = table["estimate"].to_numpy() / result.whole_setup.effect_unit(second, first)
    else:
        both = second < len(result.setup.scale)
        sizes = np.append(table["correlation"], table["correlation"][both])
        first, second = np.append(first, second[both]), np.append(second, first[both])
    cells, whole = _busiest(first, second, sizes)
    open_ = stacked(result.blocks, kind)[np.ix_(cells.columns, cells.index)].T >= Status.NEVER_FREE
    return _Cells(pd.DataFrame(cells.mask(open_).to_numpy(), names[cells.index], names[cells.columns]), whole)


def _busiest(rows: Any, columns: Any, values: Floats) -> _Cells:
    """The rows with the most in them, and the columns with the most in those. Similar ones are neighbours."""
    (row, row_names), (column, column_names) = pd.factorize(rows), pd.factorize(columns)
    sizes = np.nan_to_num(values)
    top = np.argsort(-np.bincount(row, abs(sizes)), kind="stable")[:MOST_ROWS]
    inside, cells = np.isin(row, top), np.zeros((len(top), len(column_names)))
    cells[pd.Index(top).get_indexer(row[inside]), column[inside]] = sizes[inside]
    # Each row's largest cell is kept, so that no row is empty.
    weight = abs(cells).sum(0)
    if len(top):
        weight[abs(cells).argmax(1)] = np.inf
    kept = np.argsort(-weight, kind="stable")[: min(MOST_COLUMNS, np.count_nonzero(weight))]
    order = _by_likeness(cells[:, kept])
    top, cells = top[order], cells[order]
    kept = kept[np.argsort(abs(cells[:, kept]).argmax(0), kind="stable")] if len(top) else kept
    table = pd.DataFrame(cells[:, kept], row_names.take(top), column_names.take(kept))
    return _Cells(table, table.shape == (len(row_names), len(column_names)))


def _by_likeness(rows: np.ndarray) -> np.ndarray:
    return leaves_list(linkage(rows, "average")) if len(rows) > 1 else np.arange(len(rows))


def _inches(cells: pd.DataFrame) -> tuple[float, float]:
    rows, columns = (0.07 * max((len(shortened(name)) for name in axis), default=0) for axis in cells.axes)
    return max(CELL * cells.shape[1], 4.5) + rows + 1.5, max(CELL * cells.shape[0], 1.5) + columns + 1.1


def _draw_cells(ax: Axes, shown: _Cells, total: int, words: tuple[str, str, str, str]) -> Axes:
    (title, rows, columns, unit), cells = words, shown.table
    if not cells.size:
        return say_nothing_to_show(ax, f"No {title.lower()} were found.")
    values = cells.to_numpy()
    found = abs(values[np.nan_to_num(values) != 0])
    limit, placed = (
        float(np.quantile(found, 0.95, method="higher")),
        {"interpolation": "none", "aspect": "auto"},
    )
    if np.isnan(values).any():
        ax.imshow(np.ma.masked_equal(np.isnan(values), 0), cmap=ListedColormap([FAINT]), **placed)  # type: ignore[arg-type]
        grey = [Patch(facecolor=FAINT, label="undetermined")]
        ax.legend(
            handles=grey, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, fontsize=8, borderaxespad=0
        )
    image = ax.imshow(np.ma.masked_equal(values, 0), cmap=COLOURS, vmin=-limit, vmax=limit, **placed)  # type: ignore[arg-type]
    clipped = "both" if (found > limit).any() else "neither"
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.015, 0.15, 0.018, 0.7)), extend=clipped)
    bar.set_label(unit, size=9)
    bar.ax.tick_params(labelsize=8)
    ax.set_xticks(range(cells.shape[1]), map(shortened, cells.columns), rotation=90, size=NAME_SIZE, **PLAIN)
    ax.set_yticks(range(cells.shape[0]), map(shortened, cells.index), size=NAME_SIZE, **PLAIN)
    ax.tick_params(length=0, pad=2)
    ax.hlines(np.arange(1, cells.shape[0]) - 0.5, -0.5, cells.shape[1] - 0.5, colors="#F0F2F5", linewidth=0.5)
    ax.vlines(np.arange(1, cells.shape[1]) - 0.5, -0.5, cells.shape[0] - 0.5, colors="#F0F2F5", linewidth=0.5)
    ax.spines[:].set_color(MUTED)
    part = "" if shown.whole else f": the busiest part, of {total:,} in all"
    ax.set_title(f"{title}{part}", loc="left", size=11)
    ax.set_ylabel(rows, size=9)
    ax.set_xlabel(f"{columns} (white where none was detected)", size=9)
    return ax
