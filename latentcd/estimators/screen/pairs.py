r"""Hidden causes: the covariances that the edges leave within experiments.

With :math:`U = I - B`, the residuals' covariance is

.. math:: R = U S U' = \Omega + L L' + U \Theta U'.

Ω is sparse, L holds the loadings of broad factors, and Θ is the diagonal covariance of the noise in the
readings. The null of a pair is :math:`\Omega_{ij} = 0`. Its statistic is normal, with a variance that adds,
by the delta method, what is uncertain in S, in B (doubtful edges too), in L and in Θ.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Floats, Mask
from ...study.screen import Screen
from .between import FLAT
from .low_rank import CLIP, is_broad, leading_factors
from .mixtures import MEDIAN_SQUARE, MOST_LOG_ODDS, log_bayes_factor, log_normal, log_odds, probability
from .search import Search
from .within import LEAST_RELIABILITY

# An edge less probable than this is left out of the variances, which keeps them sparse products.
NEGLIGIBLE = 1e-3
STEPS = 4
# The variance of a share that is uniform on (0, 1/2): what the noise's variance may be, before any evidence.
VAGUE = 1 / 48


class Noise(NamedTuple):
    """C: the posterior of the noise's variance in each reading, beyond the known part.

    `shown` says that the screen as a whole has such noise, and `told` marks where it shows how much.
    """

    mean: Floats
    variance: Floats
    shown: bool
    told: Mask


class Pairs(NamedTuple):
    """G x C tables of Ω, whose first C rows are symmetric.

    `linked` is the probability that a pair has a covariance that no other link explains, and `chance` that
    it is due to a hidden cause. `errors` (G) holds the diagonal of Ω + LL'.
    """

    estimate: Floats
    variance: Floats
    linked: Floats
    chance: Floats
    errors: Floats
    noise: Noise
    loadings: Floats
    loading_variances: Floats


def fit_pairs(screen: Screen, found: Search, edges: Mask, known_noise: Floats) -> Pairs:
    """Test every pair that includes a cause. `edges` marks the edges that were found."""
    count, causes = found.chance.shape
    size, chance, own = found.weighed.mean, found.chance, np.diag_indices(causes)
    effects = chance * size * found.parents
    doubt = (chance * (found.weighed.variance + size**2) - effects**2) * (chance > NEGLIGIBLE)
    # A noisy cause's edges are faint and often missed, and it must not then pass for a hidden cause.
    faint = ~edges & found.allowed & (found.within.correlation**2 > 2**2 * found.laws.noise)
    doubt = np.maximum(doubt, faint * (1 - found.within.reliability) * found.weighed.expected**2)
    # An equation does not hold in the experiments that set its variable, whose rows are pooled with the rest.
    cut = screen.design.cut.mean(0, dtype=np.float32)
    doubt[:causes] += (cut[:, None] * effects[:causes]) ** 2
    structure = sparse.eye_array(count, causes, dtype=np.float32, format="csr") - sparse.csr_array(effects)
    doubts, covariance = sparse.csr_array(doubt), found.covariance

    with_causes = covariance - sparse.csr_array(effects) @ covariance[:causes]
    errors = np.maximum(1 - (effects * (covariance + with_causes)).sum(1), FLAT)
    residual = with_causes @ structure[:causes].T - _spread(structure, known_noise)
    scale = np.outer(errors, errors[:causes])
    other = np.ones((count, causes), bool)
    other[own] = False
    from_edges = doubts @ (with_causes[:causes] ** 2).T + with_causes**2 @ doubts[:causes].T
    sampling = scale / screen.df
    loadings, loading_variances = _factors(residual * other, scale, from_edges + sampling)
    residual -= loadings @ loadings[:causes].T
    # Efron's (2004) empirical null, where most pairs vary more than independent normal rows would.
    sampling *= max(float(np.median((residual**2 / (sampling + from_edges))[other])) / MEDIAN_SQUARE, 1)
    variance = sampling + from_edges
    variance += loading_variances @ (loadings[:causes] ** 2).T + loadings**2 @ loading_variances[:causes].T
    noise = _noise(residual, other / variance, structure)
    residual -= _spread(structure, noise.mean)
    variance += _spread(structure.power(2), noise.variance)

    # Where no edge was found, the pair's own doubtful edges are rivals of its hidden cause, and not given.
    lever = with_causes[own]
    either = edges.copy()
    either[:causes] |= edges[:causes].T
    residual += _both_ways(effects * (lever - known_noise - noise.mean)) * ~either
    variance = np.maximum(variance - _both_ways(doubt * lever**2) * ~either, sampling)
    linked = _two_groups(residual / np.sqrt(scale), variance / scale, other)
    support = found.weighed.support + _inherited(
        found, edges, covariance, with_causes, effects, errors / screen.df
    )
    rivals = _both_ways(np.exp(np.minimum(support, MOST_LOG_ODDS)) * found.laws.rates * found.allowed)
    hidden = _hidden_share(linked, rivals * ~either, other)
    # An error in an edge moves a whole row of R along the factors, and so moves the loadings.
    reaching = (
        np.linalg.solve(structure[:causes].toarray(), loadings[:causes])
        if loadings.size
        else loadings[:causes]
    )
    loading_variances = loading_variances + doubts @ reaching**2
    true_errors = errors - structure.power(2) @ (known_noise + noise.mean)
    true_errors = np.maximum(true_errors, LEAST_RELIABILITY * errors)
    return Pairs(residual, variance, linked, linked * hidden, true_errors, noise, loadings, loading_variances)


def _inherited(
    found: Search, edges: Mask, covariance: Floats, with_causes: Floats, effects: Floats, sampling: Floats
) -> Floats:
    """The log Bayes factor against an edge i -> j, where j does not covary with the parents of i.

    An edge passes on the part f of i that those parents explain, so that Cov(e_j, f) = β Cov(x_i, f). A
    hidden cause gives zero. A covariance with f can have other sources, so it never counts in favour.
    """
    causes, weighed = edges.shape[1], found.weighed
    parents = sparse.csr_array(effects[:causes] * edges[:causes])
    with_part = (parents @ covariance[:causes]).T
    own = with_part.diagonal().copy()
    np.fill_diagonal(with_part, 0)
    seen = (parents @ with_causes.T).T + effects * own
    others = sparse.csr_array(found.chance * (found.chance > NEGLIGIBLE) * weighed.mean**2) @ with_part**2
    variance = others + np.outer(sampling, (parents * with_part.T).sum(1) + FLAT)
    predicted = weighed.expected * own
    factor = log_normal(seen - predicted, variance + predicted**2 / CLIP**2) - log_normal(seen, variance)
    return np.clip(factor, np.log(NEGLIGIBLE), 0)


def _both_ways(table: Floats) -> Floats:
    """A G x C table plus, among the causes, its transpose."""
    causes = table.shape[1]
    return np.vstack([table[:causes] + table[:causes].T, table[causes:]])


def _spread(structure: sparse.csr_array, noise: Floats) -> Floats:
    """U diag(noise) U', for the pairs that include a cause."""
    return ((structure * noise) @ structure[: len(noise)].T).toarray()


def _factors(residual: Floats, scale: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """L and its variances, by alternating least squares with Cauchy weights against the sparse entries."""
    causes = residual.shape[1]
    # An entry that doubtful edges could have made counts for less.
    relative = variance[:causes] / scale[:causes]
    left, right = leading_factors(residual[:causes] / np.sqrt(scale[:causes] * relative / relative.min()))
    sizes = (left * right).sum(0)
    broad = is_broad(left) & (sizes > 0)
    loadings = np.zeros((len(residual), broad.sum()), np.float32)
    loadings[:causes] = right[:, broad] * np.sqrt(sizes[broad]) * scale.diagonal()[:, None] ** 0.25
    variances, rank = np.zeros_like(loadings), int(broad.sum())
    for _ in range(4 * STEPS if rank else 0):
        top = loadings[:causes]
        misfit = (residual - loadings @ top.T) ** 2
        weights = 1 / (variance + np.median(misfit[:, :: causes // 50 + 1]) + misfit / CLIP**2)
        weights[np.diag_indices(causes)] = 0
        normal = weights @ (top[:, :, None] * top[:, None]).reshape(causes, -1)
        inverse = np.linalg.inv(normal.reshape(-1, rank, rank) + np.eye(rank, dtype=np.float32))
        loadings = (loadings + (inverse @ ((weights * residual) @ top)[..., None])[..., 0]) / 2
        variances = np.einsum("gff->gf", inverse)
    return loadings, variances


def _noise(residual: Floats, weights: Floats, structure: sparse.csr_array) -> Noise:
    """Regress R on each reading's pattern in U Θ U', and shrink the results towards their mean.

    Noise in a cause shows against its own effects, and as a covariance between any two of them.
    """
    causes = residual.shape[1]
    weights[:causes] /= 2  # Each pair of causes stands twice.

    def totals(table: Floats, pattern: sparse.csr_array) -> Floats:
        return np.asarray((pattern * (table @ pattern[:causes])).sum(0)).ravel()

    # A pair that is truly confounded must not pass for noise, so none counts for more than the vague prior.
    weights = weights / (
        1 + weights * _spread(structure.power(2), np.full(causes, VAGUE / CLIP**2, np.float32))
    )
    information = totals(weights, structure.power(2))
    mean, usual, spread = np.zeros(causes, np.float32), 0.0, VAGUE
    for _ in range(STEPS):
        own = mean + totals(weights * (residual - _spread(structure, mean)), structure) / (information + FLAT)
        precision = 1 / (spread + 1 / (information + FLAT))
        usual = float(precision @ own / (precision.sum() + 1 / VAGUE))
        excess = precision**2 @ ((own - usual) ** 2 - 1 / (information + FLAT))
        spread = float(
            max((excess + 1 / VAGUE) / (precision @ precision + 1 / VAGUE**2), usual**2 / 12, FLAT)
        )
        share = 1 - 1 / (1 + spread * information)
        mean = np.clip(usual + share * (own - usual), 0, 1).astype(np.float32)
    variance = spread * (1 - share) + (1 - share) ** 2 / (precision.sum() + 1 / VAGUE)
    shown = bool(usual * np.sqrt(precision.sum()) > CLIP)
    return Noise(mean, variance.astype(np.float32), shown, share > 0.5)


def _two_groups(correlation: Floats, variance: Floats, open_: Mask) -> Floats:
    """The probability that each correlation is not zero, with their rate and size found by EM."""
    # The others are too near zero to count among the real ones.
    at = open_ & (correlation**2 > CLIP**2 * variance)
    some, noise, rate, slab = correlation[at].astype(float), variance[at], 1 / max(open_.sum(), 2), VAGUE
    for _ in range(5 * STEPS):
        chance = probability(log_bayes_factor(some, noise, slab) + log_odds(rate))
        rate = float(min((chance.sum() + 0.5) / (open_.sum() + 1), 0.5))
        slab = float((chance @ some**2 + VAGUE) / (chance.sum() + 1))
    return probability(log_bayes_factor(correlation, variance, slab) + float(log_odds(rate))) * open_


def _hidden_share(linked: Floats, rivals: Floats, open_: Mask) -> Floats:
    """The probability that a link is a hidden cause and no edge, with the rate of hidden causes found by EM.

    `rivals` is the rate of edges, times how much better an edge predicts the interventions' results.
    """
    at = linked > NEGLIGIBLE
    rate = linked.sum(dtype=float) / open_.sum()
    for _ in range(5 * STEPS):
        rate = (linked[at] @ (rate / (rate + rivals[at] + FLAT**2)) + 0.5) / (open_.sum() + 1)
    return (rate / (rate + rivals)).astype(np.float32)
