"""Running the checks, and their report."""

import pkgutil
import re
import textwrap
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import get_args

import pandas as pd
from tqdm import tqdm

from ..study.names import as_names, suggestion
from .check import Check, Outcome, Verdict, verdict_of


@dataclass(frozen=True, repr=False)
class Validation:
    """The outcomes of the checks, in the thesis's order."""

    outcomes: tuple[Outcome, ...]

    @property
    def ok(self) -> bool:
        """Whether every verdict is the expected one. That of a false claim is expected to say so."""
        return all(outcome.as_expected for outcome in self.outcomes)

    def to_frame(self) -> pd.DataFrame:
        """A row per check."""
        return pd.DataFrame([{**asdict(o), "as_expected": o.as_expected} for o in self.outcomes])

    def __repr__(self) -> str:
        counts = Counter(outcome.verdict for outcome in self.outcomes)
        surprises = [outcome.name for outcome in self.outcomes if not outcome.as_expected]
        total = "; ".join(f"{verdict}: {counts[verdict]}" for verdict in get_args(Verdict) if counts[verdict])
        ending = f"Unexpected: {', '.join(surprises)}." if surprises else "Every verdict is the expected one."
        return "\n\n".join([*map(_paragraph, self.outcomes), f"{total.capitalize()}.\n{ending}"])


def checks() -> list[Check]:
    """Every check, in the order of the thesis's numbers."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [import_module(f"{__package__}.{name}") for name in names if not name.startswith("_")]
    found = {c.name: c for module in modules for c in vars(module).values() if isinstance(c, Check)}
    return sorted(found.values(), key=lambda c: [int(part) for part in _numbers(c)[0].split(".")])


def validate(only: str | Iterable[str] = (), *, progress: bool = False) -> Validation:
    """Test the thesis's theorems, strategies and algorithms on synthetic models.

    Parameters
    ----------
    only
        Names of checks, or the thesis's numbers: "3.3.15" for one theorem, "5" for a chapter. Default: all.
    progress
        Show a progress bar.
    """
    known, wanted = checks(), [str(word) for word in as_names(only)]
    for word in wanted:
        if not any(_matches(c, word) for c in known):
            raise ValueError(
                f"No check has the name or number {word!r}. {suggestion(word, [c.name for c in known])}"
            )
    chosen = [c for c in known if not wanted or any(_matches(c, word) for word in wanted)]
    return Validation(tuple(_run(c) for c in tqdm(chosen, disable=not progress, leave=False, unit="check")))


def _run(check: Check) -> Outcome:
    start = time.process_time()
    try:
        finding = check.test()
        verdict, evidence = verdict_of(finding), finding[1]
    except Exception as error:  # One check that breaks must not hide the others' verdicts.
        verdict, evidence = "error", f"{type(error).__name__}: {error}"
    seconds = time.process_time() - start
    return Outcome(check.name, check.source, check.claim, evidence, verdict, check.expected, seconds)


def _numbers(check: Check) -> list[str]:
    return re.findall(r"(?<![\w.])\d+(?:\.\d+)*", check.source)


def _matches(check: Check, word: str) -> bool:
    return word == check.name or any(f"{number}.".startswith(f"{word}.") for number in _numbers(check))


def _paragraph(outcome: Outcome) -> str:
    note = "" if outcome.as_expected else f", but EXPECTED {outcome.expected}"
    lines = [
        textwrap.fill(text, 100, initial_indent=f"  {label:<10}", subsequent_indent=" " * 12)
        for label, text in (("Claim", outcome.claim), ("Evidence", outcome.evidence))
    ]
    return "\n".join([f"{outcome.source} [{outcome.name}]: {outcome.verdict}{note}", *lines])
