"""`latentcd discover`: from files to findings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import analyses
from .options import GroupedHelp, fit_options, study_options
from .output import check_folder, json_option, on_terminal, out_option, print_json, write_folder

if TYPE_CHECKING:
    from ..results.result import Result
    from ..study.loaded import LoadedStudy

# The tables of ``--out`` and ``--json``. Not every result has them all.
TABLES = (
    "edges", "confounders", "undetermined", "checks", "total_only", "reliability", "total_effects", "tests",
    "targets", "links", "outliers", "responses", "perturbations",
)  # fmt: skip
FILES = ("report.html", "graph.png", *(f"{table}.csv" for table in TABLES), "result.json", *analyses.FILES)


@click.command(cls=GroupedHelp, short_help="Find the direct effects and hidden causes in a study.")
@study_options
@fit_options
@analyses.analysis_options
@json_option
@out_option("Write report.html, graph.png, the tables as CSV and result.json to this folder.")
@click.option(
    "--all-pairs",
    is_flag=True,
    help="Give every pair in the tables and result.json of a large study too, and not only the findings.",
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
    from ..results.screen_guides import is_large

    asked = {key: fitting.pop(key) for key in ("equation", "effect", "sensitivity")}
    if out is not None:
        check_folder(out, FILES, inputs=study.inputs)
    result = discovery.discover(study, progress=on_terminal(), **fitting)
    all_pairs = all_pairs or not is_large(result)
    answers = analyses.Answers.of(result, **asked)
    tables = table_makers(result, all_pairs) | {name: table.copy for name, table in answers.tables.items()}
    if out is not None:
        writers = file_makers(result, tables, all_pairs) | answers.further
        shown = tqdm(writers.items(), desc="Writing", disable=not on_terminal(), leave=False)
        write_folder(out, {name: write() for name, write in shown}, inputs=study.inputs)
    if not all_pairs and (out or as_json):
        click.echo(
            "This study is large, so the tables hold its findings. --all-pairs gives every pair.", err=True
        )
    if as_json:
        print_json({**_overview(result), **{name: make() for name, make in tables.items()}})
    else:
        click.echo("\n\n".join([result.summary(), *answers.text]))


def file_makers(
    result: "Result", tables: dict[str, Callable[[], Any]], all_pairs: bool
) -> dict[str, Callable[[], Any]]:
    """How to make each file of ``--out``."""
    from ..results.storage import as_json

    return {
        "report.html": lambda: _report(result),
        "graph.png": lambda: analyses.picture(result),
        **{f"{name}.csv": make for name, make in tables.items()},
        "result.json": lambda: as_json(result, all_pairs=all_pairs),
    }


def table_makers(result: "Result", all_pairs: bool) -> dict[str, Callable[[], Any]]:
    """How to make each table that this result has. Without `all_pairs`, none has a row for every pair."""
    makers = {name: partial(getattr, result, name) for name in TABLES}
    tables: dict[str, Callable[[], Any]] = {**makers, "reliability": result.reliability.reset_index}
    if not all_pairs:
        tables |= {
            "undetermined": lambda: result.gaps,
            "total_effects": lambda: result.total_found,
            "links": result.likely_links,
        }
    posterior, responses = result.estimate.posterior is not None, result.details.responses is not None
    present = {
        "tests": all_pairs,
        "targets": posterior,
        "links": posterior,
        "outliers": result.method == "joint",
        "responses": responses,
        "perturbations": responses,
    }
    return {name: make for name, make in tables.items() if present.get(name, True)}


def _overview(result: "Result") -> dict[str, Any]:
    return {
        "method": result.method,
        "alpha": result.setup.alpha,
        "variables": result.variables,
        "readouts": result.readouts,
        "tiers": result.tiers,
        "experiments": [vars(sample) for sample in result.setup.labels.experiments],
        "notes": [*result.estimate.notes, *result.setup.notes],
    }


def _report(result: "Result") -> str:
    from ..results.report import as_html

    return as_html(result)
