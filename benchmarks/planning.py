"""The long checks of planning: `python benchmarks/planning.py [plans] [recovery] [next] [power]`."""

import sys
import time
from collections import Counter

import numpy as np

import latentcd as lcd
from latentcd.study.experiment import KINDS


def plans():
    """The time of large plans, and how near capped plans come to their lower bound."""
    lcd.plan(3)
    for cap in (None, 150, 10, 1):
        start = time.process_time()
        plan = lcd.plan(5000, max_targets=cap)
        seconds = time.process_time() - start
        print(f"N = 5000, cap {cap}: {len(plan)} experiments (bound {plan.lower_bound}), {seconds:.2f} s")
    capped = (lcd.plan(n, max_targets=cap) for n in range(2, 127) for cap in range(1, n // 2 + 1))
    print(
        "Capped plans to N = 126, by experiments over the bound:",
        Counter(len(p) - p.lower_bound for p in capped),
    )


def recovery():
    """Each kind of plan, with exact moments, on a random model of each size up to 30."""
    for kind in KINDS:
        models = [lcd.LinearSEM.random(n, degree=3, rng=n) for n in range(2, 31)]
        scores = [m.score(lcd.discover(m.run_exact(lcd.plan(m.variables, kind)))) for m in models]
        error = max(score.max_error for score in scores)
        print(
            f"{kind}: {sum(s.perfect for s in scores)} of {len(scores)} recovered, largest error {error:.0e}"
        )


def following(models=100):
    """Follow `next_experiment` from passive data, with exact moments."""
    excess, settled = Counter(), 0
    for seed in range(1000, 1000 + models):
        rng = np.random.default_rng(seed)
        n, cap = int(rng.integers(2, 21)), rng.choice([None, None, 2, 4])
        kind = str(rng.choice(KINDS, p=[0.7, 0.1, 0.1, 0.1]))
        model = lcd.LinearSEM.random(n, degree=rng.choice([1, 2, 4]), rng=rng)
        study = [model.exact()]
        while (step := (result := lcd.discover(study)).next_experiment(kind, cap)) and len(study) < 3 * n:
            study += model.run_exact([step])
        excess[len(study) - 1 - len(lcd.plan(n, kind, cap))] += 1
        settled += result.undetermined.empty and model.score(result).perfect
    print(f"{settled} of {models} settled; by experiments over the fixed plan: {sorted(excess.items())}")


def power(runs=1000):
    """The predicted power against the share of fresh studies that report the link."""
    cases = [
        ("edge", 0.15, "randomized", "auto", 0.8),
        ("confounder", 0.15, "randomized", "auto", 0.8),
        ("edge", 0.2, "shifted", "auto", 0.9),
        ("confounder", 0.25, "instruments", "auto", 0.5),
        ("edge", 0.8, "clamped", "iv", 0.8),
        ("edge", 0.05, "randomized", "iv", 0.8),
        ("confounder", 0.3, "randomized", "paths", 0.8),
    ]
    for seed, (link, size, kind, method, wanted) in enumerate(cases):
        links = {"edge": {("a", "b"): 0.6, ("b", "c"): -0.5}, "confounder": {("b", "d"): 0.4}}
        links[link]["a", "c"] = size
        model, design = lcd.LinearSEM(*links.values()), lcd.plan(list("abcd"), kind)
        start = time.process_time()
        answer = lcd.power(model, design, **{link: ("a", "c")}, power=wanted, method=method, rng=seed)
        seconds, rng, hits = time.process_time() - start, np.random.default_rng([1, seed]), 0
        for _ in range(runs):
            result = lcd.discover(model.run(design, answer.rows, rng=rng), method=method)
            hits += ["a", "c"] in getattr(result, f"{link}s").iloc[:, :2].to_numpy().tolist()
        print(
            f"{link} {size}, {kind}, {method}: {answer.rows} rows, predicted {answer.power:.1%}, "
            f"simulated {hits / runs:.1%}, {seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    parts = {"plans": plans, "recovery": recovery, "next": following, "power": power}
    for name in sys.argv[1:] or parts:
        parts[name]()
