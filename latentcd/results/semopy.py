"""The adapter to semopy, and a confirmatory refit on passive data.

semopy reports success for models that are not identified, and its optimiser depends on the units. So
identification is checked here first, and it is given a correlation matrix under safe names.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.special import chdtrc

from ..arrays import Floats, Mask
from ..inference.wald import two_sided
from ..study.experiment import Experiment
from ..study.names import listed
from ..study.reduce import reduce_study
from ..study.sources import Sources

if TYPE_CHECKING:
    import semopy

    from .result import Result

# semopy's gradient costs the cube of this for each parameter.
MOST_VARIABLES = 100


@dataclass(frozen=True)
class Refit:
    """The graph, fitted to passive data by normal maximum likelihood with independent, unweighted rows.

    Attributes
    ----------
    estimates
        ``kind, var1, var2, estimate, std_error, p_value`` in the data's units, beside the `experimental`
        estimate. An edge is read as var1 -> var2.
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


def to_semopy(result: "Result", undetermined: bool) -> "semopy.Model":
    """See `Result.to_semopy`."""
    try:
        import semopy
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError("This needs semopy: pip install semopy") from missing

    edges, names = _free(result, undetermined)[0], list(result.lavaan_names().values())
    # semopy knows a variable only from a regression, so one without edges gets a slope that is fixed at zero.
    alone = [f"{names[j]} ~ 0*{names[j - 1]}" for j in np.flatnonzero(~(edges | edges.T).any(0))]
    # Without `mimic_lavaan`, a confounder of a childless variable does not pass on to its partner's effects.
    return semopy.Model(
        result.to_lavaan(undetermined=undetermined) + "\n".join(alone), mimic_lavaan=True, cov_diag=True
    )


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
    _check_identified(result, edges, pairs)
    study, _ = reduce_study(experiment, result.variables, result.setup.labels.controls)
    sources, names = Sources(study), list(result.lavaan_names().values())
    if sources.spare[0] < len(names):
        raise ValueError(
            f"A refit needs more complete rows than variables and controls; there are {study.blocks[0].n}."
        )
    spread = np.sqrt(np.diag(sources.all_left))
    correlation, n = sources.all_left / np.outer(spread, spread), int(sources.spare[0]) + 1
    units = study.scale * spread / np.sqrt(n - 1)

    model, scale = to_semopy(result, undetermined), result.setup.scale
    slopes = result.estimate.edges.estimate * np.outer(scale, 1 / scale)
    places = _start(
        model,
        names,
        np.where(result.estimate.edges.found, slopes, 0) * np.outer(1 / units, units),
        correlation,
    )
    solved = model.fit(cov=pd.DataFrame(correlation, names, names), n_samples=n, options={"ftol": 1e-13})
    if not solved.success:
        raise ValueError(f"semopy's fit to these data did not converge ({solved.message}).")
    errors = np.sqrt(np.diag(np.linalg.inv(model.calc_fim())))
    omega = np.where(np.eye(len(names)), result.estimate.variances, result.estimate.confounders.estimate)
    rows = []
    for (is_edge, j, i), value, error in zip(places, model.param_vals, errors, strict=True):
        kind, (a, b) = (
            ("edge", (i, j)) if is_edge else ("variance" if i == j else "confounder", sorted((i, j)))
        )
        unit = units[j] / units[i] if is_edge else units[j] * units[i]
        before = slopes[j, i] if is_edge else omega[j, i] * scale[j] * scale[i]
        p_value = np.nan if i == j else float(two_sided(value / error, np.inf))
        rows.append(
            (kind, result.variables[a], result.variables[b], value * unit, error * unit, p_value, before)
        )
    table = pd.DataFrame(
        rows, columns=["kind", "var1", "var2", "estimate", "std_error", "p_value", "experimental"]
    )
    return Refit(table, _indices(model, n * solved.fun, n), model)


def _free(result: "Result", undetermined: bool) -> tuple[Mask, Mask]:
    """The edges and the confounders that are parameters."""
    edges, pairs = result.estimate.edges, result.estimate.confounders
    return edges.found | (edges.undetermined & undetermined), pairs.found | (
        pairs.undetermined & undetermined
    )


def _check_identified(result: "Result", edges: Mask, pairs: Mask) -> None:
    """Refuse unless, in a generic model, every change of the edges shows in some unconfounded pair."""
    count, rng = len(edges), np.random.default_rng(0)
    sizes = rng.uniform(0.4, 0.9, (2, count, count)) * rng.choice([-1, 1], (2, count, count))
    slopes = edges * sizes[0] / np.sqrt(np.maximum(edges.sum(1, keepdims=True), 1))
    omega = np.triu(pairs * sizes[1])
    omega += omega.T + np.diag(1.0 + pairs.sum(0))
    with_errors = np.linalg.solve(np.eye(count) - slopes, omega)
    (a, b), (j, i) = np.nonzero(np.triu(~pairs, 1)), np.nonzero(edges)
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
        links = (
            f"{result.variables[c]} -> {result.variables[e]}" for e, c in zip(j[open_], i[open_], strict=True)
        )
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
    """Start from the experiments' edges. Say of each parameter if it is an edge, and its row and column."""
    weights = np.eye(len(names)) - slopes
    variances = np.diag(np.diag(weights @ correlation @ weights.T))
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
