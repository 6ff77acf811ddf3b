"""Users' own names: accepting them, quoting them and suggesting the one that was meant."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import TypeAlias

import numpy as np

Name: TypeAlias = Hashable
Names: TypeAlias = Name | Iterable[Name]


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
