"""Simulated screens with one row per knock-out, for benchmarks/unreplicated.py and the tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

import latentcd as lcd
from latentcd.study.design import Design
from latentcd.study.screen import Screen


def network(rng, genes, hubs=False, loops=False, degree=2.0):
    """A mask indexed [effect, cause]. With `hubs`, a third of the genes regulate, and a few regulate most."""
    activity = np.ones(genes)
    if hubs:
        activity = (rng.random(genes) < np.linspace(0.6, 0.05, genes)) * (
            0.3 + rng.pareto(1.2, genes).clip(0, 12)
        )
        activity[0] += 1
    chance = (np.tri(genes, k=-1) + loops * 0.08 * np.tri(genes, k=-1).T) * activity
    edges = rng.random((genes, genes)) < chance * degree * genes / chance.sum()
    order = rng.permutation(genes)
    return edges[np.ix_(order, order)]


@dataclass
class Linear:
    """x = Bx + c + e, read with noise. `propagated` is the errors' share of a root's noise variance.

    Levels are about `depth` noise deviations above zero. `hidden` pairs of errors share a cause, `factor` is
    the size of a cause of all errors, and with `growing` the noise in a reading is lognormal.
    """

    edges: np.ndarray
    rng: np.random.Generator
    propagated: float = 1.0
    depth: float = 8.0
    hidden: int = 0
    factor: float = 0.0
    growing: bool = False

    def __post_init__(self):
        rng, genes = self.rng, len(self.edges)
        self.B = self.edges * rng.uniform(0.3, 0.9, self.edges.shape) * rng.choice([-1, 1], self.edges.shape)
        while np.abs(np.linalg.matrix_power(self.B, 64)).max() > 1e-2:
            self.B *= 0.95
        self.mixing = np.linalg.inv(np.eye(genes) - self.B)
        self.level = self.depth * rng.uniform(0.6, 1.4, genes)
        self.spread = rng.uniform(0.7, 1.3, genes)
        self.loadings = np.zeros((self.hidden + 1, genes))
        for row in self.loadings[1:]:
            row[rng.choice(genes, 2, replace=False)] = rng.choice([-1, 1], 2)
        self.loadings[0] = self.factor * rng.normal(size=genes)

    def rows(self, targets, left=0.0, clamped=True, noise=1.0):
        """A row for each list of targets, clamped at or shifted to the share `left` of their level."""
        rng, shape = self.rng, (len(targets), len(self.edges))
        errors = rng.normal(size=shape) * self.spread * self.propagated**0.5
        errors += rng.normal(size=(shape[0], len(self.loadings))) @ self.loadings
        x = self.level + noise * errors @ self.mixing.T
        for row, held, share in zip(x, targets, np.broadcast_to(left, len(x)), strict=True):
            step = share * self.level[held] - (row if clamped else self.level)[held]
            row += self.mixing[:, held] @ np.linalg.solve(self.mixing[np.ix_(held, held)], step)
        reading = noise * rng.normal(size=shape) * self.spread * (1 - self.propagated) ** 0.5
        read = x * np.exp(reading / self.level) if self.growing else x + reading
        if clamped:
            for k, held in enumerate(targets):
                read[k, held] = x[k, held]
        return read


@dataclass
class Saturating:
    """Steady states of Hill kinetics, with levels from 0 to 1.

    A gene's regulators act in up to three modules, each of which needs all of its members, and which add to
    or take from a basal rate. Molecular noise has variance ``intrinsic² * level`` and propagates. Readings
    have lognormal noise, which is relatively larger at low levels.
    """

    edges: np.ndarray
    rng: np.random.Generator
    intrinsic: float = 0.04
    reading: float = 1.0

    def __post_init__(self):
        rng, genes = self.rng, len(self.edges)
        self.effect, self.cause = np.nonzero(self.edges)
        count = len(self.cause)
        self.half, self.hill = rng.uniform(0.02, 0.9, count), rng.normal(2, 2, count).clip(1, 8)
        self.module = 3 * self.effect + rng.integers(0, 3, count)
        size = np.bincount(self.module, minlength=3 * genes)
        self.inverted = (rng.random(count) < 0.3) & (size[self.module] > 1)
        weights = ((size > 0) * rng.uniform(0.3, 1, 3 * genes) * rng.choice([-1, 1, 1], 3 * genes)).reshape(
            -1, 3
        )
        span, self.top = np.abs(weights).sum(1), rng.uniform(0.5, 1, genes)
        leak = rng.uniform(0.01, 0.2, genes)
        self.weights = weights * ((1 - leak) / np.maximum(span, 1e-9))[:, None]
        self.basal = np.where(span > 0, leak - np.minimum(self.weights, 0).sum(1), rng.uniform(0.5, 1, genes))

    def rows(self, targets, left=0.0, clamped=True, noise=1.0):
        """A row for each list of targets, whose rates of production are cut to the share `left`."""
        rng, shape = self.rng, (len(targets), len(self.edges))
        rate = np.ones(shape)
        for row, held, share in zip(rate, targets, np.broadcast_to(left, len(rate)), strict=True):
            row[held] = share
        x, jolts = np.full(shape, 0.4), noise * self.intrinsic * rng.normal(size=shape)
        for _ in range(40):
            bound = 1 / (1 + (self.half / np.maximum(x[:, self.cause], 1e-9)) ** self.hill)
            active = np.ones((3 * shape[1], shape[0]))
            np.multiply.at(active, self.module, np.where(self.inverted, 1 - bound, bound).T)
            mean = rate * self.top * (self.basal + (active.T.reshape(*shape, 3) * self.weights).sum(2))
            x += 0.6 * (np.maximum(mean + jolts * np.sqrt(mean), 0) - x)
        x[rate == 0] = 0
        spread = noise * self.reading * np.sqrt(0.001 + 0.007 / (0.01 + x))
        return x * np.exp(spread * rng.normal(size=shape))


def as_screen(rows, targets, causes=None, clamped=True):
    """The `Screen` of these rows, each with its list of targets. After `causes` come the readouts."""
    count, genes = len(rows), rows.shape[1]
    named = np.zeros((count, causes or genes), bool)
    for row, held in zip(named, targets, strict=True):
        row[held] = True
    none = np.zeros_like(named)
    design = Design(none, named & clamped, named & (not clamped), (none[:0],) * count, np.ones(count, bool))
    origin, scale, index = np.nanmean(rows[~named.any(1)], 0), np.nanstd(rows, 0), np.arange(count)
    covariance = np.broadcast_to(0.0, (genes, named.shape[1]))
    return Screen(
        design, origin, scale, (rows - origin) / scale, np.ones(count), index, named, covariance, 0.0, None,
        np.full(genes, np.nan), index,
    )  # fmt: skip


def each_once(genes):
    """The targets of a knock-out of each gene, and then of one baseline."""
    return [[i] for i in range(genes)] + [[]]


def z_scores(rows):
    """[effect, cause]: the sizes of the rows of `each_once`, standardised across the knock-outs."""
    return np.abs(stats.zscore(rows[:-1]).T)


def average_precision(scores, truth):
    """Over the pairs of different genes. Ties and missing scores count against the ranking."""
    pairs = ~np.eye(*truth.shape, dtype=bool)
    ranked = truth[pairs][np.lexsort((truth[pairs], -scores[pairs]))]
    return (np.cumsum(ranked) / np.arange(1, len(ranked) + 1))[ranked].mean()


def as_experiments(rows, targets, clamped=True):
    """An experiment for each list of targets, from its row or its table of rows."""
    kind = "clamped" if clamped else "shifted"
    return [
        lcd.Experiment(pd.DataFrame(np.atleast_2d(own)), **{kind: held})
        for own, held in zip(rows, targets, strict=True)
    ]
