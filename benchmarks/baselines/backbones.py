"""GCN, GIN and GAT in plain PyG, with the layers and widths of gnnfair's."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import GATConv, GCNConv, GINConv

from gnnfair.graph.edges import edges_of
from gnnfair.graph.fields import has_fields, user_fields


def gin(inputs, width):
    return GINConv(
        nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.BatchNorm1d(width), nn.Linear(width, width))
    )


LAYERS = {"gcn": GCNConv, "gin": gin, "gat": GATConv}


class Backbone(nn.Module):
    def __init__(self, name, features, fields, edge_index, *, width=32, classes=2, **options):
        super().__init__()
        self.features, self.fields, self.edge_index = features, fields, edge_index
        self.embedding = None if fields is None else nn.EmbeddingBag(int(fields.max()) + 1, width)
        inputs = features.shape[1] + width * (fields is not None)
        self.layers = nn.ModuleList(
            LAYERS[name](count, width // options.get("heads", 1), **options) for count in (inputs, width)
        )
        self.head = nn.Linear(width, classes)

    def forward(self):
        x = (
            self.features
            if self.fields is None
            else torch.cat([self.features, self.embedding(self.fields)], dim=1)
        )
        for layer in self.layers:
            x = F.dropout(layer(x, self.edge_index).relu(), 0.2, self.training)
        return self.head(x).log_softmax(1)


def of_graph(name, graph, **options):
    """`graph` is encoded."""
    features = (
        torch.zeros(graph.n_users, 0)
        if graph.features is None
        else torch.tensor(graph.features.to_numpy("f4"))
    )
    fields = torch.tensor(user_fields(graph)).long() if has_fields(graph) else None
    return Backbone(name, features, fields, torch.from_numpy(edges_of(graph).index), **options)
