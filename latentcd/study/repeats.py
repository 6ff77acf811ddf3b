"""One table given as two experiments, as happens when a file is copied or a loop reuses its variable."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from .encoding import Encoder
from .experiment import Summary
from .passes import fold
from .reading import Moments

# Tables with fewer distinct rows, and fewer distinct values, can be equal by chance.
FEWEST_DISTINCT = 20


class Fingerprint(NamedTuple):
    """The sum of the rows' hashes, which no order of the rows changes; and some distinct rows and values."""

    total: int
    rows: frozenset[int]
    values: frozenset[float]

    def merged(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.total + other.total, self.rows | other.rows, self.values | other.values)


def check_repeats(read: Moments) -> None:
    """Refuse two experiments whose variables have the same values. Only those of equal means are reread."""
    count, marks = len(read.encoders[0].columns.variables), list[Hashable]()
    for k, part in enumerate(read.partials):
        # Means that were completed for missing cells depend on what was done.
        filled = read.completions.get(k)
        marks.append((part.seen, filled.n_missing if filled else mark_of(part.block.mean[:count])))
    check_marked(read.tables, read.encoders, marks)


def mark_of(means: Floats) -> bytes:
    """Means without their last digits, which depend on the order of the rows."""
    with np.errstate(over="ignore"):
        return means.astype(np.float32).tobytes()


def check_marked(tables: Sequence[Any], encoders: Sequence[Encoder], marks: Sequence[Hashable]) -> None:
    """Compare the rows of the experiments whose `marks` are equal."""
    count, alike = len(encoders[0].columns.variables), defaultdict(list)
    for k, table in enumerate(tables):
        if not isinstance(table, Summary):
            alike[marks[k]].append(k)
    suspects = {k for group in alike.values() if len(group) > 1 for k in group}
    if not suspects:
        return

    def fingerprint(k: int, frame: pd.DataFrame) -> Fingerprint:
        values = encoders[k](frame).values[:, :count]
        hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()
        rows, cells = (
            pd.unique(each)[:FEWEST_DISTINCT].tolist() for each in (hashes, values[~np.isnan(values)])
        )
        return Fingerprint(int(hashes.sum()), frozenset(rows), frozenset(cells))

    tables = [table if k in suspects else None for k, table in enumerate(tables)]
    found = fold(tables, [encoder.used() for encoder in encoders], fingerprint, Fingerprint.merged)
    first: dict[int, int] = {}
    for k, own in enumerate(found):
        if own is None or max(len(own.rows), len(own.values)) < FEWEST_DISTINCT:
            continue
        if (twin := first.setdefault(own.total % 2**64, k)) != k:
            raise ValueError(
                f"The same rows are in {encoders[twin].where} and in {encoders[k].where}. Check "
                "that each has its own data. To say that several things were done to one table, give them "
                "in one experiment."
            )
