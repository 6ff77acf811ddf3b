"""The options of `latentcd discover` that ask about one equation or one pair, and their answers."""

import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..results.result import Result

Pair = tuple[str, str]
FILES = ("equation.csv", "equation.tex", "effects.csv", "sensitivity.csv", "sensitivity.png")
NUMBERS = ["estimate", "std_error", "ci_low", "ci_high", "p_value"]


def analysis_options(command: Any) -> Any:
    """Add the options that the command gets as `equation`, `effect` and `sensitivity`."""
    options = {
        "--equation": ("Y", 1, "Show the first stage, reduced form, OLS and IV fit of Y side by side."),
        "--effect": ("A B", 2, "Show the total, direct and indirect effect of A on B."),
        "--sensitivity": ("A B", 2, "Show how far an assumption may fail before the effect of A on B does."),
    }
    for name, (metavar, nargs, help) in reversed(options.items()):
        command = click.option(name, metavar=metavar, nargs=nargs, help=help)(command)
    return command


@dataclass
class Answers:
    """What was asked for: as `text` to print, as `tables` by name, and as `further` files by name."""

    text: list[str] = field(default_factory=list)
    tables: dict[str, Any] = field(default_factory=dict)
    further: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, result: "Result", equation: str | None, effect: Pair | None, sensitivity: Pair | None
    ) -> "Answers":
        answers = cls()
        if equation is not None:
            table = result.equation(equation)
            answers.text.append(repr(table))
            answers.tables["equation"], answers.further["equation.tex"] = table.reset_index(), table.to_latex
        if effect:
            table = answers.tables["effects"] = _effects(result, *effect)
            shown = table.to_string(index=False, float_format="{:.4g}".format, na_rep="")
            answers.text.append(f"Effects of {effect[0]!r} on {effect[1]!r}\n{shown}")
        if sensitivity:
            curve = result.sensitivity(*sensitivity)
            answers.text.append(repr(curve))
            answers.tables["sensitivity"] = curve.table
            answers.further["sensitivity.png"] = lambda: picture(curve)
        return answers


def _effects(result: "Result", cause: str, effect: str) -> Any:
    """A row for each kind of effect. One that is undetermined has the reason in the place of its decision."""
    import pandas as pd

    result.pair(cause, effect)
    rows = []
    for kind in ("total", "direct", "indirect"):
        try:
            rows.append(vars(result.effect(cause, effect, kind)))
        except ValueError as reason:
            rows.append({"kind": kind, "decision": str(reason)})
    return pd.DataFrame(rows, columns=["kind", *NUMBERS, "decision"])


def picture(drawn: Any) -> bytes:
    """The plot of a result or a sensitivity analysis, as a PNG file."""
    from matplotlib.figure import Figure

    figure, content = Figure(), io.BytesIO()
    drawn.plot(ax=figure)
    figure.savefig(content, format="png", dpi=150)
    return content.getvalue()
