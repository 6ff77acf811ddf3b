"""What each perturbation moved, directly or not, in the user's names and the data's units."""

import numpy as np
import pandas as pd

from ..estimators.screen.findings import Responses
from .setup import Setup
from .tables import names_at


def perturbation_labels(setup: Setup) -> pd.Index:
    """For each experiment, the label that it shares with its replicates, or else its own name."""
    return pd.Index(setup.perturbations or [sample.name for sample in setup.labels.experiments], dtype=str)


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
