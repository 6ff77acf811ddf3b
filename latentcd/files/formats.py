"""Which files are meant, and which reader takes each."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..results.folders import holds_findings
from .binary import is_parquet_folder, open_parquet, open_stata
from .delimited import open_delimited
from .excel import open_excel
from .h5ad import open_h5ad
from .settings import Settings
from .table import Table, label_of

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
READERS = {
    **dict.fromkeys((*TEXT, *(f"{suffix}.gz" for suffix in TEXT)), open_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), open_excel),
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    ".dta": open_stata,
    ".h5ad": open_h5ad,
}


def find_files(names: Iterable[str], folder: Path) -> list[Path]:
    """The files that names, patterns and folders stand for, each once. Relative ones start in `folder`."""
    found: dict[Path, Path] = {}
    for name in map(os.path.expanduser, names):
        path = folder / name
        if not path.exists():
            paths = [folder / match for match in glob.glob(name, root_dir=folder, recursive=True)]
        elif path.is_dir() and _suffix(path) is None:
            paths = [inner for inner in path.iterdir() if _suffix(inner)]
        else:
            found.setdefault(path.resolve(), path)
            continue
        # Hidden files, and the locks that Excel puts beside an open workbook, are not data.
        paths = [path for path in paths if not path.name.startswith((".", "~$"))]
        if not paths:
            raise FileNotFoundError(2, "No data file found", str(path))
        stems: dict[Path, Path] = {}
        for path in paths:
            if (twin := stems.setdefault(path.with_name(label_of(path)), path)) != path:
                raise ValueError(f"{twin} and {path.name} may hold the same rows. Name the files to read.")
        found |= {path.resolve(): path for path in sorted(paths, key=_in_counting_order)}
    # The shell expands *.csv before we see it, so a report is passed over even where it is named.
    return [path for path in found.values() if not holds_findings(path)]


def open_tables(path: Path, settings: Settings) -> list[Table]:
    suffix = _suffix(path)
    if suffix is None:
        raise ValueError(
            f"Cannot tell the format of {path.name} from its ending. Known: {', '.join(READERS)}."
        )
    try:
        return READERS[suffix](path, settings)
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        if isinstance(error, ValueError) and path.name in str(error):
            raise
        raise ValueError(f"Cannot read {path.name} as a {suffix} file: {error}") from error


def _in_counting_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _suffix(path: Path) -> str | None:
    if path.is_dir() and is_parquet_folder(path):
        return ".parquet"
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), None)
