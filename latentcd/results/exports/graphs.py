"""The graph for networkx, and as GraphML."""

import re
from typing import TYPE_CHECKING

from ...study.names import unused
from ..findings import Findings, links, respelled

if TYPE_CHECKING:
    import networkx as nx


def to_networkx(findings: Findings, *, latent: bool = False, undetermined: bool = True) -> "nx.DiGraph":
    import networkx as nx

    graph = nx.DiGraph() if latent else nx.MultiDiGraph()
    graph.add_nodes_from(findings.variables, **({"observed": "yes"} if latent else {}))
    for level, names in enumerate(findings.tiers):
        graph.add_nodes_from(names, tier=level)
    for link in links(findings, undetermined=undetermined):
        attributes = {**link.details, "kind": link.description}
        if not latent:
            graph.add_edge(link.first, link.second, key=link.kind, **attributes)
        elif link.kind == "edge":
            graph.add_edge(link.first, link.second, **attributes)
        else:
            hidden = unused(f"U({link.first}, {link.second})", graph)
            graph.add_node(hidden, observed="no", **attributes)
            graph.add_edges_from([(hidden, link.first), (hidden, link.second)], kind=link.description)
    return graph


def to_graphml(findings: Findings, *, latent: bool = False, undetermined: bool = True) -> str:
    import networkx as nx

    graph = to_networkx(findings, latent=latent, undetermined=undetermined)
    names = respelled(list(graph), lambda text: re.sub(r"[\x00-\x1f]", " ", text))  # XML cannot hold these
    # An edge's key becomes its id, which GraphML wants to be unique in the whole file.
    numbered = nx.MultiDiGraph()
    numbered.add_nodes_from((names[node], data) for node, data in graph.nodes(data=True))
    for number, (first, second, data) in enumerate(graph.edges(data=True)):
        numbered.add_edge(names[first], names[second], key=f"e{number}", **data)
    return "\n".join(nx.generate_graphml(numbered, named_key_ids=False)) + "\n"
