import numpy as np
import pytest

from latentcd.designs.design_check import design_of
from latentcd.estimators.choice import choose_method, joint_obstacle

NAMES = ["a", "b", "c"]


@pytest.mark.parametrize(
    ("design", "method"),
    [
        ([{}, {"shifted": "a"}], "joint"),
        ([{"randomized": "a"}, {"randomized": "b"}], "joint"),
        ([{"instruments": {"u": "a", "v": "b", "w": "c"}}], "joint"),
        ([{"instruments": {"u": ["a", "b", "c"]}}], "iv"),
        ([{"instruments": {"u": "a"}}], "iv"),
        ([{"randomized": ["a", "b"]}], "iv"),
        ([{"randomized": NAMES}], "iv"),
        ([{}], "iv"),
    ],
)
def test_only_a_lone_partial_experiment_stays_with_two_stage_least_squares(design, method):
    choice = choose_method(design_of(design, NAMES))
    assert (choice.method, bool(choice.reason)) == (method, method == "iv")


def test_the_likelihood_can_still_be_asked_for_there():
    assert joint_obstacle(design_of([{"instruments": {"u": "a"}}], NAMES)) == ""


def test_rows_count_where_a_variable_is_free_and_an_input_needs_none():
    design = design_of([{"randomized": "a"}, {"randomized": ["a", "b"]}], NAMES)
    assert choose_method(design, np.array([20, 0])).method == "joint"
    assert "needs 20 residual degrees of freedom" in choose_method(design, np.array([19, 500])).reason


@pytest.mark.parametrize(("count", "method"), [(1, "iv"), (2, "joint"), (200, "joint"), (201, "screen")])
def test_the_size_limits(count, method):
    assert choose_method(design_of([{}, {"shifted": [0]}], range(count))).method == method
