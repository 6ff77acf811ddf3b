"""Walk over each size at which `iv` changes how it works, and print the findings and the time on both sides.

    python benchmarks/switches.py [--models 4] [--only WALK ...]

A walk adds variables to one model, or rows to one design. The new variables have no links, so the truth is
the same at every step. Time is the median processor time of `discover`.
"""

import argparse
import time

import numpy as np
import pandas as pd

import latentcd as lcd
from latentcd.estimators import identification


def padded(count, linked, seed):
    """A random model on `linked` variables, among `count`."""
    core = lcd.LinearSEM.random(linked, degree=3, rng=seed)
    edges, errors = np.zeros((count, count)), np.eye(count)
    edges[:linked, :linked], errors[:linked, :linked] = core.B, core.omega
    return lcd.LinearSEM.from_matrices(edges, errors)


def knock_downs(count, seed, linked=30, rows=200):
    model = padded(count, linked, seed)
    design = [{}, *({"shifted": name} for name in model.variables)]
    return model, model.run(design, [2000] + [rows] * count, rng=seed), None


def instruments(count, seed):
    model = padded(count, 30, seed)
    return model, model.run([{"instruments": {f"z_{v}": v for v in model.variables}}], 3000, rng=seed), None


def mediation(count, seed):
    """A trial with one mediator, and any number of later outcomes."""
    model = lcd.LinearSEM({(0, 1): 0.6, (1, 2): 0.5}, variables=range(count))
    knowledge = lcd.Knowledge(tiers=[0, 1, 2, list(range(3, count))], unconfounded=[(1, 2)])
    return model, model.run([{"randomized": [0]}], 1000, rng=seed), knowledge


def shifted_in_pairs(count, seed):
    """No variable is moved alone, so every equation needs the rank condition.

    Its limit binds at 301 variables, where a fit takes minutes, so here it is lowered to bind at 41.
    """
    identification.MOST_WORK = 40.0**4
    model = padded(count, 30, seed)
    names = model.variables
    design = [
        {"shifted": {names[i]: 3.0, names[(i + step) % count]: 1.5}} for i in range(count) for step in (1, 2)
    ]
    return model, model.run_exact([{}, *design], 10**6), None


def weak_trial(tenths, seed):
    """One instrument, whose expected first-stage F is `tenths` / 10."""
    model = lcd.LinearSEM({("x", "y"): 0.5}, {("x", "y"): 0.5})
    push = np.sqrt(tenths / 10 / 1000)
    return model, model.run([{"instruments": {"z": {"x": push}}}], 1000, rng=seed), None


# name: the study for a size and a seed, the sizes, and a multiple of the number of models
WALKS = {
    "screening begins": (lambda count, seed: knock_downs(count, seed, 24), [24, 25, 26, 27, 30], 3),
    "screening for few rows": (
        lambda rows, seed: knock_downs(15, seed, 15, rows),
        [14, 16, 18, 20, 22, 24],
        5,
    ),
    "meats are cut to blocks": (instruments, [57, 58, 59, 60], 1),
    "sparse products": (knock_downs, [149, 150, 151, 199, 200, 201], 1),
    "mediation": (mediation, [299, 300, 301, 302], 1),
    "ten times the first-stage F": (weak_trial, [155, 165, 175, 1000, 1050, 1100], 25),
    "work for the rank condition": (shifted_in_pairs, [39, 40, 41, 42, 43], 1),
}


def walk(make, sizes, models):
    table = {}
    for size in sizes:
        rows = []
        for seed in range(models):
            model, study, knowledge = make(size, seed)
            started = time.process_time()
            result = lcd.discover(study, knowledge=knowledge, method="iv")
            seconds, score = time.process_time() - started, model.score(result)
            edges, pairs = score.edges, score.confounders
            rows.append([edges.correct, edges.false, pairs.correct, pairs.false, seconds])
        rows = np.array(rows)
        table[size] = [*rows[:, :4].mean(0).round(2), np.median(rows[:, 4]).round(3)]
    return pd.DataFrame(table, ["true edges", "false edges", "true pairs", "false pairs", "seconds"]).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", type=int, default=4)
    parser.add_argument("--only", nargs="*", default=list(WALKS), choices=list(WALKS), metavar="WALK")
    options = parser.parse_args()
    for name in (name for name in WALKS if name in options.only):
        make, sizes, multiple = WALKS[name]
        print(f"\n{name}\n{walk(make, sizes, options.models * multiple).to_string()}", flush=True)
