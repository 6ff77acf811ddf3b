"""What the commands share in printing and writing their answers."""

import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else, on standard output."
)


def out_option(help: str, *, required: bool = False) -> Any:
    """The option ``--out DIR``."""
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option("--out", type=folder, metavar="DIR", required=required, help=help)


def on_terminal() -> bool:
    """Whether someone is watching, so that progress is worth showing."""
    return sys.stderr.isatty()


def as_json_text(content: Any) -> str:
    """Strict JSON: a table becomes a list of records, and NaN and the infinities become null."""
    return json.dumps(_plain(content), indent=2, allow_nan=False, default=str)


def print_json(content: Any) -> None:
    click.echo(as_json_text(content))


def write_folder(folder: Path, contents: Mapping[str, Any], *, inputs: tuple[Path, ...] = ()) -> None:
    """Write text, bytes or tables (as CSV) by file name, and say so on standard error.

    No file is left half written, and none of `inputs` is replaced.
    """
    from ..results.writing import write_files

    write_files({folder / name: content for name, content in contents.items()}, inputs=inputs)
    click.echo(f"Wrote {', '.join(contents)} to {folder}", err=True)


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
