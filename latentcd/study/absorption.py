"""Categorical controls that are absorbed: their fitted effects are taken off every other column.

In one experiment this changes no other coefficient and no residual (Frisch and Waugh 1933; Lovell 1963).
Among several, a level's effect on the variables is the same only where the same variables follow their
causes. So experiments whose means are compared share their effects if they clamp the same variables and set
nothing else, and any other has its own. An experiment's mean becomes its baseline's, plus its indicator's
coefficient in a regression on the levels.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from .checks import DEPENDENT
from .design import Design
from .encoding import Encoder
from .fixed_effects import Factors
from .levels import Tally
from .moments import Block, FixedEffects
from .names import listed
from .passes import add_each, fold


class CannotAbsorb(ValueError):
    """Absorbed effects would leave nothing to measure an error by, though indicators may."""


class _Fit(NamedTuple):
    """A regression on the levels, and on the indicators of the treated ones among some experiments.

    `effects` and `places` have an array for each factor: a row for each level that occurs, and its number.
    `gaps` and `efficiency` have an entry for each experiment: its indicator's coefficients, and the share of
    its information that the levels leave.
    """

    factors: Factors
    places: list[Ints]
    effects: list[Floats]
    gaps: Floats
    efficiency: Floats


class Absorption:
    """The sums of every column by level, from one pass over experiments that have the moments `blocks`."""

    def __init__(
        self,
        tables: Sequence[Any],
        encoders: Sequence[Encoder],
        blocks: Sequence[Block],
        tally: Tally,
        design: Design,
    ) -> None:
        self.encoders, self.blocks, self.tally, self.design = encoders, blocks, tally, design
        self.names = names = encoders[0].columns.factors
        means = [block.mean for block in blocks]

        def by_level(k: int, frame: pd.DataFrame) -> tuple[Floats, ...]:
            rows = encoders[k](frame)
            sums = tuple(np.empty((len(encoders[k].levels[name]), len(means[k]))) for name in names)
            for j, mean in enumerate(means[k]):
                column = (rows.values[:, j] - mean) * (1 if rows.weights is None else rows.weights)
                for name, total in zip(names, sums, strict=True):
                    total[:, j] = np.bincount(rows.codes[name], column, len(total))
            for total in sums:
                total[:, encoders[k].clamped] = 0
            return sums

        self.sums: list[Any] = fold(tables, [encoder.used() for encoder in encoders], by_level, add_each)

    def apply(self) -> tuple[list[Encoder], list[FixedEffects]]:
        """The encoders that take the effects off, and what these cost each experiment."""
        design, encoders, width = self.design, list(self.encoders), self.encoders[0].width
        groups = defaultdict(list)
        for k, encoder in enumerate(encoders):
            shares = design.compared[k] and not (encoder.own or len(encoder.randomized))
            groups[design.clamped[k].tobytes() if shares else k].append(k)
        ranked = sorted(
            groups.values(), key=lambda own: (~design.compared[own[0]], design.treated[own].all())
        )
        costs, baseline, origin = [FixedEffects()] * len(encoders), ranked[0], np.zeros(width)
        for members in ranked:
            fit = self._fit(members, len(self.blocks[members[0]].mean))
            # The adjusted means are `start` plus the `gaps`. Within the group, its own fit gives both.
            gaps, efficiency = np.zeros_like(fit.gaps), fit.efficiency
            start = self._mean(members, fit.gaps.shape[1]) - self._average(members, fit.gaps)
            if members is baseline:
                origin = start[:width]
            elif design.compared[members[0]]:
                if costs[baseline[0]].nested:
                    raise CannotAbsorb(
                        f"The clusters hold whole levels of {listed(self.names)}, and with so many levels "
                        f"that hides the error of comparing {encoders[members[0]].where} with the baseline. "
                        "Leave out the control, and keep the clusters."
                    )
                both = self._fit(baseline + members, width)
                own, efficiency = both.gaps[len(baseline) :], both.efficiency[len(baseline) :]
                gaps[:, :width] = origin + own - (start + fit.gaps)[:, :width]
            spent = spread_over(self.tally, members, fit.factors, self.names, encoders[0])
            for at, k in enumerate(members):
                effects = [e[self._within(k, f, fit.places[f])[0]] for f, e in enumerate(fit.effects)]
                effects[0] -= gaps[at]
                encoders[k] = replace(encoders[k], effects=dict(zip(self.names, effects, strict=True)))
                costs[k] = spent[at]._replace(efficiency=float(efficiency[at]))
            if sum(self.blocks[k].n - 1 - costs[k].absorbed for k in members) < len(encoders[k].own) + 1:
                raise CannotAbsorb(
                    f"The effects of {listed(self.names)} take up all the rows of {encoders[k].where}, which "
                    "needs several rows to a level. Group the levels, or leave such a control out."
                )
        # A comparison loses information on both of its sides.
        treated = [cost.efficiency for cost, chosen in zip(costs, design.treated, strict=True) if chosen]
        for k in np.flatnonzero(design.compared & ~design.treated).tolist():
            costs[k] = costs[k]._replace(efficiency=float(np.mean(treated)))
        return encoders, costs

    def _average(self, members: list[int], values: Any) -> Floats:
        return np.average(values, axis=0, weights=[self.blocks[k].weight for k in members])

    def _mean(self, members: list[int], width: int) -> Floats:
        means = np.array([self.blocks[k].mean[:width] for k in members])
        return means[0] + self._average(members, means - means[0])

    def _within(self, k: int, f: int, places: Ints) -> tuple[Ints, Ints]:
        """Where experiment k's levels of factor f are among `places`, and its entries among those levels."""
        own, codes = self.tally.present(self.names[f], self.tally.of_experiments([k]))
        return own if len(places) == len(self.tally.levels[self.names[f]]) else places.searchsorted(
            own
        ), codes

    def _fit(self, members: list[int], width: int) -> _Fit:
        """The regression of the first `width` columns, less their mean, in the experiments `members`."""
        tally, entries = self.tally, self.tally.of_experiments(members)
        places, codes = zip(*(tally.present(name, entries) for name in self.names), strict=True)
        factors = Factors(codes, tally.weights[entries])
        treated = self.design.treated[members]
        marks = np.eye(len(members))[:, treated][:, int(treated.all()) :]
        mass = np.array([self.blocks[k].weight for k in members])
        offsets = np.array([self.blocks[k].mean[:width] for k in members]) - self._mean(members, width)
        constants = np.hstack([offsets, marks - self._average(members, marks)])
        sums = [np.zeros((len(levels), constants.shape[1])) for levels in places]
        for f, total in enumerate(sums):
            for k, constant in zip(members, constants, strict=True):
                at, own = self._within(k, f, places[f])
                total[at, :width] += self.sums[k][f][:, :width]
                if len(members) > 1:
                    total[at] += np.outer(
                        np.bincount(own, tally.weights[tally.of_experiments([k])]), constant
                    )
        between = constants.T * mass @ constants
        within = np.pad(sum(self.blocks[k].squares()[:width] for k in members), (0, marks.shape[1]))
        effects = factors.solve(sums, np.sqrt(np.diag(between) + within))

        # The indicators' own normal equations, with the levels partialled out.
        left = between[width:] - sum(total[:, width:].T @ e for total, e in zip(sums, effects, strict=True))
        slopes, efficiency = np.zeros((marks.shape[1], width)), np.ones(len(members))
        if marks.size:
            plain = between[width:, width:]
            covariance = np.linalg.pinv(left[:, width:] + DEPENDENT * plain, hermitian=True)
            shares = np.diag(np.linalg.inv(plain)) / np.diag(covariance)
            if shares.min() < DEPENDENT**0.5:
                apart = self.encoders[members[int(marks[:, shares.argmin()].argmax())]].where
                raise ValueError(
                    f"The control {listed(self.names)} is collinear with the interventions: it separates "
                    f"{apart} from the baseline, so its effect cannot be told from theirs. Add baseline rows "
                    "that share its values, or leave it out."
                )
            slopes = covariance @ left[:, :width]
            efficiency = np.where(marks.any(1), marks @ shares, shares.mean())
        effects = [e[:, :width] - e[:, width:] @ slopes for e in effects]
        return _Fit(factors, list(places), effects, marks @ slopes, efficiency)


def spread_over(
    tally: Tally, members: Sequence[int], factors: Factors, names: Sequence[Any], encoder: Encoder
) -> list[FixedEffects]:
    """The degrees of freedom of the `factors`, shared among the experiments `members` by their leverage.

    Those of a factor that is nested in the clusters are counted as nested, as in fixest and reghdfe.
    """
    clusters = encoder.columns.dependence.clusters
    crossing = [f for f, name in enumerate(names) if not tally.is_nested(name, clusters)]
    shares = np.ones(1)
    if len(members) > 1:
        entries, largest = tally.of_experiments(members), factors.order[0]
        leverage = tally.weights[entries] / factors.totals[largest][tally.present(names[largest], entries)[1]]
        owner = np.repeat(np.arange(len(members)), np.diff(tally.starts)[list(members)])
        shares = np.bincount(owner, leverage, len(members)) / leverage.sum()
    rank = factors.rank()
    nested = max(rank - factors.rank(crossing), 0)
    return [FixedEffects(share * (rank - 1), share * nested) for share in shares.tolist()]


def indicator_costs(tally: Tally, encoders: Sequence[Encoder]) -> list[FixedEffects]:
    """What categorical controls cost as indicator columns: none is absorbed, but some may be nested."""
    names = encoders[0].columns.factors
    factors = Factors([tally.codes[name] for name in names], tally.weights)
    costs = spread_over(tally, range(len(encoders)), factors, names, encoders[0])
    return [cost._replace(absorbed=0.0) for cost in costs]
