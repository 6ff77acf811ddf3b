"""The small part of a screen's result that bears on one pair: the two variables and their ancestors.

As a square result of its own it can be explained like any other, at a cost that does not grow with all pairs.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Ints
from ..estimators.estimate import NUMBERS, Estimate, Posterior, Status, Tests
from ..estimators.reference import Reference
from ..estimators.screen.findings import Readouts
from ..study.design import Design
from .details import StoredDetails
from .result import Result

if TYPE_CHECKING:
    from .screen import ScreenResult


@dataclass(frozen=True)
class _Part:
    """Takes the `causes`, and after them the `readout` (a row of `block`) if there is one, out of arrays."""

    causes: Ints
    block: Readouts | None
    readout: int
    place: Ints  # each variable's position in the part, or -1; the last entry is for "no variable"

    def of_readout(self, name: str) -> Any:
        return None if self.block is None else getattr(self.block, name)

    def vector(self, values: Any, last: Any = 0) -> Any:
        """Along the last axis."""
        kept = values[..., self.causes]
        if self.block is None:
            return kept
        return np.concatenate([kept, np.full((*kept.shape[:-1], 1), last, kept.dtype)], axis=-1)

    def own(self, name: str) -> float:
        return np.nan if self.block is None else getattr(self.block, name)[self.readout]

    def matrix(self, square: Any, below: Any, fill: Any, *, symmetric: bool = False) -> Any:
        kept = square[np.ix_(self.causes, self.causes)]
        if self.block is None:
            return kept
        kept = np.pad(kept, (0, 1), constant_values=fill)
        kept[-1, :-1] = below[self.readout, self.causes]
        if symmetric:
            kept[:-1, -1] = kept[-1, :-1]
        return kept

    def tests(self, square: Tests, name: str) -> Tests:
        below, fills = self.of_readout(name), {"status": Status.EXCLUDED, "blame": -1}
        arrays = {
            field: self.matrix(
                getattr(square, field), getattr(below, field, None), fill, symmetric=name == "confounders"
            )
            for field, fill in (dict.fromkeys((*NUMBERS, "q_value"), np.nan) | fills).items()
        }
        sets = dict(square.sets)
        sets |= {
            (j + len(square.status), i): value for (j, i), value in (below.sets if below else {}).items()
        }
        places = {(int(self.place[j]), int(self.place[i])): value for (j, i), value in sets.items()}
        arrays["blame"] = self.place[arrays["blame"]]
        return Tests(**arrays, sets={at: value for at, value in places.items() if min(at) >= 0})


def around(result: "ScreenResult", a: int, b: int) -> Result:
    """The result for a pair, of which at most one is a readout."""
    count, (cause, other) = len(result.setup.scale), sorted((a, b))
    causes = _bearing(result, cause, other)
    kept = np.append(causes, other) if other >= count else causes
    place = np.full(len(result.variables) + 1, -1)
    place[kept] = np.arange(len(kept))
    part = _Part(causes, result.block if other >= count else None, other - count, place)

    whole, design, estimate = result.whole_setup, result.setup.design, result.estimate
    setup = replace(
        whole,
        labels=replace(whole.labels, variables=tuple(result.variables[i] for i in kept)),
        scale=whole.scale[kept],
        design=Design(
            part.vector(design.randomized),
            part.vector(design.clamped),
            part.vector(design.shifted),
            tuple(map(part.vector, design.instruments)),
            design.has_means,
            design.unknown,
        ),
    )
    edges, pairs = estimate.evidence["probability"]
    probabilities = (
        part.matrix(edges, part.of_readout("edge_probability"), np.nan),
        part.matrix(pairs, part.of_readout("pair_probability"), 0, symmetric=True),
    )
    small = Estimate(
        part.tests(estimate.edges, "edges"),
        part.tests(estimate.confounders, "confounders"),
        part.vector(estimate.variances, part.own("variances")),
        evidence={"probability": probabilities},
        posterior=_posterior(result, part),
    )
    covariances = part.matrix(result.details.covariances, part.of_readout("covariance"), 1, symmetric=True)
    details = StoredDetails(
        part.tests(result.totals, "totals"), covariances, None, [], Reference(np.zeros(len(kept)), [])
    )
    return Result(setup, small, replace(details, all_pairs=result.details.all_pairs))


def _bearing(result: "ScreenResult", cause: int, other: int) -> Ints:
    """The causes among the pair, among the variables that its reasons name, and among their ancestors."""
    estimate, count = result.estimate, len(result.setup.scale)
    if other < count:
        tests, both = (estimate.edges, estimate.confounders, result.totals), ([cause, other], [other, cause])
        start = np.concatenate([[cause, other], *(each.blame[both] for each in tests)])
    else:
        assert result.block is not None
        row, tests = other - count, (result.block.edges, result.block.confounders, result.block.totals)
        parents = np.flatnonzero(result.block.edges.status[row] == Status.FOUND)
        start = np.concatenate([[cause], parents, [each.blame[row, cause] for each in tests]])
    kept = newest = np.unique(start[(start >= 0) & (start < count)])
    while len(newest):
        newest = np.setdiff1d(np.nonzero(estimate.edges.status[newest] == Status.FOUND)[1], kept)
        kept = np.union1d(kept, newest)
    return kept


def _posterior(result: "ScreenResult", part: _Part) -> Posterior:
    posterior, place = result.posterior, part.place.tolist()
    flaws = posterior.flaws
    return replace(
        posterior,
        linked=part.matrix(posterior.linked, part.of_readout("linked"), 0, symmetric=True),
        edges_by_design=part.matrix(posterior.edges_by_design, part.of_readout("edges_by_design"), True),
        pairs_by_design=part.matrix(
            posterior.pairs_by_design, part.of_readout("pairs_by_design"), True, symmetric=True
        ),
        targets=[
            replace(t, variable=place[t.variable]) for t in result.all_targets if place[t.variable] >= 0
        ],
        flaws=replace(
            flaws,
            response=part.vector(flaws.response),
            noise=part.vector(flaws.noise),
            reliability=part.vector(flaws.reliability, part.own("reliability")),
        ),
        alternatives=[
            replace(each, first=place[each.first], second=place[each.second], variable=place[each.variable])
            for each in posterior.alternatives
            if min(place[each.first], place[each.second], place[each.variable]) >= 0
        ],
        loadings=part.vector(posterior.loadings.T).T,
        loading_errors=part.vector(posterior.loading_errors.T).T,
    )
