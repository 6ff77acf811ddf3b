"""What the default reports on simulated counts, with and without hidden causes.

    python benchmarks/counts.py [--studies 20] [--first-seed 0] [--jobs 1] [--only NAME ...] [--plain]

Each study has 10 to 20 genes with means from 0.3 to 50, and as many edges. Each gene has three guides of 100
cells that cut its rate to a quarter, and there are 2,000 non-targeting cells. The rows of the table change
that as their names say. A small library is those genes and about 300 other counts. "Covered" is the share of
the true edges found whose interval holds the true effect.

With --plain, the counts are taken as log(1 + counts per 10,000) and read as if they were measurements.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import latentcd as lcd
from latentcd.parallel import run_tasks
from latentcd.simulation import simulate_counts

# name: the simulator's settings, the reader's, and the number of confounded pairs
CASES = {
    "poisson": ({}, {}, 0),
    "overdispersed": ({"overdispersion": 0.2}, {}, 0),
    "uneven-depth": ({"depth": 0.8}, {}, 0),
    "strong": ({"knock_down": 0.1, "spread": 0.6}, {}, 0),
    "many-cells": ({"cells": 400}, {}, 0),
    "few-cells": ({"cells": 30}, {}, 0),
    "failing-guides": ({"failing": 0.2}, {}, 0),
    "guides-pooled": ({}, {"guide": None}, 0),
    "no-library": ({}, {"library_size": None}, 0),
    "no-library-overdispersed": ({"overdispersion": 0.2}, {"library_size": None}, 0),
    "small-library": ({}, {"library_size": "small"}, 0),
    "confounded": ({}, {}, 4),
    "confounded-no-library": ({}, {"library_size": None}, 4),
}


def analyse(case, seed, plain):
    simulated, read, confounders = CASES[case]
    rng = np.random.default_rng([seed, list(CASES).index(case)])
    model = lcd.LinearSEM.random(int(rng.integers(10, 21)), confounders=confounders, rng=rng)
    screen = simulate_counts(model, rng=rng, **simulated)
    table, genes = screen.to_frame(), list(model.variables)
    settings = {"counts": True, "library_size": "n_counts", "guide": "guide"} | read
    table["small"] = table[genes].sum(axis=1) + rng.binomial(table["n_counts"], 0.03)
    if plain:
        column = settings["library_size"]
        library = table[column] if column else table[genes].sum(axis=1).clip(lower=1)
        table[genes], settings = np.log1p(table[genes].div(library, axis=0) * 10_000), {}
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "screen.csv"), index=False)
        design = {"condition": "target", "baseline": "non-targeting", "kind": "shifted", "variables": genes}
        result = lcd.discover(lcd.read_study(path, **design, **settings))
    score, edges = screen.model.score(result), result.edges.merge(model.edges, on=["cause", "effect"])
    return {
        "case": case,
        "with a false pair": score.confounders.false > 0,
        "false pairs": score.confounders.false,
        "pairs found": score.confounders.recall if confounders else np.nan,
        "edges found": score.edges.recall,
        "false edges": score.edges.false,
        "covered": edges["coefficient"].between(edges["ci_low"], edges["ci_high"]).mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--plain", action="store_true")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.studies)
    tasks = [(case, seed, options.plain) for case in options.only for seed in seeds]
    table = pd.DataFrame(run_tasks(analyse, tasks, options.jobs, False))
    print(table.groupby("case", sort=False).mean().to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
