"""RHGN as a plug-in."""

from torch import Tensor, nn

from gnnfair.graph import Graph
from gnnfair.models.ops import gelu
from gnnfair.models.protocol import Model
from gnnfair.models.rhgn.inputs import RandomInput, item_input
from gnnfair.models.rhgn.layer import Layer
from gnnfair.models.rhgn.sampler import NODE_TYPES, USER, Sampler
from gnnfair.models.rhgn.settings import RHGNSettings


class RHGN(Model):
    Settings = RHGNSettings

    def __init__(self, graph: Graph, n_classes: int, settings: RHGNSettings) -> None:
        super().__init__(graph, n_classes, settings)
        self.sampler = Sampler(graph)
        self.inputs = nn.ModuleList(
            [RandomInput(graph.users.index, "user input", settings), item_input(graph, settings)]
        )
        self.layers = nn.ModuleList(
            Layer(len(self.sampler.relations), settings) for _ in range(settings.n_layers)
        )
        self.head = nn.Linear(settings.n_hid, n_classes)

    def forward(self, users: Tensor) -> Tensor:
        nodes, blocks = self.sampler(users, len(self.layers))
        h = {kind: gelu(self.inputs[kind](nodes[kind])) for kind in NODE_TYPES}
        for layer, block in zip(self.layers, blocks, strict=True):
            h = layer(h, block)
        return self.head(h[USER])
