"""The time and the size of each file that ``latentcd discover --out`` writes for a large screen.

python benchmarks/screen_output.py [--causes 500] [--readouts 8000] [--out DIR]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import latentcd as lcd
from latentcd.cli.discover import file_makers, table_makers
from latentcd.results.writing import as_bytes

GUIDES, CELLS, BASELINE_GUIDES, FAILING = 3, 15, 100, 0.1


def screen(causes: int, readouts: int) -> list[lcd.Experiment]:
    """Each cause has three guides, of which some fail, and each readout has two causes."""
    rng, model = np.random.default_rng(0), lcd.LinearSEM.random(causes, rng=0)
    response = np.linalg.inv(np.eye(causes) - model.B) @ np.linalg.cholesky(model.omega)
    pushes = np.linalg.inv(np.eye(causes) - model.B)
    parents, slopes = rng.integers(causes, size=(2, readouts)), rng.uniform(-0.8, 0.8, (2, readouts))
    names = pd.Index([*model.variables, *(f"r{i + 1}" for i in range(readouts))])

    def guide(name: str, target: int | None) -> lcd.Experiment:
        x = rng.normal(size=(CELLS, causes)) @ response.T
        if target is not None and rng.random() > FAILING:
            x -= 3 * pushes[:, target]
        y = (x[:, parents] * slopes).sum(1) + rng.normal(size=(CELLS, readouts))
        rows = pd.DataFrame(np.hstack([x, y], dtype=np.float32), columns=names)
        return lcd.Experiment(rows, shifted=() if target is None else names[target], name=name)

    baseline = [guide(f"NT{k + 1}", None) for k in range(BASELINE_GUIDES)]
    return baseline + [guide(f"{names[i]}g{k + 1}", i) for i in range(causes) for k in range(GUIDES)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--causes", type=int, default=500)
    parser.add_argument("--readouts", type=int, default=8000)
    parser.add_argument("--out", type=Path, help="Keep the files in this folder.")
    options = parser.parse_args()
    result = lcd.discover(screen(options.causes, options.readouts))
    print(result)
    peak, rows = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        folder.mkdir(exist_ok=True)
        makers = file_makers(result, table_makers(result, all_pairs=False), all_pairs=False)
        for name, make in {"summary.txt": result.summary, **makers}.items():
            start = time.process_time()
            size = (folder / name).write_bytes(as_bytes(make()))
            rows.append((name, time.process_time() - start, size / 1e6))
    table = pd.DataFrame(rows, columns=["file", "CPU seconds", "MB"]).set_index("file")
    table.loc["all"] = table.sum()
    print(table.round(2))
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    print(
        f"The peak memory was {peak / 1024:.0f} MB after the fit, and the output added {grown / 1024:.0f} MB."
    )


if __name__ == "__main__":
    main()
