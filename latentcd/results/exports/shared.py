"""Hidden causes of many variables, for the links that a screen has no room to list pair by pair.

One unobserved parent of a set leaves open the same paths as a confounder for each of its pairs would.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...study.names import Name, unused
from ..findings import Findings, extras_of
from .exogenous import Exogenous


class SharedCause(NamedTuple):
    """`kind` is that of a link: ``"confounder"`` or ``"undetermined confounder"``."""

    name: str
    kind: str
    reached: Sequence[Name]


def shared_causes(findings: Findings, undetermined: bool) -> list[SharedCause]:
    """The factors whose pairs are unlisted, and one cause in place of the untested pairs of readouts."""
    extras, taken = extras_of(findings), {*findings.variables, *Exogenous.of(findings).roles}
    factors = extras.factors if extras.factors_apart else {}
    causes = [
        SharedCause(unused(name, taken), "confounder", list(reached)) for name, reached in factors.items()
    ]
    if undetermined and len(extras.untested) > 1:
        causes.append(SharedCause(unused("U(readouts)", taken), "undetermined confounder", extras.untested))
    return causes
