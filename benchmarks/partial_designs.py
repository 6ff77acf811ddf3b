"""Errors beside GIES (Hauser and Bühlmann 2012) where only some variables are targets.

    python benchmarks/partial_designs.py [--models 8] [--first-seed 0] [--jobs 2]

Each study has a passive experiment and one per randomized target, drawn as in accuracy.py, whose partial
cells come first. Both methods get the same rows and their default settings.

One rule scores both. A false or a missed edge or confounded pair is an error, so a reversed edge is two.
An undirected edge of GIES and a link of undetermined kind of ours are both *open*: each true edge or
confounder that they leave unreported is missed, and an open link where the truth has none is one error.
GIES assumes that there are no confounders and so misses them all; "edges only" leaves the pairs out.
"Adjacencies" counts the pairs wrongly joined or left apart, whatever the kind, so open links cost nothing.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from accuracy import ROWS, VARIABLES, gies_graph, simulate

import latentcd as lcd
from latentcd.parallel import run_tasks

# variables, targets, rows per experiment
CELLS = [
    *((VARIABLES, 2, rows) for rows in ROWS),
    *((count, round(share * count), 200) for count, share in product((12, 20), (0.25, 0.5, 0.75))),
]


def ours(tables):
    """The edges ``[effect, cause]``, the confounded pairs and the open links of the default method."""
    study = [lcd.Experiment(table, randomized=[k - 1] if k else []) for k, table in enumerate(tables)]
    result = lcd.discover(study)
    edges, pairs = result.estimate.edges, result.estimate.confounders
    # Under iv, which takes over when rows are few, "undetermined" does not claim that there is a link.
    open_ = (edges.undetermined | pairs.undetermined) & (result.method == "joint")
    return edges.found, pairs.found, open_ | open_.T


def theirs(tables):
    graph = gies_graph(tables)
    return graph & ~graph.T, np.zeros_like(graph), graph & graph.T


def count_errors(model, edges, pairs, open_):
    true_edges, true_pairs = model.B != 0, model.omega != 0
    linked, reported = true_edges | true_edges.T | true_pairs, edges | edges.T | pairs
    of_edges = (edges != true_edges).sum() + np.triu(open_ & ~linked & ~reported, 1).sum()
    return {
        "errors": of_edges + np.triu(pairs != true_pairs, 1).sum(),
        "edges only": of_edges,
        "adjacencies": np.triu((reported | open_) != linked, 1).sum(),
        "open": np.triu(open_, 1).sum(),
    }


def compare(confounded, cell, seed):
    count, targets, rows = cell
    rng = np.random.default_rng(seed)
    model = lcd.LinearSEM.random(count, degree=3, confounders=count // 2 * confounded, rng=rng)
    tables = simulate(model, targets, rows, rng)
    setting = {
        "confounded pairs": count // 2 * confounded,
        "variables": count,
        "targets": targets,
        "rows": rows,
    }
    counts = {"latentcd": count_errors(model, *ours(tables)), "GIES": count_errors(model, *theirs(tables))}
    return setting | {f"{what}, {who}": counts[who][what] for what in counts["GIES"] for who in counts}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", type=int, default=8, help="random models per cell")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.models)
    table = pd.DataFrame(
        run_tasks(compare, list(product((False, True), CELLS, seeds)), arguments.jobs, False)
    )
    means = table.groupby(list(table.columns[:4]), sort=False).mean().reset_index()
    print(f"Means over {arguments.models} models.\n")
    print(means.to_markdown(index=False, floatfmt=[".0f"] * 4 + [".1f"] * 8), end="\n\n")
    for confounded, rows in table.groupby(table["confounded pairs"] > 0):
        ratio = rows["errors, latentcd"].sum() / rows["errors, GIES"].sum()
        print(
            f"{'With' if confounded else 'Without'} confounders, our errors are {ratio:.2f} of those of GIES."
        )
