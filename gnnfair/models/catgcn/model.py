"""CatGCN as a plug-in."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from gnnfair.graph import Graph
from gnnfair.graph.fields import has_fields, user_fields
from gnnfair.graph.memory import require_memory
from gnnfair.graph.neighbours import Neighbours, user_neighbours
from gnnfair.models.catgcn.networks import network
from gnnfair.models.catgcn.numeric import NumericFields
from gnnfair.models.catgcn.regions import Region, partition
from gnnfair.models.catgcn.settings import CatGCNSettings
from gnnfair.models.protocol import Model
from gnnfair.models.regression import Regression

# Reading a batch's cluster off its users would make each step wait for the GPU.
_cluster_of_batch = WeakIdKeyDictionary()


class CatGCN(Model):
    """With clustering, a training step sees one cluster's subgraph. Evaluation sees the whole graph."""

    Settings = CatGCNSettings
    capturable = True
    row_in_cluster: Tensor

    def __init__(self, graph: Graph, n_classes: int, settings: CatGCNSettings) -> None:
        super().__init__(graph, n_classes, settings)
        is_clustered = settings.clustering_method != "none"
        self.capturable = not is_clustered
        has_categories = graph.features is None or has_fields(graph)
        fields = user_fields(graph) if has_categories else np.zeros((graph.n_users, 0), np.int32)
        n_codes = int(fields.max(initial=0)) + 1
        # A weight has a gradient, two moments and a best copy, and a user's embedding a gradient.
        require_memory(
            4 * settings.field_dim * (5 * n_codes + 2 * graph.n_users * (settings.graph_layer != "none")),
            f"CatGCN on {graph.n_users:,} users and {n_codes:,} categories",
            f"Lower --field-dim from {settings.field_dim}.",
        )
        neighbours = user_neighbours(graph) if settings.graph_layer != "none" or is_clustered else None
        self.embedding = nn.Embedding(n_codes, settings.field_dim)
        self.numeric = None if graph.features is None else NumericFields(graph.features, settings.field_dim)
        if self.numeric is not None:
            fields = self.numeric.beside(fields)
        self.network = network(settings, n_classes)
        self.whole = Region(fields, neighbours, settings)
        self.clusters = nn.ModuleList()
        if is_clustered and neighbours is not None:
            self._cluster(fields, neighbours, settings)
        if settings.own_row:
            self.regression = Regression(graph, n_classes)

    def forward(self, users: Tensor) -> Tensor:
        logits = self._published(users)
        return logits if self.regression is None else self.regression(users, logits)

    def _published(self, users: Tensor) -> Tensor:
        table = self.embedding.weight if self.numeric is None else self.numeric(self.embedding.weight)
        if not (self.training and self.clusters):
            return self.network(table, self.whole, users)
        cluster = _cluster_of_batch[users] if users in _cluster_of_batch else self.cluster_of[int(users[0])]
        return self.network(table, self.clusters[cluster], self.row_in_cluster[users])

    def batches(self, users: Tensor) -> list[Tensor]:
        if not self.clusters:
            return super().batches(users)
        cluster_of, order = torch.from_numpy(self.cluster_of)[users.cpu()].sort(stable=True)
        clusters, sizes = cluster_of.unique_consecutive(return_counts=True)
        members, batches = users[order.to(users.device)].split(sizes.tolist()), []
        for i in torch.randperm(len(members), device="cpu"):
            for batch in Model.batches(self, members[i]):
                _cluster_of_batch[batch] = int(clusters[i])
                batches.append(batch)
        return batches

    def _cluster(self, fields: NDArray, neighbours: Neighbours, settings: CatGCNSettings) -> None:
        _, cluster_of = np.unique(partition(neighbours, settings), return_inverse=True)
        row_in_cluster = np.empty_like(cluster_of)
        for members in np.split(np.argsort(cluster_of, kind="stable"), np.bincount(cluster_of).cumsum()[:-1]):
            row_in_cluster[members] = np.arange(len(members))
            self.clusters.append(Region(fields[members], neighbours.among(members), settings))
        self.cluster_of = cluster_of
        self.keep("row_in_cluster", row_in_cluster)
