"""The `--graph-layer` choices that stand on PyG's layers."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from torch import Tensor, nn
from torch_geometric.nn import APPNP, GCN2Conv, GCNConv

from gnnfair.models.catgcn.blocks import Block, mean_embedding
from gnnfair.models.catgcn.edge_attention import gat_layer
from gnnfair.models.catgcn.field_graphs import attention_stack
from gnnfair.models.catgcn.regions import Region
from gnnfair.models.catgcn.settings import CatGCNSettings

Product = Callable[[Tensor], Tensor]


def _multiply(product: Product, x: Tensor, **_: object) -> Tensor:
    return product(x)


def on_product(layer: nn.Module) -> nn.Module:
    """Let a PyG layer take a function for its `edge_index`, so that the co-click pairs are never listed."""
    layer.propagate = _multiply  # type: ignore[assignment]
    return layer


def appnp() -> nn.Module:
    return on_product(APPNP(K=10, alpha=0.1, normalize=False))


class Stack(Block):
    """gcn, gat_1 and gat_2: layers of `gnn_units` down to the classes. sgc: one GCN layer over all hops."""

    def __init__(self, settings: CatGCNSettings, n_classes: int) -> None:
        super().__init__(settings)
        hidden = [] if settings.graph_layer == "sgc" else settings.widths("gnn_units")
        widths = [settings.field_dim, *hidden, n_classes]
        if settings.graph_layer in ("gcn", "sgc"):
            self.layers = nn.ModuleList(
                on_product(GCNConv(*pair, normalize=False)) for pair in pairwise(widths)
            )
        else:
            heads = (
                settings.widths("multi_heads") if settings.graph_layer == "gat_2" else [1] * (len(hidden) + 1)
            )
            self.layers = attention_stack(gat_layer, widths, heads)

    def forward(self, table: Tensor, region: Region) -> Tensor:
        edges: Callable[..., Tensor]
        if self.settings.graph_layer in ("gcn", "sgc"):
            edges = partial(
                region.propagate, hops=self.settings.gnn_hops if self.settings.graph_layer == "sgc" else 1
            )
        else:
            edges = region.links
        x = mean_embedding(table, region.fields)
        *hidden, last = self.layers
        for layer in hidden:
            x = self.activate(layer(x, edges))
        return last(x, edges)


class GCNII(Block):
    """A linear map, `gnn_hops` layers of GCNII (Chen et al., 2020), and a linear map to the classes."""

    def __init__(self, settings: CatGCNSettings, n_classes: int) -> None:
        super().__init__(settings)
        width = next(iter(settings.widths("gnn_units")), settings.field_dim)
        shared = settings.graph_layer == "gcnii_T"
        self.input, self.output = nn.Linear(settings.field_dim, width), nn.Linear(width, n_classes)
        self.layers = nn.ModuleList(
            on_product(GCN2Conv(width, settings.alpha, settings.theta, depth, shared, normalize=False))
            for depth in range(1, settings.gnn_hops + 1)
        )

    def forward(self, table: Tensor, region: Region) -> Tensor:
        x = first = self.activate(self.input(mean_embedding(table, region.fields)))
        for layer in self.layers:
            x = self.activate(layer(x, first, region.propagate))
        return self.output(x)
