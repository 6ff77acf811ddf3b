r"""Stepwise selection of an equation's causes, and the addition of a cause without fitting again.

Let the equation have causes X, influence H and residual u, and let another cause x come with an instrument w.
By the partitioned inverse, the equation that has both gives x the coefficient

.. math:: b = w^T u / w^T \tilde x, \qquad \tilde x = x - X H x,

with the gradient :math:`(w^T - w^T X H) / w^T \tilde x`, and its residual is :math:`u - b \tilde x`.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...arrays import Floats, Ints, Mask
from ...inference.small_samples import Gradients
from .equation import Equation

# The |z| at which a regressor pays for itself by Akaike's criterion.
AKAIKE_Z = np.sqrt(2)
# Selection seldom changes anything after this many rounds, and may cycle.
MOST_ROUNDS = 3


class Candidates(NamedTuple):
    """M `variables`, each with the instrument w that it would bring as a cause.

    `scores` (M x M) holds each variable (a row) times each w, `overlap` the instruments' inner products, and
    `covariance` that of the variables.
    """

    variables: Ints
    instruments: Gradients
    scores: Floats
    overlap: Floats
    covariance: Floats

    @classmethod
    def of(cls, equation: Equation) -> "Candidates":
        """The `columns` of an equation, each with its first-stage fit as its instrument."""
        stage, fitted = equation.stage, equation.explained.T
        scores = fitted @ fitted.T
        covariance = (equation.unexplained + scores) / max(stage.n - stage.absorbed, 1)
        return cls(equation.columns, Gradients(fitted), scores, scores, covariance)

    def z(self, effect: int, kept: Mask) -> Floats:
        """Each one's classical |z|, in the equation of `effect` that has it and the `kept`."""
        causes = kept.nonzero()[0]
        scores, overlap = self.scores[causes], self.overlap[causes]
        inverse, among = _inverse(scores[:, causes]), overlap[:, causes]
        absorbed, coefficients = inverse @ scores, self.scores[effect, causes] @ inverse
        numerator = self.scores[effect] - coefficients @ scores
        size = self.overlap.diagonal() + ((among @ absorbed - 2 * overlap) * absorbed).sum(0)
        numerator[causes], size[causes] = coefficients, (among @ inverse * inverse).sum(0)
        with_u = self.covariance[effect] - coefficients @ self.covariance[causes]
        size *= with_u[effect] - coefficients @ with_u[causes]
        return abs(numerator) / np.sqrt(np.where(size > 0, size, np.inf))

    def stepwise(self, effect: int, start: Mask, held: Mask, allowed: Mask, most: int, join: float) -> Mask:
        """The causes to keep among the `allowed`, beginning with `start` and `held`.

        In each round all whose |z| is above `join` come in. Those that are not `held` leave if they fall
        under `AKAIKE_Z`, since leaving out a real cause biases the rest, while a false one only costs a
        little power. At `most` so many are kept, the strongest.
        """
        kept = start | held
        for _ in range(MOST_ROUNDS if (held != allowed).any() else 0):
            z = np.where(held, np.inf, self.z(effect, kept))
            before, kept = kept, strongest(z, allowed & (z > np.where(kept, AKAIKE_Z, join)), most)
            if (before == kept).all():
                break
        return kept


class Additions:
    """The `equation` with each of the `candidates` that are `open_` added in turn.

    Attributes
    ----------
    through, scores
        ``H x`` and ``w' X``, a row per variable.
    per_score, coefficients
        ``1 / w' x̃`` and b. Both are zero for a variable that is not open, or that its instrument does not
        move.
    """

    def __init__(self, equation: Equation, candidates: Candidates, open_: Mask) -> None:
        self.equation, self.candidates, self.open = equation, candidates, open_
        variables, data = candidates.variables, equation.stage.exogenous.variables
        if len(variables) < data.shape[1]:
            self.through = (equation.influence @ data[:, variables]).T
        else:  # With an instrument for each cause, H is mostly zero.
            support = np.any(equation.influence, 0)
            at = support if 2 * support.sum() < len(support) else slice(None)
            self.through = (equation.influence[:, at] @ data[at]).T[variables]
        scores = candidates.scores[np.argmax(equation.columns[:, None] == variables, 1)].T
        self.scores = scores[:, 1:]
        net = candidates.scores.diagonal() - np.vecdot(self.scores, self.through)
        self.per_score = 1 / np.where(open_ & (net != 0), net, np.inf)
        self.coefficients = scores @ equation.structural * self.per_score

    def loadings(self, multiple: Floats | float) -> tuple[Floats, Floats]:
        """The gradient of a `multiple` of each b: its loadings on the rows of H, and on its own w."""
        own = multiple * self.per_score
        return -self.scores * own[:, None], own


def _inverse(square: Floats) -> Floats:
    """The inverse, or the pseudo-inverse if it is singular. NumPy's wrapper is slow at this size."""
    if not square.size:
        return square
    *_, inverse, singular = lapack.dgesv(square, np.eye(len(square)))
    return np.linalg.pinv(square) if singular else inverse


def entry_z(n_candidates: int) -> float:
    """``√(2 log C)``: about the largest of C null z ratios (Foster and George 1994)."""
    return float(max(np.sqrt(2 * np.log(max(n_candidates, 1))), AKAIKE_Z))


def strongest(strength: Floats, among: Mask, most: int) -> Mask:
    """At `most` so many of those marked."""
    if np.count_nonzero(among) <= most:
        return among
    chosen = np.zeros_like(among)
    chosen[np.argpartition(np.where(among, -strength, np.inf), most)[:most]] = True
    return chosen
