"""Whether `discover` reports one edge or confounder of a known model, at a given number of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..discovery import discover
from ..estimators.estimate import Estimate, Tests
from ..simulation.model import LinearSEM
from ..study.experiment import Experiment
from ..study.intervention import Intervention

# Past this many Gaussian rows, robust and classical errors agree, so drawing the moments alone is enough.
MOST_DRAWN = 3_000


@dataclass(frozen=True)
class Detection:
    """The entry `at` of B or of Ω, the experiments that look for it, and the keywords of `discover`."""

    model: LinearSEM
    steps: list[Intervention]
    is_edge: bool
    at: tuple[int, int]
    options: dict[str, Any]

    def fit(self, study: list[Experiment]) -> Estimate:
        return discover(study, self.model.variables, **self.options).estimate

    def tests(self, estimate: Estimate) -> Tests:
        return estimate.edges if self.is_edge else estimate.confounders

    @cached_property
    def limit(self) -> Estimate:
        """What `discover` makes of the population's moments."""
        return self.fit(self._population)

    @property
    def basis(self) -> str:
        """What the link rests on when it is reported, as in `Result.edges`."""
        if (posterior := self.limit.posterior) is None:
            return "design"
        by_design = posterior.edges_by_design if self.is_edge else posterior.pairs_by_design
        return "design" if by_design[self.at] else "sparsity"

    def statistic(self, study: list[Experiment]) -> float | None:
        """The size of its test statistic if it is reported. A study too small to analyse reports nothing."""
        try:
            tests = self.tests(self.fit(study))
        except ValueError:
            return None
        return abs(float(tests.statistic[self.at])) if tests.found[self.at] else None

    def without_noise(self, n: int) -> float | None:
        """`statistic` if `n` rows per experiment had the population's moments."""
        return self.statistic(self.model.run_exact(self.steps, n))

    def count(self, n: int, seeds: list[np.random.SeedSequence]) -> int:
        """In how many studies with `n` rows per experiment it is reported."""
        return sum(self.statistic(self._draw(n, np.random.default_rng(seed))) is not None for seed in seeds)

    @cached_property
    def _population(self) -> list[Experiment]:
        return self.model.run_exact(self.steps)

    def _draw(self, n: int, rng: np.random.Generator) -> list[Experiment]:
        if n <= max(MOST_DRAWN, 2 * len(self.model.B)):
            return self.model.run(self.steps, n, rng=rng)
        from scipy.stats import wishart

        study = []
        for exact, step in zip(self._population, self.steps, strict=True):
            truth = exact.data
            sizes, directions = np.linalg.eigh(truth.covariance)
            root = directions * np.sqrt(np.maximum(sizes, 0))
            scatter = wishart.rvs(n - 1, np.eye(len(root)), random_state=rng)
            covariance = pd.DataFrame(root @ scatter @ root.T / (n - 1), truth.columns, truth.columns)
            means = truth.means + root @ rng.standard_normal(len(root)) / np.sqrt(n)
            study.append(Experiment(replace(truth, covariance=covariance, n=n, means=means), **step.roles))
        return study
