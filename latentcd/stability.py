"""How often each edge and confounder is found again in resampled data."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .discovery import complete_settings, discover
from .parallel import run_tasks
from .results.details import Details
from .results.result import Result
from .study.experiment import Experiment
from .study.loaded import LoadedStudy
from .study.names import Name
from .study.reduce import Declared
from .study.resample import Resampler
from .study.screen import FEWEST_DF

# A task carries the whole study to its worker, so it is given several resamples.
RESAMPLES_PER_TASK = 5
SETTINGS = ("variables", "controls", "knowledge", "cluster", "weights", "time", "lags")

Findings = dict[tuple[str, Name, Name], float]


@dataclass(frozen=True)
class Stability:
    """What `bootstrap` returns.

    Attributes
    ----------
    edges, confounders
        A row for each pair found in the data or in any resample, the most frequent first. `found` is the
        verdict on the data themselves. `frequency` is the share of resamples that found the pair, and
        `undetermined` the share that left it undetermined. `median`, `low` and `high` are the 50%, 2.5% and
        97.5% points of its estimate over the resamples that found it, which is no confidence interval.
    result
        The result on the data themselves.
    n_resamples
        The resamples that could be analysed, on which the shares rest.
    failures
        The number of other resamples, by the message with which they were refused.
    """

    edges: pd.DataFrame
    confounders: pd.DataFrame
    result: Result
    n_resamples: int
    failures: dict[str, int]

    def __repr__(self) -> str:
        lines = [f"Stability over {self.n_resamples} resamples"]
        lines += [f"{count} more were refused: {message}" for message, count in self.failures.items()]
        for title, table in (("Edges", self.edges), ("Confounders", self.confounders)):
            shown = table[table["found"] | (table["frequency"] >= 0.5)]
            lines += ["", f"{title} found in the data or in half of the resamples"]
            lines.append(
                shown.to_string(index=False, max_rows=40, float_format="{:.3g}".format)
                if len(shown)
                else "none"
            )
        return "\n".join(lines)


def bootstrap(
    study: Experiment | Iterable[Experiment] | LoadedStudy,
    *,
    n_resamples: int = 200,
    rng: Any = None,
    n_jobs: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Stability:
    """Run `discover` on resamples of a study, and count how often each finding returns.

    Rows are drawn with replacement within each experiment, or whole clusters if `cluster` is given. An
    experiment known by its covariance matrix is drawn from the normal law with those moments.
    Every resample gets the method that the data got. Under ``joint`` the incomplete rows are drawn too, and
    the data's gross outliers stay missing. A resample's search begins at the structure found in the data, and
    is free to leave it.

    Parameters
    ----------
    study
        The experiments, held in memory.
    n_resamples
        How many resamples to draw.
    rng
        A seed or a NumPy generator. The same seed gives the same numbers with any workers.
    n_jobs
        The number of workers, as in joblib; -1 takes all cores. `joblib.parallel_config` chooses the
        backend, such as a Dask cluster.
    progress
        Whether to show a progress bar.
    **options
        The other keywords of `discover`.

    Notes
    -----
    A resample carries the noise of the data as well as its own, so absent edges are found more often than
    in fresh data. A frequency ranks findings by how firm they are; it is not a probability of being true.
    """
    if not isinstance(n_resamples, Integral) or n_resamples < 1:
        raise ValueError(f"`n_resamples` is a whole number from 1; got {n_resamples!r}.")
    settings = {key: options.pop(key) for key in SETTINGS if key in options}
    given = complete_settings(study, **settings)
    result = discover(given, **options)
    samples = result.setup.labels.experiments
    if result.method == "screen" and sum(sample.used - 1 for sample in samples) < FEWEST_DF:
        raise ValueError(
            "The experiments have about one row each, so every resample would be the data. Rank the findings "
            "by `q_value` instead."
        )
    declared = Declared.of(
        given.experiments,
        result.variables,
        given.controls,
        cluster=given.cluster,
        weights=given.weights,
        time=given.time,
    )
    draw = Resampler.of(
        declared, "keep" if result.method in ("joint", "screen") else "drop", result.setup.labels.outliers
    )
    options |= {"variables": result.variables, "cluster": draw.cluster, "method": result.method}
    if isinstance(result.details, Details) and result.details.joint:
        options["_earlier"] = result.details.joint.resumed
    options |= {"estimator": result.estimate.estimator, "readouts": result.readouts}
    # What was read with the study goes with each resample.
    rest = LoadedStudy((), result.variables, noise=given.noise, perturbations=given.perturbations)
    options |= {key: getattr(given, key) for key in ("controls", "knowledge", "weights")}
    seeds = np.random.SeedSequence(np.random.default_rng(rng).integers(2**63, size=2)).spawn(n_resamples)
    tasks = [
        (draw, rest, options, seeds[at : at + RESAMPLES_PER_TASK])
        for at in range(0, n_resamples, RESAMPLES_PER_TASK)
    ]
    outcomes = [outcome for batch in run_tasks(_analyse, tasks, n_jobs, progress) for outcome in batch]
    failures = Counter(outcome for outcome in outcomes if isinstance(outcome, str))
    runs = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    if not runs:
        raise ValueError(f"No resample could be analysed. {failures.most_common(1)[0][0]}")
    original = _findings(result)
    edges = _tally("edge", ["cause", "effect"], original, runs)
    confounders = _tally("confounder", ["var1", "var2"], original, runs)
    return Stability(edges, confounders, result, len(runs), dict(failures))


def _analyse(
    draw: Resampler, rest: LoadedStudy, options: dict[str, Any], seeds: Sequence[np.random.SeedSequence]
) -> list[Findings | str]:
    outcomes: list[Findings | str] = []
    for seed in seeds:
        try:
            resample = replace(rest, experiments=tuple(draw(np.random.default_rng(seed))))
            outcomes.append(_findings(discover(resample, **options)))
        except ValueError as refusal:
            outcomes.append(str(refusal))
    return outcomes


def _findings(result: Result) -> Findings:
    """The estimate of each pair found, and NaN for each that is undetermined."""
    edges, pairs, unknown = result.edges, result.confounders, result.undetermined
    findings = dict.fromkeys(zip(unknown["kind"], unknown["var1"], unknown["var2"], strict=True), np.nan)
    for kind, table in (
        ("edge", edges[["cause", "effect", "estimate"]]),
        ("confounder", pairs[["var1", "var2", "covariance"]]),
    ):
        findings |= {(kind, a, b): size for a, b, size in table.itertuples(index=False)}
    return findings


def _tally(kind: str, ends: list[str], original: Findings, runs: list[Findings]) -> pd.DataFrame:
    seen = (key for run in (original, *runs) for key, size in run.items() if key[0] == kind and size == size)
    rows = []
    for key in dict.fromkeys(seen):
        listed = np.array([run[key] for run in runs if key in run])
        sizes = listed[~np.isnan(listed)]
        points = np.quantile(sizes, [0.5, 0.025, 0.975]) if len(sizes) else [np.nan] * 3
        shares = (len(sizes) / len(runs), (len(listed) - len(sizes)) / len(runs))
        rows.append((*key[1:], not np.isnan(original.get(key, np.nan)), *shares, *points))
    numbers = dict.fromkeys(["frequency", "undetermined", "median", "low", "high"], float)
    table = pd.DataFrame(rows, columns=[*ends, "found", *numbers]).astype({"found": bool, **numbers})
    return table.sort_values("frequency", ascending=False, kind="stable", ignore_index=True)
