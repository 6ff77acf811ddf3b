"""Columns of dates, as spreadsheets and Parquet store them or as text that leaves no doubt."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from .numbers import is_missing
from .spelling import as_text

YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d.*)?")
# Whether the day or the month comes first cannot be told in general.
YEAR_LAST = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)( \d.*)?")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
NAMED_MONTH = re.compile(
    rf"(\d\d?[-. ]*{MONTH}[-. ]*|{MONTH}\.? \d\d?,? )(?P<year>\d{{4}}|\d\d)", re.IGNORECASE
)


def holds_dates(column: pd.Series) -> bool:
    """Whether most of what a column holds was meant as dates."""
    cells = [cell for cell in column.astype(object) if not is_missing(cell)]
    return 2 * sum(map(_is_date_like, cells)) > len(cells)


def as_dates(column: pd.Series, name: str, where: str) -> Any:
    """A column as ``datetime64``, in UTC where it has time zones."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    texts = pd.Series([None if is_missing(cell) else as_text(cell) for cell in cells], dtype=object)
    named = texts.map(lambda text: bool((match := NAMED_MONTH.fullmatch(text or "")) and match["year"][2:]))
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    if named.any():
        dates = dates.mask(named, pd.to_datetime(texts[named], format="mixed", errors="coerce", utc=True))
    if (unreadable := (dates.isna() & texts.notna()).to_numpy()[codes]).any():
        at = int(np.argmax(unreadable))
        raise ValueError(
            f"{name!r} holds {texts[codes[at]]!r} in row {column.index[at]} of {where}. Write its dates with "
            "the year first, as in 2024-03-01, or name it in `categorical` to take each date as a category."
        )
    return dates.dt.tz_localize(None).to_numpy()[codes]


def _is_date_like(cell: Any) -> bool:
    if isinstance(cell, str):
        return any(form.fullmatch(cell.strip()) for form in (YEAR_FIRST, YEAR_LAST, NAMED_MONTH))
    return isinstance(cell, datetime.date)
