"""A pair's covariance as a sum over the active paths between them (Wright, 1934).

The covariance is the `observed` value of the pair's confounder test. It is pooled over the experiments that
leave both free, so a path counts only for the share of them in which no intervention breaks it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints, Mask
from ..estimators.estimate import PathSums, Status
from ..graphs.order import closure, on_loop
from ..graphs.paths import ActivePath, largest_paths
from ..study.names import Name
from .prose import joined
from .tables import covariance_parts

if TYPE_CHECKING:
    from .result import Result

# A standardised covariance below this is rounding error, and gets no row.
ROUNDING = 1e-11


@dataclass(frozen=True)
class _Graphs:
    """The G manipulated graphs in which a pair is free, over the M variables that can lie on its paths.

    `shares` (G) add up to 1, and `cut` and `variances` are G x M. Column ``place[u, v]`` of `confounders`
    holds each graph's covariance of the errors of u and v; `place` is -1 where none was found.
    """

    shares: Floats
    cut: Mask
    variances: Floats
    confounders: Floats
    place: Ints

    def bounds(self) -> Floats:
        """M x M: for each top variable or confounder, a bound on the `weight` of its paths."""
        sizes = np.append(self.shares @ abs(self.confounders), 0)[self.place]
        return sizes + np.diag(self.shares @ abs(self.variances))

    def weight(self, path: ActivePath) -> float:
        """The variance or covariance at the top of a path, pooled over the graphs that leave it unbroken."""
        u, v = path.top
        if u != v and self.place[u, v] < 0:
            return 0.0
        top = self.variances[:, u] if u == v else self.confounders[:, self.place[u, v]]
        return float((self.shares * ~self.cut[:, [*path.left, *path.right]].any(1)) @ top)


def paths_table(result: "Result", a: int, b: int, most: int) -> pd.DataFrame:
    """See `Result.paths`."""
    if not (isinstance(most, Integral) and most >= 0):
        raise ValueError(f"`most` is the number of paths to list, a whole number from 0; got {most!r}.")
    estimate, pairs = result.estimate, result.estimate.confounders
    above = closure(estimate.edges.found)[[a, b]].any(0)
    above[[a, b]] = True
    kept = np.flatnonzero(above)
    among, names = np.ix_(kept, kept), [result.variables[i] for i in kept]
    edges = np.nan_to_num(np.where(estimate.edges.found, estimate.edges.estimate, 0)[among])
    if estimate.path_sums is not None and np.isfinite(estimate.path_sums.covariances[a, b]):
        graphs = _as_recorded(estimate.path_sums, pairs.found, a, b, kept)
    else:
        graphs = _as_implied(result, edges, a, b, kept)

    x, y = np.searchsorted(kept, [a, b]).tolist()
    found = largest_paths(edges, graphs.bounds(), x, y, graphs.weight)
    others = list(islice((item for item in found if item[0] != ((x,), (y,))), most + 1))
    rows = [(spelled(path, names), _kind(path), value, False) for path, value in others[:most]]

    observed, explained = (part[a, b] for part in covariance_parts(estimate, result.details.covariances))
    own = 0.0 if pairs.status[a, b] == Status.EXCLUDED else pairs.estimate[a, b]
    rest = (explained if np.isfinite(explained) else observed) - sum(value for _, value in others[:most])
    parts = {
        "smaller paths": len(others) > most,
        "fitted factors": result.setup.factors_apart and bool(result.extras.factors),
        "feedback": on_loop(edges != 0).any(),
        "undetermined links": estimate.edges.undetermined[kept].any() or pairs.undetermined[among].any(),
    }
    left_out = [part for part, present in parts.items() if present]
    # A pair that is never free together has no observed covariance, and so no size for the rest.
    if len(others) > most or abs(rest) > ROUNDING or (np.isnan(rest) and left_out):
        rows.append((joined([*left_out, "undetected links", "noise"]), "rest", rest, False))
    if pairs.found[a, b] or not abs(own) <= ROUNDING:
        kind = "confounder" if pairs.found[a, b] else "undetected"
        rows.append(
            (f"{names[x]} <-> {names[y]}", "undetermined" if pairs.undetermined[a, b] else kind, own, True)
        )
    table = pd.DataFrame(rows, columns=["path", "kind", "contribution", "own"])
    table = table.astype({"path": str, "kind": str, "contribution": float, "own": bool})
    return table.assign(contribution=table.contribution * result.setup.covariance_unit(a, b))


def spelled(path: ActivePath, names: Sequence[Name]) -> str:
    """A path as text, from its first end.

    >>> spelled(ActivePath((0, 1), (2, 1)), "abc"), spelled(ActivePath((0,), (2, 1)), "abc")
    ('a <- b -> c', 'a <-> b -> c')
    """
    up = " <- ".join(str(names[i]) for i in path.left)
    down = "".join(f" -> {names[i]}" for i in reversed(path.right[:-1]))
    u, v = path.top
    return up + down if u == v else f"{up} <-> {names[v]}{down}"


def _kind(path: ActivePath) -> str:
    u, v = path.top
    return "confounder" if u != v else "directed" if min(map(len, path)) == 1 else "common cause"


def _places(found: Mask) -> Ints:
    """Number the pairs of a symmetric mask along the rows of its upper triangle; -1 for the others."""
    place = np.full(found.shape, -1)
    place[np.triu(found)] = np.arange(np.triu(found).sum())
    return np.maximum(place, place.T)


def _as_recorded(sums: PathSums, found: Mask, a: int, b: int, kept: Ints) -> _Graphs:
    """The graphs with the variances and confounders that Algorithm 5.3.5 used in each."""
    weights = sums.weights * sums.passive[:, a] * sums.passive[:, b]
    place = _places(found)[np.ix_(kept, kept)]
    return _Graphs(
        weights / weights.sum(), sums.cut[:, kept], sums.variances[:, kept], sums.confounders, place
    )


def _as_implied(result: "Result", edges: Floats, a: int, b: int, kept: Ints) -> _Graphs:
    """The graphs with the fitted confounders, and the variances that the fitted model implies in each.

    Holding the variables c turns x into ``x - A[:, c] A[c, c]⁻¹ x[c]``, where ``A = (I - B)⁻¹``. A variable
    with undetermined causes has no implied variance, and takes the one observed.
    """
    estimate, among = result.estimate, np.ix_(kept, kept)
    cut, shares = _experiments(result, a, b, kept)
    found = estimate.confounders.found[among]
    omega = np.nan_to_num(np.where(found, estimate.confounders.estimate[among], 0))
    omega += np.diag(np.nan_to_num(estimate.variances[kept]))
    response = np.linalg.pinv(np.eye(len(kept)) - edges)
    sigma, variances = response @ omega @ response.T, np.zeros(cut.shape)
    for row, held in zip(variances, cut, strict=True):
        through = response[:, held] @ np.linalg.pinv(response[np.ix_(held, held)])
        row[:] = np.diag(sigma) + (through * (through @ sigma[np.ix_(held, held)] - 2 * sigma[:, held])).sum(
            1
        )
    unknown = np.isnan(estimate.variances[kept])
    unknown |= closure(edges != 0)[:, unknown].any(1)
    # One that is never free has only the variance that it was given, which is the unit of its scale.
    variances[:, unknown] = np.nan_to_num(np.diag(result.details.covariances)[kept[unknown]], nan=1.0)
    confounders = np.broadcast_to(omega[np.triu(found)], (len(cut), np.triu(found).sum()))
    return _Graphs(shares, cut, variances, confounders, _places(found))


def _experiments(result: "Result", a: int, b: int, kept: Ints) -> tuple[Mask, Floats]:
    """The ways in which the experiments that leave a and b free cut the `kept` variables, and their shares.

    If there is no such experiment, the graph is the passive one.
    """
    design, labels = result.setup.design, result.setup.labels
    pair = {labels.variables[a], labels.variables[b]}
    rows = np.array(
        [(e.used - 1 - len(e.instruments)) * pair.isdisjoint(e.absent) for e in labels.experiments]
    )
    rows = np.maximum(rows - design.randomized.sum(1) - len(labels.controls), 0)
    used = design.free[:, a] & design.free[:, b] & ~design.unknown & (rows > 0)
    if not used.any():
        return np.zeros((1, len(kept)), bool), np.ones(1)
    cut = design.cut[np.ix_(used, kept)]
    _, first, group = np.unique(np.packbits(cut, axis=1), axis=0, return_index=True, return_inverse=True)
    return cut[first], np.bincount(group.ravel(), rows[used]) / rows[used].sum()
