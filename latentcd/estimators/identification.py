"""Which edges and confounders a design determines, before any data are seen.

Row j of B solves ``π_l[j] = B[j] · π_l`` for every instrument l that leaves j free, where π_l is the
instrument's effect on all variables. An edge is identified if these equations fix it in a generic model that
obeys the knowledge. Neither sparsity nor the rank of noisy estimates plays any part.

A variable that every experiment sets is an *input*. It has no equation in the study, so its causes and
confounders are ruled out, and the effect of one input is that with the others held.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..graphs.order import any_product, closure
from ..study.design import Design
from ..study.instruments import Instruments
from ..study.knowledge import Constraints
from .estimate import Status, Target

# The rank condition costs a decomposition per equation. They are made, cheapest first, up to so many
# products: enough for all of 300 variables. In the other equations only instruments with a single target
# count.
MOST_WORK = 300.0**4
# Effects in the generic model are of order 1, so anything below this is a structural zero.
ZERO = 1e-9


@dataclass(frozen=True)
class Identification:
    """Whether each edge and confounder is ruled out, identified or undetermined, and how to estimate it.

    Attributes
    ----------
    edge_blame, confounder_blame
        The variable that an undetermined status speaks of, or -1.
    usable
        N x L: the instruments that each equation takes as instruments.
    residuals
        ``[j, p]``: the residual of p is an instrument in the equation of j.
    separated
        Whether every identified edge meets the pair condition, and so has an instrument of its own.
    """

    edges: Ints
    confounders: Ints
    edge_blame: Ints
    confounder_blame: Ints
    usable: Mask
    residuals: Mask
    separated: bool

    @cached_property
    def identified(self) -> Mask:
        return self.edges == Status.IDENTIFIED

    @cached_property
    def complete(self) -> bool:
        """Whether no edge is undetermined."""
        return not (self.edges >= Status.NEVER_FREE).any()

    def same_equations(self, other: "Identification") -> bool:
        """Whether both would fit the same regressors with the same instruments."""
        estimated = self.identified.any(1)
        return (
            np.array_equal(self.identified, other.identified)
            and np.array_equal(self.usable[estimated], other.usable[estimated])
            and np.array_equal(self.residuals, other.residuals)
        )


def find_inputs(design: Design) -> Mask:
    """N: the variables that are randomized or clamped in every experiment."""
    return np.all(design.cut, axis=0)


def with_inputs(design: Design, constraints: Constraints) -> Constraints:
    """The knowledge, and the fact that nothing in the study causes an input."""
    caused = ~find_inputs(design)[:, None]
    return replace(constraints, allowed=constraints.allowed & caused, required=constraints.required & caused)


def identify(
    design: Design, constraints: Constraints, order: Mask | None = None, *, inputs: bool = True
) -> Identification:
    """What `design` determines, given the knowledge.

    `order` marks ``[effect, cause]`` where the cause is known to reach the effect, with no feedback.
    It rules out the reverse edges in those equations that need the help.
    With ``inputs=False`` the causes of an input stay open, as they do for a study that is to be continued.
    """
    is_input = find_inputs(design) & inputs
    if inputs:
        constraints = with_inputs(design, constraints)
    design = design.known
    instruments = Instruments.of(design)
    allowed = constraints.allowed
    reverse = np.zeros_like(allowed)
    if order is not None:
        reverse = allowed & order.T & ~order
    possible = allowed & ~reverse
    parents = np.where(np.any(allowed & ~instruments.separates, 1)[:, None], possible, allowed)
    identified, usable, residuals = parents.copy(), instruments.valid.T.copy(), np.zeros_like(allowed)
    lacking = (parents & ~instruments.separates).any(1)
    reach = closure(possible) if lacking.any() or constraints.unconfounded.any() else possible

    shared = GenericModel(instruments, possible)

    def generic(j: int) -> GenericModel:
        # Without feedback nothing that j affects can move j's causes, so it is no instrument for them.
        below = np.zeros_like(lacking) if order is None else order[:, j]
        return GenericModel(instruments, possible & ~below) if below.any() else shared

    unmoved = parents & ~any_product(instruments.valid.T, instruments.targets)
    # If every instrument has one target, which may be a parent, the pair condition is the rank condition.
    simple = (instruments.cause >= 0) | ~instruments.targets.any(1)
    by_rank = lacking & ((instruments.separates & ~allowed).any(1) | instruments.valid[~simple].any(0))
    offered = parents & constraints.unconfounded & ~reach.T
    if offered.any():
        offered &= design_pairs(design)
    rows, columns = instruments.valid.sum(0) + offered.sum(1), parents.sum(1)
    own_model = 0 if order is None else order.any(0) * (len(parents) - 1.0) ** 3
    work = (by_rank | offered.any(1)) * np.maximum(columns * np.minimum(rows, columns) ** 2.0, own_model)
    affordable, cheapest = np.zeros_like(by_rank), np.argsort(work, kind="stable")
    affordable[cheapest] = np.cumsum(work[cheapest]) <= MOST_WORK
    by_rank, offered = by_rank & affordable, offered & affordable[:, None]
    if lacking.any():
        _drop_mediated(identified, usable, lacking & ~by_rank, instruments, reach)
    for j in np.flatnonzero(by_rank).tolist():
        identified[j], usable[j], _ = generic(j).solve(
            j, parents[j], np.zeros_like(lacking), constraints.unconfounded
        )

    for j in np.argsort(reach.sum(1) - reach.diagonal(), kind="stable"):
        if (known := offered[j]).any() and (known := known & (identified == parents).all(1)).any():
            identified[j], usable[j], residuals[j] = generic(j).solve(
                j, parents[j], known, constraints.unconfounded
            )

    edges = np.where(allowed, Status.AGAINST_ORDER, Status.EXCLUDED).astype(np.int8)
    edges[identified] = Status.IDENTIFIED
    blame = np.full(edges.shape, -1, np.int32)
    for j in np.flatnonzero((parents & ~identified).any(1)).tolist():
        _explain(edges[j], blame[j], j, parents[j] & ~identified[j], unmoved[j], instruments, reach)
    confounders, confounder_blame = _confounders(design, constraints, (identified == parents).all(1))
    confounders[is_input[:, None] | is_input] = Status.EXCLUDED
    separated = not (identified & ~instruments.separates).any()
    return Identification(edges, confounders, blame, confounder_blame, usable, residuals, separated)


def design_pairs(design: Design) -> Mask:
    """N x N: the pairs that some experiment leaves free together."""
    return any_product(design.free.T, design.free)


def design_that_worked(design: Design, targets: Iterable[Target]) -> Design:
    """`design` without the named `targets` that did not move, or whose own reading hides the move.

    An experiment that loses a target keeps its place, but does not become a baseline for the others.
    """
    lost = np.zeros_like(design.free)
    for target in targets:
        lost[target.experiment, target.variable] |= target.named and (target.masked or not target.found)
    pushes = (marked & ~gone for marked, gone in zip(design.instruments, lost, strict=True))
    return replace(
        design,
        randomized=design.randomized & ~lost,
        clamped=design.clamped & ~lost,
        shifted=design.shifted & ~lost,
        instruments=tuple(marked[marked.any(1)] for marked in pushes),
        has_means=design.has_means & ~lost.any(1),
    )


def _drop_mediated(identified: Mask, usable: Mask, rows: Mask, instruments: Instruments, reach: Mask) -> None:
    """Keep, in place, the causes with an instrument of their own that cannot move a parent which has none."""
    parents, downstream = identified[rows], reach | np.eye(len(reach), dtype=bool)
    kept = parents & instruments.separates[rows]
    while True:
        tainted = any_product(parents & ~kept, downstream)
        clean = instruments.valid.T[rows] & ~any_product(tainted, instruments.targets.T)
        supported = np.zeros_like(kept)
        for instrument in np.flatnonzero(instruments.cause >= 0):
            supported[:, instruments.cause[instrument]] |= clean[:, instrument]
        if not (kept & ~supported).any():
            identified[rows], usable[rows] = kept, clean
            return
        kept &= supported


def _explain(
    status: Ints, blame: Ints, j: int, open_: Mask, unmoved: Mask, instruments: Instruments, reach: Mask
) -> None:
    """Fill in why each of the `open_` edges into j is undetermined."""
    status[open_] = Status.NOT_MOVED if instruments.design.free[:, j].any() else Status.NEVER_FREE
    moved = np.flatnonzero(open_ & ~unmoved)
    if not len(moved):
        return
    status[moved] = Status.ENTANGLED
    for i in moved[~instruments.separates[j, moved]]:
        company = instruments.targets[instruments.valid[:, j] & instruments.targets[:, i]].any(0) & open_
        company[i] = False
        blame[i] = company.argmax() if company.any() else -1
    for suspects in (np.flatnonzero(unmoved), moved):
        todo = moved[blame[moved] < 0]
        for u in suspects:
            between = reach[u, todo] & (todo != u)
            status[todo[between]], blame[todo[between]] = Status.MEDIATOR, u
            if not len(todo := todo[~between]):
                break


def _confounders(design: Design, constraints: Constraints, known: Mask) -> tuple[Ints, Ints]:
    count = design.n_variables
    status = np.where(known[:, None] & known, Status.IDENTIFIED, Status.UNKNOWN_CAUSES).astype(np.int8)
    status[~design_pairs(design)] = Status.NEVER_TOGETHER
    status[constraints.unconfounded | np.eye(count, dtype=bool)] = Status.EXCLUDED
    each = np.arange(count, dtype=np.int32)
    first, second = np.minimum.outer(each, each), np.maximum.outer(each, each)
    return status, np.where(status == Status.UNKNOWN_CAUSES, np.where(known[first], second, first), -1)


@dataclass(frozen=True)
class GenericModel:
    """A model with a random coefficient on every possible edge."""

    instruments: Instruments
    possible: Mask

    @cached_property
    def response(self) -> Floats:
        rng = np.random.default_rng(0)
        sizes = rng.uniform(0.4, 0.9, self.possible.shape) * rng.choice([-1, 1], self.possible.shape)
        edges = self.possible * sizes / np.sqrt(np.maximum(self.possible.sum(1, keepdims=True), 1))
        return np.linalg.inv(np.eye(len(edges)) - edges)

    def _effect(self, k: int, pushes: Floats) -> Floats:
        """The effect on all variables of each row of `pushes`, in experiment k."""
        cut = np.flatnonzero(self.instruments.design.cut[k])
        uncut = pushes @ self.response.T
        held = np.linalg.solve(self.response[np.ix_(cut, cut)], (pushes[:, cut] - uncut[:, cut]).T)
        return uncut + (self.response[:, cut] @ held).T

    @cached_property
    def effects(self) -> Floats:
        instruments = self.instruments
        effects = instruments.targets * np.random.default_rng(1).uniform(0.5, 1.5, instruments.targets.shape)
        for k in np.unique(instruments.experiment):
            effects[instruments.experiment == k] = self._effect(k, effects[instruments.experiment == k])
        return effects

    def solve(self, j: int, parents: Mask, residuals: Mask, unconfounded: Mask) -> tuple[Mask, Mask, Mask]:
        """The parents of j that are identified, and the instruments and residuals to use for them.

        An instrument that may move an unidentified parent is set aside, and the rest are tried again.
        """
        design = self.instruments.design
        rows, widest = [self.effects], [self.effects]
        for p in np.flatnonzero(residuals):
            # A residual goes with every error that may be confounded with it.
            errors = np.random.default_rng(p).uniform(0.1, 0.5, (1, len(parents))) * ~unconfounded[p]
            both = np.flatnonzero(design.free[:, j] & design.free[:, p])
            k = both[design.cut[both].sum(1).argmin()]
            rows.append(self._effect(k, errors * ~design.cut[k]))
            widest.append(errors @ self.response.T)
        system, touches = np.vstack(rows), abs(np.vstack(widest)) > ZERO
        is_mean = np.append(self.instruments.is_mean, np.zeros(residuals.sum(), bool))
        usable = np.append(self.instruments.valid[:, j], np.ones(residuals.sum(), bool))
        kept = parents.copy()
        while kept.any():
            equations = system[np.ix_(usable, kept)]
            if (means := is_mean[usable]).any():
                equations[means] -= equations[means].mean(0)
            fixed = np.zeros(kept.sum(), bool)
            if len(equations):
                _, sizes, directions = np.linalg.svd(equations, full_matrices=False)
                fixed = (directions[sizes > ZERO] ** 2).sum(0) > 1 - ZERO
            if fixed.all():
                break
            kept[kept] = fixed
            usable &= ~touches[:, parents & ~kept].any(1)
        chosen = residuals.copy()
        chosen[residuals] = usable[len(self.effects) :]
        return kept, usable[: len(self.effects)], chosen
