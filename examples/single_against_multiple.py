"""Do multiple interventions resolve more pairs correctly than single ones? Chapter 7 of the thesis, rerun.

Each random graph is searched with single and with multiple interventions, on linear and on binary data, with
100, 1,000 and 10,000 rows per experiment. A pair counts if its edge, or its lack of one, is exactly right.
The default takes a few minutes; --quick only shows that it runs.
"""

import argparse
from functools import partial
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd

import latentcd as lcd

# The thesis ran the mixed strategies with its online algorithm. It also reports an earlier study of the fixed
# strategies with its posthoc algorithm. "pooled" is this package's default.
PROCEDURES = [("mixed", "online"), ("fixed", "posthoc"), ("mixed", "pooled"), ("fixed", "pooled")]
ALPHA = 0.05


class BinaryNetwork:
    """Binary variables on the graph of `model`, with uniformly drawn conditional probabilities."""

    def __init__(self, model, rng):
        self.variables, self.parents = model.variables, model.B != 0
        self.order = list(nx.topological_sort(nx.DiGraph(self.parents.T)))
        self.chances = [rng.random(2 ** row.sum()) for row in self.parents]

    def sample(self, rows, *, randomized, rng):
        values = np.zeros((rows, len(self.variables)), int)
        for v in self.order:
            state = values[:, self.parents[v]] @ 2 ** np.arange(self.parents[v].sum())
            chance = 0.5 if self.variables[v] in randomized else self.chances[v][state]
            values[:, v] = rng.random(rows) < chance
        return lcd.Experiment(pd.DataFrame(values, columns=self.variables), randomized=randomized)


def search(system, rows, strategy, interventions, rng, **options):
    """The knowledge graph that one sequence of experiments ends on, and its length."""
    perform = partial(system.sample, rows, rng=rng)
    if strategy == "mixed":
        campaign = lcd.independence.Campaign(system.variables, f"mixed-{interventions}", rng=rng, **options)
        return campaign.run(perform).graph, len(campaign.experiments)
    plan = lcd.plan(system.variables, confounders=False, max_targets=1 if interventions == "single" else None)
    study = [perform(randomized=targets) for targets in plan.targets]
    return lcd.independence.discover(study, check_confounders=False, **options).graph, len(study)


def one_graph(seed, n, sizes, method):
    rng = np.random.default_rng(seed)
    # A uniformly drawn DAG has an edge at a little over half of its pairs.
    model = lcd.LinearSEM.random(n, degree=(n - 1) / 2, confounders=0, effects=(0.5, 1.5), rng=rng)
    systems = {"linear": model, "binary": BinaryNetwork(model, rng)}
    for (strategy, combine), data, rows, interventions in product(
        PROCEDURES, systems, sizes, ("single", "multiple")
    ):
        graph, length = search(
            systems[data], rows, strategy, interventions, rng, search=method, combine=combine, alpha=ALPHA
        )
        wrong = (graph.directed != (model.B != 0)) | graph.unknown
        right = 100 * (1 - (wrong | wrong.T).sum() / (n * (n - 1)))
        yield seed, f"{strategy}, {combine}", data, rows, interventions, right, length


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variables", type=int, default=7)
    parser.add_argument("--graphs", type=int, default=100)
    parser.add_argument("--search", choices=["pc", "cpc", "ges"], default="pc")
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    n, graphs, sizes = (4, 3, [1000]) if args.quick else (args.variables, args.graphs, [100, 1000, 10_000])

    cell = ["procedure", "data", "rows"]
    records = [record for seed in range(graphs) for record in one_graph(seed, n, sizes, args.search)]
    runs = pd.DataFrame(records, columns=["graph", *cell, "interventions", "% right", "experiments"])
    paired = runs.pivot(index=[*cell, "graph"], columns="interventions", values=["% right", "experiments"])
    table = paired.groupby(cell).mean()
    gain = (paired["% right", "multiple"] - paired["% right", "single"]).groupby(cell)
    table["gain", "mean"], table["gain", "+/- 95%"] = gain.mean(), 1.96 * gain.sem()
    print(f"{graphs} graphs on {n} variables. The gain is multiple less single, in points of % right.\n")
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
