"""``latentcd validate``."""

import click

from .output import json_option, on_terminal, print_json


@click.command()
@click.argument("only", nargs=-1, metavar="[NAME|NUMBER]...")
@json_option
def validate(only: tuple[str, ...], as_json: bool) -> None:
    """Test the thesis's theorems and algorithms on synthetic models.

    Each check prints its claim, evidence and verdict: confirmed, holds under its stated assumption, misprint
    (the thesis has it right elsewhere) or false. The exit status is 0 if every verdict is the expected one.

    \b
      latentcd validate            every check
      latentcd validate 3.3.15 5   one theorem, and chapter 5
    """
    from ..theorems import validation

    report = validation.validate(only, progress=on_terminal())
    if as_json:
        print_json({"ok": report.ok, "checks": report.to_frame()})
    else:
        click.echo(report)
    click.get_current_context().exit(0 if report.ok else 1)
