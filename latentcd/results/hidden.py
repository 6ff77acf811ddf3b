"""Hidden causes, in the user's names and units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import qr

from ..arrays import Floats, Ints
from ..assessment.factors import Group, group_confounders
from ..estimators.estimate import Estimate, Posterior
from ..study.names import Name, listed

COLUMNS = ["hidden", "variable", "loading", "std_error", "correlation", "identified", "note"]
# A statistic, its degrees of freedom and its p-value.
Test = tuple[float, int, float]
UNTESTED: Test = (np.nan, 0, np.nan)


class Factor(NamedTuple):
    """N loadings in standard units, which are `rotated` if they are one of many that fit alike."""

    loadings: Floats
    rotated: bool


@dataclass(frozen=True)
class HiddenCause:
    """An unmeasured variable of variance 1 behind `variables`.

    `loadings` has a row per variable: the direct effect on it in the data's units (`loading`), its
    `std_error`, and the `correlation` with the variable's error. All signs can be reversed together. They are
    NaN unless `identified`, and `note` says why. `statistic`, `df` and `p_value` test the null that the cause
    accounts for the correlations among its variables; `p_value` is NaN where there are too few to test,
    and for a factor that the likelihood fitted.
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
    """As few hidden causes as explain the confounded pairs: a sequence of `HiddenCause`.

    The factors that the likelihood fitted come first, and then the others, largest first.
    `weak_pairs` lists the confounded pairs that fit into no larger cause and are too weak to demand one of
    their own. `undetermined` counts the pairs on which the experiments are silent.
    `with_readouts` counts a screen's confounded pairs of a cause and a readout. Grouping those would take
    the pairs of two readouts, which are not tested.
    """

    causes: tuple[HiddenCause, ...]
    weak_pairs: tuple[tuple[Name, Name], ...]
    undetermined: int
    with_readouts: int | None = None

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
        lines = [repr(cause) for cause in self.causes] or [
            f"No hidden cause was found{' among the causes' * (self.with_readouts is not None)}."
        ]
        if self.weak_pairs:
            lines.append(f"Confounded, but too weakly to demand a cause: {listed(self.weak_pairs)}.")
        if self.undetermined:
            lines.append(f"Undetermined pairs, which may hide further causes: {self.undetermined}.")
        if self.with_readouts is not None:
            lines.append(
                f"Confounded pairs with a readout, which `confounders` lists: {self.with_readouts:,}. They "
                "are not grouped, as pairs of two readouts are not tested."
            )
        return "\n".join(lines)


def hidden_causes(
    estimate: Estimate, variables: Sequence[Name], scale: Floats, alpha: float, factors_apart: bool = False
) -> HiddenCauses:
    """The fitted factors, and then the groups of the confounded pairs that they leave.

    With `factors_apart`, the confounders are already without the factors.
    """
    groups, weak = group_confounders(replace(estimate, posterior=None) if factors_apart else estimate, alpha)
    spread, unused = np.sqrt(estimate.variances), _labels(variables)
    causes: list[HiddenCause] = []

    def add(members: Ints, labels: list[str], numbers: Floats | None, test: Test, note: str) -> None:
        """`numbers` holds the members' loadings and errors in standard units, if they are identified."""
        names, table = tuple(variables[i] for i in members), np.full((len(members), 3), np.nan)
        if numbers is not None:
            table = np.column_stack([*(numbers * scale[members]), numbers[0] / spread[members]])
        loadings = pd.DataFrame(table, pd.Index(names, name="variable", tupleize_cols=False), COLUMNS[2:5])
        causes.extend(
            HiddenCause(label, names, loadings, numbers is not None, *test, note) for label in labels
        )

    if (posterior := estimate.posterior) is not None:
        for members, columns in _by_reach(posterior):
            labels = [next(unused) for _ in columns]
            if len(columns) > 1:
                add(members, labels, None, UNTESTED, _rotated(labels))
            else:
                fitted = np.array([posterior.loadings, posterior.loading_errors])[:, members, columns[0]]
                add(members, labels, fitted, UNTESTED, "It was fitted as a factor, together with the edges.")
    for group in groups:
        order, numbers = np.argsort(group.members), None
        members, labels = group.members[order], [next(unused) for _ in range(group.rank)]
        if group.std_errors is not None:
            numbers = np.array([group.loadings[order, 0], group.std_errors[order]]) * spread[members]
        add(members, labels, numbers, (group.statistic, group.df, group.p_value), _note(group, labels))
    pairs = tuple((variables[i], variables[j]) for i, j in weak)
    return HiddenCauses(tuple(causes), pairs, int(np.triu(estimate.confounders.undetermined, 1).sum()))


def fitted_factors(posterior: Posterior, variables: Sequence[Name]) -> dict[str, Factor]:
    """Each factor, by the name that `hidden_causes` gives it.

    Factors that reach the same variables can be rotated at will. They are given in the rotation in which
    each skips one more variable than the last, so that a model with these zeros is identified.
    """
    factors: dict[str, Factor] = {}
    unused = _labels(variables)
    for _, columns in _by_reach(posterior):
        loadings = posterior.loadings[:, columns].T
        if len(columns) > 1:
            _, triangle, pivots = qr(loadings, mode="economic", pivoting=True)
            loadings = triangle[:, np.argsort(pivots)]
        factors |= {next(unused): Factor(row, len(columns) > 1) for row in loadings}
    return factors


def _by_reach(posterior: Posterior) -> list[tuple[Ints, list[int]]]:
    """Each set of variables that a factor reaches, largest first, with the factors that reach just those."""
    columns: dict[tuple[int, ...], list[int]] = {}
    for f, loadings in enumerate(posterior.loadings.T):
        columns.setdefault(tuple(np.flatnonzero(loadings)), []).append(f)
    return [
        (np.array(members), columns[members]) for members in sorted(columns, key=len, reverse=True) if members
    ]


def _labels(variables: Sequence[Name]) -> Iterator[str]:
    """H1, H2 and so on, unless a variable has such a name."""
    prefix = "H"
    while any(str(name).startswith(prefix) and str(name)[len(prefix) :].isdigit() for name in variables):
        prefix += "_"
    return (f"{prefix}{number}" for number in count(1))


def _rotated(labels: list[str]) -> str:
    return (
        f"These variables need {len(labels)} causes ({labels[0]} to {labels[-1]}). Any rotation of those "
        "fits as well, so neither the loadings nor which cause reaches which variable is identified."
    )


def _note(group: Group, labels: list[str]) -> str:
    if group.rank > 1:
        return _rotated(labels)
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
