"""Numeric features, which the published CatGCN does not have."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

# One field alone would leave the local branch without a pair to multiply.
N_FIELDS = 2


class NumericFields(nn.Module):
    """Gives each user two more fields, whose embeddings are linear maps of that user's numbers.

    They are rows of the embedding table, so every branch and baseline reads them as it reads a category.
    """

    numbers: Tensor

    def __init__(self, features: pd.DataFrame, width: int) -> None:
        super().__init__()
        self.register_buffer(
            "numbers", torch.from_numpy(np.array(features, np.float32, order="C")), persistent=False
        )
        self.linear = nn.Linear(features.shape[1], N_FIELDS * width)

    def beside(self, fields: NDArray) -> NDArray:
        """Return the codes of the numeric fields and of these, in the table that `forward` makes."""
        own = np.arange(len(fields) * N_FIELDS).reshape(-1, N_FIELDS)
        return np.column_stack([own, fields.astype(np.int64) + own.size])

    def forward(self, categories: Tensor) -> Tensor:
        return torch.cat([self.linear(self.numbers).view(-1, categories.shape[1]), categories])
