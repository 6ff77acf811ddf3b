r"""The sandwich's batched diagonal path: the errors of every variable's slope on every contrast.

A contrast d gives row i the weight :math:`a_i = d^T q_i`. With y and x what the exogenous basis leaves of an
outcome and of the contrast's cause, the scores have the covariances :math:`Σ a_i^2 y_i^2` and
:math:`Σ a_i^2 y_i x_i`, or the same from each cluster's sums. The factors are those of `sandwich`, for the
regression on the experiments that the contrast looks at. Classical errors take each experiment's own
covariance matrix, since an intervention changes the variance of all that lies below its target.
"""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints, Mask
from ..study.exogenous import Basis
from ..study.moments import Rows, Summand
from .clusters import Clusters, cluster_sums
from .contrasts import Contrasts
from .replicates import adjusted_means, offset_variances, replicate_groups
from .sandwich import cluster_factor, fourth_powers
from .small_samples import Errors, Gradients, Units, add_errors, prior_df
from .wald import ratio
from .weak_instruments import Coefficients, blended, shifted


class SlopeErrors:
    """The errors of the contrasts' scores.

    With `combinations` (N x N x N), ``combinations[i, j]`` stands in for variable j under the contrasts on i.

    Attributes
    ----------
    own, cross
        A x N: the variance of each score, and without `combinations` its covariance with the cause's score.
    """

    def __init__(self, contrasts: Contrasts, combinations: Floats | None = None) -> None:
        self.contrasts, self.combinations = contrasts, combinations
        exogenous, study = contrasts.exogenous, contrasts.exogenous.study
        by_column = contrasts.matrix.tocsc()
        parts = [sparse.csr_array(by_column[:, a:b]) for a, b in pairwise(exogenous.start)]
        active = [np.flatnonzero(np.diff(part.indptr)) for part in parts]
        pieces = [part[rows].toarray() for part, rows in zip(parts, active, strict=True)]
        causes = [contrasts.cause[rows] for rows in active]
        sums: list[Any] = [None] * len(parts)
        if study.robust.any():
            sums = study.sum_rows(
                _scores_pass(
                    exogenous.bases, causes, pieces, combinations, study.n_variables, study.n_clusters
                )
            )
        units = Units.of(exogenous, np.ones(len(parts), bool), fourth_powers(exogenous, sums))
        self._units, self._information = units, units.information(Gradients(contrasts.matrix), 1.0)

        looks = np.zeros((len(contrasts), len(parts)), bool)
        for k, rows in enumerate(active):
            looks[rows, k] = True
        n, spare = looks @ exogenous.sizes, np.maximum(looks @ exogenous.residual_df, 1)
        self._factor, self._df = n / spare, np.full(len(n), exogenous.residual_df.sum() or np.nan)
        self.own, self.cross, self._fourth = moments = np.zeros((3, len(contrasts), study.n_variables))
        if units.clusters:
            counts = np.array([units.clusters.count(chosen) for chosen in looks])
            spare += looks @ study.nested_df * (study.lags is None)
            self._factor, self._df = n / spare * cluster_factor(n, counts), counts - 1.0
            self._add_clusters(units.clusters, sums, active, looks)
        for k, rows in enumerate([] if study.n_clusters else active):
            if study.robust[k]:
                moments[:, rows] += np.array(sums[k][1:]) * self._factor[rows, None]
            elif len(rows):
                own = exogenous.residual_df[k] > 0
                left = exogenous.products_of(k, np.arange(study.n_variables))
                covariance = left / exogenous.weighted_df[k] if own else contrasts.covariance
                variances, share = self._variances(covariance, causes[k]), (pieces[k] ** 2).sum(1)[:, None]
                moments[:, rows] += share * np.array([variances, covariance[causes[k]], 3 * variances**2])

    def _variances(self, covariance: Floats, causes: Ints) -> Floats:
        """A row per cause: the variance of each variable, or of what stands in for it."""
        if self.combinations is None:
            return np.tile(np.diag(covariance), (len(causes), 1))
        mixed = (self.combinations[i] for i in causes)
        return np.reshape([np.einsum("jn,jn->j", m @ covariance, m) for m in mixed], (-1, len(covariance)))

    def _add_clusters(self, clusters: Clusters, sums: list[Any], active: list[Ints], looks: Mask) -> None:
        count = self.own.shape[1]
        for a in np.flatnonzero(looks.any(1)).tolist():
            places = ((k, np.searchsorted(active[k], a) * count) for k in np.flatnonzero(looks[a]))
            scores: Any = sum(sums[k][1][:, at : at + count] for k, at in places)
            self.own[a] = self._factor[a] * np.maximum(clusters.squares(scores), 0)
            self.cross[a] = self._factor[a] * clusters.products(scores, [self.contrasts.cause[a]])[:, 0]

    def _sum(self, own: Floats, used: Mask, spread: tuple[Floats, Floats] | None = None) -> Floats:
        """``[j, i]``: the (co)variance of a sum of contrasts, which are correlated as far as they overlap."""
        contrasts = self.contrasts
        if len(np.unique(contrasts.cause)) == len(contrasts):
            return contrasts.pool(own, used)
        left, right = spread or (np.sqrt(np.maximum(own, 0)),) * 2
        return contrasts.pool(own + left * (self._shared @ np.where(used, right, 0)), used)

    @cached_property
    def _shared(self) -> Any:
        contrasts = self.contrasts
        same_cause = contrasts.by_cause.T @ contrasts.by_cause - sparse.eye_array(len(contrasts))
        return sparse.csr_array(contrasts.correlation.multiply(same_cause))

    @cached_property
    def _classical(self) -> Floats:
        """A x N: each score's variance at the pooled covariance."""
        return self._variances(self.contrasts.covariance, self.contrasts.cause) * self.contrasts.size[:, None]

    @cached_property
    def _law(self) -> tuple[Floats, Floats]:
        """N: each variable's prior degrees of freedom and kurtosis, from its spread under all contrasts."""
        contrasts, classical = self.contrasts, self._classical
        seen = contrasts.valid & (classical > 0)
        second = np.where(seen, ratio(self.own, classical), 0)
        fourth = np.where(seen, ratio(self._fourth * contrasts.size[:, None], classical**2), 0)
        kurtosis = np.nan_to_num(ratio(fourth.sum(0) * seen.sum(0), second.sum(0) ** 2), posinf=1)
        own_df = np.where(seen, ratio(1, self._information[0])[:, None], 0)
        return prior_df(second.T, own_df.T) * (len(contrasts.exogenous.bases) > 1), np.maximum(kurtosis, 1)

    def by_contrast(self) -> tuple[Floats, Floats, Floats]:
        """A x N: `own` as a test takes it, `cross`, and the degrees of freedom."""
        information, factor, df = self._information[..., None], self._factor[:, None], self._df[:, None]
        _, own, df = self._units.errors(self.own, self._classical, information, factor, df, *self._law)
        return own, self.cross * np.fmin(ratio(own, self.own), 1), np.broadcast_to(df, own.shape)

    def within(self, used: Mask, classical: Floats | None = None) -> Errors:
        """``[j, i]``: the errors of the scores of j, added up over the contrasts on i that are `used`."""
        size = self.contrasts.size[:, None]
        total = self.contrasts.pool(size, used)

        def mean(values: Floats, power: int = 1) -> Floats:
            return ratio(self.contrasts.pool(values[:, None] * size**power, used), total**power)

        # A cause's contrasts are taken to rest on rows of their own, as all but their baseline's part do.
        information = np.array([mean(self._information[0], 2), mean(self._information[1])])
        robust, (prior, kurtosis) = self._sum(self.own, used), self._law
        classical = self._sum(self._classical, used) if classical is None else classical
        factor, df = mean(self._factor), mean(self._df)
        return self._units.errors(
            robust, classical, information, factor, df, prior[:, None], kurtosis[:, None]
        )

    def between(self, used: Mask) -> Errors:
        """``[j, i]``: what offsets between replicates add to the same sums; see `replicates`."""
        contrasts, exogenous = self.contrasts, self.contrasts.exogenous
        design, count = exogenous.study.design, used.shape[1]
        groups, zero = replicate_groups(design), np.zeros((count, count))
        if groups.max() < 0 or exogenous.study.n_clusters:
            return Errors(zero, zero, zero + np.inf)
        # Replicates may differ in dose, so each variable's mean is taken less its slope on the target's.
        means = adjusted_means(exogenous, groups).T
        covariance, spread = contrasts.covariance, np.diag(contrasts.covariance)
        variances, seen = np.tile(spread[:, None], len(groups)), (design.free & ~design.treated[:, None]).T
        by_mean = exogenous.instruments.is_mean[contrasts.instrument]
        valid = contrasts.valid & by_mean[:, None]
        slopes = np.nan_to_num(
            ratio(contrasts.pool(contrasts.scores, valid), contrasts.pool(contrasts.moved[:, None], valid))
        )
        k, i = contrasts.experiment[by_mean], contrasts.cause[by_mean]
        means[:, k] -= slopes[:, i] * means[i, k]
        variances[:, k] += slopes[:, i] * (slopes[:, i] * spread[i] - 2 * covariance[:, i])
        seen[:, k] = valid[by_mean].T
        precisions = ratio(exogenous.weights, variances) * (seen & exogenous.study.recorded.T)
        offsets, df = offset_variances(means, precisions, groups)
        of_means = contrasts.matrix * exogenous.constant
        pooled = (contrasts.by_cause @ of_means).power(2).sum(1)
        share = ratio(contrasts.pool(contrasts.size[:, None], used), contrasts.by_cause @ contrasts.size)
        variance = offsets[:, None] * pooled * np.nan_to_num(share)
        return Errors(variance, variance, zero + df[:, None])

    def errors(self, used: Mask) -> Errors:
        """``[j, i]``: `within` and `between` together."""
        return add_errors([self.within(used), self.between(used)])

    def slopes(self, used: Mask) -> Coefficients:
        """``[j, i]``: the slope of j on i, a ratio of two scores, pooled over the contrasts `used` for it."""
        contrasts, size = self.contrasts, self.contrasts.size[:, None]
        moved = contrasts.pool(contrasts.moved[:, None], used)
        moved = np.where(moved > 0, moved, np.nan)
        slope = contrasts.pool(contrasts.scores, used) / moved
        first = np.broadcast_to(
            self.own[np.arange(len(contrasts)), contrasts.cause, None].clip(0), used.shape
        )
        spread = ratio(self.cross, np.sqrt(np.where(first > 0, first, 1))), np.sqrt(first)
        robust = np.array(
            [self._sum(self.own, used), self._sum(self.cross, used, spread), self._sum(first, used)]
        )

        # Where the cause is set it has no error, and the outcome has only that of its residual.
        covariance, variances = contrasts.covariance, np.diag(contrasts.covariance)
        classical = np.array(np.broadcast_arrays(variances[:, None], covariance, variances))
        unset = ratio(contrasts.pool(contrasts.unset[:, None] * size, used), contrasts.pool(size, used))
        residual = shifted(classical, -slope)[0]
        classical *= unset
        classical[0] += (1 - unset) * residual
        classical *= self._sum(np.broadcast_to(size, used.shape), used)

        between = self.between(used)
        tested = add_errors([self.within(used, classical[0]), between])
        uu, ux, xx = shifted(blended(robust, classical, tested.test_variance), -slope) / moved**2
        variance = (shifted(robust, -slope)[0] + between.variance) / moved**2
        counts = contrasts.pool(contrasts.counts[:, None], used)
        variance = np.where(np.isnan(tested.df), np.nan, variance)
        # Pooling hides J, which is given its expectation.
        return Coefficients(slope, variance, uu, ux, xx, (counts - 1) * uu, counts, tested.df)


def _scores_pass(
    bases: list[Basis],
    causes: list[Ints],
    pieces: list[Floats],
    combinations: Floats | None,
    count: int,
    cells: int,
) -> Summand:
    """The pass: ``Σ q⁴``, then each cell's scores, or else ``Σ a² y²``, ``Σ a² y x`` and ``Σ a² y⁴``."""

    def summand(k: int, rows: Rows) -> tuple[Any, ...]:
        q = bases[k].columns(rows)
        fourth = np.einsum("ns,ns->s", q * q, q * q)
        if not len(causes[k]):
            return fourth, *np.zeros((3, 0, count))
        weights, left = pieces[k] @ q.T, bases[k].residuals(rows, count)
        each = zip(
            weights,
            (left if combinations is None else left @ combinations[i].T for i in causes[k]),
            strict=True,
        )
        if rows.clusters is not None:
            sums = [cluster_sums(a[:, None] * y, rows.clusters, cells) for a, y in each]
            return fourth, sparse.hstack(sums, "csc")
        weights *= weights
        if combinations is None:
            squares = left * left
            return fourth, weights @ squares, (weights * left[:, causes[k]].T) @ left, weights @ squares**2
        own, quartic = np.stack([(a @ y**2, a @ (y**2) ** 2) for a, y in each], 1)
        return fourth, own, np.zeros_like(own), quartic

    return summand
