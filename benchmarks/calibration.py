"""Do the methods keep their promises?

    python benchmarks/calibration.py [default] [--models 20] [--first-seed 0] [--jobs 2] [--only STUDY ...]
    python benchmarks/calibration.py differences weak [--runs 2000]

`default` scores the default call on clean, flawed and incomplete studies. `differences` and `weak` measure
the level of the tests of `paths` and `iv`.
"""

import argparse
import inspect
import time
from itertools import product

import numpy as np
import pandas as pd

import latentcd as lcd
from latentcd.parallel import run_tasks

# Each model with true nulls. In the second, the tiers above each null pair hold real confounders.
NULLS = {
    "chain": (
        lcd.LinearSEM({("x", "y"): 0.8, ("y", "w"): 0.7}, {("x", "y"): 0.4}, variables=list("xywv")),
        [("order", "w", "x"), ("edge", "x", "w"), *(("confounder", *pair) for pair in ("xw", "yw", "wv"))],
    ),
    "confounded above": (
        lcd.LinearSEM(
            {("x", "y"): 0.8, ("y", "w"): 0.7, ("y", "v"): 0.6},
            {("x", "y"): 0.5, ("x", "w"): 0.4, ("x", "v"): 0.4},
            variables=list("xywv"),
        ),
        [("edge", "x", "w"), *(("confounder", *pair) for pair in ("yw", "yv", "wv"))],
    ),
}
DESIGNS = {
    "randomized": [{}, *({"randomized": name} for name in "xywv")],
    "two at a time": [{}, *({"randomized": list(pair)} for pair in ("xv", "yv", "xw", "yw"))],
    "clamped": [{}, *({"clamped": name} for name in "xywv")],
    "shifted": [{}, *({"shifted": name} for name in "xywv")],
    "instruments": [{"instruments": {f"z{name}": name for name in "xywv"}}],
}

VARIABLES, ROWS, PASSIVE_ROWS = 12, 200, 2000
# name: the keywords of `Flaws`, and any of `kind` and `targeted`, the share of the variables that are targets
STUDIES = {
    "clean": {},
    "clean, randomized": {"kind": "randomized"},
    "clean, clamped": {"kind": "clamped"},
    "batch offsets": {"batch": 0.1},
    "shared response": {"response": 0.3},
    "off-target hits": {"off_target": 0.25},
    "off-target hits, randomized": {"off_target": 0.25, "kind": "randomized"},
    "noisy readings": {"reliability": 0.6},
    "saturation": {"saturation": 0.6},
    "damping": {"damping": 0.6},
    "outliers": {"outliers": 0.002},
    "failed shifts": {"failed": 0.17},
    "masked shifts": {"masked": 0.17},
    "one untargeted": {"targeted": 0.92},
    "half targeted": {"targeted": 0.5},
    "unknown targets": {"unknown": 0.5},
    "missing cells": {"missing": 0.25},
    "unrecorded variables": {"unrecorded": 0.2},
    "several at once": {
        "targeted": 0.8, "batch": 0.05, "response": 0.15, "off_target": 0.1, "reliability": 0.8, "failed": 0.1
    },
}  # fmt: skip


def score_default(name, seed):
    """One random model under one of `STUDIES`. A seed gives the same model in all of them."""
    sizes, rng = dict(STUDIES[name]), np.random.default_rng(seed)
    kind, targeted = sizes.pop("kind", "shifted"), sizes.pop("targeted", 1)
    model = lcd.LinearSEM.random(VARIABLES, degree=3, rng=rng)
    targets = model.variables[: round(targeted * VARIABLES)]
    design, rows = [{}, *({kind: target} for target in targets)], [PASSIVE_ROWS, *[ROWS] * len(targets)]
    study = model.run(design, rows, flaws=lcd.Flaws(**sizes), rng=rng)
    started = time.process_time()
    result = lcd.discover(study)
    seconds, score = time.process_time() - started, model.score(result)
    true = result.edges.merge(model.edges)
    return {
        "study": name,
        "false edges": 1 - score.edges.precision,
        "false pairs": 1 - score.confounders.precision,
        "edges found": score.edges.recall,
        "pairs found": score.confounders.recall,
        "covered": true.coefficient.between(true.ci_low, true.ci_high).sum(),
        # A saturating effect has no one true slope.
        "intervals": np.nan if "saturation" in sizes else len(true),
        "seconds": seconds,
    }


def default(names, seeds, jobs):
    """The default call, in per cent, with the standard error over models.

    A false discovery rate is the mean over models of the share of the findings that are false. Coverage is
    that of the 95% intervals of the true edges that were reported.
    """
    studies = pd.DataFrame(run_tasks(score_default, list(product(names, seeds)), jobs, False))
    studies = studies.groupby("study", sort=False)
    rates = studies[["false edges", "false pairs", "edges found", "pairs found"]]
    table = (100 * rates.mean()).map("{:.1f}".format) + (100 * rates.sem()).map(" ± {:.1f}".format)
    coverage = 100 * studies.covered.sum() / studies.intervals.sum().replace(0, np.nan)
    table["coverage"] = coverage.map("{:.1f}".format, na_action="ignore").fillna("")
    table["median seconds"] = studies.seconds.median().map("{:.2f}".format)
    return table


def differences(runs, rows=200):
    """How often each kind of test rejects a true null at the 5% level, in per cent."""
    table = {}
    for (title, (model, nulls)), (name, design) in product(NULLS.items(), DESIGNS.items()):
        for method in ("paths", "iv"):
            p_values = np.empty((runs, len(nulls)))
            for seed in range(runs):
                estimate = lcd.discover(model.run(design, rows, rng=seed), method=method).estimate
                stages = {"order": estimate.order, "edge": estimate.edges, "confounder": estimate.confounders}
                p_values[seed] = [
                    stages[stage].p_value[model.index(b), model.index(a)] if stages[stage] else np.nan
                    for stage, a, b in nulls
                ]
            rejected = pd.DataFrame(np.where(np.isnan(p_values), np.nan, p_values < 0.05)).mean()
            rates = {(title, *null): 100 * rate for null, rate in zip(nulls, rejected, strict=True)}
            table.setdefault((method, name), {}).update(rates)
    return pd.DataFrame(table).T.sort_index(level=0, ascending=False, sort_remaining=False)


def weak(runs):
    """Coverage of the default set, and false edges, with no true effect and errors correlated 0.95."""
    table = {}
    for rows, count, strength, uneven in [
        (200, 1, 2, False),
        (200, 3, 2, False),
        (200, 1, 2, True),
        (200, 3, 2, True),
        (50, 1, 2, False),
        (1000, 5, 2, False),
        *((2000, count, 20, False) for count in (1, 5, 12, 30)),
    ]:
        covered, false, strengths = [], [], []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            z, (v, own) = rng.normal(size=(rows, count)), rng.normal(size=(2, rows))
            x = z.sum(1) * np.sqrt((strength - 1) / rows) + v
            u = (0.95 * v + np.sqrt(1 - 0.95**2) * own) * (np.sqrt(0.5 + z[:, 0] ** 2 / 2) if uneven else 1)
            frame = pd.DataFrame(z).assign(x=x, y=u)
            result = lcd.discover([lcd.Experiment(frame, instruments=dict.fromkeys(range(count), "x"))])
            covered.append(0 in result.effect("x", "y").confidence_set)
            false.append(len(result.edges) > 0)
            explained = np.linalg.lstsq(z, x)[1][0]
            strengths.append((x @ x - explained) / count / (explained / (rows - count)))
        key = f"{rows} rows, {count} instruments, F = {strength}{', uneven noise' if uneven else ''}"
        table[key] = {
            "mean F": np.mean(strengths),
            "coverage": 100 * np.mean(covered),
            "false edge": 100 * np.mean(false),
        }
    return pd.DataFrame(table).T


if __name__ == "__main__":
    parts = {"default": default, "differences": differences, "weak": weak}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["default"], help=", ".join(parts))
    parser.add_argument("--models", type=int, default=20, help="random models per study, in `default`")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=list(STUDIES), default=list(STUDIES), metavar="STUDY")
    parser.add_argument("--runs", type=int, default=2000, help="studies per row, in the other parts")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}; got {', '.join(unknown)}")
    for part in arguments.parts:
        if part == "default":
            seeds = range(arguments.first_seed, arguments.first_seed + arguments.models)
            text = default(arguments.only, seeds, arguments.jobs).to_markdown(disable_numparse=True)
        else:
            text = parts[part](arguments.runs).round(1).to_string()
        print(inspect.getdoc(parts[part]), text, sep="\n\n", flush=True)
