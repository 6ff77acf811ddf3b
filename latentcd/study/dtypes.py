"""What a column holds: numbers, dates or categories."""

import re

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints

NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
DATES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "period")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


def is_date(column: pd.Series) -> bool:
    """Whether a column holds dates, periods or durations. Text does if it starts with one like 2021-03-01."""
    held = pd.api.types.infer_dtype(column)
    if held == "string":
        return bool(ISO_DATE.fullmatch(next((cell for cell in column if isinstance(cell, str)), "")))
    return held in DATES


def is_categorical(column: pd.Series) -> bool:
    """Whether a column holds labels. One of the dtype ``category`` always does, whatever its labels are."""
    return pd.api.types.infer_dtype(column) not in NUMBERS and not is_date(column)


def as_days(dates: pd.Series) -> Floats:
    """Dates as days since 1970, durations as days and periods by their number; NaN for what is none of these.

    >>> as_days(pd.Series(["1970-01-03", None, "1970-01-01 12:00"])).tolist()
    [2.0, nan, 0.5]
    """
    held = pd.api.types.infer_dtype(dates)
    if held == "period":
        return np.where(dates.isna(), np.nan, pd.PeriodIndex(dates).asi8)
    if not held.startswith("timedelta"):
        dates = pd.to_datetime(dates, format="ISO8601", errors="coerce", utc=True) - pd.Timestamp(0, tz="UTC")
    return (pd.to_timedelta(dates) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)


def codes_in(levels: pd.Index, column: pd.Series) -> Ints:
    """Each cell's place among the `levels`, or -1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.append(levels.get_indexer(column.cat.categories), -1)[column.array.codes]
    return levels.get_indexer(column)
