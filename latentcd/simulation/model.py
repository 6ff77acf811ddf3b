"""A linear structural equation model, and the data that it gives under any experiment."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..graphs.order import closure, on_loop
from ..study.experiment import Experiment, Summary
from ..study.intervention import Intervention, as_interventions
from ..study.names import Name, as_names, listed, suggestion
from .flawed import SimulatedStudy
from .flaws import Flaws, as_flaws
from .noise import Noise, noise_law
from .random_model import random_edges, random_errors
from .score import Score, score
from .truth import Truth

if TYPE_CHECKING:
    from ..results.findings import Findings

EXACT_ROWS = 10**12
# A loop whose gain is within rounding error of one has no equilibrium.
SINGULAR = 1e-12


class LinearSEM:
    """The system ``x = Bx + e`` with ``Ω = Cov(e)``.

    Parameters
    ----------
    edges
        Maps ``(cause, effect)`` to the direct effect. Loops are allowed; the data are the equilibrium.
    confounders
        Maps a pair to the covariance of its errors.
    variances
        The variance of the errors: one number, a mapping, or one per variable. The default is 1.
    variables
        All the variables in column order. The default is those mentioned, in order of appearance.
    intercepts
        A constant in each equation, given like `variances`. The default is 0.

    Attributes
    ----------
    B, omega
        Read-only arrays in the order of `variables`; ``B[j, i]`` is the direct effect of i on j.

    Examples
    --------
    >>> model = LinearSEM(edges={("x", "y"): 0.5}, confounders={("x", "y"): 0.3})
    >>> float(model.exact().data.covariance.loc["x", "y"])
    0.8
    >>> float(model.exact(randomized="x").data.covariance.loc["x", "y"])
    0.5
    """

    def __init__(
        self,
        edges: Mapping[Any, float] | None = None,
        confounders: Mapping[Any, float] | None = None,
        *,
        variances: Any = None,
        variables: Iterable[Name] | None = None,
        intercepts: Any = None,
    ) -> None:
        edges, confounders = edges or {}, confounders or {}
        for pair in (*edges, *confounders):
            if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] == pair[1]:
                raise ValueError(f"An edge or a confounder is a pair of two variables; got {pair!r}.")
        mentioned = [name for pair in (*edges, *confounders) for name in pair]
        self.variables = as_names(mentioned if variables is None else variables)
        if not self.variables:
            raise ValueError("The model has no variables. Give `edges`, `confounders` or `variables`.")
        self._at = {name: i for i, name in enumerate(self.variables)}
        self.B = np.zeros((len(self._at), len(self._at)))
        self.omega = np.diag(self._per_variable(variances, 1.0, "variances"))
        self.intercepts = self._per_variable(intercepts, 0.0, "intercepts")
        for (cause, effect), size in edges.items():
            self.B[self.index(effect), self.index(cause)] = size
        for (one, other), size in confounders.items():
            if confounders.get((other, one), size) != size and not np.isnan(size):
                raise ValueError(f"The confounder of {one!r} and {other!r} is given twice, with two values.")
            i, j = self.index(one), self.index(other)
            self.omega[i, j] = self.omega[j, i] = size
        if (bad := ~np.all(np.isfinite(self.B + self.omega + self.intercepts[:, None]), 1)).any():
            raise ValueError(f"The model needs finite numbers for {self._named(bad)}.")
        for array in (self.B, self.omega, self.intercepts):
            array.flags.writeable = False
        self.response = self._equilibrium()
        self._loadings = self.response @ self._error_root()

    @classmethod
    def from_matrices(
        cls, B: Any, omega: Any = None, *, variables: Iterable[Name] | None = None, intercepts: Any = None
    ) -> "LinearSEM":
        """The model with ``B[effect, cause]`` and Ω (default: the identity), on x1, x2, ... by default."""
        B = np.asarray(B, float)
        omega = np.eye(len(B)) if omega is None else np.asarray(omega, float)
        names = as_names([f"x{i + 1}" for i in range(len(B))] if variables is None else variables)
        if not B.shape == omega.shape == (len(names), len(names)):
            raise ValueError(f"B {B.shape} and omega {omega.shape} need {len(names)} rows and columns each.")
        if not np.allclose(omega, omega.T, atol=0):
            raise ValueError("`omega` is a covariance matrix, so it must be symmetric.")
        return cls(
            {(names[i], names[j]): B[j, i] for j, i in np.argwhere(B)},
            {(names[i], names[j]): omega[i, j] for i, j in np.argwhere(np.triu(omega, 1))},
            variances=np.diag(omega),
            variables=names,
            intercepts=intercepts,
        )

    @classmethod
    def random(
        cls,
        variables: int | Iterable[Name],
        *,
        degree: float = 2.0,
        confounders: int | None = None,
        factors: int = 0,
        factor_size: int = 3,
        loops: int = 0,
        effects: tuple[float, float] = (0.3, 0.9),
        loadings: tuple[float, float] = (0.6, 1.2),
        rng: Any = None,
    ) -> "LinearSEM":
        """A random model with error variances 1, whose column order says nothing of its causal order.

        Parameters
        ----------
        variables
            Their names, or their number (they are then x1, x2, ...).
        degree
            The mean number of edges at a variable, in and out. N - 1 or more gives a complete graph.
        confounders
            The number of pairs with a hidden cause of their own, at most all pairs. The default is N // 2.
        factors, factor_size
            The number of further hidden causes, and of the variables behind which each stands.
        loops
            The number of further edges from a variable back to one of its ancestors. They are weakened
            until the system is stable.
        effects
            The least and the greatest size of an edge. Signs are random.
        loadings
            The same for a hidden cause's effect, relative to the variable's own noise.
        rng
            A seed or a NumPy generator.
        """
        names = None if isinstance(variables, Integral) else as_names(variables)
        n = int(variables) if names is None else len(names)  # type: ignore[arg-type]
        pairs = n // 2 if confounders is None else confounders
        if n < 1 or min(degree, pairs, factors, loops) < 0:
            raise ValueError(
                "A model needs a variable, and no negative degree, confounders, factors or loops."
            )
        if factors and not 2 <= factor_size <= n:
            raise ValueError(f"`factor_size` must lie between 2 and the {n} variables; got {factor_size}.")
        rng = np.random.default_rng(rng)
        B = random_edges(rng, n, degree, loops, effects)
        return cls.from_matrices(
            B, random_errors(rng, n, pairs, factors, factor_size, loadings), variables=names
        )

    def index(self, name: Name) -> int:
        """The place of a variable in `variables`, `B` and `omega`."""
        if name not in self._at:
            raise ValueError(f"{name!r} is not a variable of the model. {suggestion(name, self.variables)}")
        return self._at[name]

    def vector(self, sizes: Mapping[Any, float]) -> Floats:
        """N: the size given for each variable, and zero for the others."""
        return self._per_variable(sizes, 0.0, "sizes")

    def columns(self, step: Intervention) -> pd.Index:
        """The columns of an experiment: the variables, then its instruments."""
        return pd.Index([*self.variables, *step.instruments], tupleize_cols=False)

    @property
    def mean(self) -> Floats:
        """N: each variable's mean in the passive system."""
        return self.response @ self.intercepts

    @property
    def spread(self) -> Floats:
        """N: each variable's standard deviation in the passive system."""
        return np.linalg.norm(self._loadings, axis=1)

    @property
    def edges(self) -> pd.DataFrame:
        """The true edges: ``cause, effect, coefficient``."""
        return self._directed(self.B, self.B != 0)

    @property
    def total_effects(self) -> pd.DataFrame:
        """``cause, effect, coefficient`` for each pair joined by a directed path, even if paths cancel."""
        joined = closure(self.B != 0) & ~np.eye(len(self.B), dtype=bool)
        return self._directed(self.response / np.diag(self.response), joined)

    @property
    def confounders(self) -> pd.DataFrame:
        """The true confounded pairs: ``var1, var2, covariance, correlation``."""
        i, j = np.nonzero(np.triu(self.omega, 1))
        spread, size = np.sqrt(np.diag(self.omega)), self.omega[i, j]
        names = {"var1": self._labels[i], "var2": self._labels[j]}
        return pd.DataFrame({**names, "covariance": size, "correlation": size / (spread[i] * spread[j])})

    def sample(self, n: int, *, noise: Noise = "gaussian", rng: Any = None, **roles: Any) -> Experiment:
        """`n` rows of one experiment, whose `roles` are the keywords of `Intervention`.

        `noise` is the law of the errors: "gaussian", "uniform", "laplace", "student" (5 degrees of freedom),
        "exponential", "binary", or a function of ``(rng, shape)`` with mean 0 and variance 1. Correlated
        errors mix such draws. Randomized values and instruments are Gaussian.
        """
        return self.run([roles], n, noise=noise, rng=rng)[0]

    def exact(self, *, n: int = EXACT_ROWS, **roles: Any) -> Experiment:
        """The population covariance matrix and means of one experiment, declared to come from `n` rows."""
        return self.run_exact([roles], n)[0]

    def run(
        self,
        design: Iterable[Any],
        n: int | Sequence[int],
        *,
        noise: Noise = "gaussian",
        flaws: Flaws | None = None,
        rng: Any = None,
    ) -> SimulatedStudy:
        """A sample of each experiment of `design`, with `n` rows each, or ``n[k]`` in the k-th.

        A design is a plan, or a list with a dict of roles per experiment; ``{}`` is a passive one.
        The list returned also holds the truth about its `flaws`. A seed gives the same errors with and
        without them, so two such studies differ by the flaws alone.
        """
        draw, flaws, rng = noise_law(noise), as_flaws(flaws), np.random.default_rng(rng)
        sized, ideal = self._sized_steps(design, n), []
        for step, rows in sized:
            errors = draw(rng, (rows, len(self.B))) @ self._loadings.T
            outside = rng.standard_normal((rows, len(step.randomized) + len(step.instruments)))
            ideal.append(self._respond(step, errors, outside, np.ones((rows, 1))))
        seed = int(rng.integers(2**63)) if flaws.present else 0
        return SimulatedStudy(Truth(self, [step for step, _ in sized], flaws, seed), ideal)

    def run_exact(self, design: Iterable[Any], n: int | Sequence[int] = EXACT_ROWS) -> list[Experiment]:
        """The population moments of each experiment of `design`."""
        study = []
        for step, rows in self._sized_steps(design, n):
            # The response is linear, so a row per independent source, and one for the constant, gives all.
            sources = np.eye(len(self.B) + len(step.randomized) + len(step.instruments) + 1)
            errors = np.vstack([self._loadings.T, np.zeros((len(sources) - len(self.B), len(self.B)))])
            values = self._respond(step, errors, sources[:, len(self.B) : -1], sources[:, -1:])
            columns = self.columns(step)
            covariance = pd.DataFrame(values[:-1].T @ values[:-1], index=columns, columns=columns)
            study.append(Experiment(Summary(covariance, rows, pd.Series(values[-1], columns)), **step.roles))
        return study

    def score(self, result: "Findings") -> Score:
        """How `result` compares with this model, edges and confounders apart."""
        return score(self, result)

    def __repr__(self) -> str:
        edges, pairs = np.count_nonzero(self.B), np.count_nonzero(np.triu(self.omega, 1))
        return f"LinearSEM({len(self.B)} variables, {edges} edges, {pairs} confounded pairs)"

    def _respond(self, step: Intervention, passive: Floats, outside: Floats, constant: Floats) -> Floats:
        """The columns under `step`, from the values that the same errors would have given without it.

        Setting a variable is the same as adding to its equation just what brings it to that value, so one
        inverse of I - B serves every experiment.
        """
        response, n_random = self.response, len(step.randomized)
        instruments = outside[:, n_random:] @ _instrument_root(step).T
        constants = self.intercepts + self.vector(step.shifts) + self.vector(step.unnamed)
        pushes = np.array([*map(self.vector, step.strengths.values()), constants])
        values = passive + np.hstack([instruments, constant]) @ (pushes @ response.T)
        if targets := (*step.randomized, *step.clamped):
            cut = [self._at[target] for target in targets]
            wanted = np.hstack([outside[:, :n_random], np.tile(constant, len(step.clamped))])
            wanted *= [step.sizes[target] for target in targets]
            among = response[np.ix_(cut, cut)]
            if self._has_loops and abs(np.linalg.eigvals(among)).min() < SINGULAR:
                raise ValueError(f"With {listed(targets)} set, a loop has gain 1 and so no equilibrium.")
            values += np.linalg.solve(among, (wanted - values[:, cut]).T).T @ response[:, cut].T
            values[:, cut] = wanted
        return np.hstack([values, instruments])

    def _sized_steps(self, design: Iterable[Any], n: Any) -> list[tuple[Intervention, int]]:
        steps = as_interventions(design)
        sizes = list(n) if np.ndim(n) else [n] * len(steps)
        if len(sizes) != len(steps) or not all(rows >= 1 and rows % 1 == 0 for rows in sizes):
            raise ValueError(f"`n` is a whole number of rows from 1, or one per experiment; got {n!r}.")
        for step in steps:
            step.check(self.variables)
        return list(zip(steps, map(int, sizes), strict=True))

    def _per_variable(self, values: Any, default: float, keyword: str) -> Floats:
        filled = np.full(len(self._at), default)
        if isinstance(values, Mapping | pd.Series):
            for name, value in values.items():
                filled[self.index(name)] = value
        elif values is not None:
            if np.shape(values) not in ((), filled.shape):
                raise ValueError(f"`{keyword}` is a number, a mapping, or {len(filled)} numbers.")
            filled[:] = values
        return filled

    @cached_property
    def _has_loops(self) -> bool:
        return bool(on_loop(self.B != 0).any())

    def _equilibrium(self) -> Floats:
        system = np.eye(len(self.B)) - self.B
        if self._has_loops and abs(np.linalg.eigvals(system)).min() < SINGULAR:
            looped = self._named(np.any(on_loop(self.B != 0), axis=0))
            raise ValueError(f"A loop among {looped} has gain 1, so the model has no equilibrium.")
        return np.linalg.inv(system)

    def _error_root(self) -> Floats:
        try:
            return np.linalg.cholesky(self.omega)
        except np.linalg.LinAlgError:
            involved = self._named(abs(np.linalg.eigh(self.omega)[1][:, 0]) > 0.1)
            raise ValueError(
                f"The errors of {involved} have no valid covariance matrix. "
                "Raise their `variances`, or weaken their `confounders`."
            ) from None

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self.variables, tupleize_cols=False)

    def _named(self, chosen: Mask) -> str:
        return listed(self._labels[chosen].tolist())

    def _directed(self, sizes: Floats, chosen: Mask) -> pd.DataFrame:
        cause, effect = np.nonzero(chosen.T)
        names = {"cause": self._labels[cause], "effect": self._labels[effect]}
        return pd.DataFrame({**names, "coefficient": sizes[effect, cause]})


def _instrument_root(step: Intervention) -> Floats:
    count = len(step.instruments)
    try:
        correlation = np.broadcast_to(step.instrument_correlation, (count, count)).astype(float)
        np.fill_diagonal(correlation, 1)
        return np.linalg.cholesky(correlation)
    except ValueError:
        raise ValueError(
            f"`instrument_correlation` gives no valid correlation matrix for {listed(step.instruments)}."
        ) from None
