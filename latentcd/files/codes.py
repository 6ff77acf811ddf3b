"""Numbers that are codes and no measurements, such as -9 for "No answer" in a survey."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from ..arrays import Floats
from .numbers import as_number
from .spelling import as_text, folded

# A column with more distinct values than a scale of 0 to 10 has is a measurement.
LONGEST_SCALE = 11


def stated_codes(stated: Collection[str], labels: Mapping[float, str]) -> list[float]:
    """The numbers that the user named as missing, by their values or by their `labels`."""
    wanted = set(map(folded, stated))
    numbers = [number for text in stated if (number := as_number(text, ".")) is not None]
    return numbers + [code for code, label in labels.items() if folded(label) in wanted]


def doubtful_codes(values: Floats, labels: Mapping[float, str]) -> list[float]:
    """The labelled `values` that are no point of the column's scale.

    In a measurement these are all that have a label, unless it repeats their number, as "99 or more" does. In
    a scale of labelled steps they are those beyond a gap, and negative ones with no positive counterpart.

    >>> doubtful_codes(np.array([1.0, 2, 2, 3, 9]), {1: "low", 3: "high", 9: "Don't know"})
    [9.0]
    """
    present, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    doubtful = np.array([code in labels and not _repeats(code, labels[code]) for code in present], bool)
    if doubtful.any() and np.isin(present, list(labels), invert=True).sum() <= LONGEST_SCALE:
        steps = np.union1d(present, list(labels))
        gaps = np.diff(steps, prepend=steps[0])
        runs = np.cumsum(gaps > 1.5 * gaps[1:].min(initial=np.inf))
        own = runs[np.searchsorted(steps, present)]
        main = np.bincount(own, counts).argmax()
        top = steps[runs == main].max()
        centred = top > 1 and -top in steps
        doubtful &= (own != main) | ((present < 0) & (not centred))
    return present[doubtful].tolist()


def distinct_labels(labels: Mapping[float, str]) -> dict[float, str]:
    """The labels, with their codes added where several read alike.

    >>> distinct_labels({1: "Newport", 2: "Bath", 3: "NEWPORT"})
    {1: 'Newport (1)', 2: 'Bath', 3: 'NEWPORT (3)'}
    """
    counts = Counter(folded(label) for label in labels.values())
    return {
        code: label if counts[folded(label)] == 1 else f"{label} ({as_text(code)})"
        for code, label in labels.items()
    }


def _repeats(code: float, label: str) -> bool:
    # Many surveys put its code in front of every label, as in "-9. Refused" or "[9] Refused".
    words = re.sub(r"^\W*?-?\d+\s*[-.:=)\]]\s*(?=\D)", "", label)
    return as_text(code) in re.findall(r"-?\d+", words)
