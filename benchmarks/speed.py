"""Time and peak memory of each feature, with the peers and the floor measured in the same run.

    python benchmarks/speed.py [fits] [flawed] [features] [peers] [wide] [startup]

The floor is one ``X.T @ X`` over all rows. Times are the median wall time of up to five runs. Memory is the
peak that a call adds to its process, or the whole peak of a command. It is read from Linux's /proc.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import latentcd as lcd

# Variables, and few and many rows per experiment.
SIZES = [(5, 100), (5, 100_000), (20, 100), (20, 10_000), (100, 100), (100, 1000), (1000, 50)]
KINDS = ["randomized", "clamped", "shifted", "instruments"]
# Runs are repeated until they have taken this long, or there are five.
PATIENCE = 1.0
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"
COMMAND = f"import sys; {PEAK}; from latentcd.cli import main; main()"


def megabytes(status, key):
    return int(re.search(rf"{key}:\s+(\d+)", status)[1]) / 1024


def measure(work):
    """Seconds, and the megabytes added at the peak."""
    status, times = Path("/proc/self/status"), []
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes(status.read_text(), "VmRSS")
    while len(times) < 5 and sum(times) < PATIENCE:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.quantile(times, 0.5, method="lower"), megabytes(status.read_text(), "VmHWM") - before


def command(*arguments):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return time.perf_counter() - start, megabytes(done.stderr, "VmHWM")


def show(rows):
    table = pd.DataFrame(rows).T.map(lambda cell: f"{cell[0]:.3g} s, {cell[1]:.0f} MB", na_action="ignore")
    print(table.fillna("").to_markdown(), end="\n\n", flush=True)


def simulate(variables, rows, kind, baseline=None):
    model = lcd.LinearSEM.random(variables, degree=3, rng=variables)
    if kind == "instruments":
        return model, model.run(
            [{kind: {f"z_{name}": name for name in model.variables}}], rows * variables, rng=0
        )
    design = [{}, *({kind: name} for name in model.variables)]
    return model, model.run(design, [baseline or max(rows, 5 * variables)] + [rows] * variables, rng=0)


def findings(study, **options):
    result = lcd.discover(study, **options)
    return result, result.edges, result.confounders


def floor(study):
    rows = np.vstack([experiment.data.to_numpy() for experiment in study])
    return measure(lambda: rows.T @ rows)


def batched(experiment):
    roles = {kind: getattr(experiment, kind) for kind in KINDS}
    return lcd.Experiment(experiment.data.assign(batch=np.arange(len(experiment.data)) % 50), **roles)


def fits():
    """`discover`, from tables to edges and confounders."""
    table = {}
    for variables, rows in SIZES:
        row = table[f"{variables} x {rows:,}"] = {}
        for kind in KINDS:
            _, study = simulate(variables, rows, kind)
            row[kind] = measure(lambda study=study: findings(study))
        _, study = simulate(variables, rows, "randomized")
        row["classical"] = measure(lambda study=study: findings(study, cov_type="classical"))
        clustered = [batched(experiment) for experiment in study]
        row["clustered"] = measure(lambda study=clustered: findings(study, cluster="batch"))
        for method in ["iv", "paths"] if variables <= 300 else []:
            row[method] = measure(lambda study=study, method=method: findings(study, method=method))
        row["floor"] = floor(study)
    show(pd.DataFrame(table).T.to_dict())


def flawed():
    """The default on shifted studies with five flaws at once, beside clean ones of the same models.

    Each cell is the median processor time over three models.
    """
    flaws = lcd.Flaws(response=0.15, off_target=0.1, batch=0.05, reliability=0.8, failed=0.1)
    table = {}
    for variables in (12, 20, 30, 40, 50, 70, 100):
        times = []
        for seed in range(3):
            model = lcd.LinearSEM.random(variables, degree=3, rng=seed)
            design = [{}, *({"shifted": name} for name in model.variables)]
            for each in (lcd.Flaws(), flaws):
                study = model.run(design, [2000] + [200] * variables, flaws=each, rng=seed)
                start = time.process_time()
                findings(study)
                times.append(time.process_time() - start)
        clean, spoilt = np.median(np.reshape(times, (-1, 2)), 0)
        table[variables] = {"clean, s": clean, "flawed, s": spoilt, "ratio": spoilt / clean}
    print(pd.DataFrame(table).T.to_markdown(floatfmt=".2g"), end="\n\n", flush=True)


def write_formats(study, folder):
    import anndata

    table = pd.concat([e.data.assign(target=(*e.targets, "ctrl")[0]) for e in study], ignore_index=True)
    table.to_parquet(folder / "study.parquet")
    anndata.AnnData(
        table.drop(columns="target").rename(index=str), obs=table[["target"]].rename(index=str)
    ).write_h5ad(folder / "study.h5ad")
    table.to_stata(folder / "study.dta", write_index=False)
    table.to_csv(folder / "study.csv", index=False, float_format="%.6g")
    if table.size < 2e6:
        table.to_excel(folder / "study.xlsx", index=False)
    return sorted(folder.glob("study.*"))


def features():
    """Everything else, through the library and the command line."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    table = {}
    for variables, rows in [(5, 200), (20, 200), (100, 100), (1000, 20)]:
        model, study = simulate(variables, rows, "shifted")
        with tempfile.TemporaryDirectory() as name:
            table[f"{variables} x {rows}"] = one_size(model, study, Path(name))
        plt.close("all")
    show(pd.DataFrame(table).T.to_dict())


def one_size(model, study, folder):
    row, size = {}, len(model.variables)
    settings = {"condition": "target", "baseline": "ctrl", "kind": "shifted"}
    for path in write_formats(study, folder):
        row[f"read {path.suffix}"] = measure(lambda path=path: lcd.read_study(path, **settings))
    row["discover and summary"] = measure(lambda: lcd.discover(study).summary())
    row["discover and tests"] = measure(lambda: lcd.discover(study).tests)
    result = lcd.discover(study)
    result.summary()
    row["plot to PNG"] = measure(lambda: result.plot().figure.savefig(folder / "graph.png"))
    row["report"] = measure(lambda: result.report(folder / "report.html"))
    row["save"] = measure(lambda: result.save(folder / "result.json"))
    row["load"] = measure(lambda: lcd.load(folder / "result.json"))
    row["plan"] = measure(lambda: lcd.plan(size))
    if size <= 100:
        row["bootstrap, 20 resamples"] = measure(
            lambda: lcd.bootstrap(study, n_resamples=20, rng=0, n_jobs=2)
        )
    options = [word for key, value in settings.items() for word in (f"--{key}", value)]
    row["`latentcd discover`"] = command("discover", folder / "study.parquet", *options)
    row["`latentcd discover --out`"] = command(
        "discover", folder / "study.parquet", *options, "--out", folder / "out"
    )
    row["`latentcd plan`"] = command("plan", size)
    return row


def peers():
    """Against gies, LLC with 100 bootstrap samples, and linearmodels on one equation."""
    import gies
    from accuracy import plain_llc
    from linearmodels.iv import IV2SLS

    _, study = simulate(20, 100, "randomized")
    arrays, targets = [e.data.to_numpy() for e in study], [[], *([k] for k in range(20))]
    compare("20 variables x 100 rows", lambda: findings(study), "gies", lambda: gies.fit_bic(arrays, targets))

    for variables, rows in [(20, 100), (50, 200)]:
        _, study = simulate(variables, rows, "randomized", baseline=rows)
        tables = [experiment.data.to_numpy() for experiment in study]
        title = f"{variables} variables x {rows} rows"
        compare(title, partial(findings, study), "plain LLC", partial(plain_llc, tables))

    controls = [f"c{i}" for i in range(10)]
    edges = {("x", "y"): 0.5} | {(control, name): 0.2 for control in controls for name in "xy"}
    for rows in (1000, 10**6):
        frame = (
            lcd.LinearSEM(edges, {("x", "y"): 0.5})
            .sample(rows, instruments={"z": "x"}, rng=0)
            .data.assign(one=1.0)
        )

        def ours(frame=frame):
            return lcd.discover([lcd.Experiment(frame, instruments={"z": "x"})], ["x", "y"], controls).effect(
                "x", "y"
            )

        def theirs(frame=frame):
            return (
                IV2SLS(frame.y, frame[[*controls, "one"]], frame.x, frame.z).fit(cov_type="robust").std_errors
            )

        compare(f"one equation, ten controls, {rows:,} rows", ours, "linearmodels", theirs)


def compare(title, ours, name, theirs):
    (time_ours, memory_ours), (time_theirs, memory_theirs) = measure(ours), measure(theirs)
    print(
        f"{title}: {time_ours:.3g} s, {memory_ours:.0f} MB; "
        f"{name} {time_theirs:.3g} s, {memory_theirs:.0f} MB; {time_theirs / time_ours:.1f} times as fast",
        flush=True,
    )


def wide():
    """A screen of 1,000 genes, with 200 rows per knock-down and a baseline of 5,000."""
    model, study = simulate(1000, 200, "shifted", baseline=5000)
    least, _ = floor(study)
    seconds, memory = measure(lambda: findings(study))
    data = sum(experiment.data.size for experiment in study) * 8 / 2**20
    print(f"{seconds:.1f} s, {seconds / least:.1f} times the floor of {least:.1f} s")
    print(
        f"{memory:.0f} MB beside the data's {data:.0f} MB",
        model.score(lcd.discover(study)),
        sep="\n",
        flush=True,
    )


def startup():
    """Start-up, against that of the libraries that any such tool needs."""
    programs = {
        "import pandas, scipy.special": ["-c", "import pandas, scipy.special"],
        "import latentcd": ["-c", "import latentcd"],
        "from latentcd import discover": ["-c", "from latentcd import discover"],
        "latentcd --help": ["-m", "latentcd", "--help"],
    }
    times = {
        name: measure(
            lambda words=words: subprocess.run([sys.executable, *words], check=True, capture_output=True)
        )[0]
        for name, words in programs.items()
    }
    for name, seconds in times.items():
        print(
            f"{name}: {seconds:.2f} s, {seconds / times['import pandas, scipy.special']:.2f} times the first"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fits, flawed, features, peers, wide, startup)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts))
    findings(simulate(5, 100, "shifted")[1])
    print(f"{os.cpu_count()} cores")
    for name in parser.parse_args().parts:
        print(f"\n{parts[name].__doc__}\n")
        parts[name]()
