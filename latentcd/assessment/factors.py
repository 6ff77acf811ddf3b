r"""From confounded pairs to hidden causes.

Independent hidden causes with loadings Λ give the errors the correlations :math:`ΛΛ^T` off the diagonal, and
take no more than each error's whole variance. The thesis (end of Section 5.3) stops at pairs. Here a clique
of confounded pairs is fitted by weighted least squares with as few columns of Λ as its residuals allow, and
then takes in the variables whose pairs with it were only partly detected. What it explains is subtracted
before the next clique is taken. The search is greedy, since the least number of causes is a hard problem.
The factors that the likelihood has fitted are subtracted first, so only what they leave is grouped.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc, chdtri, ndtri

from ..arrays import Floats, Ints, Mask
from ..estimators.estimate import Estimate, Status

# Correlations are matched no more closely than this, so that exact input does not test the optimiser.
LEAST_ERROR = 1e-5
# The price of a parameter, or of a hidden cause, on the scale of chi-square: what a test at 5% asks of one.
PRICE = float(chdtri(1, 0.05))
# A pair with a cause of its own pulls the fit toward it, so it is sought among this many of the worst.
MOST_TRIED = 5


@dataclass(frozen=True)
class Group:
    """Variables that share hidden causes, with one column of `loadings` per cause, on the errors' scale.

    The loadings are a solution, but the only one (up to sign) just where `identified`. `statistic` and `df`
    test that they account for the correlations; NaN where any correlations would fit.
    """

    members: Ints
    loadings: Floats
    std_errors: Floats | None = None
    statistic: float = np.nan
    df: int = 0

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    @property
    def identified(self) -> bool:
        return self.std_errors is not None

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.df, self.statistic)) if self.df > 0 else np.nan


def group_confounders(estimate: Estimate, alpha: float) -> tuple[list[Group], Ints]:
    """The groups, largest first, and the confounded pairs that are too weak to demand a cause of their own.

    A list of pairs with a controlled false discovery rate often holds a false one, which would count as a
    whole hidden cause. So half of `alpha` goes to a familywise test of the pairs that no group explains, and
    half to the test of each group.
    """
    search = _Search(estimate, alpha / 2)
    groups = []
    for i, j in search.strongest_first():
        if search.open[i, j] and (group := search.group_around(i, j)):
            groups.append(search.subtract(group))
    left = np.triu(search.open)
    needed = left & (search.precision * search.rest**2 > search.familywise**2)
    for i, j in search.strongest_first():
        if needed[i, j]:
            size = search.rest[i, j]
            groups.append(Group(np.array([i, j]), np.sqrt(abs(size)) * np.array([[1], [np.sign(size)]])))
    return sorted(groups, key=lambda group: -len(group.members)), np.argwhere(left & ~needed)


def beyond_factors(estimate: Estimate, alpha: float) -> Mask:
    """N x N: the confounded pairs that the fitted factors do not reach, or do not account for."""
    search = _Search(estimate, alpha / 2)
    return estimate.confounders.found & (search.open | ~search.in_factor)


class _Search:
    """The correlations not yet explained (`rest`), their `precision`, and the pairs still `open`."""

    def __init__(self, estimate: Estimate, level: float) -> None:
        pairs, spread = estimate.confounders, np.sqrt(estimate.variances)
        units = np.outer(spread, spread)
        known = np.isfinite(pairs.estimate * pairs.std_error * units)
        known &= ~pairs.undetermined | (pairs.status == Status.AMBIGUOUS)
        np.fill_diagonal(known, False)
        self.level = level
        self.rest = np.where(known, pairs.estimate / units, 0)
        self.correlation = self.rest + np.eye(len(known))
        self.precision = np.where(known, np.maximum(pairs.std_error / units, LEAST_ERROR) ** -2, 0)
        self.open = pairs.found & known
        self.apart = (pairs.status == Status.EXCLUDED) & ~np.eye(len(known), dtype=bool)
        self.room = np.ones(len(known))
        self.familywise = -ndtri(level / max(known.sum(), 2))
        self.in_factor = np.zeros_like(known)
        if estimate.posterior is not None:
            reached = estimate.posterior.loadings != 0
            self.in_factor = reached @ reached.T
            loadings = np.nan_to_num(estimate.posterior.loadings / spread[:, None])
            self.rest -= (loadings @ loadings.T) * known
            self.room -= (loadings**2).sum(1)
            self.open &= ~self.in_factor | (self.precision * self.rest**2 > self.familywise**2)

    def strongest_first(self) -> Ints:
        pairs = np.argwhere(np.triu(self.open))
        return pairs[np.argsort(-(self.precision * self.rest**2)[tuple(pairs.T)], kind="stable")]

    def group_around(self, i: int, j: int) -> Group | None:
        """The group that holds this pair and at least one more variable."""
        group, used = self._fewest(self._clique(i, j))
        size = 0
        while size < (size := len(group.members)):
            strength = (self.precision[group.members] * self.rest[group.members] ** 2).sum(0)
            near = self.open[group.members].any(0) | (strength > 2 * PRICE)
            near[group.members] = False
            for newcomer in np.flatnonzero(near)[np.argsort(-strength[near])].tolist():
                if not self.apart[newcomer, group.members].any():
                    group, used = self._with(group, used, newcomer)
        if len(group.members) == 2:
            return None
        signs = np.sign(group.loadings[abs(group.loadings).argmax(0), np.arange(group.rank)])
        group = replace(group, loadings=group.loadings * signs)
        return replace(group, std_errors=self._std_errors(group, used)) if group.rank == 1 else group

    def subtract(self, group: Group) -> Group:
        """Take the group's share out. Its pairs stay open only if much of them is left."""
        block = np.ix_(group.members, group.members)
        self.rest[block] -= (group.loadings @ group.loadings.T) * (self.precision[block] > 0)
        self.room[group.members] -= (group.loadings**2).sum(1)
        self.open[block] = self.precision[block] * self.rest[block] ** 2 > self.familywise**2
        return group

    def _clique(self, i: int, j: int) -> Ints:
        members, common = [i, j], np.flatnonzero(self.open[i] & self.open[j])
        while len(common):
            links = self.open[np.ix_(common, common)].sum(0)
            strength = abs(self.rest[np.ix_(np.array(members), common)]).min(0)
            members.append(int(common[np.lexsort((strength, links))[-1]]))
            common = common[self.open[members[-1], common]]
        return np.array(members)

    def _fewest(self, members: Ints) -> tuple[Group, Mask]:
        """The fewest causes behind a clique, and the pairs that they account for.

        Where one cause and some pairs with a further cause each are no more in number, that is preferred.
        """
        everything = self.precision[np.ix_(members, members)] > 0
        single = self._fit(members, everything, 1)
        if len(members) == 2 or self._fits(single):
            return single, everything
        ranks = range(2, len(members) - 1)
        rank = 2 + bisect_left(ranks, True, key=lambda r: self._fits(self._fit(members, everything, r)))
        links = np.delete(self.open[members], members, axis=1).astype(float)
        # Among four variables a pair cannot be told from the opposite one, unless it has a common neighbour.
        spare = everything & ((links @ links.T > 0) | (len(members) > 4))
        used, block = everything.copy(), np.ix_(members, members)
        for _ in range(rank - 1):
            misfit = self.precision[block] * (self.rest[block] - single.loadings @ single.loadings.T) ** 2
            if single.df < 2 or not (spare & used).any():
                break
            pairs, options = np.argwhere(np.triu(spare & used)), []
            for a, b in pairs[np.argsort(-misfit[tuple(pairs.T)])[:MOST_TRIED]]:
                fewer = used.copy()
                fewer[a, b] = fewer[b, a] = False
                options.append((self._fit(members, fewer, 1, single.loadings), fewer))
            single, used = min(options, key=lambda option: option[0].statistic)
            if self._fits(single):
                return single, used
        return self._fit(members, everything, rank), everything

    def _with(self, group: Group, used: Mask, newcomer: int) -> tuple[Group, Mask]:
        """The group with the newcomer, if that is cheaper than a cause for each of its pairs with the group.

        One of those pairs may keep a cause of its own, which can have cancelled the group's.
        """
        members, found = np.append(group.members, newcomer), self.open[newcomer, group.members]
        precision, rest = self.precision[newcomer, group.members], self.rest[newcomer, group.members]
        without = (precision * rest**2)[~found].sum() + 2 * PRICE * (found.sum() - group.rank)
        # Two pairs that meet in one variable are joined only on evidence from the third pair.
        without += PRICE * (1 if len(group.members) > 2 else -0.5)
        demands = (found & (precision * rest**2 > self.familywise**2)).any()
        if without <= 0 or not (demands or self._loads_on(group, precision, rest)):
            return group, used
        wider = np.pad(used, (0, 1))
        wider[-1, :-1] = wider[:-1, -1] = precision > 0
        start = np.vstack([group.loadings, np.linalg.lstsq(group.loadings, rest)[0]])
        for exceptions in range(1 + (found.sum() > group.rank + 1)):
            grown = self._fit(members, wider, group.rank, start)
            if self._fits(grown) and grown.statistic - group.statistic + 2 * PRICE * exceptions < without:
                return grown, wider
            worst = np.argmax(precision * (rest - grown.loadings[:-1] @ grown.loadings[-1]) ** 2)
            wider[-1, worst] = wider[worst, -1] = False
        return group, used

    def _loads_on(self, group: Group, precision: Floats, rest: Floats) -> bool:
        """Whether a newcomer's loadings are clear, given that its pairs with the group err together."""
        lever = group.loadings.T * np.sqrt(precision)
        score = lever @ (rest * np.sqrt(precision))
        covariance = lever @ self.correlation[np.ix_(group.members, group.members)] @ lever.T
        statistic = score @ np.linalg.lstsq(covariance, score)[0]
        return bool(statistic > chdtri(group.rank, self.level / len(self.rest)))

    def _fits(self, group: Group) -> bool:
        return bool(group.statistic < chdtri(max(group.df, 1), self.level))

    def _fit(self, members: Ints, used: Mask, rank: int, start: Floats | None = None) -> Group:
        block, room = np.ix_(members, members), np.maximum(self.room[members], 0)
        rest, precision = self.rest[block], self.precision[block] * used
        unit = precision[used].mean()
        weight, diagonal = precision / unit, np.diag_indices(len(members))
        weight[diagonal] = 1

        def loss(flat: Floats) -> tuple[float, Floats]:
            loadings = flat.reshape(-1, rank)
            gap = loadings @ loadings.T - rest
            gap[diagonal] = np.maximum(gap[diagonal] - room, 0)
            return (weight * gap**2).sum() / 2, 2 * ((weight * gap) @ loadings).ravel()

        if start is None:
            roots, directions = np.linalg.eigh(rest + np.diag(abs(rest).max(0)))
            start = directions[:, -rank:] * np.sqrt(np.maximum(roots[-rank:], 0.01))
        precise = {"ftol": 1e-8 / unit, "gtol": 1e-12}
        best = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=precise)
        df = int(used.sum()) // 2 - len(members) * rank + rank * (rank - 1) // 2
        return Group(members, best.x.reshape(-1, rank), None, float(best.fun * unit), max(df, 0))

    def _std_errors(self, group: Group, used: Mask) -> Floats | None:
        """By the delta method, the entries of Ω being correlated as those of a normal sample are."""
        block, loadings = np.ix_(group.members, group.members), group.loadings[:, 0]
        precision, correlation = self.precision[block] * used, self.correlation[block]
        information = np.diag(precision @ loadings**2) + precision * np.outer(loadings, loadings)
        if np.linalg.matrix_rank(information) < len(loadings):
            return None
        lever = np.sqrt(precision / (1 + correlation**2)) * loadings
        mixed = lever @ correlation
        scores = correlation * (mixed @ lever.T) + mixed * mixed.T
        covariance = np.linalg.solve(information, np.linalg.solve(information, scores).T)
        return np.sqrt(abs(np.diag(covariance)))
