"""The whole graph, or one cluster of it, as the layers read it."""

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gnnfair.errors import require
from gnnfair.graph import keyed
from gnnfair.graph.neighbours import Neighbours
from gnnfair.models.catgcn.propagation import Propagation
from gnnfair.models.catgcn.settings import CatGCNSettings

# PyG's GATConv holds a message for every edge, head and channel, several times over.
BYTES_A_MESSAGE_VALUE = 22


class Region(nn.Module):
    fields: Tensor
    edge_index: Tensor
    propagate: Propagation

    def __init__(self, fields: NDArray, neighbours: Neighbours | None, settings: CatGCNSettings) -> None:
        super().__init__()
        self.register_buffer("fields", torch.from_numpy(fields.astype(np.int32)), persistent=False)
        if neighbours is None:
            return
        if settings.graph_layer in ("gat_1", "gat_2"):
            _require_room_for_attention(int(neighbours.degrees().sum()), settings)
            edge_index = torch.from_numpy(np.array(neighbours.matrix().nonzero(), np.int64))
            self.register_buffer("edge_index", edge_index, persistent=False)
        else:
            self.propagate = Propagation(neighbours)


def _require_room_for_attention(n_edges: int, settings: CatGCNSettings) -> None:
    heads = max(settings.widths("multi_heads")) if settings.graph_layer == "gat_2" else 1
    needed = n_edges * heads * max(settings.widths("gnn_units"), default=2) * BYTES_A_MESSAGE_VALUE
    memory = psutil.virtual_memory().total
    require(
        needed <= memory,
        f"--graph-layer {settings.graph_layer} needs about {needed / 1e9:,.0f} GB for {n_edges:,} edges; "
        f"this machine has {memory / 1e9:,.0f}. Lower --gnn-units or --multi-heads.",
    )


def partition(neighbours: Neighbours, settings: CatGCNSettings) -> NDArray:
    """Return each user's cluster."""
    n_users, n_clusters = neighbours.pairs.shape[0], settings.cluster_number
    require(n_clusters <= n_users, f"--cluster-number {n_clusters} is more than the {n_users} users.")
    if settings.clustering_method == "random":
        return np.argsort(keyed.keys(np.arange(n_users), seed=settings.seed, purpose="clusters")) % n_clusters
    import pymetis

    matrix = neighbours.matrix().copy()
    matrix.setdiag(False)
    matrix.eliminate_zeros()
    adjacency = pymetis.CSRAdjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64))
    options = pymetis.Options(seed=settings.seed % 2**31)
    return np.asarray(pymetis.part_graph(n_clusters, adjacency, options=options).vertex_part)
