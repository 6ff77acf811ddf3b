r"""The covariance of the score, from the rows themselves (Huber 1967; White 1982; Liang and Zeger 1986).

An estimate is a linear function l of the score, and has the variance :math:`l^T M l`. The meat M is the sum
of the outer products of the rows' scores, or of the clusters'. A row with residual r adds
:math:`(u^T P r)(v^T P r)`, less its mean, through its layer's covariance, and :math:`q J^T C^{-1} r` through
each response, where q is its value on that response's basis vector and J the Jacobian of the response's mean.

What varies between experiments does not show in their rows, and adds the covariance that the model gives it.
The model also stands in for the rows of an experiment given by its covariance matrix, and moderates a meat
that comes from few of them, as in Smyth (2004).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...inference.sandwich import cluster_sums
from ...study.exogenous import Basis, ExogenousBasis
from ...study.moments import Rows
from .dispersion import Dispersion
from .information import Information
from .scoring import Fit

# In each experiment the model's covariance counts for this many rows or clusters.
MODEL_DF = 10.0
ROWS_AT_ONCE = 2048


def meat(fit: Fit, dispersion: Dispersion, sources: ExogenousBasis, entries: Ints) -> Floats:
    """The covariance of the scores of `entries`, with the working prior's."""
    study, likelihood, model = sources.study, fit.likelihood, fit.density
    observations, layers = likelihood.observations, likelihood.observations.layers
    units = (
        np.minimum(study.cluster_counts - 1, sources.residual_df) if study.n_clusters else sources.residual_df
    )
    units = units * study.has_rows * (study.cov_type != "classical")
    share = units / (units + MODEL_DF)
    if not share.any():
        return fit.curvature(entries, entries)

    per_df = likelihood.counts / np.maximum(observations.layer_df, 1)
    from_rows = np.bincount(layers.of_experiment, share * observations.scatters.df) * per_df
    counts = likelihood.counts - from_rows * (1 - likelihood.counts * dispersion.straying * layers.strays)
    of_response = share[observations.responses.experiment, None, None]
    between = likelihood.precision @ dispersion.between(model) @ likelihood.precision
    precision = (1 - of_response) * likelihood.precision + of_response * between
    total = Information(model, np.maximum(counts, 0), precision).between(entries, entries)
    total[np.diag_indices(len(entries))] += fit.stiffness(entries)

    correction = study.cluster_counts / np.maximum(study.cluster_counts - 1, 1) if study.n_clusters else 1
    factors = np.sqrt(
        share * correction * sources.sizes / np.maximum(sources.residual_df + bool(study.n_clusters), 1)
    )
    weights = per_df[layers.of_experiment] * (observations.scatters.df > 0) / dispersion.scales
    vectors = likelihood.layout.vectors
    scores = _Scores(
        sources.bases,
        factors,
        weights,
        sources.sizes / sources.weights,
        layers.of_experiment,
        observations.scatters.scatter / sources.sizes[:, None, None],
        model.precision @ fit.information.covariance_vectors(),
        vectors.uv[entries],
        vectors.weight[entries] * (vectors.u[entries] >= 0),
        observations.responses.experiment,
        observations.responses.source - sources.start[observations.responses.experiment],
        likelihood.precision @ fit.information.jacobian(entries),
        study.n_clusters,
    )
    summed: Any = sum(parts[0] for parts in study.sum_rows(scores) if parts is not None)
    return total + ((summed.T @ summed).toarray() if study.n_clusters else summed)


@dataclass(frozen=True)
class _Scores:
    """A pass over the rows. It sums the outer products of their scores, or the scores by cluster.

    The first five fields after `bases` have an item per experiment, and `vectors` holds P times the list of u
    and v for each layer. `experiment`, `column` and `jacobian` (times C⁻¹) have an item per response.
    """

    bases: Sequence[Basis]
    factors: Floats
    weights: Floats
    per_row: Floats
    layer: Ints
    mean_products: Floats
    vectors: Floats
    uv: Ints
    halves: Floats
    experiment: Ints
    column: Ints
    jacobian: Floats
    n_clusters: int

    def __call__(self, k: int, rows: Rows) -> tuple[Any]:
        basis, vectors, (u, v) = self.bases[k], self.vectors[self.layer[k]], self.uv.T
        mean = (vectors.T @ self.mean_products[k] @ vectors)[u, v, None]
        own, total = self.experiment == k, 0
        jacobian = self.jacobian[own].reshape(-1, len(u)).T
        for start in range(0, len(rows.root), ROWS_AT_ONCE):
            part = Rows(*(None if each is None else each[start : start + ROWS_AT_ONCE] for each in rows))  # type: ignore[arg-type]
            residuals = basis.residuals(part, len(vectors)).T * np.sqrt(self.per_row[k])
            projected = vectors.T @ residuals
            scores = projected[u] * projected[v] - mean * (part.root**2 * self.per_row[k])
            scores *= self.weights[k] * self.halves[:, None]
            columns = basis.columns(part)[:, self.column[own]].T
            scores += jacobian @ (columns[:, None, :] * residuals).reshape(-1, len(part.root))
            scores *= self.factors[k]
            total += (
                scores @ scores.T
                if part.clusters is None
                else cluster_sums(scores.T, part.clusters, self.n_clusters)
            )
        return (total,)
