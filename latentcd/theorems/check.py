"""A claim of the thesis as a runnable check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["confirmed", "refuted", "not checked", "error"]

# Whether the claim held (None if no computation can tell), and what was seen, in a sentence with its numbers.
Finding = tuple[bool | None, str]


@dataclass(frozen=True)
class Outcome:
    """What a check found. `seconds` is the processor time that it took."""

    name: str
    source: str
    claim: str
    evidence: str
    verdict: Verdict
    expected: Verdict
    seconds: float

    @property
    def as_expected(self) -> bool:
        return self.verdict == self.expected


@dataclass(frozen=True)
class Check:
    """A named claim, where the thesis makes it, and the computation that tests it."""

    name: str
    source: str
    claim: str
    expected: Verdict
    test: Callable[[], Finding]


def check(
    name: str, source: str, claim: str, *, expected: Verdict = "confirmed"
) -> Callable[[Callable[[], Finding]], Check]:
    """Turn a function that returns a `Finding` into a `Check`.

    `validate` runs every check that stands at the top level of a public module of this package.

    >>> @check("sum", "Section 0.1", "One and one make three.", expected="refuted")
    ... def sums():
    ...     return 1 + 1 == 3, "They make 2."
    >>> sums.test()
    (False, 'They make 2.')
    """
    return lambda test: Check(name, source, claim, expected, test)
