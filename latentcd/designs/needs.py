"""What further experiments must do for each pair of variables.

A structural experiment tests a pair in one of three ways (thesis, Definition A.1.3): it moves the first and
leaves the second free, or the reverse, or it leaves both free. With confounders a pair needs all three, and
without them any two (Lemma A.1.4).
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Ints, Mask
from ..graphs.order import any_product


@dataclass(frozen=True)
class Needs:
    """The tests wanted, as N x N arrays.

    `apart[j, i]` asks for an experiment that moves i and leaves j free, and `together` for one that leaves
    both free. `spare` is how many of a pair's wanted tests may be left out.
    """

    apart: Mask
    together: Mask
    spare: Ints

    @classmethod
    def all_of(cls, apart: Mask, together: Mask) -> "Needs":
        """Needs of which none may be left out."""
        return cls(apart, together, np.zeros(apart.shape, np.int8))

    @property
    def causes(self) -> Mask:
        """N: the variables that it may help to move."""
        return np.any(self.apart & (self.lacking() > 0), axis=0)

    def lacking(self) -> Ints:
        """How many more tests each pair needs."""
        return np.maximum(self.apart.astype(np.int8) + self.apart.T + self.together - self.spare, 0)

    def after(self, moved: Mask, free: Mask) -> "Needs":
        """What is left after experiments that move and leave free the variables marked in their rows."""
        return Needs(
            self.apart & ~any_product(free.T, moved), self.together & ~any_product(free.T, free), self.spare
        )

    def met_by(self, design: Mask) -> bool:
        """Whether structural interventions on the rows of `design` leave nothing to do."""
        return not self.after(design, ~design).lacking().any()

    def lacking_with(self, variable: int, codes: Mask, design: Mask) -> Ints:
        """For each column of `codes`, the tests that the variable's pairs lack if it has that code."""
        lacking = (self.apart[:, variable] & ~any_product(codes.T, ~design)).astype(np.int8)
        lacking += self.apart[variable] & ~any_product(~codes.T, design)
        lacking += self.together[variable] & ~any_product(~codes.T, ~design)
        return np.maximum(lacking - self.spare[variable], 0).sum(1)
