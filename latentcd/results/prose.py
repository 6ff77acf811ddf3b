"""Text that reads well in a terminal and in a notebook."""

from collections.abc import Iterable
from html import escape
from itertools import islice


class Text(str):
    """A string that shows as itself, without quotes or escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self)}</pre>"


def counted(number: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(phrases: Iterable[str], most: int = 8, total: int | None = None) -> str:
    """The first phrases as a list in a sentence. Given their `total`, the others are never read.

    >>> joined("abc"), joined("abc", most=2), joined("a")
    ('a, b and c', 'a, b and 1 more', 'a')
    """
    shown = list(phrases if total is None else islice(phrases, most))
    total = len(shown) if total is None else total
    if total > most:
        shown[most:] = [f"{total - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
