import pytest

import latentcd as lcd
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
