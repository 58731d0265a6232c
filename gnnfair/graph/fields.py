"""Users' categorical fields, given or implied by their clicks."""

import numpy as np
from numpy.typing import NDArray

from gnnfair import keyed
from gnnfair.errors import InputError
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.cache import cached
from gnnfair.graph.neighbours import click_matrix
from gnnfair.graph.types import Graph


def has_fields(graph: Graph) -> bool:
    items = graph.items
    return graph.fields is not None or bool(items and items.category is not None and items.relations)


@cached
def user_fields(graph: Graph) -> NDArray:
    """Return [users, F] category codes: the graph's own, or ones derived from the items' attributes."""
    if graph.fields is not None:
        return graph.fields
    items = graph.items
    if items is None or items.category is None or not has_fields(graph):
        raise InputError(
            f"There is nothing in {graph.name} to learn from: this model needs users' fields or features, "
            "or clicks on items that have a category."
        )
    if items.are_users:
        return one_vocabulary(np.column_stack(list(items.attributes.values())))
    category = items.attributes[items.category]
    users, clicked = click_matrix(items, graph.n_users).nonzero()
    return _draw(graph, users, category[clicked].astype(np.int64), items.n_fields)


def one_vocabulary(codes: NDArray) -> NDArray:
    """Interleave columns that each count from 0, so that each has its own codes whatever the others hold."""
    return codes.astype(np.int64) * codes.shape[1] + np.arange(codes.shape[1])


def _draw(graph: Graph, users: NDArray, categories: NDArray, n_fields: int) -> NDArray:
    """Draw from each user's distinct categories, with replacement only if there are too few.

    Category c becomes code c + 1; code 0 marks a user without a click.
    """
    distinct = incidence(users, categories + 1, (graph.n_users, categories.max(initial=0) + 2))
    counts = np.diff(distinct.indptr)
    owners = np.repeat(np.arange(graph.n_users), counts)
    owner_keys = keyed.keys(graph.users.index, seed=0, purpose="fields")[owners]
    shuffle = keyed.keys(owner_keys + distinct.indices.astype(np.uint64), seed=0, purpose="fields")
    shuffled = np.append(distinct.indices[np.lexsort((shuffle, owners))], 0)

    draws = keyed.uniform(graph.users.index, n_fields, seed=0, purpose="fields")
    picks = (draws * counts[:, None]).astype(np.int64)
    picks[counts >= n_fields] = np.arange(n_fields)
    picks += distinct.indptr[:-1, None]
    picks[counts == 0] = -1
    return shuffled[picks]
