r"""Which pairs share a hidden cause: the covariance of their equations' residuals.

The estimate is the pair's entry of :math:`Cov((I - B) x)` in the experiments that leave both free, and the
null is that it is zero. Its law is Student's, with Satterthwaite's degrees of freedom.

Against a dense, noisy B the test has almost no power, so each equation is pruned and fitted again. But a
pruned edge that is real looks like a confounder. So both edges of a pair are added back, to first order,
while it is tested. By the delta method its variance is that of the rows' products, plus what each equation's
coefficients carry. The covariance between the two equations is left out, since it is zero under the null.
"""

import numpy as np

from ...arrays import Floats, Ints, Mask, compact
from ...inference.products import normal_errors, product_errors
from ...inference.small_samples import Errors, add_errors
from ...inference.wald import ratio
from ...study.exogenous import ExogenousBasis
from ..decisions import decide, open_pairs, with_wald_tests
from ..estimate import Status, Tests
from ..identification import Identification
from .equation import Equation
from .selection import AKAIKE_Z, Additions, Candidates
from .system import Fit

# While the products' part of every variance is below this share, its normal-theory value serves, which saves
# a pass over the rows.
NEGLIGIBLE_SHARE = 0.02
# A partial correlation shares the products' part with a test. It may weight the test while that part is
# below this share of what the coefficients carry.
INDEPENDENT_SHARE = 0.2


def confounder_tests(
    exogenous: ExogenousBasis,
    fits: dict[int, Fit],
    identification: Identification,
    edges: Tests,
    neighbours: Mask | None,
    alpha: float,
) -> tuple[Tests, Floats]:
    """The decided tests of all identified pairs, and the error variances."""
    count = len(identification.edges)
    doubtful = edges.undetermined
    for j, fit in fits.items():
        doubtful[j] &= ~fit.screened_out.open if fit.screened_out else True
    tests, known = open_pairs(identification, np.any(doubtful, 1))
    exact = np.isin(np.arange(count), [j for j, fit in fits.items() if fit.equation.is_identity])
    # An identity has no error that another could share.
    tests = tests.replaced(exact[:, None] | exact, status=Status.EXCLUDED, blame=-1)
    found = edges.found | (edges.status == Status.CONFLICT)
    pruned = {j: _pruned(fit.equation, found[j]) for j, fit in fits.items() if known[j]}
    structural = np.zeros((count, count))
    for j, additions in pruned.items():
        structural[j] = additions.equation.residual.combination
    mixing = compact(structural)
    covariance, with_variables = exogenous.covariance(mixing)
    variances = np.where(structural.any(1), np.diag(covariance).clip(0) * ~exact, np.nan)
    if not (open_ := np.tril(tests.status == Status.NOT_DETECTED)).any():
        return tests, variances

    partners = _Partners(exogenous, mixing, with_variables)
    explained, carried = np.zeros((count, count)), np.zeros((3, count, count))
    for j, additions in pruned.items():
        explained[j], carried[:, j] = _restore(fits[j], additions, *partners.of(j, additions.equation.causes))
    products, from_edges = normal_errors(exogenous, covariance), carried[0] + carried[0].T
    if exogenous.study.n_clusters or not (products.variance < NEGLIGIBLE_SHARE * from_edges)[open_].all():
        products = product_errors(exogenous, mixing, covariance)
    at, mirrored = np.nonzero(open_), np.nonzero(open_)[::-1]
    errors = add_errors([products.at(at), Errors(*carried).at(at), Errors(*carried).at(mirrored)])
    tests = with_wald_tests(
        tests, at, covariance[at] - explained[at] - explained[mirrored], errors, symmetric=True
    )
    favoured = (
        None if neighbours is None else neighbours & (products.variance < INDEPENDENT_SHARE * from_edges)
    )
    return decide(tests, alpha, symmetric=True, favoured=favoured), variances


def _pruned(full: Equation, found: Mask) -> Additions:
    """The equation on the causes that were `found` or that pay for themselves, and its other causes."""
    candidates, held = Candidates.of(full), found[full.columns]
    causes = full.columns != full.stage.effect
    # Adding a cause back is a step of two-stage least squares, and would bring back its bias.
    held = causes if full.start else held
    kept = candidates.stepwise(0, held, held, causes, len(held), AKAIKE_Z)
    equation = full if (kept == causes).all() else full.stage.fit(full.columns[kept])
    return Additions(equation, candidates, causes & ~kept)


class _Partners:
    """The covariances of the variables with each residual, over the experiments that leave a pair free."""

    def __init__(self, exogenous: ExogenousBasis, mixing: Floats, with_variables: Floats) -> None:
        self.exogenous, self.mixing, self.free = exogenous, mixing, exogenous.study.design.free
        self.products = np.nan_to_num(with_variables) * np.diag(exogenous.pair_df)[:, None]
        self.diagonals = {
            k: exogenous.products_diagonal(k, mixing) * self.free[k]
            for k in np.flatnonzero(~self.free.all(1)).tolist()
        }

    def of(self, j: int, causes: Ints) -> tuple[Floats, Floats]:
        """A row for each variable's residual: its covariance with the causes of j, and with that variable."""
        together = self.exogenous.pair_df[j]
        with_causes, with_own = self.products[:, causes], self.products.diagonal()
        for k in np.flatnonzero(~self.free[:, j]).tolist():
            with_causes = (
                with_causes - self.mixing @ self.exogenous.products_of(k, causes).T * self.free[k, :, None]
            )
            with_own = with_own - self.diagonals[k]
        together = np.where(together > 0, together, np.inf)
        return with_causes / together[:, None], with_own / together


def _restore(fit: Fit, pruned: Additions, with_causes: Floats, with_own: Floats) -> tuple[Floats, Errors]:
    """For each partner: what its edge into this equation explains of the pair, and the errors carried.

    The gradients are written as loadings on the unpruned equation's influence, which spans them all but for
    the instruments of the causes that were screened out.
    """
    full, equation, out = fit.equation, pruned.equation, fit.screened_out
    fitted, explained = full.explained[:, 1:], np.zeros(len(with_own))
    on_full = np.eye(len(full.causes)) if equation is full else equation.influence @ fitted
    loadings = with_causes @ on_full

    def add(additions: Additions) -> Floats:
        at = additions.candidates.variables
        reach = with_own[at] - np.einsum("mc,mc->m", with_causes[at], additions.through)
        explained[at] += reach * additions.coefficients
        on_kept, own = additions.loadings(reach)
        loadings[at] += on_kept @ on_full
        return own

    own = add(pruned)
    loadings[full.columns] += own[:, None] * pruned.candidates.scores[:, 1:]
    separate = (
        add(out if equation is full else Additions(equation, out.candidates, out.open)) if out else None
    )
    scale = float(ratio(equation.residual.variance, full.residual.variance))
    return explained, fit.mixtures.errors(loadings, separate, scale)
