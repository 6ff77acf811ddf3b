"""A screen by its interventions: which of them worked, and how much each perturbation moved."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Mask
from ..estimators.estimate import Status
from ..estimators.screen.findings import Responses
from ..study.design import Design
from ..study.labels import replicate_groups
from .responses import perturbation_labels, target_labels
from .tables import names_at

if TYPE_CHECKING:
    from .result import Result

# Past this many variables, what is shown and written follows the findings, and not all pairs.
MOST_FOR_ALL_PAIRS = 150
# With more clamps and shifts than this, a study is told as a screen.
MOST_LISTED = 30
MOST_NAMED = 3


def is_large(result: "Result") -> bool:
    return len(result.variables) > MOST_FOR_ALL_PAIRS or not result.details.all_pairs


def is_screen(result: "Result") -> bool:
    """Whether the study is told by its perturbations first, whatever the method."""
    setup, treated = result.setup, int(result.setup.design.treated.sum())
    wide = is_large(result) or bool(setup.readouts or setup.perturbations)
    return setup.method == "screen" or treated > MOST_LISTED or (treated > 0 and wide)


def could_test(result: "Result", kind: str) -> bool:
    """Whether any of the ``"edges"`` or ``"confounders"`` was decided by a test."""
    decided = (Status.NOT_DETECTED, Status.FOUND)
    return any((getattr(block, kind).status == code).any() for block in result.blocks for code in decided)


def is_unreplicated(result: "Result") -> bool:
    """Whether a screen had too few rows for the covariances within experiments, which show most flaws."""
    return result.method == "screen" and not could_test(result, "confounders")


def of_targets(responses: Responses, design: Design) -> Mask:
    """The responses that are those of a perturbation's own targets."""
    causes = np.minimum(responses.variable, design.n_variables - 1)
    return design.displaced[responses.experiment, causes] & (causes == responses.variable)


def own_targets(result: "Result") -> pd.DataFrame:
    """A row for each named target that was tested: experiment, variable, estimate, worked, masked.

    Experiments and variables are numbers, and estimates are in standard units. A method that does not test
    its targets leaves only the responses to go by. In those, replicates share the row of the first, and a
    change that is not significant has no estimate.
    """
    columns = {"experiment": int, "variable": int, "estimate": float, "worked": bool, "masked": bool}
    posterior, responses = result.estimate.posterior, result.details.responses
    rows = []
    if posterior is not None:
        rows = [
            (t.experiment, t.variable, t.estimate, t.found, t.masked) for t in posterior.targets if t.named
        ]
    elif responses is not None:
        displaced = result.setup.design.displaced
        own = of_targets(responses, result.setup.design)
        places = zip(responses.experiment[own].tolist(), responses.variable[own].tolist(), strict=True)
        moved, first = dict(zip(places, responses.estimate[own], strict=True)), _first_replicates(result)
        rows = [
            (k, i, moved.get((k, i), np.nan), (k, i) in moved, False)
            for k, i in np.argwhere(displaced).tolist()
            if first[k] == k
        ]
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def perturbations_table(result: "Result", responses: Responses) -> pd.DataFrame:
    """See `Result.perturbations`."""
    setup = result.whole_setup
    design, first, own = setup.design, _first_replicates(result), own_targets(result)
    count, treated = len(first), np.flatnonzero(design.treated)
    chosen = np.unique(first[treated])

    def total(experiments: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(first[experiments], weights, count)[chosen].astype(int)

    others = ~of_targets(responses, design)
    experiment, variable = responses.experiment[others], responses.variable[others]
    estimate = responses.estimate[others]
    changes = pd.DataFrame({"group": first[experiment], "variable": variable, "size": abs(estimate)})
    largest = changes.sort_values("size", ascending=False, kind="stable").groupby("group").head(MOST_NAMED)
    texts = [
        f"{name} {value:+.3g}"
        for name, value in zip(
            names_at(setup, variable[largest.index]),
            estimate[largest.index] * setup.scale[variable[largest.index]],
            strict=True,
        )
    ]
    strongest = pd.Series(texts, largest["group"].to_numpy(), dtype=str).groupby(level=0).agg(", ".join)
    verdicts = own.groupby("experiment")["worked"].all()
    worked = pd.array(total(verdicts.index.to_numpy(), verdicts.to_numpy()), dtype="Int64")
    # Without a test of each experiment, replicates have only a verdict in common.
    worked[total(verdicts.index.to_numpy()) < total(treated)] = pd.NA
    table = pd.DataFrame(
        {
            "perturbation": perturbation_labels(setup).take(chosen),
            "targets": np.array(target_labels(setup), object)[chosen],
            "experiments": total(treated),
            "worked": worked,
            "rows": total(treated, np.array([setup.labels.experiments[k].used for k in treated])),
            "raised": total(experiment[estimate > 0]),
            "lowered": total(experiment[estimate < 0]),
            "largest": strongest.reindex(chosen, fill_value="").to_numpy(),
        }
    )
    return table.take(np.argsort(-(table["raised"] + table["lowered"]), kind="stable")).reset_index(drop=True)


def _first_replicates(result: "Result") -> np.ndarray:
    """For each experiment, the first one with the same label, or else with the same known action."""
    setup = result.setup
    group = replicate_groups(setup.labels.experiments, setup.design.unknown, setup.perturbations)
    return np.unique(group, return_index=True)[1][group]
