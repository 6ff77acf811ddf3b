"""An estimate and its variance for every entry, in the most probable structure or not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...study.exogenous import ExogenousBasis
from .additions import Additions, open_entries
from .averaging import Rivals
from .information import Inverse
from .parameters import Kind
from .prior import units
from .sandwich import meat
from .scoring import STIFFNESS, Fit

# The entries outside the structure are taken so many numbers at a time.
CHUNK = 2**21
# An absent entry this probable may be reported, and so gets its error from the sandwich too. Up to so many
# variables there is time for that for every link.
PLAUSIBLE, FEW = 0.1, 10


@dataclass(frozen=True)
class Estimates:
    """Vectors like the parameters', NaN for the entries that are not allowed.

    Attributes
    ----------
    estimate, variance
        With the rest of the structure as it stands. An absent entry is added to it for one step of scoring.
    untestable
        The absent entries of which the data say less than the working prior does.
    free_estimate, free_variance
        What is reported. An edge from a moved variable has its pair's covariance left free, where the data
        can tell that better than the prior, so that an undetected confounder cannot bias it. The variance
        includes the mean square by which the other absent entries, and the rival structures, would move the
        estimate.
    covariance
        The sandwich covariance of the structure's entries.
    """

    fit: Fit
    estimate: Floats
    variance: Floats
    untestable: Mask
    free_estimate: Floats
    free_variance: Floats
    covariance: Floats
    rivals: Rivals

    @classmethod
    def of(cls, fit: Fit, rivals: Rivals, sources: ExogenousBasis) -> "Estimates":
        """`fit` is a finer one of the peak of `rivals`."""
        space, prior, probability = rivals.search.space, rivals.search.prior, rivals.probability
        layout, entries = space.layout, fit.entries
        estimate, variance = np.full((2, layout.size), np.nan)
        # A last step without the working prior's pull, which would show in data that have no noise.
        pull = fit.density.score[entries] * (layout.kind[entries] <= Kind.COVARIANCE)
        estimate[entries] = fit.values[entries] + fit.covariance @ np.where(
            pull != 0, pull, fit.score(entries)
        )
        absent, omitted = np.flatnonzero(open_entries(fit, space)), np.zeros(len(entries))
        (untestable, telling), squares = np.zeros((2, layout.size), bool), np.zeros(layout.size)
        for chunk in np.array_split(absent, 1 + len(absent) * len(entries) // CHUNK):
            additions = Additions(fit, chunk)
            estimate[chunk], variance[chunk] = (
                additions.score / additions.information,
                1 / additions.information,
            )
            untestable[chunk] = additions.uninformed(STIFFNESS[layout.kind[chunk]])
            typical = prior.mean_squares[layout.family[chunk]] / units(fit, chunk) ** 2
            telling[chunk] = variance[chunk] < typical
            squares[chunk] = probability[chunk] * np.minimum(estimate[chunk] ** 2 + variance[chunk], typical)
            at = np.flatnonzero(squares[chunk])
            omitted += squares[chunk[at]] @ additions.response(at) ** 2

        edges = layout.index.edges[:, ~space.unmoved].ravel()
        edges = np.sort(
            edges[(fit.structure | (probability > PLAUSIBLE))[edges] & telling[layout.site[edges]]]
        )
        few = absent[layout.kind[absent] <= Kind.COVARIANCE] if layout.n_variables <= FEW else edges[:0]
        further = np.unique(np.r_[absent[probability[absent] > PLAUSIBLE], layout.site[edges], few])
        wide = _Widened(fit, further, meat(fit, rivals.search.dispersion, sources, np.r_[entries, further]))
        covariance = fit.covariance @ wide.meat[: len(entries), : len(entries)] @ fit.covariance
        variance[entries], variance[further] = covariance.diagonal(), wide.alone
        free_estimate, free_variance = estimate.copy(), variance.copy()
        free_variance[entries] += omitted
        for edge in edges.tolist():
            pair = layout.site[edge]
            shift, free_variance[edge], response = wide.freed(edge, pair)
            if fit.structure[edge]:
                free_variance[edge] += max(
                    omitted[np.searchsorted(entries, edge)] - squares[pair] * response**2, 0
                )
            free_estimate[edge] = estimate[edge] * fit.structure[edge] + shift
        free_variance += rivals.disagreement
        return cls(fit, estimate, variance, untestable, free_estimate, free_variance, covariance, rivals)

    def omega(self) -> tuple[Floats, Floats, Floats]:
        """N x N, for the pairs: Ω, the variance that tests it, and the variance that is reported.

        Where a factor contributes, these follow from the delta method.
        """
        fit, layout = self.fit, self.fit.likelihood.layout
        values, variance, reported = (
            layout.blocks(each).covariances.copy()
            for each in (self.estimate, self.variance, self.free_variance)
        )
        loadings, present = fit.density.blocks.loadings, layout.blocks(fit.structure)
        first, second = np.nonzero(np.triu(loadings @ loadings.T, 1))
        index = layout.index
        involved = np.column_stack(
            [index.covariances[first, second], index.loadings[first], index.loadings[second]]
        )
        gradient = (
            np.column_stack([np.ones(len(first)), loadings[second], loadings[first]])
            * fit.structure[involved]
        )
        place = (np.cumsum(fit.structure) - 1)[involved]
        spread = np.einsum(
            "pa,pab,pb->p", gradient, self.covariance[place[:, :, None], place[:, None, :]], gradient
        )
        own = np.where(present.covariances, values, 0)[first, second]
        values[first, second] = own + (loadings[first] * loadings[second]).sum(1)
        variance[first, second] = reported[first, second] = spread
        return values, variance, reported


class _Widened:
    """The fit with one or two of the `further` entries added; `meat` is that of all their scores."""

    def __init__(self, fit: Fit, further: Ints, meat: Floats) -> None:
        self.fit, self.further, self.meat = fit, further, meat
        self.additions = Additions(fit, further)
        # Row e: the efficient score of a further entry, as a function of all the scores.
        self.efficient = np.hstack([-self.additions.response(slice(None)), np.eye(len(further))])

    @cached_property
    def alone(self) -> Floats:
        """The variance of each further entry, when it is added by itself."""
        return (
            np.einsum("es,es->e", self.efficient @ self.meat, self.efficient) / self.additions.information**2
        )

    def freed(self, edge: int, pair: int) -> tuple[float, float, float]:
        """How far an edge moves when its pair's covariance is freed, its variance then, and their slope."""
        fit, additions, at = self.fit, self.additions, np.searchsorted(self.further, [pair])
        if fit.structure[edge]:
            place = np.searchsorted(fit.entries, edge)
            response = -self.efficient[at[0], place]
            weights = -response / additions.information[at]
            influence = np.r_[fit.covariance[place], np.zeros(len(self.further))]
        else:
            at, response, influence = (
                np.r_[np.searchsorted(self.further, edge), at],
                0.0,
                np.zeros(len(self.meat)),
            )
            information = np.diag(additions.information[at])
            information[0, 1] = information[1, 0] = additions.shared(at[:1], at[1:])[0]
            weights = Inverse(information) @ np.array([1.0, 0.0])
        influence += weights @ self.efficient[at]
        return float(weights @ additions.score[at]), float(influence @ self.meat @ influence), float(response)
