"""Every check changes its verdict when a fault is put into the thing that it names."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

import latentcd as lcd
from latentcd.independence import KnowledgeGraph
from latentcd.theorems import _graphs, checks, independence_algorithms, independence_strategies

CACHES = (_graphs.separations, independence_algorithms._pooling_errors, independence_strategies._solved)


def reading(**forced):
    """The printed algorithm, with one step read in one way whatever the check asks for."""
    return lambda run: lambda correlations, **asked: run(correlations, **asked | forced)


def unit_variances(compare):
    """Algorithm 5.3.5 that takes every variable to have variance 1."""

    def faulty(observed, *graph):
        observed = observed.copy()
        observed[np.diag_indices(len(observed))] = 1
        return compare(observed, *graph)

    return faulty


def other_example(model):
    """The worked example with x5 -> x6 turned into x4 -> x6, for which no printed formula is meant."""
    edges = {(cause, effect): size for cause, effect, size in model().edges.to_numpy()}
    edges["x4", "x6"] = edges.pop(("x5", "x6"))
    pairs = {(a, b): size for a, b, size in model().confounders[["var1", "var2", "covariance"]].to_numpy()}
    return lambda: lcd.LinearSEM(edges, pairs, variables=model().variables)


# name: what is replaced, its replacement as a function of the original, and the checks that must notice
FAULTS = {
    "a plan lacks its last experiment": (
        "designs.fixed:groups_of",
        lambda groups: lambda design: groups(design[:-1]),
        "single-structural multiple-structural all-but-one codes-floor codes-ceiling open-question "
        "limited-sets limited-sets-corrected",
    ),
    "a plan of instruments lacks a target": (
        "designs.fixed:packed",
        lambda packed: lambda targets, cap: packed(targets[: max(len(targets) - 1, 1)], cap),
        "single-parametric one-parametric limited-parametric",
    ),
    "the paths between a pair are ignored": (
        "estimators.thesis.estimator:find_edges",
        lambda find: lambda responses, *rest: find(replace(responses, cut=responses.passive), *rest),
        "paths-edges paths-multiple instruments-paths six-sets-edges linear-single-edges "
        "linear-multiple-edges linear-single-instruments",
    ),
    "paths are not weighted by their top variables": (
        "estimators.thesis.latents:compare_tiers",
        unit_variances,
        "paths-confounders linear-single-confounders-corrected linear-multiple-confounders "
        "linear-shortest-plans linear-all-instruments",
    ),
    "pairs are not taken tier by tier": (
        "estimators.thesis.estimator:find_latents",
        lambda find: lambda *given: replace(steps := find(*given), sequence=steps.sequence[::-1, ::-1]),
        "paths-confounders",
    ),
    "interventions do nothing": (
        "simulation.model:LinearSEM.run_exact",
        lambda run: lambda model, design: run(model, [{} for _ in design]),
        "linear-single-necessary linear-single-confounders linear-pair-conditions "
        "linear-all-instruments-necessary six-sets-confounders",
    ),
    "step 4 skips paths of two edges": (
        "theorems._printed:observed_structure",
        reading(fewest_edges=3),
        "paths-longer-than-two paths-pearson instruments-marginal",
    ),
    "every path is tested": ("theorems._printed:observed_structure", reading(once=False), "paths-retested"),
    "the order is not closed": (
        "theorems._printed:observed_structure",
        reading(transitive=False),
        "paths-multiple-order",
    ),
    "back doors are left out": (
        "theorems._printed:observed_structure",
        reading(back_doors=False),
        "instruments-active-paths",
    ),
    "the printed algorithm ignores the tiers": (
        "theorems._printed:tiers",
        lambda tiers: lambda graph: -tiers(graph),
        "paths-no-variances",
    ),
    "the example has another edge": (
        "theorems.linear_algorithms:thesis_model",
        other_example,
        "worked-example worked-example-corrected",
    ),
    "a printed design lacks a set": (
        "theorems.printed_designs:TABLE",
        lambda table: [(n, sets[1:]) for n, sets in table],
        "printed-sets",
    ),
    "the Cantor rule repeats a set": (
        "theorems.printed_designs:cantor_design",
        lambda design: lambda n: design(n)[[0, *range(n.bit_length() - 1)]],
        "cantor-sets",
    ),
    "one design for seven has a smaller set": (
        "theorems.printed_designs:SEVEN",
        lambda designs: (designs[0], [{1, 2}, *designs[1][1:]]),
        "seven-differ",
    ),
    "confounders open no path": (
        "theorems._graphs:with_roots",
        lambda grow: lambda graph, roots: grow(graph, [root for root in roots if len(root) == 1]),
        "single-structural-confounded parametric-confounded inducing-paths inducing-paths-corrected",
    ),
    "classes are not weighted by their size": (
        "theorems.independence_bounds:information_gain",
        lambda _: lambda sizes: float(np.log2(sizes.sum()) - np.log2(sizes).mean()),
        "information-gains information-gains-corrected",
    ),
    "OPTINTER picks one target": (
        "theorems.independence_strategies:optinter",
        lambda pick: lambda graph, **options: pick(graph, **options)[:1],
        "optinter",
    ),
    "a campaign picks one target": (
        "independence.campaign:optinter",
        lambda pick: lambda *given, **options: pick(*given, **options)[:1],
        "adaptive-optinter mixed-multiple",
    ),
    "the colouring lacks an experiment": (
        "theorems.independence_strategies:colouring",
        lambda colour: lambda graph: colour(graph)[:-1],
        "colouring",
    ),
    "in the game an experiment shows the whole graph": (
        "independence.game:outcomes",
        lambda outcomes: lambda *given: np.arange(len(outcomes(*given))),
        "adaptive-worst-case game-values mixed-single-value",
    ),
    "settled variables are drawn too": (
        "theorems.independence_strategies:single_candidates",
        lambda _: lambda graph, used: np.flatnonzero(~used),
        "mixed-single-corrected",
    ),
    "settled variables are not drawn": (
        "theorems.independence_strategies:unused",
        lambda _: independence_strategies.unsettled,
        "mixed-single",
    ),
    "combining forgets the edges' directions": (
        "independence.discovery:combine",
        lambda combine: (
            lambda *given: replace(
                done := combine(*given),
                graph=KnowledgeGraph(
                    done.graph.variables, done.graph.arrow | done.graph.arrow.T, done.graph.gap
                ),
            )
        ),
        "combine-parametric combine-structural combine-online",
    ),
    "GES finds no edge": (
        "independence.search:_ges",
        lambda ges: lambda recorder: tuple(np.zeros_like(part) for part in ges(recorder)),
        "searches",
    ),
    "PC finds no edge": (
        "independence.search:_pc",
        lambda pc: lambda recorder: np.zeros_like(pc(recorder)),
        "searches",
    ),
    "the printed rule keeps the edges into targets": (
        "theorems.independence_algorithms:manipulated",
        lambda _: lambda graph, targets: graph,
        "pooling",
    ),
    "everything is pooled": (
        "independence.pooling:Pooling.poolable",
        lambda _: lambda self, members, *test: members,
        "pooling-corrected",
    ),
}
CASES = [(fault, name) for fault, (_, _, names) in FAULTS.items() for name in names.split()]
RUN = {check.name for check in checks() if check.expected != "not checked"}


@pytest.fixture
def _no_caches():
    for cached in CACHES:
        cached.cache_clear()
    yield
    for cached in CACHES:
        cached.cache_clear()


def test_every_check_has_a_fault():
    assert {name for _, name in CASES} >= RUN


@pytest.mark.usefixtures("_no_caches")
@pytest.mark.parametrize(("fault", "name"), [case for case in CASES if case[1] in RUN])
def test_the_check_notices(monkeypatch, fault, name):
    place, spoil, _ = FAULTS[fault]
    module, path = place.split(":")
    owner, (*classes, attribute) = import_module(f"latentcd.{module}"), path.split(".")
    for inner in classes:
        owner = getattr(owner, inner)
    monkeypatch.setattr(owner, attribute, spoil(getattr(owner, attribute)))
    (outcome,) = lcd.validate(name).outcomes
    assert outcome.verdict not in (outcome.expected, "error"), outcome.evidence
