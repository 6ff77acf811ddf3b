"""`discover`: from a study, through an estimator, to a result."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from .estimators import likelihood, thesis, two_stage
from .estimators.choice import MOST_VARIABLES, choose_method, joint_obstacle
from .estimators.identification import identify
from .results.decisive import decisive_notes
from .results.details import Details
from .results.estimators import estimator_notes
from .results.result import Result
from .results.setup import Setup
from .screening import Roles, find_responses, fit_screen, is_screen
from .study.counts import DEPTH, KnownNoise
from .study.experiment import Experiment, Summary
from .study.knowledge import Constraints, Knowledge
from .study.loaded import LoadedStudy
from .study.moments import CovType
from .study.names import Name, Names, as_names, suggestion
from .study.reduce import Declared, as_experiments
from .study.usable import Usable
from .threads import thread_pools

Method = Literal["auto", "joint", "screen", "iv", "paths"]
METHODS = ("auto", "joint", "screen", "iv", "paths")


def discover(
    study: Iterable[Experiment] | Experiment | LoadedStudy,
    variables: Names = None,
    controls: Names = (),
    knowledge: Knowledge | None = None,
    method: Method = "auto",
    alpha: float = 0.05,
    cov_type: CovType = "robust",
    cluster: Names = None,
    weights: Name = None,
    progress: bool = False,
    *,
    readouts: Names = None,
    time: Name = None,
    lags: int | None = None,
    estimator: two_stage.Estimator | None = None,
    _earlier: likelihood.Resumed | None = None,
) -> Result:
    """Find the direct effects and the confounded pairs in a study of a linear system.

    Parameters
    ----------
    study
        The experiments, or what `read_study` returned, whose settings then fill in those not given here.
    variables
        The columns to model. By default, every column that has no other role.
    controls
        Columns that may affect any variable, and that no variable affects. Text and the dtype ``category``
        give a fixed effect for each level, and dates a linear trend.
    knowledge
        Tiers, forbidden and required edges, and unconfounded pairs.
    method
        ``"joint"`` fits one likelihood to all experiments, and allows for their flaws and gaps. ``"iv"``
        fits each equation by two-stage least squares, and reports only what the design identifies.
        ``"paths"`` is the thesis's sequence of tests. ``"screen"`` has the likelihood's error model for many
        variables or few rows. ``"auto"`` takes ``"joint"`` where it can, and otherwise ``"screen"``; what is
        no screen, such as a single experiment with a partial design, gets ``"iv"``.
    alpha
        The false discovery rate among edges, and again among confounders. Confidence sets have level
        ``1 - alpha``.
    cov_type
        ``"robust"`` (HC1), ``"classical"`` or ``"hac"`` errors. Covariance matrices get classical ones.
    cluster, weights
        A column whose equal values mark rows that are not independent, or two such columns; and a column of
        row weights.
    progress
        Whether to show a progress bar on standard error.
    readouts
        Variables that are effects only. An edge into one is direct with respect to the others. In a screen of
        more than 200 variables they are by default the untargeted ones; give ``[]`` for none.
    time, lags
        For HAC errors, which `time` implies: the column that orders the rows, and the number of periods over
        which errors may be correlated. With T periods, that is about 1.3 √T by default.
    estimator
        ``"2sls"``, ``"liml"`` or ``"jive"``, each of which implies ``method="iv"``. By default, or with
        ``"auto"``, that method takes two-stage least squares, and LIML where many weak instruments would bias
        it.

    Raises
    ------
    ValueError
        For bad input, before any fitting, naming the column and the experiment.

    Examples
    --------
    >>> import latentcd as lcd
    >>> model = lcd.LinearSEM(edges={("x", "y"): 0.5}, confounders={("x", "y"): 0.3})
    >>> result = lcd.discover([model.exact(), model.exact(randomized="x"), model.exact(randomized="y")])
    >>> round(result.effect("x", "y").estimate, 6), result.confounders.covariance.round(6).tolist()
    (0.5, [0.3])
    """
    if method not in METHODS:
        raise ValueError(f"{method!r} is not a method. {suggestion(method, METHODS)}")
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"`alpha` is a false discovery rate between 0 and 1; got {alpha!r}.")
    given = complete_settings(study, variables, controls, knowledge, cluster, weights, time, lags)
    estimator = given.estimator if estimator is None else estimator
    knowledge = given.knowledge or Knowledge()
    roles = Roles.of(given, None if readouts is None else as_names(readouts))

    def declare(names: tuple[Name, ...]) -> Declared:
        chosen = names if given.variables or readouts or names != roles.variables else None
        return Declared.of(
            given.experiments, chosen, given.controls, cov_type, given.cluster, given.weights, given.time,
            given.lags,
        )  # fmt: skip

    may_screen = method in ("auto", "screen") and estimator == "auto"
    declared = declare(roles.causes(knowledge) if may_screen else roles.variables)
    if may_screen and is_screen(declared, roles, insist=method == "screen"):
        with tqdm(total=1, desc="Fitting (screen)", disable=not progress, leave=False):
            return fit_screen(declared, roles, given, float(alpha))
    if len(declared.columns.variables) < len(roles.variables):
        declared = declare(roles.variables)
    roles = replace(roles, readouts=()) if roles.by_default else roles
    names, usable = declared.columns.variables, Usable(declared)
    constraints = roles.constraints(knowledge, names)
    # The many small products of a small study take twice as long when they are spread over threads.
    threads = thread_pools().limit(limits=1 if len(names) <= MOST_VARIABLES else None, user_api="blas")
    with threads, tqdm(total=3, desc="Checking the design", disable=not progress, leave=False) as bar:
        chosen = _choose(_method_of(estimator, method, declared), declared, constraints, names)
        bar.update()
        bar.set_description("Reading the rows")
        reduced = usable.for_likelihood if chosen == "joint" else usable.for_instruments
        identification = identify(reduced.study.design, constraints)
        bar.update()
        bar.set_description(f"Fitting ({chosen})")
        joint, notes = None, []
        if chosen == "joint":
            try:
                if reduced.identities:
                    raise likelihood.Unsuitable(f"an exact linear equation ties {reduced.identities[0]}")
                noise = KnownNoise.of(given.experiments, names, reduced.study.scale)
                joint = likelihood.fit(
                    reduced.exogenous, constraints, identification, names, alpha, noise, _earlier
                )
                estimate = joint.estimate
            except likelihood.Unsuitable as reason:
                if method == "joint":
                    raise _beyond_joint(str(reason)) from None
                chosen, reduced = "iv", usable.after_likelihood(str(reason))
                identification = identify(reduced.study.design, constraints)
                notes.append(f"The joint estimator was not used: {reason}.")
        if joint is None:
            fit = thesis.fit if chosen == "paths" else partial(two_stage.fit, estimator=estimator)
            estimate = fit(reduced.exogenous, constraints, identification, alpha)
            notes += estimator_notes(estimate, names)
            if cleaned := usable.without_outliers():
                again = fit(cleaned.exogenous, constraints, identification, alpha)
                notes += decisive_notes(estimate, again, cleaned.labels)
            estimate = replace(estimate, notes=estimate.notes + notes)
    data, estimate = reduced.study, roles.with_open_pairs(estimate, names)
    setup = Setup(
        reduced.labels, data.design, knowledge, chosen, float(alpha), data.cov_type, data.n_clusters,
        data.scale, (*given.notes, *reduced.notes), roles.readouts, perturbations=given.perturbations,
    )  # fmt: skip
    changes = partial(find_responses, declared, setup)
    details = Details(reduced.exogenous, constraints, estimate, alpha, joint, changes)
    return Result(setup, estimate, details, given.inputs)


def complete_settings(
    study: Iterable[Experiment] | Experiment | LoadedStudy,
    variables: Names = None,
    controls: Names = (),
    knowledge: Knowledge | None = None,
    cluster: Names = None,
    weights: Name = None,
    time: Name = None,
    lags: int | None = None,
) -> LoadedStudy:
    """The study with its settings: those given here, or else those that were read with it."""
    if not isinstance(knowledge, Knowledge | None):
        raise TypeError(f"`knowledge` is a `Knowledge`; got a {type(knowledge).__name__}.")
    read = study if isinstance(study, LoadedStudy) else LoadedStudy(tuple(as_experiments(study)), ())
    chosen, controls = as_names(variables), as_names(controls) or read.controls
    if DEPTH in read.controls:
        controls = as_names([*controls, DEPTH])
    if variables is not None and not chosen:
        raise ValueError("`variables` is empty. Leave it out to use every column that has no other role.")
    stated = {"cluster": cluster, "weights": weights, "time": time, "lags": lags}
    options: dict[str, Any] = {key: getattr(read, key) if to is None else to for key, to in stated.items()}
    taken = {*controls, *(name for key in ("cluster", "weights", "time") for name in as_names(options[key]))}
    chosen = chosen or tuple(name for name in read.variables if name not in taken)
    modelled = set(chosen)
    return replace(
        read,
        variables=chosen,
        controls=controls,
        knowledge=knowledge or read.knowledge,
        **options,
        readouts=tuple(name for name in read.readouts if name in modelled),
        noise={name: share for name, share in read.noise.items() if name in modelled},
    )


def _method_of(estimator: str, method: Method, declared: Declared) -> Method:
    """The method that the `estimator` implies. One that cannot be used is refused."""
    if estimator not in two_stage.ESTIMATORS:
        raise ValueError(f"{estimator!r} is not an estimator. {suggestion(estimator, two_stage.ESTIMATORS)}")
    if estimator == "auto":
        return method
    if method not in ("auto", "iv"):
        raise ValueError(f"estimator={estimator!r} belongs to method='iv'. Leave out method={method!r}.")
    if estimator != "2sls" and (count := declared.design.n_variables) > two_stage.MOST_WHOLE:
        raise ValueError(
            f"estimator={estimator!r} takes up to {two_stage.MOST_WHOLE} variables, and there are {count:,}."
        )
    if estimator == "jive" and any(isinstance(each.data, Summary) for each in declared.experiments):
        raise ValueError("estimator='jive' needs the rows, which a covariance matrix lacks. Use 'liml'.")
    return "iv"


def _choose(method: Method, declared: Declared, constraints: Constraints, names: tuple[Name, ...]) -> str:
    """The method to use. One that cannot handle the study is refused, with what is missing."""

    def refuse(problem: str) -> ValueError:
        return ValueError(
            f"method={method!r} {problem} Use method='iv', which reports what any design determines."
        )

    def pairs(missing: np.ndarray) -> str:
        shown = [f"{names[i]!r} -> {names[j]!r}" for i, j in np.argwhere(missing.T)[:12]]
        return ", ".join(shown) + (f" and {missing.sum() - 12:,} more" if missing.sum() > 12 else "")

    design, dependence = declared.design, declared.columns.dependence
    if dependence.time is not None or len(dependence.clusters) > 1:
        if method not in ("auto", "iv"):
            raise refuse("has neither HAC errors nor two-way clusters.")
        return "iv"
    if method == "iv":
        return method
    if method == "paths":
        if constraints.acyclic is False:
            raise refuse("assumes that there is no feedback, but the knowledge says acyclic=False.")
        if len(names) > thesis.MOST_VARIABLES:
            raise refuse(f"takes up to {thesis.MOST_VARIABLES} variables, and there are {len(names):,}.")
        if (missing := thesis.missing_pairs(design, constraints)).any():
            raise refuse(
                "needs, for each possible edge, an intervention that moves its cause alone and leaves its "
                f"effect free. That is missing for {pairs(missing)}."
            )
        return method
    if method == "joint" and (obstacle := joint_obstacle(design)):
        raise _beyond_joint(obstacle)
    return "joint" if method == "joint" or choose_method(design).method == "joint" else "iv"


def _beyond_joint(reason: str) -> ValueError:
    return ValueError(f"method='joint' cannot fit this study: {reason}. Use method='iv'.")
