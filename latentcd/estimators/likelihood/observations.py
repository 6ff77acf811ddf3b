"""The study as the likelihood sees it: covariances within experiments, and responses to what was set.

Regressing each experiment's variables on its exogenous columns splits its data into two independent parts.
The residual scatter shows which pairs are linked. The coordinates on the exogenous basis, here called
*responses*, show how: an experiment's mean is one response, and its slopes on a randomized target, an
instrument or a control are one more each.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...study.counts import KnownNoise
from ...study.design import Design
from ...study.exogenous import ExogenousBasis, Role
from .stacks import outer_mask

# Layers share a base if none sets or rewires more than so many further variables, and if the matrices are
# large enough for that to be the quicker way. The results are the same either way.
MOST_DEPARTURES = 2
FEWEST_TO_SHARE = 18
# The standard deviation, in standard units, that stands for an unknown depth.
UNKNOWN_DEPTH = 100.0


class Subsets:
    """A set of variables per layer, padded to one length so that all layers are handled at once."""

    def __init__(self, members: Mask) -> None:
        self.index = np.argsort(~members, axis=1, kind="stable")[:, : members.sum(1).max(initial=0)]
        valid = np.take_along_axis(members, self.index, 1)
        # Layers x size x N: the unit vector of each member, or zeros.
        self.units = ((self.index[:, :, None] == np.arange(members.shape[1])) & valid[:, :, None]).astype(
            float
        )
        self.padding = np.eye(self.index.shape[1]) * ~valid[:, :, None]

    def __bool__(self) -> bool:
        return bool(self.index.size)


@dataclass(frozen=True)
class Scatters:
    """Each experiment's residual cross-products, K x N x N, on `df` degrees of freedom.

    `observed` marks the variables that were recorded and not set, and the scatter is zero for the others.
    It includes the experiment's `blur`, the noise that stands for its missing cells, which is None if no
    experiment has any. The blur also holds `noise`, K x N: what the readings are known to have had from the
    start, as counts have from sampling. And it holds an unknown `depth`, N: a direction with so large a
    variance that only contrasts free of it count.
    """

    scatter: Floats
    df: Floats
    observed: Mask
    blur: Floats | None
    noise: Floats
    depth: Floats

    @classmethod
    def of(cls, sources: ExogenousBasis, known: KnownNoise | None = None) -> "Scatters":
        study, n = sources.study, sources.study.n_variables
        observed = ~study.design.cut
        scatter = np.empty((len(observed), n, n))
        blur = np.zeros_like(scatter) if any(block.gaps for block in study.blocks) else None
        for k, (block, basis) in enumerate(zip(study.blocks, sources.bases, strict=True)):
            explained = basis.coordinates[1:, :n]
            # Weights count within an experiment. What they mean between experiments is left to its scale.
            scatter[k] = (block.scatter()[:n, :n] - explained.T @ explained) * (block.n / block.weight)
            if block.gaps and blur is not None:
                observed[k] &= block.gaps.recorded
                blur[k] = block.gaps.blur * (block.n / block.weight)
                scatter[k] += blur[k] * sources.residual_df[k]
        scatter *= observed[:, :, None] & observed[:, None, :]
        noise, depth = (known.variances, known.depth) if known else (np.zeros(observed.shape), np.zeros(n))
        if depth.any():
            depth = depth * (UNKNOWN_DEPTH / np.sqrt(np.mean(depth**2)))
        if noise.any() or depth.any():
            blur = noise[:, :, None] * np.eye(n) + np.outer(depth, depth) + (0 if blur is None else blur)
        return cls(scatter, sources.residual_df, observed, blur, noise, depth)

    @cached_property
    def pooled(self) -> Floats:
        """N x N: the covariance within experiments, each variable over those that observe it."""
        df = self.df @ self.observed
        return self.scatter[self.df > 0].sum(0) / np.maximum(np.sqrt(np.outer(df, df)), 1)


@dataclass(frozen=True)
class Layers:
    """The sets of experiments that have one covariance matrix under the model.

    Attributes
    ----------
    of_experiment
        K: the layer of each experiment.
    cut, observed, rewired
        Layers x N: the variables that were set; those with readings; and the shifted targets whose whole
        equation may have changed.
    """

    of_experiment: Ints
    cut: Mask
    observed: Mask
    rewired: Mask

    @classmethod
    def of(cls, cut: Mask, observed: Mask, rewired: Mask, noise: Floats) -> "Layers":
        """Experiments share a layer if they agree in these, and in the known `noise` of their readings."""
        keys = np.hstack([cut, observed, rewired, noise])
        _, first, layer = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return cls(layer.ravel(), cut[first], observed[first], rewired[first])

    def __len__(self) -> int:
        return len(self.cut)

    def pool(self, weights: Floats, matrices: Floats) -> Floats:
        """The weighted sum of the experiments' `matrices` in each layer."""
        total = np.zeros((len(self), *matrices.shape[1:]))
        for layer, weight, matrix in zip(self.of_experiment, weights, matrices, strict=True):
            total[layer] += weight * matrix
        return total

    @cached_property
    def cut_sets(self) -> Subsets:
        return Subsets(self.cut)

    @cached_property
    def rewired_sets(self) -> Subsets:
        return Subsets(self.rewired)

    @cached_property
    def strays(self) -> Mask:
        """The layers whose covariance may differ at random from the undisturbed system's."""
        return np.any((self.cut & ~self.cut.all(0)) | self.rewired, 1)

    @cached_property
    def free(self) -> Mask:
        """Layers x N: the variables whose usual equation the layer's covariance bears on."""
        return self.observed & ~self.rewired


class Bases:
    """The covariance matrices that are inverted in full: one that all layers share, or one for each.

    Attributes
    ----------
    of_layer, cut, both_observed
        Each layer's base; and per base, the variables that were set and the pairs that have readings.
    further
        The variables that each layer sets and its base does not.
    differ
        Whether any layer differs from its base.
    """

    def __init__(self, layers: Layers, shared: bool) -> None:
        self.shared, self.of_layer = shared, np.arange(len(layers)) * (not shared)
        self.cut = np.all(layers.cut, 0)[None] if shared else layers.cut
        self.both_observed = outer_mask((~self.cut if shared else layers.observed).astype(float))
        self.cut_sets, self.further = Subsets(self.cut), Subsets(layers.cut & ~self.cut)
        self.differ = bool(self.further or layers.rewired_sets)

    def sum(self, left: Floats, right: Floats) -> Floats:
        """Per base, the sum over its layers of ``left @ right.T``."""
        return np.tensordot(left, right, ([0, 2], [0, 2]))[None] if self.shared else left @ right.mT


@dataclass(frozen=True)
class Responses:
    """The coordinates of the variables and of the exogenous columns on the experiments' bases.

    The exogenous columns are the controls, the constant of the experiments whose means are compared, and then
    the columns that belong to one experiment: its indicator, its randomized targets and its instruments.

    Attributes
    ----------
    source, experiment, role
        For each of the S responses: its place in `ExogenousBasis`, its experiment and its kind of basis
        vector.
    values, exogenous
        S x N and S x M.
    constant
        S: the root of the number of rows behind a mean, and zero for the other responses.
    owner
        M: the experiment that a column belongs to, or -1.
    is_indicator
        M: whether a column marks a whole experiment.
    named, free
        N x M: the targets that the design names for each column; and all coefficients that every model has.
    """

    source: Ints
    experiment: Ints
    role: Ints
    values: Floats
    exogenous: Floats
    constant: Floats
    owner: Ints
    is_indicator: Mask
    named: Mask
    free: Mask

    @classmethod
    def of(cls, sources: ExogenousBasis) -> "Responses":
        design, n = sources.study.design, sources.study.n_variables
        constant = sources.constant * design.compared[sources.experiment]
        shared = np.column_stack([sources.controls, constant][: 1 + design.compared.any()])
        columns, owner, indicator = list(shared.T), [-1] * shared.shape[1], [False] * shared.shape[1]
        named = [np.zeros(n, bool)] * len(owner)
        free = [~design.cut.all(0)] * len(owner)
        for k, basis in enumerate(sources.bases):
            own = sources.experiment == k
            if design.compared[k] and (design.treated[k] or design.pushed[k].any()):
                columns.append(constant * own)
                named.append(design.shifted[k])
                # An instrument has no natural zero, so its targets have a mean of their own.
                free.append(design.shifted[k] | design.pushed[k])
                indicator.append(True)
            targets = np.vstack([np.zeros((design.randomized[k].sum(), n), bool), design.instruments[k]])
            for coordinates, pushed in zip(basis.instruments.T, targets, strict=True):
                columns.append(np.zeros(len(sources)))
                columns[-1][own & (sources.role == Role.SET)] = coordinates
                named.append(pushed)
                free.append(pushed | design.shifted[k])
                indicator.append(False)
            owner += [k] * (len(columns) - len(owner))
        kept = np.flatnonzero(~sources.is_constant | (constant > 0))
        per_row = np.sqrt(sources.sizes / sources.weights)[sources.experiment[kept]]
        return cls(
            kept,
            sources.experiment[kept],
            sources.role[kept],
            sources.variables[kept] * per_row[:, None],
            np.reshape(columns, (-1, len(sources))).T[kept] * per_row[:, None],
            constant[kept] * per_row,
            np.array(owner, int),
            np.array(indicator, bool),
            np.array(named, bool).reshape(-1, n).T,
            np.array(free, bool).reshape(-1, n).T,
        )

    def __len__(self) -> int:
        return len(self.source)


@dataclass(frozen=True)
class Observations:
    """All that the likelihood takes from the data. `scatters.df` is zero for an unused covariance."""

    design: Design
    scatters: Scatters
    layers: Layers
    responses: Responses

    @property
    def n_variables(self) -> int:
        return self.design.n_variables

    @cached_property
    def bases(self) -> Bases:
        """A shared base must be positive definite, so every pair must have been seen free together."""
        layers = self.layers
        varies = ~layers.cut.all(0)
        return Bases(
            layers,
            bool(
                self.n_variables >= FEWEST_TO_SHARE
                and self.scatters.blur is None
                and (layers.observed | layers.cut).all()
                and (layers.cut & varies).sum(1).max() + layers.rewired.sum(1).max() <= MOST_DEPARTURES
                and self.together[np.ix_(varies, varies)].all()
            ),
        )

    @cached_property
    def response_layer(self) -> Ints:
        return self.layers.of_experiment[self.responses.experiment]

    @cached_property
    def response_cut(self) -> Mask:
        return self.layers.cut[self.response_layer]

    @cached_property
    def moves_alone(self) -> Mask:
        """N x responses: those of the experiments that have this variable for their only target."""
        targets = ~self.design.free | self.design.pushed
        alone = targets & ((targets.sum(1) == 1) & ~self.design.unknown)[:, None]
        return alone[self.responses.experiment].T & (self.responses.role != Role.CONTROL)

    @cached_property
    def layer_df(self) -> Floats:
        return np.bincount(self.layers.of_experiment, self.scatters.df).astype(float)

    @cached_property
    def together(self) -> Floats:
        """N x N: the degrees of freedom of the experiments in which both variables follow their equation."""
        return (self.layers.free.T * self.layer_df) @ self.layers.free
