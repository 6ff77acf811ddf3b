"""Model text for lavaan and semopy, which have no quoting, so that awkward names must be replaced."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from ...study.names import Name, unused
from ..findings import Findings, Link, extras_of, links, respelled
from .exogenous import Exogenous

# R's reserved words, then lavaan's modifiers, then semopy's commands.
RESERVED = re.compile(
    r"if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA|NA_\w+_"
    r"|start|equal|label|lower|upper|prior|efa|rv|DEFINE|START|BOUND|CONSTRAINT"
)
MOST_WITH_READOUTS = 1000
# The links in the order of the text: those that the design identifies, and then the others under a comment.
HEADINGS = (
    "",
    "# These rest on sparsity: they are the simplest account, and a denser model could differ:",
    "# Pairs that are linked in a way that these experiments leave undetermined, and so left free:",
    "# Undetermined by these experiments, and so left free:",
)


def lavaan_names(variables: Sequence[Name]) -> dict[Name, str]:
    """A distinct identifier for each variable, in the letters of its own script.

    >>> lavaan_names(["age", "HLA-A", 0, "in", "温度 (°C)", "CO₂"])
    {'age': 'age', 'HLA-A': 'HLA_A', 0: 'v_0', 'in': 'v_in', '温度 (°C)': '温度_C', 'CO₂': 'CO2'}
    """

    def spell(text: str) -> str:
        # Neither R nor semopy takes every mark that combines with a letter.
        letters = (
            sign for sign in unicodedata.normalize("NFKC", text) if unicodedata.category(sign)[0] != "M"
        )
        word = re.sub(r"\W+", "_", "".join(letters)).strip("_")
        return word if word[:1].isalpha() and not RESERVED.fullmatch(word) else f"v_{word}".rstrip("_")

    return respelled(variables, spell)


def column_names(findings: Findings) -> dict[Name, str]:
    """An identifier for each variable, and then for each control and instrument or its indicators."""
    exogenous = Exogenous.of(findings)
    terms = [term for name in exogenous.roles for term in _terms(name, exogenous)]
    return lavaan_names([*findings.variables, *terms])


def _terms(column: Name, exogenous: Exogenous) -> Sequence[Name]:
    """No data have the stand-in for absorbed fixed effects, so that a fit without them stops."""
    return exogenous.terms.get(column, [column]) or [f"{column} indicators"]


def model_names(findings: Findings) -> dict[Name, str]:
    """What the structural equations call each variable and factor. A noisy reading has a latent variable."""
    extras, columns = extras_of(findings), column_names(findings)
    names, taken = {name: columns[name] for name in findings.variables}, set(columns.values())
    latent: dict[Name, str] = {name: f"{names[name]}_true" for name in extras.noise}
    for name, text in [*latent.items(), *((factor, factor) for factor in extras.factors)]:
        names[name] = unused(text, taken)
        taken.add(names[name])
    return names


def to_lavaan(
    findings: Findings,
    *,
    undetermined: bool = True,
    noise: Mapping[Name, float] | None = None,
    for_semopy: bool = False,
    exogenous: bool = True,
) -> str:
    """The graph as a model with free parameters. Comments at the top list the replaced names.

    A factor is a latent variable of variance 1, which semopy needs written otherwise than lavaan does. A
    noisy reading is the indicator of a latent variable, and `noise` gives its fixed variance in other units.
    Without `exogenous`, the model is one for passive data from which the controls were partialled out.
    """
    extras, safe, inner = extras_of(findings), column_names(findings), model_names(findings)
    if extras.untested and len(findings.variables) > MOST_WITH_READOUTS:
        raise ValueError(
            f"A lavaan model has a line for each pair of readouts, so it takes up to {MOST_WITH_READOUTS:,} "
            f"variables, and there are {len(findings.variables):,}. Use `to_networkx` or `to_dagitty`."
        )
    every = list(links(findings, undetermined=undetermined, factors=False))
    untested = combinations(extras.untested if undetermined else (), 2)
    every += [Link("confounder", False, a, b, {}) for a, b in untested]
    given, variables = Exogenous.of(findings) if exogenous else Exogenous(), findings.variables
    lines = [f"# {new} is {_quoted(old)}" for old, new in safe.items() if new != old]
    lines += [
        f"# Put 0/1 columns for the levels of {_quoted(name)} in place of {safe[_terms(name, given)[0]]}."
        for name, terms in given.terms.items()
        if not terms
    ]
    lines += ["# Noisy readings, with the variance of their noise:"] * bool(extras.noise)
    for name, variance in (noise or extras.noise).items():
        fixed = np.format_float_positional(variance, 8, fractional=False, trim="0")
        lines += [f"{inner[name]} =~ 1*{safe[name]}", f"{safe[name]} ~~ {fixed}*{safe[name]}"]
    lines += ["# Hidden causes of many variables:"] * bool(extras.factors)
    for factor, loadings in extras.factors.items():
        latent, reached = inner[factor], [inner[name] for name in loadings]
        if for_semopy:
            lines += [f"DEFINE(latent) {latent}", *(f"{name} ~ {latent}" for name in reached)]
        else:
            lines.append(f"{latent} =~ NA*{' + '.join(reached)}")
        lines.append(f"{latent} ~~ 1*{latent}")
    for place, heading in enumerate(HEADINGS):
        if chosen := [link for link in every if _place(link) == place]:
            lines += filter(None, [heading, *_statements(chosen, inner)])
    regressors: dict[Name, list[str]] = defaultdict(list)
    for _, column, name in given.arrows(variables):
        if name not in given.instruments:
            regressors[name] += [safe[term] for term in _terms(column, given)]
    lines += ["# Controls and instruments:"] * bool(regressors)
    lines += [f"{inner[name]} ~ {' + '.join(terms)}" for name, terms in regressors.items()]
    lines += ["# Error variances:", *(f"{inner[name]} ~~ {inner[name]}" for name in variables)]

    edges = [link for link in every if link.kind == "edge"]
    has_effect, has_cause = {link.first for link in edges}, {link.second for link in edges}.union(regressors)
    confounded = {link.pair for link in every if link.kind == "confounder"}
    loaded = {name for loadings in extras.factors.values() for name in loadings}
    roots = [name for name in inner if name not in has_cause and name not in loaded]
    outcomes = [name for name in variables if name in has_cause and name not in has_effect]
    pairs = [*combinations(roots, 2), *combinations(outcomes, 2)]
    if zeros := [f"{inner[a]} ~~ 0*{inner[b]}" for a, b in pairs if frozenset((a, b)) not in confounded]:
        lines += ["# Covariances that would otherwise be freed by default:", *zeros]
    return "\n".join(lines) + "\n"


def _quoted(name: Name) -> str:
    """A name for a comment, on one line."""
    text = json.dumps(str(name), ensure_ascii=False)
    return "".join(sign if sign.isprintable() else json.dumps(sign)[1:-1] for sign in text)


def _place(link: Link) -> int:
    return int(link.by_sparsity) if link.found else 2 if link.linked else 3


def _statements(chosen: list[Link], names: Mapping[Name, str]) -> Iterator[str]:
    """A regression for each variable, or for each undetermined edge, and then the covariances."""
    causes: dict[Name, list[str]] = defaultdict(list)
    for link in chosen:
        if link.kind == "edge" and link.found:
            causes[link.second].append(names[link.first])
        elif link.kind == "edge":
            yield f"{names[link.second]} ~ {names[link.first]}"
    yield from (f"{names[effect]} ~ {' + '.join(causes[effect])}" for effect in names if effect in causes)
    yield from (
        f"{names[link.first]} ~~ {names[link.second]}" for link in chosen if link.kind == "confounder"
    )
