"""A folder that holds the files of one run of a command, beside whatever else its owner keeps there.

Each run leaves a hidden list of its files with their SHA-256 digests. A file counts as the command's own only
while it matches that list, so a later run can replace or remove it without losing anyone's work.
"""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..study.names import listed
from .writing import as_bytes, refuse_to_replace, write_files

# The commands that write findings. What `simulate` writes is data.
REPORTING = ("discover", "independence", "plan")


@dataclass(frozen=True)
class OutputFolder:
    """Where `command` writes. `overwrite` lets it replace any file but the study's `inputs`."""

    path: Path
    command: str
    inputs: tuple[Path, ...] = ()
    overwrite: bool = False

    def check(self, names: Iterable[str]) -> None:
        """Raise unless files of these names can be written with nothing lost. This leaves no trace."""
        paths = [self.path / name for name in names]
        refuse_to_replace(paths, self.inputs)
        others = [path.name for path in paths if path.exists() and not was_written(path, self.command)]
        if others and not self.overwrite:
            raise ValueError(
                f"{self.path} already has {listed(others)}, which `latentcd {self.command}` did not write or "
                "someone has changed since. Choose another folder, or give `overwrite`."
            )
        nearest = next(folder for folder in (self.path, *self.path.absolute().parents) if folder.exists())
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise ValueError(f"Cannot write to {self.path}: {error.strerror}.") from error

    def write(self, contents: Mapping[str, Any]) -> list[str]:
        """Write text, bytes or tables by name. The earlier run's other files are removed, and returned."""
        self.check(contents)
        read = {path.resolve() for path in self.inputs}
        stale = [
            path
            for path in sorted(self.path.glob("*"))
            if path.name not in contents and path.resolve() not in read and was_written(path, self.command)
        ]
        files = {name: as_bytes(content) for name, content in contents.items()}
        record = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
        write_files(
            {self.path / name: data for name, data in files.items()}
            | {_record(self.path, self.command): record}
        )
        for path in stale:
            path.unlink()
        return [path.name for path in stale]


def was_written(path: Path, command: str) -> bool:
    """Whether a file is just as the last run of `command` in its folder left it."""
    record = _record(path.parent, command)
    if not (record.is_file() and path.is_file()):
        return False
    lines = (line.partition("  ") for line in record.read_text("utf-8", "replace").splitlines())
    digests = {name: digest for digest, _, name in lines}
    if path.name not in digests:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digests[path.name]


def holds_findings(path: Path) -> bool:
    """Whether a file is one of our own reports, and so no study's data."""
    return any(was_written(path, command) for command in REPORTING)


def _record(folder: Path, command: str) -> Path:
    return folder / f".latentcd-{command}.sha256"
