"""`latentcd simulate`: a study with a known answer."""

from pathlib import Path
from typing import Any

import click

from .options import TARGET_KINDS
from .output import out_option, write_folder

MOST_VALUES = 50_000_000  # about 1 GB of CSV
BASELINE, CONDITION = "ctrl", "target"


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
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="The same seed gives the same files."
)
@click.option("--overwrite", is_flag=True, help="Replace files of the same names in the folder.")
@out_option("The folder to write to.", required=True)
def simulate(
    variables: int,
    rows: int,
    kind: str,
    degree: float,
    confounders: int | None,
    noise: Any,
    seed: int,
    overwrite: bool,
    out: Path,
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
    """
    import numpy as np
    import pandas as pd

    from ..simulation.model import LinearSEM

    values = rows * variables * (2 if kind == "instruments" else variables + 1)
    if max(values, variables**2) > MOST_VALUES:
        raise ValueError(f"That is more than {MOST_VALUES:,} numbers. Ask for fewer `variables` or `rows`.")
    rng = np.random.default_rng(seed)
    model = LinearSEM.random(variables, degree=degree, confounders=confounders, rng=rng)
    if kind == "instruments":
        instruments = {f"z_{name}": name for name in model.variables}
        data = model.sample(rows, instruments=instruments, noise=noise, rng=rng).data
        design = "\n[instruments]\n" + "".join(f'{z} = "{name}"\n' for z, name in instruments.items())
    else:
        study = model.run([{}, *({kind: name} for name in model.variables)], rows, noise=noise, rng=rng)
        data = pd.concat([experiment.data for experiment in study], ignore_index=True)
        data = pd.concat(
            [
                pd.Series([BASELINE, *model.variables], name=CONDITION).repeat(rows).reset_index(drop=True),
                data,
            ],
            axis=1,
        )
        design = f'condition = "{CONDITION}"\nbaseline = "{BASELINE}"\nkind = "{kind}"\n'
    contents = {
        "data.csv": data.round(6),
        "study.toml": f'# Simulated with seed {seed}; the truth: true_*.csv.\ndata = "data.csv"\n{design}',
        "true_edges.csv": model.edges,
        "true_confounders.csv": model.confounders,
    }
    # These are the very names that people give their real data.
    if not overwrite and (present := [name for name in contents if (out / name).exists()]):
        raise ValueError(
            f"{out} already has {', '.join(present)}. Choose another folder, or give `overwrite`."
        )
    write_folder(out, contents)
    click.echo(f"Next: latentcd discover {out / 'study.toml'}", err=True)
