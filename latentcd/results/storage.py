"""A result as versioned JSON. Loading runs no code from the file: it builds only a result's own classes.

Whatever is not a JSON value already becomes an object whose ``type`` says what it was. Renaming one of those
classes or changing its fields changes the format, unless it only adds a field that has a default.
"""

import base64
import json
import math
import zlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from ..estimators.estimate import Estimate
from .details import StoredDetails
from .result import Result
from .setup import Setup
from .writing import PathLike

FORMAT, VERSION = "latentcd result", 1
# A larger array is stored as its compressed bytes, which is ten times as quick as spelling it out.
MOST_SPELLED_OUT = 10_000


def _dataclasses_in(hint: Any) -> Iterator[Any]:
    if is_dataclass(hint):
        yield hint
    for inner in get_type_hints(hint).values() if is_dataclass(hint) else get_args(hint):
        yield from _dataclasses_in(inner)


CLASSES = {cls.__name__: cls for cls in (Result, *_dataclasses_in(Setup | Estimate | StoredDetails))}


def as_json(result: Result) -> str:
    content = _encoded(replace(result, details=result.details.stored()))
    document = {"format": FORMAT, "version": VERSION, "written_by": version("latentcd"), "result": content}
    return json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n"


def load(path: PathLike) -> Result:
    """Read a result that `Result.save` wrote, with this or an earlier release.

    It has all the tables, explanations, predictions, plots and exports of the original, but not the rows.
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not a saved result: it is not JSON, or is cut short.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved result. Those come from Result.save, or as result.json.")
    if document.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {document.get('version')!r}, and this release reads version "
            f"{VERSION}. It was written by latentcd {document.get('written_by')}: upgrade to that or later."
        )
    try:
        result = _decoded(document["result"])
        if result.estimate.edges.status.shape != (len(result.variables),) * 2:
            raise ValueError("its names do not match its numbers")
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise ValueError(f"The saved result in {path} is damaged: {error!r}.") from error
    return result


def _encoded(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return _encoded_array(value)
    if isinstance(value, list):
        return [_encoded(item) for item in value]
    if isinstance(value, tuple):
        return {"type": "tuple", "items": _encoded(list(value))}
    if isinstance(value, dict):
        return {"type": "dict", "items": _encoded([list(item) for item in value.items()])}
    if CLASSES.get(type(value).__name__) is not type(value):
        raise ValueError(f"Cannot save the name {value!r:.60}. Use text, numbers or tuples of them as names.")
    saved = (part.name for part in fields(value) if part.metadata.get("saved", True))
    return {"type": type(value).__name__, **{name: _encoded(getattr(value, name)) for name in saved}}


def _encoded_array(array: Any) -> dict[str, Any]:
    head = {"type": "array", "dtype": array.dtype.str, "shape": array.shape}
    if array.size > MOST_SPELLED_OUT:
        return {**head, "zlib": base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()}
    return {**head, "values": [item if math.isfinite(item) else str(item) for item in array.ravel().tolist()]}


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value["type"]:
        case "float":
            return float(value["value"])
        case "tuple":
            return tuple(_decoded(value["items"]))
        case "dict":
            return dict(_decoded(value["items"]))
        case "array" if "zlib" in value:
            raw = bytearray(zlib.decompress(base64.b64decode(value["zlib"])))
            return np.frombuffer(raw, value["dtype"]).reshape(value["shape"])
        case "array":
            return np.array(value["values"], value["dtype"]).reshape(value["shape"])
        case name:
            return CLASSES[name](**{key: _decoded(item) for key, item in value.items() if key != "type"})
