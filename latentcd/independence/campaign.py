"""Adaptive and mixed strategies (3.4.2, 4.2.2, 4.2.3), as a loop that the experimenter drives."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

import numpy as np

from ..study.experiment import Experiment
from ..study.knowledge import Knowledge
from ..study.names import Name, Names, as_names, listed
from .combine import CombineName
from .data import TestName
from .discovery import Method, Run
from .knowledge_graph import KnowledgeGraph
from .oracle import OracleExperiment
from .result import IndependenceResult
from .search import SearchName
from .selection import checked_cap, optinter, single_candidates

Strategy = Literal["adaptive", "mixed-single", "mixed-multiple"]

# The targets of the first experiment, by N, from the row "Mixed Complete Unknown" before Strategy 4.2.3.
FIRST_TARGETS = {2: 1, 3: 1, 4: 1, 5: 1, 6: 2, 7: 3, 8: 3, 9: 4, 10: 4}
FIRST_TARGETS_BEYOND = 3


class Campaign:
    """A sequence of randomized experiments, each chosen in the light of those before it.

    Parameters
    ----------
    variables
        The names of the variables.
    strategy
        "adaptive" (3.4.2) takes OPTINTER's targets. "mixed-single" (4.2.2) draws one target at a time.
        "mixed-multiple" (4.2.3) draws the first targets, and then takes OPTINTER's with ties drawn.
    max_targets
        The most variables that one experiment can randomize.
    max_experiments
        Where to give up. Errors in the tests, or a hidden cause, can keep a pair in conflict for ever. The
        default is twice `bound`.
    rng
        A seed or a generator for the mixed strategies.
    controls, knowledge, search, test, alpha, combine, max_given
        As in `discover`.

    Examples
    --------
    >>> from latentcd.independence import Oracle
    >>> truth = Oracle([("a", "b"), ("b", "c"), ("a", "c")])
    >>> campaign = Campaign(truth.variables)
    >>> while not campaign.done:
    ...     campaign.add(truth.experiment(randomized=campaign.next_targets()))
    >>> len(campaign.experiments), campaign.graph.is_known
    (2, True)
    """

    def __init__(
        self,
        variables: Iterable[Name],
        strategy: Strategy = "adaptive",
        *,
        max_targets: int | None = None,
        max_experiments: int | None = None,
        rng: Any = None,
        controls: Names = (),
        knowledge: Knowledge | None = None,
        search: SearchName = "pc",
        test: TestName = "auto",
        alpha: float = 0.01,
        combine: CombineName = "pooled",
        max_given: int | None = None,
    ) -> None:
        self.variables = as_names(variables)
        if len(self.variables) < 2:
            raise ValueError(f"A campaign needs the names of at least 2 variables; got {variables!r}.")
        if strategy not in get_args(Strategy):
            raise ValueError(f"`strategy` is one of {listed(get_args(Strategy))}; got {strategy!r}.")
        if max_experiments is not None and not max_experiments >= 1:
            raise ValueError(f"`max_experiments` is a number from 1, or None; got {max_experiments!r}.")
        self.strategy, self._most = strategy, checked_cap(max_targets, len(self.variables))
        self._first = min(self._most, FIRST_TARGETS.get(len(self.variables), FIRST_TARGETS_BEYOND))
        self.max_experiments = 2 * self.bound if max_experiments is None else max_experiments
        self._rng = np.random.default_rng(rng)
        self._method = Method(
            search, alpha, max_given, test, combine, self.variables, as_names(controls), knowledge
        )
        self._prior = self._method.prior(self.variables)
        self._run: Run | None = None
        self._pending: list[Name] | None = None

    @property
    def bound(self) -> int:
        """The most experiments that are needed if no test errs."""
        n = len(self.variables)
        if self.strategy == "mixed-single":
            return max(n - 1, 2)
        if self._most < n // 2:
            return n
        if self.strategy == "adaptive":
            return n.bit_length()
        return 1 + max(n - self._first - 1, self._first).bit_length()

    @property
    def experiments(self) -> tuple[Experiment | OracleExperiment, ...]:
        """Those handed in so far."""
        return () if self._run is None else self._run.experiments

    @property
    def graph(self) -> KnowledgeGraph:
        """What is known so far."""
        return self._prior if self._run is None else self._run.combination.graph

    @property
    def done(self) -> bool:
        """Whether the graph is known, or `max_experiments` have been run. `graph.is_known` tells which."""
        return self.graph.is_known or len(self.experiments) >= self.max_experiments

    def next_targets(self) -> list[Name]:
        """The variables to randomize next; none means a passive observation. Asking again gives the same."""
        if self.graph.is_known:
            raise ValueError("The graph is known, so no further experiment is needed.")
        if self._pending is None:
            self._pending = self._choose()
        return list(self._pending)

    def add(self, experiment: Experiment | OracleExperiment) -> None:
        """Hand in an experiment, the one asked for or any other. One that is refused changes nothing."""
        self._run = self._method.run([*self.experiments, experiment], self._run, unfinished=True)
        self._pending = None

    def run(self, perform: Callable[..., Experiment | OracleExperiment]) -> "Campaign":
        """Add ``perform(randomized=targets)`` until done, as in ``campaign.run(oracle.experiment)``."""
        while not self.done:
            self.add(perform(randomized=self.next_targets()))
        return self

    def result(self, *, check_confounders: bool = True) -> IndependenceResult:
        """What `discover` gives on the experiments so far."""
        if self._run is None:
            raise ValueError("There is no result before the first experiment. Hand one in with `add`.")
        return self._run.result(check_confounders)

    def __repr__(self) -> str:
        return f"Campaign({self.strategy!r}, {len(self.experiments)} experiments, {self.graph!r})"

    def _choose(self) -> list[Name]:
        if self.strategy == "mixed-single":
            settings = () if self._run is None else self._run.source.settings
            used = np.bincount([v for s in settings for v in s.randomized], minlength=len(self.variables))
            return [self.variables[v] for v in self._rng.permutation(single_candidates(self.graph, used))[:1]]
        if self.strategy == "adaptive":
            return optinter(self.graph, max_targets=self._most, fill=self._run is not None)
        if self._run is None:
            drawn = self._rng.choice(len(self.variables), self._first, replace=False)
            return [self.variables[v] for v in sorted(drawn)]
        return optinter(self.graph, max_targets=self._most, fill=True, rng=self._rng)
