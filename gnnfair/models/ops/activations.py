"""Element-wise steps on [rows, width] tensors. Pass a dropout rate of 0 when not training."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from gnnfair.models.ops.dispatch import arrays, draw_mask, inlined, is_fused, kernel, pad_rows, trim_rows
from gnnfair.models.ops.scalars import exp, f32
from gnnfair.models.ops.simd import LANES, drop, load, splat, store, where_positive


def dropout(x: Tensor, rate: float, *, relu: bool = False) -> Tensor:
    """Return dropout(x), or dropout(relu(x))."""
    if 0 < rate < 1 and x.ndim == 2 and is_fused(x):
        return trim_rows(_Dropout.apply(pad_rows(x), rate, relu), x.shape[1])
    return F.dropout(F.relu(x) if relu else x, rate)


def gelu(x: Tensor) -> Tensor:
    """Return x Φ(x). torch's CPU form compiles itself again for every new shape, and so for every batch."""
    return _Gelu.apply(x) if is_fused(x) else F.gelu(x)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, relu: bool) -> Tensor:
        ctx.settings = (relu, *draw_mask(rate))
        out = x.new_empty(x.shape)
        _drop(*arrays(x, x, out), *ctx.settings)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        grad_x = grad.new_empty(grad.shape)
        _drop(*arrays(*ctx.saved_tensors, grad, grad_x), *ctx.settings)
        return grad_x, None, None


class _Gelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out, ctx.slope = x.new_empty(x.shape), x.new_empty(x.shape)
        _gelu(*arrays(x.flatten(), out.flatten(), ctx.slope.flatten()))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad * ctx.slope


@kernel
def _drop(sign: NDArray, x: NDArray, out: NDArray, relu: bool, seed: int, level: int, scale: float) -> None:
    width = x.shape[1]
    for row in prange(len(x)):
        for k in range(0, width, LANES):
            passed = load(x, row, k) * splat(scale)
            if relu:
                passed = where_positive(load(sign, row, k), passed)
            store(out, row, k, drop(passed, row * width + k, seed, level))


@kernel
def _gelu(x: NDArray, out: NDArray, slope: NDArray) -> None:
    for i in prange(len(x)):
        out[i], slope[i] = gelu_and_slope(x[i])


@inlined
def gelu_and_slope(x: np.float32) -> tuple[np.float32, np.float32]:
    """Φ is formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8."""
    density = exp(f32(-0.5) * x * x) * f32(0.3989422804014327)
    t = f32(1) / (f32(1) + f32(0.2316419) * abs(x))
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    tail = density * t * (f32(0.319381530) + t * (f32(-0.356563782) + t * series))
    below = tail if x < 0 else f32(1) - tail
    return x * below, below + x * density
