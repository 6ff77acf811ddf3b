"""Do two experiments on one target show the same total effects? The test of fit that scales to any width."""

import numpy as np

from ...inference.contrasts import Contrasts
from ...inference.slopes import SlopeErrors
from ...inference.wald import f_tail, ratio
from ...study.exogenous import ExogenousBasis
from .cells import TIE, Cell, worst_cells


class Replicates:
    """Each slope against the pooled slope of the experiments that moved the same variable and no other."""

    name = "response"

    def __init__(self, exogenous: ExogenousBasis) -> None:
        contrasts, design = Contrasts(exogenous), exogenous.study.design
        alone = ((~design.free | design.pushed).sum(1) == 1)[contrasts.experiment] & (contrasts.moved > 0)
        repeated = np.flatnonzero(np.bincount(contrasts.cause[alone]) > 1)
        self.count = 0.0
        self.groups = []
        if not len(repeated):
            return
        own, cross, own_df = SlopeErrors(contrasts).by_contrast()
        for cause in repeated:
            at = np.flatnonzero(alone & (contrasts.cause == cause))
            moved, scores = contrasts.moved[at], contrasts.scores[at]
            slope = scores.sum(0) / moved.sum()
            spread = np.sqrt(np.maximum(own[at] - 2 * slope * cross[at] + slope**2 * own[at, cause, None], 0))
            maker = np.eye(len(at)) - moved[:, None] / moved.sum()
            loads = maker[:, :, None] * spread
            correlation = contrasts.correlation[at][:, at].toarray()
            variances = np.einsum("abj,bc,acj->aj", loads, correlation, loads, optimize=True)
            squares = np.where(contrasts.valid[at], ratio((maker @ scores) ** 2, variances), np.nan)
            dfs = own_df[at]
            p_values = f_tail(squares, 1, np.minimum(dfs.sum(0), 2 * dfs.min(0)))
            # A replicate that only differs from a worse one is not to blame.
            cleared = squares < np.nan_to_num(squares).max(0) - TIE
            self.groups.append((contrasts.experiment[at], squares, p_values, cleared))
            self.count += np.isfinite(p_values).sum() / (2 if len(at) == 2 else 1)

    def cells(self, threshold: float) -> list[Cell]:
        return [
            Cell(p_values[a, j], int(experiments[a]), j, squares[a, j])
            for experiments, squares, p_values, cleared in self.groups
            for a, j in worst_cells(np.where(cleared & (p_values < threshold), np.nan, p_values), threshold)
        ]
