"""Simulation studies: every method on the same samples, over a grid of models, designs and sizes."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..discovery import discover
from ..parallel import run_tasks
from ..study.intervention import as_interventions
from .flaws import Flaws, as_flaws
from .model import LinearSEM
from .noise import Noise, noise_law
from .study_results import StudyResults


def simulation_study(
    models: Any,
    designs: Any,
    sizes: int | Iterable[float],
    methods: Any = "auto",
    *,
    runs: int = 20,
    noise: Noise = "gaussian",
    flaws: Flaws | None = None,
    rng: Any = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> StudyResults:
    """Score methods against known truths.

    Parameters
    ----------
    models
        Maps a label to a `LinearSEM`, or to a function that draws one for each run when called with
        ``rng=``, such as ``partial(LinearSEM.random, 8)``. A lone model needs no label.
    designs
        Maps a label to a plan or a list of roles, or to a function of the variables that gives one, such
        as `latentcd.plan`. A lone design needs no label.
    sizes
        Rows per experiment. Infinity stands for exact moments.
    methods
        Methods of `discover` by name; or a mapping from a label to a dict of its keywords, or to any
        function from a list of experiments to a result.
    runs
        Repetitions of each cell. Within a run, designs and sizes share the model, and methods the data.
    noise
        The law of the errors, as in `LinearSEM.sample`.
    flaws
        What goes wrong in every study. They need rows, so no size may be infinite.
    rng
        A seed or a NumPy generator. A cell's numbers depend only on it and on the cell's own labels.
    n_jobs
        joblib's number of workers. Any backend chosen with ``joblib.parallel_config`` is used.
    progress
        Show a progress bar.
    """
    grid = _Grid(
        _labelled(models, "model"),
        {k: d if callable(d) else as_interventions(d) for k, d in _labelled(designs, "design").items()},
        _sizes(sizes),
        _methods(methods),
        noise_law(noise),
        as_flaws(flaws),
        int(np.random.default_rng(rng).integers(2**63)),
    )
    if not (isinstance(runs, Integral) and runs >= 1):
        raise ValueError(f"`runs` is a whole number from 1; got {runs!r}.")
    if grid.flaws.present and np.inf in grid.sizes:
        raise ValueError("`flaws` are put into rows, and exact moments have none. Give finite `sizes`.")
    tasks = list(product(grid.models, grid.designs, range(runs)))
    table = pd.DataFrame([row for rows in run_tasks(grid.run, tasks, n_jobs, progress) for row in rows])
    if table["refused"].notna().all():
        raise ValueError(f"Every fit was refused. The first said: {table['refused'].iloc[0]}")
    return StudyResults(table)


@dataclass(frozen=True)
class _Grid:
    models: dict[Any, Any]
    designs: dict[Any, Any]
    sizes: list[float]
    methods: dict[Any, Callable[..., Any]]
    noise: Noise
    flaws: Flaws
    seed: int

    def stream(self, *labels: Any) -> np.random.Generator:
        return np.random.default_rng([self.seed, *(zlib.crc32(str(label).encode()) for label in labels)])

    def run(self, model_label: Any, design_label: Any, run: int) -> list[dict[str, Any]]:
        model, design, rows = self.models[model_label], self.designs[design_label], []
        if not isinstance(model, LinearSEM):
            model = model(rng=self.stream(model_label, run))
        steps = as_interventions(design(model.variables)) if callable(design) else design
        for n in self.sizes:
            rng = self.stream(model_label, design_label, n, run)
            if n == np.inf:
                study = model.run_exact(steps)
            else:
                study = model.run(steps, int(n), noise=self.noise, flaws=self.flaws, rng=rng)
            for label, method in self.methods.items():
                cell = {"model": model_label, "design": design_label, "n": n, "method": label, "run": run}
                cell["experiments"] = len(steps)
                rows += [cell | scores for scores in _scores(model, method, study)]
        return rows


def _scores(model: LinearSEM, method: Callable[..., Any], study: list[Any]) -> list[dict[str, Any]]:
    try:
        result = method(study)
    except ValueError as refusal:
        return [{"kind": kind, "refused": str(refusal)} for kind in ("edge", "confounder")]
    score = model.score(result)
    tallies = {"edge": score.edges, "confounder": score.confounders}
    return [
        {"kind": k, **asdict(t), "perfect": float(t.perfect), "refused": None} for k, t in tallies.items()
    ]


def _labelled(given: Any, what: str) -> dict[Any, Any]:
    if isinstance(given, Mapping):
        if not given:
            raise ValueError(f"A study needs at least one {what}.")
        return dict(given)
    if what == "model" and not (isinstance(given, LinearSEM) or callable(given)):
        return _labelled({f"model {k}": model for k, model in enumerate(given, start=1)}, what)
    return {what: given}


def _sizes(sizes: Any) -> list[float]:
    listed = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if not listed or not all(n == np.inf or (n >= 1 and n % 1 == 0) for n in listed):
        raise ValueError(f"`sizes` are whole numbers of rows from 1, or infinity; got {sizes!r}.")
    return list(dict.fromkeys(n if n == np.inf else int(n) for n in listed))


def _methods(methods: Any) -> dict[Any, Callable[..., Any]]:
    if not isinstance(methods, Mapping):
        methods = {name: {"method": name} for name in ([methods] if isinstance(methods, str) else methods)}
    given = _labelled(methods, "method")
    return {label: how if callable(how) else partial(discover, **how) for label, how in given.items()}
