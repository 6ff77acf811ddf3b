"""`latentcd discover`: from files to findings."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import GroupedHelp, fit_options, study_options
from .output import json_option, on_terminal, out_option, print_json, write_folder

if TYPE_CHECKING:
    from ..results.result import Result
    from ..study.loaded import LoadedStudy

TABLES = ("edges", "confounders", "undetermined", "total_effects", "tests")
FILES = ("report.html", "graph.png", *(f"{table}.csv" for table in TABLES), "result.json")


@click.command(cls=GroupedHelp, short_help="Find the direct effects and hidden causes in a study.")
@study_options
@fit_options
@json_option
@out_option("Write report.html, graph.png, the tables as CSV and result.json to this folder.")
def discover(study: "LoadedStudy", as_json: bool, out: Path | None, **fitting: Any) -> None:
    """Find the direct effects among a study's variables, and the pairs that share a hidden cause.

    FILES are CSV, TSV, Excel, Parquet, Stata or AnnData files, a TOML design file that names them, or both.

    \b
    One table, with labels such as ctrl, A and A+B in the column "target":
      latentcd discover data.csv --condition target --baseline ctrl --kind shifted
    A file or a sheet for each condition, labelled by its name:
      latentcd discover plates/*.csv --baseline dmso --map u0126=mek --kind shifted
    An instrument study:
      latentcd discover mroz.dta --instrument motheduc=educ \\
          --variables educ,lwage --controls exper,expersq
    The same settings kept in a design file, and a report to read:
      latentcd discover study.toml --out results

    \b
    There is no default --kind, as each gives wrong answers on the others' data:
      randomized  the target was set from outside, to values that vary
      clamped     it was held at one value, as in a knock-out
      shifted     its mechanism was changed, as by a knock-down or a drug
    """
    from .. import discovery
    from ..results.writing import refuse_to_replace

    if out is not None:
        refuse_to_replace([out / name for name in FILES], study.inputs)
    result = discovery.discover(study, progress=on_terminal(), **fitting)
    if out is not None:
        write_folder(out, _contents(result), inputs=study.inputs)
    if as_json:
        print_json(_as_object(result))
    else:
        click.echo(result.summary())


def _as_object(result: "Result") -> dict[str, Any]:
    from dataclasses import asdict

    return {
        "method": result.method,
        "alpha": result.setup.alpha,
        "variables": result.variables,
        "tiers": result.tiers,
        "experiments": [asdict(sample) for sample in result.setup.labels.experiments],
        "edges": result.edges,
        "confounders": result.confounders,
        "undetermined": result.undetermined,
        "notes": [*result.estimate.notes, *result.setup.notes],
    }


def _contents(result: "Result") -> dict[str, Any]:
    import io

    from matplotlib.figure import Figure

    from ..results import report, storage

    figure, picture = Figure(), io.BytesIO()
    result.plot(ax=figure)
    figure.savefig(picture, format="png", dpi=150)
    tables = [getattr(result, table) for table in TABLES]
    return dict(
        zip(
            FILES, [report.as_html(result), picture.getvalue(), *tables, storage.as_json(result)], strict=True
        )
    )
