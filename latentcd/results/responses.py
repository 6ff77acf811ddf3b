"""What each perturbation moved, directly or not, in the user's names and the data's units."""

import numpy as np
import pandas as pd

from ..estimators.screen.findings import Responses
from .setup import Setup
from .tables import names_at


def perturbation_labels(setup: Setup) -> pd.Index:
    """For each experiment, the label that it shares with its replicates, or else its own name.

    Without such labels, replicates and experiments that have only a number go by their targets, or by what
    was done if the same targets were treated in two ways.
    """
    if setup.perturbations:
        return pd.Index(setup.perturbations, dtype=str)
    table = pd.DataFrame(
        [(each.name, each.action) for each in setup.labels.experiments], columns=["name", "action"]
    )
    targets = pd.Series(target_labels(setup))
    unnamed = (table["name"] == (table.index + 1).astype(str)) | table["action"].duplicated(keep=False)
    unnamed &= (targets != "") & ~setup.design.unknown
    clear = table["action"].groupby(targets).transform("nunique") == 1
    return pd.Index(table["name"].mask(unnamed, targets.where(clear, table["action"])).to_numpy(), dtype=str)


def target_labels(setup: Setup) -> list[str]:
    """For each experiment, the variables that it clamps or shifts."""
    names = setup.labels.variables
    return ["+".join(str(names[i]) for i in np.flatnonzero(row)) for row in setup.design.displaced]


def responses_table(responses: Responses, setup: Setup) -> pd.DataFrame:
    """By perturbation, and within each from the largest change in standard deviations."""
    order = np.lexsort((-abs(responses.estimate), responses.experiment))
    variables = responses.variable[order]
    return pd.DataFrame(
        {
            "perturbation": perturbation_labels(setup).take(responses.experiment[order]),
            "variable": names_at(setup, variables),
            "estimate": responses.estimate[order] * setup.scale[variables],
            "std_error": responses.std_error[order] * setup.scale[variables],
            "q_value": responses.q_value[order].astype(float),
        }
    )
