"""What a user's own design identifies, before any data exist."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Mask
from ..estimators.choice import Choice, choose_method, rows_needed
from ..estimators.estimate import Status
from ..estimators.identification import Identification, identify
from ..study.design import Design
from ..study.experiment import Summary
from ..study.intervention import as_interventions
from ..study.knowledge import Knowledge
from ..study.names import Name
from .goal import as_variables
from .plans import open_questions, wrapped
from .reasons import undetermined_table

# Identification holds several N x N arrays, and lists a reason for each open pair.
MOST_VARIABLES = 2_000


@dataclass(frozen=True, repr=False, eq=False)
class DesignCheck:
    """The edges and confounders that a design can and cannot identify, whatever the true graph.

    What the knowledge rules out is in none of the tables.
    """

    variables: tuple[Name, ...]
    identification: Identification
    choice: Choice

    @property
    def method(self) -> str:
        """The method that `discover` takes by default, given enough rows."""
        return self.choice.method

    @cached_property
    def edges(self) -> pd.DataFrame:
        """``cause, effect``: the direct effects that it identifies."""
        return self._pairs(self.identification.identified.T, "cause", "effect")

    @cached_property
    def confounders(self) -> pd.DataFrame:
        """``var1, var2``: the pairs that it can test for a confounder."""
        return self._pairs(np.triu(self.identification.confounders == Status.IDENTIFIED), "var1", "var2")

    @cached_property
    def undetermined(self) -> pd.DataFrame:
        """``kind, var1, var2, reason``: the rest, which can be found by sparsity only."""
        return open_table(self.identification, self.variables)

    @property
    def complete(self) -> bool:
        """Whether nothing is undetermined."""
        return self.undetermined.empty

    def __repr__(self) -> str:
        open_ = self.undetermined["kind"].value_counts()
        edges, pairs = len(self.edges), len(self.confounders)
        counts = (
            f"The design identifies {edges:,} of {edges + open_.get('edge', 0):,} possible edges and "
            f"{pairs:,} of {pairs + open_.get('confounder', 0):,} possible confounders."
        )
        heading = "Undetermined" if self.method == "iv" else "Not identified by the design"
        return "\n\n".join(
            [wrapped(f"{counts} {self._outlook()}"), *open_questions(self.undetermined, heading)]
        )

    def _outlook(self) -> str:
        if self.method == "joint":
            why = f"given {rows_needed(len(self.variables))} spare rows in which each variable is free"
        else:
            why = f"since {self.choice.reason}"
        rest = (
            " It can find the rest by sparsity only, as the simplest account of the data: such findings are "
            "marked basis='sparsity', and a link whose kind cannot be told stays undetermined."
        )
        strict = self.complete or self.method == "iv"
        return f"By default discover will use method={self.method!r}, {why}.{'' if strict else rest}"

    def _pairs(self, chosen: Mask, first: str, second: str) -> pd.DataFrame:
        names = pd.Index(self.variables, tupleize_cols=False)
        rows, columns = np.nonzero(chosen)
        return pd.DataFrame({first: names[rows], second: names[columns]})


def check_design(
    variables: int | Iterable[Any], design: Iterable[Any], *, knowledge: Knowledge | None = None
) -> DesignCheck:
    """Say what `design` will identify, and which method will run.

    It is a plan, or a list with a dict of roles per experiment. The data may settle more: ``"joint"`` also
    reports what follows from sparsity, and under ``"iv"`` a cause that is seen to precede its effect rules
    out the reverse edge. An experiment with unknown targets identifies nothing by design.

    Examples
    --------
    >>> checked = check_design(["x", "y"], [{}, {"randomized": "x"}])
    >>> checked.edges.to_numpy().tolist(), checked.complete, checked.method
    ([['x', 'y']], False, 'joint')
    """
    names, steps = as_variables(variables, MOST_VARIABLES), list(design)
    if not steps:
        raise ValueError("The design has no experiment. A passive one is written {}.")
    masks, constraints = design_of(steps, names), (knowledge or Knowledge()).constraints(names)
    return DesignCheck(names, identify(masks, constraints), choose_method(masks))


def design_of(given: Sequence[Any], variables: Sequence[Name]) -> Design:
    """The masks of some experiments. A covariance matrix that came without means is no baseline."""
    steps = as_interventions(given)
    for step in steps:
        step.check(variables)
    if all(step.unknown for step in steps):
        raise ValueError("Every experiment has unknown targets. Add one to compare them with, such as {}.")
    tables = [getattr(step, "data", None) for step in given]
    return Design.of(steps, variables, [not isinstance(t, Summary) or t.means is not None for t in tables])


def open_table(found: Identification, variables: Sequence[Name]) -> pd.DataFrame:
    return undetermined_table(
        found.edges, found.edge_blame, found.confounders, found.confounder_blame, variables
    )
