"""Estimates with their intervals, and what was observed against what the rest of the model explains."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from .canvas import (
    CONFOUNDER,
    FAINT,
    INK,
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

MOST_INTERVALS = 40
MOST_NAMED = 12
MOST_WITH_BARS = 300
# Past this many, the tests that found nothing are thinned evenly; the cloud looks the same.
MOST_POINTS = 5000
BACKING = {"boxstyle": "square,pad=0.05", "facecolor": "white", "edgecolor": "none", "alpha": 0.8}


def draw_estimates(table: pd.DataFrame, ax: Target, *, what: str, alpha: float) -> Axes:
    """A row for each effect in `table`, hollow if it is not significant. An open end is an arrow."""
    shown = table.sort_values("p_value", kind="stable").head(MOST_INTERVALS).sort_values("estimate")
    labels = [
        f"{shortened(a)} → {shortened(b)}" for a, b in zip(shown["cause"], shown["effect"], strict=True)
    ]
    ax = axes_for(ax, (5.2 + 0.07 * max(map(len, labels), default=0), 1.2 + 0.23 * max(len(shown), 2)))
    if shown.empty:
        return say_nothing_to_show(ax, f"There is no {what} to show.")
    estimate, low, high = (shown[column].to_numpy() for column in ("estimate", "ci_low", "ci_high"))
    finite = np.concatenate([[0], *(values[np.isfinite(values)] for values in (estimate, low, high))])
    margin = 0.08 * (np.ptp(finite) or 1)
    left, right, rows = finite.min() - margin, finite.max() + margin, np.arange(len(shown))
    colours = np.where(estimate < 0, NEGATIVE, POSITIVE)
    significant = shown["q_value"].to_numpy() <= alpha
    ax.axvline(0, color=MUTED, linewidth=0.8)
    ax.hlines(rows, np.maximum(low, left), np.minimum(high, right), colors=list(colours), linewidth=1.6)
    fill = np.where(significant, colours, "white")
    ax.scatter(estimate, rows, s=26, facecolors=fill, edgecolors=list(colours), zorder=3)
    for ends, edge, marker in ((low, left, "<"), (high, right, ">")):
        if (is_open := np.isinf(ends)).any():
            ax.scatter(
                [edge] * is_open.sum(), rows[is_open], c=colours[is_open], marker=marker, clip_on=False
            )
    ax.set_yticks(rows, labels, **PLAIN)
    ax.set(xlim=(left, right), ylim=(-0.7, len(shown) - 0.3))
    hollow = "" if significant.all() else "; hollow if not significant"
    ax.set_xlabel(f"{what} per unit of the cause, with {100 * (1 - alpha):g}% interval{hollow}", size=9)
    cut = f": the {len(shown)} most significant of {len(table):,}" if len(shown) < len(table) else ""
    ax.set_title(f"{what.capitalize()}s{cut}", loc="left", size=11)
    ax.grid(axis="y", color=FAINT, linewidth=0.5)
    ax.set_axisbelow(True)
    quiet_frame(ax)
    return ax


def draw_tests(tests: pd.DataFrame, ax: Target, *, stage: str) -> Axes:
    """Each test of a stage as a point. Its height above the diagonal is the difference that was tested."""
    ax = axes_for(ax, (5.6, 5.2))
    rows = tests[tests["stage"] == stage].dropna(subset=["observed", "explained"])
    if rows.empty:
        return say_nothing_to_show(ax, f"No {stage} could be tested.")
    is_edge = stage == "edge"
    groups = {
        "not detected": (MUTED, "o", "none"),
        "undetermined": (NEGATIVE, "^", "none"),
        "conflict": (INK, "X", INK),
        "found": (POSITIVE, "o", POSITIVE) if is_edge else (CONFOUNDER, "s", CONFOUNDER),
    }
    ax.axline((0, 0), slope=1, color=MUTED, linewidth=0.8, label="all is explained")
    for decision, (colour, marker, fill) in groups.items():
        group = rows[rows["decision"] == decision]
        if not len(group):
            continue
        label, group = f"{decision} ({len(group):,})", group.iloc[:: -(-len(group) // MOST_POINTS)]
        x, y, margin = group["explained"], group["observed"], 2 * group["std_error"]
        if len(rows) <= MOST_WITH_BARS:
            ax.vlines(x, y - margin, y + margin, colors=colour, linewidth=0.8, alpha=0.45)
        size = 22 if len(rows) <= MOST_WITH_BARS else 9
        ax.scatter(
            x,
            y,
            size,
            marker=marker,
            facecolors=fill,
            edgecolors=colour,
            linewidths=0.8,
            label=label,
            rasterized=len(group) > MOST_WITH_BARS,
            zorder=3,
        )
    ends = np.array([*ax.get_xlim(), *ax.get_ylim()])
    limits = (ends.min(), ends.max())
    ax.set(xlim=limits, ylim=limits)
    bars = ", ± 2 standard errors" if len(rows) <= MOST_WITH_BARS else ""
    ax.set_xlabel(
        "explained by other paths" if is_edge else "explained by edges and other confounders", size=9
    )
    ax.set_ylabel(f"observed {'slope' if is_edge else 'covariance'}{bars}", size=9)
    ax.set_title("Tests for a direct effect" if is_edge else "Tests for a hidden cause", loc="left", size=11)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.11), ncols=3, frameon=False, fontsize=8)
    quiet_frame(ax)
    _name_points(
        ax, rows[rows["decision"] == "found"].nsmallest(MOST_NAMED, "p_value"), "→" if is_edge else "↔"
    )
    return ax


def _name_points(ax: Axes, rows: pd.DataFrame, arrow: str) -> None:
    """Name each point on a side where the name covers no other; if there is none, leave it unnamed."""
    taken: list[Bbox] = []
    for row in rows.itertuples():
        text = f"{shortened(row.var1, 18)} {arrow} {shortened(row.var2, 18)}"
        for side, align in ((6, "left"), (-6, "right")):
            note = ax.annotate(
                text, (row.explained, row.observed), (side, 0), textcoords="offset points", ha=align,
                va="center", size=8, color=INK, in_layout=False, bbox=BACKING, zorder=2.5, **PLAIN,
            )  # fmt: skip
            box = note.get_window_extent()
            if not box.count_overlaps(taken) and ax.bbox.x0 < box.x0 and box.x1 < ax.bbox.x1:
                taken.append(box)
                break
            note.remove()
