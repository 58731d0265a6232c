"""relu and dropout in one pass."""

from typing import Any

import torch
import torch.nn.functional as F
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.dispatch import arrays, draw_mask, is_fused, kernel, pad_rows, trim_rows
from gnnfair.models.ops.simd import LANES, drop, load, splat, store, where_positive


def relu_dropout(x: Tensor, rate: float) -> Tensor:
    """Return dropout(relu(x)) for x of shape [rows, width]. Pass a rate of 0 when not training."""
    if rate and is_fused(x):
        return trim_rows(_ReluDropout.apply(pad_rows(x), rate), x.shape[1])
    return F.dropout(F.relu(x), rate)


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        seed, level, ctx.scale = draw_mask(rate)
        out = x.new_empty(x.shape)
        _gate(*arrays(x, x, out), seed, level, ctx.scale)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        grad_x = grad.new_empty(grad.shape)
        _gate(*arrays(*ctx.saved_tensors, grad, grad_x), 0, 0, ctx.scale)
        return grad_x, None


@kernel
def _gate(test: NDArray, x: NDArray, out: NDArray, seed: int, level: int, scale: float) -> None:
    width = x.shape[1]
    for row in prange(len(x)):
        for k in range(0, width, LANES):
            passed = where_positive(load(test, row, k), load(x, row, k) * splat(scale))
            store(out, row, k, drop(passed, row * width + k, seed, level))
