r"""Maximum-likelihood moments of experiments with missing cells, by the EM algorithm.

In each experiment the variables that were not set follow :math:`y = \Gamma^T x + r`, where x holds the
constant, the randomized targets, the controls and the instruments, and :math:`r \sim N(0, \Sigma)`. The
E step takes the expected cross-products given the recorded cells, and the M step is least squares. The
estimates are consistent if whether a cell is missing depends only on what was recorded (missing at random).

One departure from the plain algorithm keeps :math:`\Sigma` regular: in the E step it is shrunk toward the
covariance that all experiments share, by the weight of one row, or of more where the experiment is too
small to estimate its own.

The EM algorithm is that of Dempster, Laird and Rubin (1977).
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, Mask
from .conditional import Conditional
from .design import Design
from .moments import Block, Gaps, Rows
from .patterns import Patterns, TooIncomplete, check_size, numbered

# A covariance matrix rests on this many rows per variable, and the prior supplies those that are lacking.
ROWS_PER_VARIABLE = 3
# The least weight of the prior, in rows: for an experiment, and for the shared covariance.
OWN_PRIOR, SHARED_PRIOR = 1.0, 0.01
# EM stops when no moment moves by this share of a standard deviation. A prior need not be as precise.
OWN_TOLERANCE, SHARED_TOLERANCE = 1e-4, 3e-3
MOST_STEPS = 500
# Steps that ignore the correlations, which cost next to nothing and give EM its start.
FIRST_STEPS = 10
# An exogenous direction with less than this share of a column's sum of squares is rounding error.
COLLINEAR = 1e-10


@dataclass(frozen=True)
class Completion:
    r"""An experiment's moments in the data's units, and the model that gives each row's influence on them.

    The `outcomes` are the recorded variables that were not set. Their residuals are the centred rows times
    `coefficients`, which is the identity on the outcomes and :math:`-\Gamma` on the exogenous columns.
    `precision` is the inverse of their covariance, and `gain` is :math:`P \bar P^{-1}`. `n_missing` counts
    the empty cells of the recorded variables.
    """

    block: Block
    outcomes: Ints
    coefficients: Floats
    precision: Floats
    gain: Floats
    n_missing: int

    def influences(self, rows: Rows) -> Rows:
        r"""Centred rows with missing cells as pseudo-rows: the fitted value plus :math:`\bar P^{-1} P_t r_t`.

        :math:`P_t` is the inverse covariance of the cells that row t has, padded with zeros, and
        :math:`\bar P` its mean. Least squares on the pseudo-rows gives the maximum-likelihood coefficients,
        and the usual sandwich their variance. Unrecorded variables are zero.
        """
        missing = np.isnan(rows.values)
        values, lacking = np.where(missing, 0, rows.values), missing[:, self.outcomes]
        residuals = values @ self.coefficients
        filled, _ = Conditional(lacking).expect(residuals * ~lacking, self.precision, rows.root)
        values[:, self.outcomes] += filled @ self.gain - residuals
        return rows._replace(values=values)

    def surprises(self, values: Floats) -> Floats:
        """Each outcome's distance from what the rest of its row predicts, for N variables; else NaN.

        It is scaled to have the spread that it has in a complete row.
        """
        assert self.block.gaps is not None
        missing = np.isnan(values)
        lacking = missing[:, self.outcomes]
        residuals = np.where(missing, 0, values - self.block.mean) @ self.coefficients * ~lacking
        scores = Conditional(lacking).studentised(residuals, self.precision)
        distances = np.full((len(values), len(self.block.gaps.recorded)), np.nan)
        distances[:, self.outcomes] = scores / np.sqrt(self.precision.diagonal())
        return distances


class _Regression:
    """One experiment's outcomes, with an orthonormal basis of its exogenous columns and a first fit."""

    def __init__(self, rows: Patterns, cut: Mask, clamped: Mask) -> None:
        self.rows, self.cut, count = rows, cut, len(cut)
        self.mean, self.values = rows.centred()
        self.values[:, np.flatnonzero(clamped)] = 0
        self.weight = float(rows.root @ rows.root)
        self.recorded = rows.counts[:count] > 0
        self.outcomes = np.flatnonzero(self.recorded & ~cut)
        self.exogenous = np.r_[np.flatnonzero(cut), count : len(self.mean)]
        columns = self.values[:, self.exogenous]
        norms = np.linalg.norm(columns, axis=0)
        norms[norms == 0] = 1
        sizes, directions = np.linalg.eigh(columns.T @ columns / np.outer(norms, norms))
        self.mix = directions[:, sizes > COLLINEAR] / np.sqrt(sizes[sizes > COLLINEAR]) / norms[:, None]
        self.basis = np.column_stack([rows.root / np.sqrt(self.weight), columns @ self.mix])
        self.df = np.maximum(rows.counts[self.outcomes] - self.basis.shape[1], 0)
        self.missing, self.observed = rows.missing[:, self.outcomes], self.values[:, self.outcomes]
        self.fitted = np.zeros_like(self.observed)
        for _ in range(FIRST_STEPS):
            self.fitted = self.basis @ (self.basis.T @ np.where(self.missing, self.fitted, self.observed))

    def spare(self) -> tuple[Floats, Mask]:
        """All N variables' residuals, inflated for the coefficients fitted, and where there are none."""
        residuals = np.zeros((len(self.basis), len(self.cut)))
        missing = np.ones(residuals.shape, bool)
        missing[:, self.outcomes] = self.missing | (self.df == 0)
        inflation = np.sqrt(self.rows.counts[self.outcomes] / np.maximum(self.df, 1))
        residuals[:, self.outcomes] = (self.observed - self.fitted) * inflation
        return residuals * ~missing, missing

    def completion(self, shared: Floats, usual_mean: Floats) -> Completion:
        """Run EM. An unrecorded variable is given the `usual_mean` and its `shared` variance."""
        outcomes, weight, n, count = self.outcomes, self.weight, self.rows.n, len(self.cut)
        prior_rows = max(OWN_PRIOR, ROWS_PER_VARIABLE * len(outcomes) - self.df.min(initial=n))
        fit = _maximise(
            self.observed, self.missing, self.rows.root**2, self.basis, self.fitted,
            shared[np.ix_(outcomes, outcomes)], prior_rows / (n + prior_rows), OWN_TOLERANCE,
        )  # fmt: skip
        values = self.values.copy()
        values[:, outcomes] = fit.filled
        offset = self.rows.root @ values / weight
        values -= np.outer(self.rows.root, offset)
        mean, products = self.mean + offset, values.T @ values
        products[np.ix_(outcomes, outcomes)] += fit.uncertainty
        absent = np.flatnonzero(~self.recorded)
        mean[absent], products[absent, absent] = (
            usual_mean[absent],
            shared[absent, absent] * weight * (1 - 1 / n),
        )

        # With C the mean conditional covariance, the mean of the rows' precisions is P - PCP.
        lost = fit.uncertainty / weight
        gain = np.linalg.inv(np.eye(len(outcomes)) - fit.precision @ lost)
        blur = np.zeros((count, count))
        blur[np.ix_(outcomes, outcomes)] = lost @ gain
        coefficients = np.eye(len(mean))[:, outcomes]
        coefficients[self.exogenous] = -self.mix @ (self.basis[:, 1:].T @ fit.filled)
        block = Block(n, weight, mean, products, gaps=Gaps(self.recorded, (blur + blur.T) / 2))
        n_missing = int((n - self.rows.counts[:count])[self.recorded].sum())
        return Completion(block, outcomes, coefficients, fit.precision, gain, n_missing)


def complete(rows: Mapping[int, Patterns], design: Design, wanted: Iterable[int]) -> dict[int, Completion]:
    """The moments of the `wanted` experiments among `rows`. The others inform the prior.

    Raises
    ------
    TooIncomplete
        If that would take too long, or if some variable has no spread to estimate.
    """
    check_size(
        sum(part.values.size for part in rows.values()),
        *(part.missing[numbered(part.missing)[0]] for part in rows.values()),
    )
    fits = {k: _Regression(part, design.cut[k], design.clamped[k]) for k, part in rows.items()}
    shared = _shared_covariance(list(fits.values()))
    count = design.n_variables
    counts = np.array([part.counts[:count] for part in rows.values()])
    usual = (counts * [fit.mean[:count] for fit in fits.values()]).sum(0) / np.maximum(counts.sum(0), 1)
    return {k: fits[k].completion(shared, usual) for k in wanted}


def _shared_covariance(fits: list[_Regression]) -> Floats:
    """One covariance for all experiments' residuals, in which a variable that was set counts as missing."""
    residuals, missing = (np.vstack(parts) for parts in zip(*(fit.spare() for fit in fits), strict=True))
    weights = np.concatenate([fit.rows.root**2 for fit in fits])
    needed, df = ~np.all([fit.cut for fit in fits], axis=0), np.zeros(missing.shape[1])
    for fit in fits:
        df[fit.outcomes] += fit.df
    squares = (residuals**2).sum(0)
    if not squares[needed].all():
        raise TooIncomplete("some variable has no recorded values that vary")
    shared = np.zeros((len(needed),) * 2)
    if needed.any():
        used = ~missing.all(1)
        residuals, missing, weights = residuals[used][:, needed], missing[used][:, needed], weights[used]
        prior_rows = max(SHARED_PRIOR, ROWS_PER_VARIABLE * needed.sum() - df[needed].min())
        fit_all = _maximise(
            residuals, missing, weights, np.zeros((len(weights), 0)), np.zeros_like(residuals),
            np.diag(squares[needed] / (weights @ ~missing)), prior_rows / (df.max() + prior_rows),
            SHARED_TOLERANCE,
        )  # fmt: skip
        shared[np.ix_(needed, needed)] = np.linalg.inv(fit_all.precision)
    return shared


@dataclass(frozen=True)
class _Expectation:
    """The last E step: its `precision`, the `filled` rows, and their summed conditional covariances."""

    precision: Floats
    filled: Floats
    uncertainty: Floats


def _maximise(
    observed: Floats,
    missing: Mask,
    weights: Floats,
    basis: Floats,
    fitted: Floats,
    prior: Floats,
    shrinkage: float,
    tolerance: float,
) -> _Expectation:
    """EM for a regression on the orthonormal `basis`, from the `fitted` values and the `prior` covariance."""
    conditional, total, covariance = Conditional(missing), weights.sum(), prior
    for _ in range(MOST_STEPS):
        precision = np.linalg.inv(covariance)
        residuals, uncertainty = conditional.expect((observed - fitted) * ~missing, precision, weights)
        step = basis.T @ residuals
        fitted, residuals = fitted + basis @ step, residuals - basis @ step
        before = covariance
        covariance = (1 - shrinkage) * (residuals.T @ residuals + uncertainty) / total + shrinkage * prior
        spread = np.sqrt(np.diag(covariance))
        moves = np.vstack([(covariance - before) / spread[:, None], step / np.sqrt(total)]) / spread
        if abs(moves).max(initial=0) < tolerance:
            break
    return _Expectation(precision, fitted + residuals, uncertainty)
