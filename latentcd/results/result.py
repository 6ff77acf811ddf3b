"""The answer of `discover`, in the user's names and the data's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..assessment.diagnostics import MOST_COEFFICIENTS
from ..designs.reasons import undetermined_table
from ..estimators.estimate import Estimate, Target, Tests
from ..estimators.screen.findings import Responses
from ..graphs.order import reduction, tiers
from ..study.names import Name, Names, suggestion
from . import tables
from .checks import checks_table
from .details import Details, StoredDetails
from .effect import Effect
from .equation import EquationTable, equation_table
from .explanation import explain
from .exports import GraphExports
from .extras import find_extras
from .findings import Extras
from .gaps import Block, count_undetermined, gaps_table
from .hidden import HiddenCauses, hidden_causes
from .mediation import EffectKind, find_effect
from .next_step import NextExperiment, next_experiment
from .paths import paths_table
from .posterior import (
    LIKELY,
    links_table,
    outliers_table,
    reliability_series,
    require_posterior,
    targets_table,
)
from .prose import Text, counted
from .readouts import not_tested
from .responses import responses_table
from .screen_guides import perturbations_table
from .sensitivity import Sensitivity, sensitivity
from .setup import Setup
from .storage import as_json
from .summary import Summary, summarise
from .writing import PathLike, write_files

if TYPE_CHECKING:
    import networkx as nx
    import semopy
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ..study.experiment import Experiment, Kind
    from .prediction import Prediction
    from .semopy import Refit


@dataclass(frozen=True, repr=False, eq=False)
class Result(GraphExports):
    """What causes what, how strongly, and which pairs share a hidden cause.

    A pair in none of `edges`, `confounders` and `undetermined` was tested and not detected, or was ruled out
    by knowledge, unless it is a pair of two `readouts`. Each table is built when it is first read.
    """

    setup: Setup
    estimate: Estimate
    details: Details | StoredDetails
    inputs: tuple[Path, ...] = ()

    @property
    def variables(self) -> tuple[Name, ...]:
        return self.setup.labels.variables

    @property
    def readouts(self) -> tuple[Name, ...]:
        """The `variables` that are modelled as effects only. What they affect is not tested."""
        return self.setup.readouts

    @property
    def method(self) -> str:
        """The method that was used: ``"joint"``, ``"screen"``, ``"iv"`` or ``"paths"``."""
        return self.setup.method

    @property
    def whole_setup(self) -> Setup:
        """`setup` with the names and scales of all `variables`."""
        return self.setup

    @property
    def blocks(self) -> list[Block]:
        """The tests of all edges and confounders, as standardised arrays."""
        return [Block(0, self.estimate.edges, self.estimate.confounders)]

    @cached_property
    def all_targets(self) -> list[Target]:
        """What is behind `targets`, with the variables numbered as in `variables`."""
        return require_posterior(self.estimate, self.setup, "targets").targets

    @cached_property
    def n_undetermined(self) -> tuple[int, int]:
        """The numbers of edges and of confounders in `undetermined`."""
        return count_undetermined(self.blocks)

    @property
    def totals(self) -> Tests:
        """The tests behind `total_effects`, as standardised arrays."""
        return self.details.totals

    @property
    def slopes(self) -> Floats:
        """The standardised slope that each edge's test sets out to explain."""
        return self.totals.estimate if self.estimate.observed is None else self.estimate.observed

    @cached_property
    def edges(self) -> pd.DataFrame:
        """The direct effects found: cause, effect, estimate, std_error, ci_low, ci_high, p_value, q_value.

        `basis` is ``"design"`` where the interventions and knowledge identify the edge, and ``"sparsity"``
        where it is the simplest account of the data, from which a denser model could differ.
        """
        return tables.edges_table(self.estimate, self.setup)

    @cached_property
    def confounders(self) -> pd.DataFrame:
        """The confounded pairs found: var1, var2, covariance, correlation, std_error, p_value, q_value.

        `basis` is as in `edges`. `alternative` is empty, or names a flaw that explains the pair as well.
        """
        return tables.confounders_table(self.estimate, self.setup)

    @cached_property
    def undetermined(self) -> pd.DataFrame:
        """What these experiments cannot tell: kind, var1, var2, reason. An edge is read as var1 -> var2."""
        edges, pairs = self.estimate.edges, self.estimate.confounders
        return undetermined_table(edges.status, edges.blame, pairs.status, pairs.blame, self.variables)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """`undetermined` by variable and reason: kind, var1, var2, reason, count.

        An end that is None stands for `count` different variables. A pair that is linked in a way that is
        undetermined keeps its own rows. A last row counts the pairs of readouts that were not tested.
        """
        return gaps_table(self.blocks, self.variables, len(self.variables) - len(self.setup.scale))

    @cached_property
    def total_effects(self) -> pd.DataFrame:
        """Every identified total effect, significant or not, in the columns of `edges` but `basis`."""
        self.require_all_pairs("`total_effects`")
        return tables.effects_table(self.totals, self.setup, ~np.isnan(self.totals.estimate))

    @cached_property
    def total_found(self) -> pd.DataFrame:
        """The significant rows of `total_effects`."""
        return tables.effects_table(self.totals, self.setup, self.totals.found)

    @cached_property
    def total_only(self) -> pd.DataFrame:
        """The significant rows of `total_effects` whose direct effect is undetermined."""
        open_ = self.estimate.edges.undetermined
        totals = self.totals if open_.any() else self.estimate.edges  # Spares computing them for no row.
        return tables.effects_table(totals, self.setup, totals.found & open_)

    @cached_property
    def targets(self) -> pd.DataFrame:
        """What each experiment moved: experiment, variable, named, estimate, std_error, q_value, decision.

        There is a row for each named target, ``"found"`` if it really moved, and for each other variable that
        was found to be moved directly. `masked` marks a target whose own reading does not show the change
        that its effects show. Only ``method="joint"`` gives this table.
        """
        return targets_table(self.all_targets, self.whole_setup)

    @cached_property
    def responses(self) -> pd.DataFrame:
        """What perturbations moved, directly or not: perturbation, variable, estimate, std_error, q_value.

        There is a row for each significant change of a mean from the baseline. Replicates are pooled.
        """
        return responses_table(self.require_responses(), self.whole_setup)

    @cached_property
    def perturbations(self) -> pd.DataFrame:
        """A row for each: perturbation, targets, experiments, worked, rows, raised, lowered, largest.

        `worked` counts its `experiments` that detectably moved their targets, and is missing where those were
        not tested one by one. `raised` and `lowered` count its `responses` apart from the targets' own, and
        `largest` names the three largest in standard deviations.
        """
        return perturbations_table(self, self.require_responses())

    def require_responses(self) -> Responses:
        """What is behind `responses`, as standardised arrays."""
        if self.details.responses is None:
            raise ValueError(
                "This result has no `responses`. They need a baseline and experiments that clamp or shift "
                "something, and earlier releases did not save them."
            )
        return self.details.responses

    @cached_property
    def links(self) -> pd.DataFrame:
        """Each pair's probabilities: var1, var2, linked, forward (var1 -> var2), backward, confounded.

        Only ``method="joint"`` gives this table.
        """
        return self.likely_links(0)

    def likely_links(self, least: float = LIKELY) -> pd.DataFrame:
        """The rows of `links` in which `linked` is at least `least`."""
        if least < LIKELY:
            self.require_all_pairs("`links`")
        return links_table(self.estimate, self.setup, least)

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """The gross outliers, which were treated as missing: experiment, row, column, value.

        `row` is the label in the table's index, or the number in the file. Only ``method="joint"`` gives this
        table; the other methods keep every row.
        """
        return outliers_table(self.estimate, self.setup)

    @cached_property
    def reliability(self) -> pd.Series:
        """The share of each reading's variance that is not noise: estimated, stated, or presumed to be 1.

        It is NaN where other readings are noisy and the study cannot tell this one's noise from its error.
        """
        return reliability_series(self.estimate, self.setup)

    @cached_property
    def extras(self) -> Extras:
        """What pictures and exports show beyond the tables."""
        return find_extras(self)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """A row per decision, in the order made: what was observed, what is explained, and the difference."""
        self.require_all_pairs("`tests`")
        return tables.tests_table(self.estimate, self.setup, self.slopes, self.details.covariances)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """For each equation: its first stages, Sargan or Hansen J, Durbin-Wu-Hausman and OLS."""
        self.require_all_pairs("`diagnostics`")
        if self.details.diagnostics is None:
            raise ValueError(
                f"Diagnostics are limited to {MOST_COEFFICIENTS:,} coefficients, and this study has "
                f"{self.estimate.edges.tested.sum():,}. Choose fewer `variables`, or state tiers."
            )
        return tables.diagnostics_table(self.details.diagnostics, self.setup)

    @cached_property
    def checks(self) -> pd.DataFrame:
        """The tests of fit: overall, then each experiment's worst, then further failures.

        Every p-value is adjusted for all of the study's tests, and a check has `failed` at the 5% level.
        """
        return checks_table(self.details.checks, self.setup.labels)

    @cached_property
    def order(self) -> "nx.DiGraph":
        """The partial order: an arrow from each variable to every other that it was found to affect."""
        return self._graph(self.estimate.reach)

    @cached_property
    def pog(self) -> "nx.DiGraph":
        """The partial order graph: the arrows of `order` with no variable between their ends."""
        return self._graph(reduction(self.estimate.reach))

    @cached_property
    def tiers(self) -> list[list[Name]]:
        """The variables by their longest distance from a root. Those on a loop share a tier."""
        tier = tiers(self.estimate.reach)
        return [[self.variables[i] for i in np.flatnonzero(tier == level)] for level in range(tier.max() + 1)]

    def effect(self, cause: Name, effect: Name, kind: EffectKind = "direct") -> Effect:
        """One effect, significant or not.

        The ``"direct"`` effect holds the other variables fixed, and the ``"total"`` one lets them follow. The
        ``"indirect"`` effect is the total less the direct one.

        Raises
        ------
        ValueError
            If it is not identified. The message says why.
        """
        i, j = self.pair(cause, effect)
        self._refuse_readout(cause, effect)
        return find_effect(self, i, j, kind)

    def equation(self, effect: Name) -> EquationTable:
        """The first stage, reduced form, OLS and IV fit of one equation, with the controls' coefficients.

        The rows are each term's `estimate` and `std_error`, and then the diagnostics. The table prints as in
        a paper, and so does its `to_latex`. It is the fit by instruments whichever method made the result.
        """
        return equation_table(self, effect)

    def sensitivity(
        self,
        cause: Name,
        effect: Name,
        kind: EffectKind | None = None,
        *,
        through: Name = None,
        values: Sequence[float] | None = None,
    ) -> Sensitivity:
        """How far the assumption behind an effect may fail before the finding does.

        Where a cause or a mediator was stated to be unconfounded with `effect`, the correlation of their
        errors is varied (Imai, Keele and Yamamoto 2010). Otherwise the instruments are given a direct effect
        (Conley, Hansen and Rossi 2012). Both start from the fit of ``method="iv"``.

        Parameters
        ----------
        kind
            By default ``"indirect"`` if the assumption is about a mediator, and otherwise ``"direct"``.
        through
            The instrument, or the variable stated to be unconfounded, that is in doubt. By default all the
            instruments are, each in proportion to its effect on `cause`.
        values
            The correlations or direct effects for the table.
        """
        return sensitivity(self, *self.pair(cause, effect), kind, through, values)

    def paths(self, a: Name, b: Name, *, most: int = 20) -> pd.DataFrame:
        """The paths that make up a pair's covariance, largest first: path, kind, contribution, own.

        The contributions add up to the pair's `observed` covariance in `tests`. `own` marks the pair's own
        hidden cause, and the other rows add up to `explained`. Up to `most` paths through the links that
        were found are ``"directed"``, or go by a ``"common cause"`` or a ``"confounder"``. One row of kind
        ``"rest"`` holds all else: smaller paths, feedback, and links that are undetected or undetermined.
        """
        self.require_all_pairs("`paths`")
        return paths_table(self, *self.pair(a, b), most)

    def explain(self, a: Name, b: Name) -> Text:
        """A pair's tests as prose: the slope or covariance seen, its split over paths, and the decision."""
        return explain(self, *self.pair(a, b))

    def summary(self) -> Summary:
        """The design as understood, the rows used and left out, the method, the findings and the checks."""
        return summarise(self)

    def hidden_causes(self) -> HiddenCauses:
        """The fitted factors, and as few further hidden causes as explain the confounded pairs."""
        self.require_all_pairs("`hidden_causes`")
        setup = self.setup
        return hidden_causes(self.estimate, self.variables, setup.scale, setup.alpha, setup.factors_apart)

    def predict(self, do: Mapping[Any, float]) -> "Prediction":
        """Means, with intervals, and the covariance, were the variables in `do` held at those values.

        A variable whose response is undetermined gets NaN and the reason.

        Raises
        ------
        ValueError
            With the reason, if no response to this intervention is determined.
        """
        from .prediction import predict

        self._check_prediction(do)
        return predict(self, do)

    def to_semopy(
        self, *, undetermined: bool = True, standardised: bool = True, exogenous: bool = True
    ) -> "semopy.Model":
        """The graph as an unfitted semopy model, with the names of `lavaan_names`.

        The variance of a noisy reading's noise is fixed. It is that for `standardised` data, on which semopy
        works best, or else for the data's own units. ``exogenous=False`` leaves out the controls and
        instruments, for data that lack them.
        """
        from .semopy import to_semopy

        noise = self.extras.noise
        if standardised:
            noise = {name: 1 - self.reliability.iloc[self.position(name)] for name in noise}
        return to_semopy(self, undetermined, noise, exogenous)

    def refit(self, data: "pd.DataFrame | Experiment", *, undetermined: bool = True) -> "Refit":
        """Fit the graph to passive `data` with semopy, for its estimates there and the fit indices.

        Undetermined links are left free, or left out with ``undetermined=False``.

        Raises
        ------
        ValueError
            Naming the links, if passive data cannot identify the model.
        """
        from .semopy import refit

        return refit(self, data, undetermined)

    def next_experiment(
        self, kind: "Kind | None" = None, max_targets: int | None = None, *, off_limits: Names = ()
    ) -> NextExperiment | None:
        """The experiment to run next, or None if no permitted one would help.

        It is the first step of the shortest plan found for what the design leaves undetermined. If only the
        data are too weak, it is the repeat that helps most. The arguments are those of `latentcd.plan`, and
        `kind` defaults to the one that this study has used most.
        """
        return next_experiment(self, kind, max_targets, off_limits)

    def plot(self, kind: str = "auto", *, ax: "Axes | Figure | None" = None) -> "Axes":
        """Draw a picture on the given axes, on an empty figure, or on a new one, and return its axes.

        Parameters
        ----------
        kind
            ``"auto"`` is the ``"graph"``, or the ``"heatmap"`` if a small study's graph is too dense to read.
            Of a large study, both show the part with the strongest findings. Where no link was found, it
            shows the total effects. The others are ``"guides"`` and ``"responses"``, for a screen;
            ``"pog"``; ``"estimates"`` and ``"total_effects"``, with intervals; ``"tests"`` and
            ``"confounder_tests"``, observed against explained; and ``"edge_heatmap"`` and
            ``"confounder_heatmap"``.
        """
        from .plots.kinds import plot

        return plot(self, kind, ax)

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write one self-contained HTML page: the graph, the findings in words, design, checks and tables."""
        from .report import as_html

        write_files({path: as_html(self, title)}, inputs=self.inputs)

    def save(self, path: PathLike, *, all_pairs: bool = True) -> None:
        """Write the result, without the rows of data, as versioned JSON that `latentcd.load` reads.

        Without `all_pairs`, the file has every decision but only the numbers of the findings.
        """
        write_files({path: as_json(self, all_pairs=all_pairs)}, inputs=self.inputs)

    def require_all_pairs(self, what: str) -> None:
        """Raise, naming `what`, if this result was saved with only the numbers of its findings."""
        if not self.details.all_pairs:
            raise ValueError(
                f"{what} needs the numbers of all pairs, and this result was saved with only those of its "
                "findings. Run the command again with --all-pairs, or use `save` with all_pairs=True."
            )

    def position(self, name: Name) -> int:
        """Where a variable stands in `variables`."""
        if name not in self.variables:
            raise ValueError(f"{name!r} is not a variable of this result. {suggestion(name, self.variables)}")
        return self.variables.index(name)

    def pair(self, a: Name, b: Name) -> tuple[int, int]:
        """The positions of two different variables."""
        if a == b:
            raise ValueError(f"Name two different variables; got {a!r} twice.")
        return self.position(a), self.position(b)

    def _check_prediction(self, do: Mapping[Any, float]) -> None:
        self.require_all_pairs("`predict`")
        for name in dict(do.items()) if isinstance(do, Mapping | pd.Series) else ():
            if self.variables[self.position(name)] in self.readouts:
                raise ValueError(f"What follows from holding {name!r} was not tested: {not_tested(name)}.")

    def _refuse_readout(self, cause: Name, effect: Name) -> None:
        if cause in self.readouts:
            raise ValueError(f"The effect of {cause!r} on {effect!r} was not tested: {not_tested(cause)}.")

    def _graph(self, arrows: Mask) -> "nx.DiGraph":
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self.variables)
        graph.add_edges_from(
            (self.variables[i], self.variables[j]) for i, j in np.argwhere(arrows.T).tolist() if i != j
        )
        return graph

    def __repr__(self) -> str:
        found = f"{counted(len(self.edges), 'edge')}, {counted(len(self.confounders), 'confounded pair')}"
        readouts = f", {counted(len(self.readouts), 'readout')}" * bool(self.readouts)
        return f"Result(method={self.method!r}: {found}, {sum(self.n_undetermined):,} undetermined{readouts})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
