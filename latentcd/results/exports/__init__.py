"""The graph, handed on to other tools with its confounders intact.

In all of these formats a missing link is a claim that there is none. So a link that the experiments left
undetermined is kept, and marked, unless ``undetermined=False`` is given. So are a finding that rests on
sparsity, and a pair that is linked in a way that is undetermined. The study's controls and instruments
come too, since without them another tool would estimate something else.
"""

from typing import TYPE_CHECKING

from ...study.names import Name, Names
from ..findings import Findings
from . import dot, graphs, lavaan, matrices

if TYPE_CHECKING:
    import networkx as nx


class GraphExports:
    """The export methods of any result that has the attributes of `Findings`."""

    def to_networkx(
        self: Findings, *, latent: bool = False, undetermined: bool = True, order: Names = ()
    ) -> "nx.DiGraph":
        """A `MultiDiGraph` whose links have a ``kind``, and the columns of their table, as attributes.

        With `latent`, a `DiGraph` in which each confounder is a node with ``observed="no"`` that points at
        its pair, as DoWhy reads it. DoWhy takes no loops, so an edge that may point either way is kept only
        in the direction of `order`, which lists causes first; without one, a warning names those left out.
        """
        return graphs.to_networkx(self, latent=latent, undetermined=undetermined, order=order)

    def to_graphml(
        self: Findings, *, latent: bool = False, undetermined: bool = True, order: Names = ()
    ) -> str:
        """The graph of `to_networkx` as GraphML text, for Cytoscape, Gephi or igraph."""
        return graphs.to_graphml(self, latent=latent, undetermined=undetermined, order=order)

    def to_dot(self: Findings, *, undetermined: bool = True) -> str:
        """Text for Graphviz, with confounders dashed and undetermined links dotted."""
        return dot.to_dot(self, undetermined=undetermined)

    def to_dagitty(self: Findings, *, undetermined: bool = True) -> str:
        """Text for dagitty, with ``<->`` for confounders."""
        return dot.to_dagitty(self, undetermined=undetermined)

    def to_lavaan(self: Findings, *, undetermined: bool = True, exogenous: bool = True) -> str:
        """Model text for lavaan, with ``~~`` for confounders and the names of `lavaan_names`.

        ``exogenous=False`` leaves out the controls and instruments, for data that lack them.
        """
        return lavaan.to_lavaan(self, undetermined=undetermined, exogenous=exogenous)

    def lavaan_names(self: Findings) -> dict[Name, str]:
        """What `to_lavaan` calls each column; pass it to ``DataFrame.rename(columns=...)``.

        A column with categories stands as its indicators, named as ``pd.get_dummies(prefix_sep="=")`` does.
        """
        return lavaan.column_names(self)

    def to_matrices(self: Findings) -> matrices.Matrices:
        """Labelled matrices of the edges (row causes column) and of the confounders."""
        return matrices.to_matrices(self)
