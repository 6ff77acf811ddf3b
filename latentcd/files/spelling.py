"""Matching the names and labels that people type, whatever their spaces and letter case."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Ints

INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def as_text(cell: Any) -> str:
    """A cell as the name or label that it shows; empty for a missing one.

    >>> [as_text(cell) for cell in (" a ", 3.0, float("nan"))]
    ['a', '3', '']
    """
    if isinstance(cell, bytes):
        cell = cell.decode()
    if isinstance(cell, str):
        return cell.translate(INVISIBLE).strip()
    if pd.isna(cell) is True:
        return ""
    return str(int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell)


def distinct_texts(column: pd.Series) -> tuple[Ints, list[str]]:
    """A column of labels as codes into a list of texts, which may repeat."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    return codes, [as_text(cell) for cell in cells]


@lru_cache(maxsize=1 << 15)  # a study in a thousand files repeats its header in each
def folded(text: str) -> str:
    """What is left of a name when differences that nobody means are taken out.

    >>> folded("HLA–A  one") == folded("hla-a One."), folded("7.0")
    (True, '7')
    """  # noqa: RUF002
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    text = re.sub("[\u2010-\u2015\u2212]", "-", text).replace("\u2019", "'")
    return without_stop(text)


def without_stop(text: str) -> str:
    """A label without a full stop at its end, or the zero decimals of a whole number."""
    return re.sub(r"^(\d+)[.,]0+$|(?<=[^.\s]) ?\.$", r"\1", text)


class Spellings:
    """Known names, found by their exact spelling or else by the one that folds alike."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)
        self._alike = defaultdict(list)
        for name in self.names:
            self._alike[folded(name)].append(name)

    def find(self, text: str) -> str | None:
        if text in self.names:
            return text
        alike = self._alike.get(folded(text), [])
        if len(alike) > 1:
            raise ValueError(f"{text!r} could mean {alike[0]!r} or {alike[1]!r}. Spell it exactly.")
        return alike[0] if alike else None


class Patterns(Spellings):
    """Known labels, in which ``*`` stands for any text."""

    def __init__(self, names: Iterable[str], labels: Iterable[str]) -> None:
        """A name that is itself one of the data's `labels`, such as ``HLA-A*02``, is no pattern."""
        super().__init__(names)
        literal = set(map(folded, labels))
        self._patterns = {
            name: re.compile(".*".join(map(re.escape, folded(name).split("*"))))
            for name in self.names
            if "*" in name and folded(name) not in literal
        }

    def match(self, label: str) -> str | None:
        """The first pattern that fits. None fits the empty label, whose meaning must be stated."""
        fits = (name for name, pattern in self._patterns.items() if pattern.fullmatch(folded(label)))
        return next(fits, None) if label else None
