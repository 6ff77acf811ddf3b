"""The `latentcd` command. Each subcommand has a module, and imports what is heavy only when it runs."""

import click

from .discover import discover
from .errors import PlainErrors
from .independence import independence
from .plan import plan
from .simulate import simulate
from .validate import validate


@click.group(cls=PlainErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="latentcd")
def main() -> None:
    """Find what causes what, how strongly, and which pairs share a hidden cause, from experiments.

    To try it with no data of your own:

    \b
      latentcd simulate --variables 6 --out demo
      latentcd discover demo/study.toml --out demo/results

    Then open demo/results/report.html. Each command has its own --help.
    """


main.add_command(discover)
main.add_command(simulate)
main.add_command(plan)
main.add_command(validate)
main.add_command(independence)
