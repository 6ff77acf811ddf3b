"""What the commands share in printing and writing their answers."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..results.folders import OutputFolder

OVERWRITE = "latentcd.overwrite"

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else, on standard output."
)


def out_option(help: str, *, required: bool = False) -> Any:
    """The options ``--out DIR`` and ``--overwrite``, which `check_folder` and `write_folder` obey."""
    folder = click.Path(file_okay=False, path_type=Path)
    out = click.option("--out", type=folder, metavar="DIR", required=required, help=help)
    overwrite = click.option(
        "--overwrite",
        is_flag=True,
        expose_value=False,
        callback=lambda ctx, _, value: ctx.meta.update({OVERWRITE: value}),
        help="Replace files in DIR whoever wrote them, unless they are the study's own.",
    )
    return lambda command: out(overwrite(command))


def may_overwrite() -> bool:
    return click.get_current_context().meta[OVERWRITE]


def on_terminal() -> bool:
    """Whether someone is watching, so that progress is worth showing."""
    return sys.stderr.isatty()


def as_json_text(content: Any) -> str:
    """Strict JSON: a table becomes a list of records, and NaN and the infinities become null."""
    return json.dumps(_plain(content), indent=2, allow_nan=False, default=str)


def print_json(content: Any) -> None:
    click.echo(as_json_text(content))


def check_folder(folder: Path, names: Iterable[str], *, inputs: tuple[Path, ...] = ()) -> None:
    """Refuse, before any long work, a folder to which `write_folder` could not write these files."""
    _folder(folder, inputs).check(names)


def write_folder(folder: Path, contents: Mapping[str, Any], *, inputs: tuple[Path, ...] = ()) -> None:
    """Write text, bytes or tables (as CSV) by file name, and say so on standard error.

    They take the place of all that this command wrote there before. No file is left half written, and none of
    `inputs` is replaced.
    """
    removed = _folder(folder, inputs).write(contents)
    click.echo(f"Wrote {', '.join(contents)} to {folder}", err=True)
    if removed:
        click.echo(f"Removed the earlier run's {', '.join(removed)}", err=True)


def _folder(path: Path, inputs: tuple[Path, ...]) -> "OutputFolder":
    from ..results.folders import OutputFolder

    return OutputFolder(path, str(click.get_current_context().command.name), inputs, may_overwrite())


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
