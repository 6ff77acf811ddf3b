"""Which variables are readouts, which studies count as screens, and the path of one to its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .estimators.choice import MOST_VARIABLES, is_short_screen, screen_obstacle
from .estimators.estimate import Estimate, Status
from .estimators.screen import estimator, unreplicated
from .estimators.screen.findings import Responses
from .estimators.screen.responses import against_baselines, responses
from .results.result import Result
from .results.screen import screen_result
from .results.setup import Setup
from .study.experiment import Summary
from .study.knowledge import Constraints, Knowledge
from .study.loaded import LoadedStudy
from .study.names import Name, as_names, listed, suggestion
from .study.reduce import Declared
from .study.screen import FEWEST_DF
from .study.screen_pass import reduce_screen

# A screen holds dozens of tables with an entry for each cause and variable, so their size is limited.
MOST_PAIRS = 50_000_000


@dataclass(frozen=True)
class Roles:
    """The variables of a study, and the `readouts` among them, which may be so `by_default`."""

    variables: tuple[Name, ...]
    readouts: tuple[Name, ...]
    by_default: bool

    @classmethod
    def of(cls, given: LoadedStudy, readouts: tuple[Name, ...] | None) -> "Roles":
        """The stated `readouts` join the variables. With None, those that were read with the study are taken.

        Failing both, the untargeted variables of a study past the likelihood's size become readouts, unless
        the targets are past that size too and outnumber them.
        """
        variables = given.variables or _unassigned(given)
        targets = {name for e in given.experiments for name in e.targets}
        stated = given.readouts if readouts is None else readouts
        columns = set().union(*dict.fromkeys(e.columns for e in given.experiments))
        for name in (name for name in stated if name not in columns):
            raise ValueError(f"The readout {name!r} is not a column. {suggestion(name, columns)}")
        if moved := [name for name in stated if name in targets]:
            raise ValueError(
                f"{listed(moved)} is a target, so it cannot be a readout. Leave it out of `readouts`."
            )
        variables = tuple(dict.fromkeys([*variables, *stated]))
        knowledge = given.knowledge or Knowledge()
        required = {cause for cause, _ in knowledge.required}
        if causing := [name for name in stated if name in required]:
            raise ValueError(f"The knowledge requires an effect of {listed(causing)}, which is a readout.")
        if stated or readouts is not None or len(variables) <= MOST_VARIABLES:
            return cls(variables, stated, False)
        others = tuple(name for name in variables if name not in targets and name not in required)
        intervened = targets or any(e.unknown for e in given.experiments)
        if not intervened or MOST_VARIABLES < len(targets) > len(others):
            return cls(variables, (), False)
        return cls(variables, others, bool(others))

    def causes(self, knowledge: Knowledge) -> tuple[Name, ...]:
        """The variables that a screen holds in its square tables.

        Readouts are among them if the knowledge speaks of them, or if there would not be two otherwise.
        """
        apart = set(self.readouts) - set(knowledge.mentioned())
        spare = self.readouts[: max(2 - len(self.variables) + len(apart), 0)]
        return tuple(name for name in self.variables if name not in apart or name in spare)

    def constraints(self, knowledge: Knowledge, names: Sequence[Name]) -> Constraints:
        """The knowledge on `names`, and that no readout is a cause."""
        stated, readouts = knowledge.constraints(names), set(self.readouts)
        return replace(stated, allowed=stated.allowed & np.array([name not in readouts for name in names]))

    def with_open_pairs(self, estimate: Estimate, names: Sequence[Name]) -> Estimate:
        """A covariance of two readouts may be an effect of one on the other, so its kind is undetermined."""
        if not self.readouts:
            return estimate
        readouts, pairs = set(self.readouts), estimate.confounders
        is_readout = np.array([name in readouts for name in names])
        linked = pairs.found & np.outer(is_readout, is_readout)
        return replace(estimate, confounders=pairs.replaced(linked, status=Status.AMBIGUOUS))


def _unassigned(given: LoadedStudy) -> tuple[Name, ...]:
    """The columns that have no other role."""
    taken = {*given.controls, *as_names(given.cluster), given.weights, given.time}
    taken.update(*(e.instruments for e in given.experiments))
    layouts = dict.fromkeys(e.columns for e in given.experiments)
    return as_names(name for layout in layouts for name in layout if name not in taken)


def is_screen(declared: Declared, roles: Roles, insist: bool) -> bool:
    """Whether the user does `insist` on a screen, or the likelihood has too many variables or few rows."""
    reason = _obstacle(declared, roles)
    if reason and insist:
        raise ValueError(f"method='screen' cannot fit this study: {reason}. Use method='iv'.")
    if reason or insist or len(roles.variables) > MOST_VARIABLES:
        return not reason
    tables = [e.data for e in declared.experiments]
    if not all(isinstance(table, pd.DataFrame) for table in tables):
        return False
    return is_short_screen(declared.design, len(roles.variables), sum(map(len, tables)))


def _obstacle(declared: Declared, roles: Roles) -> str:
    """Why a study cannot be fitted as a screen; empty if it can."""
    return _lacks_rows(declared) or screen_obstacle(declared.design, bool(roles.readouts))


def _lacks_rows(declared: Declared) -> str:
    if declared.columns.dependence.columns:
        return "it has neither clustered nor HAC errors"
    if any(isinstance(e.data, Summary) for e in declared.experiments):
        return "it needs rows, and not covariance matrices"
    return ""


def fit_screen(declared: Declared, roles: Roles, given: LoadedStudy, alpha: float) -> Result:
    """Read and fit a screen whose causes are the variables of `declared`."""
    knowledge, causes = given.knowledge or Knowledge(), declared.columns.variables
    held = set(causes)
    apart = tuple(name for name in roles.variables if name not in held)
    if len(causes) * len(roles.variables) > MOST_PAIRS:
        raise ValueError(
            f"There are {len(causes):,} possible causes of {len(roles.variables):,} variables, and the "
            f"limit is {MOST_PAIRS:,} pairs. Choose fewer with `variables`, and fit the rest in another run."
        )
    constraints = roles.constraints(knowledge, causes)
    screen, labels = reduce_screen(declared, apart, given.noise, given.perturbations)
    readouts = set(roles.readouts)
    screen = replace(screen, effects_only=np.array([name in readouts for name in causes]))
    fit = (estimator if screen.df >= FEWEST_DF else unreplicated).fit(screen, constraints, alpha)
    setup = Setup(
        labels, screen.design, knowledge, "screen", alpha, declared.columns.dependence.cov_type, 0,
        screen.scale[: len(causes)], given.notes, roles.readouts, roles.by_default, given.perturbations,
    )  # fmt: skip
    return screen_result(setup, screen, fit, apart, given.inputs)


def find_responses(declared: Declared, setup: Setup, estimate: Estimate) -> Responses | None:
    """What each perturbation changed, for a study that another method fitted. It reads the rows again."""
    treated = declared.design.treated
    if not treated.any() or treated.all() or _lacks_rows(declared):
        return None
    try:
        screen, _ = reduce_screen(declared, perturbations=setup.perturbations)
    except ValueError:
        return None
    if screen.df < FEWEST_DF:
        return None
    batch = estimate.posterior.flaws.batch if estimate.posterior else 0.0
    found = responses(against_baselines(screen, batch**2), setup.alpha)
    unit = (screen.scale / setup.scale)[found.variable]
    return replace(found, estimate=found.estimate * unit, std_error=found.std_error * unit)
