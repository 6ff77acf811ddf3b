"""Edges and confounders as heat maps, with the variables in tier order."""

import textwrap
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ...arrays import Floats
from ..exports.matrices import to_matrices
from ..findings import Findings
from .canvas import (
    FAINT,
    INK,
    LETTER_WIDTH,
    MUTED,
    NEGATIVE,
    PLAIN,
    POSITIVE,
    Target,
    axes_for,
    number,
    shortened,
)

CAPTION_SIZE = 8.5
MOST_WITH_NUMBERS = 14
MOST_NAMES = 110  # along an axis; past it, only some are written
MOST_CELLS = 250  # along an axis; past it, a cell shows the strongest link of a block of variables

# White is kept for "nothing found", so the weakest finding must still have a colour.
COLOURS = LinearSegmentedColormap.from_list(
    "signed",
    [(0, "#8A3500"), (0.2, NEGATIVE), (0.5, "#F7C9A3"), (0.5, "#A9D3EE"), (0.8, POSITIVE), (1, "#003F66")],
)
TITLES = {
    "edges": ("Direct effects", "coefficient"),
    "confounders": ("Hidden common causes", "error correlation"),
    "order": ("Partial order graph", ""),
}


def draw_heatmaps(
    findings: Findings,
    ax: Target = None,
    *,
    which: Literal["both", "edges", "confounders", "order"] = "both",
    caption: str = "",
) -> Axes:
    """Draw one heat map, or those of edges and confounders side by side. Returns the first one's axes."""
    matrices = to_matrices(findings)
    level = {name: depth for depth, members in enumerate(findings.tiers) for name in members}
    levels = np.array([level.get(name, 0) for name in findings.variables])
    order = np.argsort(levels, kind="stable")
    side = float(np.clip(0.095 * len(order), 4.5, 10))
    names_room = 0.06 * max(len(shortened(name)) for name in findings.variables)
    panels = ["edges", "confounders"] if which == "both" else [which]
    caption = textwrap.fill(caption, int(72 * side / (LETTER_WIDTH * CAPTION_SIZE)))
    foot = 1.3 * CAPTION_SIZE / 72 * len(caption.splitlines())
    first = axes_for(ax, (len(panels) * (side + names_room + 1.9), side + names_room + 0.8 + foot))
    axes = halves(first) if which == "both" else [first]
    for panel, on in zip(panels, axes, strict=True):
        matrix = matrices.correlations if panel == "confounders" else matrices.edges
        sized = (
            "correlation" in findings.confounders if panel == "confounders" else "estimate" in findings.edges
        )
        basis = matrices.confounder_basis if panel == "confounders" else matrices.edge_basis
        _draw_matrix(on, matrix.iloc[order, order], levels[order], panel, sized)
        _mark(on, basis.to_numpy()[np.ix_(order, order)])
    if caption:
        first.annotate(
            caption, (0.5, 0), (0, -6), xycoords=first.xaxis.label, textcoords="offset points", ha="center",
            va="top", size=CAPTION_SIZE, color=INK, **PLAIN,
        )  # fmt: skip
    return first


def halves(ax: Axes) -> list[Axes]:
    """Shrink `ax` to the left of its place, and add axes to the right."""
    figure, box, cell = ax.figure, ax.get_position(), ax.get_subplotspec()
    # A layout engine finds the gap that the labels need.
    gap = None if figure.figure.get_constrained_layout() else 0.9
    if cell is None:
        cell = figure.add_gridspec(left=box.x0, right=box.x1, bottom=box.y0, top=box.y1)[0]
    grid = cell.subgridspec(1, 2, wspace=gap)
    ax.set_subplotspec(grid[0])
    return [ax, figure.add_subplot(grid[1])]


def _draw_matrix(ax: Axes, matrix: pd.DataFrame, levels: Floats, panel: str, sized: bool) -> None:
    n, (title, unit) = len(matrix), TITLES[panel]
    side = min(ax.bbox.size) * 72 / ax.figure.dpi
    block = -(-n // MOST_CELLS)
    unknown = _strongest(matrix.isna().to_numpy(np.float32), block)
    values = _strongest(np.nan_to_num(matrix.to_numpy(np.float32)), block)
    found = abs(values[values != 0])
    limit = (
        1.0 if panel == "confounders" or not len(found) else float(np.quantile(found, 0.95, method="higher"))
    )
    reach = len(values) * block - 0.5
    placed = {"extent": (-0.5, reach, reach, -0.5), "interpolation": "none", "zorder": 1}
    if unknown.any():
        ax.imshow(np.ma.masked_equal(unknown, 0), cmap=ListedColormap([FAINT]), **placed)  # type: ignore[arg-type]
    image = ax.imshow(np.ma.masked_equal(values, 0), cmap=COLOURS, vmin=-limit, vmax=limit, **placed)  # type: ignore[arg-type]
    if sized:
        clipped = "both" if (found > limit).any() else "neither"
        bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.025, 0.25, 0.025, 0.5)), extend=clipped)
        bar.set_label(unit, size=9)
        bar.ax.tick_params(labelsize=8)
    for row, column in np.argwhere(values) if sized and n <= MOST_WITH_NUMBERS else ():
        ink = "white" if abs(values[row, column]) > 0.4 * limit else INK
        ax.text(
            column,
            row,
            number(values[row, column]),
            ha="center",
            va="center",
            size=min(8.5, 0.26 * side / n),
            color=ink,
        )
    if len(borders := np.flatnonzero(np.diff(levels)) + 0.5) <= 25:
        ax.hlines(borders, -0.5, n - 0.5, colors=MUTED, linewidth=0.4)
        ax.vlines(borders, -0.5, n - 0.5, colors=MUTED, linewidth=0.4)
    ticks = np.arange(0, n, 1 if n <= MOST_NAMES else -(-n // 50))
    labels = [shortened(name) for name in matrix.index[ticks]]
    size = float(np.clip(0.95 * side / len(ticks), 3, 9))
    ax.set_xticks(ticks, labels, rotation=90, size=size, **PLAIN)
    ax.set_yticks(ticks, labels, size=size, **PLAIN)
    ax.tick_params(length=0, pad=2)
    if n <= MOST_NAMES:
        ax.grid(color="#F0F2F5", linewidth=0.4)
    ax.set_axisbelow(True)
    ax.spines[:].set_color(MUTED)
    ax.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5))
    ax.set_title(
        title if block == 1 else f"{title} (the strongest in each {block} by {block} block)",
        loc="left",
        size=11,
    )
    ax.set_ylabel("variable, by tier" if panel == "confounders" else "cause, by tier", size=9)
    ax.set_xlabel("variable, by tier" if panel == "confounders" else "effect, by tier", size=9)


def _mark(ax: Axes, basis: np.ndarray) -> None:
    """Mark the findings that rest on sparsity and the links of undetermined kind, and add the legend."""
    handles: list[Artist] = (
        [Patch(facecolor=FAINT, label="undetermined")] if (basis == "undetermined").any() else []
    )
    cell = min(ax.bbox.size) * 72 / ax.figure.dpi / len(basis)
    for word, label, marker, offset, size in (
        ("sparsity", "rests on sparsity", "o", 0.32, 0.18),
        ("linked", "linked, kind undetermined", "x", 0, 0.4),
    ):
        if len(at := np.argwhere(basis == word)):
            look: dict[str, Any] = {
                "color": INK,
                "linestyle": "none",
                "marker": marker,
                "mfc": "white",
                "mew": 0.7,
            }
            ax.plot(at[:, 1] + offset, at[:, 0] - offset, markersize=max(size * cell, 2), **look)
            handles.append(Line2D([], [], markersize=5, label=label, **look))
    if handles:
        ax.legend(
            handles=handles,
            loc="lower right",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize=8,
            borderaxespad=0,
        )


def _strongest(values: Floats, block: int) -> Floats:
    """The entry of largest size in each square block."""
    padded = np.pad(values, (0, -len(values) % block))
    blocks = padded.reshape(len(padded) // block, block, -1, block)
    high, low = blocks.max((1, 3)), blocks.min((1, 3))
    return np.where(high >= -low, high, low)
