"""The links between users as a list of directed edges, as PyG has them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gnnfair.graph.adjacency import undirected
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.graph.types import Edges, Graph

WEIGHT = "edge_weight"
ONE_WAY = "the direction of one-way edges"


def edges_of(graph: Graph) -> Edges:
    """Return the edges that the graph was given or, without those, each pair of neighbours both ways.

    >>> import pandas as pd
    >>> graph = Graph(users=pd.DataFrame(index=range(3)), links=undirected([0], [2], n_users=3))
    >>> edges_of(graph).index
    array([[0, 2],
           [2, 0]])
    """
    given = graph.edges
    if given is not None and given.links is graph.links:
        return given
    links = user_neighbours(graph).matrix()
    if given is None or given.links is None or given.links.shape != links.shape:
        return Edges(_pairs(links))
    # The links were edited since. Edges that remain keep their direction and values.
    kept, added = given[links[tuple(given.index)]], _pairs(links > given.links)
    values = {
        name: np.concatenate([old, np.full((added.shape[1], *old.shape[1:]), name == WEIGHT, old.dtype)])
        for name, old in kept.values.items()
    }
    return Edges(np.concatenate([kept.index, added], axis=1), values)


def with_edges(graph: Graph, edges: Edges) -> Graph:
    """Return the graph with these edges. Its `links` join the users who have an edge in either direction."""
    links = undirected(*edges.index, n_users=graph.n_users)
    return replace(graph, links=links, edges=replace(edges, links=links))


def beyond_links(graph: Graph) -> list[str]:
    """Name what the graph's edges say and its links do not."""
    if graph.edges is None:
        return []
    edges = edges_of(graph)
    is_weighted = WEIGHT in edges.values and (edges.values[WEIGHT] != 1).any()
    found = [name for name in edges.values if name != WEIGHT or is_weighted]
    forward = sparse.csr_array((np.ones(len(edges), bool), tuple(edges.index)), shape=(graph.n_users,) * 2)
    return [*found, ONE_WAY] if (forward != forward.T).nnz else found


def _pairs(matrix: sparse.csr_array) -> NDArray:
    sources, targets = matrix.nonzero()
    return np.stack([sources, targets])[:, sources != targets].astype(np.int64)
