"""The adapter to semopy, and a confirmatory refit on passive data.

semopy reports success for models that are not identified, and its optimiser depends on the units. So
identification is checked here first, and it is given a correlation matrix under safe names.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.special import chdtrc

from ..arrays import Floats, Mask
from ..assessment.factors import beyond_factors
from ..inference.wald import two_sided
from ..study.exogenous import ExogenousBasis
from ..study.experiment import Experiment
from ..study.names import Name, listed
from ..study.reduce import reduce_study
from .exports.lavaan import model_names, to_lavaan

if TYPE_CHECKING:
    import semopy

    from .result import Result

# semopy's gradient costs the cube of this for each parameter.
MOST_VARIABLES = 100
# An error starts with at least this share of its variable's variance, whatever the factors seem to take.
LEAST_START = 1e-3


@dataclass(frozen=True)
class Refit:
    """The graph, fitted to passive data by normal maximum likelihood with independent, unweighted rows.

    Attributes
    ----------
    estimates
        ``kind, var1, var2, estimate, std_error, p_value`` in the data's units, beside the `experimental`
        estimate. An edge is read as var1 -> var2, and a ``"loading"`` is that of the factor var1 on var2. A
        variance or a confounder is what the factors leave, and holds no noise of the readings.
    fit
        ``n, chi2, df, p_value, cfi, tli, rmsea, srmr``. Those that need a degree of freedom are NaN without
        one.
    model
        The fitted semopy model, on standardised variables with the names of `Result.lavaan_names`.
    """

    estimates: pd.DataFrame
    fit: pd.Series
    model: "semopy.Model"

    def __repr__(self) -> str:
        indices = ", ".join(f"{name} {value:.4g}" for name, value in self.fit.items())
        return (
            f"{indices}\n{self.estimates.to_string(index=False, float_format='{:.4g}'.format, max_rows=60)}"
        )


def to_semopy(
    result: "Result", undetermined: bool, noise: Mapping[Name, float], exogenous: bool
) -> "semopy.Model":
    """See `Result.to_semopy`."""
    try:
        import semopy
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError("This needs semopy: pip install semopy") from missing

    edges, names = _free(result, undetermined)[0], list(model_names(result).values())[: len(result.variables)]
    # semopy knows a variable only from a regression, so one without edges gets a slope that is fixed at zero.
    alone = [f"{names[j]} ~ 0*{names[j - 1]}" for j in np.flatnonzero(~(edges | edges.T).any(0))]
    text = to_lavaan(result, undetermined=undetermined, noise=noise, for_semopy=True, exogenous=exogenous)
    # Without `mimic_lavaan`, a confounder of a childless variable does not pass on to its partner's effects.
    return semopy.Model(text + "\n".join(alone), mimic_lavaan=True, cov_diag=True)


def refit(result: "Result", data: Any, undetermined: bool) -> Refit:
    """See `Result.refit`."""
    experiment = data if isinstance(data, Experiment) else Experiment(data, name="passive data")
    if experiment.targets or experiment.unknown:
        raise ValueError(f"A refit needs passive data, but this experiment is not: {experiment.describe()}.")
    if len(result.variables) > MOST_VARIABLES:
        raise ValueError(
            f"A refit takes up to {MOST_VARIABLES} variables, and there are {len(result.variables):,}."
        )
    edges, pairs = _free(result, undetermined)
    loadings = _loadings(result)
    _check_identified(result, edges, pairs, loadings != 0)
    study, _ = reduce_study(experiment, result.variables, result.setup.labels.controls)
    sources, names = ExogenousBasis(study), list(result.lavaan_names().values())[: len(result.variables)]
    if sources.weighted_df[0] < len(names):
        raise ValueError(
            f"A refit needs more complete rows than variables and controls; there are {study.blocks[0].n}."
        )
    spread = np.sqrt(np.diag(sources.pooled_products))
    correlation, n = sources.pooled_products / np.outer(spread, spread), int(sources.weighted_df[0]) + 1
    units = study.scale * spread / np.sqrt(n - 1)

    noise = {name: size / units[result.position(name)] ** 2 for name, size in result.extras.noise.items()}
    if excess := [name for name, share in noise.items() if share >= 1]:
        raise ValueError(
            f"In these data {listed(excess)} varies less than the noise that the experiments' readings have. "
            "Check that the units and the instrument are the same."
        )
    # From here on the factors are further variables, with a unit of 1 and no causes.
    model, scale, factors = (
        to_semopy(result, undetermined, noise, False),
        result.setup.scale,
        loadings.shape[1],
    )
    inner, units = model_names(result), np.append(units, np.ones(factors))
    labels, estimate = list(inner), result.estimate
    slopes = np.pad(
        np.hstack([estimate.edges.estimate * np.outer(scale, 1 / scale), loadings]), ((0, factors), (0, 0))
    )
    known = np.pad(estimate.edges.found, (0, factors), constant_values=True)
    start = np.where(known, slopes, 0) * np.outer(1 / units, units)
    exact = correlation - np.diag([noise.get(name, 0) for name in result.variables])
    places = _start(model, list(inner.values()), start, exact)
    solved = model.fit(cov=pd.DataFrame(correlation, names, names), n_samples=n, options={"ftol": 1e-13})
    if not solved.success:
        raise ValueError(f"semopy's fit to these data did not converge ({solved.message}).")
    errors = np.sqrt(np.diag(np.linalg.inv(model.calc_fim())))
    omega = np.where(np.eye(len(names)), estimate.variances, estimate.confounders.estimate)
    omega = omega * np.outer(scale, scale) - loadings @ loadings.T
    rows = []
    for (is_edge, j, i), value, error in zip(places, model.param_vals, errors, strict=True):
        if is_edge:
            kind, a, b = "edge" if i < len(names) else "loading", i, j
            unit, before = units[j] / units[i], slopes[j, i]
        else:
            kind, a, b = "variance" if i == j else "confounder", min(i, j), max(i, j)
            unit, before = units[j] * units[i], omega[j, i]
        p_value = np.nan if i == j else float(two_sided(value / error, np.inf))
        rows.append((kind, labels[a], labels[b], value * unit, error * unit, p_value, before))
    table = pd.DataFrame(
        rows, columns=["kind", "var1", "var2", "estimate", "std_error", "p_value", "experimental"]
    )
    return Refit(table, _indices(model, n * solved.fun, n), model)


def _free(result: "Result", undetermined: bool) -> tuple[Mask, Mask]:
    """The edges and the confounders that are parameters."""
    edges, pairs = result.estimate.edges, result.estimate.confounders
    own = beyond_factors(result.estimate, result.setup.alpha)
    return edges.found | (edges.undetermined & undetermined), own | (pairs.undetermined & undetermined)


def _loadings(result: "Result") -> Floats:
    """N x factors, in the data's units."""
    factors = result.extras.factors.values()
    return np.array([[loadings.get(name, 0.0) for loadings in factors] for name in result.variables])


def _check_identified(result: "Result", edges: Mask, pairs: Mask, reached: Mask) -> None:
    """Refuse unless, in a generic model, every change of edges and loadings shows in an unconfounded pair.

    The readings' noise is fixed, and so plays no part.
    """
    count, rng = len(edges), np.random.default_rng(0)
    sizes = rng.uniform(0.4, 0.9, (2, count, count)) * rng.choice([-1, 1], (2, count, count))
    slopes = edges * sizes[0] / np.sqrt(np.maximum(edges.sum(1, keepdims=True), 1))
    omega = np.triu(pairs * sizes[1])
    omega += omega.T + np.diag(1.0 + pairs.sum(0))
    loadings = reached * rng.uniform(0.4, 0.9, reached.shape)
    omega += loadings @ loadings.T
    # A row for each variable and then for each factor: its covariance with each error.
    with_errors = np.vstack([np.linalg.solve(np.eye(count) - slopes, omega), loadings.T])
    labels = [*result.variables, *result.extras.factors]
    (a, b), (j, i) = np.nonzero(np.triu(~pairs, 1)), np.nonzero(np.hstack([edges, reached]))
    if len(j) > len(a):
        moments = count * (count + 1) // 2
        problem = f"it has {moments + len(j) - len(a)} parameters for {moments} variances and covariances"
    else:
        change = (a[:, None] == j) * with_errors[i, b[:, None]] + (b[:, None] == j) * with_errors[
            i, a[:, None]
        ]
        open_ = (null_space(np.linalg.qr(change, mode="r"), 1e-10) ** 2).sum(1) > 1e-8 if len(j) else j > 0
        if not open_.any():
            return
        links = (f"{labels[c]} -> {labels[e]}" for e, c in zip(j[open_], i[open_], strict=True))
        problem = f"{listed(links)} cannot be told from the other links between the same variables"
    unknown = (edges & ~result.estimate.edges.found).any() or (
        pairs & ~result.estimate.confounders.found
    ).any()
    advice = " Its undetermined links are free; `undetermined=False` assumes that they are absent." * bool(
        unknown
    )
    raise ValueError(f"Passive data do not identify this model: {problem}.{advice}")


def _start(
    model: "semopy.Model", names: list[str], slopes: Floats, correlation: Floats
) -> list[tuple[bool, int, int]]:
    """Start from the experiments' edges. Say of each parameter if it is an edge, and its row and column.

    `names` and `slopes` take in the factors, after the variables.
    """
    count = len(correlation)
    weights, loadings = np.eye(count) - slopes[:count, :count], slopes[:count, count:]
    left = np.diag(weights @ correlation @ weights.T - loadings @ loadings.T)
    variances = np.diag(np.maximum(left, LEAST_START * np.diag(correlation)))
    at, places = [names.index(name) for name in model.vars["inner"]], []
    for parameter in model.parameters.values():
        if parameter.active:
            place = parameter.locations[0]
            is_edge, (j, i) = place.matrix is model.mx_beta, (at[index] for index in place.indices)
            parameter.start = (slopes if is_edge else variances)[j, i]
            places.append((is_edge, j, i))
    return places


def _indices(model: "semopy.Model", chi2: float, n: int) -> pd.Series:
    """The usual indices, against the model of uncorrelated variables."""
    observed, count = model.mx_cov, len(model.mx_cov)
    df = count * (count + 1) // 2 - len(model.param_vals)
    base, base_df = -n * np.linalg.slogdet(observed)[1], count * (count - 1) // 2
    excess, tested = max(chi2 - df, 0), df or np.nan
    return pd.Series(
        {
            "n": n,
            "chi2": chi2,
            "df": df,
            "p_value": chdtrc(tested, chi2),
            "cfi": 1 - excess / (max(base - base_df, excess) or 1),
            "tli": (base / base_df - chi2 / tested) / (base / base_df - 1),
            "rmsea": np.sqrt(excess / tested / (n - 1)),
            "srmr": np.sqrt(np.mean((observed - model.calc_sigma()[0])[np.tril_indices(count)] ** 2)),
        }
    )
