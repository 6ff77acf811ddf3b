"""A claim of the thesis as a runnable check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Verdict = Literal[
    "confirmed", "false", "misprint", "holds under its stated assumption", "not checked", "error"
]
ASSUMING: Verdict = "holds under its stated assumption"

# Whether the claim held (None if no computation can tell) or the verdict on two readings of it, and what was
# seen, in sentences with their numbers.
Finding = tuple[bool | Verdict | None, str]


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

    >>> @check("sum", "Section 0.1", "One and one make three.", expected="false")
    ... def sums():
    ...     return 1 + 1 == 3, "They make 2."
    >>> sums.test()
    (False, 'They make 2.')
    """
    return lambda test: Check(name, source, claim, expected, test)


def verdict_of(finding: Finding) -> Verdict:
    """The word for a finding."""
    holds = finding[0]
    if isinstance(holds, str):
        return holds
    return "not checked" if holds is None else "confirmed" if holds else "false"


def misprint(printed: Finding, meant: Finding) -> Finding:
    """A slip: the statement fails as `printed`, and holds as the thesis elsewhere shows it is `meant`."""
    verdict: Verdict = "confirmed" if printed[0] else "misprint" if meant[0] else "false"
    return verdict, f"As printed: {printed[1]} As meant: {meant[1]}"


def assuming(within: Finding, without: Finding) -> Finding:
    """A statement that holds `within` an assumption that the thesis makes, and fails `without` it."""
    verdict: Verdict = "false" if not within[0] else "confirmed" if without[0] else ASSUMING
    return verdict, f"With the assumption: {within[1]} Without it: {without[1]}"
