"""Step 2 of Algorithms 5.3.4, 5.3.6 and 5.4.1: the partial order over variables (Definition 5.3.1)."""

from dataclasses import dataclass

from ...arrays import Ints, Mask
from ...graphs.order import break_loops, closure, on_loop, tiers
from ...study.knowledge import Constraints
from ..decisions import clear
from ..estimate import Status, Tests


@dataclass(frozen=True)
class PartialOrder:
    """Who is above whom. Every mask is indexed ``[effect, cause]``.

    Attributes
    ----------
    tests
        For each pair, the test of the hypothesis that moving the cause does not move the effect.
    above
        The order itself, which is transitive and has no loop.
    tier
        Each variable's longest distance from a root.
    loops
        The pairs that lie on a common feedback loop, where the tests show one clearly.
    """

    tests: Tests
    above: Mask
    tier: Ints
    loops: Mask


def sort_variables(tests: Tests, constraints: Constraints, alpha: float) -> PartialOrder:
    """Put X above Y where the intervention on X, or its intervention variable, was found to move Y.

    Of findings that contradict one another the weakest is marked as a conflict, and dropped. The
    rest are closed transitively, because simultaneous interventions and cancelling paths hide ancestors.
    """
    seen = tests.found | constraints.required
    # A loop voids many findings at once, so the chance of a false one is held at alpha², not alpha.
    loops = closure(on_loop(clear(tests, alpha**2)) & (constraints.acyclic is None))
    conflicts = break_loops(seen, abs(tests.statistic), constraints.required)
    above = closure(seen & ~conflicts)
    return PartialOrder(tests.replaced(conflicts, status=Status.CONFLICT), above, tiers(above), loops)
