"""Users' own names: accepting them, quoting them and suggesting the one that was meant."""

import re
from collections.abc import Collection, Container, Hashable, Iterable
from difflib import SequenceMatcher, get_close_matches
from typing import TypeAlias

import numpy as np

Name: TypeAlias = Hashable
Names: TypeAlias = Name | Iterable[Name]
# The share of letters in common from which two names may be one: a slip in a name of five letters.
ALIKE = 0.8


def as_names(names: Names) -> tuple[Name, ...]:
    """One name or several as a tuple without repeats; a string is one name."""
    if names is None:
        return ()
    many = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return tuple(dict.fromkeys(name.item() if isinstance(name, np.generic) else name for name in many))


def listed(names: Iterable[Name], most: int = 8) -> str:
    """Quoted names for a message.

    >>> listed(["a", 2, "c"], most=2)
    "'a', 2 and 1 more"
    """
    names = list(names)
    shown = ", ".join(repr(name) for name in names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def suggestion(name: Name, known: Iterable[Name]) -> str:
    """A sentence that offers the nearest of the `known` names, or lists them.

    >>> suggestion("pip2", ["PIP2", "PKA"])
    "Did you mean 'PIP2'?"
    """
    spelled = {str(other).casefold(): other for other in known}
    nearest = get_close_matches(str(name).casefold(), spelled, n=1, cutoff=0.5)
    return f"Did you mean {spelled[nearest[0]]!r}?" if nearest else f"There are: {listed(spelled.values())}."


def bare(name: Name) -> str:
    """A name's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def look_alike(one: Name, other: Name) -> bool:
    """Whether one name may be a misspelling of the other. Names with different numbers in them are not.

    >>> look_alike("STAT1", "stat_1"), look_alike("erk", "ekr"), look_alike("STAT1", "STAT2")
    (True, True, False)
    """
    a, b = bare(one), bare(other)
    return same_numbers(a, b) and (sorted(a) == sorted(b) or SequenceMatcher(None, a, b).ratio() >= ALIKE)


def same_numbers(one: str, other: str) -> bool:
    """False for two members of a numbered family, such as STAT1 and STAT2."""
    return re.findall(r"\d+", one) == re.findall(r"\d+", other)


def misspelling(name: Name, columns: Iterable[Name], layouts: Iterable[Collection[Name]]) -> Name:
    """The one of `columns` that looks like `name` and is beside it in none of the `layouts`, or None."""
    apart = list(columns)
    for layout in layouts:
        if name in layout and not (apart := [column for column in apart if column not in layout]):
            break
    return next((column for column in apart if look_alike(name, column)), None)


def unused(text: str, taken: Container[object]) -> str:
    """`text`, numbered if it is `taken`."""
    candidate, number = text, 1
    while candidate in taken:
        number += 1
        candidate = f"{text}_{number}"
    return candidate
