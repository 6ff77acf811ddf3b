"""What the user knows beforehand, by name and as matrices."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..graphs.order import closure
from .names import Name, Names, as_names, listed, suggestion

Pair = tuple[Name, Name]


@dataclass(frozen=True)
class Constraints:
    """Knowledge as N x N masks; the directed ones are indexed ``[effect, cause]``.

    `reliability` has an entry for each variable, which is NaN where none is stated.
    """

    allowed: Mask
    required: Mask
    unconfounded: Mask
    acyclic: bool | None
    reliability: Floats


@dataclass(frozen=True, init=False)
class Knowledge:
    """Background knowledge, which every method obeys.

    Parameters
    ----------
    tiers
        Lists of variables, earliest first. A later tier cannot cause an earlier one, by any path.
        A variable in no tier may stand anywhere.
    forbidden, required
        ``(cause, effect)`` pairs with no direct edge, or with one. Forbidding an edge does not forbid a
        confounder. A required edge is reported whenever it is identified, significant or not.
    unconfounded
        Pairs that share no hidden cause.
    acyclic
        True rules feedback out and False allows it. None assumes none unless the experiments clearly
        show a loop.
    reliability
        Maps a variable to the share of its reading's variance that is not measurement noise: above 0, and
        at most 1. Only ``method="joint"`` models that noise.

    Examples
    --------
    >>> Knowledge(tiers=["x", "y"]).constraints(["x", "y"]).allowed.tolist()
    [[False, False], [True, False]]
    """

    tiers: tuple[tuple[Name, ...], ...]
    forbidden: tuple[Pair, ...]
    required: tuple[Pair, ...]
    unconfounded: tuple[Pair, ...]
    acyclic: bool | None
    reliability: tuple[tuple[Name, float], ...] = ()

    def __init__(
        self,
        *,
        tiers: Iterable[Names] = (),
        forbidden: Iterable[Sequence[Name]] = (),
        required: Iterable[Sequence[Name]] = (),
        unconfounded: Iterable[Sequence[Name]] = (),
        acyclic: bool | None = None,
        reliability: Mapping[Any, float] | Iterable[tuple[Name, float]] = (),
    ) -> None:
        if acyclic not in (None, True, False):
            raise ValueError(f"`acyclic` is True, False or None; got {acyclic!r}.")
        vars(self).update(
            tiers=tuple(as_names(tier) for tier in tiers),
            forbidden=_pairs(forbidden, "forbidden"),
            required=_pairs(required, "required"),
            unconfounded=_pairs(unconfounded, "unconfounded"),
            acyclic=None if acyclic is None else bool(acyclic),
            reliability=_reliabilities(reliability),
        )
        counts = Counter(name for tier in self.tiers for name in tier)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"The knowledge puts {listed(twice)} in more than one tier.")
        self.constraints(self.mentioned())

    def mentioned(self) -> tuple[Name, ...]:
        groups = (*self.tiers, *self.forbidden, *self.required, *self.unconfounded, dict(self.reliability))
        return as_names(name for group in groups for name in group)

    def constraints(self, variables: Sequence[Name]) -> Constraints:
        """The masks over `variables`; unknown names and contradictions are refused."""
        at = {name: i for i, name in enumerate(variables)}
        for name in self.mentioned():
            if name not in at:
                raise ValueError(
                    f"The knowledge names {name!r}, which is not a variable. {suggestion(name, at)}"
                )

        def mask(pairs: tuple[Pair, ...]) -> Mask:
            marked = np.zeros((len(at), len(at)), bool)
            for cause, effect in pairs:
                marked[at[effect], at[cause]] = True
            return marked

        tier = np.full(len(at), np.nan)
        for level, names in enumerate(self.tiers):
            tier[[at[name] for name in names]] = level
        backwards = tier[:, None] < tier
        forbidden, required, unconfounded = mask(self.forbidden), mask(self.required), mask(self.unconfounded)
        reach = closure(required)
        for clash, why in (
            (required & forbidden, "is both required and forbidden"),
            (reach & backwards, "follows from the required edges, but goes against the tiers"),
            (required & reach.T & (self.acyclic is True), "is required and closes a loop, but acyclic=True"),
        ):
            for effect, cause in np.argwhere(clash):
                raise ValueError(
                    f"The knowledge contradicts itself: {variables[cause]!r} -> {variables[effect]!r} {why}."
                )
        allowed = ~(forbidden | backwards | np.eye(len(at), dtype=bool))
        if self.acyclic:
            allowed &= ~reach.T
        stated = dict(self.reliability)
        reliability = np.array([stated.get(name, np.nan) for name in variables])
        return Constraints(allowed, required, unconfounded | unconfounded.T, self.acyclic, reliability)


def _reliabilities(stated: Any) -> tuple[tuple[Name, float], ...]:
    """The checked pairs, in an order that does not depend on the one they were given in."""
    try:
        shares = dict(stated)
    except (TypeError, ValueError):
        raise ValueError(
            f"`reliability` maps variables to numbers, as in {{'a': 0.8}}; got {stated!r}."
        ) from None
    for name, share in shares.items():
        if isinstance(share, bool) or not (isinstance(share, Real) and 0 < float(share) <= 1):
            raise ValueError(
                f"The reliability of {name!r} is the share of its variance that is not noise, above 0 and "
                f"at most 1; got {share!r}."
            )
    return tuple(sorted(zip(as_names(shares), map(float, shares.values()), strict=True), key=repr))


def _pairs(pairs: Iterable[Sequence[Name]], keyword: str) -> tuple[Pair, ...]:
    checked = []
    for pair in pairs:
        names = as_names(pair)
        if len(names) != 2:
            raise ValueError(
                f"`{keyword}` is a list of pairs of two variables, as in [('a', 'b')]; got {pair!r}."
            )
        checked.append((names[0], names[1]))
    return tuple(checked)
