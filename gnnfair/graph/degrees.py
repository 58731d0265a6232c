"""How connected each user is."""

import numpy as np
from numpy.typing import NDArray

from gnnfair.graph.neighbours import click_matrix, user_neighbours
from gnnfair.graph.types import Graph


def user_degrees(graph: Graph) -> NDArray[np.int64]:
    """Count the users linked to each user or, in a click graph, the distinct items that each clicked."""
    items = graph.items
    if graph.links is None and (items is None or not items.relations):
        return np.zeros(graph.n_users, np.int64)
    if graph.links is None and items is not None and not items.are_users:
        return np.diff(click_matrix(items, graph.n_users).indptr).astype(np.int64)
    return user_neighbours(graph).degrees() - 1
