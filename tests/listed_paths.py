"""Algorithms 5.3.4 to 5.4.1 with every path written out, from the experiments as the user gave them.

This shares no code with the package, and is only fit for a few variables.
"""

from collections import defaultdict
from itertools import combinations
from math import prod

import networkx as nx
import numpy as np
import pandas as pd


class Moments:
    """One experiment's means, and its regression on all that was set at random."""

    def __init__(self, experiment, names):
        data = experiment.data
        if isinstance(data, pd.DataFrame):
            rows, self.means, covariance = len(data), data.mean(), data.cov()
        else:
            rows, self.means, covariance = data.n, data.means, data.covariance
        self.instruments = {name: name for name in experiment.randomized}
        self.instruments |= {lever: target for lever, (target,) in experiment.instruments.items()}
        self.displaced = [*experiment.clamped, *experiment.shifted]
        self.cut = {*experiment.randomized, *experiment.clamped}
        self.free = set(names) - self.cut - set(self.displaced)
        levers, scatter = list(self.instruments), covariance * (rows - 1)
        inverse = pd.DataFrame(np.linalg.inv(scatter.loc[levers, levers]), levers, levers)
        self.slopes = inverse @ scatter.loc[levers, names]
        self.precision = {lever: 1 / inverse.loc[lever, lever] for lever in levers}
        self.df = rows - 1 - len(levers)
        self.covariance = (scatter.loc[names, names] - scatter.loc[names, levers] @ self.slopes) / self.df


def interventions(moments):
    """For each intervention: its target, all slopes on it, their weight, and the experiment."""
    for one in moments:
        for lever, target in one.instruments.items():
            first = one.slopes.loc[lever, target]
            yield target, one.slopes.loc[lever] / first, one.precision[lever] * first**2, one
        for target in one.displaced:
            (baseline,) = (other for other in moments if not other.instruments and not other.displaced)
            change = one.means - baseline.means
            yield target, change / change[target], 1, one


def manipulated(graph, cut):
    return nx.restricted_view(graph, [], list(graph.in_edges(cut)))


def directed_paths(graph, start, end):
    return [[start]] if start == end else list(nx.all_simple_paths(graph, start, end))


def product(path, coefficients):
    return prod(coefficients[edge] for edge in nx.utils.pairwise(path))


def active_paths(graph, a, b):
    """Each two directed paths into a and b that share their first variable and no other, or none."""
    into = [[path for top in graph for path in directed_paths(graph, top, end)] for end in (a, b)]
    for left in into[0]:
        for right in into[1]:
            if set(left) & set(right) == ({left[0]} if left[0] == right[0] else set()):
                yield left, right


def spell(left, right):
    up = " <- ".join(reversed(left))
    return " -> ".join([up, *right[1:]]) if left[0] == right[0] else f"{up} <-> {' -> '.join(right)}"


def weighted_mean(rows):
    weights, *columns = zip(*rows, strict=True)
    return [np.average(column, weights=weights) for column in columns]


def find_edges(moments, order):
    """``{(cause, effect): (observed, explained)}``, for a transitive `order`."""
    moved, rows, coefficients = list(interventions(moments)), {}, {}
    first_edges = [{} for _ in moved]
    for x, y in sorted(order.edges, key=lambda pair: max(map(len, directed_paths(order, *pair)))):
        comparisons = []
        for (target, slopes, weight, one), first in zip(moved, first_edges, strict=True):
            if target == x and y not in one.cut:
                paths = [p for p in directed_paths(manipulated(order, one.cut), x, y) if len(p) > 2]
                explained = sum(product(path, coefficients | first) for path in paths)
                first[x, y] = slopes[y] - explained
                comparisons += [(weight, slopes[y], explained)] * (y in one.free)
        rows[x, y] = weighted_mean(comparisons)
        coefficients[x, y] = rows[x, y][0] - rows[x, y][1]
    return rows, coefficients


def find_latents(moments, order, coefficients):
    """``{(a, b): (observed, explained)}``, and each pair's contributions by path."""
    tier = {name: t for t, names in enumerate(nx.topological_generations(order)) for name in names}
    rows, contributions, latents = {}, {}, [{} for _ in moments]
    for a, b in sorted(combinations(order, 2), key=lambda pair: sorted(map(tier.get, pair))):
        comparisons, by_path = [], defaultdict(float)
        total = sum(one.df for one in moments if {a, b} <= one.free)
        for one, known in zip(moments, latents, strict=True):
            if {a, b} & one.cut:
                continue
            terms = {}
            for left, right in active_paths(manipulated(order, one.cut), a, b):
                u, v = left[0], right[0]
                if len(left + right) > 2 and not {u, v} & one.cut:
                    top = one.covariance.loc[u, u] if u == v else known[frozenset((u, v))]
                    terms[spell(left, right)] = (
                        top * product(left, coefficients) * product(right, coefficients)
                    )
            known[frozenset((a, b))] = one.covariance.loc[a, b] - sum(terms.values())
            if {a, b} <= one.free:
                comparisons.append((one.df, one.covariance.loc[a, b], sum(terms.values())))
                for path, value in terms.items():
                    by_path[path] += value * one.df / total
        rows[a, b], contributions[a, b] = weighted_mean(comparisons), by_path
    return rows, contributions


def run(study, names, above):
    """The comparisons of both stages, and the contributions, given the relations `above`."""
    order = nx.DiGraph()
    order.add_nodes_from(names)
    order.add_edges_from(above)
    order, moments = nx.transitive_closure(order), [Moments(e, list(names)) for e in study]
    edges, coefficients = find_edges(moments, order)
    return edges, *find_latents(moments, order, coefficients)
