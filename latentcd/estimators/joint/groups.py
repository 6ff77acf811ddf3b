"""The study as the likelihood sees it: one stack of moments, with a layer per pattern of targets.

The columns are the N variables and then the exogenous ones: the controls, the constant of the experiments
whose means are compared, and each experiment's own instruments.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...study.moments import Block, Study

# Exogenous columns are in units of their spread; per row, less than this is rounding error.
NO_SPREAD = 1e-11
# The most numbers in one stack of the information, and the most coefficients of exogenous columns.
MOST_CELLS = 50_000_000
MOST_COEFFICIENTS = 1200
# The likelihood's tests are large-sample ones: each variable needs this many spare rows, and N at least.
FEWEST_ROWS = 20


class Unsuitable(ValueError):
    """The study is beyond the joint estimator; the message says why, as a clause."""


class Subsets:
    """A set of variables per group, padded to one length so that all groups are handled at once."""

    def __init__(self, members: Mask) -> None:
        self.members = members
        self.index = np.argsort(~members, axis=1, kind="stable")[:, : max(1, members.sum(1).max(initial=0))]
        self.valid = np.take_along_axis(members, self.index, 1)
        self._both = self.valid[:, :, None] & self.valid[:, None, :]
        self.padding = np.eye(self.index.shape[1]) * ~self._both

    def rows(self, matrix: Floats) -> Floats:
        """Each set's rows of `matrix`, padded with zeros."""
        return matrix[self.index] * self.valid[:, :, None]

    def block(self, matrix: Floats) -> Floats:
        """Each set's rows and columns of `matrix`, padded with the identity."""
        return matrix[self.index[:, :, None], self.index[:, None, :]] * self._both + self.padding


@dataclass(frozen=True)
class Groups:
    """Experiments with the same targets, added up.

    Attributes
    ----------
    cut, shifted
        The targets of each group.
    explained, rank
        The scatter that the exogenous columns and the targets that were set account for, and the number of
        rows that this uses up.
    residual, df
        The rest of the scatter, and its degrees of freedom.
    fixed
        N x columns: the coefficients of exogenous columns, which every model has.
    first_own
        The first of the columns that belong to one experiment.
    """

    cut: Mask
    shifted: Mask
    explained: Floats
    rank: Floats
    residual: Floats
    df: Floats
    fixed: Mask
    first_own: int
    weighted: bool

    @classmethod
    def of(cls, study: Study) -> "Groups":
        design, n = study.design, study.n_variables
        patterns, group = np.unique(np.hstack([design.cut, design.shifted]), axis=0, return_inverse=True)
        fixed, placements = _columns(study)
        explained, residual = np.zeros((2, len(patterns), fixed.shape[1], fixed.shape[1]))
        rank, df = np.zeros((2, len(patterns)))
        for k, (block, at, (columns, centre)) in enumerate(zip(study.blocks, group, placements, strict=True)):
            sources = np.r_[np.flatnonzero(design.randomized[k]), n : len(columns)]
            factor = _explained_factor(block, sources)
            # Weights count within an experiment; `levelled` finds out what they mean between experiments.
            per_row = block.n / block.weight
            part = factor.T @ factor * per_row
            width = len(columns)
            inside = np.s_[:width, :width] if columns[-1] < width else np.ix_(columns, columns)
            explained[at][inside] += part
            residual[at][inside] += block.scatter() * per_row - part
            if design.compared[k]:
                explained[at] += np.outer(block.n * centre, centre)
            rank[at] += len(factor) + design.compared[k]
            df[at] += block.n - 1 - len(factor)
        first_own = n + study.n_controls + int(design.compared.any())
        return cls(
            patterns[:, :n], patterns[:, n:], explained, rank, residual, df, fixed, first_own, study.weighted
        )

    def discounted(self, explained: float, residual: float) -> "Groups":
        """The same moments, from as many fewer rows as these two design effects say."""
        return replace(
            self,
            explained=self.explained / explained,
            residual=self.residual / residual,
            df=self.df / residual,
        )

    @property
    def n_variables(self) -> int:
        return self.fixed.shape[0]

    @property
    def width(self) -> int:
        return self.fixed.shape[1]

    @cached_property
    def free(self) -> Mask:
        return ~(self.cut | self.shifted)

    @cached_property
    def counts(self) -> Floats:
        return self.df + self.rank

    @cached_property
    def scatter(self) -> Floats:
        return self.explained + self.residual

    @cached_property
    def together(self) -> Floats:
        """N x N: the degrees of freedom of the groups that leave both variables free."""
        return (self.free.T * self.df) @ self.free

    @cached_property
    def targets(self) -> Subsets:
        return Subsets(~self.free)

    @cached_property
    def cuts(self) -> Subsets:
        return Subsets(self.cut)

    @cached_property
    def shifts(self) -> Subsets:
        return Subsets(self.shifted)


def check_size(study: Study) -> None:
    """Refuse a study whose stack would be too large, or whose rows are too few."""
    (layers, width, coefficients), design, n = _stack_shape(study), study.design, study.n_variables
    if coefficients > MOST_COEFFICIENTS:
        raise Unsuitable(f"the controls and instruments take over {MOST_COEFFICIENTS:,} coefficients")
    if layers * (width + n) ** 2 > MOST_CELLS:
        raise Unsuitable(f"{layers:,} different sets of targets are too many for {width:,} columns")
    own = design.randomized.sum(1) + [len(targets) for targets in design.instruments]
    spare = np.maximum(study.sizes - 1 - own - study.n_controls, 0) @ design.free
    if spare.min() < max(FEWEST_ROWS, n):
        raise Unsuitable(
            f"it needs {max(FEWEST_ROWS, n)} spare rows in the experiments that leave a variable free"
        )


def _stack_shape(study: Study) -> tuple[int, int, int]:
    """The groups, the columns and the coefficients of exogenous columns, without building the stack."""
    design = study.design
    patterns = np.unique(np.hstack([design.cut, design.shifted]), axis=0)
    shared = study.n_controls + design.compared.any()
    own = [_own_targets(study, k) for k in range(len(study.blocks))]
    coefficients = study.n_variables * shared + sum(targets.sum() for targets in own)
    return len(patterns), study.n_variables + shared + sum(map(len, own)), coefficients


def _own_targets(study: Study, k: int) -> Mask:
    """The targets of each column that experiment k alone has.

    An instrument has no natural zero, so where means are compared its targets get a constant of their own.
    """
    targets = study.design.instruments[k]
    return np.vstack([targets, targets.any(0)]) if len(targets) and study.design.compared[k] else targets


def _columns(study: Study) -> tuple[Mask, list[tuple[Ints, Floats]]]:
    """The fixed coefficients; and per experiment, the places of its columns and its mean in all columns."""
    n, compared = study.n_variables, study.design.compared
    shared = n + study.n_controls
    fixed = np.zeros((n, _stack_shape(study)[1]), bool)
    first = shared + int(compared.any())
    fixed[:, n:first] = True
    placements = []
    for k, block in enumerate(study.blocks):
        targets = _own_targets(study, k)
        fixed[:, first : first + len(targets)] = targets.T & study.design.free[k][:, None]
        last = first + len(block.mean) - shared
        centre = np.zeros(fixed.shape[1])
        if compared[k]:
            centre[:shared] = block.mean[:shared]
            centre[shared] = centre[last : first + len(targets)] = 1
        placements.append((np.r_[:shared, first:last], centre))
        first += len(targets)
    return fixed, placements


def _explained_factor(block: Block, sources: Ints) -> Floats:
    """A row per independent column among `sources`, whose cross-products are the scatter they explain."""
    against = block.against(sources)
    if not len(sources):
        return against
    values, vectors = np.linalg.eigh(against[:, sources])
    kept = values > NO_SPREAD * max(block.weight, values[-1])
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ against
