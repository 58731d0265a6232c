"""A node's first hidden state."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gnnfair.graph import Items
from gnnfair.graph.fields import one_vocabulary


class NodeInput(nn.Module):
    """A learnt vector, plus a linear map of the node's numbers, plus the mean embedding of its codes."""

    numbers: Tensor
    codes: Tensor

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
            self.register_buffer("codes", torch.from_numpy(codes.astype(np.int32)), persistent=False)
            self.embedding = nn.Embedding(int(codes.max()) + 1, width)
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
            x = x + nn.functional.embedding_bag(self.codes, self.embedding.weight)
        return x
