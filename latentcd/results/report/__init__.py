"""A result as one HTML page that needs no other file, no script and no network."""

import base64
import io
import math
import warnings
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..gaps import describe_groups
from ..plots.kinds import effects_worth_showing, main_picture, plot
from ..prose import counted
from ..screen_guides import could_test, is_large, is_screen
from ..screen_summary import beyond_edges, guide_sections, response_sections
from ..strongest import strongest
from ..summary import DOES_NOT_FIT, check_sections, design_section, flaw_sections, headlines
from ..unsettled import describe_gaps, suggest_experiment

if TYPE_CHECKING:
    from ..result import Result

MOST_SENTENCES, MOST_IN_A_SCREEN = 25, 12
MOST_ROWS = 500
# Past this many, grouping the confounders and planning the next experiment would hold the page up.
MOST_FOR_SEARCHES = 30


class Picture(NamedTuple):
    source: str
    width: int


def as_html(result: "Result", title: str | None = None) -> str:
    """The page. Every name in it is escaped, and the pictures are embedded as images."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": _number, "counted": counted}
    pages.globals |= {"picture": lambda kind: _picture(result, kind), "most_rows": MOST_ROWS}
    sections = check_sections(result)
    large, screen = is_large(result), is_screen(result)
    small = len(result.variables) <= MOST_FOR_SEARCHES and not large and result.method != "screen"
    all_totals = beyond_edges(result) if screen else result.total_only
    if screen:
        edges, totals = (strongest(result, each, MOST_IN_A_SCREEN) for each in (result.edges, all_totals))
        pairs = result.confounders.head(MOST_IN_A_SCREEN)
    else:
        edges, totals, pairs = map(_most_significant, (result.edges, result.total_only, result.confounders))
    grouped = large or result.method == "screen"
    found = set(zip(result.edges["cause"], result.edges["effect"], strict=True))
    return pages.get_template("page.html").render(
        result=result,
        title=title or "Causes and hidden causes",
        version=version("latentcd"),
        level=f"{100 * (1 - result.setup.alpha):g}%",
        rows=sum(sample.used for sample in result.setup.labels.experiments),
        design=design_section(result),
        caveats=headlines(result)[1:],
        flaws=flaw_sections(result),
        alarm=sections[0] if sections[0].title == DOES_NOT_FIT else None,
        checks=sections,
        screen=screen,
        guides=guide_sections(result) if screen else [],
        responses=response_sections(result) if screen else [],
        main_picture=main_picture(result),
        all_pairs=not large,
        edges=list(edges.itertuples()),
        missed=[
            row for row in effects_worth_showing(result).itertuples() if (row.cause, row.effect) not in found
        ],
        confounders=list(pairs.itertuples()),
        gaps=(
            describe_groups(result.blocks, result.variables)
            if grouped
            else describe_gaps(result.estimate, result.variables)
        ),
        grouped=grouped,
        totals=list(totals.itertuples()),
        all_totals=all_totals,
        tested={kind: could_test(result, kind) for kind in ("edges", "confounders")},
        causes=[cause for cause in result.hidden_causes() if len(cause.variables) > 2] if small else [],
        advice=_advice(result, small),
    )


def _most_significant(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[table.nsmallest(MOST_SENTENCES, "p_value").index.sort_values()]


def _advice(result: "Result", small: bool) -> str:
    """The planner's next experiment, or the quick count where planning would take long."""
    if small and len(result.undetermined) and (planned := result.next_experiment()):
        return str(planned)
    if result.method == "screen":
        return ""
    return suggest_experiment(result.estimate, result.setup.design, result.variables)


def _picture(result: "Result", kind: str) -> Picture:
    figure, image = Figure(), io.BytesIO()
    # Text stays text, so the browser finds a font for the letters that matplotlib's lacks.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": kind}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        plot(result, kind, figure)
        figure.savefig(
            image, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    encoded = base64.b64encode(image.getvalue()).decode()
    return Picture(
        f"data:image/svg+xml;base64,{encoded}",
        round((120 if kind in ("graph", "auto") else 100) * figure.get_figwidth()),
    )


def _number(value: Any, column: str = "") -> str:
    """A cell as text: numbers to three digits, and counts in full."""
    if value is None or not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    if math.isnan(value := float(value)):
        return ""
    if column.endswith("_value") and value < 1e-15:
        return "< 1e-15"
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:#.3g}".rstrip(".").replace("inf", "∞")
    return "\u2212" + text[1:] if text.startswith("-") else text
