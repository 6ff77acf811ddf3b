"""The rows that it takes to detect an edge or a confounder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np

from ..designs.planner import plan
from ..designs.plans import wrapped
from ..designs.reasons import reason
from ..estimators.estimate import Status
from ..parallel import run_tasks
from ..results.result import Result
from ..simulation.model import EXACT_ROWS, LinearSEM
from ..study.intervention import as_interventions
from ..study.names import Name, as_names
from .detection import Detection
from .pilot import pilot_design, pilot_model
from .power_curve import PowerCurve

ROUNDS = 6
RUNS_PER_TASK = 10


@dataclass(frozen=True, repr=False)
class Power:
    """With `rows` in each of `experiments`, `link` is reported with probability `power`.

    `std_error` is the simulation's error in that probability; it is NaN if there were no `runs`.
    `basis` is ``"design"`` if the design identifies the link. It is ``"sparsity"`` if the link is reported
    as part of the simplest account of the data, so that the figure depends on the rest of the model too.
    """

    link: str
    rows: int
    experiments: int
    power: float
    std_error: float
    runs: int
    basis: str = "design"

    def __repr__(self) -> str:
        how = (
            f"± {self.std_error:.1%}, from {self.runs:,} simulated studies" if self.runs else "a rough figure"
        )
        caveat = " The design does not identify it, so the finding will rest on sparsity."
        return wrapped(
            f"{self.rows:,} rows in each of {self.experiments:,} experiments detect {self.link} with power "
            f"{self.power:.1%} ({how}).{caveat if self.basis == 'sparsity' else ''}"
        )


def power(
    model: LinearSEM | Result,
    design: Iterable[Any] | None = None,
    *,
    edge: Sequence[Name] | None = None,
    confounder: Sequence[Name] | None = None,
    size: float | None = None,
    power: float = 0.8,
    n: int | None = None,
    runs: int = 600,
    rng: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Power:
    """The rows per experiment with which `discover` reports one edge or confounder, under Gaussian noise.

    The studies are simulated without flaws, and each is analysed by the method that `discover` takes for it.

    Parameters
    ----------
    model
        A guessed model, or a pilot's result, whose findings are then taken as the truth.
    design
        A plan or a list of roles, with the sizes of `Intervention`. For a pilot these are in standard
        deviations of each variable. The default is the pilot's own design, or else ``plan(variables)``.
    edge, confounder
        The link to detect: ``(cause, effect)``, or a pair. Give one of them.
    size
        Its coefficient or covariance, in the data's units. The default is the model's or the pilot's.
    power
        The probability wanted.
    n
        Give this to get the power at so many rows instead.
    runs
        The number of simulated studies. With 0 the answer comes at once from exact moments, but its power
        can be off by 20 points.
    rng, n_jobs, progress
        As in `simulation_study`.
    **options
        Keywords of `discover`, such as `method`. A pilot's `alpha` and `knowledge` are kept.

    Raises
    ------
    ValueError
        With the reason, if no number of rows would do.
    """
    pair = as_names(confounder if edge is None else edge)
    if (edge is None) == (confounder is None) or len(pair) != 2:
        raise ValueError(
            "Name one link between two variables: `edge=(cause, effect)` or `confounder=(a, b)`."
        )
    if not 0 < power < 1:
        raise ValueError(f"`power` is a probability between 0 and 1; got {power!r}.")
    for keyword, value, least in (("n", 1 if n is None else n, 1), ("runs", runs, 0)):
        if not (isinstance(value, Integral) and value >= least):
            raise ValueError(f"`{keyword}` is a whole number from {least}; got {value!r}.")
    link = (
        f"the edge {pair[0]!r} -> {pair[1]!r}"
        if confounder is None
        else f"the confounder of {pair[0]!r} and {pair[1]!r}"
    )
    detection = _detection(model, design, pair, confounder is None, size, options)
    curve = _first_curve(detection, link)
    seeds = np.random.SeedSequence(np.random.default_rng(rng).integers(2**63)).spawn(runs)
    rows, seen = n or curve.rows_for(power), []
    for batch in np.array_split(np.arange(runs), min(1 if n else ROUNDS, runs)) if runs else ():
        tasks = [
            (rows, [seeds[r] for r in batch[k : k + RUNS_PER_TASK]])
            for k in range(0, len(batch), RUNS_PER_TASK)
        ]
        seen.append((rows, len(batch), sum(run_tasks(detection.count, tasks, n_jobs, progress))))
        curve = curve.fitted(*np.array(seen, float).T)
        rows = n or int(np.clip(curve.rows_for(power), ceil(rows / 4), 4 * rows))
    chance, error = curve.at(rows)
    if n and runs:
        chance = seen[0][2] / runs
        error = np.sqrt(chance * (1 - chance) / runs)
    error = float(error) if runs else np.nan
    return Power(link, int(rows), len(detection.steps), float(chance), error, runs, detection.basis)


def _first_curve(detection: Detection, link: str) -> PowerCurve:
    """Bisect for the rows at which exact moments are first reported, which is about half power."""
    tests, at = detection.tests(detection.limit), detection.at
    if not tests.found[at]:
        raise ValueError(f"No number of rows detects {link}: {_why_never(detection)}.")
    low, high, slope = 1, EXACT_ROWS, abs(tests.statistic[at])
    while high > max(1.05 * low, low + 1):
        middle = max(round((low * high) ** 0.5), low + 1)
        if (statistic := detection.without_noise(middle)) is None:
            low = middle
        else:
            high, slope = middle, statistic
    slope = float(np.clip(slope, 1, 10))
    return PowerCurve(high, slope, np.array([0, slope]), np.zeros((2, 2)))


def _why_never(detection: Detection) -> str:
    """Why the population's moments do not give the link."""
    model, at, tests = detection.model, detection.at, detection.tests(detection.limit)
    advice = "Add an intervention on these variables, or knowledge"
    if tests.status[at] == Status.AMBIGUOUS:
        return f"the pair is linked, but this design cannot tell in what way. {advice}"
    if tests.status[at] >= Status.NEVER_FREE:
        return reason(tests.status, tests.blame, *at, model.variables)
    if tests.status[at] == Status.EXCLUDED:
        return "it is ruled out, by the knowledge or because every experiment sets the variable concerned"
    if not (model.B if detection.is_edge else model.omega)[at]:
        return "it is zero. State its `size`"
    return f"under this design a simpler model has the same moments. {advice}"


def _detection(
    given: LinearSEM | Result,
    design: Any,
    pair: Any,
    is_edge: bool,
    size: float | None,
    options: dict[str, Any],
) -> Detection:
    if not isinstance(given, LinearSEM | Result):
        raise TypeError(f"`model` is a `LinearSEM` or a `Result`; got a {type(given).__name__}.")
    model = pilot_model(given) if isinstance(given, Result) else given
    i, j = map(model.index, pair)
    if isinstance(given, Result):
        tests = given.estimate.edges if is_edge else given.estimate.confounders
        unit = given.setup.effect_unit(j, i) if is_edge else given.setup.covariance_unit(j, i)
        size = float(np.nan_to_num(tests.estimate[j, i])) if size is None else size / unit
        options = {"alpha": given.setup.alpha, "knowledge": given.setup.knowledge, **options}
        design = pilot_design(given, model.B) if design is None else design
    if size is not None:
        B, omega = model.B.copy(), model.omega.copy()
        if is_edge:
            B[j, i] = size
        else:
            omega[j, i] = omega[i, j] = size
        model = LinearSEM.from_matrices(B, omega, variables=model.variables, intercepts=model.intercepts)
    steps = as_interventions(plan(model.variables) if design is None else design)
    return Detection(model, steps, is_edge, (j, i), options)
