"""A study as it would be without a direct effect of its instruments on the outcome.

If the instruments act on y directly by γ z, then y - γ z obeys the exclusion restriction. So the usual
estimate and test on that outcome are the right ones for that γ (Conley, Hansen and Rossi 2012).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..study.exogenous import ExogenousBasis
from ..study.moments import Block, Rows, Summand


def without_direct_effect(exogenous: ExogenousBasis, j: int, effect: Floats) -> ExogenousBasis:
    """The study with an exogenous column, whose coordinates are `effect`, taken off the variable j."""
    study, parts = exogenous.study, np.split(effect, exogenous.start[1:-1])
    slopes = [basis.mix @ part[1:] for basis, part in zip(exogenous.bases, parts, strict=True)]
    offsets = effect[exogenous.is_constant] / exogenous.constant[exogenous.is_constant]

    def less(values: Floats, k: int) -> Floats:
        values = values.copy("K")
        values[:, j] -= values @ slopes[k]
        return values

    def changed(k: int, block: Block) -> Block:
        mean = block.mean - offsets[k] * (np.arange(len(block.mean)) == j)
        if block.rows is not None:
            return replace(block, mean=mean, rows=less(block.rows, k))
        return replace(block, mean=mean, products=less(less(block.scatter(), k).T, k))

    def sum_rows(summand: Summand, pooled: bool = False) -> Any:
        def on_changed(k: int, rows: Rows) -> tuple[Any, ...]:
            return summand(k, rows._replace(values=less(rows.values, k)))

        return study.sum_rows(on_changed, pooled)

    blocks = [changed(k, block) for k, block in enumerate(study.blocks)]
    scatter = np.sum([block.among(np.arange(len(study.scatter))) for block in blocks], axis=0)
    return ExogenousBasis(
        replace(study, blocks=blocks, scatter=scatter, sum_rows=sum_rows), exogenous.instruments
    )
