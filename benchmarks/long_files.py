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
from pathlib import Path

VARIABLES, ROWS_PER_PART = 20, 1_000_000
DESIGN = 'data = "{name}"\ncondition = "target"\nbaseline = "ctrl"\nkind = "shifted"\n'
FIT = "import latentcd as lcd; lcd.discover(lcd.read_study('study.toml')).summary()"
COMPARE = """
import latentcd as lcd
held, chunked = (lcd.discover(lcd.read_study('study.toml', in_memory=flag)).tests for flag in (True, False))
columns = ['difference', 'std_error']
print('largest difference from the in-memory result:', (held[columns] - chunked[columns]).abs().max().max())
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
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    print(f"{title}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, peak {usage.ru_maxrss / 1024:.0f} MB")


def main() -> None:
    from concurrent.futures import ProcessPoolExecutor

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--compare", action="store_true", help="also fit with all rows in memory")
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
        measure("read_study and discover", ["-c", FIT], folder)
        measure("latentcd discover", ["-m", "latentcd", "discover", "study.toml"], folder)
        if options.compare:
            subprocess.run([sys.executable, "-c", COMPARE], cwd=folder, check=True)


if __name__ == "__main__":
    main()
