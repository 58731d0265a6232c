"""RHGN's neighbourhoods on PyG's message passing.

PyG's NeighborLoader needs compiled extras and samples on the host. This masks the edge lists on the
device, as its `k_hop_subgraph` does, and keeps for each layer only the edges that it needs.
"""

from functools import partial

import torch
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import index_to_mask, mask_to_index, softmax

from benchmarks.baselines.rhgn_model import TYPES, typed_edges


class Attention(MessagePassing):
    def __init__(self):
        super().__init__(aggr="add", node_dim=0)

    def forward(self, edge_index, q, k, v, scale):
        return self.propagate(edge_index, q=q, k=k, v=v, scale=scale, size=(len(k), len(q)))

    def message(self, q_i, k_j, v_j, scale, index, size_i):
        return softmax((q_i * k_j).sum(2, keepdim=True) * scale, index, num_nodes=size_i) * v_j


class Neighbourhoods:
    def __init__(self, relations, n_users, n_items, device="cpu"):
        self.edges = {name: torch.stack(ends).to(device) for name, ends in typed_edges(relations).items()}
        self.counts, self.attention = {"user": n_users, "item": n_items}, Attention()
        self.relations = [name for _, name, _ in self.edges]

    def __call__(self, users):
        nodes, blocks = {"user": users, "item": users[:0]}, []
        for _ in range(2):
            n_targets = {kind: len(rows) for kind, rows in nodes.items()}
            is_target = {kind: index_to_mask(rows, self.counts[kind]) for kind, rows in nodes.items()}
            taken = {
                relation: edges[:, is_target[relation[2]][edges[1]]]
                for relation, edges in self.edges.items()
                if n_targets[relation[2]]
            }
            places, block = {}, []
            for kind in TYPES:
                reached = torch.cat([users[:0], *(e[0] for r, e in taken.items() if r[0] == kind)])
                is_new = index_to_mask(reached, self.counts[kind]) & ~is_target[kind]
                nodes[kind] = torch.cat([nodes[kind], mask_to_index(is_new)])
                places[kind] = users.new_empty(self.counts[kind])
                places[kind][nodes[kind]] = torch.arange(len(nodes[kind]), device=users.device)
            for (source, name, target), edges in taken.items():
                edge_index = torch.stack([places[source][edges[0]], places[target][edges[1]]])
                block.append((source, name, target, n_targets[target], partial(self.attention, edge_index)))
            blocks.append(block)
        return nodes, blocks[::-1]
