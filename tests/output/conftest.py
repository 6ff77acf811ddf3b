from itertools import pairwise

import numpy as np
import pytest
from posteriors import exact_result, with_posterior

import latentcd as lcd
from latentcd.estimators.estimate import Alternative, Status, Target

AWKWARD = [
    "0", "HLA-A", "p44/42", "a b", "node", "in", "<b>", "=1+1", "$x_$", "αβγ", 7,
    "graph", 'say "x"', "end\\", "a&amp;b",
]  # fmt: skip


@pytest.fixture(scope="session")
def awkward():
    """A chain through awkward names. The first pair has both an edge and a confounder."""
    edges = {pair: 0.5 * (-1) ** k for k, pair in enumerate(pairwise(AWKWARD))}
    model = lcd.LinearSEM(edges, {("0", "HLA-A"): 0.3, ("<b>", "$x_$"): -0.4})
    return lcd.discover(model.run_exact([{}, *({"randomized": [name]} for name in AWKWARD)]), method="iv")


@pytest.fixture(scope="session")
def partial():
    """x is randomized, and m and y never are: much is undetermined."""
    model = lcd.LinearSEM({("x", "m"): 0.7, ("m", "y"): 0.6})
    knowledge = lcd.Knowledge(tiers=["x", "m", "y"])
    return lcd.discover([model.sample(300, randomized="x", rng=0)], knowledge=knowledge)


@pytest.fixture(scope="session")
def flawed():
    """Every flaw at once, on the variables a to g, of which "<g>" looks like markup.

    Experiment k + 2 shifts variable k. A factor reaches d, e and f. The edge b -> c and the pair a <-> c rest
    on sparsity, and c and "<g>" are linked in a way that is undetermined.
    """
    names, loadings = [*"abcdef", "<g>"], np.array([0, 0, 0, 0.8, 0.6, -0.7, 0])
    omega = np.eye(7) + np.outer(loadings, loadings)
    omega[[0, 1, 0, 2], [1, 0, 2, 0]] = -0.3, -0.3, 0.4, 0.4
    edges = lcd.LinearSEM({("a", "b"): 3.0, ("b", "c"): -0.5, ("a", "d"): 0.7}, variables=names).B
    result = exact_result(lcd.LinearSEM.from_matrices(edges, omega, variables=names))
    scale, by_design = result.setup.scale, np.ones((2, 7, 7), bool)
    by_design[0, 2, 1] = by_design[1, 0, 2] = by_design[1, 2, 0] = False
    targets = [Target(k + 1, k, True, 2 / scale[k], 0.1 / scale[k], 1e-9, True) for k in range(7)]
    targets[4] = Target(5, 4, True, 0.01, 0.1, 0.9, False)
    targets[5] = Target(6, 5, True, 1.5, 0.2, 1e-6, True, masked=True)
    result = with_posterior(
        result,
        edges_by_design=by_design[0],
        pairs_by_design=by_design[1],
        targets=[*targets, Target(1, 3, False, -0.9 / scale[3], 0.1 / scale[3], 1e-5, True)],
        alternatives=[Alternative(0, 1, 0), Alternative(0, 2, 2, experiment=1)],
        loadings=(loadings / scale)[:, None],
        loading_errors=(0.05 * (loadings != 0) / scale)[:, None],
        flaws={
            "batch": 0.12,
            "response": np.array([0.1, -0.45, 0, 0.3, 0, 0, 0]),
            "slopes": 0.15,
            "covariances": 0.08,
            "scales": np.array([1, 1, 1.6, 1, 1, 1, 1, 1]),
            "noise": np.array([0, 0.25, 0, 0, 0, 0, 0]),
            "reliability": np.array([1, 0.75, 1, 1, 1, 1, np.nan]),
        },
    )
    estimate, both = result.estimate, ([2, 6], [6, 2])
    estimate.edges.status[both] = estimate.confounders.status[both] = Status.AMBIGUOUS
    estimate.posterior.linked[both] = 0.99
    estimate.evidence["probability"][0][both] = 0.5, 0.2
    estimate.evidence["probability"][1][both] = 0.3
    return result
