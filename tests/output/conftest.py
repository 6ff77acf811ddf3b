from itertools import pairwise

import pytest

import latentcd as lcd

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
