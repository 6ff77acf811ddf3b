"""Errors against sample size, for the three estimators and three other methods.

    python benchmarks/accuracy.py [--runs 20] [--figure docs/img/accuracy.png]

Each study has a passive experiment and one per randomized variable. An error is a false or a missed edge or
confounded pair; a reversed edge is both, and an undetermined truth is missed.
"""

import argparse
import contextlib
import io
import time

import gies
import numpy as np
import pandas as pd
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge
from matplotlib.figure import Figure
from scipy import stats

import latentcd as lcd

VARIABLES = 8
ROWS = (15, 30, 100, 300, 1000)
ALPHA = 0.05
RESAMPLES = 100
# A randomized target also gets this mean, without which a linear test cannot see its context variable.
OFFSET = 1.5
# name: (confounded pairs, randomized variables)
SETTINGS = {
    "4 confounded pairs": (4, VARIABLES),
    "no confounders": (0, VARIABLES),
    "no confounders, 2 of 8 randomized": (0, 2),
}


def simulate(model, targets, rows, rng):
    """The passive table, then one for each of the first `targets` variables."""
    effects = np.linalg.inv(np.eye(len(model.B)) - model.B)
    tables = [model.sample(rows, rng=rng).data.to_numpy()]
    for i, name in enumerate(model.variables[:targets]):
        tables.append(model.sample(rows, randomized=name, rng=rng).data.to_numpy() + OFFSET * effects[:, i])
    return tables


def ours(method):
    def run(tables):
        study = [lcd.Experiment(table, randomized=[k - 1] if k else []) for k, table in enumerate(tables)]
        result = lcd.discover(study, method=method)
        edges, pairs = np.zeros((2, VARIABLES, VARIABLES), bool)
        edges[result.edges.effect.tolist(), result.edges.cause.tolist()] = True
        pairs[result.confounders.var1.tolist(), result.confounders.var2.tolist()] = True
        return edges, pairs | pairs.T

    return run


def plain_llc(tables, kind="randomized"):
    """LLC with no penalty: B from the total effects, Ω from the passive rows, bootstrap z tests, FDR 5%.

    A total effect is a slope on the randomized target, or a ratio of changes in mean for the other kinds.
    """

    def estimate(tables):
        passive, *others = tables
        if kind == "randomized":
            responses = np.array([np.cov(table.T)[i] for i, table in enumerate(others)]).T
        else:
            responses = np.array([table.mean(0) - passive.mean(0) for table in others]).T
        inverse = np.linalg.inv(responses / responses.diagonal())
        W = inverse / inverse.diagonal()[:, None]
        return np.array([-W, W @ np.cov(passive.T) @ W.T])

    def significant(z, tested):
        found = np.zeros_like(tested)
        found[tested] = stats.false_discovery_control(2 * stats.norm.sf(abs(z[tested]))) <= ALPHA
        return found

    rng, apart = np.random.default_rng(0), ~np.eye(len(tables) - 1, dtype=bool)
    draws = [estimate([rng.choice(table, len(table)) for table in tables]) for _ in range(RESAMPLES)]
    edges, pairs = estimate(tables) / np.where(apart, np.std(draws, 0), 1)
    pairs = significant(pairs, np.triu(apart))
    return significant(edges, apart), pairs | pairs.T


def gies_graph(tables):
    """``[effect, cause]``, both ways for an undirected edge, by the defaults: BIC, all phases, iterated."""
    graph, _ = gies.fit_bic(tables, [[], *([k] for k in range(len(tables) - 1))])
    return graph.T != 0


def greedy_search(tables):
    """The directed edges of GIES. It reports no confounders."""
    graph = gies_graph(tables)
    return graph & ~graph.T, np.zeros_like(graph)


def fci_with_contexts(tables):
    """FCI on the pooled rows, with an uncaused indicator per intervention; Fisher's z at 1%."""
    contexts = np.repeat(np.eye(len(tables))[:, 1:], [len(table) for table in tables], axis=0)
    data = np.hstack([np.vstack(tables), contexts])
    knowledge = BackgroundKnowledge()
    for column in range(data.shape[1]):
        knowledge.add_node_to_tier(GraphNode(f"X{column + 1}"), int(column < VARIABLES))
    with contextlib.redirect_stdout(io.StringIO()):
        graph, _ = fci(data, alpha=0.01, background_knowledge=knowledge, show_progress=False)
    # marks[j, i] is the mark at j on the edge between i and j: 1 is an arrowhead.
    arrow = graph.graph[:VARIABLES, :VARIABLES] == 1
    return arrow & ~arrow.T, arrow & arrow.T


METHODS = {
    "joint": ours("auto"),
    "iv": ours("iv"),
    "paths": ours("paths"),
    "plain LLC": plain_llc,
    "GIES": greedy_search,
    "FCI with contexts": fci_with_contexts,
}
NEED_EVERY_TARGET = ("paths", "plain LLC")


def measure(runs):
    for setting, (confounders, targets) in SETTINGS.items():
        for run in range(runs):
            rng = np.random.default_rng(run)
            model = lcd.LinearSEM.random(VARIABLES, degree=3, confounders=confounders, rng=rng)
            for rows in ROWS:
                tables = simulate(model, targets, rows, rng)
                for name, method in METHODS.items():
                    if targets < VARIABLES and name in NEED_EVERY_TARGET:
                        continue
                    started = time.process_time()
                    edges, pairs = method(tables)
                    yield {
                        "setting": setting,
                        "method": name,
                        "rows": rows,
                        "errors": (edges != (model.B != 0)).sum()
                        + np.triu(pairs != (model.omega != 0), 1).sum(),
                        "seconds": time.process_time() - started,
                    }


def draw(errors, path):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(SETTINGS), sharey=True)
    for panel, setting in zip(panels, SETTINGS, strict=True):
        for name, line in errors.loc[setting].iterrows():
            at = list(METHODS).index(name)
            style = {"color": f"C{at}", "marker": "osD^vx"[at], "ms": 4, "ls": "-" if at < 3 else "--"}
            panel.plot(line.index, line, label=name, lw=2.5 if name == "joint" else 1.3, **style)
        panel.set(title=setting, xscale="log", xlabel="rows per experiment")
        panel.set_xticks(ROWS, map(str, ROWS))
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="false or missed edges and pairs", ylim=0)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=20, help="random models per setting")
    parser.add_argument("--figure", help="where to save the figure")
    arguments = parser.parse_args()
    table = pd.DataFrame(measure(arguments.runs))
    errors = table.pivot_table("errors", ["setting", "method"], "rows", sort=False)
    print(errors.round(1).to_string(), "\n\nMedian seconds per fit")
    print(table.groupby("method", sort=False).seconds.median().round(3).to_string())
    if arguments.figure:
        draw(errors, arguments.figure)
