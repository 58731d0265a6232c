"""The neighbourhood of a batch of users, hop by hop. On a GPU its lists have fixed lengths."""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from gnnfair.errors import require
from gnnfair.graph import Graph
from gnnfair.graph.adjacency import capped, incidence
from gnnfair.models.ops import SparseRows, extend

USER, ITEM = 0, 1
NODE_TYPES = (USER, ITEM)


class Edges(NamedTuple):
    """One relation's edges into a block's targets: sources[starts[i]:starts[i + 1]] go into target i."""

    relation: int
    source_type: int
    starts: Tensor
    sources: Tensor


Block = dict[int, list[Edges]]
"""By target type, the edges of every relation into it. The targets are the first nodes of their type."""


def item_ids(graph: Graph) -> pd.Index | NDArray:
    items = graph.items
    if items is None or items.are_users:
        return graph.users.index
    return np.arange(items.count) if items.ids is None else items.ids


class Sampler(nn.Module):
    """Relations are numbered: each behaviour from users to items, each one back, then user-user links.

    A graph of links alone holds its users twice, as the original does: the second copy plays the
    items, and the self-loop lets a user see their own attributes.
    """

    def __init__(self, graph: Graph, *, max_neighbours: int | None = None, seed: int = 0) -> None:
        super().__init__()
        self.counts = (graph.n_users, graph.n_users if graph.items is None else graph.items.count)
        by_user: list[sparse.csr_array] = []
        if graph.items is not None:
            by_user = [
                incidence(pairs[:, 0], pairs[:, 1], self.counts, keep_repeats=True)
                for pairs in graph.items.relations.values()
            ]
        elif graph.links is not None:
            by_user = [graph.links]
        require(by_user, f"RHGN learns from clicks or links, and {graph.name} has neither.")
        matrices = [matrix if matrix is graph.links else matrix.T.tocsr() for matrix in by_user] + by_user
        self.ends = [(USER, ITEM)] * len(by_user) + [(ITEM, USER)] * len(by_user)
        if graph.items is not None and graph.links is not None:
            matrices.append(graph.links)
            self.ends.append((USER, USER))
        if max_neighbours is not None:
            ids = graph.users.index, item_ids(graph)
            matrices = [
                capped(matrix, max_neighbours, ids=(ids[target], ids[source]), seed=seed)
                for matrix, (source, target) in zip(matrices, self.ends, strict=True)
            ]
        self.relations = cast(list[SparseRows], nn.ModuleList(map(SparseRows, matrices)))

    def forward(self, users: Tensor, hops: int) -> tuple[list[Tensor], list[Block], Tensor]:
        """Return the first layer's rows by type, a block for each layer, and each user's place in those."""
        first, user_places = extend(users[:0], users, self.counts[USER])
        nodes, blocks = [first, first[:0]], []
        for hop in range(hops):
            # The last layer's item outputs would feed nothing.
            taken = {
                relation: self.relations[relation].take(nodes[target])
                for relation, (_, target) in enumerate(self.ends)
                if hop or target == USER
            }
            block: Block = {}
            for kind in NODE_TYPES:
                leaving = {
                    relation: edges for relation, edges in taken.items() if self.ends[relation][0] == kind
                }
                if not leaving:
                    continue
                reached = [rows for _, rows in leaving.values()]
                nodes[kind], places = extend(nodes[kind], torch.cat(reached), self.counts[kind])
                by_relation = places.split([len(rows) for rows in reached])
                for (relation, (starts, _)), sources in zip(leaving.items(), by_relation, strict=True):
                    block.setdefault(self.ends[relation][1], []).append(
                        Edges(relation, kind, starts, sources)
                    )
            blocks.append(block)
        # A spare place reads the last row. No edge leaves it.
        nodes = [rows.clamp(max=count - 1) for rows, count in zip(nodes, self.counts, strict=True)]
        return nodes, blocks[::-1], user_places
