"""How much noisier the moments are than those of independent normal rows.

Heavy tails, uneven noise, weights and clusters all make a sample moment vary more than its normal law says.
The mean ratio of the two variances scales the likelihood, as in Satorra and Bentler (1994) and Rao and Scott
(1984), so that the search does not take such noise for evidence. Reported errors come from `sandwich`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...arrays import Floats, Ints, Mask
from ...inference.clusters import Clusters, cluster_sums
from ...study.exogenous import Basis, ExogenousBasis
from ...study.moments import Rows
from .observations import Scatters

# The mean is taken over at most this many pairs of variables, spread evenly over them all.
MOST_PAIRS = 100


class DesignEffects(NamedTuple):
    """Those of the covariances, of the variances and of the responses."""

    covariances: float = 1.0
    variances: float = 1.0
    responses: float = 1.0


def design_effects(sources: ExogenousBasis, scatters: Scatters) -> DesignEffects:
    """The ratios, pooled over the experiments; none is below 1."""
    study, n = sources.study, sources.study.n_variables
    if study.cov_type == "classical":
        return DesignEffects()
    sizes, directions = np.linalg.eigh(scatters.scatter.sum(0))
    whitener = directions / np.sqrt(np.maximum(sizes, 1e-9 * sizes[-1])) @ directions.T
    pairs = np.array(np.triu_indices(n, 1))
    first, second = np.hstack([np.tile(np.arange(n), (2, 1)), pairs[:, :: -(-pairs.shape[1] // MOST_PAIRS)]])
    sums = study.sum_rows(
        _Products(sources.bases, scatters.observed, whitener, first, second, study.n_clusters)
    )
    robust, normal = np.zeros((2, 3))
    clusters = Clusters(study) if study.n_clusters else None
    for k, parts in enumerate(sums):
        units = study.cluster_counts[k] if clusters else sources.sizes[k]
        if parts is None or min(units, sources.residual_df[k]) < 2:
            continue
        rows, squares, totals, *scores = parts
        mean = totals / rows
        if clusters:
            products, members, responses = scores
            varied = clusters.squares(products - members @ csr_array(mean[None]))
            moved = clusters.squares(responses).sum()
        else:
            varied, moved = squares - rows * mean**2, scores[0]
        variance, typical = mean[:n], mean[:n].mean() or 1
        expected = rows * (variance[first] * variance[second] + mean**2) / typical**2
        varied = varied * units / (units - 1) / typical**2
        moved *= units / (units - 1) / typical * rows
        robust += varied[n:].sum(), varied[:n].sum(), moved
        normal += expected[n:].sum(), expected[:n].sum(), variance.sum() / typical * rows * sources.widths[k]
    return DesignEffects(*np.maximum(robust / np.where(normal > 0, normal, np.inf), 1).tolist())


@dataclass(frozen=True)
class _Products:
    """Sums of the products of whitened residuals, with one another and with the exogenous basis."""

    bases: Sequence[Basis]
    observed: Mask
    whitener: Floats
    first: Ints
    second: Ints
    n_clusters: int

    def __call__(self, k: int, rows: Rows) -> tuple[Any, ...]:
        basis = self.bases[k]
        residuals = (self.whitener * self.observed[k]) @ basis.residuals(rows, len(self.whitener)).T
        products, columns = residuals[self.first] * residuals[self.second], basis.columns(rows)
        sums = len(columns), np.einsum("pt,pt->p", products, products), products.sum(1)
        if rows.clusters is None:
            return *sums, (residuals**2).sum(0) @ (columns**2).sum(1)
        responses = (columns[:, :, None] * residuals.T[:, None, :]).reshape(len(columns), -1)
        parts = (products.T, np.ones((len(columns), 1)), responses)
        return *sums, *(cluster_sums(part, rows.clusters, self.n_clusters) for part in parts)
