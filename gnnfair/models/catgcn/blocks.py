"""The parts that CatGCN's branches and its baselines share."""

from collections.abc import Callable
from itertools import pairwise
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from gnnfair.models.catgcn.settings import CatGCNSettings
from gnnfair.models.ops import bi_interaction, dropout, read_out

_FIELDS_AT_A_TIME = 20_000


def mean_embedding(table: Tensor, fields: Tensor) -> Tensor:
    return F.embedding_bag(fields, table, mode="mean")


def by_chunks(pool: Callable[[Tensor], Tensor], table: Tensor, fields: Tensor) -> Tensor:
    """Pool the [users, fields, width] embeddings in bounded memory, recomputing them for the gradient."""

    def embed_and_pool(chunk: Tensor) -> Tensor:
        return pool(F.embedding(chunk, table))

    chunks = fields.split(max(1, _FIELDS_AT_A_TIME // fields.shape[1]))
    if len(chunks) > 1 and torch.is_grad_enabled():
        return torch.cat([checkpoint(embed_and_pool, chunk, use_reentrant=False) for chunk in chunks])
    return torch.cat([embed_and_pool(chunk) for chunk in chunks])


class Block(nn.Module):
    """A part with dropout."""

    def __init__(self, settings: CatGCNSettings) -> None:
        super().__init__()
        self.settings = settings

    @property
    def dropout(self) -> float:
        return self.settings.dropout if self.training else 0.0

    def activate(self, x: Tensor) -> Tensor:
        return dropout(x.flatten(0, -2), self.dropout, relu=True).view_as(x)


class MLP(Block):
    def __init__(self, settings: CatGCNSettings, units: str, n_classes: int) -> None:
        super().__init__(settings)
        widths = [settings.field_dim, *settings.widths(units), n_classes]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = cast(list[nn.Linear], self.layers)
        for layer in hidden[:-1]:
            x = self.activate(layer(x))
        return read_out(x, last, hidden=hidden[-1] if hidden else None, rate=self.dropout)

    def of_interactions(self, table: Tensor, fields: Tensor) -> Tensor:
        *hidden, last = cast(list[nn.Linear], self.layers)
        if hidden:
            return self(bi_interaction(table, fields))
        return bi_interaction(table, fields, weight=last.weight) + last.bias
