"""Results with a posterior that is written by hand, so that what they must say is known."""

from dataclasses import replace

import numpy as np

import latentcd as lcd
from latentcd.estimators.estimate import Flaws, Posterior, Target


def with_posterior(result, *, flaws=None, **parts):
    """`result` as if the likelihood had been sure of it and found no flaw, but for the `parts` given."""
    estimate, design, count = result.estimate, result.setup.design, len(result.variables)
    edges, pairs = estimate.edges.found, estimate.confounders.found
    none = Flaws(0.0, np.zeros(count), 0.0, 0.0, np.ones(len(design.free)), np.zeros(count), np.ones(count))
    posterior = Posterior(
        linked=1.0 * (edges | edges.T | pairs),
        edges_by_design=np.ones((count, count), bool),
        pairs_by_design=np.ones((count, count), bool),
        targets=[Target(k, i, True, 2.0, 0.1, 1e-9, True) for k, i in np.argwhere(~design.free).tolist()],
        flaws=replace(none, **flaws or {}),
        alternatives=[],
        loadings=np.zeros((count, 0)),
        loading_errors=np.zeros((count, 0)),
    )
    evidence = {"probability": (1.0 * edges, 1.0 * pairs)}
    return replace(
        result,
        setup=replace(result.setup, method="joint"),
        estimate=replace(estimate, posterior=replace(posterior, **parts), evidence=evidence),
        details=result.details.stored(),
    )


def exact_result(model, n=1000):
    """`model` as `iv` finds it from exact moments of a passive experiment and a shift of each variable."""
    design = [{}, *({"shifted": [name]} for name in model.variables)]
    return lcd.discover(model.run_exact(design, n), method="iv")
