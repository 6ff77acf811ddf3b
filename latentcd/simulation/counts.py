r"""Single-cell screens with a known truth: guides that knock genes down, and sparse counts.

The logarithms of the genes' rates follow a linear system. A guide that works multiplies its target's rate,
and the other genes follow. A cell of depth :math:`s` then has the counts

.. math:: y_g \sim \text{Poisson}(s \, u_g \, m_g \, e^{x_g}),

where :math:`m_g` sets the gene's mean, and :math:`u_g` is gamma noise with mean 1 that no other gene feels.
"""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..study.names import Name, Names, as_names
from .model import LinearSEM
from .random_model import signed

BASELINE = "non-targeting"
# The counts in a cell of typical depth that come from genes outside the model.
OTHER_COUNTS = 10_000
READOUT_EFFECTS = (0.4, 0.9)
# So many counts are drawn at a time.
AT_ONCE = 4_000_000


@dataclass(frozen=True, repr=False)
class CountScreen:
    """A simulated screen. `simulate_counts` makes one.

    Attributes
    ----------
    genes, counts
        The genes, readouts last; and cells x genes, their counts.
    cells
        Each cell's ``target``, its ``guide``, and ``n_counts``, the size of its whole library.
    failed
        The guides that did nothing.
    edges
        The true ``cause, effect, coefficient`` among the log rates, with the edges into readouts.
    system, spread
        The log rates' system without the readouts, and the standard deviation of a readout's error.
    """

    genes: tuple[Name, ...]
    counts: sparse.csr_array
    cells: pd.DataFrame
    failed: tuple[str, ...]
    edges: pd.DataFrame
    system: LinearSEM
    spread: float

    @cached_property
    def model(self) -> LinearSEM:
        """The whole system, to score a result with. Its matrices have a row and a column for every gene."""
        readouts = len(self.genes) - len(self.system.B)
        return LinearSEM(
            {(cause, effect): size for cause, effect, size in self.edges.itertuples(index=False)},
            {(one, other): size for one, other, size, _ in self.system.confounders.itertuples(index=False)},
            variances=[*self.system.omega.diagonal(), *[self.spread**2] * readouts],
            variables=self.genes,
        )

    def to_frame(self) -> pd.DataFrame:
        """The columns of `cells`, then a column of counts for each gene."""
        return self.cells.join(pd.DataFrame(self.counts.toarray(), columns=list(self.genes)))

    def write_h5ad(self, path: str | os.PathLike[str]) -> None:
        """Write an AnnData file, with the sparse counts as ``X`` and `cells` as ``obs``."""
        import anndata

        genes = pd.DataFrame(index=[str(name) for name in self.genes])
        anndata.AnnData(self.counts, self.cells.rename(index=str), genes).write_h5ad(Path(path))

    def __repr__(self) -> str:
        cells, genes = self.counts.shape
        return f"CountScreen({cells:,} cells, {genes:,} genes, {self.cells['guide'].nunique():,} guides)"


def simulate_counts(
    model: LinearSEM,
    targets: Names = None,
    *,
    readouts: int = 0,
    guides: int = 3,
    baseline_guides: int = 20,
    cells: int = 100,
    knock_down: float = 0.25,
    failing: float = 0.0,
    means: tuple[float, float] = (0.3, 50.0),
    spread: float = 0.4,
    depth: float = 0.4,
    overdispersion: float = 0.0,
    rng: Any = None,
) -> CountScreen:
    """Draw a screen in which each cell has one guide.

    Parameters
    ----------
    model
        The system of the genes' log rates. Its intercepts play no part.
    targets
        The genes that are knocked down. The default is all of the model's.
    readouts
        The number of further genes, r1, r2, ... Every second one has one cause among the model's.
    guides, baseline_guides, cells
        The number of guides for each target, of non-targeting guides, and of cells with each guide.
    knock_down, failing
        The share of its target's rate that a working guide leaves, and the chance that a guide does nothing.
    means
        The genes' mean counts in a non-targeting cell of typical depth are log-uniform between these two.
    spread
        The standard deviation of the log rate that an error of variance 1 in `model` stands for.
    depth
        The standard deviation of the cells' log depths.
    overdispersion
        The variance of the gamma noise, which makes the counts negative binomial given the rates.
    rng
        A seed or a NumPy generator.

    Examples
    --------
    >>> simulate_counts(LinearSEM(edges={("a", "b"): 0.8}), readouts=10, rng=0)
    CountScreen(2,600 cells, 12 genes, 26 guides)
    """
    if min(guides, baseline_guides, cells) < 1 or min(readouts, depth, overdispersion) < 0:
        raise ValueError(
            "`guides`, `baseline_guides` and `cells` are at least 1, and `readouts`, `depth` and "
            "`overdispersion` are not negative."
        )
    if not (min(knock_down, spread, *means) > 0 and 0 <= failing <= 1):
        raise ValueError("`knock_down`, `spread` and `means` are positive, and `failing` is from 0 to 1.")
    rng = np.random.default_rng(rng)
    knocked = model.variables if targets is None else as_names(targets)
    labels = [(BASELINE, f"NTg{i + 1}") for i in range(baseline_guides)]
    labels += [(str(name), f"{name}g{i + 1}") for name in knocked for i in range(guides)]
    works = rng.random(len(labels) - baseline_guides) >= failing
    count, total = len(model.B), len(model.B) + readouts
    shifts = np.zeros((len(labels), count))
    hit = np.repeat(np.array([model.index(name) for name in knocked], int), guides)
    shifts[np.arange(baseline_guides, len(labels)), hit] = np.log(knock_down) * works
    changes = np.linalg.solve(np.eye(count) - model.B, shifts.T).T
    system = LinearSEM.from_matrices(model.B, spread**2 * model.omega, variables=model.variables)
    causes = rng.integers(count, size=readouts)
    effects = signed(rng, READOUT_EFFECTS, readouts) * (np.arange(readouts) % 2 == 0)
    variances = np.append(system.spread**2, (effects * system.spread[causes]) ** 2 + spread**2)
    levels = rng.uniform(*np.log(means), total) - variances / 2
    guide = rng.permutation(np.repeat(np.arange(len(labels)), cells))
    depths, blocks = rng.lognormal(0, depth, len(guide)), []
    for rows in np.array_split(np.arange(len(guide)), min(-(-len(guide) * total // AT_ONCE), len(guide))):
        x = system.sample(len(rows), rng=rng).data.to_numpy() + changes[guide[rows]]
        x = np.hstack([x, x[:, causes] * effects + rng.normal(0, spread, (len(rows), readouts))])
        rates = np.exp(x + levels) * depths[rows, None]
        if overdispersion:
            rates *= rng.gamma(1 / overdispersion, overdispersion, rates.shape)
        blocks.append(sparse.csr_array(rng.poisson(rates).astype(np.int32)))
    table = pd.DataFrame(labels, columns=["target", "guide"]).take(guide).reset_index(drop=True)
    table["n_counts"] = np.concatenate([block.sum(1) for block in blocks]) + rng.poisson(
        OTHER_COUNTS * depths
    )
    failed = tuple(name for (_, name), ok in zip(labels[baseline_guides:], works, strict=True) if not ok)
    genes = (*model.variables, *(f"r{i + 1}" for i in range(readouts)))
    into_readouts = [(genes[causes[j]], genes[count + j], effects[j]) for j in range(0, readouts, 2)]
    edges = pd.DataFrame([*model.edges.itertuples(index=False), *into_readouts], columns=model.edges.columns)
    return CountScreen(genes, sparse.vstack(blocks), table, failed, edges, system, spread)
