"""What drawings and exports need of a result beyond its three tables."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Mask
from ..assessment.factors import beyond_factors
from ..estimators.estimate import Status
from ..study.names import Name
from .findings import Extras
from .hidden import fitted_factors

if TYPE_CHECKING:
    from .result import Result


def find_extras(result: "Result") -> Extras:
    estimate, names, scale = result.estimate, result.variables, result.setup.scale

    def pairs(marked: Mask) -> frozenset[frozenset[Name]]:
        return frozenset(frozenset((names[a], names[b])) for a, b in np.argwhere(marked))

    def nonzero(values: np.ndarray) -> dict[Name, float]:
        return {names[i]: float(values[i]) for i in np.flatnonzero(values)}

    linked = frozenset(
        frozenset((names[block.start + j], names[i]))
        for block in result.blocks
        for tests in (block.edges, block.confounders)
        for j, i in np.argwhere(tests.status == Status.AMBIGUOUS).tolist()
    )
    untested = result.variables[len(scale) :]
    if (posterior := estimate.posterior) is None:
        return Extras(linked, readouts=result.readouts)
    factors = fitted_factors(posterior, names)
    return Extras(
        linked,
        factors={name: nonzero(factor.loadings * scale) for name, factor in factors.items()},
        rotated=frozenset(name for name, factor in factors.items() if factor.rotated),
        by_factors=pairs(estimate.confounders.found & ~beyond_factors(estimate, result.setup.alpha))
        if factors and not result.setup.factors_apart
        else frozenset(),
        noise=nonzero(posterior.flaws.noise * scale**2),
        readouts=result.readouts,
        untested=untested,
        factors_apart=result.setup.factors_apart,
    )
