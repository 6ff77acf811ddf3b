"""Screens with one row per knock-out: the ranking of edges, predictions of held-out knock-outs, and time.

python benchmarks/unreplicated.py [ranking] [prediction] [speed] [--runs N] [--only TEXT] [--first-seed K]
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import latentcd as lcd
from latentcd.estimators.screen import unreplicated

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from knock_outs import (
    Linear,
    Saturating,
    as_experiments,
    as_screen,
    average_precision,
    each_once,
    network,
    z_scores,
)

HUBS = {"hubs": True, "loops": True}
QUIET = {"intrinsic": 0.02, "reading": 0.3}
RANKINGS = {
    "linear": {},
    "linear, noise in the readings": {"options": {"propagated": 0}},
    "linear, hubs and loops": {"shape": HUBS, "options": {"propagated": 0.5}},
    "linear, hubs, noise grows": {"shape": HUBS, "options": {"propagated": 0, "growing": True}},
    "linear, 50 confounded pairs": {"options": {"hidden": 50}},
    "linear, a factor behind all": {"options": {"factor": 1}},
    "linear, shifted, 15% fail": {"options": {"propagated": 0.5}, "failed": 0.15},
    "saturating": {"kind": Saturating},
    "saturating, hubs and loops": {"kind": Saturating, "shape": HUBS},
    "saturating, hubs, little noise": {"kind": Saturating, "shape": HUBS, "options": QUIET},
    "linear, 30 genes": {"genes": 30},
    "linear, 10 genes": {"genes": 10, "shape": {"degree": 1.3}},
    "saturating, 10 genes": {"genes": 10, "shape": {"degree": 1.3}, "kind": Saturating, "options": QUIET},
}
# `left` is the share of its level that a target keeps.
PREDICTIONS = {
    "saturating, knock-outs": {"kind": Saturating, "shape": HUBS},
    "saturating, knock-downs to 1/2": {"kind": Saturating, "shape": HUBS, "left": 0.5},
    "saturating, knock-downs to 0.9": {"kind": Saturating, "shape": HUBS, "left": 0.9},
    "linear, knock-outs": {},
    "linear, knock-downs to 1/2": {"left": 0.5},
} | {
    f"{name}, 20 genes, {rows} rows, {method}": {"genes": 20, "rows": rows, "method": method} | spec
    for name, rows, spec in (
        ("saturating, to 0.9", 5, {"kind": Saturating, "left": 0.9}),
        ("linear, to 0.95", 20, {"left": 0.95}),
        ("linear, to 1/2", 20, {"left": 0.5}),
    )
    for method in ("auto", "iv", "paths")
}
SHAPES = {
    f"{c:,} targets, {g:,} genes": (c, g) for c, g in ((100, 100), (1000, 1000), (500, 8000), (5000, 5000))
}


def draw(rng, genes=100, kind=Linear, shape=None, options=None, **_):
    return kind(network(rng, genes, **shape or {}), rng, **options or {})


def ranking(spec, rng):
    model = draw(rng, **spec)
    truth, clamped = model.edges, "failed" not in spec
    targets = each_once(len(truth))
    rows = model.rows(targets, rng.random(len(targets)) < spec.get("failed", 0), clamped)
    tests = lcd.discover(as_experiments(rows, targets, clamped)).tests.query("stage == 'edge'")
    at, q_values = (tests.var2.to_numpy(int), tests.var1.to_numpy(int)), np.full(truth.shape, np.nan)
    q_values[at], found = tests.q_value, (tests.decision == "found").to_numpy()
    return {
        "z-scores": average_precision(z_scores(rows), truth),
        "q_value": average_precision(-q_values, truth),
        "found": truth[at][found].sum() / truth.sum(),
        "false": (~truth[at][found]).sum() / max(found.sum(), 1),
    }


def prediction(spec, rng):
    """Squared errors for the other genes, over those of no change, when two regulators are knocked out."""
    model, left, count = draw(rng, **spec), spec.get("left", 0), spec.get("rows", 1)
    targets = each_once(len(model.edges))
    rows = np.stack([model.rows(targets, left, clamped=not left) for _ in range(count)], 1)
    result = lcd.discover(as_experiments(rows, targets, not left), method=spec.get("method", "auto"))
    regulators, scores = np.flatnonzero(model.edges.any(0)), []
    for _ in range(10):
        held = rng.choice(regulators, 2, replace=False).tolist()
        truth = model.rows([held] * 50, noise=int(isinstance(model, Saturating))).mean(0)
        means = result.predict(dict.fromkeys(held, 0.0)).means.assign(truth=truth, usual=rows[-1].mean(0))
        means = means.drop(held).dropna(subset="mean")
        errors = means[["usual", "unshrunk", "mean"]].sub(means.truth, axis=0) ** 2
        scores.append([*errors.mean(), means.truth.between(means.ci_low, means.ci_high).mean()])
    usual, plain, shrunk, covered = np.mean(scores, 0)
    return {"unshrunk": plain / usual, "mean": shrunk / usual, "covered": covered}


def speed(spec, rng):
    causes, genes = spec
    edges = np.vstack([network(rng, causes, loops=True), rng.random((genes - causes, causes)) < 1 / causes])
    slopes = sparse.csr_array(edges, dtype=float)
    slopes.data *= rng.uniform(0.3, 0.8, slopes.nnz) * rng.choice([-1, 1], slopes.nnz)
    x = errors = rng.normal(size=(genes, causes + 1))
    for _ in range(15):
        x = slopes @ x[:causes] + errors
        x[np.diag_indices(causes)] = -10
    screen, constraints = (
        as_screen(x.T, each_once(causes), causes),
        lcd.Knowledge().constraints(range(causes)),
    )
    start = time.process_time()
    x @ x[:causes].copy().T
    middle = time.process_time()
    found = unreplicated.fit(screen, constraints, 0.05).estimate.edges.found
    return {
        "product, s": middle - start,
        "fit, s": time.process_time() - middle,
        "found": found[edges[:causes]].mean(),
        "false": 1 - edges[:causes][found].mean(),
    }


PARTS = {"ranking": (ranking, RANKINGS), "prediction": (prediction, PREDICTIONS), "speed": (speed, SHAPES)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ranking", "prediction"])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", default="")
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.runs)
    for part in args.parts:
        measure, cases = PARTS[part]
        table = {
            name: pd.DataFrame([measure(spec, np.random.default_rng(seed)) for seed in seeds]).mean()
            for name, spec in cases.items()
            if args.only in name
        }
        print(f"{part}:\n{pd.DataFrame(table).T.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
