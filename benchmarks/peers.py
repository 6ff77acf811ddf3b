"""The default method beside GIES and LLC, on the same flawed and incomplete studies.

    python benchmarks/peers.py [--models 10] [--first-seed 0] [--jobs 2]

Each study has 12 variables, about 18 edges, a passive experiment and one experiment per target. The flaws
have the sizes of calibration.py. A link is an edge with its direction, or a confounded pair. One that is left
undetermined or undirected counts as neither found nor false.

GIES assumes that there are no hidden causes, so each study is also run on models without any. It centres each
experiment, and so learns nothing from the means that a shift moves. LLC needs every variable to be a target,
so it gets only those that are.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from accuracy import greedy_search, plain_llc
from calibration import PASSIVE_ROWS, ROWS, STUDIES, VARIABLES

import latentcd as lcd
from latentcd.parallel import run_tasks

# (kind, name): the keywords of `Flaws`, and the share of the variables that are `targeted`
CASES = {
    **{("randomized", name): STUDIES[name] for name in ("clean", "off-target hits", "noisy readings")},
    **{("randomized", name): STUDIES[name] for name in ("outliers", "half targeted")},
    **{("shifted", name): STUDIES[name] for name in ("batch offsets", "shared response", "several at once")},
}


def llc(tables, kind):
    count = len(tables) - 1
    found = plain_llc([table[:, :count] for table in tables], kind)
    return [np.pad(part, (0, VARIABLES - count)) for part in found]


def compare(confounders, case, seed):
    (kind, name), sizes, rng = case, dict(CASES[case]), np.random.default_rng(seed)
    model = lcd.LinearSEM.random(VARIABLES, degree=3, confounders=confounders, rng=rng)
    targets = model.variables[: round(sizes.pop("targeted", 1) * VARIABLES)]
    design, rows = [{}, *({kind: target} for target in targets)], [PASSIVE_ROWS, *[ROWS] * len(targets)]
    study = model.run(design, rows, flaws=lcd.Flaws(**sizes), rng=rng)
    tables = [experiment.data.to_numpy() for experiment in study]
    estimate = lcd.discover(study).estimate
    answers = {
        "latentcd": (estimate.edges.found, estimate.confounders.found),
        "GIES": greedy_search(tables),
        "LLC": llc(tables, kind),
    }
    true_edges, true_pairs = model.B != 0, np.triu(model.omega != 0, 1)
    return [
        {
            "confounded pairs": confounders,
            "study": f"{kind}, {name}",
            "method": method,
            "true links": true_edges.sum() + true_pairs.sum(),
            "found": (edges & true_edges).sum() + (pairs & true_pairs).sum(),
            "false": (edges & ~true_edges).sum() + np.triu(pairs & ~true_pairs, 1).sum(),
        }
        for method, (edges, pairs) in answers.items()
    ]


def tabulate(runs):
    """For each study and method: the share of true links found, and the share of findings that are false."""
    sums = runs.groupby(["study", "method"], sort=False).sum()
    found, false = sums.found / sums["true links"], sums.false / (sums.found + sums.false)
    cells = found.map("{:.0%}".format) + false.map(" / {:.0%}".format)
    return cells.unstack(sort=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", type=int, default=10, help="random models per study")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.models)
    tasks = list(product((VARIABLES // 2, 0), CASES, seeds))
    table = pd.DataFrame(row for rows in run_tasks(compare, tasks, arguments.jobs, False) for row in rows)
    for confounders, runs in table.groupby("confounded pairs", sort=False):
        print(f"With {confounders} confounded pairs: true links found / findings that are false\n")
        print(tabulate(runs).to_markdown(), end="\n\n")
