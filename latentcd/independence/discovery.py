"""`discover`: experiments -> a search in each -> one knowledge graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, get_args

import numpy as np
from tqdm import tqdm

from ..discovery import complete_settings
from ..graphs.order import on_loop
from ..study.experiment import Experiment
from ..study.knowledge import Knowledge
from ..study.loaded import LoadedStudy
from ..study.names import Name, Names, as_names, listed
from ..study.reduce import as_experiments
from .combine import Combination, CombineName, combine
from .confounding import find_confounding
from .data import TestName, data_source
from .knowledge_graph import KnowledgeGraph
from .oracle import OracleExperiment, oracle_source
from .result import IndependenceResult
from .search import MISSING, Options, Pattern, SearchName, has_library, search
from .source import Source


def discover(
    experiments: LoadedStudy | Experiment | OracleExperiment | Iterable[Experiment | OracleExperiment],
    variables: Names = None,
    controls: Names = (),
    knowledge: Knowledge | None = None,
    *,
    search: SearchName = "pc",
    test: TestName = "auto",
    alpha: float = 0.01,
    combine: CombineName = "pooled",
    max_given: int | None = None,
    check_confounders: bool = True,
    progress: bool = False,
) -> IndependenceResult:
    """Find an acyclic graph by tests of independence, assuming that no two variables share a hidden cause.

    It also assumes faithfulness: every independence is due to the graph, and none to paths that cancel.

    Parameters
    ----------
    experiments, variables, controls, knowledge
        As in `latentcd.discover`. The experiments may also come from an `Oracle`.
    search
        The search within each experiment: "pc", conservative PC ("cpc") or "ges". An oracle also allows
        "oracle", which gives PC's answer with one test per pair, and without causal-learn.
    test
        "fisher-z" for linear models, or "chi-square" for categories. "auto" takes chi-square if every column
        holds labels or at most two numbers. GES scores by BIC or by BDeu accordingly.
    alpha
        The level of each single test. It is not a false discovery rate.
    combine
        "intersection" keeps the relations that fit every experiment, and applies Meek's rules. "pooled" also
        tests again, given its parents, each pair that is in conflict or has lost its edge, and pools
        experiments for that where the corrected Theorem 6.2.1 allows.
        "posthoc" (Algorithms 5.1.1 and 5.1.2) orients by the interventions alone. "online" (Algorithm 5.2.1)
        takes the experiments in turn and never reconsiders a known pair, so their order matters.
    max_given
        The largest conditioning set that PC tries. A limit saves time, and may leave false edges.
    check_confounders
        Also run `latentcd.discover` on linear data, and report the hidden causes that it finds.
    progress
        Show a progress bar.

    Examples
    --------
    >>> from latentcd.independence import Oracle
    >>> chain = Oracle([("x", "y"), ("y", "z")])
    >>> discover(chain.run([{"randomized": "x"}, {"randomized": "y"}])).edges.values.tolist()
    [['x', 'y'], ['y', 'z']]
    """
    many = isinstance(experiments, Iterable) and not hasattr(experiments, "shape")
    study: Any = list(experiments) if many else [experiments]  # type: ignore[arg-type]
    if any(isinstance(experiment, OracleExperiment) for experiment in study):
        given = LoadedStudy(tuple(study), as_names(variables), as_names(controls), knowledge)
    else:
        given = complete_settings(study if many else experiments, variables, controls, knowledge)  # type: ignore[arg-type]
    if given.cluster is not None or given.weights is not None:
        raise ValueError(
            "The tests of independence take every row as independent and of equal weight. "
            "Leave `cluster` and `weights` out, or use the route that allows for confounders."
        )
    method = Method(search, alpha, max_given, test, combine, given.variables, given.controls, given.knowledge)
    return method.run(given.experiments, progress=progress).result(check_confounders)


@dataclass(frozen=True)
class Method(Options):
    """The arguments of `discover`, checked."""

    test: TestName
    combine: CombineName
    variables: tuple[Name, ...]
    controls: tuple[Name, ...]
    knowledge: Knowledge | None

    def __post_init__(self) -> None:
        for keyword, words in (("search", SearchName), ("test", TestName), ("combine", CombineName)):
            if (word := getattr(self, keyword)) not in get_args(words):
                raise ValueError(f"`{keyword}` is one of {listed(get_args(words))}; got {word!r}.")
        if not isinstance(self.knowledge, Knowledge | None):
            raise TypeError(f"`knowledge` is a `Knowledge`; got a {type(self.knowledge).__name__}.")
        if not (isinstance(self.alpha, Real) and 0 < self.alpha < 1):
            raise ValueError(f"`alpha` lies between 0 and 1; got {self.alpha!r}.")
        if self.max_given is not None and not (
            isinstance(self.max_given, int | np.integer) and self.max_given >= 0
        ):
            raise ValueError(f"`max_given` is a whole number from 0, or None; got {self.max_given!r}.")
        if self.search != "oracle" and not has_library():
            raise ImportError(MISSING)

    def prior(self, variables: Sequence[Name]) -> KnowledgeGraph:
        """The stated knowledge as a knowledge graph."""
        blank = KnowledgeGraph.blank(variables)
        if self.knowledge is None:
            return blank
        stated = self.knowledge.constraints(variables)
        if stated.acyclic is False or on_loop(stated.required).any():
            raise ValueError(
                "The knowledge allows feedback, but the search by independence tests assumes none. "
                "Use `latentcd.discover`."
            )
        tiers = Knowledge(tiers=self.knowledge.tiers).constraints(variables)
        return replace(
            blank,
            arrow=stated.allowed & ~stated.required.T,
            gap=~(stated.required | stated.required.T),
            earlier=(blank.arrow & ~tiers.allowed).T,
        )

    def run(
        self,
        experiments: Sequence[Any],
        earlier: "Run | None" = None,
        *,
        unfinished: bool = False,
        progress: bool = False,
    ) -> "Run":
        """Search and combine. The searches of an `earlier` run on the first experiments are reused."""
        if any(isinstance(experiment, OracleExperiment) for experiment in experiments):
            source = oracle_source(experiments)
            if self.controls or self.variables not in ((), source.variables):
                raise ValueError(
                    "An oracle is searched on its own variables, in its order and with no controls."
                )
        else:
            source = data_source(
                as_experiments(experiments), self.variables or None, self.controls, self.test, unfinished
            )
        prior = self.prior(source.variables)
        reusable = earlier is not None and earlier.source.tester.name == source.tester.name
        patterns = list(earlier.patterns) if earlier and reusable else []
        new: Iterable[int] = range(len(patterns), len(experiments))
        patterns += [search(source, k, self) for k in (tqdm(new, leave=False) if progress else new)]
        return Run(
            self, tuple(experiments), source, patterns, combine(source, patterns, prior, self, self.combine)
        )


@dataclass(frozen=True)
class Run:
    """The searches of some experiments and their combination."""

    method: Method
    experiments: tuple[Any, ...]
    source: Source
    patterns: list[Pattern]
    combination: Combination

    def result(self, check_confounders: bool) -> IndependenceResult:
        method, source = self.method, self.source
        linear = self.experiments if check_confounders else None
        evidence = find_confounding(
            source, self.combination, method.alpha, linear, method.controls, method.knowledge
        )
        how = method.search, source.tester.name, method.alpha, method.combine
        return IndependenceResult(source.settings, self.patterns, self.combination, evidence, *how)
