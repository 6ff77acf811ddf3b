"""Collider tests at the targets of interventions that do not randomize (thesis, 5.1.1 and 5.1.2).

Let I push t, and let t be adjacent to y. A set that separates I from y must hold t if t -> y, and cannot hold
it if y -> t. A clamp or a shift has no column of its own: belonging to that experiment, and not to the
passive baseline, takes the place of I.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from .knowledge_graph import KnowledgeGraph
from .search import Options, Refutation, subsets
from .source import CHANGE, Source, Trial

# All the subsets of ten neighbours. Trying fewer sets can leave a direction open, but not make it wrong.
MOST_SETS = 1024


def probes(source: Source, k: int, graph: KnowledgeGraph, options: Options) -> Iterator[Refutation]:
    """The edges that experiment k rules out, among the pairs that `graph` knows to be adjacent."""
    setting, tester, adjacent = source.settings[k], source.tester, ~graph.gap
    pushes = list(enumerate(setting.instruments, len(adjacent)))
    if source.baseline and (displaced := setting.clamped | setting.shifted):
        pushes.append((CHANGE, displaced))
    for push, targets in pushes:
        moved = setting.targets if push == CHANGE else targets | setting.randomized | setting.silent
        for y in sorted(set(np.flatnonzero(adjacent[list(targets)].any(0)).tolist()) - moved):
            candidates = np.flatnonzero(adjacent[y] | graph.arrow[y]).tolist()
            sets = [
                (*c, *setting.pushing(y)) for c in islice(subsets(candidates, options.max_given), MOST_SETS)
            ]
            if push == CHANGE:
                p_values = [tester.p_change(k, source.baseline, y, given) for given in sets]
            else:
                p_values = [tester.p_value((k,), push, y, given) for given in sets]
            separating = [
                Trial(push, y, c, p) for c, p in zip(sets, p_values, strict=True) if p > options.alpha
            ]
            yield from _read(separating, (t for t in targets if adjacent[t, y]), y)


def _read(separating: list[Trial], targets: Iterable[int], y: int) -> Iterator[Refutation]:
    """A weak intervention is separated from y both with its target and without it, and so decides nothing."""
    for t in targets:
        if len(inside := {t in trial.given for trial in separating}) == 1:
            cause, effect = (y, t) if inside == {True} else (t, y)
            yield Refutation(cause, effect, max(separating, key=lambda trial: trial.p_value), ())
