"""What only the likelihood gives, as tables in the user's names and the data's units."""

import numpy as np
import pandas as pd

from ..estimators.estimate import Estimate, Posterior, Target
from .setup import Setup
from .tables import names_at

# From this probability on, a pair is worth listing as perhaps linked.
LIKELY = 0.1
INSTEAD = {
    "targets": "The table `diagnostics` says how strongly this method's causes were moved.",
    "links": "The table `tests` has this method's evidence on each pair.",
    "outliers": "This method keeps every row, and its summary names any cell that decides a finding.",
}


def require_posterior(estimate: Estimate, setup: Setup, table: str) -> Posterior:
    """The posterior, or an error that says how to get `table`."""
    if estimate.posterior is not None:
        return estimate.posterior
    if setup.method == "joint":
        raise ValueError(
            f"This result was saved by a release that did not compute `{table}`. Run `discover` again."
        )
    raise ValueError(
        f"Only method='joint' gives `{table}`, and this result is from method={setup.method!r}. "
        f"Run `discover` with method='joint'. {INSTEAD[table]}"
    )


def targets_table(found: list[Target], setup: Setup) -> pd.DataFrame:
    """By experiment, with its named targets first."""
    targets = sorted(
        found,
        key=lambda target: (target.experiment, not target.named, target.variable),
    )

    def column(field: str, dtype: type) -> np.ndarray:
        return np.array([getattr(target, field) for target in targets], dtype)

    variables = column("variable", int)
    return pd.DataFrame(
        {
            "experiment": pd.Series(
                [setup.labels.experiments[t.experiment].name for t in targets], dtype=str
            ),
            "variable": names_at(setup, variables),
            "named": column("named", bool),
            "estimate": column("estimate", float) * setup.scale[variables],
            "std_error": column("std_error", float) * setup.scale[variables],
            "q_value": column("q_value", float),
            "decision": pd.Series(np.where(column("found", bool), "found", "not detected"), dtype=str),
            "masked": column("masked", bool),
        }
    )


def links_table(estimate: Estimate, setup: Setup, least: float = 0) -> pd.DataFrame:
    """The pairs that are linked with at least this probability, the likeliest first.

    The effects of a readout are not tested, so their probability is NaN.
    """
    linked = require_posterior(estimate, setup, "links").linked
    edges, confounders = estimate.evidence["probability"]
    untested = np.where(names_at(setup, np.arange(len(linked))).isin(setup.readouts), np.nan, 1)
    pairs = np.array(np.nonzero(np.triu(np.nan_to_num(linked) >= least, 1)))
    first, second = pairs[:, np.argsort(-linked[tuple(pairs)], kind="stable")]
    return pd.DataFrame(
        {
            "var1": names_at(setup, first),
            "var2": names_at(setup, second),
            "linked": linked[first, second],
            "forward": edges[second, first] * untested[first],
            "backward": edges[first, second] * untested[second],
            "confounded": confounders[first, second],
        }
    )


def outliers_table(estimate: Estimate, setup: Setup) -> pd.DataFrame:
    """The cells that were set aside. A method that sets none aside gives an error, and no empty table."""
    if not (cells := setup.labels.outliers):
        require_posterior(estimate, setup, "outliers")
    return pd.DataFrame(
        {
            "experiment": pd.Series(
                [setup.labels.experiments[cell.experiment].name for cell in cells], dtype=str
            ),
            "row": pd.Index([cell.row for cell in cells], tupleize_cols=False),
            "column": pd.Index([cell.column for cell in cells], tupleize_cols=False),
            "value": np.array([cell.value for cell in cells], float),
        }
    )


def reliability_series(estimate: Estimate, setup: Setup) -> pd.Series:
    """As the likelihood found it; without one, as it was stated, and otherwise 1."""
    variables = setup.labels.variables
    if estimate.posterior is None:
        stated = dict(setup.knowledge.reliability)
        shares = np.array([stated.get(name, 1.0) for name in variables])
    else:
        shares = estimate.posterior.flaws.reliability
    index = pd.Index(list(variables), name="variable", tupleize_cols=False)
    return pd.Series(shares, index, dtype=float, name="reliability", copy=True)
