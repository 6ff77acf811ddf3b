"""The result of ``method="screen"``: a square result on the causes, and a block for the readouts.

Nothing here has an entry for a pair of two readouts, as those are not tested.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..arrays import Mask
from ..estimators.estimate import Check, Posterior, Target
from ..estimators.reference import Baseline, Reference
from ..estimators.screen.findings import Readouts, ScreenFit
from ..graphs.order import reduction, tiers
from ..study.names import Name
from ..study.screen import Screen
from . import readout_tables
from .details import StoredDetails
from .effect import Effect
from .gaps import Block
from .hidden import HiddenCauses
from .mediation import EffectKind
from .next_step import NextExperiment
from .posterior import LIKELY
from .prose import Text
from .readouts import ReadoutDetails, not_tested
from .result import Result
from .screen_pair import around
from .setup import Setup

if TYPE_CHECKING:
    import networkx as nx

    from .prediction import Prediction

NO_TESTS_OF_FIT = (
    "method='screen' makes no tests of fit, so a model that is wrong for these data would go unnoticed. "
    "To test it, run a part of the study with method='joint'."
)
NO_SEMOPY = (
    "A result of method='screen' is not handed to semopy, which is for small models. Run a part of the study "
    "with method='joint', or use `to_lavaan`."
)
# A table with a row for every pair takes about 100 bytes a row.
MOST_PAIRS = 25_000_000


@dataclass(frozen=True, repr=False, eq=False)
class ScreenResult(Result):
    """A `Result` whose `setup` and `estimate` describe the causes. Its `variables` end in the readouts."""

    details: StoredDetails

    @cached_property
    def variables(self) -> tuple[Name, ...]:
        return tuple(dict.fromkeys(self.setup.labels.variables + self.setup.readouts))

    @cached_property
    def among_causes(self) -> Result:
        """The result without the block of readouts."""
        return Result(replace(self.setup, readouts=_within(self.setup)), self.estimate, self.details)

    @property
    def block(self) -> Readouts | None:
        return None if self.details.readouts is None else self.details.readouts.findings

    @property
    def posterior(self) -> Posterior:
        assert self.estimate.posterior is not None
        return self.estimate.posterior

    @cached_property
    def whole_setup(self) -> Setup:
        if self.details.readouts is None:
            return self.setup
        scale = np.append(self.setup.scale, self.details.readouts.scale)
        return replace(self.setup, labels=replace(self.setup.labels, variables=self.variables), scale=scale)

    @property
    def blocks(self) -> list[Block]:
        below = [Block(len(self.setup.scale), self.block.edges, self.block.confounders)] if self.block else []
        return super().blocks + below

    @cached_property
    def all_targets(self) -> list[Target]:
        count, below = len(self.setup.scale), self.block.targets if self.block else []
        return self.posterior.targets + [replace(each, variable=each.variable + count) for each in below]

    @cached_property
    def edges(self) -> pd.DataFrame:
        return readout_tables.edges(self)

    @cached_property
    def confounders(self) -> pd.DataFrame:
        return readout_tables.confounders(self)

    @cached_property
    def undetermined(self) -> pd.DataFrame:
        self._limit("undetermined", sum(self.n_undetermined), "`gaps` has them by variable and reason")
        return readout_tables.undetermined(self)

    @cached_property
    def total_effects(self) -> pd.DataFrame:
        self._limit_pairs("total_effects", 1, "`total_found` has the significant ones")
        return readout_tables.totals(self, lambda totals, _: ~np.isnan(totals.estimate))

    @cached_property
    def total_found(self) -> pd.DataFrame:
        return readout_tables.totals(self, lambda totals, _: totals.found)

    @cached_property
    def total_only(self) -> pd.DataFrame:
        return readout_tables.totals(self, lambda totals, edges: totals.found & edges.undetermined)

    @cached_property
    def links(self) -> pd.DataFrame:
        self._limit_pairs("links", 1, "`likely_links()` has the pairs that may be linked")
        return self.likely_links(0)

    def likely_links(self, least: float = LIKELY) -> pd.DataFrame:
        if least < LIKELY:
            self.require_all_pairs("`links`")
        return readout_tables.links(self, least)

    @cached_property
    def tests(self) -> pd.DataFrame:
        self._limit_pairs("tests", 2, "`effect` and `explain` give any one pair")
        return readout_tables.tests(self)

    @cached_property
    def reliability(self) -> pd.Series:
        shares = np.append(self.posterior.flaws.reliability, self.block.reliability if self.block else [])
        index = pd.Index(list(self.variables), name="variable", tupleize_cols=False)
        return pd.Series(shares, index, dtype=float, name="reliability")

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        raise ValueError(
            "method='screen' gives no instrument diagnostics. The table `targets` says how far each target "
            "was moved."
        )

    @cached_property
    def outliers(self) -> pd.DataFrame:
        raise ValueError("method='screen' does not look for outliers, and keeps every cell.")

    @cached_property
    def order(self) -> "nx.DiGraph":
        return self._graph(self._reach)

    @cached_property
    def pog(self) -> "nx.DiGraph":
        among, below = np.split(self._reach, [len(self.setup.scale)])
        return self._graph(np.vstack([reduction(among), below & ~_through(below, among & ~among.T)]))

    @cached_property
    def tiers(self) -> list[list[Name]]:
        tier = tiers(self.estimate.edges.found)
        if self.block:
            effects, causes = np.nonzero(self.block.edges.found)
            tier = np.append(tier, np.zeros(len(self.block.variances), int))
            np.maximum.at(tier, effects + len(self.setup.scale), tier[causes] + 1)
        return [[self.variables[i] for i in np.flatnonzero(tier == level)] for level in range(tier.max() + 1)]

    def effect(self, cause: Name, effect: Name, kind: EffectKind = "direct") -> Effect:
        i, j = self.pair(cause, effect)
        self._refuse_readout(cause, effect)
        return around(self, i, j).effect(cause, effect, kind)

    def paths(self, a: Name, b: Name, *, most: int = 20) -> pd.DataFrame:
        if why := self._untested(a, b):
            raise ValueError(why)
        return around(self, *self.pair(a, b)).paths(a, b, most=most)

    def explain(self, a: Name, b: Name) -> Text:
        if why := self._untested(a, b):
            return Text(f"{why} The table `edges` has the causes of each.")
        return around(self, *self.pair(a, b)).explain(a, b)

    def hidden_causes(self) -> HiddenCauses:
        found = replace(self.among_causes.hidden_causes(), undetermined=self.n_undetermined[1])
        return replace(found, with_readouts=int(self.block.confounders.found.sum())) if self.block else found

    def predict(self, do: Mapping[Any, float]) -> "Prediction":
        from .readout_prediction import predict_with_readouts

        self._check_prediction(do)
        return predict_with_readouts(self, do)

    def to_semopy(self, **options: Any) -> NoReturn:
        raise ValueError(NO_SEMOPY)

    def refit(self, data: Any, **options: Any) -> NoReturn:
        raise ValueError(NO_SEMOPY)

    def next_experiment(self, *arguments: Any, **options: Any) -> NextExperiment | None:
        return self.among_causes.next_experiment(*arguments, **options)

    @cached_property
    def _reach(self) -> Mask:
        """``[j, i]``: the edges found lead from the cause i to the variable j."""
        reach = self.estimate.reach
        if self.block is None:
            return reach
        return np.vstack([reach, self.block.edges.found | _through(self.block.edges.found, reach)])

    def _untested(self, a: Name, b: Name) -> str:
        """A sentence, if both are readouts."""
        if min(self.pair(a, b)) < len(self.setup.scale):
            return ""
        return f"The pair {a!r} and {b!r} was not tested, and may be linked: {not_tested(a)}, as is {b!r}."

    def _limit_pairs(self, table: str, rows_per_pair: int, instead: str) -> None:
        self.require_all_pairs(f"`{table}`")
        self._limit(table, rows_per_pair * len(self.setup.scale) * len(self.variables), instead)

    def _limit(self, table: str, rows: int, instead: str) -> None:
        if rows > MOST_PAIRS:
            raise ValueError(
                f"`{table}` would have up to {rows:,} rows, and the limit is {MOST_PAIRS:,}: {instead}."
            )


def _within(setup: Setup) -> tuple[Name, ...]:
    """The readouts that stand among the causes."""
    readouts = set(setup.readouts)
    return tuple(name for name in setup.labels.variables if name in readouts)


def _through(last: Mask, first: Mask) -> Mask:
    """The Boolean product of two sparse relations."""
    return (csr_array(last) @ csr_array(first)).toarray()


def screen_result(
    setup: Setup, screen: Screen, fit: ScreenFit, readouts: tuple[Name, ...], inputs: tuple[Path, ...] = ()
) -> Result:
    """The result of a fit. `setup` describes the causes, and `readouts` names the rest of `screen`.

    Any further names in `setup.readouts` are readouts that were fitted among the causes, with no effects.
    """
    count = screen.n_causes
    covariances = screen.covariance[:count] if screen.df else np.broadcast_to(np.nan, (count, count))
    below = (
        ReadoutDetails(fit.readouts, screen.origin[count:], screen.scale[count:]) if fit.readouts else None
    )
    untested = Check(
        "overall", -1, -1, np.nan, np.nan, np.nan, False, "one linear model fits", NO_TESTS_OF_FIT
    )
    details = StoredDetails(
        fit.totals, covariances, None, [untested], _reference(screen, fit, covariances), fit.responses, below
    )
    return ScreenResult(
        replace(setup, readouts=_within(setup) + readouts),
        fit.estimate,
        details,
        inputs,
    )


def _reference(screen: Screen, fit: ScreenFit, covariances: np.ndarray) -> Reference:
    """The baseline state of the causes, without the noise of their readings.

    The errors of two means are correlated as their rows are. What else is in a mean's variance, such as
    batch offsets, is its own.
    """
    assert fit.estimate.posterior is not None
    design, noise = screen.design, fit.estimate.posterior.flaws.noise
    passive = np.flatnonzero(design.free.all(1) & ~design.unknown)
    errors = np.nan_to_num(covariances) / (float(screen.sizes[passive].sum()) or np.inf)
    np.fill_diagonal(errors, np.maximum(np.diag(errors), fit.mean_variance))
    exact = covariances - np.diag(noise) if noise.any() else covariances
    nothing = np.zeros(screen.n_causes)
    baseline = Baseline(nothing != 0, passive, fit.mean, exact, errors, screen.df or np.inf, nothing)
    return Reference(screen.origin[: screen.n_causes], [baseline], noise if noise.any() else None)
