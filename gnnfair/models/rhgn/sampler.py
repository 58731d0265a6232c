"""The whole neighbourhood of a batch of users, hop by hop, on the model's device."""

from dataclasses import dataclass

import torch
from scipy import sparse
from torch import Tensor, nn

from gnnfair.errors import require
from gnnfair.graph import Graph
from gnnfair.graph.adjacency import incidence
from gnnfair.models.ops import SparseRows

USER, ITEM = 0, 1
NODE_TYPES = (USER, ITEM)


@dataclass(frozen=True)
class Edges:
    """One relation's edges into a block's targets: sources[starts[i]:starts[i + 1]] go into target i."""

    relation: int
    source_type: int
    starts: Tensor
    sources: Tensor


Block = dict[int, list[Edges]]
"""By target type, the edges of every relation into it. The targets are the first nodes of their type."""


class Sampler(nn.Module):
    """Relations are numbered: each behaviour from users to items, each one back, then user-user links.

    A graph of links alone holds its users twice, as the original does: the second copy plays the
    items, and the self-loop lets a user see their own attributes.
    """

    def __init__(self, graph: Graph) -> None:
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
        self.relations = nn.ModuleList(SparseRows(matrix) for matrix in matrices)

    def forward(self, users: Tensor, hops: int) -> tuple[list[Tensor], list[Block]]:
        """Return the rows that the first layer reads, by type, and a block for each layer."""
        nodes, blocks = [users, users[:0]], []
        for hop in range(hops):
            # The last layer's item outputs would feed nothing.
            taken = {
                relation: self.relations[relation].take(nodes[target])  # type: ignore[operator]
                for relation, (_, target) in enumerate(self.ends)
                if hop or target == USER
            }
            block: Block = {}
            for kind in NODE_TYPES:
                leaving = {
                    relation: edges for relation, edges in taken.items() if self.ends[relation][0] == kind
                }
                nodes[kind], positions = self._extend(
                    kind, nodes[kind], [rows for _, rows in leaving.values()]
                )
                for relation, (starts, rows) in leaving.items():
                    edges = Edges(relation, kind, starts, positions.index_select(0, rows))
                    block.setdefault(self.ends[relation][1], []).append(edges)
            blocks.append(block)
        return nodes, blocks[::-1]

    def _extend(self, kind: int, known: Tensor, reached: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return `known` followed by the newly reached rows in order, and each row's position in that."""
        if reached:
            is_new = known.new_zeros(self.counts[kind], dtype=torch.bool)
            for rows in reached:
                is_new.scatter_(0, rows.long(), True)
            known = torch.cat([known, is_new.index_fill_(0, known, False).nonzero().squeeze(1)])
        positions = known.new_empty(self.counts[kind], dtype=torch.int32)
        return known, positions.index_copy_(
            0, known, torch.arange(len(known), dtype=torch.int32, device=known.device)
        )
