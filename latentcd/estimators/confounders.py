"""Which pairs share a hidden cause: the covariance that the edges leave unexplained (Algorithm 5.3.5).

The thesis subtracts, tier by tier, what the edges and the earlier confounders explain. That difference is
the pair's entry of ``Cov((I - B) x)`` in the experiments that leave both free, which is how it is computed.

Against a dense, noisy B the test has almost no power, so each equation is pruned and fitted again. But a
pruned edge that is real looks like a confounder. So both edges of a pair are restored while it is tested,
and the standard error carries their uncertainty along with that of every other edge into the two.
"""

import numpy as np

from ..arrays import Floats, Mask
from ..inference.noise import Noise
from ..inference.products import product_variance
from ..inference.wald import combined_df, ratio
from ..study.sources import Sources
from .decisions import decide, enter
from .equations import Equation, rescaled
from .estimate import Status, Tests
from .identification import Identification

# An edge with this |z| in the pruned equation stays there although it is not reported: leaving out a real
# edge biases the test, while keeping a false one only costs a little power.
KEPT_Z = 1.65


def find_confounders(
    sources: Sources,
    fitted: dict[int, tuple[Equation, Noise]],
    plan: Identification,
    edges: Tests,
    alpha: float,
) -> tuple[Tests, Floats]:
    """The tests of all identified pairs, and the error variances."""
    count = len(plan.edges)
    tests, known = open_tests(plan, edges.undetermined.any(1))
    kept = (edges.found | (edges.status == Status.CONFLICT)) & plan.identified
    pruned = {j: _Pruned(*fitted[j], kept[j]) for j in fitted if known[j]}
    weights, restored = np.zeros((count, count)), np.zeros((count, count, count))
    for j, row in pruned.items():
        weights[j], restored[j] = row.equation.weights, row.restored
    base, _ = sources.covariance(weights)
    variances = np.where(weights.any(1), np.diag(base), np.nan)
    testable = tests.status == Status.NOT_DETECTED
    if not testable.any():
        return tests, variances

    partner = _against_partner(sources, restored)
    covariance = np.einsum("jin,jin->ji", restored, partner)
    carried, carried_df = np.zeros((count, count)), np.ones((count, count))
    for j, row in pruned.items():
        carried[j], carried_df[j] = row.carried(partner[j])
    enter_pairs(tests, covariance, product_variance(sources, weights, base), (carried, carried_df))
    decide(tests, alpha, symmetric=True)
    return tests, variances


def enter_pairs(
    tests: Tests, covariance: Floats, sampling: tuple[Floats, Floats], carried: tuple[Floats, Floats]
) -> None:
    """Test each open pair. Its variance is the rows' own `sampling` part and what each equation `carried`.

    Both come with their degrees of freedom. The pairs are taken in batches, which bounds the memory.
    """
    pairs = np.array(np.nonzero(np.tril(tests.status == Status.NOT_DETECTED)))
    for j, i in np.array_split(pairs, 1 + pairs.shape[1] // 100_000, axis=1):
        parts, dfs = (
            np.stack([own[j, i], each[j, i], each[i, j]]) for own, each in zip(sampling, carried, strict=True)
        )
        enter(tests, (j, i), covariance[j, i], parts.sum(0), combined_df(parts, dfs))
        for numbers in (tests.estimate, tests.std_error, tests.statistic, tests.df, tests.p_value):
            numbers[i, j] = numbers[j, i]


def open_tests(plan: Identification, doubtful: Mask) -> tuple[Tests, Mask]:
    """Blank confounder tests, and the variables whose rows of B are known.

    The data may leave a row `doubtful` although the design identifies it; its pairs are undetermined too.
    """
    tests = Tests.blank(plan.confounders, plan.confounder_blame)
    unsure = (tests.status == Status.NOT_DETECTED) & (doubtful[:, None] | doubtful)
    first, second = np.sort(np.nonzero(unsure), axis=0)
    tests.status[unsure] = Status.UNKNOWN_CAUSES
    tests.blame[unsure] = np.where(doubtful[first], first, second)
    return tests, ~doubtful & (plan.edges < Status.NEVER_FREE).all(1)


def _against_partner(sources: Sources, restored: Floats) -> Floats:
    """``[j, i]``: the covariance of every variable with the residual of i in its test with j."""
    partner = restored.transpose(1, 0, 2)
    count = len(partner)
    total = (partner.reshape(-1, count) @ sources.all_left).reshape(partner.shape)
    for k, free in enumerate(sources.study.design.free):
        if not free.all():
            lost = np.nonzero(~(free[:, None] & free))
            total[lost] -= sources.times_left(k, partner[lost])
    return total / np.where(sources.together > 0, sources.together, np.nan)[..., None]


def _take_back(full: Equation, found: Mask) -> Mask:
    """The `found` causes, and one by one those others that the pruned equation, being sharper, can see."""
    projection, kept = full.projection, found.copy()
    pruned = projection.fit(np.flatnonzero(kept))
    rest = projection.explained - projection.explained[:, kept] @ (pruned.influence @ projection.explained)
    candidates = np.isin(np.arange(len(kept)), full.causes)
    while (waiting := np.flatnonzero(candidates & ~kept)).size:
        gains = ratio((rest[:, projection.effect] @ rest[:, waiting]) ** 2, (rest[:, waiting] ** 2).sum(0))
        if not gains.max() > KEPT_Z**2 * pruned.residual.variance:
            break
        kept[best := waiting[gains.argmax()]] = True
        rest -= np.outer(rest[:, best], rest[:, best] @ rest / (rest[:, best] @ rest[:, best]))
    return kept


class _Pruned:
    """An equation fitted on the causes that it keeps, and again with each other cause restored in turn."""

    def __init__(self, full: Equation, noise: Noise, found: Mask) -> None:
        projection, explained = full.projection, full.projection.explained
        kept = _take_back(full, found)
        self.equation = equation = projection.fit(np.flatnonzero(kept))
        self.noise = rescaled(noise, full, equation)
        self.others = others = full.causes[~kept[full.causes]]
        self.through = equation.influence @ explained[:, others]
        rest = explained[:, others] - explained[:, equation.causes] @ self.through
        self.influence = ratio(rest, (rest**2).sum(0)).T
        coefficients = self.influence @ explained[:, projection.effect]
        self.restored = np.tile(equation.weights, (len(kept), 1))
        self.restored[others, others] = -coefficients
        self.restored[np.ix_(others, equation.causes)] += (self.through * coefficients).T

    def carried(self, partner: Floats) -> tuple[Floats, Floats]:
        """The variance that this equation's coefficients bring to each pair, and its degrees of freedom."""
        equation, others = self.equation, self.others
        partner = np.nan_to_num(partner)
        on_kept = partner[:, equation.causes]
        gradient = on_kept @ equation.influence
        own = partner[others, others] - np.einsum("ia,ai->i", on_kept[others], self.through)
        gradient[others] += own[:, None] * self.influence
        return self.noise.variance(equation.projection.widen(gradient))
