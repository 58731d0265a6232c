"""The network that each `--graph-layer` stands for."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from gnnfair.models.catgcn.blocks import Block, mean_embedding
from gnnfair.models.catgcn.branches import Branches
from gnnfair.models.catgcn.regions import Region
from gnnfair.models.catgcn.settings import CatGCNSettings


class PropagatedLogits(nn.Module):
    """Each user's own logits, spread over the graph."""

    def __init__(self, own: nn.Module, settings: CatGCNSettings, teleport: nn.Module | None = None) -> None:
        super().__init__()
        self.own, self.teleport = own, teleport
        self.hops = 0 if settings.graph_layer == "none" else settings.gnn_hops

    def forward(self, table: Tensor, region: Region, rows: Tensor) -> Tensor:
        if self.hops == 0 and self.teleport is None:
            return self.own(table, region.fields.index_select(0, rows))
        logits = self.own(table, region.fields)
        # Softmax sees only differences, so the first class need not travel.
        logits = logits[:, 1:] - logits[:, :1]
        if self.teleport is None:
            return F.pad(region.propagate(logits, self.hops, rows), (1, 0))
        return F.pad(self.teleport(logits, region.propagate).index_select(0, rows), (1, 0))


class WholeGraph(nn.Module):
    """A network that gives every user's logits at once."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, table: Tensor, region: Region, rows: Tensor) -> Tensor:
        return self.layers(table, region).index_select(0, rows)


class Cross(Block):
    """One or two layers of CrossGCN (Feng et al., 2021) on the mean embedding: x A + α (x A) ⊙ (x B)."""

    def __init__(self, settings: CatGCNSettings, n_classes: int) -> None:
        super().__init__(settings)
        hidden = next(iter(settings.widths("gnn_units")), settings.field_dim)
        widths = [settings.field_dim, *([hidden] if settings.graph_layer == "cross_2" else []), n_classes]
        self.layers = nn.ModuleList(
            nn.Linear(inputs, 2 * outputs, bias=False) for inputs, outputs in pairwise(widths)
        )

    def forward(self, table: Tensor, fields: Tensor) -> Tensor:
        x = mean_embedding(table, fields)
        for depth, layer in enumerate(self.layers):
            first, second = layer(self.activate(x) if depth else x).chunk(2, dim=1)
            x = first + self.settings.alpha * first * second
        return x


def network(settings: CatGCNSettings, n_classes: int) -> nn.Module:
    """Return a module from (embedding table, region, rows) to those rows' logits."""
    if settings.graph_layer in ("pna", "none"):
        return PropagatedLogits(Branches(settings, n_classes), settings)
    if settings.graph_layer in ("cross_1", "cross_2"):
        return PropagatedLogits(Cross(settings, n_classes), settings)
    from gnnfair.models.catgcn import baselines, field_graphs  # PyG takes seconds to import

    if settings.graph_layer in ("cat-appnp", "appnp"):
        return PropagatedLogits(Branches(settings, n_classes), settings, baselines.appnp())
    if settings.graph_layer == "fignn":
        return PropagatedLogits(field_graphs.FiGNN(settings, n_classes), settings)
    layers = baselines.GCNII if settings.graph_layer.startswith("gcnii") else baselines.Stack
    return WholeGraph(layers(settings, n_classes))
