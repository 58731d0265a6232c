"""Products with D^-½ A D^-½."""

from typing import Any

import torch
from torch import Tensor, nn

from gnnfair.graph.neighbours import Neighbours
from gnnfair.models.ops import SparseRows, sum_rows


class Propagation(nn.Module):
    scale: Tensor

    def __init__(self, neighbours: Neighbours, *, normalised: bool = True) -> None:
        """Unless it is `normalised`, D is the identity."""
        super().__init__()
        self.pairs = SparseRows(neighbours.pairs)
        self.through_items = nn.ModuleList()
        if neighbours.clicks is not None:
            clicks = neighbours.clicks.astype(bool)
            self.through_items.extend([SparseRows(clicks.T.tocsr()), SparseRows(clicks)])
        scale = torch.from_numpy(neighbours.degrees() ** (-0.5 * normalised)).float()
        self.register_buffer("scale", scale[:, None], persistent=False)

    def forward(self, x: Tensor, hops: int = 1, rows: Tensor | None = None) -> Tensor:
        """Return these rows of (D^-½ A D^-½)^hops x."""
        if hops == 0:
            return x if rows is None else x.index_select(0, rows)
        for _ in range(hops - 1):
            x = _Hop.apply(self, x, None)
        return _Hop.apply(self, x, rows)

    def multiply(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        x = self.scale * x
        out = sum_rows(self.pairs, x, rows)
        if self.through_items:
            to_items: SparseRows
            to_users: SparseRows
            to_items, to_users = self.through_items  # type: ignore[assignment]
            out += sum_rows(to_users, sum_rows(to_items, x), rows)
        return out * (self.scale if rows is None else self.scale.index_select(0, rows))


class _Hop(torch.autograd.Function):
    """The matrix is symmetric, so the backward pass is the same product."""

    @staticmethod
    def forward(ctx: Any, propagation: Propagation, x: Tensor, rows: Tensor | None) -> Tensor:
        ctx.propagation, ctx.rows, ctx.shape = propagation, rows, x.shape
        return propagation.multiply(x, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        if ctx.rows is not None:
            grad = grad.new_zeros(ctx.shape).index_add_(0, ctx.rows, grad)
        return None, ctx.propagation.multiply(grad), None
