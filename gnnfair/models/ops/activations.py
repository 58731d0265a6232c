"""Element-wise steps on [rows, width] tensors. Pass a dropout rate of 0 when not training."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnfair.models.ops.dispatch import (
    draw_mask,
    is_fused,
    pad_rows,
    trim_rows,
)
from gnnfair.models.ops.launch import Floats, kernel, share, width_of
from gnnfair.models.ops.simd import LANES, draw, drop, gelu_and_slope, load, splat, store, where_positive


def dropout(x: Tensor, rate: float, *, relu: bool = False) -> Tensor:
    """Return dropout(x), or dropout(relu(x))."""
    if 0 < rate < 1 and x.ndim == 2 and is_fused(x):
        return trim_rows(_Dropout.apply(pad_rows(x), rate, relu), x.shape[1])
    return F.dropout(F.relu(x) if relu else x, rate)


def gelu(x: Tensor) -> Tensor:
    """Return x Φ(x). torch's CPU form compiles itself again for every new shape, and so for every batch."""
    return trim_rows(_Gelu.apply(pad_rows(x)), x.shape[1]) if x.ndim == 2 and is_fused(x) else F.gelu(x)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, relu: bool) -> Tensor:
        ctx.settings = (relu, *draw_mask(rate))
        out = x.new_empty(x.shape)
        _drop(x, x, out, *ctx.settings)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        grad_x = grad.new_empty(grad.shape)
        _drop(*ctx.saved_tensors, grad, grad_x, *ctx.settings)
        return grad_x, None, None


class _Gelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out, ctx.slope = x.new_empty(x.shape), x.new_empty(x.shape)
        _gelu(x, out, ctx.slope)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.slope


@kernel
def _drop(
    part: int,
    parts: int,
    sign: Floats,
    x: Floats,
    out: Floats,
    relu: bool,
    seed: int,
    level: int,
    scale: float,
) -> None:
    width = width_of(x)
    for row in share(len(x), part, parts):
        for k in range(0, width, LANES):
            passed = load(x, row, k) * splat(scale)
            if relu:
                passed = where_positive(load(sign, row, k), passed)
            store(out, row, k, drop(passed, draw(row * width + k, seed), level))


@kernel
def _gelu(part: int, parts: int, x: Floats, out: Floats, slope: Floats) -> None:
    for row in share(len(x), part, parts):
        for k in range(0, width_of(x), LANES):
            value, derivative = gelu_and_slope(load(x, row, k))
            store(out, row, k, value)
            store(slope, row, k, derivative)
