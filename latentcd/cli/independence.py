"""`latentcd independence`: the search by tests of independence."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import GroupedHelp, study_options
from .output import as_json_text, check_folder, json_option, on_terminal, out_option, print_json, write_folder

if TYPE_CHECKING:
    from ..study.loaded import LoadedStudy

TEXTS = ("result.json", "summary.txt", "graph.dot")
TABLES = ("edges", "undetermined", "conflicts", "confounding", "tests")


def _choice(flag: str, words: list[str], help: str) -> Any:
    return click.option(flag, type=click.Choice(words), default=words[0], metavar="NAME", help=help)


@click.command(cls=GroupedHelp, short_help="Find the graph by independence tests, assuming no confounders.")
@study_options
@_choice("--search", ["pc", "cpc", "ges"], "The search in each experiment: pc, the default, cpc or ges.")
@_choice(
    "--test",
    ["auto", "fisher-z", "chi-square"],
    "fisher-z or chi-square. Default: chi-square if every column holds just two values.",
)
@click.option("--alpha", default=0.01, show_default=True, metavar="LEVEL", help="The level of each test.")
@_choice(
    "--combine",
    ["pooled", "intersection", "posthoc", "online"],
    "pooled, the default, settles conflicts by larger tests. intersection, posthoc and online do not.",
)
@click.option("--max-given", type=int, metavar="N", help="The largest conditioning set that PC tries.")
@click.option(
    "--check-confounders/--no-check-confounders",
    default=True,
    help="Whether to test linear data for hidden causes as well. Default: yes.",
)
@json_option
@out_option("Write the tables, the summary and the graph to this folder.")
def independence(study: "LoadedStudy", as_json: bool, out: Path | None, **options: Any) -> None:
    """Find the graph in FILES by tests of independence, assuming that there are no confounders.

    This needs fewer experiments than `latentcd discover` and allows categorical data, but gives no effect
    sizes. While the graph is not known, it names the variables to randomize next.

    \b
      latentcd independence data.csv --condition arm --baseline ctrl --kind randomized
    """
    from ..independence import discover

    if out is not None:
        check_folder(out, [*(f"{name}.csv" for name in TABLES), *TEXTS], inputs=study.inputs)
    result = discover(study, progress=on_terminal(), **options)
    for note in study.notes:
        click.echo(note, err=True)
    tables = {name: getattr(result, name) for name in TABLES} if as_json or out else {}
    known = result.graph.is_known
    content = {
        "variables": result.variables,
        "known": known,
        "next_targets": None if known else result.next_targets(),
        **tables,
    }
    if out is not None:
        files = {f"{name}.csv": table for name, table in tables.items()}
        texts = dict(zip(TEXTS, (as_json_text(content), f"{result}\n", result.to_dot()), strict=True))
        write_folder(out, files | texts, inputs=study.inputs)
    if as_json:
        print_json(content)
    else:
        click.echo(result.summary())
