"""PyG's layers on the complete graph of each user's fields."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch_geometric.nn import DenseGATConv, GatedGraphConv

from gnnfair.models.catgcn.blocks import MLP, Block, by_chunks
from gnnfair.models.catgcn.settings import CatGCNSettings


def attention_stack(layer: Callable[..., nn.Module], widths: list[int], heads: list[int]) -> nn.ModuleList:
    """Return attention layers that join their heads, but for the last, which averages them."""
    inputs = [widths[0], *(width * count for width, count in zip(widths[1:-1], heads, strict=False))]
    return nn.ModuleList(
        layer(inputs[i], widths[i + 1], heads=heads[i], concat=i + 1 < len(heads)) for i in range(len(heads))
    )


class FieldAttention(Block):
    """gat: multi-head attention among the fields, then relu, dropout and their mean."""

    def __init__(self, settings: CatGCNSettings) -> None:
        super().__init__(settings)
        widths = [settings.field_dim, *settings.widths("gat_units"), settings.field_dim]
        self.layers = attention_stack(DenseGATConv, widths, settings.widths("multi_heads"))

    def forward(self, table: Tensor, fields: Tensor) -> Tensor:
        return by_chunks(self._pool, table, fields)

    def _pool(self, x: Tensor) -> Tensor:
        complete = x.new_ones(1, x.shape[1], x.shape[1])
        for layer in self.layers:
            x = self.activate(layer(x, complete, add_loop=False))
        return x.mean(1)


class FiGNN(nn.Module):
    """Gated steps in which each field hears the mean of the others, then a gated mean and an MLP."""

    def __init__(self, settings: CatGCNSettings, n_classes: int) -> None:
        super().__init__()
        self.steps = GatedGraphConv(settings.field_dim, settings.num_steps)
        self.steps.propagate = _mean_of_others
        self.gate = nn.Linear(settings.field_dim, 1)
        self.mlp = MLP(settings, "gnn_units", n_classes)

    def forward(self, table: Tensor, fields: Tensor) -> Tensor:
        return self.mlp(by_chunks(self._pool, table, fields))

    def _pool(self, e: Tensor) -> Tensor:
        h = self.steps(e.flatten(0, 1), e.shape[1]).view_as(e) + e
        return (torch.sigmoid(self.gate(h)) * h).mean(1)


def _mean_of_others(n_fields: int, x: Tensor, **_: object) -> Tensor:
    """Stand in for PyG's message passing, which would list every pair of fields."""
    by_user = x.unflatten(0, (-1, n_fields))
    return ((by_user.sum(1, keepdim=True) - by_user) / max(1, n_fields - 1)).flatten(0, 1)
