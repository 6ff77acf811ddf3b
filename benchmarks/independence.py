"""Accuracy and processor time of `latentcd.independence.discover` on random linear models."""

import time

import numpy as np
import pandas as pd

import latentcd as lcd

MODELS, ROWS = 30, 1000


def designs(variables):
    return {
        "single randomized": lcd.plan(variables, confounders=False, max_targets=1),
        "multiple randomized": lcd.plan(variables, confounders=False),
        "one parametric": lcd.plan(variables, confounders=False, kind="instruments"),
        "passive and knock-outs": [{}, *({"clamped": [v]} for v in variables[:-1])],
    }


def accuracy():
    """The mean numbers of wrong and of undetermined pairs, of the 28 among eight variables."""
    records = []
    for seed in range(MODELS):
        model = lcd.LinearSEM.random(8, degree=4, confounders=0, rng=seed)
        for name, design in designs(model.variables).items():
            study = model.run(design, ROWS, rng=seed)
            for combine in ("intersection", "pooled"):
                graph = lcd.independence.discover(study, combine=combine, check_confounders=False).graph
                wrong = (graph.directed != (model.B != 0)) & ~graph.unknown
                records.append((name, combine, np.sum(wrong | wrong.T) / 2, graph.unknown.sum() / 2))
    runs = pd.DataFrame(records, columns=["design", "combine", "wrong", "undetermined"])
    return runs.groupby(["design", "combine"], sort=False).mean().unstack().round(1)


def seconds(n, search):
    """The time for floor(log2 N) + 1 experiments on a graph with N edges."""
    model = lcd.LinearSEM.random(n, confounders=0, rng=0)
    study = model.run(lcd.plan(model.variables, confounders=False), ROWS, rng=0)
    start = time.process_time()
    lcd.independence.discover(study, search=search, check_confounders=False)
    return time.process_time() - start


if __name__ == "__main__":
    print(accuracy())
    for n, search in [(10, "pc"), (30, "pc"), (100, "pc"), (10, "ges"), (30, "ges")]:
        print(f"{search}, {n} variables: {seconds(n, search):.2f} s")
