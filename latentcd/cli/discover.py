"""`latentcd discover`: from files to findings."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import GroupedHelp, fit_options, study_options
from .output import check_folder, json_option, on_terminal, out_option, print_json, write_folder

if TYPE_CHECKING:
    from ..results.result import Result
    from ..study.loaded import LoadedStudy

TABLES = ("edges", "confounders", "undetermined", "checks", "total_only", "reliability")
# Only the likelihood gives these.
JOINT_TABLES = ("targets", "links", "outliers")
# These have a row for every pair. At 1,000 variables they, and result.json, take 500 MB.
PAIR_TABLES = ("total_effects", "tests")
MOST_FOR_ALL_PAIRS = 150


@click.command(cls=GroupedHelp, short_help="Find the direct effects and hidden causes in a study.")
@study_options
@fit_options
@json_option
@out_option("Write report.html, graph.png, the tables as CSV and result.json to this folder.")
@click.option(
    "--all-pairs",
    is_flag=True,
    help=f"Give the total effects, the tests and result.json past {MOST_FOR_ALL_PAIRS} variables too.",
)
def discover(study: "LoadedStudy", as_json: bool, out: Path | None, all_pairs: bool, **fitting: Any) -> None:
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
    from tqdm import tqdm

    from .. import discovery

    all_pairs = all_pairs or len(study.variables) <= MOST_FOR_ALL_PAIRS
    tables = (*TABLES, *(PAIR_TABLES if all_pairs else ()))
    if out is not None:
        check_folder(out, _writers((*tables, *JOINT_TABLES), all_pairs), inputs=study.inputs)
    result = discovery.discover(study, progress=on_terminal(), **fitting)
    if result.estimate.posterior is not None:
        tables += JOINT_TABLES
    if out is not None:
        writers = _writers(tables, all_pairs)
        shown = tqdm(writers.items(), desc="Writing", disable=not on_terminal(), leave=False)
        write_folder(out, {name: write(result) for name, write in shown}, inputs=study.inputs)
    if not all_pairs and (out or as_json):
        click.echo("The total effects, tests and result.json are large, and need --all-pairs.", err=True)
    if as_json:
        print_json({**_overview(result), **{table: _table(table, result) for table in tables}})
    else:
        click.echo(result.summary())


def _writers(tables: tuple[str, ...], saved: bool) -> dict[str, Callable[["Result"], Any]]:
    """How to make each file of ``--out``."""
    writers: dict[str, Callable[[Result], Any]] = {"report.html": _report, "graph.png": _picture}
    writers |= {f"{table}.csv": partial(_table, table) for table in tables}
    return writers | ({"result.json": _saved} if saved else {})


def _table(name: str, result: "Result") -> Any:
    return result.reliability.reset_index() if name == "reliability" else getattr(result, name)


def _overview(result: "Result") -> dict[str, Any]:
    return {
        "method": result.method,
        "alpha": result.setup.alpha,
        "variables": result.variables,
        "tiers": result.tiers,
        "experiments": [vars(sample) for sample in result.setup.labels.experiments],
        "notes": [*result.estimate.notes, *result.setup.notes],
    }


def _report(result: "Result") -> str:
    from ..results.report import as_html

    return as_html(result)


def _saved(result: "Result") -> str:
    from ..results.storage import as_json

    return as_json(result)


def _picture(result: "Result") -> bytes:
    from matplotlib.figure import Figure

    figure, picture = Figure(), io.BytesIO()
    result.plot(ax=figure)
    figure.savefig(picture, format="png", dpi=150)
    return picture.getvalue()
