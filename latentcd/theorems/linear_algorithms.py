"""Sections 5.3 and 5.4: the algorithms for linear models.

Where a step can be read in two ways, both readings of the printed algorithm are run. The other checks run
``method="paths"``.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from ..arrays import Floats
from ..designs.planner import plan
from ..discovery import discover
from ..simulation import LinearSEM, thesis_model
from . import _printed as printed
from .check import ASSUMING, Finding, assuming, check, misprint
from .recovery import ROUNDING, both, recovers, trial_models

CHAIN = {("x", "y"): 1.0, ("y", "z"): 1.0}
PATHS = ("paths",)


def singles(names: tuple[Any, ...]) -> Any:
    return plan(names, max_targets=1)


def awkward_models() -> list[LinearSEM]:
    """The models on which two readings of a rule differ, and one more whose paths cancel."""
    return [
        LinearSEM(CHAIN),
        triangle(),
        LinearSEM({**CHAIN, ("x", "z"): -1.0}),
        cancelling(),
        two_routes(),
    ]


def triangle() -> LinearSEM:
    return LinearSEM({**CHAIN, ("x", "z"): 0.5})


def cancelling() -> LinearSEM:
    return LinearSEM({("x", "a"): 1, ("a", "c"): 1, ("x", "c"): -1, ("c", "y"): 1, ("a", "y"): -1})


def two_routes() -> LinearSEM:
    return LinearSEM(dict.fromkeys([("w", "x"), ("x", "y"), ("y", "z"), ("w", "a"), ("a", "z")], 0.5))


def _compare(model: LinearSEM, found: Floats, true: Floats, arrow: str, setting: str) -> Finding:
    """Whether the links `found` are the `true` ones. The evidence names a false or missing link first."""
    error = abs(found - true)
    if error.max() < ROUNDING:
        return True, f"{setting} the result is exact."
    misplaced = error * ((found != 0) != (true != 0))
    j, i = np.unravel_index((misplaced if misplaced.any() else error).argmax(), error.shape)
    link = f" {arrow} ".join(model.variables[at] for at in (sorted((i, j)) if arrow == "<->" else (i, j)))
    return False, f"{setting} {link} comes out as {found[j, i]:.4g}, and is {true[j, i]:.4g}."


def _edges(model: LinearSEM, correlations: printed.Correlations, setting: str, **reading: Any) -> Finding:
    return _compare(model, printed.observed_structure(correlations, **reading), model.B, "->", setting)


def _on_all_models(measured: Callable[[LinearSEM], printed.Correlations]) -> Finding:
    """Whether the printed algorithm, read as in the worked example, finds the edges of every model."""
    models = [thesis_model(), *awkward_models(), *trial_models([5])]
    exact = sum(bool(_edges(model, measured(model), "")[0]) for model in models)
    return exact == len(models), f"It finds the edges of {exact} of {len(models)} models exactly."


@check(
    "paths-pearson",
    "Algorithm 5.3.4",
    "It finds the edges of a linear model, assuming that correlations are normalised so that they can stand "
    "for edge coefficients. That makes them regression slopes.",
    expected=ASSUMING,
)
def pearson() -> Finding:
    chain = LinearSEM(CHAIN)
    unnormalised = printed.structural(chain, measure=printed.pearson)
    return assuming(
        _on_all_models(printed.structural),
        _edges(chain, unnormalised, "With Pearson correlations in the chain x -> y -> z,"),
    )


@check(
    "paths-longer-than-two",
    "Algorithm 5.3.4, step 4",
    "The paths to test are those longer than two. The worked example takes those longer than one.",
    expected="misprint",
)
def longer_than_two() -> Finding:
    model = triangle()
    slopes = printed.structural(model)
    return misprint(
        _edges(model, slopes, "In a triangle, from paths of three edges or more,", fewest_edges=3),
        _edges(model, slopes, "From paths of two or more"),
    )


@check(
    "paths-retested",
    "Algorithm 5.3.4, steps 5 to 7",
    "Every path is tested. The worked example skips a path whose ends were tested before.",
    expected="misprint",
)
def retested() -> Finding:
    model = thesis_model()
    slopes = printed.structural(model)
    return misprint(
        _edges(model, slopes, "In the example a second test removes the edge just found, so", once=False),
        _edges(model, slopes, "With one test for each pair"),
    )


@check(
    "paths-edges",
    "Algorithm 5.3.4",
    "Read as in the worked example, it finds the edges of a linear model with confounders from N single "
    "structural interventions, even where paths cancel.",
)
def edges() -> Finding:
    models = [thesis_model(), *awkward_models(), *trial_models([5, 9, 14])]
    return recovers(models, singles, confounders=False, methods=PATHS)


@check(
    "paths-no-variances",
    "Algorithm 5.3.5",
    "A path adds the product of its coefficients to a pair's correlation, assuming the normalisation of "
    "Algorithm 5.3.4. Here that means unit variances in the experiment used.",
    expected=ASSUMING,
)
def no_variances() -> Finding:
    def run(model: LinearSEM, setting: str) -> Finding:
        found = printed.latent_causes(printed.covariance_of(model), model.B)
        return _compare(model, found, model.omega - np.diag(np.diag(model.omega)), "<->", setting)

    return assuming(
        run(thesis_model(), "For the example's 21 confounders"),
        run(LinearSEM(CHAIN), "In the chain x -> y -> z, where y has variance 2,"),
    )


@check(
    "worked-example",
    "Algorithm 5.3.5, steps 17, 18 and 21 of the example",
    "The printed formulas give the confounders of (x2, x3), (x3, x5) and (x3, x6), as the algorithm that "
    "they illustrate does.",
    expected="misprint",
)
def example_as_printed() -> Finding:
    return misprint(_worked_steps(corrected=False), _worked_steps(corrected=True))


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
    tau = printed.covariance_of(model)[2, [1, 4, 5]]
    found, true = tau - [known_7, known_13, known_14] - rest, np.array([D[7], D[13], D[14]])
    return bool(abs(found - true).max() < ROUNDING), (
        f"With the other confounders known, they give {found.round(4).tolist()}; "
        f"the truth is {true.round(4).tolist()}."
    )


@check(
    "paths-confounders",
    "Algorithm 5.3.5",
    "Given the edges of a linear model, it finds the confounders tier by tier, each as a covariance less the "
    "sum over the other active paths.",
)
def confounders() -> Finding:
    models = [thesis_model(), *awkward_models(), *trial_models([5, 9, 14])]
    return both(recovers(models, singles, confounders=True, methods=PATHS), _steps_of_example())


def _steps_of_example() -> Finding:
    """Whether the steps come in tier order, and each one's known part is the sum over its listed paths."""
    model = thesis_model()
    result = discover(model.run_exact(singles(model.variables)), method="paths")
    tier = {name: at for at, names in enumerate(result.tiers) for name in names}
    steps = list(result.tests.query("stage == 'confounder'").itertuples())
    tiers, equal = [sorted((tier[step.var1], tier[step.var2])) for step in steps], 0
    for step in steps:
        listed = result.paths(step.var1, step.var2, most=100).query("kind != 'rest' and not own")
        equal += abs(listed.contribution.sum() - step.explained) < ROUNDING
    ordered = tiers == sorted(tiers)
    return ordered and equal == len(steps) == len(model.confounders), (
        f"The example's {len(steps)} steps {'are' if ordered else 'are NOT'} in tier order, and in {equal} "
        "the known part is the sum over the paths listed one by one."
    )


@check(
    "paths-multiple-order",
    "Algorithm 5.3.6, step 2",
    "It finds the edges, given that step 2 sorts the variables into a partial ordering, which is transitive.",
    expected=ASSUMING,
)
def multiple_order() -> Finding:
    def in_pairs(model: LinearSEM) -> printed.Correlations:
        return printed.structural(model, map(list, combinations(model.variables, 2)))

    model = cancelling()
    slopes = printed.structural(model)
    closed = _edges(model, slopes, "With one target at a time and paths that cancel,")
    unclosed = _edges(model, slopes, "There the dependences alone hide ancestors, and", transitive=False)
    return assuming(
        both((True, "Each two variables are targets in turn."), _on_all_models(in_pairs), closed), unclosed
    )


@check(
    "paths-multiple",
    "Algorithm 5.3.6",
    "With multiple structural interventions it finds a linear model, as solving all equations at once does.",
)
def multiple() -> Finding:
    return recovers([thesis_model(), *awkward_models(), *trial_models([6, 10])], plan, confounders=True)


@check(
    "instruments-marginal",
    "Algorithm 5.4.1, steps 2 to 6",
    "An effect is a ratio of two correlations with one intervention variable, assuming that simultaneous "
    "interventions are independent (section 3.2).",
    expected=ASSUMING,
)
def marginal() -> Finding:
    model = LinearSEM({("x", "y"): 0.5})
    ratios = printed.parametric(model, dependence=0.5)
    setting = "For x -> y, with intervention variables that correlate at 0.5,"
    return assuming(_on_all_models(printed.parametric), _edges(model, ratios, setting))


@check(
    "instruments-active-paths",
    "Algorithm 5.4.1, step 7",
    "The known part of an effect is the sum over all active paths between X and Y. By footnote 4 these "
    "follow the directed edges of a graph that is not manipulated, so they include the back doors into X.",
    expected="false",
)
def active_paths() -> Finding:
    model = two_routes()
    setting = "With w -> x -> y -> z and w -> a -> z,"
    return _edges(model, printed.parametric(model), setting, back_doors=True)


@check(
    "instruments-paths",
    "Algorithm 5.4.1",
    "With the paths that are active from the intervention variable, which are the directed ones, it finds "
    "the edges and confounders. A joint regression extends that to correlated intervention variables.",
)
def instruments() -> Finding:
    def correlated(names: tuple[Any, ...]) -> list[dict[str, Any]]:
        return [{**step.roles, "instrument_correlation": 0.5} for step in plan(names, "instruments")]

    models = [thesis_model(), *awkward_models(), *trial_models([5, 9])]
    return both((True, "The instruments correlate at 0.5."), recovers(models, correlated, confounders=True))
