"""The flaws of the experiments that were found and allowed for, in words and with their sizes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Floats
from ..estimators.estimate import Flaws, Posterior, Target
from ..study.labels import Labels
from ..study.names import listed
from .hidden import fitted_factors
from .prose import counted, joined
from .setup import Setup

if TYPE_CHECKING:
    from .result import Result

NONE_FOUND = (
    "Batch offsets, a shared response, off-target hits and noise in the readings were looked for. "
    "Small ones can go undetected, and a design may leave one indistinguishable from a link."
)


class Flaw(NamedTuple):
    """A few words for a caption, and the whole sentence. A screen tells those `of_guides` apart."""

    brief: str
    sentence: str
    of_guides: bool = False


def describe_flaws(result: "Result") -> list[Flaw]:
    """Those of the interventions, of whole experiments, of the readings, and of single cells."""
    posterior, setup = result.estimate.posterior, result.setup
    if posterior is None:
        return list(_cells(setup.labels))
    return [
        *_interventions(result.all_targets, result.whole_setup),
        *_experiments(posterior.flaws, setup),
        *_readings(posterior, result.reliability.to_numpy(), result.whole_setup),
        *_cells(setup.labels),
    ]


def flaws_in_brief(result: "Result") -> list[str]:
    """One sentence that names them all, or none."""
    briefs = [flaw.brief for flaw in describe_flaws(result)]
    return [f"Allowed for {joined(briefs, len(briefs))}."] if briefs else []


def _interventions(targets: list[Target], setup: Setup) -> Iterator[Flaw]:
    names, samples = setup.labels.variables, setup.labels.experiments
    unknown = setup.design.unknown

    def places(chosen: list[Target], *, sized: bool = False) -> str:
        return joined(
            f"{names[target.variable]!r} in experiment {samples[target.experiment].name}"
            + (f" (by {target.estimate * setup.scale[target.variable]:.3g})" if sized else "")
            for target in chosen
        )

    unnamed = [target for target in targets if target.found and not target.named]
    if hits := [target for target in unnamed if not unknown[target.experiment]]:
        yield Flaw(
            counted(len(hits), "off-target hit"),
            f"Off-target hits: {places(hits, sized=True)} moved directly, without being named as a target.",
            of_guides=True,
        )
    if unknown.any():
        hits = [target for target in unnamed if unknown[target.experiment]]
        idle = [samples[k].name for k in np.flatnonzero(unknown) if all(hit.experiment != k for hit in hits)]
        parts = [f"{places(hits, sized=True)} moved directly"] * bool(hits)
        parts += [f"no target was found for {joined(f'experiment {name}' for name in idle)}"] * bool(idle)
        yield Flaw(
            f"{counted(unknown.sum(), 'experiment')} with unknown targets",
            f"Unknown targets: {'; '.join(parts)}.",
            of_guides=True,
        )
    if failed := [target for target in targets if target.named and not target.found]:
        yield Flaw(
            counted(len(failed), "failed intervention"),
            f"Failed interventions: {places(failed)} did not detectably move.",
            of_guides=True,
        )
    if masked := [target for target in targets if target.masked]:
        yield Flaw(
            counted(len(masked), "masked intervention"),
            f"Masked interventions: the reading of {places(masked)} does not show the change that its "
            "effects show.",
            of_guides=True,
        )


def _experiments(flaws: Flaws, setup: Setup) -> Iterator[Flaw]:
    names, samples = setup.labels.variables, setup.labels.experiments
    if flaws.batch > 0:
        yield Flaw(
            f"batch offsets ({flaws.batch:.2g} s.d.)",
            f"Batch offsets: each reading of each experiment is off by about {flaws.batch:.2g} standard "
            "deviations.",
        )
    if (sizes := abs(flaws.response)).any():
        most = np.argsort(-sizes, kind="stable")[: min(3, np.count_nonzero(sizes))]
        yield Flaw(
            f"a shared response (up to {sizes.max():.2g} s.d.)",
            "A shared response: the interventions provoke a common change, such as stress, that no measured "
            "variable explains. In standard deviations it is largest in "
            f"{joined(f'{names[i]!r} ({flaws.response[i]:.2g})' for i in most)}.",
        )
    if flaws.slopes > 0:
        yield Flaw(
            f"varying slopes ({flaws.slopes:.0%})",
            f"Varying slopes: an effect differs between experiments by about {flaws.slopes:.0%} of its size, "
            "as it does when effects saturate.",
        )
    if flaws.covariances > 0:
        yield Flaw(
            f"varying correlations ({flaws.covariances:.2g})",
            "Varying covariances: the errors' correlations differ between experiments by about "
            f"{flaws.covariances:.2g}, so the changes of covariance that interventions bring count for less.",
        )
    for word, unusual in (("noisier", flaws.scales > 1), ("quieter", flaws.scales < 1)):
        if chosen := sorted(np.flatnonzero(unusual), key=lambda k: -abs(np.log(flaws.scales[k]))):
            each = (f"{flaws.scales[k]:.3g} times the usual in experiment {samples[k].name}" for k in chosen)
            yield Flaw(
                counted(len(chosen), f"{word} experiment"),
                f"{word.capitalize()} experiments: the errors' standard deviation is {joined(each)}.",
            )


def _readings(posterior: Posterior, shares: Floats, setup: Setup) -> Iterator[Flaw]:
    names = setup.labels.variables
    stated = dict(setup.knowledge.reliability)
    if noisy := sorted(np.flatnonzero(shares < 1), key=lambda i: shares[i]):
        each = (f"{shares[i]:.2f} for {names[i]!r}{' (as stated)' * (names[i] in stated)}" for i in noisy)
        sentence = f"Noise in readings: the share of the variance that is not noise is {joined(each)}."
        if unclear := [names[i] for i in np.flatnonzero(np.isnan(shares))]:
            sentence += f" The study cannot tell it for {listed(unclear)}."
        yield Flaw(
            f"noise in {counted(len(noisy), 'reading')} (reliability down to {shares[noisy[0]]:.2f})",
            sentence,
        )
    for name, (loadings, rotated) in fitted_factors(posterior, names).items():
        reached = [names[i] for i in np.flatnonzero(loadings)]
        yield Flaw(
            f"a factor behind {counted(len(reached), 'variable')}",
            f"A factor: the hidden cause {name} reaches {listed(reached)}, with loadings of up to "
            f"{abs(loadings).max():.2g} standard deviations. It confounds every pair of them."
            + " The table `confounders` lists only what pairs share beyond it." * setup.factors_apart
            + " It can be rotated with another factor, so only their sum is identified." * rotated,
        )


def _cells(labels: Labels) -> Iterator[Flaw]:
    if cells := labels.outliers:
        named = joined(map(labels.describe, cells), total=len(cells))
        yield Flaw(
            counted(len(cells), "outlier"),
            f"Outliers, which were treated as missing: {named}.",
        )
    if missing := sum(sample.missing for sample in labels.experiments):
        brief = counted(missing, "missing cell")
        yield Flaw(
            brief, f"Missing values: the rows used have {brief}, and their other values count in full."
        )
    if partial := [sample for sample in labels.experiments if sample.absent]:
        each = (f"{listed(sample.absent, 3)} in experiment {sample.name}" for sample in partial)
        yield Flaw(
            f"unrecorded variables in {counted(len(partial), 'experiment')}",
            f"Unrecorded variables: {joined(each)}.",
        )
