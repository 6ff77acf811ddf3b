"""Time and peak memory of a study that is too long to hold, read from Parquet or CSV.

    python benchmarks/long_files.py [--rows 20000000] [--format parquet]

The file is made in a temporary folder, with its conditions in random order. It takes 160 bytes a row as
Parquet and 400 as CSV. Each measurement runs in a process of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

VARIABLES, ROWS_PER_PART = 20, 250_000
DESIGN = 'data = "{name}"\ncondition = "target"\nbaseline = "ctrl"\nkind = "shifted"\n'
FIT = "import latentcd as lcd; lcd.discover(lcd.read_study('study.toml')).summary()"
PROGRAMS = {
    "read_study and discover": "result = lcd.discover(lcd.read_study('study.toml'))",
    "discover on Dask": """
import dask.dataframe as dd
from dask.distributed import Client
local = dict(processes=False, protocol='tcp', host='127.0.0.1', dashboard_address='127.0.0.1:0')
with Client(n_workers=1, threads_per_worker=1, **local):
    rows = dd.read_parquet('rows.parquet', split_row_groups=True)
    names = list(rows.columns.drop('target'))
    study = [lcd.Experiment(rows[rows.target == name], shifted=name) for name in names]
    result = lcd.discover([lcd.Experiment(rows[rows.target == 'ctrl']), *study], names)
""",
    "all rows in memory": "result = lcd.discover(lcd.read_study('study.toml', in_memory=True))",
}
SAVE = """
parts = result.edges[['estimate', 'std_error']], result.confounders[['covariance', 'std_error']]
np.savetxt({title!r}, np.vstack(parts))
"""


def write(path: Path, rows: int) -> None:
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv, parquet

    import latentcd as lcd

    rng = np.random.default_rng(0)
    model = lcd.LinearSEM.random(VARIABLES, rng=rng)
    design = {"ctrl": {}, **{name: {"shifted": name} for name in model.variables}}
    schema = pa.schema([*((name, pa.float64()) for name in model.variables), ("target", pa.string())])
    with (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(path, schema) as writer:
        for start in range(0, rows, ROWS_PER_PART):
            size = min(ROWS_PER_PART, rows - start)
            study = model.run(design.values(), -(-size // len(design)), rng=rng)
            part = pd.concat(e.data.assign(target=label) for e, label in zip(study, design, strict=True))
            writer.write_table(pa.Table.from_pandas(part.sample(size, random_state=rng), schema, False))


def measure(title: str, arguments: list[str], folder: str) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    print(f"{title}: {time.perf_counter() - start:.1f} s, peak {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def main() -> None:
    from concurrent.futures import ProcessPoolExecutor

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--compare", action="store_true", help="also fit Parquet on Dask, and in memory")
    parser.add_argument("--chunks", action="store_true", help="read in chunks even if the file is small")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"rows.{options.format}")
        # A child starts with its parent's peak, so the parent must stay small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write, path, options.rows).result()
        Path(folder, "study.toml").write_text(
            DESIGN.format(name=path.name) + "in_memory = false\n" * options.chunks
        )
        print(f"{options.rows:,} rows by {VARIABLES} variables, {path.stat().st_size / 1e9:.2f} GB")
        measure("latentcd discover", ["-m", "latentcd", "discover", "study.toml"], folder)
        titles = list(PROGRAMS)[: 3 if options.compare and options.format == "parquet" else 1]
        for title in titles:
            program = f"import latentcd as lcd, numpy as np\n{PROGRAMS[title]}{SAVE.format(title=title)}"
            measure(title, ["-c", program], folder)
        import numpy as np

        for title in titles[:-1]:
            gap = abs(np.loadtxt(Path(folder, title)) - np.loadtxt(Path(folder, titles[-1]))).max()
            print(f"{title}: within {gap:.1e} of the in-memory estimates and errors")


if __name__ == "__main__":
    main()
