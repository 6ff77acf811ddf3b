"""Numbers as people type them: decimal commas, grouped thousands, TRUE and FALSE."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask

# In a column of numbers these mean that there is none. In a column of labels they are labels.
MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", ".", "\\N")
# What a spreadsheet writes for a formula that failed, in any language: #DIV/0!, #NAME?, #WERT!, #NV.
FAILED_FORMULA = re.compile(r"#([^\W\d]|[¡¿])[\w/]+[!?]|#N/[ADB]|#NV")
WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "inf": np.inf, "-inf": -np.inf}
SIGN, EXPONENT = "[-+\u2212]?", r"(?:[eE][-+]?\d+)?"
SPACERS = " \u00a0\u202f\u2009'\u2019"
OTHER_MARK = {".": ",", ",": "."}

NUMBER_LIKE = re.compile(
    rf"[(']?{SIGN}[$€£¥]? ?{SIGN}[.,]?\d[\d.,{SPACERS}]*{EXPONENT}[{SPACERS}]?[%$€£¥)-]?"
)
_MISSING = {word.casefold() for word in MISSING}


def _grammar(mark: str) -> re.Pattern[str]:
    point, grouped = re.escape(mark), rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]}{SPACERS}]\d{{3}})+"
    return re.compile(rf"{SIGN}(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+){EXPONENT}")


GRAMMARS = {mark: _grammar(mark) for mark in OTHER_MARK}


def is_missing(cell: Any) -> bool:
    if not isinstance(cell, str):
        return pd.isna(cell) is True
    text = cell.strip()
    return text.casefold() in _MISSING or (text[0] == "#" and FAILED_FORMULA.fullmatch(text) is not None)


def is_number_like(cell: Any) -> bool:
    """Whether a cell was meant as a number, readable or not."""
    if isinstance(cell, str):
        return NUMBER_LIKE.fullmatch(cell.strip()) is not None or cell.strip().casefold() in WORDS
    return pd.api.types.is_number(cell) and cell == cell


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark that most cells can only be read with; None if none tells.

    >>> decimal_mark(["1,234", "0,5"]), decimal_mark(["1,234.5"]), decimal_mark(["1,234", "7"])
    (',', '.', None)
    """
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    points, commas = (sum(GRAMMARS[mark].fullmatch(text) is not None for text in texts) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def as_number(cell: Any, mark: str | None) -> float | None:
    """A cell's value, NaN if it is missing, and None if it is no number or `mark` is needed to read it.

    >>> [as_number(cell, ",") for cell in ("1.234,5", "TRUE", "NA", "0.5")]
    [1234.5, 1.0, nan, None]
    """
    if is_missing(cell):
        return np.nan
    if not isinstance(cell, str):
        return float(cell) if pd.api.types.is_number(cell) else None
    text = cell.strip()
    if mark is None:
        return as_number(text, ".") if "," not in text and not is_ambiguous(text) else None
    if not GRAMMARS[mark].fullmatch(text):
        return WORDS.get(text.casefold())
    plain = re.sub(f"[{OTHER_MARK[mark]}{SPACERS}]", "", text)
    return float(plain.replace(",", ".").replace("\u2212", "-"))


def is_ambiguous(text: str) -> bool:
    """Whether the mark in a number, such as ``1,234``, could set off either decimals or thousands."""
    return re.fullmatch(rf"{SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}", text.strip()) is not None


def has_sure_groups(text: str, mark: str) -> bool:
    """Whether a number can only be read with grouped thousands, as ``1,234.5`` and ``1,234,567`` can."""
    return (
        OTHER_MARK[mark] in text and not is_ambiguous(text) and bool(GRAMMARS[mark].fullmatch(text.strip()))
    )


def stray_groups(column: pd.Series, values: Floats, mark: str) -> Mask:
    """The cells like ``7,730`` in a column whose other numbers show that it does not group its thousands.

    These are more likely typed with the other decimal mark. `values` are the column as read with `mark`.
    """
    if column.dtype.kind in "fiub":
        return np.zeros(len(column), bool)
    grouped = np.array([isinstance(cell, str) and OTHER_MARK[mark] in cell for cell in column], bool)
    grouped &= ~np.isnan(values)
    if not grouped.any() or any(has_sure_groups(cell, mark) for cell in column[grouped]):
        return np.zeros(len(column), bool)
    others = values[~grouped & np.isfinite(values)]
    return grouped & ((others % 1 != 0) | (abs(others) >= 1000)).any()


def as_numbers(column: pd.Series, mark: str | None) -> tuple[Floats, Mask]:
    """A column's values, and which cells are unreadable."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    codes, cells = pd.factorize(column.astype(object), use_na_sentinel=False)
    values = [as_number(cell, mark) for cell in cells]
    return np.array(values, float)[codes], np.array([value is None for value in values], bool)[codes]
