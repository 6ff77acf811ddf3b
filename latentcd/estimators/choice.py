"""Which estimator ``method="auto"`` takes. `discover` and the planner both ask here.

The likelihood is the default, and `screen` has its error model for more variables or fewer rows. A single
experiment with a partial design is an instrument study or a trial, and gets textbook two-stage least squares.
Knowledge plays no part, so stating it never changes the method.
"""

from dataclasses import dataclass
from typing import Literal

from ..arrays import Floats, Ints
from ..study.design import Design
from ..study.knowledge import Knowledge
from .identification import identify

# The likelihood's information matrix grows with the square of the links, and its search with the pairs.
MOST_VARIABLES = 200
# The likelihood's tests are large-sample ones: each equation needs this many residual degrees of freedom, and
# N at least.
FEWEST_ROWS = 20
# A screen takes its noise from how its experiments differ, for which it needs so many.
FEWEST_PERTURBED = 10


@dataclass(frozen=True)
class Choice:
    """A method, and a clause that says why the likelihood was passed over; it is empty for ``"joint"``."""

    method: Literal["joint", "screen", "iv"]
    reason: str = ""


def choose_method(design: Design, residual_df: Floats | Ints | None = None) -> Choice:
    """The method for a study with this design.

    Parameters
    ----------
    design
        What was done in each experiment.
    residual_df
        K: each experiment's residual degrees of freedom. Without them the rows are presumed to be enough.
    """
    if design.n_variables <= MOST_VARIABLES and _is_lone_and_partial(design):
        return Choice("iv", "a single experiment with a partial design is an instrument study or a trial")
    reason = joint_obstacle(design, residual_df)
    if design.n_variables > MOST_VARIABLES and not screen_obstacle(design, not design.moved.all()):
        return Choice("screen", reason)
    return Choice("iv" if reason else "joint", reason)


def screen_obstacle(design: Design, has_readouts: bool) -> str:
    """Why this design is no screen; empty if it is one.

    The rows of all experiments are pooled, those that set a variable too. Without readouts, two-stage least
    squares does better where that is common.
    """
    if len(design.free) < 2 or not (design.moved.any() or design.unknown.any()):
        return "it needs several experiments, and an intervention"
    if not has_readouts and design.cut.mean(0).max() > 1 / FEWEST_PERTURBED:
        return f"it needs each variable to be set in at most one experiment in {FEWEST_PERTURBED}"
    return ""


def is_short_screen(design: Design, n_variables: int, rows: int) -> bool:
    """Whether the rows are too few for the likelihood, and the experiments enough to show their own noise."""
    singly = design.displaced[design.displaced.sum(1) == 1].any(0)
    return singly.sum() >= FEWEST_PERTURBED and rows - len(design.free) < rows_needed(n_variables)


def joint_obstacle(design: Design, residual_df: Floats | Ints | None = None) -> str:
    """Why the likelihood cannot fit this study even if it is asked for; empty if it can."""
    count, has_equation = design.n_variables, design.free.any(0)
    if not 2 <= count <= MOST_VARIABLES:
        return f"the likelihood takes 2 to {MOST_VARIABLES} variables, and there are {count:,}"
    if not has_equation.any():
        return "no experiment leaves any variable free"
    if residual_df is not None and (residual_df @ design.free)[has_equation].min() < rows_needed(count):
        return (
            f"the likelihood needs {rows_needed(count)} residual degrees of freedom in the experiments "
            "that leave a variable free"
        )
    return ""


def rows_needed(n_variables: int) -> int:
    """The residual degrees of freedom that the likelihood needs for each equation."""
    return max(FEWEST_ROWS, n_variables)


def _is_lone_and_partial(design: Design) -> bool:
    if len(design.free) > 1:
        return False
    no_knowledge = Knowledge().constraints(range(design.n_variables))
    return not (design.moved.all() and identify(design, no_knowledge).complete)
