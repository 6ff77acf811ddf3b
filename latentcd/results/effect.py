"""One effect, with its confidence set."""

from dataclasses import dataclass

from ..study.names import Name


class ConfidenceSet(tuple[tuple[float, float], ...]):
    """A union of closed intervals ``(low, high)`` in rising order: one, two rays, the whole line, or none.

    >>> rays = ConfidenceSet([(float("-inf"), -1.0), (2.0, float("inf"))])
    >>> print(rays, 0 in rays, 3 in rays)
    (-inf, -1] or [2, inf) False True
    """

    __slots__ = ()

    def __contains__(self, value: object) -> bool:
        if isinstance(value, tuple):
            return super().__contains__(value)
        return any(low <= value <= high for low, high in self)  # type: ignore[operator]

    def __str__(self) -> str:
        text = " or ".join(f"[{low:.4g}, {high:.4g}]" for low, high in self)
        return text.replace("[-inf", "(-inf").replace("inf]", "inf)") or "empty"


@dataclass(frozen=True)
class Effect:
    """The change in `effect` per unit of `cause`, in the data's units.

    Its `kind` is ``"direct"``, with the other variables held; ``"total"``; or ``"indirect"``, the total less
    the direct effect. That has no `q_value`, and its `test` is ``"Wald"`` or ``"difference of two sets"``.

    `ci_low` and `ci_high` are the ends of `confidence_set`. `test` is ``"Anderson-Rubin"`` for a cause with
    one instrument and ``"conditional likelihood ratio"`` for one with more, which hold at any strength;
    ``"Wald"`` where there is no first stage; or ``"none"`` for an edge that was ruled out and so is zero by
    assumption, or because every experiment sets `effect`.
    `decision` is as in `Result.tests`, or ``"ruled out"``. `basis` is ``"sparsity"`` unless the design and
    the knowledge identify the effect. Under ``method="iv"``, `estimator` is ``"2sls"``, ``"liml"`` or
    ``"jive"``; it is empty under the other methods, and for an edge that was ruled out.
    """

    cause: Name
    effect: Name
    estimate: float
    std_error: float
    ci_low: float
    ci_high: float
    p_value: float
    q_value: float
    confidence_set: ConfidenceSet
    test: str
    decision: str
    basis: str = "design"
    estimator: str = ""
    kind: str = "direct"
