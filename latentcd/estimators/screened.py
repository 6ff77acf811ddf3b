"""`iv` where the variables are many for the rows: screen each equation's parents, then fit those alone.

A variable's candidates are its neighbours by pooled partial correlation, which uses every row and survives
cancelling paths. They are instrumented by their own interventions only. Every other variable is then tested
by restoring it to the equation, and joins the candidates if it matters. The partial correlations come from
what the interventions leave unexplained, so they are independent of the tests and may weight them.
"""

import weakref

import numpy as np
from scipy import linalg, sparse

from ..arrays import Floats, Ints, Mask
from ..inference.products import normal_variance, product_variance
from ..inference.slopes import Contrasts
from ..inference.wald import f_critical, f_tail, ratio
from ..study.sources import Sources
from .confounders import enter_pairs, open_tests
from .decisions import decide, enter
from .equations import SINGULAR, pseudo_inverse
from .estimate import Status, Tests
from .identification import Identification
from .order import enter_sets
from .weak import WEAK_F

# |z| for a partial correlation to make a candidate, for a candidate to stay, and for another to join.
NEIGHBOUR_Z, STAY_Z, JOIN_Z = 3.5, 2.0, 3.5
MOST_CANDIDATES = 60
ROUNDS = 3
# While the rows' own sampling error is below this share of every confounder's variance, its normal-theory
# value serves, and saves a pass over the rows.
NEGLIGIBLE_SHARE = 0.02


class ScreenedSystem:
    """Every equation with its screened parents."""

    def __init__(self, sources: Sources, plan: Identification, alpha: float) -> None:
        self.sources, self.alpha = sources, alpha
        self.contrasts = contrasts = Contrasts(sources)
        self.one_each = np.array_equal(contrasts.cause, np.arange(len(plan.edges)))
        self.possible = possible = plan.identified
        self.used = used = plan.usable.T[contrasts.lever] & possible.T[contrasts.cause]
        self.scores, self.correlation = contrasts.scores, contrasts.correlation.toarray()
        self.moved = contrasts.pool(contrasts.moved[:, None], used)
        self.covariance = np.nan_to_num(contrasts.covariance)
        self.size = np.sqrt(contrasts.overlap.diagonal())
        self.unit = contrasts.unit_variance(used)
        self.counts = contrasts.pool(contrasts.counts[:, None], used)
        # A randomized variable has no first-stage error, so it is never weak.
        noisy = (
            contrasts.pool(
                ~sources.study.design.randomized[contrasts.experiment, contrasts.cause, None], used
            )
            > 0
        )
        first_stage = self.counts * self.unit * np.diag(self.covariance) * noisy
        self.weak = possible & ~(self.moved**2 > WEAK_F * first_stage)

        closeness = abs(_partial_z(sources))
        self.neighbours = closeness > NEIGHBOUR_Z
        self.rows = [self._screen(j, closeness[j]) for j in range(len(possible))]
        self.weights = sparse.csr_array(np.array([row.weights for row in self.rows]))
        self.kept = (self.weights != 0).toarray() & possible
        own, _ = contrasts.variances(self.weights)
        self.spread = np.sqrt(np.nan_to_num(own.T), order="C")
        self.variance, self.df = contrasts.pooled_variance(own, used)

        self.edges = Tests.blank(plan.edges, plan.edge_blame)
        self.estimates, variances = np.zeros((2, *possible.shape))
        for j, row in enumerate(self.rows):
            self.estimates[j], variances[j] = row.edges(self.spread[j], self.variance[j])
            at = j, np.flatnonzero(possible[j])
            enter(self.edges, at, self.estimates[at], variances[at], self.df[at])
        self._allow_for_weak(variances)
        decide(self.edges, alpha, favoured=self.neighbours)
        self.notes = [
            "With this many variables for the rows, each one's possible parents were screened before fitting."
        ]

    def _screen(self, j: int, closeness: Floats) -> "_Row":
        movable = self.possible[j] & (self.moved[j] > 0)
        row = _Row(self, j, _strongest(closeness, movable & self.neighbours[j]))
        for _ in range(ROUNDS):
            at = np.append(j, row.causes)
            noise = row.weights[at] @ self.covariance[np.ix_(at, at)] @ row.weights[at]
            estimate, variance = row.edges(self.size * np.sqrt(noise), self.unit[j] * noise)
            z = abs(ratio(estimate, np.sqrt(variance)))
            wanted = movable & (z > JOIN_Z)
            wanted[row.causes] = (z[row.causes] > STAY_Z) | self.weak[j, row.causes]
            if np.array_equal(causes := _strongest(z, wanted), row.causes):
                break
            row = _Row(self, j, causes)
        return row

    def _allow_for_weak(self, variances: Floats) -> None:
        """Where a cause moved too little, let the error variance follow the coefficient under test."""
        if not self.weak.any():
            return
        edges, mixed, spread = self.edges, self.weights @ self.covariance, np.diag(self.covariance)
        noises = self.weights.multiply(mixed).sum(1)
        # A weak cause in an equation also weakens those that act through it.
        blurred = (self.weak & self.kept).any(1)[:, None] & (WEAK_F * variances * spread > noises[:, None])
        weak = (self.weak | blurred & self.possible) & ~np.isnan(self.df)
        effect, cause = np.nonzero(weak)
        noise, with_cause, own = noises[effect], mixed[weak], spread[cause]
        # With the cause's coefficient at t, the residual's variance is zero - 2 t slope + t² own.
        held = -self.weights[effect, cause]
        zero, slope = noise + 2 * held * with_cause + held**2 * own, with_cause + held * own
        estimate, leverage = np.nan_to_num(self.estimates[weak]), ratio(variances[weak], noise)
        leverage = np.where(np.isfinite(leverage), leverage, 1e30)
        counts, df = self.counts[weak], self.df[weak]
        edges.statistic[weak] = estimate / np.sqrt(leverage * zero)
        edges.p_value[weak] = f_tail(edges.statistic[weak] ** 2 / counts, counts, df)
        limit = counts * f_critical(self.alpha, counts, df) * leverage
        enter_sets(edges, weak, 1 - limit * own, estimate - limit * slope, estimate**2 - limit * zero)

    def confounders(self, plan: Identification) -> tuple[Tests, Floats]:
        """The confounder tests, with both edges of each pair restored, and the error variances."""
        tests, known = open_tests(plan, (self.edges.undetermined & self.kept).any(1))
        base, partner = self.sources.covariance(self.weights)
        variances = np.where(known, np.diag(base), np.nan)
        testable = tests.status == Status.NOT_DETECTED
        if not testable.any():
            return tests, variances
        explained, carried = np.zeros((2, *base.shape))
        partner = np.nan_to_num(np.ascontiguousarray(partner.T))
        for j, row in enumerate(self.rows):
            explained[j], carried[j] = row.confounders(partner, self.spread[j], self.variance[j])
        sampling, sampling_df = normal_variance(self.sources, base), self.sources.together
        minor = sampling < NEGLIGIBLE_SHARE * (carried + carried.T)
        if not minor[testable].all() or self.sources.study.n_clusters:
            sampling, sampling_df = product_variance(self.sources, self.weights, base)
        df = np.where(self.possible, self.df, np.inf)
        base -= explained + explained.T
        enter_pairs(tests, base, (sampling, sampling_df), (carried, df))
        # The partial correlations are independent of a test only as far as the edges dominate its variance.
        decide(
            tests,
            self.alpha,
            symmetric=True,
            favoured=self.neighbours & (sampling < 0.2 * (carried + carried.T)),
        )
        return tests, variances


def _partial_z(sources: Sources) -> Floats:
    """The z ratio of every partial correlation, shrunk as far as too few rows require."""
    left = sources.all_left
    rows, count = max(sources.spare_rows.sum(), 1), len(left)
    spread = np.sqrt(np.where(np.diag(left) > 0, np.diag(left), 1))
    ridge = 1e-8 if rows > 2 * count else count / rows
    precision = linalg.cho_solve(
        linalg.cho_factor(left / np.outer(spread, spread) + ridge * np.eye(count)), np.eye(count)
    )
    size = np.sqrt(np.diag(precision))
    return precision / np.outer(size, size) * np.sqrt(max(rows - count, rows / 2))


def _strongest(strength: Floats, among: Mask) -> Ints:
    chosen = np.flatnonzero(among)
    return np.sort(chosen[np.argsort(-strength[chosen])[:MOST_CANDIDATES]])


class _Row:
    """Equation j on `causes`, just identified by their own contrasts, and with any other cause restored.

    With G the pooled scores (``G[i, u]`` is the contrast on i applied to u) and ξ those of the residual, the
    coefficients' error is ``G⁻¹ ξ`` over the causes.
    """

    def __init__(self, system: ScreenedSystem, j: int, causes: Ints) -> None:
        # The system holds its rows, and a cycle would keep the data alive until the next collection.
        self.system, self.j, self.causes = weakref.proxy(system), j, causes
        self.used = system.used[:, j].copy()
        is_own = self.used & (system.contrasts.cause == causes[:, None])
        self.own = np.flatnonzero(is_own.any(0))
        self.adding = is_own[:, self.own].astype(float)
        scores = self.adding @ system.scores[self.own]
        self.inverse = pseudo_inverse(
            scores[:, causes], SINGULAR * system.moved[j, causes].min(initial=np.inf)
        )[0]
        self.through = self.inverse @ scores
        self.weights = np.eye(1, scores.shape[1], j)[0]
        self.weights[causes] = -self.through[:, j]
        on_causes = self._pool(system.contrasts.by_variable[np.append(causes, j)])
        self.absorbed = self.inverse.T @ on_causes[:-1]
        net = system.moved[j] - np.einsum("cn,cn->n", on_causes[:-1], self.through)
        outside = system.possible[j] & (system.moved[j] > 0)
        outside[causes] = False
        self.per_score = np.where(outside, ratio(1.0, net), 0)
        self.restored = (on_causes[-1] - self.through[:, j] @ on_causes[:-1]) * self.per_score

    def _pool(self, values: Floats) -> Floats:
        """Rows of values per contrast, added up by cause."""
        values = values * self.used
        return values if self.system.one_each else (self.system.contrasts.by_cause @ values.T).T

    def _variance(self, on_causes: Floats, on_own: Floats, spread: Floats, variance: Floats) -> Floats:
        """For each i, the variance of ``on_causes[:, i] @ ξ[causes] + on_own[i] * ξ[i]``."""
        with_causes = self._pool(
            (self.adding * spread[self.own]) @ self.system.correlation[self.own] * spread
        )
        mixed = with_causes[:, self.causes] @ on_causes + 2 * on_own * with_causes
        return np.maximum(
            np.einsum("cn,cn->n", on_causes, mixed) + np.where(on_own != 0, on_own**2 * variance, 0), 0
        )

    def edges(self, spread: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Every coefficient and its variance, from the scores' spread by contrast and variance by cause."""
        estimate, on_causes = self.restored.copy(), -self.absorbed * self.per_score
        estimate[self.causes], on_causes[:, self.causes] = self.through[:, self.j], self.inverse.T
        return estimate, self._variance(on_causes, self.per_score, spread, variance)

    def confounders(self, partner: Floats, spread: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """What restoring each edge into j explains of its pair's covariance, and the variance carried.

        ``partner[u, i]`` is the covariance of variable u with the residual of i.
        """
        reach = np.diag(partner) - np.einsum("cn,cn->n", partner[self.causes], self.through)
        on_own = reach * self.per_score
        on_causes = self.inverse.T @ partner[self.causes] - self.absorbed * on_own
        return reach * self.restored, self._variance(on_causes, on_own, spread, variance)
