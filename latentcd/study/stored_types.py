"""Telling what a column holds where its storage hides that, as Dask's does."""

from typing import Any

import pandas as pd

from .experiment import is_dask
from .names import Name
from .passes import first_rows


def telling_rows(table: Any, names: list[Name]) -> pd.DataFrame:
    """Enough rows to tell whether the controls and instruments in `names` hold numbers, dates or categories.

    Raises
    ------
    ValueError
        For numbers that are text in a Dask table. Dask turns every column of dtype ``object`` into text, so
        they may have been a measurement, which would then silently become categories.
    """
    texts = [n for n in names if isinstance(table.dtypes[n], pd.StringDtype)] if is_dask(table) else []
    if not texts:
        return first_rows(table, names)
    # An experiment that was cut from a larger table may have no rows in the first partitions.
    for partition in table[names].partitions:
        if (head := partition.compute())[texts].notna().any().all():
            break
    for name in texts:
        cells = head[name].dropna().astype(object)
        if len(cells) and pd.to_numeric(cells, errors="coerce").notna().all():
            raise ValueError(
                f"{name!r} holds numbers as text, such as {cells.iloc[0]!r}, which is how Dask stores any "
                "column of dtype object. Convert it with astype(float) if it is a measurement, or with "
                "astype('category') if it has categories."
            )
    return head
