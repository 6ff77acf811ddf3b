"""Many weak instruments: judges of unequal strictness, whose cases are assigned at random.

    python benchmarks/judges.py [--runs 400] [--judges 80] [--cases 30] [--strength 3] [--only DESIGN ...]

The true effect is zero, and the errors of the sentence x and the outcome y are correlated 0.8. `--strength`
is the expected first-stage F. The peer is the conditional likelihood-ratio set of ivmodels.
"""

import argparse

import numpy as np
import pandas as pd
from ivmodels.tests import inverse_conditional_likelihood_ratio_test

import latentcd as lcd

# name: the options of `discover`
DESIGNS = {
    "default": {},
    "classical errors": {"cov_type": "classical"},
    "jive": {"estimator": "jive"},
    "2sls": {"estimator": "2sls"},
    "binary sentence": {},
    "uneven noise": {},
    "clustered by judge": {"cluster": "judge"},
    "clustered by day": {"cluster": "day"},
}


def court(design, judges, cases, strength, rng):
    judge, day = np.repeat(np.arange(judges), cases), rng.integers(100, size=judges * cases)
    strictness = rng.standard_normal(judges)
    strictness *= np.sqrt((strength - 1) / cases) / strictness.std()
    v, own = rng.standard_normal((2, judges * cases))
    x, y = strictness[judge] + v, 0.8 * v + 0.6 * own
    if design == "binary sentence":
        x = 2.0 * (1.25 * strictness[judge] + v > 0)
    elif design == "uneven noise":
        y = y * np.exp(rng.normal(0, 0.3, judges))[judge]
    elif design == "clustered by day":
        y = y + 0.5 * rng.standard_normal(100)[day]
    return pd.DataFrame({"x": x, "y": y, "judge": pd.Categorical(judge), "day": day})


def one_run(design, table):
    experiment = lcd.Experiment(table, instruments={"judge": "x"})
    result = lcd.discover(experiment, ["x", "y"], **DESIGNS[design])
    effect = result.effect("x", "y")
    row = {
        "estimate": effect.estimate,
        "width": effect.ci_high - effect.ci_low,
        "coverage": 0 in effect.confidence_set,
        "misfit": result.checks.failed.iloc[0],
    }
    if design == "default":
        indicators = pd.get_dummies(table.judge, drop_first=True, dtype=float)
        arrays = indicators.to_numpy(), table[["x"]].to_numpy(), table.y.to_numpy()
        row["ivmodels' width"] = inverse_conditional_likelihood_ratio_test(*arrays, tol=1e-4).length()
    return row


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in {"runs": 400, "judges": 80, "cases": 30, "strength": 3.0}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--only", nargs="*", default=list(DESIGNS), choices=list(DESIGNS), metavar="DESIGN")
    options, table = parser.parse_args(), {}
    for design in options.only:
        sizes = options.judges, options.cases, options.strength
        courts = (court(design, *sizes, np.random.default_rng(seed)) for seed in range(options.runs))
        runs = pd.DataFrame([one_run(design, each) for each in courts])
        shares = ["coverage", "misfit"]
        table[design] = pd.concat(
            [runs.drop(columns=shares).median().add_prefix("median "), runs[shares].mean()]
        )
    print(pd.DataFrame(table).T.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
