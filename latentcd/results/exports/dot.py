"""The graph in Graphviz's DOT language, and in dagitty's dialect of it."""

import re

from ..findings import Findings, Link, extras_of, links, respelled
from .exogenous import Exogenous
from .shared import shared_causes

DOT_STYLES = {
    "edge": "",
    "confounder": "dir=both, style=dashed, constraint=false",
    "undetermined edge": "style=dotted, color=gray50, constraint=false",
    "undetermined confounder": "dir=both, style=dotted, color=gray50, constraint=false",
}
BY_SPARSITY = 'basis="sparsity", arrowhead=empty, arrowtail=empty'
LINKED = 'linked="yes", penwidth=2.5'


def to_dot(findings: Findings, *, undetermined: bool = True) -> str:
    # DOT keeps a doubled backslash in a name and shows it single in a label, where it also reads entities.
    exogenous = Exogenous.of(findings)
    roles, shared = exogenous.roles, shared_causes(findings, undetermined)
    marks = dict.fromkeys(extras_of(findings).readouts, ', role="readout"')
    marks |= {name: f', role="{role}", shape=box' for name, role in roles.items()}
    marks |= {cause.name: ', observed="no", style=dashed' for cause in shared}
    spelled = respelled(
        [*findings.variables, *roles, *(cause.name for cause in shared)],
        lambda text: text.replace("\\", "\\\\").replace('"', '\\"'),
    )
    lines = []
    for name, text in spelled.items():
        lines.append(f'"{text}" [label="{text.replace("&", "&amp;")}"{marks.get(name, "")}]')
    for cause in shared:
        attributes = f'kind="{cause.kind}", style={"dashed" if cause.kind == "confounder" else "dotted"}'
        lines += [f'"{spelled[cause.name]}" -> "{spelled[name]}" [{attributes}]' for name in cause.reached]
    for role, first, second in exogenous.arrows(findings.variables):
        lines.append(f'"{spelled[first]}" -> "{spelled[second]}" [kind="{role}", color=gray50]')
    for link in links(findings, undetermined=undetermined):
        label = "" if link.size is None else f'label="{link.size:.3g}"'
        mark = BY_SPARSITY if link.by_sparsity else LINKED if link.linked else ""
        attributes = ", ".join(
            filter(None, [f'kind="{link.description}"', label, DOT_STYLES[link.description], mark])
        )
        lines.append(f'"{spelled[link.first]}" -> "{spelled[link.second]}" [{attributes}]')
    return _block("digraph", [f"{line};" for line in lines])


def to_dagitty(findings: Findings, *, undetermined: bool = True) -> str:
    def spell(text: str) -> str:
        text = re.sub(r'["\\\x00-\x1f]', "_", text)
        return f"{text}_" if text in ("graph", "node", "") else text

    exogenous = Exogenous.of(findings)
    shared = shared_causes(findings, undetermined)
    marks = dict.fromkeys(exogenous.controls, " [adjusted]") | {cause.name: " [latent]" for cause in shared}
    spelled = respelled([*findings.variables, *exogenous.roles, *(cause.name for cause in shared)], spell)
    lines = [f'"{text}"{marks.get(name, "")}' for name, text in spelled.items()]
    for cause in shared:
        mark = _dagitty_marks(Link("confounder", cause.kind == "confounder", None, None, {}))
        lines += [f'"{spelled[cause.name]}" -> "{spelled[name]}"{mark}' for name in cause.reached]
    lines += [f'"{spelled[a]}" -> "{spelled[b]}"' for _, a, b in exogenous.arrows(findings.variables)]
    for link in links(findings, undetermined=undetermined):
        arrow = "->" if link.kind == "edge" else "<->"
        lines.append(f'"{spelled[link.first]}" {arrow} "{spelled[link.second]}"{_dagitty_marks(link)}')
    return _block("dag", lines)


def _dagitty_marks(link: Link) -> str:
    marks = [f'beta="{link.size:.6g}"'] if link.kind == "edge" and link.size is not None else []
    marks += ['basis="sparsity"'] * link.by_sparsity
    marks += ['status="undetermined"'] * (not link.found) + ['linked="yes"'] * link.linked
    return f" [{','.join(marks)}]" if marks else ""


def _block(keyword: str, lines: list[str]) -> str:
    return f"{keyword} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
