"""The graph as boxes and arrows, laid out by tier."""

import textwrap
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Polygon
from matplotlib.textpath import text_to_path

from ...arrays import Floats, Ints
from ...graphs import order
from ...study.names import Name
from ..findings import Findings, Link, extras_of, links
from .canvas import (
    CONFOUNDER,
    INK,
    LETTER_WIDTH,
    MUTED,
    NEGATIVE,
    PLAIN,
    POSITIVE,
    Target,
    axes_for,
    number,
    wrapped,
)
from .heatmaps import draw_heatmaps
from .layout import arrange, label_spots

# Past these a drawing is a tangle, and heat maps take over.
MOST_NODES, MOST_LINKS, LINKS_PER_NODE = 32, 60, 3.5
# The layout's time grows with the fourth power of the size, and is a few seconds at these.
MOST_FORCED_NODES, MOST_FORCED_LINKS = 60, 120
# More undetermined pairs than this are counted in the legend, and not drawn.
MOST_UNDETERMINED = 24

NAME_SIZE, NUMBER_SIZE, LEGEND_SIZE = 11.0, 8.5, 8.5
MARGIN, LEGEND_ROW, HEAD = 16.0, 15.0, 8.0
NARROWEST_CAPTION = 380.0


class Style(NamedTuple):
    """How a kind of link is drawn, and how much it counts in the layout."""

    legend: str
    colour: str
    dashes: Any
    weight: float
    width: float = 1.4


RAISES = Style("positive direct effect", POSITIVE, "solid", 1.0)
LOWERS = Style("negative direct effect", NEGATIVE, "solid", 1.0)
CAUSES = Style("direct cause", INK, "solid", 1.0)
PRECEDES = Style("comes next in the causal order", INK, "solid", 1.0)
HIDDEN = Style("hidden common cause (error correlation)", CONFOUNDER, (0, (4, 2.4)), 0.5)
HIDDEN_UNSIZED = HIDDEN._replace(legend="hidden common cause")
LOADS = Style("effect of a hidden factor (loading)", CONFOUNDER, (0, (6, 1.5, 1, 1.5)), 0.5, 1.0)
LINKED = Style("linked, in a way that is undetermined", INK, (0, (1, 1.2)), 0.5, 2.2)
OPEN = Style("undetermined", MUTED, (0, (1, 2)), 0.3, 0.9)
STYLES = (RAISES, LOWERS, CAUSES, PRECEDES, HIDDEN, HIDDEN_UNSIZED, LOADS, LINKED, OPEN)
HOLLOW = "hollow head: rests on sparsity"


class Stroke(NamedTuple):
    """A line from `first` to `second`, with or without an arrowhead at each, which may be `hollow`."""

    first: Name
    second: Name
    style: Style
    heads: tuple[bool, bool]
    size: float | None = None
    hollow: bool = False


def can_be_drawn(findings: Findings) -> bool:
    """Whether the findings are few enough to be laid out within a few seconds, if not to be read."""
    linked, drawn = _size(findings)
    if not linked:
        return len(findings.variables) <= MOST_NODES
    return linked <= MOST_FORCED_NODES and drawn <= MOST_FORCED_LINKS


def fits_as_graph(findings: Findings) -> bool:
    """Whether the findings are few enough to be read as boxes and arrows."""
    linked, drawn = _size(findings)
    if not linked:
        return len(findings.variables) <= MOST_NODES and len(findings.undetermined) <= MOST_UNDETERMINED
    room = np.clip(LINKS_PER_NODE * linked, MOST_LINKS / 2, MOST_LINKS)
    return bool(linked <= MOST_NODES and drawn <= room)


def _size(findings: Findings) -> tuple[int, int]:
    """The numbers of variables that have a link, and of the links to draw."""
    edges, pairs, extras = findings.edges, findings.confounders, extras_of(findings)
    linked = {*edges["cause"], *edges["effect"], *pairs["var1"], *pairs["var2"]}
    drawn = len(edges) + len(pairs) + len(extras.linked)
    drawn += sum(map(len, extras.factors.values())) - len(extras.by_factors)
    return len(linked.union(*extras.linked, *extras.factors.values())), drawn


def draw_graph(findings: Findings, ax: Target = None, *, force: bool = False, caption: str = "") -> Axes:
    """Draw the graph; or heat maps if it is too large to read, or with `force` too large to lay out."""
    if not (can_be_drawn if force else fits_as_graph)(findings):
        return draw_heatmaps(findings, ax, caption=caption)
    extras, at = extras_of(findings), findings.variables.index
    strokes, remarks = [_stroke(link) for link in links(findings, undetermined=False, factors=False)], []
    for factor, loadings in extras.factors.items():
        sizes = dict.fromkeys(loadings) if factor in extras.rotated else loadings
        strokes += [Stroke(factor, name, LOADS, (False, True), size) for name, size in sizes.items()]
    for a, b in sorted(sorted(map(at, pair)) for pair in extras.linked):
        strokes.append(Stroke(findings.variables[a], findings.variables[b], LINKED, (False, False)))
    # A pair has at most three rows: an edge each way, and a confounder.
    few = len(findings.undetermined) <= 3 * (MOST_UNDETERMINED + len(extras.linked))
    dotted = _dotted([link for link in links(findings) if not (link.found or link.linked)]) if few else []
    if few and len(dotted) <= MOST_UNDETERMINED:
        strokes += dotted
    else:
        other = ", but for the linked pairs" * bool(extras.linked)
        remarks.append(f"{len(findings.undetermined):,} undetermined links are not drawn{other}")
    return _draw(
        findings.tiers,
        findings.variables,
        strokes,
        remarks,
        ax,
        list(extras.factors),
        caption,
        extras.readouts,
    )


def draw_order(findings: Findings, ax: Target = None, *, caption: str = "") -> Axes:
    """Draw findings whose edges are those of a partial order graph."""
    if not fits_as_graph(findings):
        return draw_heatmaps(findings, ax, which="order", caption=caption)
    strokes = [Stroke(link.first, link.second, PRECEDES, (False, True)) for link in links(findings)]
    return _draw(findings.tiers, findings.variables, strokes, [], ax, caption=caption)


def _stroke(link: Link) -> Stroke:
    if link.kind == "confounder":
        style = HIDDEN_UNSIZED if link.size is None else HIDDEN
    else:
        style = CAUSES if link.size is None else LOWERS if link.size < 0 else RAISES
    return Stroke(
        link.first, link.second, style, (link.kind == "confounder", True), link.size, link.by_sparsity
    )


def _dotted(open_links: list[Link]) -> list[Stroke]:
    """One line per pair. It has arrowheads if only one link, an edge or a confounder, is in doubt there."""
    pairs: dict[frozenset[Name], Stroke] = {}
    for link in open_links:
        heads = (False, False) if link.pair in pairs else (link.kind == "confounder", True)
        pairs[link.pair] = Stroke(link.first, link.second, OPEN, heads)
    return list(pairs.values())


def _draw(
    tiers: Sequence[Sequence[Name]],
    variables: Sequence[Name],
    strokes: list[Stroke],
    remarks: list[str],
    target: Target,
    factors: Collection[Name] = (),
    caption: str = "",
    readouts: Collection[Name] = (),
) -> Axes:
    linked = {name for stroke in strokes for name in stroke[:2]}
    names = [name for name in variables if name in linked or len(variables) <= MOST_NODES or not linked]
    if len(names) < len(variables):
        remarks = [*remarks, f"{len(variables) - len(names):,} variables with no link are not drawn"]
    if readouts := set(names).intersection(readouts):
        remarks = [*remarks, "white box: a readout, whose effects are not tested"]
    level = {name: depth for depth, members in enumerate(tiers) for name in members}
    names += factors
    level |= dict.fromkeys(factors, -1)
    at = {name: i for i, name in enumerate(names)}
    texts = [wrapped(name) for name in names]
    sizes = np.array([np.maximum(_extent(text, NAME_SIZE) + np.array([18, 12]), (36, 26)) for text in texts])
    ends = np.array([(at[stroke.first], at[stroke.second]) for stroke in strokes], int).reshape(-1, 2)
    is_edge = np.array([stroke.style.dashes == "solid" for stroke in strokes], bool)
    layout = arrange(
        _columns(np.array([level.get(name, 0) for name in names]), ends[is_edge]),
        sizes,
        ends,
        np.array([stroke.heads[0] for stroke in strokes], bool),
        np.array([stroke.style.weight for stroke in strokes]),
    )
    numbers = {k: number(stroke.size) for k, stroke in enumerate(strokes) if stroke.size is not None}
    spots = label_spots(layout, sizes, {k: _extent(text, NUMBER_SIZE) + 2 for k, text in numbers.items()})
    corners = np.vstack([layout.centres - sizes / 2, layout.centres + sizes / 2, *layout.curves])
    handles = _legend(strokes, remarks)
    ax, scale = _frame(target, corners.min(0) - MARGIN, corners.max(0) + MARGIN, handles, caption)
    for stroke, curve in zip(strokes, layout.curves, strict=True):
        _draw_stroke(ax, stroke, curve, scale)
    centred: dict[str, Any] = {"ha": "center", "va": "center_baseline", **PLAIN}
    for k, text in numbers.items():
        backing = {"boxstyle": "round,pad=0.16", "facecolor": "white", "edgecolor": "none"}
        ax.text(
            spots[k][0],
            spots[k][1],
            text,
            size=NUMBER_SIZE * scale,
            color=strokes[k].style.colour,
            bbox=backing,
            zorder=4,
            **centred,
        )
    for name, text, centre, size in zip(names, texts, layout.centres, sizes, strict=True):
        box = FancyBboxPatch(
            centre - size / 2, size[0], size[1], boxstyle="round,pad=0,rounding_size=6", zorder=5
        )
        box.set(facecolor="#DDE3EA" if readouts else "#F3F5F8", edgecolor="#52606D", linewidth=scale)
        if name in factors:
            box.set(facecolor="white", edgecolor=CONFOUNDER, linestyle="dashed")
        elif name in readouts:
            box.set(facecolor="white", edgecolor=MUTED)
        ax.add_patch(box)
        ax.text(
            centre[0],
            centre[1],
            text,
            size=NAME_SIZE * scale,
            color=INK,
            zorder=6,
            **{**centred, "va": "center"},
        )
    return ax


def _columns(tier: Ints, edges: Ints) -> Ints:
    """The tiers numbered from 0. One that holds a loop is opened out, so that its edges have room."""
    inside = np.zeros((len(tier), len(tier)), bool)
    inside[edges[:, 1], edges[:, 0]] = tier[edges[:, 0]] == tier[edges[:, 1]]
    outflow = inside.sum(0) - inside.sum(1)
    opened = order.tiers(inside & ~order.break_loops(inside, outflow - outflow[:, None]))
    return np.unique(tier * len(tier) + opened, return_inverse=True)[1]


def _extent(text: str, size: float) -> Floats:
    font, lines = FontProperties(size=size), text.split("\n")
    width = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return np.array([width, 1.2 * size * len(lines)])


def _legend(strokes: list[Stroke], remarks: list[str]) -> list[Line2D]:
    present = {stroke.style for stroke in strokes}
    handles = [
        Line2D(
            [],
            [],
            color=style.colour,
            linestyle=style.dashes,
            linewidth=max(style.width, 1.5),
            label=style.legend,
        )
        for style in STYLES
        if style in present
    ]
    if any(stroke.hollow for stroke in strokes):
        handles.append(Line2D([], [], color=INK, linestyle="none", marker=">", mfc="white", label=HOLLOW))
    return handles + [Line2D([], [], linestyle="none", label=remark) for remark in remarks]


def _frame(
    target: Target, low: Floats, high: Floats, handles: list[Line2D], caption: str
) -> tuple[Axes, float]:
    """Axes that show this box over a legend and a caption, and the size on paper of a point of the layout."""
    widths = [_extent(str(handle.get_label()), LEGEND_SIZE)[0] + 5.2 * LEGEND_SIZE for handle in handles]
    widest = max(widths, default=1)
    room = max(high[0] - low[0], widest + 2 * MARGIN, NARROWEST_CAPTION * bool(caption))
    columns = len(handles) if sum(widths) <= room else int(room // widest)
    slack = np.array([(room - (high[0] - low[0])) / 2, 0])
    below = np.array([0.0, LEGEND_ROW * np.ceil(len(handles) / columns) + 8 if handles else 0])
    caption = textwrap.fill(caption, int((room - 2 * MARGIN) / (LETTER_WIDTH * LEGEND_SIZE)))
    foot = _extent(caption, LEGEND_SIZE)[1] + 8 if caption else 0
    below[1] += foot
    low, high = low - slack - below, high + slack
    ax = axes_for(target, tuple((high - low) / 72), layout=None)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    scale = ax.bbox.width * 72 / ax.figure.dpi / (high[0] - low[0])
    if caption:
        middle = (low[0] + high[0]) / 2
        ax.text(
            middle,
            low[1] + foot,
            caption,
            size=LEGEND_SIZE * scale,
            color=INK,
            ha="center",
            va="top",
            **PLAIN,
        )
    if handles:
        ax.legend(
            handles=handles,
            loc="lower center",
            bbox_to_anchor=(0.5, foot / (high[1] - low[1])),
            ncols=columns,
            frameon=False,
            fontsize=LEGEND_SIZE * scale,
            handlelength=2.4,
            labelcolor=INK,
        )
    return ax, scale


def _draw_stroke(ax: Axes, stroke: Stroke, curve: Floats, scale: float) -> None:
    colour, inset = stroke.style.colour, 3  # the points of the curve that an arrowhead covers
    width = 0.8 + 1.7 * abs(stroke.size or 0) if stroke.style is HIDDEN else stroke.style.width
    line = curve[inset * stroke.heads[0] : len(curve) - inset * stroke.heads[1]]
    ax.plot(
        *line.T,
        color=colour,
        linestyle=stroke.style.dashes,
        linewidth=width * scale,
        zorder=2 + stroke.style.weight,
        snap=False,
    )
    for has_head, points in zip(stroke.heads, (curve, curve[::-1]), strict=True):
        if has_head:
            back = points[min(inset + 1, len(points) - 1)] - points[0]
            back *= HEAD * (0.75 if stroke.style is OPEN else 1) / np.hypot(*back)
            side = 0.36 * np.array([-back[1], back[0]])
            corners = points[0] + np.array([[0, 0], back + side, back - side])
            fill, rim = ("white", colour) if stroke.hollow else (colour, "none")
            ax.add_patch(Polygon(corners, facecolor=fill, edgecolor=rim, linewidth=scale, zorder=3.5))
