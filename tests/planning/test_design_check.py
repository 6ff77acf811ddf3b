import pytest

import latentcd as lcd

NAMES = ["a", "b", "c"]


def said(design):
    return " ".join(str(lcd.check_design(NAMES, design)).split())


def test_it_says_which_method_will_run_and_what_is_left_to_sparsity():
    assert "method='joint'" in said([{}, {"shifted": "a"}])
    assert "by sparsity only" in said([{}, {"shifted": "a"}])
    assert "sparsity" not in said(lcd.plan(NAMES))
    assert "method='iv', since a single experiment" in said([{"instruments": {"z": "a"}}])
    assert "sparsity" not in said([{"instruments": {"z": "a"}}])


def test_an_experiment_with_unknown_targets_identifies_nothing_by_design():
    shifts, unknown = [{"shifted": name} for name in NAMES], {"shifted": lcd.UNKNOWN}
    assert lcd.check_design(NAMES, [{}, *shifts, unknown]).complete
    assert lcd.check_design(NAMES, [unknown, *shifts]).edges.empty
    study = lcd.LinearSEM(variables=NAMES).run([unknown, *shifts], 5, rng=0)
    assert lcd.plan(NAMES, "shifted", done=study).targets == [[]]
    with pytest.raises(ValueError, match="Every experiment has unknown targets"):
        lcd.check_design(NAMES, [unknown])


@pytest.mark.parametrize("design", [lcd.plan(NAMES), [{"randomized": "a"}], [{}]], ids=len)
def test_discover_takes_the_method_that_was_announced(design):
    study = lcd.LinearSEM({("a", "b"): 0.5, ("b", "c"): 0.5}).run(design, 200, rng=0)
    assert lcd.discover(study).method == lcd.check_design(NAMES, design).method


def test_the_text_names_the_method_of_a_screen():
    checked = lcd.check_design(201, lcd.plan(201, "shifted"))
    assert checked.method == "screen"
    assert "method='screen'" in str(checked)
