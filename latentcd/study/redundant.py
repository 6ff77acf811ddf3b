"""Controls and instruments that add nothing to the others. They are dropped, and named in a note."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints, Mask
from .checks import DEPENDENT, dependent_columns
from .columns import LEAVE_OUT
from .design import Design
from .encoding import Encoder
from .moments import Block
from .names import listed

MOST_NAMED = 3


def total_scatter(blocks: Sequence[Block], scatter: Floats) -> Floats:
    """The `scatter` within experiments, plus that between those whose means are known."""
    known = [block for block in blocks if not np.isnan(block.mean[0])]
    if len(known) < 2:
        return scatter
    mass, means = np.array([b.weight for b in known]), np.array([b.mean[: len(scatter)] for b in known])
    means -= means[0]
    means -= mass @ means / mass.sum()
    return scatter + means.T * mass @ means


def without_redundant(
    encoders: Sequence[Encoder],
    blocks: Sequence[Block],
    scatter: Floats,
    before: Sequence[Block] | None,
    design: Design,
) -> tuple[list[Encoder], list[str]]:
    """The encoders without the redundant columns, and a sentence for each kind that was dropped.

    Of columns that depend on one another the last one goes. Where fixed effects were absorbed, `before` has
    the moments from before, against which a column counts as constant.

    Raises
    ------
    ValueError
        If fixed effects leave nothing of a variable, or if a target would lose an instrument that it needs.
    """
    first = encoders[0]
    constant = f"is absorbed by {listed(first.columns.factors)}" if before else "is constant"
    reasons = _controls(first, blocks, scatter, before, constant) if first.controls or before else {}
    controls = np.setdiff1d(np.arange(design.n_variables, first.width), list(reasons))
    dropped = {"control": [f"{first.names()[i]!r} {why}" for i, why in reasons.items()], "instrument": []}
    kept = []
    for k, (encoder, block) in enumerate(zip(encoders, blocks, strict=True)):
        own = {}
        if encoder.own or len(encoder.randomized):
            empty = block.squares() <= (DEPENDENT * before[k].squares() if before else 0)
            own = _instruments(encoder, block, controls, empty, constant, design.instruments[k])
        where = f" in {encoder.where}" * (len(encoders) > 1)
        dropped["instrument"] += [f"{encoder.names()[i]!r} {why}{where}" for i, why in own.items()]
        kept.append(encoder.without([*reasons, *own]))
    return kept, [
        f"Dropped as redundant among the {kind}s: {'; '.join(each[:MOST_NAMED])}"
        + f"; and {len(each) - MOST_NAMED:,} more" * (len(each) > MOST_NAMED)
        + "."
        for kind, each in dropped.items()
        if each
    ]


def _controls(
    encoder: Encoder, blocks: Sequence[Block], scatter: Floats, before: Sequence[Block] | None, constant: str
) -> dict[int, str]:
    """The redundant controls, each with its reason."""
    names, count, width = encoder.names(), len(encoder.columns.variables), encoder.width
    total = total_scatter(blocks, scatter)
    floor: Floats = np.zeros(width)
    if before:
        floor = DEPENDENT * np.diag(total_scatter(before, np.diag(sum(b.squares()[:width] for b in before))))
        if len(lost := np.flatnonzero((np.diag(total) < floor)[:count])):
            raise ValueError(
                f"The variable {listed(names[i] for i in lost)} {constant}: nothing of it varies within the "
                f"levels. Leave out that control, or the variable. {LEAVE_OUT}"
            )
    flat = count + np.flatnonzero((np.diag(total) <= floor)[count:])
    reasons, controls = dict.fromkeys(flat.tolist(), constant), np.setdiff1d(np.arange(count, width), flat)
    while len(found := controls[dependent_columns(total[np.ix_(controls, controls)])]):
        reasons[int(found[-1])] = f"is collinear with {listed((names[i] for i in found[:-1]), MOST_NAMED)}"
        controls = controls[controls != found[-1]]
    return reasons


def _instruments(
    encoder: Encoder, block: Block, controls: Ints, empty: Mask, constant: str, declared: Mask
) -> dict[int, str]:
    """One experiment's redundant instruments, each with its reason. What was randomized is never dropped."""
    names, width, where = encoder.names(), encoder.width, encoder.where
    for i in encoder.randomized[empty[encoder.randomized]]:
        raise ValueError(
            f"{names[i]!r} is randomized in {where}, but does not vary there. If it was held at one value, "
            "declare it as `clamped`."
            if constant == "is constant"
            else f"{names[i]!r} is randomized in {where}, but {constant} there. Leave that control out."
        )
    targets, own = encoder.targets(declared), np.arange(width, len(names))
    reasons = dict.fromkeys(own[empty[own]].tolist(), constant)
    involved = np.concatenate([encoder.randomized, own[~empty[own]]])
    if block.n <= len(involved):
        raise ValueError(
            f"There are {block.n} complete rows in {where}, too few to tell apart the {len(involved)} "
            f"columns that were set there: {listed(names[i] for i in involved)}."
        )
    if block.n - block.fixed.absorbed > len(involved) + len(controls):
        involved = np.concatenate([controls[~empty[controls]], involved])
    while len(found := involved[dependent_columns(block.among(involved))]):
        *others, last = found.tolist()
        if last not in controls:
            reasons[last] = f"is collinear with {listed((names[i] for i in others), MOST_NAMED)}"
            # Its push passes to the columns that it is made of, which must be allowed the same targets.
            allowed = (
                i >= width and (targets[i - width] >= targets[last - width]).all()
                for i in others
                if i not in controls
            )
            if last < width or not all(allowed):
                raise ValueError(
                    f"In {where}, {names[last]!r} {reasons[last]}, and they do not have the same targets. "
                    "Leave one of them out."
                )
        involved = involved[involved != last]
    served = np.delete(targets, [i - width for i in reasons], axis=0).any(0)
    for i in (i for i in reasons if (targets[i - width] > served).any()):
        advice = " If it marks the whole experiment, declare its target as `shifted`." * (
            reasons[i] == "is constant"
        )
        raise ValueError(
            f"The instrument {names[i]!r} {reasons[i]} in {where}, which leaves no instrument for "
            f"{listed(names[j] for j in np.flatnonzero(targets[i - width] > served))}.{advice}"
        )
    return reasons
