"""Two crossed fixed effects with clustered errors, against pyfixest in the same run.

    python benchmarks/panels.py [--rows 20000 200000 1000000 5000000] [--designs random movers chain]

Each worker has 25 rows, and there is a firm to every 20 workers. Under "random" each row draws its firm.
Under "movers" one row in 50 does, and the others are at the worker's own firm. Under "chain" those rows are
at the next firm, which links the firms as badly as can be. Times are CPU seconds on one thread, the least of
three runs up to 200,000 rows. Memory is the peak that the fit adds to the table, by `tracemalloc`.
"""

import argparse
import os
import time
import tracemalloc
import warnings

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
import pyfixest

import latentcd as lcd


def panel(rows: int, design: str) -> pd.DataFrame:
    rng, workers = np.random.default_rng(0), rows // 25
    firms, worker = workers // 20, rng.integers(workers, size=rows)
    own, moves = worker % firms, rng.random(rows) < (1 if design == "random" else 0.02)
    firm = np.where(
        moves, np.minimum(own + 1, firms - 1) if design == "chain" else rng.integers(firms, size=rows), own
    )
    level = rng.standard_normal(workers)[worker] + rng.standard_normal(firms)[firm]
    z, w, hidden, a, b = rng.standard_normal((5, rows))
    x = z + w + level + hidden + a
    table = pd.DataFrame({"z": z + level, "w": w, "x": x, "y": 0.5 * x + w + level + hidden + b})
    return table.assign(worker=worker, firm=firm)


def ours(table: pd.DataFrame) -> lcd.Result:
    study = lcd.Experiment(table, instruments={"z": "x"})
    return lcd.discover(study, ["x", "y"], ["w", "worker", "firm"], cluster="worker")


def theirs(table: pd.DataFrame):
    with warnings.catch_warnings(action="ignore"):
        return pyfixest.feols("y ~ w | worker + firm | x ~ z", table, {"CRV1": "worker"}, copy_data=False)


def timed(work, argument):
    start = time.process_time()
    return work(argument), time.process_time() - start


def compare(rows: int, design: str) -> dict:
    table = panel(rows, design)
    labelled, runs = (
        table.astype({"worker": "category", "firm": "category"}),
        range(3 if rows <= 200_000 else 1),
    )
    fits = [timed(ours, labelled) for _ in runs]
    effect, seconds = fits[0][0].effect("x", "y"), min(each for _, each in fits)
    summary = min(timed(lcd.Result.summary, result)[1] for result, _ in fits)
    del fits
    tracemalloc.start()
    ours(labelled)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row = {"design": design, "rows": rows, "levels": table.worker.nunique() + table.firm.nunique()}
    row |= {"latentcd": seconds, "summary / fit": summary / seconds, "bytes a row": peak / rows}
    try:
        wanted, other = min((timed(theirs, table) for _ in runs), key=lambda run: run[1])
    except ValueError as failure:
        print(f"pyfixest, {design}, {rows:,} rows: {failure}")
        return row
    row |= {"pyfixest": other, "speed-up": other / seconds}
    return row | {
        "estimates differ": abs(effect.estimate / wanted.coef()["x"] - 1),
        "errors differ": abs(effect.std_error / wanted.se()["x"] - 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000, 1_000_000, 5_000_000])
    parser.add_argument("--designs", nargs="+", default=["random"], choices=["random", "movers", "chain"])
    options = parser.parse_args()
    compare(2000, "random")  # Imports are not timed.
    results = [compare(rows, design) for design in options.designs for rows in options.rows]
    print(pd.DataFrame(results).to_string(index=False, float_format="{:.3g}".format))
