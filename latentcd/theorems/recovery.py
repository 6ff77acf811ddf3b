"""The two kinds of evidence on linear models: a design recovers them, or cannot tell two of them apart."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..discovery import discover
from ..simulation import LinearSEM
from .check import Finding

# Exact moments give the truth up to rounding, which long paths magnify.
ROUNDING = 1e-8


def trial_models(sizes: Iterable[int]) -> list[LinearSEM]:
    """For each size a sparse model, and the worst case: a complete graph with every pair confounded."""
    return [
        LinearSEM.random(n, degree=degree, confounders=pairs, rng=[n, degree])
        for n in sizes
        for degree, pairs in ((2, n // 2), (n, n * n))
    ]


def recovers(
    models: list[LinearSEM],
    design: Callable[[tuple[Any, ...]], Iterable[Any]],
    *,
    confounders: bool,
    methods: tuple[Any, ...] = ("paths", "iv"),
) -> Finding:
    """Whether exact moments under ``design(variables)`` give each model's edges, and `confounders`."""
    wrong, error = 0, 0.0
    for model in models:
        study = model.run_exact(design(model.variables))
        scores = [model.score(discover(study, method=method)) for method in methods]
        tallies = [score.edges for score in scores] + [s.confounders for s in scores if confounders]
        wrong += not all(tally.perfect and tally.max_error < ROUNDING for tally in tallies)
        error = max(error, *(tally.max_error for tally in tallies))
    sizes = sorted({len(model.variables) for model in models})
    span = f"{sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else sizes[0]
    return not wrong, (
        f"From exact moments, {' and '.join(methods)} recovered the edges"
        f"{' and confounders' * confounders} of {len(models) - wrong} of {len(models)} models on {span} "
        f"variables (largest error {error:.0e})."
    )


def gap(one: LinearSEM, other: LinearSEM, design: Iterable[Any]) -> float:
    """The largest difference between two models' moments in any experiment; they fix a Gaussian law."""
    steps = list(design)
    pairs = zip(one.run_exact(steps), other.run_exact(steps), strict=True)
    differences = [(a.data.covariance - b.data.covariance, a.data.means - b.data.means) for a, b in pairs]
    return max(float(np.abs(part.to_numpy()).max()) for parts in differences for part in parts)


def alike(one: LinearSEM, other: LinearSEM, smaller: Iterable[Any], further: dict[str, Any]) -> Finding:
    """Whether the `smaller` design cannot tell two models apart, while one `further` experiment can."""
    within, beyond = gap(one, other, smaller), gap(one, other, [further])
    return within < ROUNDING < beyond, (
        f"Their moments differ by {within:.1g} there, and by {beyond:.2g} in the experiment left out."
    )


def both(*findings: Finding) -> Finding:
    """Findings that must all hold."""
    return all(holds for holds, _ in findings), " ".join(evidence for _, evidence in findings)
