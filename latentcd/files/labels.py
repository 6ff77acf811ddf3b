"""From the labels of conditions, such as ``ctrl``, ``A+B`` or ``u0126``, to what was done."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..study.experiment import UNKNOWN
from ..study.names import bare, listed, same_numbers, suggestion
from .settings import TARGET_KINDS, Settings
from .spelling import Patterns, Spellings, folded

# A part of a label: the setting that explains it (or else "target" or "unknown"), its name there, and what
# tells it apart.
Part = tuple[str, str, str]

# Among more columns than this, some name is like any label.
MANY_COLUMNS = 200

NEEDS_KIND = (
    "The label {label!r} names a target. Say how it was intervened on with `kind`: randomized (set from "
    "outside, with spread), clamped (held at one value) or shifted (a knock-down or a drug)."
)
EMPTY_LABEL = (
    "The label of the condition is empty in {where}, which can mean untreated or unassigned. If such rows "
    'are untreated, add "" to `baseline`; to leave them out, add "" to `skip`. If a label stands only at the '
    "top of its block, fill it down, and if that row holds units or a heading, delete it."
)


@dataclass
class Action:
    """What was done under one label. Labels with the same `key`, like A+B and B+A, are one experiment."""

    key: Any = None
    kinds: dict[str, str] = field(default_factory=dict)
    instruments: dict[str, tuple[str, ...]] = field(default_factory=dict)
    unknown: bool = False

    def within(self, variables: set[str]) -> "Action":
        """The same, where the targets that are not among the `variables` count as unknown."""
        if self.targets <= variables:
            return self
        kinds = {name: kind for name, kind in self.kinds.items() if name in variables}
        pushes = {z: to for z, to in self.instruments.items() if variables.issuperset(to)}
        return Action(self.key, kinds, pushes, unknown=True)

    @property
    def targets(self) -> set[str]:
        return set(self.kinds).union(*self.instruments.values())

    def roles(self, everywhere: "Action") -> dict[str, Any]:
        """The keywords of `Experiment`. What is done `everywhere` gives way on this label's own targets."""
        kinds = {
            name: kind for name, kind in everywhere.kinds.items() if name not in self.targets
        } | self.kinds
        pushes = {z: [name for name in to if name not in kinds] for z, to in everywhere.instruments.items()}
        roles: dict[str, Any] = {
            kind: [name for name in kinds if kinds[name] == kind] for kind in TARGET_KINDS
        }
        if self.unknown:
            roles["shifted"] = UNKNOWN
        return {**roles, "instruments": {z: to for z, to in pushes.items() if to} | self.instruments}


class Labels:
    """Reads the labels that occur in a study's data.

    `labels` says where each first occurs. `columns` are those that a label may name, and
    ``column(name, role)`` finds one that the design names. Where the columns are `genes`, a label that is
    like one of them is another gene, and no slip.
    """

    def __init__(
        self,
        labels: Mapping[str, str],
        settings: Settings,
        columns: Spellings,
        column: Callable[[str, str], str],
        genes: bool = False,
    ) -> None:
        self._genes = genes or len(columns.names) > MANY_COLUMNS
        self._labels, self._settings, self._columns, self._column = labels, settings, columns, column
        self._stated = {
            key: Patterns(getattr(settings, key), labels) for key in ("skip", "conditions", "baseline")
        }
        self._used: set[tuple[str, str]] = set()
        self.everywhere = self._action(
            "", {"randomized": settings.randomized, "instruments": settings.instruments}
        )

    def actions(self) -> dict[str, Action | None]:
        """What each label stands for, or None to leave its rows out. Raises unless all are understood."""
        actions: dict[str, Action | None] = {}
        unknown = []
        for label in self._labels:
            parts = self._understand(label)
            if parts is None and label and self._settings.keep_unknown:
                parts = self._partly_unknown(label)
            if parts is None and label and self._settings.skip_unknown:
                self._partly_unknown(label)  # a slip is refused, where it would cost its rows
            elif parts is None:
                unknown.append(label)
            skipped = parts is None or any(source == "skip" for source, _, _ in parts)
            actions[label] = None if parts is None or skipped else self._combined(label, parts)
            self._used.update((source, name) for source, name, _ in parts or ())
        if "" in unknown:
            raise ValueError(EMPTY_LABEL.format(where=self._labels[""]))
        for source, stated in self._stated.items():
            for name in stated.names:
                occurs = (source, name) in self._used or any(
                    name in (stated.find(label), stated.match(label)) for label in self._labels
                )
                if not occurs and (name or source != "skip"):
                    raise ValueError(
                        f"`{source}` names the label {name!r}, which no row or file has. "
                        f"{suggestion(name, unknown or self._labels)}"
                    )
        if unknown:
            raise ValueError(self._explain(unknown))
        return actions

    def _understand(self, label: str) -> list[Part] | None:
        if whole := self._part(label):
            return [whole]
        pieces = label.split("+")
        parts: list[Part] = []
        while pieces:
            # A name may itself hold a plus, as CD4+ does, so the longest that is known is taken.
            joined = ((end, "+".join(pieces[:end]).strip()) for end in range(len(pieces), 0, -1))
            known = ((end, self._part(text, patterns=False)) for end, text in joined if text)
            end, part = next(((end, part) for end, part in known if part), (0, None))
            if part is None:
                return None
            pieces, parts = pieces[end:], [*parts, part]
        return parts

    @cached_property
    def _known(self) -> dict[str, str]:
        """The names that a label may be, by their letters and digits."""
        names = (*self._columns.names, *self._settings.baseline, *self._settings.conditions)
        return {bare(name): name for name in names if bare(name) and "*" not in name}

    def _partly_unknown(self, label: str) -> list[Part]:
        """The parts of a label, some of them unknown. One that is known but for punctuation is a slip."""
        pieces = [text for piece in label.split("+") if (text := piece.strip())] or [label]
        parts = [self._part(text, patterns=False) or ("unknown", text, folded(text)) for text in pieces]
        for text in (text for source, text, _ in parts if source == "unknown" and bare(text) in self._known):
            raise ValueError(
                f"The label {text!r} in {self._labels[label]} is nearly {self._known[bare(text)]!r}. Correct "
                'it, or give its targets in `conditions`, with "?" if they are unknown.'
            )
        return parts

    def _part(self, text: str, patterns: bool = True) -> Part | None:
        for source, stated in self._stated.items():
            if (name := stated.find(text)) is not None:
                return source, name, name
        for source, stated in self._stated.items() if patterns else ():
            if (name := stated.match(text)) is not None:
                return source, name, folded(text)
        column = self._columns.find(text) if text else None
        return None if column is None else ("target", column, column)

    def _combined(self, label: str, parts: list[Part]) -> Action:
        active = [part for part in parts if part[0] != "baseline"]
        # With one baseline, A+ctrl is A. With several, each is a background of its own.
        telling = active if active and len(self._settings.baseline) == 1 else parts
        whole = Action(frozenset((source, mark) for source, _, mark in telling))
        for source, name, _ in active:
            done = {"target": {"kind": [name]}, "unknown": {"shifted": [UNKNOWN.value]}}.get(source)
            action = self._action(label, done or self._settings.conditions[name])
            whole.unknown |= action.unknown
            for target, kind in action.kinds.items():
                _assign(whole.kinds, target, kind, label)
            whole.instruments.update(action.instruments)
        return whole

    def _action(self, label: str, done: dict[str, Any]) -> Action:
        action = Action()
        for kind in (*TARGET_KINDS, "kind"):
            for name in done.get(kind, ()):
                if name == UNKNOWN.value and kind in ("shifted", "kind"):
                    action.unknown = True
                    continue
                how = self._settings.kind if kind == "kind" else kind
                if how is None:
                    raise ValueError(NEEDS_KIND.format(label=label))
                _assign(action.kinds, self._column(name, "a target"), how, label)
        for column, targets in done.get("instruments", {}).items():
            to = tuple(self._column(name, "a target") for name in targets)
            action.instruments[self._column(column, "an instrument")] = to
        return action

    def _explain(self, unknown: list[str]) -> str:
        condition = self._settings.condition
        what = "label" if condition else "file or sheet name"
        columns = [name for name in self._columns.names if not self._genes or bare(name) == bare(unknown[0])]
        known = [*columns, *self._settings.baseline, *self._settings.conditions]
        # STAT3 beside STAT1 is another gene, and no slip.
        nearest = suggestion(unknown[0], [name for name in known if same_numbers(name, unknown[0])])
        return (
            f"The {what}{'s' * (len(unknown) > 1)} {listed(unknown)} {'are' if len(unknown) > 1 else 'is'} "
            f"neither a target nor the baseline (see {self._labels[unknown[0]]}). "
            + (f"{nearest.removesuffix('?')} for {unknown[0]!r}? " if nearest.endswith("?") else "")
            + "Name an untreated condition with `baseline`, map a label to its targets with `conditions`, "
            "or leave it out with `skip` (all such labels: `skip_unknown`). If they acted on something that "
            "was not measured, use them with `keep_unknown`."
            + (
                ""
                if condition
                else " If a column holds the labels, name it with `condition`; "
                "choose among a workbook's sheets with `sheets`."
            )
        )


def _assign(kinds: dict[str, str], target: str, kind: str, label: str) -> None:
    if kinds.setdefault(target, kind) != kind:
        raise ValueError(f"Under the label {label!r}, {target!r} is both {kinds[target]} and {kind}.")
