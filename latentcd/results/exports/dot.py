"""The graph in Graphviz's DOT language, and in dagitty's dialect of it."""

import re

from ..findings import Findings, links, respelled

DOT_STYLES = {
    "edge": "",
    "confounder": "dir=both, style=dashed, constraint=false",
    "undetermined edge": "style=dotted, color=gray50, constraint=false",
    "undetermined confounder": "dir=both, style=dotted, color=gray50, constraint=false",
}


def to_dot(findings: Findings, *, undetermined: bool = True) -> str:
    # DOT keeps a doubled backslash in a name and shows it single in a label, where it also reads entities.
    spelled = respelled(findings.variables, lambda text: text.replace("\\", "\\\\").replace('"', '\\"'))
    lines = [f'"{text}" [label="{text.replace("&", "&amp;")}"]' for text in spelled.values()]
    for link in links(findings, undetermined=undetermined):
        label = "" if link.size is None else f'label="{link.size:.3g}"'
        attributes = ", ".join(
            filter(None, [f'kind="{link.description}"', label, DOT_STYLES[link.description]])
        )
        lines.append(f'"{spelled[link.first]}" -> "{spelled[link.second]}" [{attributes}]')
    return _block("digraph", [f"{line};" for line in lines])


def to_dagitty(findings: Findings, *, undetermined: bool = True) -> str:
    def spell(text: str) -> str:
        text = re.sub(r'["\\\x00-\x1f]', "_", text)
        return f"{text}_" if text in ("graph", "node", "") else text

    spelled = respelled(findings.variables, spell)
    lines = [f'"{text}"' for text in spelled.values()]
    for link in links(findings, undetermined=undetermined):
        arrow = "->" if link.kind == "edge" else "<->"
        beta = f' [beta="{link.size:.6g}"]' if link.kind == "edge" and link.size is not None else ""
        mark = beta if link.found else ' [status="undetermined"]'
        lines.append(f'"{spelled[link.first]}" {arrow} "{spelled[link.second]}"{mark}')
    return _block("dag", lines)


def _block(keyword: str, lines: list[str]) -> str:
    return f"{keyword} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
