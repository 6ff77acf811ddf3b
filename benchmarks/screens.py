"""The default on screens: what it finds, and what it costs.

    python benchmarks/screens.py accuracy [--models 3] [--first-seed 0] [--only STUDY ...]
    python benchmarks/screens.py dense
    python benchmarks/screens.py sparse [--folder FOLDER]

`dense` times `discover` beside one ``X.T @ X`` of the same rows. `sparse` writes an .h5ad of counts with 500
targets, 8,000 genes and 100,000 cells, and times the command beside a bare pass over that file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import latentcd as lcd
from latentcd.simulation import simulate_counts

FLAWS = {"batch": 0.05, "response": 0.2, "off_target": 0.05, "reliability": 0.8, "failed": 0.1}
# name: the keywords of `simulate`
STUDIES = {
    "clean": {"flaws": {}},
    "flawed": {},
    "flawed, clamped": {"kind": "clamped", "flaws": FLAWS | {"failed": 0}},
    "flawed, randomized": {"kind": "randomized", "flaws": FLAWS | {"failed": 0}},
    "twice as flawed": {
        "flaws": FLAWS | {"batch": 0.1, "response": 0.4, "off_target": 0.2, "reliability": 0.6}
    },
    "three guides of 40 rows": {"guides": 3, "rows": 40},
    "no hidden cause": {"pairs": 0},
    "20 targets, 1,000 readouts": {"targets": 20, "readouts": 1000, "rows": 200},
    "100 targets, 1,000 readouts": {"targets": 100, "readouts": 1000},
}
SHAPES = [(300, 100), (300, 1000), (900, 220), (1500, 50)]
BARE_PASS = """
import sys, anndata, numpy as np
data = anndata.read_h5ad(sys.argv[1])
targets = np.flatnonzero(data.var_names.isin(data.obs["target"]))
products = np.zeros((data.n_vars, len(targets)))
for first in range(0, data.n_obs, 2000):
    rows = data.X[first : first + 2000].toarray().astype(np.float32, copy=False)
    products += rows.T @ rows[:, targets]
"""


def simulate(seed, targets=300, readouts=0, rows=100, guides=1, kind="shifted", pairs=None, flaws=FLAWS):
    """A model and its screen. A readout has up to two causes; one in ten is confounded with a target."""
    rng = np.random.default_rng(seed)
    core, count = lcd.LinearSEM.random(targets, degree=3, confounders=pairs, rng=rng), targets + readouts
    B, omega = np.zeros((count, count)), np.eye(count)
    B[:targets, :targets], omega[:targets, :targets] = core.B, core.omega
    for j in range(targets, count):
        causes = rng.choice(targets, rng.integers(3), replace=False)
        B[j, causes] = (
            rng.choice([-1, 1], len(causes)) * rng.uniform(0.3, 0.9, len(causes)) / core.spread[causes]
        )
    shared = np.zeros((readouts, targets))
    chosen = np.flatnonzero(rng.random(readouts) < 0.1)
    shared[chosen, rng.integers(targets, size=len(chosen))] = rng.uniform(0.3, 0.5, len(chosen))
    omega[targets:, :targets], omega[:targets, targets:] = shared, shared.T
    among = shared @ np.linalg.solve(core.omega, shared.T)
    omega[targets:, targets:] += (among + among.T) / 2
    model = lcd.LinearSEM.from_matrices(B, omega)
    design = [{}, *({kind: name} for name in model.variables[:targets] for _ in range(guides))]
    return model, model.run(
        design,
        [50 * rows if targets > 100 else 10 * rows, *[rows] * (len(design) - 1)],
        flaws=lcd.Flaws(**flaws),
        rng=rng,
    )


def score(name, seed):
    """The shares false and found. Pairs of two readouts are not tested, and do not count."""
    model, study = simulate(seed, **STUDIES[name])
    result = lcd.discover(study)
    testable = model.confounders[~model.confounders[["var1", "var2"]].isin(result.readouts).all(axis=1)]
    true, found = (
        set(map(frozenset, zip(t.var1, t.var2, strict=True))) for t in (testable, result.confounders)
    )
    edges = result.edges.merge(model.edges)
    return {
        "study": name,
        "false edges": 1 - len(edges) / max(len(result.edges), 1),
        "false pairs": len(found - true) / max(len(found), 1),
        "edges found": len(edges) / len(model.edges),
        "pairs found": len(found & true) / len(true) if true else np.nan,
        "coverage": edges.coefficient.between(edges.ci_low, edges.ci_high).mean(),
    }


def accuracy(options):
    seeds = range(options.first_seed, options.first_seed + options.models)
    scores = pd.DataFrame(score(name, seed) for name in options.only or STUDIES for seed in seeds)
    print((100 * scores.groupby("study", sort=False).mean()).round(0).to_markdown())


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def dense(_):
    for targets, rows in SHAPES:
        study = simulate(0, targets, rows=rows)[1]
        stacked = np.vstack([each.data.to_numpy() for each in study])
        floor = min(seconds(lambda x=stacked: x.T @ x) for _ in range(2))
        ours = min(seconds(lambda s=study: lcd.discover(s).edges) for _ in range(2))
        print(f"{targets} targets of {rows} rows: {ours:.2f} s, {ours / floor:.1f} times X.T @ X", flush=True)


def sparse(options):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(options.folder or scratch) / "screen.h5ad"
        if not path.exists():
            # Another process, so that the simulation's memory is not counted as a child's.
            subprocess.run([sys.executable, __file__, "write", "--folder", path.parent], check=True)
        floor = seconds(lambda: subprocess.run([sys.executable, "-c", BARE_PASS, path], check=True))
        command = [sys.executable, "-m", "latentcd", "discover", path, "--out", Path(scratch) / "report"]
        command += [
            "--condition",
            "target",
            "--baseline",
            "non-targeting",
            "--kind",
            "shifted",
            "--guide",
            "guide",
        ]
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        ours = time.perf_counter() - started
    if status:
        raise SystemExit("The command failed.")
    print(f"{ours:.1f} s, {ours / floor:.1f} times the bare pass, in {usage.ru_maxrss / 2**20:.1f} GB")


def write(options):
    model = lcd.LinearSEM.random(500, degree=3, rng=0)
    counts = simulate_counts(
        model, readouts=7500, cells=64, baseline_guides=63, failing=0.1, means=(0.03, 1), rng=0
    )
    counts.write_h5ad(Path(options.folder) / "screen.h5ad")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, dense, sparse, write)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--models", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=STUDIES)
    parser.add_argument("--folder", help="Keep the .h5ad here, and use it if it is there.")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
