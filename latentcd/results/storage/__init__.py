"""A result as versioned JSON. `schema` says what the file holds, and loading runs no code from it."""

import json
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ..writing import PathLike
from .migration import from_version_1
from .schema import RESULT, Saved
from .thinning import findings_only

if TYPE_CHECKING:
    from ..result import Result

FORMAT, VERSION = "latentcd result", 3


def as_json(result: "Result", *, all_pairs: bool = True) -> str:
    """Version 3 is written only where a reader of version 2 would miss readouts or meet thinned arrays."""
    whole = all_pairs and result.details.all_pairs
    saved = Saved(result.setup, result.estimate, result.details.stored()) if whole else findings_only(result)
    needed = 2 if whole and not result.readouts and result.method != "screen" else VERSION
    content = RESULT.write(saved)
    document = {"format": FORMAT, "version": needed, "written_by": version("latentcd"), "result": content}
    return json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n"


def read_saved(path: PathLike) -> Saved:
    """What `as_json` wrote, with this or an earlier release."""
    try:
        document = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not a saved result: it is not JSON, or is cut short.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved result. Those come from Result.save, or as result.json.")
    if document.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {document.get('version')!r}, and this release reads versions 1 to "
            f"{VERSION}. It was written by latentcd {document.get('written_by')}: upgrade to that or later."
        )
    try:
        content = document["result"]
        result = RESULT.read(from_version_1(content) if document["version"] == 1 else content)
        if result.estimate.edges.status.shape != (len(result.setup.labels.variables),) * 2:
            raise ValueError("its names do not match its numbers")
        apart, below = (
            set(result.setup.readouts) - set(result.setup.labels.variables),
            result.details.readouts,
        )
        if len(apart) != (len(below.findings.edges.status) if below else 0):
            raise ValueError("its readouts do not match their numbers")
    except (AttributeError, LookupError, TypeError, ValueError, zlib.error) as error:
        raise ValueError(f"The saved result in {path} is damaged: {error!r}.") from error
    return result
