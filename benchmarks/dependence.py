"""Coverage of 95% sets where the rows of an instrument study are not independent.

    python benchmarks/dependence.py [--runs 1000]

Both the instrument and the errors follow the dependence, which is when it matters. "Ignored" takes the
default robust errors on the same data.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal

import latentcd as lcd


def series(periods, persistence, rng):
    """Three autoregressions, past their first hundred periods."""
    columns = signal.lfilter([1], [1, -persistence], rng.standard_normal((3, periods + 100)))[:, 100:]
    return columns, {"time": np.arange(periods)}, {"time": "time"}


def crossed(firms, years, shared, rng):
    """Three panels, in which a firm's effect and a year's effect have `shared` times the rest's spread."""
    firm, year = np.divmod(np.arange(firms * years), years)
    effects = rng.standard_normal((3, firms))[:, firm] + rng.standard_normal((3, years))[:, year]
    columns = shared * effects + rng.standard_normal((3, len(firm)))
    return columns, {"firm": firm, "year": year}, {"cluster": ["firm", "year"]}


STUDIES = {
    "100 periods, independent": partial(series, 100, 0),
    "100 periods, autocorrelation 0.7": partial(series, 100, 0.7),
    "1,000 periods, autocorrelation 0.7": partial(series, 1000, 0.7),
    "50 firms by 20 years, independent": partial(crossed, 50, 20, 0),
    "50 firms by 20 years, with effects of both": partial(crossed, 50, 20, 1),
    "10 firms by 10 years, with effects of both": partial(crossed, 10, 10, 1),
}


def covers(make, seed):
    (z, v, own), labels, options = make(np.random.default_rng(seed))
    table = pd.DataFrame({"z": z, "x": z + v, "y": 0.6 * v + 0.8 * own, **labels})
    experiment = lcd.Experiment(table, instruments={"z": "x"})
    fits = (lcd.discover(experiment, ["x", "y"], **chosen) for chosen in (options, {}))
    return [0 in fit.effect("x", "y").confidence_set for fit in fits]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    for name, make in STUDIES.items():
        allowed, ignored = np.mean([covers(make, seed) for seed in range(runs)], axis=0)
        print(f"{name}: {allowed:.1%}; ignored, {ignored:.1%}", flush=True)
