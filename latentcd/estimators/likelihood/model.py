r"""What one value of the parameters implies for each layer and response.

In experiment k the readings are :math:`y = x + m + b_k`, where :math:`x = Bx + c_k + e`. The errors e have
covariance Ω, the noise m has the diagonal covariance Θ, :math:`c_k` holds the direct pushes of the exogenous
columns and :math:`b_k` is a random offset. With :math:`A = (I - B)^{-1}`, after the equations of the
variables that were set are struck out, a layer has the covariance :math:`Σ = A Ω A^T + Θ`.

A rewired target may have any equation, which adds :math:`a v^T + v a^T` to Σ for its column a of A and any v.
What remains of the layer's precision ignores whatever happens along a:

.. math:: P = Σ^{-1} - Σ^{-1} a (a^T Σ^{-1} a)^{-1} a^T Σ^{-1}.

Setting the variables C is the same kind of change. It turns A into TA, where
:math:`T = I - A_{:C} A_{CC}^{-1} I_{C:}` removes whatever lies along their columns of A, and Σ into
:math:`T (Σ - Θ_C) T^T`. So layers that each set or rewire a few variables can share one *base*, whose Σ is
inverted once, and differ from it by terms of low rank (Woodbury's identity). Otherwise each layer is its own
base, and only its rewired targets are such terms.
"""

import numpy as np

from ...arrays import Floats, Ints
from .observations import Observations, Subsets
from .parameters import Layout
from .stacks import diagonal, masked_inverse, outer_mask

Which = Ints | slice
ALL = slice(None)


class Setting:
    """The operator T of each layer. `moves` holds the total effects of the variables that were set."""

    def __init__(self, effects: Floats, cut: Subsets) -> None:
        self.units, self.moves = cut.units, effects @ cut.units.mT
        if cut:
            self.moves = self.moves @ np.linalg.inv(self.units @ self.moves + cut.padding)

    def __call__(self, vectors: Floats, layers: Which = ALL) -> Floats:
        return vectors - self.moves[layers] @ (self.units[layers] @ vectors) if self.units.size else vectors

    def transposed(self, vectors: Floats, layers: Which = ALL) -> Floats:
        return vectors - self.units[layers].mT @ (self.moves[layers].mT @ vectors)


class Model:
    """The moments that the `values` give.

    Attributes
    ----------
    mixing
        A for the undisturbed system.
    effects, with_variables, sigma, precision
        Per base: A, with zero columns for the variables that were set; the covariance of the readings with
        the true variables; Σ; and its inverse.
    left, right
        Per layer: P is the base's precision less ``left @ right.T``.
    log_det
        Per layer: that of Σ, and of :math:`a^T Σ^{-1} a` for its rewired targets.
    regressors, residuals
        Per response: the expected variables, the exogenous columns and the dose; and r - Ac.

    Raises
    ------
    numpy.linalg.LinAlgError
        If some Σ is not positive definite.
    """

    def __init__(self, observations: Observations, layout: Layout, values: Floats, blur: Floats | None):
        self.observations, self.layout, self.values = observations, layout, values
        self.blocks = blocks = layout.blocks(values)
        layers, bases, n = observations.layers, observations.bases, layout.n_variables
        self.mixing, self.omega = np.linalg.inv(np.eye(n) - blocks.edges), blocks.omega
        self.setting = Setting(self.mixing, layers.cut_sets)
        of_bases = Setting(self.mixing, bases.cut_sets) if bases.shared else self.setting
        self.effects = of_bases(self.mixing) * ~bases.cut[:, None, :]
        self.with_variables = self.effects @ self.omega @ self.effects.mT
        self.sigma = self.with_variables.copy() if blur is None else self.with_variables + blur
        diagonal(self.sigma)[:] += blocks.noise
        self.precision, log_det = masked_inverse(self.sigma, bases.both_observed)
        self.log_det = log_det[bases.of_layer]
        self.left: Floats = np.zeros((len(layers), n, 0))
        self.right = self.left
        if bases.differ:
            self._depart_from_bases()
        self._expect_responses()

    def _depart_from_bases(self) -> None:
        cut, rewired = self.observations.bases.further, self.observations.layers.rewired_sets
        self.further = Setting(self.effects, cut)
        self.directions = self.further(self.effects @ rewired.units.mT)
        ignored = np.concatenate([self.further.moves, self.directions], 2)
        self.left = self.precision @ ignored
        inner = ignored.mT @ self.left
        diagonal(inner)[:] += np.hstack([diagonal(cut.padding), diagonal(rewired.padding)])
        self.right = self.left @ np.linalg.inv(inner)
        self.log_det += np.linalg.slogdet(inner)[1]
        # A variable that was set is recorded without its noise.
        self.lost_noise = cut.units @ self.blocks.noise
        if self.lost_noise.any():
            weighed = self.weigh(cut.units.mT)
            inner = np.eye(cut.units.shape[1]) - cut.units @ weighed * self.lost_noise[:, None, :]
            if ((sizes := np.linalg.eigvals(inner).real) <= 0).any():
                raise np.linalg.LinAlgError("A covariance matrix is not positive definite.")
            self.left = np.concatenate([self.left, weighed], 2)
            self.right = np.concatenate(
                [self.right, -weighed * self.lost_noise[:, None, :] @ np.linalg.inv(inner)], 2
            )
            self.log_det += np.log(sizes).sum(1)

    def _expect_responses(self) -> None:
        observations, layout, blocks = self.observations, self.layout, self.blocks
        responses = observations.responses
        dose = np.zeros(len(responses))
        dose[layout.dosed_response] = blocks.doses
        exogenous = np.column_stack([responses.exogenous, dose * responses.constant])
        expected = exogenous @ (self.mixing @ blocks.slopes[:, layout.n_variables :]).T
        if observations.layers.cut_sets:
            held = responses.values * observations.response_cut
            expected = held + self.setting((expected - held)[..., None], observations.response_layer)[..., 0]
        self.regressors = np.hstack([expected, exogenous])
        self.residuals = responses.values - expected
        at = layout.masked_response
        self.residuals[at, layout.masked_variable] -= blocks.masks * responses.constant[at]

    def weigh(self, vectors: Floats) -> Floats:
        """Each layer's P times its `vectors`."""
        return self.precision @ vectors - self.left @ (self.right.mT @ vectors)

    def effects_in(self, layers: Ints) -> Floats:
        """The A of some layers, with zero columns for the variables that were set."""
        bases = self.observations.bases
        if not bases.further:
            return self.effects[bases.of_layer[layers]]
        return self.further(self.effects, layers) * ~self.observations.layers.cut[layers, None, :]

    def sigma_in(self, layers: Ints) -> Floats:
        """The Σ of some layers, as it would be if no target were rewired."""
        bases = self.observations.bases
        sigma = self.sigma[bases.of_layer[layers]]
        if not bases.further:
            return sigma
        diagonal(sigma)[:] -= self.blocks.noise * self.observations.layers.cut[layers]
        return self.further(self.further(sigma, layers).mT, layers)

    def precision_in(self, layers: Ints) -> Floats:
        """The P of some layers."""
        bases = self.observations.bases
        precision = self.precision[bases.of_layer[layers]]
        if bases.differ:
            precision -= self.left[layers] @ self.right[layers].mT
        if bases.further:
            precision *= outer_mask(self.observations.layers.observed[layers].astype(float))
        return precision
