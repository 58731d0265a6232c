"""RHGN as a plug-in."""

import numpy as np
import torch
from torch import Tensor, nn

from gnnfair.graph import Graph
from gnnfair.graph.memory import require_memory
from gnnfair.models.ops import gelu
from gnnfair.models.protocol import Model
from gnnfair.models.regression import Regression
from gnnfair.models.rhgn.inputs import TABLE_WIDTH, RandomInput, item_input
from gnnfair.models.rhgn.layer import Layer
from gnnfair.models.rhgn.sampler import NODE_TYPES, USER, Sampler
from gnnfair.models.rhgn.settings import RHGNSettings


class RHGN(Model):
    Settings = RHGNSettings
    capturable = True
    features: Tensor

    def __init__(self, graph: Graph, n_classes: int, settings: RHGNSettings) -> None:
        super().__init__(graph, n_classes, settings)
        _require_room(graph, settings)
        self.sampler = Sampler(graph, max_neighbours=settings.max_neighbours, seed=settings.seed)
        self.inputs = nn.ModuleList(
            [RandomInput(graph.users.index, "user input", settings), item_input(graph, settings)]
        )
        self.layers = nn.ModuleList(
            Layer(len(self.sampler.relations), settings) for _ in range(settings.n_layers)
        )
        self.head = nn.Linear(settings.n_hid, n_classes)
        self.numeric = nn.ModuleDict()
        if graph.features is not None:
            self.keep("features", np.array(graph.features, np.float32, order="C"))
            kinds = NODE_TYPES if graph.items is None or graph.items.are_users else [USER]
            self.numeric.update(
                {str(kind): nn.Linear(self.features.shape[1], settings.n_hid) for kind in kinds}
            )
        if settings.own_row:
            self.regression = Regression(graph, n_classes)

    def forward(self, users: Tensor) -> Tensor:
        return self.represent(users)[0]

    def represent(self, users: Tensor) -> tuple[Tensor, Tensor]:
        nodes, blocks, places = self.sampler(users, len(self.layers))
        h = {kind: self._input(kind, nodes[kind]) for kind in NODE_TYPES}
        for layer, block in zip(self.layers, blocks, strict=True):
            h = layer(h, block)
        states = h[USER].index_select(0, places)
        if self.regression is None:
            return self.head(states), states
        logits = self.regression(users, self.head(states))
        return logits, torch.cat([states, logits], dim=1)

    def _input(self, kind: int, rows: Tensor) -> Tensor:
        if str(kind) not in self.numeric:
            return self.inputs[kind](rows, activate=True)
        numbers = self.features.index_select(0, rows)
        return gelu(self.inputs[kind](rows) + self.numeric[str(kind)](numbers))


def _require_room(graph: Graph, settings: RHGNSettings) -> None:
    """Count the fixed inputs and tables, and what predicting holds for every user at once."""
    items = graph.items
    n_nodes = graph.n_users + (graph.n_users if items is None else items.count)
    columns = [graph.fields] if items is None else items.attributes.values()
    n_codes = sum(int(codes.max(initial=0)) for codes in columns if codes is not None)
    states = graph.n_users * settings.n_hid * (2 * settings.n_heads + 2)
    require_memory(
        4 * (n_nodes * settings.n_inp + n_codes * TABLE_WIDTH + states),
        f"RHGN on {n_nodes:,} nodes and {n_codes:,} attribute codes",
        "Lower --n-inp, --n-hid or --n-heads, or leave out an item attribute that has many values.",
    )
