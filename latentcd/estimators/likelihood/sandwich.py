r"""The covariance of the score, from the rows themselves (Huber 1967; White 1982; Liang and Zeger 1986).

An estimate is a linear function l of the score, and has the variance :math:`l^T M l`. The meat M is the sum
of the outer products of the rows' scores, or of the clusters'. A row with residual r adds
:math:`(u^T P r)(v^T P r)`, less its mean, through its layer's covariance, and :math:`q J^T C^{-1} r` through
each response, where q is its value on that response's basis vector and J the Jacobian of the response's mean.

What varies between experiments does not show in their rows, and adds the covariance that the model gives it.
An experiment with df spare rows or clusters takes the share df / (df + 10) of its meat from them, and the
rest from the model; one given by its covariance matrix takes all from the model. u and v are the vectors of
`information`. The bread is the inverse information, and `estimates` forms the product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas

from ...arrays import Floats, Ints
from ...inference.clusters import Clusters, cluster_sums
from ...inference.sandwich import cluster_factor
from ...study.exogenous import Basis, ExogenousBasis
from ...study.moments import Rows
from .density import Density
from .dispersion import Dispersion
from .information import Information, mean_vectors
from .layer_products import layer_vectors
from .scoring import Fit

# In each experiment the model's covariance counts for this many rows or clusters.
MODEL_DF = 10.0
ROWS_AT_ONCE = 512


def meat(fit: Fit, dispersion: Dispersion, sources: ExogenousBasis, entries: Ints) -> Floats:
    """The covariance of the scores of `entries`, with the working prior's."""
    study, likelihood, model = sources.study, fit.likelihood, fit.density
    observations, layers = likelihood.observations, likelihood.observations.layers
    clusters = Clusters(study) if study.n_clusters else None
    units = np.clip(clusters.df(clusters.units), 0, sources.residual_df) if clusters else sources.residual_df
    units = units * study.has_rows * (study.cov_type != "classical")
    share = units / (units + MODEL_DF)
    if not share.any():
        return fit.curvature(entries, entries)

    per_df = likelihood.counts / np.maximum(observations.layer_df, 1)
    from_rows = np.bincount(layers.of_experiment, share * observations.scatters.df) * per_df
    counts = likelihood.counts - from_rows * (1 - likelihood.counts * dispersion.straying * layers.strays)
    of_response, covariance = share[observations.responses.experiment], dispersion.of_responses(model)

    def precision(at: slice) -> Floats:
        whole, seen = likelihood.precision[at], of_response[at, None, None]
        if not dispersion.components.any():
            return (1 - seen) * whole
        return (1 - seen) * whole + seen * whole @ covariance.between(np.arange(at.start, at.stop)) @ whole

    total = Information(model, np.maximum(counts, 0), precision).between(entries, entries)
    total[np.diag_indices(len(entries))] += fit.stiffness(entries)

    spare = np.maximum(sources.residual_df + study.nested_df, 1)
    correction = cluster_factor(sources.sizes, study.cluster_counts) if clusters else 1
    factors = np.sqrt(share * correction * sources.sizes / spare)
    weights = per_df[layers.of_experiment] * (observations.scatters.df > 0) / dispersion.scales
    scores = _Scores(
        sources.bases,
        factors,
        weights,
        sources.sizes / sources.weights,
        sources.sizes,
        observations.responses.source - sources.start[observations.responses.experiment],
        model,
        entries,
        study.n_clusters,
    )
    summed: Any = sum(parts[0] for parts in study.sum_rows(scores, pooled=True) if parts)
    return total + (clusters.products(summed) if clusters else summed + np.triu(summed, 1).T)


@dataclass(frozen=True)
class _Scores:
    """A pass over the rows. It sums their scores' outer products (the upper triangle), or scores by cluster.

    The four fields after `bases` have an item per experiment. `column` holds each response's place in its
    experiment's basis.
    """

    bases: Sequence[Basis]
    factors: Floats
    weights: Floats
    per_row: Floats
    sizes: Floats
    column: Ints
    model: Density
    entries: Ints
    n_clusters: int

    def __call__(self, k: int, rows: Rows) -> tuple[Any]:
        model, basis, entries = self.model, self.bases[k], self.entries
        total: Any = 0 if self.n_clusters else np.zeros((len(entries),) * 2, order="F")
        observations, lists, n = model.observations, model.layout.vectors, model.layout.n_variables
        layer, own = (
            observations.layers.of_experiment[[k]],
            np.flatnonzero(observations.responses.experiment == k),
        )
        spread, moving = np.flatnonzero(lists.u[entries] >= 0), np.flatnonzero(lists.w[entries] >= 0)
        u, v = lists.uv[entries[spread]].T
        precision = model.precision_in(layer)[0]
        vectors = layer_vectors(model, layer)[0].T @ precision
        vectors = np.vstack([vectors, precision][: 1 + (u >= lists.first_unit).any()])
        halves = self.factors[k] * self.weights[k] * lists.weight[entries[spread], None]
        # The first vector of every entry is a column of A or a unit vector.
        firsts, place = np.unique(u, return_inverse=True)
        mean = np.vecdot((vectors[firsts] @ observations.scatters.scatter[k])[place], vectors[v])[:, None]
        means = mean_vectors(model, own).mT @ model.likelihood.precision[own]
        multiples = model.regressors[np.ix_(own, model.layout.column[entries[moving]])] * self.factors[k]
        for start in range(0, len(rows.root), ROWS_AT_ONCE):
            part = Rows(*(None if each is None else each[start : start + ROWS_AT_ONCE] for each in rows))  # type: ignore[arg-type]
            residuals = basis.residuals(part, n).T * np.sqrt(self.per_row[k])
            projected, scores = vectors @ residuals, np.zeros((len(entries), len(part.root)))
            products = projected[u]
            products *= projected[v]
            products -= mean * (part.root**2 * self.per_row[k] / self.sizes[k])
            products *= halves
            scores[spread] = products
            for column, weighed, multiple in zip(
                basis.columns(part).T[self.column[own]], means, multiples, strict=True
            ):
                products = (weighed @ (residuals * column))[lists.w[entries[moving]]]
                products *= multiple[:, None]
                scores[moving] += products
            if part.clusters is not None:
                total += cluster_sums(scores.T, part.clusters, self.n_clusters)
            else:
                total = blas.dsyrk(1.0, scores.T, 1.0, total, trans=True, overwrite_c=True)
        return (total,)
