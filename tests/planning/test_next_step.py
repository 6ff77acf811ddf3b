from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import latentcd as lcd
from latentcd.estimators.estimate import Estimate, Status, Target, Tests
from latentcd.study.experiment import KINDS


def follow(model, most, **options):
    study = [model.exact()]
    while (step := (result := lcd.discover(study, method="iv")).next_experiment(**options)) is not None:
        study += model.run_exact([step])
        assert len(study) - 1 <= most
    return result


@pytest.mark.parametrize(
    ("n", "kind", "cap"),
    [*((4, kind, None) for kind in KINDS), (2, None, None), (6, None, 2), (11, None, None)],
)
def test_following_it_settles_everything_within_the_fixed_plans_length(n, kind, cap):
    model = lcd.LinearSEM.random(n, rng=n)
    result = follow(model, len(lcd.plan(n, kind or "randomized", cap)), kind=kind, max_targets=cap)
    assert result.undetermined.empty
    assert model.score(result).perfect


def test_it_stops_when_only_what_is_off_limits_is_left():
    assert not follow(lcd.LinearSEM.random(4, rng=1), 3, off_limits="x2").undetermined.empty


def test_it_keeps_to_the_kind_that_the_study_uses():
    model = lcd.LinearSEM({("a", "b"): 0.5}, variables=list("abc"))
    step = lcd.discover(model.run_exact([{}, {"clamped": "a"}, {"clamped": "b"}])).next_experiment()
    assert (step.roles, step.remaining, step.repeats) == ({"clamped": ("c",)}, 1, None)
    assert str(step).startswith("Clamp 'c'.")


def test_it_repeats_the_experiment_whose_instrument_was_too_weak():
    model = lcd.LinearSEM({("a", "b"): 0.5}, {("a", "b"): 0.5})
    design = [{"instruments": {"w": "b"}}, {"instruments": {"z": {"a": 0.02}}}]
    result = lcd.discover(model.run_exact(design, n=200), method="iv", knowledge=lcd.Knowledge(acyclic=False))
    step = result.next_experiment()
    assert (step.repeats, step.instruments) == (1, {"z": ("a",)})
    assert result.next_experiment(off_limits="a") is None


def as_if_joint(design, *, ambiguous=(), by_sparsity=(), targets=()):
    """A result on a to e in which the likelihood reported just these links, given by position."""
    result = lcd.discover(lcd.LinearSEM(variables=list("abcde")).run_exact(design), method="iv")
    edges, pairs = np.full((2, 5, 5), Status.NOT_DETECTED)
    for i, j in ambiguous:
        edges[[i, j], [j, i]] = pairs[[i, j], [j, i]] = Status.AMBIGUOUS
    for cause, effect in by_sparsity:
        edges[effect, cause] = Status.FOUND
    nothing = np.zeros((5, 5), bool)
    posterior = SimpleNamespace(edges_by_design=nothing, pairs_by_design=nothing, targets=list(targets))
    estimate = Estimate(Tests.blank(edges), Tests.blank(pairs), np.ones(5), posterior=posterior)
    return replace(result, estimate=estimate)


PARTIAL = [{}, {"shifted": "a"}]
COMPLETE = [{}, *({"shifted": name} for name in "abcde")]


def test_links_of_unknown_kind_come_before_findings_that_rest_on_sparsity():
    sparse = [(1, 2), (2, 3), (0, 2)]
    step = as_if_joint(PARTIAL, by_sparsity=sparse).next_experiment()
    assert (step.shifted, step.remaining) == (("c",), 4)
    assert "3 findings that only sparsity supports" in step.reason
    step = as_if_joint(PARTIAL, by_sparsity=sparse, ambiguous=[(3, 4)]).next_experiment()
    assert step.shifted == ("d",)
    assert "1 link of undetermined kind and 1 finding" in step.reason


def test_with_nothing_in_doubt_it_goes_on_until_the_design_is_complete():
    assert as_if_joint(PARTIAL).next_experiment().remaining == 4
    assert as_if_joint(COMPLETE).next_experiment() is None


@pytest.mark.parametrize(("found", "masked"), [(False, False), (True, True)])
def test_a_failed_or_masked_intervention_counts_as_not_done(found, masked):
    target = Target(3, 2, True, 0.0, 1.0, 0.5, found, masked)
    step = as_if_joint(COMPLETE, targets=[target]).next_experiment()
    assert (step.shifted, step.remaining, step.repeats) == (("c",), 1, None)
    assert "on 'c' failed" in step.reason


def test_an_experiment_with_unknown_targets_is_no_intervention_and_no_baseline():
    unknown, hit = {"shifted": lcd.UNKNOWN}, Target(5, 4, False, 2.0, 0.1, 0.0, True)
    assert as_if_joint([*COMPLETE[:5], unknown], targets=[hit]).next_experiment().shifted == ("e",)
    assert as_if_joint([unknown, *COMPLETE[1:]]).next_experiment().targets == ()


def test_a_repeat_is_proposed_only_where_more_rows_can_tell_the_kind():
    assert as_if_joint(COMPLETE, ambiguous=[(3, 4)]).next_experiment().repeats in (4, 5)
    assert as_if_joint(COMPLETE[:4], ambiguous=[(3, 4)]).next_experiment(off_limits=["d", "e"]) is None


def test_it_says_when_its_plan_leaves_an_input_free():
    model = lcd.LinearSEM({("drug", "y"): 0.5, ("y", "w"): 0.5})
    assert "has set 'drug'" in lcd.discover(model.exact(randomized="drug")).next_experiment().reason
    assert "has set" not in lcd.discover(model.exact()).next_experiment().reason
