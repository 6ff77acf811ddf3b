"""The kinds of value in a saved result, each with its way to strict JSON and back."""

import base64
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# A larger array is stored as its compressed bytes, which is ten times as quick as spelling it out.
MOST_SPELLED_OUT = 10_000


@dataclass(frozen=True)
class Entries:
    """An array to be written, which has `values` at the flat positions `at` and `fill` everywhere else."""

    shape: tuple[int, ...]
    fill: Any
    at: Any
    values: Any

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


class Record:
    """A JSON object with the given keys, which stands for an instance of `build`.

    Each key is given its codec, or ``(attribute, codec)`` if the code has another name for it. A key that a
    file lacks is left to the attribute's default, and one that the schema lacks is ignored.
    """

    def __init__(self, build: Any, /, **keys: "Codec | Record | tuple[str, Codec | Record]") -> None:
        self.build = build
        self.keys = {
            key: (key, entry) if isinstance(entry, Codec | Record) else entry for key, entry in keys.items()
        }

    def write(self, value: Any) -> dict[str, Any]:
        return {key: codec.write(getattr(value, name)) for key, (name, codec) in self.keys.items()}

    def read(self, saved: dict[str, Any]) -> Any:
        present = {key: entry for key, entry in self.keys.items() if key in saved}
        return self.build(**{name: codec.read(saved[key]) for key, (name, codec) in present.items()})


def optional(inner: Codec | Record) -> Codec:
    """`inner`, or null."""
    return Codec(
        lambda value: None if value is None else inner.write(value),
        lambda saved: None if saved is None else inner.read(saved),
    )


def many(inner: Codec | Record, container: type = tuple) -> Codec:
    """A JSON array of `inner`."""
    return Codec(
        lambda values: [inner.write(value) for value in values],
        lambda saved: container(inner.read(item) for item in saved),
    )


def pair(first: Codec, second: Codec) -> Codec:
    """A JSON array of two values."""
    return Codec(
        lambda both: [first.write(both[0]), second.write(both[1])],
        lambda saved: (first.read(saved[0]), second.read(saved[1])),
    )


def mapping(key: Codec, value: Codec) -> Codec:
    """A JSON array of ``[key, value]`` pairs, since the keys need not be text."""
    items = many(pair(key, value), dict)
    return Codec(lambda values: items.write(values.items()), items.read)


def coded(words: Mapping[Any, str]) -> Codec:
    """An array of the keys of `words`, as the words that occur and an array of positions among them."""
    codes = {word: code for code, word in words.items()}

    def write(values: Any) -> dict[str, Any]:
        used = np.unique(values)
        positions = np.searchsorted(used, np.arange(max(words) + 1)).astype(np.int8)[values]
        return {"words": [words[code] for code in used.tolist()], **ARRAY.write(positions)}

    return Codec(
        write, lambda saved: np.array([codes[word] for word in saved["words"]], np.int8)[ARRAY.read(saved)]
    )


def _finite_or_text(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


def _write_name(name: Any) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, tuple):
        return [_write_name(part) for part in name]
    if name is None or isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name)):
        return name
    raise ValueError(f"Cannot save the name {name!r:.60}. Use text, numbers or tuples of them as names.")


def _read_name(saved: Any) -> Any:
    return tuple(map(_read_name, saved)) if isinstance(saved, list) else saved


def _write_array(array: Any) -> dict[str, Any]:
    if isinstance(array, Entries):
        parts = {"at": _write_array(array.at), "entries": _write_array(array.values)}
        return {"shape": list(array.shape), "fill": _finite_or_text(array.fill), **parts}
    head = {"dtype": array.dtype.str, "shape": list(array.shape)}
    if array.size > MOST_SPELLED_OUT:
        return {**head, "zlib": base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()}
    return {**head, "values": [_finite_or_text(item) for item in array.ravel().tolist()]}


def _read_array(saved: dict[str, Any]) -> Any:
    if "fill" in saved:
        values = _read_array(saved["entries"])
        array = np.broadcast_to(np.array(saved["fill"], values.dtype), saved["shape"])
        if len(values):
            array = array.copy()
            array.flat[_read_array(saved["at"])] = values
        return array
    if "zlib" in saved:
        raw = bytearray(zlib.decompress(base64.b64decode(saved["zlib"])))
        return np.frombuffer(raw, saved["dtype"]).reshape(saved["shape"])
    return np.array(saved["values"], saved["dtype"]).reshape(saved["shape"])


TEXT, INTEGER, FLAG = Codec(str, str), Codec(int, int), Codec(bool, bool)
NUMBER = Codec(lambda number: _finite_or_text(float(number)), float)
NAME = Codec(_write_name, _read_name)
ARRAY = Codec(_write_array, _read_array)
