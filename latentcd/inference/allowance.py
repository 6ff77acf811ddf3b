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
# The most that an estimate may rest on experiments whose only cluster went into fitting them.
BLIND_SHARE = 0.05
# The least share of the classical variance that a robust one may have. At 1, tests would reject too rarely.
FLOOR = 0.85
# A robust standard error under two thirds of the classical one has collapsed.
COLLAPSED = 4 / 9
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
        # Only the rows show what missing cells cost, so such an experiment's errors are always robust.
        robust = [study.cov_type == "robust" or block.gaps is not None for block in study.blocks]
        trust = (study.has_rows & np.array(robust)).astype(float)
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

    def degrees(
        self, leverage: Floats, df: Floats | float, fitted: Floats | float = 1.0
    ) -> tuple[Floats, Floats]:
        """Degrees of freedom and a variance factor for M estimates, from their squared weights (M x S).

        `df` is that of the pooled variance, and `fitted` the share of each source that the fit uses up.
        """
        sources = self.sources
        plain = np.broadcast_to(np.asarray(df, float), len(leverage))
        if not self.trust.any() or (self.clusters is None and len(self.trust) == 1):
            return plain, np.ones(len(leverage))
        shares = np.add.reduceat(leverage, sources.start[:-1], axis=1)
        if self.clusters is not None:
            spent = np.add.reduceat(leverage * fitted, sources.start[:-1], axis=1)
            return self._clustered(
                shares, np.nan_to_num(ratio(spent, shares)) if len(self.trust) > 1 else 1.0
            )
        means = leverage[:, sources.role == Role.CONSTANT]
        own = ratio(np.maximum(sources.sizes - self.parameters, 1), self.trust**2)
        own_df = combined_df(np.hstack([means, shares - means]), np.append(own, own / SLOPE_KURTOSIS), 1)
        return np.minimum(own_df, plain), np.ones(len(leverage))

    def _clustered(self, shares: Floats, spent: Floats | float) -> tuple[Floats, Floats]:
        """Each experiment has its clusters less those `spent`; for one experiment, G - 1 and G / (G - 1).

        Both are NaN if too few are left, or if the estimate rests on an experiment that has none left.
        """
        assert self.clusters is not None
        left = np.maximum(self.clusters - spent, 0) * np.ones_like(shares)
        seen = shares * left / self.clusters
        df = np.minimum(combined_df(seen, left, 1), self.sources.study.n_clusters - 1)
        blind = (shares * (left < 0.1)).sum(1) > BLIND_SHARE * shares.sum(1)
        df = np.where((df >= FEWEST_CLUSTERS - 1) & ~blind, df, np.nan)
        return df, np.where(np.isnan(df), np.nan, np.where(seen.any(1), ratio(shares.sum(1), seen.sum(1)), 1))

    def floored(self, robust: Floats, classical: Floats) -> Floats:
        """A robust variance, kept from falling far below the classical one.

        An arm that happens to lack the rare events of a count or a yes-no outcome has both a low mean and
        almost no variance, which would make a certain false finding. With several experiments there is a
        `FLOOR`. One experiment keeps its textbook error unless that has collapsed.
        """
        if self.clusters is not None:
            return robust
        if len(self.trust) > 1:
            return np.where(robust < FLOOR * classical, FLOOR * classical, robust)
        return np.where(robust < COLLAPSED * classical, classical, robust)

    def supports(self, restrictions: int, df: float) -> bool:
        """Whether a joint test of so many restrictions can be computed with `df` degrees of freedom."""
        return bool(df >= (1 if self.clusters is None else restrictions + 1))
