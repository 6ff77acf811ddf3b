"""A screen's result cut out of a square one, so that the two must agree on all that they share."""

from dataclasses import replace

import numpy as np

from latentcd.estimators.estimate import NUMBERS, Estimate, Tests
from latentcd.estimators.screen.findings import Readouts, Responses, ScreenFit
from latentcd.results.screen import screen_result
from latentcd.study.design import Design
from latentcd.study.screen import Screen


def as_screen(result, count):
    """`result`, which has a posterior, with all but its first `count` variables as readouts."""
    estimate, posterior, setup = result.estimate, result.estimate.posterior, result.setup
    top, below = np.s_[:count, :count], np.s_[count:, :count]
    edges, pairs = estimate.evidence["probability"]
    reference = result.details.reference
    baseline = reference.baselines[0]

    def cut(tests, at):
        return Tests(**{name: getattr(tests, name)[at] for name in ("status", "blame", "q_value", *NUMBERS)})

    flaws = {name: getattr(posterior.flaws, name)[:count] for name in ("response", "noise", "reliability")}
    among = replace(
        posterior,
        **{name: getattr(posterior, name)[top] for name in ("linked", "edges_by_design", "pairs_by_design")},
        targets=[target for target in posterior.targets if target.variable < count],
        flaws=replace(posterior.flaws, **flaws),
        loadings=posterior.loadings[:count],
        loading_errors=posterior.loading_errors[:count],
    )
    readouts = Readouts(
        edges=cut(estimate.edges, below),
        confounders=cut(estimate.confounders, below),
        totals=cut(result.totals, below),
        edge_probability=edges[below],
        pair_probability=pairs[below],
        **{
            name: getattr(posterior, name)[below] for name in ("linked", "edges_by_design", "pairs_by_design")
        },
        variances=estimate.variances[count:],
        mean=baseline.mean[count:],
        mean_variance=np.diag(baseline.mean_covariance)[count:],
        covariance=result.details.covariances[below],
        reliability=posterior.flaws.reliability[count:],
        targets=[replace(t, variable=t.variable - count) for t in posterior.targets if t.variable >= count],
    )
    fit = ScreenFit(
        Estimate(
            cut(estimate.edges, top),
            cut(estimate.confounders, top),
            estimate.variances[:count],
            evidence={"probability": (edges[top], pairs[top])},
            posterior=among,
        ),
        cut(result.totals, top),
        baseline.mean[:count],
        np.diag(baseline.mean_covariance)[:count],
        readouts if count < len(edges) else None,
        Responses(
            *map(np.array, ([2, 1, 1], [1, 0, len(edges) - 1], [1.0, 0.5, -2.0], [0.1] * 3, [1e-4] * 3))
        ),
    )
    whole, numbers = setup.design, np.arange(len(setup.labels.experiments))
    masks = (mask[:, :count] for mask in (whole.randomized, whole.clamped, whole.shifted))
    design = Design(*masks, tuple(mask[:, :count] for mask in whole.instruments), whole.has_means)
    screen = Screen(
        design=design,
        origin=reference.origin,
        scale=setup.scale,
        changes=np.zeros((len(numbers), len(edges))),
        sizes=np.array([sample.used for sample in setup.labels.experiments], float),
        experiment=numbers,
        named=design.displaced,
        covariance=result.details.covariances[:, :count],
        df=baseline.df,
        recorded=None,
        noise=np.full(len(edges), np.nan),
        perturbation=numbers,
    )
    labels = replace(setup.labels, variables=result.variables[:count])
    setup = replace(
        setup, labels=labels, design=design, scale=setup.scale[:count], method="screen", readouts=()
    )
    return screen_result(setup, screen, fit, result.variables[count:])
