"""Readouts, which are variables modelled as effects only: what is kept of them, and what that means."""

from dataclasses import dataclass

from ..arrays import Floats
from ..estimators.screen.findings import Readouts
from ..study.names import Name, listed
from .prose import counted
from .setup import Setup


@dataclass(frozen=True)
class ReadoutDetails:
    """The findings on a screen's readouts, and the `origin` and `scale` of their standard units."""

    findings: Readouts
    origin: Floats
    scale: Floats


def not_tested(readout: Name) -> str:
    """Why there is no answer on what a readout affects."""
    return f"{readout!r} is a readout, which is modelled as an effect only"


def describe_readouts(setup: Setup) -> list[str]:
    """Which variables are readouts and why, what "direct" then means, and what is not tested."""
    if not setup.readouts:
        return []
    causes = len(set(setup.labels.variables) - set(setup.readouts))
    which = (
        f"{counted(len(setup.readouts), 'readout')}, modelled as effects only: {listed(setup.readouts, 5)}."
    )
    if setup.readouts_by_default:
        which += (
            " They became readouts by default, as no experiment targets them and the study is large; the "
            "option `readouts` chooses others."
        )
    meaning = (
        f'"Direct" means not through the {counted(causes, "variable")} that may be causes. A path through '
        "another readout counts as direct, and a readout that affects a cause shows as a hidden cause that "
        "the two share."
    )
    untested = "Pairs of two readouts" if setup.method == "screen" else "Effects of one readout on another"
    return [which, f"{meaning} {untested} were not tested." if len(setup.readouts) > 1 else meaning]
