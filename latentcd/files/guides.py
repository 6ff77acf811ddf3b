"""Which cells make up each experiment of a screen: those of a condition, or those of one of its guides."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..study.names import listed, unused
from .labels import Action

# The mean of fewer cells than this is far from normal, and one odd cell would pass for an effect.
FEWEST_CELLS = 10


@dataclass(frozen=True)
class Group:
    """The `rows` of one experiment, which replicates the condition `label`."""

    name: str
    label: str
    action: Action
    rows: Ints


def by_condition(labels: pd.Categorical, actions: Mapping[str, Action], usable: Any = True) -> list[Group]:
    """A group for each condition that has `usable` cells. Labels such as A+B and B+A are one condition."""
    alike: dict[Any, list[str]] = {}
    for label, action in actions.items():
        alike.setdefault(action.key, []).append(label)
    numbers = {label: k for k, same in enumerate(alike.values()) for label in same}
    codes = np.array([numbers.get(label, -1) for label in labels.categories])[labels.codes]
    rows = pd.Series(codes).groupby(np.where(usable, codes, -1)).indices
    shortest = [min(same, key=len) for same in alike.values()]
    return [
        Group(label or "(empty label)", label or "(empty label)", actions[label], rows[k])
        for k, label in enumerate(shortest)
        if k in rows
    ]


def by_guide(conditions: list[Group], guides: pd.Series, notes: list[str]) -> list[Group]:
    """A group for each guide of each condition.

    The cells of a condition's small guides, and those with no guide, are one more group. If even that is
    small, it is left out, unless the condition has no other. Where most guides are small, as in a bulk
    screen with a row for each, none counts as small.
    """
    codes, names = pd.factorize(guides, sort=True)
    split = [
        {code: each.rows[codes[each.rows] == code] for code in np.unique(codes[each.rows]).tolist()}
        for each in conditions
    ]
    sizes = np.array([len(rows) for own in split for code, rows in own.items() if code >= 0])
    if not len(sizes):
        raise ValueError(f"The `guide` column {guides.name!r} is empty in every row that is used.")
    fewest = FEWEST_CELLS if sizes[sizes >= FEWEST_CELLS].sum() > sizes.sum() / 2 else 1
    uses = Counter(code for own in split for code in own)
    groups: dict[str, Group] = {}
    pooled: list[str] = []
    dropped: list[str] = []
    lost = 0
    for condition, own in zip(conditions, split, strict=True):
        named = {
            code: f"{condition.label} (no guide)"
            if code < 0
            else f"{condition.label} {names[code]}"
            if uses[code] > 1
            else names[code]
            for code in own
        }
        small = [code for code, rows in own.items() if len(rows) < fewest or code < 0]
        parts = [(named[code], rows) for code, rows in own.items() if code not in small]
        if small:
            rest = np.sort(np.concatenate([own[code] for code in small]))
            if parts and len(rest) < fewest:
                dropped, lost = [*dropped, *(named[code] for code in small)], lost + len(rest)
            elif len(small) > 1:
                pooled += [named[code] for code in small]
                parts.append((f"{condition.label} (small guides)", rest))
            else:
                parts.append((named[small[0]], rest))
        for name, rows in parts:
            name = unused(name, groups)
            groups[name] = replace(condition, name=name, rows=rows)
    if pooled:
        notes.append(
            f"Guides with fewer than {fewest} cells were pooled with the others of their condition, and "
            f"with its cells that have no guide: {listed(pooled)}."
        )
    if dropped:
        notes.append(
            f"Left out, as they have fewer than {fewest} cells and their conditions have larger guides: "
            f"{listed(dropped)} ({lost:,} cell{'s' * (lost > 1)} in all)."
        )
    return list(groups.values())
