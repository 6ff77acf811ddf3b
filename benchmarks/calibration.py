"""Do the tests keep their level? The parts are `differences` and `weak`."""

import argparse

import numpy as np
import pandas as pd

import latentcd as lcd

# In this chain there is no edge x -> w, no effect of w on x, and no confounder of x and w or of y and w.
CHAIN = lcd.LinearSEM({("x", "y"): 0.8, ("y", "w"): 0.7}, {("x", "y"): 0.4}, variables=list("xywv"))
NULLS = [("order", "w", "x"), ("edge", "x", "w"), ("confounder", "x", "w"), ("confounder", "y", "w")]
DESIGNS = {
    "randomized": [{}, *({"randomized": name} for name in "xywv")],
    "two at a time": [{}, *({"randomized": list(pair)} for pair in ("xv", "yv", "xw", "yw"))],
    "clamped": [{}, *({"clamped": name} for name in "xywv")],
    "shifted": [{}, *({"shifted": name} for name in "xywv")],
    "instruments": [{"instruments": {f"z{name}": name for name in "xywv"}}],
}


def differences(runs, rows=200):
    """How often each kind of test rejects a true null at the 5% level, in per cent."""
    table = {}
    for name, design in DESIGNS.items():
        for method in ("paths", "iv"):
            p_values = []
            for seed in range(runs):
                tests = lcd.discover(CHAIN.run(design, rows, rng=seed), method=method).tests
                p_values.append(tests.set_index(["stage", "var1", "var2"]).p_value.reindex(NULLS))
            p_values = pd.concat(p_values, axis=1)
            table[name, method] = 100 * (p_values < 0.05).sum(axis=1) / p_values.count(axis=1)
    return pd.DataFrame(table).T


def weak(runs):
    """Coverage of the default set, and false edges, with a first-stage F near 2 and errors correlated 0.9."""
    table = {}
    for rows, count, uneven in [
        (200, 1, False),
        (200, 3, False),
        (200, 1, True),
        (50, 1, False),
        (1000, 5, False),
    ]:
        covered, false, strengths = [], [], []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            z, (v, own) = rng.normal(size=(rows, count)), rng.normal(size=(2, rows))
            x = z.sum(1) / np.sqrt(rows) + v
            u = (0.9 * v + np.sqrt(0.19) * own) * (np.sqrt(0.5 + z[:, 0] ** 2 / 2) if uneven else 1)
            frame = pd.DataFrame(z).assign(x=x, y=u)
            result = lcd.discover([lcd.Experiment(frame, instruments=dict.fromkeys(range(count), "x"))])
            covered.append(0 in result.effect("x", "y").confidence_set)
            false.append(len(result.edges) > 0)
            explained = np.linalg.lstsq(z, x)[1][0]
            strengths.append((x @ x - explained) / count / (explained / (rows - count)))
        key = f"{rows} rows, {count} instruments{', uneven noise' if uneven else ''}"
        table[key] = {
            "mean F": np.mean(strengths),
            "coverage": 100 * np.mean(covered),
            "false edge": 100 * np.mean(false),
        }
    return pd.DataFrame(table).T


if __name__ == "__main__":
    parts = {"differences": differences, "weak": weak}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=2000)
    arguments = parser.parse_args()
    for part in arguments.parts:
        print(parts[part].__doc__, parts[part](arguments.runs).round(1).to_string(), sep="\n", flush=True)
