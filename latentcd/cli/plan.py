"""``latentcd plan``."""

from pathlib import Path
from typing import Any

import click

from .options import READING, TARGET_KINDS, names
from .output import check_folder, json_option, out_option, print_json, write_folder

KNOWLEDGE = ("tiers", "forbidden", "unconfounded")


@click.command()
@click.argument("variables", nargs=-1, callback=names, metavar="[N | NAME...]")
@click.option(
    "--kind",
    type=click.Choice([*TARGET_KINDS, "instruments"]),
    default="randomized",
    show_default=True,
    help="What can be done to a variable.",
)
@click.option("--max-targets", type=int, metavar="K", help="The most targets in one experiment.")
@click.option(
    "--confounders/--no-confounders",
    default=True,
    help="Whether hidden common causes may exist. By default they may.",
)
@click.option("--edges-only", is_flag=True, help="Allow for confounders, but do not locate them.")
@click.option(
    "--tests",
    type=click.Choice(["correlation", "independence"]),
    default="correlation",
    show_default=True,
    help="With confounders, independence tests need N - 1 targets at once.",
)
@click.option(
    "--off-limits", multiple=True, callback=names, metavar="A,B", help="Variables that cannot be targets."
)
@click.option(
    "--done",
    multiple=True,
    callback=lambda ctx, option, texts: [names(ctx, option, text) for text in texts],
    metavar="A,B",
    help="The targets of an experiment already run; repeat it.",
)
@click.option("--done-passive", is_flag=True, help="There are passive data already.")
@click.option(
    "--study", metavar="FILE", help="A study file, whose variables, experiments and knowledge are taken."
)
@READING["Knowledge"]["tiers"]
@READING["Knowledge"]["forbidden"]
@READING["Knowledge"]["unconfounded"]
@click.option("--check", is_flag=True, help="Plan nothing: say what the experiments given will identify.")
@json_option
@out_option("Also write the tables into this folder.")
def plan(variables: list[str] | None, check: bool, as_json: bool, out: Path | None, **options: Any) -> None:
    """Choose the fewest experiments that identify a system, or check your own.

    \b
      latentcd plan 50
      latentcd plan raf mek erk akt --kind shifted --off-limits erk
      latentcd plan a b c d --done a,b --done-passive
      latentcd plan a b c d --done a,b --done c --check
      latentcd plan --study demo/study.toml
    """
    from ..designs import design_check, planner

    chosen, done, knowledge, inputs = _starting_point(variables, options)
    if out:
        names = ("edges", "confounders") if check else ("plan",)
        check_folder(out, [f"{name}.csv" for name in (*names, "undetermined")], inputs=inputs)
    answer: Any
    if check:
        answer = design_check.check_design(chosen, done, knowledge=knowledge)
        tables = {"edges": answer.edges, "confounders": answer.confounders}
        content = {"complete": answer.complete, "method": answer.method, **tables}
    else:
        locate = not options.pop("edges_only")
        answer = planner.plan(chosen, locate=locate, done=done, knowledge=knowledge, **options)
        content = {key: getattr(answer, key) for key in ("kind", "targets", "guarantee", "lower_bound")}
        tables = {"plan": answer.to_frame()} if out else {}
    if out:
        tables["undetermined"] = answer.undetermined
        write_folder(out, {f"{name}.csv": table for name, table in tables.items()}, inputs=inputs)
    if as_json:
        print_json({"variables": answer.variables, **content, "undetermined": answer.undetermined})
    else:
        click.echo(answer)


def _starting_point(variables: list[str] | None, options: dict[str, Any]) -> tuple[Any, list[Any], Any, Any]:
    """The variables, experiments, knowledge and input files. Their options are taken out of `options`."""
    from ..designs.goal import Goal, as_variables
    from ..study.knowledge import Knowledge

    stated = {name: value for name in KNOWLEDGE if (value := options.pop(name))}
    knowledge = Knowledge(**stated) if stated else None
    given: Any = (
        int(variables[0]) if variables and len(variables) == 1 and variables[0].isdecimal() else variables
    )
    done: list[Any] = [{}] * options.pop("done_passive")
    inputs: tuple[Path, ...] = ()
    if path := options.pop("study"):
        from ..files.study import read_study

        study = read_study(path, knowledge=stated)
        given, knowledge, inputs = given or study.variables, study.knowledge, study.inputs
        done += study.experiments
    if not given:
        raise click.UsageError("Name the variables, or give their number.")
    goal = Goal(as_variables(given), options["kind"])
    done += goal.on_names(options.pop("done"))
    return goal.variables, done, knowledge, inputs
