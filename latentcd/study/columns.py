"""Which column plays which role."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .clusters import Dependence
from .experiment import Experiment, Summary
from .names import Name, Names, as_names, misspelling, suggestion

MOST_VARIABLES = 5000
LEAVE_OUT = "To leave it out, list the other columns in `variables`."


@dataclass(frozen=True)
class Columns:
    """The roles of the columns. `categorical` has the controls and instruments that hold labels."""

    variables: tuple[Name, ...]
    controls: tuple[Name, ...]
    weights: Name = None
    dependence: Dependence = field(default_factory=Dependence)
    categorical: frozenset[Name] = frozenset()

    @property
    def factors(self) -> list[Name]:
        """The categorical controls."""
        return [name for name in self.controls if name in self.categorical]

    def used(self, instruments: Sequence[Name]) -> list[Name]:
        """The columns that a row must have in order to count."""
        extra = [*self.dependence.columns, *as_names(self.weights)]
        return list(dict.fromkeys([*self.variables, *self.controls, *instruments, *extra]))

    def numeric(self, instruments: Sequence[Name]) -> list[Name]:
        """The columns that hold numbers or dates, in the order of a block."""
        return [
            *self.variables,
            *(name for name in (*self.controls, *instruments) if name not in self.categorical),
        ]


def titles(experiments: Sequence[Experiment]) -> list[str]:
    """How messages refer to each experiment."""
    return [
        f"experiment {k + 1} ({e.describe()})" if e.name is None else f"experiment {e.name!r}"
        for k, e in enumerate(experiments)
    ]


def assign_roles(
    experiments: Sequence[Experiment],
    variables: Names,
    controls: Names,
    weights: Name = None,
    dependence: Dependence = Dependence(),  # noqa: B008 (frozen)
    may_lack: bool = False,
) -> Columns:
    """Check the roles against every experiment's columns. `variables` defaults to all with no other role.

    With `may_lack`, an experiment need not have every variable.
    """
    for keyword, name in (("time", dependence.time), ("weights", weights)):
        if name is not None and np.ndim(np.asarray(name, object)) > 0:
            raise ValueError(f"`{keyword}` is the name of one column; got a {type(name).__name__}.")
    instruments, controls = (
        as_names(column for e in experiments for column in e.instruments),
        as_names(controls),
    )
    grouping = tuple(name for name in dependence.columns if name not in (*controls, *instruments))
    roles = {
        "an instrument": instruments,
        "the weights": as_names(weights),
        "a control": controls,
        "the cluster" if dependence.clusters else "the time": grouping,
    }
    if variables is None:
        taken = {name for names in roles.values() for name in names}
        layouts = dict.fromkeys(e.columns for e in experiments)
        variables = [name for layout in layouts for name in layout if name not in taken]
    columns = Columns(as_names(variables), controls, weights, dependence)
    _check_size(len(columns.variables))
    role_of: dict[Name, str] = {}
    for role, names in {"a variable": columns.variables, **roles}.items():
        for name in names:
            if role_of.setdefault(name, role) != role:
                raise ValueError(f"{name!r} is both {role_of[name]} and {role}. Give it one role.")
    needed, checked = columns.used(())[len(columns.variables) :], set()
    anywhere = set().union(*dict.fromkeys(e.columns for e in experiments))
    for experiment, where in zip(experiments, titles(experiments), strict=True):
        for target in experiment.targets:
            if target not in anywhere:
                raise ValueError(
                    f"{target!r} is not a column of {where} ({experiment.describe()}), nor of any other. "
                    f"{suggestion(target, experiment.columns)} If it was not measured, say shifted=UNKNOWN."
                )
            if role_of.get(target) != "a variable":
                raise ValueError(
                    f"{target!r} is a target of {where} but "
                    f"{role_of.get(target, 'not among the variables')}. "
                    "Make it a variable, or leave that experiment out."
                )
        if isinstance(experiment.data, Summary) and (dependence.columns or weights is not None):
            raise ValueError(f"Clusters, times and weights need rows, but {where} is a covariance matrix.")
        if experiment.columns not in checked:
            checked.add(experiment.columns)
            present = set(experiment.columns)
            for name in (name for name in needed if name not in present):
                raise ValueError(
                    f"{name!r} is {role_of[name]}, but not a column of {where}. "
                    f"{suggestion(name, experiment.columns)}"
                )
    absent_variables(experiments, columns.variables, may_lack)
    return columns


def absent_variables(
    experiments: Sequence[Experiment], variables: Sequence[Name], allowed: bool
) -> list[frozenset[Name]]:
    """The variables that are no column of each experiment.

    Even where that is `allowed`, a name is refused if it is nowhere, or if it seems to be misspelled.
    """
    layouts = {layout: set(layout) for layout in dict.fromkeys(e.columns for e in experiments)}
    absent = {layout: [name for name in variables if name not in has] for layout, has in layouts.items()}
    for k, experiment in enumerate(experiments):
        for name in absent[experiment.columns]:
            if not any(name in layout for layout in layouts.values()):
                advice = suggestion(name, experiment.columns)
            elif (twin := misspelling(name, experiment.columns, layouts.values())) is not None:
                advice = f"Did you mean {twin!r}? If they differ, add {name!r} there as an empty column."
            elif isinstance(experiment.data, Summary):
                advice = "A covariance matrix needs every variable."
            elif not allowed:
                advice = "Only method='joint' can use an experiment that lacks a variable."
            else:
                continue
            raise ValueError(
                f"{name!r} is a variable, but not a column of {titles(experiments)[k]}. {advice} {LEAVE_OUT}"
            )
    return [frozenset(absent[e.columns]) for e in experiments]


def _check_size(n_variables: int) -> None:
    if n_variables < 2:
        raise ValueError(f"At least 2 variables are needed; there are {n_variables}.")
    if n_variables > MOST_VARIABLES:
        raise ValueError(
            f"There are {n_variables:,} variables, and the limit is {MOST_VARIABLES:,}. "
            "Choose fewer with `variables`, for instance those that were intervened on."
        )
