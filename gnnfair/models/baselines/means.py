"""The mean over a node's neighbours, which is zero for a node without any."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from gnnfair.graph.neighbours import Neighbours
from gnnfair.models.catgcn.propagation import Propagation
from gnnfair.models.ops import SparseRows, sum_rows


class NeighbourMean(nn.Module):
    """Over the other users who are linked to a user, without listing co-click pairs."""

    others: Tensor

    def __init__(self, neighbours: Neighbours) -> None:
        super().__init__()
        self.propagate = Propagation(neighbours)
        others = torch.from_numpy(np.maximum(neighbours.degrees() - 1, 1)).float()
        self.register_buffer("others", others[:, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        scale = self.propagate.scale
        return (self.propagate(x / scale) / scale - x) / self.others


class RelationSum(nn.Module):
    """The product with a sparse matrix, with a gradient."""

    def __init__(self, matrix: sparse.csr_array, *, is_symmetric: bool = False) -> None:
        super().__init__()
        self.matrix = SparseRows(matrix)
        self.transpose = self.matrix if is_symmetric else SparseRows(matrix.T.tocsr())

    def forward(self, x: Tensor) -> Tensor:
        return _Sum.apply(self, x)


class RelationMean(RelationSum):
    """Over the columns that a row of the 0/1 matrix holds."""

    counts: Tensor

    def __init__(self, matrix: sparse.csr_array) -> None:
        super().__init__(matrix)
        counts = torch.from_numpy(np.maximum(np.diff(matrix.indptr), 1)).float()
        self.register_buffer("counts", counts[:, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) / self.counts


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, relation: RelationSum, x: Tensor) -> Tensor:
        ctx.relation = relation
        return sum_rows(relation.matrix, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, sum_rows(ctx.relation.transpose, grad)
