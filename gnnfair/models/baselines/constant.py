"""One answer for everyone."""

import torch
from torch import Tensor, nn

from gnnfair.graph import Graph
from gnnfair.models.baselines.settings import ConstantSettings
from gnnfair.models.protocol import Model


class Constant(Model):
    """Learns the classes' shares and nothing else. Its gaps are 0, which shows how little that says."""

    Settings = ConstantSettings

    def __init__(self, graph: Graph, n_classes: int, settings: ConstantSettings) -> None:
        super().__init__(graph, n_classes, settings)
        self.logits = nn.Parameter(torch.zeros(n_classes))

    def forward(self, users: Tensor) -> Tensor:
        return self.logits.expand(len(users), -1)
