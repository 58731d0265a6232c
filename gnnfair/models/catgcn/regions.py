"""The whole graph, or one cluster of it, as the layers read it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gnnfair import keyed
from gnnfair.errors import require
from gnnfair.graph.neighbours import Neighbours
from gnnfair.models.catgcn.propagation import Propagation
from gnnfair.models.catgcn.settings import CatGCNSettings
from gnnfair.models.ops import SparseRows

# Measured on the JD shape, at the peak of METIS and of our copies for it.
_METIS_BYTES_A_PAIR = 60


class Region(nn.Module):
    fields: Tensor
    links: SparseRows
    propagate: Propagation

    def __init__(self, fields: NDArray, neighbours: Neighbours | None, settings: CatGCNSettings) -> None:
        super().__init__()
        self.register_buffer("fields", torch.from_numpy(fields.astype(np.int32)), persistent=False)
        if neighbours is None:
            return
        if settings.graph_layer in ("gat_1", "gat_2"):
            neighbours.require_listable(
                f"--graph-layer {settings.graph_layer}", "gcn and the other layers list no pairs."
            )
            self.links = SparseRows(neighbours.matrix())
        else:
            self.propagate = Propagation(neighbours)


def partition(neighbours: Neighbours, settings: CatGCNSettings) -> NDArray:
    """Return each user's cluster."""
    n_users, n_clusters = neighbours.pairs.shape[0], settings.cluster_number
    require(n_clusters <= n_users, f"--cluster-number {n_clusters} is more than the {n_users} users.")
    if settings.clustering_method == "random":
        return np.argsort(keyed.keys(np.arange(n_users), seed=settings.seed, purpose="clusters")) % n_clusters
    import pymetis

    neighbours.require_listable(
        "--clustering-method metis", "The method random lists no pairs.", bytes_a_pair=_METIS_BYTES_A_PAIR
    )
    matrix = neighbours.matrix().copy()
    matrix.setdiag(False)
    matrix.eliminate_zeros()
    adjacency = pymetis.CSRAdjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64))
    options = pymetis.Options(seed=settings.seed % 2**31)
    return np.asarray(pymetis.part_graph(n_clusters, adjacency, options=options).vertex_part)
