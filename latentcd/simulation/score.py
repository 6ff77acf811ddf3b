"""How many of a model's edges, and of its confounders, a result got right."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..estimators.identification import find_inputs
from ..results.result import Result

if TYPE_CHECKING:
    from ..results.findings import Findings
    from .model import LinearSEM


@dataclass(frozen=True)
class Tally:
    """The findings of one kind.

    Attributes
    ----------
    correct, false
        Reported and true; reported and not true. A reversed edge is a false one.
    undetermined, missed
        True and not reported: those that the result lists as undetermined, and the others. The causes and
        confounders of a variable that every experiment sets count as undetermined: the study cut them.
    precision, recall, f1
        Undetermined truths count against recall. A share of nothing is 1.
    max_error, rms_error
        The error of the reported sizes, a false finding's true size being zero. Zero if none is reported,
        and NaN if the method gives no sizes.
    """

    correct: int
    false: int
    undetermined: int
    missed: int
    precision: float
    recall: float
    f1: float
    max_error: float
    rms_error: float

    @property
    def perfect(self) -> bool:
        """Whether exactly the true ones are reported."""
        return not (self.false or self.missed or self.undetermined)


@dataclass(frozen=True)
class Score:
    """A `Tally` for the edges and one for the confounders."""

    edges: Tally
    confounders: Tally

    @property
    def perfect(self) -> bool:
        """Whether the graph reported is the true one."""
        return self.edges.perfect and self.confounders.perfect

    @property
    def max_error(self) -> float:
        """The largest error of any reported size."""
        return max(self.edges.max_error, self.confounders.max_error)

    def to_frame(self) -> pd.DataFrame:
        """A row for the edges and one for the confounders."""
        rows = [asdict(self.edges), asdict(self.confounders)]
        return pd.DataFrame(rows, index=pd.Index(["edge", "confounder"], name="kind"))

    def __str__(self) -> str:
        return self.to_frame().to_string(float_format="{:.3g}".format)


def score(model: "LinearSEM", result: "Findings") -> Score:
    """Compare the tables of `result` with `model`. A table without sizes gets no errors."""

    def matrix(first: pd.Series, second: pd.Series, values: pd.Series | float) -> Floats:
        filled = np.full(model.B.shape, np.nan)
        filled[[model.index(name) for name in second], [model.index(name) for name in first]] = values
        return filled

    edges, pairs, open_ = result.edges, result.confounders, result.undetermined
    open_edges, open_pairs = (open_[open_["kind"] == kind] for kind in ("edge", "confounder"))
    sizes = matrix(pairs["var1"], pairs["var2"], pairs.get("covariance", np.inf))
    unsettled = matrix(open_pairs["var1"], open_pairs["var2"], 1.0)
    unsettled_edges = matrix(open_edges["var1"], open_edges["var2"], 1.0)
    inputs = _inputs(model, result)
    unsettled[inputs] = unsettled_edges[inputs] = 1.0
    upper = np.triu_indices(len(model.B), 1)
    return Score(
        _tally(
            model.B, matrix(edges["cause"], edges["effect"], edges.get("estimate", np.inf)), unsettled_edges
        ),
        _tally(model.omega[upper], np.fmax(sizes, sizes.T)[upper], np.fmax(unsettled, unsettled.T)[upper]),
    )


def _inputs(model: "LinearSEM", result: "Findings") -> Mask:
    inputs = np.zeros(len(model.B), bool)
    if isinstance(result, Result):
        inputs[[model.index(name) for name in result.setup.labels.variables]] = find_inputs(
            result.setup.design
        )
    return inputs


def _tally(truth: Floats, reported: Floats, unsettled: Floats) -> Tally:
    true, found = truth != 0, ~np.isnan(reported)
    correct, n_found, n_true = int((true & found).sum()), int(found.sum()), int(true.sum())
    undetermined = int((true & ~found & ~np.isnan(unsettled)).sum())
    errors = np.nan_to_num(abs(reported - truth)[found], posinf=np.nan)
    return Tally(
        correct=correct,
        false=n_found - correct,
        undetermined=undetermined,
        missed=n_true - correct - undetermined,
        precision=correct / n_found if n_found else 1.0,
        recall=correct / n_true if n_true else 1.0,
        f1=2 * correct / (n_found + n_true) if n_found + n_true else 1.0,
        max_error=float(errors.max(initial=0)),
        rms_error=float(np.sqrt((errors**2).sum() / max(n_found, 1))),
    )
