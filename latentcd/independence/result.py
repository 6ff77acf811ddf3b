"""The labelled result of the search by independence tests."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..graphs.order import tiers
from ..results.exports import GraphExports
from ..study.names import Name
from .combine import Combination
from .confounding import Confounding
from .knowledge_graph import KnowledgeGraph, Pair, in_words, pairs_in
from .search import Pattern
from .selection import optinter
from .source import CHANGE, Setting, Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SEARCHES = {"pc": "PC", "cpc": "conservative PC", "ges": "GES", "oracle": "the oracle's own graph"}
CONFLICTS = {
    "adjacency": "the tests disagree on whether there is an edge, or which way it points",
    "orientation": "the collider tests disagree with one another or with an intervention",
    "cycle": "the directions found would form a loop",
    "knowledge": "the tests contradict the stated knowledge",
}
MOST_LINES = 30


class _Evidence(NamedTuple):
    """A row of `IndependenceResult.tests`."""

    stage: str
    var1: Name
    var2: Name
    experiment: str
    tested: str
    p_value: float
    finding: str

    def __str__(self) -> str:
        p_value = "" if np.isnan(self.p_value) else f", p = {self.p_value:.2g}"
        return f"{self.finding} (experiment {self.experiment}: {self.tested}{p_value})"


@dataclass(frozen=True, repr=False, eq=False)
class IndependenceResult(GraphExports):
    """What `discover` found. A pair in neither `edges` nor `undetermined` has no edge."""

    _settings: Sequence[Setting]
    _patterns: Sequence[Pattern]
    _combination: Combination
    _confounding: Confounding
    search: str
    test: str
    alpha: float
    combine: str

    @property
    def graph(self) -> KnowledgeGraph:
        """The knowledge graph, which `optinter` and `colouring` take."""
        return self._combination.graph

    @property
    def variables(self) -> tuple[Name, ...]:
        return self.graph.variables

    @property
    def tiers(self) -> list[list[Name]]:
        """The variables by their longest distance from a root, along the known edges."""
        depth = tiers(self.graph.directed)
        return [
            [self.variables[v] for v in np.flatnonzero(depth == level)] for level in range(depth.max() + 1)
        ]

    @cached_property
    def edges(self) -> pd.DataFrame:
        """``cause, effect``: the edges whose presence and direction are known."""
        return _table(map(self._named, np.argwhere(self.graph.directed.T).tolist()), "cause effect")

    @cached_property
    def undetermined(self) -> pd.DataFrame:
        """``kind, var1, var2, adjacent, reason``: each edge var1 -> var2 that may or may not exist.

        `adjacent` is True if the pair is known to have an edge, and only its direction is open.
        """
        graph = self.graph
        rows = [
            ("edge", *self._named((i, j)), not graph.gap[i, j], self._reason(min(i, j), max(i, j)))
            for i, j in np.argwhere((graph.arrow & graph.unknown).T).tolist()
        ]
        return _table(rows, "kind var1 var2 adjacent reason").astype({"adjacent": bool})

    @cached_property
    def conflicts(self) -> pd.DataFrame:
        """``var1, var2, kind, resolved, outcome, tests``: the pairs whose tests contradict one another (6.1).

        `kind` is "adjacency", "orientation", "cycle" or "knowledge". `outcome` is what remains possible.
        """
        rows, still_open = [], self._combination.frozen
        for pair, kind in sorted(self._combination.conflicts.items()):
            names, tests = self._named(pair), "; ".join(map(str, self._evidence(pair)))
            rows.append((*names, kind, not still_open[pair], self.graph.describe(*names), tests))
        return _table(rows, "var1 var2 kind resolved outcome tests").astype({"resolved": bool})

    @cached_property
    def tests(self) -> pd.DataFrame:
        """``stage, var1, var2, experiment, tested, p_value, finding``: the tests that decided each pair.

        The stages are "adjacency" (the largest p-value in one experiment), "retest" and "collider".
        """
        rows = [row for pair in pairs_in(np.ones_like(self.graph.gap)) for row in self._evidence(pair)]
        return _table(rows, " ".join(_Evidence._fields)).astype({"p_value": float})

    @cached_property
    def confounding(self) -> pd.DataFrame:
        """``var1, var2, evidence``: the pairs that the data show to be confounded after all."""
        return _table(self._confounding.pairs, "var1 var2 evidence")

    @property
    def confounders(self) -> pd.DataFrame:
        """Always empty, as this route assumes that there are none; see `confounding`."""
        return _table((), "var1 var2")

    def next_targets(self, max_targets: int | None = None) -> list[Name]:
        """What OPTINTER would randomize next. While the graph is not known, none means a passive one."""
        return optinter(self.graph, max_targets=max_targets, fill=True)

    def explain(self, one: Name, other: Name) -> str:
        """The tests of a pair and the verdict, in words."""
        i, j = sorted(map(self.graph.index, (one, other)))
        if i == j:
            raise ValueError(f"Name two different variables; got {one!r} twice.")
        lines = [f"{one} and {other}: {self.graph.describe(one, other)}."]
        if self.graph.unknown[i, j]:
            lines.append(f"Undetermined: {self._reason(i, j)}.")
        elif (i, j) in self._combination.conflicts:
            lines.append(f"A conflict was resolved: {CONFLICTS[self._combination.conflicts[i, j]]}.")
        lines += [f"  {row.stage}: {row}" for row in self._evidence((i, j))]
        if self._combination.implied[i, j] or self._combination.implied[j, i]:
            lines.append(
                "  Meek's rules: the alternative would make a loop, or a collider that was not found."
            )
        return "\n".join(lines)

    def summary(self) -> str:
        """The assumption and any evidence against it, the design, the method and the findings."""
        graph, conflicts = self.graph, self._combination.conflicts
        open_pairs = [self._named(pair) for pair in pairs_in(graph.unknown)]
        still_open = sum(bool(self._combination.frozen[pair]) for pair in conflicts)
        tests = "a BIC or BDeu score" if self.search == "ges" else f"{self.test} at alpha = {self.alpha:g}"
        return "\n\n".join(
            [
                self._assumption(),
                _section(
                    f"Experiments on {len(self.variables)} variables", map(_design_line, self._settings)
                ),
                f"Method: {SEARCHES[self.search]} with {tests}; combine={self.combine!r}.",
                _section(
                    "Edges", (f"{cause} -> {effect}" for cause, effect in self.edges.itertuples(index=False))
                ),
                _section(
                    "Undetermined pairs",
                    (
                        f"{graph.describe(*names)}: {self._reason(*map(graph.index, names))}"
                        for names in open_pairs
                    ),
                ),
                f"Conflicts: {len(conflicts)}, of which {still_open} are open. `conflicts` has their tests."
                if conflicts
                else "Conflicts: none.",
                *self._advice(),
            ]
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the graph, with undetermined edges dotted."""
        from ..results.plots import draw_graph
        from ..results.plots.fonts import fonts_for

        with fonts_for(self.variables):
            return draw_graph(self, ax=ax)

    def __repr__(self) -> str:
        return self.summary()

    def _assumption(self) -> str:
        pairs, scope = self._confounding.pairs, self._confounding.scope
        evidence = _section("These data show hidden causes", (f"{a} and {b}: {why}" for a, b, why in pairs))
        if all(len(s.cut) >= len(self.variables) - 1 for s in self._settings):
            text = (
                "The search by independence tests assumes no confounders in general. These experiments leave "
                "one variable free at a time, so their edges hold even with confounders (Theorem 3.3.6)."
            )
        elif pairs:
            text = (
                "The search by independence tests assumes no confounders, so do not trust the edges below. "
                "`latentcd.discover` allows for them."
            )
        else:
            text = f"The search by independence tests assumes no confounders and no feedback. {scope}"
        return "\n".join([evidence] * bool(pairs) + textwrap.wrap(text, 110))

    def _advice(self) -> list[str]:
        if self.graph.is_known or self._confounding.pairs:
            return []
        targets = ", ".join(map(str, self.next_targets()))
        return [f"Next experiment: {f'randomize {targets}' if targets else 'a passive observation'}."]

    def _named(self, pair: Sequence[int]) -> tuple[Name, Name]:
        return self.variables[pair[0]], self.variables[pair[1]]

    def _reason(self, i: int, j: int) -> str:
        if self._combination.frozen[i, j]:
            return CONFLICTS[self._combination.conflicts[i, j]]
        one, other = self._named((i, j))
        if not self.graph.gap[i, j]:
            return f"they are adjacent; randomizing {one} or {other} would give the direction"
        heads = [name for name, head in ((one, (i, j)), (other, (j, i))) if self.graph.arrow[head]]
        if len(heads) == 2:
            return "no experiment shows both, with at least one of them free"
        return f"no experiment shows both, with {heads[0]} free"

    @cached_property
    def _collider_tests(self) -> dict[Pair, list[_Evidence]]:
        rows = defaultdict(list)
        for k, refutation in self._combination.refutations:
            cause, effect = refutation.cause, refutation.effect
            pair, setting = (min(cause, effect), max(cause, effect)), self._settings[k]
            finding = "not {} -> {}".format(*self._named((cause, effect)))
            tested, p_value = self._searched(setting, refutation.test), refutation.test.p_value
            rows[pair].append(
                _Evidence("collider", *self._named(pair), setting.name, tested, p_value, finding)
            )
        return rows

    def _searched(self, setting: Setting, test: Trial) -> str:
        return "GES" if self.search == "ges" and np.isnan(test.p_value) else _tested(setting, test)

    def _evidence(self, pair: Pair) -> Iterator[_Evidence]:
        names = self._named(pair)
        for setting, pattern, shown in zip(
            self._settings, self._patterns, self._combination.shown, strict=True
        ):
            if test := pattern.tests.get(pair):
                tested = self._searched(setting, test)
                yield _Evidence(
                    "adjacency", *names, setting.name, tested, test.p_value, shown.describe(*names)
                )
        for retest in self._combination.retests.get(pair, ()):
            where = ", ".join(self._settings[k].name for k in retest.experiments)
            tested = _tested(self._settings[0], Trial(*pair, retest.given, retest.p_value))
            if len(retest.pooled) > 1:
                tested += f", pooling {', '.join(self._settings[k].name for k in retest.pooled)}"
            finding = in_words(*names, retest.leaves(self.alpha))
            yield _Evidence("retest", *names, where, tested, retest.p_value, finding)
        yield from self._collider_tests.get(pair, ())


def _tested(setting: Setting, test: Trial) -> str:
    one = "the intervention" if test.one == CHANGE else setting.columns[test.one]
    given = ", ".join(str(setting.columns[column]) for column in test.given)
    return f"{one} against {setting.columns[test.other]}" + (f" given {given}" if test.given else "")


def _design_line(setting: Setting) -> str:
    parts = [setting.action]
    if setting.rows is not None:
        parts.append(
            f"{setting.rows:,} rows" + (f" ({setting.left_out:,} left out)" if setting.left_out else "")
        )
    if setting.unknown:
        parts.append("not used")
    elif not setting.seen:
        parts.append("too small to be searched")
    elif constant := sorted(setting.silent - setting.clamped):
        parts.append(f"constant here: {', '.join(str(setting.columns[v]) for v in constant)}")
    return f"{setting.name}: {'; '.join(parts)}"


def _section(title: str, lines: Iterable[str]) -> str:
    lines = list(lines)
    rest = [f"and {len(lines) - MOST_LINES} more"] * (len(lines) > MOST_LINES)
    return (
        "\n  ".join([f"{title} ({len(lines)}):", *lines[:MOST_LINES], *rest]) if lines else f"{title}: none."
    )


def _table(rows: Iterable[Sequence[Any]], columns: str) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=columns.split())
