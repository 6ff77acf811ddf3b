"""The pictures of `Result.plot`, by name."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes

from ...study.names import listed
from ..findings import Tables
from ..flaws import flaws_in_brief
from ..prose import counted
from ..tables import effects_table
from .canvas import Target
from .estimates import draw_estimates, draw_tests
from .graph import draw_graph, draw_order, fits_as_graph
from .heatmaps import draw_heatmaps

if TYPE_CHECKING:
    from ..result import Result

# Where so few edges could be tested, as in an instrument study, those not found are of interest too.
FEW_TESTED = 12


def effects_worth_showing(result: "Result") -> pd.DataFrame:
    edges = result.estimate.edges
    return effects_table(
        edges, result.setup, edges.found | edges.tested if edges.tested.sum() <= FEW_TESTED else edges.found
    )


def _captioned(draw: Callable[..., Axes], result: "Result", ax: Target, **options: Any) -> Axes:
    """Draw with a caption on what the picture cannot show."""
    sentences = []
    if totals := len(result.total_only):
        sentences.append(
            f"Found, but not drawn: {counted(totals, 'total effect')} that may or may not be direct."
        )
    return draw(result, ax, caption=" ".join(sentences + flaws_in_brief(result)), **options)


def shows_only_totals(result: "Result") -> bool:
    """Whether heat maps would show nothing but what is undetermined, although total effects were found."""
    found = len(result.edges) or len(result.confounders) or result.extras.linked
    return not found and not fits_as_graph(result) and len(result.total_only) > 0


def _auto(result: "Result", ax: Target) -> Axes:
    if shows_only_totals(result):
        return draw_estimates(result.total_only, ax, what="total effect", alpha=result.setup.alpha)
    return _captioned(draw_graph, result, ax)


def _pog(result: "Result", ax: Target) -> Axes:
    arrows = pd.DataFrame(list(result.pog.edges), columns=["cause", "effect"], dtype=object)
    nothing = pd.DataFrame(columns=["kind", "var1", "var2"])
    return draw_order(Tables(result.variables, result.tiers, arrows, nothing, nothing), ax)


def _estimates(result: "Result", ax: Target) -> Axes:
    return draw_estimates(effects_worth_showing(result), ax, what="direct effect", alpha=result.setup.alpha)


def _total_effects(result: "Result", ax: Target) -> Axes:
    return draw_estimates(result.total_effects, ax, what="total effect", alpha=result.setup.alpha)


KINDS: dict[str, Callable[["Result", Target], Axes]] = {
    "auto": _auto,
    "graph": partial(_captioned, draw_graph, force=True),
    "pog": _pog,
    "estimates": _estimates,
    "total_effects": _total_effects,
    "tests": lambda result, ax: draw_tests(result.tests, ax, stage="edge"),
    "confounder_tests": lambda result, ax: draw_tests(result.tests, ax, stage="confounder"),
    "heatmap": partial(_captioned, draw_heatmaps),
    "edge_heatmap": partial(draw_heatmaps, which="edges"),
    "confounder_heatmap": partial(draw_heatmaps, which="confounders"),
}


def plot(result: "Result", kind: str, ax: Target) -> Axes:
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"There is no plot {kind!r}. The kinds are {listed(KINDS, len(KINDS))}.")
    return KINDS[kind](result, ax)
