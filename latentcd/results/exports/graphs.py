"""The graph for networkx, and as GraphML."""

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...study.names import Name, Names, as_names, listed, suggestion, unused
from ..findings import Findings, Link, extras_of, links, respelled
from .exogenous import Exogenous
from .shared import shared_causes

if TYPE_CHECKING:
    import networkx as nx


def to_networkx(
    findings: Findings, *, latent: bool = False, undetermined: bool = True, order: Names = ()
) -> "nx.DiGraph":
    import networkx as nx

    graph = nx.DiGraph() if latent else nx.MultiDiGraph()
    exogenous, observed = Exogenous.of(findings), {"observed": "yes"} if latent else {}
    graph.add_nodes_from(findings.variables, **observed)
    graph.add_nodes_from(((name, {"role": role}) for name, role in exogenous.roles.items()), **observed)
    for level, names in enumerate(findings.tiers):
        graph.add_nodes_from(names, tier=level)
    graph.add_nodes_from(extras_of(findings).readouts, role="readout")
    for cause in shared_causes(findings, undetermined):
        graph.add_node(cause.name, observed="no", kind=cause.kind)
        graph.add_edges_from(((cause.name, name) for name in cause.reached), kind=cause.kind)
    for role, first, second in exogenous.arrows(findings.variables):
        graph.add_edge(first, second, kind=role, **({} if latent else {"key": role}))
    every = list(links(findings, undetermined=undetermined))
    for link in _without_doubtful_loops(every, findings.variables, as_names(order)) if latent else every:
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


def _without_doubtful_loops(
    every: list[Link], variables: Sequence[Name], order: Sequence[Name]
) -> list[Link]:
    """The links, less the undetermined edges that close a loop, for tools that take acyclic graphs only.

    The variables are put in one order. It follows the edges that were found, then those that could point only
    one way, then `order`. A pair that loses an edge gets a hidden cause, so that no effect between the two
    counts as identified.
    """
    import networkx as nx

    for name in (name for name in order if name not in variables):
        raise ValueError(f"{name!r} is in `order`, but is not a variable. {suggestion(name, variables)}")
    edges = {(link.first, link.second): link.found for link in every if link.kind == "edge"}
    rank = {name: place for place, name in enumerate(dict.fromkeys([*order, *variables]))}
    for one_way in (False, True):
        graph = nx.DiGraph(
            [(a, b) for (a, b), found in edges.items() if found or (one_way and (b, a) not in edges)]
        )
        graph.add_nodes_from(variables)
        loops = nx.condensation(graph)
        members = dict(loops.nodes(data="members"))
        first = {loop: min(map(rank.__getitem__, names)) for loop, names in members.items()}
        groups = nx.lexicographical_topological_sort(loops, key=first.__getitem__)
        names = (name for loop in groups for name in sorted(members[loop], key=rank.__getitem__))
        rank = {name: place for place, name in enumerate(names)}
    lost = {(a, b): None for (a, b), found in edges.items() if not found and rank[a] > rank[b]}
    if lost and not order:
        warnings.warn(
            f"The undetermined edges {listed((f'{a} -> {b}' for a, b in lost), 4)} would close a loop and "
            "are left out, although they may exist. To ask about a cause, put it first in `order`.",
            stacklevel=4,
        )
    confounded = {link.pair for link in every if link.kind == "confounder"}
    return [
        *(link for link in every if link.kind != "edge" or (link.first, link.second) not in lost),
        *(Link("confounder", False, b, a, {}) for a, b in lost if frozenset((a, b)) not in confounded),
    ]


def to_graphml(
    findings: Findings, *, latent: bool = False, undetermined: bool = True, order: Names = ()
) -> str:
    import networkx as nx

    graph = to_networkx(findings, latent=latent, undetermined=undetermined, order=order)
    names = respelled(list(graph), lambda text: re.sub(r"[\x00-\x1f]", " ", text))  # XML cannot hold these
    # An edge's key becomes its id, which GraphML wants to be unique in the whole file.
    numbered = nx.MultiDiGraph()
    numbered.add_nodes_from((names[node], data) for node, data in graph.nodes(data=True))
    for number, (first, second, data) in enumerate(graph.edges(data=True)):
        numbered.add_edge(names[first], names[second], key=f"e{number}", **data)
    return "\n".join(nx.generate_graphml(numbered, named_key_ids=False)) + "\n"
