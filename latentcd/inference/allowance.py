"""How far each experiment's own rows are trusted to show its noise, and the degrees of freedom that follow.

A robust variance from a handful of rows is far too small: with one row per experiment it is zero. So an
experiment with fewer than `ENOUGH_ROWS` spare rows borrows from the pooled variance, in proportion. A study
of one experiment has nothing to borrow from, and gets textbook HC1 or CR1 errors.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..study.sources import Role, Sources
from .wald import combined_df, ratio

ENOUGH_ROWS = 30
# With two clusters their scores are equal and opposite, and say nothing of the noise.
FEWEST_CLUSTERS = 2.5
# A slope's robust variance weights squared errors by a squared regressor, whose kurtosis is about this.
SLOPE_KURTOSIS = 3


@dataclass(frozen=True)
class Allowance:
    """Per experiment: the `trust` in its own rows from 0 to 1, and the `parameters` that it spends.

    `clusters` counts the clusters in each experiment, and is None for errors that are not clustered.
    """

    sources: Sources
    trust: Floats
    parameters: Floats
    clusters: Ints | None

    @classmethod
    def of(cls, sources: Sources) -> "Allowance":
        study = sources.study
        parameters = 1.0 + np.array([len(basis.levers) for basis in sources.bases])
        trust = study.has_rows * float(study.cov_type == "robust")
        if study.n_clusters:
            return cls(sources, trust, parameters, study.cluster_counts)
        if len(trust) > 1:
            trust = trust * np.clip((sources.sizes - parameters) / ENOUGH_ROWS, 0, 1)
        return cls(sources, trust, parameters, None)

    def inflation(self, experiments: Mask, spent: Floats | float) -> Floats:
        """K: the HC1 factor n / (n - k), the `spent` parameters being shared among the `experiments`."""
        sizes = self.sources.sizes
        share = self.parameters * ratio(np.asarray(spent), experiments @ self.parameters)[..., None]
        return (sizes - (self.clusters is not None) / len(sizes)) / np.maximum(sizes - share, 1)

    def degrees(self, leverage: Floats, df: Floats | float) -> tuple[Floats, Floats]:
        """Degrees of freedom and a variance factor for M estimates, from their squared weights (M x S).

        `df` is that of the pooled variance. Clustered estimates get G* - 1 and G* / (G* - 1), where G* is the
        effective number of clusters behind each, and NaN where that is too few.
        """
        sources = self.sources
        plain = np.broadcast_to(np.asarray(df, float), len(leverage))
        if not self.trust.any() or (self.clusters is None and len(self.trust) == 1):
            return plain, np.ones(len(leverage))
        shares = np.add.reduceat(leverage, sources.start[:-1], axis=1)
        if self.clusters is not None:
            effective = np.minimum(combined_df(shares, self.clusters, 1), sources.study.n_clusters)
            effective = np.where(effective >= FEWEST_CLUSTERS, effective, np.nan)
            return effective - 1, effective / (effective - 1)
        means = leverage[:, sources.role == Role.CONSTANT]
        own = ratio(np.maximum(sources.sizes - self.parameters, 1), self.trust**2)
        own_df = combined_df(np.hstack([means, shares - means]), np.append(own, own / SLOPE_KURTOSIS), 1)
        return np.minimum(own_df, plain), np.ones(len(leverage))

    def supports(self, restrictions: int, df: float) -> bool:
        """Whether a joint test of so many restrictions can be computed with `df` degrees of freedom."""
        return bool(df >= (1 if self.clusters is None else restrictions + 1))
