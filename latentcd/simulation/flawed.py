"""A simulated study: its ideal rows with the flaws put in, and the truth behind them.

The flaws act in the order in which they arise. First the system answers to what was really done to it, and
then that answer is measured.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..study.experiment import UNKNOWN, Experiment
from .random_model import signed
from .truth import Truth

# The least and the greatest distance of a gross outlier, in standard deviations.
OUTLIER = (8.0, 30.0)
# Saturating effects have settled when a round moves no cell by this many standard deviations.
SETTLED = 1e-10
# Rounds beyond the N that a system without loops takes. They suffice for loops of gain up to 0.97.
MOST_ROUNDS = 1000


class SimulatedStudy(list[Experiment]):
    """The experiments of `LinearSEM.run`: a list, whose attributes say what really happened in them.

    Experiments are called as in a result: by their name, or else by their place from "1".
    """

    def __init__(self, truth: Truth, ideal: Sequence[Floats]) -> None:
        if truth.flaws.damping and not truth.design.shifted.any():
            raise ValueError("`damping` needs a shift, and the design has none.")
        self._truth = truth
        self._outliers: list[tuple[int, int, int, float]] = []
        super().__init__(self._experiment(k, values) for k, values in enumerate(ideal))

    @cached_property
    def targets(self) -> pd.DataFrame:
        """``experiment, variable, named, size, masked``: what each experiment did directly.

        There is a row for each target and each off-target hit. `named` says that the experiment declares it.
        `size` is as in `Intervention`, or a slope where a column causes the hit, and zero for a failure.
        """
        truth, rows = self._truth, []
        for k, (label, step) in enumerate(zip(self._labels, truth.steps, strict=True)):
            pushes = [push for strengths in step.strengths.values() for push in strengths.items()]
            for name, size in (*step.sizes.items(), *pushes):
                i = truth.model.index(name)
                works = truth.design.cut[k, i] or not truth.failed[i]
                masked = truth.masked[i] and truth.design.shifted[k, i]
                rows.append((label, name, not truth.unknown[k], size if works else 0.0, masked))
            hits = [(truth.model.variables[hit.variable], hit.size) for hit in truth.hits[k]]
            rows += [(label, name, False, size, False) for name, size in (*step.unnamed.items(), *hits)]
        return pd.DataFrame(rows, columns=["experiment", "variable", "named", "size", "masked"])

    @cached_property
    def reliability(self) -> pd.Series:
        """The share of each reading's passive variance that is not noise."""
        return pd.Series(self._truth.reliability, self._variables, name="reliability")

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """``experiment, row, variable, error``: each gross outlier that is in the data, and how far off."""
        names = self._truth.model.variables
        rows = [(self._labels[k], row, names[i], error) for k, row, i, error in self._outliers]
        return pd.DataFrame(rows, columns=["experiment", "row", "variable", "error"])

    @cached_property
    def offsets(self) -> pd.DataFrame:
        """The batch offsets, with a row per experiment and a column per variable."""
        return pd.DataFrame(self._truth.offsets, self._labels, self._variables)

    @cached_property
    def response(self) -> pd.DataFrame:
        """The push of the shared response on each equation, laid out like `offsets`."""
        return pd.DataFrame(self._truth.response, self._labels, self._variables)

    @cached_property
    def _labels(self) -> pd.Index:
        names = [str(k + 1 if step.name is None else step.name) for k, step in enumerate(self._truth.steps)]
        return pd.Index(names, name="experiment")

    @property
    def _variables(self) -> pd.Index:
        return pd.Index(self._truth.model.variables, name="variable", tupleize_cols=False)

    def _experiment(self, k: int, values: Floats) -> Experiment:
        truth = self._truth
        step, count = truth.steps[k], len(truth.model.B)
        frame, roles = pd.DataFrame(values, columns=truth.model.columns(step)), step.roles
        if truth.flaws.present:
            state, hidden = _true_state(truth, k, frame)
            readings, errors = _readings(truth, k, state - hidden)
            self._outliers += [(k, row, i, errors[row, i]) for row, i in np.argwhere(errors).tolist()]
            frame.iloc[:, :count] = readings
            frame = frame.drop(columns=frame.columns[np.flatnonzero(truth.unrecorded[k])])
            if truth.unknown[k]:
                roles = {"shifted": UNKNOWN, "name": step.name}
        return Experiment(frame, **roles)


def _true_state(truth: Truth, k: int, ideal: pd.DataFrame) -> tuple[Floats, Floats]:
    """The variables in experiment k, and the part of each that a masked shift keeps from its reading.

    About the passive mean, ``x = g (B f(x) + e) + c``. The gain g is 1, less for a damped target, and 0 for a
    variable that is set. The errors e are those behind the `ideal` rows, and c is all that is done directly.
    """
    model, step, cut = truth.model, truth.steps[k], truth.design.cut[k]
    ideal_state = ideal.to_numpy()[:, : len(cut)] - model.mean
    shifts, intended = model.vector(step.shifts), np.zeros_like(ideal_state)
    for column, strengths in step.strengths.items():
        intended += np.outer(ideal[column], model.vector(strengths))
    intended += shifts
    unnamed = model.vector(step.unnamed)
    errors = ideal_state - ideal_state @ model.B.T - intended - unnamed

    direct = intended * ~truth.failed + unnamed + truth.response[k]
    for hit in truth.hits[k]:
        direct[:, hit.variable] += hit.size * (1 if hit.source is None else ideal[hit.source].to_numpy())
    gain = ~cut * (1 - truth.flaws.damping * (truth.design.shifted[k] & ~truth.failed))
    inputs, response = np.where(cut, ideal_state, gain * errors + direct), model.response
    if len(at := np.flatnonzero(gain != 1)):
        # Only these rows of I - B change, so Woodbury's identity spares an inverse for each experiment.
        lost = (1 - gain[at, None]) * model.B[at] @ response
        response = response - response[:, at] @ np.linalg.solve(np.eye(len(at)) + lost[:, at], lost)
    state = inputs @ response.T
    if truth.flaws.saturation:
        state = _saturated(state, gain[:, None] * model.B, inputs, model.spread, truth.flaws.saturation)
    state += model.mean
    state[:, cut] = ideal.to_numpy()[:, np.flatnonzero(cut)]
    return state, np.diag(response) * shifts * truth.masked


def _saturated(state: Floats, slopes: Floats, inputs: Floats, spread: Floats, saturation: float) -> Floats:
    """The equilibrium of ``x = slopes f(x) + inputs``, by iteration from the linear one."""
    ceiling = spread / saturation
    for _ in range(len(slopes) + MOST_ROUNDS):
        before, state = state, ceiling * np.tanh(state / ceiling) @ slopes.T + inputs
        if (abs(state - before) < SETTLED * spread).all():
            return state
    raise ValueError("With `saturation`, a loop of the model does not settle. Weaken its edges.")


def _readings(truth: Truth, k: int, state: Floats) -> tuple[Floats, Floats]:
    """What is recorded of `state`, with NaN for what is not, and the gross error in each recorded cell."""
    spread, measured = truth.model.spread, ~truth.design.cut[k]

    def cells(flaw: str) -> Mask:
        return measured & (truth.stream(flaw, k).random(state.shape) < getattr(truth.flaws, flaw))

    noise = truth.stream("noise", k).standard_normal(state.shape) * np.sqrt(1 / truth.reliability - 1)
    empty, gross = cells("missing") | truth.unrecorded[k], np.zeros_like(state)
    outlying = cells("outliers")
    gross[outlying] = signed(truth.stream("distances", k), OUTLIER, int(outlying.sum()))
    readings = state + truth.offsets[k] + spread * (noise * measured + gross)
    return np.where(empty, np.nan, readings), gross * spread * ~empty
