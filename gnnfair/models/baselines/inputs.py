"""A node's first hidden state."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gnnfair.graph import Items
from gnnfair.graph.adjacency import incidence
from gnnfair.graph.fields import one_vocabulary
from gnnfair.models.baselines.means import RelationMean


class NodeInput(nn.Module):
    """A learnt vector, plus a linear map of the node's numbers, plus the mean embedding of its codes."""

    numbers: Tensor

    def __init__(
        self, count: int, numbers: pd.DataFrame | NDArray | None, codes: NDArray | None, width: int
    ) -> None:
        super().__init__()
        self.count, self.start = count, nn.Parameter(torch.zeros(width))
        self.linear = self.embedding = None
        if numbers is not None:
            self.register_buffer(
                "numbers", torch.from_numpy(np.array(numbers, np.float32, order="C")), persistent=False
            )
            self.linear = nn.Linear(numbers.shape[1], width, bias=False)
        if codes is not None:
            rows = np.repeat(np.arange(count), codes.shape[1])
            self.n_codes = int(codes.max()) + 1
            # embedding_bag would sort the codes again in every backward pass.
            self.mean = RelationMean(incidence(rows, codes.ravel(), (count, self.n_codes), keep_repeats=True))
            self.embedding = nn.Embedding(self.n_codes, width)
            # A rare code is hardly trained, and should then say little.
            nn.init.normal_(self.embedding.weight, std=0.1)

    @classmethod
    def of_items(cls, items: Items, width: int) -> "NodeInput":
        vectors = [table[items.attributes[name]] for name, table in items.tables.items()]
        codes = [column for name, column in items.attributes.items() if name not in items.tables]
        return cls(
            items.count,
            np.column_stack(vectors) if vectors else None,
            one_vocabulary(np.column_stack(codes)) if codes else None,
            width,
        )

    def forward(self) -> Tensor:
        x = self.start.expand(self.count, -1)
        if self.linear is not None:
            x = x + self.linear(self.numbers)
        if self.embedding is not None:
            x = x + self.mean(self.embedding.weight[: self.n_codes])
        return x
