"""What is undetermined, counted by variable and reason, so that its size does not grow with all pairs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Ints
from ..estimators.estimate import Status, Tests
from ..study.names import Name, listed
from .prose import counted, joined
from .unsettled import GAPS, MOST_EXAMPLES

UNTESTED = "Pairs of two readouts are not tested"


class Block(NamedTuple):
    """The tests of the effects from position `start` on (rows) against all causes (columns)."""

    start: int
    edges: Tests
    confounders: Tests


class _Group(NamedTuple):
    """`count` links with one status; an end that varies among them is -1."""

    status: Status
    kind: str
    first: int
    second: int
    count: int  # type: ignore[assignment]


def stacked(blocks: Sequence[Block], kind: str, part: str = "status") -> Ints:
    """One array of the tests of ``"edges"`` or ``"confounders"``, with a row for every variable."""
    return np.vstack([getattr(getattr(block, kind), part) for block in blocks])


def count_undetermined(blocks: Sequence[Block]) -> tuple[int, int]:
    """The numbers of undetermined edges and confounders, without the pairs of two readouts."""
    edges = sum(int(block.edges.undetermined.sum()) for block in blocks)
    return edges, sum(int(b.confounders.undetermined.sum()) // (1 if b.start else 2) for b in blocks)


def gaps_table(blocks: Sequence[Block], names: Sequence[Name], readouts: int) -> pd.DataFrame:
    """See `Result.gaps`. `readouts` counts the variables whose pairs are in no block."""
    named = [*names, None]
    rows = [
        (g.kind, named[g.first], named[g.second], _sentence(g.status, [named[_subject(g)]]), g.count)
        for g in _groups(blocks)
    ]
    if readouts > 1:
        rows.append(("confounder", None, None, UNTESTED, readouts * (readouts - 1) // 2))
    table = pd.DataFrame(rows, columns=["kind", "var1", "var2", "reason", "count"], dtype=object)
    return table.astype({"kind": str, "reason": str, "count": int})


def describe_groups(blocks: Sequence[Block], names: Sequence[Name]) -> list[str]:
    """A sentence for each reason, with the variables most at issue and the number of links."""
    groups, lines = _groups(blocks), []
    for status in dict.fromkeys(group.status for group in groups):
        own = sorted((group for group in groups if group.status == status), key=lambda group: -group.count)
        totals = {kind: sum(g.count for g in own if g.kind == kind) for kind in ("edge", "confounder")}
        sizes = " and ".join(counted(total, kind) for kind, total in totals.items() if total)
        if status == Status.AMBIGUOUS:
            pairs = dict.fromkeys(tuple(sorted((group.first, group.second))) for group in own)
            examples = joined((f"{names[a]} -- {names[b]}" for a, b in pairs), MOST_EXAMPLES, len(pairs))
            sizes = f"{counted(len(pairs), 'pair')} ({examples})"
        lines.append(f"{_sentence(status, [names[i] for i in dict.fromkeys(map(_subject, own))])}: {sizes}.")
    return lines


def _subject(group: _Group) -> int:
    return group.second if group.first < 0 else group.first


def _sentence(status: Status, subjects: Sequence[Name]) -> str:
    if status == Status.MEDIATOR:  # These are grouped by their cause, and not by the variable between.
        return f"Effects of {listed(subjects)} may pass through a variable that no intervention moves apart"
    return GAPS[status].sentence.format(listed(subjects))


def _groups(blocks: Sequence[Block]) -> list[_Group]:
    edges, pairs = stacked(blocks, "edges"), stacked(blocks, "confounders")
    present = {code for table in (edges, pairs) for code in np.unique(table[table >= Status.NEVER_FREE])}
    return [
        group
        for status in GAPS
        if status in present
        for group in (*_edge_groups(edges, status), *_pair_groups(pairs, blocks, status))
    ]


def _edge_groups(edges: Ints, status: Status) -> Iterator[_Group]:
    marked = edges == status
    if status == Status.AMBIGUOUS:
        yield from (_Group(status, "edge", i, j, 1) for i, j in np.argwhere(marked.T).tolist())
    elif GAPS[status].role == "effect":
        yield from (_Group(status, "edge", -1, j, n) for j, n in enumerate(marked.sum(1).tolist()) if n)
    else:
        yield from (_Group(status, "edge", i, -1, n) for i, n in enumerate(marked.sum(0).tolist()) if n)


def _pair_groups(pairs: Ints, blocks: Sequence[Block], status: Status) -> Iterator[_Group]:
    """Each pair goes to the end that is blamed, or else to the end that has more such pairs."""
    marked = np.tril(pairs == status)
    if status == Status.AMBIGUOUS:
        yield from (_Group(status, "confounder", i, j, 1) for i, j in np.argwhere(marked.T).tolist())
    elif marked.any():
        count, causes = marked.shape
        shares = marked.sum(1) / causes
        shares[:causes] = (marked.sum(0) + marked[:causes].sum(1)) / count
        blame = stacked(blocks, "confounders", "blame")
        to_row = (blame == np.arange(count)[:, None]) | (
            (blame != np.arange(causes)) & (shares[:, None] > shares[:causes])
        )
        sizes = (marked & to_row).sum(1)
        sizes[:causes] += (marked & ~to_row).sum(0)
        yield from (_Group(status, "confounder", i, -1, n) for i, n in enumerate(sizes.tolist()) if n)
