"""The search within one experiment, on causal-learn's PC adjacency search or its GES.

causal-learn (0.1.4.8) is given no background knowledge, because it would not obey it. Its PC deletes a
required edge when a test accepts. It gives a forbidden pair an empty separating set, which makes a collider
of every instrument's target. Its GES takes no knowledge at all. So the design enters through the test that
PC is handed, and colliders are read here, from the separating sets that were really found.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import combinations
from typing import Literal

import numpy as np

from ..arrays import Mask
from .knowledge_graph import Pair, Triple
from .oracle import DSeparation
from .source import Source, Trial
from .testers import ChiSquare

SearchName = Literal["pc", "cpc", "ges", "oracle"]

# A dense graph needs a number of tests that doubles with each neighbour. These take a few seconds.
MOST_TESTS = 300_000
MISSING = (
    'The search by independence tests needs causal-learn: run `pip install ".[independence]"` in a clone.'
)


@dataclass(frozen=True)
class Options:
    """How each experiment is searched; see `discover`."""

    search: SearchName
    alpha: float
    max_given: int | None


@dataclass(frozen=True)
class Refutation:
    """A test that rules out the edge cause -> effect, provided that the `premises` were read rightly."""

    cause: int
    effect: int
    test: Trial
    premises: tuple[Pair, ...]


@dataclass(frozen=True)
class Pattern:
    """What one experiment shows of its own manipulated graph.

    Attributes
    ----------
    tests
        For each pair, the test with the largest p-value: the one that separated it, or came closest.
    colliders
        The edges that unshielded colliders rule out.
    """

    adjacent: Mask
    tests: dict[Pair, Trial]
    colliders: tuple[Refutation, ...]
    noncolliders: frozenset[Triple]


def has_library() -> bool:
    """Whether the `independence` extra is installed."""
    return find_spec("causallearn") is not None


class _Recorder:
    """The test that causal-learn calls. It answers from the design where it can, and remembers the rest."""

    method = "recorded"

    def __init__(self, source: Source, k: int, options: Options) -> None:
        self.source, self.k, self.options, self.setting = source, k, options, source.settings[k]
        self.n = len(source.variables)
        self.columns = [*self.setting.seen, *range(self.n, len(self.setting.columns))]
        self.best: dict[Pair, Trial] = {}
        self._done: dict[tuple[int, int, tuple[int, ...]], Trial] = {}

    def __call__(self, i: int, j: int, given: Iterable[int]) -> float:
        x, y = sorted((self.columns[i], self.columns[j]))
        if y >= self.n:
            return float(x not in self.setting.instruments[y - self.n])
        if x in self.setting.randomized and y in self.setting.randomized:
            return 1.0
        return self.record(x, y, [self.columns[c] for c in given]).p_value

    def test(self, x: int, y: int, given: Iterable[int]) -> Trial:
        key = (min(x, y), max(x, y), tuple(sorted(given)))
        if key not in self._done:
            if len(self._done) > MOST_TESTS:
                raise ValueError(
                    f"The search in experiment {self.setting.name!r} has made {MOST_TESTS:,} tests, as its "
                    "graph is dense. Limit the conditioning sets, as in max_given=3, or use search='ges'."
                )
            self._done[key] = Trial(*key, self.source.tester.p_value((self.k,), *key))
        return self._done[key]

    def record(self, x: int, y: int, given: Iterable[int]) -> Trial:
        test = self.test(x, y, given)
        if (x, y) not in self.best or test.p_value > self.best[x, y].p_value:
            self.best[x, y] = test
        return test

    def neighbours(self, adjacent: Mask, v: int, but: int) -> list[int]:
        """The columns that may be parents of v."""
        return [c for c in np.flatnonzero(adjacent[v]).tolist() if c != but] + self.setting.pushing(v)

    def pairs(self) -> Iterator[Pair]:
        """The pairs whose adjacency the experiment can show."""
        return (pair for pair in combinations(self.setting.seen, 2) if not self.setting.randomized >= {*pair})


def search(source: Source, k: int, options: Options) -> Pattern:
    """Search experiment k."""
    recorder = _Recorder(source, k, options)
    setting, arrows = recorder.setting, None
    if options.search == "oracle":
        adjacent = _one_test_each(recorder, _ancestors(recorder))
    elif _is_regression(recorder):
        adjacent = _one_test_each(recorder, lambda x, y: recorder.columns)
    elif options.search == "ges":
        adjacent, arrows = _ges(recorder)
    else:
        adjacent = _pc(recorder)

    colliders: list[Refutation] = []
    noncolliders = set()
    for (x, y), middles in _unshielded(adjacent, setting.randomized).items():
        tests = [recorder.best[x, y]]
        if options.search == "cpc":
            sides = (recorder.neighbours(adjacent, x, y), recorder.neighbours(adjacent, y, x))
            tried = (
                recorder.test(x, y, given) for side in sides for given in subsets(side, options.max_given)
            )
            tests += [test for test in tried if test.p_value > options.alpha]
        for m in middles:
            inside = {m in test.given for test in tests}
            if arrows is not None:
                inside = {not (arrows[m, x] and arrows[m, y])}
            if inside == {False}:
                colliders += [Refutation(m, end, tests[0], ((x, m), (y, m), (x, y))) for end in (x, y)]
            elif inside == {True}:
                noncolliders.add((x, m, y))

    return Pattern(adjacent, recorder.best, tuple(colliders), frozenset(noncolliders))


def subsets(columns: Sequence[int], largest: int | None) -> Iterator[tuple[int, ...]]:
    """The subsets of `columns` with at most `largest` members, the small ones first."""
    sizes = range(min(len(columns), len(columns) if largest is None else largest) + 1)
    return (chosen for size in sizes for chosen in combinations(columns, size))


def _unshielded(adjacent: Mask, roots: frozenset[int]) -> dict[Pair, list[int]]:
    """The middles between each pair that is not adjacent, unless the design settles the triple."""
    middles = defaultdict(list)
    for m in (m for m in range(len(adjacent)) if m not in roots):
        for x, y in combinations(np.flatnonzero(adjacent[m]).tolist(), 2):
            if not adjacent[x, y] and not roots >= {x, y}:
                middles[x, y].append(m)
    return middles


def _is_regression(recorder: _Recorder) -> bool:
    """Whether there is nothing to search: two columns, or one free variable and rows enough to regress it.

    A contingency table over all the other columns would be mostly empty, so categories are searched.
    """
    setting, width = recorder.setting, len(recorder.columns)
    roomy = (setting.rows is None or setting.rows > 2 * width + 3) and not isinstance(
        recorder.source.tester, ChiSquare
    )
    return width < 3 or (roomy and len(set(setting.seen) - setting.randomized) <= 1)


def _one_test_each(recorder: _Recorder, given: Callable[[int, int], Iterable[int]]) -> Mask:
    """Adjacency where one conditioning set is sure to serve, as in the regression of section 5.1.4."""
    adjacent = np.zeros((recorder.n, recorder.n), bool)
    for x, y in recorder.pairs():
        test = recorder.record(x, y, set(given(x, y)) - {x, y})
        adjacent[x, y] = adjacent[y, x] = not test.p_value > recorder.options.alpha
    return adjacent


def _ancestors(recorder: _Recorder) -> Callable[[int, int], Iterable[int]]:
    """If any set separates a pair, its observed ancestors do, and an oracle knows them."""
    tester = recorder.source.tester
    if not isinstance(tester, DSeparation):
        raise ValueError("search='oracle' is for an `Oracle`'s experiments. Use 'pc', 'cpc' or 'ges'.")
    return lambda x, y: tester.graph(recorder.k).ancestors([x, y]).intersection(recorder.columns)


def _pc(recorder: _Recorder) -> Mask:
    from causallearn.utils.PCUtils.SkeletonDiscovery import skeleton_discovery

    options, no_rows = recorder.options, np.empty((0, len(recorder.columns)))
    found = skeleton_discovery(no_rows, options.alpha, recorder, show_progress=False, max_k=options.max_given)
    return _on_variables(recorder, found.G.graph != 0)


def _ges(recorder: _Recorder) -> tuple[Mask, Mask]:
    """GES's adjacencies, less those that the design rules out, and its directed edges."""
    from causallearn.search.ScoreBased.GES import ges

    with warnings.catch_warnings():
        # Its BDeu score groups rows in a way that pandas 2 deprecates, and handles both ways.
        warnings.filterwarnings("ignore", "When grouping with a length-1", FutureWarning)
        marks = ges(**recorder.source.tester.scored(recorder.k, recorder.columns))["G"].graph
    linked, adjacent = _on_variables(recorder, marks != 0), np.zeros((recorder.n, recorder.n), bool)
    for x, y in recorder.pairs():
        adjacent[x, y] = adjacent[y, x] = linked[x, y]
        recorder.best[x, y] = Trial(x, y, (), np.nan)
    return adjacent, _on_variables(recorder, marks == 1)


def _on_variables(recorder: _Recorder, searched: Mask) -> Mask:
    """A mask over the searched columns as one over all the variables."""
    seen, mask = recorder.setting.seen, np.zeros((recorder.n, recorder.n), bool)
    mask[np.ix_(seen, seen)] = searched[: len(seen), : len(seen)]
    return mask
