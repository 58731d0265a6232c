"""PyG's `GATConv` on our attention. Its own holds a message for every edge, head and channel."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv

from gnnfair.models.ops import SparseRows, attend_to_neighbours


def gat_layer(inputs: int, outputs: int, **options: int) -> nn.Module:
    """Return a `GATConv` that takes the links as `SparseRows` for its `edge_index`."""
    layer = GATConv(inputs, outputs, add_self_loops=False, **options)
    layer.edge_updater, layer.propagate = _keep_scores_by_node, _attend
    return layer


def _keep_scores_by_node(_: SparseRows, alpha: tuple[Tensor, Tensor], **__: object) -> tuple[Tensor, Tensor]:
    return alpha


def _attend(links: SparseRows, x: tuple[Tensor, Tensor], alpha: tuple[Tensor, Tensor], **_: object) -> Tensor:
    heads = zip(*(part.unbind(1) for part in (x[0], *alpha)), strict=True)
    return torch.stack([attend_to_neighbours(links, *head) for head in heads], dim=1)
