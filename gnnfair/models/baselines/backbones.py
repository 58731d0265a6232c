"""GCN, GIN and GAT, as the fairness papers use them: layers equal to PyG's, and a linear head."""

from typing import ClassVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnfair.graph import Graph
from gnnfair.graph.fields import has_fields, user_fields
from gnnfair.graph.neighbours import Neighbours, user_neighbours
from gnnfair.models.baselines.inputs import NodeInput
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
    features: Tensor

    def __init__(self, graph: Graph, n_classes: int, settings: LayerSettings) -> None:
        super().__init__(graph, n_classes, settings)
        self.rate, width = settings.dropout, settings.n_hid
        features = np.empty((graph.n_users, 0)) if graph.features is None else graph.features
        self.keep("features", np.array(features, np.float32, order="C"))
        self.fields = None
        if graph.features is None or has_fields(graph):
            self.fields = NodeInput(graph.n_users, None, user_fields(graph), width)
        inputs = [features.shape[1] + width * (self.fields is not None), *[width] * (settings.n_layers - 1)]
        self.linears = nn.ModuleList(nn.Linear(count, width) for count in inputs)
        self.head, self.links = nn.Linear(width, n_classes), self.links_of(user_neighbours(graph))
        self._summed_features: tuple[Tensor, Tensor] | None = None

    def links_of(self, neighbours: Neighbours) -> nn.Module:
        return Propagation(neighbours)

    def forward(self, users: Tensor) -> Tensor:
        return self.represent(users)[0]

    def represent(self, users: Tensor) -> tuple[Tensor, Tensor]:
        rate, x = self.rate * self.training, self.features
        if self.fields is not None:
            x = torch.cat([x, self.fields()], dim=1) if x.shape[1] else self.fields()
        for depth in range(len(self.linears)):
            x = self.layer(dropout(x, rate, relu=True) if depth else x, depth)
        state = x.index_select(0, users)
        return read_out(dropout(state, rate, relu=True), self.head), state

    def layer(self, x: Tensor, depth: int) -> Tensor:
        linear = cast(nn.Linear, self.linears[depth])
        if x is not self.features or x.requires_grad:
            return self.links(F.linear(x, linear.weight)).add_(linear.bias)
        if self._summed_features is None or self._summed_features[0] is not x:  # they do not change
            self._summed_features = x, self.links(x)
        return linear(self._summed_features[1])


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
        return Propagation(neighbours, normalised=False)

    def layer(self, x: Tensor, depth: int) -> Tensor:
        return self.networks[depth](super().layer(x, depth))


class GAT(GCN):
    """Veličković et al. (2018). With z = x W, a head is Σ_j softmax_j(leaky_relu(a·z_j + c·z_i)) z_j + b."""

    Settings = GATSettings
    capturable = True
    links: SparseRows

    def __init__(self, graph: Graph, n_classes: int, settings: GATSettings) -> None:
        super().__init__(graph, n_classes, settings)
        shape = (settings.n_layers, settings.n_heads, 2, settings.n_hid // settings.n_heads)
        self.attention = nn.Parameter(torch.randn(shape) / shape[-1] ** 0.5)
        """By layer and head, a and c."""

    def links_of(self, neighbours: Neighbours) -> nn.Module:
        neighbours.require_listable("--model gat", "gcn and gin list no pairs.")
        return SparseRows(neighbours.matrix())

    def layer(self, x: Tensor, depth: int) -> Tensor:
        linear, attention = cast(nn.Linear, self.linears[depth]), self.attention[depth]
        by_head = zip(F.linear(x, linear.weight).chunk(len(attention), dim=1), attention, strict=True)
        heads = [attend_to_neighbours(self.links, z, *(vectors @ z.T)) for z, vectors in by_head]
        return (heads[0] if len(heads) == 1 else torch.cat(heads, dim=1)) + linear.bias
