"""The one graph type that readers make and models take."""

from gnnfair.graph.adjacency import undirected
from gnnfair.graph.types import Graph, Items, UsualTask

__all__ = ["Graph", "Items", "UsualTask", "undirected"]
