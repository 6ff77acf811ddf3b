"""Experiments without data, whose tests are answered by d-separation in a known graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Mask
from ..graphs.order import on_loop
from ..study.experiment import Experiment
from ..study.intervention import Intervention, as_interventions
from ..study.names import Name, as_names, listed, suggestion
from ..study.tables import ChunkedTable
from .separation import Separation, manipulated, with_roots
from .source import Setting, Source


class Oracle:
    """A true graph that answers every test of independence without error.

    Parameters
    ----------
    edges
        ``(cause, effect)`` pairs that form no loop.
    confounders
        Pairs that share a hidden cause.
    variables
        All the variables. The default is those mentioned, in order of appearance.

    Examples
    --------
    >>> Oracle([("x", "y")]).run([{}, {"randomized": "x"}])
    [OracleExperiment(passive), OracleExperiment(randomized 'x')]
    """

    def __init__(
        self,
        edges: Iterable[Sequence[Name]] = (),
        confounders: Iterable[Sequence[Name]] = (),
        *,
        variables: Iterable[Name] | None = None,
    ) -> None:
        edges, confounders = list(edges), list(confounders)
        mentioned = [name for pair in (*edges, *confounders) for name in as_names(pair)]
        self.variables = as_names(mentioned if variables is None else variables)
        at = {name: i for i, name in enumerate(self.variables)}
        if len(at) < 2:
            raise ValueError(f"At least 2 variables are needed; there are {len(at)}.")
        for pair in (*edges, *confounders):
            if len(as_names(pair)) != 2:
                raise ValueError(f"An edge or a confounder is a pair of two variables; got {pair!r}.")
        for name in (name for name in mentioned if name not in at):
            raise ValueError(f"{name!r} is not among the `variables`. {suggestion(name, at)}")
        self.graph: Mask = np.zeros((len(at), len(at)), bool)
        for cause, effect in edges:
            self.graph[at[effect], at[cause]] = True
        self.hidden = [[at[name] for name in pair] for pair in confounders]
        if len(looped := np.flatnonzero(on_loop(self.graph).any(0))):
            raise ValueError(f"The edges form a loop among {listed(self.variables[i] for i in looped)}.")

    @classmethod
    def from_matrix(cls, graph: Mask, confounders: Iterable[Sequence[int]] = ()) -> "Oracle":
        """The oracle on variables 0, 1, ... whose edges are the non-zero entries ``[effect, cause]``."""
        return cls(np.argwhere(np.transpose(graph)).tolist(), confounders, variables=range(len(graph)))

    def experiment(self, **roles: Any) -> "OracleExperiment":
        """One experiment, with the keywords of `Experiment`."""
        return self.run([roles])[0]

    def run(self, design: Iterable[Any]) -> list["OracleExperiment"]:
        """Each experiment of a plan, or of a list with a dict of roles per experiment."""
        experiments = []
        for step in as_interventions(design):
            step.check(self.variables)
            experiments.append(OracleExperiment(self, step, _action(step, self.variables)))
        return experiments


@dataclass(frozen=True, repr=False, eq=False)
class OracleExperiment:
    """An experiment that `discover` and a `Campaign` take in place of data."""

    oracle: Oracle
    roles: Intervention
    action: str

    def __repr__(self) -> str:
        return f"OracleExperiment({self.action})"


def _action(step: Intervention, variables: Sequence[Name]) -> str:
    """What `Experiment` calls this step; it also refuses a target with two roles."""
    return Experiment(ChunkedTable((*variables, *step.instruments), lambda _: ()), **step.roles).describe()


class DSeparation:
    """The oracle's `Tester`: the p-value is 1 for a d-separation and 0 otherwise."""

    name = "d-separation"

    def __init__(self, oracle: Oracle, settings: Sequence[Setting]) -> None:
        self._oracle, self._settings = oracle, settings
        self._graphs: dict[int, Separation] = {}

    def graph(self, k: int) -> Separation:
        """The manipulated graph of experiment k, with its instruments and then the hidden causes."""
        if k not in self._graphs:
            setting = self._settings[k]
            grown = with_roots(self._oracle.graph, [*setting.instruments, *self._oracle.hidden])
            grown[:, list(setting.clamped)] = False
            self._graphs[k] = Separation(manipulated(grown, setting.cut))
        return self._graphs[k]

    def p_value(self, pool: tuple[int, ...], x: int, y: int, given: tuple[int, ...]) -> float:
        return float(all(self.graph(k).separated([x], [y], given) for k in pool))

    def p_change(self, k: int, baseline: tuple[int, ...], y: int, given: tuple[int, ...]) -> float:
        grown = with_roots(self._oracle.graph, [self._settings[k].targets, *self._oracle.hidden])
        return float(Separation(grown).separated([len(self._oracle.graph)], [y], given))

    def scored(self, k: int, columns: list[int]) -> dict[str, Any]:
        raise ValueError("GES scores data, and an oracle has none. Give it `LinearSEM.exact` experiments.")


def oracle_source(experiments: Sequence[OracleExperiment]) -> Source:
    """The `Source` of experiments that all come from one oracle."""
    oracle = experiments[0].oracle
    if any(not isinstance(e, OracleExperiment) or e.oracle is not oracle for e in experiments):
        raise ValueError("An oracle's experiments cannot be mixed with data, or with another oracle's.")
    settings = [Setting.of(e.roles, oracle.variables, k, e.action) for k, e in enumerate(experiments)]
    passive = tuple(k for k, setting in enumerate(settings) if not setting.targets)
    return Source(oracle.variables, tuple(settings), DSeparation(oracle, settings), passive)
