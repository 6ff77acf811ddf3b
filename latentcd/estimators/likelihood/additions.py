"""The score test of each entry that a fit lacks, and what adding it would do to the others."""

import numpy as np

from ...arrays import Floats, Ints, Mask
from .parameters import Space
from .scoring import Fit
from .stacks import chunks


class Additions:
    """What each of the `candidates` would bring to `fit` by itself, with all of its entries refitted.

    Attributes
    ----------
    score, information
        Less what the entries of the fit account for.
    explained
        The information that they do account for.
    """

    def __init__(self, fit: Fit, candidates: Ints) -> None:
        self.fit, self.candidates = fit, candidates
        self._whitened = fit.inverse.whiten(fit.information.between(fit.entries, candidates).T)
        self.alone, self.explained = (
            fit.information.diagonal[candidates],
            np.vecdot(self._whitened, self._whitened),
        )
        self.information = np.maximum(self.alone - self.explained, 1e-11 * self.alone) + fit.stiffness(
            candidates
        )
        self.score = fit.score(candidates) - self._whitened @ (fit.score(fit.entries) @ fit.inverse.root)

    def response(self, at: Ints | slice, of: Ints | slice = slice(None)) -> Floats:
        """How far the entries `of` the fit fall when each of the candidates `at` some places rises by one."""
        return self._whitened[at] @ self.fit.inverse.root[of].T

    def uninformed(self, least: Floats | float) -> Mask:
        """Whether the information from the data, without the working prior's, is below the `least`."""
        fit, own = self.fit, self.information - self.fit.stiffness(self.candidates)
        # The prior of the fit's entries can bring no more than they explain.
        at = np.flatnonzero(own - self.explained < least)
        own[at] -= self.response(at) ** 2 @ fit.stiffness(fit.entries)
        return own < least

    def shared(self, first: Ints, second: Ints) -> Floats:
        """The information that two candidates, given by their places, have in common."""
        whole = self.fit.information.paired(self.candidates[first], self.candidates[second])
        for at in chunks(len(first), len(self.fit.entries)):
            whole[at] -= np.vecdot(self._whitened[first[at]], self._whitened[second[at]])
        return whole


def open_entries(fit: Fit, space: Space) -> Mask:
    """What may be added. A new factor has no score at zero, and is left to `low_rank`."""
    candidates = space.switchable & ~fit.structure
    blocks, present = space.layout.blocks(candidates), space.layout.blocks(fit.structure)
    blocks.loadings[:] &= present.loadings.any(0)
    return candidates
