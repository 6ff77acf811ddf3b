"""Bootstrap copies of a study, which keep its design."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..arrays import Ints
from .encoding import Encoder
from .experiment import Experiment, Summary
from .labels import Outlier
from .names import Name
from .reduce import Declared, Incomplete

# Resampling m units shows (m - 1) / m of their variance, and none if there is one.
FEWEST_UNITS = 5


@dataclass(frozen=True)
class Resampler:
    """Draws rows within each experiment, or whole clusters.

    A cluster that runs through several experiments is drawn for all of them at once. So clusters are drawn
    within `strata`, one for each set of experiments that shared clusters connect. `units[k]` numbers the
    cluster of each row of experiment k. Each copy of a cluster gets a label of its own in the column
    `cluster`.
    """

    experiments: list[Experiment]
    cluster: Name
    units: list[Ints]
    strata: list[Ints]

    @classmethod
    def of(cls, declared: Declared, incomplete: Incomplete, outliers: Sequence[Outlier]) -> "Resampler":
        """Keep the rows and columns that are used, less the `outliers`; refuse what cannot be resampled."""
        dependence = declared.columns.dependence
        if dependence.time is not None or len(dependence.clusters) > 1:
            raise ValueError(
                "The bootstrap draws independent rows or clusters, so it takes neither `time` nor two "
                "cluster columns. Cluster by one column, or rely on the tests of `discover`."
            )
        encoders, cluster = declared.encoders(incomplete, outliers), dependence.cluster
        where = [encoder.where for encoder in encoders]
        kept = [_used_part(e, encoder) for e, encoder in zip(declared.experiments, encoders, strict=True)]
        if cluster is None:
            sizes = [e.data.n if isinstance(e.data, Summary) else len(e.data) for e in kept]
            _check_enough(sizes, "rows", where)
            return cls(kept, None, [], [])
        codes = pd.factorize(pd.concat([e.data[cluster].astype(object) for e in kept]))[0]
        sizes = [len(e.data) for e in kept]
        units = np.split(codes, np.cumsum(sizes)[:-1])
        _check_enough([len(np.unique(own)) for own in units], "clusters", where)
        holds = csr_array((np.ones(len(codes)), (np.repeat(np.arange(len(kept)), sizes), codes)))
        count, linked = connected_components(holds @ holds.T)
        strata = [np.flatnonzero(holds.T @ (linked == part)) for part in range(count)]
        label = f"{cluster} (resampled)"
        while any(label in e.columns for e in kept):
            label += "'"
        return cls(kept, label, units, strata)

    def __call__(self, rng: np.random.Generator) -> list[Experiment]:
        if self.cluster is None:
            return [e.with_data(_draw(e.data, rng)) for e in self.experiments]
        drawn = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in self.strata])
        copies = np.bincount(drawn, minlength=len(drawn))
        study = []
        for experiment, units in zip(self.experiments, self.units, strict=True):
            times = copies[units]
            rows = np.repeat(np.arange(len(units)), times)
            copy = np.arange(len(rows)) - (np.cumsum(times) - times)[rows]
            frame = experiment.data.take(rows)
            frame[self.cluster] = copy * len(copies) + units[rows]
            study.append(experiment.with_data(frame))
        return study


def _used_part(experiment: Experiment, encoder: Encoder) -> Experiment:
    if isinstance(experiment.data, Summary):
        return experiment
    if not isinstance(experiment.data, pd.DataFrame):
        raise ValueError(
            f"The bootstrap needs the rows in memory, but {encoder.where} is read in pieces. "
            "Load it, or a random part of it, into a DataFrame."
        )
    frame = experiment.data[encoder.used()]
    return experiment.with_data(encoder.blank(frame)[encoder.usable(frame)])


def _check_enough(sizes: Sequence[int], units: str, where: Sequence[str]) -> None:
    if sizes[k := int(np.argmin(sizes))] < FEWEST_UNITS:
        raise ValueError(
            f"The bootstrap needs {FEWEST_UNITS} or more {units} in each experiment, but {where[k]} has "
            f"{sizes[k]}. Resampling so few would hide their noise; rely on the tests of `discover` instead."
        )


def _draw(data: pd.DataFrame | Summary, rng: np.random.Generator) -> pd.DataFrame | Summary:
    if isinstance(data, pd.DataFrame):
        return data.take(rng.integers(len(data), size=len(data)))
    covariance, df = data.covariance.to_numpy(), data.n - 1
    spread = np.sqrt(np.diag(covariance))
    units = np.where(spread > 0, spread, 1)
    roots, directions = np.linalg.eigh(covariance / np.outer(units, units))
    root = spread[:, None] * directions * np.sqrt(np.maximum(roots, 0))
    # Bartlett's decomposition of a Wishart matrix, which also holds with fewer rows than columns.
    triangle = np.tril(rng.standard_normal((len(root), min(len(root), df))), -1)
    np.fill_diagonal(triangle, np.sqrt(rng.chisquare(df - np.arange(triangle.shape[1]))))
    factor = root @ triangle
    means = None if data.means is None else data.means + root @ rng.standard_normal(len(root)) / data.n**0.5
    return Summary(pd.DataFrame(factor @ factor.T / df, data.columns, data.columns), data.n, means)
