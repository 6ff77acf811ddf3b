"""Sections 5.3 and 5.4: the algorithms for linear models, as printed and as corrected.

A printed rule is applied here directly to exact covariances. The corrected one is ``method="paths"``.
"""

from typing import Any

import numpy as np
import pandas as pd

from ..planning import plan
from ..simulation import LinearSEM, thesis_model
from .check import Finding, check
from .recovery import ROUNDING, both, recovers, trial_models

CHAIN = {("x", "y"): 1.0, ("y", "z"): 1.0}
PATHS = ("paths",)


def covariance(model: LinearSEM, **roles: Any) -> pd.DataFrame:
    return model.exact(**roles).data.covariance


def slope(model: LinearSEM, cause: str, effect: str) -> float:
    """The regression slope where `cause` alone is randomized."""
    moments = covariance(model, randomized=cause)
    return moments.loc[cause, effect] / moments.loc[cause, cause]


def singles(names: tuple[Any, ...]) -> Any:
    return plan(names, max_targets=1)


def awkward_models() -> list[LinearSEM]:
    """The counter-examples to the printed rules, and two graphs whose paths cancel."""
    return [
        LinearSEM(CHAIN),
        LinearSEM({**CHAIN, ("x", "z"): 0.5}),
        LinearSEM({**CHAIN, ("x", "z"): -1.0}),
        LinearSEM({("x", "a"): 1, ("a", "c"): 1, ("x", "c"): -1, ("c", "y"): 1, ("a", "y"): -1}),
        two_routes(),
    ]


def two_routes() -> LinearSEM:
    return LinearSEM(dict.fromkeys([("w", "x"), ("x", "y"), ("y", "z"), ("w", "a"), ("a", "z")], 0.5))


def nothing_left(left: float, sentence: str) -> Finding:
    """Whether a printed rule leaves no difference where the model has no edge or confounder."""
    return bool(abs(left) < ROUNDING), sentence.format(f"{left:.4g}")


@check(
    "paths-pearson",
    "Algorithm 5.3.4",
    "A correlation is the sum over paths of the products of the correlations along them.",
    expected="refuted",
)
def pearson() -> Finding:
    def r(cause: str, effect: str) -> float:
        moments = covariance(LinearSEM(CHAIN), randomized=cause)
        return moments.loc[cause, effect] / np.sqrt(moments.loc[cause, cause] * moments.loc[effect, effect])

    left = r("x", "z") - r("x", "y") * r("y", "z")
    return nothing_left(
        left, "In the chain x -> y -> z, Pearson correlations leave {} for a false edge x -> z."
    )


@check(
    "paths-longer-than-two",
    "Algorithm 5.3.4, step 4",
    "Only paths of more than two edges need a test.",
    expected="refuted",
)
def longer_than_two() -> Finding:
    triangle = LinearSEM({**CHAIN, ("x", "z"): 0.5})
    left = slope(triangle, "x", "z") - slope(triangle, "x", "y") * slope(triangle, "y", "z")
    return nothing_left(left, "A triangle's one path has two edges, so an edge of {} goes untested.")


@check(
    "paths-retested",
    "Algorithm 5.3.4, steps 5 to 7",
    "Every path may be tested, even if its ends were tested before.",
    expected="refuted",
)
def retested() -> Finding:
    model = thesis_model()
    known = LinearSEM({(c, e): size for c, e, size in model.edges.to_numpy() if (c, e) != ("x1", "x6")})
    first, second = (slope(model, "x1", "x6") - slope(graph, "x1", "x6") for graph in (known, model))
    return not abs(second) < ROUNDING < abs(first), (
        f"In the example, one path from x1 to x6 leaves {first:.4g} and adds the edge. The next leaves "
        f"{second:.1g}, so step 7 removes it."
    )


@check(
    "paths-edges",
    "Algorithm 5.3.4",
    "With slopes, paths of two or more edges, one test per pair and a transitive order, it finds the edges, "
    "even where paths cancel.",
)
def edges() -> Finding:
    models = [thesis_model(), *awkward_models(), *trial_models([5, 9, 14])]
    return recovers(models, singles, confounders=False, methods=PATHS)


@check(
    "paths-no-variances",
    "Algorithm 5.3.5",
    "The known part of a pair's covariance is the sum over paths of the products of their coefficients.",
    expected="refuted",
)
def no_variances() -> Finding:
    left = covariance(LinearSEM(CHAIN)).loc["y", "z"] - CHAIN["y", "z"]
    return nothing_left(left, "In the chain x -> y -> z, that leaves {} for a false confounder of y and z.")


@check(
    "worked-example",
    "Algorithm 5.3.5, steps 17, 18 and 21 of the example",
    "The printed formulas give the confounders of (x2, x3), (x3, x5) and (x3, x6).",
    expected="refuted",
)
def example_as_printed() -> Finding:
    return _worked_steps(corrected=False)


@check(
    "worked-example-corrected",
    "Algorithm 5.3.5, steps 17, 18 and 21 of the example",
    "They do once step 17 gains fg d8 + g d9, step 18 has df d8 for fdd d8, and step 21 gains bcg and has "
    "h d13 for h d12 (d8 is the thesis's delta 8).",
)
def example_corrected() -> Finding:
    return _worked_steps(corrected=True)


def _worked_steps(corrected: bool) -> Finding:
    model = thesis_model()
    a, b, c, d, e, f, g, h = model.edges["coefficient"]
    D = dict(enumerate(model.confounders["covariance"], start=1))
    known_7 = d + a * b * g + b * g * D[1] + a * D[2] + a * f * g * D[3] + a * g * D[4]
    known_13 = g + a * b * d + b * d * D[1] + b * D[2] + a * d * (f * D[3] + D[4]) + d * D[9] + f * D[12]
    known_14 = e + a * d * c + g * h + a * d * b * h + (b * h + c) * (d * D[1] + D[2])
    known_14 += (a * d * h + g * c) * (f * D[3] + D[4]) + (a * d + b * g) * D[5] + d * h * (f * D[8] + D[9])
    known_14 += d * D[10] + f * h * D[12] + f * g * D[17] + g * D[19]
    if corrected:
        rest = f * g * D[8] + g * D[9], d * f * D[8], b * c * g + h * D[13]
    else:
        rest = 0, f * d * d * D[8], h * D[12]
    tau = covariance(model)["x3"][["x2", "x5", "x6"]].to_numpy()
    found, true = tau - [known_7, known_13, known_14] - rest, np.array([D[7], D[13], D[14]])
    return bool(abs(found - true).max() < ROUNDING), (
        f"With the other confounders known, they give {found.round(4).tolist()}; "
        f"the truth is {true.round(4).tolist()}."
    )


@check(
    "paths-confounders",
    "Algorithm 5.3.5",
    "With each path weighted by the variance of its top variable, it finds the confounders tier by tier.",
)
def confounders() -> Finding:
    models = [thesis_model(), *awkward_models(), *trial_models([5, 9, 14])]
    return recovers(models, singles, confounders=True, methods=PATHS)


@check(
    "paths-multiple-order",
    "Algorithm 5.3.6, step 2",
    "The dependences seen under multiple interventions form a partial order.",
    expected="refuted",
)
def multiple_order() -> Finding:
    seen = set()
    for targets in (["x", "y"], ["y", "z"], ["x", "z"]):
        slopes = covariance(LinearSEM(CHAIN), randomized=targets).loc[targets].drop(columns=targets).stack()
        seen |= set(slopes.index[slopes.abs() > ROUNDING])
    transitive = all((a, d) in seen for a, b in seen for c, d in seen if b == c)
    return transitive, f"Setting two of the chain x -> y -> z at a time shows only {sorted(seen)}."


@check(
    "paths-multiple",
    "Algorithm 5.3.6",
    "With that relation closed transitively, it finds the model, as solving all equations at once does.",
)
def multiple() -> Finding:
    return recovers([thesis_model(), *awkward_models(), *trial_models([6, 10])], plan, confounders=True)


@check(
    "instruments-marginal",
    "Algorithm 5.4.1, steps 2 to 6",
    "An effect is a ratio of two associations with one instrument, whatever the other instruments do.",
    expected="refuted",
)
def marginal() -> Finding:
    roles = {"instruments": {"i": "x", "j": "y"}, "instrument_correlation": 0.5}
    moments = covariance(LinearSEM(variables=["x", "y"]), **roles)
    ratio = moments.loc["i", "y"] / moments.loc["i", "x"]
    return nothing_left(
        ratio, "With no edge and instruments that correlate at 0.5, the effect comes out as {}."
    )


@check(
    "instruments-active-paths",
    "Algorithm 5.4.1, step 7",
    "All active paths between two variables count toward the effect that an instrument shows.",
    expected="refuted",
)
def active_paths() -> Finding:
    model = two_routes()
    moments = covariance(model, instruments={"i": "x"})
    size = model.edges.set_index(["cause", "effect"])["coefficient"]
    counted = size["x", "y"] * size["y", "z"] + size["w", "x"] * size["w", "a"] * size["a", "z"]
    left = moments.loc["i", "z"] / moments.loc["i", "x"] - counted
    return nothing_left(
        left, "With w -> x -> y -> z and w -> a -> z, the back door leaves a false x -> z of {}."
    )


@check(
    "instruments-paths",
    "Algorithm 5.4.1",
    "With directed paths only and the instruments regressed on jointly, it finds the edges and confounders.",
)
def instruments() -> Finding:
    def correlated(names: tuple[Any, ...]) -> list[dict[str, Any]]:
        return [{**step.roles, "instrument_correlation": 0.5} for step in plan(names, "instruments")]

    models = [thesis_model(), *awkward_models(), *trial_models([5, 9])]
    return both((True, "The instruments correlate at 0.5."), recovers(models, correlated, confounders=True))
