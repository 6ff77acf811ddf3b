"""Pictures of a result, by matplotlib alone. Each takes axes or an empty figure, and returns axes."""

from .graph import draw_graph, draw_order, fits_as_graph
from .heatmaps import draw_heatmaps

__all__ = ["draw_graph", "draw_heatmaps", "draw_order", "fits_as_graph"]
