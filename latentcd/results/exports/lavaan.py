"""Model text for lavaan and semopy, which have no quoting, so that awkward names must be replaced."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from ...study.names import Name
from ..findings import Findings, links, respelled

# R's reserved words, then lavaan's modifiers, then semopy's commands.
RESERVED = re.compile(
    r"if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA|NA_\w+_"
    r"|start|equal|label|lower|upper|prior|efa|rv|DEFINE|START|BOUND|CONSTRAINT"
)


def lavaan_names(variables: Sequence[Name]) -> dict[Name, str]:
    """A distinct identifier for each variable.

    >>> lavaan_names(["age", "HLA-A", 0, "in"])
    {'age': 'age', 'HLA-A': 'HLA_A', 0: 'v_0', 'in': 'v_in'}
    """

    def spell(text: str) -> str:
        word = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
        return word if word[:1].isalpha() and not RESERVED.fullmatch(word) else f"v_{word}".rstrip("_")

    return respelled(variables, spell)


def to_lavaan(findings: Findings, *, undetermined: bool = True) -> str:
    """The graph as a model with free parameters. Comments at the top list the replaced names."""
    safe = lavaan_names(findings.variables)
    lines = [f"# {new} is {json.dumps(str(old))}" for old, new in safe.items() if new != old]
    causes: dict[Name, list[str]] = defaultdict(list)
    covariances: list[str] = []
    open_lines: list[str] = []
    has_cause, has_effect, confounded = set(), set(), set()
    for link in links(findings, undetermined=undetermined):
        first, second = safe[link.first], safe[link.second]
        if link.kind == "confounder":
            confounded.add(frozenset((first, second)))
            (covariances if link.found else open_lines).append(f"{first} ~~ {second}")
            continue
        has_effect.add(first)
        has_cause.add(second)
        if link.found:
            causes[link.second].append(first)
        else:
            open_lines.append(f"{second} ~ {first}")
    lines += [f"{safe[effect]} ~ {' + '.join(causes[effect])}" for effect in safe if effect in causes]
    lines += covariances
    if open_lines:
        lines += ["# Undetermined by these experiments, and so left free:", *open_lines]
    lines += ["# Error variances:", *(f"{name} ~~ {name}" for name in safe.values())]
    roots = [name for name in safe.values() if name not in has_cause]
    outcomes = [name for name in safe.values() if name in has_cause and name not in has_effect]
    pairs = [*combinations(roots, 2), *combinations(outcomes, 2)]
    if zeros := [f"{a} ~~ 0*{b}" for a, b in pairs if frozenset((a, b)) not in confounded]:
        lines += ["# Covariances that would otherwise be freed by default:", *zeros]
    return "\n".join(lines) + "\n"
