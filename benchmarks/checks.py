"""Size and power of the test of fit, recovery of hidden causes, and coverage of predictions, by simulation.

python benchmarks/checks.py [size] [power] [hidden] [prediction] [--runs N] [--only TEXT] [--first-seed K]
"""

import argparse
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

import latentcd as lcd
from latentcd.study.experiment import KINDS


def with_data(experiment, data):
    return lcd.Experiment(data, **{kind: getattr(experiment, kind) for kind in KINDS})


def singles(names, kind, repeats=1, size=None):
    return [{}] + [{kind: [name] if size is None else {name: size}} for name in names] * repeats


def halves(names, kind):
    codes = dict(zip(names, combinations(range(6), 3), strict=False))
    return [{}] + [{kind: [name for name in names if k in codes[name]]} for k in range(6)]


def uneven(rng, shape):
    return rng.standard_normal(shape) * np.sqrt(rng.gamma(2, 0.5, (shape[0], 1)))


def in_clusters(rng, shape):
    """Runs of ten rows share 30% of their noise."""
    shared = np.repeat(rng.standard_normal((shape[0] // 10, shape[1])), 10, axis=0)
    return 0.3**0.5 * shared + 0.7**0.5 * rng.standard_normal(shape)


def simulate(rng, design, *, size=10, rows=200, control=None, noise="gaussian", twist=None, **shape):
    """A random model, a study of it, and the options that `discover` needs."""
    model = lcd.LinearSEM.random(size, rng=rng, **shape)
    steps = design(list(model.variables))
    sizes = [rows if step else control or rows for step in steps]
    study = model.run(steps, sizes, noise=in_clusters if twist == "clusters" else noise, rng=rng)
    options = {"clusters": {"cluster": "plate"}, "weights": {"weights": "w"}, "controls": {"controls": "age"}}
    for k, experiment in enumerate(study):
        data, n = experiment.data, sizes[k]
        if twist == "clusters":
            data = data.assign(plate=np.arange(n) // 10 + k * 10**6)
        elif twist == "weights":
            data = data.assign(w=rng.gamma(3, size=n))
        elif twist == "controls":
            age = rng.standard_normal(n) + k % 3
            data = (data + np.outer(age, np.linalg.solve(np.eye(size) - model.B, np.ones(size)))).assign(
                age=age
            )
        elif twist == "offsets":
            data = data + rng.normal(0, 2, size)
        elif twist == "covariances":
            roles = {kind: getattr(experiment, kind) for kind in KINDS}
            data = lcd.Experiment.from_covariance(data.cov(), n, means=data.mean(), **roles).data
        study[k] = with_data(experiment, data)
    return model, study, options.get(twist, {})


randomized, clamped, shifted = (partial(singles, kind=kind) for kind in KINDS[:3])
twice = partial(shifted, repeats=2)
TRUE_MODELS = {
    "randomized": {"design": randomized},
    "randomized, 20 variables, 100 rows": {"design": randomized, "size": 20, "rows": 100},
    "randomized, 3 variables": {"design": randomized, "size": 3},
    "randomized, 25 rows": {"design": randomized, "size": 5, "rows": 25},
    "randomized, half at a time": {"design": partial(halves, kind="randomized"), "size": 20, "rows": 300},
    "randomized, batch offsets": {"design": randomized, "twist": "offsets"},
    "randomized, no passive": {"design": lambda names: randomized(names)[1:]},
    "randomized, feedback": {"design": randomized, "loops": 2},
    "randomized, all pairs confounded": {"design": randomized, "confounders": 45},
    "randomized, 3 of 10": {"design": lambda names: randomized(names[:3], repeats=2)},
    "randomized, skewed": {"design": randomized, "noise": "exponential"},
    "randomized, heavy tails": {"design": randomized, "noise": "student"},
    "randomized, uneven rows": {"design": randomized, "noise": uneven},
    "randomized, uniform": {"design": randomized, "noise": "uniform"},
    "randomized, clusters": {"design": randomized, "twist": "clusters"},
    "clamped, 50 rows": {"design": clamped, "rows": 50, "control": 1000},
    "clamped twice, 3 rows": {"design": partial(clamped, repeats=2), "rows": 3, "control": 200},
    "clamped in pairs": {"design": lambda v: [{}] + [{"clamped": pair} for pair in combinations(v[:5], 2)]},
    "shifted twice": {"design": twice},
    "shifted twice, skewed, 50 rows": {"design": twice, "noise": "exponential", "rows": 50, "control": 500},
    "shifted twice, weights": {"design": twice, "twist": "weights"},
    "shifted twice, clusters": {"design": twice, "twist": "clusters"},
    "shifted twice, controls": {"design": twice, "twist": "controls"},
    "shifted twice, covariances": {"design": twice, "twist": "covariances"},
    "two instruments each": {
        "design": lambda names: [{"instruments": {f"z{z}{name}": name for name in names for z in "ab"}}],
        "size": 5,
        "rows": 400,
    },
    "all four kinds": {
        "design": lambda v: [
            *randomized(v[:4]),
            *clamped(v[3:6])[1:],
            *shifted(v[5:8])[1:],
            {"instruments": {f"z{name}": name for name in v[7:]}},
        ]
    },
}


def overall(study, **options):
    return lcd.discover(study, method="iv", **options).checks


def size(spec, rng):
    _, study, options = simulate(rng, **spec)
    p_value = overall(study, **options).p_value.iloc[0]
    return {"rejected at 5%": p_value < 0.05, "withheld": np.isnan(p_value)}


def planted(fault, rng):
    """Ten variables and 500 rows, with one fault in the last experiment."""
    model = lcd.LinearSEM.random(10, rng=rng)
    names = list(model.variables)
    edge = model.edges.iloc[rng.integers(len(model.edges))]
    if fault.startswith("off-target"):
        target, hit = (names[i] for i in rng.choice(10, 2, replace=False))
        push = 0.5 * model.exact().data.covariance.loc[hit, hit] ** 0.5
        study = model.run(singles(names if "complete" in fault else [target], "shifted"), 500, rng=rng)
        last = lcd.Experiment(model.sample(500, shifted={target: 2, hit: push}, rng=rng).data, shifted=target)
    elif fault.startswith("knock-out"):
        hit = edge.cause
        study = model.run(randomized([name for name in names if name != hit]), 500, rng=rng)
        data = model.sample(500, clamped={hit: -2}, rng=rng).data
        data[hit] += rng.normal(0, float(fault.split()[-1]), 500)
        last = lcd.Experiment(data, randomized=hit)
    else:
        hit, changed = edge.effect, model.B.copy()
        changed[model.index(hit), model.index(edge.cause)] += 0.3
        study = model.run(randomized(names), 500, rng=rng)
        last = lcd.LinearSEM.from_matrices(changed, model.omega).sample(500, rng=rng)
    checks = overall([*study, last])
    there = checks[checks.failed & (checks.experiment == str(len(study) + 1))]
    named = hit in {*there.variable, *there.other}
    return {"flagged": checks.failed.iloc[0], "experiment named": len(there) > 0, "variable named": named}


FAULTS = [
    "off-target hit, complete design",
    "off-target hit, one target",
    "knock-out declared randomized, noise 0.1",
    "knock-out declared randomized, noise 0.5",
    "knock-out declared randomized, noise 1",
    "one effect larger by 0.3",
]


def hidden(spec, rng):
    """One hidden cause behind five of twelve variables, and 1,000 rows in each experiment."""
    model = lcd.LinearSEM.random(12, confounders=spec["pairs"], factors=1, factor_size=5, rng=rng)
    linked = (model.omega != 0).astype(int)
    five = next(group for group in combinations(range(12), 5) if linked[np.ix_(group, group)].all())
    result = lcd.discover(model.run(randomized(model.variables), 1000, rng=rng), method=spec["method"])
    causes = result.hidden_causes()
    whole = any(cause.variables == tuple(model.variables[i] for i in five) for cause in causes)
    return {"its five variables": whole, "and the right count": whole and len(causes) == 1 + spec["pairs"]}


def prediction(spec, rng):
    """Set some variables two units from their mean, in either direction."""
    spec = dict(spec)
    count, method = spec.pop("targets", 1), spec.pop("method", "iv")
    model, study, options = simulate(rng, **spec)
    do = {name: rng.choice([-2.0, 2.0]) for name in model.variables[:count]}
    predicted = lcd.discover(study, method=method, **options).predict(do=do).means.drop(list(do))
    truth = model.exact(clamped=do).data.means[predicted.index]
    return {"covered at 95%": ((predicted.ci_low <= truth) & (truth <= predicted.ci_high)).mean()}


PREDICTIONS = {
    name: TRUE_MODELS[name]
    for name in (
        *(
            f"randomized{rest}"
            for rest in ("", ", half at a time", ", no passive", ", feedback", ", 3 of 10")
        ),
        *("randomized, heavy tails", "clamped, 50 rows", "shifted twice", "shifted twice, clusters"),
        *("shifted twice, weights", "two instruments each"),
    )
} | {
    "randomized, three set": {"design": randomized, "targets": 3},
    "shifted, three set": {"design": shifted, "targets": 3},
    "half at a time, three set": TRUE_MODELS["randomized, half at a time"] | {"targets": 3},
    "clamped, no passive": {"design": lambda v: [*clamped(v)[1:], *clamped(v, size=-2)[1:]]},
}
HIDDEN = {
    f"{m}, {pairs} further pairs": {"method": m, "pairs": pairs} for m in ("auto", "iv") for pairs in (0, 2)
}
PARTS = {
    "size": (size, TRUE_MODELS),
    "power": (planted, {fault: fault for fault in FAULTS}),
    "hidden": (hidden, HIDDEN),
    "prediction": (prediction, PREDICTIONS),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="")
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    for part in args.parts:
        run, cases = PARTS[part]
        for name, spec in cases.items():
            if args.only in name:
                seeds = range(args.first_seed, args.first_seed + args.runs)
                shares = pd.DataFrame([run(spec, np.random.default_rng(seed)) for seed in seeds]).mean()
                print(f"{part}: {name}: " + ", ".join(f"{k} {v:.1%}" for k, v in shares.items()), flush=True)


if __name__ == "__main__":
    main()
