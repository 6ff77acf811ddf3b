"""The rows of an unreplicated screen, made ready for a model of symmetric and independent noise.

Tables here are variables by columns. Column i, for each of the C causes, pools the rows that perturbed cause
i, and is empty if there are none. The baselines follow, each in a column of its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from scipy.linalg import null_space
from scipy.sparse.linalg import svds

from ...arrays import Floats, Ints, Mask
from ...study.screen import Screen

# The standard deviation of a normal law, over its median absolute deviation.
MAD = 1 / special.ndtri(0.75)
# In standard units, a smaller spread than this is lost in single precision.
RESOLUTION = 1e-4
# A deviation beyond this many standard deviations is taken for a response while the noise is being described.
GROSS = 3.0
# The offsets of the started logarithm that are tried, as multiples of a variable's median level.
OFFSETS = (3.0, 1.0, 0.3, 0.1)
# n times the variance of the logarithm of the median size of n normal values.
LOG_MEDIAN_VARIANCE = 1.36
MOST_FACTORS = 10
# A factor's median squared loading, over the mean. Normal loadings give 0.45, and those of a hub near zero.
DENSE = 0.2


@dataclass(frozen=True)
class Columns:
    """`levels` in standard units, their numbers of `rows`, and which are `targeted`: G x (C + baselines).

    `rows` is zero where there is no reading. `pooling` holds each column's weights on the experiments.
    """

    levels: Floats
    rows: Floats
    targeted: Mask
    pooling: sparse.csr_array

    @property
    def free(self) -> Mask:
        """The readings of variables that followed their usual equation."""
        return (self.rows > 0) & ~self.targeted


def experiment_rows(screen: Screen) -> tuple[Floats, Floats]:
    """G x K: each experiment's means, and the number of rows behind each. Both are zero if it is missing."""
    count = screen.n_experiments
    levels = screen.changes[:count].T
    rows = screen.sizes[:count] * (1 if screen.recorded is None else screen.recorded.T) * ~np.isnan(levels)
    return np.where(rows > 0, levels, 0), rows


def pool(screen: Screen) -> Columns:
    """Pool each cause's rows, weighted by how far each moved it, so that a failed replicate does not dilute.

    A cause's rows are those that name it alone. Those that moved it against the rest are left out.
    """
    (levels, rows), count = experiment_rows(screen), screen.n_causes
    named, known = screen.named[: screen.n_experiments], ~screen.design.unknown
    own = named & (known & (named.sum(1) == 1))[:, None]
    experiment, cause = np.nonzero(own & (rows[:count].T > 0))
    usual = _median(levels[:count], (rows[:count] > 0) & ~named.T)
    step = (levels[cause, experiment] - usual[cause, 0]) * rows[cause, experiment]
    side = np.where(np.bincount(cause, step, count) < 0, -1, 1)[cause]
    weight = np.where(step * side >= 0, np.maximum(abs(step), RESOLUTION), 0)
    weight /= np.bincount(cause, weight, count)[cause]
    baselines = np.flatnonzero(known & ~named.any(1))
    at = np.append(cause, count + np.arange(len(baselines))), np.append(experiment, baselines)
    pooling = sparse.csr_array(
        (np.append(weight, np.ones(len(baselines))), at), (count + len(baselines), len(named))
    )
    total = (pooling @ (rows.T > 0)).T
    variance = (pooling.power(2) @ np.divide(1, rows.T, out=np.zeros(rows.T.shape), where=rows.T > 0)).T
    targeted = np.eye(len(total), total.shape[1], dtype=np.bool_)
    targeted[count:] = False
    variance = np.where(total > 0, variance, 1)
    pooled = (pooling @ levels.T).T / np.where(total > 0, total, 1)
    return Columns(
        np.ascontiguousarray(pooled), np.ascontiguousarray(total**2 / variance, np.float32), targeted, pooling
    )


def _quantiles(values: Floats, used: Mask, shares: tuple[float, ...]) -> list[Floats]:
    """Each row's quantiles over its `used` entries, as columns; zero for a row with none."""
    ranked, last = np.sort(np.where(used, values, np.inf), 1), used.sum(1, keepdims=True) - 1
    ranked[last[:, 0] < 0] = 0
    places = [share * np.maximum(last, 0) for share in shares]
    return [
        np.mean([np.take_along_axis(ranked, end(at).astype(int), 1) for end in (np.floor, np.ceil)], 0)
        for at in places
    ]


def _median(values: Floats, used: Mask) -> Floats:
    return _quantiles(values, used, (0.5,))[0]


@dataclass(frozen=True)
class Scale:
    r"""The started logarithm :math:`s \log(1 + (y - m) / s)` about each variable's median m.

    `span` is s, the median's distance from the logarithm's pole. It is infinite for a variable left as it is.
    """

    centre: Floats
    span: Floats

    def forward(self, levels: Floats) -> Floats:
        gap, bent = levels - self.centre, np.isfinite(self.span[:, 0])
        gap[bent] = self.span[bent] * np.log1p(gap[bent] / self.span[bent])
        return gap

    def back(self, values: Floats) -> Floats:
        """The distance from the median in standard units, which undoes `forward` but for the centre."""
        gap, bent = values.copy(), np.isfinite(self.span[:, 0])
        span = self.span[bent].astype(values.dtype)
        with np.errstate(over="ignore"):
            gap[bent] = span * np.expm1(values[bent] / span)
        return gap

    def stretch(self, values: Floats) -> Floats:
        """The derivative of `back`."""
        return np.exp(values / self.span)

    def at(self, variables: Ints | slice) -> "Scale":
        return Scale(self.centre[variables], self.span[variables])


def symmetric_scale(columns: Columns, zero: Floats) -> Scale:
    """The scale on which the noise is most nearly symmetric, for variables that are never below `zero`.

    Noise that grows with the level is skewed to the right. The levels stay as they are unless the variables'
    mean quantile skewness is three standard errors above zero. Otherwise they take the started logarithm
    (Rocke and Durbin 2003) whose offset brings it nearest to zero, as Hinkley (1975) chooses a power.
    """
    low, centre, high = _quantiles(columns.levels, columns.free, (0.1, 0.5, 0.9))
    lowest = np.where(columns.rows > 0, columns.levels, np.inf).min(1)
    height = centre - zero[:, None]
    able = (lowest > zero - RESOLUTION) & (high > low)[:, 0] & (height[:, 0] > 2 * RESOLUTION / min(OFFSETS))
    scales = [
        Scale(centre, np.where(able[:, None], (1 + offset) * height, np.inf)) for offset in (np.inf, *OFFSETS)
    ]

    def skewness(scale: Scale) -> Floats:
        below, above = scale.forward(np.hstack([low, high]))[able].T
        return (above + below) / (above - below)

    plain = skewness(scales[0])
    if len(plain) < 2 or plain.mean() <= 3 * plain.std(ddof=1) / np.sqrt(len(plain)):
        return scales[0]
    return min(scales, key=lambda scale: abs(skewness(scale).mean()))


def robust_spread(values: Floats, columns: Columns, known: Floats) -> tuple[Floats, Floats]:
    """G x 1: the scaled median absolute deviation of one row, and a floor for the noise's deviation.

    The floor is the `known` noise. Where most readings are tied, the few others may be rare counts or coarse
    rounding, so it is their plain root mean square. That is unless most variables are tied above their lowest
    reading, and have no other ties: such data have no noise.
    """
    size = np.where(columns.free, abs(values) * np.sqrt(columns.rows), 0)
    spread = MAD * _median(size, columns.free)
    plain = np.sqrt((size**2).sum(1, keepdims=True) / np.maximum(columns.free.sum(1, keepdims=True), 1))
    tied = spread < RESOLUTION
    lowest = np.where(columns.rows > 0, values, 0).min(1, keepdims=True)
    ranked = np.sort(size[tied[:, 0]], 1)
    rounded = ((ranked[:, 1:] > RESOLUTION) & (np.diff(ranked) < RESOLUTION**2)).any(1).sum()
    exact = (tied & (lowest < -RESOLUTION)).sum() - rounded > len(tied) / 2
    least = np.fmax(plain * tied * (not exact), np.sqrt(known)[:, None]).clip(RESOLUTION)
    return np.maximum(spread, least), least


def row_variances(residuals: Floats, columns: Columns) -> Floats:
    """Each column's noise variance relative to the usual one, where samples differ in quality.

    `residuals` are in standard deviations of each variable's noise, and the baselines' columns have none.

    The logarithm of a column's median size is shrunk toward the usual one, by the ratio of its variance
    between columns to that plus its sampling variance. A hub's column looks noisy too, but no column looks
    quiet on account of effects. So the variance between columns is read from the quiet half alone, must be
    significant, and bounds how far a column may stand out.
    """
    counts, count, sizes = columns.free.sum(0), residuals.shape[1], np.zeros(columns.rows.shape[1])
    sizes[:count] = _median(abs(residuals * np.sqrt(columns.rows[:, :count])).T, columns.free.T[:count])[:, 0]
    used = sizes > RESOLUTION
    if used.sum() < 2:
        return np.ones(len(used))
    logs = np.log(np.where(used, sizes, np.median(sizes[used])))
    logs -= np.median(logs[used])
    sampling, quiet = LOG_MEDIAN_VARIANCE / np.maximum(counts, 1), used & (logs <= 0)
    if (logs**2 / sampling)[quiet].sum() < special.chdtri(quiet.sum(), 0.001):
        return np.ones(len(used))
    between = max(np.mean((logs**2 - sampling)[quiet]), 0)
    return np.exp(2 * np.minimum(logs * between / (between + sampling), GROSS * np.sqrt(between)))


def shared_factors(scores: Floats, columns: Columns) -> tuple[Floats, Floats]:
    """Loadings (G x F) and scores (F x columns) of what moves most variables in most rows, as growth does.

    They are the singular vectors of the winsorised `scores` that pass Gavish and Donoho's (2014) threshold,
    and on which most variables load. The noise of a hub looks the same, but its own row lies far out
    along it (at a Bonferroni level of 5%). Each such row's direction is left for the edges to explain.
    """
    used = np.any(columns.free, 0)
    root = np.sqrt(np.where(columns.rows > 0, columns.rows, 1))
    values = (np.clip(scores * root, -GROSS, GROSS) * columns.free)[:, used]
    values /= np.maximum(np.sqrt((values**2).mean(1, keepdims=True)), 1)
    short, long = sorted(values.shape)
    count = min(MOST_FACTORS, short // MOST_FACTORS)
    if not count or not values.any():
        return np.zeros((len(scores), 0), scores.dtype), np.zeros((0, used.size), scores.dtype)
    left, size, _ = svds(values, count, tol=1e-2, v0=np.random.default_rng(0).normal(size=short))
    shape = short / long
    threshold = 2 * (shape + 1) + 8 * shape / (shape + 1 + np.sqrt(shape**2 + 14 * shape + 1))
    left = left[:, size**2 > threshold * long]
    factors = left.T @ (scores * root * columns.free)
    while len(factors):
        far = factors / np.maximum(MAD * np.median(abs(factors[:, used]), 1, keepdims=True), RESOLUTION)
        distance = (far**2).sum(0)
        if distance.max() < special.chdtri(len(factors), 0.05 / used.sum()):
            break
        rest = null_space(factors[:, [distance.argmax()]].T)
        left, factors = left @ rest, rest.T @ factors
    # About this share of an estimated vector of loadings is noise, which is dense whatever the factor.
    noise = 2 * long / ((left.T @ values) ** 2).sum(1)
    kept = np.median(left**2, 0) * len(left) > DENSE * (1 - noise) + noise / MAD**2
    factors = factors[kept].astype(scores.dtype)
    loadings = np.zeros((len(scores), len(factors)), scores.dtype)
    # Alternating least squares with Tukey's biweight, so that the responses do not pull on the factors.
    weights = columns.rows * columns.free * (abs(scores) * root < 2 * GROSS)
    for _ in range(5 if kept.any() else 0):
        loadings = _regress(scores, factors, weights)
        factors = _regress(scores.T, loadings.T, weights.T).T
        gaps = abs(scores - loadings @ factors) * root
        gaps /= np.maximum(4.685 * MAD * _median(gaps, columns.free), RESOLUTION)
        weights = columns.rows * columns.free * np.maximum(1 - gaps**2, 0) ** 2
    return loadings, factors


def _regress(outcomes: Floats, regressors: Floats, weights: Floats) -> Floats:
    """Each row of `outcomes` on the rows of `regressors`, by weighted least squares."""
    count = len(regressors)
    products = weights @ (regressors[:, None] * regressors).reshape(count**2, -1).T
    inverse = np.linalg.pinv(products.reshape(-1, count, count), hermitian=True)
    return np.einsum("nab,nb->na", inverse, (weights * outcomes) @ regressors.T)


def association(scores: Floats, columns: Columns, count: int) -> Floats:
    """G x C: each variable's partial correlation with each cause, over its robust spread among all pairs.

    It leaves out the rows that target either, so it owes nothing to the reading that tests the pair. There
    are about as many causes as rows, so the correlations are first shrunk two thirds of the way to zero.
    """
    values = np.clip(scores * np.sqrt(columns.rows), -GROSS, GROSS) * columns.free
    values -= columns.free * (values.sum(1) / np.maximum(columns.free.sum(1), 1, dtype=values.dtype))[:, None]
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), RESOLUTION)
    causes, ridge = values[:count], 2
    precision = np.linalg.inv(causes @ causes.T + ridge * np.eye(count, dtype=values.dtype))
    root, products = np.sqrt(np.diag(precision)), values[count:] @ causes.T
    slopes = products @ precision
    left = np.sqrt(1 + ridge - (slopes * products).sum(1, keepdims=True))
    partial = np.vstack([-precision / root[:, None], slopes / left]) / root
    np.fill_diagonal(partial, 0)
    return partial / max(MAD * float(np.median(abs(partial))), RESOLUTION)
