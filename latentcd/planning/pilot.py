"""A pilot's result as a model and a design to simulate, in standard deviations of each variable."""

import numpy as np

from ..arrays import Floats
from ..estimators.identification import find_inputs
from ..results.details import Details
from ..results.result import Result
from ..simulation.model import LinearSEM
from ..study.experiment import UNKNOWN
from ..study.intervention import Intervention
from ..study.names import listed

# Dropping undetected pairs can leave no valid correlation matrix; it is shrunk to this least eigenvalue.
LEAST_ROOT = 0.01


def pilot_model(result: Result) -> LinearSEM:
    """The edges and confounders that were found, and nothing else: no link of unknown kind, and no flaw."""
    estimate, names = result.estimate, result.variables
    # An input has no equation. Where a new design leaves it free, it varies as much as it was made to.
    variances = np.where(find_inputs(result.setup.design), 1, estimate.variances)
    if (unknown := ~(variances > 0)).any():
        raise ValueError(
            f"The pilot leaves the causes of {listed(names[i] for i in np.flatnonzero(unknown))} open, "
            "so it gives no model to simulate. Add knowledge to it, or state a guessed `LinearSEM`."
        )
    spread = np.outer(*[np.sqrt(variances)] * 2)
    correlation = np.where(estimate.confounders.found, estimate.confounders.estimate, 0) / spread
    correlation *= (1 - LEAST_ROOT) / max(-np.linalg.eigvalsh(correlation)[0], 1 - LEAST_ROOT)
    B = np.where(estimate.edges.found, estimate.edges.estimate, 0)
    return LinearSEM.from_matrices(B, (correlation + np.eye(len(B))) * spread, variables=names)


def pilot_design(result: Result, B: Floats) -> list[Intervention]:
    """The pilot's experiments, each intervention with the size that it was seen to have."""
    if not isinstance(result.details, Details):
        which = "A screen's result" if result.method == "screen" else "A saved result"
        raise ValueError(f"{which} does not keep the sizes of its interventions. Give a `design`.")
    study, names, n = result.details.sources.study, result.variables, len(B)
    design, system, posterior = study.design, np.eye(n) - B, result.estimate.posterior
    means = np.array([block.mean[:n] for block in study.blocks])
    usual = design.free & ~design.pushed & (design.compared & ~design.unknown)[:, None]
    intercepts = (means @ system.T * usual).sum(0) / np.maximum(usual.sum(0), 1)
    means -= np.linalg.solve(system, intercepts)

    shifts, unnamed = means @ system.T, np.zeros_like(design.free)
    for target in posterior.targets if posterior else []:
        at = target.experiment, target.variable
        unnamed[at] = design.unknown[at[0]] and target.found and not target.named and design.free[at]
        if unnamed[at] or design.shifted[at]:
            shifts[at] = target.estimate

    def sized(targets: Floats, sizes: Floats) -> dict[object, float]:
        return {names[i]: sizes[i] for i in np.flatnonzero(targets)}

    steps = []
    for k, (block, number) in enumerate(zip(study.blocks, study.numbers, strict=True)):
        sample = result.setup.labels.experiments[number]
        covariance, own = block.scatter() / block.weight, slice(n + study.n_controls, None)
        spread = np.sqrt(np.diag(covariance))
        slopes = np.linalg.solve(covariance[own, own], covariance[own, :n] @ system.T) * spread[own, None]
        step = Intervention(
            randomized=sized(design.randomized[k], spread),
            clamped=sized(design.clamped[k], means[k]),
            shifted=UNKNOWN if design.unknown[k] else sized(design.shifted[k], shifts[k]),
            unnamed=sized(unnamed[k], shifts[k]),
            instruments=dict(zip(sample.instruments, map(sized, design.instruments[k], slopes), strict=True)),
            instrument_correlation=covariance[own, own] / np.outer(spread[own], spread[own]),
        )
        steps.append(step)
    return steps
