"""The pictures of `Result.plot`, by name."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import pandas as pd
from matplotlib.axes import Axes

from ...study.names import listed
from ..findings import Tables
from ..flaws import flaws_in_brief
from ..prose import counted
from ..screen_guides import is_large, is_screen
from ..strongest import strongest_part
from ..tables import effects_table
from .canvas import Target, axes_for, say_nothing_to_show
from .estimates import draw_estimates, draw_tests
from .fonts import fonts_for
from .graph import can_be_drawn, draw_graph, draw_order, fits_as_graph
from .heatmaps import draw_heatmaps
from .screens import draw_guides, draw_links, draw_responses

if TYPE_CHECKING:
    from ..result import Result

# Where so few edges could be tested, as in an instrument study, those not found are of interest too.
FEW_TESTED = 12
# The most variables and links in the strongest part of a graph.
PART = (24, 32)


def effects_worth_showing(result: "Result") -> pd.DataFrame:
    edges = result.estimate.edges
    if _by_parts(result):
        return result.edges
    return effects_table(
        edges, result.setup, edges.found | edges.tested if edges.tested.sum() <= FEW_TESTED else edges.found
    )


def _caption(result: "Result", *first: str) -> str:
    """What a picture of the links cannot show."""
    sentences = list(first)
    if totals := len(result.total_only):
        sentences.append(
            f"Found, but not drawn: {counted(totals, 'total effect')} that may or may not be direct."
        )
    return " ".join(sentences + flaws_in_brief(result))


def _by_parts(result: "Result") -> bool:
    """Whether pictures show the part that has findings, since there is no room for all pairs."""
    return is_large(result) or result.method == "screen"


def _has_links(result: "Result") -> bool:
    return bool(len(result.edges) or len(result.confounders) or result.extras.linked)


def main_picture(result: "Result") -> Literal["graph", "heatmap", "total_effects", "responses", "nothing"]:
    """What ``"auto"`` shows. It is never a heat map without a finding."""
    if _has_links(result):
        return "graph" if _by_parts(result) or is_screen(result) or fits_as_graph(result) else "heatmap"
    if not _by_parts(result) and fits_as_graph(result):
        return "graph"
    if len(result.total_found):
        return "total_effects"
    return (
        "responses" if is_screen(result) and result.details.responses and len(result.responses) else "nothing"
    )


def _auto(result: "Result", ax: Target) -> Axes:
    match main_picture(result):
        case "graph":
            return _graph(result, ax, fits_as_graph)
        case "total_effects":
            return draw_estimates(result.total_found, ax, what="total effect", alpha=result.setup.alpha)
        case "nothing":
            return _nothing(result, ax)
        case kind:
            return KINDS[kind](result, ax)


def _nothing(result: "Result", ax: Target) -> Axes:
    sentence = f"No direct effect or confounded pair was found among {len(result.variables):,} variables."
    if open_ := sum(result.n_undetermined):
        sentence += f"\nUndetermined: {counted(open_, 'link')}."
    return say_nothing_to_show(axes_for(ax, (6.5, 1.2)), sentence)


def _graph(result: "Result", ax: Target, has_room: Callable[["Result"], bool] = can_be_drawn) -> Axes:
    """The whole graph if there is room for it, and otherwise its strongest part."""
    if not _by_parts(result) and has_room(result):
        return draw_graph(result, ax, force=True, caption=_caption(result))
    if not _has_links(result):
        return _nothing(result, ax)
    part = strongest_part(result, *PART)
    counts = [
        f"{len(shown):,} of {counted(len(found), noun)}"
        for shown, found, noun in (
            (part.edges, result.edges, "direct effect"),
            (part.confounders, result.confounders, "confounded pair"),
        )
        if len(found)
    ]
    sentences = [
        f"The strongest part: {len(part.variables)} of {counted(len(result.variables), 'variable')}, with "
        f"every link found among them{' (' + ' and '.join(counts) + ')' if counts else ''}."
    ]
    if open_ := sum(result.n_undetermined):
        sentences.append(f"Undetermined in the whole study: {counted(open_, 'link')}.")
    return draw_graph(part, ax, force=True, caption=_caption(result, *sentences))


def _heatmap(result: "Result", ax: Target, which: Literal["both", "edges", "confounders"]) -> Axes:
    if _by_parts(result):
        return draw_links(result, ax, which)
    return draw_heatmaps(result, ax, which=which, caption=_caption(result) if which == "both" else "")


def _pog(result: "Result", ax: Target) -> Axes:
    names, graph, caption = result.variables, result.pog, ""
    if _by_parts(result):
        if not len(result.edges):
            return say_nothing_to_show(axes_for(ax, (6.5, 1.2)), "No direct effect was found.")
        names = tuple(strongest_part(result, *PART).variables)
        graph, caption = graph.subgraph(names), f"The {len(names)} variables of the graph's strongest part."
    arrows = pd.DataFrame(list(graph.edges), columns=["cause", "effect"], dtype=object)
    nothing = pd.DataFrame(columns=["kind", "var1", "var2"])
    return draw_order(Tables(names, result.tiers, arrows, nothing, nothing), ax, caption=caption)


def _estimates(result: "Result", ax: Target) -> Axes:
    return draw_estimates(effects_worth_showing(result), ax, what="direct effect", alpha=result.setup.alpha)


def _total_effects(result: "Result", ax: Target) -> Axes:
    table = result.total_found if is_large(result) else result.total_effects
    return draw_estimates(table, ax, what="total effect", alpha=result.setup.alpha)


KINDS: dict[str, Callable[["Result", Target], Axes]] = {
    "auto": _auto,
    "graph": _graph,
    "pog": _pog,
    "estimates": _estimates,
    "total_effects": _total_effects,
    "tests": lambda result, ax: draw_tests(result.tests, ax, stage="edge"),
    "confounder_tests": lambda result, ax: draw_tests(result.tests, ax, stage="confounder"),
    "heatmap": partial(_heatmap, which="both"),
    "edge_heatmap": partial(_heatmap, which="edges"),
    "confounder_heatmap": partial(_heatmap, which="confounders"),
    "guides": draw_guides,
    "responses": draw_responses,
}


def plot(result: "Result", kind: str, ax: Target) -> Axes:
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"There is no plot {kind!r}. The kinds are {listed(KINDS, len(KINDS))}.")
    with fonts_for([*result.variables, *(sample.name for sample in result.setup.labels.experiments)]):
        return KINDS[kind](result, ax)
