"""Writing files so that none is left half written and no input is replaced."""

import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

PathLike = str | os.PathLike[str]

# A spreadsheet runs a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_files(
    contents: Mapping[Any, str | bytes | pd.DataFrame], *, inputs: Iterable[PathLike] = ()
) -> None:
    """Write each path's text, bytes or table (as CSV), making folders as needed.

    All are first written under temporary names and only then renamed, so an error or Ctrl-C on the way
    leaves what was there before.
    """
    refuse_to_replace(contents, inputs)
    drafts: dict[Path, Path] = {}
    try:
        for name, content in contents.items():
            path = Path(name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = draft = path.with_name(f".latentcd-{secrets.token_hex(8)}.part")
            with draft.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.write(as_bytes(content))
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def refuse_to_replace(paths: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise if one of `paths` is one of `inputs`, under whatever name, or is not an ordinary file."""
    present = [source for source in map(Path, inputs) if source.exists()]
    for path in map(Path, paths):
        if path.exists() and not path.is_file():
            raise ValueError(f"Cannot write {path}: it exists and is not a file.")
        if path.exists() and any(path.samefile(source) for source in present):
            raise ValueError(f"Writing {path} would replace an input of this study. Write somewhere else.")


def as_bytes(content: str | bytes | pd.DataFrame) -> bytes:
    """What a file holds of text, bytes or a table."""
    text = as_csv(content) if isinstance(content, pd.DataFrame) else content
    return text.encode() if isinstance(text, str) else text


def as_csv(table: pd.DataFrame) -> str:
    """CSV in which a spreadsheet sees text as text.

    Text that would run as a formula gets a leading apostrophe. Text beyond ASCII brings a byte-order mark,
    without which Excel misreads it.

    >>> as_csv(pd.DataFrame({"cause": ["=1+1"], "estimate": [-0.5]})).split()
    ['cause,estimate', "'=1+1,-0.5"]
    """
    safe = table.rename(columns=_defused)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].astype(object).map(_defused)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    return text if text.isascii() else "\ufeff" + text


def _defused(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
