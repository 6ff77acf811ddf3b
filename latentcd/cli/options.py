"""The options that say how to read a study and how to fit it, for any command that does either."""

import csv
import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from .output import on_terminal

Command = Callable[..., Any]
TARGET_KINDS = ("randomized", "clamped", "shifted")


def _split(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes, as in CSV."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])] or [""]


def names(ctx: click.Context, option: click.Parameter, value: str | Sequence[str] | None) -> list[str] | None:
    """A callback for comma-separated names, given once or several times."""
    texts = [value] if isinstance(value, str) else value or ()
    return [name for text in texts for name in _split(text)] or None


def _groups(ctx: click.Context, option: click.Parameter, value: Sequence[str]) -> list[list[str]] | None:
    return [_split(text) for text in value] or None


def _mapping(
    ctx: click.Context, option: click.Parameter, value: Sequence[str]
) -> dict[str, list[str]] | None:
    mapping: dict[str, list[str]] = {}
    for text in value:
        keys, equals, targets = text.rpartition("=")
        if not (equals and targets):
            raise click.BadParameter(f"write it as {option.metavar}; got {text!r}.")
        for key in _split(keys):
            mapping.setdefault(key, []).extend(_split(targets))
    return mapping or None


def _values_by_column(
    ctx: click.Context, option: click.Parameter, value: Sequence[str]
) -> dict[str, list[str]] | None:
    return _mapping(ctx, option, [text if "=" in text else f"*={text}" for text in value])


def _shares(ctx: click.Context, option: click.Parameter, value: Sequence[str]) -> dict[str, float] | None:
    try:
        return {name: float(share) for name, (share,) in (_mapping(ctx, option, value) or {}).items()} or None
    except ValueError:
        raise click.BadParameter(
            f"give each variable one number, as in a=0.8; got {' '.join(value)!r}."
        ) from None


def _listing(*flags: str, help: str, metavar: str = "A,B") -> Any:
    return click.option(*flags, multiple=True, callback=names, metavar=metavar, help=help)


def _grouping(*flags: str, help: str, metavar: str = "A,B") -> Any:
    return click.option(*flags, multiple=True, callback=_groups, metavar=metavar, help=help)


def _switch(*flags: str, help: str) -> Any:
    return click.option(*flags, is_flag=True, default=None, help=help)


# Each group's title in --help, and its options by the keyword that they stand for.
READING = {
    "What was done": {
        "condition": click.option(
            "--condition",
            metavar="COLUMN",
            help="The column that labels each row's condition. Without it, each file or sheet is one "
            "condition, labelled by its name.",
        ),
        "baseline": _listing("--baseline", metavar="LABEL", help="The label of the untreated condition."),
        "kind": click.option(
            "--kind",
            type=click.Choice(TARGET_KINDS),
            metavar="KIND",
            help="How the targets that labels name were intervened on: randomized, clamped or shifted.",
        ),
        "conditions": click.option(
            "--map",
            "conditions",
            multiple=True,
            callback=_mapping,
            metavar="LABEL=A,B",
            help="The targets of a label that is no variable's name, such as a drug; ? if they are "
            "unknown. In a label, * stands for any text.",
        ),
        "skip": _listing("--skip", metavar="LABEL", help="Leave these conditions out."),
        "skip_unknown": _switch(
            "--skip-unknown", help="Leave out every condition whose label is not understood."
        ),
        "keep_unknown": _switch(
            "--keep-unknown",
            help="Keep every condition whose label names no measured variable, and look for its targets.",
        ),
        "randomized": _listing("--randomized", help="Variables that were randomized in all rows."),
        "instruments": click.option(
            "--instrument",
            "instruments",
            multiple=True,
            callback=_mapping,
            metavar="Z=A",
            help="Column Z pushes variable A, in all rows. Repeat it for more instruments.",
        ),
    },
    "Columns": {
        "variables": _listing("--variables", help="The columns to model. Default: all with no other role."),
        "only_targets": _switch(
            "--only-targets", help="Model the variables that were intervened on, and any in --variables."
        ),
        "ignore": _listing("--ignore", help="Columns not to model."),
        "controls": _listing("--controls", help="Columns to adjust for; words are taken as categories."),
        "categorical": _listing(
            "--categorical", help="Controls or instruments whose numbers or dates stand for categories."
        ),
        "cluster": _listing(
            "--cluster", metavar="A[,B]", help="Cluster the standard errors by one or two columns."
        ),
        "time": click.option(
            "--time",
            metavar="COLUMN",
            help="Allow for errors that are correlated over this column's periods.",
        ),
        "lags": click.option(
            "--lags", type=int, metavar="N", help="How many periods that correlation lasts."
        ),
        "weights": click.option("--weights", metavar="COLUMN", help="Weigh the rows by this column."),
        "log": _switch("--log", help="Model the logarithm of every variable."),
        "log_offset": click.option(
            "--log-offset", type=float, metavar="NUMBER", help="Add this before taking logarithms."
        ),
    },
    "Screens": {
        "counts": click.option(
            "--counts/--no-counts",
            default=None,
            help="Normalise the variables as counts. Default: only an .h5ad file of whole numbers.",
        ),
        "library_size": click.option(
            "--library-size",
            metavar="COLUMN",
            help="Each cell's total count. Default: found from the genes.",
        ),
        "guide": click.option(
            "--guide", metavar="COLUMN", help="Each cell's guide. A target's guides are its replicates."
        ),
        "readouts": _listing("--readouts", help="Variables to model as effects only."),
    },
    "Knowledge": {
        "tiers": _grouping(
            "--tier",
            "tiers",
            help="A tier; repeat it, earliest first. A later tier cannot cause an earlier one.",
        ),
        "forbidden": _grouping("--forbid", "forbidden", help="A has no direct effect on B."),
        "required": _grouping("--require", "required", help="A has a direct effect on B."),
        "unconfounded": _grouping("--unconfounded", help="A and B share no hidden cause."),
        "reliability": click.option(
            "--reliability",
            multiple=True,
            callback=_shares,
            metavar="A=SHARE",
            help="The share of A's variance that is not measurement noise, such as 0.8.",
        ),
        "acyclic": click.option(
            "--acyclic/--feedback",
            default=None,
            help="Rule loops out, or allow them. Default: none, unless the data clearly show one.",
        ),
    },
    "Files": {
        "sheets": _listing("--sheet", "sheets", metavar="NAME", help="The sheets to read from a workbook."),
        "layer": click.option(
            "--layer", metavar="NAME", help="The layer to read from an .h5ad file, or raw."
        ),
        "header_row": click.option(
            "--header-row", type=int, metavar="N", help="The row of column names, if it is not found."
        ),
        "decimal": click.option(
            "--decimal", metavar="MARK", help="The decimal mark, . or , where the file does not tell."
        ),
        "encoding": click.option(
            "--encoding", metavar="NAME", help="The encoding of text, if not UTF-8, UTF-16 or Windows-1252."
        ),
        "missing": click.option(
            "--missing",
            multiple=True,
            callback=_values_by_column,
            metavar="[A=]-9,-8",
            help="Values that mean that there is none, in column A or in all.",
        ),
        "in_memory": click.option(
            "--in-memory/--in-chunks",
            default=None,
            help="Hold the rows, or read them again for each pass. Default: by size.",
        ),
    },
}
FITTING = {
    "method": click.option(
        "--method",
        type=click.Choice(["auto", "joint", "screen", "iv", "paths"]),
        default="auto",
        metavar="NAME",
        help="joint (one likelihood), screen (its error model at any size), iv (any design), paths (the "
        "thesis's algorithms), or auto, the default, which takes the first of these that suits the study.",
    ),
    "estimator": click.option(
        "--estimator",
        type=click.Choice(["auto", "2sls", "liml", "jive"]),
        metavar="NAME",
        help="2sls, liml or jive, each of which implies --method iv. The default, auto, takes 2sls there, "
        "and liml where many weak instruments would bias it.",
    ),
    "alpha": click.option(
        "--alpha",
        type=float,
        default=0.05,
        show_default=True,
        metavar="RATE",
        help="The false discovery rate, for edges and for confounders.",
    ),
    "cov_type": click.option(
        "--cov-type",
        type=click.Choice(["robust", "classical", "hac"]),
        default="robust",
        metavar="TYPE",
        help="Standard errors: robust, the default; classical; or hac, which --time implies.",
    ),
}


class GroupedHelp(click.Command):
    """A command whose many options are listed under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = {**READING, "Fitting": (), "Output": ("as_json", "out", "overwrite", "all_pairs", "help")}
        titles = {name: title for title, options in groups.items() for name in options}
        for title in groups:
            options = [
                each
                for each in self.get_params(ctx)
                if isinstance(each, click.Option) and titles.get(each.name or "", "Fitting") == title
            ]
            if records := [record for option in options if (record := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)


def study_options(command: Command) -> Command:
    """Add the FILES argument and the reading options. The command gets the `LoadedStudy` as `study`."""

    @functools.wraps(command)
    def with_study(files: tuple[str, ...], **given: Any) -> Any:
        from ..files.study import read_study

        settings = {name: given.pop(name) for options in READING.values() for name in options}
        knowledge = {name: settings.pop(name) for name in READING["Knowledge"]}
        return command(
            study=read_study(*files, progress=on_terminal(), knowledge=knowledge, **settings), **given
        )

    options = [option for group in READING.values() for option in group.values()]
    return _decorated(with_study, [click.argument("files", nargs=-1, required=True), *options])


def fit_options(command: Command) -> Command:
    """Add the options that the command gets as `method`, `estimator`, `alpha` and `cov_type`."""
    return _decorated(command, list(FITTING.values()))


def _decorated(command: Command, options: list[Any]) -> Command:
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)
