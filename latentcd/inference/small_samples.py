r"""What a test does about a robust variance that rests on few rows, rare events or few clusters.

A standard error is reported as it is. The test beside it uses the variance and the t law given here, which
tend to that error and the normal law as the rows grow. See docs/statistics.md, "Tests in small samples".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Mask, compact
from ..study.exogenous import ExogenousBasis, Role
from .clusters import Clusters
from .wald import ratio, satterthwaite, t_critical

# One noisy arm among hundreds hardly moves the estimated prior, so the prior may not outweigh a large arm.
MOST_PRIOR_DF = 30
# A robust variance under the classical one is raised, but not past its own upper 95% confidence limit.
FLOOR_ERRORS = float(t_critical(0.05, np.inf))
# On one degree of freedom, two clusters' scores are equal and opposite, and say nothing of their spread.
FEWEST_CLUSTER_DF = 2
# Below this, the share of the clusters that a fit leaves for its residuals is rounding error.
NOTHING_LEFT = 1e-6


class Errors(NamedTuple):
    """Estimates' `variance` as it is reported, and the variance and degrees of freedom of their tests.

    All three are NaN where there are too few clusters.
    """

    variance: Floats
    test_variance: Floats
    df: Floats

    def at(self, index: Any) -> "Errors":
        return Errors(*(part[index] for part in self))


def add_errors(parts: Sequence[Errors]) -> Errors:
    """The errors of a sum of independent terms, with Satterthwaite's degrees of freedom."""
    variances, tested, dfs = (np.array(np.broadcast_arrays(*each)) for each in zip(*parts, strict=True))
    return Errors(variances.sum(0), tested.sum(0), satterthwaite(tested, dfs))


class Gradients:
    """M linear functions of the scores: the rows of `matrix` (M x S), which may be sparse."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.squares = matrix, matrix * matrix
        self.size = self.squares.sum(1)
        # What `Units.information` last worked out. A screen's equations share their gradients and units.
        self.known: tuple[Units, Floats, Floats] | None = None


@dataclass(frozen=True)
class Units:
    """The independent units behind a variance: rows, or clusters.

    `own` (K) marks the experiments whose variance is estimated from their own units, and `column_df` (S) is
    the number of rows that each basis column q rests on, ``1 / Σ q⁴``, less one.
    """

    exogenous: ExogenousBasis
    own: Mask
    column_df: Floats
    clusters: Clusters | None

    @classmethod
    def of(cls, exogenous: ExogenousBasis, own: Mask, fourth_powers: Floats) -> "Units":
        # The controls' columns are any rotation of one another, so they count as normal ones.
        df = np.where(
            exogenous.role <= Role.SET, 1 / fourth_powers - 1, (exogenous.sizes[exogenous.experiment] - 1) / 3
        )
        clusters = Clusters(exogenous.study) if exogenous.study.n_clusters else None
        return cls(exogenous, own, np.maximum(df, 1), clusters)

    @cached_property
    def _weights(self) -> tuple[Floats, Floats, Floats, Floats]:
        """By column: a unit's rows, the units, and the weight of g⁴. By experiment: that of its share²."""
        sizes, of = self.exogenous.sizes, self.exogenous.experiment
        if self.clusters:
            units = self.clusters.units
            rows, df = sizes / units, np.maximum(self.clusters.df(units), 1)
            return rows[of], units[of], np.zeros(len(of)), self.own * rows**2 / df
        inverse = 3 * self.own / np.maximum(sizes - 1, 1)
        return np.ones(len(of)), sizes[of], self.own[of] / self.column_df - inverse[of], inverse

    @cached_property
    def _adding(self) -> Any:
        """S x K: adds up the columns of each experiment."""
        return compact(sparse.eye_array(len(self.own), format="csr")[self.exogenous.experiment])

    def information(self, gradients: Gradients, leverage: Floats | float) -> Floats:
        r"""2 x M: each variance's inverse degrees of freedom, and the share of it that the residuals show.

        Notes
        -----
        With :math:`a_i` the weight of row i in the estimate, :math:`1/ν = Σ a_i^4 / (Σ a_i^2)^2`. That is
        Satterthwaite's rule for errors of constant variance, as in Bell and McCaffrey (2002). Here the sum of
        fourth powers is built from the basis columns' own, as for independent columns, and each experiment
        spends one unit. Clusters count as equal within an experiment, and as if their rows were copies.
        A fit with `leverage` h on a column shrinks the squared residuals of n units by 1 - h/n.
        """
        rows, counts, of_column, of_experiment = self._weights
        squares = gradients.squares
        if gradients.known is None or gradients.known[0] is not self:
            size, shares = squares @ rows, squares @ self._adding
            size = np.where(size > 0, size, np.inf)
            fourth = (squares * squares) @ of_column + (shares * shares) @ of_experiment
            gradients.known = self, size, fourth / size / size
        _, size, inverse_df = gradients.known
        return np.array([inverse_df, 1 - squares @ (rows * leverage / counts) / size])

    def errors(
        self,
        robust: Floats,
        classical: Floats,
        information: Floats,
        factor: Floats | float,
        df: Floats | float,
        prior_df: Floats | float,
        kurtosis: Floats | float,
    ) -> Errors:
        r"""The errors of estimates whose `robust` variances include the small-sample `factor`.

        `df` is the residual degrees of freedom, or the clusters less one.

        Notes
        -----
        The robust variance V is first freed of the fit's mean shrinkage, which approximates HC2.
        Clustered tests stop there, but a two-way V may even be negative, and so its test takes at least C.
        Otherwise V is moderated toward the `classical` variance C (Smyth 2004),

        .. math:: (ν V + d_0 C) / (ν + d_0), \quad \text{on } ν + d_0 \text{ degrees of freedom.}

        An arm that happens to lack the rare events of a count has a low mean and almost no variance, which
        would make a certain false finding. So the test takes the larger of that and C (Angrist and Pischke
        2009, chapter 8). Departing from them, C is cut to V plus `FLOOR_ERRORS` times its standard error
        under constant variance, :math:`C \sqrt{(κ - 1) / ν}`, so that a large quiet arm keeps its power.
        What this adds rests on all the rows, so by Satterthwaite's rule the degrees of freedom grow with the
        square of the variance, up to `df`.
        """
        inverse_df, shown = information
        unbiased = robust / np.clip(shown * factor, NOTHING_LEFT, 1)
        own_df = ratio(1, inverse_df)
        if self.clusters:
            if self.clusters.ways:
                robust, unbiased = np.where(robust > 0, robust, classical), np.maximum(unbiased, classical)
            df = np.minimum(own_df, df)
            withheld = np.where((df < FEWEST_CLUSTER_DF - NOTHING_LEFT) | (shown < NOTHING_LEFT), np.nan, 1)
            return Errors(robust * withheld, unbiased * withheld, df * withheld)
        moderated = classical + (unbiased - classical) / (1 + prior_df * inverse_df)
        limit = unbiased + FLOOR_ERRORS * classical * np.sqrt((kurtosis - 1) * inverse_df)
        tested = np.maximum(moderated, np.minimum(classical, limit))
        combined = (own_df + prior_df) * np.fmax(ratio(tested, moderated), 1) ** 2
        return Errors(robust, np.where(inverse_df > 0, tested, robust), np.minimum(combined, df))


def prior_df(variances: Floats, df: Floats) -> Floats:
    r"""The prior degrees of freedom :math:`d_0` of each row of `variances`, whose own are `df` (0 if unseen).

    Notes
    -----
    The true variances scatter about their mean with squared coefficient of variation :math:`2 / d_0` (Smyth
    2004). He matches moments of the logarithms. A variance of zero is common in counts, so here the scatter
    is DerSimonian and Laird's (1986) estimate on the plain scale. Heavy tails pass for scatter, and so leave
    each arm its own variance.

    >>> prior_df(np.array([[1.0, 1.0, 1.0], [1.0, 1.0, 9.0]]), np.full((2, 3), 50.0)).round(1).tolist()
    [30.0, 1.3]
    """
    variances = np.where(df > 0, variances, 0)
    total = np.maximum(df.sum(-1), 1)
    relative = ratio(variances, ((df * variances).sum(-1) / total)[..., None])
    excess = (df / 2 * (relative - 1) ** 2).sum(-1) - ((df > 0).sum(-1) - 1)
    estimate = ratio(total - (df**2).sum(-1) / total, np.maximum(excess, 0))
    return np.minimum(np.nan_to_num(estimate), MOST_PRIOR_DF) * ((df > 0).sum(-1) > 1)
