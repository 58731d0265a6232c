"""Dropping edges within groups, so that a user's neighbours say less about their group."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gnnfair import keyed
from gnnfair.errors import require
from gnnfair.graph import Graph, undirected
from gnnfair.graph.fields import has_fields
from gnnfair.methods.method import Method
from gnnfair.methods.settings import DropEdgesSettings

_PURPOSE = "drop edges"


class DropEdges(Method):
    """Drops edges within groups once, so they stay out in validation, testing and `predict`."""

    Settings = DropEdgesSettings
    capturable = True

    def fit(self, graph: Graph) -> None:
        # A model that hears no neighbour still notices dropped clicks, if its fields are drawn from them.
        has_clicks = graph.items is not None and not graph.items.are_users
        require(
            self.data.settings.reads_neighbours
            or (has_clicks and graph.fields is None and has_fields(graph)),
            f"drop-edges would change nothing: this model reads no edge of {graph.name}. Choose another "
            "--mitigation or --model.",
        )

    def edit_graph(self, graph: Graph, groups: NDArray, seed: int) -> Graph:
        return drop_within_groups(graph, groups, share=self.settings.drop_share, seed=seed)


def drop_within_groups(graph: Graph, groups: NDArray, *, share: float, seed: int) -> Graph:
    """A link within a group goes with probability `share`, which its two ids and the seed decide.

    A click stands for a link to each of the item's other users, so it goes with `share` times the part
    of them who are in the user's group.
    """
    links, items = graph.links, graph.items
    require(
        links is not None or (items and items.relations),
        f"drop-edges needs edges, and {graph.name} has none.",
    )
    user_keys = keyed.keys(graph.users.index, seed=seed, purpose=_PURPOSE)

    def kept(pairs: NDArray, other_keys: NDArray, within: NDArray) -> NDArray:
        draws = keyed.uniform(
            user_keys[pairs[:, 0]] + other_keys[pairs[:, 1]], 1, seed=seed, purpose=_PURPOSE
        )
        return pairs[(draws[:, 0] >= share * within) | (groups[pairs[:, 0]] < 0)]

    def kept_links(pairs: NDArray) -> NDArray:
        sources, targets = pairs.T
        return kept(pairs, user_keys, (groups[sources] == groups[targets]) & (sources != targets))

    if links is not None:
        links = undirected(
            *kept_links(np.column_stack(sparse.triu(links, 1).coords)).T, n_users=graph.n_users
        )
    if items is not None:
        item_keys = keyed.keys(
            np.arange(items.count) if items.ids is None else items.ids, seed=seed, purpose="items"
        )
        relations = {
            name: kept_links(pairs) if items.are_users else kept(pairs, item_keys, _own_share(pairs, groups))
            for name, pairs in items.relations.items()
        }
        items = replace(items, relations=relations)
    return replace(graph, links=links, items=items)


def _own_share(pairs: NDArray, groups: NDArray) -> NDArray:
    users, items = pairs.T
    cells = pd.factorize(items.astype(np.int64) * (groups.max() + 2) + groups[users] + 1)[0]
    return (np.bincount(cells)[cells] - 1) / np.maximum(np.bincount(items)[items] - 1, 1)
