from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from gnnfair.graph.fields import user_fields
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.models import settings
from gnnfair.models.catgcn.propagation import Propagation
from gnnfair.models.protocol import Model


class NeighbourMean(Model):
    @dataclass(frozen=True, kw_only=True)
    class Settings(settings.Settings):
        width: int = 16
        """The width of the embedding."""

    def __init__(self, graph, n_classes, settings):
        super().__init__(graph, n_classes, settings)
        fields = user_fields(graph).astype(np.int64)
        self.keep("fields", fields)
        self.embed = nn.Embedding(fields.max() + 1, settings.width)
        self.propagate = Propagation(user_neighbours(graph))
        self.head = nn.Linear(2 * settings.width, n_classes)

    def forward(self, users):
        own = self.embed(self.fields).mean(1)
        return self.head(torch.cat([own[users], self.propagate(own, rows=users)], dim=1))
