"""`latentcd simulate`: a study with a known answer."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import TARGET_KINDS
from .output import may_overwrite, out_option, write_folder

if TYPE_CHECKING:
    import pandas as pd

    from ..simulation.flawed import SimulatedStudy

MOST_VALUES = 50_000_000  # about 1 GB of CSV
BASELINE, CONDITION = "ctrl", "target"
FLAWS = {
    "batch": ("SD", "Offsets to each reading of each experiment, in standard deviations."),
    "response": ("SD", "A response that all interventions provoke."),
    "off_target": ("SHARE", "Interventions that also hit another variable."),
    "reliability": ("SHARE", "Noisy readings: each one's reliability lies between this and 1."),
    "saturation": ("SIZE", "A cause acts through tanh(SIZE * z) / SIZE."),
    "damping": ("SHARE", "How far a shift also weakens its target's equation."),
    "outliers": ("SHARE", "Cells that are 8 to 30 standard deviations off."),
    "failed": ("SHARE", "Targets whose shift or instrument does nothing."),
    "masked": ("SHARE", "Targets whose shift does not show in their own reading."),
    "unknown": ("SHARE", "Clamps or shifts whose target is not told."),
    "missing": ("SHARE", "Cells that are empty."),
    "unrecorded": ("SHARE", "Other variables that an experiment with targets does not record."),
}


def _flaw_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, (metavar, text) in reversed(FLAWS.items()):
        command = click.option(f"--{name.replace('_', '-')}", type=float, metavar=metavar, help=text)(command)
    return command


@click.command(short_help="Make up a study with a known answer.", context_settings={"show_default": True})
@click.option("--variables", type=click.IntRange(min=2), default=10, metavar="N", help="How many variables.")
@click.option(
    "--rows", type=click.IntRange(min=1), default=500, metavar="N", help="The rows of each experiment."
)
@click.option(
    "--kind",
    type=click.Choice([*TARGET_KINDS, "instruments"]),
    default="randomized",
    help="How each variable is intervened on.",
)
@click.option(
    "--degree",
    type=click.FloatRange(min=0),
    default=2.0,
    metavar="MEAN",
    help="Edges at a variable, in and out.",
)
@click.option(
    "--confounders",
    type=click.IntRange(min=0),
    metavar="N",
    show_default="half the variables",
    help="Pairs that share a hidden cause.",
)
@click.option(
    "--noise",
    default="gaussian",
    metavar="LAW",
    help="gaussian, uniform, laplace, student, exponential or binary.",
)
@_flaw_options
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="The same seed gives the same files."
)
@out_option("The folder to write to.", required=True)
def simulate(
    variables: int,
    rows: int,
    kind: str,
    degree: float,
    confounders: int | None,
    noise: Any,
    seed: int,
    out: Path,
    **sizes: Any,
) -> None:
    """Draw a random linear system with hidden causes, and run experiments on it.

    There is a passive experiment and one on each variable; or, with --kind instruments, one experiment with
    an instrument for each variable.

    \b
    It writes
      data.csv              the rows
      study.toml            a design file for `latentcd discover`
      true_edges.csv        the direct effects, and
      true_confounders.csv  the confounded pairs that discover should find
    and with flaws
      true_targets.csv      what each experiment really hit
      true_reliability.csv  each reading's reliability
      true_outliers.csv     the outlying cells, by their row of data.csv from 0
    """
    import numpy as np

    from ..simulation.flaws import Flaws
    from ..simulation.model import LinearSEM

    values = rows * variables * (2 if kind == "instruments" else variables + 1)
    if max(values, variables**2) > MOST_VALUES:
        raise ValueError(f"That is more than {MOST_VALUES:,} numbers. Ask for fewer `variables` or `rows`.")
    rng = np.random.default_rng(seed)
    model = LinearSEM.random(variables, degree=degree, confounders=confounders, rng=rng)
    flaws = Flaws(**{name: size for name, size in sizes.items() if size is not None})
    if kind == "instruments":
        instruments = {f"z_{name}": name for name in model.variables}
        study = model.run([{"instruments": instruments}], rows, noise=noise, flaws=flaws, rng=rng)
        data, labels = study[0].data, ["1"]
        design = "\n[instruments]\n" + "".join(f'{z} = "{name}"\n' for z, name in instruments.items())
    else:
        steps: list[dict[str, Any]] = [{}, *({kind: name} for name in model.variables)]
        study = model.run(steps, rows, noise=noise, flaws=flaws, rng=rng)
        data, labels = _stacked(study)
        design = f'condition = "{CONDITION}"\nbaseline = "{BASELINE}"\nkind = "{kind}"\n'
        design += "keep_unknown = true\n" * bool(flaws.unknown)
    contents = {
        "data.csv": data.round(6),
        "study.toml": f'# Simulated with seed {seed}; the truth: true_*.csv.\ndata = "data.csv"\n{design}',
        "true_edges.csv": model.edges,
        "true_confounders.csv": model.confounders,
        **(_flaw_tables(study, labels, rows) if flaws.present else {}),
    }
    # These are the very names that people give their real data.
    if not may_overwrite() and (present := [name for name in contents if (out / name).exists()]):
        raise ValueError(
            f"{out} already has {', '.join(present)}. Choose another folder, or give `overwrite`."
        )
    write_folder(out, contents)
    click.echo(f"Next: latentcd discover {out / 'study.toml'}", err=True)


def _stacked(study: "SimulatedStudy") -> tuple["pd.DataFrame", list[str]]:
    """All rows under a column of conditions, and each experiment's condition: its target, if that is told."""
    import pandas as pd

    untold = (f"unknown{number}" for number in range(1, len(study)))
    labels = [BASELINE, *(next(untold) if e.unknown else str(e.targets[0]) for e in study[1:])]
    data = pd.concat([e.data for e in study], keys=labels, names=[CONDITION, None])
    return data.reset_index(CONDITION).reset_index(drop=True), labels


def _flaw_tables(study: "SimulatedStudy", labels: list[str], rows: int) -> dict[str, "pd.DataFrame"]:
    """The truth about the flaws, with the experiments and rows as data.csv has them."""
    conditions = dict(zip(study.offsets.index, labels, strict=True))
    outliers = study.outliers
    outliers = outliers.assign(row=outliers["row"] + rows * (outliers["experiment"].astype(int) - 1))
    return {
        "true_targets.csv": study.targets.replace({"experiment": conditions}),
        "true_reliability.csv": study.reliability.reset_index(),
        "true_outliers.csv": outliers.replace({"experiment": conditions}),
    }
