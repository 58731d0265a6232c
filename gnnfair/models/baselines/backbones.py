"""GCN, GIN and GAT, as the fairness papers use them: layers equal to PyG's, and a linear head."""

from typing import ClassVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from gnnfair.graph import Graph
from gnnfair.graph.fields import has_fields, user_fields
from gnnfair.graph.neighbours import Neighbours, user_neighbours
from gnnfair.models.baselines.means import RelationSum
from gnnfair.models.baselines.settings import GATSettings, LayerSettings
from gnnfair.models.catgcn.propagation import Propagation
from gnnfair.models.ops import SparseRows, attend_to_neighbours, dropout, read_out
from gnnfair.models.protocol import Model


class GCN(Model):
    """Kipf and Welling (2017). A layer is D^-½ A D^-½ x W + b, where A has self-loops.

    x starts as the features beside the mean embedding of the fields. relu and dropout follow each layer.
    """

    Settings: ClassVar[type[LayerSettings]] = LayerSettings
    capturable = True
    is_linear = True
    """Whether `aggregate` is, so that the features need be summed only once."""
    features: Tensor

    def __init__(self, graph: Graph, n_classes: int, settings: LayerSettings) -> None:
        super().__init__(graph, n_classes, settings)
        self.rate, width = settings.dropout, settings.n_hid
        features = np.empty((graph.n_users, 0)) if graph.features is None else graph.features
        self.keep("features", np.array(features, np.float32, order="C"))
        self.fields = None
        if graph.features is None or has_fields(graph):
            codes = user_fields(graph)
            shares, starts = (
                np.full(codes.size, 1 / codes.shape[1]),
                np.arange(0, codes.size + 1, codes.shape[1]),
            )
            means = sparse.csr_array((shares, codes.flatten(), starts), (len(codes), int(codes.max()) + 1))
            means.sum_duplicates()
            self.fields, self.embedding = RelationSum(means), nn.Embedding(means.shape[1], width)
            nn.init.normal_(self.embedding.weight, std=0.1)
        inputs = [features.shape[1] + width * (self.fields is not None), *[width] * (settings.n_layers - 1)]
        self.linears = nn.ModuleList(nn.Linear(count, width) for count in inputs)
        self.head, self.links = nn.Linear(width, n_classes), self.links_of(user_neighbours(graph))
        self._summed_features: tuple[Tensor, Tensor] | None = None

    def links_of(self, neighbours: Neighbours) -> nn.Module:
        if neighbours.clicks is not None:
            return Propagation(neighbours)
        scale = sparse.diags_array(neighbours.degrees().astype(np.float32) ** -0.5)
        return RelationSum(scale @ neighbours.pairs @ scale, is_symmetric=True)

    def forward(self, users: Tensor) -> Tensor:
        return self.represent(users)[0]

    def represent(self, users: Tensor) -> tuple[Tensor, Tensor]:
        rate, x = self.rate * self.training, self._first_sums()
        for depth in range(1, len(self.linears)):
            x = dropout(self.finish(x, depth - 1), rate, relu=True)
            x = self.aggregate(F.linear(x, self._linear(depth).weight), depth)
        state = self.finish(x, len(self.linears) - 1, users)
        return read_out(dropout(state, rate, relu=True), self.head), state

    def aggregate(self, z: Tensor, depth: int) -> Tensor:
        """Combine the neighbours' x W."""
        return self.links(z)

    def finish(self, sums: Tensor, depth: int, users: Tensor | None = None) -> Tensor:
        """Return the layer's output, for these users or for all."""
        return (sums if users is None else sums.index_select(0, users)) + self._linear(depth).bias

    def _first_sums(self) -> Tensor:
        x, weight = self.features, self._linear(0).weight
        if self.fields is None and self.is_linear and not x.requires_grad:
            if self._summed_features is None or self._summed_features[0] is not x:  # they do not change
                self._summed_features = x, self.links(x)
            return F.linear(self._summed_features[1], weight)
        parts = [F.linear(x, weight[:, : x.shape[1]])] if x.shape[1] else []
        if self.fields is not None:  # W is applied to the few codes, and not to every user's mean
            table = self.embedding.weight[: self.fields.matrix.shape[1]]
            parts.append(self.fields(F.linear(table, weight[:, x.shape[1] :])))
        return self.aggregate(sum(parts[1:], parts[0]), 0)

    def _linear(self, depth: int) -> nn.Linear:
        return cast(nn.Linear, self.linears[depth])


class GIN(GCN):
    """Xu et al. (2019), with ε = 0. A layer sums a user and their neighbours, and applies NIFTY's network:
    a linear map, relu, batch norm and a linear map.
    """

    capturable = True

    def __init__(self, graph: Graph, n_classes: int, settings: LayerSettings) -> None:
        super().__init__(graph, n_classes, settings)
        width = settings.n_hid
        self.networks = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.BatchNorm1d(width), nn.Linear(width, width)) for _ in self.linears
        )

    def links_of(self, neighbours: Neighbours) -> nn.Module:
        if neighbours.clicks is not None:
            return Propagation(neighbours, normalised=False)
        return RelationSum(neighbours.pairs, is_symmetric=True)

    def finish(self, sums: Tensor, depth: int, users: Tensor | None = None) -> Tensor:
        if users is not None and self.training:  # the batch norm's statistics are those of all users
            return self.finish(sums, depth).index_select(0, users)
        return self.networks[depth](super().finish(sums, depth, users))


class GAT(GCN):
    """Veličković et al. (2018). With z = x W, a head is Σ_j softmax_j(leaky_relu(a·z_j + c·z_i)) z_j + b."""

    Settings = GATSettings
    capturable = True
    is_linear = False
    links: SparseRows

    def __init__(self, graph: Graph, n_classes: int, settings: GATSettings) -> None:
        super().__init__(graph, n_classes, settings)
        shape = (settings.n_layers, settings.n_heads, 2, settings.n_hid // settings.n_heads)
        self.attention = nn.Parameter(torch.randn(shape) / shape[-1] ** 0.5)
        """By layer and head, a and c."""

    def links_of(self, neighbours: Neighbours) -> nn.Module:
        neighbours.require_listable("--model gat", "gcn and gin list no pairs.")
        return SparseRows(neighbours.matrix())

    def aggregate(self, z: Tensor, depth: int) -> Tensor:
        by_head = zip(z.chunk(self.attention.shape[1], dim=1), self.attention[depth], strict=True)
        heads = [attend_to_neighbours(self.links, part, part @ a, part @ c) for part, (a, c) in by_head]
        return heads[0] if len(heads) == 1 else torch.cat(heads, dim=1)
