"""One pair's tests in words: what was observed, what accounts for it, what is left, and the verdict."""

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from ..designs.reasons import reason
from ..estimators.estimate import Status, Tests
from ..estimators.identification import find_inputs
from ..graphs.paths import ActivePath, largest_paths
from .hidden import fitted_factors
from .paths import paths_table, spelled
from .prose import Text, joined
from .readouts import not_tested
from .tables import alternatives, covariance_parts

if TYPE_CHECKING:
    from .result import Result

MOST_PATHS = 6
# By whether the design identifies the finding.
BASES = {
    True: "Basis: the design. The interventions and the knowledge identify it.",
    False: "Basis: sparsity. It is the simplest account of the data, and a denser model could differ.",
}


def explain(result: "Result", a: int, b: int) -> Text:
    """The two possible edges, the likelier first, and then the confounder."""
    reach = result.estimate.reach
    if reach[a, b] and not reach[b, a]:
        a, b = b, a
    sections = [_edge(result, a, b), _edge(result, b, a), _confounder(result, a, b)]
    sections += [lines for lines in (_probabilities(result, a, b), _flaws(result, a, b)) if len(lines) > 1]
    return Text("\n\n".join("\n  ".join(lines) for lines in sections))


def _edge(result: "Result", cause: int, effect: int) -> list[str]:
    estimate, names, at = result.estimate, result.variables, (effect, cause)
    edges, unit = estimate.edges, result.setup.effect_unit(effect, cause)
    observed = result.slopes[at]
    lines = [f"Direct effect {names[cause]} -> {names[effect]}"]
    if names[cause] in result.readouts:
        return [*lines, f"Verdict: not tested, as {not_tested(names[cause])}."]
    if np.isfinite(observed):
        lines.append(f"Observed: moving {names[cause]} by 1 moves {names[effect]} by {observed * unit:.4g}.")
    if np.isfinite(observed - edges.estimate[at]):
        rest = observed - edges.estimate[at]
        paths = _indirect_paths(edges, cause, effect)
        for path, product in paths:
            lines.append(f"The path {spelled(path, names)} accounts for {product * unit:.4g}.")
            rest -= product
        if abs(rest) > 1e-9:
            lines.append(
                f"{'Other' if paths else 'Undetected'} paths and noise account for {rest * unit:.4g}."
            )
        elif not paths:
            lines.append("No other path accounts for any of it.")
    verdicts = {
        Status.EXCLUDED: _ruled_out(result, effect),
        Status.AGAINST_ORDER: f"ruled out, as {names[effect]} causes {names[cause]} and no loop is assumed",
        Status.FOUND: f"{names[cause]} directly causes {names[effect]}",
        Status.NOT_DETECTED: "no direct effect was detected, which does not show that there is none",
        Status.CONFLICT: "dropped as a conflict: it is the weakest link of a loop",
    }
    if edges.tested[at] and np.isfinite(edges.estimate[at]):
        found = result.effect(names[cause], names[effect])
        lines += _left(result, edges, at, unit, 0)
        kind = "set" if at in edges.sets else "interval"
        lines.append(f"The {1 - result.setup.alpha:.4g} confidence {kind} is {found.confidence_set}.")
    lines.append(_verdict(result, edges, at, verdicts))
    if estimate.posterior is not None and edges.found[at]:
        lines.append(BASES[bool(estimate.posterior.edges_by_design[at])])
    if result.readouts and edges.found[at]:
        lines.append("A path through a readout counts as direct.")
    return lines


def _indirect_paths(edges: Tests, cause: int, effect: int) -> list[tuple[ActivePath, float]]:
    """The largest directed paths of two edges or more, with the products of their coefficients."""
    coefficients = np.nan_to_num(np.where(edges.found, edges.estimate, 0))
    coefficients[effect, cause] = 0
    only_top = np.zeros_like(coefficients)
    only_top[cause, cause] = 1
    return list(islice(largest_paths(coefficients, only_top, cause, effect), MOST_PATHS))


def _confounder(result: "Result", a: int, b: int) -> list[str]:
    estimate, names, at = result.estimate, result.variables, (a, b)
    tests, unit = estimate.confounders, result.setup.covariance_unit(a, b)
    lines = [f"Hidden common cause of {names[a]} and {names[b]}"]
    if tests.tested[at]:
        observed, explained = (part[at] for part in covariance_parts(estimate, result.details.covariances))
        others = paths_table(result, a, b, MOST_PATHS).query("not own")
        lines += [
            f"Observed: their covariance is {observed * unit:.4g} where both are free.",
            f"Explained: {explained * unit:.4g}, by" if len(others) else "No other path explains any of it.",
            *(f"  {row.contribution:10.4g}  {row.path}" for row in others.itertuples()),
            *_left(result, tests, at, unit, 1),
        ]
    verdicts = {
        Status.EXCLUDED: _ruled_out(result, a, b),
        Status.FOUND: f"{names[a]} and {names[b]} share a hidden cause",
        Status.NOT_DETECTED: "no hidden cause was detected, which does not show that there is none",
    }
    lines.append(_verdict(result, tests, at, verdicts))
    if estimate.posterior is not None and tests.found[at]:
        lines.append(BASES[bool(estimate.posterior.pairs_by_design[at])])
    factors = fitted_factors(estimate.posterior, names) if estimate.posterior else {}
    if shares := {name: row[a] * row[b] for name, (row, _) in factors.items() if row[a] and row[b]}:
        share = f"{sum(shares.values()) * unit:.4g} is from {joined(shares)}, which other variables share too"
        if result.setup.factors_apart:
            lines.append(f"That is beyond the fitted factors: of the part explained, {share}.")
        elif tests.found[at]:
            lines.append(f"Of what is left, {share}.")
    if other := alternatives(estimate, result.setup).get((min(at), max(at))):
        lines.append(f"Alternative: {other} would explain this as well as a hidden cause does.")
    return lines


def _probabilities(result: "Result", a: int, b: int) -> list[str]:
    estimate, first, second = result.estimate, result.variables[a], result.variables[b]
    if estimate.posterior is None or np.isnan(estimate.posterior.linked[a, b]):
        return []
    edges, confounders = estimate.evidence["probability"]
    hidden = "not tested" if np.isnan(confounders[a, b]) else f"{confounders[a, b]:.2f}"
    ways = "".join(
        f"{cause} -> {effect} {edges[at]:.2f}; "
        for cause, effect, at in ((first, second, (b, a)), (second, first, (a, b)))
        if cause not in result.readouts
    )
    return [
        "Probabilities, over the structures that fit",
        f"Any link {estimate.posterior.linked[a, b]:.2f}; {ways}a hidden cause {hidden}.",
    ]


def _flaws(result: "Result", a: int, b: int) -> list[str]:
    """Noise in either reading, and what went wrong in an intervention on either variable."""
    posterior, names, design = result.estimate.posterior, result.variables, result.setup.design
    if posterior is None:
        return []
    lines = ["Flaws that bear on this pair, and were allowed for"]
    lines += [
        f"The reading of {names[i]} is noisy (reliability {share:.2f}). Effects are net of that noise."
        for i in (a, b)
        if (share := posterior.flaws.reliability[i]) < 1
    ]
    aimed = np.any((~design.free | design.pushed)[:, [a, b]], 1)
    for target in posterior.targets:
        if target.variable in (a, b) and aimed[target.experiment]:
            name, where = names[target.variable], result.setup.labels.experiments[target.experiment].name
            if target.found and not target.named:
                lines.append(f"Experiment {where} also moved {name} directly, which is no part of an edge.")
            elif target.masked:
                lines.append(f"Experiment {where} moved {name}, but its reading does not show the change.")
            elif not target.found:
                lines.append(f"Experiment {where} did not detectably move its target {name}.")
    return lines


def _ruled_out(result: "Result", *affected: int) -> str:
    for i in affected:
        if find_inputs(result.setup.design)[i]:
            return f"ruled out in this study, as every experiment sets {result.variables[i]}"
    return "ruled out by the knowledge given"


def _left(result: "Result", tests: Tests, at: tuple[int, int], unit: float, side: int) -> list[str]:
    further = result.estimate.evidence if result.estimate.posterior is None else {}
    evidence = [f"{key.replace('_', ' ')} {arrays[side][at]:.3g}" for key, arrays in further.items()]
    return [
        f"Left: {tests.estimate[at] * unit:.4g}, with standard error {tests.std_error[at] * unit:.3g} "
        f"(p = {tests.p_value[at]:.2g}, adjusted {tests.q_value[at]:.2g}).",
        *([f"Weighed against the other accounts of this pair: {', '.join(evidence)}."] if evidence else []),
    ]


def _verdict(result: "Result", tests: Tests, at: tuple[int, int], verdicts: dict[Status, str]) -> str:
    if tests.undetermined[at]:
        return f"Verdict: undetermined, because {reason(tests.status, tests.blame, *at, result.variables)}."
    return f"Verdict: {verdicts[Status(tests.status[at])]}."
