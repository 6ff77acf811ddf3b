"""Hidden causes, in the user's names and units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..estimators.estimate import Estimate
from ..estimators.factors import Group, group_confounders
from ..study.names import Name, listed

COLUMNS = ["hidden", "variable", "loading", "std_error", "correlation", "identified", "note"]


@dataclass(frozen=True)
class HiddenCause:
    """An unmeasured variable of variance 1 behind `variables`.

    `loadings` has a row per variable: the direct effect on it in the data's units (`loading`), its
    `std_error`, and the `correlation` with the variable's error. All signs can be reversed together. They are
    NaN unless `identified`, and `note` says why. `statistic`, `df` and `p_value` test the null that the cause
    accounts for the correlations among its variables; `p_value` is NaN where there are too few to test.
    """

    name: str
    variables: tuple[Name, ...]
    loadings: pd.DataFrame
    identified: bool
    statistic: float
    df: int
    p_value: float
    note: str

    def __repr__(self) -> str:
        if not self.identified:
            return f"{self.name} -> {listed(self.variables)}. {self.note}"
        sizes = zip(self.variables, self.loadings["loading"], strict=True)
        return f"{self.name} -> {', '.join(f'{name!r} ({size:.3g})' for name, size in sizes)}. {self.note}"


@dataclass(frozen=True)
class HiddenCauses:
    """As few hidden causes as explain the confounded pairs: a sequence of `HiddenCause`, largest first.

    `weak_pairs` lists the confounded pairs that fit into no larger cause and are too weak to demand one of
    their own. `undetermined` counts the pairs on which the experiments are silent.
    """

    causes: tuple[HiddenCause, ...]
    weak_pairs: tuple[tuple[Name, Name], ...]
    undetermined: int

    def __len__(self) -> int:
        return len(self.causes)

    def __iter__(self) -> Iterator[HiddenCause]:
        return iter(self.causes)

    def __getitem__(self, at: int) -> HiddenCause:
        return self.causes[at]

    @property
    def table(self) -> pd.DataFrame:
        """A row per cause and variable."""
        rows = [
            (cause.name, name, *numbers, cause.identified, cause.note)
            for cause in self.causes
            for name, numbers in zip(cause.variables, cause.loadings.to_numpy(), strict=True)
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    def __repr__(self) -> str:
        lines = [repr(cause) for cause in self.causes] or ["No hidden cause was found."]
        if self.weak_pairs:
            lines.append(f"Confounded, but too weakly to demand a cause: {listed(self.weak_pairs)}.")
        if self.undetermined:
            lines.append(f"Undetermined pairs, which may hide further causes: {self.undetermined}.")
        return "\n".join(lines)


def hidden_causes(estimate: Estimate, variables: Sequence[Name], scale: Floats, alpha: float) -> HiddenCauses:
    """Group the confounded pairs of `estimate`, and label the groups."""
    groups, weak = group_confounders(estimate, alpha)
    spread = scale * np.sqrt(estimate.variances)
    prefix = "H"
    while any(str(name).startswith(prefix) and str(name)[len(prefix) :].isdigit() for name in variables):
        prefix += "_"
    causes: list[HiddenCause] = []
    for group in groups:
        order = np.argsort(group.members)
        members = group.members[order]
        names = tuple(variables[i] for i in members)
        numbers = np.full((len(names), 3), np.nan)
        if group.std_errors is not None:
            sizes, errors = group.loadings[order, 0], group.std_errors[order]
            numbers = np.column_stack([sizes * spread[members], errors * spread[members], sizes])
        index = pd.Index(names, name="variable", tupleize_cols=False)
        labels = [f"{prefix}{len(causes) + 1 + f}" for f in range(group.rank)]
        test = (group.statistic, group.df, group.p_value)
        loadings, note = pd.DataFrame(numbers, index, COLUMNS[2:5]), _note(group, labels)
        causes += [HiddenCause(label, names, loadings, group.identified, *test, note) for label in labels]
    pairs = tuple((variables[i], variables[j]) for i, j in weak)
    return HiddenCauses(tuple(causes), pairs, int(np.triu(estimate.confounders.undetermined, 1).sum()))


def _note(group: Group, labels: list[str]) -> str:
    if group.rank > 1:
        return (
            f"These variables need {group.rank} causes ({labels[0]} to {labels[-1]}). Any rotation of those "
            "fits as well, so neither the loadings nor which cause reaches which variable is identified."
        )
    if len(group.members) == 2:
        return (
            "With two variables only the product of the loadings is identified: it is the pair's covariance."
        )
    if not group.identified:
        return "Too few of the pairs among these variables are determined to identify the loadings."
    if group.df == 0:
        return (
            "The signs and sizes of the correlations allow one cause, but nothing is left to test it: "
            "a separate cause for each pair fits as well."
        )
    return f"One cause accounts for their correlations (p = {group.p_value:.2g})."
