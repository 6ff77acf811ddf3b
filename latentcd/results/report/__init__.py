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

from ..plots.graph import fits_as_graph
from ..plots.kinds import effects_worth_showing, plot, shows_only_totals
from ..prose import counted
from ..summary import DOES_NOT_FIT, check_sections, design_section, flaw_sections, headlines
from ..unsettled import describe_gaps, suggest_experiment

if TYPE_CHECKING:
    from ..result import Result

MOST_SENTENCES = 25
MOST_ROWS = 500
# Past this many variables the tables of all pairs are not worth building for the few rows that are shown.
MOST_FOR_ALL_PAIRS = 150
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
    all_pairs, small = (len(result.variables) <= most for most in (MOST_FOR_ALL_PAIRS, MOST_FOR_SEARCHES))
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
        as_graph=fits_as_graph(result),
        only_totals=shows_only_totals(result),
        all_pairs=all_pairs,
        edges=_most_significant(result.edges),
        missed=[
            row for row in effects_worth_showing(result).itertuples() if (row.cause, row.effect) not in found
        ],
        confounders=_most_significant(result.confounders),
        gaps=describe_gaps(result.estimate, result.variables),
        totals=_most_significant(result.total_only),
        causes=[cause for cause in result.hidden_causes() if len(cause.variables) > 2] if small else [],
        advice=_advice(result, small),
    )


def _most_significant(table: pd.DataFrame) -> list[Any]:
    return list(table.loc[table.nsmallest(MOST_SENTENCES, "p_value").index.sort_values()].itertuples())


def _advice(result: "Result", small: bool) -> str:
    """The planner's next experiment, or the quick count where planning would take long."""
    if small and len(result.undetermined) and (planned := result.next_experiment()):
        return str(planned)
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
        round((120 if kind == "graph" else 100) * figure.get_figwidth()),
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
